"""The search for the lowest minimum of the censored check loss: many starts, then restarts around the best.

Every random choice is made from a fixed seed on rows in canonical order, so it depends on their content alone.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import MAX_ITERATIONS, Dataset
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.errors import CornerfitError
from cornerfit.families.censored.models import olsen
from cornerfit.families.quantile.models.canonical import Canonical
from cornerfit.families.quantile.models.exchange import CheckLoss, Point, descend, exchange
from cornerfit.numerics import Array

# Tiny shifts of the rows leave no vertex degenerate, and tiny changes of weight leave no two minima equal.
_SHIFT, _REWEIGHT = 1e-8, 1e-7
_SAME_LOSS = 1e-9  # in spreads of y for each unit of weight
_SCREENING_ROWS, _SCREENING_ROWS_PER_COLUMN = 1_000, 60
_GROWTH = 10  # from one subsample to the next
_FINALISTS = 3
_STARTS, _RESTARTS, _FEWEST = 30, 30, 3
_EFFORT = 2e6  # rows × columns² for all descents of one stage, which caps their number on large problems
_WHOLE_LINES = 5e7  # rows × columns² up to which the best vertex is also tried against distant rows
_RESTART_RADII = (1.0, 2.0, 4.0)  # in standard errors
_CONFIRMATIONS, _PERSISTENCE = 5, 5  # until so many restarts agree, make up to so many times more
_LARGE_WINDOW = 10_000
_RIDGE = 1e-3


class Minimum(NamedTuple):
    """`starts` counts the descents on all rows, and `reached` those that ended as low as the best."""

    theta: Array
    starts: int
    reached: int
    screened: int  # the starts that were first tried on a subsample


def search(rows: Canonical, quantile: float, maxiter: int, hints: Sequence[Array] = (), wide: bool = True) -> Minimum:
    """The lowest vertex found. `hints` are further starts, and the only ones unless the search is `wide`."""
    rng, size = np.random.default_rng(0), len(rows.y)
    shift = _SHIFT * rows.spread * (rng.random(size) - 0.5)
    weight = rows.weight / rows.weight.mean() * (1 + _REWEIGHT * rng.random(size))
    loss = CheckLoss(quantile, rows.design, rows.y + shift, rows.left + shift, rows.right + shift, weight)
    ends, screened = _from_starts(loss, rng, maxiter) if wide else ([], 0)
    if wide:
        ends += _from_restarts(loss, _lowest(ends), rows.spread, rng, maxiter)
    ends += _descents(loss, hints, maxiter)
    best = _lowest(ends)
    if wide and 2 * loss.window < size <= _WHOLE_LINES / len(loss.design) ** 2:
        farther = exchange(loss, best, maxiter)
        ends, best = [farther if end.same_vertex(best) else end for end in ends], farther

    def unshifted(end: Point) -> Array:
        return np.linalg.solve(rows.design[:, end.basis].T, rows.y[end.basis]).astype(float)

    exact = CheckLoss(quantile, rows.design, rows.y, rows.left, rows.right, rows.weight)
    ceiling = exact.value(unshifted(best)) + _SAME_LOSS * rows.spread * np.sqrt(size) * rows.weight.mean()
    reached = sum(end.same_vertex(best) or exact.value(unshifted(end)) <= ceiling for end in ends)
    return Minimum(unshifted(best), len(ends), int(reached), screened)


def _lowest(ends: Sequence[Point]) -> Point:
    return min(ends, key=lambda end: end.value)


def _descents(loss: CheckLoss, starts: Sequence[Array], maxiter: int) -> list[Point]:
    def run(start: Array) -> Point:
        return descend(loss, loss.at(start), maxiter)

    # On few rows a descent is mostly Python, and threads only contend.
    return list(workers.in_order(run, starts, "Searching", parallel=loss.window > _LARGE_WINDOW))


def _affordable(loss: CheckLoss, most: int) -> int:
    return int(np.clip(_EFFORT / (min(len(loss.y), loss.window) * len(loss.design) ** 2), _FEWEST, most))


def _from_starts(loss: CheckLoss, rng: np.random.Generator, maxiter: int) -> tuple[list[Point], int]:
    """Descend from every start on a subsample, and from the best few ends on each larger one."""
    first, *later = _subsamples(loss, rng)
    fitted = _fitted_starts(first)
    starts = [*fitted, *_random_starts(first, fitted[0], rng, max(_affordable(first, _STARTS), 3 * _FEWEST))]
    ends = _descents(first, starts, maxiter)
    for larger in later:
        distinct = {frozenset(end.basis.tolist()): end.theta for end in ends}
        ends = _descents(larger, sorted(distinct.values(), key=larger.value)[:_FINALISTS], maxiter)
    return ends, len(starts) if later else 0


def _subsamples(loss: CheckLoss, rng: np.random.Generator) -> list[CheckLoss]:
    """Nested samples that end with all rows. Rare dummies, heavy rows and the rarer kind of row are favoured."""
    width, size = loss.design.shape
    wanted, samples = max(_SCREENING_ROWS, _SCREENING_ROWS_PER_COLUMN * width), []
    if 2 * wanted < size:
        censored = ((loss.y <= loss.left) | (loss.y >= loss.right)).astype(np.intp)
        importance = loss.weight * (1 + loss.norms**2 / width)
        importance /= np.sqrt(np.bincount(censored, importance))[censored]
        importance, draws = importance / importance.sum(), rng.random(size)
        while 2 * wanted < size:
            chance = np.minimum(wanted * importance + 0.1 * wanted / size, 1.0)
            rows = np.flatnonzero(draws < chance)
            samples.append(replace(loss.take(rows), weight=loss.weight[rows] / chance[rows] * (len(rows) / size)))
            wanted *= _GROWTH
    return [*samples, loss]


def _least_squares(design: Array, y: Array, weight: Array | None, anchor: Array) -> Array:
    """Least squares, which keeps to `anchor` in directions that the rows leave open."""
    gram = blocks.gram([design, y - anchor @ design], weight)
    return anchor + np.linalg.solve(gram[:-1, :-1] + _RIDGE * np.eye(len(anchor)), gram[:-1, -1])


def _fitted_starts(loss: CheckLoss) -> list[Array]:
    """Least squares on the uncensored rows and on all, and the Tobit's estimate of the quantile."""
    kinds, zero = (loss.y >= loss.right).astype(np.int8) - (loss.y <= loss.left), np.zeros(len(loss.design))
    starts = [_least_squares(loss.design, loss.y, loss.weight * used, zero) for used in (kinds == 0, 1.0)]
    block = Block(len(kinds), 0, {"location": loss.design}, {"y": loss.y, "weight": loss.weight})
    with contextlib.suppress(CornerfitError):
        tobit = olsen.maximize(Dataset(LocalParts([block.split(kinds)]), {"location": len(zero)}, {}, MAX_ITERATIONS))
        index = tobit.theta[:-1] @ loss.design + np.exp(tobit.theta[-1]) * special.ndtri(loss.quantile)
        starts.append(_least_squares(loss.design, index, None, zero))
    return starts


