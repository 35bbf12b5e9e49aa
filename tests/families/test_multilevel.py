"""Random terms, against likelihoods on even grids, which share nothing with Gaussian rules."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import cornerfit as cf
from benchmarks.studies import multilevel as study
from cornerfit.cli import main
from cornerfit.data.formula.parsing import parse_formula
from cornerfit.data.tables import large
from cornerfit.families.multilevel import integrated, search
from cornerfit.families.multilevel.integration import elimination
from tests.helpers import assert_delta_method, assert_same_fit, jacobian, refuses, warns

STEP = 0.4
V = np.arange(-6.4, 6.5, STEP)
PRIOR = stats.norm.logpdf(V) + np.log(STEP)
SLOPE, NESTED, CROSSED = "y ~ x + (1 + x | g)", "y ~ x + (1 | top/g)", "y ~ x + (1 | g) + (1 | rater)"


def draw(seed=1, groups=36, slope=0.6):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(2, 8, groups))
    x, noise = rng.standard_normal((2, len(g)))
    own, slopes, shared, raters = rng.standard_normal((4, groups))
    rater = rng.integers(0, 6, len(g))
    latent = 0.3 + x + 0.7 * own[g] + slope * slopes[g] * x + 0.6 * shared[g // 3] + 0.4 * raters[rater] + noise
    columns = {"y": np.maximum(latent, 0), "x": x, "g": g, "top": g // 3, "rater": rater, "female": g % 2}
    return pd.DataFrame(columns | {"w": 1 + g // 3 % 3, "wg": 1 + g % 2, "wr": 1 + np.arange(len(g)) % 2})


DATA = draw()
X, Y = (DATA[name].to_numpy()[:, None, None] for name in "xy")


def tobit_rows(index, sigma, y=Y):
    z = (y - index) / sigma
    return np.where(y > 0, -(z**2) / 2 - np.log(np.sqrt(2 * np.pi) * sigma), special.log_ndtr(z))


def by_group(rows):
    return np.add.reduceat(rows, np.unique(DATA.g, return_index=True)[1])


def correlated(first, second, corr, v=V):
    return first * v[:, None] + 0 * v, second * (corr * v[:, None] + np.sqrt(1 - corr**2) * v)


def slope_grid(params):
    """The effects on the grid, each row's index there, and log p(a group's rows, its effects)."""
    effects = correlated(*params[["sd.g.Intercept", "sd.g.x", "corr.g.Intercept.x"]])
    index = params["Intercept"] + effects[0] + (params["x"] + effects[1]) * X
    return effects, index, by_group(tobit_rows(index, params["sigma"])) + PRIOR[:, None] + PRIOR


def slope_logliks(params):
    return special.logsumexp(slope_grid(params)[2], axis=(1, 2))


def nested_logliks(params, rows=1.0, groups=1.0):
    effects = params["sd.top.Intercept"] * V[:, None] + params["sd.top:g.Intercept"] * V
    inner = by_group(rows * tobit_rows(params["Intercept"] + params["x"] * X + effects, params["sigma"]))
    inner = groups * special.logsumexp(inner + PRIOR, axis=2)
    return special.logsumexp(inner.reshape(-1, 3, len(V)).sum(axis=1) + PRIOR, axis=1)


def assert_maximum(fit, logliks, tolerance=1e-4):
    """The value and the score, and the curvature along one direction that mixes all parameters."""
    covariance, names = fit.cov_params().to_numpy(), fit.params.index

    def total(values):
        return np.sum(logliks(pd.Series(values, names)))

    at, root = fit.params.to_numpy(), np.linalg.cholesky(covariance)
    assert fit.llf == pytest.approx(total(at), abs=1e-5)
    assert_allclose(jacobian(total, at, 0.01 * fit.bse) @ root, 0, atol=tolerance)
    step = 0.01 * root @ np.ones(len(at)) / np.sqrt(len(at))
    assert (2 * total(at) - total(at + step) - total(at - step)) / 0.01**2 == pytest.approx(1, abs=10 * tolerance)


@pytest.fixture(scope="module")
def slope():
    return cf.tobit(SLOPE, DATA, vcov="oim", small_sample=False)


# The likelihood


def test_a_correlated_slope(slope):
    assert_maximum(slope, slope_logliks)


def test_nested_levels_are_found_from_the_data():
    fit = cf.tobit(NESTED, DATA.assign(g=DATA.g % 3), small_sample=False)
    assert_maximum(fit, nested_logliks)
    apart = cf.tobit("y ~ x + (1 | g) + (1 | top)", DATA, small_sample=False)
    assert_allclose(apart.params[["sd.top.Intercept", "sd.g.Intercept"]], fit.params.iloc[2:4], rtol=1e-6)


def test_a_hurdle_has_correlated_effects_in_its_parts():
    rng = np.random.default_rng(3)
    data = DATA.assign(
        y=np.where(DATA.y > 0, np.exp(rng.normal(0, 0.7, 36)[DATA.g] + DATA.x / 2 + rng.standard_normal(len(DATA))), 0)
    )
    fit, y = (
        cf.hurdle("y ~ x + (1 | g)", data, amount="lognormal", small_sample=False),
        data.y.to_numpy()[:, None, None],
    )

    def indices(params):
        own = correlated(*params[["sd.g.Intercept", "sd.g.select.Intercept", "corr.g.Intercept.select.Intercept"]])
        return [
            params[f"{part}Intercept"] + params[f"{part}x"] * X + u
            for part, u in zip(("", "select."), own, strict=True)
        ]

    def logliks(params):
        (amount, select), logged = indices(params), np.log(np.where(y > 0, y, 1))
        rows = special.log_ndtr(np.sign(y - 1e-99) * select) + (y > 0) * (
            stats.norm.logpdf(logged, amount, params["sigma"]) - logged
        )
        return special.logsumexp(by_group(rows) + PRIOR[:, None] + PRIOR, axis=(1, 2))

    def means(params):
        (amount, select), prior = indices(params), np.exp(PRIOR[:, None] + PRIOR)
        mean = (special.ndtr(select) * np.exp(amount + params["sigma"] ** 2 / 2) * prior).sum(axis=(1, 2))
        return np.array([mean.mean(), (mean / (special.ndtr(select) * prior).sum(axis=(1, 2))).mean()])

    assert_maximum(fit, logliks)
    assert_delta_method(fit, pd.concat([fit.means(check=False), fit.means("conditional", check=False)]), means)


@pytest.mark.parametrize("spread", [0, 0.4])
def test_crossed_effects_take_laplaces_approximation(spread):
    """It is taken at the best common shift of the six raters' effects."""
    data = DATA.assign(y=np.where(DATA.y > 0, DATA.y + spread * DATA.rater, 0))
    fit, design = cf.tobit(CROSSED, data, small_sample=False), np.hstack([np.eye(36)[DATA.g], np.eye(6)[DATA.rater]])
    y, x, raters = data.y.to_numpy(), data.x.to_numpy(), np.arange(42) >= 36

    def tilted(params, tilt):
        loads, sigma, v = design * np.repeat(params.iloc[2:4].to_numpy(), [36, 6]), params["sigma"], np.zeros(42)
        for _ in range(8):
            index = params["Intercept"] + params["x"] * x + loads @ v
            z = (y - index) / sigma
            mills = np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))
            curvature = np.eye(42) + (loads.T * np.where(y > 0, 1, mills * (z + mills))) @ loads / sigma**2
            v = v + np.linalg.solve(curvature, np.where(y > 0, z, -mills) @ loads / sigma - v + tilt * raters)
        return tobit_rows(index, sigma, y).sum() - v @ v / 2 - np.linalg.slogdet(curvature)[1] / 2

    assert (fit.params["sd.rater.Intercept"] > 0) == (spread > 0)
    assert_maximum(fit, lambda params: -optimize.minimize_scalar(lambda tilt: -tilted(params, tilt)).fun)
    assert "Laplace" in str(fit.summary())
    with refuses("variance_test on the larger fit"):
        cf.lr_test(cf.tobit("y ~ x + (1 | g)", data), fit)


