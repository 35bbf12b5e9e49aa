"""The double hurdle: y is above its limit only if g + v > 0 and x'β + σ·ε is above it too (Cragg 1971)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.parameter_map import bread
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.location_scale import CENSORED_TARGETS, censor, censored_target, constant_in
from cornerfit.estimation.models.model import Index, Model, Start, Target
from cornerfit.families.censored.models import olsen
from cornerfit.families.censored.models.amounts import regression
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.system.models.correlated import Correlated
from cornerfit.families.two_part.models import correlated
from cornerfit.families.two_part.models.correlated import log_both
from cornerfit.families.two_part.models.participation import (
    TwoEquations,
    corner_distribution,
    drop_and_whiten_participation,
    fit_participation,
    with_select,
)
from cornerfit.numerics import Array, Integers, Value, jet
from cornerfit.numerics.clipped import finite_limit
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import NORMAL

_SURE = 4.0  # a select index beyond which the first hurdle leaves nothing to chance
_PASSED = 50.0  # and one at which no float tells its probability from 1
_FLAT = 1e3  # a standard error of the select index that only a level likelihood gives
_NO_CAP = 30.0
_SAME = 1e-3  # a difference in log-likelihood
_RESTARTS = 14
_ONLY_A_TOBIT = (
    "The double hurdle has no maximum: its likelihood keeps rising as the select equation lets nearly every row pass, "
    "and that is the Tobit. Use cf.tobit, or cf.hurdle, or other regressors in select=."
)
_SHARP_RULE = (
    "The double hurdle has no maximum: its likelihood keeps rising as the select equation turns into a sharp rule, "
    "which shuts out some of the rows at the limit and lets every other row pass. Use cf.hurdle, or cf.tobit, or fewer "
    "regressors in select=."
)


def _inside(index: Index, columns: Columns) -> Jet:
    """How many σ the latent outcome's mean lies above the limit."""
    return (index["location"] - columns["left"]) * jet.exp(-index["scale"])


def _log_at_limit(index: Index, columns: Columns) -> Jet:
    """Stopped by the first hurdle, or else by the second. As a sum, since 1 − Φ₂ would cancel."""
    first, second = NORMAL.log_cdf(-index["select"]), log_both(-_inside(index, columns), index, -1.0)
    total = np.logaddexp(first.value, second.value)
    shares = [np.exp(first.value - total), np.exp(second.value - total)]
    curvature = shares[0] * shares[1]
    return jet.combine(total, [first, second], shares, {(0, 0): curvature, (0, 1): -curvature, (1, 1): curvature})


def _mean_excess(index: Index, columns: Columns) -> Jet:
    """E[y − left | y > left] / σ."""
    inside, select = _inside(index, columns), index["select"]
    if "rho" not in index:
        return NORMAL.gap(inside) + jet.where(inside.value < 0, 0.0, inside)
    angle = correlated.unless_excluded(select, index["rho"])
    log_probability = log_both(inside, {"select": select, "rho": angle})

    def edge(a: Jet, b: Jet) -> Jet:
        given = b * jet.cosh(angle) - a * jet.sinh(angle)
        return jet.exp(NORMAL.log_pdf(a) + NORMAL.log_cdf(given) - log_probability)

    excess = inside + edge(inside, select) + jet.tanh(angle) * edge(select, inside)
    # In rows that the location alone keeps at the limit, the terms cancel to nothing.
    return jet.where(log_probability.value < -1e9, 0.0, excess)


def _above(index: Index, limit: Value, with_excess: bool) -> tuple[Jet, Jet]:
    """The log of the probability of taking part with a latent outcome above `limit`, and the mean excess over it."""
    columns = {"left": limit}
    excess = _mean_excess(index, columns) * jet.exp(index["scale"]) if with_excess else Jet.of(0.0)
    return log_both(_inside(index, columns), index), excess


