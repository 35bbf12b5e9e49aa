"""The search for the lowest minimum of the censored check loss: many starts, then restarts around the best.

Every random choice is made from a fixed seed on rows in canonical order, so it depends on their content alone.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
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
from cornerfit.families.quantile.models.bands import Band, band_size, descend, has_band
from cornerfit.families.quantile.models.canonical import Canonical
from cornerfit.families.quantile.models.designs import Held
from cornerfit.families.quantile.models.exchange import CheckLoss, Point, Stop, exchange, never
from cornerfit.numerics import Array, Mask

# Tiny shifts of the rows leave no vertex degenerate, and tiny changes of weight leave no two minima equal.
_SHIFT, _REWEIGHT = 1e-8, 1e-7
_SAME_LOSS = 1e-9  # in spreads of y for each unit of weight
_SCREENING_ROWS, _SCREENING_ROWS_PER_COLUMN = 1_000, 60
_GROWTH = 10  # from one subsample to the next
_FINALISTS = 3
_HOPELESS = 50  # a subsample's fit is above its basin's floor by about half a spread for each column, not two and these
_STARTS, _RESTARTS, _FEWEST = 30, 30, 3
_EFFORT = 2e6  # rows × columns² for all descents of one stage, which caps their number on large problems
_RESTART_RADII = (1.0, 2.0, 4.0)  # in standard errors
_CONFIRMATIONS, _PERSISTENCE = 5, 5  # until so many restarts agree, make up to so many times more
_LARGE_BAND, _LEAST_PERSISTENCE = 5_000, 2  # and only so many times more where the band has more rows
_SAME_POINT, _OFF = 1e-12, 1e-6  # in spreads of y
_SAME_BASIN = 4.0  # in spreads of y, times √(k/rows): about one standard error of a subsample's fit
_AMPLE_ROWS_PER_COLUMN = 100  # uncensored and off the limits; with more, rival minima lie within a standard error
_AGREEING, _AGREEING_SHARE = 8, 0.75  # with ample rows, so many descents to the lowest end make more of them needless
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
    loss, same = _perturbed(rows, quantile, rng), _SAME_POINT * rows.spread
    ends, screened = _from_starts(loss, rows.spread, rng, maxiter) if wide else ([], 0)
    best, restarted = _from_restarts(loss, _lowest(ends), rows.spread, rng, maxiter) if wide else (None, [])
    hinted = _descents(loss, hints, maxiter, same)
    best, ends = _lowest([best, *hinted] if best else hinted), ends + restarted + hinted
    if wide and has_band(loss) and isinstance(loss.design, Held):  # distant rows too, where that is affordable
        farther = exchange(loss, best, maxiter, never)
        ends, best = [farther if end.same_vertex(best) else end for end in ends], farther
    del loss

    def unshifted(end: Point) -> Array:
        return np.linalg.solve(rows.design.take(end.basis).T, rows.y[end.basis]).astype(float)

    theta, exact = unshifted(best), CheckLoss(quantile, rows.design, rows.y, rows.left, rows.right, rows.weight)

    @functools.cache
    def ceiling() -> float:
        return float(exact.value(theta) + _SAME_LOSS * rows.spread * np.sqrt(size) * rows.weight.mean())

    def tied(end: Point) -> bool:
        """An end that is higher by more than the perturbations explain needs no pass over the rows."""
        explained = np.sqrt(size) * (_SHIFT * rows.spread + 10 * _REWEIGHT * np.linalg.norm(end.theta - best.theta))
        explained *= rows.weight.max() / rows.weight.mean()
        return bool(end.value - best.value <= explained and exact.value(unshifted(end)) <= ceiling())

    return Minimum(theta, len(ends), sum(end.same_vertex(best) or tied(end) for end in ends), screened)


def _perturbed(rows: Canonical, quantile: float, rng: np.random.Generator) -> CheckLoss:
    shift = _SHIFT * rows.spread * (rng.random(len(rows.y)) - 0.5)
    weight = rows.weight / rows.weight.mean() * (1 + _REWEIGHT * rng.random(len(rows.y)))
    left, right = (limit + shift if np.isfinite(limit).any() else limit for limit in (rows.left, rows.right))
    return CheckLoss(quantile, rows.design, rows.y + shift, left, right, weight)


def _lowest(ends: Sequence[Point]) -> Point:
    return min(ends, key=lambda end: end.value)


def _agreed(ends: Sequence[Point]) -> bool:
    return bool(ends) and sum(map(_lowest(ends).same_vertex, ends)) >= max(_AGREEING, _AGREEING_SHARE * len(ends))


def _descents(
    loss: CheckLoss,
    starts: Iterable[Array],
    maxiter: int,
    same: float,
    enough: Callable[[Sequence[Point]], bool] = lambda _: False,
) -> list[Point]:
    """The end from each start, until there are `enough`."""
    ends: list[Point] = []
    workers.report(0, None, "Searching")
    for done, start in enumerate(starts, 1):
        ends.append(_descent(loss, start, maxiter, ends, same, by_newton=True))
        workers.report(done, None, "Searching")
        if enough(ends):
            break
    return ends


def _descent(
    loss: CheckLoss,
    start: Array,
    maxiter: int,
    known: Sequence[Point],
    same: float,
    stop: Stop = never,
    by_newton: bool = False,
) -> Point:
    """A descent that comes within the distance `same` of a known end is taken to end there."""
    thetas = np.reshape([end.theta for end in known], (len(known), len(start)))

    def met(theta: Array) -> Mask:
        return np.square(thetas - theta).sum(axis=1) <= same**2

    end = descend(loss, loss.at(start), maxiter, lambda theta: bool(met(theta).any()) or stop(theta), by_newton)
    return _lowest([other for other, near in zip(known, met(end.theta), strict=True) if near] or [end])


def _affordable(loss: CheckLoss, most: int) -> int:
    return int(np.clip(_EFFORT / (min(len(loss.y), 2 * band_size(loss)) * loss.design.width**2), _FEWEST, most))


def _from_starts(loss: CheckLoss, spread: float, rng: np.random.Generator, maxiter: int) -> tuple[list[Point], int]:
    """Descend from the starts on a subsample, and from the best few ends on each larger one.

    A subsample need only tell the basins apart, since its minima within a basin are not those of all rows.
    """

    def same(rows: CheckLoss) -> float:
        return spread * (_SAME_POINT if rows is loss else _SAME_BASIN * np.sqrt(rows.design.width / len(rows.y)))

    samples = _subsamples(loss, rng)
    first = samples.pop(0)
    fitted = _fitted_starts(first)
    starts = [*fitted, *_random_starts(first, fitted[0], rng, max(_affordable(first, _STARTS), 3 * _FEWEST))]
    ends = _descents(first, starts, maxiter, same(first), lambda ends: bool(samples) and _agreed(ends))
    screened = len(ends) if samples else 0
    while samples:
        # Just off each vertex, or rounding would choose the sides of the rows that it fits exactly.
        larger, distinct = samples.pop(0), {frozenset(end.basis.tolist()): end.theta + _OFF * spread for end in ends}
        margin = spread * (2 * larger.design.width + _HOPELESS) * len(larger.y) / len(first.y)
        ranked = sorted(map(larger.at, distinct.values()), key=lambda start: start.value)[:_FINALISTS]
        finalists = [start.theta for start in ranked if start.value <= ranked[0].value + margin]
        first, ends = larger, _descents(larger, finalists, maxiter, same(larger))
    return ends, screened


def _subsamples(loss: CheckLoss, rng: np.random.Generator) -> list[CheckLoss]:
    """Nested samples that end with all rows. Rare dummies, heavy rows and the rarer kind of row are favoured."""
    width, size = loss.design.width, len(loss.y)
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
    kinds, zero = (loss.y >= loss.right).astype(np.int8) - (loss.y <= loss.left), np.zeros(loss.design.width)
    design = loss.design.whole()
    starts = [_least_squares(design, loss.y, loss.weight * used, zero) for used in (kinds == 0, 1.0)]
    block = Block(len(kinds), 0, {"location": design}, {"y": loss.y, "weight": loss.weight})
    with contextlib.suppress(CornerfitError):
        tobit = olsen.maximize(Dataset(LocalParts([block.split(kinds)]), {"location": len(zero)}, {}, MAX_ITERATIONS))
        index = tobit.theta[:-1] @ design + np.exp(tobit.theta[-1]) * special.ndtri(loss.quantile)
        starts.append(_least_squares(design, index, None, zero))
    return starts


def _random_starts(loss: CheckLoss, anchor: Array, rng: np.random.Generator, number: int) -> list[Array]:
    """Planes through k uncensored rows. Between two limits steep planes compete, so every other one takes any rows."""
    exact = np.flatnonzero((loss.y > loss.left) & (loss.y < loss.right))
    pools = [exact, np.arange(len(loss.y)) if np.isfinite(loss.right - loss.left).any() else exact]
    chosen = (rng.choice(pools[i % 2], min(len(anchor), len(exact)), replace=False) for i in range(number))
    return [_least_squares(loss.design.take(rows), loss.y[rows], None, anchor) for rows in chosen]


def _from_restarts(
    loss: CheckLoss, best: Point, spread: float, rng: np.random.Generator, maxiter: int
) -> tuple[Point, list[Point]]:
    """The lowest point and all ends, from starts a few standard errors around the best so far.

    Rival minima crowd there. They lie a number of rows apart that grows with the columns alone, so with ample rows the
    starts are drawn closer and share one band, unless a descent leaves it.
    """
    if (around := _surroundings(loss, best, spread)) is None:
        return best, []
    root, closer = around
    persistence = _PERSISTENCE if band_size(loss) <= _LARGE_BAND else _LEAST_PERSISTENCE

    def restarts(rows: CheckLoss, best: Point, root: Array, stop: Stop) -> tuple[Point, list[Point]]:
        ends: list[Point] = []
        planned = _affordable(rows, _RESTARTS)
        while len(ends) < planned * (1 if sum(map(best.same_vertex, ends)) >= _CONFIRMATIONS else persistence):
            for start in [best.theta + radius * root @ rng.standard_normal(len(root)) for radius in _RESTART_RADII]:
                ends.append(_descent(rows, start, maxiter, [best, *ends], _SAME_POINT * spread, stop))
                workers.report(len(ends), None, "Searching")
            best = _lowest([best, *ends])
            if rows is not loss and (_agreed(ends) or any(stop(end.theta) for end in ends)):
                break
        return best, ends

    if closer < 1 and has_band(loss):
        band = Band.around(loss, best, band_size(loss))
        first = band.inner()
        found, ends = restarts(band.loss, first, closer * root, band.beyond)
        if not any(band.beyond(end.theta) for end in ends):
            farther = exchange(band.loss, found, maxiter, band.beyond) if has_band(band.loss) else found
            lower, *others = (band.outer(end, best.value + end.value - first.value) for end in (farther, *ends))
            if band.away(lower.theta) > band.radius:  # distant rows may have changed
                lower = descend(loss, lower._replace(value=loss.value(lower.theta)), maxiter, never, False)
            others = [lower if end.same_vertex(found) else other for end, other in zip(ends, others, strict=True)]
            return _lowest([best, lower]), others
    return restarts(loss, best, root, never)


def _surroundings(loss: CheckLoss, best: Point, spread: float) -> tuple[Array, float] | None:
    """A rough root of the covariance, and the share of it within which rivals lie.

    None on a heap of tied outcomes, which makes so sharp a minimum that it has no rival nearby.
    """
    index, width = loss.index(best.theta), loss.design.width
    inside = (index > loss.left + _SHIFT * spread) & (index < loss.right - _SHIFT * spread)
    residuals = np.abs(loss.y - index).compress(inside)
    residuals = residuals.compress(residuals > 100 * _SHIFT * spread)
    if np.count_nonzero(inside) - len(residuals) > band_size(loss):
        return None
    scale = 2 * np.median(residuals) if len(residuals) else spread
    triangle = np.linalg.cholesky(loss.design.gram(inside) + np.eye(width)).T
    weights = loss.weight.compress(inside & (loss.y > loss.left) & (loss.y < loss.right))
    closer = np.sqrt(_AMPLE_ROWS_PER_COLUMN * width * np.dot(weights, weights)) / weights.sum() if len(weights) else 1
    return scale * linalg.solve_triangular(triangle, np.eye(width)), float(closer)
