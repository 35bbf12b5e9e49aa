"""The Anderson–Rubin test of a probit's slope, whose unit is the structural error's standard deviation.

That unit depends on θ. With θ·sd(v) = tan φ, so that ρ = sin φ, the scaled form's `direct` γ and `slope` μ obey

    γ·cos φ + Π·sin φ / sd(v) = 0   and   μ·cos φ − sin φ / sd(v) = β.

The statistic is their least Wald distance over φ. The second equation alone settles φ given β, whatever the first
stage, so the statistic is χ² with one degree of freedom for each instrument however weak those are.
"""

from __future__ import annotations

import numpy as np

from cornerfit.families.instrumented import anderson_rubin
from cornerfit.families.instrumented.anderson_rubin import ConfidenceSet
from cornerfit.families.instrumented.instruments import Plain, require_full_rank
from cornerfit.numerics import Array

_POINTS, _ZOOMS = 401, 3  # angles at a time, and how often the best one's neighbourhood is searched again


def _at(scaled: Plain, angles: Array) -> tuple[Array, Array, Array]:
    """At each angle: the first equations' distance, and given them the estimate of β and its variance."""
    size, spread = len(scaled["direct"]), np.sqrt(scaled["variance"])
    cos, sin, first = np.cos(angles)[:, None], np.sin(angles)[:, None] / spread, np.append(scaled["first"], -1.0)
    gaps = np.append(scaled["direct"], scaled["slope"]) * cos + first * sin
    gradients, own = np.zeros((len(angles), size + 1, 2 * size + 2)), np.arange(size)
    gradients[:, own, own], gradients[:, own, size + own], gradients[:, size, -2:-1] = cos, sin, cos
    gradients[:, :, -1] = first * sin / (-2 * scaled["variance"])
    covariance = gradients @ np.array(scaled["covariance"]) @ gradients.transpose(0, 2, 1)
    require_full_rank(covariance[len(angles) // 2], scaled["wishart"])
    cross = covariance[:, :size, size]
    weighted, loadings = np.linalg.solve(covariance[:, :size, :size], np.stack([gaps[:, :size], cross], 2)).T.swapaxes(
        1, 2
    )
    return (
        np.sum(weighted * gaps[:, :size], axis=1),
        gaps[:, size] - np.sum(weighted * cross, axis=1),
        covariance[:, size, size] - np.sum(loadings * cross, axis=1),
    )


def statistic(scaled: Plain, slope: float) -> float:
    """Two angles can give one slope, on either side of the angle at which the slope turns, so each side is searched."""
    turn = np.arctan2(-1.0, scaled["slope"] * np.sqrt(scaled["variance"]))
    turn += np.pi if turn < -np.pi / 2 else 0.0
    least = np.inf
    for low, high in ((-np.pi / 2, turn), (turn, np.pi / 2)):
        for _ in range(_ZOOMS):
            angles = np.linspace(low, high, _POINTS)
            distance, centre, variance = _at(scaled, angles)
            best = int(np.argmin(whole := distance + np.square(slope - centre) / variance))
            low, high = angles[max(best - 1, 0)], angles[min(best + 1, _POINTS - 1)]
        least = min(least, whole[best])
    return float(least)


def _controls(scaled: Plain, alpha: float, df: float | None) -> ConfidenceSet:
    """With a slope of 0 and no error in it, the usual set is that of −θ."""
    size = 2 * len(scaled["direct"])
    alone = scaled | {"slope": 0.0, "covariance": np.array(scaled["covariance"])[:size, :size]}
    return anderson_rubin.confidence_set(alone, "−θ", alpha, df)


def bounds_rho(scaled: Plain, alpha: float, df: float | None) -> bool:
    """Whether the data keep ρ away from ±1."""
    return _controls(scaled, alpha, df).bounded


def confidence_set(scaled: Plain, parameter: str, alpha: float, df: float | None = None) -> ConfidenceSet:
    """The union, over the angles that the first equations allow, of the slopes that the rest of the distance allows."""
    size, spread = len(scaled["direct"]), np.sqrt(scaled["variance"])
    bound, pieces = anderson_rubin.bound_of(size, alpha, df), []
    for ends in _controls(scaled, alpha, df).intervals:
        low, high = np.arctan(-spread * np.array(ends))
        # Closer near the ends, where the width changes as a square root.
        distance, centre, variance = _at(scaled, low + (high - low) * np.sin(np.linspace(0, np.pi / 2, _POINTS)) ** 2)
        half = np.sqrt(variance * np.maximum(bound - distance, 0.0))
        pieces.append((float(np.min(centre - half)), float(np.max(centre + half))))
    intervals: list[tuple[float, float]] = []
    for lower, upper in sorted(pieces):
        if intervals and lower <= intervals[-1][1]:
            lower, upper = intervals[-1][0], max(upper, intervals.pop()[1])
        intervals.append((lower, upper))
    return ConfidenceSet(parameter, 1 - alpha, tuple(intervals))
