"""Control functions for a model of the mean alone: E[y | x, v] = G(x'β + θ'v) (Wooldridge 2010, §18.5.1 and §18.6.2).

The average structural function is the mean of G(x'β + w) over the sample's values of w = θ'v̂. What it needs of those
is stacked on both steps, so that every covariance allows for all three.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, special

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout
from cornerfit.estimation.models.model import Index, Start, Target
from cornerfit.families.binary.model import Binary
from cornerfit.families.instrumented.models import empirical, stages
from cornerfit.families.instrumented.models.empirical import Moments
from cornerfit.families.instrumented.models.mixture import Grid
from cornerfit.families.instrumented.models.stages import FirstStages, Stacked, Wider
from cornerfit.families.instrumented.models.stepwise import Stepwise
from cornerfit.numerics import Array, Value, jet
from cornerfit.numerics.jet import Jet

Averaging = tuple[list[Group], Moments, Callable[[Array], Array]]
_MOST_SPAN = 200.0  # of w, in units of the link's own scale


@dataclass(frozen=True)
class MeanControl(Stepwise):
    covariances: ClassVar[tuple[str, ...]] = ("robust", "bootstrap")

    @property
    def title(self) -> str:
        return f"{self.second.title}, with a control function"

    @property
    def averages_residuals(self) -> bool:
        return True

    def gridded(self, data: Dataset, estimate: Estimate) -> tuple[Self, tuple[str, ...]]:
        return self, ()

    @abstractmethod
    def averaging(self, data: Dataset, first: FirstStages, theta: Array) -> Averaging:
        """What targets need of w: its parameters, their estimates, and the rows' deviations from those given w."""

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        first = self.first_step(data)
        control = stages.with_residuals(self, data, first, start and {**start, "location": self.widened_start(start)})
        return self.stacked(data, first, control).estimate

    def stacked(self, data: Dataset, first: FirstStages, control: Wider) -> Stacked:
        found, rows, own = control.estimate, data.weight(), control.where.stop
        theta, firsts = found.params[control.where], self.first_groups(data.widths)
        shape, moments, deviations = self.averaging(data, first, theta)

        def scores(block: Block) -> Scores:
            own = deviations(theta @ first.residuals(block)) / rows
            return Scores(np.vstack([control.scores(block), first.influence(block), own]))

        def information(block: Block) -> dict[str, Value]:
            block = control.widened(block)
            expected = self.second_likelihood.expected(block, Indices(found.layout, found.params, block))
            assert expected is not None
            return {"location": expected["location", "location"]} | {group.name: 1.0 for group in firsts}

        layout = Layout([groups.equation("location", data.widths["location"]), *self.control_groups(), *firsts, *shape])
        by_first = stages.by_first_stages(self, data, control)[0]
        chain = moments.chained(control.response, by_first, control.where)
        bread = chain @ linalg.block_diag(found.bread, np.eye(layout.size - own))
        params = np.concatenate([found.params[:own], first.coefficients.ravel(), moments.values])
        statistics, curvature = {"unlisted_parameters": -len(shape)}, Curvature(information)
        return Stacked(Estimate(layout, params, bread, scores, statistics=statistics, curvature=curvature))

    def latent_in_words(self, outcome: str) -> str:
        return "the index x'β, at first-stage errors of zero"

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [
            "Only the mean given the first-stage errors is assumed, and all errors allow for the first step. "
            "Predictions and effects average over the first stages' residuals as they are."
        ]


@dataclass(frozen=True)
class ExponentialControl(MeanControl):
    """The mean of exp(x'β + w) is exp(x'β + shift), where `shift` is the log of the mean of exp(w)."""

    def multiplied(self) -> dict[str, str]:
        return self.second.multiplied()

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [*self.second.notes(statistics), *super().notes(statistics)]

    def second_basis(self, data: Dataset) -> Dataset:
        basis = self.second.drop_and_whiten(replace(data, borrowed=True)).bases["location"]
        return data.rebased("location", basis.with_all_rows())

    def averaging(self, data: Dataset, first: FirstStages, theta: Array) -> Averaging:
        def log_total(block: Block) -> list[float]:
            return [special.logsumexp(theta @ first.residuals(block), b=block.weight)]

        shift = special.logsumexp(data.sum(log_total)) - np.log(data.weight())

        def sums(block: Block) -> tuple[Array, Array]:
            v = first.residuals(block)
            share = block.weighted(np.exp(theta @ v - shift)) / data.weight()
            return np.dot(v, share), np.dot(block.designs["first"], share)

        by_control, by_z = data.sum(sums)
        moments = Moments(np.array([shift]), by_control[None], -np.kron(theta, by_z)[None])
        return [groups.scalar("shift", hidden=True)], moments, lambda w: np.expm1(w - shift)[None]

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return index["location"] if target.name == "latent" else jet.exp(index["location"] + index["shift"])


@dataclass(frozen=True)
class ShareControl(MeanControl):
    """w is kept as masses on a `grid`, which a first fit without one has to find."""

    link: str = "logit"
    grid: tuple[float, float, int] | None = None

    def suited(self, control: Callable[[], tuple[Dataset, Estimate]]) -> Self:
        """The dispersion that the levels leave decides how large their errors are."""
        second: Any = self.second
        return replace(self, second=replace(second, dispersion=second.dispersion_in(*control())))

    def gridded(self, data: Dataset, estimate: Estimate) -> tuple[Self, tuple[str, ...]]:
        theta = self.widened_start(estimate.layout.unpack(estimate.params))[data.widths["location"] :]
        low, high = empirical.extremes(data, theta, empirical.first_coefficients(self, estimate))
        grid = Grid.covering(low, high, max((high - low) / _MOST_SPAN, 1.0))
        rough = (
            "The first-stage residuals span so much of the index that predictions and effects average over them only "
            "roughly. That comes of very weak instruments, or of outliers in the endogenous regressors."
        )
        return replace(self, grid=(grid.low, grid.step, grid.size)), (rough,) if high - low > _MOST_SPAN else ()

    def averaging(self, data: Dataset, first: FirstStages, theta: Array) -> Averaging:
        if self.grid is None:
            none = Moments(np.empty(0), np.empty((0, len(theta))), np.empty((0, first.coefficients.size)))
            return [], none, lambda w: np.empty((0, len(w)))
        grid = Grid(*self.grid)
        masses = empirical.masses(grid, data, first, theta)
        return grid.groups(), masses, lambda w: grid.shares(w) - masses.values[:, None]

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if target.name == "latent" or self.grid is None:
            return self.second.target(target, index, columns)
        grid, link = Grid(*self.grid), Binary(self.link)
        scale = Jet.of(np.log(max(grid.step, 1.0)))  # a coarser grid would leave steps in the average
        if self.link == "probit":
            return grid.target(link, target, index, scale, columns)
        return grid.average(
            index, lambda w: link.target(target, {"location": index["location"] + w, "scale": scale}, {})
        )
