"""`absorb=` with instruments, where the outcome is not linear."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import cornerfit as cf
from tests.families.test_brackets import BRACKETS, USUAL, rows
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("ignore:Left out of the second stage")
CALLS = {
    "probit": ("probit", "d", {}),
    "normal probit": ("probit", "d", {"asf": "normal"}),
    "tobit": ("ivtobit", "maximum(y, 0)", {}),
    "control": ("ivtobit", "maximum(y, 0)", {"method": "control"}),
    "fractional": ("fractional", "share", {}),
}


def fitted(name, table, right=BRACKETS, **options):
    estimator, outcome, own = CALLS[name]
    return getattr(cf, estimator)(f"{outcome} ~ {right}", table, **own, **options)


def with_residuals(table, level, instruments="z1 + z2"):
    return table.assign(v=cf.ols(f"w ~ x + {instruments}", table, absorb=level).residuals())


@pytest.mark.parametrize("errors", [{}, {"cluster": "town"}])
@pytest.mark.parametrize("name", CALLS)
def test_long_levels_give_what_their_dummies_do(name, errors):
    table = rows().eval("half = town % 2")
    fit = fitted(name, table, absorb=["year", "half"], **errors, **USUAL)
    want = fitted(name, table, f"{BRACKETS} + C(year) + C(half)", **errors, **USUAL)
    assert_allclose(fit.tidy()[["estimate", "se"]], want.tidy().loc[fit.params.index, ["estimate", "se"]], rtol=1e-6)
    assert_allclose(fit.predict(), want.predict(), rtol=1e-6)
    assert_allclose(*(one.effects(variables="w")[["estimate", "se"]] for one in (fit, want)), rtol=0.01)
    assert fit.bic == pytest.approx(want.bic, nan_ok=True)


def test_two_endogenous_regressors():
    more = np.random.default_rng(1).standard_normal((2, 400))
    table, right = rows().assign(z3=more[0], u=more.sum(axis=0)), "x + [w + u ~ z1 + z2 + z3]"
    fit = fitted("probit", table, right, absorb="year", **USUAL)
    want = fitted("probit", table, f"{right} + C(year)", **USUAL)
    assert_allclose(fit.tidy()[["estimate", "se"]], want.tidy().loc[fit.params.index, ["estimate", "se"]], rtol=1e-6)


def test_the_first_stage_keeps_the_levels_on_one_side():
    """Against the joint likelihood with both sets of dummies, in which such a level has only its first stage."""
    table = rows(100).eval("level = pair // 2")
    fit, level = fitted("probit", table, absorb="level", **USUAL), table.level.to_numpy()
    varies = (table.groupby("level").d.transform("nunique") > 1).to_numpy()
    x, z, w, sign = table[["x", "w"]].to_numpy(), table[["x", "z1", "z2"]].to_numpy(), table.w.values, 2 * table.d - 1

    def minus_loglik(at):
        v = (w - z @ at[2:5] - at[7:32][level]) / at[6]
        index = (x @ at[:2] + at[32:][level] + np.tanh(at[5]) * v) * np.cosh(at[5])
        return np.sum(v**2 / 2 + np.log(at[6] * np.sqrt(2 * np.pi)) - varies * special.log_ndtr(sign.values * index))

    best = optimize.minimize(minus_loglik, np.eye(57)[6])
    assert not varies.all()
    assert_allclose(fit.params, [*best.x[:5], np.tanh(best.x[5]), best.x[6]], atol=1e-4)
    assert fit.llf == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.parametrize(("name", "plain"), [("control", "tobit"), ("fractional", "fractional")])
def test_the_second_step_is_the_plain_corrected_fit(name, plain):
    table = with_residuals(rows(), "town")
    fit = fitted(name, table, absorb="town", vcov="robust")
    want = getattr(cf, plain)(f"{CALLS[name][1]} ~ x + w + v", table, absorb="town", vcov="robust")
    assert_allclose(fit.params[: len(want.params)], want.params, rtol=1e-5)
    assert fit.exogeneity_test().statistic == pytest.approx(want.wald_test("v").statistic, rel=1e-4)


def test_a_corrected_probit_is_in_the_units_of_the_structural_error():
    """Its variance counts the part of v that the levels have taken. Effects average over what they have left."""
    table = with_residuals(rows(), "town", "z1")
    fit, plain = (
        fitted("probit", table, "x + [w ~ z1]", absorb="town"),
        cf.probit("d ~ x + w + v", table, absorb="town"),
    )
    spread = np.sqrt(np.sum(table.v**2) / (400 - 40))
    unit = np.hypot(1, plain.params["v"] * spread)
    assert_allclose(
        fit.params[["x", "w", "rho", "sigma.w"]], [*plain.params * [1, 1, spread] / unit, spread], rtol=1e-5
    )
    nodes, masses = special.roots_hermitenorm(5)
    means = [plain.effects(variables="w", at={"v": node * table.v.std(ddof=0)}).iloc[0, 0] for node in nodes]
    normal = fitted("normal probit", table, "x + [w ~ z1]", absorb="town").effects(variables="w").iloc[0, 0]
    assert normal == pytest.approx(np.average(means, weights=masses), rel=1e-3)
    quantiles = np.quantile(table.v, (np.arange(20) + 0.5) / 20)
    means = [plain.effects(variables="w", at={"v": node}).iloc[0, 0] for node in quantiles]
    assert fit.effects(variables="w").iloc[0, 0] == pytest.approx(np.mean(means), rel=5e-3)


def test_the_first_stage_has_the_errors_of_its_own_fit():
    fit = fitted("fractional", rows(), absorb="town")
    assert_allclose(fit.bse[["first.w.z1", "first.w.z2"]], fit.first_stage().bse[["z1", "z2"]], rtol=0.01)


def test_strong_instruments_give_the_wald_interval_of_the_corrected_slope():
    fit = fitted("probit", rows(3000, 1.5), "x + [w ~ z1]", absorb="town")
    gaps = (fit.conf_int().loc["w"] - list(fit.anderson_rubin().intervals[0])) / fit.bse["w"]
    assert_allclose(gaps, 0, atol=0.15)


def test_the_bootstrap_redoes_both_steps_and_the_correction():
    fit = fitted("probit", rows(), absorb="town", cluster="town", vcov="bootstrap", reps=30)
    plain, middle = fitted("probit", rows(), absorb="town", **USUAL), fit.conf_int(0.99, "percentile").mean(axis=1)
    assert abs(middle["w"] - fit.params["w"]) < abs(middle["w"] - plain.params["w"])
    assert stats.gmean(fit.bse / fit.with_vcov("robust").bse) == pytest.approx(1, abs=0.25)


def test_nothing_is_conditional_on_the_first_stage():
    with refuses("keeps no levels of the first stage"):
        fitted("tobit", rows(), absorb="year").simulate()


@pytest.mark.parametrize("name", ["control", "fractional"])
def test_the_first_stage_allows_for_levels_that_clusters_split(name):
    """Each pair lies in two clusters, which halves the variance of their scores."""
    table = rows().assign(side=np.arange(400) % 40)
    fit = fitted(name, table, absorb="pair" if name == "control" else "town", cluster="side")
    assert_allclose(fit.bse[["first.w.z1", "first.w.z2"]], fit.first_stage().bse[["z1", "z2"]], rtol=0.025)
