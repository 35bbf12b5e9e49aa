"""Predict from a saved fit, for each row of a file.

cornerfit predict fit.json new.csv --interval 0.95 --output predictions.csv
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cornerfit.answers import predictions
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.cli import options
from cornerfit.cli.destinations import require_apart
from cornerfit.cli.parser import Parser
from cornerfit.data.files.cells import Use
from cornerfit.data.files.opening import FileTable, StreamedTable
from cornerfit.data.files.parquet import SUFFIXES
from cornerfit.data.files.sources import open_table
from cornerfit.data.tables.table import Table
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, warn
from cornerfit.estimation.fitted import targets
from cornerfit.numerics import Array
from cornerfit.results.collection import FitCollection
from cornerfit.results.load import load
from cornerfit.writing.output import as_text_cell, atomically


def _tables(pieces: Iterable[Array], names: Sequence[str], kept: Any) -> Iterator[Any]:
    """Each piece as an Arrow table, after the columns to keep. There is always one, so that the header is written."""
    start = 0
    # In a single column a blank would be an empty line, which most readers skip; the rows would no longer line up.
    blanks = len(names) > 1 or kept is not None
    for piece in itertools.chain(pieces, [np.empty((0, len(names)))]):
        columns = [pa.array(np.ascontiguousarray(column), from_pandas=blanks) for column in piece.T]
        table, start = pa.table(columns, list(names)), start + len(piece)
        for position, name in enumerate([] if kept is None else kept.column_names):
            table = table.add_column(position, name, kept.column(position).slice(start - len(piece), len(piece)))
        yield table


def _write(tables: Iterator[Any], sink: Any, as_parquet: bool) -> None:
    """Each piece is written as it comes, so the output may be larger than memory. Bad input fails before the header."""
    from pyarrow import csv, parquet

    first = next(tables)
    with (parquet.ParquetWriter if as_parquet else csv.CSVWriter)(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _kept(source: Table, names: Sequence[str], as_parquet: bool) -> Any:
    """The columns to copy, as they were written."""
    file = source.whole if isinstance(source, StreamedTable) else source
    assert isinstance(file, FileTable)
    kept = file.arrow(names, Use.COPY)
    return kept if as_parquet else pa.table(list(map(_as_text, kept.columns)), list(map(as_text_cell, names)))


def _as_text(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula is marked as text. A negative number is no formula."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
        return column
    cells = column.to_pylist()
    return pa.array([c if c is None or re.fullmatch(r"-[\d.,]+", c) else as_text_cell(c) for c in cells], pa.string())


def run(arguments: Sequence[str]) -> None:
    title, _, example = (__doc__ or "").partition("\n\n")
    parser = Parser(prog="cornerfit predict", description=f"{title}\n\nexample:\n  {example.strip()}")
    parser.add_argument("fit", metavar="FIT.json", help="written by --save or by fit.save()")
    options.add_file(parser)
    options.add_cell_options(parser)
    parser.add_argument("--target", choices=targets.TARGETS, help="what to predict (the fit's default)")
    parser.add_argument("--outcome", help="after a system, the equation's name")
    parser.add_argument("--quantile", type=float, help="a quantile of the outcome, such as 0.9")
    parser.add_argument("--interval", type=float, metavar="LEVEL", help="add errors and an interval, such as 0.95")
    parser.add_argument(
        "--prediction-interval", type=float, metavar="LEVEL", help="add the range in which y will lie, such as 0.9"
    )
    parser.add_argument("--levels", action="store_true", help="predict y when the outcome is log(y)")
    parser.add_argument(
        "--keep", metavar="COLUMNS", help="columns to copy, such as an id; separate several with commas"
    )
    parser.add_argument("--output", metavar="OUT", help="a .csv or .parquet file (standard output)")
    parsed = parser.parse_args(arguments)
    fit, source = load(parsed.fit), options.source(parsed.file, vars(parsed))
    require_apart({"--output": parsed.output}, [parsed.file, parsed.fit])
    suffix = Path(parsed.output or "out.csv").suffix.lower()
    if suffix not in (".csv", *SUFFIXES):
        raise CornerfitError(f"--output writes .csv or .parquet, not {parsed.output}.")
    with workers.working():
        one = (fit.first if isinstance(fit, FitCollection) else fit).about(parsed.outcome)
        target = one.resolve(parsed.target, parsed.quantile, parsed.levels)
        data = open_table(source, Predictor.of(one, target).variables, one.recipe.labels)
        if isinstance(fit, FitCollection) or parsed.prediction_interval is not None:
            keys = ("target", "quantile", "interval", "prediction_interval", "levels", "outcome")
            asked = {key: vars(parsed)[key] for key in keys}
            values = pd.DataFrame(fit.predict(data, **{key: it for key, it in asked.items() if it is not None}))
            pieces, names = iter([values.to_numpy()]), list(map(str, values.columns))
        else:
            table, pieces, names = predictions.predictions(one, data, target, parsed.interval)
            if table.reorders:
                pieces = iter([predictions.aligned(table, pieces, names).to_numpy()])
        if data.left_out and not parsed.keep:
            warn(f"{'; '.join(data.left_out)}. To match the predictions with the file's rows, copy an id with --keep.")
        tables = _tables(pieces, names, _kept(data, parsed.keep.split(","), suffix != ".csv") if parsed.keep else None)
        if parsed.output is None:
            return _write(tables, sys.stdout.buffer, as_parquet=False)
        with atomically(parsed.output) as draft, draft.open("wb") as sink:
            return _write(tables, sink, suffix != ".csv")