def test_a_crossed_slope_without_censoring_is_the_normal_likelihood():
    data = DATA.assign(y=DATA.y + DATA.x * (DATA.g % 3) + DATA.rater / 2 + DATA.top % 2 * 2)
    fit = cf.tobit("y ~ x + (1 + x | g) + (1 | rater)", data, left=None, small_sample=False)
    z, (group, rater) = (
        np.column_stack([data.x**0, data.x]),
        (np.equal.outer(*[data[c].to_numpy()] * 2) for c in ("g", "rater")),
    )

    def normal(params):
        sd, corr = params[["sd.g.Intercept", "sd.g.x"]].to_numpy(), params["corr.g.Intercept.x"]
        effects = (
            z @ (np.outer(sd, sd) * [[1, corr], [corr, 1]]) @ z.T * group + params["sd.rater.Intercept"] ** 2 * rater
        )
        return z @ params.iloc[:2], effects, effects + params["sigma"] ** 2 * np.eye(len(z))

    assert_maximum(fit, lambda params: stats.multivariate_normal(*normal(params)[::2]).logpdf(data.y))
    mean, effects, whole = normal(fit.params)
    assert_allclose(fit.predict(groups=True), mean + effects @ np.linalg.solve(whole, data.y - mean), atol=1e-6)


def test_a_scale_equation_and_another_law():
    fit = cf.tobit("y ~ x + (1 | g)", DATA, scale="x", small_sample=False)
    other = cf.tobit("y ~ x + (1 | g)", DATA, dist="logistic", small_sample=False)

    def logliks(params, law, scale):
        index = params["Intercept"] + params["x"] * X + params["sd.g.Intercept"] * V
        rows = np.where(Y > 0, law.logpdf(Y, index, scale), law.logcdf(Y, index, scale))
        return special.logsumexp(by_group(rows) + PRIOR, axis=2)

    assert_maximum(fit, lambda p: logliks(p, stats.norm, np.exp(p["scale.Intercept"] + p["scale.x"] * X)))
    assert_maximum(other, lambda p: logliks(p, stats.logistic, p["sigma"]))


