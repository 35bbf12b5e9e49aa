"""Least absolute deviations with a price for each sign, by a primal–dual interior-point method (Mehrotra 1992).

Where the minimum is not unique the method ends inside the set of minima, not at a corner that row order would pick.
"""

from __future__ import annotations

import numpy as np

from cornerfit.engine import blocks, newton
from cornerfit.numerics import Array

_MOST_STEPS = 80
_GAP = 1e-11


def _reach(*moves: tuple[Array, Array]) -> float:
    """The share of a step that keeps all values positive."""
    return 0.9995 / max(0.9995, *(float((-step / values).max()) for values, step in moves))


def least_absolute(design: Array, y: Array, over: Array, under: Array, tilt: Array) -> Array | None:
    """The θ that minimises Σ over·max(u, 0) + Σ under·max(−u, 0) − tilt'θ, for u = y − θ'x; None if there is none.

    The dual has one variable in [0, over + under] for each row: `low` and `high` are its distances from those ends.
    """
    size = np.abs(y).mean() or 1.0
    theta, balance = np.zeros(len(design)), np.dot(design, under) - tilt
    low = high = (over + under) / 2
    plus, minus = np.maximum(y, 0) + size, np.maximum(-y, 0) + size
    enough, units = _GAP * size * low.sum(), np.dot(np.abs(design), low)
    for _ in range(_MOST_STEPS):
        gap, lack = np.dot(high, plus) + np.dot(low, minus), balance - np.dot(design, low)
        if not np.isfinite(gap):
            return None
        if gap < enough:
            return theta if np.all(np.abs(lack) <= 1e-6 * units) else None
        ease = 1 / (plus / high + minus / low)
        normal = blocks.gram([design], ease)
        aim_plus, aim_minus = -high * plus, -low * minus
        for predicting in (True, False):
            push = aim_plus / high - aim_minus / low
            d_theta = newton.ascent(normal, -lack - np.dot(design, ease * push))[0]
            d_low = -ease * (d_theta @ design + push)
            d_plus, d_minus = (aim_plus + plus * d_low) / high, (aim_minus - minus * d_low) / low
            dual, primal = _reach((low, d_low), (high, -d_low)), _reach((plus, d_plus), (minus, d_minus))
            if predicting:
                left = np.dot(high - dual * d_low, plus + primal * d_plus)
                left += np.dot(low + dual * d_low, minus + primal * d_minus)
                centre = (left / gap) ** 3 * gap / (2 * len(y))
                aim_plus, aim_minus = aim_plus + centre + d_low * d_plus, aim_minus + centre - d_low * d_minus
        low, high = low + dual * d_low, high - dual * d_low
        theta, plus, minus = theta + primal * d_theta, plus + primal * d_plus, minus + primal * d_minus
    return None
