"""What every estimator ends in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.layout import Layout
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.parameter_map import ParameterMap
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.jet import Jet


class Scores(NamedTuple):
    """Unweighted scores, (parameters × units). If a unit is not a row, `rows` gives one row of each unit."""

    matrix: Array
    rows: Integers | None = None


class Levels(NamedTuple):
    """The information with absorbed levels, and the rows' objective by their indices, up to some order."""

    information: Any
    rows: Callable[[Block, int], Jet]

    @property
    def system(self) -> Any:
        return self.information.system

    def slope(self, block: Block, index: str = MAIN.location) -> Any:
        return self.rows(block, 1).first.get(index, 0.0)


class Curvature(NamedTuple):
    """Each row's unweighted information about each index, from which its leverage follows.

    Without `by_index`, all rows of an equation count alike. `total` is the information of all rows, if it is at hand.
    `seen` gives a block with its designs as the estimator uses them, such as less their entities' means.
    `shortfall` is a factor by which the sandwich is too small in small samples, apart from leverage.
    `on_scores` is for one equation whose bread may be far from the inverse of this information. Leverage then corrects
    the scores before the bread, so that a coefficient that is all but open does not lend its variance to the others.
    """

    by_index: Callable[[Block], Mapping[str, Value]] | None = None
    total: Array | None = None
    seen: Callable[[Block], Block] | None = None
    shortfall: float = 1.0
    on_scores: bool = False

    @staticmethod
    def of(rows: Callable[[Block], Jet], total: Array | None = None) -> Curvature:
        """From the rows' objective with its second derivatives."""
        return Curvature(lambda block: own_information(rows(block)), total)


def own_information(rows: Jet) -> dict[str, Value]:
    """That of each index with itself, in each row."""
    return {a: -value for (a, b), value in (rows.second or {}).items() if a == b}


@dataclass(frozen=True)
class Estimate:
    """Parameters, each unit's score, and a bread: the estimate's error is about bread · Σ weight · score.

    `params` follow `layout`, in the dataset's coordinates. Scores and bread may be in other coordinates still, and
    then `jacobian` is the derivative of `params` by those. `covariance` is the model-based one where that is not
    the bread. `statistics` holds what else the model reports, as plain numbers, lists and dicts. Under
    `constraints`, the bread moves the estimate only in the free directions.
    """

    layout: Layout
    params: Array
    bread: Array
    scores: Callable[[Block], Scores]
    llf: float | None = None
    covariance: Array | None = None
    jacobian: Array | None = None
    statistics: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    levels: Levels | None = None
    constraints: ParameterMap | None = None
    refit: Callable[[Any, Any], Estimate] | None = None  # for other weights, where that is more than the model's `fit`
    curvature: Curvature | None = None
    # From itself and the rows with their clusters: itself as a corrected sandwich must see it, if that takes a pass.
    for_leverage: Callable[[Estimate, Any, Collection[str]], Estimate] | None = None

    @property
    def free_parameters(self) -> int:
        searched = self.layout.size if self.constraints is None else self.constraints.size
        return searched + int(self.statistics.get("unlisted_parameters", 0))

    @property
    def fixed(self) -> Mapping[int, float]:
        """The `coefficients` that constraints fix, by position."""
        return {} if self.constraints is None else self.constraints.fixed

    def __getitem__(self, group: str) -> Array:
        return self.params[self.layout[group]]

    def coefficients(self, bases: Mapping[str, Basis]) -> Array:
        """`params` for the designs as the user wrote them, with 0 for a column left out."""
        parts = [
            bases[str(group.design)].coefficients(self[group.name]) if group.design in bases else self[group.name]
            for group in self.layout
        ]
        coefficients = np.concatenate(parts)
        for position, value in self.fixed.items():
            coefficients[position] = value
        return coefficients

    def coefficient_jacobian(self, bases: Mapping[str, Basis]) -> Array:
        """The derivative of `coefficients` by the coordinates of the scores."""
        inner = np.eye(self.layout.size) if self.jacobian is None else self.jacobian
        rows = {group: inner[self.layout[group.name]] for group in self.layout}
        jacobian = np.vstack(
            [bases[str(group.design)].lift(part) if group.design in bases else part for group, part in rows.items()]
        )
        for position in self.fixed:
            jacobian[position] = 0.0
        return jacobian
