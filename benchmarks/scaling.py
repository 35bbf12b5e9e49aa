"""How a Tobit's time and memory grow with the rows, and with the groups: `python -m benchmarks.scaling`."""

import cornerfit as cf
from benchmarks.data import terms, tobit_table
from benchmarks.jobs.multilevel import FIXED, grouped_table
from benchmarks.memory import peak_bytes
from benchmarks.timing import seconds


def measure(formula, table):
    """The seconds and the peak bytes."""
    return seconds(lambda: cf.tobit(formula, table)), peak_bytes(lambda: cf.tobit(formula, table))


def by_rows():
    print("| Rows × 20 | Time | Peak memory over the columns' bytes |\n| --- | --- | --- |")
    for rows in (100_000, 1_000_000, 10_000_000):
        table = tobit_table(rows, 20)
        taken, peak = measure(f"y ~ {terms(20)}", table)
        print(f"| {rows:,} | {taken:.3g} s | {peak / table.memory_usage().sum():.2f} |", flush=True)


def by_groups():
    """Ten times the groups may cost twelve times the time and the memory."""
    print("\n| Random terms | Groups of 10 | Time | Peak memory | Growth of each |\n| --- | --- | --- | --- | --- |")
    models = {"intercept": "(1 | group)", "slope": "(1 + x0 | group)", "nested": "(1 | region/group)"}
    for kind, random in (models | {"crossed": "(1 | group) + (1 | rater)"}).items():
        before = None
        for groups in (1_000, 10_000, 100_000):
            taken, peak = measure(f"{FIXED} + {random}", grouped_table(kind, groups))
            growth = f"{taken / before[0]:.1f}; {peak / before[1]:.1f}" if before else ""
            print(f"| {kind} | {groups:,} | {taken:.3g} s | {peak / 2**20:.0f} MB | {growth} |", flush=True)
            before = taken, peak


if __name__ == "__main__":
    by_rows()
    by_groups()
