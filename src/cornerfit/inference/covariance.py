"""The covariance of an estimate, of every kind, from its scores and its bread."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cornerfit.engine.absorb.levels import LevelSystem
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.sampling import Survey
from cornerfit.errors import CornerfitError, InapplicableError, warn
from cornerfit.inference.hypotheses import Tested, TestResult, too_many, wald
from cornerfit.inference.leverage.degrees import Leverage
from cornerfit.inference.leverage.sandwich import sandwiches
from cornerfit.inference.leverage.working import KindsIn
from cornerfit.inference.meat import CLUSTERS, meat, outer_product
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.scaling import invert, spectrum

NEGATIVE_VARIANCE = (
    "Two-way clustering gave a negative variance, so its negative directions are set to zero (Cameron, Gelbach and "
    "Miller 2011)."
)
Information = Callable[[Dataset, Estimate], Array]
MODEL_BASED = ("oim", "eim", "opg")


@dataclass(frozen=True)
class CovarianceOptions:
    """A choice of standard errors."""

    kind: str
    cluster: tuple[str, ...] = ()
    strata: str | None = None
    reps: int = 999
    seed: int = 0
    survey: Survey | None = None
    small_sample: bool = False

    @property
    def keys(self) -> dict[str, str]:
        """The columns that blocks must carry, by role."""
        roles = dict(zip(("cluster", "cluster2"), self.cluster, strict=False))
        return roles | ({} if self.strata is None else {"stratum": self.strata})


class Uncertainty(NamedTuple):
    """Each answer's standard error, and the degrees of freedom of its t, which are infinite for the normal."""

    se: Array
    df: Array


@dataclass(frozen=True)
class Covariance:
    """V = root · diag(signs) · root'. A root keeps the digits that g'Vg would cancel away with raw years as regressors.

    Only two-way clustering can give a negative sign. `draws` are the bootstrap's estimates, one in each row. `df`
    are the most degrees of freedom that an answer can have, as a survey's design sets them; None stands for the normal.
    A sandwich's `leverage`, one for each way of clustering, gives each answer its own. `shortfall` is the factor by
    which a likelihood's scale is too small for having fitted the coefficients.
    """

    root: Array
    signs: Array
    clusters: tuple[int, ...] = ()
    strata: int = 0
    draws: Array | None = None
    failed: int = 0
    levels: LevelSystem | None = None  # absorbed levels have errors of their own, which the root does not carry
    level_positions: Integers | None = None
    df: float | None = None
    leverage: tuple[Leverage, ...] = ()
    shortfall: float = 1.0

    @staticmethod
    def through(jacobian: Array, inner: Array, clusters: tuple[int, ...] = (), strata: int = 0) -> Covariance:
        """The covariance of jacobian·θ, when θ has covariance `inner`."""
        values, vectors, units = spectrum(inner)
        # Few clusters, or a sum that is fixed, leave directions with rounding for a variance, and it may be negative.
        real = (np.abs(values) if len(clusters) == 2 else values) > 1e-14 * len(values)
        root = jacobian @ (units[:, None] * vectors[:, real] * np.sqrt(np.abs(values[real])))
        return Covariance(root, np.sign(values[real]), clusters, strata)

    def matrix(self, gradients: Array) -> Array:
        """The covariance of the functions whose gradients are the rows of `gradients`."""
        moved = gradients @ self.root
        return (moved * self.signs) @ moved.T

    def errors(self, gradients: Array) -> Array:
        """Their standard errors."""
        return self.norms(gradients @ self.root)

    @property
    def widening(self) -> float:
        """The factor on critical values. Model-based errors are in proportion to the scale, and as much too small."""
        return 1.0 if self.leverage else self.shortfall

    def degrees(self, of_answers: Callable[[Leverage], Array]) -> Value:
        """Those of each answer's t, from the ones that a leverage gives it; NaN if one unit identifies it."""
        df: Value = np.inf if self.df is None else self.df
        for leverage in self.leverage:
            df = np.minimum(df, leverage.common_df or of_answers(leverage))
        return df

    def uncertainty(self, gradients: Array) -> Uncertainty:
        df = self.degrees(lambda own: own.of_gradients(gradients))
        lone = np.broadcast_to(np.isnan(df), len(gradients))
        return Uncertainty(np.where(lone, np.nan, self.errors(gradients)), np.where(lone, 1.0, df))

    def testable(self, gradients: Array) -> Array:
        """The mixes of these functions, one in each row, that are left without what single units identify."""
        for leverage in self.leverage:
            if leverage.has_lone_units and len(kept := leverage.testable(gradients)) < len(gradients):
                return self.testable(kept @ gradients) @ kept if len(kept) else kept
        return np.eye(len(gradients))

    def test(
        self, name: str, null: str, values: Array, gradients: Array, beyond: Covariance | None = None
    ) -> TestResult:
        """The Wald test that the functions with these `values` and `gradients` are all zero, as far as they can be
        tested. `beyond` is a further part of their covariance, whose `df` are those that its noise alone leaves."""
        mixes, unit = self.testable(gradients), "cluster" if self.clusters else "row"
        if not len(mixes):
            raise InapplicableError(
                f"There is no test that {textwrap.shorten(null, 100, placeholder=' ...')}: a single {unit} identifies "
                f"{'each part of that' if len(values) > 1 else 'that'}, and a variance cannot be estimated from one."
            )
        moved, signs, note = gradients @ self.root, self.signs, ""
        if beyond is not None:
            moved, signs = np.hstack([moved, beyond.root]), np.append(signs, beyond.signs)
        if len(mixes) < len(values):
            wald(name, null, values, moved, signs)  # refuses repeats, of which a mix would be only rounding
            note = (
                f"Of the {len(values)} restrictions, {len(mixes)} can be tested. What a single {unit} identifies is "
                "left out, since a variance cannot be estimated from one."
            )
            values, gradients, moved = mixes @ values, mixes @ gradients, mixes @ moved
        moved, wishart = moved * self.widening, self._wishart_df(gradients)
        if beyond is not None and beyond.df is not None:
            wishart = float(lessened(wishart, 1 / beyond.df))
        plain = wald(name, null, values, moved, signs)
        if np.isfinite(wishart):
            found = TestResult.hotelling(name, null, plain.statistic, plain.df, wishart)
        else:
            found = TestResult.f(name, null, plain.statistic, plain.df, self.df)
        return replace(found, note=note, tested=Tested(values, moved, signs, wishart))

    def _wishart_df(self, gradients: Array) -> float:
        if not self.leverage:
            return np.inf
        # Corrected scores do not sum to zero, so that G clusters would seem to carry G restrictions.
        if len(gradients) >= min(self.clusters, default=np.inf):
            raise too_many(len(gradients))
        return float(np.min([self.df or np.inf, *(leverage.wishart_df(gradients) for leverage in self.leverage)]))

    def norms(self, moved: Array) -> Array:
        """Standard errors from gradients times the root. Far in a tail their squares would underflow, unscaled."""
        size = np.abs(moved).max(axis=1, initial=1e-300)
        squares = np.square(moved / size[:, None])
        variances = squares @ self.signs
        if np.any(variances < 0):
            warn(NEGATIVE_VARIANCE)
            variances = np.where(variances < 0, squares @ np.maximum(self.signs, 0.0), variances)
        return size * np.sqrt(variances)


