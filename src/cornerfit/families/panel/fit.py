"""The result of `panel_tobit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, Unpack

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.answers.effects.effects import Averaged
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.answers.tests.testing import heteroskedasticity_test, normality_test
from cornerfit.arguments import checked
from cornerfit.errors import Attempts, CornerfitError, InapplicableError, listing
from cornerfit.estimation import standard_errors, targets
from cornerfit.estimation.estimates import public
from cornerfit.estimation.model import Model
from cornerfit.families.censored.probit_contrast import probit_test
from cornerfit.families.panel import diagnose, draws, testing
from cornerfit.families.panel.constructed import INITIAL, LAG
from cornerfit.families.panel.models.pooled import PooledTobit
from cornerfit.families.panel.models.random_effects import RandomEffects
from cornerfit.families.panel.periods import Calendar
from cornerfit.families.panel.state import PanelState
from cornerfit.inference.covariance import MODEL_BASED
from cornerfit.inference.hypotheses import TestResult, critical
from cornerfit.numerics import Array
from cornerfit.results.fit import At, Fit, Variables


def check_frequencies(model: Model, options: Mapping[str, Any]) -> None:
    """Copies of an entity are independent entities, but a sandwich would put them in one cluster."""
    copies = "freq_weights" in options and not isinstance(model, PooledTobit)
    if copies and standard_errors.choose_errors(model, options, options["entity"]).kind not in MODEL_BASED:
        raise CornerfitError(
            "freq_weights= counts copies of whole entities, which clustered errors and the bootstrap cannot tell "
            "apart. Repeat those entities in the data under new names, or pass weights=."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelFit(PanelState):
    """A fit with the tests that choose between panel models, and each entity's effect."""

    pooling_test = public(testing.pooling_test)
    mundlak_test = public(testing.mundlak_test)
    completeness_test = public(testing.completeness_test)
    entity_effects = public(draws.entity_effects)

    @public
    def heteroskedasticity_test(self, *arguments: Any, **options: Any) -> TestResult:
        """As for a Tobit, on the pooled fit and clustered by entity."""
        return testing.on_pooled(self, heteroskedasticity_test, *arguments, **options)

    @public
    def normality_test(self, *arguments: Any, **options: Any) -> TestResult:
        """As for a Tobit, on the pooled fit and clustered by entity. It tests the sum of the effect and the error."""
        return testing.on_pooled(self, normality_test, *arguments, **options)

    @public
    def probit_test(self, *arguments: Any, **options: Any) -> TestResult:
        """As for a Tobit, on the pooled fit and clustered by entity."""
        return testing.on_pooled(self, probit_test, *arguments, **options)

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the panel models against each other. The `verdict` is the value of `model=` that the data support."""
        return diagnose.diagnose(self, alpha)

    @public
    def simulate(self, seed: int | None = None, data: Any = None) -> pd.Series:
        """One draw for each row, with a new effect for each entity. A dynamic model feeds on its own draws."""
        return (
            draws.simulate(self, data, seed)
            if isinstance(self.model, RandomEffects)
            else Fit.simulate(self, seed, data)
        )

    @public
    def effects(
        self,
        target: str | None = None,
        at: At = "average",
        variables: Variables = None,
        kind: str = "slope",
        by: str | Sequence[str] | None = None,
        **options: Unpack[Averaged],
    ) -> Answer:
        """As for any fit, averaged over the entity effect with the unit means held fixed. `by=` the time column gives
        them for each period."""
        self._check_effects(variables, kind)
        answer = Fit.effects(self, target, at, variables, kind, by, **options)
        return Answer.of(answer, answer.title, [*self._effect_notes(), *answer.notes])

    def _check_effects(self, variables: Variables, kind: str) -> None:
        """Refuse the effects that the model does not identify."""

    def _effect_notes(self) -> list[str]:
        notes = ["Averaged over the entity effect."] if isinstance(self.model, RandomEffects) else []
        held = self.record.constructed
        return [" ".join([*notes, f"Held fixed: {listing(held)}."])] if held else notes

    @public
    def with_vcov(
        self,
        vcov: str | None = None,
        cluster: str | Sequence[str] | bool | None = None,
        reps: int | None = None,
        seed: int | None = None,
    ) -> Self:
        """The same estimates with other standard errors. Without other clusters, the units are the entities."""
        changed = standard_errors.respecified(self.specification, self.errors, vcov, cluster, reps, seed)
        check_frequencies(self.model, changed.options)
        return Fit.with_vcov(self, vcov, cluster, reps, seed)

    def _free_errors(self) -> Array:
        errors = super()._free_errors()
        if self.on_boundary and self.covariance.draws is None:
            # Every entity's score is 0 there, so a sandwich would claim to know σ_u exactly.
            errors[self.parameters.names.index("sigma_u")] = self.record.statistics["sigma_u_error"]
        return errors

    @checked
    def conf_int(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """Confidence intervals. That of sigma_u is formed on the log scale, unless it reaches down to 0."""
        ends = super().conf_int(alpha, method)
        if isinstance(self.model, RandomEffects) and method == "normal":
            size, half = self.params["sigma_u"], critical(alpha) * self.bse["sigma_u"]
            ends.loc["sigma_u"] = size * np.exp([-half / size, half / size]) if size > half else [0.0, size + half]
        return ends

    def summary_notes(self) -> list[str]:
        facts, notes = self.record.statistics["panel"], []
        if facts["calendar"]:
            notes.append(f"One period is a step of {Calendar(*facts['calendar'])}.")
        if isinstance(self.model, RandomEffects):
            share = 1 - 1 / (1 + (self.params["sigma_u"] / self.params["sigma_e"]) ** 2)
            notes += (
                ["sigma_u is at its boundary of 0, so the estimates are the pooled Tobit's."]
                if self.on_boundary
                else [
                    f"The entity effect is {share:.1%} of the errors' variance.",
                    f"Test of sigma_u = 0: {self.pooling_test().brief}.",
                ]
            )
        if self.unit_means:
            attempts = Attempts()
            if test := attempts.make("The Mundlak test", self.mundlak_test):
                notes.append(f"Mundlak test that the unit means can be left out: {test.brief}.")
            notes += attempts.notes
        if self.variant == "dynamic":
            outcome = targets.outcome_name(self.recipe)
            notes.append(
                f"{LAG}{outcome} measures state dependence; {INITIAL}{outcome} and the means stand for the entity's "
                "effect."
            )
        return notes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FixedEffectsFit(PanelFit):
    """Refuses whatever needs the level of the index."""

    def _unidentified(self, what: str) -> NoReturn:
        raise InapplicableError(
            f"{what} the entity effects, which Honoré's estimator does not identify. Use effects() for the slopes, "
            "or refit with model='correlated'."
        )

    def _check_effects(self, variables: Variables, kind: str) -> None:
        if kind in ("elasticity", "semielasticity"):
            self._unidentified("Elasticities depend on")
        named = [variables] if isinstance(variables, str) else variables or ()
        if lost := [name for name in named if name in self.record.constructed]:
            self._unidentified(f"The effect of {lost[0]} cannot be told from")

    def _effect_notes(self) -> list[str]:
        lost = self.record.constructed
        return [f"{listing(lost)}: no effect can be estimated, since only interactions are identified."] if lost else []

    def means(self, *arguments: Any, **options: Any) -> NoReturn:
        self._unidentified("Average predictions depend on")

    def residuals(self, *arguments: Any, **options: Any) -> NoReturn:
        self._unidentified("Residuals depend on")
