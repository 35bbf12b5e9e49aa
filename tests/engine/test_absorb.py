"""Absorbed levels give the numbers of dummies in the formula, before any correction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from cornerfit.errors import quietly
from tests.helpers import draw, refuses, warns


@pytest.fixture
def data(rng):
    table = draw(rng, 1500).assign(
        firm=lambda d: [f"f{i}" for i in rng.integers(0, 25, len(d))], year=lambda d: 2000 + d.index % 6
    )
    latent = table.latent + 0.7 * rng.standard_normal(25)[table.firm.str[1:].astype(int)] + 0.1 * (table.year - 2003)
    return table.assign(y=latent.clip(lower=0), low=np.floor(latent), high=np.ceil(latent))


def assert_as_dummies(estimator, formula, data, absorb, **options):
    options["small_sample"] = False
    fit = estimator(formula, data, absorb=absorb, **options)
    want = estimator(formula + "".join(f" + C({name})" for name in absorb), data, **options)
    names = fit.params.index
    assert "Intercept" not in names
    assert (fit.nobs, fit.llf, fit.record.free_parameters) == (
        want.nobs,
        pytest.approx(want.llf, nan_ok=True),
        want.record.free_parameters,
    )
    assert_allclose([fit.params, fit.bse], [want.params[names], want.bse[names]], rtol=1e-6)
    for asked in ({}, {"at": "mean"}, {"by": "copies"}):
        got = fit.effects(variables=["x", "d"], **asked)
        assert_allclose(
            got[["estimate", "se"]], want.effects(variables=["x", "d"], **asked)[["estimate", "se"]], rtol=1e-6
        )
    assert_allclose(fit.means()[["estimate", "se"]], want.means()[["estimate", "se"]], rtol=1e-6)
    assert_allclose(fit.predict(interval=0.95), want.predict(interval=0.95), rtol=1e-6, atol=1e-9)
    return fit


@pytest.mark.parametrize("absorb", [["firm"], ["year", "firm"], ["firm", "year", "region"]])
@pytest.mark.parametrize(
    "options", [{}, {"vcov": "robust"}, {"cluster": "village", "weights": "w"}, {"scale": "z", "dist": "t", "df": 6}]
)
def test_tobit(data, absorb, options):
    assert_as_dummies(cf.tobit, "y ~ x + I(x**2) + d", data, absorb, **options)


@pytest.mark.parametrize(
    ("estimator", "outcome"),
    [("probit", "I(y > 0)"), ("interval", "low + high"), ("ols", "y"), ("truncated", "y"), ("exponential", "y")],
)
@pytest.mark.parametrize("options", [{}, {"cluster": "village"}])
def test_other_single_index_models(data, estimator, outcome, options):
    assert_as_dummies(getattr(cf, estimator), f"{outcome} ~ x + d", data, ["firm", "year"], **options)


def test_levels_censored_throughout_are_left_out_and_counted(data):
    data.loc[data.firm.isin(["f3", "f7"]), "y"] = 0.0
    with warns("predicts the outcome"), warns("2 levels of firm"):
        fit = assert_as_dummies(cf.tobit, "y ~ x + d", data, ["firm", "year"])
    assert (fit.predict()[data.firm == "f3"] == 0).all()
    assert "Absorbed levels of firm" in str(fit.summary())


def test_what_the_levels_span_is_left_out_whatever_the_units(data):
    want = cf.tobit("y ~ x + z", data, absorb="year")
    with warns("absorbed levels: trend"):
        fit = cf.tobit(
            "y ~ x + trend + z",
            data.assign(trend=data.year**2, x=1.7e9 + data.x, y=data.y + 1e6),
            absorb="year",
            left=1e6,
        )
    assert_allclose([fit.params, fit.bse], [want.params, want.bse], rtol=1e-5)


@pytest.mark.parametrize("options", [{"amount": "lognormal"}, {"cluster": "village", "scale": "z"}, {"right": 3.0}])
def test_both_parts_of_a_hurdle(data, options):
    assert_as_dummies(cf.hurdle, "y ~ x + d", data, ["firm", "year"], **options)


def test_a_hurdle_with_levels_that_always_or_never_take_part(data):
    data.loc[data.firm == "f3", "y"] = 0.0
    data.loc[data.firm == "f7", "y"] += 0.5
    with warns("predicts the outcome"), warns("2 levels of firm"), warns("collinear"):
        fit = assert_as_dummies(cf.hurdle, "y ~ x + d", data, ["firm", "year"], amount="lognormal")
        want = cf.hurdle("y ~ x + d + C(firm) + C(year)", data, amount="lognormal", small_sample=False)
    columns = ["estimate", "se"]
    assert_allclose(fit.means("conditional")[columns], want.means("conditional")[columns], rtol=1e-6)
    assert fit.predict(target="conditional")[data.firm == "f3"].isna().all()


def test_the_cells_of_two_columns(data, tmp_path):
    cells = data.assign(cell=data.region.astype(str) + data.year.astype(str))
    fit, want = cf.tobit("y ~ x + d", data, absorb="region:year"), cf.tobit("y ~ x + d", cells, absorb="cell")
    assert_allclose([fit.params, fit.bse], [want.params, want.bse], rtol=1e-6)
    assert_allclose(fit.effects(at="mean")["estimate"], want.effects(at="mean")["estimate"], rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    assert_allclose(cf.load(tmp_path / "fit.json").predict(data), want.predict(), rtol=1e-6)
    with refuses("year = 1990"):
        fit.predict(data.assign(year=1990))
    with refuses("yaer"):
        cf.tobit("y ~ x", data, absorb="region:yaer")
    named = cf.tobit("y ~ x + d", cells.rename(columns={"cell": "a:b"}), absorb="a:b")
    assert_allclose(named.params, want.params)


def test_bootstrap_saving_and_unseen_levels(data, tmp_path):
    fit = cf.tobit("y ~ x + d", data, absorb=["firm", "year"])
    # 100 draws give an error to 7%.
    assert_allclose(fit.with_vcov("bootstrap", reps=100).effects()["se"], fit.effects()["se"], rtol=0.25)
    assert cf.lr_test(cf.tobit("y ~ x + d", data, absorb="firm"), fit).df == 5
    fit.save(tmp_path / "fit.json")
    assert cf.load(tmp_path / "fit.json").predict(data, interval=0.9).equals(fit.predict(interval=0.9))
    with refuses("firm has 'new'"):
        fit.predict(data.assign(firm="new"))


@pytest.mark.parametrize("errors", [{"vcov": "robust"}, {"cluster": "town", "weights": "w"}])
def test_a_rows_sandwich_error_is_that_of_its_mean(rng, errors):
    """The first is looked up in the covariance of all levels, and the second takes a pass of its own."""
    x, e = rng.standard_normal((2, 900))
    firm, year, town = rng.integers(0, [[20], [4], [40]], (3, 900))
    y, w = np.maximum(1 + x + np.sin(firm) + e, 0), rng.uniform(0.5, 2, 900)
    table = pd.DataFrame({"y": y, "x": x, "firm": firm, "year": year, "town": town, "w": w})
    fit = cf.tobit("y ~ x", table, absorb=["firm", "year"], small_sample=False, **errors)
    want = [fit.means(data=table[row : row + 1])["se"].item() for row in range(4)]
    assert_allclose(fit.predict(table[:4], interval=0.95)["se"], want, rtol=1e-8)


@pytest.mark.parametrize("errors", [{}, {"cluster": "firm"}])
def test_a_levels_interval_has_the_degrees_of_freedom_of_its_own_rows(rng, errors):
    x, e = rng.standard_normal((2, 1200))
    table = pd.DataFrame({"y": x + e, "x": x, "firm": np.arange(1200) // 6})
    fit, row = cf.ols("y ~ x", table, absorb="firm", **errors), table[:1]
    found = fit.predict(row, interval=0.95)
    width = ((found["upper"] - found["estimate"]) / found["se"]).item()
    assert stats.t.ppf(0.975, 8) < width < stats.t.ppf(0.975, 4)  # six rows leave about five
    assert_allclose(fit.means(data=row)[["lower", "upper"]], found[["lower", "upper"]], rtol=1e-6)


def test_a_level_that_spans_all_clusters_has_their_degrees_of_freedom(rng):
    x, e = rng.standard_normal((2, 240))
    table = pd.DataFrame({"y": x + e, "x": x, "firm": np.arange(240) // 6, "year": np.arange(240) % 6})
    found = cf.ols("y ~ x", table, absorb="firm", cluster="year").predict(table[:6], interval=0.95)
    widths = (found["upper"] - found["estimate"]) / found["se"]
    assert widths.between(stats.t.ppf(0.975, 5), stats.t.ppf(0.975, 3.9)).all()  # counted twice, six would leave 2.3


def test_a_level_that_is_censored_throughout_has_no_interval(rng):
    x, e = rng.standard_normal((2, 300))
    firm = np.arange(300) // 10
    table = pd.DataFrame({"y": np.maximum(1 + x + e, 0) * (firm > 0), "x": x, "firm": firm})
    with quietly():
        found = cf.tobit("y ~ x", table, absorb="firm").predict(table, interval=0.95)
    assert (found["estimate"][:10] == 0).all() and found[:10].drop(columns="estimate").isna().all(axis=None)
    assert found[10:].notna().all(axis=None)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"freq_weights": "w"}, {"small_sample": False}])
@pytest.mark.parametrize(("estimator", "firms"), [("ols", 1600), ("tobit", 40)])
def test_a_rows_robust_error_follows_its_own_level_however_many_there_are(rng, estimator, firms, options):
    firm = np.arange(firms * 8) // 8
    x, e = rng.standard_normal((2, len(firm)))
    y = np.maximum(3 + x + e * np.where(firm % 2, 3, 0.3), 0)
    table = pd.DataFrame({"y": y, "x": x, "firm": firm, "w": rng.integers(1, 4, len(firm))})
    target = "latent" if estimator == "tobit" else "mean"
    errors = {"vcov": "robust"} if estimator == "tobit" or "small_sample" in options else {}
    with quietly():
        fit = getattr(cf, estimator)("y ~ x", table, absorb="firm", **errors, **options)
    found, columns = fit.predict(table[::8], target, 0.95), ["se", "lower", "upper"]
    assert found["se"][1::2].mean() > 2 * found["se"][::2].mean()
    for row in (0, 8):
        assert_allclose(found.loc[[row], columns], fit.means(target, data=table[row : row + 1])[columns], rtol=1e-6)


def test_a_censored_row_that_alone_links_two_schools_is_named_with_a_call_that_works():
    rng, pupil = np.random.default_rng(0), np.arange(2_000) // 10
    x, school = rng.standard_normal(2_000), pupil // 100
    y = np.maximum(1 + x + rng.standard_normal(200)[pupil] + rng.standard_normal(2_000), 0)
    school[0], y[:2] = 1, (0, 1)
    table = {"y": y, "x": x, "pupil": pupil, "school": school}
    with refuses("the levels of pupil and school together.*absorb='pupil:school'"):
        cf.tobit("y ~ x", table, absorb=["pupil", "school"])
    with warns("wholly on one side"):
        fit = cf.tobit("y ~ x", table, absorb="pupil:school")
    assert fit.params["x"] == pytest.approx(1, abs=2 * fit.bse["x"])
