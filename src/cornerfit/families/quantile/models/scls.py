"""Symmetrically censored least squares (Powell 1986).

A limit at distance d below the index censors the errors at −d. Censoring them at +d too restores their symmetry, so
the residuals clipped to ±d have mean zero, whatever their law or variance.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from cornerfit.engine import blocks, newton, rank
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import NoMaximumError
from cornerfit.engine.search import from_subsample, start_rows
from cornerfit.errors import CornerfitError, count
from cornerfit.estimation.models.location_scale import least_squares
from cornerfit.estimation.models.model import Index, Start, Target
from cornerfit.families.censored.models import olsen
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.quantile.models.canonical import outcomes
from cornerfit.families.quantile.models.powell import Powell, UnidentifiedError, index_error, open_columns, too_few
from cornerfit.numerics import Array, Mask, Value
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import Law
from cornerfit.numerics.scaling import invert

_RESTART_RADII = (2.0, 4.0, 8.0) * 3  # in the Tobit's standard errors
_AMPLE_ROWS_PER_COLUMN = 500  # with so many, rival minima near the Tobit's estimate have merged
_REMEDY = "cf.clad with a quantile farther from the limit."


def trimmed(block: Block, index: Array) -> tuple[Array, Array, Array]:
    """Each row's residual, the room between its index and the limit, and the residual clipped to that room.

    `index` excludes the offset.
    """
    y, left, right = outcomes(block)
    room = np.maximum(right - index if "right" in block.columns else index - left, 0.0)
    return y - index, room, np.clip(y - index, -room, room)


def _totals(block: Block, theta: Array) -> tuple[float, Array, Array]:
    """Half of Powell's objective with its sign turned, and its gradient and information."""
    design, side = block.designs["location"], "right" if "right" in block.columns else "left"
    residual, room, clipped = trimmed(block, np.dot(theta, design))
    active = room > 0
    if block.kind != INSIDE:
        rows = np.flatnonzero(active)
        curvature = blocks.gram([design.take(rows, axis=1)], None if block.weight is None else block.weight[rows])
        return -0.5 * block.total(clipped**2), np.dot(design, block.weighted(clipped)), curvature
    whole = np.abs(residual) < room
    height = block.columns["y"] - block.columns.get(side, -np.inf)
    loss = np.where(whole, residual**2, 0.5 * height**2 - room**2)
    curvature = blocks.cross(design, design, np.asarray(block.weighted(2.0 * whole - active)))
    return -0.5 * block.total(loss), np.dot(design, block.weighted(clipped)), curvature


def _variance(data: Dataset, theta: Array) -> float:
    """The mean square of the clipped residuals, which puts the objective on a log-likelihood's scale."""

    def squares(block: Block) -> Array:
        _, room, clipped = trimmed(block, np.dot(theta, block.designs["location"]))
        return np.array([block.total(clipped**2), block.total(1.0 * (room > 0))])

    total, weight = data.sum(squares)
    return float(total / weight) if total else 1.0


def _shortfall(width: int, inside: float, unclipped: float) -> float:
    """The estimate's variance over the sandwich's expectation, to second order (Huber 1973).

    If the rows' curvatures, which are +1 or −1, have the squared coefficient of variation v, the variance is
    (1 + v·k/n)² times the asymptotic one. The sandwich does not share that rise. Noise in its bread enlarges it, but
    the fit draws rows into the unclipped range, which shrinks it about as much.
    """
    return (1 + width / inside * ((inside / unclipped) ** 2 - 1)) ** 2


@dataclass(frozen=True)
class _End:
    theta: Array
    loss: float
    error: NoMaximumError | None = None


def _descend(data: Dataset, theta: Array, variance: float) -> _End:
    def objective(at: Array) -> tuple[float, Array, Array]:
        value, gradient, information = data.sum(lambda block: _totals(block, at))
        return value / variance, gradient / variance, information / variance

    try:
        end = newton.maximize(objective, theta, data.maxiter)
    except NoMaximumError as error:
        return _End(error.theta, -2 * variance * error.value, error)
    return _End(end.theta, -2 * variance * end.value)


def _starts(data: Dataset) -> list[Array]:
    """Least squares on all rows and on the uncensored ones, the Tobit, and seeded points around it."""
    starts = [least_squares(data.gram("location", kinds, "y"))[0] for kinds in (None, [INSIDE])]
    with contextlib.suppress(CornerfitError, np.linalg.LinAlgError):
        theta, _, information, *_ = olsen.maximize(data)
        starts.insert(0, theta[:-1])
        if data.count([INSIDE]) < _AMPLE_ROWS_PER_COLUMN * len(theta):
            # A triangular root moves with the columns' units and origins, so these points do too.
            triangle, rng = np.linalg.cholesky(information[:-1, :-1]).T, np.random.default_rng(0)
            moves = (linalg.solve_triangular(triangle, rng.standard_normal(len(triangle))) for _ in _RESTART_RADII)
            starts += [theta[:-1] + radius * move for radius, move in zip(_RESTART_RADII, moves, strict=True)]
    return starts


