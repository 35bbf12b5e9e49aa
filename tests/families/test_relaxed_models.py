"""Scale equations, other error laws, probit, intervals and logged outcomes."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from tests.helpers import assert_delta_method, assert_maximises, assert_same_fit, draw, refuses, warns


@pytest.fixture
def heavy(data, rng):
    return data.assign(y=np.maximum(0.3 + data.x + np.exp(0.3 * data.z) * rng.standard_t(4, len(data)), 0))


def test_t_errors_with_a_scale_equation(heavy):
    fit = cf.tobit("y ~ x + z", heavy, scale="z", dist="t")

    def law(p, rows=heavy):
        return stats.t(
            p["df"], p.Intercept + p.x * rows.x + p.z * rows.z, np.exp(p["scale.Intercept"] + p["scale.z"] * rows.z)
        )

    def effect(p):
        return (
            np.mean(law(p, heavy.assign(z=heavy.z + 1e-4)).sf(0) - law(p, heavy.assign(z=heavy.z - 1e-4)).sf(0)) / 2e-4
        )

    assert_maximises(fit, lambda p: np.where(heavy.y > 0, law(p).logpdf(heavy.y), law(p).logcdf(0)))
    assert_delta_method(fit, fit.effects("probability", variables="z"), effect)
    assert_allclose(fit.predict(quantile=0.9), np.maximum(law(fit.params).ppf(0.9), 0), rtol=1e-9)


def test_light_tails_leave_df_without_a_maximum(data, rng):
    with refuses("no heavier than the normal"):
        cf.tobit("y ~ x", data.assign(y=np.maximum(data.x + rng.uniform(-1, 1, len(data)), 0)), dist="t")


def test_a_scale_dummy_for_one_exact_row_has_no_maximum(data):
    with refuses("no maximum|stalled|converge"):
        cf.tobit("y ~ x + lone", data.assign(lone=data.index == data.y.idxmax()), scale="lone")


def test_probit_agrees_with_statsmodels(data):
    data["works"] = (data.y > 0) * 1
    fit, want = cf.probit("works ~ x + z", data), smf.probit("works ~ x + z", data).fit(disp=0)
    assert_allclose([fit.params, fit.bse], [want.params, want.bse], rtol=1e-6)
    assert_allclose(fit.effects()[["estimate", "se"]], want.get_margeff().summary_frame().iloc[:, :2], rtol=1e-5)
    with refuses(r"I\(y > 0\)"):
        cf.probit("y ~ x", data)


def test_heteroskedastic_probit(heavy):
    fit = cf.probit("I(y > 0) ~ x", heavy, scale="z + C(d)")
    assert list(fit.params.index) == ["Intercept", "x", "scale.z", "scale.C(d)[T.1]"]
    sign = np.where(heavy.y > 0, 1, -1)
    assert_maximises(
        fit,
        lambda p: stats.norm.logcdf(
            sign * (p.Intercept + p.x * heavy.x) / np.exp(p.iloc[2] * heavy.z + p.iloc[3] * heavy.d)
        ),
    )


@pytest.mark.parametrize("n", [600, 50_000])
def test_probit_finds_separation(rng, n):
    data = draw(rng, n).assign(sure=lambda d: (d.y > 0) & (d.index < 12))
    with warns("sure predicts"):
        fit = cf.probit("I(y > 0) ~ x + sure", data)
    assert_same_fit(fit, cf.probit("I(y > 0) ~ x", data[~data.sure]))
    assert (fit.predict()[data.sure] == 1).all()
    with refuses("perfectly"):
        cf.probit("I(y > 0) ~ latent", data)


def test_intervals_of_a_censored_outcome_are_the_tobit(data):
    data = data.assign(low=data.y.where(data.y > 0), high=data.y)
    want = cf.tobit("y ~ x + z", data, scale="z", dist="logistic")
    assert_same_fit(cf.interval("low + high ~ x + z", data, scale="z", dist="logistic"), want)
    assert_same_fit(
        cf.interval("low + high ~ x + z", data.assign(low=data.low - 1e-11), scale="z", dist="logistic"), want
    )


def test_intervals_with_no_exact_row(data, rng):
    bid = rng.choice([-1.0, 0.0, 1.0, 2.0], len(data))
    data = data.assign(low=np.where(data.latent > bid, bid, np.nan), high=np.where(data.latent > bid, np.inf, bid))
    fit, sign = cf.interval("low + high ~ x", data), np.where(data.latent > bid, 1, -1)
    assert_maximises(fit, lambda p: stats.norm.logcdf(sign * (p.Intercept + p.x * data.x - bid) / p.sigma))
    with refuses("scale is not identified"):
        cf.interval("low + high ~ x", data[bid == 1])
    with refuses("scale is not identified"):
        cf.interval("low + high ~ x", data.assign(low=np.floor(data.x), high=np.floor(data.x) + 1.001))
    with refuses("lies above"):
        cf.interval("high + low ~ x", data.assign(low=0.0, high=1.0))


def test_levels_answer_in_the_units_of_y(data):
    data["wage"] = np.expm1(data.y)
    fit = cf.tobit("log(wage + 1) ~ x", data)

    def mean(p):
        m = p.Intercept + p.x * data.x
        return np.mean(np.exp(m + p.sigma**2 / 2) * stats.norm.cdf(m / p.sigma + p.sigma) - stats.norm.cdf(m / p.sigma))

    assert_delta_method(fit, fit.means(levels=True), mean)
    assert_allclose(fit.predict(target="median", levels=True), np.expm1(fit.predict(target="median")), atol=1e-14)
    assert_allclose(
        cf.tobit("log10(1 + wage) ~ x", data).predict(levels=True, interval=0.9),
        fit.predict(levels=True, interval=0.9),
        rtol=1e-6,
    )
    with refuses("infinite"):
        cf.tobit("log1p(wage) ~ x", data, dist="t", df=9).predict(levels=True)
    with refuses("infinite"):
        cf.tobit("log1p(wage) ~ x", data.assign(wage=np.expm1(3 * data.y)), dist="logistic").means(levels=True)


def test_neglected_heterogeneity_harms_only_when_it_multiplies(rng):
    n = 100_000
    x, u, noise = rng.standard_normal((3, n))
    added = cf.tobit("y ~ x", {"x": x, "y": np.maximum(x + 0.75 * u + noise, 0)})
    # These are the true values, and 100,000 rows give standard errors of about 0.005.
    assert_allclose(added.params[["x", "sigma"]], [1, 1.25], atol=0.015)
    assert added.effects()["estimate"].item() == pytest.approx(stats.norm.cdf(x + 0.75 * u).mean(), abs=0.007)
    table = {"x": x, "y": np.exp(0.7 * u - 0.245) * np.maximum(x + noise, 0)}
    assert cf.tobit("y ~ x", table).params["x"] > 1.15
    assert cf.probit("I(y > 0) ~ x", table).params["x"] == pytest.approx(1, abs=0.02)
