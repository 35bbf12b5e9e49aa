"""A fit's answers never change: a later call gives the old answer, or says that the data have changed."""

import gc
import pickle
import shutil
import tempfile

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_series_equal

import cornerfit as cf
from cornerfit.data.tables import changes, entities, large, table
from cornerfit.data.tables.changes import Memory, fingerprints
from cornerfit.engine.passes import workers
from tests.helpers import draw, refuses

SHARING = {
    "pandas": lambda arrays: pd.DataFrame(arrays, copy=False),
    "pandas on Arrow": lambda arrays: pa.table(arrays).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.table,
    "polars": pl.DataFrame,
    "lazy": lambda arrays: pl.DataFrame(arrays).lazy(),
}


@pytest.fixture
def data():
    return draw(np.random.default_rng(11), 400)[["y", "x", "z", "d", "village", "region"]]


@pytest.fixture
def arrays(data, monkeypatch):
    monkeypatch.setattr(table, "COPIED_CELLS", 0)
    return {name: data[name].to_numpy().copy() for name in ("y", "x", "z", "village")}


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    monkeypatch.setattr(entities, "_BUCKET_BYTES", 4_000)


@pytest.mark.parametrize("library", SHARING)
def test_a_changed_array_is_named(arrays, library):
    fit = cf.tobit("y ~ x", SHARING[library](arrays))
    before = fit.predict()
    arrays["x"][[3, 4]] = arrays["x"][[4, 3]]
    with refuses("values of 'x' changed"):
        fit.predict()
    arrays["x"][[3, 4]] = arrays["x"][[4, 3]]
    assert_array_equal(fit.predict(), before)


@pytest.mark.parametrize("library", SHARING)
def test_a_column_that_changed_before_its_first_use(arrays, library):
    fit = cf.tobit("y ~ x", SHARING[library](arrays))
    arrays["village"][7] += 1
    with refuses("values of 'village' changed"):
        fit.with_vcov(cluster="village")


def test_other_columns_may_change_and_a_dict_is_copied(arrays, data):
    want = cf.tobit("y ~ x", data).effects()
    shared, copied = cf.tobit("y ~ x", pd.DataFrame(arrays, copy=False)), cf.tobit("y ~ x", arrays)
    arrays["z"][:] = np.nan
    assert_allclose(shared.effects(), want)
    arrays["x"] *= 2
    assert_allclose(copied.effects(), want)


def test_columns_of_one_array_in_row_order(data, monkeypatch):
    monkeypatch.setattr(table, "COPIED_CELLS", 0)
    matrix = np.ascontiguousarray(data[["y", "x", "z"]].to_numpy()).copy()
    fit = cf.tobit("y ~ x", pd.DataFrame(matrix, columns=["y", "x", "z"], copy=False))
    matrix[:, 1] *= -1
    with refuses("'x' changed"):
        fit.effects()
    assert_allclose(fit.with_data(data).effects(), cf.tobit("y ~ x", data).effects())


@pytest.mark.parametrize("kind", [object, "category", "string[pyarrow]", "Int64", "float32"])
@pytest.mark.parametrize("small", [True, False])
def test_an_edit_through_pandas_never_reaches_the_answers(data, kind, small, monkeypatch):
    """Without copy-on-write, pandas writes to the arrays that a fit to a large frame reads."""
    if not small:
        monkeypatch.setattr(table, "COPIED_CELLS", 0)
    data["k"] = data["d" if kind in ("Int64", "float32") else "region"].astype(kind)
    fit, want = cf.tobit("y ~ x", data), cf.tobit("y ~ x", data.copy()).means(by="k")
    data.loc[:50, "k"] = data.k[0]
    if small or pd.__version__ >= "3":
        assert_allclose(fit.means(by="k"), want)
    else:
        with refuses("'k' changed"):
            fit.means(by="k")


@pytest.mark.parametrize("kind", ["f8", "f4", "i8", "i1", "?", "M8[s]", "gaps", "huge", "strided"])
def test_any_swap_or_edit_moves_the_fingerprint_on_any_threads(kind):
    rng = np.random.default_rng(2)
    values = rng.integers(0, 2 if kind == "?" else 100, 70_000)
    special = {
        "gaps": np.where(values < 9, np.nan, values),
        "huge": values + 2.0**52,
        "strided": np.repeat(values / 7, 2)[::2],
    }
    values = special[kind] if kind in special else values.astype(kind)

    def taken(threads=None):
        with workers.working(threads):
            return fingerprints([Memory(["v"], values[None])])

    first = taken(1)
    assert taken(3) == first
    for rows in rng.integers(0, len(values), (40, 2)):
        old = values[rows]
        values[rows] = old[::-1]
        assert (taken() == first) == (old[:1].tobytes() == old[1:].tobytes())
        values[rows] = old
    if values.dtype.kind == "f":
        values[np.flatnonzero(values > 0)[:2]] *= -1
        assert taken() != first


def test_one_call_checks_once(data, monkeypatch):
    fit, asked = cf.tobit("y ~ x", data), []
    monkeypatch.setattr(changes.Watch, "require_unchanged", lambda self, names: asked.append(names))
    fit.diagnose()
    assert len(asked) == 1
    fit.predict()
    assert len(asked) == 2