def _lowest(data: Dataset) -> _End:
    starts = _starts(data)
    variance = _variance(data, starts[0])
    ends = [_descend(data, start, variance) for start in starts]
    best = min(ends, key=lambda end: end.loss + 1e-6 * variance * (end.error is not None))
    # Outliers inflate the first variance, and with it the tolerance.
    return best if best.error else _descend(data, best.theta, _variance(data, best.theta))


def _search(data: Dataset) -> _End:
    """Try the starts on a subsample, and finish the best on all rows."""
    thin = data.thinned(start_rows(data.widths["location"]))

    def converged(end: _End) -> _End:
        if end.error is not None:
            raise end.error
        return end

    return from_subsample(
        data,
        thin,
        search=_lowest,
        finish=lambda rough: converged(_descend(data, rough.theta, _variance(thin, rough.theta))),
        rough=lambda rows: converged(_lowest(rows)),
    )


@dataclass(frozen=True)
class SymmetricallyCensored(Powell):
    targets: ClassVar[tuple[str, ...]] = ("latent", "quantile")

    @property
    def title(self) -> str:
        return "Symmetrically censored least squares"

    def moment(self, block: Block, index: Array, law: Law, scale: Value) -> tuple[Array, Array]:
        """For the Hausman test: each row's residual in the estimating equations, and its slope under a Tobit."""
        _, room, clipped = trimmed(block, index)
        return clipped, 2 * law.cdf(Jet.of(np.minimum(room / scale, 1e10))).value - 1

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if target.name == "latent" and target.levels is not None:
            raise CornerfitError(
                "The mean in levels depends on the errors' whole law, which cf.scls leaves open. Ask for "
                "target='median' with levels=True."
            )
        return super().target(target, index, columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        return Tobit().drop_and_whiten(data)

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        width = data.widths["location"]
        end = _search(data) if start is None else _descend(data, start["location"], _variance(data, start["location"]))
        theta = end.theta

        def scores(block: Block) -> Scores:
            design = block.designs["location"]
            return Scores(design * trimmed(block, np.dot(theta, design))[2])

        def unclipped(block: Block) -> Mask:
            residual, room, _ = trimmed(block, np.dot(theta, block.designs["location"]))
            return (np.abs(residual) < room) & (block.kind == INSIDE)

        def unclipped_rows(block: Block) -> list[Block]:
            return [block.take(np.flatnonzero(unclipped(block)))] if block.kind == INSIDE else []

        def survey(block: Block) -> Array:
            _, room, clipped = trimmed(block, np.dot(theta, block.designs["location"]))
            copies = block.total(1.0 * (room > 0)) if frequency else np.count_nonzero(room)
            return np.array([copies, block.total(clipped**2 * (1.0 if frequency else block.weighted(1.0)))])

        frequency, whole = data.frequency, data.expand(unclipped_rows)
        factor, (inside, squares) = rank.factor(whole, "location"), data.sum(survey)
        if not whole.count():  # the index lies on the limit, and off it by rounding alone
            inside = 0
        if not inside or (start is None and too_few(inside, data.count(), width)):
            raise UnidentifiedError(
                f"The fitted median is off the limit in {inside:,.0f} of {count(data.count(), 'row')}, too few to "
                f"identify {count(width, 'coefficient')}. Use {_REMEDY}"
            )
        if not factor.full or (end.error is not None and end.error.drifting):
            raise UnidentifiedError(
                "The data do not identify the coefficient of",
                open_columns(data, factor),
                f": the median is censored in all the rows that could tell. Leave that term out, or use {_REMEDY}",
            )
        if end.error is not None:
            raise CornerfitError(f"The fit did not converge in {count(data.maxiter, 'iteration')}. Raise maxiter=.")
        gram = whole.gram("location")
        bread = invert(gram)
        index_se = index_error(bread, gram * squares / whole.weight(), gram, whole.weight())
        statistics = {"objective": end.loss, "inside": round(inside), "index_se": index_se}
        # Only the unclipped rows pull on the fit, and so only they have leverage.
        shortfall = _shortfall(width, inside, whole.count())
        curvature = Curvature(lambda block: {"location": 1.0 * unclipped(block)}, gram, shortfall=shortfall)
        layout = Layout([groups.equation("location", width)])
        return Estimate(layout, theta, bread, scores, statistics=statistics, curvature=curvature)

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return ["The errors are taken to be symmetric given the regressors; their law and variance are left open."]
