"""Descent on the censored check loss, by exchanging the rows that the fit interpolates (Fitzenberger 1997).

The loss is piecewise linear but not convex. A minimum lies at a vertex, where k rows are fitted exactly. Freeing one
of them gives a line, and sorting the kinks along it gives the lowest point of the whole line.

The rows must be in general position, and their design roughly orthonormal.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, count
from cornerfit.numerics import Array, Integers, Value

_NO_ROW = -1
_PARALLEL = 1e-8  # a row that moves this little along a line of unit speed does not move
_FLAT = 1e-13  # a slope this small beside the terms of its sum is rounding
_WINDOW = 8.0  # times √(rows·k): the rows whose kinks lie within about three standard errors of a fit
_SMALLEST_WINDOW = 1_000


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

    An absent limit is infinite, and `design` is (columns × rows).
    """

    quantile: float
    design: Array
    y: Array
    left: Array
    right: Array
    weight: Array
    distant_gradient: Value = 0.0  # the gradient of rows that were left out as too far away to change it

    def take(self, rows: Integers) -> CheckLoss:
        columns = (column[rows] for column in (self.y, self.left, self.right, self.weight))
        return CheckLoss(self.quantile, self.design.take(rows, axis=1), *columns)

    def value(self, theta: Array) -> float:
        """The loss less a constant, which is chosen so that an outlying y costs no digits."""
        fitted = np.minimum(np.maximum(np.dot(theta, self.design), self.left), self.right)
        losses = np.maximum(fitted, self.y) - np.maximum(self.y, 0.0) - self.quantile * fitted
        return float(np.dot(self.weight, losses) + np.sum(self.distant_gradient * theta))

    def at(self, theta: Array) -> Point:
        """A start, which need not be a vertex."""
        return Point(theta, self.value(theta), np.full(len(theta), _NO_ROW))

    def slopes(self, index: Array) -> Array:
        """The derivative of each row's loss by its index."""
        return ((index > self.y) - self.quantile) * self.weight * ((index > self.left) & (index < self.right))

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->j", self.design, self.design))

    @property
    def window(self) -> int:
        return max(int(_WINDOW * np.sqrt(self.design.size)), _SMALLEST_WINDOW)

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


def _exchanges(loss: CheckLoss, theta: Array, basis: Integers, edges: Array) -> Iterator[tuple[int, int]]:
    """The places of the basis that can be given to another row with gain, and that row; the steepest first."""
    kinks, index, filled = loss.kinks, np.dot(theta, loss.design), basis != _NO_ROW
    rows, width = basis[filled], len(basis)
    row_slopes, gaps = loss.slopes(index), kinks.place - index.take(kinks.row)
    row_slopes[rows] = gaps[rows] = 0.0
    along = (np.dot(loss.design, row_slopes) + loss.distant_gradient) @ edges
    lengths = np.sqrt(np.einsum("ij,ij->j", edges, edges))
    slopes = np.array([along + filled * kinks.rising[basis], filled * kinks.falling[basis] - along]) / lengths
    slopes[np.abs(slopes) < _FLAT * len(index)] = 0.0

    def search(backward: int, place: int) -> _Step | None:
        moves = np.dot(edges[:, place] * ((1 - 2 * backward) / lengths[place]), loss.design)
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


def exchange(loss: CheckLoss, start: Point, maxiter: int, reach: float = np.inf) -> Point:
    """Exchange rows until no line from the vertex holds a lower point, or the fit has moved beyond `reach`."""
    theta, basis, matrix = start.theta, start.basis.copy(), np.eye(len(start.theta))
    filled = basis != _NO_ROW
    matrix[filled] = loss.design[:, basis[filled]].T  # an empty place holds one coefficient still
    visited = set()
    for _ in range((maxiter + 1) * len(basis)):
        workers.check_stop()
        edges: Array = np.linalg.inv(matrix).astype(float, copy=False)
        theta = edges @ np.where(basis == _NO_ROW, theta, loss.y[basis])
        visited.add(vertex := frozenset(basis.tolist()))
        # Only rounding could lead back to a vertex, and it would do so for ever.
        moves = _exchanges(loss, theta, basis, edges)
        move = next((m for m in moves if basis[m[0]] == _NO_ROW or vertex ^ {basis[m[0]], m[1]} not in visited), None)
        if move is None or (reach < np.inf and np.linalg.norm(theta - start.theta) > reach):
            return Point(theta, loss.value(theta), basis)
        basis[move[0]], matrix[move[0]] = move[1], loss.design[:, move[1]]
    raise CornerfitError(
        f"The search did not converge in {count(maxiter, 'exchange')} for each coefficient. Raise maxiter=."
    )


def descend(loss: CheckLoss, start: Point, maxiter: int) -> Point:
    """A vertex below `start` that no exchange with a nearby row improves.

    With many rows, only those with a kink near the fit are searched. The others enter by their gradient, which is
    checked afterwards (after Portnoy and Koenker 1997).
    """
    best, size = start, loss.window
    while 2 * size < len(loss.y):
        index = np.dot(best.theta, loss.design)
        distance = np.abs(loss.y - index)
        for limit in (loss.left, loss.right):
            np.minimum(distance, np.abs(limit - index), out=distance)
        distance /= loss.norms
        distance[best.basis[best.basis != _NO_ROW]] = 0.0
        radius = np.partition(distance, size)[size]
        near, row_slopes = np.flatnonzero(distance <= radius), loss.slopes(index)
        row_slopes[near] = 0.0
        local = replace(loss.take(near), distant_gradient=np.dot(loss.design, row_slopes))
        basis = np.where(best.basis == _NO_ROW, _NO_ROW, np.searchsorted(near, best.basis))
        # A step of length r moves a typical row by r·|x|/√k, so beyond this reach most distant rows have changed.
        reach = 2 * radius * np.sqrt(len(basis))
        theta, _, basis = exchange(local, best._replace(basis=basis), maxiter, reach)
        found = Point(theta, loss.value(theta), np.where(basis == _NO_ROW, _NO_ROW, near[basis]))
        changed = loss.slopes(np.dot(theta, loss.design)) != row_slopes
        changed[near] = False
        settled = np.linalg.norm(theta - best.theta) <= reach and not changed.any()
        if settled and (basis != _NO_ROW).all():
            return found
        if found.value < best.value and not found.same_vertex(best):
            best = found
        else:
            size *= 2
    return exchange(loss, best, maxiter)
