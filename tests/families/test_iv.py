import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import cornerfit as cf
from cornerfit.errors import quietly
from tests.helpers import assert_delta_method, assert_maximises, assert_same_fit, jacobian, refuses, warns

ONE, TWO, BINARY = "y ~ x + [w ~ z1 + z2]", "y ~ x + [w + w2 ~ z1 + z2 + z3]", "y ~ x + [d ~ z1 + z2]"
FITS = {
    "ml": (ONE, {}),
    "control": (ONE, {"method": "control", "asf": "normal"}),
    "empirical": (ONE, {"method": "control", "asf": "empirical"}),
    "newey": (ONE, {"method": "newey"}),
    "probit": (BINARY, {}),
}
every_fit = pytest.mark.parametrize(("formula", "options"), FITS.values(), ids=FITS)
norm = stats.norm


def draw(rng, n=500):
    x, z1, z2, z3, v, v2, noise = rng.standard_normal((7, n))
    table = pd.DataFrame({"x": x, "z1": z1, "z2": z2, "z3": z3, "w": 0.3 * x + 0.6 * z1 + 0.5 * z2 + v})
    table = table.assign(w2=0.7 * z3 - 0.4 * z2 + 0.4 * v + v2, d=(table.w > 0) * 1)
    table["y"] = np.maximum(0.2 + 0.5 * x + 0.6 * table.w + 0.6 * v + 0.8 * noise, 0)
    return table.assign(group=rng.integers(0, 50, n), weight=rng.uniform(0.5, 2, n), copies=rng.integers(1, 4, n))


@pytest.fixture
def data(rng):
    return draw(rng)


def linear(params, data, prefix=""):
    return params[f"{prefix}Intercept"] + sum(params[prefix + c] * data[c] for c in data if prefix + c in params)


def tobit_rows(y, mean, sd, right=np.inf):
    inside = np.where(y >= right, norm.logsf(right, mean, sd), norm.logpdf(y, mean, sd))
    return np.where(y <= 0, norm.logcdf(0, mean, sd), inside)


def test_two_regressors_and_two_limits_maximise_the_joint_likelihood(data):
    arrays = {name: data[name].to_numpy() for name in ("y", "x", "w", "w2", "z1", "z2", "z3")}

    def loglik(p):
        p = p.to_dict()
        v = np.column_stack([arrays[name] - linear(p, arrays, f"first.{name}.") for name in ("w", "w2")])
        sd = np.array([p["sigma.w"], p["sigma.w2"]])
        omega = np.outer(sd, sd) * [[1, p["rho.w.w2"]], [p["rho.w.w2"], 1]]
        with_u = p["sigma"] * sd * [p["rho.w"], p["rho.w2"]]
        theta = np.linalg.solve(omega, with_u)
        density = -0.5 * np.sum(v @ np.linalg.inv(omega) * v, axis=1) - 0.5 * np.log(np.linalg.det(2 * np.pi * omega))
        rest = np.sqrt(p["sigma"] ** 2 - theta @ with_u)
        return density + tobit_rows(arrays["y"], linear(p, arrays) + v @ theta, rest, right=2)

    assert_maximises(cf.ivtobit(TWO, data, right=2), loglik)


def test_probit_first_stage_maximises_the_joint_likelihood(rng):
    data = draw(rng, 200)
    arrays = {name: data[name].to_numpy() for name in ("y", "x", "d", "z1", "z2")}
    nodes, weights = np.polynomial.legendre.leggauss(40)

    def loglik(p):
        p = p.to_dict()
        mean, push, y = linear(p, arrays), linear(p, arrays, "first.d."), np.minimum(arrays["y"], 2)

        def density(e):
            return norm.pdf(e) * norm.cdf((2 * arrays["d"] - 1) * (push + p["rho"] * e) / np.sqrt(1 - p["rho"] ** 2))

        e = (y - mean) / p["sigma"]
        tail = 4 * weights @ density(e + np.where(y == 0, -4, 4) * (nodes[:, None] + 1))
        return np.log(np.where((y == 0) | (y == 2), tail, density(e) / p["sigma"]))

    fit = cf.ivtobit(BINARY, data, right=2, small_sample=False)
    assert_maximises(fit, loglik)
    assert "probit" in str(fit.summary())
    rho, se = fit.params["rho"], fit.bse["rho"]
    assert fit.exogeneity_test().statistic == pytest.approx((np.arctanh(rho) * (1 - rho**2) / se) ** 2)
    recoded = cf.ivtobit(BINARY, data.assign(d=np.where(data.d, "yes", "no")), right=2)
    assert_allclose(recoded.effects()["estimate"], fit.effects()["estimate"], rtol=1e-6)
    assert cf.ivtobit(BINARY, data.assign(d=data.d + 1), right=2).llf == pytest.approx(fit.llf)


