"""What the models of a latent y* = x'β + σ·ε share: the error law, the scale equation and the targets."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.stacked import Loglik
from cornerfit.errors import CornerfitError, InapplicableError, choose
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.model import PROBABILITIES, Index, Model, Start, Target
from cornerfit.numerics import Array, Integers, Mask, Value, jet
from cornerfit.numerics.clipped import Clipped
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import LOGISTIC, NORMAL, Law, Logistic, StudentT
from cornerfit.numerics.scaling import pseudo_invert, pseudo_solve
from cornerfit.numerics.sparsity import quadratic

CENSORED_TARGETS = ("mean", "conditional", "probability", "left", "right", "latent", "quantile")
CENSORED_KINDS = {LEFT: "left", INSIDE: "uncensored", RIGHT: "right"}
_NEARLY_NORMAL_DF = 300.0
_HIGH_LEVERAGE = 5.0  # times the average
_ENDLESS_DF = 1e4  # beyond this the slope in df is rounding, which can pass for a maximum
_START_DF = 6.0


class NormalTailsError(InapplicableError):
    """The t law fits best in its limit, the normal."""


def censor(columns: Columns) -> Integers:
    """Each row's kind. A row beyond a limit counts as censored at it, so y is clipped."""
    y, kinds = columns["y"], np.zeros(len(columns["y"]), np.int8)
    if "left" in columns:
        kinds -= y <= columns["left"]
        y = np.maximum(y, columns["left"])
    if "right" in columns:
        kinds += y >= columns["right"]
        y = np.minimum(y, columns["right"])
    columns["y"] = y
    return kinds


def censored_loglik(law: Law, kind: int, y: Value, location: Jet, log_scale: Jet) -> Jet:
    """The density of an exact row, or the probability of the tail beyond a censored one."""
    if kind == INSIDE:
        return law.log_pdf((y - location) * jet.exp(-log_scale)) - log_scale
    return law.log_cdf((y - location) * (jet.exp(-log_scale) * -kind))


def censored_target(target: Target, law: Law, location: Jet, log_scale: Jet, columns: Columns) -> Jet:
    """A target of y = clip(location + scale·ε) between the limits in `columns`."""
    limits = (None, None) if target.name == "latent" else (columns.get("left"), columns.get("right"))
    seen = Clipped(law, location, log_scale, *limits)
    if target.name == "probability":
        return seen.probability()
    if target.name in PROBABILITIES:
        return seen.at_limit(1.0 if target.name == "left" else -1.0)
    if target.levels is None:
        if target.name == "quantile":
            return seen.quantile(target.quantile, target.index_se)
        if target.name != "latent":
            _require_mean(law, seen)
        return seen.conditional() if target.name == "conditional" else seen.mean()
    unit = target.levels.unit
    natural = Clipped(
        law, location * unit, log_scale + np.log(unit), *(None if at is None else at * unit for at in limits)
    )
    if target.name == "quantile":
        return jet.exp(natural.quantile(target.quantile, target.index_se * unit)) - target.levels.shift
    _require_exp_mean(law, natural)
    return (natural.exp_conditional() if target.name == "conditional" else natural.exp_mean()) - target.levels.shift


def _open_above(seen: Clipped) -> Value:
    return True if seen.right is None else np.isinf(seen.right)


def _require_mean(law: Law, seen: Clipped) -> None:
    if isinstance(law, StudentT) and law.df <= 1.001:
        raise CornerfitError(
            f"A t law with {law.df:.3g} degrees of freedom has no mean. Ask for target='median' or 'probability'."
        )


def _require_exp_mean(law: Law, seen: Clipped) -> None:
    heavy = isinstance(law, StudentT) | (isinstance(law, Logistic) & (seen.scale.value >= 1))
    if np.any(heavy & _open_above(seen)):
        errors = "t errors" if isinstance(law, StudentT) else "logistic errors and a scale of 1 or more"
        raise CornerfitError(
            f"With {errors}, the mean in levels is infinite. Ask for target='median' with levels=True."
        )


def censored_distribution(law: Law, y: Value, location: Jet, log_scale: Jet, columns: Columns) -> tuple[Value, Value]:
    """P(Y < y) and P(Y ≤ y) for a censored outcome."""
    left, right = columns.get("left", -np.inf), columns.get("right", np.inf)
    below = law.cdf((np.clip(y, left, right) - location) * jet.exp(-log_scale)).value
    return np.where(y <= left, 0.0, below), np.where(y >= right, 1.0, below)


def constant_in(data: Dataset, equation: str, value: float) -> Array:
    """The coefficients that bring an equation's index nearest to `value` in every row."""
    sums = data.sum(lambda block: block.designs[equation] @ block.weighted(np.ones(block.size)))
    return pseudo_solve(data.gram(equation), sums * value)


def least_squares(gram: Array) -> tuple[Array, float]:
    """Coefficients and the sum of squared residuals, from the Gram matrix of (X, y)."""
    coefficients = pseudo_solve(gram[:-1, :-1], gram[:-1, -1])
    return coefficients, float(gram[-1, -1] - coefficients @ gram[:-1, -1])


def _without_leverage(data: Dataset) -> list[Dataset]:
    """A view in which rows of high leverage weigh next to nothing, if there are any."""
    inverse = pseudo_invert(data.gram(MAIN.location)) * data.weight() / max(data.widths[MAIN.location], 1)

    def far(block: Block) -> Mask:
        design = block.designs[MAIN.location]
        return quadratic(inverse, design) > _HIGH_LEVERAGE

    if not data.sum(lambda block: np.count_nonzero(far(block))):
        return []
    return [data.map(lambda block: block.assign(weight=block.weighted(np.where(far(block), 1e-30, 1.0))))]