def _random_starts(loss: CheckLoss, anchor: Array, rng: np.random.Generator, number: int) -> list[Array]:
    """Planes through k uncensored rows. Between two limits steep planes compete, so every other one takes any rows."""
    exact = np.flatnonzero((loss.y > loss.left) & (loss.y < loss.right))
    pools = [exact, np.arange(len(loss.y)) if np.isfinite(loss.right - loss.left).any() else exact]
    chosen = (rng.choice(pools[i % 2], min(len(anchor), len(exact)), replace=False) for i in range(number))
    return [_least_squares(loss.design[:, rows], loss.y[rows], None, anchor) for rows in chosen]


def _from_restarts(loss: CheckLoss, best: Point, spread: float, rng: np.random.Generator, maxiter: int) -> list[Point]:
    """Descend from points a few standard errors around the best so far, where the rival minima crowd."""
    index = np.dot(best.theta, loss.design)
    inside = np.flatnonzero((index > loss.left + _SHIFT * spread) & (index < loss.right - _SHIFT * spread))
    residuals = np.abs(loss.y - index)[inside]
    residuals = residuals[residuals > 100 * _SHIFT * spread]
    if len(inside) - len(residuals) > loss.window:
        return []  # a heap of tied outcomes makes so sharp a minimum that it has no rival nearby
    scale = 2 * np.median(residuals) if len(residuals) else spread
    chunks = np.array_split(inside, len(inside) // 16_384 + 1)
    gram = sum((blocks.gram([loss.design[:, rows]]) for rows in chunks), np.eye(len(best.theta)))
    root = scale * linalg.solve_triangular(np.linalg.cholesky(gram).T, np.eye(len(gram)))
    ends: list[Point] = []
    planned = _affordable(loss, _RESTARTS)
    most = planned * (1 if loss.window > _LARGE_WINDOW else _PERSISTENCE)
    while len(ends) < planned or (len(ends) < most and sum(map(best.same_vertex, ends)) < _CONFIRMATIONS):
        starts = [best.theta + radius * root @ rng.standard_normal(len(root)) for radius in _RESTART_RADII]
        ends += _descents(loss, starts, maxiter)
        best = _lowest([best, *ends])
    return ends