def test_one_sided_compliance(rng):
    """Nobody is treated without an offer, so the offer separates the probit and still identifies the effect."""
    offer, (x, v, noise) = rng.integers(0, 2, 4000), rng.standard_normal((3, 4000))
    d = offer * (0.3 + v > 0)
    table = pd.DataFrame({"y": np.maximum(x + d + 0.7 * v + 0.7 * noise, 0), "x": x, "d": d, "offer": offer})
    with warns("offer predicts"):
        fit = cf.ivtobit("y ~ x + [d ~ offer]", table)
    assert fit.nobs == 4000
    assert abs(fit.params["d"] - 1) < 3 * fit.bse["d"] < 0.25
    # 4,000 rows give a standard deviation to 0.011.
    assert fit.residuals("quantile").std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("vcov", ["oim", "robust"])
def test_methods_agree_when_just_identified(data, vcov):
    formula = "y ~ x + I(w**2) + w:x + [w + w2 ~ z1 + z3]"
    ml, control, newey = (
        cf.ivtobit(formula, data, method=m, vcov=vcov, small_sample=False) for m in ("ml", "control", "newey")
    )
    for other, rtol in ((control, 1e-5), (newey, 5e-3)):  # Newey's Ω is over n − k
        assert_allclose(other.params[:6], ml.params[:6], rtol=1e-6)
        assert_allclose(other.bse[:6], ml.bse[:6], rtol=rtol)
        alike = ml.refit(asf="normal") if other is newey else ml
        assert_allclose(other.effects()[["estimate", "se"]], alike.effects()[["estimate", "se"]], rtol=rtol)


@pytest.mark.parametrize("asf", ["normal", "empirical"])
def test_robust_errors_are_the_derivative_by_each_clusters_weight(data, asf):
    data = data.assign(group=data.group % 6, w=np.exp(data.w / 2))

    def answers(fit):
        return pd.concat([fit.tidy(), fit.effects(data=data.assign(weight=1.0))])

    def fitted(shift):
        table = data.assign(weight=data.weight * (1 + shift[data.group]))
        return cf.ivtobit(TWO, table, method="control", asf=asf, weights="weight", cluster="group", small_sample=False)

    with quietly():
        influence = jacobian(lambda shift: answers(fitted(shift))["estimate"].to_numpy(), np.zeros(6), 1e-3)
        errors = answers(fitted(np.zeros(6)))["se"]
    # The empirical law's grid moves between fits, which shifts its answers in the fifth digit.
    assert_allclose(errors, np.sqrt(np.square(influence).sum(axis=1) * 6 / 5), rtol=1e-6 if asf == "normal" else 1e-3)


def test_effects_come_from_the_structural_function(data):
    fit = cf.ivtobit(ONE + " + I(w**2)", data, asf="normal")

    def effect(p):
        index = linear(p, data) + p["I(w ** 2)"] * data.w**2
        return np.mean(norm.cdf(index / p["sigma"]) * (p["w"] + 2 * p["I(w ** 2)"] * data.w))

    assert_delta_method(fit, fit.effects(variables="w"), effect)
    assert list(fit.effects().index) == ["x", "w"]
    assert_allclose(fit.predict(data[["x", "w"]]), fit.predict())


