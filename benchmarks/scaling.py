"""How a Tobit's time and memory grow with the rows: `python -m benchmarks.scaling`."""

import tracemalloc

import cornerfit as cf
from benchmarks.data import terms, tobit_table
from benchmarks.timing import seconds


def measure(rows):
    table, formula = tobit_table(rows, 20), f"y ~ {terms(20)}"
    taken = seconds(lambda: cf.tobit(formula, table))
    tracemalloc.start()
    cf.tobit(formula, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"| {rows:,} | {taken:.3g} s | {peak / table.memory_usage().sum():.2f} |"


if __name__ == "__main__":
    print("| Rows × 20 | Time | Peak memory over the columns' bytes |\n| --- | --- | --- |")
    for rows in (100_000, 1_000_000, 10_000_000):
        print(measure(rows), flush=True)
