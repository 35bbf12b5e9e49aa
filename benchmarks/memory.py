"""The peak memory of every estimator, on top of its table: `python -m benchmarks.memory`.

It may be at most twice the bytes of the columns that the call uses.
"""

import argparse
import tracemalloc
import warnings

import cornerfit as cf
from benchmarks.cases import ESTIMATORS, Shape

BOUND = 2


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--estimators", nargs="+", default=list(ESTIMATORS), choices=ESTIMATORS)
    given, shape = parser.parse_args(), Shape(columns=20)
    warnings.simplefilter("ignore", cf.CornerfitWarning)
    for name in cf.__all__:  # modules are no part of a fit's memory
        getattr(cf, name)
    table = shape.table(given.rows)
    print(f"| Estimator, {given.rows:,} × {shape.columns} | Peak memory over the columns' bytes |\n| --- | --- |")
    for name in given.estimators:
        call = ESTIMATORS[name].on(shape)
        used = call.columns_of(table).copy()
        ratio = peak_bytes(lambda: call.fit(used)) / used.memory_usage().sum()  # noqa: B023
        print(f"| {name} | {ratio:.2f}{' (missed)' * bool(ratio > BOUND)} |", flush=True)


if __name__ == "__main__":
    main()