def test_weights_by_level_maximise_the_pseudo_likelihood():
    with warns("Only 12 clusters"):
        fit = cf.tobit(
            NESTED, DATA.assign(wr=DATA.wr * 7), weights="w", within_weights=["wg", "wr"], small_sample=False
        )
    rows = (DATA.wr / DATA.groupby("g").wr.transform("mean")).to_numpy()[:, None, None]
    own = DATA.groupby("g").first()
    groups, top = (own.wg / own.groupby("top").wg.transform("mean")).to_numpy()[:, None], own.w.to_numpy()[::3]

    def scores(values):
        return jacobian(
            lambda at: top * nested_logliks(pd.Series(at, fit.params.index), rows, groups), values, 0.01 * fit.bse
        )

    found, bread = (
        scores(fit.params),
        np.linalg.inv(jacobian(lambda at: scores(at).sum(axis=0), fit.params, 0.01 * fit.bse)),
    )
    assert_allclose(bread @ found.sum(axis=0) / fit.bse, 0, atol=1e-4)
    assert_allclose(fit.bse**2, np.diag(bread @ found.T @ found @ bread) * 12 / 11, rtol=1e-3)


def test_errors_are_robust_by_the_top_level(slope):
    scores = jacobian(lambda at: slope_logliks(pd.Series(at, slope.params.index)), slope.params, 0.01 * slope.bse)
    bread = slope.cov_params().to_numpy()
    assert_allclose(slope.with_vcov("robust").bse ** 2, np.diag(bread @ scores.T @ scores @ bread) * 36 / 35, rtol=1e-4)
    assert "clustered by top (12 clusters)" in cf.tobit(NESTED, DATA).vcov_description


def test_two_groups_cannot_claim_to_know_their_spread():
    """Their scores for it are alike, so the sandwich is near 0."""
    data = DATA.assign(y=DATA.y * (1 + DATA.female))
    fit = cf.tobit("y ~ x + (1 | female)", data)
    name = "sd.female.Intercept"
    size, error = fit.params[name], fit.with_vcov("oim").bse[name]
    assert fit.bse[name] < error / 5
    error = np.hypot(error, fit.bse[name]) / np.sqrt(2)
    assert_allclose(fit.conf_int().loc[name], [0, stats.t.ppf(0.975, 1) * error + (np.e - 1) * size], rtol=1e-6)
    assert fit.icc()["upper"].item() > 0.9


def test_a_spreads_upper_end_does_not_jump_where_its_lower_one_reaches_zero():
    fit = cf.tobit(NESTED, DATA)
    ends = np.array([fit.conf_int(alpha).loc["sd.top.Intercept"] for alpha in np.geomspace(0.9, 1e-6, 60)])
    assert ends[0, 0] > 0 == ends[-1, 0] and (np.diff(ends[:, 1]) > 0).all()


def test_frequencies_are_copies_of_top_groups():
    copies = pd.concat([DATA[DATA.w > k].assign(top=lambda d, k=k: d.top + 100 * k) for k in range(3)])
    assert_same_fit(cf.tobit(NESTED, DATA, freq_weights="w"), cf.tobit(NESTED, copies, vcov="oim"), 1e-5)


# Answers


def test_effects_include_what_a_random_slope_does_to_the_spread(slope):
    def effect(params):
        effects, index, _ = slope_grid(params)
        slopes = special.ndtr(index / params["sigma"]) * (params["x"] + effects[1])
        return (slopes * np.exp(PRIOR[:, None] + PRIOR)).sum(axis=(1, 2)).mean()

    assert_delta_method(slope, slope.effects(), effect)


def test_a_logits_probability_is_averaged_by_quadrature():
    fit = cf.logit("I(y > 0) ~ x + (1 | g)", DATA, small_sample=False)

    def effect(params):
        density = stats.logistic.pdf(params["Intercept"] + params["x"] * X + params["sd.g.Intercept"] * V)
        return params["x"] * (density @ np.exp(PRIOR)).mean()

    assert_delta_method(fit, fit.effects(), effect)
    assert fit.icc()["estimate"].item() == pytest.approx(1 / (1 + np.pi**2 / 3 / fit.params["sd.g.Intercept"] ** 2))


def test_group_effects_and_predictions_given_a_groups_rows(slope):
    effects, index, joint = slope_grid(slope.params)
    shares, found = special.softmax(joint, axis=(1, 2)), slope.group_effects()
    for name, effect in zip(("g.Intercept", "g.x"), effects, strict=True):
        mean, square = ((shares * effect**power).sum(axis=(1, 2)) for power in (1, 2))
        assert_allclose(found.loc[name, ["estimate", "sd"]].T, [mean, np.sqrt(square - mean**2)], atol=1e-5)
    want = (shares[DATA.g] * special.ndtr(index / slope.params["sigma"])).sum(axis=(1, 2))
    assert_allclose(slope.predict(target="probability", groups=True), want, atol=1e-5)
    new = DATA[["x", "g"]].iloc[::-7]
    assert_allclose(slope.predict(new, "probability", groups=True), want[::-7], atol=1e-5)
    assert_allclose(slope.predict(new.assign(g=-1), groups=True), slope.predict(new))
    ends = slope.predict(target="latent", groups=True, prediction_interval=0.8)
    below = special.ndtr((ends["upper"].to_numpy()[:, None, None] - index) / slope.params["sigma"])
    assert_allclose((shares[DATA.g] * below).sum(axis=(1, 2)), 0.9, atol=1e-5)
    ax = slope.plot("groups", "g.x", ax=Figure().subplots())
    assert_allclose(ax.lines[-1].get_ydata(), np.sort(found.loc["g.x", "estimate"]))


