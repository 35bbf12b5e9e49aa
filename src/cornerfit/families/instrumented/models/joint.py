"""Full maximum likelihood, with the structural and first-stage errors jointly normal.

With linear first stages, a row's likelihood is the normal density of v times the Tobit's or the probit's of y given v
(Wooldridge 2010, §15.7.2 and §17.5.2).
"""

from __future__ import annotations

import contextlib
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.newton import NoMaximumError
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.model import Index, Start
from cornerfit.estimation.models.parts import Part
from cornerfit.families.binary.model import CERTAIN
from cornerfit.families.instrumented.models import empirical, joint_steps, stages
from cornerfit.families.instrumented.models.base import LinearFirstStage, NormalOutcome
from cornerfit.families.instrumented.models.stages import FirstStages, Stacked, Wider
from cornerfit.families.instrumented.models.stepwise import Stepwise
from cornerfit.families.system.models.likelihood import Seen, correlations, joint_loglik
from cornerfit.numerics import Array, Value, jet
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert


@dataclass(frozen=True)
class Joint(NormalOutcome, Likelihood):
    """The system of the first stages and the outcome, whose errors are ordered v₁ … v_p, u.

    `spread.<k>` is log sd(v_k), and `rho.<k>.<l>` a correlation's arctanh.
    """

    covariances: ClassVar[tuple[str, ...]] = ("oim", "opg", "robust", "bootstrap")

    @abstractmethod
    def first_stages(self, regressors: Value, index: Index) -> list[Seen]:
        """What the endogenous regressors' values show of their latent outcomes."""

    @property
    def error_note(self) -> str:
        scale = "sigma is the structural error's standard deviation, and rho"
        unit = "The structural error has variance 1, and rho is"
        return f"{scale if self.has_scale else unit} its correlation with a first stage's error."

    def rho(self, one: int, other: int) -> str:
        """The group and the index of a correlation."""
        return f"rho.{one}.{other}"

    def error_groups(self, widths: Mapping[str, int], scaled: Iterable[int]) -> list[Group]:
        """The outcome's scale and correlations, the scales of the `scaled` first stages, and their correlations."""
        names, size = self.endogenous, len(self.endogenous)
        return [
            *([groups.scale(widths)] if self.has_scale else []),
            *(groups.scalar(self.rho(k, size), f"rho.{names[k]}" if size > 1 else "rho", "atanh") for k in range(size)),
            *(groups.scalar(f"spread.{k}", f"sigma.{names[k]}", "log") for k in scaled),
            *(
                groups.scalar(self.rho(k, m), f"rho.{names[k]}.{names[m]}", "atanh")
                for k, m in itertools.combinations(range(size), 2)
            ),
        ]

    def joint(self, firsts: Sequence[Seen], index: Index, kind: int | None = None, y: Value = None) -> Jet:
        """The log-likelihood of the first stages, and with a `kind` that of the outcome too."""
        at, scale = (y, index["scale"]) if self.has_scale else (0.0, None)
        outcome = [] if kind is None else [Seen(kind, at, index["location"], scale)]
        return joint_loglik([*firsts, *outcome], lambda j, k: index[self.rho(j, k)])

    def loglik(self, block: Block, index: Index) -> Jet:
        return self.joint(self.first_stages(block.designs["endogenous"], index), index, block.kind, block.columns["y"])


