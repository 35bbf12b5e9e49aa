"""Survey designs: against R's survey package, and against the formulas written apart."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import assert_same_fit, draw, refuses

pytestmark = pytest.mark.filterwarnings("ignore:Only .* clusters")
REFERENCE = Path(__file__).parents[1] / "reference" / "survey"
USUAL = {"small_sample": False}
SCHOOLS = {"weights": "pw", "fpc": "fpc"} | USUAL
NHANES = {"weights": "WTMEC2YR", "strata": "SDMVSTRA", "cluster": "SDMVPSU"} | USUAL
DESIGN = {"weights": "w", "strata": "stratum", "cluster": "psu"} | USUAL
EMERGENCY = "emer ~ meals + ell"


def read(name):
    return pd.read_csv(REFERENCE / f"{name}.csv")


def jackknifed():
    table = read("apiclus1")
    table = table.assign(**{f"jk{d}": table.pw * (table.dnum != d) * 15 / 14 for d in table.dnum.unique()})
    return cf.tobit(EMERGENCY, table, weights="pw", replicate_weights="jk*", replicate_factor=14 / 15, **USUAL)


IN_R = {
    "stratified": lambda: cf.tobit(EMERGENCY, read("apistrat"), strata="stype", **SCHOOLS),
    "stratified subset": lambda: cf.tobit(EMERGENCY, read("apistrat"), strata="stype", subset="api00 > 650", **SCHOOLS),
    "clustered": lambda: cf.tobit(EMERGENCY, read("apiclus1"), cluster="dnum", **SCHOOLS),
    "clustered subset": lambda: cf.ols(
        "api00 ~ meals + ell", read("apiclus1"), cluster="dnum", subset="stype == 'H'", **SCHOOLS
    ),
    "incomplete subset": lambda: cf.ols("HI_CHOL ~ RIAGENDR", read("nhanes"), subset="race == 4", **NHANES),
    "single clusters": lambda: cf.ols(
        "HI_CHOL ~ RIAGENDR + race",
        read("nhanes").query("SDMVSTRA > 77 or SDMVPSU == 1"),
        single_cluster="center",
        **NHANES,
    ),
    "jackknife": jackknifed,
}


@pytest.mark.parametrize("case", IN_R)
def test_agrees_with_the_survey_package(case):
    fit, want = IN_R[case](), json.loads((REFERENCE / "numbers.json").read_text("utf-8"))[case]
    assert_allclose(fit.params, want["params"], rtol=1e-7)
    assert_allclose(fit.bse, want["bse"], rtol=1e-6)


@pytest.fixture
def table(rng):
    """Ten strata of four clusters, whose names recur. The subpopulation has none to three of each stratum's."""
    table = draw(rng, 800)
    table = table.assign(stratum=table.village // 4, psu=table.village % 4)
    table["y"] = np.maximum(table.latent + 0.3 * table.stratum - 1, 0)
    return table.assign(inside=table.psu < table.stratum % 4, rate=0.1 + 0.05 * table.stratum)


def variance_of_total(table, values, rates=0.0):
    totals = np.bincount(table.village, values, 40).reshape(10, 4)
    return np.sum((1 - rates) * 4 * totals.var(axis=1, ddof=1))


def test_every_way_of_leaving_rows_out_keeps_the_design(table):
    weight = table.w * table.inside
    want = variance_of_total(table, weight * (table.y - np.average(table.y, weights=weight)) / weight.sum())
    for rows, options in (
        (table, {"subset": "inside"}),
        (table.assign(w=weight), {}),
        (table.assign(w=table.w.where(table.inside)), {}),
        (table.assign(y=table.y.where(table.inside)), {}),
    ):
        fit = cf.ols("y ~ 1", rows.sample(frac=1, random_state=0), **DESIGN, **options)
        assert fit.bse.item() ** 2 == pytest.approx(want, rel=1e-10)
        assert "28 clusters) within 7 strata" in fit.vcov_description


def test_later_calls_keep_the_design(table):
    """Rows that weigh next to nothing stay in the sample, and so give the same answers by another path."""
    table = table[table.stratum % 4 > 0]
    fit = cf.tobit("y ~ x", table, subset="inside", **DESIGN)
    faint = cf.tobit("y ~ x", table.assign(w=table.w * np.where(table.inside, 1, 1e-12)), **DESIGN)
    for answer in (
        lambda f: f.bse,
        lambda f: f.score_test("z").statistic,
        lambda f: f.means(population=True)["se"],
        lambda f: f.refit(formula="y ~ x + z").bse,
        lambda f: f.with_vcov(cluster=False).bse,
    ):
        assert_allclose(answer(fit), answer(faint), rtol=1e-6)
    rows = cf.tobit("y ~ x", table, subset="inside", weights="w", strata="stratum", **USUAL)
    assert_allclose(rows.with_vcov(cluster="psu").bse, fit.bse, rtol=1e-10)


def test_frequencies_are_repeated_rows_outside_the_subset_too(table):
    options = {"strata": "stratum", "subset": "d == 1", "fpc": "rate"}
    table.loc[:50, "copies"] = 0
    repeated = table.loc[table.index.repeat(table.copies)]
    assert_same_fit(cf.tobit("y ~ x", table, freq_weights="copies", **options), cf.tobit("y ~ x", repeated, **options))


@pytest.mark.parametrize(
    "options",
    [{"cluster": "psu"}, {"cluster": "psu", "fpc": "rate"}, {"fpc": "rate"}, {"freq_weights": "copies"}],
    ids=str,
)
def test_the_bootstrap_draws_the_units_that_lack_rows(table, options):
    fit = cf.tobit("y ~ x", table, strata="stratum", subset="inside", **options, **USUAL)
    # 600 draws leave an error of 3%, and the few clusters make the estimate somewhat nonlinear.
    assert_allclose(fit.with_vcov("bootstrap", reps=600).bse / fit.bse, 1, atol=0.12)


def test_rates_and_counts_are_one_correction(table):
    rates = 0.1 + 0.05 * np.arange(10)
    want = variance_of_total(table, table.w * (table.y - np.average(table.y, weights=table.w)) / table.w.sum(), rates)
    for column in (table.rate, 4 / table.rate, table.rate.astype("float32"), table.rate.where(table.d == 1)):
        assert cf.ols("y ~ 1", table.assign(f=column), fpc="f", **DESIGN).bse.item() ** 2 == pytest.approx(want, 1e-6)
    robust = cf.tobit("y ~ x", table, vcov="robust", **USUAL).bse
    for fpc in (0.25, 3200):
        assert_allclose(cf.tobit("y ~ x", table, fpc=fpc, **USUAL).bse, robust * 0.75**0.5, rtol=1e-9)


def test_a_single_cluster_matters_only_where_it_was_sampled_and_has_rows(table):
    table = table[(table.stratum > 0) | (table.psu == 0)]
    with refuses("Stratum 0 of stratum has a single cluster.*single_cluster='center'"):
        cf.tobit("y ~ x", table, **DESIGN)
    others = cf.tobit("y ~ x", table[table.stratum > 0], **DESIGN)
    assert_same_fit(cf.tobit("y ~ x", table, subset="stratum > 0", **DESIGN), others)
    certain = cf.tobit("y ~ x", table.assign(f=1.0 * (table.stratum == 0)), fpc="f", **DESIGN)
    centred = cf.tobit("y ~ x", table, single_cluster="center", **DESIGN)
    assert (centred.bse > certain.bse).all()
    assert_allclose(centred.with_vcov("bootstrap", reps=600).bse / centred.bse, 1, atol=0.12)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("w / 10", {}, "varies within stratum 0 of stratum"),
        ("-rate", {}, "is negative in stratum 0"),
        ("rate * 0 + 1", {}, "is 1 everywhere"),
        ("rate + 50 * (stratum > 2)", {}, r"mixes sampling rates \(0.1 in stratum 0"),
        ("rate * 0 + 3", {}, "is 3 in stratum 0 of stratum, where 4 clusters were drawn"),
        ("rate * (stratum - 2) / (stratum - 2)", {}, "is missing in stratum 2"),
        ("rate", {"strata": None, "cluster": "village"}, "varies within the sample.*pass strata="),
        ("rate", {"fpc": 500}, "size of the population or of each stratum"),
        ("rate", {"fpc": "absent"}, "no column 'absent'"),
        ("rate", {"vcov": "oim", "weights": None, "strata": None, "cluster": None}, "clashes with fpc="),
        ("rate", {"strata": None, "cluster": ["psu", "stratum"]}, "two-way"),
        ("rate", {"single_cluster": "skip"}, "single_cluster"),
        ("rate", {"single_cluster": "center", "strata": None}, "Pass strata= too"),
        ("rate", {"subset": "x > 99"}, "800 rows left out: not in the subset x > 99"),
    ],
)
def test_refusals_name_their_cause(table, column, options, message):
    with refuses(message):
        cf.tobit("y ~ x", table.assign(f=table.eval(column)), **DESIGN | {"fpc": "f"} | options)