def assert_given_groups(fit, answer, moments, tolerance=1e-4):
    """`moments` gives the posterior means and covariance of the answer's rows at some parameters."""
    mean, unsure = moments(fit.params)
    slopes = jacobian(lambda at: moments(pd.Series(at, fit.params.index))[0], fit.params.to_numpy(), 0.01 * fit.bse)
    want = unsure + slopes @ fit.cov_params().to_numpy() @ slopes.T
    assert_allclose(answer["estimate"], mean, rtol=1e-5)
    assert_allclose(answer["se"], np.sqrt(want.diagonal()), rtol=tolerance)


def over_posterior(sums, shares):
    """From independent groups' sums, as (answers × groups × nodes…)."""
    sums, shares = sums.reshape(*sums.shape[:2], -1), shares.reshape(len(shares), -1)
    means = (sums * shares).sum(axis=2)
    return means.sum(axis=1), np.einsum("agk,bgk,gk->ab", sums, sums, shares) - means @ means.T


def tobit_mean(index, sigma):
    return index * special.ndtr(index / sigma) + sigma * stats.norm.pdf(index / sigma)


def test_effects_and_means_given_each_groups_rows(slope):
    def effects(params):
        (_, own), index, joint = slope_grid(params)
        rows = special.ndtr(index / params["sigma"]) * (params["x"] + own)
        sums = np.array([by_group(rows * (np.sign(X) == side)) / np.sum(np.sign(X) == side) for side in (-1, 1)])
        return over_posterior(sums, special.softmax(joint, axis=(1, 2)))

    def change(params):
        (first, own), _, joint = slope_grid(params)
        ends = [tobit_mean(params["Intercept"] + first + (params["x"] + own) * x, params["sigma"]) for x in (0, 2)]
        sums = by_group((ends[1] - ends[0]) * np.ones_like(X)) / len(X)
        return over_posterior(sums[None], special.softmax(joint, axis=(1, 2)))

    assert_given_groups(slope, slope.effects(by="side", data=DATA.assign(side=DATA.x > 0), groups=True), effects)
    assert_given_groups(slope, slope.effects(variables={"x": (0, 2)}, groups=True), change)
    assert_given_groups(slope, slope.means(at={"x": [0, 2]}, contrast=True, groups=True), change)
    assert_allclose(slope.means(by="g", groups=True)["estimate"], slope.predict(groups=True).groupby(DATA.g).mean())


def test_means_given_nested_groups_share_the_top_groups_error():
    def mean(params):
        index = params["Intercept"] + params["x"] * X
        index = index + params["sd.top.Intercept"] * V[:, None] + params["sd.top:g.Intercept"] * V
        inner = by_group(tobit_rows(index, params["sigma"])) + PRIOR
        shares, sums = special.softmax(inner, axis=2), by_group(tobit_mean(index, params["sigma"]) * weights)
        top = special.softmax(special.logsumexp(inner, axis=2).reshape(-1, 3, len(V)).sum(axis=1) + PRIOR, axis=1)
        given = (shares * sums).sum(axis=2)
        within = ((shares * sums**2).sum(axis=2) - given**2) * np.repeat(top, 3, axis=0)
        total, between = over_posterior(given.reshape(1, -1, 3, len(V)).sum(axis=2), top)
        return total, between + within.sum()

    weights = (DATA.w / DATA.w.sum()).to_numpy()[:, None, None]
    fit = cf.tobit(NESTED, DATA, weights="w")
    assert_given_groups(fit, fit.means(groups=True), mean)


def test_copies_of_a_group_have_effects_of_their_own():
    copies = pd.concat([DATA[DATA.w > k].assign(g=lambda d, k=k: d.g + 100 * k) for k in range(3)])
    got = cf.panel_tobit("y ~ x", DATA, entity="g", freq_weights="w").effects(groups=True)
    assert_allclose(got, cf.tobit("y ~ x + (1 | g)", copies, vcov="oim").effects(groups=True), rtol=1e-5)


def test_means_given_crossed_groups_are_hendersons():
    data = DATA.assign(y=DATA.y + 1 + DATA.rater / 3)
    fit, y = cf.tobit(CROSSED, data, left=None), data.y.to_numpy()
    averaging = np.eye(6)[DATA.rater].T / np.bincount(DATA.rater)[:, None]

    def means(params):
        loads = np.hstack([pd.get_dummies(DATA[name]) * params[f"sd.{name}.Intercept"] for name in ("g", "rater")])
        fixed, precision = params["Intercept"] + params["x"] * X.ravel(), params["sigma"] ** -2
        spread = loads @ np.linalg.solve(np.eye(42) + loads.T @ loads * precision, loads.T)
        return averaging @ (fixed + spread @ (y - fixed) * precision), averaging @ spread @ averaging.T

    assert_given_groups(fit, fit.means("latent", by="rater", groups=True), means)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": "mean"}, "in no group"),
        ({"population": True}, "other groups"),
        ({"quantile": 0.5}, "only predict"),
        ({"data": DATA.assign(g=DATA.g + 1)}, "has not seen"),
    ],
)
def test_what_cannot_be_given_the_groups(slope, options, cause):
    with refuses(cause):
        slope.means(groups=True, **options)
    with refuses("needs random effects"):
        cf.tobit("y ~ x", DATA).effects(groups=True)


