"""CLAD, SCLS and the Hausman test, against enumeration, linear programmes and formulas written apart."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.families.quantile.models import canonical
from tests.helpers import MROZ, assert_same_fit, draw, refuses, warns

FORMULA = "y ~ x + z + d"
both = pytest.mark.parametrize("estimator", [cf.clad, cf.scls])


def design_of(table):
    return np.column_stack([np.ones(len(table)), table[["x", "z", "d"]]])


def check_loss(residuals, quantile):
    return residuals * (quantile - (residuals < 0))


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@given(st.integers(0, 10_000), st.sampled_from([0.35, 0.5, 0.75]), st.booleans(), st.booleans())
def test_the_search_finds_the_lowest_vertex(seed, quantile, ties, two_limits):
    rng, rows = np.random.default_rng(seed), 36
    design = np.column_stack([np.ones(rows), rng.standard_normal((rows, 2))])
    latent, weights = design @ [1.2, 1, -0.5] + rng.standard_t(3, rows), rng.integers(1, 4, rows)
    if ties:
        design, latent = design.round(), latent.round()
    left, right = rng.integers(-1, 1, rows), 3.0 if two_limits else np.inf
    y = np.clip(latent, left, right)
    table = pd.DataFrame({"y": latent, "a": design[:, 1], "b": design[:, 2], "w": weights, "floor": left})
    try:
        fit = cf.clad("y ~ a + b", table, left="floor", right=right, quantile=quantile, freq_weights="w")
    except cf.CornerfitError as error:
        assume("identif" not in str(error))
        raise
    triples = np.array(list(itertools.combinations(range(rows), 3)))
    triples = triples[np.abs(np.linalg.det(design[triples])) > 1e-9]
    planes = np.linalg.solve(design[triples], y[triples][..., None])[..., 0]
    lowest = (check_loss(y - np.clip(planes @ design.T, left, right), quantile) @ weights).min()
    assert fit.objective == pytest.approx(lowest, rel=1e-9)
    assert check_loss(y - fit.predict(), quantile) @ weights == pytest.approx(lowest, rel=1e-9)
    assert 1 <= fit.starts_at_minimum <= fit.starts


def test_many_rows_reach_the_linear_programme_of_those_off_the_limit(rng):
    """This size goes through the subsample and the window, and the subsample must not lose a rare dummy."""
    table = draw(rng, 5000).assign(d=lambda t: t.index.isin(t.index[t.x > 1.5][:4]) * 1)
    fit = cf.clad(FORMULA, table, quantile=0.7)
    inside = table[fit.predict(target="latent") > -1e-9]  # a censored row that the fit interpolates counts too
    dual = optimize.linprog(
        -inside.y, A_eq=sparse.csr_array(design_of(inside).T), b_eq=np.zeros(4), bounds=(0.7 - 1, 0.7)
    )
    assert check_loss(fit.residuals()[inside.index], 0.7).sum() == pytest.approx(-dual.fun, rel=1e-9)
    assert "after screening" in str(fit.summary())
    assert fit.bse["d"] > 0.2  # four rows cannot be precise, however narrow the others' kernel


def test_hundreds_of_updated_exchanges_reach_the_linear_programme(rng):
    design = rng.standard_normal((1500, 30)) @ np.triu(np.ones((30, 30)))
    table = pd.DataFrame(design).add_prefix("x").assign(y=rng.standard_t(2, 1500))
    with pytest.warns(cf.CornerfitWarning, match="No row of y reaches"):
        fit = cf.clad("y ~ 0 + .", table, left=-1e4, quantile=0.3)
    dual = optimize.linprog(-table.y, A_eq=design.T, b_eq=np.zeros(30), bounds=(0.3 - 1, 0.3))
    assert check_loss(fit.residuals(), 0.3).sum() == pytest.approx(-dual.fun, rel=1e-10)


def test_a_design_that_stays_in_its_blocks_gives_the_same_fit(rng, monkeypatch):
    """As on long data. Some rows repeat, and one column lies far from its origin."""
    table = draw(rng, 6000).assign(z=lambda t: t.z + 1e6)
    table = pd.concat([table, table.iloc[:500]], ignore_index=True)
    held = cf.clad(FORMULA, table)
    monkeypatch.setattr(canonical, "_HELD", 0)
    monkeypatch.setattr(canonical, "_PIECE", 0)
    monkeypatch.setattr(canonical, "_PIECES", 1)
    assert_same_fit(cf.clad(FORMULA, table.sample(frac=1, random_state=0), threads=2), held)


def test_rounding_does_not_choose_among_the_minima_of_many_columns():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((40_000, 20))
    table = pd.DataFrame(x).add_prefix("x")
    formula = "y ~ " + " + ".join(table)
    table["y"] = np.maximum(x.sum(axis=1) / 4 + rng.standard_normal(len(x)), 0)
    other = cf.clad(formula, table.assign(y=table.y * 1e7).iloc[::-1])
    assert_allclose(other.params / 1e7, cf.clad(formula, table).params, atol=1e-10)


@pytest.mark.parametrize("rows", [200, 3000])
def test_ties_between_minima_are_broken_by_content(rng, rows):
    """Cells of even size have a whole interval of medians."""
    table = pd.DataFrame({"cell": np.arange(rows) % 5, "v": np.arange(rows) // 5 % 2})
    table["y"] = np.maximum(2 + table.cell + table.v + 2 * rng.standard_normal(rows), 0).round(2)
    fit = cf.clad("y ~ C(cell) * v", table)
    other = cf.clad("y ~ C(cell) * v", table.sample(frac=1, random_state=0).assign(y=lambda t: t.y / 7e9), threads=1)
    assert_allclose(other.params * 7e9, fit.params, atol=1e-9)
    assert_allclose(other.bse * 7e9, fit.bse, rtol=1e-7)
    assert (other.starts, other.starts_at_minimum) == (fit.starts, fit.starts_at_minimum)


@both
def test_units_origin_and_order_change_nothing(estimator, data):
    fit = estimator(FORMULA, data, cluster="village")
    moved = data.assign(y=data.y * 1e9 + 5e9, x=data.x * 1e-9, z=data.z + 1e6).iloc[::-1]
    other, units = estimator(FORMULA, moved, left=5e9, cluster="village"), [1e18, 1e9, 1e9]
    assert_allclose(other.params[1:] / units, fit.params[1:], rtol=1e-6)
    assert_allclose(other.bse[1:] / units, fit.bse[1:], rtol=1e-6)


@both
def test_raw_years_and_tiny_errors(estimator, data, rng):
    year, formula = rng.integers(1990, 2020, len(data)), "y ~ x + t + I(t**2) + I(t**3)"
    raw, centred = (estimator(formula, data.assign(t=year - origin)) for origin in (0, 2005))
    assert_allclose(raw.predict(), centred.predict(), atol=1e-6)
    assert raw.bse["x"] == pytest.approx(centred.bse["x"], rel=1e-6)
    noise = rng.standard_normal(len(data))
    small, tiny = (estimator("y ~ x", data.assign(y=np.maximum(data.x + s * noise, 0))) for s in (1e-5, 1e-8))
    assert_allclose(tiny.bse * 1e3, small.bse, rtol=1e-3)


@both
def test_frequency_weights_offsets_and_a_right_limit(estimator, data):
    repeated = data.loc[data.index.repeat(data.copies)]
    assert_same_fit(estimator(FORMULA, data, freq_weights="copies"), estimator(FORMULA, repeated))
    fit = estimator(FORMULA, data)
    assert_allclose(estimator(FORMULA, data, offset="x").params, fit.params - [0, 1, 0, 0], atol=1e-8)
    mirrored = estimator(FORMULA, data.assign(y=-data.y), left=None, right=0)
    assert_allclose(-mirrored.params, fit.params, atol=1e-8)
    assert_allclose(mirrored.bse, fit.bse, rtol=1e-6)


@both
def test_an_outlier_above_the_fit_can_be_any_size(estimator, data):
    row = (data.x.abs() + data.z.abs()).idxmin()
    near, far = (estimator(FORMULA, data.assign(y=data.y.mask(data.index == row, size))) for size in (20, 1e9))
    assert_same_fit(far, near)


@both
def test_columns_that_the_data_cannot_identify(estimator, data):
    gone = (data.y == 0) & (data.village < 4)
    with warns("never predicts the outcome perfectly"), warns("collinear"):
        fit = estimator(f"{FORMULA} + twice + never", data.assign(never=gone, twice=2 * data.x))
    assert_same_fit(fit, estimator(FORMULA, data[~gone]))
    assert (fit.predict(target="median")[gone] == 0).all()
    seldom = data.assign(twice=2 * data.x, s=data.village < 8)
    seldom["y"] = data.y.where(~seldom.s, 0.1 * (data.x.between(0, 0.3) & (data.z.abs() < 0.6)))
    with refuses("coefficient of s:"):
        estimator("y ~ x + twice + z + s", seldom)


def test_sandwich_of_clad_meets_the_known_density(rng):
    table = draw(rng, 30_000)
    design = design_of(table)[design_of(table) @ [0.3 + stats.norm.ppf(0.7), 1, -0.5, 0.4] > 0]
    variance = 0.7 * 0.3 / stats.norm.pdf(stats.norm.ppf(0.7)) ** 2 * np.linalg.inv(design.T @ design)
    # A kernel on some 2,000 rows has an error of a few per cent.
    assert_allclose(cf.clad(FORMULA, table, quantile=0.7).bse, np.sqrt(np.diag(variance)), rtol=0.08)


@both
def test_clusters_and_the_bootstrap(estimator, data):
    fit, thrice = estimator(FORMULA, data), pd.concat([data.assign(person=data.index)] * 3)
    clustered = estimator(FORMULA, thrice, cluster="person")
    assert_allclose(clustered.params, fit.params, atol=1e-8)
    assert_allclose(clustered.bse, fit.bse, rtol=0.2)  # copies narrow CLAD's kernel
    drawn = fit.with_vcov("bootstrap", reps=100)
    assert_allclose(drawn.bse, fit.bse, rtol=0.4)  # both are noisy
    assert_same_fit(estimator(FORMULA, data.iloc[::-1], vcov="bootstrap", reps=100), drawn)
    assert_allclose(clustered.with_vcov("bootstrap", "person", reps=100).bse, drawn.bse, rtol=1e-6)


def test_predictions_and_effects_of_a_quantile(data):
    fit, design = cf.clad(FORMULA, data, quantile=0.6), design_of(data)
    index = design @ fit.params
    assert_allclose(fit.predict(), np.maximum(index, 0), atol=1e-12)
    assert_allclose(fit.predict(target="latent"), index, atol=1e-12)
    assert "quantile 0.6 of y*" in fit.effects("latent").title
    assert "R-squared" not in str(fit.summary())
    effect = fit.effects().loc["x"]
    assert effect["estimate"] == pytest.approx(fit.params["x"] * np.mean(index > 1e-9))
    # The effect has kinks, so the delta method is only near these draws, which are themselves good to 1%.
    draws = np.random.default_rng(0).multivariate_normal(fit.params, fit.cov_params(), 4000)
    assert effect["se"] == pytest.approx(np.std(draws[:, 1] * (draws @ design.T > 0).mean(axis=1)), rel=0.06)
    logged = cf.clad("log(v) ~ x + z + d", data.assign(v=np.exp(data.y)), quantile=0.6)
    assert_allclose(logged.predict(levels=True), np.exp(fit.predict()))
    assert_allclose(fit.predict(data), fit.predict())


def test_scls_is_powells_fixed_point_with_his_sandwich(data):
    fit, design, weights = (
        cf.scls(FORMULA, data, weights="w", small_sample=False),
        design_of(data),
        (data.w / data.w.mean()).to_numpy(),
    )
    index, y = design @ fit.params.to_numpy(), data.y.to_numpy()
    root = np.sqrt(weights) * (index > 0)
    assert_allclose(np.linalg.lstsq(design * root[:, None], np.minimum(y, 2 * index) * root)[0], fit.params, rtol=1e-9)
    losses = (y - np.maximum(y / 2, index)) ** 2 + (y > 2 * index) * (y**2 / 4 - np.maximum(index, 0) ** 2)
    assert fit.objective == pytest.approx(weights @ losses)
    bread = np.linalg.inv((design.T * weights * ((y > 0) & (y < 2 * index))) @ design)
    meat = (design.T * weights**2 * (index > 0) * np.minimum((y - index) ** 2, index**2)) @ design
    assert_allclose(fit.cov_params(), bread @ meat @ bread * len(y) / (len(y) - 1), rtol=1e-8)


def test_scls_allows_for_the_noise_of_its_curvature(data):
    """HC2 on the unclipped rows, times Huber's K² of the loss's curvatures."""
    data = data.iloc[:80]
    fit, design, y = cf.scls(FORMULA, data), design_of(data), data.y.to_numpy()
    index = design @ fit.params.to_numpy()
    design, y, index = design[index > 0], y[index > 0], index[index > 0]
    whole, clipped = (y > 0) & (y < 2 * index), np.minimum(y, 2 * index) - index
    bread = np.linalg.inv(design[whole].T @ design[whole])
    meat = (design.T * clipped**2 / (1 - whole * np.sum(design @ bread * design, axis=1))) @ design
    huber = 1 + 4 / len(y) * (1 / whole.mean() ** 2 - 1)
    assert_allclose(fit.cov_params(), bread @ meat @ bread * huber**2, rtol=1e-6)


def test_scls_streams(rng):
    fit = cf.scls(FORMULA, draw(rng, 40_000))
    data = fit.estimation.dataset(fit.model)
    pieces = [
        [block.take(rows)]
        for block in data.blocks.gather(lambda block: block)
        for rows in np.array_split(np.arange(block.size), 9)
    ]
    streamed = fit.model.fit(replace(data, blocks=LocalParts(pieces, resident=False)))
    assert_allclose(streamed.params, fit.params, rtol=1e-9)
    assert_allclose((fit.params - [0.3, 1, -0.5, 0.4]) / fit.bse, 0, atol=3.5)


def test_a_censored_quantile_is_refused_with_the_nearest_that_works(rng):
    y = np.concatenate([np.r_[np.zeros(71), rng.exponential(scale, 30)] for scale in (1, 2)])
    table = pd.DataFrame({"y": y, "widow": np.repeat([0, 1], 101), "noise": rng.standard_normal(202)})
    with refuses(r"nearly everywhere.*lowest.*quantile=0\.75"):
        cf.clad("y ~ widow", table)
    with refuses(r"highest.*quantile=0\.25"):
        cf.clad("y ~ widow", table.assign(y=-y), left=None, right=0)
    with refuses("nearly everywhere"):
        cf.clad("y ~ noise", table, quantile=[0.5, 0.9])
    with refuses("too few to identify.*cf.clad"):
        cf.scls("y ~ widow", table)
    base, other = (np.sort(group)[75] for _, group in table.groupby("widow").y)
    assert_allclose(cf.clad("y ~ widow", table, quantile=0.75).params, [base, other - base])


def test_refusals(data):
    fit = cf.clad(FORMULA, data)
    for pattern, call in [
        ("whole law", lambda: fit.predict(target="mean")),
        ("whole law", lambda: cf.scls(FORMULA, data, target="probability")),
        ("whole law", lambda: cf.scls("log(v) ~ x", data.assign(v=np.exp(data.y))).predict(levels=True)),
        ("cf.clad with quantile=0.9", lambda: fit.predict(quantile=0.9)),
        ("none to draw from", fit.simulate),
        ("no meaning", lambda: cf.clad(FORMULA, data, vcov="oim")),
        ("no meaning", lambda: cf.clad(FORMULA, data, start={"x": 1})),
        ("maxiter", lambda: cf.clad(FORMULA, data, maxiter=1)),
        ("maxiter", lambda: cf.scls(FORMULA, data, maxiter=1)),
        ("one limit", lambda: cf.scls(FORMULA, data, right=2)),
        ("exactly", lambda: cf.clad("y ~ x", data.assign(y=np.maximum(data.x, 0)))),
        ("are censored", lambda: cf.clad(FORMULA, data, left=100)),
        ("too few", lambda: cf.clad("latent ~ x + z", data.iloc[:5], left=None)),
    ]:
        with refuses(pattern):
            call()
    for quantile in (0, 1.0, 50, "half", None, [], [0.5, np.nan], [[0.5]]):
        with refuses("between 0 and 1|takes a number"):
            cf.clad(FORMULA, data, quantile=quantile)


@pytest.fixture(scope="module")
def process():
    return cf.clad(MROZ, cf.datasets.mroz(), quantile=[0.9, 0.5, 0.1 * 7])


def test_the_process_holds_each_fit(process, mroz):
    assert list(process.fits) == [0.5, 0.7, 0.9]
    alone = cf.clad(MROZ, mroz, quantile=0.7)
    assert_same_fit(process.fits[0.7], alone)
    assert process.fits[0.7].starts == alone.starts + 1
    assert process.fits[0.7].specification == alone.specification
    assert_allclose(process.tidy().loc[("educ", 0.7)], alone.tidy().loc["educ"])
    assert_allclose(process.effects().loc[("exper", 0.7)], alone.effects().loc["exper"])
    assert_allclose(process.predict()[0.7], alone.predict())
    assert list(process.summary().index[:2]) == [("Intercept", 0.5), ("Intercept", 0.7)]
    assert "each quantile of hours" in process.effects().title


def test_the_plot_shows_the_table(process, monkeypatch):
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    assert [ax.get_title("left") for ax in process.plot()] == list(process.params.index[1:])
    ax = pyplot.subplots()[1]
    assert process.plot("educ", ax) is ax
    assert_allclose(ax.lines[-1].get_xydata().T, [[0.5, 0.7, 0.9], process.params.loc["educ"]])
    with refuses("its own axes"):
        process.plot(ax=ax)
    with refuses("Did you mean 'educ'"):
        process.plot("edu")
    pyplot.close("all")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with refuses(r"cornerfit\[plot\]"):
        process.plot()


def test_the_hausman_statistic(data):
    tobit, design, y = (
        cf.tobit(FORMULA, data, cluster="village", small_sample=False),
        design_of(data),
        data.y.to_numpy(),
    )
    index, sigma = design @ tobit.params.to_numpy()[:4], tobit.params["sigma"]
    e = (y - index) / sigma
    first = np.where(y > 0, e, -stats.norm.pdf(e) / stats.norm.cdf(e))
    scores = np.column_stack([design * first[:, None], first * e - (y > 0)]) / sigma
    of_tobit = (scores @ cf.tobit(FORMULA, data).cov_params().to_numpy())[:, :4]
    room = np.maximum(index, 0)
    for against, residual, slope in [
        ("scls", np.clip(y - index, -room, room), 2 * stats.norm.cdf(room / sigma) - 1),
        ("clad", (index > 0) * np.sign(e) / 2, (index > 0) * stats.norm.pdf(0) / sigma),
    ]:
        steps = (design * residual[:, None]) @ np.linalg.inv((design.T * slope) @ design)
        totals = pd.DataFrame(steps - of_tobit).groupby(data.village).sum().to_numpy()[:, 1:]
        gap, test = totals.sum(axis=0), tobit.hausman_test(against)
        assert test.statistic == pytest.approx(gap @ np.linalg.solve(totals.T @ totals * 40 / 39, gap), rel=1e-5)
        assert test.df == 3
        assert_allclose(test.table[against], getattr(cf, against)(FORMULA, data).params[1:])


def test_the_hausman_test_sees_a_wrong_law_and_accepts_the_right_one(rng):
    table = draw(rng, 4000)
    table["y"] = np.maximum(1 + table.x - 0.5 * table.z + np.exp(-0.6 * table.x) * rng.standard_normal(len(table)), 0)
    for against in ("scls", "clad"):
        assert cf.tobit(FORMULA, table).hausman_test(against).pvalue < 1e-4
        assert cf.tobit(FORMULA, table, scale="x").hausman_test(against).pvalue > 0.01


def test_where_the_hausman_test_applies(data):
    assert "CLAD" in cf.tobit(FORMULA, data, right=2.5, dist="logistic").hausman_test().name
    for pattern, fit, against in [
        ("against='clad'", cf.tobit(FORMULA, data, right=2.5), "scls"),
        ("not known", cf.tobit(FORMULA, data), "ols"),
        ("for a cf.tobit fit", cf.probit("I(y > 0) ~ x", data), "scls"),
        ("Call it on the Tobit", cf.scls(FORMULA, data), "scls"),
        ("has none", cf.tobit("y ~ 1", data), "scls"),
        ("No row is censored", cf.tobit("latent ~ x", data, left=None), "scls"),
        ("no SCLS fit", cf.tobit("y ~ size", data, left=2), "scls"),
    ]:
        with refuses(pattern):
            fit.hausman_test(against)


@pytest.mark.parametrize("command", [["clad", "--quantile", "0.75"], ["scls"]])
def test_subcommands(command, capsys):
    assert main([command[0], "mroz", "hours ~ educ + exper + age", *command[1:], "--effects"]) == 0
    assert "Objective" in capsys.readouterr().out


def test_a_small_category_in_the_tail_is_not_precise(rng):
    """Its fitted quantile is its largest row, which lies below the true one 39% of the time."""
    y, d = 5 + rng.standard_normal(2000), 1.0 * (np.arange(2000) < 9)
    y[:9] = 5 + stats.norm.ppf(np.linspace(0.1, 0.8, 9))
    fit = cf.clad("y ~ d", {"y": np.maximum(y, 3), "d": d}, left=3, quantile=0.9)
    truth = np.sqrt(0.9 * 0.1 / 9) / stats.norm.pdf(stats.norm.ppf(0.9))
    assert fit.bse["d"] == pytest.approx(truth, rel=0.4)
