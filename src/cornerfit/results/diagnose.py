"""The diagnosis of a single-equation model.

Every test also reacts to the others' failures, so a rejection only says that something is wrong. The cause is found
by fitting the model that each failure suggests, and seeing which of them mends most for the parameters that it adds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.answers.tests.diagnosis import (
    PLAIN_ERRORS,
    Diagnosis,
    available,
    believable,
    conclude,
    tabulate,
    try_refit,
)
from cornerfit.answers.tests.missing_terms import with_missing_terms
from cornerfit.data.outcome.censoring import censored_on
from cornerfit.data.outcome.pileups import Extreme
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.likelihood import Likelihood
from cornerfit.estimation.location_scale import LocationScale
from cornerfit.estimation.record import Specification
from cornerfit.families.censored.hurdles import has_two_processes, hurdles
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.inference.hypotheses import TestResult, format_pvalue

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit

HETEROSKEDASTICITY, NORMALITY, ONE_INDEX, FORM = "Heteroskedasticity", "Normality", "Probit against Tobit", "RESET"
HAUSMAN, TWO_PART = "Hausman", "two-part"
_TWO_PROCESSES = (
    "One index does not decide both whether a row is above the limit and how far: a two-part model fits better."
)
_ONE_PROCESS = (
    "The best hurdle fails tests of its own, and its two equations have proportional slopes. So it only mimics one "
    "process with another error law."
)
_FOR_ANY_MODEL = ("subset", "cluster", "weights", "freq_weights", "strata", "absorb")
_STILL_FAILS = 0.01  # stricter than alpha, as a second look at the same data


class Candidate(NamedTuple):
    verdict: str
    fit: Fit
    reason: str


def _change(fit: Fit, other: Fit) -> float:
    """The change in BIC, which under sampling weights is only a ranking."""
    added = other.record.free_parameters - fit.record.free_parameters
    return float(np.log(fit.nobs) * added - 2 * (other.llf - fit.llf))


def best_of(fit: Fit, candidates: Iterable[Candidate]) -> Candidate | None:
    """The candidate with the lowest BIC, among those that have a lower one than the fit and a believable mean."""
    gaining = sorted((c for c in candidates if _change(fit, c.fit) < 0), key=lambda c: _change(fit, c.fit))
    return next((candidate for candidate in gaining if believable(candidate.fit)), None)


def ranking(fit: Fit, candidates: Iterable[Candidate]) -> str:
    def entry(candidate: Candidate) -> str:
        name = "terms added" if candidate.verdict == fit.specification.estimator else candidate.fit.title
        flaw = "" if believable(candidate.fit) else " (set aside, as its mean is far from the sample's)"
        return f"{name} {_change(fit, candidate.fit):+.1f}{flaw}"

    changes = "; ".join(map(entry, sorted(candidates, key=lambda candidate: _change(fit, candidate.fit))))
    return f"Each test reacts to the others' failures, so the remedies were fitted. Change in BIC: {changes}."


def respecified(fit: Fit, results: Mapping[str, TestResult], alpha: float) -> Iterator[Candidate]:
    """The models of the same kind that the failing tests suggest."""
    failing = {name for name, result in results.items() if result.pvalue < alpha}
    designs, own = fit.recipe.designs, fit.specification.estimator
    regressors = " + ".join(
        dict.fromkeys(t for role in ("scale", "location") if role in designs for t in designs[role].typed_terms)
    )
    if HETEROSKEDASTICITY in failing and (better := try_refit(fit, scale=regressors)):
        yield Candidate(
            "heteroskedastic", better, "The errors' spread varies with the regressors, which biases the coefficients."
        )
    untested = NORMALITY not in results and isinstance(fit.model, LocationScale) and fit.model.dist == "normal"
    if (NORMALITY in failing or untested) and (better := try_refit(fit, dist="t")):
        law = f"t errors with {better.params['df']:.1f} degrees of freedom"
        reason = f"The errors have heavier tails than the normal's: {law} fit better."
        yield Candidate("non-normal", better, reason)
    # A missing term can set off any of the tests, and RESET need not be among them.
    if found := with_missing_terms(fit):
        better, terms = found
        reason = f"The fault is in the formula, not in the kind of model: adding {listing(terms)} mends most of it."
        yield Candidate(own, better, reason)


def _fails(tests: pd.DataFrame, name: str) -> bool:
    return bool(tests["rejected"].get(name, False))


def _still_non_normal(candidate: Fit) -> TestResult | None:
    found = available({NORMALITY: candidate.normality_test}).get(NORMALITY)
    return found if found is not None and found.pvalue < _STILL_FAILS else None


def _powell(fit: Fit) -> str:
    return "clad" if {"left", "right"} <= set(fit.recipe.values) else "scls"


def _against_powell(fit: Fit) -> dict[str, Callable[[], TestResult]]:
    """CLAD would pull streamed data into memory, which a diagnosis should not do unasked."""
    affordable = _powell(fit) == "scls" or fit.rows_needed().sample.source.resident
    return {HAUSMAN: lambda: fit.hausman_test(_powell(fit))} if affordable else {}


def _without_normality(fit: Fit, tests: pd.DataFrame, reasons: list[str], better: Fit | None) -> Diagnosis:
    if fit.specification.estimator != "tobit" or fit.record.absorbed:
        return conclude(fit, tests, "non-normal", reasons, better)
    clad = fit.specification.changed("clad", None, scale=..., dist=..., df=..., target=..., start=..., **PLAIN_ERRORS)
    if fit.recipe.partial_limits:  # Powell's estimators need every row's limit
        return conclude(fit, tests, "non-normal", reasons, better)
    free = "cf.clad needs no error law, and cf.scls only a symmetric one; they give the median, not the mean."
    if HAUSMAN in tests.index:
        agree = "differ from" if tests["rejected"][HAUSMAN] else "cannot be told from"
        free += f" The Tobit's slopes {agree} those of {_powell(fit).upper()}."
    return conclude(fit, tests, "non-normal", [*reasons, free], better or clad)


def _only_uncensored_value(fit: Fit) -> float | None:
    recipe = fit.recipe

    def lowest(frame: Frame) -> Extreme:
        seen = recipe.observed(frame)
        return Extreme.of(seen["y"][~(censored_on("left", seen) | censored_on("right", seen))], None)

    found = fit.rows_needed().sample.frames(recipe.outcome_variables).sum(lowest)
    return None if found.neighbours else found.value


def _no_amounts(fit: Fit, value: float, alpha: float) -> Diagnosis:
    outcome = fit.recipe.responses["y"]
    reason = (
        f"Every uncensored row has {outcome.text} = {value:g}, so the outcome says only on which side a row lies. A "
        "Tobit takes that value for a continuous amount, and its coefficients and sigma mean nothing."
    )
    probit = None
    if len(fit.recipe.limits) == 1:
        kept = {name: given for name, given in fit.specification.options.items() if name in _FOR_ANY_MODEL}
        formula = f"I({outcome.operand} == {value:.12g}) ~{fit.specification.formula.partition('~')[2]}"
        probit = Specification("probit", formula, kept)
    return conclude(fit, tabulate({}, alpha), "misspecified", [reason], probit)


def diagnose(fit: Fit, alpha: float) -> Diagnosis:
    if not isinstance(fit.model, Likelihood):
        raise CornerfitError(
            f"{fit.title} maximises no likelihood, so there is nothing to diagnose. Call diagnose() on a fit that "
            "does, such as cf.tobit."
        )
    fit.rows_needed()
    own = fit.specification.estimator
    if isinstance(fit.model, Tobit) and (value := _only_uncensored_value(fit)) is not None:
        return _no_amounts(fit, value, alpha)
    # Without every row's limit the moments have no known variance, but the likelihood ratio needs none.
    normality = "lr" if fit.recipe.partial_limits else "lm"
    results = available(
        {
            HETEROSKEDASTICITY: fit.heteroskedasticity_test,
            NORMALITY: lambda: fit.normality_test(normality),
            ONE_INDEX: fit.probit_test,
            FORM: fit.reset_test,
            **_against_powell(fit),
        }
    )
    if not results:
        raise CornerfitError(
            f"None of the specification tests applies to this fit of {fit.title}. Fit larger models and use cf.lr_test."
        )
    tests = tabulate(results, alpha)
    if not tests["rejected"].any():
        return conclude(
            fit, tests, own, [f"No test rejects at {alpha:.0%}. The model stands, as far as these tests can see."]
        )
    candidates = [*respecified(fit, results, alpha), *(Candidate(TWO_PART, f, _TWO_PROCESSES) for f in hurdles(fit))]
    best, skewed = best_of(fit, candidates), False
    if best is not None and best.verdict == TWO_PART and _fails(tests, NORMALITY) and not has_two_processes(best.fit):
        best, skewed = best_of(fit, (c for c in candidates if c.verdict != TWO_PART)), True
    compared = [ranking(fit, candidates)] if candidates else []
    if skewed:
        compared.append(_ONE_PROCESS)
    if best is None:
        if _fails(tests, NORMALITY) or _fails(tests, HAUSMAN):
            tried = ", and t errors do not mend that: they are skewed or light-tailed"
            reason = f"The errors are not normal{tried if isinstance(fit.model, LocationScale) else ''}."
            return _without_normality(fit, tests, [reason, *compared], None)
        return conclude(
            fit,
            tests,
            own if own == "tobit" else "misspecified",
            [
                "A test rejects, but none of the usual remedies fits better. Look for a missing term in the formula.",
                *compared,
            ],
        )
    reasons = [best.reason, *compared]
    if best.verdict == "heteroskedastic" and isinstance(fit.model, Tobit) and (still := _still_non_normal(best.fit)):
        both = try_refit(best.fit, dist="t")
        reasons[0] = f"The errors are not normal, even when their spread may vary ({format_pvalue(still.pvalue)})."
        return _without_normality(
            fit, tests, reasons, both if both is not None and _change(best.fit, both) < 0 else None
        )
    if best.verdict == "non-normal":
        return _without_normality(fit, tests, reasons, best.fit)
    return conclude(fit, tests, best.verdict, reasons, best.fit)