def test_a_new_group_in_a_known_top_group_gets_its_effect():
    fit = cf.tobit(NESTED, DATA)
    found = fit.predict({"x": [0.0], "top": [4], "g": [999]}, "latent", groups=True).item()
    assert found == pytest.approx(fit.params["Intercept"] + fit.group_effects("top.Intercept")["estimate"][4], abs=1e-6)


@pytest.mark.parametrize("spelling", ["{}", "{:03}", "{}.0"])
def test_groups_are_found_whether_their_names_are_text_or_numbers(spelling):
    texts = DATA.assign(g=DATA.g.map(spelling.format))
    for call in (lambda data: cf.tobit(NESTED, data), lambda data: cf.panel_tobit("y ~ x", data, entity="g")):
        for fitted, asked in ((DATA, texts), (texts, DATA)):
            fit = call(fitted)
            assert_allclose(fit.predict(asked, groups=True), fit.predict(groups=True), atol=1e-9)


def test_known_and_new_names_may_be_mixed_but_not_ambiguous(slope):
    found = slope.predict({"x": [1.0, 1.0], "g": [3, "new"]}, groups=True)
    assert_allclose(found, slope.predict({"x": [1.0, 1.0], "g": [3, -1]}, groups=True))
    twins = cf.tobit("y ~ x + (1 | g)", DATA.assign(g=DATA.g.astype(str).replace("2", "01")))
    with refuses("several groups could be the 1"):
        twins.predict(DATA, groups=True)


def test_the_intraclass_correlation_moves_with_a_random_slope(slope):
    def share(params):
        first, second, corr = params[["sd.g.Intercept", "sd.g.x", "corr.g.Intercept.x"]]
        between = first**2 + 2 * corr * first * second * 2 + (second * 2) ** 2
        return between / (between + params["sigma"] ** 2)

    assert_delta_method(slope, slope.icc(at={"x": 2}), share)
    moved = cf.tobit(SLOPE, DATA.assign(x=DATA.x + 2000), vcov="oim", small_sample=False)
    assert_allclose(moved.icc(at={"x": 2000}), slope.icc(), rtol=1e-4)
    with refuses("one value for each variable with a random slope: x"):
        slope.icc(at={"female": 1})


def test_a_panel_has_the_correlation_and_the_plot_of_its_multilevel_twin():
    panel, twin = cf.panel_tobit("y ~ x", DATA, entity="g", nodes=768), cf.tobit("y ~ x + (1 | g)", DATA)
    assert_allclose(panel.icc(), twin.icc(), rtol=1e-5)
    drawn = panel.plot("groups", ax=Figure().subplots()).lines[-1].get_ydata()
    assert_allclose(drawn, np.sort(twin.group_effects()["estimate"]), atol=1e-6)


def test_the_intraclass_correlation_adds_the_levels_above():
    fit = cf.tobit(NESTED, DATA, small_sample=False)
    assert_delta_method(
        fit, fit.icc(), lambda params: np.cumsum(params.iloc[2:] ** 2)[:2] / np.sum(params.iloc[2:] ** 2)
    )


def test_variances_are_tested_on_their_boundary():
    plain, level, full = (cf.tobit(formula, DATA) for formula in ("y ~ x", "y ~ x + (1 | g)", SLOPE))
    ratio = 2 * (full.llf - level.llf)
    for test in (full.variance_test("g.x"), cf.lr_test(level, full)):
        assert (test.statistic, test.pvalue) == pytest.approx((ratio, stats.chi2.sf(ratio, [1, 2]).mean()), rel=1e-5)
    assert level.variance_test().pvalue == pytest.approx(stats.chi2.sf(2 * (level.llf - plain.llf), 1) / 2, rel=1e-5)
    nested = cf.tobit(NESTED, DATA)
    assert nested.variance_test("top.Intercept").statistic == pytest.approx(2 * (nested.llf - level.llf), abs=1e-5)


def test_simulated_outcomes_give_the_parameters_back():
    data = draw(groups=900)
    fit = cf.tobit(SLOPE, data)
    again = cf.tobit(SLOPE, data.assign(y=fit.simulate(seed=1)))
    assert ((again.params - fit.params).abs() < 4 * fit.bse).all()


# Boundaries


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", SLOPE, CROSSED])
def test_a_variance_of_zero_is_a_result(formula):
    """Each row has a twin in its group and with its rater, whose error is the opposite."""
    errors = np.random.default_rng(0).standard_normal(len(DATA))
    data = pd.concat([DATA.assign(y=np.maximum(DATA.x + 1 + sign * errors, 0)) for sign in (1, -1)], ignore_index=True)
    fit, pooled = cf.tobit(formula, data), cf.tobit("y ~ x", data)
    assert (fit.params.filter(like="sd.") == 0).all() and fit.llf == pytest.approx(pooled.llf, abs=1e-7)
    assert_allclose(fit.effects()["estimate"], pooled.effects()["estimate"], rtol=1e-5)
    assert fit.conf_int().loc["sd.g.Intercept", "lower"] == 0 < fit.bse["sd.g.Intercept"]
    assert fit.variance_test("g.Intercept").pvalue == 1 and "boundary of 0" in str(fit.summary())


