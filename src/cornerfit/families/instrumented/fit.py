"""The result of `cf.ivtobit`."""

from __future__ import annotations

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.errors import Attempts
from cornerfit.estimation.estimates import public
from cornerfit.families.instrumented import diagnose
from cornerfit.families.instrumented.testing import InstrumentTests
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.fit import Fit


class InstrumentedFit(InstrumentTests):
    """A fit whose summary and diagnosis draw on the tests of its instruments."""

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Judge the instruments and the errors' law at level `alpha`, and say which call to try next."""
        return diagnose.diagnose(self, alpha)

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
        ]
        return [*filter(None, notes), *attempts.notes]
