"""Systems of equations against separate fits, a likelihood written apart, and simulated truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.families.system.equations import as_text, listed
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
E = cf.equation
RHO = np.array([[1, 0.5, 0.3, -0.2], [0.5, 1, 0.4, 0.1], [0.3, 0.4, 1, 0.3], [-0.2, 0.1, 0.3, 1]])


def draw(n=500, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.standard_normal((3, n))
    e = rng.multivariate_normal(np.zeros(4), RHO, n).T
    d, latent = (0.2 + 0.5 * x + 0.8 * z + e[0] > 0) * 1, 0.4 + w + 1.5 * e[3]
    table = pd.DataFrame({"x": x, "z": z, "w": w, "d": d, "shop": rng.choice(list("abc"), n)})
    table = table.assign(a=np.maximum(0.3 + x + e[1], 0), b=np.clip(0.5 - x + 0.5 * w + 2 * e[2], 0, 3))
    table = table.assign(low=np.where(latent < -1, np.nan, np.floor(latent)), high=np.ceil(latent).clip(min=-1))
    table = table.assign(y0=0.5 * x + e[3], y1=1 + x + e[1], wage=np.where(d == 1, 1 + x + e[1], np.nan))
    return table.assign(y=np.where(d == 1, table.y1, table.y0), h=np.maximum(x + 0.8 * d + e[1], 0))


TABLE = draw()
FOUR = [E("d ~ x + z", "probit"), "a ~ x", E("b ~ x + w", right=3), E("low + high ~ w", "interval", name="c")]
SELECTION = [E("d ~ x + z", "probit"), E("wage ~ x", "linear", when="d == 1")]
SWITCHING = [SELECTION[0], *(E("y ~ x", "linear", when=f"d == {k}", name=f"y{k}") for k in (0, 1))]


@pytest.fixture(scope="module")
def four():
    return cf.system(FOUR, TABLE[:250])


@pytest.fixture(scope="module")
def pair():
    return cf.system(["a ~ x", E("b ~ x + w", right=3)], TABLE)


def test_without_correlations_a_system_is_its_separate_fits():
    equations, names = [*FOUR[:2], FOUR[3], E("wage ~ x + shop", "linear", when="d == 1")], ["d", "a", "c", "wage"]
    zeros = [f"rho.{one}.{other} = 0" for one, other in itertools.combinations(names, 2)]
    fit = cf.system(equations, TABLE, constraints=zeros)
    apart = {
        "d": cf.probit("d ~ x + z", TABLE),
        "a": cf.tobit("a ~ x", TABLE),
        "c": cf.interval("low + high ~ w", TABLE),
        "wage": cf.tobit("wage ~ x + shop", TABLE, left=None),
    }
    assert_allclose(fit.llf, sum(one.llf for one in apart.values()), rtol=1e-11)
    for name, one in apart.items():
        own = [f"sigma.{name}" if key == "sigma" else f"{name}.{key}" for key in one.params.index]
        assert_allclose(fit.params[own], one.params, atol=1e-7)
        assert_allclose(fit.bse[own], one.bse, rtol=1e-5)
    assert_allclose(fit.effects(outcome="a")[["estimate", "se"]], apart["a"].effects()[["estimate", "se"]], rtol=1e-5)


def test_the_order_of_equations_and_rows_changes_nothing(four):
    other = cf.system(FOUR[::-1], TABLE[:250].sample(frac=1, random_state=0))
    names = [name if name in other.params else "rho.{2}.{1}".format(*name.split(".")) for name in four.params.index]
    assert four.record.statistics["dimensions"] == 4 and "lattice" in str(four.summary())
    assert_allclose(other.params[names], four.params, atol=1e-7)
    assert_allclose(other.bse[names], four.bse, rtol=1e-5)
    assert_allclose(other.llf, four.llf, rtol=1e-12)


def bivariate_loglik(p):
    """Of `pair`, row by row from SciPy's laws."""
    (sa, sb, rho), t = p[5:], TABLE
    u, v = (t.a - p[0] - p[1] * t.x) / sa, (t.b - p[2] - p[3] * t.x - p[4] * t.w) / sb
    side, root = np.where(t.b == 3, -1, 1), np.sqrt(1 - rho**2)
    a_exact, b_exact = t.a > 0, (t.b > 0) & (t.b < 3)
    corner = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(np.c_[u, v])
    densities = [
        stats.norm.pdf(u) * stats.norm.pdf((v - rho * u) / root) / (sa * sb * root),
        stats.norm.pdf(u) / sa * stats.norm.cdf(side * (v - rho * u) / root),
        stats.norm.pdf(v) / sb * stats.norm.cdf((u - rho * v) / root),
    ]
    neither = np.where(side > 0, corner, stats.norm.cdf(u) - corner)
    return np.log(np.select([a_exact & b_exact, a_exact, b_exact], densities, neither)).sum()