def test_a_correlation_of_one_is_a_result():
    fits = (cf.tobit(SLOPE, DATA.assign(y=_shared_slope(seed))) for seed in range(20))
    fit = next(fit for fit in fits if fit.params["corr.g.Intercept.x"] == 1)
    assert "boundary of ±1" in str(fit.summary()) and np.isnan(fit.bse.iloc[4])
    assert np.isfinite(fit.effects()["se"]).all() and np.isfinite(fit.predict(groups=True, interval=0.9)).all(axis=None)


def _shared_slope(seed):
    rng = np.random.default_rng(seed)
    return np.maximum(
        0.5 + DATA.x + rng.standard_normal(36)[DATA.g] * (1 + DATA.x / 2) + rng.standard_normal(len(DATA)), 0
    )


@pytest.mark.parametrize("heavy", [1.0, 300.0])
def test_a_subsamples_information_leads_to_the_same_maximum(heavy, monkeypatch):
    """A few far rows make that information wrong."""
    data = draw(groups=9000, slope=0.0)
    data["z"] = np.random.default_rng(0).standard_normal(len(data)) * np.where(data.index % 9973, 1.0, heavy)
    want = cf.tobit("y ~ x + z + (1 | g)", data)
    monkeypatch.setattr(integrated, "_LONG", 0)
    got = cf.tobit("y ~ x + z + (1 | g)", data)
    assert_allclose((got.params - want.params) / want.bse, 0, atol=1e-4)
    assert_allclose(got.bse, want.bse, rtol=0.01)  # either takes its information up to 0.04 errors from the top


def test_few_heavily_censored_groups_reach_the_maximum():
    """The top is far from quadratic here, so the line search must turn some steps down."""
    rng = np.random.default_rng([5, 25])
    for further in ("slope", None):
        table = study.draw(rng, groups=30, balanced=False, censored=0.8, further=further)[0]
        fit, (x, y, d) = (
            cf.tobit("y ~ x + d + (1 + x | group)", table),
            table[["x", "y", "d"]].to_numpy().T[..., None, None],
        )
        constant, by_x, by_d, *spreads, sigma = fit.params
        v = np.arange(-7.5, 7.5, 0.15)  # some groups are long, and their posteriors narrow
        (own, slopes), prior = correlated(*spreads, v), stats.norm.logpdf(v) + np.log(0.15)
        rows = tobit_rows(constant + own + (by_x + slopes) * x + by_d * d, sigma, y)
        joint = np.add.reduceat(rows, np.unique(table.group, return_index=True)[1]) + prior[:, None] + prior
        assert fit.llf == pytest.approx(special.logsumexp(joint, axis=(1, 2)).sum(), abs=30 * 2e-8)  # for each group


# What must not matter


@pytest.mark.parametrize("formula", [CROSSED, "y ~ x + (1 + x | g) + (1 | rater)"])
def test_the_slabs_of_crossed_groups(formula, monkeypatch):
    data = DATA.sample(frac=1, random_state=0)
    want = cf.tobit(formula, data)
    effects, predictions = want.group_effects(), want.predict(groups=True)
    monkeypatch.setattr(elimination, "_SLAB_ROWS", 40)
    got = cf.tobit(formula, data, threads=2)
    assert_same_fit(got, want, 1e-5)
    assert_allclose(got.group_effects(), effects, atol=1e-6)
    assert_allclose(got.predict(groups=True), predictions, atol=1e-6)


def test_a_sandwich_from_the_last_pass_is_that_of_a_later_one():
    data = draw(groups=1500, slope=0.0)
    fit, later = (cf.tobit("y ~ x + (1 | g)", data, vcov=vcov) for vcov in ("robust", "oim"))
    assert_allclose(fit.bse, later.with_vcov("robust").bse, rtol=1e-10)


@pytest.mark.parametrize("formula", [SLOPE, NESTED, CROSSED])
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.sampled_from([1e-8, 1e8]))
def test_order_units_origin_and_names_change_nothing(formula, seed, unit):
    data = draw(seed)
    names = {name: "id" + (99 - data[name]).astype(str) for name in ("g", "top", "rater")}
    moved = data.assign(y=data.y * unit, x=(data.x + 2000) / unit, **names).sample(frac=1, random_state=0)
    fit, other = cf.tobit(formula, data), cf.tobit(formula, moved)
    assert other.llf + (data.y > 0).sum() * np.log(unit) == pytest.approx(fit.llf, abs=1e-5)
    assert_allclose(other.effects()[["estimate", "se"]] / unit**2, fit.effects()[["estimate", "se"]], rtol=1e-4)


@pytest.mark.parametrize("formula", [NESTED, "y ~ x + (1 + x | top:female)", CROSSED])
def test_streams_and_saved_fits(formula, tmp_path, monkeypatch):
    data, want = DATA.sample(frac=1, random_state=0).reset_index(drop=True), cf.tobit(formula, DATA)
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=40)
    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    fit = cf.tobit(formula, tmp_path / "rows.parquet")
    assert_same_fit(fit, want, 1e-5)
    assert_allclose(fit.predict(groups=True), want.predict(data, groups=True), atol=1e-5)
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert loaded.predict(DATA[["x"]]).equals(fit.predict(DATA)) and str(loaded.summary()) == str(fit.summary())


