"""The diagnosis of a single-equation model.

Every test also reacts to the others' failures, so a rejection only says that something is wrong. The cause is found
by fitting the model that each failure suggests, and seeing which of them mends most for the parameters that it adds.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.data.formula import quoted
from cornerfit.errors import CornerfitError
from cornerfit.inference.hypotheses import TestResult, format_pvalue
from cornerfit.models.likelihood import Likelihood
from cornerfit.models.location_scale import LocationScale
from cornerfit.models.tobit import Tobit
from cornerfit.results.diagnosis import Diagnosis, available, conclude, tabulate, try_refit

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit

HETEROSKEDASTICITY, NORMALITY, ONE_INDEX, FORM = "Heteroskedasticity", "Normality", "Probit against Tobit", "RESET"
_STILL_FAILS = 0.01  # stricter than alpha, as a second look at the same data


class Candidate(NamedTuple):
    verdict: str
    fit: Fit
    reason: str


def _cost(fit: Fit) -> float:
    """The BIC, which under sampling weights is only a ranking."""
    return float(np.log(fit.nobs) * fit.record.free_parameters - 2 * fit.llf)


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


def _candidates(fit: Fit, results: Mapping[str, TestResult], alpha: float) -> Iterator[Candidate]:
    """The models that the failing tests suggest."""
    failing = {name for name, result in results.items() if result.pvalue < alpha}
    designs, own = fit.recipe.designs, fit.specification.estimator
    regressors = " + ".join(
        dict.fromkeys(t for role in ("scale", "location") if role in designs for t in designs[role].text.split(" + "))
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


def _still_non_normal(candidate: Fit) -> TestResult | None:
    found = available({NORMALITY: candidate.normality_test}).get(NORMALITY)
    return found if found is not None and found.pvalue < _STILL_FAILS else None


def _without_normality(fit: Fit, tests: pd.DataFrame, reasons: list[str], better: Fit | None) -> Diagnosis:
    return conclude(fit, tests, "non-normal", reasons, better)


def diagnose(fit: Fit, alpha: float) -> Diagnosis:
    if not isinstance(fit.model, Likelihood):
        raise CornerfitError(
            f"{fit.title} assumes no error law, so there is nothing to diagnose. Call diagnose() on a cf.tobit fit."
        )
    fit.rows_needed()
    own = fit.specification.estimator
    results = available(
        {
            HETEROSKEDASTICITY: fit.heteroskedasticity_test,
            NORMALITY: fit.normality_test,
            ONE_INDEX: fit.probit_test,
            FORM: fit.reset_test,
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
    candidates = [
        c
        for c in _candidates(fit, results, alpha)
        if c.fit.llf - fit.llf > c.fit.record.free_parameters - fit.record.free_parameters
    ]
    best = min(candidates, key=lambda candidate: _cost(candidate.fit), default=None)
    if best is None:
        if NORMALITY in results and tests["rejected"][NORMALITY]:
            return _without_normality(
                fit,
                tests,
                ["The errors are not normal, and t errors do not mend that: they are skewed or light-tailed."],
                None,
            )
        return conclude(
            fit,
            tests,
            own,
            ["A test rejects, but none of the usual remedies fits better. Look for a missing term in the formula."],
        )
    ranking = "; ".join(
        f"{c.fit.title if c.verdict != own else 'squares added'} {_cost(c.fit) - _cost(fit):+.1f}" for c in candidates
    )
    reasons = [
        best.reason,
        f"Each test reacts to the others' failures, so the remedies were fitted. Change in BIC: {ranking}.",
    ]
    if best.verdict == "heteroskedastic" and isinstance(fit.model, Tobit) and (still := _still_non_normal(best.fit)):
        both = try_refit(best.fit, dist="t")
        reasons[0] = f"The errors are not normal, even when their spread may vary ({format_pvalue(still.pvalue)})."
        return _without_normality(
            fit, tests, reasons, both if both is not None and _cost(both) < _cost(best.fit) else None
        )
    if best.verdict == "non-normal":
        return _without_normality(fit, tests, reasons, best.fit)
    return conclude(fit, tests, best.verdict, reasons, best.fit)
