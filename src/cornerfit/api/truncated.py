"""Truncated regression, for a sample that holds only the rows between the limits.

cornerfit truncated mroz "hours ~ educ + exper + age + kidslt6" --effects
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from cornerfit.api._call import estimating
from cornerfit.api._options import Options
from cornerfit.data import limits
from cornerfit.data.expression import Expression
from cornerfit.data.frame import Frame
from cornerfit.data.recipe import Recipe
from cornerfit.data.request import Rule
from cornerfit.errors import CornerfitError, listing
from cornerfit.models.truncated import Truncated
from cornerfit.numerics import Mask
from cornerfit.results.fit import Fit


def truncated(
    formula: str,
    data: Any,
    *,
    left: float | str | None = 0,
    right: float | str | None = None,
    scale: str | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit y = x'β + σ·ε, with normal ε, to rows that are seen only because left < y < right.

    Rows at or beyond a limit are left out and counted. Stata: `truncreg y x, ll(0)`. R: `truncreg::truncreg`, and
    `crch::trch` for `scale=`.

    Parameters
    ----------
    left
        The lower limit: a number, a column, or None. By default 0.
    right
        The upper limit, likewise. By default there is none.
    scale
        The regressors of log σ, such as "educ + age".

    Examples
    --------
    >>> import cornerfit as cf
    >>> cf.truncated("hours ~ educ + exper + age + kidslt6", cf.datasets.mroz()).nobs
    428
    """
    with estimating("truncated", locals()) as call:
        model, given = Truncated(), limits.requested(left, right)
        if not given or limits.AUTO in (left, right):
            raise CornerfitError(
                "A truncated sample does not show its limits. Pass left= or right= as a number or a column, or use "
                "cf.ols if there is none."
            )
        rule = _outside(call.formula.outcome, given)
        return call.fit(
            model, call.sample(model, equations=call.equations(scale=scale), values=given, exclusions=(rule,))
        )


def _outside(outcome: Expression, given: Mapping[str, Expression | float]) -> Rule:
    recipe = Recipe({"y": outcome}, {}, given)
    names = tuple(recipe.variables(responses=True))

    def test(frame: Frame) -> Mask:
        y, columns = outcome.numbers(frame), recipe.columns(frame)
        outside = (y <= columns.get("left", -np.inf)) | (y >= columns.get("right", np.inf))
        if any(getattr(frame.columns[name], "dtype", None) == np.float32 for name in names):
            for limit in columns.values():  # a float32 0.1 lies above a float64 0.1, yet the row is at its limit
                outside |= y.astype(np.float32) == np.float32(limit)
        return outside & np.isfinite(y)  # an infinite outcome is a mistake, and is refused as one

    words = (f"{side}={at.text if isinstance(at, Expression) else f'{at:.10g}'}" for side, at in given.items())
    return Rule(f"{outcome.text} is at or beyond {listing(words, last='or')}", names, test)
