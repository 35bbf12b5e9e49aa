"""Truncated, hurdle, selection and exponential models: against likelihoods and targets written apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import cornerfit as cf
from tests.helpers import assert_delta_method, assert_maximises, assert_same_fit, jacobian
from tests.two_part_data import CALLS, draw, fitted, index

DATA = draw(np.random.default_rng(4))
norm = stats.norm
NODES, WEIGHTS = np.polynomial.legendre.leggauss(120)


class Written:
    """A model's law as textbooks give it, with every integral done by quadrature."""

    def __init__(self, name, params, data):
        self.estimator, self.outcome, self.options = CALLS[name]
        self.params, self.m = params, index(params, data)
        self.g = index(params, data, "select.") if "select.Intercept" in params else np.inf
        self.s = np.exp(index(params, data, "scale.")) if "scale.z" in params else params.get("sigma")

    def density(self, y):
        """Of y > 0, or of a selected outcome."""
        m, s, options = self.m, self.s, self.options
        if self.estimator in ("double_hurdle", "heckman"):
            rho, logged = self.params.get("rho", 0.0), options.get("log")
            e = ((np.log(y) if logged else y) - m) / s
            return norm.pdf(e) / s * special.ndtr((self.g + rho * e) / np.sqrt(1 - rho**2)) / (y if logged else 1)
        share = special.expit(self.g) if "link" in options else special.ndtr(self.g)
        if options.get("amount") == "gamma":
            shape = self.params["shape"] if s is None else s**-2
            return share * stats.gamma.pdf(y, shape, scale=np.exp(m) / shape)
        if self.outcome == "y":
            return share * stats.lognorm.pdf(y, s, scale=np.exp(m))
        return share * norm.pdf(y, m, s) / (norm.cdf(options.get("right", np.inf), m, s) - norm.cdf(0, m, s))

    def integral(self, power=0, low=0.0):
        high = self.options.get("right", 25.0)
        y = low + (high - low) * ((NODES[:, None] + 1) / 2) ** 2
        return WEIGHTS @ (y**power * self.density(y) * (high - low) * (NODES[:, None] + 1) / 2)

    def loglik(self, data):
        y = data[self.outcome].to_numpy()
        seen = ~np.isnan(y) if self.outcome == "wage" else y > 0
        if self.estimator == "double_hurdle":
            out = 1 - self.integral()
        else:
            out = special.expit(-self.g) if "link" in self.options else special.ndtr(-self.g)
        return np.log(np.where(seen, self.density(np.where(seen, y, 1.0)), out))


LAWS = [name for name in CALLS if not any(word in name for word in ("smeared", "two-step", "poisson", "nls"))]
FITS = {}


def fit_of(name):
    if name not in FITS:
        FITS[name] = fitted(name, DATA)
    return FITS[name]


def rows_of(name, data=DATA):
    options = CALLS[name][2]
    return data.query(f"0 < double < {options.get('right', 99)}") if name.startswith("truncated") else data


@pytest.mark.parametrize("name", LAWS)
def test_the_likelihood_is_maximised(name):
    rows = rows_of(name, DATA[:250])
    fit = fitted(name, rows, vcov="oim")
    assert_maximises(fit, lambda params: Written(name, params, rows).loglik(rows), tolerance=3e-4)


@pytest.mark.parametrize("name", [name for name in LAWS if name != "heckman"])
def test_means_effects_and_their_parts(name):
    fit, rows = fit_of(name), rows_of(name)[:6]

    def parts(params):
        def moments(shift):
            law = Written(name, params, rows.assign(x=rows.x + shift[0]))
            return np.array([law.integral(), law.integral(1) / law.integral()])

        (share, amount), slopes = moments([0.0]), jacobian(moments, [0.0], 1e-2)[..., 0]
        return np.array([np.mean(slopes[0] * amount), np.mean(share * slopes[1])])

    assert_delta_method(fit, fit.means(data=rows), lambda params: Written(name, params, rows).integral(1).mean())
    assert_delta_method(fit, fit.effects(variables="x", data=rows), lambda params: parts(params).sum())
    if not name.startswith("truncated"):
        assert_delta_method(fit, fit.decompose("x", data=rows).iloc[:2], parts)