def test_empirical_targets_average_over_every_residual(data):
    data = data.assign(w=np.exp(data.w / 2), y=np.expm1(data.y))
    fit = cf.ivtobit("log1p(y) ~ x + [w ~ z1 + z2]", data, method="control", asf="empirical", right=2)
    p, rows = fit.params, data.head(20)
    sd, shifts = p["sigma_e"], p["resid.w"] * (data.w - linear(p, data, "first.w.")).to_numpy()
    index = linear(p, rows).to_numpy()[:, None] + shifts

    def below(y):
        return norm.cdf(np.reshape(y, (-1, 1)), index, sd).mean(axis=1)

    inside, mean = below(2) - below(0), integrate.quad_vec(lambda y: 1 - below(y), 0, 2)[0]
    expected = {"mean": mean, "probability": inside, "conditional": (mean - 2 * (1 - below(2))) / inside}
    for target, values in expected.items():
        assert_allclose(fit.predict(rows, target), values, atol=1e-4)
        up, down = (fit.means(target, data=rows.assign(w=rows.w + h))["estimate"].item() for h in (1e-5, -1e-5))
        assert fit.effects(target, variables="w", data=rows)["estimate"].item() == pytest.approx((up - down) / 2e-5)
    in_levels = integrate.quad_vec(lambda y: np.exp(y) * (1 - below(y)), 0, 2)[0]
    assert_allclose(fit.predict(rows, levels=True), in_levels, rtol=2e-4)
    quantile = fit.predict(rows, quantile=0.7).to_numpy()
    assert_allclose(below(quantile)[(quantile > 0) & (quantile < 2)], 0.7, atol=1e-4)


@pytest.mark.parametrize("target", ["mean", "conditional", "median"])
def test_empirical_errors_are_near_the_normal_ones_when_that_law_holds(rng, target):
    data = draw(rng, 4000)
    normal, empirical = (cf.ivtobit(ONE, data, method="control", asf=asf) for asf in ("normal", "empirical"))
    # The empirical law of 4,000 residuals differs from the normal by O(1/√n), which is 1.6%.
    for ask in (lambda fit: fit.effects(target), lambda fit: fit.means(target, at={"w": 1.0, "x": 1.0})):
        assert_allclose(ask(empirical)[["estimate", "se"]], ask(normal)[["estimate", "se"]], rtol=0.04)


def test_first_stage_f(data):
    fit = cf.ivtobit(TWO, data, method="control")
    full = smf.ols("w ~ x + z1 + z2 + z3", data)
    assert fit.first_stages()["F"]["w"] == pytest.approx(full.fit().f_test("z1 = z2 = z3 = 0").fvalue)
    clustered = full.fit("pinv", "cluster", {"groups": data.group, "use_correction": False}).f_test("z1 = z2 = z3 = 0")
    usual = cf.ivtobit(TWO, data, method="control", cluster="group", small_sample=False)
    assert usual.first_stages()["F"]["w"] == pytest.approx(clustered.fvalue * 49 / 50)
    fitted = smf.ols("w2 ~ x + z1 + z2 + z3", data).fit().fittedvalues
    rest = data.assign(
        rest=data.w - smf.ols("w ~ x + fitted", data.assign(fitted=fitted)).fit().params.fitted * data.w2
    )
    conditional = smf.ols("rest ~ x + z1 + z2 + z3", rest).fit().f_test("z1 = z2 = z3 = 0").fvalue * 3 / 2
    assert fit.first_stages()["conditional F"]["w"] == pytest.approx(conditional)


