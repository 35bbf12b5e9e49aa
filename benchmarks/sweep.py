"""Every estimator and every call after it, on data unlike the speed table's: `python -m benchmarks.sweep`.

A fit is set against least squares on a design of the same size, plus a millisecond. A later call is set against its
fit, and an interface against the same fit from pandas plus one read of the source. The worst of each are listed.

The work comes in numbered pieces of one estimator on one shape. The plain shape is first, and the others take turns,
so a run that `--minutes` ends early has seen some of everything. It prints the `--start` that carries on from there.
"""

import argparse
import contextlib
import functools
import io
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from pyarrow import csv, parquet

import cornerfit as cf
from benchmarks.cases import ESTIMATORS, SHAPES, calls_of_two, figures, later_calls
from cornerfit.cli import main as command
from cornerfit.errors import InapplicableError

PARTS = ("calls", "interfaces", "figures", "pairs")
REFITS = ("summary", "save", "table")  # they fit the model with an intercept alone
TURNS = 12  # in each, a shape gets this share of the estimators
REPEATED_BELOW = 0.02  # seconds


class OutOfPatience(BaseException):
    pass


def interrupt(*_):
    raise OutOfPatience


class Sweep:
    def __init__(self, folder, patience):
        self.folder, self.patience = folder, patience
        self.ratios, self.remarks = defaultdict(list), defaultdict(list)

    def timed(self, label, call):
        """The result and its seconds; (None, None) if the call is refused, crashes or is cut off."""
        started = time.perf_counter()
        try:
            signal.setitimer(signal.ITIMER_REAL, self.patience)
            try:
                return call(), time.perf_counter() - started
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except OutOfPatience:
            self.remarks[f"Cut off after {self.patience:g} s"].append(label)
        except InapplicableError:
            pass
        except cf.CornerfitError as error:
            self.remarks["Refused"].append(f"{label}: {str(error)[:100]}")
        except Exception:
            self.remarks["Crashed"].append(f"{label}\n{traceback.format_exc(-2)}")
        return None, None

    def best(self, label, call):
        """As `timed`, but the better of two runs if it is quick. Not for a call whose result the fit remembers."""
        result, taken = self.timed(label, call)
        if taken is not None and taken < REPEATED_BELOW:
            taken = min(taken, self.timed(label, call)[1] or taken)
        return result, taken

    def record(self, part, label, taken, unit):
        if taken is not None:
            self.ratios[part].append((taken / unit, taken, label))

    def piece(self, rows, shape, name, parts):
        table, floor = prepared(shape, rows)
        call, label = ESTIMATORS[name].on(SHAPES[shape]), f"{name}, {shape}, {rows:,}"
        fit, taken = self.best(label, lambda: call.fit(table))
        if fit is None:
            return
        if parts <= {"calls"}:  # the other parts fit the plain shape again
            self.record("Fits, in OLS", label, taken, floor)
        if not isinstance(fit, cf.Fit):  # a comparison or a rollout
            parts = parts & ({"calls", "interfaces"} if name.startswith("did") else {"interfaces"})
        later = [*later_calls(fit, self.folder)] if "calls" in parts else []
        if "pairs" in parts:
            later += self.timed(label, lambda: [*calls_of_two(fit, call, table)])[0] or []
        for step, function in later:
            part = "diagnose()" if step == "diagnose" else f"Later calls{' that refit' * (step in REFITS)}"
            what = f"{step} after {label}"
            self.record(f"{part}, in fits", what, self.timed(what, function)[1], taken)
        for step, function in figures(fit, self.folder) if "figures" in parts else ():
            what = f"{step} after {label}"
            self.record("Figures and reports, in fits", what, self.timed(what, function)[1], taken)
        for way, function, read in self.interfaces(call, table) if "interfaces" in parts else ():
            what = f"{way}: {label}"
            self.record("Interfaces, in fits from pandas plus a read", what, self.best(what, function)[1], taken + read)

    def interfaces(self, call, table):
        """For each way in: the call, and the seconds of only reading its source."""
        frame = pl.from_pandas(call.columns_of(table))
        stored, text = self.folder / "data.parquet", self.folder / "data.csv"
        frame.write_parquet(stored)
        frame.write_csv(text)
        yield "Polars", lambda: call.fit(frame), 0.0
        yield "Parquet", lambda: call.fit(stored), self.best("read", lambda: parquet.read_table(stored))[1]
        read = self.best("read", lambda: csv.read_csv(text))[1]
        yield "CSV", lambda: call.fit(text), read
        yield "command", lambda: run_command(call, text), read

    def show(self, worst, least, refusals):
        for part, entries in self.ratios.items():
            ratios = np.array([entry[0] for entry in entries])
            print(
                f"\n{part}: {len(ratios):,} timed, median {np.median(ratios):.2f}, {np.mean(ratios > 3):.1%} above 3\n"
            )
            for ratio, taken, label in sorted((entry for entry in entries if entry[1] >= least), reverse=True)[:worst]:
                print(f"{ratio:8.1f} {taken:8.3f} s  {label}")
        for heading, remarks in self.remarks.items():
            print(
                f"\n{heading}: {len(remarks):,}\n", *(remarks if refusals or heading != "Refused" else ()), sep="\n  "
            )