@pytest.mark.parametrize("name", [name for name in LAWS if name != "heckman"])
def test_quantiles_invert_the_law_and_have_exact_derivatives(name):
    fit, rows = fit_of(name), rows_of(name)[:40]
    law, quantile = Written(name, fit.params, rows), fit.predict(rows, quantile=0.6).to_numpy()
    assert_allclose(law.integral(low=quantile), np.minimum(law.integral(), 0.4), rtol=1e-7)
    rows = rows[law.integral() > 0.5]

    def averaged(values, **at):
        parameters = type(fit.parameters)(fit.parameters.layout, values, fit.parameters.listed, fit.parameters.names)
        moved = type(fit)(**{**{f: getattr(fit, f) for f in fit.__dataclass_fields__}, "parameters": parameters})
        return moved.predict(rows.assign(**at), quantile=0.6).mean()

    def slope(values):
        return (averaged(values, x=rows.x + 1e-4) - averaged(values, x=rows.x - 1e-4)) / 2e-4

    values, effect = fit.parameters.values, fit.effects(variables="x", quantile=0.6, data=rows).iloc[0]
    gradient = [(slope(values + step) - slope(values - step)) / 2e-4 for step in 1e-4 * np.eye(len(values))]
    assert effect["estimate"] == pytest.approx(slope(values), rel=1e-6)
    assert effect["se"] == pytest.approx(fit.covariance.errors(np.array([gradient]))[0], rel=1e-4)


@pytest.mark.parametrize("name", LAWS)
def test_simulated_outcomes_have_normal_quantile_residuals(name):
    fit, rows = fit_of(name), DATA.loc[np.tile(DATA.index, 8)].reset_index(drop=True)
    drawn = fit.simulate(1, rows)
    rows = rows.assign(**{CALLS[name][1]: drawn}, works=drawn.notna() * 1)
    assert stats.kstest(fit.residuals("quantile", rows).dropna(), "norm").pvalue > 0.001
    for kind in ("response", "generalized"):
        assert abs(stats.ttest_1samp(fit.residuals(kind, rows).dropna(), 0).statistic) < 3.5


def stacked_sandwich(moments, at):
    """Robust errors of the estimator that sets the mean of `moments(params)`, (moments × rows), to zero."""
    rows = moments(at)
    assert_allclose(rows.mean(axis=1), 0, atol=1e-9)
    influence = np.linalg.solve(jacobian(lambda values: moments(values).sum(axis=1), at, 1e-4), rows)
    return influence @ influence.T * rows.shape[1] / (rows.shape[1] - 1)


def design(data, *names):
    return np.vstack([np.ones(len(data)), *(data[name] for name in names)])


def test_smearing_is_the_mean_of_the_residuals_exponentials():
    fit, on = fit_of("smeared").refit(small_sample=False), DATA[DATA.y > 0]
    x, names = design(on, "x", "d"), ["Intercept", "x", "d", "smearing"]

    def moments(values):
        residual = np.log(on.y.to_numpy()) - values[:3] @ x
        return np.vstack([x * residual, np.exp(residual) - values[3]])

    covariance = stacked_sandwich(moments, fit.params[names].to_numpy()) * (1 - 1 / len(on)) / (1 - 1 / len(DATA))
    assert_allclose(fit.cov_params().loc[names, names], covariance, rtol=1e-6)
    assert_delta_method(
        fit,
        fit.means(),
        lambda p: np.mean(norm.cdf(index(p, DATA, "select.")) * np.exp(index(p, DATA)) * p["smearing"]),
    )
    assert (fit.llf, fit.bic) == pytest.approx((fit_of("lognormal").llf, fit_of("lognormal").bic))


def test_two_step_errors_and_the_logged_mean_agree_with_the_stacked_moments():
    data = draw(np.random.default_rng(2), 20_000)
    fit, seen = fitted("type II, two-step", data), data.works.to_numpy()
    x, z, logged = design(data, "x", "d"), design(data, "x", "z"), np.log(data.y.where(seen == 1, 1).to_numpy())

    def moments(values):
        g, sign = values[4:7] @ z, 2 * seen - 1
        mills = sign * norm.pdf(g) / special.ndtr(sign * g)
        w = np.vstack([x, mills])
        residual = logged - values[:4] @ w
        spread = residual**2 + values[3] ** 2 * mills * (mills + g) - np.exp(2 * values[7])
        return np.vstack([w * residual * seen, z * mills, spread * seen])

    def mean(values):
        return np.mean(np.exp(values[:3] @ x + np.exp(2 * values[7]) / 2) * special.ndtr(values[4:7] @ z + values[3]))

    values = fit.parameters.values[:8]  # rho follows from these
    covariance, gradient = stacked_sandwich(moments, values), jacobian(mean, values, 1e-4)
    # The bread takes expected derivatives and the default meat is the model's, so they agree only as n grows.
    for each in (fit, fit.with_vcov("robust")):
        assert_allclose(each.covariance.errors(np.eye(8, 9)), np.sqrt(np.diag(covariance)), rtol=0.03)
        assert_allclose(each.means().iloc[0, :2], [mean(values), np.sqrt(gradient @ covariance @ gradient)], rtol=0.02)