def test_dask_deals_whole_top_groups():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA.sample(frac=1, random_state=0), npartitions=3)
    assert_same_fit(cf.tobit(NESTED, frame), cf.tobit(NESTED, DATA), 1e-5)


def test_the_command(capsys):
    main(["tobit", "jtrain", "hrsemp ~ grant + (1 | fcode)", "--format", "json"])
    panel = cf.panel_tobit("hrsemp ~ grant", cf.datasets.jtrain(), entity="fcode")
    assert json.loads(capsys.readouterr().out)["params"]["sd.fcode.Intercept"] == pytest.approx(panel.params["sigma_u"])
    main(["tobit", "jtrain", "hrsemp ~ grant + (1 | fcode)", "--given-groups"])
    assert f"{panel.effects(groups=True).estimate.item():.4f}" in capsys.readouterr().out


# The notation


def test_the_terms_are_lme4s():
    formula = parse_formula("y ~ x + (t | a/b/c) + I((u > 0) | (v > 0)) + (0 + t || `my id`:d) - 1")
    assert len(formula.terms) == 2
    found = [(len(term.terms), term.factor, term.independent) for term in formula.random]
    assert found == [(2, ("a",), False), (2, ("a", "b"), False), (2, ("a", "b", "c"), False), (1, ("my id", "d"), True)]
    assert list(cf.tobit("y ~ . + (1 | g)", DATA[["y", "x", "g"]]).params.index[:3]) == [
        "Intercept",
        "x",
        "sd.g.Intercept",
    ]


@pytest.mark.parametrize(
    ("random", "options", "pattern"),
    [
        ("(1 | one)", {}, "one has a single level"),
        ("(1 | row)", {}, "row has one row in every level"),
        ("(1 + female | g)", {}, "female varies within no group of g"),
        ("(1 + x + I(x**2) | top/g)", {}, "6 random effects.*can take 5"),
        ("(1 | g) + (x | g)", {}, "Intercept twice"),
        ("(1 | g) + (1 | g:top)", {}, "into the same groups"),
        ("(1 + x + I(2 * x) | g)", {}, "collinear"),
        ("(1 | gg)", {}, "Did you mean 'g'"),
        ("(1 | log(g))", {}, "columns that name the groups"),
        ("(1 | g):x", {}, "can only be added"),
        ("(0 | g)", {}, "needs an effect"),
        ("(1 | g)", {"scale": "(1 | g)"}, "scale= takes no random term"),
        ("(1 | g)", {"absorb": "rater"}, "absorb= is not offered"),
        ("(1 | g)", {"weights": "wr"}, "varies within g.*within_weights="),
        ("(1 | g)", {"within_weights": "wr"}, "beside weights="),
        ("rater", {"within_weights": "wr"}, "formula with random terms"),
        ("(1 | g)", {"cluster": "rater"}, "within one cluster"),
        ("(1 + x | g)", {"constraints": "corr.g.Intercept.x = 0"}, r"\|\| g"),
        ("(1 | g) + (1 | rater)", {"vcov": "robust"}, "are crossed"),
        ("(1 | g) + (1 | rater)", {"weights": "w"}, "are crossed"),
    ],
)
def test_refusals(random, options, pattern):
    with refuses(pattern):
        cf.tobit(f"y ~ x + {random}", DATA.assign(one=1, row=DATA.index), **options)


def test_other_estimators_and_constant_outcomes_are_refused():
    for estimator in (cf.ols, cf.clad, cf.truncated, cf.double_hurdle):
        with refuses("takes no random term"):
            estimator("y ~ x + (1 | g)", DATA)
    with refuses("constant within every group"):
        cf.probit("female ~ x + (1 | g)", DATA)


def test_a_factor_is_known_by_its_groups():
    inner, both = (cf.tobit(formula, DATA) for formula in ("y ~ x + (1 | g)", NESTED))
    test, ratio = cf.lr_test(inner, both), 2 * (both.llf - inner.llf)
    assert (test.statistic, test.pvalue) == pytest.approx((ratio, stats.chi2.sf(ratio, 1) / 2))
    reused = DATA.assign(g=DATA.g % 3)
    with refuses("are not. Compare them with their aic or bic"):
        cf.lr_test(*(cf.tobit(formula, reused) for formula in ("y ~ x + (1 | g)", NESTED)))


def test_a_clustered_score_test_with_correlated_effects_is_near_the_wald_test_in_any_units():
    data = draw(groups=150).assign(spare=lambda d: np.random.default_rng(3).standard_normal(len(d)))
    test = cf.tobit(SLOPE, data).score_test("spare")
    assert test.statistic == pytest.approx(cf.tobit(f"{SLOPE} + spare", data).wald_test("spare").statistic, rel=0.02)
    rescaled = cf.tobit(SLOPE, data.assign(y=1e3 * data.y)).score_test("spare")
    assert rescaled.statistic == pytest.approx(test.statistic, rel=1e-5)


def test_outer_product_errors_are_refused_where_a_variance_is_at_its_boundary():
    data = DATA.assign(noise=np.random.default_rng(0).standard_normal(len(DATA)))
    data["y"] = np.maximum(1 + data.x + data.noise - data.groupby("g").noise.transform("mean"), 0)
    fit = cf.tobit("y ~ x + (1 | g)", data)
    assert fit.params["sd.g.Intercept"] == 0
    with refuses("at its boundary"):
        fit.with_vcov("opg")


