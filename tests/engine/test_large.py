"""Memory, streamed Parquet, lazy frames and Dask give one answer."""

import os
import signal
import tempfile
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.data.tables import entities, large
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.parts import LocalParts
from tests.helpers import assert_same_fit, refuses
from tests.models import CALLS, everything

STREAMING = [name for name in CALLS if name not in ("clad", "panel fixed lad")]


@pytest.fixture(scope="module")
def table():
    """The level "south" is in the last partition only, and an incomplete row in the first."""
    table = everything(np.random.default_rng(5), 1200).sample(frac=1, random_state=0).reset_index(drop=True)
    table.loc[table.index[-150:], "region"] = "south"
    table.loc[3, "z"] = np.nan
    return table


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number in range(3):
        table.iloc[400 * number : 400 * (number + 1)].to_parquet(
            folder / f"part.{number}.parquet", index=False, row_group_size=150
        )
    return folder


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    monkeypatch.setattr(entities, "_BUCKET_BYTES", 20_000)


def assert_same_answers(fit, want):
    assert not fit.estimation.sample.source.resident
    assert_same_fit(fit, want)
    assert_allclose(fit.llf, want.llf, rtol=1e-10)
    assert_allclose(fit.effects(check=False), want.effects(check=False), rtol=1e-5, atol=1e-9)
    assert_allclose(fit.predict(check=False), want.predict(check=False), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", STREAMING)
def test_a_folder_streams(table, folder, name):
    assert_same_answers(CALLS[name](folder), CALLS[name](table))


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("name", STREAMING)
def test_dask_fits_where_the_partitions_are(table, folder, client, name):
    assert_same_answers(CALLS[name](dd.read_parquet(folder)), CALLS[name](table))


@pytest.mark.parametrize("kind", ["folder", "lazy", "dask threads"])
def test_transforms_clusters_and_tests_stream_too(table, folder, kind):
    source = {
        "folder": folder,
        "lazy": pl.scan_parquet(folder / "*.parquet"),
        "dask threads": dd.from_pandas(table, 3),
    }[kind]
    fit, want = (cf.tobit("y ~ bs(x, df=4) + center(z) + region", rows, cluster="village") for rows in (source, table))
    assert_same_answers(fit, want)
    assert_allclose(fit.diagnose().tests["statistic"], want.diagnose().tests["statistic"], rtol=1e-5)
    assert str(fit.summary()) == str(want.summary())


@pytest.mark.xdist_group("dask")
def test_killing_a_worker_changes_nothing(table, folder, client, monkeypatch):
    from cornerfit.families.censored.models import olsen

    victim, solve = next(iter(client.run(os.getpid).values())), olsen.maximize

    def after_a_death(*arguments):
        os.kill(victim, signal.SIGKILL)  # the cluster is holding the blocks by now
        return solve(*arguments)

    want = CALLS["tobit"](table)
    monkeypatch.setattr(olsen, "maximize", after_a_death)
    assert_same_fit(CALLS["tobit"](dd.read_parquet(folder)), want)
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()


def test_columns_from_folder_names(table, tmp_path):
    table.to_parquet(tmp_path / "all", partition_cols=["region", "d"])
    assert_same_fit(cf.tobit("y ~ x + region + d", tmp_path / "all"), cf.tobit("y ~ x + region + d", table))


def test_a_bad_partition_is_named(table, tmp_path):
    table.to_parquet(tmp_path / "a.parquet")
    for other, message in (
        (table.drop(columns="x"), "b.parquet has no column 'x'"),
        (table.astype({"x": str}), "not in .*b.parquet"),
    ):
        other.to_parquet(tmp_path / "b.parquet")
        with refuses(message):
            cf.tobit("y ~ x", tmp_path)
    (tmp_path / "b.parquet").write_bytes(b"PAR1 and no more")
    with refuses("Cannot read .*b.parquet"):
        cf.tobit("y ~ x", tmp_path)
    uneven = dd.from_map(lambda i: table.drop(columns=["x"] * i), [0, 1], meta=table.iloc[:0])
    with refuses("Partition 1 "):
        cf.tobit("y ~ x", uneven)


def test_what_cannot_stream_says_so_before_reading(table, folder, monkeypatch):
    assert_same_fit(
        cf.tobit("y ~ x", folder, vcov="bootstrap", reps=9), cf.tobit("y ~ x", table, vcov="bootstrap", reps=9)
    )
    unreadable = dd.from_map(lambda i: 1 / 0, [0], meta=table.iloc[:0])
    with refuses("cannot run on a Dask DataFrame"):
        cf.clad("y ~ x", unreadable)
    monkeypatch.setattr(large, "memory_bytes", lambda: 1000)
    with refuses("bootstrap needs the data in memory"):
        cf.tobit("y ~ x", folder, vcov="bootstrap")


def test_an_interrupt_stops_the_workers_and_leaves_nothing(folder, monkeypatch, tmp_path):
    started = []

    def slow(item):
        started.append(item)
        time.sleep(0.01)
        if item == 5:
            raise KeyboardInterrupt

    before = threading.active_count()
    with workers.working(threads=2), pytest.raises(KeyboardInterrupt):
        LocalParts([range(1000), range(1000, 2000), range(2000, 3000)]).sum(slow)
    assert len(started) < 500
    assert threading.active_count() <= before
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(entities.pickle, "dump", lambda *_: slow(5))
    with pytest.raises(KeyboardInterrupt):
        CALLS["panel random"](folder)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rows, **shown: cf.tobit("y ~ x + (1 | group)", rows, **shown), "over the data"),
        (lambda rows, **shown: cf.system("y ~ x; maximum(group - 20, 0) ~ x", rows, **shown), "over the data"),
        (lambda rows, **shown: cf.tobit("y ~ x", rows, vcov="bootstrap", reps=5, **shown), "Bootstrap"),
        (lambda rows, **shown: cf.compare("y ~ x", rows, models=["ols", "tobit"], **shown), "The model tobit. Pass"),
        (lambda rows, **shown: cf.tobit("y ~ x", rows, **shown).diagnose(), 'The test "RESET". Pass'),
    ],
)
def test_data_in_one_piece_show_progress_too(rng, monkeypatch, capsys, call, words):
    x, e = rng.standard_normal((2, 400))
    group = np.arange(400) // 8
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(workers, "_SECONDS_BETWEEN_DRAWINGS", 0)
    call(pd.DataFrame({"x": x, "group": group, "y": np.maximum(x + e + np.sin(group), 0)}), progress=True)
    assert words in capsys.readouterr().err


def test_the_bar_is_drawn_again_within_one_descent(rng, monkeypatch, capsys):
    x, e = rng.standard_normal((2, 400))
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(workers, "_SECONDS_BETWEEN_DRAWINGS", 0)
    cf.clad("y ~ x", pd.DataFrame({"x": x, "y": np.maximum(x + e, 0)}), progress=True)
    assert capsys.readouterr().err.count("Searching: 1part") > 1


def test_long_work_shows_a_bar_only_where_wanted(folder, monkeypatch, capsys):
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0)
    cf.tobit("y ~ x", folder)
    assert not capsys.readouterr().err
    cf.tobit("y ~ x", folder, progress=True)
    assert "over the data" in capsys.readouterr().err
