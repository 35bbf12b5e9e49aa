"""Levels, dates and durations are compared with their own kind, in their own order, however they are stored."""

import operator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import refuses

GRADES = ["poor", "fair", "good", "excellent"]
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


@pytest.fixture
def data(data, rng):
    def ordered(levels):
        return pd.Categorical(rng.choice(levels, len(data)), levels, ordered=True)

    day = pd.Timestamp("2004-11-28") + pd.to_timedelta(data.village * 3, "D")
    spell = pd.to_timedelta(data.village * 12, "h")
    return data.assign(health=ordered(GRADES), before=ordered(GRADES), rank=ordered([3, 2, 1]), day=day, spell=spell)


def assert_means(condition, data, truth):
    assert_allclose(cf.ols(f"y ~ I({condition})", data).params, cf.ols("y ~ k", data.assign(k=truth)).params)


@pytest.mark.parametrize("sign", TESTS)
def test_ordered_categories_compare_as_in_pandas(data, sign):
    assert_means(f"health {sign} 'fair'", data, TESTS[sign](data.health, "fair"))
    assert_means(f"'good' {sign} health", data, TESTS[sign]("good", data.health))
    assert_means(f"health {sign} before", data, TESTS[sign](data.health, data.before))
    assert_means(f"rank {sign} 2", data, TESTS[sign](data["rank"], 2))


@pytest.mark.parametrize(
    "store",
    [
        lambda day: day,
        lambda day: day.dt.date,
        lambda day: day.astype("category"),
        lambda day: day.astype(str),
        lambda day: day.astype(str).astype("category"),
        lambda day: day.dt.strftime("%Y/%m/%d 00:00:00"),
        lambda day: day.dt.to_period("D"),
        lambda day: day.map(lambda d: f"{d.year}-{d.month}-{d.day}"),
    ],
)
def test_dates_compare_as_dates_in_any_type(data, store):
    stored = data.assign(held=store(data.day), start=pd.Timestamp("2004-12-05"))
    assert_means("held > '2004-12-4'", stored, data.day > "2004-12-04")
    assert_means("held == '2004-12-04'", stored, data.day == "2004-12-04")
    assert_means("'2005' <= held", stored, data.day.dt.year == 2005)
    assert_means("held < start", stored, data.day < "2004-12-05")
    assert_means("held.between('2004-12-10', '2005-01-03')", stored, data.day.between("2004-12-10", "2005-01-03"))
    with refuses("compares the dates in held"):
        cf.ols("y ~ I(held != 2005)", stored)


def test_quarters_held_as_text_compare_in_time(data):
    quarter = data.day.dt.to_period("Q")
    assert_means("q <= '2004q4'", data.assign(q=quarter.astype(str)), quarter.dt.year == 2004)


def test_numbers_compare_as_numbers_in_any_type(data):
    assert_means("code > '9'", data.assign(code=data.village.astype(str)), data.village > 9)
    assert_means("share in [0.1, 0.3]", data.assign(share=np.float32(data.copies / 10)), data.copies != 2)


@pytest.mark.parametrize("kind", ["timedelta64[s]", object, pd.ArrowDtype(pa.duration("ms"))])
def test_a_duration_needs_a_unit(data, kind):
    stored = data.astype({"spell": kind})
    assert_means("spell > '10 days'", stored, data.village > 20)
    for term in ("spell", "log(spell)", "I(spell > 10)", "I(spell > '10')"):
        with refuses("duration"):
            cf.ols(f"y ~ {term}", stored)
    assert len(cf.ols("y ~ C(spell)", stored).params) == data.village.nunique()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("region > 'east'", "needs an order"),
        ("american > '12/01/2004'", "pd.to_datetime"),
        ("health >= 'god'", "'god' has no place"),
        ("health > 2", "2 has no place"),
        ("health > rank", "different levels"),
        ("region == 1", "compares numbers with text"),
        ("day > village", "compares the dates"),
        ("day > '01/02/2005'", "year first"),
        ("day > 'today'", "year first"),
        ("day == '2005'", "all of that time or only its start"),
        ("day <= '2005-01'", "'2005-02-01'"),
    ],
)
def test_what_cannot_be_compared_is_refused(data, condition, message):
    with refuses(message):
        cf.ols(f"y ~ I({condition})", data.assign(american=data.day.dt.strftime("%m/%d/%Y")))


def test_an_order_holds_for_new_rows_of_plain_text_and_after_saving(data, tmp_path):
    fit = cf.tobit("y ~ x + I(health >= 'good')", data)
    want = cf.tobit("y ~ x + k", data.assign(k=data.health >= "good")).predict()
    fit.save(tmp_path / "fit.json")
    for again in (fit, cf.load(tmp_path / "fit.json")):
        assert_allclose(again.predict(data.astype({"health": str})), want)
        assert_allclose(again.predict(data.assign(health=data.health.cat.reorder_categories(GRADES[::-1]))), want)
    assert list(fit.effects(variables="health").estimate.abs() > 0) == [False, True, True]
    with refuses("'superb' has no place"):
        fit.predict(data.assign(health="superb"))


@pytest.mark.parametrize("source", ["parquet", "arrow", "polars", "dask"])
def test_an_order_is_read_from_any_source(data, source, tmp_path):
    rows = data[["y", "health"]]
    rows.to_parquet(tmp_path / "a.parquet", row_group_size=50)
    tables = {
        "parquet": lambda: tmp_path / "a.parquet",
        "arrow": lambda: pa.table(rows),
        "polars": lambda: pl.from_pandas(rows).cast({"health": pl.Enum(GRADES)}),
        "dask": lambda: pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=3),
    }
    want = cf.ols("y ~ k", data.assign(k=data.health > "fair"))
    assert_allclose(cf.ols("y ~ I(health > 'fair')", tables[source]()).params, want.params)


def test_a_category_without_an_order_is_not_ranked(data):
    with refuses("ordered=True"):
        cf.ols("y ~ I(health > 'fair')", data.astype({"health": str}).astype({"health": "category"}))


@pytest.mark.parametrize("term", ["I(region == 'wset')", "I(x * ('West' != region))", "region.isin(['east', 'wset'])"])
def test_a_mistyped_level_is_refused(data, term):
    with refuses("region has no level.*Did you mean 'west'"):
        cf.ols(f"y ~ {term}", data)


def test_a_level_need_not_be_in_the_complete_rows(data):
    data.loc[data.region == "west", "y"] = np.nan
    assert_means("region in ['east', 'west']", data, data.region == "east")


def test_a_slash_nests_in_a_category_and_is_refused_as_a_ratio(data):
    assert_allclose(cf.ols("y ~ region / x", data).params, cf.ols("y ~ region + region:x", data).params)
    for terms in ("size / w", "z + log(size)/w", "(x + z) / w"):
        with refuses("is not a ratio"):
            cf.ols(f"y ~ {terms}", data)


def test_a_fit_of_format_1_keeps_the_columns_it_was_estimated_on(data):
    """Saved by 0.1.0, which compared text alphabetically and wrote (d | (x > 0)) == 0 without its outer brackets."""
    folder = Path(__file__).parents[1] / "saved_formulas"
    fit = cf.load(folder / "reread.json")
    columns = [np.ones(len(data)), (data.d == 0) & (data.x <= 0), data.region != "east"]
    ordered = data.astype({"region": pd.CategoricalDtype(["west", "east", "north"], ordered=True)})
    assert_allclose(fit.predict(ordered), np.column_stack(columns) @ fit.params)
