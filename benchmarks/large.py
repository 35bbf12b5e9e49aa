"""Large data and the command: `python -m benchmarks.large FOLDER [stream] [dask] [absorb] [command]`.

The files are written to FOLDER on the first run (8 GB for `stream`). Each measurement runs in a process of its own,
whose peak resident memory is reported.
"""

import argparse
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


def parquet_files(folder, files):
    """One population, in files of a million rows that differ by a small jitter."""
    folder.mkdir(parents=True, exist_ok=True)
    table = None
    for number in range(files):
        if not (path := folder / f"part.{number}.parquet").exists():
            table = tobit_table(1_000_000, 20) if table is None else table
            rng = np.random.default_rng(number)
            jittered = table * (1 + 0.01 * rng.standard_normal(table.shape))
            jittered.assign(group=rng.integers(0, 5000, len(table))).to_parquet(path, index=False)
    return folder


def stream(folder):
    files = parquet_files(folder / "long", 50)
    reading = f"for path in Path({str(files)!r}).iterdir(): parquet.read_table(path)"
    read = min(measured("from pathlib import Path; from pyarrow import parquet", reading)[0] for _ in range(2))
    fit = f"cf.tobit({FORMULA!r}, {str(files)!r}, cluster='group').bse"
    taken, peak, passes = measured(
        f"import cornerfit as cf; cf.tobit{COUNT_PASSES}", fit, "print(round(sum(read) / 50e6 / 22, 1))"
    )
    print(
        f"50,000,000 × 20, clustered: {taken:.1f} s = {taken / read:.1f} reads of {read:.1f} s; {peak:.2f} GB; "
        f"{passes} passes"
    )


def dask(folder):
    import cloudpickle
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    import cornerfit as cf
    from cornerfit.engine.passes.dask_parts import DaskParts

    files, computed, sizes = parquet_files(folder / "short", 8), DaskParts._computed, []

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
            print(f"Dask, 8,000,000 × 20, {options}: {taken:.1f} s")
            print(f"  kB to the client in each round: {[round(size / 1e3, 1) for size in sizes]}")


def absorb(folder):
    setup = "import cornerfit as cf\nfrom benchmarks.jobs.absorb import table_with_levels\n"
    setup += "table = table_with_levels(5_000_000, 100_000, 1000)"
    taken, peak, _ = measured(setup, f"cf.tobit({FORMULA!r}, table, absorb=['level0', 'level1']).bse")
    print(f"5,000,000 × 20 with 100,000 and 1,000 absorbed levels: {taken:.1f} s; {peak:.2f} GB with the table")


def command(folder):
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "long.csv").exists():
        tobit_table(1_000_000, 20).to_csv(path, index=False)

    def whole(*arguments):
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    ours = min(whole("-m", "cornerfit", "tobit", path, FORMULA) for _ in range(3))
    theirs = min(whole("-c", f"import pandas; pandas.read_csv({str(path)!r})") for _ in range(3))
    print(f"The command on a CSV of 1,000,000 × 20: {ours:.2f} s; importing pandas and read_csv alone: {theirs:.2f} s")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stream, dask, absorb, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*")
    arguments = parser.parse_args()
    for name in arguments.jobs or jobs:
        jobs[name](arguments.folder)
