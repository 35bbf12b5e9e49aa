"""The normal law that touches the posterior of nested effects at its mode. It says where to put the nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cornerfit.families.multilevel.integration.exact import ExactRows
from cornerfit.families.multilevel.integration.integrand import Groups, Integrand, sum_runs
from cornerfit.numerics import Array

_MOST_STEPS = 60
# The square of a last step, in posterior standard deviations; the one after it would be far shorter.
_NEAR, _ROUGHLY_NEAR = 0.2, 4.0
_ROUGH = 1e-3  # a tolerance above which one more step costs more than the nodes that it saves


class Conditional(NamedTuple):
    """Given the dimensions before it, one has the mean origin + slopes·v. Arrays end in its level's groups."""

    origin: Array
    slopes: Array
    sd: Array


def _to_parents(groups: Groups, level: int, values: Array) -> Array:
    """From the groups of the level below."""
    within = groups.within[level]
    return sum_runs(values if within is None else values * within, np.diff(groups.children[level]))


def _solve(
    groups: Groups, v: Array, value: Array, gradient: Array, curvature: Array
) -> tuple[list[Conditional], Array]:
    """Eliminate the dimensions from the innermost. Gives their laws after Newton's step, and the value by top group."""
    levels, laws = groups.plan.levels, []
    for d in reversed(range(len(levels))):
        pivot = curvature[d, d] + 1.0
        slopes, pull = -curvature[d, :d] / pivot, gradient[d] - v[d]
        laws.append(Conditional(v[d] + pull / pivot - (slopes * v[:d]).sum(axis=0), slopes, pivot**-0.5))
        value, gradient = value - v[d] ** 2 / 2, gradient[:d] + slopes * pull
        curvature, v = curvature[:d, :d] + slopes[:, None] * curvature[d, :d], v[:d]
        if d and (level := levels[d - 1]) != levels[d]:
            value, gradient, curvature = (_to_parents(groups, level, x) for x in (value, gradient, curvature))
            v = v[:, groups.children[level][:-1]]
    return laws[::-1], value


def _means(groups: Groups, laws: list[Conditional]) -> Array:
    """(dimensions × innermost groups)."""
    levels, v = groups.plan.levels, np.empty((0, groups.counts[0]))
    for d, law in enumerate(laws):
        v = v[:, groups.parents[levels[d - 1]]] if d and levels[d - 1] != levels[d] else v
        v = np.vstack([v, law.origin + (law.slopes * v).sum(axis=0)])
    return v


def at_mode(integrand: Integrand, exact: ExactRows | None, tolerance: float) -> tuple[list[Conditional], Array]:
    """Each dimension's law, and the mode. Newton's steps are halved for a top group in which they overshoot."""
    groups, size = integrand.groups, len(integrand.plan.levels)
    count, top = groups.counts[-1], groups.codes[0][groups.firsts[-1]]

    def normal_part(v: Array) -> tuple[Array, Array, Array]:
        if exact is None:
            return np.zeros(count), np.zeros((size, count)), np.zeros((size, size, count))
        gradient = exact.gradient - (exact.curvature * v).sum(axis=1)
        return ((gradient + exact.gradient) * v).sum(axis=0) / 2, gradient, exact.curvature.copy()

    v = np.zeros((size, count))
    laws = _solve(groups, v, *normal_part(v))[0]
    v = last = _means(groups, laws)
    highest = np.full(groups.counts[0], -np.inf)
    for _ in range(_MOST_STEPS if groups.parts else 0):
        value, gradient, curvature = normal_part(v)
        for part, piece in zip(groups.parts, integrand.pieces, strict=True):
            rows = piece.loglik(integrand.plan.rows, piece.shifted(part.spread(v)), 2, by_all=False)
            terms = piece.weighted(rows.value), *piece.by_effects(rows)
            for total, term in zip((value, gradient, curvature), terms, strict=True):
                total += part.totals(term)
        laws, reached = _solve(groups, v, value, gradient, curvature)
        fell = ~(reached >= highest - 1e-9 * (1 + np.abs(highest))) & np.isfinite(highest)
        highest, back = np.where(fell, highest, reached), fell[top]
        step = np.where(back, (last - v) / 2, _means(groups, laws) - v)
        last, v = np.where(back, last, v), v + step
        length = (((curvature * step).sum(axis=1) + step) * step).sum(axis=0)
        if not back.any() and not np.any(length > (_ROUGHLY_NEAR if tolerance > _ROUGH else _NEAR)):
            break
    return laws, v
