"""Linear equations among parameters, and the map from the parameters that they leave free to all of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.numerics import Array, Integers, scaling
from cornerfit.numerics.rounding import CANCELLED, difference


class Equations(NamedTuple):
    """rows·θ = targets, with none redundant. Each row has 1 at its pivot, where every other row has 0."""

    rows: Array
    targets: Array
    pivots: Integers
    consistent: bool

    @staticmethod
    def reduced(rows: Array, targets: Array | None = None, units: Array | None = None) -> Equations:
        """Gauss–Jordan elimination. A row's pivot is its largest entry per unit, where a unit is about 1/se."""
        work = np.column_stack([rows, np.zeros(len(rows)) if targets is None else targets])
        pivots: dict[int, int] = {}
        for i in range(len(work)):
            if not work[i, :-1].any():
                continue
            pivots[i] = pivot = int(np.argmax(np.abs(work[i, :-1]) / (1.0 if units is None else units)))
            row = work[i] / work[i, pivot]
            work = difference(work, np.outer(work[:, pivot], row))
            work[i] = row
        kept, consistent = work[list(pivots)], not np.delete(work, list(pivots), axis=0).any()
        return Equations(kept[:, :-1], kept[:, -1], np.array(list(pivots.values()), np.intp), consistent)

    @property
    def fixed(self) -> dict[int, float]:
        """The parameters that have a single possible value, by position."""
        alone = np.count_nonzero(self.rows, axis=1) == 1
        return dict(zip(self.pivots[alone].tolist(), self.targets[alone].tolist(), strict=True))

    def together_with(self, rows: Array, targets: Array | None = None) -> Equations:
        more = np.zeros(len(rows)) if targets is None else targets
        return Equations.reduced(np.vstack([self.rows, rows]), np.append(self.targets, more))

    def added_by(self, rows: Array) -> int:
        """How many of some combinations of the parameters these equations leave free to vary apart."""
        return len(self.together_with(rows).rows) - len(self.rows)


@dataclass(frozen=True)
class ParameterMap:
    """θ = origin + directions·θ[free], in a dataset's coordinates.

    `fixed` has the values, by position among the user's coefficients, that must survive the change of coordinates
    without rounding.
    """

    origin: Array
    directions: Array
    free: Integers
    fixed: Mapping[int, float] = field(default_factory=dict)

    @staticmethod
    def solving(equations: Equations, fixed: Mapping[int, float] | None = None) -> ParameterMap:
        size = equations.rows.shape[1]
        free = np.setdiff1d(np.arange(size), equations.pivots)
        origin, directions = np.zeros(size), np.eye(size)[:, free]
        origin[equations.pivots], directions[equations.pivots] = equations.targets, -equations.rows[:, free]
        return ParameterMap(origin, directions, free, fixed or {})

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return len(self.free)

    @property
    def _rows(self) -> Array:
        """Combinations of θ − origin that are 0."""
        identity = np.eye(len(self.origin))
        return np.delete(identity - self.directions @ identity[self.free], self.free, axis=0)

    def completed(self, theta: Array) -> Array:
        """`theta` with the parameters that are not free worked out from those that are."""
        return self.origin + self.directions @ theta[self.free]

    def holds(self, theta: Array) -> bool:
        terms = np.abs(self.origin) + np.abs(self.directions) @ np.abs(theta[self.free])
        return bool(np.all(np.abs(theta - self.completed(theta)) <= CANCELLED * terms))

    def moves(self, group: slice) -> bool:
        return bool(self.directions[group].any())

    def within(self, group: slice) -> ParameterMap:
        """The moves that one group can make while all others stand still."""
        return ParameterMap.solving(Equations.reduced(self._rows[:, group]))

    def extended(self, added: int) -> ParameterMap:
        """The map of a larger model, whose last parameters are new and free."""
        free = np.append(self.free, len(self.origin) + np.arange(added))
        directions = linalg.block_diag(self.directions, np.eye(added))
        return ParameterMap(np.append(self.origin, np.zeros(added)), directions, free, self.fixed)

    def leading(self, size: int) -> ParameterMap:
        """The map of the first `size` parameters, which undoes `extended`."""
        kept = self.free < size
        return ParameterMap(self.origin[:size], self.directions[:size, kept], self.free[kept], self.fixed)

    def information(self, full: Array) -> Array:
        """The information about the free parameters."""
        return self.directions.T @ full @ self.directions

    def nearest(self, theta: Array, information: Array, groups: Iterable[slice]) -> Array:
        """The allowed point that changes the indices least.

        Only each group's own information counts. Far from the maximum, that between groups would send a scale wild.
        """
        near, metric = self.completed(theta), np.zeros_like(information)
        if not np.isfinite(information).all():
            return near
        for group in groups:
            values, vectors, units = scaling.spectrum(information[group, group])
            metric[group, group] = (vectors * np.abs(values)) @ vectors.T * np.outer(units, units)
        step = scaling.pseudo_invert(self.information(metric)) @ self.directions.T @ metric @ (theta - near)
        return self.completed(near + self.directions @ step)


def bread(information: Array, constraints: ParameterMap | None) -> Array:
    """The inverse of the information; under constraints, N(N'HN)⁻¹N' for the free directions N."""
    if constraints is None:
        return scaling.invert(information)
    return constraints.directions @ scaling.invert(constraints.information(information)) @ constraints.directions.T
