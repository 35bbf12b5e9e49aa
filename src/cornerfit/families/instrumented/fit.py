"""The result of `cf.ivtobit`."""

from __future__ import annotations

import contextlib

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.errors import CornerfitError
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

        notes: list[str | None] = []
        for note in (
            self.strength_note,
            self.weakness,
            lambda: brief(self.exogeneity_test()),
            lambda: brief(self.overidentification_test()),
            lambda: f"{self.anderson_rubin()}.",
        ):
            with contextlib.suppress(CornerfitError):  # it does not apply, and says why when asked for by name
                notes.append(note())
        return list(filter(None, notes))
