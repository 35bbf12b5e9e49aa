"""No way of storing a term changes an effect, and nothing is linked that the data do not prove."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import refuses

CURVES = {
    "I(age**2)": lambda d: d.age**2.0,
    "I(age**3)": lambda d: d.age**3.0,
    "I((age - 40)**2)": lambda d: (d.age - 40.0) ** 2,
    "I((age - 37.25)**3)": lambda d: (d.age - 37.25) ** 3,
    "sqrt(age)": lambda d: np.sqrt(d.age),
    "log(age)": lambda d: np.log(d.age),
    "I(1 / age)": lambda d: 1 / d.age,
    "I(pay**2)": lambda d: d.pay**2,
    "sqrt(pay)": lambda d: np.sqrt(d.pay),
    "log10(pay)": lambda d: np.log10(d.pay),
    "log(pay + 1)": lambda d: np.log1p(d.pay),
    "log(pay + 0.35)": lambda d: np.log(d.pay + 0.35),
    "I(1 / pay)": lambda d: 1 / d.pay,
    "I(x**2)": lambda d: d.x**2,
    "arcsinh(x)": lambda d: np.arcsinh(d.x),
    "x:age": lambda d: d.x * d.age,
    "x:d": lambda d: d.x * d.d,
    "I(pay * (1 - d))": lambda d: d.pay * (1 - d.d),
    "I((age - 40) * (pay - 3))": lambda d: (d.age - 40) * (d.pay - 3),
    "I(pay / age)": lambda d: d.pay / d.age,
}
STORAGE = {
    "as computed": (lambda column: column, 1e-6),
    "scaled": (lambda column: column / 100, 1e-6),
    "standardised": (lambda column: (column - column.mean()) / column.std(), 1e-6),
    "float32": (lambda column: column.astype("float32"), 1e-3),
    "rounded": (lambda column: column.round(3 - int(np.floor(np.log10(column.std())))), 0.05),
    "six digits": (lambda column: column.map(lambda value: float(f"{value:g}")), 0.01),
}


def people(rng, n=500):
    table = pd.DataFrame({"age": rng.integers(18, 66, n), "pay": rng.lognormal(1, 0.6, n), "x": rng.normal(size=n)})
    table = table.assign(d=rng.integers(0, 2, n), e=rng.integers(0, 2, n), g=rng.choice(list("abcd"), n))
    index = 0.03 * table.age - 0.002 * (table.age - 40) ** 2 + np.log(table.pay) + table.x * (0.5 + table.d) - 1.5
    return table.assign(y=np.maximum(index + 0.4 * table.e + table.g.map(ord) % 4 / 3 + rng.normal(size=n), 0))


def assert_same_effects(got, want, tolerance=1e-6):
    """Within `tolerance` standard errors."""
    assert sorted(got.index) == sorted(want.index)
    assert_allclose(((got - want)[["estimate", "se"]].T / want["se"]), 0, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("term", CURVES)
def test_no_way_of_storing_a_term_changes_an_effect(term):
    rng = np.random.default_rng(list(term.encode()))
    table, plain = people(rng), ["age", "pay", "x", "d"]
    want = cf.tobit(f"y ~ {' + '.join(plain)} + {term}", table)
    for name, (store, tolerance) in STORAGE.items():
        stored = table.assign(stored=store(CURVES[term](table))).sample(frac=1, random_state=rng)
        got = cf.tobit(f"y ~ {' + '.join(rng.permutation([*plain, 'stored']))}", stored)
        assert list(got.catalogue.links) == ["stored"], name
        for asked in ({}, {"at": "mean"}, {"variables": {"age": (25, 50), "pay": (2, 4), "x": (0, 1)}}):
            assert_same_effects(got.effects(**asked), want.effects(**asked), tolerance)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e6])
def test_a_family_of_functions_in_any_unit_moves_with_one_variable(rng, unit):
    table = people(rng).assign(pay=lambda d: d.pay * unit)
    stored = table.assign(a=table.pay**2, b=np.log(table.pay), c=np.sqrt(table.pay), f=table.pay**3)
    want = cf.tobit("y ~ pay + I(pay**2) + log(pay) + sqrt(pay) + I(pay**3)", table).effects()
    assert_same_effects(cf.tobit("y ~ f + c + b + a + pay", stored).effects(), want, 1e-5)


@pytest.mark.parametrize(
    ("typed", "term", "stored"),
    [
        ("age + I(age**2) + d", "I(age**2):d", lambda d: d.age**2 * d.d / 100),
        ("log(pay) + x", "log(pay):x", lambda d: (np.log(d.pay) * d.x).round(6)),
        ("x * d + e", "x:d:e", lambda d: d.x * d.d * d.e),
        ("age + d", "I(age**2):d", lambda d: d.age**2 * d.d),
        ("pay + x", "log(pay):x", lambda d: (np.log(d.pay) * d.x).round(5)),
        ("age + x + d", "age:x:d", lambda d: d.age * d.x * d.d / 10),
        ("x + g", "x:I(1 * (g == 'c'))", lambda d: d.x * (d.g == "c")),
        ("x + C(k)", "x:I(1 * (k == 98))", lambda d: d.x * (d.k == 98)),
    ],
)
def test_a_stored_product_may_have_a_typed_factor(rng, typed, term, stored):
    table = people(rng).assign(k=lambda d: d.g.map(ord), stored=stored)
    got, want = (cf.tobit(f"y ~ {typed} + {last}", table) for last in ("stored", term))
    for asked in ({}, {"by": "d"} if "C(k)" in typed else {"at": "mean"}):  # k == 98 is false at the mean of k
        assert_same_effects(got.effects(**asked), want.effects(**asked), 1e-3)


def test_stored_interactions_with_every_level_of_a_typed_category(rng, tmp_path):
    table = people(rng).assign(k=lambda d: d.g.map(ord))
    for level in "bcd":
        table[f"x{level}"], table[f"d{level}"] = table.x * (table.g == level), table.d * (table.g == level)
    for category in ("g", "C(k)"):
        cf.tobit(f"y ~ xb + xc + xd + x + {category} + d + db + dc + dd", table).save(tmp_path / "fit.json")
        got, want = cf.load(tmp_path / "fit.json"), cf.tobit(f"y ~ (x + d) * {category}", table)
        for asked in ({}, {"at": "mean"}):
            assert_same_effects(got.effects(data=table, **asked).drop(["db", "dc", "dd"]), want.effects(**asked))
        on = table[table.db == 1]
        change = (got.predict(on) - got.predict(on.assign(db=0))).mean()
        assert got.effects(variables="db", data=table)["estimate"].item() == pytest.approx(change)


def test_columns_that_were_all_rounded_after_the_computing(rng):
    table = people(rng).assign(lpay=lambda d: np.log(d.pay), xx=lambda d: d.x**2, xpay=lambda d: d.x * d.pay).round(3)
    want = cf.tobit("y ~ x * pay + log(pay) + I(x**2)", table).effects()
    assert_same_effects(cf.tobit("y ~ xx + lpay + xpay + x + pay", table).effects(), want, 0.05)


def test_the_order_of_the_rows_does_not_change_a_link(rng):
    table = people(rng, 3000).assign(stored=lambda d: (np.log(d.pay) / 0.73).round(3))
    one, other = (cf.tobit("y ~ pay + stored", rows).catalogue.links for rows in (table, table.sort_values("pay")))
    assert one == other != {}


LOOKALIKES = {
    "a close correlate": lambda d, rng: d.pay + 1e-3 * rng.normal(size=len(d)),
    "a noisy square": lambda d, rng: d.pay**2 * (1 + 1e-3 * rng.normal(size=len(d))),
    "a rounded noisy square": lambda d, rng: (d.pay**2 + 0.1 * rng.normal(size=len(d))).round(1),
    "a square but for one row": lambda d, rng: d.pay**2 + (d.index == 77),
    "a value for each of three groups": lambda d, rng: d.kids.map({0: 1.3, 1: 2.9, 2: 7.1}),
    "a dummy for one of three values": lambda d, rng: 1 * (d.kids == 2),
    "decades": lambda d, rng: d.age // 10,
    "a smooth series": lambda d, rng: (250 + 2.5 * d.age + np.sin(d.age / 9)).round(),
    "a sum": lambda d, rng: d.pay + d.age + 1e-2 * rng.normal(size=len(d)),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_not_linked(rng, name):
    table = people(rng, 2000).assign(kids=rng.integers(0, 3, 2000))
    fit = cf.tobit("y ~ age + pay + kids + other", table.assign(other=LOOKALIKES[name](table, rng)))
    assert list(fit.effects().index) == ["age", "pay", "kids", "other"]


def test_small_tables_of_small_counts_have_no_links():
    rng = np.random.default_rng(3)
    for _ in range(30):
        table = pd.DataFrame(rng.poisson([0.3, 0.5, 1, 1, 2, 3], (25, 6)), columns=list("abcdef"))
        catalogue = cf.ols("y ~ a + b + c + d + e + f", table.assign(y=rng.normal(size=25))).catalogue
        assert not catalogue.links
        assert not catalogue.dummy_sets


def test_links_are_found_among_many_columns(rng):
    table = pd.DataFrame(rng.normal(size=(400, 120))).add_prefix("v").assign(d=rng.integers(0, 2, 400))
    table = table.assign(p=table.v3 * table.v90, q=(table.v7 - 1) ** 2, r=(table.v11 - 0.2) * (table.d - 0.5))
    links = cf.ols("y ~ .", table.assign(y=rng.normal(size=400))).catalogue.links
    assert {name: set(link.sources) for name, link in links.items()} == {
        "p": {"v3", "v90"},
        "q": {"v7"},
        "r": {"v11", "d"},
    }


@pytest.mark.filterwarnings("ignore:Left out as collinear")
@pytest.mark.parametrize(
    ("terms", "base"), [("b + x + c + f", "a"), ("a + b + f + c + x", "c"), ("0 + b + a + c + f + x", "b")]
)
@pytest.mark.parametrize("asked", [{}, {"at": "mean"}, {"by": "d"}, {"kind": "semielasticity"}])
def test_stored_dummies_change_from_their_base(rng, terms, base, asked):
    table = people(rng).replace({"g": {"d": "f"}})
    table = table.join(pd.get_dummies(table.g, dtype=int)).assign(bx=lambda d: d.b * d.x)
    got = cf.tobit(f"y ~ {terms} + bx", table).effects(**asked)
    want = cf.tobit(f"y ~ C(g, Treatment('{base}')) + x + I(g == 'b'):x", table).effects(**asked)
    if asked.get("at"):  # there the typed comparison holds its own share
        got, want = got.drop("x"), want.drop("x")
    assert_same_effects(got, want.rename(lambda label: label[2] if "[" in str(label) else label))


def test_setting_one_dummy_clears_the_others(rng):
    table = people(rng).pipe(lambda d: d.join(pd.get_dummies(d.g).add_prefix("g_")))
    got, want = cf.tobit("y ~ g_b + x + g_c + g_d", table), cf.tobit("y ~ x + g", table)
    assert_allclose(got.means(at={"g_c": 1}), want.means(at={"g": "c"}), rtol=1e-7)
    assert list(got.effects().index) == ["g_b", "x", "g_c", "g_d"]
    assert_allclose(got.effects(variables="g_c"), want.effects().loc[["g[c]"]], rtol=1e-7)
    alone = (got.predict(table.assign(g_c=True)) - got.predict(table.assign(g_c=False))).mean()
    assert got.effects(linked=False).loc["g_c", "estimate"] == pytest.approx(alone)


@pytest.mark.filterwarnings("ignore:Left out as collinear")
def test_the_dummy_left_out_of_a_full_set_is_the_base(rng):
    table = people(rng).pipe(lambda d: d.join(pd.get_dummies(d.g).add_prefix("g_")))
    fit = cf.tobit("y ~ g_a + g_b + g_c + g_d", table)
    assert fit.effects("latent", variables="g_b")["estimate"].item() == pytest.approx(fit.params["g_b"])
    assert list(fit.effects(variables=["g_d", "g_a"]).index) == ["g_a"]
    with refuses("g_d is the base"):
        fit.effects(variables="g_d")


def test_two_rare_dummies_that_happen_not_to_meet_are_no_category(rng):
    table = people(rng).assign(ill=lambda d: 1 * (d.index < 12), moved=lambda d: 1 * (d.index > 485))
    assert cf.tobit("y ~ x + ill + moved", table).catalogue.dummy_sets == ()


@pytest.mark.parametrize("values", [(1, 2), (-1, 1), (0, 100), (0.25, 7.5)])
def test_any_two_values_get_the_discrete_change(rng, values):
    table = people(rng)
    coded = table.assign(d=np.array(values)[table.d], dx=lambda d: d.d * d.x)
    for asked in ({}, {"at": "mean"}):
        got = cf.tobit("y ~ x + d + dx", coded).effects(**asked)
        assert_same_effects(got, cf.tobit("y ~ x * d", table).effects(**asked))
    assert f"d from {values[0]} to {values[1]}" in repr(got)


def test_a_product_of_dummies_keeps_its_effect_where_it_is_1(rng):
    table = people(rng).assign(both=lambda d: d.d * d.e)
    fit, treated = cf.tobit("y ~ both + x + d + e", table, weights="pay"), table[table.both == 1]
    changes = fit.predict(treated) - fit.predict(treated.assign(both=0))
    found = fit.effects()
    assert found.loc["both", "estimate"] == pytest.approx(np.average(changes, weights=treated.pay))
    assert_same_effects(found.drop("both"), cf.tobit("y ~ x + d * e", table, weights="pay").effects())
    by_group = fit.effects(variables="both", by="d", population=True)
    assert by_group["estimate"].isna().tolist() == [True, False]
    assert_allclose(by_group.iloc[1], fit.effects(variables="both", subset="both", population=True).iloc[0])


@pytest.mark.parametrize("term", ["log(w)", "I(1 / w)", "sqrt(w)", "I((w - 5)**2)", "w:x"])
def test_a_stored_function_of_an_endogenous_regressor_is_endogenous(rng, term):
    x, z, v, e = rng.normal(size=(4, 800))
    w = 7 + z + v
    made = {"log(w)": np.log(w), "I(1 / w)": 1 / w, "sqrt(w)": w**0.5, "I((w - 5)**2)": (w - 5) ** 2, "w:x": w * x}
    table = pd.DataFrame(
        {"x": x, "z": z, "w": w, "y": np.maximum(0.5 * w - 3 + x + v + e, 0), "s": made[term].round(6)}
    )
    got, want = (cf.ivtobit(f"y ~ {each} + x + [w ~ z]", table) for each in ("s", term))
    assert_same_effects(got.effects(), want.effects(), 0.01)
    with refuses("computed from an endogenous"):
        cf.ivtobit("y ~ x + [w ~ z + s]", table)


def test_links_and_dummies_survive_saving(rng, tmp_path):
    table = people(rng).assign(lpay=lambda d: np.log(d.pay).round(2), b=lambda d: d.g == "b", c=lambda d: d.g == "c")
    fit = cf.tobit("y ~ pay + lpay + b + c", table)
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert loaded.effects(data=table).equals(fit.effects())
    assert "lpay = log(pay), so" in repr(fit.effects())
    assert loaded.predict(table).equals(fit.predict())


@pytest.mark.parametrize("years", [20, 42, 150])
def test_a_trend_is_no_curve_of_a_smooth_series(years):
    rng, t = np.random.default_rng(years), np.arange(years)
    for growth in np.geomspace(0.2, 4, 10) / years:
        series = 100 * np.exp(growth * (t + 0.3 * np.sin(t / rng.uniform(2, 6)) + rng.normal(0, 0.05, years)))
        table = pd.DataFrame({"year": 1950 + t, "people": series, "y": rng.normal(size=years)})
        fit = cf.ols("y ~ people + year", table)
        assert_allclose(fit.effects()["estimate"], fit.params[["people", "year"]])


def test_the_year_of_birth_is_no_root_of_age_squared(rng):
    table = people(rng, 2000).assign(agesq=lambda d: d.age**2, born=lambda d: 88 - d.age - d.e)
    got, want = (cf.tobit(f"y ~ age + {term} + born", table).effects() for term in ("agesq", "I(age**2)"))
    assert_same_effects(got, want)


def test_a_log_that_is_stored_as_0_at_0(rng):
    table = people(rng).assign(pay=lambda d: d.pay * d.e, stored=lambda d: np.log(d.pay.where(d.pay > 0, 1)))
    got, want = (cf.tobit(f"y ~ pay + {term}", table).effects() for term in ("stored", "where(pay > 0, log(pay), 0)"))
    assert_same_effects(got, want)


@pytest.mark.parametrize("asked", [{}, {"at": "mean"}, {"at": {"d": 1}, "variables": "e"}])
def test_a_stored_product_may_be_typed_as_a_category(rng, asked):
    table = people(rng).assign(both=lambda d: d.d * d.e)
    got, want = (cf.tobit(f"y ~ x + {terms}", table) for terms in ("C(d) + C(e) + C(both)", "d + e + both"))
    assert_same_effects(got.effects(**asked), want.effects(**asked))


@pytest.mark.parametrize("kind", ["category", "text"])
def test_the_factors_of_a_stored_product_may_be_categories(rng, kind):
    table = people(rng).assign(both=lambda d: d.d * d.e)
    held = (
        table[["d", "e"]].astype("category") if kind == "category" else table[["d", "e"]].map(["no", "yes"].__getitem__)
    )
    got, want = (cf.tobit("y ~ x + d + e + both", rows).effects() for rows in (table.assign(**held), table))
    assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("asked", [{}, {"at": "mean"}, {"at": {"d": 1}}])
def test_a_stored_product_may_have_an_absorbed_factor(rng, asked, tmp_path):
    table = people(rng).assign(dx=lambda d: d.d * d.x)
    got, want = (cf.tobit(f"y ~ age + x + {term}", table, absorb="d") for term in ("dx", "x:d"))
    assert_same_effects(got.effects(**asked), want.effects(**asked).drop("d", errors="ignore"))
    got.save(tmp_path / "fit.json")
    assert_allclose(cf.load(tmp_path / "fit.json").predict(table), got.predict())


@pytest.mark.filterwarnings("ignore:Left out as collinear")
def test_an_empty_cell_of_stored_dummies_has_no_effect(rng):
    table = people(rng).query("g != 'c' or d == 0")
    for level in "bcd":
        table = table.assign(**{f"g{level}": 1 * (table.g == level), f"p{level}": table.d * (table.g == level)})
    for category in ("gb + gc + gd", "g"):
        got, want = (cf.tobit(f"y ~ x + {terms}", table) for terms in (f"{category} + d + pb + pc + pd", "g * d"))
        found = got.effects(variables="d", by="g")
        assert found["estimate"].isna().tolist() == [False, False, True, False]
        assert_allclose(found, want.effects(variables="d", by="g"), rtol=1e-6)
        assert "d" not in got.effects().index


def test_new_rows_must_keep_the_links(rng):
    table = people(rng).assign(agesq=lambda d: (d.age**2 / 100).round(1))
    got, want = (cf.tobit(f"y ~ age + {term}", table) for term in ("agesq", "I(age**2)"))
    older = table.assign(age=table.age + 1)
    with refuses("Recompute it"):
        got.effects(data=older)
    assert_same_effects(got.effects(data=older.assign(agesq=older.age**2 / 100)), want.effects(data=older), 0.1)
    assert_allclose(got.means(data=older, at={"age": 30}), got.means(at={"age": 30}))


def instrumented(rng, n=800):
    x, z, v, e = rng.normal(size=(4, n))
    return pd.DataFrame({"x": x, "z": z, "w": 7 + z + v, "y": np.maximum(0.5 * z + x + 1.5 * v + e, 0)})


@pytest.mark.parametrize(
    "made",
    [
        lambda w: np.maximum(w - 8, 0),
        lambda w: np.minimum(w, 9).astype("float32"),
        lambda w: 1 * (w > 8),
        lambda w: w.between(6, 8),
        lambda w: pd.cut(w, [-9, 6, 8, 99], labels=["low", "middle", "high"]),
        lambda w: w**2 + (w.index == 3),
        lambda w: np.tanh(w - 7),
    ],
)
def test_any_other_function_of_an_endogenous_regressor_is_refused(rng, made):
    table = instrumented(rng).assign(s=lambda d: made(d.w))
    with refuses("s is a function of the endogenous w"):
        cf.ivtobit("y ~ x + s + [w ~ z]", table, method="control")


@pytest.mark.parametrize("top", [2, 4, 12])
@pytest.mark.parametrize("step", ["w == 0", "w == 1", "w >= 2", "w == w.max()", "w % 2 == 0"])
def test_a_step_of_an_endogenous_count_is_refused_beside_a_dummy_instrument(rng, top, step):
    table = instrumented(rng).assign(z=lambda d: 1 * (d.z > 0))
    table = table.assign(w=((table.w - 7) * top / 4 + top / 2).round().clip(0, top), s=lambda d: 1 * d.eval(step))
    with refuses("s is a function of the endogenous w"):
        cf.ivtobit("y ~ s + [w ~ z]", table, method="control")


def test_a_step_at_the_first_of_some_uneven_values_is_refused(rng):
    table = instrumented(rng).assign(z=lambda d: 1 * (d.z > 0), w=lambda d: 2 ** d.w.round().clip(5, 9))
    with refuses("s is a function of the endogenous w"):
        cf.ivtobit("y ~ s + [w ~ z]", table.assign(s=1 * (table.w == 32)), method="control")


@pytest.mark.filterwarnings("ignore:.*weak")
def test_a_dummy_for_the_highest_state_is_exogenous(rng):
    table, state = instrumented(rng), np.arange(800) % 40
    table = table.assign(w=table.w[state].to_numpy(), z=table.z[state].to_numpy(), s=lambda d: 1 * (d.w == d.w.max()))
    got, want = (cf.ivtobit(f"y ~ x + {term} + [w ~ z]", table, method="control") for term in ("s", "I(s)"))
    assert_allclose(got.params, want.params)


def shops(rng, cells):
    """Two categories that meet only in these cells, and their dummies."""
    town, trade = np.array([list(cell) for cell in rng.choice(cells.split(), 900)]).T
    table = people(rng, 900).assign(town=town, trade=trade)
    return table.join(pd.get_dummies(table.town, dtype=int)).join(pd.get_dummies(table.trade, dtype=int))[
        ["x", "y", "town", "trade", *sorted({*town, *trade})]
    ]


def sets_of(formula, table):
    return sorted("".join(sorted(dummies.members)) for dummies in cf.tobit(formula, table).catalogue.dummy_sets)


@pytest.mark.filterwarnings("ignore:Left out as collinear")
def test_two_sets_of_dummies_with_empty_cells(rng):
    table = shops(rng, "Ap Aq Ar Bp Cp Cq Dp Dq Dr Ep Fp Fq Fs As")
    want = cf.tobit("y ~ x + town + trade", table).effects().rename(lambda label: label[-2:][0])
    assert_same_effects(cf.tobit("y ~ x + B + C + D + E + F + q + r + s", table).effects(), want)
    assert sets_of("y ~ " + " + ".join(rng.permutation(list("ABCDEFpqrs"))), table) == ["ABCDEF", "pqrs"]


def test_a_dummy_that_suits_two_sets_goes_by_its_name_or_joins_neither(rng):
    table = shops(rng, "Ap Aq Ar As As Bp Bq Br Cp Cq Cr")
    assert sets_of("y ~ B + C + s + q + r", table) == ["BC", "qr"]
    assert sets_of("y ~ B + C + q + s + r", table) == ["BC", "qrs"]
    named = table.rename(columns={name: f"trade_{name}" for name in "qrs"} | {name: f"town_{name}" for name in "BC"})
    assert sets_of("y ~ town_B + trade_s + town_C + trade_q + trade_r", named)[1] == "trade_qtrade_rtrade_s"


def test_flags_that_seldom_coincide_are_no_category(rng):
    row = np.arange(500)
    flags = {"sale_a": row < 70, "sale_b": (row >= 70) & (row < 150), "sale_c": (row >= 148) & (row < 220)}
    assert sets_of("y ~ sale_a + sale_b + sale_c", people(rng).assign(**flags)) == []
    flags = {f"{kind}_{item}": rng.random(500) < 0.3 for kind in ("sale", "ad") for item in "abc"}
    flags["ad_b"] &= ~flags["sale_a"]
    assert sets_of(f"y ~ {' + '.join(flags)}", people(rng).assign(**flags)) == []


def test_a_rounded_log_that_was_single_and_then_text(rng):
    table = people(rng).assign(far=lambda d: 1000.0 * rng.integers(1, 35, 500))
    table["stored"] = [float(f"{float(np.float32(f'{value:.5g}')):.15g}") for value in np.log(table.far)]
    got, want = (cf.tobit(f"y ~ x + far + {term}", table).effects() for term in ("stored", "log(far)"))
    assert_same_effects(got, want, 0.05)


@pytest.mark.parametrize("decimals", [3, 20])
def test_a_ratio_that_is_stored_as_0_without_a_divisor(rng, decimals, tmp_path):
    tries = rng.integers(1, 400, 500) * (rng.random(500) < 0.8)
    table = people(rng).assign(tries=tries, hits=rng.binomial(tries, rng.uniform(0.1, 0.6, 500)))
    table["rate"] = (table.hits / table.tries).fillna(0).round(decimals)
    cf.tobit("y ~ rate + tries + hits", table).save(tmp_path / "fit.json")
    want = cf.tobit("y ~ tries + hits + where(tries > 0, hits / maximum(tries, 0.5), 0)", table).effects()
    assert_same_effects(cf.load(tmp_path / "fit.json").effects(data=table), want, 0.05)


@pytest.mark.filterwarnings("ignore:.*weak")
def test_a_regressor_that_only_goes_with_the_endogenous_one_is_exogenous(rng):
    table, t = instrumented(rng), np.arange(800)
    state, high = t % 40, 1 * (table.x > 0)
    for rows in (
        table.assign(s=1 * (table.w + 0.1 * rng.normal(size=800) > 7)),
        table.assign(s=table.w + 0.1 * rng.normal(size=800)),
        table.assign(s=high, w=table.w + 12 * high),
        table.assign(s=t, w=t + table.w / 20),
        table.assign(s=1 * (t > 300), x=t, w=t + table.w / 20),
        table.assign(s=table.x[state].to_numpy(), w=table.w[state].to_numpy()),
    ):
        got, want = (cf.ivtobit(f"y ~ x + {term} + [w ~ z]", rows, method="control") for term in ("s", "I(s)"))
        assert_allclose(got.params, want.params)


@pytest.mark.filterwarnings("ignore:Left out")
def test_age_has_no_effect_beside_fixed_effects_and_years(rng):
    table = people(rng).assign(id=np.arange(500) // 5, year=np.arange(500) % 5, age=lambda d: d.id % 30 + d.year)
    fit = cf.panel_tobit("y ~ x + age + C(year)", table, entity="id", time="year", model="fixed")
    assert list(fit.effects().index) == ["x"]


@pytest.mark.parametrize("label", ["Unnamed: 0", "rownames"])
def test_the_dot_leaves_out_row_labels_that_became_a_column(rng, label):
    table = people(rng)[["y", "x"]].reset_index(names=label)
    assert list(cf.tobit("y ~ .", table).effects().index) == ["x"]
    assert label in cf.tobit(f"y ~ . + `{label}`", table).effects().index