def test_a_bivariate_tobit_maximises_the_likelihood_written_apart(pair):
    at, root = pair.params.to_numpy(), np.linalg.cholesky(pair.cov_params())
    assert_allclose(pair.llf, bivariate_loglik(at), rtol=1e-10)
    for step in 0.01 * root.T:
        up, down = bivariate_loglik(at + step) - pair.llf, bivariate_loglik(at - step) - pair.llf
        assert abs(up - down) < 1e-6 and up + down == pytest.approx(-1e-4, rel=1e-3)


def test_type_2_is_heckmans_model():
    fit, want = cf.system(SELECTION, TABLE), cf.heckman("wage ~ x", TABLE, select="d ~ x + z", method="ml")
    assert_allclose(fit.params.iloc[[3, 4, 0, 1, 2, 5, 6]], want.params, atol=1e-7)
    for target in ("latent", "conditional", "probability"):
        assert_allclose(fit.predict(None, target, 0.9, outcome="wage"), want.predict(None, target, 0.9), atol=1e-6)
    assert_allclose(fit.predict(outcome="wage", given="seen"), want.predict(target="conditional"), atol=1e-6)
    assert_allclose(fit.residuals(outcome="wage"), want.residuals(), atol=1e-6)


def test_an_outcome_may_select_itself_through_a_probit():
    fit = cf.system([E("I(a > 0) ~ x + z", "probit", name="any"), E("log(a) ~ x", "linear", when="a > 0")], TABLE)
    want = cf.heckman("a ~ x", TABLE, select="x + z", log=True)
    got = fit.predict(outcome="log(a)", given="seen", levels=True, check=False)
    assert_allclose(got, want.predict(target="conditional", check=False), rtol=1e-5)


def test_a_binary_regressor_is_set_from_outside_as_in_ivtobit():
    fit, want = cf.system([FOUR[0], "h ~ x + d"], TABLE), cf.ivtobit("h ~ x + [d ~ z]", TABLE)
    columns = ["estimate", "se"]
    assert_allclose(fit.effects(outcome="h")[columns], want.effects()[columns], rtol=1e-5)
    assert_allclose(fit.treatment_effects().loc["everyone", columns], want.effects().loc["d", columns], rtol=1e-5)
    treated = fit.effects(outcome="h", variables="d", given="d == 1", subset="d == 1")
    assert_allclose(fit.treatment_effects().loc["treated", columns], treated.loc["d", columns])


