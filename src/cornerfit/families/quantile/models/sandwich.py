"""The bread of Powell's sandwich for a censored quantile."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cornerfit.engine import blocks, newton
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate
from cornerfit.errors import CornerfitError
from cornerfit.families.quantile.models.canonical import outcomes
from cornerfit.families.quantile.models.plane import Plane
from cornerfit.families.quantile.models.powell import index_error
from cornerfit.families.quantile.models.smoothing import tilt, unsmoothed
from cornerfit.numerics import Array, Mask, normal
from cornerfit.numerics.scaling import invert
from cornerfit.numerics.sparsity import quadratic

_HEAP_SHARE, _TILTED_SHARE = 0.2, 0.5  # of the rows in the kernel's window, that share a residual or an outcome
_HEAP_REACH = 2.0  # bandwidths
_HEAP_NEAR = 1 / 3  # of the rows with one outcome; with fewer in reach, the regressors have smeared that heap out
_FEWEST_TIES = 5
_HIGH_LEVERAGE = 2.0  # times the mean
_KERNEL_SD = 0.7  # of the half-width of Hall and Sheather's window; a uniform kernel's is 0.58
_WIDEST_SHARE = 0.45  # of the rows on each side of the window, which ten rows reach


class Sandwich(NamedTuple):
    """The `statistics` have a `heap` if the residuals have no density near zero. Then there is no bias to take out."""

    bread: Array
    statistics: dict[str, Any]
    for_small_samples: Callable[[Estimate, Dataset, Collection[str]], Estimate] | None = None


def _bread(data: Dataset, plane: Plane, bandwidth: float, moments: Array, row_weight: float, share: float) -> Array:
    """The inverse of Powell's Σ f(0|x)·xx' over the rows between the limits, whose mean xx' is `moments`.

    The density comes from a normal kernel that is cut off at each row's limits, since beyond them lies only a mass.
    It is wider for rows of high leverage, such as a rare category's, which have few others to share an estimate with.
    Such a row that is fitted exactly would itself be most of that estimate, so it takes the average density instead,
    which follows from the `share` of rows on each side of the window.
    """
    average = share * _KERNEL_SD * np.exp(normal.LOG_ROOT_2PI)
    width = len(moments)
    leverage = invert(moments) / width  # x'·leverage·x has mean 1

    def curvature(block: Block) -> tuple[Array, float]:
        placed = plane.place(block)
        rows, design = np.flatnonzero(placed.inside), plane.design(block, placed.inside)
        stretch = np.cbrt(np.maximum(quadratic(leverage, design) / _HIGH_LEVERAGE, 1.0))
        own = bandwidth * stretch
        mass = special.ndtr(placed.below[rows] / own) - special.ndtr(-placed.above[rows] / own)
        kernel = np.exp(-0.5 * (placed.residual[rows] / own) ** 2) / (mass * stretch)
        replaced = (placed.residual[rows] == 0) * np.minimum(stretch**3 - 1, 1.0)
        kernel -= replaced * np.maximum(kernel - average, 0.0)
        kernel = kernel if block.weight is None else kernel * block.weight[rows]
        return blocks.gram([design], kernel), kernel.sum()

    matrix, height = data.sum(curvature, [INSIDE])
    # The fit draws k residuals to zero, which overstates the density there. They stay in the matrix, where they keep
    # a rare dummy's entry from vanishing. Half of them come off its size; all would make the errors a tenth too large.
    matrix *= max(1 - 0.5 * width * row_weight / height, 0.5) * np.exp(-normal.LOG_ROOT_2PI) / bandwidth
    if not newton.ascent(matrix, np.zeros(width))[1]:
        raise CornerfitError(
            "Too few uncensored rows lie near the fitted quantile to identify every coefficient. Use fewer regressors, "
            "merge rare categories, or choose a quantile farther from the limit."
        )
    return invert(matrix)


def _window(sizes: Array, weights: Array, mass: float) -> float:
    """The half-width around zero that holds residuals of total weight `mass`."""
    order = sizes.argsort()
    return float(sizes[order[min(int(np.searchsorted(weights[order].cumsum(), mass)), len(order) - 1)]])


def _degrees(rows: float, share: float) -> float:
    """Satterthwaite's for the errors, which are inversely proportional to the density. They are few in a tail."""
    noise = 1 / (2 * np.sqrt(np.pi) * _KERNEL_SD * share) - 1  # one row's kernel: its variance over its squared mean
    return float(max(rows / max(2 * noise, 1.0), 1.0))