def test_tests_of_the_instruments(data):
    fit = cf.ivtobit(ONE, data, cluster="group", small_sample=False)
    second = cf.tobit(
        "y ~ x + w + v",
        data.assign(v=smf.ols("w ~ x + z1 + z2", data).fit().resid),
        cluster="group",
        small_sample=False,
    )
    assert fit.exogeneity_test().statistic == pytest.approx(second.tvalues["v"] ** 2)
    # Without censoring these are the linear model's tests, which differ from Sargan's and the F test by O(1/n).
    free = data.assign(y=data.y + 0.2 * data.z2)
    fit = cf.ivtobit(ONE, free, left=None, right=None, small_sample=False)
    classical = smf.ols("I(y - 0.5 * w) ~ x + z1 + z2", free).fit().f_test("z1 = z2 = 0").fvalue * 2
    assert fit.anderson_rubin_test(0.5).statistic == pytest.approx(classical, rel=0.01)
    rest = free.assign(rest=free.y - fit.params["w"] * free.w)
    sargan = smf.ols("rest ~ x + z1 + z2", rest).fit().f_test("z1 = z2 = 0").fvalue * 2
    assert fit.overidentification_test().statistic == pytest.approx(sargan, rel=0.03)


@given(st.integers(0, 2**31), st.sampled_from([0.0, 0.1, 1.0]), st.sampled_from([None, "group"]))
def test_anderson_rubin_set_inverts_its_test(seed, strength, cluster):
    rng = np.random.default_rng(seed)
    data = draw(rng, 200)
    data[["z1", "z2"]] = strength * data[["z1", "z2"]] + rng.standard_normal((200, 2))
    with quietly():
        fit = cf.ivtobit(ONE, data, method="control", cluster=cluster)
    found = fit.anderson_rubin(0.1)
    for slope in np.tan(np.linspace(-1.57, 1.57, 41)):
        assert (slope in found) == (fit.anderson_rubin_test(slope).pvalue >= 0.1)
    for end in filter(np.isfinite, np.ravel(found.intervals)):
        assert fit.anderson_rubin_test(end).pvalue == pytest.approx(0.1)


@every_fit
def test_frequency_weights_repeat_rows(data, formula, options):
    weighted = cf.ivtobit(formula, data, freq_weights="copies", **options)
    repeated = cf.ivtobit(formula, data.loc[data.index.repeat(data.copies)], **options)
    for a, b in ((weighted, repeated), (weighted.with_vcov("robust"), repeated.with_vcov("robust"))):
        assert_same_fit(a, b)
        assert_allclose(a.effects()["se"], b.effects()["se"], rtol=1e-6)
        assert a.summary_notes() == b.summary_notes()


@every_fit
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_origins_and_order_change_nothing(data, formula, options, unit):
    moved = data.assign(y=data.y * unit, w=(data.w + 1e6) / unit, z1=data.z1 * unit, z2=data.z2 + 1e6, x=data.x - 1e6)
    fit, other = (cf.ivtobit(formula, table, **options) for table in (data, moved[::-1]))
    assert_allclose(other.effects()["z"], fit.effects()["z"], rtol=1e-5)
    assert_allclose(other.predict()[::-1] / unit, fit.predict(), rtol=1e-5)
    assert_allclose(other.diagnose().tests["statistic"], fit.diagnose().tests["statistic"], rtol=1e-4)
    if formula == ONE:
        assert_allclose(np.divide(other.anderson_rubin().intervals, unit**2), fit.anderson_rubin().intervals, rtol=1e-5)


@every_fit
def test_offset_and_bootstrap(data, formula, options):
    fit, shifted = cf.ivtobit(formula, data, **options), cf.ivtobit(formula, data, offset="x", **options)
    assert_allclose(fit.params - shifted.params, fit.params.index == "x", atol=1e-6)
    assert shifted.summary_notes() == fit.summary_notes()
    drawn = fit.with_vcov("bootstrap", reps=60)
    assert_allclose(drawn.effects()["se"], fit.with_vcov("robust").effects()["se"], rtol=0.3)  # 60 draws: ±9%


@every_fit
def test_the_fitted_law_is_that_given_the_first_stage(rng, formula, options):
    data = draw(rng, 5000)
    fit = cf.ivtobit(formula, data, **options)
    data = data.assign(y=fit.simulate(seed=1))
    again = cf.ivtobit(formula, data, **options)
    assert np.abs((again.params - fit.params) / fit.bse).max() < 4
    scores = again.residuals("quantile")
    assert stats.kstest(scores, "norm").pvalue > 0.01
    assert abs(np.corrcoef(scores, data.d)[0, 1]) < 0.04
    inside = data.y > 0
    assert_allclose(
        again.residuals("generalized")[inside], (data.y - again.predict(target="latent"))[inside], atol=1e-9
    )


