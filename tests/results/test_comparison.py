"""`compare` and `vuong_test` across scales of the outcome, on users' own fits, and under a survey's design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.results.comparison.folds import Folds
from cornerfit.results.comparison.outcome import SharedOutcome
from tests.helpers import refuses

LLF, ERROR = "log-likelihood", "CV RMSE"


@pytest.fixture
def data(rng):
    x, z, v, e = rng.standard_normal((4, 400))
    works = 0.3 + 0.5 * x + z + v > 0
    y = np.where(works, np.exp(0.5 + 0.3 * x + 0.2 * v + 0.4 * e), 0.0)
    rows = np.arange(400)
    design = {"psu": rows % 10, "stratum": rows // 100, "w": rng.uniform(1, 3, 400)}
    return pd.DataFrame({"y": y, "x": x, "z": z, "works": works * 1, **design})


def tobit_rows(fit, data, law):
    """Each row's log-likelihood of y, where `law` gives scipy's distribution of the latent y."""
    latent = law(fit.params["Intercept"] + fit.params["x"] * data.x, fit.params["sigma"])
    return np.where(data.y > 0, latent.logpdf(data.y), latent.logcdf(0))


def shifted_lognormal(mean, sigma):
    return stats.lognorm(sigma, loc=-1, scale=np.exp(mean))


@pytest.mark.parametrize("design", [{}, {"weights": "w", "cluster": "psu", "strata": "stratum"}])
def test_a_tobit_in_logs_is_compared_by_its_density_of_y(data, design):
    level, logs = (cf.tobit(f"{y} ~ x", data, small_sample=False, **design) for y in ("y", "log1p(y)"))
    rows = np.array([tobit_rows(level, data, stats.norm), tobit_rows(logs, data, shifted_lognormal)])
    weight = data.w / data.w.mean() if design else pd.Series(1.0, data.index)
    table = cf.compare([level, logs], folds=None)
    assert_allclose(table.loc[LLF], rows @ weight)
    assert table.loc["effect of x"].iloc[1] == pytest.approx(logs.effects(levels=True)["estimate"]["x"])
    gaps = rows[0] - rows[1]
    deviations = weight * (gaps - np.average(gaps, weights=weight))
    if design:
        variance = 10 * deviations.groupby([data.stratum, data.psu]).sum().groupby("stratum").var().sum()
    else:
        variance = np.sum(deviations**2)
    assert cf.vuong_test(level, logs).statistic == pytest.approx(gaps @ weight / np.sqrt(variance))


@pytest.mark.parametrize("outcome", ["I(y / 1000)", "I(-3 * y)"])
def test_units_do_not_change_the_likelihood(data, outcome):
    limits = {"left": None, "right": 0} if "-" in outcome else {}
    fits = [cf.tobit("y ~ x", data), cf.tobit(f"{outcome} ~ x", data, **limits)]
    table = cf.compare(fits, folds=None)
    assert_allclose(table.loc[[LLF, "BIC"]].T, [[fits[0].llf, fits[0].bic]] * 2)
    with refuses("differ only in their units"):
        cf.vuong_test(fits[0], cf.tobit(f"{outcome} ~ x + z", data, **limits))


def test_the_named_tobit_of_log_y_does_not_depend_on_units(data):
    one, other = (cf.compare("y ~ x", data.assign(y=data.y * k), models="log_tobit", folds=None) for k in (1, 100))
    assert other.loc[LLF].item() == pytest.approx(one.loc[LLF].item() - data.works.sum() * np.log(100))
    assert one.models.first.censoring["left"] == (data.y == 0).sum()


def test_heckman_with_an_indicator_is_the_model_with_zeros(data):
    marked = cf.heckman("log10(y) ~ x", data, select="works ~ x + z", method="ml")
    corner, tobit = cf.heckman("y ~ x", data, select="x + z", log=True), cf.tobit("y ~ x", data)
    table = cf.compare({"marked": marked, "corner": corner, "tobit": tobit}, folds=2)
    shared = [LLF, "BIC", ERROR, "predicted zeros"]
    assert_allclose(table.loc[shared, "marked"], table.loc[shared, "corner"], rtol=1e-6)
    assert cf.vuong_test(marked, tobit).statistic == pytest.approx(cf.vuong_test(corner, tobit).statistic)
    with refuses("not valid for nested"):
        cf.vuong_test(cf.hurdle("y ~ x", data, select="x + z", amount="lognormal"), marked)
    data["y"] += 1
    with refuses("see y differently"):
        cf.compare([cf.heckman("y ~ x", data, select="works ~ x + z"), cf.ols("y ~ x", data)])


def test_an_instrumented_likelihood_is_not_that_of_y_alone(data):
    data["price"] = data.z + data.w
    joint, hurdle = cf.ivtobit("y ~ x + [price ~ z]", data), cf.hurdle("y ~ x", data)
    with refuses("also that of price"):
        cf.vuong_test(joint, hurdle)
    assert cf.compare([joint, hurdle], folds=None).loc[LLF].isna().tolist() == [True, False]


def test_random_effects_have_a_likelihood_of_the_same_rows(data):
    fits = [cf.tobit("y ~ x", data), cf.tobit("y ~ x + (1 | psu)", data), cf.panel_tobit("y ~ x", data, entity="psu")]
    assert_allclose(cf.compare(fits, folds=None).loc[LLF], [fit.llf for fit in fits])


def test_own_fits_give_the_table_of_the_formula_in_any_order(data):
    data["kind"] = pd.Categorical(data.index % 3)
    formula, design = "y ~ x + kind", {"cluster": "psu", "strata": "stratum", "weights": "w"}
    named = cf.compare(formula, data, models=["ols", "tobit"], folds=2, **design)
    shuffled = data.sample(frac=1, random_state=0)
    own = cf.compare([cf.tobit(formula, shuffled, **design), cf.ols(formula, data, **design)], folds=2)
    assert_allclose(own.loc[named.index, named.columns], named)


def test_a_category_of_numbers_stays_a_category_in_the_folds(data):
    data["kind"] = pd.Categorical(data.index % 3)
    errors = [cf.compare(f"y ~ {term}", data, models="ols").loc[ERROR].item() for term in ("kind", "C(kind)")]
    assert errors[0] == pytest.approx(errors[1])


def test_folds_keep_clusters_whole_and_spread_strata(data):
    fit = cf.ols("y ~ x", data, cluster="psu", strata="stratum")
    shared = SharedOutcome.of({"ols": fit}, "compare")
    data["fold"] = Folds.of(shared, [fit], shared.recorded, 5, None).scored.argmax(axis=0)
    assert (data.groupby(["stratum", "psu"]).fold.nunique() == 1).all()
    assert (data.groupby(["stratum", "fold"]).psu.nunique() == 2).all()


def test_absorbed_levels_have_the_held_out_error_of_dummies(data):
    table = cf.compare([cf.ols("y ~ x", data, absorb="psu"), cf.ols("y ~ x + C(psu)", data)], folds=3)
    assert table.loc[ERROR].iloc[0] == pytest.approx(table.loc[ERROR].iloc[1])
    with refuses("No held-out row can be predicted"):
        cf.compare([cf.ols("y ~ x", data, absorb="psu", cluster="psu")])


def test_fits_that_do_not_compare_are_refused_with_the_cause(data):
    tobit = cf.tobit("y ~ x", data)
    others = {
        "tobit and ols have different rows .400 and 399": cf.ols("y ~ x", data[1:]),
        "as many observations, but not the same": cf.ols("y ~ x", data.assign(y=data.y * 2)),
        "same outcome, not y and z": cf.ols("z ~ x", data),
        "does not rise or fall": cf.probit("I(y > 0) ~ x", data),
        "tobit has none and ols has weights='w'": cf.ols("y ~ x", data, weights="w"),
        "see y differently": cf.tobit("y ~ x", data, right=3),
        "single fits": "ols",
    }
    for message, other in others.items():
        with refuses(message):
            cf.compare([tobit, other])
    with refuses("one table"):
        cf.compare([cf.ols("y ~ a", data.assign(a=data.x)), cf.ols("y ~ b", data.assign(b=data.z))])
    with refuses("different cluster columns"):
        cf.compare([tobit.with_vcov(cluster="psu"), cf.ols("y ~ x", data, cluster="stratum")])
    with refuses("weights= is for the models"):
        cf.compare([tobit], weights="w")
    with refuses("one list of fits"):
        cf.compare([])


def test_the_command_compares_saved_fits(data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    data.to_parquet("rows.parquet")
    fits = {"level": cf.tobit("y ~ x", data), "logs": cf.tobit("log1p(y) ~ x", data)}
    for name, fit in fits.items():
        fit.save(f"{name}.json")
    assert main(["compare", "rows.parquet", "level.json", "logs.json", "--folds", "2"]) == 0
    assert capfd.readouterr().out.strip() == cf.compare(fits, folds=2).to_text().strip()


def test_a_joint_likelihood_is_marked_when_it_stands_alone(rng):
    z, v, u = rng.normal(size=(3, 300))
    data = pd.DataFrame({"z": z, "x": z + v, "y": np.maximum(z + 1.5 * v + u, 0)})
    fit = cf.ivtobit("y ~ [x ~ z]", data)
    table = cf.compare([fit], folds=None)
    assert table.loc[LLF].item() == pytest.approx(fit.llf)
    assert "The likelihood of ivtobit is that of x too" in " ".join(table.notes)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_folds_of_a_wide_table_draw_no_warning_from_pandas(rng):
    table = pd.DataFrame(rng.standard_normal((600, 110))).add_prefix("x")
    table["y"] = np.maximum(table.x0 + rng.standard_normal(600), 0)
    fits = {"ols": cf.ols("y ~ .", table), "tobit": cf.tobit("y ~ .", table)}
    assert "tobit" in str(cf.compare(fits))
