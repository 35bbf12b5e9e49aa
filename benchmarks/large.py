"""Large data and the command: `python -m benchmarks.large FOLDER [stream] [dask] [absorb] [command]`.

The files are written to FOLDER on the first run (8 GB for `stream`). Each measurement runs in a process of its own,
whose peak resident memory is reported.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.data import terms, tobit_table

FORMULA = f"y ~ {terms(20)}"
COUNT_PASSES = """
from cornerfit.data.files.parquet import Parquet
batches, read = Parquet.batches, []
def counted(*arguments):
    for batch in batches(*arguments):
        read.append(batch.num_rows * batch.num_columns)
        yield batch
Parquet.batches = counted
"""


def measured(setup, code, after="pass"):
    """Seconds for `code`, the process's peak memory in GB, and whatever `after` prints."""
    script = (
        f"import time\n{setup}\nstarted = time.perf_counter()\n{code}\nprint(time.perf_counter() - started)\n{after}"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        taken, *rest = process.stdout.read().splitlines()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 2**20
    return float(taken), peak, " ".join(rest)


def parquet_files(folder, files, rows):
    """One population, in files that differ by their order and a small jitter."""
    folder.mkdir(parents=True, exist_ok=True)
    table = None
    for number in range(files):
        if not (path := folder / f"part.{number}.parquet").exists():
            table = tobit_table(rows, 20) if table is None else table
            rng = np.random.default_rng(number)
            jittered = table.iloc[rng.permutation(rows)] * (1 + 0.01 * rng.standard_normal(table.shape))
            jittered.assign(group=rng.integers(0, 5000, len(table))).to_parquet(path, index=False)
    return folder


def stream(folder, rows):
    files = parquet_files(folder / f"long {rows}", 50, rows)
    reading = f"for path in Path({str(files)!r}).iterdir(): parquet.read_table(path)"
    read = min(measured("from pathlib import Path; from pyarrow import parquet", reading)[0] for _ in range(2))
    fit = f"cf.tobit({FORMULA!r}, {str(files)!r}, cluster='group').bse"
    taken, peak, cells = measured(f"import cornerfit as cf; cf.tobit{COUNT_PASSES}", fit, "print(sum(read))")
    print(
        f"{50 * rows:,} × 20, clustered: {taken:.1f} s = {taken / read:.1f} reads of {read:.1f} s (target 5); "
        f"{peak:.2f} GB (target 1); {int(cells) / (50 * rows * 22):.2f} passes"
    )


def dask(folder, rows):
    import cloudpickle
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    import cornerfit as cf
    from cornerfit.engine.passes.dask_parts import DaskParts

    files, computed, sizes = parquet_files(folder / f"short {rows}", 8, rows), DaskParts._computed, []

    def counted(self, tasks):
        results = computed(self, tasks)
        sizes.append(len(cloudpickle.dumps(results)))
        return results

    DaskParts._computed = counted
    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        cf.tobit("y ~ x0", dd.read_parquet(files))
        for options in ({}, {"cluster": "group"}):
            sizes.clear()
            started = time.perf_counter()
            cf.tobit(FORMULA, dd.read_parquet(files), **options)
            taken = time.perf_counter() - started
            print(f"Dask, {8 * rows:,} × 20, {options}: {taken:.1f} s")
            print(f"  kB to the client in each round: {[round(size / 1e3, 1) for size in sizes]}")


def absorb(folder, rows):
    setup = "import cornerfit as cf\nfrom benchmarks.jobs.absorb import table_with_levels\n"
    setup += f"table = table_with_levels({5 * rows}, {rows // 10}, 1000)"
    taken, peak, _ = measured(setup, f"cf.tobit({FORMULA!r}, table, absorb=['level0', 'level1']).bse")
    print(
        f"{5 * rows:,} × 20 with {rows // 10:,} and 1,000 absorbed levels: {taken:.1f} s; {peak:.2f} GB with the table"
    )


def command(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / f"long {rows}.csv").exists():
        tobit_table(rows, 20).to_csv(path, index=False)
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as pip does, but not for an editable install

    def whole(*arguments):
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    ours = min(whole("-m", "cornerfit", "tobit", path, FORMULA) for _ in range(3))
    theirs = min(whole("-c", f"import pandas; pandas.read_csv({str(path)!r})") for _ in range(3))
    print(
        f"The command on a CSV of {rows:,} × 20: {ours:.2f} s = {ours / theirs:.2f} times the {theirs:.2f} s of "
        "importing pandas and read_csv (target 1.8)"
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stream, dask, absorb, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in each file; fewer give a quick trial")
    arguments = parser.parse_intermixed_args()
    for name in arguments.jobs or jobs:
        jobs[name](arguments.folder, arguments.rows)