@dataclass(frozen=True)
class LocationScale(Likelihood):
    """log σ is a scalar, or w'δ when the data have a `scale` design. With `dist="t"` and no `df`, df is estimated."""

    dist: str = "normal"
    df: float | None = None

    targets: ClassVar[tuple[str, ...]] = CENSORED_TARGETS
    answers_in_levels: ClassVar[bool] = True

    def __post_init__(self) -> None:
        choose("dist", self.dist, ("normal", "logistic", "t"))
        if self.df is not None and self.dist != "t":
            raise CornerfitError(f"df= belongs to dist='t', and dist is {self.dist!r}. Pass dist='t' or leave df out.")
        if self.df is not None and not (isinstance(self.df, int | float | np.number) and 0 < float(self.df) < np.inf):
            raise CornerfitError(f"df={self.df!r} must be a positive number. Leave it out to estimate it.")

    @property
    def errors(self) -> str:
        return f"{self.dist if self.df is None else f't({self.df:g})'} errors"

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        tails = [groups.scalar("df", link="log")] if self.dist == "t" and self.df is None else []
        return [groups.equation(MAIN.location, widths[MAIN.location]), groups.scale(widths), *tails]

    def law(self, index: Index) -> Law:
        if self.dist == "t":
            return StudentT(index["df"] if self.df is None else Jet.of(np.log(self.df)))
        return NORMAL if self.dist == "normal" else LOGISTIC

    def stacked_loglik(self) -> Loglik | None:
        return None if self.dist == "t" and self.df is None else self.loglik  # a t law takes a single df

    def totals(self, layout: Layout, theta: Array, block: Block) -> tuple[float, Array, Any]:
        return super().totals(layout, theta, block.without_offset())

    def starts(self, data: Dataset) -> list[Start]:
        """A t likelihood has another maximum for each far-out x that it may ignore, so one start ignores them."""
        starts = [self.start_from(data, *self.rough_fit(data))]
        for view in _without_leverage(data) if self.dist == "t" else ():
            with contextlib.suppress(NoMaximumError):
                starts.append(self.start_from(data, *self.rough_fit(view)))
        return starts

    def climb(self, data: Dataset, layout: Layout, start: Array) -> Maximum:
        best = super().climb(data, layout, start)
        if "df" in layout and best.theta[layout["df"]][0] > np.log(_ENDLESS_DF):
            raise NoMaximumError("The likelihood has no maximum.", best.theta, best.value, best.theta - start, True)
        return best

    def rough_fit(self, data: Dataset) -> tuple[Array, float]:
        """β and log σ with normal errors of constant scale, or near enough."""
        location, squares = least_squares(data.gram(MAIN.location, outcome="y"))
        return location, 0.5 * np.log(squares / data.weight())

    def log_target(self, target: Target, index: Index, columns: Columns) -> Jet:
        seen = Clipped(self.law(index), index[MAIN.location], index["scale"], columns.get("left"), columns.get("right"))
        at_zero = "right" not in columns and np.all(columns.get("left") == 0) and target.levels is None
        if target.name == "mean" and at_zero:
            return seen.log_probability() + jet.log(self.target(replace(target, name="conditional"), index, columns))
        return seen.log_probability() if target.name == "probability" else super().log_target(target, index, columns)

    def start_from(self, data: Dataset, location: Array, log_sigma: float) -> Start:
        """A start from the fit with normal errors of constant scale."""
        log_sigma += {"normal": 0.0, "logistic": -0.6, "t": -0.2}[self.dist]
        scale = constant_in(data, "scale", log_sigma) if "scale" in data.widths else log_sigma
        return {MAIN.location: location, "scale": scale, "df": np.log(_START_DF)}

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return censored_target(target, self.law(index), index[MAIN.location], index["scale"], columns)

    def unclipped(self, target: Target, index: Index, columns: Columns) -> Jet | None:
        return self.target(target, index, {}) if target.name == "quantile" else None

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        latent = index[MAIN.location].value + np.exp(index["scale"].value) * self.law(index).draw(rng, size)
        drawn: Array = np.clip(latent, columns.get("left", -np.inf), columns.get("right", np.inf))
        return drawn

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        return censored_distribution(self.law(index), y, index[MAIN.location], index["scale"], columns)

    def generalized_residual(self, block: Block, index: Index) -> Array:
        residual: Array = self.loglik(block, index).first[MAIN.location] * np.exp(2 * index["scale"].value)
        return residual

    def restrictions(self, restricted: Model) -> str | None:
        if isinstance(restricted, type(self)) and self.dist == "t" and self.df is None:
            if restricted == replace(self, dist="normal"):
                return "boundary"
            if restricted == replace(self, df=restricted.df):
                return "inside"
        return super().restrictions(restricted)

    def explain(self, error: NoMaximumError, layout: Layout, data: Dataset) -> CornerfitError:
        if (
            "df" in layout
            and len(error.theta) == layout.size
            and np.exp(error.theta[layout["df"]][0]) > _NEARLY_NORMAL_DF
        ):
            return NormalTailsError(
                "The degrees of freedom grow without end: the errors' tails are no heavier than the normal's. "
                "Use dist='normal', or fix them with df=."
            )
        if "df" in layout and any(group.absorbed for group in layout):
            return CornerfitError(
                "The t likelihood has no maximum: with few rows in each absorbed level, it keeps rising as the levels "
                "fit single rows and the degrees of freedom fall. Fix them, as with df=5, or absorb a coarser column."
            )
        return error

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [] if self.dist == "normal" else [f"The scale of the {self.dist} law is not its standard deviation."]
