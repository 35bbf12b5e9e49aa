"""Containers, consoles and threads."""

import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import cornerfit as cf
from cornerfit import machine
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.blas import SerialBlas
from cornerfit.writing.console import printable

GIB = 2**30
V2 = "30 20 0:26 {root} {at} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """31 20 0:27 {root} {at}/memory rw - cgroup cgroup rw,memory
32 20 0:28 {root} {at}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 20 0:29 {root} {at}/cpuset rw - cgroup cgroup rw,cpuset"""


def version_1(memory, quota, below=""):
    return {
        f"memory/{below}memory.limit_in_bytes": memory,
        f"cpu,cpuacct/{below}cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{below}cpu.cfs_period_us": 100_000,
    }


@pytest.mark.parametrize(
    ("groups", "mounts", "root", "files", "want"),
    [
        ("0::/", V2, "/", {"memory.max": 2 * GIB, "cpu.max": "150000 100000"}, (2, 2)),
        ("0::/", V2, "/", {"memory.max": "max", "cpu.max": "max 100000"}, (64, 32)),
        ("0::/", V2, "/", {"memory.max": 900 * GIB, "cpu.max": "9000000 100000"}, (64, 32)),
        ("0::/", V2, "/", {"memory.max": "max", "memory.high": GIB, "cpu.max": "10000 100000"}, (1, 1)),
        (
            "0::/job/step",
            V2,
            "/",
            {"job/memory.max": 4 * GIB, "job/step/memory.max": "max", "job/step/cpu.max": "300000 100000"},
            (4, 3),
        ),
        ("0::/mine", V2, "/", {"other/memory.max": GIB}, (64, 32)),
        ("4:memory:/box/1\n2:cpu,cpuacct:/box/1\n0::/", V1, "/box/1", version_1(3 * GIB, 400_000), (3, 4)),
        ("4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job", V1, "/", version_1(8 * GIB, 50_000, "job/"), (8, 1)),
        ("4:memory:/\n2:cpu,cpuacct:/", V1, "/", version_1(9223372036854771712, -1), (64, 32)),
        ("", "", "/", {}, (64, 32)),
    ],
)
def test_a_containers_limits_bind(tmp_path, monkeypatch, groups, mounts, root, files, want):
    mounted = tmp_path / "control groups"
    for name, content in files.items():
        (mounted / name).parent.mkdir(parents=True, exist_ok=True)
        (mounted / name).write_text(f"{content}\n")
    if groups:
        (tmp_path / "cgroup").write_text(groups)
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, at=str(mounted).replace(" ", r"\040")))
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 64}.get, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    assert (machine.memory_bytes() / GIB, machine.cores()) == want


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "cp932", "ascii"])
def test_results_print_in_any_code_page(data, monkeypatch, encoding):
    fit = cf.tobit("y ~ x + `한σ`", data.rename(columns={"z": "한σ"}))
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    for result in (fit.effects(), fit.wald_test("한σ"), cf.table([fit])):
        print(result, flush=True)
        assert r"\ud55c" in stream.buffer.getvalue().decode(encoding)
        stream.seek(0), stream.truncate()
    assert "한σ" in cf.table([fit]).to_text()
    assert (stream.encoding, stream.errors) == (encoding, "strict")


def test_spelling_out_keeps_columns_in_line(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1250"))
    assert printable("  Δx²           1.0\n\nżółw          2.0") == "  Deltax^2      1.0\n\nżółw          2.0"


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("closed", [False, True])
def test_a_long_call_needs_no_standard_error(data, monkeypatch, progress, closed):
    want = cf.tobit("y ~ x", data, vcov="bootstrap", reps=20).bse
    (stream := io.StringIO()).close()
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0.0)
    monkeypatch.setattr(sys, "stderr", stream if closed else None)
    assert cf.tobit("y ~ x", data, vcov="bootstrap", reps=20, progress=progress).bse.equals(want)


class Library:
    """A BLAS whose limit is kept in `store`."""

    def __init__(self, store):
        self.store = store

    @property
    def num_threads(self):
        return getattr(self.store, "threads", 8)

    def set_num_threads(self, threads):
        self.store.threads = threads


@pytest.mark.parametrize("store", [None, SimpleNamespace, threading.local], ids=["real", "by process", "by thread"])
def test_blas_gets_its_threads_back_after_overlapping_calls(store):
    serial = SerialBlas()
    if store is not None:
        serial._controller.lib_controllers = [Library(store())]

    def threads():
        return [library.num_threads for library in serial._controller.lib_controllers]

    before, calls = threads(), [serial.held(), serial.held()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(calls[0].__enter__).result()
        second.submit(calls[1].__enter__).result()
        first.submit(calls[0].__exit__, None, None, None).result()
        assert second.submit(threads).result() == [1] * len(before)
        second.submit(calls[1].__exit__, None, None, None).result()
        assert first.submit(threads).result() == second.submit(threads).result() == threads() == before


def test_overlapping_fits_give_what_they_give_alone(data):
    def fit(seed):
        return cf.tobit("y ~ x + region", data, vcov="bootstrap", reps=10, seed=seed).effects()

    with ThreadPoolExecutor(4) as pool:
        assert all(answer.equals(fit(seed)) for seed, answer in enumerate(pool.map(fit, range(4))))