@dataclass(frozen=True)
class DoubleHurdle(Correlated):
    correlated: bool = False

    targets: ClassVar[tuple[str, ...]] = CENSORED_TARGETS
    kind_names: ClassVar[Mapping[int, str]] = TwoEquations.kind_names
    ambiguous_limit: ClassVar[bool] = True

    def without_rho(self, names: Sequence[str]) -> str:
        return "Pass correlated=False, or add to select= a variable that the formula lacks."

    @property
    def title(self) -> str:
        return "Correlated double hurdle" if self.correlated else "Double hurdle"

    @property
    def shifts_with_y(self) -> bool:
        return True

    def classify_rows(self, columns: Columns) -> Integers:
        return censor(columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        return drop_and_whiten_participation(Tobit().drop_and_whiten(data))

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        return [
            *with_select(Tobit().groups(widths), widths),
            *([groups.scalar("rho", link="atanh")] if self.correlated else []),
        ]

    def loglik(self, block: Block, index: Index) -> Jet:
        if block.kind == INSIDE:
            return correlated.selected_loglik(block.columns["y"], index)
        if block.kind == RIGHT:
            return log_both(_inside(index, {"left": block.columns["y"]}), index)
        return _log_at_limit(index, block.columns)

    def starts(self, data: Dataset) -> list[Start]:
        """The zeros are laid to both hurdles, to the first, or to the second."""
        tobit, probit = olsen.maximize(data).theta, fit_participation(data).theta
        location, log_sigma = regression(data, "y")
        both = {"location": tobit[:-1], "scale": tobit[-1], "select": probit}
        first = {"location": location, "scale": log_sigma, "select": probit}
        second = both | {"select": constant_in(data, "select", 1.0)}
        starts: list[Start] = [both, first, second]
        angles = (-1.0, 1.0) if self.correlated else ()
        return starts + [{**start, "rho": angle} for angle in angles for start in starts[1:]]

    def climb_beside(
        self, data: Dataset, layout: Layout, start: Array, known: Iterable[Maximum | NoMaximumError]
    ) -> Maximum:
        """A long step can land where a group passes for certain. The likelihood is level there, not at a maximum."""
        best, select = super().climb_beside(data, layout, start, known), layout["select"]
        within = None if data.constraints is None else data.constraints.within(select)
        spread = bread(best.information[select, select], within) @ data.gram("select") / data.weight()
        if np.trace(spread) < _FLAT**2:
            return best
        step = np.zeros(layout.size)
        step[select] = spread @ best.theta[select]
        raise NoMaximumError("The likelihood has no maximum.", best.theta, best.value, step, drifting=True)

    def further_starts(self, data: Dataset, layout: Layout, agreed: bool) -> Iterator[Array]:
        """The starts in turn, with the select index moved by a seeded unit normal in each direction."""
        if agreed:
            return
        starts, rng = self.starts(data.constrained(None)), np.random.default_rng(0)
        triangle = np.linalg.cholesky(data.gram("select") / data.weight()).T
        for turn in range(_RESTARTS):
            theta = layout.pack(starts[turn % len(starts)])
            theta[layout["select"]] += linalg.solve_triangular(triangle, rng.standard_normal(len(triangle)))
            yield theta

    def search(self, data: Dataset, layout: Layout) -> Maximum:
        best = super().search(data, layout)
        if best.value < self._tobit_llf(data, layout):
            raise CornerfitError(_ONLY_A_TOBIT)
        return best

    def _tobit_llf(self, data: Dataset, layout: Layout) -> float:
        """What the likelihood tends to as every row passes the first hurdle; −inf if the constraints forbid that."""
        tobit = olsen.maximize(data)
        if data.constraints is None:
            return tobit.value
        start = {"location": tobit.theta[:-1], "scale": tobit.theta[-1], "select": constant_in(data, "select", _PASSED)}
        try:
            self.climb(data, layout, layout.pack(start))
        except NoMaximumError as error:
            return error.value
        return -np.inf

    def explain(self, error: NoMaximumError, layout: Layout, data: Dataset) -> CornerfitError:
        def sides(block: Block) -> Array:
            select = Indices(layout, error.theta, block)["select"].value
            return np.array([block.total(select > _SURE), block.total(select < -_SURE)])

        passing, stopped = data.sum(sides, [LEFT]) / data.weight([LEFT])
        if passing > 0.9 and error.value < self._tobit_llf(data, layout) + _SAME:
            return CornerfitError(_ONLY_A_TOBIT)
        if stopped and passing + stopped > 0.99:
            return CornerfitError(_SHARP_RULE)
        return super().explain(error, layout, data)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if target.about_latent:
            return censored_target(target, NORMAL, index["location"], index["scale"], {})
        left, right = columns["left"], finite_limit(columns.get("right", np.inf))
        if target.name == "left":
            return jet.exp(_log_at_limit(index, columns))
        if target.name == "quantile":
            reached, value = correlated.quantile(target.quantile, index)
            return jet.where(reached & (value.value > left), jet.where(value.value < right, value, right), left)
        log_above, excess = _above(index, left, target.name in ("mean", "conditional"))
        if "right" not in columns:
            if target.name == "conditional":
                return excess + left
            return jet.exp(log_above) * excess + left if target.name == "mean" else jet.exp(log_above)
        # Beyond some tens of σ an upper limit is as good as none, and its terms would only cancel.
        right = np.minimum(right, np.maximum(index["location"].value, left) + _NO_CAP * np.exp(index["scale"].value))
        log_capped, lost = _above(index, right, target.name in ("mean", "conditional"))
        capped = jet.exp(log_capped - log_above)  # among the rows above the lower limit
        if target.name == "conditional":
            return (excess - capped * (lost + (right - left))) / (1.0 - capped) + left
        if target.name == "mean":
            return jet.exp(log_above) * (excess - capped * lost) + left
        return jet.exp(log_above) * (capped if target.name == "right" else 1.0 - capped)

    def needs(self, target: Target) -> tuple[str, ...] | None:
        return ("location",) if target.about_latent else None

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        selected, latent = correlated.draw(index, rng, size)
        return np.where(selected, np.clip(latent, columns["left"], columns.get("right", np.inf)), columns["left"])

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        return corner_distribution(y, 1 - correlated.exceeds(y, index), columns)

    def generalized_residual(self, block: Block, index: Index) -> Array:
        if block.kind == INSIDE:
            return block.columns["y"] - index["location"].value
        slopes, sigma = self.loglik(block, index).first, np.exp(index["scale"].value)
        rho = np.tanh(index["rho"].value) if self.correlated else 0.0
        return sigma * (sigma * slopes["location"] + rho * slopes["select"])

    def restrictions(self, restricted: Model) -> str | None:
        if restricted == Tobit():
            return "limit"
        return "inside" if restricted in (self, DoubleHurdle()) else None

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return ["A row is above the limit only if it passes the participation probit and its latent outcome is too."]