def test_conditional_and_joint_answers_against_draws_from_the_fit(pair):
    p, row = pair.params, pd.DataFrame({"x": [0.2], "w": [0.5]})
    rho = p["rho.a.b"]
    e = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 400_000).T
    a = np.maximum(p["a.Intercept"] + 0.2 * p["a.x"] + p["sigma.a"] * e[0], 0)
    latent = p["b.Intercept"] + 0.2 * p["b.x"] + 0.5 * p["b.w"] + p["sigma.b"] * e[1]
    b, inside = latent.clip(0, 3), (latent > 0) & (latent < 3)
    asked = [
        ({"outcome": ["a", "b"]}, (a > 0) & inside),
        ({"outcome": "a == 0 & b > 1"}, (a == 0) & (b > 1)),
        ({"outcome": "b == 3", "given": "a > 0"}, b[a > 0] == 3),
        ({"outcome": "b", "given": "a == 0"}, b[a == 0]),
        ({"outcome": "b", "given": "a", "target": "conditional"}, b[(a > 0) & inside]),
        ({"outcome": "b", "given": "1 < a", "target": "latent"}, latent[a > 1]),
        ({"outcome": "b", "given": "a > 0", "target": "left"}, b[a > 0] == 0),
        ({"outcome": "a", "given": "b > 0 & b < 2"}, a[(b > 0) & (b < 2)]),
    ]
    for options, draws in asked:
        assert abs(pair.predict(row, **options).iloc[0] - draws.mean()) < 4 * stats.sem(draws * 1.0), options


def test_effects_given_another_outcome_are_the_slopes_of_predictions(pair):
    for options in ({"outcome": "b", "given": "a > 0"}, {"outcome": ["a", "b"]}):
        up, down = (pair.predict(TABLE.assign(x=TABLE.x + step), **options).mean() for step in (1e-5, -1e-5))
        assert_allclose(pair.effects(**options).loc["x", "estimate"], (up - down) / 2e-5, rtol=1e-6)


def test_treatment_effects_are_those_of_the_potential_outcomes():
    table = draw(8_000, 1)
    found, gain = cf.system(SWITCHING, table).treatment_effects(), table.y1 - table.y0
    want = [gain.mean(), gain[table.d == 1].mean(), gain[table.d == 0].mean()]
    assert found.wald_test("treated = untreated").pvalue < 1e-6
    assert want[1] - want[2] > 1 and (abs(found["estimate"] - want) < 3 * found["se"]).all() and found["se"].max() < 0.1


def test_correlations_and_scales_can_be_tied_and_tested():
    free = cf.system(SWITCHING, TABLE)
    assert "rho.y0.y1" not in free.params and free.independence_test().df == 2
    tied = cf.system(SWITCHING, TABLE, constraints="rho.d.y0 = rho.d.y1, sigma.y0 = sigma.y1, y0.x = y1.x")
    want = cf.system([SWITCHING[0], E("y ~ x + d", "linear")], TABLE)
    assert_allclose([tied.llf, tied.params["rho.d.y0"]], [want.llf, want.params["rho.d.y"]], rtol=1e-7)
    assert cf.lr_test(tied, free).df == 3


def test_each_equation_meets_the_checks_of_limits_in_its_own_rows():
    table = TABLE.assign(a=TABLE.a.where(TABLE.d == 1, -9.0), cut=TABLE.b == 3)
    fit = cf.system([FOUR[0], E("a ~ x", when="d == 1"), E("b ~ x + w", right_censored="cut", right=3)], table)
    assert fit.counts.loc["a", ["left", "unseen"]].tolist() == [(table.a == 0).sum(), (table.d == 0).sum()]
    assert fit.counts.loc["b", "right"] == table.cut.sum()
    with refuses("In the equation for b.*pile up at its maximum of 3"):
        cf.system(["a ~ x", "b ~ x"], TABLE)


def test_a_row_needs_only_the_columns_of_the_equations_that_it_enters():
    table = TABLE.assign(w=TABLE.w.where(TABLE.d == 1), wage=TABLE.wage.fillna(-np.inf))
    table.loc[table.index[table.d == 1][:3], "w"] = np.nan
    assert cf.system([FOUR[0], E("wage ~ x + w", "linear", when="d == 1")], table).nobs == len(table) - 3


def test_a_row_that_one_equation_predicts_perfectly_stays_for_the_other():
    table = TABLE.assign(a=TABLE.a.where(TABLE.shop != "c", 0.0))
    with pytest.warns(cf.CornerfitWarning, match="of the a equation"):
        fit = cf.system(["a ~ x + shop", E("b ~ x", right=3)], table, constraints="rho.a.b = 0")
    assert_allclose(fit.llf, cf.tobit("a ~ x + shop", table).llf + cf.tobit("b ~ x", table, right=3).llf)
    free = cf.system(["a ~ x + shop", E("b ~ x", right=3)], table)
    assert free.nobs == len(table) and free.predict(outcome="a")[table.shop == "c"].max() < 1e-12


