"""Two-step estimators: the control function (Smith and Blundell 1986) and minimum chi-square (Newey 1987).

Each ends in β, θ and log σ_e, with their derivative by the first stages' coefficients. Those, the first stages, and
the moments of w = θ'v̂ that the average structural function needs are stacked, so that every covariance allows for all.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import linalg

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.estimation.models.model import Index, Start
from cornerfit.families.instrumented.models import empirical, stages
from cornerfit.families.instrumented.models.base import LinearFirstStage
from cornerfit.families.instrumented.models.empirical import Moments
from cornerfit.families.instrumented.models.mixture import Grid
from cornerfit.families.instrumented.models.stages import FirstStages, Stacked, Wider
from cornerfit.families.instrumented.models.stepwise import Stepwise
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert


class SecondStep(NamedTuple):
    """The error of `values` (β, θ, log σ_e) is by_tobit · (that of `tobit`) + by_first · (that of the first stages)."""

    values: Array
    tobit: Wider
    by_tobit: Array
    by_first: Array
    expected_by_first: Array  # without the term whose mean is zero, for the model-based covariance
    among_firsts: Array  # the model-based covariance of the first stages


@dataclass(frozen=True)
class TwoStep(Stepwise, LinearFirstStage):
    """`control.<k>` is θ_k and `noise` is log σ_e. With a `grid`, the masses on it stand in for `scale`."""

    model_based: ClassVar[str] = "model-based, corrected for the first step"

    lists_second_step: ClassVar[bool] = True

    @abstractmethod
    def second_step(self, data: Dataset, first: FirstStages, control: Wider) -> SecondStep: ...

    def layout(self, widths: Mapping[str, int]) -> Layout:
        hidden = not self.lists_second_step
        shape = [groups.scalar("scale", hidden=True)] if self.grid is None else Grid(*self.grid).groups()
        return Layout(
            [
                groups.equation("location", widths["location"]),
                *self.control_groups(hidden),
                groups.scalar("noise", "sigma_e", "log", hidden),
                *self.first_groups(widths),
                *shape,
            ]
        )

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        if start is not None:
            start = {"location": self.widened_start(start), "scale": start["noise"]}
        first = self.first_step(data)
        return self.stacked(data, first, stages.with_residuals(self, data, first, start)).estimate

    def stacked(self, data: Dataset, first: FirstStages, control: Wider) -> Stacked:
        second = self.second_step(data, first, control)
        own = len(second.values)
        controls = slice(data.widths["location"], own - 1)
        theta, rows, tobit = second.values[controls], data.weight(), second.tobit
        if self.grid is None:
            moments = self._normal_moments(first, theta, rows)
        else:
            moments = empirical.masses(Grid(*self.grid), data, first, theta)

        def scores(block: Block) -> Scores:
            deviations = self._functions(theta @ first.residuals(block)) - moments.values[:, None]
            return Scores(np.vstack([tobit.scores(block), first.influence(block), deviations / rows]))

        def chained(by_first: Array) -> Array:
            return moments.chained(second.by_tobit, by_first, controls)

        # The Tobit's scores have mean zero given z and v, so they are uncorrelated with the rest.
        rest = np.block([[second.among_firsts, moments.with_first.T], [moments.with_first, moments.covariance]])
        expected = chained(second.expected_by_first)
        covariance = expected @ linalg.block_diag(tobit.covariance, rest) @ expected.T
        bread = chained(second.by_first) @ linalg.block_diag(tobit.bread, np.eye(len(rest)))
        params = np.concatenate([second.values, first.coefficients.ravel(), moments.values])
        jacobian = np.eye(len(params))
        if self.grid is None:  # from the variance of w to log σ_u
            noise = np.exp(2 * second.values[-1])
            total = noise + params[-1]
            params[-1], jacobian[-1, own - 1], jacobian[-1, -1] = 0.5 * np.log(total), noise / total, 0.5 / total
        return Stacked(Estimate(self.layout(data.widths), params, bread, scores, None, covariance, jacobian))

    def _functions(self, w: Array) -> Array:
        return np.square(w)[None] if self.grid is None else Grid(*self.grid).shares(w)

    def _normal_moments(self, first: FirstStages, theta: Array, rows: float) -> Moments:
        variance, unmoved = theta @ first.covariance @ theta, np.zeros((1, first.coefficients.size))
        by_control = 2 * (first.covariance @ theta)[None]
        return Moments(np.array([variance]), by_control, unmoved, np.array([[2 * variance**2 / rows]]), unmoved)

    def gridded(self, data: Dataset, estimate: Estimate) -> tuple[Self, tuple[str, ...]]:
        return replace(self, grid=empirical.grid_for(self, data, estimate)), ()

    def given(self, index: Index, errors: list[Jet]) -> tuple[Jet, Jet]:
        return sum((index[f"control.{k}"] * v for k, v in enumerate(errors)), index["location"]), index["noise"]


@dataclass(frozen=True)
class ControlFunction(TwoStep):
    @property
    def title(self) -> str:
        return "IV Tobit by control function"

    def second_step(self, data: Dataset, first: FirstStages, control: Wider) -> SecondStep:
        by_first = stages.by_first_stages(self, data, control)
        return SecondStep(control.values, control, np.eye(control.size), *by_first, first.errors)

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [
            "All errors allow for the first step. sigma_e is the scale given the first-stage errors, and is below the "
            f"structural error's. {self.averaging_note}"
        ]


@dataclass(frozen=True)
class MinimumChiSquare(TwoStep):
    """The Tobit on W = (x, excluded instruments) has coefficients (β, 0) + Rθ, where v̂ = WR. This fits that pattern."""

    lists_second_step: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "IV Tobit by Newey's minimum chi-square"

    def second_step(self, data: Dataset, first: FirstStages, control: Wider) -> SecondStep:
        free, size, known = stages.with_instruments(self, data), len(self.endogenous), data.widths["location"]
        tobit, width = free.estimate, free.estimate.layout.size - 1

        def products(block: Block) -> Array:
            parts = [free.widened(block).designs["location"], first.residuals(block), block.designs["first"]]
            return np.dot(block.weighted(parts[0]), np.vstack(parts).T)

        gram, crossed = np.hsplit(data.sum(products), [width])
        as_residuals, as_z = np.hsplit(np.vstack([invert(gram) @ crossed, np.zeros(crossed.shape[1])]), [size])
        identity = np.eye(width + 1)
        pattern = np.hstack([identity[:, :known], as_residuals, identity[:, -1:]])
        # Newey's θ for the weights: the free Tobit's coefficient on v̂, less the control function's on y₂.
        gap = tobit["location"] - identity[:width, :known] @ control.estimate["location"][:known]
        theta = invert(first.covariance) @ (gap @ crossed[:, :size]) / data.weight()
        spread = theta @ first.unbiased_covariance @ theta
        weighted = pattern.T @ invert(tobit.bread + spread * as_z @ first.inverse @ as_z.T)
        solve = invert(weighted @ pattern) @ weighted
        # Solved as a move from the control function's estimate, so that the size of the coefficients costs no digits.
        values = control.estimate.params + solve @ (tobit.params - pattern @ control.estimate.params)
        by_first = np.kron(theta, solve @ as_z)
        return SecondStep(values, free, solve, by_first, by_first, first.unbiased_errors)

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [
            "All errors allow for the first step. The method reports no sigma; predictions and effects use the "
            "structural error's scale that its steps imply, with normal first-stage errors."
        ]
