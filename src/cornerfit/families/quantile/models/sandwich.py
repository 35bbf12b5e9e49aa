"""The scores and the bread of Powell's sandwich for a censored quantile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cornerfit.engine import blocks, newton
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Scores
from cornerfit.errors import CornerfitError
from cornerfit.families.quantile.models.canonical import Coordinates, outcomes
from cornerfit.families.quantile.models.powell import index_error
from cornerfit.numerics import Array, Mask, normal
from cornerfit.numerics.scaling import invert

_HEAP_SHARE, _TILTED_SHARE = 0.2, 0.5  # of the rows in the kernel's window, that share a residual or an outcome
_HEAP_REACH = 2.0  # bandwidths
_HEAP_NEAR = 1 / 3  # of the rows with one outcome; with fewer in reach, the regressors have smeared that heap out
_FEWEST_TIES = 5
_HIGH_LEVERAGE = 2.0  # times the mean
_KERNEL_SD = 0.7  # of the half-width of Hall and Sheather's window; a uniform kernel's is 0.58


class _Placed(NamedTuple):
    """A block's rows under a fit. `below` and `above` are the distances from the index to the limits."""

    residual: Array
    below: Array
    above: Array
    inside: Mask


@dataclass(frozen=True)
class Plane:
    """A fit in canonical coordinates, without the rows."""

    coordinates: Coordinates
    theta: Array
    tolerance: float

    def place(self, block: Block) -> _Placed:
        index = np.dot(self.coordinates.matrix @ self.theta, self.coordinates.centred(block))
        y, left, right = outcomes(block, self.coordinates.level)
        residual, below, above = y - np.clip(index, left, right), index - left, right - index
        residual[np.abs(residual) <= self.tolerance] = 0.0
        return _Placed(residual, below, above, np.minimum(below, above) > self.tolerance)

    def design(self, block: Block, rows: Mask | None = None) -> Array:
        chosen = (
            block if rows is None else block.with_designs(location=block.designs["location"].compress(rows, axis=1))
        )
        return np.dot(self.coordinates.matrix.T, self.coordinates.centred(chosen))

    def inside(self, data: Dataset) -> Dataset:
        """The rows that are fitted between the limits, which alone inform the estimate."""
        return data.expand(lambda block: [block.take(np.flatnonzero(self.place(block).inside))])

    def balance(self, data: Dataset, p: float) -> Array:
        """The coefficients that give each exactly fitted row the sign with which all scores add up to zero."""

        def sums(block: Block) -> tuple[Array, Array]:
            placed, weight = self.place(block), block.weighted(np.ones(block.size))
            exact = placed.inside & (placed.residual == 0)
            signs = weight * (p - (placed.residual < 0)) * (placed.inside & ~exact)
            return blocks.gram([self.design(block, exact)], weight[exact]), self.design(block) @ signs

        gram, total = data.sum(sums)
        return np.asarray(-np.linalg.lstsq(gram, total, rcond=1e-12)[0])

    def scores(self, block: Block, p: float, balance: Array) -> Scores:
        """A row that is fitted exactly could have fallen on either side, so it keeps the variance of the others. It
        has more if it must balance them, as when it is a small category's only row in the tail."""
        placed, design = self.place(block), self.design(block)
        signs, exact = p - (placed.residual < 0), np.flatnonzero(placed.residual == 0)
        needed, undecided = np.clip(balance @ design[:, exact], p - 1, p), np.sqrt(p * (1 - p))
        signs[exact] = np.where(np.abs(needed) > undecided, needed, undecided)
        design *= signs * placed.inside
        return Scores(design)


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
        stretch = np.cbrt(np.maximum(np.einsum("ij,ij->j", design, np.dot(leverage, design)) / _HIGH_LEVERAGE, 1.0))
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


def sandwich(data: Dataset, plane: Plane, p: float) -> tuple[Array, dict[str, Any]]:
    """The bread, with the fit's statistics. They have a `heap` if the residuals have no density near zero."""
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
    return bread, statistics | ({"heap": round(heap)} if heap else {})