def test_units_change_nothing(pair):
    table = TABLE.assign(a=TABLE.a * 1e8, x=TABLE.x * 1e-6 + 1)
    fit = cf.system(["a ~ x", E("b ~ x + w", right=3)], table)
    assert_allclose(fit.tvalues[["a.x", "b.x", "rho.a.b"]], pair.tvalues[["a.x", "b.x", "rho.a.b"]], rtol=1e-6)


def test_a_maximum_that_only_fits_a_bimodal_outcome_is_listed_and_passed_over():
    rng = np.random.default_rng(0)
    x, z, v, u = rng.standard_normal((4, 3_000))
    y = np.sign(rng.standard_normal(3_000)) * 2 + 0.3 * u + 0.2 * x
    table = {"x": x, "z": z, "d": (0.5 * z + v > 0) * 1, "y": y}
    with pytest.warns(cf.CornerfitWarning, match="higher maximum .* passed over"):
        fit = cf.system([FOUR[0], E("y ~ x + d", "linear")], table)
    assert abs(fit.params["y.d"]) < 3 * fit.bse["y.d"] and fit.maxima().index.max() > fit.llf


def test_an_equation_without_an_excluded_variable_is_said_to_rest_on_normality():
    with pytest.warns(cf.CornerfitWarning, match="wage is identified by normality alone"):
        cf.system([E("d ~ x", "probit"), SELECTION[1]], TABLE)
    type_3 = cf.system(["a ~ x", E("y0 ~ x", "linear", when="a > 0")], TABLE)
    assert "normality alone" not in str(type_3.summary())


@pytest.mark.parametrize(
    ("equations", "reason"),
    [
        (["a ~ x + b", "b ~ w + a"], "form a circle"),
        ([E("d ~ x + wage", "probit"), SELECTION[1]], "form a circle"),
        (["a ~ x", "a ~ w"], "Two equations are named a"),
        (["a ~ x", E("a ~ w", name="again")], "have the same outcome"),
        ([FOUR[0], E("a ~ x", when="d == 2")], "true in no row"),
        ([FOUR[0], E("wage ~ x", "linear", when="d == 0")], "wage is missing in .* rows in which when="),
        ([FOUR[0], E("y ~ x", "linear", when="y > 0")], "by its own value"),
        (["a ~ x", "twice ~ x"], r"rho.a.twice runs to the boundary at \+1"),
        ([E("y0 ~ x", "linear"), "a ~ x + y0"], "needs an instrument for y0"),
        (["a ~ x", E("y ~ x", "probit")], "In the equation for y: y must be 0 or 1"),
        (["a ~ x"], "at least two"),
        ([FOUR[0], E("wage ~ x", "linear")], "say which with when="),
        (["a ~ x + (1 | shop)", FOUR[0]], "takes no random term"),
        ("a ~ x; d ~ x, probit, left=0", "no meaning for a probit"),
        ("a ~ x; d ~ x, logit", "kind='logit' is not known"),
    ],
)
def test_refusals(equations, reason):
    with refuses(reason):
        cf.system(equations, TABLE.assign(twice=2 * TABLE.a + 1e-9 * TABLE.a**2))


def test_answers_that_have_no_meaning_are_refused(pair):
    for options, reason in (
        ({}, "say which"),
        ({"outcome": "c"}, "no equation"),
        ({"outcome": "a", "given": "x > 0"}, "use subset="),
        ({"outcome": "a", "given": "a > 1"}, "other outcomes"),
        ({"outcome": ["a", "b"], "target": "mean"}, "use 'probability'"),
    ):
        with refuses(reason):
            pair.predict(**options)
    with refuses("no treatment"):
        pair.treatment_effects()


