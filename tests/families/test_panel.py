import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse, special, stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.families.multilevel.integration.quadrature import Quadrature
from cornerfit.families.panel.models import trimmed_lad
from tests import saved_cases
from tests.helpers import assert_delta_method, assert_maximises, assert_same_fit, jacobian, refuses, warns

FORMULA = "y ~ x + z"
VARIANTS = [{"model": model} for model in ("pooled", "random", "correlated", "dynamic", "fixed")]
VARIANTS += [{"model": "fixed", "loss": "lad"}, {"model": "pooled", "means": True}]
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))


def draw(rng, lengths=(4,) * 120, sigma_u=1.0, related=0.0, state=0.0):
    unit = np.repeat(np.arange(len(lengths)), lengths)
    wave = np.arange(len(unit)) - np.searchsorted(unit, unit)
    x, z, noise = rng.standard_normal((3, len(unit)))
    shared, effect = rng.standard_normal((2, len(lengths)))[:, unit]
    latent = 0.3 + x + shared - 0.5 * z + related * shared + sigma_u * effect + noise
    for row in np.flatnonzero(wave) if state else ():
        latent[row] += state * max(latent[row - 1], 0)
    columns = {"y": np.maximum(latent, 0), "x": x + shared, "z": z, "unit": unit, "year": 2001 + wave}
    return pd.DataFrame(columns | {"copies": 1 + unit % 3, "town": unit // 3, "female": unit % 2})


@pytest.fixture
def panel(rng):
    return draw(rng, rng.integers(1, 7, 120))


def fit_panel(data, formula=FORMULA, **options):
    return cf.panel_tobit(formula, data, **{"entity": "unit", "time": "year"} | options)


def index_of(params, data):
    return params["Intercept"] + sum(params[name] * data[name] for name in params.index[1:-2])


def joint_on_a_grid(params, data, right=np.inf, step=0.25):
    """log p(an entity's rows, its effect) on an even grid, which shares nothing with Gaussian rules."""
    v, y = np.arange(-8, 8, step), data.y.to_numpy()[:, None]
    z = (np.minimum(y, right) - index_of(params, data).to_numpy()[:, None] - params["sigma_u"] * v) / params["sigma_e"]
    rows = -(z**2) / 2 - np.log(np.sqrt(2 * np.pi) * params["sigma_e"])
    rows[y[:, 0] <= 0], rows[y[:, 0] >= right] = (
        special.log_ndtr(z[y[:, 0] <= 0]),
        special.log_ndtr(-z[y[:, 0] >= right]),
    )
    return v, np.add.reduceat(rows, np.unique(data.unit, return_index=True)[1]) + stats.norm.logpdf(v) + np.log(step)


def entity_logliks(data, **options):
    return lambda params: special.logsumexp(joint_on_a_grid(params, data, **options)[1], axis=1)


# Random effects


@pytest.mark.parametrize("right", [np.inf, 2.0])
def test_random_effects_maximise_the_integrated_likelihood(panel, right):
    data = panel[panel.unit < 50]
    assert_maximises(fit_panel(data, "y ~ x", right=right, vcov="oim"), entity_logliks(data, right=right))


def test_nodes_grow_for_wholly_censored_entities_with_large_effects(rng):
    data = draw(rng, [4] * 24, sigma_u=15.0)
    fit = fit_panel(data, "y ~ x", vcov="oim")
    assert (data.groupby("unit").y.max() == 0).sum() > 5
    assert fit.record.statistics["nodes"] > 50
    assert_maximises(fit, entity_logliks(data, step=0.025))


def test_a_sheer_cliff_does_not_slip_between_the_nodes(rng):
    """With next to no error, the intercept and sigma_u are those of a Tobit on one row for each entity."""
    data = draw(rng, sigma_u=1e5)
    fit, want = fit_panel(data, "y ~ 1", vcov="oim"), cf.tobit("y ~ 1", data.groupby("unit").first())
    # The two agree only in the limit of no error.
    assert_allclose(fit.params[:2] / want.bse.to_numpy(), want.params / want.bse, atol=0.01)
    assert_allclose(fit.bse[:2], want.bse, rtol=0.01)


def test_a_released_dynamic_fit_stays_conditional_in_refits():
    rows = saved_cases.table()
    fit = cf.load(saved_cases.SAVED / "1" / "panel-dynamic.json").with_data(rows)
    want = cf.panel_tobit(
        fit.specification.formula, rows, entity="person", time="year", model="dynamic", initial="conditional"
    )
    assert_allclose(fit.with_vcov("robust").params, want.params, atol=1e-5)
    assert_allclose(fit.specification.fit(rows).params, want.params, atol=1e-5)


def test_a_refit_for_a_score_test_keeps_to_the_nodes_asked_for(monkeypatch):
    fit, fewest, plain = (
        cf.panel_tobit("y ~ x", cf.datasets.jtrain().eval("y = hrsemp\nx = lemploy"), entity="fcode", nodes=40),
        set(),
        Quadrature.__init__,
    )
    data, layout = fit.rows_needed().dataset(fit.model), fit.parameters.layout
    monkeypatch.setattr(Quadrature, "__init__", lambda *given: (fewest.add(given[2].fewest), plain(*given))[1])
    found = fit.model.estimate(layout, fit.model.climb(data, layout, fit.parameters.values), None)
    assert_allclose(data.sum(lambda block: found.scores(block).matrix.sum(axis=1)), 0, atol=1e-5)
    assert fewest == {40}


@pytest.mark.parametrize("model", ["random", "dynamic"])
def test_more_nodes_than_there_are_get_the_most(rng, model):
    assert fit_panel(draw(rng, [4] * 40, state=0.3), "y ~ x", model=model, nodes=10_000).model.nodes == 576


def test_too_few_nodes_are_added_to():
    data = draw(np.random.default_rng(0), [10] * 100, sigma_u=4.0)
    for nodes in (4, 100):
        assert_same_fit(fit_panel(data, nodes=nodes), fit_panel(data), 1e-5)


def test_robust_errors_sum_scores_by_entity(panel):
    fit = fit_panel(panel, small_sample=False)
    logliks, bread = entity_logliks(panel), fit.cov_params().to_numpy()
    scores = jacobian(lambda at: logliks(pd.Series(at, fit.params.index)), fit.params, 0.01 * fit.bse)
    for errors, totals in (
        (fit.with_vcov("robust"), scores),
        (fit.with_vcov(cluster="town"), scores.reshape(40, 3, 5).sum(1)),
    ):
        factor = len(totals) / (len(totals) - 1)
        assert_allclose(errors.bse**2, np.diag(bread @ totals.T @ totals @ bread) * factor, rtol=1e-4)


def test_entity_effects_are_posterior_moments(panel):
    fit = fit_panel(panel.sample(frac=1, random_state=0))
    v, joint = joint_on_a_grid(fit.params, panel)
    shares, effects = special.softmax(joint, axis=1), v * fit.params["sigma_u"]
    found = fit.entity_effects()
    assert_allclose(found["estimate"], shares @ effects, atol=1e-6)
    assert_allclose(found["sd"] ** 2, shares @ effects**2 - (shares @ effects) ** 2, atol=1e-6)


def test_no_entity_effect_is_a_fit(rng):
    data = draw(rng, sigma_u=0.0)
    noise = rng.standard_normal(len(data))
    data["y"] = np.maximum(data.x + noise - pd.Series(noise).groupby(data.unit).transform("mean"), 0)
    fit, pooled = fit_panel(data, vcov="oim"), cf.tobit(FORMULA, data)
    assert fit.params["sigma_u"] == 0
    assert fit.llf == pytest.approx(pooled.llf, abs=1e-8)
    assert fit.pooling_test().pvalue == 1
    assert_allclose(fit.effects(), pooled.effects(), rtol=1e-5, atol=1e-12)
    for errors in (fit, fit.with_vcov("robust"), fit.with_vcov("bootstrap", reps=5)):
        assert np.isfinite(errors.bse).all()
        assert errors.conf_int().loc["sigma_u", "lower"] == 0
        assert "boundary" in str(errors.summary())


def test_the_pooling_test_halves_the_likelihood_ratios_pvalue(rng):
    data = draw(rng, sigma_u=0.4)
    fit, pooled = fit_panel(data), cf.tobit(FORMULA, data)
    ratio = 2 * (fit.llf - pooled.llf)
    for test in (fit.pooling_test(), cf.lr_test(pooled, fit)):
        assert (test.statistic, test.pvalue) == pytest.approx((ratio, stats.chi2.sf(ratio, 1) / 2), rel=1e-6)


def test_the_robust_pooling_test_is_one_sided(panel):
    assert fit_panel(panel, model="pooled").pooling_test().pvalue < 1e-3
    centred = panel.assign(y=panel.y - panel.groupby("unit").y.transform("mean"))
    assert fit_panel(centred, "y ~ 1", model="pooled", left=0).pooling_test().pvalue == 1
    with refuses("year varies within"):
        fit_panel(panel, model="pooled", weights="year").pooling_test()


def test_the_score_test_is_near_the_likelihood_ratio(panel):
    small, full = fit_panel(panel), fit_panel(panel, FORMULA + " + female")
    # They agree only as the number of entities grows.
    assert small.score_test("female").statistic == pytest.approx(cf.lr_test(small, full).statistic, rel=0.05, abs=0.01)


# Weights


@pytest.mark.parametrize("variant", VARIANTS[1:5])
def test_entity_weights_are_repeated_entities(panel, variant):
    repeated = pd.concat([panel[panel.copies > k].assign(unit=lambda d, k=k: d.unit + 1000 * k) for k in range(3)])
    want = fit_panel(repeated, **variant)
    assert_allclose(fit_panel(panel, weights="copies", **variant).params, want.params, atol=1e-5)
    if variant["model"] != "fixed":
        assert_same_fit(fit_panel(panel, freq_weights="copies", **variant), want.with_vcov("oim"), 1e-5)


# Constructed columns


def test_unit_means_cover_every_column_that_varies(rng):
    data = draw(rng).assign(kind=lambda d: rng.choice(["a", "b"], len(d)))
    formula = "y ~ x + I(x**2) + kind + female + C(year)"
    fit = fit_panel(data, formula, model="correlated")
    means = data.assign(a=data.x, b=data.x**2, c=1.0 * (data.kind == "b")).groupby("unit")[["a", "b", "c"]]
    by_hand = fit_panel(data.join(means.transform("mean")), formula + " + a + b + c")
    assert fit.unit_means == ["mean.x", "mean.I(x ** 2)", "mean.kind[T.b]"]
    assert_allclose(fit.params, by_hand.params, atol=1e-6)
    assert fit_panel(data, formula).mundlak_test().statistic == pytest.approx(by_hand.wald_test("a, b, c").statistic)


def test_effects_integrate_over_the_entity_and_hold_the_means_fixed(panel):
    fit = fit_panel(panel, model="correlated")
    data = panel.join(panel.groupby("unit")[["x", "z"]].transform("mean").add_prefix("mean."))

    def by_year(params):
        share = stats.norm.cdf(index_of(params, data) / np.hypot(params["sigma_u"], params["sigma_e"]))
        return (params["x"] * pd.Series(share)).groupby(data.year).mean().to_numpy()

    assert_delta_method(fit, fit.effects(variables="x", by="year"), by_year)
    assert list(fit.effects().index) == ["x", "z"]


def test_lags_follow_time_and_never_cross_a_gap(rng):
    data = draw(rng, [6] * 80).sample(frac=0.85, random_state=1).assign(kind=lambda d: np.where(d.z > 0, "a", "b"))
    known = data.set_index(["unit", "year"])

    def lag(name, k):
        return known[name].reindex(pd.MultiIndex.from_arrays([data.unit, data.year - k])).to_numpy()

    by_hand = data.assign(a=lag("y", 1), b=np.exp(lag("x", 2)), c=lag("kind", 1))
    want = cf.tobit("y ~ x + a + b + c", by_hand, cluster="unit")
    got = fit_panel(data, "y ~ x + lag(y) + lag(exp(x), k=2) + lag(kind)", model="pooled")
    assert_allclose([got.params, got.bse], [want.params, want.bse], rtol=1e-7)
    assert_allclose(got.predict(), want.predict(), rtol=1e-7)
    assert list(got.effects().index) == ["x", "lag(y)", "lag(x, 2)", "lag(kind)[b]"]


def test_the_dynamic_model_is_random_effects_on_the_first_unbroken_stretch(rng):
    data = draw(rng, [6] * 80, state=0.3)
    data = data[(data.unit >= 20) | (data.year != 2004)]
    groups = data.groupby("unit").y
    by_hand = data.assign(a=groups.shift(), b=groups.transform("first")).dropna().query("unit >= 20 or year < 2004")
    by_hand = by_hand.assign(c=by_hand.groupby("unit").x.transform("mean"))
    fit, want = (
        fit_panel(data.iloc[::-1], "y ~ x", model="dynamic", initial="conditional"),
        fit_panel(by_hand, "y ~ x + a + b + c"),
    )
    assert list(fit.params.index[2:5]) == ["lag.y", "initial.y", "mean.x"]
    assert_allclose([fit.params, fit.bse], [want.params, want.bse], rtol=1e-6)
    assert_allclose(fit.effects().loc["lag.y"], want.effects().loc["a"], rtol=1e-5)
    assert "40 rows left out: they follow a gap" in str(fit.summary())


@pytest.mark.parametrize(
    "time",
    [
        lambda wave: 1990 + 2 * wave,
        lambda wave: np.round(2001 + wave / 12, 3),
        lambda wave: pd.to_datetime((2003 + wave).astype(str)),
        lambda wave: pd.date_range("2003-12-31", periods=6, freq="ME")[wave],
        lambda wave: pd.date_range("2003-12-01", periods=6, freq="W")[wave],
        lambda wave: pd.period_range("2003Q3", periods=6, freq="Q")[wave],
        lambda wave: pd.period_range("2003", periods=6, freq="Y")[wave],
    ],
    ids=["biennial", "twelfths", "years", "month ends", "weeks", "quarters", "annual periods"],
)
def test_time_may_be_numbers_or_dates(panel, time):
    gappy = panel.sample(frac=0.9, random_state=0)
    want = fit_panel(gappy, "y ~ lag(x)", model="pooled")
    assert_same_fit(fit_panel(gappy.assign(year=time(gappy.year - 2001)), "y ~ lag(x)", model="pooled"), want)


def test_interview_dates_are_refused_with_the_step_that_they_imply(panel):
    dates = pd.to_datetime(panel.year.astype(str)) + pd.to_timedelta(panel.unit, unit="D")
    with refuses("One period is a step of 1 day in year"):
        fit_panel(panel.assign(year=dates), model="dynamic")


def test_a_lazy_frame_may_supply_a_column_twice(panel):
    lazy, formula = pytest.importorskip("polars").from_pandas(panel).lazy(), "y ~ lag(y) + x + year"
    assert_same_fit(fit_panel(lazy, formula, model="pooled"), fit_panel(panel, formula, model="pooled"))


def test_a_dynamic_fit_forecasts_the_next_period(rng):
    data = draw(rng, state=0.3)
    fit = fit_panel(data, "y ~ x", model="dynamic", initial="conditional")
    own = data[data.unit == 0]
    later = pd.concat([own, pd.DataFrame({"unit": [0], "year": [2005], "x": [0.7]}, ["next"])])
    columns = {"x": 0.7, "lag.y": own.y.iloc[-1], "initial.y": own.y.iloc[0], "mean.x": own.x.iloc[1:].mean()}
    assert fit.predict(later, "latent", groups=False)["next"] == pytest.approx(index_of(fit.params, columns))
    assert fit.predict(columns, "latent").item() == pytest.approx(index_of(fit.params, columns))


def with_first_on_a_grid(params, data):
    """log p(all of an entity's outcomes, its effect) in the joint dynamic model of y ~ x."""
    v, first, y = np.arange(-8, 8, 0.2), (data.year == 2001).to_numpy()[:, None], data.y.to_numpy()[:, None]
    mean = data.x.where(data.year > 2001).groupby(data.unit).transform("mean")
    later, own = (
        params[f"{p}Intercept"] + params[f"{p}x"] * data.x + params[f"{p}mean.x"] * mean for p in ("", "initial.")
    )
    later += params["lag.y"] * data.y.shift(fill_value=0) + params["first.x"] * data.x.groupby(data.unit).transform(
        "first"
    )
    scale = np.where(first, params["initial.sigma"], params["sigma_e"])
    index = np.where(
        first,
        own.to_numpy()[:, None] + params["initial.loading"] * v,
        later.to_numpy()[:, None] + params["sigma_u"] * v,
    )
    rows = np.where(y > 0, stats.norm.logpdf(y, index, scale), special.log_ndtr(-index / scale))
    return v, np.add.reduceat(rows, np.flatnonzero(first)) + stats.norm.logpdf(v) + np.log(0.2), mean


def test_the_joint_dynamic_model_gives_the_first_period_its_own_equation(rng):
    data = draw(rng, [3] * 60, state=0.3)
    fit = fit_panel(data.iloc[::-1], "y ~ x", model="dynamic", vcov="oim")
    assert fit.nobs == 120
    assert_maximises(fit, lambda params: special.logsumexp(with_first_on_a_grid(params, data)[1], axis=1))


def test_a_forecast_averages_over_what_the_history_says_of_the_effect(rng):
    data = draw(rng, [4] * 60, state=0.3)
    fit, last = fit_panel(data, "y ~ x", model="dynamic"), data[data.year == 2004]
    (v, joint, mean), params = with_first_on_a_grid(fit.params, data), fit.params
    index = params["Intercept"] + params["x"] * 0.5 + params["lag.y"] * last.y + params["mean.x"] * mean[last.index]
    index += params["first.x"] * data.x[data.year == 2001].to_numpy()
    given = special.ndtr((index.to_numpy()[:, None] + params["sigma_u"] * v) / params["sigma_e"])
    later = pd.concat([last.assign(year=2005, x=0.5, y=np.nan), data], ignore_index=True)
    found = fit.predict(later, "probability", interval=0.9)[:60]
    assert_allclose(found["estimate"], (special.softmax(joint, axis=1) * given).sum(axis=1), atol=1e-6)
    assert (found["lower"] < found["estimate"]).all()
    upper = fit.predict(later, "latent", prediction_interval=0.8)["upper"][:60].to_numpy()
    below = special.ndtr(((upper - index.to_numpy())[:, None] - params["sigma_u"] * v) / params["sigma_e"])
    assert_allclose((special.softmax(joint, axis=1) * below).sum(axis=1), 0.9, atol=1e-6)


def test_a_short_panel_that_began_long_before_gives_the_lags_coefficient(rng):
    effect, x, y, kept = rng.standard_normal(6000), 0.0, 0.0, []
    for year in range(15):
        x = 0.4 * effect + 0.4 * x + rng.standard_normal(6000)
        y = np.maximum(x + 0.4 * y + effect + rng.standard_normal(6000), 0)
        kept.append(pd.DataFrame({"y": y, "x": x, "unit": np.arange(6000), "year": year}))
    fit = fit_panel(pd.concat(kept[-3:], ignore_index=True), "y ~ x", model="dynamic")
    assert abs(fit.params["lag.y"] - 0.4) < 3 * fit.bse["lag.y"] < 0.07


def test_the_first_equation_drops_what_does_not_vary_in_that_period(rng):
    data = draw(rng, state=0.3).assign(late=lambda d: (d.year > 2002) * d.female)
    fit = fit_panel(data, "y ~ x + late + C(year)", model="dynamic")
    own = [name.removeprefix("initial.") for name in fit.params.index if name.startswith("initial.")]
    assert own == ["Intercept", "x", "mean.x", "mean.late", "loading", "sigma"]


def test_first_outcomes_that_are_all_censored_leave_the_conditional_model(rng):
    data = draw(rng, state=0.3)
    with pytest.warns(cf.CornerfitWarning) as caught:
        fit = fit_panel(data.assign(y=data.y * (data.year > 2001)), model="dynamic")
    assert any("initial='conditional'" in str(warning.message) for warning in caught)
    assert fit.specification.options["initial"] == "conditional"


def test_serially_correlated_errors_are_not_called_state_dependence(rng):
    data, errors = draw(rng, [6] * 400), rng.standard_normal((400, 6))
    for period in range(1, 6):
        errors[:, period] = 0.7 * errors[:, period - 1] + 0.7 * errors[:, period]
    data["y"] = np.maximum(0.3 + data.x + (errors + rng.standard_normal((400, 1))).ravel(), 0)
    dynamic = fit_panel(data, model="dynamic")
    assert dynamic.pvalues["lag.y"] < 1e-3 and dynamic.serial_correlation_test().pvalue < 1e-3
    for fit in (dynamic, fit_panel(data)):
        found = fit.diagnose(alpha=0.01)
        assert found.verdict in ("random", "correlated") and "serially correlated" in repr(found)


def test_the_pooled_tests_share_one_pooled_fit(panel, monkeypatch):
    fit, refits = fit_panel(panel), []
    refit = type(fit).refit
    monkeypatch.setattr(type(fit), "refit", lambda *given, **named: refits.append(named) or refit(*given, **named))
    fit.heteroskedasticity_test(), fit.normality_test(), fit.probit_test()
    assert len(refits) == 1


def test_the_completeness_test_is_the_textbooks_regression(panel):
    fit = fit_panel(panel, model="pooled")
    residual = (panel.y - fit.predict(target="latent")) * (panel.y > 0)
    before = panel.assign(r=1.0 * (panel.y == 0), u=residual).groupby("unit")[["r", "u"]].shift()
    want = cf.tobit(FORMULA + " + r + u", panel.join(before)).wald_test("r, u")
    assert fit.completeness_test().statistic == pytest.approx(want.statistic)


@pytest.mark.parametrize("model", ["random", "dynamic"])
def test_simulated_outcomes_give_the_parameters_back(rng, model):
    data = draw(rng, [5] * 1500, state=0.4)
    fit = fit_panel(data, model=model)
    again = fit_panel(data.assign(y=fit.simulate(seed=1).fillna(data.y)), model=model)
    assert ((again.params - fit.params).abs() < 4 * fit.bse).all()


# Fixed effects


def pairs_of(data):
    first, second = np.array(
        [p for rows in data.groupby("unit").indices.values() for p in itertools.combinations(rows, 2)]
    ).T
    x, y = data[["x", "z"]].to_numpy(), data.y.to_numpy()
    return y[first], y[second], x[first] - x[second], data.unit.to_numpy()[first]


def trimmed_difference(y1, y2, d, right):
    low, high = np.maximum(0, -d), np.minimum(right, right - d)
    return (np.clip(y1 - d, low, high) - np.clip(y2, low, high)) * (np.abs(d) < right)


@pytest.mark.parametrize("right", [np.inf, 2.5])
def test_trimmed_least_squares_solves_honores_moments(panel, right):
    fit = fit_panel(panel, model="fixed", right=right, small_sample=False)
    y1, y2, dx, unit = pairs_of(panel.assign(y=panel.y.clip(upper=right)))

    def moments(slopes):
        return pd.DataFrame(dx * trimmed_difference(y1, y2, dx @ slopes, right)[:, None]).groupby(unit).sum().to_numpy()

    def loss(slopes):
        d = np.linspace(0, 1, 400)[:, None] * (dx @ slopes)
        return -integrate.trapezoid(trimmed_difference(y1, y2, d, right), d, axis=0).sum()

    slopes = fit.params.to_numpy()
    scores, bread = moments(slopes), np.linalg.inv(jacobian(lambda at: moments(at).sum(axis=0), slopes, 1e-7))
    assert_allclose(scores.sum(axis=0), 0, atol=1e-7)
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread * 120 / 119, rtol=1e-5)
    assert all(loss(slopes) < loss(slopes * stretch) for stretch in (0.5, 0.9, 1.1, 3, 30))


@pytest.mark.parametrize("few_pairs", [trimmed_lad.FEW_PAIRS, 40], ids=["all pairs", "near pairs"])
def test_trimmed_lad_reaches_the_linear_programmes_minimum(panel, monkeypatch, few_pairs):
    monkeypatch.setattr(trimmed_lad, "FEW_PAIRS", few_pairs)
    y1, y2, dx, _ = pairs_of(panel)
    eye = sparse.eye(len(dx))
    bounds = [(None, None)] * 2 + [(0, None)] * (2 * len(dx))
    best = optimize.linprog(
        np.r_[0, 0, y1 > 0, y2 > 0], A_eq=sparse.hstack([dx, eye, -eye]), b_eq=y1 - y2, bounds=bounds
    )
    assert_allclose(fit_panel(panel, model="fixed", loss="lad").params, best.x[:2], atol=1e-6)


def test_fixed_effects_name_what_they_cannot_identify(panel):
    with warns("constant within entities: female"):
        fit = fit_panel(panel, "y ~ x * female", model="fixed")
    assert list(fit.params.index) == ["x", "x:female"]
    assert list(fit.effects().index) == ["x"]
    calls = [fit.means, fit.residuals, fit.decompose, fit.entity_effects, lambda: fit.predict(target="mean")]
    for call in [*calls, lambda: fit.effects(kind="elasticity"), lambda: fit.effects(variables="female")]:
        with refuses("model='(random' or ')?correlated'"):
            call()


@pytest.mark.parametrize("options", [{"loss": "ls"}, {"loss": "lad"}, {"right": 6}], ids=str)
def test_fixed_effects_leave_out_what_predicts_censoring_within_entities(panel, options):
    away = (panel.y == 0) & (panel.z > 0.5) & (panel.y.between(0, 6, "neither").groupby(panel.unit).transform("any"))
    data = panel.assign(home=panel.female + 1.0 - away)
    with warns(f"home can predict censoring perfectly in {away.sum()} rows. Left out: those rows and home"):
        fit = fit_panel(data, "y ~ x + home + z", model="fixed", **options)
    assert_same_fit(fit, fit_panel(panel[~away], model="fixed", **options))


@pytest.mark.parametrize("loss", ["ls", "lad"])
def test_fixed_effects_hold_no_array_of_all_pairs(rng, loss):
    data = pa.table(draw(rng, [100] * 400))  # under pandas 2.2 a fit would copy a frame of this size
    fit_panel(data[:4_000], model="fixed", loss=loss, small_sample=False)  # so that imports are not counted
    tracemalloc.start()
    fit = fit_panel(data, model="fixed", loss=loss, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 4950
    assert abs(fit.params["x"] - 1) < 4 * fit.bse["x"]


# All models


@each_variant
@settings(max_examples=4)
@given(st.integers(0, 2**32), st.sampled_from([1e-9, 1e9]), st.sampled_from([1e-9, 1e9]))
def test_units_origin_reflection_and_order_change_nothing(variant, seed, y_unit, x_unit):
    data = draw(np.random.default_rng(seed), [4] * 60)
    moved = data.assign(y=(5 - data.y) * y_unit, x=(data.x + 1e4) * x_unit, unit="id" + data.unit.astype(str))
    fit, other = (
        fit_panel(data, **variant),
        fit_panel(moved.sample(frac=1, random_state=0), right=5 * y_unit, **variant),
    )
    assert -other.params["x"] * x_unit / y_unit == pytest.approx(fit.params["x"], rel=1e-5)
    assert other.bse["x"] * x_unit / y_unit == pytest.approx(fit.bse["x"], rel=1e-4)


@each_variant
def test_an_offset_and_limits_by_row_move_with_the_outcome(panel, variant):
    fit = fit_panel(panel, **variant)
    assert fit_panel(panel.assign(o=2 * panel.x), offset="o", **variant).params["x"] == pytest.approx(
        fit.params["x"] - 2
    )
    if variant["model"] != "dynamic":
        moved = fit_panel(panel.assign(y=panel.y + panel.z, floor=panel.z), left="floor", **variant)
        assert moved.params["z"] == pytest.approx(fit.params["z"] + 1, abs=1e-6)


@each_variant
def test_a_fit_without_its_rows_answers_about_new_data(panel, variant, tmp_path):
    data = panel.assign(y=panel.y.mask(panel.index % 17 == 0), unit=panel.unit.astype(str).mask(panel.index % 50 == 1))
    data = data.sample(frac=1, random_state=0)
    fit = fit_panel(data, **variant)
    own, summary = fit.predict().dropna(), str(fit.summary())
    fit.save(tmp_path / "fit.json")
    bare = cf.load(tmp_path / "fit.json")
    assert len(own) == fit.nobs
    assert_allclose(bare.predict(data)[own.index], own, equal_nan=False)
    assert str(bare.summary()) == summary


@pytest.mark.parametrize("model", ["dynamic", "fixed"])
def test_many_blocks_give_the_fit_of_one(rng, model):
    data = draw(rng, [4] * 300)
    stacked = pd.concat([data.assign(unit=data.unit + 300 * k) for k in range(90)]).sample(frac=1, random_state=0)
    assert_allclose(fit_panel(stacked, model=model).params, fit_panel(data, model=model).params, atol=1e-5)


@pytest.mark.parametrize("variant", [VARIANTS[1], VARIANTS[4]])
def test_the_bootstrap_draws_entities(panel, variant):
    fit = fit_panel(panel, vcov="bootstrap", reps=60, **variant)
    assert "bootstrap of unit (120 clusters)" in fit.vcov_description
    # 60 draws give an error to 9%.
    assert_allclose(fit.bse, fit.with_vcov("robust").bse, rtol=0.3)


@pytest.mark.parametrize(
    ("verdict", "design"),
    [("pooled", {"sigma_u": 0}), ("random", {}), ("correlated", {"related": 1}), ("dynamic", {"state": 0.4})],
)
def test_diagnose_names_the_model_and_its_call_runs(rng, verdict, design):
    data = draw(rng, [4] * 400, **design)
    found = fit_panel(data).diagnose(alpha=0.01)
    assert found.verdict == verdict
    assert (found.next_call is None) == (verdict == "random")
    assert found.next_call is None or eval(found.next_call, {"cf": cf, "data": data}).variant == verdict


def test_diagnose_sends_a_lagged_outcome_with_effects_to_the_dynamic_model(rng):
    found = fit_panel(draw(rng, [5] * 300), "y ~ x + lag(y)", model="pooled", means=True).diagnose()
    assert found.next_call == 'cf.panel_tobit("y ~ x", data, entity="unit", time="year", model="dynamic")'


def test_the_subcommand(capsys):
    main(["panel_tobit", "jtrain", "hrsemp ~ grant", "--entity", "fcode", "--model", "correlated", "--format", "json"])
    assert "mean.grant" in json.loads(capsys.readouterr().out)["params"]


@pytest.mark.parametrize(
    ("formula", "options", "pattern"),
    [
        (FORMULA, {"entity": None}, "needs entity="),
        (FORMULA, {"entity": "unt"}, "Did you mean 'unit'"),
        (FORMULA, {"time": "yaer"}, "Did you mean 'year'"),
        (FORMULA, {"model": "mixed"}, "'correlated'"),
        (FORMULA, {"loss": "lad"}, "belongs to model='fixed'"),
        (FORMULA, {"means": True}, "belongs to model='pooled'"),
        (FORMULA, {"model": "fixed", "nodes": 12}, "no meaning"),
        (FORMULA, {"model": "fixed", "vcov": "oim"}, "no meaning"),
        (FORMULA, {"model": "fixed", "loss": "lad", "right": 2}, "two limits"),
        (FORMULA, {"model": "dynamic", "time": None}, "needs time="),
        (FORMULA, {"model": "dynamic", "time": "x"}, "not whole periods apart"),
        (FORMULA, {"model": "dynamic", "time": "season"}, "holds text such as"),
        (FORMULA, {"model": "dynamic", "time": "female"}, r"\(unit = \d+, female = \d\) is repeated"),
        (FORMULA, {"weights": "year"}, "weights='year' varies within unit = "),
        (FORMULA, {"model": "fixed", "freq_weights": "copies"}, "copies of whole entities"),
        (FORMULA, {"cluster": "year"}, "within one cluster"),
        (FORMULA, {"entity": "x"}, "single row"),
        ("level ~ x", {"right": None}, "outcome is constant"),
        ("y ~ female", {"model": "correlated"}, "no unit mean"),
        ("y ~ female", {"model": "fixed"}, "No regressor varies"),
        ("y ~ I((y > 0) | (x < 0))", {"model": "fixed"}, "predict censoring perfectly"),
        ("y ~ lag(y)", {}, "model='dynamic'"),
        ("y ~ lag(y)", {"model": "dynamic"}, "adds the lagged outcome itself"),
        ("y ~ lag(x)", {"time": None}, "with entity= and time="),
        ("y ~ lag(xx)", {}, "no column 'xx'"),
        ("y ~ lag(x, 0)", {}, "whole k"),
        ("y ~ lag(x, 9)", {}, "No rows are left"),
        ("y ~ lag(open('x'))", {}, "cannot use open"),
    ],
)
def test_refusals(panel, formula, options, pattern):
    with refuses(pattern):
        fit_panel(panel.assign(season="spring", level=panel.groupby("unit").y.transform("first")), formula, **options)


def test_other_estimators_refuse_lags(panel):
    with refuses("cf.panel_tobit with entity= and time="):
        cf.tobit("y ~ lag(x)", panel)


def test_entities_at_the_limit_throughout_lend_no_degrees_of_freedom(panel):
    silent = panel.assign(unit=panel.unit + 1000, y=0.0)
    fit, padded = (fit_panel(data, model="fixed") for data in (panel, pd.concat([panel, silent])))
    assert_allclose(padded.bse, fit.bse, rtol=1e-8)
    assert_allclose(padded.conf_int(), fit.conf_int(), rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda data: fit_panel(data, model="correlated"),
        lambda data: fit_panel(data, model="dynamic"),
        lambda data: fit_panel(data, model="dynamic", initial="conditional"),
        lambda data: cf.tobit("y ~ x + z + (1 | unit)", data, means="unit"),
    ],
    ids=["correlated", "joint", "conditional", "multilevel"],
)
def test_an_entity_keeps_its_effect_whichever_of_its_rows_are_asked_about(rng, make):
    data = draw(rng, related=1.0, state=0.3)
    fit = make(data)
    some = data[data.year >= (2003 if "lag.y" in fit.params else 2004)].astype({"unit": str}).iloc[::-1]
    last = some.index[some.year == 2004]
    own = fit.predict(groups=True, interval=0.9).loc[last]
    assert_allclose(fit.predict(some, groups=True, interval=0.9).loc[last], own, rtol=1e-6)
    asked = {"variables": "x", "subset": "year == 2004", "groups": True}
    assert_allclose(fit.effects(data=some, **asked), fit.effects(**asked), rtol=1e-6)
    new = data.assign(unit=(data.unit + 1000).where(data.unit > 0))
    assert_allclose(fit.predict(new, groups=True), fit.predict(new), rtol=1e-9)
