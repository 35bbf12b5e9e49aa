"""Ids, levels, dates and durations mean the same however a table stores them."""

import datetime
import decimal
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import cornerfit as cf
from cornerfit.data.files.sources import open_table
from cornerfit.data.tables import entities, large
from cornerfit.data.tables.entities import grouped
from cornerfit.data.tables.frame import Labels
from cornerfit.data.tables.table import View
from tests.helpers import assert_same_fit, draw, refuses


@pytest.fixture
def data():
    return draw(np.random.default_rng(12), 360)[["y", "x", "village"]]


def decimals(ids):
    return [None if i is None else decimal.Decimal(i) for i in ids]


STORES = {
    "objects": lambda rows, ids: rows.assign(id=pd.Series(ids, dtype=object)),
    "decimals": lambda rows, ids: rows.assign(id=decimals(ids)),
    "list": lambda rows, ids: {"y": rows.y, "x": rows.x, "id": ids},
    "arrow": lambda rows, ids: pa.table({"y": rows.y, "x": rows.x, "id": pa.array(decimals(ids), pa.decimal128(38))}),
    "Int128": lambda rows, ids: pl.from_pandas(rows).with_columns(id=pl.Series(ids, dtype=pl.Int128)),
    "UInt64": lambda rows, ids: rows.assign(id=pd.array(ids, "UInt64")),
    "arrow uint64": lambda rows, ids: pa.table({"y": rows.y, "x": rows.x, "id": pa.array(ids, pa.uint64())}),
}


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    ("store", "start"), [(s, n) for s in STORES for n in (2**53 - 38, 2**63 - 20, 10**30) if n < 2**64 or "64" not in s]
)
def test_long_ids_stay_as_written(data, store, start, gap):
    ids = [None if gap and row == 5 else start + int(village) for row, village in enumerate(data.village)]
    given, rows = STORES[store](data, ids), data.drop(5) if gap else data
    assert_same_fit(cf.tobit("y ~ x", given, cluster="id"), cf.tobit("y ~ x", rows, cluster="village"))
    assert list(cf.ols("y ~ C(id)", given).params.index[1:40]) == [f"C(id)[T.{start + k}]" for k in range(1, 40)]


def test_an_id_is_one_entity_however_each_part_stores_it(data, tmp_path, monkeypatch):
    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    monkeypatch.setattr(entities, "_BUCKET_BYTES", 3_000)
    data = data.sort_values("village", key=lambda village: village % 20 + np.arange(360) % 9, ignore_index=True)
    ids = [int(v) if v < 20 else 10**18 + int(v) if v < 39 else 10**25 for v in data.village]
    ids[3] = ids[200] = None
    parquet.write_table(STORES["arrow"](data, ids), tmp_path / "a.parquet", row_group_size=4)
    monkeypatch.setattr("cornerfit.data.files.parquet._PIECE_ROWS", 8)
    want = cf.panel_tobit("y ~ x", data.drop([3, 200]), entity="village")
    assert_same_fit(cf.panel_tobit("y ~ x", tmp_path / "a.parquet", entity="id"), want)


def test_a_number_beside_its_text_is_one_level(data):
    data["k"] = data.village % 3
    mixed = data.assign(k=[k if row < 100 else str(k) for row, k in enumerate(data.k)])
    assert_allclose(cf.tobit("y ~ x + C(k)", mixed).params, cf.tobit("y ~ x + C(k)", data).params)


def test_cells_beyond_a_limit_are_figures():
    cells = pd.Index(["<0.5", "> 100", "<=1e-3", "≥ 2,5", "$4", "<5 years", "n.d.", "<"])
    assert_array_equal(Labels(cells).figures, [True] * 5 + [False] * 3)


@pytest.mark.parametrize("store", ["numpy", "objects", "arrow", "pandas on Arrow", "polars"])
def test_a_duration_needs_a_unit(data, store):
    days = (data.village % 4).where(data.index != 2)
    rows = data.assign(spell=pd.to_timedelta(days, unit="D"))
    given = {
        "numpy": rows,
        "objects": rows.astype({"spell": object}),
        "arrow": pa.Table.from_pandas(rows),
        "pandas on Arrow": pa.Table.from_pandas(rows).to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_pandas(rows),
    }[store]
    with refuses(r"'spell' holds durations.*Timedelta\(days=1\)"):
        cf.tobit("y ~ x + spell", given)
    with refuses("holds durations"):
        cf.tobit("y ~ x", given, weights="spell")
    fit, want = cf.tobit("y ~ x + C(spell)", given), cf.tobit("y ~ x + C(days)", data.assign(days=days))
    assert_allclose(fit.params, want.params)
    assert_allclose(fit.effects(), want.effects())


def test_dates_as_objects(data):
    days = [None if v == 0 else datetime.date(2021, 3, 1 + v % 3) for v in data.village]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = cf.tobit("y ~ x + C(day)", data.assign(day=days))
    assert_same_fit(fit, cf.tobit("y ~ x + C(day)", data.assign(day=pd.to_datetime(days))))


@pytest.mark.parametrize("name", [None, "person"])
def test_a_dot_leaves_out_the_index_also_through_views(data, name):
    rows = data[data.x > -1].rename_axis(name)
    for given in (rows, pa.Table.from_pandas(rows), dd.from_pandas(rows, 2)):
        table = open_table(given)
        for seen in (table, View(table, lambda frame: frame), table.by_entity("village", grouped)):
            assert list(seen.columns) == ["y", "x", "village"]
            assert (seen.own("x"), seen.own("X"), seen.has("person")) == ("x", None, name is not None)


def test_views_keep_a_files_spelling(data, tmp_path):
    data.to_parquet(tmp_path / "a.parquet")
    assert View(open_table(tmp_path / "a.parquet").by_entity("village", grouped), lambda frame: frame).own("X") == "x"


def test_stata_years_and_weeks_are_numbers_and_other_periods_dates(tmp_path):
    dates = pd.to_datetime(["1999-12-24", "2000-01-01", "2000-07-01"])
    formats = ["ty", "tw", "tm", "tq", "th", "td"]
    frame = pd.DataFrame(dict.fromkeys(formats, dates))
    frame.to_stata(tmp_path / "a.dta", convert_dates={name: name for name in formats}, write_index=False)
    found = cf.read(tmp_path / "a.dta")
    assert list(found) == formats
    assert found.ty.tolist() == [1999, 2000, 2000]
    assert found.tw.tolist() == [40 * 52 - 1, 40 * 52, 40 * 52 + 26]
    assert found.iloc[0, 2:].tolist() == list(pd.to_datetime(["1999-12-01", "1999-10-01", "1999-07-01", "1999-12-24"]))


@pytest.mark.parametrize(("suffix", "shown"), [("sav", "TIME8"), ("sav", "DTIME12"), ("xpt", "TIME8"), ("xpt", "HHMM")])
def test_spss_and_sas_durations_are_seconds(tmp_path, suffix, shown):
    frame = pd.DataFrame({"worked": [60.0, 90_000.0, np.nan], "day": [datetime.date(2020, 2, 29)] * 3})
    write = pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_xport
    write(frame, str(path := tmp_path / f"a.{suffix}"), variable_format={"worked": shown})
    found = cf.read(path)
    assert_array_equal(found.worked, frame.worked)
    assert pd.Timestamp(found.day[0]) == pd.Timestamp("2020-02-29")