def test_a_system_survives_being_written_as_text():
    equations = [
        E("I(a > 0) ~ C(shop, Treatment('b')) + `x;y`", "probit", name="1", when="shop.isin(['a', 'b,;'])"),
        E("b ~ x", left=None, right=0.1 + 0.2, name="it's, odd", offset="None"),
        E("a ~ x", left="log(w)", left_censored="code == 'L'"),
    ]
    assert listed(as_text(equations)) == equations


def test_the_command_fits_saves_and_predicts(pair, tmp_path, capsys):
    data, saved, out = (str(tmp_path / name) for name in ("data.csv", "fit.json", "out.csv"))
    TABLE.to_csv(data, index=False)
    assert main(["system", data, "a ~ x; b ~ x + w, right=3", "--outcome", "a", "--effects", "--save", saved]) == 0
    assert "Bivariate Tobit" in capsys.readouterr().out
    assert main(["predict", saved, data, "--outcome", "b", "--output", out]) == 0
    assert_allclose(pd.read_csv(out)["mean"], pair.predict(outcome="b"), rtol=1e-8)


def test_a_fit_whose_only_maximum_is_the_outcomes_shape_is_refused():
    """The treatment does nothing, and its error's correlation with the skewed outcome's is under 0.5."""
    rng = np.random.default_rng(0)
    x, z, v = rng.standard_normal((3, 2_000))
    table = {
        "x": x,
        "z": z,
        "d": (0.8 * z + v > 1.6) * 1,
        "y": 0.2 * x + 0.2 * v - rng.gamma(2, 0.5, 2_000),
    }
    with refuses("no maximum that can be trusted"):
        cf.system(SWITCHING, table)


def test_a_true_strong_correlation_is_kept_whatever_the_weights_units():
    rng = np.random.default_rng(0)
    x, z, v, u = rng.standard_normal((4, 1_000))
    table = pd.DataFrame({"x": x, "z": z, "d": (z + v > 0) * 1, "wage": x + 0.95 * v + 0.31 * u, "people": 1e5})
    with pytest.warns(cf.CornerfitWarning, match="skewed or heaped"):
        fit = cf.system(SELECTION, table, weights="people")
    assert_allclose(fit.params, cf.system(SELECTION, table).params, rtol=1e-6)
    assert abs(fit.params["rho.d.wage"] - 0.95) < 2 * fit.bse["rho.d.wage"]


@pytest.mark.parametrize(("values", "event"), [(("no", "yes"), "d == 'yes'"), ((2, 1), "d == 1"), ((0, 1), "d > 0")])
def test_a_treatment_may_be_a_comparison(values, event):
    want = cf.system([FOUR[0], "h ~ x + d"], TABLE).treatment_effects()
    table = TABLE.assign(d=TABLE.d.map(dict(enumerate(values))))
    found = cf.system([E(f"I({event}) ~ x + z", "probit"), "h ~ x + d"], table).treatment_effects()
    assert_allclose(found[["estimate", "se"]], want[["estimate", "se"]], rtol=1e-6)


@pytest.mark.parametrize(
    "equations", [SWITCHING, ["h ~ x + d + dx", FOUR[0]], ["a ~ x", E("b ~ w + a", right=3, offset="z")]]
)
def test_a_fit_to_joint_draws_recovers_the_fit_that_drew_them(equations):
    fit = cf.system(equations, TABLE.eval("dx = d * x"))
    rows = draw(8_000, seed=1).eval("dx = d * x")
    drawn = fit.simulate(2, rows.drop(columns=["d", "a"]))
    if "y0" in drawn:
        assert drawn.y0.isna().equals(drawn.d == 1) and drawn.y1.isna().equals(drawn.d == 0)
        drawn["y"] = drawn.y0.fillna(drawn.y1)
    again = cf.system(equations, rows.assign(**drawn).eval("dx = d * x"))
    assert (abs(again.params - fit.params) < 3.5 * again.bse).all()