def test_a_pickle_knows_what_had_changed_before_it(arrays):
    fit = cf.tobit("y ~ x", pd.DataFrame(arrays, copy=False))
    want, sound = fit.effects(), pickle.dumps(fit)
    arrays["x"] += 1
    assert_allclose(pickle.loads(sound).effects(), want)
    with refuses("'x' changed"):
        pickle.loads(pickle.dumps(fit)).effects()


def test_a_dask_frame_keeps_its_plan_and_its_copy(data):
    frame, want = dd.from_pandas(data, 2), cf.tobit("y ~ x", data.copy()).effects()
    fit = cf.tobit("y ~ x", frame)
    frame["x"] = frame["x"] + 5
    data.loc[:, "x"] = 0.0
    assert_allclose(fit.effects(), want, rtol=1e-6)


READ_ANEW = {
    "dask parquet": lambda folder: dd.read_parquet(folder),
    "dask csv": lambda folder: dd.read_csv(folder / "*.csv"),
    "dask delayed": lambda folder: dd.from_delayed([dask.delayed(pd.read_csv)(folder / "a.csv")]),
    "dask closure": lambda folder: dd.from_map(lambda _: pd.read_csv(folder / "a.csv"), [0]),
    "lazy parquet": lambda folder: pl.scan_parquet(folder / "*.parquet").filter(pl.col("x") > -9),
    "lazy csv": lambda folder: pl.scan_csv(folder / "a.csv"),
}


@pytest.mark.parametrize("source", READ_ANEW)
def test_the_files_behind_a_frame(data, tmp_path, source, streamed):
    def write(rows):
        rows.to_parquet(tmp_path / "a.parquet")
        rows.to_csv(tmp_path / "a.csv", index=False)

    write(data)
    fit = cf.tobit("y ~ x", READ_ANEW[source](tmp_path))
    fit.save(tmp_path / "fit.json")
    assert_allclose(fit.effects(), cf.tobit("y ~ x", data).effects(), rtol=1e-6)
    write(data.assign(village=data.village[::-1].to_numpy()))
    with refuses("behind the .* changed"):
        fit.with_vcov(cluster="village")


def test_files_that_dask_reads_through_another_file_system(data):
    data.to_parquet("memory://changes/a.parquet")
    try:
        fit = cf.tobit("y ~ x", dd.read_parquet("memory://changes"))
        assert len(fit.predict()) == len(data)
        data[::-1].to_parquet("memory://changes/a.parquet")
        with refuses("behind the Dask DataFrame changed"):
            fit.predict()
    finally:
        fsspec.filesystem("memory").rm("/changes", recursive=True)


def test_a_lazy_frame_with_a_source_of_its_own(data, streamed):
    rows = [pl.from_pandas(data)]
    fit = cf.tobit("y ~ x", pl.defer(lambda: rows[0], schema=rows[0].schema))
    assert len(fit.predict()) == len(data)
    rows[0] = rows[0].with_columns(pl.col("x") * 2)
    with refuses("LazyFrame changed"):
        fit.predict()


def test_a_collected_lazy_frame_needs_its_file_only_for_another_column(data, tmp_path):
    data.to_parquet(path := tmp_path / "a.parquet")
    fit = cf.tobit("y ~ x", pl.scan_parquet(path))
    data.assign(village=0).to_parquet(path)
    for again in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(again.effects(), cf.tobit("y ~ x", data).effects())
        with refuses("files behind the LazyFrame changed"):
            again.with_vcov(cluster="village")


@pytest.mark.parametrize("name", [None, "person"])
@pytest.mark.parametrize("panel", [False, True])
def test_dask_predictions_are_on_the_index(data, name, panel):
    rows = data.set_axis(pd.Index(3 * data.index + 100, name=name))
    options = {"entity": "village", "model": "pooled"} if panel else {}
    estimator = cf.panel_tobit if panel else cf.tobit
    frame = dd.from_pandas(rows, 3)
    fit, want = estimator("y ~ x", frame[frame.x > -1], **options), estimator("y ~ x", rows[rows.x > -1], **options)
    assert_series_equal(fit.predict(), want.predict(), rtol=1e-6)
    assert_series_equal(want.predict(frame), want.predict(rows), rtol=1e-6)
    if not panel:
        assert_series_equal(want.predict(frame.shuffle("d")).sort_index(), want.predict(rows), rtol=1e-6)


def test_a_dask_index_can_be_the_entity(data):
    rows = data.sort_values("village").set_index("village")
    fit, want = (cf.panel_tobit("y ~ x", r, entity="village", model="pooled") for r in (dd.from_pandas(rows, 3), rows))
    assert_series_equal(fit.predict(), want.predict(), rtol=1e-6)


def test_a_spilled_panel_outlives_its_temporary_files(data, tmp_path, monkeypatch, streamed):
    data.to_parquet(tmp_path / "a.parquet")
    (spill := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spill))
    fit = cf.panel_tobit("y ~ x", tmp_path / "a.parquet", entity="village")
    want, robust, pickled = fit.predict(), fit.with_vcov("robust").bse, pickle.dumps(fit)
    shutil.rmtree(next(spill.iterdir()))
    assert_array_equal(fit.predict(), want)
    del fit
    gc.collect()
    assert not list(spill.iterdir())
    again = pickle.loads(pickled)
    assert_array_equal(again.predict(), want)
    assert_allclose(again.with_vcov("robust").bse, robust)
