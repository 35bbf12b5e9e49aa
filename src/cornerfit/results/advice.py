"""The steps that every family's diagnosis shares: running tests, trying other models, and pointing to the best."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.answers.plausibility import absurdity
from cornerfit.answers.tests.diagnosis import Diagnosis, as_typed, tabulate
from cornerfit.data.tables.table import Table
from cornerfit.engine.passes import workers
from cornerfit.errors import Attempts, InapplicableError, listing
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options import constraints
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.fit import Fit
from cornerfit.results.trial import Trial
from cornerfit.writing.cells import number

T = TypeVar("T")
F = TypeVar("F", bound=Fit)
Tests = Mapping[str, Callable[[], TestResult]]
_SMALL_SHIFT = 0.05


class Inquiry:
    """One diagnosis as it is made. Every test and refit goes through it, so that its reasons name each that failed."""

    def __init__(self, fit: Fit, alpha: float) -> None:
        constraints.refuse(fit.specification, "diagnose()")
        fit.rows_needed()
        self.fit, self.alpha, self.attempts = fit, alpha, Attempts()
        self.results: dict[str, TestResult] = {}
        self.tests = tabulate(self.results, alpha)
        self.uncomputed: list[str] = []  # the fit's own tests that apply, but failed
        self.trial: Trial | None = None  # the sample of a long table, once remedies are tried on it

    def test(self, tests: Tests) -> None:
        """Run the fit's own tests, which are judged together."""
        self.results, self.uncomputed = self._run(tests, "")
        self.tests = tabulate(self.results, self.alpha)

    def second_look(self, other: Fit, tests: Tests) -> tuple[dict[str, TestResult], list[str]]:
        """The results of a remedy's tests, and the names of those that failed."""
        return self._run(tests, f" of the remedy ({other.title})")

    def passes(self, other: Fit, tests: Tests, level: float | None = None) -> bool:
        """Whether none of a remedy's tests fails, or rejects at `level`, which is by default the diagnosis's own."""
        results, failed = self.second_look(other, tests)
        return not failed and all(result.pvalue >= (level or self.alpha) for result in results.values())

    def _run(self, tests: Tests, whose: str) -> tuple[dict[str, TestResult], list[str]]:
        results, failed = {}, []
        for name, test in tests.items():
            what = f'The test "{name}"{whose}'
            if result := self.attempt(what, test):
                results[name] = result
            elif what in self.attempts.failures:
                failed.append(name)
        return results, failed

    def attempt(self, what: str, step: Callable[[], T]) -> T | None:
        with workers.step(what):
            return self.attempts.make(what, step)

    def require_a_test(self, otherwise: str) -> None:
        """Refuse if no test applies. Tests that all failed are reported like any others."""
        if not self.results and not self.uncomputed:
            raise InapplicableError(otherwise)

    @property
    def rejected(self) -> set[str]:
        return set(self.tests.index[self.tests["rejected"]])

    @property
    def standing(self) -> str:
        """What may be said of the model when no test rejects it."""
        if self.uncomputed:
            return f"That does not clear the model, since it is untested on {listing(self.uncomputed)}."
        return "The model stands, as far as these tests can see."

    def stands(self) -> Diagnosis[Fit]:
        found = f"No test {'that could be computed ' if self.uncomputed else ''}rejects at {self.alpha:.0%}."
        return self.conclude(self.fit.specification.estimator, [f"{found} {self.standing}"], valid=True)

    def refit(
        self,
        what: str,
        estimator: str | None = None,
        formula: str | None = None,
        without: Iterable[str] = (),
        **options: Any,
    ) -> Fit | None:
        """A remedy, fitted without a bootstrap; None if it does not apply or fails. `what` names it in the reasons."""
        return self.attempt(what, lambda: self.fit.refit(estimator, formula, (*ERROR_OPTIONS, *without), **options))

    def conclude(
        self, verdict: str, reasons: Sequence[str], better: Fit | Specification | None = None, *, valid: bool = False
    ) -> Diagnosis[Fit]:
        """A diagnosis that points to `better`: a fit, whose effects are then shown, or only a call.

        `valid` says that nothing found biases the fit's effects, whichever tests reject.
        """
        fitted, shift = None, None
        if isinstance(better, Fit):
            fitted, better = better, better.specification
            if compared := self.attempt("The change in the effects", partial(self._effect_shift, fitted)):
                shift, remarks = compared
                reasons = [*reasons, *remarks]
        advised = None if better is None else as_typed(self.fit, better)
        return Diagnosis(
            f"Diagnosis: {self.fit.title}",
            self.tests,
            verdict,
            [*reasons, *self.attempts.notes],
            next_call=None if advised is None else str(advised),
            shift=shift,
            better=fitted,
            stands=None if valid and self.uncomputed else valid,
            advised=advised,
        )

    def _effect_shift(self, better: Fit) -> tuple[Answer, list[str]]:
        if self.trial is None or self.fit.recipe.weights:  # a few large weights could sway a sample
            return effect_shift(self.fit, better)
        shift, remarks = effect_shift(self.fit, better, self.trial.rows)
        return shift, [*remarks, "Both models were fitted to all rows, and their effects are averaged over the sample."]


def holding_rows(fit: F) -> F:
    """The same fit for a series of tests, which then build the blocks once between them."""
    return replace(fit, estimation=fit.rows_needed().holding(fit.model))


def believable(fit: Fit) -> bool:
    """Whether the fit's mean is near the sample's, where it passes through an exponential."""
    return absurdity(fit, Target("mean")) is None


def effect_shift(fit: Fit, better: Fit, rows: Table | None = None) -> tuple[Answer, list[str]]:
    """The average effects of both models, and how far they differ. On large samples that matters more than any p."""
    target = None if better.specification.estimator == fit.specification.estimator else "mean"
    before, after = fit.effects(target, data=rows), better.effects(target, data=rows)
    table = pd.DataFrame(
        {"this fit": before["estimate"], "se": before["se"], "better model": after["estimate"]}
    ).dropna()
    change = table["better model"] - table["this fit"]
    table["change in se"] = change / table["se"]
    # A percentage means nothing for an effect that cannot be told from zero.
    relative = (change / table["this fit"])[table["this fit"].abs() > 2 * table["se"]].abs()
    answer = Answer.of(table, before.title)
    if relative.empty:
        return answer, []
    name = str(relative.idxmax())
    if relative[name] < _SMALL_SHIFT:
        return answer, [
            "It matters little for the average effects: none that differs from zero moves by more than "
            f"{relative[name]:.1%}."
        ]
    moved = f"from {number(table['this fit'][name], 4)} to {number(table['better model'][name], 4)}"
    return answer, [f"The average effect of {name} moves most: by {relative[name]:.0%}, {moved}."]
