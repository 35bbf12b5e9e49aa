"""The diagnosis of a single-equation model.

Every test also reacts to the others' failures, so a rejection only says that something is wrong. The cause is found
by fitting the model that each failure suggests, and seeing which of them mends most for the parameters that it adds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.answers.tests.testing import light_tailed, scale_statistic
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import InapplicableError, listing
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.models.capabilities import chosen_law
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.advice import Inquiry, Tests, believable, holding_rows
from cornerfit.results.fit import Fit
from cornerfit.results.missing_terms import candidates, with_missing_terms
from cornerfit.results.trial import Trial

HETEROSKEDASTICITY, NORMALITY, FORM = "Heteroskedasticity", "Normality", "RESET"
_MOST_LEVELS = 20  # of a factor that enters the scale untested
_SCORE_SHORTFALL = 2 / 3  # far from the null, a score statistic can be this share of the likelihood ratio
_FEWEST_DRAFTS = 3  # the best is fitted twice, which pays only if others are spared their errors
_WITH_T = "The fit with t errors"
_VARYING = "The errors' spread varies with the regressors, which biases the coefficients."
NO_REMEDY = "A test rejects, but none of the usual remedies fits better. Look for a missing term in the formula."


class Candidate(NamedTuple):
    verdict: str
    fit: Fit
    reason: str


class Remedy(NamedTuple):
    """`make` fits it to all rows. `changes` are those of its refit; if it `selects` terms, of the refit with all."""

    name: str
    verdict: str
    changes: Mapping[str, Any]
    make: Callable[[], Candidate | None]
    selects: bool = False

    @staticmethod
    def of(inquiry: Inquiry, name: str, verdict: str, reason: str | Callable[[Fit], str], **changes: Any) -> Remedy:
        @cache
        def make() -> Candidate | None:
            if (other := inquiry.refit(_capitalised(name), **changes)) is None:
                return None
            return Candidate(verdict, other, reason if isinstance(reason, str) else reason(other))

        return Remedy(name, verdict, changes, make)


def _capitalised(name: str) -> str:
    return name[0].upper() + name[1:]


def bic_change(fit: Fit, other: Fit) -> float:
    """The change in BIC, which under sampling weights is only a ranking."""
    added = other.record.free_parameters - fit.record.free_parameters
    return float(np.log(fit.nobs) * added - 2 * (other.llf - fit.llf))


class Contest:
    """Remedies, judged by their BIC on all rows. In a long table, one is fitted only if a sample leaves it a chance.

    Correcting clusters for leverage can cost more than a fit, so remedies compete as drafts without that.
    """

    def __init__(self, inquiry: Inquiry, remedies: Iterable[Remedy]) -> None:
        self.inquiry, self.fit, self.remedies = inquiry, inquiry.fit, list(remedies)
        self.fitted: dict[str, Candidate | None] = {}
        self.drafts: set[str] = set()
        self.changes: dict[str, tuple[float, float]] = {}  # in BIC: the likely one, and the lowest
        inquiry.trial = trial = Trial.of(self.fit) if self.remedies else None
        whole = [remedy for remedy in self.remedies if not remedy.selects]
        drafting = self.fit.errors.small_sample and self.fit.errors.cluster and len(whole) >= _FEWEST_DRAFTS
        for remedy in self.remedies:
            if trial and (gain := inquiry.attempt(f"A trial of {remedy.name}", partial(trial.gain, remedy.changes))):
                penalty = np.log(self.fit.nobs) * (1 if remedy.selects else gain.parameters)
                self.changes[remedy.name] = penalty - 2 * gain.likely, penalty - 2 * gain.most
            elif drafting and not remedy.selects:
                self._draft(remedy)
            else:
                self._candidate(remedy)

    def _enter(self, remedy: Remedy, found: Candidate | None) -> None:
        change = np.inf if found is None else bic_change(self.fit, found.fit)
        self.fitted[remedy.name], self.changes[remedy.name] = found, (change, change)

    def _draft(self, remedy: Remedy) -> None:
        draft = self.inquiry.refit(_capitalised(remedy.name), small_sample=False, **remedy.changes)
        self._enter(remedy, None if draft is None else Candidate(remedy.verdict, draft, ""))
        self.drafts.add(remedy.name)

    def _candidate(self, remedy: Remedy) -> Candidate | None:
        if remedy.name not in self.fitted.keys() - self.drafts:
            self._enter(remedy, remedy.make())
            self.drafts.discard(remedy.name)
        return self.fitted[remedy.name]

    def best(self, without: str | None = None, sound: Callable[[Candidate], bool] | None = None) -> Candidate | None:
        """The lowest BIC, among those with a lower one than the fit and a believable mean, `without` one verdict."""
        best, bar = None, 0.0
        for remedy in sorted(self.remedies, key=lambda remedy: self.changes[remedy.name]):
            if remedy.verdict != without and self.changes[remedy.name][1] < bar and (found := self._candidate(remedy)):
                change = bic_change(self.fit, found.fit)
                if change < bar and believable(found.fit) and (sound is None or sound(found)):
                    best, bar = found, change
        return best

    def ranking(self) -> list[str]:
        """Sentences on the remedies that were fitted so far, and on the others."""
        fit, sentences = self.fit, []

        def entry(candidate: Candidate) -> str:
            name = "terms added" if candidate.verdict == fit.specification.estimator else candidate.fit.title
            flaw = "" if believable(candidate.fit) else " (set aside, as its mean is far from the sample's)"
            return f"{name} {bic_change(fit, candidate.fit):+.1f}{flaw}"

        if ranked := sorted(filter(None, self.fitted.values()), key=lambda found: bic_change(fit, found.fit)):
            changes = "; ".join(map(entry, ranked))
            sentences += [
                f"Each test reacts to the others' failures, so the remedies were fitted. Change in BIC: {changes}."
            ]
        if (trial := self.inquiry.trial) is not None:
            others = [remedy.name for remedy in self.remedies if remedy.name not in self.fitted]
            ruled_out = f" That ruled out {listing(others)}." if others else ""
            sentences += [f"The remedies were first tried on a sample of {len(trial.weights):,} rows.{ruled_out}"]
        return sentences


def _scale(fit: Fit) -> str:
    """The regressors of a varying scale. A large factor is among them only if it pays for its many dummies, which
    would otherwise cost more in BIC than the other terms gain."""
    designs = fit.recipe.designs
    location, own = designs[MAIN.location], designs["scale"].typed_terms if "scale" in designs else []
    large = {i for i, factor in enumerate(location.factors) if len(factor.levels or ()) > _MOST_LEVELS}
    doubtful = replace(location, terms=tuple(term for term in location.terms if large.intersection(term))).typed_terms
    terms = [t for t in dict.fromkeys([*own, *location.typed_terms]) if t.strip("`") not in fit.record.constructed]
    kept = [term for term in terms if term in own or term not in doubtful or _pays_in_scale(fit, term)]
    return " + ".join(terms if kept == own else kept)


def _pays_in_scale(fit: Fit, term: str) -> bool:
    try:
        statistic, df = scale_statistic(fit, term)
    except InapplicableError:  # the scale spans it already
        return False
    return bool(statistic > _SCORE_SHORTFALL * df * np.log(fit.nobs))


def _heavier_tails(better: Fit) -> str:
    law = f"t errors with {better.params['df']:.1f} degrees of freedom"
    return f"The errors have heavier tails than the normal's: {law} fit better."


def _more_terms(inquiry: Inquiry) -> Candidate | None:
    if (found := with_missing_terms(inquiry)) is None:
        return None
    reason = f"The fault is in the formula, not in the kind of model: adding {listing(found[1])} mends most of it."
    return Candidate(inquiry.fit.specification.estimator, found[0], reason)


def respecified(inquiry: Inquiry) -> Iterator[Remedy]:
    """The models of the same kind that the failing tests suggest."""
    fit, results = inquiry.fit, inquiry.results
    failing = {name for name, result in results.items() if result.pvalue < inquiry.alpha}
    if HETEROSKEDASTICITY in failing:
        yield Remedy.of(inquiry, "the fit with a varying scale", "heteroskedastic", _VARYING, scale=_scale(fit))
    untested = NORMALITY not in results and chosen_law(fit.model) == "normal"
    if (NORMALITY in failing or untested) and not light_tailed(fit):
        yield Remedy.of(inquiry, "the fit with t errors", "non-normal", _heavier_tails, dist="t")
    # A missing term can set off any of the tests, and RESET need not be among them.
    if terms := candidates(fit):
        changes, make = {"formula": " + ".join([fit.specification.formula, *terms])}, partial(_more_terms, inquiry)
        yield Remedy("the fit with more terms", fit.specification.estimator, changes, make, selects=True)


def assumptions(fit: Fit) -> dict[str, Callable[[], TestResult]]:
    """The tests that any likelihood of one index may offer."""
    # Without every row's limit the moments have no known variance, but the likelihood ratio needs none.
    normality = "lr" if fit.recipe.partial_limits else "lm"
    return {
        HETEROSKEDASTICITY: fit.heteroskedasticity_test,
        NORMALITY: lambda: fit.normality_test(normality),
        FORM: fit.reset_test,
    }


def run_tests(inquiry: Inquiry, tests: Tests) -> None:
    inquiry.test(tests)
    inquiry.require_a_test(
        f"None of the specification tests applies to this fit of {inquiry.fit.title}. Fit larger models and use "
        "cf.lr_test."
    )


def not_normal(inquiry: Inquiry) -> str:
    if chosen_law(inquiry.fit.model) is None or _WITH_T in inquiry.attempts.failures:
        return "The errors are not normal."
    return "The errors are not normal, and t errors do not mend that: they are skewed or light-tailed."


class DiagnosableFit(Fit):
    """A fit that, if it maximises a likelihood, is diagnosed by the tests and remedies that all likelihoods share."""

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the model's assumptions together at level `alpha`, and say which call to try next."""
        if likelihood_of(self.model) is None:
            return super().diagnose(alpha)
        inquiry = Inquiry(self, alpha)
        run_tests(inquiry, assumptions(holding_rows(self)))
        if not inquiry.rejected:
            return inquiry.stands()
        contest = Contest(inquiry, respecified(inquiry))
        best, compared = contest.best(), contest.ranking()
        if best:
            return inquiry.conclude(best.verdict, [best.reason, *compared], best.fit)
        if NORMALITY in inquiry.rejected:
            return inquiry.conclude("non-normal", [not_normal(inquiry), *compared])
        return inquiry.conclude("misspecified", [NO_REMEDY, *compared])
