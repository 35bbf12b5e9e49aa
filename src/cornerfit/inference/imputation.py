"""Rubin's rules for estimates from several imputations, and the joint test that goes with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cornerfit.errors import InapplicableError
from cornerfit.inference.hypotheses import TestResult, wald_statistics
from cornerfit.numerics import Array, Value


class Pooled(NamedTuple):
    """`fmi` is the fraction of missing information."""

    estimate: Array
    se: Array
    df: Array
    fmi: Array


def centred(estimates: Array) -> tuple[Array, Array]:
    """The mean over imputations (the first axis) and the deviations from it, which are exactly 0 where all agree."""
    with np.errstate(invalid="ignore"):
        mean = estimates[0] + np.where(estimates == estimates[0], 0.0, estimates - estimates[0]).mean(axis=0)
        return mean, estimates - mean


def _inverse_observed_df(complete_df: Array, missing: Value) -> Array:
    """1/ν_obs, where ν_obs = (1 − missing)·ν(ν + 1)/(ν + 3). Reciprocals let the complete data's ν be infinite."""
    inverse = np.mean(1 / complete_df, axis=0)
    with np.errstate(all="ignore"):
        return np.where(inverse > 0, inverse * (1 + 3 * inverse) / (1 + inverse) / (1 - missing), 0.0)


def rubin(estimates: Array, errors: Array, complete_df: Array, sandwich: bool = False) -> Pooled:
    """Each argument has a row for each of m imputations.

    The variance is W + (1 + 1/m)·B, from the mean variance W and the variance B of the estimates (Rubin 1987). With
    λ the second term's share, 1/df = λ²/(m − 1) + 1/ν_obs (Barnard and Rubin 1999). Missing values do not make a
    `sandwich` noisier, since it keeps its units, so it takes Satterthwaite's 1/ν_obs = (1 − λ)²/ν.
    """
    m, (estimate, deviations) = len(estimates), centred(estimates)
    unit = np.maximum(np.abs(deviations), errors).max(axis=0, initial=1e-300)  # far in a tail, squares would underflow
    within = np.square(errors / unit).mean(axis=0)
    between = (1 + 1 / m) * np.square(deviations / unit).sum(axis=0) / (m - 1)
    with np.errstate(all="ignore"):
        missing = np.where(between == 0, 0.0, between / (within + between))
        observed = (
            (1 - missing) ** 2 * np.mean(1 / complete_df, axis=0)
            if sandwich
            else _inverse_observed_df(complete_df, missing)
        )
        df = 1 / (missing**2 / (m - 1) + np.where(within == 0, 0.0, observed))
    return Pooled(estimate, unit * np.sqrt(within + between), df, missing + (1 - missing) * 2 / (df + 3))


def total_covariance(estimates: Array, covariances: Array) -> Array:
    """W + (1 + 1/m)·B, as matrices."""
    m, deviations = len(estimates), centred(estimates)[1]
    return np.asarray(covariances.mean(axis=0) + (1 + 1 / m) * deviations.T @ deviations / (m - 1))


def _denominator(k: int, m: int, increase: float, complete_df: Array) -> float:
    """The second degrees of freedom of the F for k restrictions, whose variance imputing raised by `increase`.

    Reiter's (2007) rule needs t = k(m − 1) above 4 and enough complete data. Otherwise the large-sample rule of Li,
    Raghunathan and Rubin (1991) is joined to ν_obs, as Barnard and Rubin do. So one restriction has its t's.
    """
    t, missing, inverse = k * (m - 1), increase / (1 + increase), _inverse_observed_df(complete_df, 0.0)
    if k == 1 or t <= 4:
        return float(1 / (missing**2 / (t * (1 + 1 / k) / 2) + inverse / (1 - missing)))
    a = increase * t / (t - 2)
    large = (a / (1 + a)) ** 2 / (t - 4)  # 1/(df − 4) in a large sample
    if inverse == 0:
        return float(4 + np.divide(1, large))
    if inverse * 4 * (1 + a) >= 1:
        return float(1 / (1 / (4 + np.divide(1, large)) + inverse / (1 - missing)))
    c1, c2 = 1 / inverse - 2 * (1 + a), 1 / inverse - 4 * (1 + a)
    terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
    terms += 4 / (c2 * c1) + 16 * c1 / c2**3 + 8 / c2**2
    return float(4 + 1 / (1 / c2 + a**2 * terms / (t - 4)))


def pooled_test(tests: Sequence[TestResult]) -> TestResult:
    """One Wald test from each imputation's: D1 = q'W⁻¹q / (k(1 + r)), with r = (1 + 1/m)·tr(BW⁻¹)/k.

    Inverting W + B in its place would reject far too often, since a few imputations cannot estimate all of B.
    """
    first, each = tests[0], [test.tested for test in tests if test.tested is not None]
    if len(each) < len(tests):
        raise InapplicableError(
            f"Only Wald tests that use the fits' covariances can be pooled, and not this {first.name}."
        )
    mean, deviations = centred(np.array([one.values for one in each]))
    m, k = deviations.shape
    root, signs = np.hstack([one.root for one in each]) / np.sqrt(m), np.concatenate([one.signs for one in each])
    length, *lengths = wald_statistics(np.vstack([mean, deviations]), root, signs)
    increase = (1 + 1 / m) * sum(lengths) / ((m - 1) * k)
    chi2 = length / (1 + increase)
    with np.errstate(divide="ignore"):
        if np.isfinite([one.wishart for one in each]).all():
            # Only the share 1/(1 + r) of the variance has the sandwich's noise, so by Satterthwaite's rule the whole
            # has (1 + r)² times its degrees of freedom. Hotelling's F is for those.
            wishart = (1 + increase) ** 2 / np.mean([1 / max(one.wishart, k) for one in each])
            chi2 *= (wishart - k + 1) / wishart
            denominator = 1 / (1 / (wishart - k + 1) + np.divide(1, _denominator(k, m, increase, np.array([np.inf]))))
        else:
            denominator = _denominator(k, m, increase, np.array([test.denominator for test in tests], float))
    note = f"Pooled over {m} imputations (D1). Missing data raise the variance by {increase:.0%} on average."
    return replace(TestResult.f(first.name, first.null, chi2, k, denominator), note=note)
