"""Other rows of the fit's own entities, with the unit means and first values that those had in the fit.

The posterior is of what these columns leave of an entity's effect. Taken anew from other rows, they would add up with
it to another effect than the entity's.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cornerfit.data.sample.unit_means import Constructed
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.options import means
from cornerfit.families.multilevel.names import as_in_the_fit, known_names
from cornerfit.numerics import Array, Integers


def with_own_means(fit: FittedState, grouping: Sequence[str], table: Table) -> Table:
    """In the place of `fit.with_constructed`. Entities that the fit did not see get the columns from their rows."""
    options, names = fit.specification.options, fit.record.constructed
    entity: str = options.get("entity") or means.entity_of(options) or ""
    if not names or entity not in grouping:
        return fit.with_constructed(table)
    sample = fit.rows_needed().sample

    def of_entities(frame: Frame) -> tuple[Integers, Array]:
        keys, first = np.unique(frame.keys(entity), return_index=True)
        return keys, np.array([frame.numbers(name)[first] for name in names])

    found, columns = zip(*sample.frames([entity, *names]).gather(of_entities), strict=True)
    keys, first = np.unique(np.concatenate(found), return_index=True)
    own, known = np.hstack(columns)[:, first], known_names(sample, [entity])

    def restore(frame: Frame) -> Frame:
        rows, values = np.flatnonzero(~frame.missing(entity)), np.array([frame.numbers(name) for name in names])
        if len(rows):
            asked = as_in_the_fit(frame.take(rows), known).keys(entity)
            seen = np.isin(asked, keys)
            values[:, rows[seen]] = own[:, np.searchsorted(keys, asked[seen])]
        return frame.assign(dict(zip(names, values, strict=True)))

    table.require([entity], ", which groups=True needs")
    return Constructed(fit.with_constructed(table, groups=True), restore, [entity, *names], names)
