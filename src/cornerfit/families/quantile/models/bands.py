"""Descent on many rows, of which only those with a kink near the fit are searched.

The others enter by their gradient, which is checked afterwards (after Portnoy and Koenker 1997). A long band has a
narrower one of its own, so that most exchanges are among a few thousand rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from cornerfit.engine import blocks, newton
from cornerfit.families.quantile.models.exchange import NO_ROW, CheckLoss, Point, Stop, exchange
from cornerfit.numerics import Array, Integers

_BAND = 4.0  # times √(rows·k): the rows whose kinks lie within one or two standard errors of a fit
_SMALLEST_BAND, _SMALLEST_BAND_PER_COLUMN = 1_000, 100
_NEWTON_STEPS = 6
_WELL_INSIDE = 1 / 12  # of a band's reach


def band_size(loss: CheckLoss) -> int:
    width = loss.design.width
    return max(int(_BAND * np.sqrt(len(loss.y) * width)), _SMALLEST_BAND, _SMALLEST_BAND_PER_COLUMN * width)


def has_band(loss: CheckLoss) -> bool:
    return 2 * band_size(loss) < len(loss.y)


@dataclass(frozen=True)
class Band:
    """The `rows` near `centre`. Up to `radius` from there, their `loss` is that of all rows less a constant."""

    centre: Point
    rows: Integers
    radius: float
    loss: CheckLoss
    distant_slopes: Array

    @staticmethod
    def around(loss: CheckLoss, centre: Point, size: int) -> Band:
        index = loss.index(centre.theta)
        distance, scratch = np.abs(loss.y - index), np.empty(len(index))
        for limit in (loss.left, loss.right):
            if np.isfinite(limit).any():
                np.minimum(distance, np.abs(np.subtract(limit, index, out=scratch), out=scratch), out=distance)
        distance /= loss.norms
        distance[centre.basis[centre.basis != NO_ROW]] = 0.0
        scratch[:] = distance
        scratch.partition(size)
        radius = float(scratch[size])
        rows = np.flatnonzero(distance <= radius)
        del distance, scratch
        slopes = loss.slopes(index)
        slopes[rows] = 0.0
        gradient = loss.design.combined(slopes) + loss.distant_gradient
        return Band(centre, rows, radius, replace(loss.take(rows), distant_gradient=gradient), slopes)

    @property
    def reach(self) -> float:
        """A step of length r moves a typical row by r·|x|/√k, so beyond this most distant rows have changed."""
        return float(2 * self.radius * np.sqrt(self.loss.design.width))

    def away(self, theta: Array) -> float:
        return float(np.linalg.norm(theta - self.centre.theta))

    def beyond(self, theta: Array) -> bool:
        return self.away(theta) > self.reach

    def inner(self) -> Point:
        """The centre, as a point of the band."""
        theta, _, basis = self.centre
        return Point(theta, self.loss.value(theta), np.where(basis == NO_ROW, NO_ROW, self.rows.searchsorted(basis)))

    def outer(self, point: Point, value: float) -> Point:
        return Point(point.theta, value, np.where(point.basis == NO_ROW, NO_ROW, self.rows[point.basis]))

    def newton(self) -> Array:
        """Where Newton's method leads from the centre, if each uncensored row's kink is spread over the band."""
        loss, design = self.loss, self.loss.design.whole()
        index, halves = loss.index(self.centre.theta), self.radius * loss.norms
        spread = (np.abs(loss.y - index) < halves) & (loss.y > loss.left) & (loss.y < loss.right)
        information = blocks.gram([design], np.divide(loss.weight, 2 * halves, out=0 * index, where=spread))
        step, proper = newton.ascent(information, np.dot(design, loss.slopes(index)) + loss.distant_gradient)
        return self.centre.theta - step if proper else self.centre.theta


def descend(loss: CheckLoss, start: Point, maxiter: int, stop: Stop, by_newton: bool) -> Point:
    """A vertex below `start` that no exchange with a nearby row improves, or the point at which `stop` ended it.

    Newton's steps spare most of the exchanges, but they lead all starts in a neighbourhood to the same end.
    """
    best, size, steps = start, band_size(loss), _NEWTON_STEPS * by_newton
    while 2 * size < len(loss.y):
        if stop(best.theta):
            return best
        band = Band.around(loss, best, size)
        first = band.inner()
        if steps and (trial := band.loss.at(band.newton())).value < first.value:
            if band.away(trial.theta) <= _WELL_INSIDE * band.reach:
                first = trial
            elif (trial := loss.at(trial.theta)).value < best.value:
                best, steps = trial, steps - 1
                del band
                continue

        def ends(theta: Array, band: Band = band) -> bool:
            return stop(theta) or band.beyond(theta)

        found, steps = descend(band.loss, first, maxiter, ends, steps > 0), 0
        found = band.outer(found, loss.value(found.theta))
        changed = loss.slopes(loss.index(found.theta)) != band.distant_slopes
        changed[band.rows] = False
        if not (ends(found.theta) or changed.any() or (found.basis == NO_ROW).any()):
            return found
        if found.value < best.value and not found.same_vertex(best):
            best = found
        else:
            size *= 2
    return exchange(loss, best, maxiter, stop)
