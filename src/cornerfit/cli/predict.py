"""Predict from a saved fit, for each row of a file.

cornerfit predict fit.json new.csv --interval 0.95 --output predictions.csv
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cornerfit.api._load import load
from cornerfit.cli import Parser, options
from cornerfit.data.files import FileOptions
from cornerfit.engine import workers
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array
from cornerfit.results import predictions, targets
from cornerfit.results.output import atomically, writable


def _write(pieces: Iterable[Array], names: Sequence[str], sink: Any, as_parquet: bool) -> None:
    """Each piece is written as it comes, so the output may be larger than memory."""
    from pyarrow import csv, parquet

    schema = pa.schema([(name, pa.float64()) for name in names])
    # An empty line would be skipped by most readers, and the rows would no longer line up.
    lone = len(names) == 1 and not as_parquet
    if not as_parquet:
        sink.write((",".join(names) + "\n").encode())
    with (
        parquet.ParquetWriter(sink, schema)
        if as_parquet
        else csv.CSVWriter(sink, schema, write_options=csv.WriteOptions(include_header=False)) as writer
    ):
        for piece in pieces:
            writer.write_table(
                pa.table(
                    [pa.array(np.ascontiguousarray(column), from_pandas=not lone) for column in piece.T], schema=schema
                )
            )


def run(arguments: Sequence[str]) -> None:
    title, _, example = (__doc__ or "").partition("\n\n")
    parser = Parser(prog="cornerfit predict", description=f"{title}\n\nexample:\n  {example.strip()}")
    parser.add_argument("fit", metavar="FIT.json", help="written by --save or by fit.save()")
    options.add_file(parser)
    parser.add_argument("--target", choices=targets.TARGETS, help="what to predict (the fit's default)")
    parser.add_argument("--quantile", type=float, help="a quantile of the outcome, such as 0.9")
    parser.add_argument("--interval", type=float, metavar="LEVEL", help="add errors and an interval, such as 0.95")
    parser.add_argument("--levels", action="store_true", help="predict y when the outcome is log(y)")
    parser.add_argument("--output", metavar="OUT", help="a .csv or .parquet file (standard output)")
    parsed = parser.parse_args(arguments)
    fit, source = load(parsed.fit), FileOptions(parsed.file, parsed.sheet, parsed.decimal)
    if parsed.output and writable(parsed.output).resolve() in (parsed.file.resolve(), writable(parsed.fit).resolve()):
        raise CornerfitError(f"{parsed.output} is an input, and would be overwritten. Name another file.")
    with workers.working():
        target = fit.resolve(parsed.target, parsed.quantile, parsed.levels)
        table, pieces, names = predictions.predictions(fit, source, target, parsed.interval)
        if table.reorders:
            pieces = iter([predictions.aligned(table, pieces, names).to_numpy()])
        if parsed.output is None:
            first = [piece for piece in [next(pieces, None)] if piece is not None]  # bad input fails before any output
            sys.stdout.flush()
            return _write((piece for part in (first, pieces) for piece in part), names, sys.stdout.buffer, False)
        with atomically(parsed.output) as draft, draft.open("wb") as sink:
            return _write(pieces, names, sink, draft.suffix.lower() in (".parquet", ".pq"))
