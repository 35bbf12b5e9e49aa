"""The result of a fit with instruments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.errors import Attempts, CornerfitError, InapplicableError, warn
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.options import constraints
from cornerfit.families.instrumented import diagnose
from cornerfit.families.instrumented.anderson_rubin import ConfidenceSet
from cornerfit.families.instrumented.instruments import Plain, spare_instruments_score
from cornerfit.families.instrumented.models.latent import LatentFirstStage
from cornerfit.families.instrumented.uncertainty import Rows
from cornerfit.families.instrumented.weak import WeakInstruments
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.fit import Fit

NO_OPG = (
    "vcov='opg' takes the first-stage errors to be normal, so it clashes with asf='empirical'. Leave one of them out."
)


class InstrumentedFit(WeakInstruments):
    """A fit whose summary and diagnosis draw on the tests of its instruments."""

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Judge the instruments and the errors' law at level `alpha`, and say which call to try next."""
        return diagnose.diagnose(self, alpha)

    def with_vcov(self, vcov: str | None = None, *args: Any, **options: Any) -> Self:
        """The same estimates with other standard errors, under which the instruments may turn out to be weak."""
        if vcov == "opg" and (normal := self._with_normal_errors()) is not self:
            if self.specification.resolved["asf"] == "empirical":
                raise CornerfitError(NO_OPG)
            return cast("Self", normal.with_vcov(vcov, *args, **options))
        other = super().with_vcov(vcov, *args, **options)
        if (weakness := other.weakness()) and not self.weakness():
            warn(weakness)
        return other

    def summary_notes(self) -> list[str]:
        def brief(test: TestResult) -> str:
            return f"{test.name}: {test.brief}."

        attempts = Attempts()
        notes = [
            attempts.make("The first-stage F", self.strength_note),
            attempts.make("The first-stage F", self.weakness),
            attempts.make("The exogeneity test", lambda: brief(self.exogeneity_test())),
            attempts.make("The overidentification test", lambda: brief(self.overidentification_test())),
            attempts.make("The Anderson–Rubin set", lambda: f"{self.anderson_rubin()}."),
            self._interval_note(),
        ]
        if constraints.given(self.specification):
            notes.append(self._constraints_note())
        return [*filter(None, notes), *attempts.notes]

    def _constraints_note(self) -> str:
        return "These statistics of the instruments do not impose the constraints."


class LatentStageFit(InstrumentedFit):
    """The fit with a probit or Tobit first stage, whose tests cannot use the reduced form of a linear one."""

    model: LatentFirstStage

    def conditional_fit(self) -> Fit:
        """The outcome's errors are tested within the joint likelihood."""
        return self._as_plain_fit()

    def _constraints_note(self) -> str:
        return "The first-stage F does not impose the constraints."

    def _f_kind(self) -> str:
        return "robust linear "

    def _f_tests(self) -> str:
        return "robust F test, in a linear model,"

    def _without_set(self) -> str:
        return f"a linear first stage, and this one is a {self.model.latent_stages}"

    def _reduced_form(self) -> Plain:
        """A corner leaves the linear reduced form as an approximation, which is given but moves no interval."""
        if self.model.latent_stages == "Tobit" and self.model.slope is not None:
            return self._linear_form()
        return super()._reduced_form()

    @public
    def anderson_rubin(self, alpha: float = 0.05) -> ConfidenceSet:
        """After a Tobit first stage, the set of `first="linear"`. It ignores the corner, so is approximate."""
        return replace(super().anderson_rubin(alpha), validity="approximate since it takes the first stage as linear")

    def _exogeneity(self, null: str) -> TestResult:
        parameters, size = self.parameters, len(self.model.endogenous)
        at = [parameters.layout[self.model.rho(k, size)].start for k in range(size)]
        tested = np.eye(len(parameters.names))[np.isin(parameters.listed, at)]
        if constraints.stated(self.specification, parameters.names).equations.added_by(tested) < size:
            raise InapplicableError("constraints= fixes rho, so there is nothing to test. Leave it free.")
        return self.test_of_zeros(self._named("Exogeneity ({}Wald test of rho)"), null, np.array(at))

    def _agreement(self, null: str) -> TestResult:
        constraints.refuse(
            self.specification, f"After a {self.model.latent_stages} first stage, the overidentification test"
        )

        def score(rows: Rows) -> Plain:
            return spare_instruments_score(self.model, rows.data, self.rows_needed().estimate, rows.keys)

        return TestResult.chi2(self._named("Overidentification ({}LM)"), null, **self._found("spare", score))
