"""The diagnosis of a single-equation model.

Every test also reacts to the others' failures, so a rejection only says that something is wrong. The cause is found
by fitting the model that each failure suggests, and seeing which of them mends most for the parameters that it adds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.data.formula import quoted
from cornerfit.errors import CornerfitError
from cornerfit.inference.hypotheses import TestResult, format_pvalue
from cornerfit.models.likelihood import Likelihood
from cornerfit.models.location_scale import LocationScale
from cornerfit.models.tobit import Tobit
from cornerfit.results.diagnosis import PLAIN_ERRORS, Diagnosis, available, conclude, tabulate, try_refit
from cornerfit.results.two_part import has_two_processes, hurdles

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
    """The candidate with the lowest BIC, among those that gain more than their parameters would by chance."""
    gaining = (c for c in candidates if c.fit.llf - fit.llf > c.fit.record.free_parameters - fit.record.free_parameters)
    return min(gaining, key=lambda candidate: _change(fit, candidate.fit), default=None)


def ranking(fit: Fit, candidates: Iterable[Candidate]) -> str:
    own = fit.specification.estimator
    changes = "; ".join(
        f"{c.fit.title if c.verdict != own else 'squares added'} {_change(fit, c.fit):+.1f}"
        for c in sorted(candidates, key=lambda candidate: _change(fit, candidate.fit))
    )
    return f"Each test reacts to the others' failures, so the remedies were fitted. Change in BIC: {changes}."


def _squared(fit: Fit) -> str | None:
    """The formula with the square of each number that so far enters only linearly."""
    catalogue, design = fit.catalogue, fit.recipe.designs["location"]
    linear = [
        name
        for name, variable in catalogue.variables.items()
        if variable.kind == "number"
        and name not in catalogue.links
        and [design.names[i] for i in design.touched(catalogue.moving_with(name))] == [name]
    ]
    return fit.specification.formula + "".join(f" + I({quoted(name)}**2)" for name in linear) if linear else None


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
    if FORM in failing and (formula := _squared(fit)) and (better := try_refit(fit, formula=formula)):
        yield Candidate(
            own,
            better,
            "The fault is in the formula, not in the kind of model: squares of the regressors mend most of it.",
        )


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
    free = "cf.clad needs no error law, and cf.scls only a symmetric one; they give the median, not the mean."
    if HAUSMAN in tests.index:
        agree = "differ from" if tests["rejected"][HAUSMAN] else "cannot be told from"
        free += f" The Tobit's slopes {agree} those of {_powell(fit).upper()}."
    return conclude(fit, tests, "non-normal", [*reasons, free], better or clad)


def diagnose(fit: Fit, alpha: float) -> Diagnosis:
    if not isinstance(fit.model, Likelihood):
        raise CornerfitError(
            f"{fit.title} maximises no likelihood, so there is nothing to diagnose. Call diagnose() on a fit that "
            "does, such as cf.tobit."
        )
    fit.rows_needed()
    own = fit.specification.estimator
    results = available(
        {
            HETEROSKEDASTICITY: fit.heteroskedasticity_test,
            NORMALITY: fit.normality_test,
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
    compared = [ranking(fit, candidates)] * bool(candidates) + [_ONE_PROCESS] * skewed
    if best is None:
        if _fails(tests, NORMALITY) or _fails(tests, HAUSMAN):
            tried = ", and t errors do not mend that: they are skewed or light-tailed"
            reason = f"The errors are not normal{tried * isinstance(fit.model, LocationScale)}."
            return _without_normality(fit, tests, [reason, *compared], None)
        return conclude(
            fit,
            tests,
            own if own == "tobit" else "misspecified",
            ["A test rejects, but none of the usual remedies fits better. Look for a missing term in the formula."],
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