def run_command(call, path):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        failed = command([call.estimator, str(path), call.formula, *call.flags()])
    if failed:
        raise RuntimeError(f"The command fails where the call does not: {errors.getvalue()}")


@functools.lru_cache(1)
def prepared(shape, rows):
    """The table, and the seconds of least squares on a design of its size."""
    design, times = np.random.default_rng(0).standard_normal((rows, SHAPES[shape].width + 1)), []
    while len(times) < 3 and sum(times) < 0.3:
        started = time.perf_counter()
        np.linalg.lstsq(design[:, 1:], design[:, 0])
        times.append(time.perf_counter() - started)
    return SHAPES[shape].table(rows), min(times) + 1e-3


def pieces(sizes, shapes, estimators, parts):
    """Interfaces, figures and pairs of fits are tried on the plain shape alone."""
    turns = [(shape, parts & {"calls"}) for shape in shapes if shape != "plain"]
    turns += [("plain", {part}) for part in PARTS[1:] if part in parts and "plain" in shapes]
    for rows in sizes:
        yield from ((rows, "plain", name, parts & {"calls"}) for name in estimators if "plain" in shapes)
        for turn in range(TURNS):
            for place, (shape, own) in enumerate(turns):
                yield from ((rows, shape, name, own) for name in estimators[(turn + place) % TURNS :: TURNS])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--estimators", nargs="+", default=list(ESTIMATORS), choices=ESTIMATORS)
    parser.add_argument("--parts", nargs="*", default=PARTS, choices=PARTS, help="what to time beside the fits")
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no piece after so long")
    parser.add_argument("--start", type=int, default=0, help="the first piece")
    parser.add_argument("--patience", type=float, default=20, help="seconds after which a call is cut off")
    parser.add_argument("--worst", type=int, default=12)
    parser.add_argument("--least", type=float, default=0.05, help="seconds below which a call is not listed")
    parser.add_argument("--refusals", action="store_true", help="list the calls that were refused")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cf.CornerfitWarning)
    signal.signal(signal.SIGALRM, interrupt)
    work = list(pieces(given.rows, given.shapes, given.estimators, set(given.parts)))
    with tempfile.TemporaryDirectory() as folder:
        for name in cf.__all__:  # imports and caches are not what is being timed
            getattr(cf, name)
        Sweep(Path(folder), 60).piece(1_000, "plain", "tobit", set(given.parts))
        sweep, end = Sweep(Path(folder), given.patience), time.monotonic() + 60 * given.minutes
        for number, piece in list(enumerate(work))[given.start :]:
            if time.monotonic() > end:
                print(f"Stopped after {number} of {len(work)} pieces. Carry on with --start {number}.")
                break
            sweep.piece(*piece)
    sweep.show(given.worst, given.least, given.refusals)
    return "Crashed" in sweep.remarks


if __name__ == "__main__":
    sys.exit(main())
