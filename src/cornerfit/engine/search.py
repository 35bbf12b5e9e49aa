"""The search on long data: try the starts on a subsample, and finish the best on all rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.newton import Maximum, NoMaximumError, Objective
from cornerfit.engine.parameter_map import ParameterMap
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array

T = TypeVar("T")
_START_ROWS = 12_000
_START_ROWS_PER_PARAMETER = 60
_SAME_POINT = 0.01  # a squared distance in standard errors
_APPROACH_PASSES = 4
_POOR_GAIN = 0.05
_GUIDED_PASSES = 3
_INFORMATION_ERROR = 1e-7  # relative; it goes with the root of decrement/rows, and the estimates err far less
_LEAST_MISMATCH = 0.01  # a subsample's information may match by chance, where its higher derivatives do not


def start_rows(parameters: int) -> int:
    """Rows enough for a subsample's fit to lie a few Newton steps from the full one."""
    return max(_START_ROWS, _START_ROWS_PER_PARAMETER * parameters)


def highest(ends: Sequence[Maximum | NoMaximumError]) -> Maximum:
    """The first of a search's ends, with the other maxima among them, each once. If it is no maximum, it is raised."""
    best, *rest = ends
    if isinstance(best, NoMaximumError):
        raise best
    found = [best]
    for end in rest:
        if isinstance(end, Maximum) and all(_apart(known, end) for known in found):
            found.append(end)
    return best._replace(others=tuple(found[1:]))


def _apart(one: Maximum, other: Maximum) -> bool:
    gap = one.theta - other.theta
    return bool(gap @ one.information @ gap > _SAME_POINT)


def from_subsample(
    data: Dataset,
    thin: Dataset,
    search: Callable[[Dataset], T],
    finish: Callable[[T], T],
    rough: Callable[[Dataset], T | None] | None = None,
) -> T:
    """`search` the subsample `thin`, and `finish` its result on all rows. If either fails, `search` all rows.

    `rough` takes the place of `search` on the subsample, and gives None if that leaves the answer in doubt.
    """
    if thin is not data:
        with contextlib.suppress(CornerfitError):  # a rare dummy can leave a subsample without a maximum
            if (found := (rough or search)(thin)) is not None:
                del thin  # frees its rows
                return finish(found)
    return search(data)


def approach(
    slope: Callable[[Array], tuple[float, Array]], rough: Maximum, rows: int, constraints: ParameterMap | None = None
) -> Array:
    """From a subsample's maximum to within one Newton step of that of all `rows`, or as near as is cheap.

    The steps take the subsample's information, so a pass needs only the value and the gradient. Each cuts the decrement
    by about as much as the last did, and the first by its own share of the rows.
    """
    theta, best, highest, previous = rough.theta, rough.theta, -np.inf, float(rows)
    for _ in range(_APPROACH_PASSES):
        value, gradient = slope(theta)
        if not (value > highest and np.isfinite(gradient).all()):
            return best
        step, _ = newton.ascent(rough.information, gradient, constraints)
        decrement = float(gradient @ step)
        if decrement > _POOR_GAIN * previous:  # the subsample is unlike the whole, as when it lacks a rare dummy
            return theta
        best, highest = theta, value
        theta = theta + step if constraints is None else constraints.completed(theta + step)
        if (decrement**2 / previous) ** 2 < rows * newton.near_enough(value):
            break
        previous = decrement
    return theta


def guided(full: Objective, thin: Objective, start: Array, maxiter: int, rows: int) -> Maximum:
    """Climb a concave objective whose passes are dear, usually in two of them.

    After each pass, the subsample's objective is corrected to agree with the full one in value, gradient and
    information. Its maximum then errs less than Newton's step, by as much as the subsample resembles the whole. One
    that lacks a rare dummy does not, and so gets no more trust than Newton's step would.
    """
    for _ in range(_GUIDED_PASSES):
        exact, rough = full(start), thin(start)
        gaps = exact[0] - rough[0], exact[1] - rough[1], exact[2] - rough[2]
        best = newton.maximize(_corrected(thin, start, *gaps), start, maxiter)
        step, inverse = best.theta - start, np.linalg.inv(np.linalg.cholesky(best.information))
        mismatch = max(float(np.linalg.norm(inverse @ gaps[2] @ inverse.T, 2)), _LEAST_MISMATCH)
        if step @ best.information @ step * mismatch**2 < max(newton.TOLERANCE, rows * _INFORMATION_ERROR**2):
            return best
        start = best.theta
    return newton.maximize(full, start, maxiter)


def _corrected(objective: Objective, anchor: Array, value: float, gradient: Array, information: Array) -> Objective:
    """The objective plus the quadratic that has this value, gradient and information at `anchor`."""

    def corrected(theta: Array) -> tuple[float, Array, Array]:
        own, step = objective(theta), theta - anchor
        slope = gradient - information @ step
        return own[0] + value + 0.5 * float(step @ (gradient + slope)), own[1] + slope, own[2] + information

    return corrected
