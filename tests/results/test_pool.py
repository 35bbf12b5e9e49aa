"""Rubin's rules against mice and mitml, against identities, and on fits that must be refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.storage.soundness import checksum
from tests.helpers import draw, refuses, warns
from tests.models import CALLS, everything

MICE = json.loads((Path(__file__).parents[1] / "reference" / "imputation" / "mice.json").read_text("utf-8"))
FORMULA = "hours ~ educ + exper + age + kidslt6"


@pytest.fixture(scope="module")
def copies():
    rows = cf.datasets.mroz().iloc[::6].reset_index(drop=True)
    found = [rows.copy() for _ in range(5)]
    for name, imputed in MICE["imputed"].items():
        for copy, values in zip(found, imputed["values"], strict=True):
            copy.loc[imputed["rows"], name] = values
    return found


@pytest.fixture(scope="module")
def pooled(copies):
    return cf.pool(cf.tobit(FORMULA, copy, small_sample=False) for copy in copies)


def jittered(table, rng, m=3):
    """Copies in which a fifth of z differs."""
    gaps = rng.random(len(table)) < 0.2
    return [table.assign(z=table.z + 0.5 * gaps * rng.standard_normal(len(table))) for _ in range(m)]


def assert_rubin(got, tables):
    estimates, errors = (np.array([table[column] for table in tables]) for column in ("estimate", "se"))
    assert_allclose(got["estimate"], estimates.mean(axis=0), atol=1e-12)
    variance = np.mean(errors**2, axis=0) + (1 + 1 / len(tables)) * estimates.var(axis=0, ddof=1)
    assert_allclose(got["se"], np.sqrt(variance), atol=1e-12)


def assert_test(test, want):
    got = {key: getattr(test, key) for key in want}
    assert got == pytest.approx(want, rel=1e-6)


def test_least_squares_agrees_with_mice_and_mitml(copies):
    found = cf.pool([cf.ols(FORMULA, copy, vcov="oim") for copy in copies])
    for column, want in MICE["ols"].items():
        assert_allclose(found.tidy()[column], want, rtol=1e-9)
    assert_test(found.wald_test("educ, exper"), MICE["ols_test"])


def test_the_tobit_and_its_effects_agree_with_mice_and_mitml(pooled):
    for name, want in MICE["tobit"].items():
        assert pooled.tidy().loc[name, list(want)].to_dict() == pytest.approx(want, rel=1e-6)
    want = MICE["tobit_effect"]
    assert pooled.effects().loc["educ", list(want)].to_dict() == pytest.approx(want, rel=1e-6)
    assert_test(pooled.wald_test("educ, exper"), MICE["tobit_test"])
    assert_test(cf.pool([pooled.fits[1], pooled.fits[2]]).wald_test("educ, exper"), MICE["tobit_test_of_two"])


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize("options", [{}, {"vcov": "robust"}, {"cluster": "age"}])
def test_every_way_to_one_coefficient_agrees(copies, options):
    found = cf.pool([cf.tobit(FORMULA, copy, **options) for copy in copies])
    row = found.tidy().loc["exper"]
    assert_allclose(found.combine("exper").iloc[0], row)
    assert_allclose(found.effects("latent").loc["exper"], row)
    assert found.wald_test("exper").pvalue == pytest.approx(row["pvalue"]) == found.pvalues["exper"]
    assert_allclose(np.diag(found.cov_params()), found.bse**2)
    assert_allclose(found.conf_int().loc["exper"], row[["lower", "upper"]])


def test_a_joint_test_on_few_clusters_is_hotellings(copies):
    names = ["educ", "exper"]
    fits = [cf.ols(FORMULA, copy.assign(g=np.arange(len(copy)) % 8), cluster="g") for copy in copies]
    own, m = [fit.wald_test(names) for fit in fits], len(fits)
    estimates = np.array([fit.params[names] for fit in fits])
    inverse = np.linalg.inv(np.mean([fit.cov_params().loc[names, names] for fit in fits], axis=0))
    r, t = (1 + 1 / m) * np.trace(np.cov(estimates.T) @ inverse) / 2, 2 * (m - 1)
    wishart = (1 + r) ** 2 / np.mean([1 / (test.denominator + 1) for test in own])
    statistic = estimates.mean(axis=0) @ inverse @ estimates.mean(axis=0) / (2 * (1 + r)) * (wishart - 1) / wishart
    denominator = 1 / (1 / (wishart - 1) + 1 / (4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2))
    assert_test(cf.pool(fits).wald_test(names), {"statistic": statistic, "denominator": denominator})
    with warns("same estimates"):
        assert cf.pool([fits[0]] * m).wald_test(names).pvalue == pytest.approx(own[0].pvalue)


def test_a_column_of_a_pooled_fit_is_the_callers_own(pooled):
    errors = pooled.bse
    errors.iloc[:] = 0.0
    assert_allclose(pooled.bse, pooled.tidy()["se"])


def test_units_and_the_order_of_imputations_do_not_matter(copies, pooled):
    other = cf.pool([cf.tobit(FORMULA, c.assign(educ=c.educ * 1e9)[::-1], small_sample=False) for c in copies[::-1]])
    assert_allclose(other.tidy()[["z", "df", "fmi"]], pooled.tidy()[["z", "df", "fmi"]], rtol=1e-6)
    assert_test(other.wald_test("educ, exper"), MICE["tobit_test"])
    assert_allclose(other.predict()[::-1], pooled.predict(), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize("name", CALLS)
def test_every_model_pools(name):
    rng = np.random.default_rng(1)
    fits = [CALLS[name](copy) for copy in jittered(everything(rng), rng, 2)]
    found = cf.pool(fits)
    assert_rubin(found.tidy(), [fit.tidy() for fit in fits])
    assert_rubin(found.effects(variables="z"), [fit.effects(variables="z") for fit in fits])
    z = "z" if "z" in found.params else "y.z"
    assert found.wald_test(z).pvalue == pytest.approx(found.pvalues[z], rel=1e-5)


def test_answers_keep_their_null_and_their_range(pooled):
    fits = pooled.fits.values()
    assert_rubin(pooled.decompose(), [fit.decompose() for fit in fits])
    ratio = pooled.means(at={"kidslt6": [0, 1]}, contrast="ratio", alpha=0.1).iloc[0]
    assert ratio["z"] == pytest.approx((ratio["estimate"] - 1) / ratio["se"])
    assert ratio["upper"] == pytest.approx(ratio["estimate"] + stats.t.ppf(0.95, ratio["df"]) * ratio["se"])
    rare = pooled.means("probability", at={"kidslt6": 4}).iloc[0]
    assert rare["estimate"] - 2 * rare["se"] < 0 < rare["lower"] < rare["estimate"] < rare["upper"] < 1
    sigma = pooled.tidy().loc["sigma"]
    assert sigma["lower"] * sigma["upper"] == pytest.approx(sigma["estimate"] ** 2)


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
def test_a_correlation_and_a_scale_near_zero_stay_in_range(rng):
    tables = jittered(everything(rng, 300), rng)
    rho = cf.pool([CALLS["heckman"](table, method="ml") for table in tables]).tidy(1e-12).loc["rho"]
    assert -1 < rho["lower"] < rho["estimate"] < rho["upper"] < 1
    tables = jittered(draw(rng, 300).assign(person=np.arange(300) // 3), rng)
    scale = cf.pool([cf.panel_tobit("y ~ x + z", table, entity="person") for table in tables]).tidy().loc["sigma_u"]
    assert scale["lower"] == 0 <= scale["estimate"] < scale["upper"] < 2


def test_predictions(pooled, copies):
    fits, rows = pooled.fits.values(), copies[0].head(20).assign(kidslt6=3)
    assert_allclose(pooled.predict(), np.mean([fit.predict() for fit in fits], axis=0))
    found = pooled.predict(rows, "probability", 0.99)
    assert_rubin(found, [fit.predict(rows, "probability", 0.99) for fit in fits])
    assert found["lower"].gt(0).all()
    assert found["upper"].lt(1).all()
    median = pooled.predict(rows, "median", 0.99)
    assert median["lower"].eq(0).all()
    assert median["upper"][median["estimate"] == 0].gt(0).any()
    stacked = pd.concat(copies, keys=range(5)).rename_axis(["copy", None]).reset_index("copy").reset_index(drop=True)
    with refuses("different indexes"):
        cf.pool([cf.tobit(FORMULA, copy) for _, copy in stacked.groupby("copy")]).predict()
    by_subset = cf.pool([cf.tobit(FORMULA, stacked, subset=f"copy == {i}") for i in range(5)])
    assert_allclose(by_subset.params, pooled.params)
    with refuses("no row in common"):
        by_subset.predict()


def test_replicate_weights_give_the_variance_within_imputations(rng):
    table = draw(rng, 200)
    names = [f"rep{r}" for r in range(20)]
    table = table.assign(**{name: table.w * rng.choice([0.5, 1.5], 200) for name in names})
    tables, by_hand = jittered(table, rng), []
    for copy in tables:
        slope, *others = (np.polyfit(copy.z, copy.y, 1, w=np.sqrt(copy[name]))[0] for name in ("w", *names))
        by_hand.append({"estimate": slope, "se": np.sqrt(0.2 * np.sum((others - slope) ** 2))})
    fits = [cf.ols("y ~ z", copy, weights="w", replicate_weights="rep*", replicate_factor=0.2) for copy in tables]
    found = cf.pool(fits)
    assert_rubin(found.tidy().loc["z"], by_hand)
    assert_rubin(found.effects().loc["z"], by_hand)
    missing = 1 - np.mean([fit.bse**2 for fit in fits], axis=0) / found.bse**2
    satterthwaite = 1 / (missing**2 / (len(fits) - 1) + (1 - missing) ** 2 / fits[0].df_resid)
    assert_allclose(found.tidy()["df"], satterthwaite, rtol=1e-3)  # leverage lowers each answer's a little
    assert_allclose(found.wald_test("z = 0").pvalue, found.pvalues["z"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize("strength", [0.0, 0.25])
def test_weak_instruments_keep_their_wide_intervals(strength):
    rng = np.random.default_rng(3)
    table = draw(rng).assign(spare=rng.standard_normal(600))
    table["y2"] = strength * table.spare + table.latent - table.x + rng.standard_normal(600)
    fits = [cf.ivtobit("y ~ x + z + [y2 ~ spare]", copy, method="control") for copy in jittered(table, rng)]
    own, found = pd.DataFrame([fit.tidy().loc["y2"] for fit in fits]), cf.pool(fits).tidy().loc["y2"]
    assert (own["lower"] < own["estimate"] - 2.2 * own["se"]).all()
    assert found["lower"] <= own["lower"].mean()
    assert found["upper"] >= own["upper"].mean()
    assert np.isinf(found["lower"]) == (strength == 0)


def test_an_unbounded_set_that_leaves_out_zero_keeps_its_test():
    rng = np.random.default_rng(3)
    x, spare, v, e = rng.standard_normal((4, 300))
    table = pd.DataFrame({"x": x, "spare": spare, "y2": v, "y": 0.25 * spare + e})
    with warns("Weak instruments"):
        fits = [cf.ols("y ~ x + [y2 ~ spare]", table.assign(x=x + 1e-6 * rng.standard_normal(300))) for _ in range(3)]
    own, found = fits[0].tidy().loc["y2"], cf.pool(fits).tidy().loc["y2"]
    assert np.isinf(found["upper"]) and own["pvalue"] < 0.01
    assert_allclose(found["pvalue"], own["pvalue"], rtol=1e-2)


def test_constraints_leave_what_they_fix_untested(copies):
    found = cf.pool([cf.tobit(FORMULA, copy, constraints="age = -30.1, educ = exper") for copy in copies])
    for row in (found.tidy().loc["age"], found.combine("educ - exper").iloc[0]):
        assert row["se"] == 0
        assert np.isnan(row["pvalue"])
    assert found.conf_int().loc["age"].tolist() == pytest.approx([-30.1, -30.1])


def test_identical_fits_give_the_fit_itself(pooled):
    fit = pooled.first
    with warns("same estimates"):
        found = cf.pool([fit] * 3)
    assert_allclose(found.tidy()[fit.tidy().columns], fit.tidy())
    assert found.fmi.eq(0).all()
    assert found.wald_test("educ, age, exper").pvalue == pytest.approx(fit.wald_test("educ, age, exper").pvalue)


def test_rows_that_imputed_values_pick(copies):
    with warns("observations, as when imputed values decide"):
        found = cf.pool([cf.tobit(FORMULA, copy, subset="exper > 4") for copy in copies])
    assert found.nobs == min((copy.exper > 4).sum() for copy in copies)


def _ranked(table, lowest="a"):
    return table.assign(rank=np.where(table.age < 38, lowest, np.where(table.age < 46, "b", "c")))


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize(
    ("fits", "cause"),
    [
        (lambda a, b: [], "at least two"),
        (lambda a, b: cf.tobit(FORMULA, a), "got 1 fit"),
        (lambda a, b: [a, b], "not a DataFrame"),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.ols(FORMULA, b)], "cf.tobit in imputation 1 and cf.ols in"),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit("hours ~ educ", b)], "their formula"),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit(FORMULA, b, dist="logistic")], "option dist="),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit(FORMULA, b).with_vcov("robust")], "option vcov="),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit(FORMULA, b, right=2000)], "right limit"),
        (lambda a, b: [cf.tobit(FORMULA, a, subset=f"city == {i}") for i in (0, 1)], "option subset="),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit(FORMULA, b.head(100))], "size of their data"),
        (lambda a, b: [cf.tobit(FORMULA, a.assign(educ=a.educ.shift())), cf.tobit(FORMULA, b)], "missing values"),
        (lambda a, b: [cf.tobit("hours ~ rank", _ranked(a, low)) for low in ("a", "aa")], "no rows of 'a' in imp"),
        (lambda a, b: [cf.tobit(FORMULA, a), cf.tobit(FORMULA, b.assign(exper=b.age))], "columns, such as age"),
        (lambda a, b: [cf.tobit("hours ~ center(educ)", t) for t in (a, b)], r"center\(educ\) took its centre"),
        (lambda a, b: [cf.tobit("hours ~ bs(exper, df=6)", t) for t in (a, b)], "knots"),
        (lambda a, b: [cf.tobit("hours ~ poly(exper, 2)", t) for t in (a, b)], "mean different things"),
        (lambda a, b: [cf.tobit(FORMULA, a)] * 2 + [cf.tobit(FORMULA, b)], "listed twice"),
        (lambda a, b: [cf.clad(FORMULA, a, quantile=[0.7, 0.8])] * 2, r"result.fits\[0.7\]"),
    ],
)
def test_fits_that_do_not_belong_together(copies, fits, cause):
    given = fits(*copies[:2])
    with refuses(cause):
        cf.pool(given)


def test_transforms_that_all_share_are_pooled(copies):
    formula = "hours ~ center(age) + I(educ - 12) + bs(exper, knots=[10], lower_bound=0, upper_bound=45)"
    fits = [cf.tobit(formula, copy.sample(frac=1, random_state=i)) for i, copy in enumerate(copies[:2])]
    assert_rubin(cf.pool(fits).tidy(), [fit.tidy() for fit in fits])


def test_questions_that_cannot_be_pooled(pooled, copies):
    with refuses(r"\.fits\[1\]\.diagnose"):
        pooled.diagnose()
    with refuses("percentiles"):
        pooled.effects(method="percentile")
    lacking = cf.pool([cf.tobit(FORMULA, _ranked(*pair)) for pair in zip(copies, "ab", strict=False)])
    with refuses(r"different rows for this answer \('a'\)"):
        lacking.means(by="rank")
    squared = [copy.assign(square=copies[0].exper ** 2) for copy in copies[:2]]
    stale = cf.pool([cf.tobit("hours ~ exper + square", copy) for copy in squared])
    with refuses("square in imputation 1 and none in imputation 2"):
        stale.effects()


def test_the_summary(pooled):
    text = repr(pooled.summary())
    assert "Tobit, 5 imputations" in text
    (line,) = (line for line in text.splitlines() if line.startswith("educ"))
    assert [float(cell) for cell in line.split()[1:]] == pytest.approx(pooled.tidy().loc["educ"].tolist(), rel=0.02)
    assert pooled.wald_test("educ, exper, age, kidslt6").distribution in text


def test_saving(pooled, copies, tmp_path):
    pooled.save(path := tmp_path / "pooled.json")
    for again in (cf.load(path), pickle.loads(pickle.dumps(pooled))):
        assert repr(again.summary()) == repr(pooled.summary())
        assert_allclose(again.predict(copies[0], interval=0.9), pooled.predict(copies[0], interval=0.9))
    assert_allclose(cf.load(path).with_data(copies).effects(), pooled.effects())
    document = json.loads(path.read_text())
    for change, fault in [({"keys": [1] * 5}, "key"), ({"collection": "quantile"}, "not known"), ({"fits": 1}, "list")]:
        path.write_text(json.dumps(document | change | {"checksum": checksum(document | change)}))
        with refuses(fault):
            cf.load(path)


def test_several_quantiles_are_a_collection_too(mroz, tmp_path):
    process = cf.clad(FORMULA, mroz, quantile=[0.7, 0.9])
    assert_allclose(
        process.combine("educ - age").loc[("educ - age", 0.9)], process.fits[0.9].combine("educ - age").iloc[0]
    )
    process.save(tmp_path / "process.json")
    assert_allclose(cf.load(tmp_path / "process.json").predict(mroz), process.predict())


def test_the_models_of_compare_are_a_collection(mroz, tmp_path):
    table = cf.compare(FORMULA, mroz, models=["ols", "tobit"], folds=None)
    effects = table.models.effects().loc["educ"]
    assert_allclose(effects["estimate"], table.loc["effect of educ"])
    assert_allclose(effects.loc["tobit"], cf.tobit(FORMULA, mroz).effects().loc["educ"])
    table.models.save(tmp_path / "models.json")
    assert_allclose(cf.load(tmp_path / "models.json").predict(mroz), table.models.predict())


def test_completion_offers_only_the_users_calls(pooled):
    assert {"params", "effects", "summary"} <= set(dir(pooled.first))
    assert not {"memory", "recipe", "rows_needed"} & set(dir(pooled.first))


def test_the_command(pooled, copies, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    original = copies[0].assign(educ=copies[0].educ.mask(copies[0].educ != copies[1].educ))
    stacked = pd.concat([copy.assign(m=i) for i, copy in enumerate([original, *copies])])
    stacked.to_csv("long.csv", index=False)
    call = ["tobit", "long.csv", FORMULA, "--no-small-sample", "--imputation", "m"]
    assert main([*call, "--effects", "--format", "json", "--save", "fit.json"]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["bse"] == pytest.approx(pooled.bse.to_dict())
    assert json.loads(out)["effects"]["educ"]["se"] == pytest.approx(MICE["tobit_effect"]["se"])
    assert "left out as the original" in err
    assert main(["predict", "fit.json", "long.csv", "--interval", "0.9", "--output", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv"), pooled.predict(stacked, interval=0.9))
    stacked.iloc[:-3].to_csv("long.csv", index=False)
    assert main(call) == 2
    assert "whole copy" in capfd.readouterr().err
