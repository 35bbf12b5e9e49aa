"""The hurdles that may replace a Tobit, and the evidence that participation and amount really differ."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from cornerfit.inference.hypotheses import quadratic_form
from cornerfit.results.advice import Inquiry, Tests
from cornerfit.results.diagnose import FORM, HETEROSKEDASTICITY, NORMALITY
from cornerfit.results.fit import Fit

_AMOUNTS = ("lognormal", "truncnormal", "gamma")
_LEVEL = 0.01  # stricter than alpha, as a second look at the same data
TOBIT_ONLY = ("dist", "df", "scale")


def hurdles(inquiry: Inquiry) -> Iterator[Fit]:
    """For a Tobit whose lower limit is a corner. Where a limit only hides y, there is no choice to take part."""
    fit = inquiry.fit
    options = fit.specification.options
    if "left" not in fit.recipe.values or fit.default_target.about_latent:
        return
    for amount in ("truncnormal",) if "offset" in options else _AMOUNTS:  # an offset to a level is none to a log
        if other := inquiry.refit(f"The hurdle with amount={amount!r}", "hurdle", None, TOBIT_ONLY, amount=amount):
            yield other


def has_two_processes(inquiry: Inquiry, hurdle: Fit) -> bool:
    """A hurdle also improves on one process with skewed errors. But then its slopes are proportional in the two
    equations, and it fails tests of its own."""
    if _proportional_pvalue(hurdle) < _LEVEL:
        return True
    checks: Tests = {
        NORMALITY: hurdle.normality_test,
        HETEROSKEDASTICITY: hurdle.heteroskedasticity_test,
        FORM: hurdle.reset_test,
    }
    results, _ = inquiry.second_look(hurdle, checks)
    return all(result.pvalue >= _LEVEL for result in results.values())


def _proportional_pvalue(hurdle: Fit) -> float:
    """The minimum-distance test that the amount's slopes are a positive multiple of participation's."""
    position = dict(zip(hurdle.parameters.names, hurdle.parameters.listed, strict=True))
    slopes = [name for name in position if name != "Intercept" and f"select.{name}" in position]
    if not slopes:
        return 1.0
    # Each row is a slope, followed by its row of the covariance's root.
    table = np.column_stack([hurdle.parameters.values, hurdle.covariance.root])
    amount, select = (table[[position[prefix + name] for name in slopes]] for prefix in ("", "select."))
    amount = amount * np.median(np.linalg.norm(select[:, 1:], axis=1) / np.linalg.norm(amount[:, 1:], axis=1))

    def distance(angle: float) -> float:
        gap = np.cos(angle) * amount - np.sin(angle) * select
        return quadratic_form(gap[:, 0], (gap[:, 1:] * hurdle.covariance.signs) @ gap[:, 1:].T)[0]

    angles, step = np.linspace(0, np.pi / 2, 33, retstep=True)
    nearest = min(angles, key=distance)
    bounds = max(nearest - step, 0.0), min(nearest + step, np.pi / 2)
    return float(special.chdtrc(max(len(slopes) - 1, 1), optimize.minimize_scalar(distance, bounds=bounds).fun))