def lessened(df: Value, noise: Value) -> Value:
    """Degrees of freedom after more `noise` in the variance, as from the few rows of an absorbed level."""
    if not np.any(noise):
        return df
    with np.errstate(divide="ignore"):
        return np.maximum(1 / (1 / np.asarray(df) + noise), 1.0)


def _model_based(kind: str, data: Dataset, estimate: Estimate, expected: Information) -> Array:
    """The covariance of the free parameters."""
    constraints = estimate.constraints
    full = estimate.bread if estimate.covariance is None else estimate.covariance
    observed = full if constraints is None else full[np.ix_(constraints.free, constraints.free)]
    if kind == "oim":
        return observed
    information = outer_product(data, estimate.scores)[0] if kind == "opg" else expected(data, estimate)
    information = information if constraints is None else constraints.information(information)
    # Scores that are only rounding would look like any others once they are scaled.
    if (information.diagonal() * observed.diagonal()).min() < 1e-10 or spectrum(information)[0][0] < 1e-13:
        raise CornerfitError(
            f"vcov={kind!r} is singular here, as when a dummy marks a single row or a random effect's variance is at "
            "its boundary. Use vcov='oim'."
        )
    return invert(information)


def covariance(errors: CovarianceOptions, data: Dataset, estimate: Estimate, expected: Information) -> Covariance:
    """The covariance of the coefficients as the user wrote them."""
    jacobian = estimate.coefficient_jacobian(data.bases)
    if errors.kind in MODEL_BASED:
        by_free = jacobian if estimate.constraints is None else jacobian @ estimate.constraints.directions
        return Covariance.through(by_free, _model_based(errors.kind, data, estimate, expected))
    filling = meat(data, estimate.scores, frozenset(errors.keys))
    refuse_single_cluster(errors, filling.clusters)
    # The bread goes onto the meat's root. Multiplying out the sandwich would square the condition number.
    return Covariance.through(jacobian @ estimate.bread, *filling)


def corrected(
    errors: CovarianceOptions, data: Dataset, estimate: Estimate, kinds_in: KindsIn, score: Array | None = None
) -> Covariance:
    """The sandwich that allows for leverage. Two-way clusters give V₁ + V₂ − V₁₂, each corrected for its own."""
    roles = CLUSTERS[: len(errors.cluster)]
    groupings = [roles[:1], roles[1:], roles] if len(roles) == 2 else [roles]
    first, *others = found = sandwiches(data, estimate, kinds_in, groupings, score)
    clusters = tuple(sandwich.count for sandwich in found[: len(roles)])
    refuse_single_cluster(errors, clusters)
    inner = first.inner + others[0].inner_for(first) - others[1].inner_for(first) if others else first.inner
    plain = Covariance.through(first.lift, inner, clusters)
    return replace(plain, leverage=tuple(sandwich.leverage for sandwich in found[:2]))


def refuse_single_cluster(errors: CovarianceOptions, clusters: tuple[int, ...]) -> None:
    for name, groups in zip(errors.cluster, clusters, strict=False):
        if groups < 2:
            raise CornerfitError(
                f"cluster={name!r} has a single cluster. Cluster by a finer column, or use vcov='robust'."
            )
