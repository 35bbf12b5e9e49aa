"""Designs equal formulaic's wherever that is right, and its silent traps are closed."""

import contextlib
import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.data.formula import formulaic_compat
from cornerfit.data.formula.dot import parse_with_dot
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import parse_formula, quoted
from cornerfit.data.tables.table import from_pandas
from tests.helpers import assert_same_fit, refuses


@pytest.mark.parametrize(
    "terms",
    [
        "x * region + C(copies):z",
        "0 + region + x:region",
        "region * C(copies)",
        "(x + z + d)**2",
        "x / d - 1",
        "bs(x, df=5) + poly(z, 3) + center(size)",
        "cr(size, df=4, constraints='center') + scale(x):d",
        "C(region, Treatment('west')) + C(copies, contr.sum) + C(d, levels=[1, 0])",
        "C(copies, contr.poly) + C(x > 0) + I(z > 0) + {x * z}",
        "np.log(size) + np.where(x > 0, x, 0) + np.maximum(z, 0.5) + I(size // 2) + Q('w')",
        "I(region == 'west') + copies.isin([1]) + x.clip(lower=0)",
    ],
)
def test_columns_and_names_are_formulaics(data, terms):
    design = formulaic.model_matrix(terms, data).astype(float)
    fit = cf.ols(f"y ~ {terms}", data)
    assert list(fit.params.index) == list(design.columns)
    assert_allclose(fit.params, np.linalg.lstsq(design, data.y)[0], rtol=1e-7)
    assert_allclose(fit.predict(data.iloc[7:9]), fit.predict().iloc[7:9], rtol=1e-12)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + x^2", r"I\(x\*\*2\)"),
        ("x + x**2", r"I\(x\*\*2\)"),
        ("log(size)^2", "not a power"),
        ("I(copies^2)", r"I\(copies\*\*2\)"),
        ("I(x - x.mean())", "center"),
        ("I(x - np.mean(x))", "center"),
        ("log(x)", r"log\(x\) is not a finite number where x = -"),
        ("log(d)", "where d = 0"),
        ("lgo(size)", "Did you mean 'log'"),
        ("I(__import__('os').getcwd())", "cannot use"),
        ("I([a for a in x])", "for is out of place"),
        ("x + sise", "Did you mean 'size'"),
        ("x | village", "absorb="),
        ("x + (", "Cannot read the formula"),
        ("x + [z ~ size]", "ivtobit"),
        ("log(region)", "'region' is used as a number"),
        ("I(d == 'yes')", "compares numbers with text"),
        ("C(region, Treatment('south'))", "south"),
        ("x + x*x", r"I\(x\*\*2\)"),
        ("x + z:x:d:x", r"I\(x\*\*2\)"),
        ("x * (z + x)", "multiplied by itself"),
        ("log(size):log( size )", r"I\(log\(size\)\*\*2\)"),
        ("(x + 1)**2", "not a power"),
        ("(x * z)**2", "not a power"),
        ("(x + z)**0.5", "not a power"),
        ("1/size", r"I\(1 / size\)"),
        ("x/100", "number 100"),
        ("x - z", r"I\(x - z\)"),
        ("-x + z", "removes nothing"),
        ("x * z - x:d", "x:d removes nothing"),
        ("(x - 1):z", "no intercept to remove"),
        (". - sise", "no column 'sise'.*Did you mean 'size'"),
        (". - log(size)", "removes nothing"),
        ("x > 0", r"inside I\( \)"),
        ("c.x#c.z", "Stata"),
        ("I(copies == 1 | 2)", r"x in \[1, 2\]"),
        ("I(copies & 2)", "not a condition"),
        ("I(!copies == 1)", "how far the ! reaches"),
        ("I(~x > 1)", "how far the ~ reaches"),
        ("I(d = 1)", "write =="),
        ("I(copies == [1, 2])", "cannot use that list"),
        ("I(x != None)", "missing value"),
        ("I(x < .)", "not a value"),
        ("I('region' == 'west')", "compares no column"),
        ("copies.isin(d)", "typed out"),
        ("digitize(x, z)", "list typed out"),
        ("I(x + '5')", "where a number is needed"),
        ("I(log(x) > 0)", "not a finite number where x = -"),
        ("where(sqrt(x), 1, 0)", "not a finite number"),
        ("I(~(log(x) > 0) | z > 0)", "not a finite number"),
        ("log(size, 10)", "log10"),
        ("floor(x, z)", "cannot take those arguments"),
        ("logical_and(x > 0, z > 0, w)", "cannot take those arguments"),
        ("round(size, 0.5)", "nearest multiple of 0.5"),
        ("round(size, 5)", "nearest multiple of 5"),
        ("max(x, 0)", "maximum"),
        ("ifelse(x > 0, x, 0)", "where"),
        ("x + offset(z)", "offset="),
        ("poly(x, 1000000)", "more than 2,500"),
        ("poly(x, 0)", "has no columns"),
        ("bs(x, df=99999)", "more than 2,500"),
        pytest.param("I(" + "(" * 2000 + "x" + ")" * 2000 + ")", "nests more than", id="deep brackets"),
        pytest.param("I(x" + " / z" * 2000 + ")", "nests more than", id="long quotient"),
    ],
)
def test_traps_are_refused_by_name(data, terms, message):
    with refuses(message):
        cf.tobit(f"y ~ {terms}", data)


