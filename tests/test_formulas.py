"""Designs equal formulaic's wherever that is right, and its silent traps are closed."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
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