def test_corrected_totals_are_centred_in_their_strata(table):
    """For a mean, the correction divides a cluster's total by √(1 − its share of the rows)."""
    rows = table.inside * 1.0
    shares = np.bincount(table.village, rows) / rows.sum()
    residuals = rows * (table.y - table.y[table.inside].mean()) / np.sqrt(1 - shares[table.village])
    fit = cf.ols("y ~ 1", table, subset="inside", strata="stratum", cluster="psu", fpc="rate")
    want = variance_of_total(table, residuals / rows.sum(), 0.1 + 0.05 * np.arange(10))
    assert fit.bse.item() ** 2 == pytest.approx(want, rel=1e-9)
    assert fit.df_resid == 28 - 7


def test_an_answer_that_rests_on_few_clusters_has_their_degrees_of_freedom(table):
    table = table.assign(few=1 * table.village.isin([0, 5, 10, 15]))
    jackknife = {
        f"jk{village}": np.where(table.stratum == village // 4, (table.village != village) * 4 / 3, 1.0)
        for village in range(40)
    }

    def critical(**options):
        row = cf.ols("y ~ x + few", table.assign(**jackknife), **options).tidy().loc["few"]
        return (row["upper"] - row["estimate"]) / row["se"]

    want = critical(cluster="village")
    assert want > 2.7
    assert critical(strata="stratum", cluster="psu") == pytest.approx(want)
    assert critical(replicate_weights="jk*", replicate_factor=0.75) == pytest.approx(want)