def test_names_from_stata_and_r_work(data):
    got, want = (
        cf.tobit(f"y ~ {terms}", data)
        for terms in ("ln(size) + sqrt(w) + factor(copies)", "log(size) + I(w**0.5) + C(copies)")
    )
    assert_allclose(got.params, want.params)


def test_odd_column_names_work(data):
    renamed = data.rename(columns={"size": "firm size", "w": "a.b", "x": "scale", "z": "log"})
    fit = cf.tobit("y ~ log(`firm size`) + log(a.b) + scale + log", renamed)
    assert list(fit.effects().index) == ["firm size", "a.b", "scale", "log"]
    assert_allclose(fit.params, cf.tobit("y ~ log(size) + log(w) + x + z", data).params)


def test_a_dot_leaves_out_the_columns_of_options(data):
    assert list(cf.tobit("y ~ .", data[["y", "x", "z", "w"]], weights="w").params.index) == [
        "Intercept",
        "x",
        "z",
        "sigma",
    ]


def test_levels_are_named_alike_in_any_type(data):
    want = cf.tobit("y ~ C(copies) + region", data)
    for types in ({"copies": float, "region": "string"}, {"copies": "Int8", "region": pd.ArrowDtype(pa.string())}):
        assert_same_fit(cf.tobit("y ~ C(copies) + region", data.astype(types)), want)
    by_appearance = pl.from_pandas(data.sort_values("region", ascending=False)).with_columns(
        pl.col("region").cast(pl.Categorical)
    )
    assert_same_fit(cf.tobit("y ~ C(copies) + region", by_appearance), want)


def test_a_declared_order_is_kept_without_its_unused_levels(data):
    order = ["unused", "west", "east", "north"]
    for table in (
        data.astype({"region": pd.CategoricalDtype(order)}),
        pl.from_pandas(data).cast({"region": pl.Enum(order)}),
    ):
        assert list(cf.tobit("y ~ region", table).params.index[1:3]) == ["region[T.east]", "region[T.north]"]


def test_the_sample_is_settled_before_transforms_learn(data):
    data.index = data.index // 3
    data.iloc[4, data.columns.get_loc("x")] = np.nan
    formula = "y ~ center(x) + I(x > 0) + poly(z, 2)"
    fit = cf.tobit(formula, data)
    assert_same_fit(fit, cf.tobit(formula, data.dropna()))
    assert fit.predict().isna().tolist() == data.x.isna().tolist()


def test_new_rows_with_an_unseen_or_missing_level(data):
    fit = cf.tobit("y ~ region + bs(x, df=4)", data)
    assert np.isnan(fit.predict(data.head(2).assign(region=["east", None])).iloc[1])
    with refuses("region has 'atlantis'"):
        fit.predict(data.assign(region="atlantis"))
    with refuses("extrapolation"):
        fit.predict(data.assign(x=99.0))


def values_of(text, data):
    expression = Expression.parse(text)
    with np.errstate(invalid="ignore"):
        return expression.numbers(from_pandas(data).whole(expression.variables))


def names_of(formula):
    return [":".join(factor.text for factor in term) or "1" for term in formula.terms]