def test_selection_targets_and_levels():
    fit = fit_of("heckman")

    def conditional(p):
        g = index(p, DATA, "select.")
        return np.mean(index(p, DATA) + p["rho"] * p["sigma"] * norm.pdf(g) / norm.cdf(g))

    assert_delta_method(fit, fit.means("conditional"), conditional)
    assert_allclose(fit.effects()["estimate"], fit.params[["x", "d"]])
    logged = cf.heckman("log(y) ~ x + d", DATA, select="works ~ x + z", method="ml")
    assert_same_fit(logged, fit_of("type II"))
    assert_allclose(logged.predict(target="conditional", levels=True), fit_of("type II").predict(target="conditional"))


@pytest.mark.parametrize("name", CALLS)
def test_frequency_weights_are_repeated_rows(name):
    repeated = DATA.loc[DATA.index.repeat(DATA.copies)]
    got, want = fitted(name, DATA, freq_weights="copies"), fitted(name, repeated.sample(frac=1, random_state=0))
    assert_same_fit(got, want)
    assert_allclose(got.effects(), want.effects(), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("name", CALLS)
def test_shared_options_and_result_methods(name):
    fit = fit_of(name)
    shifted = fitted(name, DATA, offset="x")
    assert_allclose(shifted.params + (shifted.params.index == "x"), fit.params, atol=1e-6)
    assert_allclose(shifted.predict(interval=0.9), fit.predict(interval=0.9), rtol=1e-5)
    survey = fitted(name, DATA, weights="copies", cluster="village", strata="d")
    assert_allclose(survey.params, fitted(name, DATA, freq_weights="copies").params, atol=1e-6)
    assert fit.title in str(survey.summary())
    robust = fit.with_vcov("robust").bse
    assert_allclose(fit.with_vcov("bootstrap", reps=40).bse, robust, rtol=0.5)  # 40 draws give errors to 11%
    # These estimate the same information, and agree only as n grows. So do the score and Wald tests below.
    for kind in set(fit.model.covariances) & {"eim", "opg"}:
        assert_allclose(fit.with_vcov(kind).bse, fit.bse, rtol=0.35)
    if "two-step" not in name and name != "smeared":
        assert_same_fit(fitted(name, DATA, start=fit.params * 1.05), fit)
        wider = fitted(name, DATA, "x + d + spare")
        assert fit.score_test("spare").statistic == pytest.approx(wider.tvalues["spare"] ** 2, rel=0.25, abs=0.05)
        assert "RESET" in survey.diagnose().tests.index


@given(st.sampled_from(list(CALLS)), st.sampled_from([1e-9, 1e9]), st.sampled_from([1e-9, 1e9]), st.booleans())
def test_units_and_origins_change_nothing(name, y_unit, x_unit, far):
    _, outcome, options = CALLS[name]
    moved = DATA.assign(**{outcome: DATA[outcome] * y_unit}, x=(DATA.x + 1e6 * far) * x_unit)
    limit = {"right": options["right"] * y_unit} if "right" in options else {}
    got, want = (f.effects(variables="x").iloc[0, :2] for f in (fitted(name, moved, **limit), fit_of(name)))
    assert_allclose(got * x_unit / y_unit, want, rtol=1e-6)


@pytest.mark.parametrize("name", ["truncated", "lognormal", "cragg", "gamma", "double, correlated", "heckman"])
def test_an_outcome_far_from_zero(name):
    outcome = CALLS[name][1]
    far = fitted(name, DATA.assign(**{outcome: DATA[outcome] + 1e9}), **({} if name == "heckman" else {"left": 1e9}))
    assert_allclose(far.params[1:], fit_of(name).params[1:], atol=1e-5)
    assert_allclose(far.bse, fit_of(name).bse, rtol=1e-5)


@pytest.mark.parametrize("name", ["cragg", "gamma", "double", "type II", "nls"])
def test_a_long_table_started_from_a_subsample(name):
    long, few = DATA.loc[np.tile(DATA.index, 100)], fit_of(name)
    assert_allclose((fitted(name, long).params - few.params) / few.bse, 0, atol=1e-6)


@pytest.mark.parametrize("amount", ["gamma", "lognormal", "truncnormal"])
def test_a_variable_of_the_amount_alone_has_no_participation_part(amount):
    data = DATA.assign(high=(DATA.x > 0.3) * 1, spare=np.random.default_rng(0).standard_normal(len(DATA)))
    parts = cf.hurdle("y ~ spare + high", data, select="z", amount=amount).decompose(["spare", "high"])
    participation = parts.xs("participation", level="part")
    assert (participation.estimate == 0).all() and not (participation.pvalue < 1).any()
    assert_allclose(parts.xs("amount", level="part").estimate, parts.xs("total", level="part").estimate)
