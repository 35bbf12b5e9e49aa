"""The hurdles that may replace a Tobit, and the evidence that participation and amount really differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from cornerfit.errors import CornerfitError
from cornerfit.inference.hypotheses import TestResult, quadratic_form
from cornerfit.numerics import Array
from cornerfit.results.advice import Inquiry, Tests, holding_rows
from cornerfit.results.diagnose import FORM, HETEROSKEDASTICITY, NORMALITY, Remedy
from cornerfit.results.fit import Fit

_AMOUNTS = ("lognormal", "truncnormal", "gamma")
_LEVEL = 0.01  # stricter than alpha, as a second look at the same data
_FEWEST_DEGREES = 5  # in an F's denominator; with fewer, its tail is too long for a pass to be evidence
TOBIT_ONLY = ("dist", "df", "scale")
TWO_PART = "two-part"
_TWO_PROCESSES = (
    "One index does not decide both whether a row is above the limit and how far: a two-part model fits better."
)


def two_part(inquiry: Inquiry, name: str, reason: str, **options: Any) -> Remedy:
    return Remedy.of(inquiry, name, TWO_PART, reason, estimator="hurdle", without=TOBIT_ONLY, **options)


def hurdles(inquiry: Inquiry) -> Iterator[Remedy]:
    """For a Tobit whose lower limit is a corner. Where a limit only hides y, there is no choice to take part."""
    fit = inquiry.fit
    options = fit.specification.options
    if "left" not in fit.recipe.values or fit.default_target.about_latent:
        return
    for amount in ("truncnormal",) if "offset" in options else _AMOUNTS:  # an offset to a level is none to a log
        yield two_part(inquiry, f"the hurdle with amount={amount!r}", _TWO_PROCESSES, amount=amount)


def has_two_processes(inquiry: Inquiry, hurdle: Fit) -> bool | None:
    """A hurdle also improves on one process with skewed errors. But then its slopes are proportional in the two
    equations, and it fails tests of its own. None if it fails those, and its slopes cannot be tested."""
    pvalue = _proportional_pvalue(hurdle)
    if pvalue is not None and pvalue < _LEVEL:
        return True
    hurdle = holding_rows(hurdle)
    checks: Tests = {
        NORMALITY: hurdle.normality_test,
        HETEROSKEDASTICITY: hurdle.heteroskedasticity_test,
        FORM: hurdle.reset_test,
    }
    results, _ = inquiry.second_look(hurdle, checks)
    if all(result.pvalue >= _LEVEL for result in results.values()):
        return True
    return None if pvalue is None else False


def _proportional_pvalue(hurdle: Fit) -> float | None:
    """The minimum-distance test that the amount's slopes are a positive multiple of participation's; None if the
    covariance has too little behind it to tell."""
    position = dict(zip(hurdle.parameters.names, hurdle.parameters.listed, strict=True))
    slopes = [name for name in position if name != "Intercept" and f"select.{name}" in position]
    if not slopes:
        return 1.0
    values, covariance = hurdle.parameters.values, hurdle.covariance
    picks = np.eye(len(values))
    amount, select = (picks[[position[prefix + name] for name in slopes]] for prefix in ("", "select."))
    amount = amount * np.median(covariance.errors(select) / covariance.errors(amount))
    mixes = covariance.testable(amount - select)
    if not len(mixes):
        return None

    def gap(angle: float) -> Array:
        return mixes @ (np.cos(angle) * amount - np.sin(angle) * select)

    def distance(angle: float) -> float:
        return quadratic_form(gap(angle) @ values, covariance.matrix(gap(angle)))[0]

    angles, step = np.linspace(0, np.pi / 2, 33, retstep=True)
    nearest = min(angles, key=distance)
    best = scipy.optimize.minimize_scalar(distance, bounds=(max(nearest - step, 0.0), min(nearest + step, np.pi / 2)))
    name, null = "Proportional slopes", "the slopes are proportional"
    try:
        joint = hurdle.joint_test(name, null, gap(best.x) @ values, gap(best.x))
    except CornerfitError:
        return None
    df = max(joint.df - 1, 1)  # the multiple was fitted
    if not covariance.leverage or np.isinf(joint.denominator):
        return TestResult.chi2(name, null, best.fun, df).pvalue
    test = TestResult.hotelling(name, null, best.fun, df, joint.denominator + joint.df - 1)
    return None if test.pvalue >= _LEVEL and test.denominator < max(df, _FEWEST_DEGREES) else test.pvalue
