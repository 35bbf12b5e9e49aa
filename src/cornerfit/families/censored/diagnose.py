"""The diagnosis of a Tobit, whose remedies include a hurdle and estimators that need no error law."""

from __future__ import annotations

from functools import partial
from typing import Any

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.answers.tests.testing import light_tailed
from cornerfit.data.outcome.censoring import censored_on
from cornerfit.data.outcome.pileups import Extreme
from cornerfit.data.tables.frame import Frame
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.estimation.options.survey import SURVEY_OPTIONS
from cornerfit.families.censored import shares
from cornerfit.families.censored.hausman import hausman_test
from cornerfit.families.censored.hurdles import TOBIT_ONLY, TWO_PART, has_two_processes, hurdles
from cornerfit.inference.hypotheses import TestResult, format_pvalue
from cornerfit.results.advice import Inquiry, Tests, holding_rows
from cornerfit.results.diagnose import (
    FORM,
    NO_REMEDY,
    NORMALITY,
    Contest,
    Remedy,
    assumptions,
    bic_change,
    not_normal,
    respecified,
    run_tests,
)
from cornerfit.results.fit import Fit

ONE_INDEX = "Probit against Tobit"
HAUSMAN = "Hausman"
_ONE_PROCESS = (
    "The best hurdle fails tests of its own, and its two equations have proportional slopes. So it only mimics one "
    "process with another error law."
)
_SLOPES_UNTESTED = (
    "The best hurdle fails tests of its own, so it may only mimic one process with another error law. Its slopes would "
    "then be proportional in the two equations, but there are too few clusters or independent rows to test that."
)
_FOR_ANY_MODEL = ("subset", "cluster", "weights", "freq_weights", "strata", "absorb", "means", *SURVEY_OPTIONS)
_STILL_FAILS = 0.01  # stricter than alpha, as a second look at the same data


def _still_non_normal(inquiry: Inquiry, candidate: Fit) -> TestResult | None:
    results, _ = inquiry.second_look(candidate, {NORMALITY: candidate.normality_test})
    found = results.get(NORMALITY)
    return found if found is not None and found.pvalue < _STILL_FAILS else None


def _powell(fit: Fit) -> str:
    return "clad" if {"left", "right"} <= set(fit.recipe.values) else "scls"


def _without_normality(inquiry: Inquiry, reasons: list[str], better: Fit | None) -> Diagnosis[Fit]:
    fit = inquiry.fit
    if fit.record.absorbed or fit.recipe.partial_limits:  # Powell's estimators need every row's limit
        return inquiry.conclude("non-normal", reasons, better)
    clad = fit.specification.changed("clad", None, (*TOBIT_ONLY, *ERROR_OPTIONS, "target", "start"))
    free = "cf.clad needs no error law, and cf.scls only a symmetric one; they give the median, not the mean."
    if HAUSMAN in inquiry.results:
        agree = "differ from" if HAUSMAN in inquiry.rejected else "cannot be told from"
        free += f" The Tobit's slopes {agree} those of {_powell(fit).upper()}."
    return inquiry.conclude("non-normal", [*reasons, free], better or clad)


def _only_uncensored_value(fit: Fit) -> float | None:
    recipe = fit.recipe

    def lowest(frame: Frame) -> Extreme:
        seen = recipe.observed(frame)
        return Extreme.of(seen["y"][~(censored_on("left", seen) | censored_on("right", seen))], None)

    found = fit.rows_needed().sample.frames(recipe.outcome_variables).sum(lowest)
    return None if found.neighbours else found.value


def _no_amounts(inquiry: Inquiry, value: float) -> Diagnosis[Fit]:
    fit = inquiry.fit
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
    return inquiry.conclude("misspecified", [reason], probit)


def _of_share(inquiry: Inquiry, remedies: list[Remedy], whole: float) -> Diagnosis[Fit]:
    """A likelihood that fits better is offered only if what its mean rests on holds. The fractional needs none."""
    contest = Contest(inquiry, [*remedies, shares.beta_hurdle(inquiry)])
    best, compared = contest.best(), contest.ranking()
    if best is not None and best.verdict != "non-normal":
        better: Any = best.fit
        premise = {"Mean amount": better.mean_test} if best.verdict == TWO_PART else {NORMALITY: better.normality_test}
        if inquiry.passes(better, premise, _STILL_FAILS):
            return inquiry.conclude(best.verdict, [best.reason, *compared, shares.ONLY_THE_MEAN], better)
    return shares.to_fractional(inquiry, [shares.NO_LAW, *compared], whole)


def _tests(fit: Fit) -> Tests:
    shared = assumptions(fit)
    form = shared.pop(FORM)
    hausman = partial(hausman_test, fit, _powell(fit), table=False)
    return {**shared, ONE_INDEX: fit.probit_test, FORM: form, HAUSMAN: hausman}


def diagnose(fit: Fit, alpha: float) -> Diagnosis[Fit]:
    inquiry = Inquiry(fit, alpha)
    if (value := _only_uncensored_value(fit)) is not None:
        return _no_amounts(inquiry, value)
    run_tests(inquiry, _tests(holding_rows(fit)))
    if not inquiry.rejected:
        return inquiry.stands()
    remedies = [*respecified(inquiry), *hurdles(inquiry)]
    if whole := shares.whole_of(fit):
        return _of_share(inquiry, remedies, whole)
    contest, non_normal, doubts = Contest(inquiry, remedies), NORMALITY in inquiry.rejected, []
    best = contest.best()
    if best is not None and best.verdict == TWO_PART and non_normal:
        two_processes = has_two_processes(inquiry, best.fit)
        if two_processes is None:
            doubts = [_SLOPES_UNTESTED]
        elif not two_processes:
            best, doubts = contest.best(without=TWO_PART), [_ONE_PROCESS]
    compared = [*contest.ranking(), *doubts]
    if best is None:
        if non_normal or HAUSMAN in inquiry.rejected:
            return _without_normality(inquiry, [not_normal(inquiry), *compared], None)
        return inquiry.conclude("tobit", [NO_REMEDY, *compared])
    if best.verdict == "heteroskedastic" and (still := _still_non_normal(inquiry, best.fit)):
        scale = best.fit.specification.options["scale"]
        what = "The fit with a varying scale and t errors"
        both = None if light_tailed(best.fit) else inquiry.refit(what, scale=scale, dist="t")
        reason = f"The errors are not normal, even when their spread may vary ({format_pvalue(still.pvalue)})."
        gains = both is not None and bic_change(best.fit, both) < 0
        return _without_normality(inquiry, [reason, *compared], both if gains else None)
    if best.verdict == "non-normal":
        return _without_normality(inquiry, [best.reason, *compared], best.fit)
    return inquiry.conclude(best.verdict, [best.reason, *compared], best.fit)