def _heap(residuals: Array, copies: Array, reach: float, tolerance: float, width: int) -> float:
    """The most rows that share one residual within `reach` of zero, but for the `width` that any fit puts at zero."""
    near = np.flatnonzero(np.abs(residuals) <= reach)
    near = near[residuals[near].argsort()]
    runs = np.cumsum(np.diff(residuals[near], prepend=-np.inf) > tolerance)
    most = np.bincount(runs, copies[near] - width * (residuals[near] == 0) / max(np.sum(residuals == 0), 1))
    return float(most.max()) if len(near) and most.max() >= _FEWEST_TIES else 0.0


def _tilted_heap(y: Array, near: Mask, copies: Array) -> float:
    """The most `near` rows with one outcome. A plane that is almost level leaves their residuals close but distinct."""
    values, codes = np.unique(y[near], return_inverse=True)
    within = np.bincount(codes, copies[near])
    values, within = values[within >= _FEWEST_TIES], within[within >= _FEWEST_TIES]
    if not len(values):
        return 0.0
    codes = np.minimum(values.searchsorted(y), len(values) - 1)
    return float(within[within >= _HEAP_NEAR * np.bincount(codes, copies * (values[codes] == y))].max(initial=0))


def sandwich(data: Dataset, plane: Plane, p: float) -> Sandwich:
    frequency, width = data.frequency, len(plane.theta)

    def survey(block: Block) -> tuple[Any, ...]:
        placed, weight = plane.place(block), block.weighted(np.ones(block.size))
        loss = np.dot(weight, placed.residual * (p - (placed.residual < 0)))
        exact = placed.inside & (block.kind == INSIDE)
        weight, copies = weight * placed.inside, weight if frequency else np.ones(block.size)
        sums = np.array([loss, weight.sum(), np.dot(weight, weight / copies), copies @ placed.inside])
        by_row = np.array([placed.residual[exact], weight[exact], copies[exact], outcomes(block)[0][exact]])
        own = None if block.weight is None else weight[placed.inside]
        return sums, [by_row], blocks.gram([plane.design(block, placed.inside)], own)

    (loss, total, squares, inside), by_row, gram = data.sum(survey)
    residuals, weights, copies, y = np.hstack(by_row)
    free = residuals != 0
    if not free.any():
        raise CornerfitError(
            "The regressors fit every uncensored row between the limits exactly, so there is no error to estimate. "
            "Use fewer regressors, and none computed from the outcome; for a 0/1 outcome use cf.probit."
        )
    effective, z = total**2 / squares, special.ndtri(p)
    share = (1.96**2 * 1.5 * np.exp(-(z**2) - 2 * normal.LOG_ROOT_2PI) / (2 * z**2 + 1) / effective) ** (1 / 3)
    bandwidth = _KERNEL_SD * _window(np.abs(residuals[free]), weights[free], 2 * share * total * (1 - 1e-9))
    bread = _bread(data, plane, bandwidth, gram / total, total / inside, share)
    index_se = index_error(bread, p * (1 - p) * gram * squares / total, gram, total)
    statistics = {"objective": float(loss), "inside": round(inside), "index_se": index_se}
    reach, window = _HEAP_REACH * bandwidth, 2 * share * inside
    heap = _heap(residuals, copies, reach, plane.tolerance, width)
    if heap <= _HEAP_SHARE * window:
        tilted = _tilted_heap(y, np.abs(residuals) <= reach, copies)
        heap = tilted if tilted > _TILTED_SHARE * window else 0.0
    if heap:
        return Sandwich(bread, statistics | {"heap": round(heap)})

    def informing(block: Block) -> dict[str, Array]:
        return {"location": plane.place(block).inside.astype(float)}

    def for_small_samples(estimate: Estimate, data: Dataset, keys: Collection[str]) -> Estimate:
        """A fit shrinks residuals but not their signs, so the k rows' worth that leverage adds comes off again.

        It does shrink a cluster's sum of signs, and more so where few clusters have rows between the limits.
        """
        shortfall = max(1 - width / effective, 0.5)
        curvature = Curvature(informing if "cluster" in keys else None, shortfall=shortfall, on_scores=True)
        blur = _KERNEL_SD * special.ndtri(0.5 + min(share, _WIDEST_SHARE))
        return replace(estimate, bread=unsmoothed(bread, gram, blur, tilt(data, plane, bandwidth)), curvature=curvature)

    return Sandwich(bread, statistics | {"df_bread": _degrees(effective, share)}, for_small_samples)
