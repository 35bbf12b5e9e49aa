"""Descent on the censored check loss, by exchanging the rows that the fit interpolates (Fitzenberger 1997).

The loss is piecewise linear but not convex. A minimum lies at a vertex, where k rows are fitted exactly. Freeing one
of them gives a line, and sorting the kinks along it gives the lowest point of the whole line.

The rows must be in general position, and their design roughly orthonormal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, count
from cornerfit.families.quantile.models.designs import Design, Held
from cornerfit.numerics import Array, Integers, Value

NO_ROW = -1
_PARALLEL = 1e-8  # a row that moves this little along a line of unit speed does not move
_FLAT = 1e-13  # a slope this small beside the terms of its sum is rounding

Stop = Callable[[Array], bool]  # whether a descent may end at these coefficients


def never(theta: Array) -> bool:
    return False


class Point(NamedTuple):
    """Coefficients, their loss, and the row that each place of the basis interpolates."""

    theta: Array
    value: float
    basis: Integers

    def same_vertex(self, other: Point) -> bool:
        return set(self.basis.tolist()) == set(other.basis.tolist())


@dataclass(frozen=True)
class CheckLoss:
    """Σ weight·ρ(y − clip(θ'x, left, right)) + distant_gradient'θ.

    An absent limit is infinite.
    """

    quantile: float
    design: Design
    y: Array
    left: Array
    right: Array
    weight: Array
    distant_gradient: Value = 0.0  # the gradient of rows that were left out as too far away to change it
    _last: list[Array] = field(default_factory=list, init=False, repr=False)

    def take(self, rows: Integers) -> CheckLoss:
        columns = (column[rows] for column in (self.y, self.left, self.right, self.weight))
        return CheckLoss(self.quantile, Held(self.design.take(rows)), *columns)

    def index(self, theta: Array) -> Array:
        """The last is kept, since it costs a pass over the rows."""
        if not self._last or not np.array_equal(self._last[0], theta):
            self._last.clear()
            self._last.extend([theta, self.design.index(theta)])
        return self._last[1]

    def value(self, theta: Array) -> float:
        """The loss less a constant, which is chosen so that an outlying y costs no digits."""
        fitted = np.maximum(self.index(theta), self.left)
        losses = np.maximum(np.minimum(fitted, self.right, out=fitted), self.y)
        losses -= np.maximum(self.y, 0.0)
        losses -= np.multiply(fitted, self.quantile, out=fitted)
        return float(np.dot(self.weight, losses) + np.sum(self.distant_gradient * theta))

    def at(self, theta: Array) -> Point:
        """A start, which need not be a vertex."""
        return Point(theta, self.value(theta), np.full(len(theta), NO_ROW))

    def slopes(self, index: Array) -> Array:
        """The derivative of each row's loss by its index."""
        slopes: Array = np.subtract(index > self.y, self.quantile, dtype=float)
        slopes *= self.weight
        slopes *= (index > self.left) & (index < self.right)
        return slopes

    @cached_property
    def norms(self) -> Array:
        return self.design.norms()

    @cached_property
    def kinks(self) -> _Kinks:
        return _Kinks(self)


class _Step(NamedTuple):
    change: float
    row: int


class _Kinks:
    """Where each row's loss bends, and by how much. The convex kinks, at y, come first and in the rows' order."""

    def __init__(self, loss: CheckLoss) -> None:
        self.rows = len(loss.y)
        self.falling = loss.quantile * loss.weight * (loss.y > loss.left)
        self.rising = (1 - loss.quantile) * loss.weight * (loss.y < loss.right)
        low = np.flatnonzero(np.isfinite(loss.left) & (loss.y > loss.left))
        high = np.flatnonzero(np.isfinite(loss.right) & (loss.y < loss.right))
        self.row = np.concatenate([np.arange(self.rows), low, high])
        self.place = np.concatenate([loss.y, loss.left[low], loss.right[high]])
        self.jump = np.concatenate([self.falling + self.rising, -self.falling[low], -self.rising[high]])

    def lowest(self, gaps: Array, moves: Array, slope: float) -> _Step | None:
        """The lowest convex kink on a half-line, given each row's speed along it and the slope at its start."""
        speeds = moves.take(self.row)
        ahead = np.flatnonzero((gaps * speeds > 0) & (np.abs(speeds) > _PARALLEL))
        if not len(ahead) or ahead[0] >= self.rows:
            return None
        speeds = speeds.take(ahead)
        times, jumps = gaps.take(ahead) / speeds, self.jump.take(ahead) * np.abs(speeds)
        order = times.argsort()
        times, jumps, ahead = times.take(order), jumps.take(order), ahead.take(order)
        # The tilt keeps rounding from passing for a gain far out on a plateau.
        slope += _FLAT * np.abs(jumps).sum()
        changes = times * (slope + jumps.cumsum()) - (jumps * times).cumsum()
        changes[ahead >= self.rows] = np.inf
        best = changes.argmin()
        return _Step(changes[best], int(ahead[best]))


def _exchanges(
    loss: CheckLoss, design: Array, theta: Array, basis: Integers, edges: Array
) -> Iterator[tuple[int, int]]:
    """The places of the basis that can be given to another row with gain, and that row; the steepest first."""
    kinks, index, filled = loss.kinks, np.dot(theta, design), basis != NO_ROW
    rows, width = basis[filled], len(basis)
    row_slopes, gaps = loss.slopes(index), kinks.place - index.take(kinks.row)
    row_slopes[rows] = gaps[rows] = 0.0
    along = (np.dot(design, row_slopes) + loss.distant_gradient) @ edges
    lengths = np.sqrt(np.einsum("ij,ij->j", edges, edges))
    slopes = np.array([along + filled * kinks.rising[basis], filled * kinks.falling[basis] - along]) / lengths
    slopes[np.abs(slopes) < _FLAT * len(index)] = 0.0

    def search(backward: int, place: int) -> _Step | None:
        moves = np.dot(edges[:, place] * ((1 - 2 * backward) / lengths[place]), design)
        return kinks.lowest(gaps, moves, slopes[backward, place])

    for place in np.flatnonzero(~filled).tolist():  # an empty place takes a row even without gain, to reach a vertex
        downhill = int(slopes[1, place] < slopes[0, place])
        steps = [search(downhill, place)]
        if steps[0] is None or steps[0].change >= 0:
            steps.append(search(1 - downhill, place))
        if step := min(filter(None, steps), default=None):
            yield place, step.row
    for line in slopes.argsort(axis=None, kind="stable").tolist():
        backward, place = divmod(line, width)
        if filled[place] and (step := search(backward, place)) and step.change < 0:
            yield place, step.row


def exchange(loss: CheckLoss, start: Point, maxiter: int, stop: Stop) -> Point:
    """Exchange rows until no line from the vertex holds a lower point, or until `stop` says so."""
    theta, basis, matrix = start.theta, start.basis.copy(), np.eye(len(start.theta))
    design, filled = loss.design.whole(), basis != NO_ROW
    matrix[filled] = design[:, basis[filled]].T  # an empty place holds one coefficient still
    visited = set()
    for _ in range((maxiter + 1) * len(basis)):
        workers.check_stop()
        edges: Array = np.linalg.inv(matrix).astype(float, copy=False)
        theta = edges @ np.where(basis == NO_ROW, theta, loss.y[basis])
        visited.add(vertex := frozenset(basis.tolist()))
        # Only rounding could lead back to a vertex, and it would do so for ever.
        moves = () if stop(theta) else _exchanges(loss, design, theta, basis, edges)
        move = next((m for m in moves if basis[m[0]] == NO_ROW or vertex ^ {basis[m[0]], m[1]} not in visited), None)
        if move is None:
            return Point(theta, loss.value(theta), basis)
        basis[move[0]], matrix[move[0]] = move[1], design[:, move[1]]
    raise CornerfitError(
        f"The search did not converge in {count(maxiter, 'exchange')} for each coefficient. Raise maxiter=."
    )
