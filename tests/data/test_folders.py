"""Folders of Parquet files: every part once, and each column as it was written."""

import json
import os
import urllib.parse

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import cornerfit as cf
from cornerfit.data.files.parquet import Parquet
from cornerfit.data.tables import large
from tests.helpers import assert_same_fit, draw, refuses

links = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


@pytest.fixture
def data():
    return draw(np.random.default_rng(13), 300)[["y", "x", "village", "region"]]


@pytest.fixture(params=["held", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(large, "STREAMED_BYTES", 0)


def write(rows, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(path, index=False)


@links
def test_every_part_is_read_once(data, tmp_path, either_way):
    root = tmp_path / "table"
    for number, name in enumerate(["table/a.parquet", "table/0007_1", "table/b.parquet.gzip", "away/c.pq"]):
        write(data[75 * number : 75 * (number + 1)], tmp_path / name)
    (root / "linked").symlink_to(tmp_path / "away")
    (root / "loop").symlink_to(root)
    for name in ("README", "notes.txt", "_SUCCESS", "a.parquet.crc"):
        (root / name).write_text("not rows")
    assert_same_fit(cf.tobit("y ~ x", root), cf.tobit("y ~ x", data))
    (root / "latest").symlink_to(tmp_path / "away")
    with refuses("count twice"):
        cf.tobit("y ~ x", root)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wave=2/rows.csv", "Cannot read .*rows.csv"),
        ("000001_0", "Cannot read .*000001_0"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
        ("inner/_delta_log/x", "inner is a Delta table"),
        ("a.parquet.bak", "spare copy"),
    ],
)
def test_a_folder_in_doubt_is_refused(data, tmp_path, name, message):
    write(data, tmp_path / "a.parquet")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("PAR1" if name.endswith("bak") else "y,x\n1,2")
    with refuses(message):
        cf.tobit("y ~ x", tmp_path)


def test_the_stamp_follows_the_parts_alone(data, tmp_path):
    write(data, part := tmp_path / "wave=1" / "a.parquet")
    reader = Parquet(tmp_path)
    stamps = [reader.stamp()]
    (tmp_path / "fit.json").write_text("{}")
    assert reader.stamp() == stamps[0]
    for change in (lambda: write(data[1:], part), lambda: write(data, part.with_name("b.parquet")), part.unlink):
        change()
        stamps.append(reader.stamp())
    assert len(set(stamps)) == 4


@pytest.mark.parametrize(
    ("values", "term"),
    [
        ([0.0, 0.25, -1.5], "`tax rate`"),
        ([-1, 0, 2010], "`tax rate`"),
        ([True, False, True], "`tax rate`"),
        (["01", "1", "001"], "C(`tax rate`)"),
        (["1.1", "1.10", "2"], "C(`tax rate`)"),
        (["São Paulo", "a/b", "50%"], "`tax rate`"),
        ([str(10**40 + k) for k in range(3)], "C(`tax rate`)"),
        (pd.Categorical([3, 5, 10]), "`tax rate`"),
        (pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01"]), "C(`tax rate`)"),
    ],
)
def test_partition_columns_are_as_written(data, tmp_path, either_way, values, term):
    data["tax rate"] = pd.Series(values).take(data.village % 3).array
    data.to_parquet(tmp_path, partition_cols=["tax rate"])
    assert_same_fit(cf.tobit(f"y ~ x + {term}", tmp_path), cf.tobit(f"y ~ x + {term}", data))


@pytest.mark.parametrize("step", [1, 0.5])
def test_partition_columns_read_by_pyarrow(data, tmp_path, step):
    data["dose"] = data.village % 3 * step
    data.to_parquet(tmp_path, partition_cols=["dose"])
    assert_same_fit(cf.tobit("y ~ x + dose", parquet.read_table(tmp_path)), cf.tobit("y ~ x + dose", data))


@pytest.mark.parametrize("first", [None, ["west", "north", "east"]])
def test_parts_that_store_text_differently(data, tmp_path, either_way, first):
    write(
        data[:150].assign(region=pd.Categorical(data.region[:150], first) if first else data.region), tmp_path / "0.pq"
    )
    write(data[150:].astype({"region": "category"}), tmp_path / "1.pq")
    assert_same_fit(cf.tobit("y ~ x + region", tmp_path), cf.tobit("y ~ x + region", data))


def test_categories_stay_categories(data, tmp_path, either_way):
    data["code"] = pd.Categorical((data.village % 3 * 5).where(data.index != 9))
    data["region"] = pd.Categorical(data.region, ["west", "east", "north"])
    write(data[:150], tmp_path / "0.pq")
    write(data[150:], tmp_path / "1.pq")
    assert_same_fit(cf.tobit("y ~ x + code + region", tmp_path), cf.tobit("y ~ x + code + region", data))
    assert cf.read(tmp_path).code.dtype == "category"


class Delta:
    """Writes a table partitioned by `site`, as the Delta protocol lays it out."""

    def __init__(self, root):
        self.root, self.log = root, root / "_delta_log"
        self.log.mkdir()
        kinds = {"y": "double", "x": "double", "site": "string", "later": "double"}
        schema = json.dumps({"fields": [{"name": name, "type": kind} for name, kind in kinds.items()]})
        self.start = [{"protocol": {"minReaderVersion": 1}}, {"metaData": {"schemaString": schema}}]

    def add(self, rows, name, site="7"):
        write(rows, self.root / f"site={site}" / name)
        return {"add": {"path": urllib.parse.quote(f"site={site}/{name}"), "partitionValues": {"site": site}}}

    def commit(self, version, actions):
        (self.log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))

    def checkpoint(self, version, actions):
        rows = [dict.fromkeys(["protocol", "metaData", "add"]) | action for action in actions]
        parquet.write_table(pa.Table.from_pylist(rows), self.log / f"{version:020}.checkpoint.parquet")


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_delta_table_is_its_live_files(data, tmp_path, either_way, checkpoint):
    delta, data = Delta(tmp_path), data[["y", "x"]]
    old, kept = delta.add(data[:200], "old one.parquet"), delta.add(data[:100], "kept.parquet", "8")
    (delta.checkpoint if checkpoint else delta.commit)(10 if checkpoint else 0, [*delta.start, old, kept])
    new = delta.add(data[100:].assign(later=data.x**2), "new.parquet")
    delta.commit(11 if checkpoint else 1, [new, {"remove": old["add"]}])
    delta.add(data, "never committed.parquet")
    rows = data.assign(site=["8"] * 100 + ["7"] * 200, later=data.x[100:] ** 2)
    for formula in ("y ~ x + C(site)", "y ~ x + later"):
        assert_same_fit(cf.tobit(formula, tmp_path), cf.tobit(formula, rows))
    assert_same_fit(cf.tobit("y ~ x", tmp_path / "site=7"), cf.tobit("y ~ x", data[100:]))


@pytest.mark.parametrize("cause", ["deletion vectors", "column mapping", "v2Checkpoint", "without version 1"])
def test_what_a_delta_table_may_not_use(data, tmp_path, cause):
    delta = Delta(tmp_path)
    delta.commit(0, [*delta.start, added := delta.add(data, "a.parquet")])
    action = {
        "deletion vectors": {"add": added["add"] | {"deletionVector": {"storageType": "u"}}},
        "column mapping": {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}},
        "v2Checkpoint": {"protocol": {"minReaderVersion": 3, "readerFeatures": ["v2Checkpoint"]}},
    }
    delta.commit(1 if cause in action else 2, [action.get(cause, {})])
    with refuses(cause):
        cf.tobit("y ~ x", tmp_path)
