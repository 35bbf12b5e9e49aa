"""The first period's regressors: in its own equation, and in that of the entity's effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cornerfit.data.formula.design import Design
from cornerfit.data.formula.syntax import lag_of
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle
from cornerfit.data.sample.unit_means import MEAN, Constructed, refuse_clashes, widened
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table, View
from cornerfit.engine import rank
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.panel.constructed import FIRST_OFFSET, FIRST_SIDE, FIRST_VALUE, INITIAL, LAG
from cornerfit.families.panel.models.first_period import (
    EARLIER,
    FIRST,
    FIRST_KIND,
    FIRST_Y,
    FirstPeriodDesign,
    as_at_first,
    first_periods,
)


def measures(outcome: str) -> dict[str, str]:
    """The constructed columns that blocks carry, by role."""
    return {FIRST_Y: INITIAL + outcome, FIRST_KIND: FIRST_SIDE, f"{FIRST}.offset": FIRST_OFFSET}


def with_first_period(sample: Sample, means: list[str]) -> Sample:
    """The equation has the later periods' terms and means, but for lags and for what does not vary in that period."""
    outcome, averages = sample.recipe.responses["y"].text, {MEAN + name for name in means}
    terms = [
        term
        for term in sample.request.equations["location"]
        if not any(lag_of(name) or name == LAG + outcome for factor in term for name in factor.variables)
    ]
    used = list(dict.fromkeys(name for term in terms for factor in term for name in factor.variables))
    earlier = tuple(name for name in used if name not in averages)
    reads = [EARLIER + name for name in earlier]

    def values(frame: Frame) -> dict[str, list[int]]:
        return {name: np.unique(frame.keys(EARLIER + name))[:2].tolist() for name in earlier}

    varying = (
        averages | {name for name, seen in sample.frames(reads).sum(values).items() if len(set(seen)) > 1}
        if reads
        else averages
    )
    # A term such as C(year):x may be in the first period what x is, so only constant factors go.
    reduced = (tuple(factor for factor in term if not varying.isdisjoint(factor.variables)) for term in terms)
    distinct = {frozenset(factor.text for factor in term): term for term in ((), *reduced)}
    table = View(sample.table, lambda frame: as_at_first(frame, earlier), reads, earlier)
    whole = settle(table, Request({}, {FIRST: tuple(distinct.values())})).recipe.designs[FIRST]
    carried = measures(outcome)
    request = replace(sample.request, also=(*sample.request.also, *reads, *carried.values()), measures=carried)

    def having(kept: tuple[int, ...]) -> Sample:
        design = FirstPeriodDesign(whole.factors, whole.terms, whole.intercept, kept, earlier)
        recipe = replace(sample.recipe, designs={**sample.recipe.designs, FIRST: design})
        return replace(sample, request=request, recipe=recipe)

    rows = first_periods(having(tuple(range(whole.width))).dataset(lambda _: None)).kept()
    return having(tuple(Tobit().drop_and_whiten(rows).bases["location"].kept.tolist()))


def with_first_values(table: Table, design: Design, columns: Sequence[str]) -> Table:
    """With some columns of the first period's design, as `first.x`."""
    positions, names = [design.names.index(name) for name in columns], [FIRST_VALUE + name for name in columns]

    def add(frame: Frame) -> Frame:
        complete, values = frame.complete(design.variables), np.full((len(names), frame.size), np.nan)
        rows = frame.where(complete)
        for out, column in zip(values, design.columns(rows, positions) if rows.size else (), strict=False):
            out[slice(None) if complete is None else complete] = column.value
        return frame.assign(dict(zip(names, values, strict=True)))

    return Constructed(table, add, design.variables, names)


def add_first_values(sample: Sample, means: list[str]) -> tuple[Sample, list[str]]:
    """The sample with the first values of the columns that have `means`, and the columns for which those add something.

    The effect may be related to the regressors of every period, and the means leave out the first. Without its values
    the lag's coefficient is a fifth too large in three periods (compare Rabe-Hesketh and Skrondal 2013).
    """
    design, width = sample.recipe.designs[FIRST], sample.recipe.designs["location"].width
    columns = [name for name in means if name in design.names]
    refuse_clashes([FIRST_VALUE + name for name in columns], sample.request.variables())

    def having(columns: list[str]) -> Sample:
        table = with_first_values(sample.source, design, columns)
        return widened(sample, table, [FIRST_VALUE + name for name in columns])

    kept = rank.factor(having(columns).dataset(lambda _: None), "location").kept
    columns = [columns[i - width] for i in kept if i >= width]
    return having(columns), columns
