"""Censored quantile regression: minimise Σ ρ(y − clip(x'β, left, right)) (Powell 1984, 1986)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from cornerfit.engine import blocks, newton, rank
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block
from cornerfit.engine.canonical import Canonical, Coordinates, outcomes
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError, count
from cornerfit.models import conditioning
from cornerfit.models.base import Start, Target
from cornerfit.models.powell import Powell, UnidentifiedError, index_error, open_columns, too_few
from cornerfit.models.quantile_search import search
from cornerfit.models.tobit import require_uncensored_rows
from cornerfit.numerics import Array, Mask, normal

_EXACT = 1e-7  # a residual this small beside the errors' spread is zero
_FAR = 1e6  # root mean squares of y that stand for infinity
_GRID = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
_TIED_SHARE = 0.1
_HIGH_LEVERAGE = 2.0  # times the mean
_KERNEL_SD = 0.7  # of the half-width of Hall and Sheather's window; a uniform kernel's is 0.58


class _Placed(NamedTuple):
    """A block's rows under a fit. `below` and `above` are the distances from the index to the limits."""

    design: Array
    residual: Array
    below: Array
    above: Array
    inside: Mask


@dataclass(frozen=True)
class _Plane:
    """A fit in canonical coordinates, without the rows."""

    coordinates: Coordinates
    theta: Array
    tolerance: float

    def place(self, block: Block) -> _Placed:
        design = self.coordinates.design(block)
        index, (y, left, right) = np.dot(self.theta, design), outcomes(block, self.coordinates.level)
        residual, below, above = y - np.clip(index, left, right), index - left, right - index
        residual[np.abs(residual) <= self.tolerance] = 0.0
        return _Placed(design, residual, below, above, np.minimum(below, above) > self.tolerance)

    def inside(self, data: Dataset) -> Dataset:
        """The rows that are fitted between the limits, which alone inform the estimate."""
        return data.expand(lambda block: [block.take(np.flatnonzero(self.place(block).inside))])


@dataclass(frozen=True)
class CensoredQuantile(Powell):
    """`neighbour` holds the coefficients of a nearby quantile, as one more start."""

    neighbour: tuple[float, ...] = field(default=(), compare=False)

    targets: ClassVar[tuple[str, ...]] = ("quantile", "latent")
    streams: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "Censored LAD" if self.quantile == 0.5 else f"Censored quantile regression at {self.quantile:g}"

    def default_target(self) -> Target:
        return self.observed_target()

    def condition(self, data: Dataset) -> Dataset:
        """Columns stay as they are where they can, since the search orders rows by them and whitens for itself."""
        exact = rank.factor(data, "location", [INSIDE])
        require_uncensored_rows(data)
        if exact.full:
            return data
        reach = _FAR * np.sqrt(data.gram("location", outcome="y")[-1, -1] / data.weight())
        return conditioning.one_sided(data, "location", lambda block: block.kind, reach)

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        rows, wide = Canonical.of(data), start is None
        hints = [] if start is None else [start["location"]]
        if wide and self.neighbour:
            basis, neighbour = data.bases.get("location"), np.array(self.neighbour)
            hints.append(neighbour if basis is None else basis.coordinates(neighbour))
        found = search(rows, self.quantile, data.maxiter, [rows.coordinates.theta(hint) for hint in hints], wide)
        plane = _Plane(rows.coordinates, found.theta, _EXACT * rows.spread)
        if fault := self._fault(data, plane, strict=wide):
            raise UnidentifiedError(f"{fault} {self._remedy(data, rows, fault) if wide else ''}", fault.columns)
        del rows
        bread, statistics, warnings = _bread(data, plane, self.quantile)
        return Estimate(
            Layout([groups.equation("location", len(found.theta))]),
            plane.coordinates.coefficients(found.theta),
            bread,
            lambda block: self._scores(plane.place(block)),
            jacobian=plane.coordinates.jacobian(),
            statistics=statistics | {"starts": found.starts, "reached": found.reached, "screened": found.screened},
            warnings=warnings,
        )

    def _scores(self, placed: _Placed) -> Scores:
        # A row that is fitted exactly could have fallen on either side, so it keeps the variance of the others.
        undecided = np.sqrt(self.quantile * (1 - self.quantile))
        signs = np.where(placed.residual == 0, undecided, self.quantile - (placed.residual < 0))
        return Scores(placed.design * (signs * placed.inside))

    def _fault(self, data: Dataset, plane: _Plane, strict: bool = True) -> UnidentifiedError | None:
        """Why the minimum does not identify the coefficients, if it does not."""
        inside, width = plane.inside(data), len(plane.theta)
        factor = rank.factor(inside, "location")
        what = "median" if self.quantile == 0.5 else f"quantile {self.quantile:g}"
        if not inside.count() or (strict and too_few(inside.count(), data.count(), width)):
            if inside.count() > data.count() / 2:
                return UnidentifiedError(f"{count(data.count(), 'row')} are too few for {count(width, 'coefficient')}.")
            return UnidentifiedError(
                f"The {what} is censored nearly everywhere: it lies between the limits in {inside.count():,} of "
                f"{count(data.count(), 'row')}, too few to identify {count(width, 'coefficient')}."
            )
        if factor.full:
            return None
        return UnidentifiedError(
            f"The {what} does not identify the coefficient of {UnidentifiedError.PLACEHOLDER}: it is censored in all "
            "the rows that could tell.",
            open_columns(data, factor),
        )

    def _remedy(self, data: Dataset, rows: Canonical, fault: UnidentifiedError) -> str:
        """The nearest quantile that can be fitted, away from the limit at which most rows lie."""
        upward = data.weight([LEFT]) * (1 - self.quantile) >= data.weight([RIGHT]) * self.quantile
        others = [q for q in _GRID[:: 1 if upward else -1] if (q > self.quantile if upward else q < self.quantile)]
        for quantile in others if data.count([LEFT, RIGHT]) else ():
            theta = search(rows, quantile, data.maxiter).theta
            if self._fault(data, _Plane(rows.coordinates, theta, _EXACT * rows.spread)) is None:
                return (
                    f"The {'lowest' if upward else 'highest'} quantile that the data support, to within 0.05, is "
                    f"{quantile:g}: pass quantile={quantile:g}{', or leave that term out' * bool(fault.columns)}."
                )
        return "No other quantile is identified either. Use fewer regressors, merge rare categories, or use cf.tobit."

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        screened = f", after screening {statistics['screened']} on a subsample" * bool(statistics["screened"])
        return [
            f"The objective has local minima. {statistics['reached']} of {count(statistics['starts'], 'start')} "
            f"reached the lowest that was found{screened}."
        ]


