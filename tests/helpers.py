"""Data and independent checks that several test files share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf

REGRESSORS = "nwifeinc + educ + exper + I(exper**2) + age + kidslt6 + kidsge6"
MROZ = f"hours ~ {REGRESSORS}"


def draw(rng, n=600):
    """A true Tobit, y = max(0, 0.3 + x − 0.5·z + 0.4·d + ε), with columns for every option."""
    x, z, noise = rng.standard_normal((3, n))
    d = rng.integers(0, 2, n)
    latent = 0.3 + x - 0.5 * z + 0.4 * d + noise
    columns = {"y": np.maximum(latent, 0), "latent": latent, "x": x, "z": z, "d": d, "size": rng.uniform(1, 9, n)}
    columns |= {"region": rng.choice(["east", "north", "west"], n), "village": rng.integers(0, 40, n)}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 3, n), "copies": rng.integers(1, 4, n)})


def assert_same_fit(got, want, tolerance=1e-6):
    """Estimates within `tolerance` standard errors, and standard errors within ten times that, relatively."""
    assert list(got.params.index) == list(want.params.index)
    assert_allclose((got.params - want.params) / want.bse, 0, atol=tolerance, equal_nan=False)
    assert_allclose(got.bse, want.bse, rtol=10 * tolerance, equal_nan=False)
    assert got.nobs == want.nobs


def refuses(pattern):
    return pytest.raises(cf.CornerfitError, match=pattern)


def warns(pattern):
    return pytest.warns(cf.CornerfitWarning, match=pattern)


def jacobian(function, at, steps):
    """Five-point differences, with a step for each coordinate."""
    at, columns = np.asarray(at, float), []
    for move in np.diag(np.broadcast_to(steps, at.shape)):
        near, far = (np.subtract(function(at + k * move), function(at - k * move)) for k in (1, 2))
        columns.append((8 * near - far) / (12 * move.sum()))
    return np.moveaxis(np.array(columns), 0, -1)


def assert_maximises(fit, loglik, tolerance=1e-4):
    """`loglik(params)` gives each row's log-likelihood, written apart. Checks the value, score and errors."""
    names, steps = fit.params.index, 0.01 * fit.bse.to_numpy()

    def total(values):
        return np.sum(loglik(pd.Series(values, names)))

    assert fit.llf == pytest.approx(total(fit.params.to_numpy()), abs=1e-6)
    covariance = np.linalg.inv(-jacobian(lambda at: jacobian(total, at, steps), fit.params, steps))
    assert_allclose(covariance @ jacobian(total, fit.params, steps) / fit.bse, 0, atol=tolerance)
    assert_allclose(np.sqrt(np.diag(covariance)), fit.bse, rtol=tolerance)


def assert_delta_method(fit, answer, compute, rtol=1e-5):
    """`compute(params)` gives the answer's estimates, written apart from the package."""
    gradient = np.atleast_2d(jacobian(lambda at: compute(pd.Series(at, fit.params.index)), fit.params, 0.01 * fit.bse))
    assert_allclose(answer["estimate"], compute(fit.params), rtol=rtol, equal_nan=False)
    assert_allclose(answer["se"], np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T)), rtol=10 * rtol)
