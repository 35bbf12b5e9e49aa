"""Each imputation's table of estimates, errors and intervals, as one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from cornerfit.answers.answer import Reference
from cornerfit.answers.intervals import on_log_scale, within
from cornerfit.estimation.fitted.inference_table import inference_table
from cornerfit.inference.hypotheses import critical, two_sided
from cornerfit.inference.imputation import rubin
from cornerfit.numerics import Array, Mask, Value

_ROUNDING = 1e-6  # of an interval's width


def _interval(estimate: Array, half: Array, bounds: tuple[Value, Value], may_be_zero: Mask | bool) -> Array:
    """The usual ends. A scale that may be 0 has no log there, so its interval is not bent if it reaches 0."""
    low, high = bounds
    plain = np.array([np.maximum(estimate - half, low), estimate + half])
    bent = (np.isfinite(low) | np.isfinite(high)) & np.isfinite(half) & ~(may_be_zero & (half >= estimate))
    return np.where(bent, within(estimate, half, low, high), plain)


def _statistics(pvalues: Sequence[pd.Series], df: Array) -> Array:
    """The size of the t that has these two-sided p-values."""
    return np.abs(special.stdtrit(df, np.maximum(pvalues, 1e-300) / 2))


def pooled_table(
    tables: Sequence[pd.DataFrame], references: Sequence[Reference], may_be_zero: Mask | bool = False
) -> pd.DataFrame:
    """Tables with the same rows, as one that also has `df` and `fmi`.

    A fit's interval may reach further than its error implies, as with weak instruments, or a quantile on its limit.
    Each end is then pooled apart, from the errors that the fits' own ends imply.
    """
    (alpha, _, null, bounds, *_), index = references[0], tables[0].index
    estimates, errors, *own = (
        np.array([table[column] for table in tables], float) for column in ("estimate", "se", "lower", "upper")
    )
    # What constraints fix has no error and no test, and only rounding moves it.
    fixed = (errors == 0).all(axis=0) & (tables[0]["z"].isna().to_numpy() if "z" in tables[0] else False)
    complete_df = np.array([np.broadcast_to(reference.df, len(index)) for reference in references], float)
    sandwich = references[0].sandwich
    with np.errstate(all="ignore"):
        found = rubin(np.where(fixed, estimates[0], estimates), errors, complete_df, sandwich)
        table = inference_table(index, found.estimate - null, found.se, alpha, found.df)
        table = on_log_scale(table.assign(estimate=found.estimate), references[0]._replace(df=found.df))
        ends = _interval(found.estimate, critical(alpha, found.df) * found.se, bounds, may_be_zero)
        width = critical(alpha, complete_df)
        lower, upper = _interval(estimates, width * errors, bounds, may_be_zero)
        slack = _ROUNDING * (upper - lower) + 1e-12 * np.abs(estimates)
        usual = (own[0] >= lower - slack) & (own[1] <= upper + slack)
        wide = ~usual.all(axis=0) & np.isfinite(found.se)
        for side, sign in enumerate((-1, 1) if wide.any() else ()):
            implied = np.abs(own[side] - estimates) / width
            apart = rubin(estimates, implied, complete_df, sandwich)
            endless = np.isinf(implied).any(axis=0)
            reach = np.where(endless, np.inf, critical(alpha, apart.df) * apart.se)
            ends[side, wide] = np.clip(found.estimate + sign * reach, *bounds)[wide]
            facing = wide & (sign * (null - found.estimate) >= 0)
            if "pvalue" in tables[0] and endless.any():  # two rays can leave the null out, as the fits' tests then say
                tested = np.abs(estimates - null) / _statistics([table["pvalue"] for table in tables], complete_df)
                implied = np.where(endless, tested, implied)
                apart, endless = rubin(estimates, implied, complete_df, sandwich), ~np.isfinite(implied).all(axis=0)
            pvalues = np.where(endless, 1.0, two_sided((found.estimate - null) / apart.se, apart.df))
            table.loc[facing, "pvalue"] = pvalues[facing]
    table = table.assign(estimate=found.estimate, lower=ends[0], upper=ends[1], df=found.df, fmi=found.fmi)
    table.loc[fixed | np.isnan(found.se), ["z", "pvalue", "df", "fmi"]] = np.nan
    return table
