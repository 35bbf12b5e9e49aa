"""The rows in memory. The exogenous regressors are in both stages' designs, and are held once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cornerfit.data.formula.design import Design, Part
from cornerfit.data.sample.builder import RowClassifier
from cornerfit.data.sample.sample import Sample
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset


@dataclass(frozen=True, eq=False)
class _Some(Design):
    """Only the columns at these positions."""

    positions: tuple[int, ...] = ()

    @cached_property
    def width(self) -> int:
        return len(self.positions)

    @cached_property
    def products(self) -> list[tuple[Part, ...]]:
        whole = Design(self.factors, self.terms, self.intercept).products
        return [whole[position] for position in self.positions]


def held(sample: Sample, classify_rows: RowClassifier) -> Dataset:
    """Each pass puts the first stages' design together, a block at a time."""
    designs = sample.recipe.designs
    first, regressors = designs["first"], {name: place for place, name in enumerate(designs["location"].names)}
    if not (whole := sample.dataset(classify_rows)).blocks.resident:
        return whole
    own = [position for position, name in enumerate(first.names) if name not in regressors]
    places = [regressors.get(name, 0) for name in first.names]
    roles = [role for role, design in designs.items() if design is first]
    lean = dict(designs) | dict.fromkeys(roles, _Some(first.factors, first.terms, first.intercept, tuple(own)))

    def joined(block: Block) -> Block:
        design = np.take(block.designs["location"], places, axis=0)
        design[own] = block.designs["first"]
        return block.with_designs(**dict.fromkeys(roles, design))

    rows = replace(sample, recipe=replace(sample.recipe, designs=lean)).dataset(classify_rows).kept()
    return rows.map(joined, **dict.fromkeys(roles, first.width))
