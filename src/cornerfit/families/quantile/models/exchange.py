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
_DRIFT = 1e-13  # of the index, which the updates may gather in the basis
_FEW_CHANGES = 1 / 16  # of the rows; picking more out of the design costs as much as reading it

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


class _Move(NamedTuple):
    """A place of the basis, the row that is to take it, and every row's speed on the way there."""

    place: int
    row: int
    speeds: Array


class _Vertex:
    """Where a descent stands. The columns of `edges` are the lines from there, and `gradient` leaves out the basis.

    An exchange updates these, which reads a wide design once and not three times. Rounding has them taken anew.
    """

    def __init__(self, loss: CheckLoss, start: Point) -> None:
        self.loss, self.design, self.theta, self.basis = loss, loss.design.whole(), start.theta, start.basis.copy()
        self.refresh()

    def refresh(self) -> None:
        matrix, filled = np.eye(len(self.basis)), self.basis != NO_ROW
        matrix[filled] = self.design[:, self.basis[filled]].T  # an empty place holds one coefficient still
        self.edges: Array = np.linalg.inv(matrix).astype(float, copy=False)
        self.theta = self.edges @ np.where(filled, self.loss.y[self.basis], self.theta)
        self.index = np.dot(self.theta, self.design)
        self.row_slopes = self._row_slopes()
        self.gradient = np.dot(self.design, self.row_slopes) + self.loss.distant_gradient

    def _row_slopes(self) -> Array:
        slopes = self.loss.slopes(self.index)
        slopes[self.basis[self.basis != NO_ROW]] = 0.0
        return slopes

    def make(self, move: _Move) -> None:
        place, row, speeds = move
        self.basis[place], gap = row, self.loss.y[row] - self.index[row]
        pivots = self.design[:, row] @ self.edges
        edge = self.edges[:, place] / pivots[place]
        self.edges -= edge[:, None] * pivots
        self.edges[:, place], self.theta = edge, self.theta + gap * edge
        self.index += gap / speeds[row] * speeds
        before, self.row_slopes, rows = self.row_slopes, self._row_slopes(), self.basis[self.basis != NO_ROW]
        changed, drift = np.flatnonzero(before != self.row_slopes), self.index[rows] - self.loss.y[rows]
        if len(changed) > _FEW_CHANGES * len(before) or drift @ drift > _DRIFT**2 * (self.theta @ self.theta):
            self.refresh()
        else:
            self.gradient += self.design[:, changed] @ (self.row_slopes[changed] - before[changed])

    def moves(self) -> Iterator[_Move]:
        """The exchanges that gain, the steepest first."""
        kinks, basis, edges, filled = self.loss.kinks, self.basis, self.edges, self.basis != NO_ROW
        gaps, along = kinks.place - self.index.take(kinks.row), self.gradient @ edges
        gaps[basis[filled]] = 0.0
        lengths = np.sqrt(np.einsum("ij,ij->j", edges, edges))
        slopes = np.array([along + filled * kinks.rising[basis], filled * kinks.falling[basis] - along]) / lengths
        slopes[np.abs(slopes) < _FLAT * len(self.index)] = 0.0

        def search(backward: int, place: int) -> tuple[float, _Move] | None:
            speeds = np.dot(edges[:, place] * ((1 - 2 * backward) / lengths[place]), self.design)
            step = kinks.lowest(gaps, speeds, slopes[backward, place])
            return step and (step.change, _Move(place, step.row, speeds))

        for place in np.flatnonzero(~filled).tolist():  # an empty one takes a row even without gain, to reach a vertex
            downhill = int(slopes[1, place] < slopes[0, place])
            steps = [search(downhill, place)]
            if steps[0] is None or steps[0][0] >= 0:
                steps.append(search(1 - downhill, place))
            if step := min(filter(None, steps), key=lambda step: step[0], default=None):
                yield step[1]
        for line in slopes.argsort(axis=None, kind="stable").tolist():
            backward, place = divmod(line, len(basis))
            if filled[place] and (step := search(backward, place)) and step[0] < 0:
                yield step[1]


def exchange(loss: CheckLoss, start: Point, maxiter: int, stop: Stop) -> Point:
    """Exchange rows until no line from the vertex holds a lower point, or until `stop` says so."""
    at, visited = _Vertex(loss, start), set()
    basis = at.basis
    for _ in range((maxiter + 1) * len(basis)):
        workers.pulse()
        visited.add(vertex := frozenset(basis.tolist()))
        # Only rounding could lead back to a vertex, and it would do so for ever.
        moves = () if stop(at.theta) else at.moves()
        move = next(
            (m for m in moves if basis[m.place] == NO_ROW or vertex ^ {basis[m.place], m.row} not in visited), None
        )
        if move is None:
            at.refresh()
            return Point(at.theta, loss.value(at.theta), basis)
        at.make(move)
    raise CornerfitError(
        f"The search did not converge in {count(maxiter, 'exchange')} for each coefficient. Raise maxiter=."
    )
