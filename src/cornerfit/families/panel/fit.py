"""The result of `panel_tobit`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, Unpack

import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.answers.effects.effects import Averaged
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.answers.tests.testing import heteroskedasticity_test, normality_test
from cornerfit.errors import Attempts, CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.options import standard_errors
from cornerfit.families.censored.probit_contrast import probit_test
from cornerfit.families.multilevel.fit import check_frequencies
from cornerfit.families.panel import diagnose, testing
from cornerfit.families.panel.constructed import INITIAL, LAG
from cornerfit.families.panel.models.first_period import FIRST
from cornerfit.families.panel.periods import Calendar
from cornerfit.families.panel.state import PanelState
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.fit import At, Fit, Variables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelFit(PanelState):
    """A fit with the tests that choose between panel models, and each entity's effect."""

    pooling_test = public(testing.pooling_test)
    mundlak_test = public(testing.mundlak_test)
    completeness_test = public(testing.completeness_test)
    serial_correlation_test = public(testing.serial_correlation_test)

    @public
    def entity_effects(self) -> pd.DataFrame:
        """Each entity's effect given its rows: the posterior mean, `estimate`, and standard deviation, `sd`.

        The parameters are taken as known. In the correlated and the dynamic model these are of the part that the
        constructed regressors leave over, and `total` adds the part that they explain.
        """
        raise CornerfitError(f"{self.title} does not estimate the entity effects. Use model='random' or 'correlated'.")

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
        return Answer.of(answer, answer.title, [*self._effect_notes(options.get("groups", False)), *answer.notes])

    def _check_effects(self, variables: Variables, kind: str) -> None:
        """Refuse the effects that the model does not identify."""

    def _effect_notes(self, groups: bool) -> list[str]:
        return [f"Held fixed: {listing(self.record.constructed)}."] if self.record.constructed else []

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
        if self.variant != "pooled":
            check_frequencies(self.model, changed.options, self.entity)
        return Fit.with_vcov(self, vcov, cluster, reps, seed)

    def _entity_effect_notes(self) -> list[str]:
        return []

    def summary_notes(self) -> list[str]:
        facts, notes = self.record.statistics["panel"], []
        if facts["calendar"]:
            notes.append(f"One period is a step of {Calendar(*facts['calendar'])}.")
        notes += self._entity_effect_notes()
        if self.unit_means:
            attempts = Attempts()
            if test := attempts.make("The Mundlak test", self.mundlak_test):
                notes.append(f"Mundlak test that the unit means can be left out: {test.brief}.")
            notes += attempts.notes
        if self.variant == "dynamic":
            outcome = targets.outcome_name(self.recipe)
            notes.append(
                f"The first period has its own equation, {FIRST}; the log-likelihood includes it, and the counts of "
                "rows do not. The means and the first values stand for the entity's effect."
                if self.joint
                else f"{INITIAL}{outcome} and the means stand for the entity's effect."
            )
            notes.append(
                f"{LAG}{outcome} is state dependence only if the errors are serially uncorrelated, since otherwise it "
                "takes up their correlation too. Call serial_correlation_test()."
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

    def _effect_notes(self, groups: bool) -> list[str]:
        lost = self.record.constructed
        return [f"{listing(lost)}: no effect can be estimated, since only interactions are identified."] if lost else []

    def means(self, *arguments: Any, **options: Any) -> NoReturn:
        self._unidentified("Average predictions depend on")

    def residuals(self, *arguments: Any, **options: Any) -> NoReturn:
        self._unidentified("Residuals depend on")
