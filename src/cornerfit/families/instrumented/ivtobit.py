"""Tobit regression with endogenous regressors and instruments.

cornerfit ivtobit mroz "hours ~ educ + exper + age + kidslt6 + [nwifeinc ~ huseduc]" --effects
"""

from __future__ import annotations

from typing import Any, Unpack

from cornerfit.arguments import checked
from cornerfit.errors import CornerfitError, InapplicableError, choose
from cornerfit.estimation.options.shared import Options
from cornerfit.estimation.options.specification import specify
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.instrumented import steps
from cornerfit.families.instrumented.fit import InstrumentedFit
from cornerfit.families.instrumented.models.joint import JointLinear
from cornerfit.families.instrumented.models.two_step import ControlFunction, MinimumChiSquare

TAGS = {
    **steps.JOINT_TAGS,
    "tobit": Tobit,
    "control_function": ControlFunction,
    "minimum_chi_square": MinimumChiSquare,
    "fit": InstrumentedFit,
}
FINDINGS = steps.FINDINGS
_METHODS: dict[str, type[JointLinear | ControlFunction | MinimumChiSquare]] = {
    "ml": JointLinear,
    "control": ControlFunction,
    "newey": MinimumChiSquare,
}


@checked
def ivtobit(
    formula: str,
    data: Any,
    *,
    left: float | str | None = "auto",
    right: float | str | None = "auto",
    method: str = "ml",
    first: str = "auto",
    asf: str = "auto",
    **options: Unpack[Options],
) -> InstrumentedFit:
    """Fit y = clip(x'β + u, left, right), where some regressors are correlated with u and have instruments.

    Predictions and effects come from the average structural function: they say what happens when a regressor is set
    from outside. Smith and Blundell (1986); Newey (1987); Wooldridge (2010, §17.5.2). Stata: `ivtobit y x (y2 = z),
    ll(0)`, whose `twostep` is `method="newey"`. R: `micsr::ivldv`.

    Parameters
    ----------
    formula
        Such as "y ~ x + [y2 + y3 ~ z1 + z2]": in brackets, the endogenous regressors and the excluded instruments.
        Squares and interactions of y2 go outside, and share its first stage.
    left
        The lower limit: a number, a column, or None. By default 0, if that is the smallest outcome.
    right
        The upper limit, likewise. By default there is none.
    method
        "ml" (joint maximum likelihood), "control" (the control function) or "newey" (minimum chi-square).
    first
        The first stages. Under "ml", "auto" gives a probit to a regressor with two values, a Tobit to one with a
        corner,
        and least squares to the others. "linear" gives that to all, and "probit" or "tobit" insists on at least one.
    asf
        What predictions and effects average over: the first stages' "empirical" residuals, or "normal" errors. By
        default the residuals, but for method "newey", a probit or Tobit first stage and `vcov="opg"`.

    Examples
    --------
    >>> import cornerfit as cf
    >>> fit = cf.ivtobit("hours ~ educ + exper + age + kidslt6 + [nwifeinc ~ huseduc]", cf.datasets.mroz())
    >>> fit.anderson_rubin().bounded
    True
    """
    asf = steps.default_asf(asf, options)
    specification = specify(ivtobit, formula, options, left=left, right=right, method=method, first=first, asf=asf)
    _check_choices(method, first, asf)
    if method == "newey" and options.get("absorb"):
        raise InapplicableError("absorb= is not offered with method='newey'. Pass method='control' or 'ml'.")
    with steps.described(specification, data, _METHODS[method]()) as (sample, fields):
        return steps.with_normal_errors(specification, _METHODS[method](), sample, fields)


def _check_choices(method: str, first: str, asf: str) -> None:
    choose("method", method, _METHODS)
    steps.check_choices(first, asf)
    if first in ("probit", "tobit") and method != "ml":
        raise CornerfitError(
            f"first={first!r} needs method='ml': adding that model's residual, as method={method!r} would, does not "
            "remove the bias."
        )
    if asf == "empirical" and method == "newey":
        raise CornerfitError("asf='empirical' is not offered with method='newey'. Pass method='control' or 'ml'.")