def _window(sizes: Array, weights: Array, mass: float) -> float:
    """The half-width around zero that holds residuals of total weight `mass`."""
    order = sizes.argsort()
    return float(sizes[order[min(int(np.searchsorted(weights[order].cumsum(), mass)), len(order) - 1)]])


def _bread(data: Dataset, plane: _Plane, p: float) -> tuple[Array, dict[str, Any], tuple[str, ...]]:
    """The inverse of Powell's Σ f(0|x)·xx' over the rows between the limits, with the fit's statistics.

    The density comes from a normal kernel that is cut off at each row's limits, since beyond them lies only a mass.
    It is wider for rows of high leverage, such as a rare category's, which have few others to share an estimate with.
    """
    frequency, width = data.frequency, len(plane.theta)

    def survey(block: Block) -> tuple[Any, ...]:
        placed, weight = plane.place(block), block.weighted(np.ones(block.size))
        loss = np.dot(weight, placed.residual * (p - (placed.residual < 0)))
        exact = placed.inside & (block.kind == INSIDE)
        free, tied = exact & (placed.residual != 0), exact & (placed.residual == 0)
        weight, copies = weight * placed.inside, weight if frequency else np.ones(block.size)
        sums = np.array([loss, weight.sum(), np.dot(weight, weight / copies), copies @ placed.inside, copies @ tied])
        return sums, [np.abs(placed.residual[free])], [weight[free]], blocks.gram([placed.design], weight)

    (loss, total, squares, inside, tied), sizes, weights, gram = data.sum(survey)
    if not sum(map(len, sizes)):
        raise CornerfitError(
            "The regressors fit every uncensored row between the limits exactly, so there is no error to estimate. "
            "Use fewer regressors, and none computed from the outcome; for a 0/1 outcome use cf.probit."
        )
    effective, z = total**2 / squares, special.ndtri(p)
    share = (1.96**2 * 1.5 * np.exp(-(z**2) - 2 * normal.LOG_ROOT_2PI) / (2 * z**2 + 1) / effective) ** (1 / 3)
    bandwidth = _KERNEL_SD * _window(np.concatenate(sizes), np.concatenate(weights), 2 * share * total * (1 - 1e-9))
    leverage = newton.invert(gram) * total / width  # x'·leverage·x has mean 1

    def curvature(block: Block) -> tuple[Array, float]:
        placed = plane.place(block)
        rows = np.flatnonzero(placed.inside)
        design = placed.design[:, rows]
        stretch = np.cbrt(np.maximum(np.einsum("ij,ij->j", design, np.dot(leverage, design)) / _HIGH_LEVERAGE, 1.0))
        own = bandwidth * stretch
        mass = special.ndtr(placed.below[rows] / own) - special.ndtr(-placed.above[rows] / own)
        kernel = np.exp(-0.5 * (placed.residual[rows] / own) ** 2) / (mass * stretch)
        kernel = kernel if block.weight is None else kernel * block.weight[rows]
        return blocks.gram([design], kernel), kernel.sum()

    matrix, height = data.sum(curvature, [INSIDE])
    # The fit puts k residuals at zero, which is no evidence of density there. They stay in the matrix, where they
    # keep a rare dummy's entry from vanishing, and come off its size.
    matrix *= max(1 - width * total / inside / height, 0.5) * np.exp(-normal.LOG_ROOT_2PI) / bandwidth
    if not newton.ascent(matrix, np.zeros(width))[1]:
        raise CornerfitError(
            "Too few uncensored rows lie near the fitted quantile to identify every coefficient. Use fewer regressors, "
            "merge rare categories, or choose a quantile farther from the limit."
        )
    bread = newton.invert(matrix)
    blur = index_error(bread, p * (1 - p) * gram * squares / total, gram, total)
    warnings = (
        f"{count(tied, 'row')} lie exactly on the fitted quantile, as when the outcome takes few values. The "
        "standard errors assume a continuous outcome, and are only a rough guide here.",
    ) * bool(tied - width > max(_TIED_SHARE * inside, 4 * width))
    return bread, {"objective": float(loss), "inside": round(inside), "blur": blur}, warnings
