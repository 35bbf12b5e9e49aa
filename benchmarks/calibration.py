"""Bias, coverage and size by simulation: `python -m benchmarks.calibration [WORD ...]`.

A rate outside its band by more than two simulation errors is marked, and the command then exits with 1.
"""

import argparse
import functools
import importlib
import os
import pkgutil
import sys
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import cornerfit as cf
from benchmarks import studies
from benchmarks.simulation import Estimate


@functools.cache
def all_studies():
    modules = [
        importlib.import_module(f"{studies.__name__}.{found.name}") for found in pkgutil.iter_modules(studies.__path__)
    ]
    return {
        study.name: study for module in sorted(modules, key=lambda module: module.ORDER) for study in module.STUDIES
    }


def one_sample(name, number):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cf.CornerfitWarning)
        try:
            return all_studies()[name].sample(np.random.default_rng([zlib.crc32(name.encode()), number]))
        except cf.CornerfitError:
            return None


def line(study, label, records):
    """A table row, and whether it is within its band."""
    bias = ""
    if isinstance(records[0], Estimate):
        errors = np.array([record.error for record in records])
        bias = f"{errors.mean():+.4f} ± {errors.std() / np.sqrt(len(errors)):.4f}"
        rate, band = np.mean([record.covered for record in records]), None if records[0].biased else study.coverage
    else:
        rate, band = np.mean([record.happened for record in records]), records[0].band
    nearest = rate if band is None else np.clip(rate, *band)
    within = abs(rate - nearest) <= 2 * np.sqrt(nearest * (1 - nearest) / len(records))
    shown = "" if band is None else f"{100 * band[0]:g}–{100 * band[1]:g}{'' if within else ' **outside**'}"
    return (
        f"| {label} | {bias} | {100 * rate:.1f} ± {100 * np.sqrt(rate * (1 - rate) / len(records)):.1f} | {shown} |",
        within,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the studies whose names hold any of these")
    parser.add_argument("--share", type=float, default=1.0, help="of each study's samples")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments, passed = parser.parse_args(), True
    with ProcessPoolExecutor(arguments.processes) as pool:
        for name, study in all_studies().items():
            if not any(word.lower() in name.lower() for word in arguments.words or [""]):
                continue
            drawn = list(
                pool.map(functools.partial(one_sample, name), range(round(study.reps * arguments.share)), chunksize=10)
            )
            samples = [sample for sample in drawn if sample is not None]
            refused = f", {len(drawn) - len(samples)} more refused" * (len(drawn) > len(samples))
            print(
                f"\n### {name}\n\n{len(samples):,} samples{refused}.\n\n| | Bias | Rate, % | Band |\n| --- | --- | "
                "--- | --- |"
            )
            for label in samples[0]:
                text, within = line(study, label, [sample[label] for sample in samples if label in sample])
                passed &= within
                print(text, flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