def test_generated_formulas_expand_as_formulaics_do(rng):
    factors = [*"abcdefghij", "C(g)", "log( a+1e3 )", "{a*(b-c)**-2}", "a.b", 'I((a>1)&(g in("u",)))']

    def side(depth):
        if not depth:
            return rng.choice(factors)
        shape = rng.choice(["({} + {})", "{} + {}", "{} * {}", "({}):({})", "({}) / {}", "({} + {})**2", "{} %in% {}"])
        return shape.format(side(depth - 1), side(int(rng.integers(depth))))

    compared = 0
    for _ in range(300):
        text = f"y ~ {side(3)}{rng.choice(['', ' - 1', ' + 0'])}"
        with contextlib.suppress(cf.CornerfitError):  # a factor times itself
            got = names_of(parse_formula(text))
            assert got == [":".join(factor.expr for factor in term.factors) for term in formulaic.Formula(text).rhs]
            compared += 1
    assert compared > 150


def test_generated_products_of_categories_are_coded_as_formulaics_are(rng):
    frame = pd.DataFrame({"f0": [1.0, 2.0], **{f"f{i}": ["a", "b"] for i in range(1, 5)}})
    for _ in range(40):
        drawn = (tuple(rng.permutation(5)[: rng.integers(5)].tolist()) for _ in range(4))
        terms = tuple(sorted({frozenset(term): term for term in drawn}.values(), key=len))
        formula = formulaic.Formula([":".join(f"f{i}" for i in term) or "1" for term in terms])
        want = [
            tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
            for term in formula.get_model_matrix(frame).model_spec.structure
            for scoped in term.scoped_terms
        ]
        assert formulaic_compat.scoped_terms(terms, (False, True, True, True, True)) == want


def test_generated_conditions_are_those_of_pandas_query(data, rng):
    tests = ["x > 0.5", "d == 1", "copies != 2", "region == 'west'", "0 < z <= 1", "copies in [1, 3]", "x + 1 < 2 * z"]

    def condition(depth):
        shape = rng.choice(["{} & {}", "{} | {}", "({} | {})", "{} and {}", "{} or {}", "~({} & {})"])
        return shape.format(condition(depth - 1), condition(int(rng.integers(depth)))) if depth else rng.choice(tests)

    for text in (condition(3) for _ in range(40)):
        want = data.eval(text, engine="python")
        ((factor,),) = parse_formula(f"0 + I({text})").terms
        assert_allclose(values_of(text, data), want)
        assert_allclose(values_of(factor.text, data), want)  # the name is what a saved fit reads


def test_a_terms_name_shows_how_it_was_read():
    formula = parse_formula("0 + I(a == 1 | b == 1) + I((a | b) == 0) + I(!(a > 1))")
    assert names_of(formula) == ["I((a == 1) | (b == 1))", "I((a | b) == 0)", "I(~(a > 1))"]


def test_an_undefined_value_does_not_matter_where_the_rest_decides(data):
    assert_allclose(values_of("x > 0 & log(x) > -1", data), data.x > np.exp(-1))
    assert_allclose(values_of("x <= 0 | log(x) > 0", data), (data.x <= 0) | (data.x > 1))


def test_a_category_or_a_dot_may_meet_itself_in_a_product(data):
    assert names_of(parse_formula("C(g) * (C(g) + x)")) == ["1", "C(g)", "x", "C(g):x"]
    assert names_of(parse_with_dot("y ~ d * .", from_pandas(data[["y", "x", "d"]]), [])) == ["1", "d", "x", "d:x"]


@pytest.mark.parametrize(
    "name", ["1", "0", ".", "yield", "in", "True", "size", "µg", "m²", "a + b", "it's", "a`b", "a\\", "x ~ y", "आय"]
)
def test_any_name_works_in_backticks(data, name, tmp_path):
    named = pd.DataFrame({"y": data.y, name: data["size"], f"{name}0": data.w, "g": np.where(data.d, name, "other")})
    a, b = quoted(name), quoted(f"{name}0")
    fit = cf.tobit(f"y ~ {a} + log({a} / {b}) + {b}.clip(2) + I(g == {name!r}) + center({a}**2)", named)
    want = cf.tobit("y ~ size + log(size / w) + w.clip(2) + d + center(size**2)", data)
    assert_allclose(fit.params, want.params, rtol=1e-7)
    fit.save(tmp_path / "fit.json")
    assert_allclose(cf.load(tmp_path / "fit.json").predict(named), want.predict(), rtol=1e-7)
    assert list(cf.tobit("y ~ .", named.drop(columns="g")).params.index[1:3]) == [name, f"{name}0"]