def rated_pairs(seed, cut, spread=0.6, rows=600):
    rng = np.random.default_rng(seed)
    person, rater, x = np.arange(rows) // 2, rng.integers(0, 10, rows), rng.standard_normal(rows)
    effects = spread * rng.standard_normal(rows)[person] + 0.4 * rng.standard_normal(10)[rater]
    y = np.maximum(x + effects + rng.standard_normal(rows) - cut, 0)
    return pd.DataFrame({"y": y, "x": x, "person": person, "rater": rater})


@pytest.mark.parametrize(("estimator", "outcome"), [(cf.probit, "I(y > 0)"), (cf.tobit, "y")])
def test_a_false_maximum_of_laplaces_approximation_is_refused(estimator, outcome):
    """Nine rows in ten are 0. The approximation peaks far above the true spread, and the advised call is right."""
    table = rated_pairs(0, 2.6, 1.5)
    with refuses("Laplace's approximation, and it fails here: too many groups of person"):
        estimator(f"{outcome} ~ x + (1 | person) + (1 | rater)", table)
    low, high = estimator(f"{outcome} ~ x + C(rater) + (1 | person)", table).conf_int().loc["sd.person.Intercept"]
    assert low < 1.5 < high


def test_persistent_groups_that_lie_wholly_at_the_limit_are_refused():
    """The approximation puts the intercept many standard errors too low, although only half of the rows are 0."""
    with refuses("it fails here"):
        cf.tobit("y ~ x + (1 | person) + (1 | rater)", rated_pairs(0, 0, 8))


def test_a_rough_approximation_is_named_in_any_units():
    table = rated_pairs(0, 0, 1.5, 2000)
    exact = cf.probit("I(y > 0) ~ x + C(rater) + (1 | person)", table)
    for units in (1, 1e4):
        with warns("rough for the groups of person"):
            fit = cf.probit(
                "I(y > 0) ~ x + (0 + one | person) + (1 | rater)", table.assign(one=units * (1 + table.x / 1e3))
            )
        assert 0.75 < units * fit.params["sd.person.one"] / exact.params["sd.person.Intercept"] < 0.9


def test_a_variance_test_says_that_it_is_the_smaller_model_that_fails():
    rng, (person, year) = np.random.default_rng(1), np.divmod(np.arange(2180), 4)
    x, town = rng.standard_normal(2180), person // 5
    effects = sum(size * rng.standard_normal(545)[codes] for size, codes in ((3, town), (0.5, person), (0.4, year)))
    y = 1 * (0.5 * x + effects + rng.logistic(size=2180) > 4.5)
    table = {"y": y, "x": x, "town": town, "person": person, "year": year}
    with warns("rough for the groups of town"):
        fit = cf.logit("y ~ x + (1 | town) + (1 | person) + (1 | year)", table)
    with refuses("fails for the model without that effect"):
        fit.variance_test("town.Intercept")


def yearly_reports(seed, years=4, children=537):
    rng, (child, year) = np.random.default_rng(seed), np.divmod(np.arange(children * years), years)
    x = rng.standard_normal(len(child))
    effects = 2.2 * rng.standard_normal(children)[child] + 0.4 * rng.standard_normal(years)[year]
    y = 1 * (-2.8 + 0.3 * x + effects + rng.logistic(size=len(x)) > 0)
    return pd.DataFrame({"y": y, "x": x, "child": child, "year": year})


def test_a_factor_with_few_levels_keeps_its_spread_beside_short_skewed_groups():
    """With so many rows in a year, its effects are those of the exact fit with dummies, shrunk by their errors. At
    the joint mode they would shift together, and their spread would come out at under a third of its size."""
    table = yearly_reports(1)
    fit, exact = (cf.logit(f"y ~ x + (1 | child) + {year}", table) for year in ("(1 | year)", "0 + C(year)"))
    names = [name for name in exact.params.index if "year" in name]
    centring = np.eye(4) - 1 / 4
    effects = centring @ exact.params[names]
    noise = np.trace(centring @ exact.cov_params().loc[names, names].to_numpy()) / 3
    low, high = (np.sqrt(effects @ effects / count - noise) for count in (4, 3))
    assert 0.95 * low < fit.params["sd.year.Intercept"] < high
    assert fit.variance_test("year.Intercept").pvalue < 0.02
    found = fit.group_effects()["estimate"]
    assert_allclose(found["year.Intercept"], effects * low**2 / (low**2 + noise), atol=0.03)
    assert np.abs(found["child.Intercept"] - exact.group_effects()["estimate"]).mean() < 0.06
    assert np.mean(fit.predict(groups=True)) == pytest.approx(table.y.mean(), rel=0.05)


def test_differences_keep_their_size_at_a_spread_that_is_zero_up_to_rounding():
    """A gradient of 1e-10 over a spread of 1e-30 is no curvature. Steps by it would leave only rounding."""
    steps = search._unit_steps(np.diag([100.0, 400.0, 1e20]), np.array([1.0, 0.5, 1e-30]), [1, 2])
    assert_allclose(np.abs(steps).max(axis=0), [0.1, 0.05, 1.0])
