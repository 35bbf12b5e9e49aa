"""Instruments in `ols`, `probit`, `fractional` and `exponential`. reference/instruments.json has other software's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import cornerfit as cf
from cornerfit.errors import quietly
from tests.helpers import assert_same_fit, jacobian, refuses, warns

BRACKETS, USUAL = "x + [w ~ z1 + z2]", {"small_sample": False}
MEANS = {
    "logit": ("fractional", "share", {"link": "logit"}, special.expit),
    "probit": ("fractional", "share", {"link": "probit"}, special.ndtr),
    "poisson": ("exponential", "count", {}, np.exp),
}


def rows(n=400, strength=0.7, seed=0):
    """The first-stage error is skewed, and `pair` has two rows in each level."""
    rng = np.random.default_rng(seed)
    (x, z1, z2, noise), v = rng.standard_normal((4, n)), rng.gamma(4, 0.5, n) - 2
    w = 0.3 * x + strength * (z1 + z2) + v
    index = 0.3 * x + 0.4 * w + 0.3 * v
    outcomes = {"y": index + noise, "share": special.ndtr(index + noise), "count": rng.poisson(np.exp(index))}
    groups = {"pair": np.arange(n) // 2, "town": np.arange(n) // 10, "year": rng.integers(0, 5, n)}
    return pd.DataFrame({"x": x, "z1": z1, "z2": z2, "w": w, "d": (index + noise > 0) * 1} | outcomes | groups)


def designs(table):
    ones = np.ones(len(table))
    return np.column_stack([ones, table.x, table.w]), np.column_stack([ones, table.x, table.z1, table.z2])


def test_diagnostics_of_2sls_agree_with_aer():
    """AER 1.2-16, summary(ivreg(...), diagnostics = TRUE). Its Sargan statistic S gives Basmann's, S(n − k)/(n − S)."""
    fit = cf.ols("hours ~ educ + age + kidslt6 + [nwifeinc ~ huseduc + husage]", cf.datasets.mroz(), **USUAL)
    assert_allclose([fit.params["nwifeinc"], fit.bse["nwifeinc"]], [-26.639709010, 10.3320117455], rtol=1e-9)
    assert_allclose(fit.first_stages().loc["nwifeinc", ["F", "pvalue"]], [28.92585865873, 7.9499692293e-13], rtol=1e-8)
    assert fit.exogeneity_test().statistic == pytest.approx(2.46922559721, rel=1e-8)
    basmann = 0.76942118056 * 747 / (753 - 0.76942118056)
    assert fit.overidentification_test().statistic == pytest.approx(basmann, rel=1 / 746)  # it also fits nwifeinc


@pytest.mark.parametrize("cluster", [None, "town"])
def test_2sls_allows_for_the_leverage_of_the_projected_regressors(cluster):
    table = rows()
    x, z = designs(table)
    fitted = z @ np.linalg.lstsq(z, x)[0]
    solve = np.linalg.pinv(fitted)
    residuals, influences = table.y.to_numpy() - x @ solve @ table.y, []
    for own in table.groupby(cluster or table.index).indices.values():
        values, vectors = np.linalg.eigh(np.eye(len(own)) - fitted[own] @ solve[:, own])
        influences.append(solve[:, own] @ (vectors / np.sqrt(values)) @ vectors.T @ residuals[own])
    assert_allclose(
        cf.ols(f"y ~ {BRACKETS}", table, cluster=cluster).bse, np.linalg.norm(influences, axis=0), rtol=1e-8
    )


@pytest.mark.parametrize("errors", [{}, {"vcov": "oim"}, {"cluster": "town"}])
def test_absorbed_levels_give_what_their_dummies_do(errors):
    table = rows(200)
    fit = cf.ols(f"y ~ {BRACKETS}", table, absorb="pair", **errors)
    with quietly():
        typed = cf.ols(f"y ~ {BRACKETS} + C(pair)", table, **errors)
    assert_allclose(fit.params, typed.params[["x", "w"]], rtol=1e-9)
    assert_allclose(fit.bse, typed.bse[["x", "w"]], rtol=1e-6)
    assert_allclose(fit.predict(), typed.predict(), atol=1e-9)
    for test in (lambda one: one.exogeneity_test(), lambda one: one.anderson_rubin_test(0.3)):
        # The endogenous regressor's degree of freedom, one in about 100, is counted before the levels' or after them.
        assert test(fit).statistic == pytest.approx(test(typed).statistic, rel=0.01)
    for one in (fit, typed):
        want = one.first_stage().wald_test(["z1", "z2"])
        assert_allclose(one.first_stages().loc["w", "F"], want.statistic, rtol=1e-9)