def test_a_column_is_not_confused_with_a_term_of_its_name(data):
    with refuses("both a column and a term"):
        cf.tobit("y ~ log(size) + `log(size)`", data.assign(**{"log(size)": data.x}))


@pytest.mark.parametrize("term", ["{log(size) + log(w)}", "{(x + 1).abs()}", "log(`a b`)", "`a b`.abs()", "`None`"])
def test_a_term_is_typed_back_as_it_was_meant(term):
    ((factor,),) = parse_formula(f"0 + {term}").terms
    assert parse_formula(f"0 + {factor.typed}").terms == ((factor,),)


def test_a_dot_leaves_out_the_outcome_and_what_options_use(data):
    table = from_pandas(data[["x", "z", "w", "d"]].assign(**{"h.w": 1, "h": 1, "a b": 1, "t (1)": 1}))
    assert names_of(parse_with_dot("log(h.w / `a b`) ~ . - d", table, ["log(w)", "z >= 25 & d", "t (1)", "?"])) == [
        "1",
        "x",
        "h",
    ]


@pytest.mark.parametrize("formula", ["Y ~ . - village", "y ~ . - VILLAGE + X", "I(2 * y) ~ (.)^1 - Village"])
def test_a_dot_matches_a_files_names_in_any_case(data, tmp_path, formula):
    data[["y", "x", "w", "village"]].set_axis(["Y", "x", "W", "Village"], axis=1).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert list(cf.tobit(formula, tmp_path / "a.csv", weights="w").params.index) == ["Intercept", "x", "sigma"]


def test_a_dot_in_an_option_is_not_an_empty_equation(data):
    with refuses("dot cannot stand here"):
        cf.tobit("y ~ x", data, scale=".")


def test_long_formulas_work(data, rng):
    names = [f"x{i}" for i in range(2_400)]
    assert names_of(parse_formula("y ~ I(x**2) + " + " + ".join(names))) == ["1", "I(x ** 2)", *names]
    signs, columns = rng.choice([1, -1], 1_500), rng.choice(["x", "z", "w"], 1_500)
    total = "size" + "".join(f" {'+' if s > 0 else '-'} {name}" for s, name in zip(signs, columns, strict=True))
    villages = " | ".join(f"village == {k}" for k in range(0, 1_000, 2))
    fit = cf.tobit(f"y ~ I({total}) + I({villages})", data)
    stored = data.assign(a=data["size"] + data[columns].to_numpy() @ signs, b=data.village % 2 == 0)
    assert_allclose(fit.params, cf.tobit("y ~ a + b", stored).params, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict())


@pytest.mark.parametrize("shape", ["({plus})**10", "({plus})**99999999999", "{times}", "{categories}"])
def test_a_vast_expansion_is_refused_by_counting(rng, shape):
    names = [f"x{i}" for i in range(25)]
    data = pd.DataFrame(rng.integers(0, 2, (50, 26)), columns=["y", *names])
    terms = shape.format(plus="+".join(names), times="*".join(names), categories=":".join(f"C({n})" for n in names))
    with refuses("columns.* limit"):
        cf.ols(f"y ~ {terms}", data)


def test_the_advice_on_the_log_of_zero_keeps_every_row(data):
    data["dose"] = data["size"] * data.d
    with refuses("where dose = 0") as refusal:
        cf.tobit("y ~ log(dose)", data)
    advised = str(refusal.value).partition("write ")[2].partition(", which")[0]
    stored = data.assign(a=np.log(data["size"]) * data.d)
    assert_allclose(cf.tobit(f"y ~ {advised}", data).params, cf.tobit("y ~ a + d", stored).params)


def test_a_remainder_moves_with_its_modulus(data):
    fit = cf.ols("y ~ I(size % w)", data)
    assert_allclose(fit.effects().estimate, fit.params.iloc[1] * np.array([1, -(data["size"] // data.w).mean()]))
