"""What every estimator with instruments shares: identification, and targets from the average structural function."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, cast

import numpy as np

from cornerfit.data.formula.design import Design
from cornerfit.engine import layout as groups
from cornerfit.engine import rank
from cornerfit.engine.absorb import absorption
from cornerfit.engine.basis import Basis, Separation
from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.identification import independent
from cornerfit.engine.layout import Group, Layout
from cornerfit.errors import CornerfitError, count, listing
from cornerfit.estimation.models.capabilities import distributed, error_laws
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.model import Index, Model, Start, Target
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.instrumented.models.mixture import Grid
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.jet import Jet

GIVEN_FIRST_STAGE = Target("given the first stage")


@dataclass(frozen=True)
class Instrumented(Model):
    """`second` is the model that the outcome would follow if all regressors were exogenous.

    Targets set y₂ from outside, and so average over v (Blundell and Powell 2003). The law of a row's own outcome is
    conditional on its v instead, and its indices then hold each y₂ as `endogenous.<k>`.
    """

    endogenous: tuple[str, ...] = ()  # the names of y₂
    instruments: tuple[str, ...] = ()  # for each excluded column of z, the term that it comes from
    dependent: Mapping[str, int] = field(default_factory=dict)  # the columns of x that move with y₂
    slope: int | None = None  # the column of x that a lone y₂ is, if it enters nowhere else
    second: Model = field(default=Tobit(), kw_only=True)

    linear_design: ClassVar[str] = "first"  # z, as least squares can use it
    needs_independence: ClassVar[bool] = True  # of v and z; otherwise z need only be uncorrelated with the error

    @property
    def targets(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.second.targets

    @property
    def kind_names(self) -> Mapping[int, str]:  # type: ignore[override]
        return self.second.kind_names

    @property
    def answers_in_levels(self) -> bool:  # type: ignore[override]
        return self.second.answers_in_levels

    @property
    def binary_event(self) -> bool:  # type: ignore[override]
        return self.second.binary_event

    @property
    def biased_by_levels(self) -> bool:  # type: ignore[override]
        return self.second.biased_by_levels

    @property
    def has_scale(self) -> bool:
        """Whether the outcome's error has a scale that the rows between its limits identify."""
        return bool(error_laws(self.second)) and not self.binary_event

    @property
    def second_likelihood(self) -> Likelihood:
        """`second`, for the estimators that need its rows' objective."""
        return cast("Likelihood", self.second)

    @property
    def latent_stages(self) -> str:
        """The kinds of first stage that are not linear, in words. Such a stage has no residuals."""
        return ""

    @property
    def averages_residuals(self) -> bool:
        """Whether targets average over the first stages' residuals as they are."""
        return False

    def with_grid(self, data: Dataset, estimate: Estimate) -> tuple[Instrumented, Estimate]:
        """The same fit, with the distribution of θ'v̂ added to it."""
        raise CornerfitError(
            f"asf='empirical' averages over residuals, and a {self.latent_stages} first stage has none. Leave it out."
        )

    def designs(self, settled: Mapping[str, Design]) -> dict[str, Design]:
        """The sample's designs, with any copies that the model needs."""
        return dict(settled)

    def regressors(self, block: Block) -> Array:
        """y₂."""
        return block.designs["endogenous"]

    def first_groups(self, widths: Mapping[str, int]) -> list[Group]:
        """The coefficients of linear first stages."""
        return [
            groups.equation(f"first.{k}", widths["first"], f"first.{name}.", "first")
            for k, name in enumerate(self.endogenous)
        ]

    def first_positions(self, layout: Layout) -> slice:
        return slice(layout["first.0"].start, layout[f"first.{len(self.endogenous) - 1}"].stop)

    def control_groups(self, hidden: bool = False) -> list[Group]:
        """θ, the coefficients of v̂ in a second step."""
        return [groups.scalar(f"control.{k}", f"resid.{x}", hidden=hidden) for k, x in enumerate(self.endogenous)]

    def widened_start(self, start: Start) -> Array:
        """β and θ, as the location of a second step."""
        return np.concatenate([start["location"], *(start[group.name] for group in self.control_groups())])

    def classify_rows(self, columns: Columns) -> Integers | None:
        return self.second.classify_rows(columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        data = self.second_basis(data)
        self._refuse_selection(data.bases["location"].separation)
        factor = rank.factor(data, self.linear_design)
        self._refuse_repeats(factor)
        return self._identified(data.rebased(self.linear_design, factor.basis()))

    def second_basis(self, data: Dataset) -> Dataset:
        return self.second.drop_and_whiten(data)

    def _within(self, data: Dataset, second: Mapping[str, Basis]) -> Dataset:
        """As `drop_and_whiten` with absorbed levels, given the second stage's bases."""
        self._refuse_repeats(rank.factor(data, "first"))
        alone = data.map(
            lambda block: block.with_designs(location=block.designs["first"]), location=data.widths["first"]
        )
        first = absorption.bases(alone, lambda rows: independent(rows, "location"))["location"]
        data = absorption.rebased(data, {**second, "first": first})
        self._refuse_spanned(data)
        return self._identified(data, " They must vary within the absorbed levels.")

    def _refuse_spanned(self, data: Dataset) -> None:
        if lost := [name for name, column in self.dependent.items() if column not in data.bases["location"].kept]:
            spanning = "other regressors and the absorbed levels" if absorption.roles(data.widths) else "others"
            raise CornerfitError(f"The endogenous {lost[0]} is a combination of the {spanning}. Leave it out.")

    def _identified(self, data: Dataset, advice: str = "") -> Dataset:
        if (excluded := self.excluded(data)) < len(self.endogenous):
            raise CornerfitError(
                f"The model is not identified: {listing(self.endogenous)} need at least "
                f"{count(len(self.endogenous), 'excluded instrument')}, and {listing(dict.fromkeys(self.instruments))} "
                f"can supply only {excluded}. Add instruments right of the ~ in the brackets.{advice}"
            )
        return data

    def _refuse_selection(self, separation: Separation | None) -> None:
        """Rows that are predicted perfectly leave the fit, which is harmless only if exogenous columns pick them."""
        if separation and (used := [name for name, i in self.dependent.items() if separation.directions[:, i].any()]):
            what = "censoring" if self.has_scale else "the outcome"
            raise CornerfitError(
                f"The endogenous {listing(used)} predicts {what} perfectly in {count(separation.rows, 'row')}, so "
                "its coefficient is infinite and the likelihood has no maximum. Leave that term out."
            )

    def _refuse_repeats(self, factor: rank.Factor) -> None:
        """A category may lose some levels to the regressors, but a term that adds nothing to them is a mistake."""
        first = factor.width - len(self.instruments)
        lost = np.setdiff1d(np.arange(factor.width), factor.kept)
        repeats = {
            int(column) - first
            for column, combination in zip(lost, factor.null, strict=True)
            if not combination[first:column].any()
        }
        adding = {term for position, term in enumerate(self.instruments) if position not in repeats}
        if idle := [term for term in dict.fromkeys(self.instruments) if term not in adding]:
            raise CornerfitError(
                f"The instrument {idle[0]} repeats the regressors (it is constant, or a combination of them), so it "
                "identifies nothing. Take it out of the brackets, and use one that the outcome equation excludes."
            )

    def excluded(self, data: Dataset) -> int:
        """How many of z's last columns are excluded instruments, once collinear ones are gone."""
        basis = data.bases[self.linear_design]
        return int(np.count_nonzero(basis.kept >= basis.width - len(self.instruments)))

    def bounds(self, target: Target, columns: Columns) -> tuple[Value, Value]:
        return self.second.bounds(target, columns)

    def needs(self, target: Target) -> tuple[str, ...]:
        return ("location", "first", "endogenous") if target == GIVEN_FIRST_STAGE else ("location",)

    def restrictions(self, restricted: Model) -> str | None:
        same = isinstance(restricted, type(self)) and list(restricted.endogenous) == list(self.endogenous)
        return "inside" if same and restricted.targets == self.targets else None


@dataclass(frozen=True)
class NormalOutcome(Instrumented):
    """A Tobit or a probit. The index `scale` is the log of the structural error's standard deviation, which a
    probit sets at 1."""

    @property
    def name(self) -> str:
        return "IV Tobit" if self.has_scale else "IV probit"

    def log_scale(self, index: Index) -> Jet:
        return index["scale"] if self.has_scale else Jet.of(0.0)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return self.second.target(target, index, columns)

    def unclipped(self, target: Target, index: Index, columns: Columns) -> Jet | None:
        return self.target(target, index, {}) if target.name == "quantile" else None

    def law_target(self) -> Target:
        return GIVEN_FIRST_STAGE

    def observed_regressors(self, index: Index) -> list[Value]:
        return [index[f"endogenous.{k}"].value for k in range(len(self.endogenous))]


@dataclass(frozen=True)
class LinearFirstStage(NormalOutcome):
    """Given v, the outcome is a plain Tobit or probit with θ'v added to its index.

    With a `grid`, targets average over the sample's values of θ'v, as masses on it, and not over a normal v.
    """

    grid: tuple[float, float, int] | None = None

    @property
    def averaging_note(self) -> str:
        law = "normal first-stage errors" if self.grid is None else "the first stages' residuals as they are"
        return f"Predictions and effects average over {law}."

    @property
    def averages_residuals(self) -> bool:
        return self.grid is not None

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if self.grid is None:
            return super().target(target, index, columns)
        noise = self.given(index, [Jet.of(0.0)] * len(self.endogenous))[1]
        return Grid(*self.grid).target(self.second, target, index, noise, columns)

    @abstractmethod
    def given(self, index: Index, errors: list[Jet]) -> tuple[Jet, Jet]:
        """That model's location and log scale."""

    def errors(self, index: Index, regressors: Value) -> list[Jet]:
        return [values - index[f"first.{k}"] for k, values in enumerate(regressors)]

    def _given_row(self, index: Index) -> dict[str, Jet]:
        location, scale = self.given(index, self.errors(index, self.observed_regressors(index)))
        return {"location": location, "scale": scale}

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        return distributed(self.second).simulate(self._given_row(index), columns, rng, size)

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        return distributed(self.second).distribution(y, self._given_row(index), columns)

    def generalized_residual(self, block: Block, index: Index) -> Array:
        given = self._given_row(index)
        noise = self.second_likelihood.loglik(block, given).first["location"] * np.exp(2 * given["scale"].value)
        residual: Array = given["location"].value - index["location"].value + noise
        return residual
