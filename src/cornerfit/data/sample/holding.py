"""The rows in memory. Long data hold once what their designs repeat, and each pass puts a block's designs together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cornerfit.data.formula.design import Design, SomeColumns
from cornerfit.data.sample.builder import RowClassifier
from cornerfit.data.sample.sample import Sample
from cornerfit.data.sample.unit_means import MEAN
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset, Shortcuts
from cornerfit.engine.passes.parts import Parts
from cornerfit.numerics import Array, Integers

_LONG = 200_000  # rows
_WORTH_SPARING = 0.25  # of a design's columns


# Where a column is held: the role of a design and the position there, or None and the position among the unit means.
Source = tuple[str | None, int]


class _Lean(NamedTuple):
    """A block without the columns that repeat. `means` are (columns × units), and `units` has each row's."""

    block: Block
    means: Array
    units: Integers

    def design(self, sources: list[Source]) -> Array:
        matrix, units = np.empty((len(sources), self.block.size)), self.units.astype(np.intp)
        for out, (role, position) in zip(matrix, sources, strict=True):
            if role is None:
                self.means[position].take(units, out=out, mode="clip")  # "raise" would buffer the output
            else:
                out[:] = self.block.designs[role][position]
        return matrix


class _Plan:
    """`designs` are those that are held. `joined` has the roles and the sources of each that must be put together."""

    def __init__(self, sample: Sample, across: bool) -> None:
        designs, partial = sample.recipe.designs, sample.request.partial_roles
        self.designs, self.means, self.joined = dict(designs), list[str](), list[tuple[list[str], list[Source]]]()
        known: dict[tuple[str, bool], Source] = {}
        for design in dict.fromkeys(designs.values()):
            roles = [role for role in designs if designs[role] is design]
            # An equation of some rows has zeros in the others, and learns its transforms from its own.
            if type(design) is not Design or any(role in partial for role in roles):
                continue
            keys = list(zip(design.names, map(bool, design.products), strict=True))
            means = [name for name in design.names if name.startswith(MEAN) and name in design.variables]
            own = [i for i, key in enumerate(keys) if key not in known and key[0] not in means]
            if len(own) >= (1 - _WORTH_SPARING) * design.width:
                own, means = list(range(design.width)), []
            self.means += [name for name in means if name not in self.means]
            found = known | {(name, True): (None, self.means.index(name)) for name in means}
            found |= {keys[i]: (roles[0], position) for position, i in enumerate(own)}
            if len(own) < design.width:
                some = SomeColumns(design.factors, design.terms, design.intercept, tuple(own))
                self.designs |= dict.fromkeys(roles, some)
                self.joined.append((roles, [found[key] for key in keys]))
            known = found if across else {}

    def by_unit(self, frame: Frame) -> tuple[Array, Integers]:
        """The means in each run of rows over which none changes, and each row's run."""
        columns, changes = [frame.numbers(name) for name in self.means], np.zeros(frame.size, bool)
        changes[:1] = True
        for column in columns:
            changes[1:] |= column[1:] != column[:-1]
        starts = np.flatnonzero(changes)
        return np.array([column[starts] for column in columns]), np.cumsum(changes, dtype=np.int32) - 1

    def whole(self, lean: _Lean) -> Block:
        block = lean.block
        for roles, sources in self.joined:
            block = block.with_designs(**dict.fromkeys(roles, lean.design(sources)))
        return block


def _keys_once(keys: Mapping[str, str], block: Block) -> Block:
    """One array for the roles that a column has, as when the clusters are the entities."""
    arrays = {name: block.columns[role] for role, name in keys.items() if role in block.columns}
    return block.assign(**{role: arrays[name] for role, name in keys.items() if role in block.columns})


def held(
    sample: Sample,
    classify_rows: RowClassifier,
    lighten: Callable[[Block], Block] = lambda block: block,
    across: bool = False,
) -> Dataset:
    """Unit means are held once for each unit. `lighten` gives a block's values in less room."""
    data = sample.dataset(classify_rows)
    if not data.blocks.resident:
        return data

    def light(block: Block) -> Block:
        return lighten(_keys_once(sample.request.keys, block))

    if sample.rows <= _LONG or not (plan := _Plan(sample, across)).joined:
        return data.map(light).kept()
    build = replace(sample.builder(classify_rows), recipe=replace(sample.recipe, designs=plan.designs))

    def lean(frame: Frame) -> Iterator[_Lean]:
        means, units = plan.by_unit(frame)
        for rows, block in build.placed(frame):
            yield _Lean(light(block), means, units[rows] if plan.means else units[:0].copy())

    # Each thread holds a whole block beside the units' scores, so those with means are shorter.
    rows = sample.recipe.frame_rows // (2 if plan.means else 1)
    kept = sample.table.frames(sample.request.variables(), rows).expand(lean).kept()

    def of_kinds(kinds: Collection[int]) -> Parts[Block]:
        return kept.map(lambda own: plan.whole(own) if own.block.kind in kinds else own.block)

    blocks = kept.map(plan.whole)
    return replace(data, blocks=blocks, shortcuts=Shortcuts(blocks, of_kinds, None))


def shared(sample: Sample, classify_rows: RowClassifier) -> Dataset:
    """As `held`, and the columns that several equations have are held once."""
    return held(sample, classify_rows, across=True)