@every_fit
def test_a_fit_without_its_rows_still_prints(data, formula, options, tmp_path):
    fit = cf.ivtobit(formula, data, cluster="group", **options)
    text = str(fit.summary())
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert str(loaded.summary()) == text
    assert "cluster-robust" in text
    assert_allclose(loaded.predict(data), fit.predict())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + [w + I(w**2) + w:x ~ z1 + z2]",
        "y ~ x + square + product + [w ~ z1 + z2]",
        "y ~ x + [square + w + product ~ z1 + z2]",
        "y ~ I(w**2) + x * [w ~ z1 + z2]",
        "y ~ . + [w ~ z1 + z2]",
    ],
)
def test_squares_and_products_share_one_first_stage(data, formula):
    typed = cf.ivtobit(ONE + " + I(w**2) + w:x", data)
    fit = cf.ivtobit(formula, data[["y", "x", "w", "z1", "z2"]].assign(square=data.w**2, product=data.w * data.x))
    assert fit.llf == pytest.approx(typed.llf)
    assert_allclose(fit.effects().loc[["x", "w"]], typed.effects(), rtol=1e-5, atol=1e-9)


def test_brackets_and_tildes_inside_names_and_calls(data):
    data = data.assign(**{"a [b] ~ c": data.w})
    fit = cf.ivtobit("y ~ x + I(x.isin([1, 2]) + x**2) + [`a [b] ~ c` ~ z1 + C(group % 2, levels=[0, 1])]", data)
    assert fit.llf == pytest.approx(cf.ivtobit("y ~ x + I(x**2) + [w ~ z1 + C(group % 2)]", data).llf)
    assert len(fit.refit(asf="normal").diagnose().tests) == 6


def test_a_separating_dummy_takes_its_rows_along(data):
    data["rare"] = ((data.y == 0) & (data.group < 5)) * 1
    with pytest.warns(cf.CornerfitWarning, match="rare"):
        fit = cf.ivtobit(ONE + " + rare", data)
    assert_same_fit(fit, cf.ivtobit(ONE, data[data.rare == 0]))


def test_warnings(data):
    with warns("Weak instruments.*anderson_rubin"):
        assert cf.ivtobit("y ~ x + [w ~ z3]", data).diagnose().verdict == "weak instruments"
    for options in ({"first": "linear"}, {"method": "control"}):
        with warns("inconsistent"):
            assert "inconsistent" in str(cf.ivtobit(BINARY, data, **options).summary())


def test_clusters_can_show_that_instruments_are_weak(data):
    shared = np.random.default_rng(3).standard_normal((2, 50))[:, data.group]
    fit = cf.ivtobit("y ~ x + [w ~ z]", data.assign(z=shared[0], w=0.5 * shared[0] + 2 * shared[1] + data.z1))
    with warns("Weak instruments"):
        assert "Weak instruments" in str(fit.with_vcov(cluster="group").summary())
    assert "Weak instruments" not in str(fit.summary())


def test_the_maximum_is_found_with_weak_instruments(rng):
    for _ in range(20):
        data = draw(rng, 300).assign(z1=rng.standard_normal(300), z2=rng.standard_normal(300))
        with quietly():
            fit = cf.ivtobit(ONE, data)
        # The endogenous model contains the exogenous one.
        assert fit.llf >= cf.tobit("y ~ x + w", data).llf + cf.ols("w ~ x + z1 + z2", data).llf


@every_fit
def test_many_blocks_and_a_rare_instrument(rng, formula, options):
    """Large enough to start from a subsample, which misses the rare dummy."""
    data = draw(rng, 5000).assign(copies=8)
    data["z2"] = data.index.isin(data.index[(data.y > 0) & (data.d == 0)][:1]) | data.index.isin([data.y.idxmax()])
    whole = cf.ivtobit(formula, data.loc[data.index.repeat(8)], **options)
    assert_same_fit(whole, cf.ivtobit(formula, data, freq_weights="copies", **options))