def test_joint_draws_are_seeded_and_skip_the_rows_left_out():
    fit = cf.system(SELECTION, TABLE, subset="w > 0")
    assert fit.simulate(1).equals(fit.simulate(1)) and fit.simulate(1).d.notna().equals(TABLE.w > 0)
    with refuses("infinite"):
        fit.simulate(1, TABLE.assign(x=np.inf))
    with refuses("no plain column"):
        cf.system([E("I(a > 0) ~ x + z", "probit"), E("y ~ x", "linear", when="a > 0")], TABLE).simulate()


def test_an_offer_without_which_nobody_is_treated_is_an_instrument():
    table = TABLE.assign(offer=(TABLE.w > 0) * 1, d=TABLE.d * (TABLE.w > 0))
    fit = cf.system([E("d ~ x + offer", "probit"), E("y0 ~ x + d", "linear")], table)
    assert "normality alone" not in str(fit.summary()) and abs(fit.params["y0.d"]) < 2.5 * fit.bse["y0.d"]


STORED = TABLE.assign(
    off=1 - TABLE.d,
    status=np.where(TABLE.d == 1, "in", "out"),
    dx=TABLE.d * TABLE.x,
    level=np.exp(TABLE.y0),
    large=(TABLE.y0 > 0.5) * 1,
    some=(TABLE.a > 0) * 1,
)


@pytest.mark.parametrize(
    ("equations", "stored", "typed"),
    [
        ([FOUR[0], "h ~ x + off"], "off", "d"),
        ([FOUR[0], "h ~ x + status"], "status", "d"),
        ([FOUR[0], "h ~ x + dx"], "dx", "d"),
        ([E("I(status == 'in') ~ x + z", "probit"), "h ~ x + d"], "d", r"I\(status == 'in'\)"),
        ([E("log(level) ~ x", "linear"), "a ~ x + y0"], "y0", r"log\(level\)"),
        ([E("y0 ~ x", "linear"), "a ~ x + log(level)"], "level", "y0"),
        ([E("y0 ~ x + z", "linear"), "a ~ x + large"], "large", "y0"),
        (["a ~ x + z", E("wage ~ x + some", "linear", when="d == 1")], "some", "a"),
    ],
)
def test_a_stored_function_of_an_outcome_is_refused(equations, stored, typed):
    with refuses(f"ties {stored} to an outcome.* Put {typed} in its place"):
        cf.system(equations, STORED)


@pytest.mark.parametrize(("terms", "same"), [("d + dx", "d + d:x"), ("I(1 - d)", "d")])
def test_draws_pass_through_a_known_function_of_an_outcome(terms, same):
    one, other = (cf.system([FOUR[0], f"h ~ x + {own}"], STORED).simulate(1) for own in (terms, same))
    assert_allclose(one, other, atol=1e-5)


def test_a_table_of_effects_has_a_column_for_each_outcome(pair):
    found = cf.table(pair, effects=True).to_frame()
    assert found.equals(cf.table({name: pair.effects(outcome=name) for name in "ab"}).to_frame())
    assert cf.table(pair, effects={"outcome": "b"}).to_frame().shape[1] == 1


@pytest.mark.parametrize("vcov", ["oim", "robust"])
def test_a_score_test_adds_its_terms_only_where_the_equation_is_seen(vcov):
    table = draw(3_000, seed=4).assign(tenure=lambda d: d.w.where(d.d == 1))
    fit = cf.system(SELECTION, table, vcov=vcov)
    wider = cf.system([SELECTION[0], E("wage ~ x + w", "linear", when="d == 1")], table, vcov=vcov)
    test, wald = fit.score_test("w", equation="wage"), wider.wald_test("wage.w")
    assert test.df == 1 and test.statistic == pytest.approx(wald.statistic, rel=0.01)
    assert fit.score_test("tenure", equation="wage").statistic == pytest.approx(test.statistic, rel=1e-8)
    selection = cf.heckman("wage ~ x", table, select="d ~ x + z", method="ml", vcov=vcov)
    assert selection.score_test("w").statistic == pytest.approx(test.statistic, rel=1e-4)