@dataclass(frozen=True)
class JointLinear(Stepwise, LinearFirstStage, Joint):
    @property
    def title(self) -> str:
        return f"{self.name} by maximum likelihood"

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        return [
            groups.equation("location", widths["location"]),
            *self.first_groups(widths),
            *self.error_groups(widths, range(len(self.endogenous))),
        ]

    def first_stages(self, regressors: Value, index: Index) -> list[Seen]:
        return [Seen(INSIDE, y, index[f"first.{k}"], index[f"spread.{k}"]) for k, y in enumerate(regressors)]

    def given(self, index: Index, errors: list[Jet]) -> tuple[Jet, Jet]:
        """Each first stage's error in turn is regressed out of the later ones, and out of the outcome's."""
        size = len(errors)
        left = correlations(size + 1, lambda j, k: index[self.rho(j, k)]) | {
            (k, k): Jet.of(1.0) for k in range(size + 1)
        }
        rests = [*(error * jet.exp(-index[f"spread.{k}"]) for k, error in enumerate(errors)), Jet.of(0.0)]
        for k, j in itertools.combinations(range(size + 1), 2):
            slope = left[k, j] / left[k, k]
            rests[j] -= slope * rests[k]
            for m in range(j, size + 1):
                left[j, m] -= slope * left[k, m]
        scale = self.log_scale(index)
        return index["location"] - rests[size] * jet.exp(scale), scale + jet.log(left[size, size]) * 0.5

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        if self.grid is None:
            return super().fit(data, start)
        own = data.constraints and data.constraints.leading(self.layout(data).size)
        return self._with_masses(data, super().fit(data.constrained(own), start))

    def _with_masses(self, data: Dataset, joint: Estimate) -> Estimate:
        first = FirstStages.of(self, data).moved_to(empirical.first_coefficients(self, joint), data.weight())
        return empirical.stacked(self, data, joint, first)

    def gridded(self, data: Dataset, estimate: Estimate) -> tuple[Self, tuple[str, ...]]:
        return replace(self, grid=empirical.grid_for(self, data, estimate)), ()

    def with_grid(self, data: Dataset, estimate: Estimate) -> tuple[Self, Estimate]:
        model = self.gridded(data, estimate)[0]
        return model, model._with_masses(data, estimate)

    def parts(self) -> list[Part[Likelihood]]:
        """Absorbed levels are corrected for in the second step, and typed ones not at all."""
        return []

    def first_step(self, data: Dataset) -> FirstStages:
        """Those at the maximum with absorbed levels. Spare instruments move them away from least squares."""
        least, layout = FirstStages.of(self, data), self.layout(data)
        if self.excluded(data) == len(self.endogenous):
            return least
        start, control = self._start(data, least)
        reach = CERTAIN * np.exp(start["scale"] if self.has_scale else 0.0)

        def held(block: Block) -> Block:
            """A resample leaves more levels on one side."""
            return block.shifted("location", reach * control.sides(block))

        try:
            best = self.climb(data.map(held), layout, layout.pack(start))
        except NoMaximumError as error:
            raise self.explain(error, layout, data) from None
        return joint_steps.JointFirstStages.at(least, self.estimate(layout, best, None), data.weight())

    def stacked(self, data: Dataset, first: FirstStages, control: Wider) -> Stacked:
        found = joint_steps.stacked(self, Layout(self.groups(data.widths)), self._reported, data, first, control)
        if self.grid is None:
            return found
        return found._replace(estimate=empirical.stacked(self, data, found.estimate, first), counted_twice=0.0)

    def _reported(self, second: Array, coefficients: Array, omega: Array) -> dict[str, Value]:
        """The parameters, from a second step's and the first stages'. `unit` is their index over that step's."""
        size = len(self.endogenous)
        slopes = second[:-1] if self.has_scale else second
        loadings = np.vstack([np.eye(size), slopes[-size:]])
        noise = np.exp(2 * second[-1]) if self.has_scale else 1.0
        covariance = loadings @ omega @ loadings.T + np.diag(np.append(np.zeros(size), noise))
        spreads = np.sqrt(np.diag(covariance))
        unit = 1.0 if self.has_scale else 1 / spreads[-1]
        found: dict[str, Value] = {"location": slopes[:-size] * unit, "scale": np.log(spreads[-1]), "unit": unit}
        for k in range(size):
            found |= {f"first.{k}": coefficients[k], f"spread.{k}": np.log(spreads[k])}
        for k, m in itertools.combinations(range(size + 1), 2):
            found[self.rho(k, m)] = np.arctanh(covariance[k, m] / (spreads[k] * spreads[m]))
        return found

    def starts(self, data: Dataset) -> list[Start]:
        return [self._start(data, FirstStages.of(self, data))[0]]

    def _start(self, data: Dataset, first: FirstStages) -> tuple[Start, Wider]:
        """A control function's estimate, which is the maximum itself when the model is just identified."""
        if self.excluded(data) > len(self.endogenous):
            with contextlib.suppress(CornerfitError):  # the joint likelihood can do without the fit that this needs
                first = self._near_maximum(data, first)
        control = stages.with_residuals(self, data, first)
        start = self._reported(control.values, first.coefficients, first.covariance)
        return start | {role: control.estimate[role] * start["unit"] for role in control.certain}, control

    def _near_maximum(self, data: Dataset, first: FirstStages) -> FirstStages:
        """The first stages of LIML, taking the second stage on x and the instruments for a linear model.

        With weak instruments the maximum can lie far along a curved ridge, or across an infinite slope, from the
        least-squares first stages. An eigenvector finds it wherever it is.
        """
        excluded, wider = self.excluded(data), stages.with_instruments(self, data)
        free, direct, metric = wider.estimate, wider.where, invert(first.inverse[-excluded:, -excluded:])
        slopes = np.vstack([free.params[direct], first.coefficients[:, -excluded:]])
        noise = linalg.block_diag(np.sum(free.bread[direct, direct] * metric) / excluded, first.covariance)
        vector = linalg.eigh(slopes @ metric @ slopes.T, noise)[1][:, 0]
        gap, loadings = vector @ slopes, (noise @ vector)[1:]
        moved = first.coefficients - np.outer(loadings, first.inverse[:, -excluded:] @ metric @ gap)
        return first.moved_to(moved, data.weight())

    def explain(self, error: NoMaximumError, layout: Layout, data: Dataset) -> CornerfitError:
        if not np.isfinite(error.value):
            return error
        other = "method='control'" if self.has_scale else "cf.ols with the same formula"
        return CornerfitError(
            f"{error} Very weak instruments can leave the joint likelihood without a maximum: {other} shows their "
            "strength, with a confidence set that stays valid."
        )

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [f"{self.error_note} The log-likelihood is that of all equations together. {self.averaging_note}"]
