"""What the defaults do for long tails, scales and trimmed rows. The calibration study has their coverage."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from tests.helpers import warns

RNG = np.random.default_rng(4)
ROWS = pd.DataFrame({"x": RNG.standard_normal(80), "e": RNG.standard_normal(80), "on": RNG.random(80) < 0.7})
ROWS = ROWS.assign(amount=ROWS.on * np.exp(0.5 * ROWS.x + 1.5 * ROWS.e), y=np.maximum(0.5 + ROWS.x + ROWS.e, 0))
X = np.column_stack([np.ones(80), ROWS.x])


def hc2(residuals, information, leverage_weights):
    """The errors when each row's score is enlarged for its leverage under other weights than its information."""
    bread, working = (np.linalg.inv(X.T * weights @ X) for weights in (information, leverage_weights))
    own = np.einsum("ij,jk,ik->i", X, working, X)
    loads = np.einsum("ij,jk,ik->i", X, bread, X) * residuals / own * ((1 - own * leverage_weights) ** -0.5 - 1)
    return np.linalg.norm(X @ bread * residuals[:, None] + X @ working * loads[:, None], axis=0)


def test_large_amounts_have_more_leverage_in_an_exponential_mean():
    fit = cf.exponential("amount ~ x", ROWS)
    y, mean = ROWS.amount.to_numpy(), np.exp(X @ fit.params)
    assert_allclose(fit.bse, hc2(y - mean, mean, mean + y * np.minimum(y / mean, 20)), rtol=1e-6)


def test_large_amounts_have_more_leverage_in_a_gamma_hurdle():
    fit, on = cf.hurdle("amount ~ x", ROWS), ROWS.on.to_numpy()
    ratio = ROWS.amount.to_numpy() / np.exp(X @ fit.params[:2])
    assert_allclose(fit.bse[:2], hc2(ratio - on, ratio, on + ratio * np.minimum(ratio, 20)), rtol=1e-6)


def test_one_count_of_a_rare_event_does_not_take_all_the_degrees_of_freedom():
    x = np.linspace(-12, 2, 500)
    y = np.random.default_rng(0).poisson(np.exp(x)) + (x == -12)
    assert cf.exponential("y ~ x", {"y": y, "x": x}).degrees_of_freedom["Intercept"] > 10


def test_a_robust_scale_has_a_seventh_of_the_degrees_of_freedom():
    fit = cf.tobit("y ~ x", ROWS, vcov="robust")
    lower, upper = fit.conf_int().loc["sigma"]
    critical = np.log(upper / lower) / 2 / (fit.bse["sigma"] / fit.params["sigma"])
    assert critical == pytest.approx(stats.t.ppf(0.975, fit.degrees_of_freedom["sigma"] / 7))


def test_a_shape_is_moved_down_as_a_scale_is_moved_up():
    fit, rows = cf.hurdle("amount ~ x", ROWS), ROWS.on.sum()
    assert stats.gmean(fit.conf_int().loc["shape"]) == pytest.approx(fit.params["shape"] * (rows - 2) / rows)


def test_too_few_first_periods_for_their_equation_give_the_conditional_model():
    entity, period = np.divmod(np.arange(80), 8)
    rows = ROWS.assign(id=entity, t=period, y=np.where(period == 0, np.maximum(entity - 5, 0), ROWS.y))
    with warns("The first periods have 4 uncensored rows, too few for 3 coefficients"):
        fit = cf.panel_tobit("y ~ x", rows, entity="id", time="t", model="dynamic")
    assert fit.specification.options["initial"] == "conditional"


def test_a_double_hurdle_counts_its_positive_rows_and_both_equations():
    rows = ROWS.assign(z=ROWS.e.to_numpy()[::-1])
    rows["y"] *= rows.z + rows.x.to_numpy()[::-1] > -1
    assert cf.double_hurdle("y ~ x", rows, select="z").df_resid == (rows.y > 0).sum() - 4