def test_verdicts(rng):
    data = draw(rng, 3000)
    assert cf.ivtobit(ONE, data).diagnose(0.001).verdict == "ivtobit"
    assert cf.ivtobit(ONE, data.assign(y=data.y * np.exp(0.3 * data.z1))).diagnose().verdict == "invalid instruments"
    v = rng.exponential(size=3000)
    skewed = data.assign(w=data.z1 + data.z2 + v).assign(y=lambda t: np.maximum(t.w - v / 2 + t.z3, 0))
    assert 'asf="empirical"' in cf.ivtobit(ONE, skewed, asf="normal").diagnose(0.001).next_call
    assert cf.ivtobit(ONE, skewed).diagnose(0.001).verdict == "ivtobit"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + w", {}, "in brackets"),
        ("y ~ [w ~ z1] + [w2 ~ z2]", {}, "one pair"),
        ("y ~ x + [w ~ ]", {}, "no instrument"),
        ("y ~ x + [w + w2 ~ z1]", {}, "not identified: w and w2"),
        ("y ~ x + [w ~ z1 + x]", {}, "instrument x repeats"),
        ("y ~ x + [w ~ z1 + I(3 * x - 1)]", {}, r"instrument I\(3 \* x - 1\) repeats"),
        ("y ~ x + [w ~ z1 + I(w**2)]", {}, "computed from an endogenous"),
        ("y ~ x + [w ~ z1 + y]", {}, "computed from the outcome"),
        ("y ~ x + [w ~ z1 + copy]", {}, "w is an exact combination"),
        ("y ~ x + [w + copy ~ z1 + z2]", {"method": "newey"}, "copy is an exact combination"),
        ("y ~ x + [w + w:w2 ~ z1 + z2]", {}, "whether w2 is endogenous"),
        ("y ~ x + z3 + [x:z3 ~ z1]", {}, "cannot all be exogenous"),
        ("y ~ x + [d + w2 ~ z1 + z3]", {"method": "control"}, "d is a 0/1 regressor among several"),
        ("I(y * d) ~ x + [d ~ z1]", {}, "endogenous d predicts censoring perfectly"),
        ("y ~ x + [poly(w, 2) ~ z1 + z2]", {}, "outside the brackets and w inside"),
        (ONE, {"first": "probit"}, "two values"),
        (ONE, {"first": "tobit"}, "pile up at a limit"),
        ("y ~ x + [C(group % 3) ~ z1 + z3]", {}, "exclude each other"),
        (BINARY, {"first": "probit", "method": "control"}, "needs method='ml'"),
        (ONE, {"asf": "empirical", "method": "newey"}, "method='control'"),
        (ONE, {"asf": "empirical", "vcov": "opg"}, "clashes with asf="),
        (BINARY, {"asf": "empirical"}, "probit first stage has none"),
        (ONE, {"method": "2sls"}, "not known"),
        (ONE, {"vcov": "eim"}, "no meaning"),
        (ONE, {"method": "control", "start": {"w": 1}}, "start="),
    ],
)
def test_refusals(data, formula, options, message):
    with refuses(message):
        cf.ivtobit(formula, data.assign(copy=2 * data.w + data.x), **options)


def test_refusals_after_the_fit(data):
    with refuses("just identified"):
        cf.ivtobit("y ~ x + [w ~ z1]", data).overidentification_test()
    for formula, reason in ((TWO, "single"), (BINARY, "probit"), (ONE + " + w:x", "one term")):
        with refuses(reason):
            cf.ivtobit(formula, data).anderson_rubin()
    with refuses("reps="):
        cf.ivtobit(BINARY, data).reset_test(reps=9)
    with refuses("z3 would have to enter the first stage"):
        cf.ivtobit(ONE, data).score_test("z3")