@pytest.mark.parametrize(
    "errors",
    [
        {"vcov": "robust"},
        {"cluster": "year"},
        {"cluster": "town", "weights": "weight"},
        {"cluster": "town", "strata": "half"},
    ],
)
@pytest.mark.parametrize(("estimator", "outcome"), [("ols", "y"), ("ivtobit", "count"), ("probit", "d")])
def test_tests_of_the_instruments_allow_for_leverage_as_any_wald_test_does(estimator, outcome, errors):
    table = rows(100).assign(weight=1 + np.arange(100) % 3, half=np.arange(100) // 50)
    fit = getattr(cf, estimator)(f"{outcome} ~ {BRACKETS}", table, **errors)
    first = cf.ols("w ~ x + z1 + z2", table, **errors)
    want = first.wald_test(["z1", "z2"])
    assert_allclose(fit.first_stages().loc["w", ["F", "pvalue"]], [want.statistic, want.pvalue], rtol=1e-8)
    plain = getattr(cf, fit.plain_estimator)
    want = plain(f"{outcome} ~ x + w + v", table.assign(v=first.residuals()), **errors).wald_test("v")
    assert fit.exogeneity_test().pvalue == pytest.approx(want.pvalue, rel=1e-6)


def test_as_many_clusters_as_instruments_test_nothing():
    with warns("too few clusters"):
        fit = cf.ols(f"y ~ {BRACKETS}", rows().eval("half = town % 2"), cluster="half")
    with refuses("too few clusters"):
        fit.anderson_rubin()


def test_levels_within_clusters_cost_the_first_stage_nothing():
    table = rows()
    fit = cf.ols(f"y ~ {BRACKETS}", table, absorb="pair", cluster="town", **USUAL)
    want = fit.first_stage().wald_test(["z1", "z2"]).statistic
    assert fit.first_stages().loc["w", "F"] == pytest.approx(want, rel=1e-9)


def test_anderson_rubin_after_2sls_is_the_regression_of_the_restricted_outcome():
    table = rows()
    want = cf.ols("I(y - 0.3 * w) ~ x + z1 + z2", table, vcov="robust", **USUAL).wald_test(["z1", "z2"])
    got = cf.ols(f"y ~ {BRACKETS}", table, vcov="robust", **USUAL).anderson_rubin_test(0.3)
    assert got.statistic / 2 == pytest.approx(want.statistic * (len(table) - 4) / (len(table) - 1), rel=1e-9)


def test_2sls_instruments_every_term_of_an_endogenous_variable():
    table = rows(2000)
    inside = cf.ols("y ~ x + [w + w:x ~ z1 + z2 + z1:x]", table)
    assert_same_fit(cf.ols("y ~ x + w:x + [w ~ z1 + z2 + z1:x]", table), inside)
    x, z = (
        np.column_stack([one, table[name] * table.x]) for one, name in zip(designs(table), ["w", "z1"], strict=True)
    )
    assert_allclose(inside.params, np.linalg.lstsq(z @ np.linalg.lstsq(z, x)[0], table.y)[0], rtol=1e-9)
    with refuses("each square or interaction of an endogenous regressor needs its own"):
        cf.ols("y ~ x + I(w**2) + [w ~ z1]", table)


def test_2sls_takes_first_stage_errors_that_add_up_to_zero():
    """As schooling and experience do, given age."""
    table = rows().eval("rest = z2 - w")
    fit, same = cf.ols("y ~ x + [w + rest ~ z1 + z2]", table), cf.ols("y ~ x + z2 + [w ~ z1]", table)
    assert_allclose([fit.params["rest"], fit.bse["rest"]], [same.params["z2"], same.bse["z2"]], rtol=1e-9)
    with refuses("is a combination of the others"):
        fit.exogeneity_test()


def test_the_first_stage_of_a_category_is_that_of_its_dummy():
    table = rows().assign(high=lambda table: np.where(table.w > 0, "yes", "no"))
    want = cf.ols("I(1 * (w > 0)) ~ x + z1 + z2", table)
    assert_same_fit(cf.ols("y ~ x + [high ~ z1 + z2]", table).first_stage(), want)


def test_constraints_in_2sls():
    table = rows()
    fit, want = cf.ols(f"y ~ {BRACKETS}", table, constraints="x = 0.3"), table.assign(y=table.y - 0.3 * table.x)
    assert fit.params["w"] == pytest.approx(cf.ols("y ~ [w ~ z1 + z2 + x]", want).params["w"], rel=1e-9)


@pytest.mark.parametrize("name", MEANS)
def test_control_functions_against_their_stacked_moments(name):
    """Both steps and the average effect as one set of moment conditions, with a numerical sandwich."""
    (estimator, outcome, options, mean), table = MEANS[name], rows(200)
    fit, (x, z) = getattr(cf, estimator)(f"{outcome} ~ {BRACKETS}", table, **options, **USUAL), designs(table)

    def moments(at):
        v = table.w.to_numpy() - z @ at[4:8]
        index = x @ at[:3] + at[3] * v
        weight = stats.norm.pdf(index) / (mean(index) * mean(-index)) if name == "probit" else 1.0
        by_v = mean((x @ at[:3])[:, None] + at[3] * v).mean(axis=0)
        gap = (table[outcome].to_numpy() - mean(index)) * weight
        return np.column_stack([x * gap[:, None], v * gap, z * v[:, None], by_v - at[8]])

    answer = fit.means().iloc[0]
    at = np.append(fit.params, answer["estimate"])
    influence = np.linalg.solve(jacobian(lambda at: moments(at).sum(axis=0), at, 1e-3), moments(at).T)
    errors = np.linalg.norm(influence, axis=1) * np.sqrt(200 / 199)
    assert_allclose(influence.sum(axis=1), 0, atol=2e-5)  # the accuracy of the grid
    assert_allclose(fit.bse, errors[:8], rtol=1e-5)
    assert answer["se"] == pytest.approx(errors[8], rel=1e-3)


def test_the_iv_probit_averages_over_its_residuals():
    table = rows()
    fit, (x, z) = cf.probit(f"d ~ {BRACKETS}", table), designs(table)
    p = fit.params
    index, v = x @ p.iloc[:3], (table.w.to_numpy() - z @ p.iloc[3:7]) / p["sigma.w"]
    want = special.ndtr((index[:, None] + p["rho"] * v) / np.sqrt(1 - p["rho"] ** 2)).mean(axis=1)
    assert_allclose(fit.predict(), want, atol=3e-5)
    assert_allclose(cf.probit(f"d ~ {BRACKETS}", table, asf="normal").predict(), special.ndtr(index), atol=1e-9)


def test_a_probit_with_a_cornered_regressor_is_that_system():
    table = rows().eval("w = w * (w > 0)")
    fit = cf.probit(f"d ~ {BRACKETS}", table)
    want = cf.system(["w ~ x + z1 + z2", cf.equation("d ~ x + w", "probit")], table)
    assert_allclose(
        [fit.llf, fit.params["w"], fit.bse["w"]], [want.llf, want.params["d.w"], want.bse["d.w"]], rtol=1e-6
    )


def test_a_probit_with_a_cornered_regressor_has_the_set_of_the_linear_first_stage():
    table = rows().eval("w = w * (w > 0)")
    fit = cf.probit(f"d ~ {BRACKETS}", table)
    with quietly():
        want = cf.probit(f"d ~ {BRACKETS}", table, first="linear").anderson_rubin()
    assert_allclose(fit.anderson_rubin().intervals, want.intervals, rtol=1e-8)
    assert "Anderson–Rubin set for w, approximate" in str(fit.summary())


def test_useless_instruments_leave_a_probits_effects_unbounded():
    with quietly():
        fit = cf.probit("d ~ x + [w ~ z1]", rows(strength=0.0))
    assert fit.effects(variables="w")[["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]]
    assert_allclose(fit.conf_int().loc["w"], np.ravel(fit.anderson_rubin().intervals)[[0, -1]])


@pytest.mark.parametrize("term", ["w", "I(-2 * w)"])
def test_an_effect_of_2sls_has_the_anderson_rubin_interval_of_its_coefficient(term):
    fit = cf.ols(f"y ~ x + [{term} ~ z1]", rows(strength=0.3))
    want = np.sort(np.ravel(fit.anderson_rubin().intervals) * (1 if term == "w" else -2))
    assert_allclose(fit.effects(variables="w")[["lower", "upper"]].to_numpy()[0], want)


def test_a_probits_anderson_rubin_set_is_in_the_units_of_its_coefficients():
    strong = cf.probit("d ~ x + [w ~ z1]", rows(10_000, 2.0), asf="normal", **USUAL)
    gaps = (strong.conf_int().loc["w"] - list(strong.anderson_rubin().intervals[0])) / strong.bse["w"]
    assert_allclose(gaps, 0, atol=0.02)
    with warns("Weak instruments"):
        weak = cf.probit(f"d ~ {BRACKETS}", rows(strength=0.1))
    for end in np.ravel(weak.anderson_rubin().intervals):
        root = optimize.brentq(lambda at: weak.anderson_rubin_test(at).pvalue - 0.05, end - 0.01, end + 0.01)
        assert root == pytest.approx(end, abs=1e-4)


def test_a_probits_spare_instruments_get_a_score_test():
    """One Newton step from the control function, across the first stage's direction. A Wald test would be too small."""
    table = rows(60)
    x, z = designs(table)
    slopes = np.linalg.lstsq(z, table.w, rcond=None)[0]
    sign, shift = 2 * table.d.to_numpy() - 1, table.w.to_numpy() - z @ slopes
    control, wider = np.column_stack([x, shift]), np.column_stack([x, z[:, 2:]])
    found = optimize.minimize(lambda b: -special.log_ndtr(sign * (control @ b)).sum(), np.zeros(4), tol=1e-10).x
    index = sign * (control @ found)
    ratio = stats.norm.pdf(index) / special.ndtr(index)
    inverse = np.linalg.inv((wider.T * ratio * (ratio + index)) @ wider)
    step = (inverse @ wider.T @ (sign * ratio))[3:]
    first = shift @ shift / (60 - 4) * np.linalg.inv(z.T @ z)[2:, 2:]
    across = np.array([slopes[3], -slopes[2]])
    want = (across @ step) ** 2 / (across @ (inverse[3:, 3:] + found[3] ** 2 * first) @ across)
    test = cf.probit(f"d ~ {BRACKETS}", table).overidentification_test()
    assert_allclose([test.statistic, test.pvalue], [want, stats.chi2.sf(want, 1)], rtol=1e-4)


@pytest.mark.parametrize("levels", [["pair"], ["town", "year"]])
def test_an_absorbed_poisson_is_that_with_dummies(levels):
    table, options = rows(120), {"cluster": "town", **USUAL}
    with quietly():
        fit = cf.exponential(f"count ~ {BRACKETS}", table, absorb=levels, **options)
        want = cf.exponential(f"count ~ {BRACKETS} + {' + '.join(f'C({name})' for name in levels)}", table, **options)
    assert list(fit.params.index) == ["x", "w", "resid.w", "first.w.x", "first.w.z1", "first.w.z2"]
    assert_allclose(fit.tidy()[["estimate", "se"]], want.tidy().loc[fit.params.index, ["estimate", "se"]], rtol=1e-5)
    assert_allclose(fit.predict(), want.predict(), rtol=1e-5, atol=1e-9)
    assert_allclose(*(one.effects(variables="w")[["estimate", "se"]] for one in (fit, want)), rtol=0.01)


def test_a_poissons_first_stage_keeps_the_levels_of_zeros():
    """Given a pair's total, its first count is binomial, with the logit of the difference of the indices."""
    table = rows()
    with warns("Left out of the second stage"):
        fit = cf.exponential(f"count ~ {BRACKETS}", table, absorb="pair")
    gaps = table.iloc[::2].reset_index() - table.iloc[1::2].reset_index()
    z = gaps[["x", "z1", "z2"]].to_numpy()
    first = np.linalg.lstsq(z, gaps.w, rcond=None)[0]
    x, (own, other) = np.column_stack([gaps.x, gaps.w, gaps.w - z @ first]), table["count"].to_numpy().reshape(-1, 2).T
    second = optimize.root(lambda b: (own - (own + other) * special.expit(x @ b)) @ x, np.zeros(3)).x
    assert_allclose(fit.params, np.append(second, first), rtol=1e-6)


def test_2sls_with_means_has_the_slopes_of_fixed_effects():
    table = rows()
    fit, want = (cf.ols(f"y ~ {BRACKETS}", table, **{option: "town"}) for option in ("means", "absorb"))
    assert_allclose(fit.params[["x", "w"]], want.params, rtol=1e-9)


@pytest.mark.parametrize(("estimator", "outcome"), [("fractional", "share"), ("probit", "d"), ("ivtobit", "count")])
def test_means_are_those_of_the_exogenous_columns_in_both_stages(estimator, outcome):
    """Papke and Wooldridge (2008)."""
    table = rows()
    fit = getattr(cf, estimator)(f"{outcome} ~ {BRACKETS}", table, means="town")
    typed = table.join(table.groupby("town")[["x", "z1", "z2"]].transform("mean").add_prefix("m"))
    want = getattr(cf, estimator)(f"{outcome} ~ {BRACKETS} + mx + mz1 + mz2", typed, cluster="town")
    assert_allclose(
        fit.effects()[["estimate", "se"]], want.effects(variables=["x", "w"])[["estimate", "se"]], rtol=1e-5
    )
    assert_allclose(fit.predict(table), want.predict(), rtol=1e-6)
    assert_allclose(fit.first_stages()["F"], want.first_stages()["F"])
    assert_allclose(fit.first_stage().bse["z1"], want.first_stage().bse["z1"])
    assert_allclose(fit.reset_test().statistic, want.reset_test().statistic, rtol=1e-4)


def test_a_table_shows_each_first_stage_f():
    table = rows()
    fits = [cf.ols(f"d ~ {BRACKETS}", table), cf.probit(f"d ~ {BRACKETS}", table)]
    line = next(line for line in str(cf.table(fits)).splitlines() if "First-stage F" in line)
    assert_allclose(np.array(line.split()[-2:], float), [fit.first_stages().loc["w", "F"] for fit in fits], atol=0.05)


@pytest.mark.parametrize(
    ("estimator", "formula", "options", "message"),
    [
        ("logit", f"d ~ {BRACKETS}", {}, "Use cf.probit with the same formula"),
        ("probit", f"share ~ {BRACKETS}", {}, "cf.fractional"),
        ("probit", f"d ~ {BRACKETS}", {"scale": "x"}, "scale= is not offered with instruments"),
        ("probit", f"d ~ {BRACKETS} + (1 | town)", {}, "takes no random term"),
        ("probit", "d ~ x", {"asf": "normal"}, "asf= is for a formula with instruments"),
        ("fractional", f"count ~ {BRACKETS}", {}, "between 0 and 1"),
        ("fractional", "share ~ x + [d ~ z1]", {}, "control function is inconsistent"),
        ("exponential", "count ~ x + [d ~ z1]", {}, "control function is inconsistent"),
        ("exponential", "count ~ x + [I(w * (w > 0)) ~ z1]", {}, "piles up at a corner"),
        ("fractional", "share ~ x + [I(w * (w > 0)) ~ z1]", {}, "piles up at a corner"),
        ("probit", f"d ~ {BRACKETS} + C(pair)", {}, "Pass the column as absorb= instead"),
        ("probit", f"d ~ {BRACKETS}", {"absorb": "pair"}, "too short for the correction"),
        ("ivtobit", "count ~ x + [d ~ z1]", {"absorb": "town"}, "absorb= is for linear first stages"),
        ("probit", "d ~ x + [I(w * (w > 0)) ~ z1]", {"absorb": "town"}, "needs a Tobit"),
        ("ivtobit", f"count ~ {BRACKETS}", {"absorb": "town", "method": "newey"}, "Pass method='control' or 'ml'"),
        ("probit", "d ~ x + [w ~ year]", {"absorb": "year"}, "must vary within the absorbed levels"),
        ("exponential", f"count ~ {BRACKETS}", {"absorb": "town", "method": "nls"}, "Use method='poisson'"),
        ("exponential", "count ~ x + [w ~ year]", {"absorb": "year"}, "must vary within the absorbed levels"),
        ("ols", "y ~ x + [w ~ town]", {"absorb": "pair"}, "must vary within the absorbed levels"),
        ("ols", "y ~ x + [town ~ z1]", {"absorb": "pair"}, "town is a combination of the other regressors and the"),
        ("ols", "y ~ [x ~ z1] + [w ~ z2]", {}, "Put all of them in one pair"),
    ],
)
def test_refusals(estimator, formula, options, message):
    with refuses(message):
        getattr(cf, estimator)(formula, rows(), **options)
