"""Data files of every format, read column by column."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cornerfit.arguments import checked
from cornerfit.data.files import cells
from cornerfit.data.files.cells import Use
from cornerfit.data.files.headers import find
from cornerfit.data.files.reader import Reader, reading
from cornerfit.data.files.sheet import Sheet, Wanted
from cornerfit.data.files.totals import leave_out
from cornerfit.data.tables import large
from cornerfit.data.tables.frame import EXACT_INTEGERS, Column, Frame, plain
from cornerfit.data.tables.table import FRAME_ROWS, UNNAMED_INDEXES, MemoryTable, Table, arrow_columns
from cornerfit.engine.passes.parts import LocalParts, Parts
from cornerfit.errors import CornerfitError, choose, count, suggestion
from cornerfit.writing.output import Location

# Columns that name groups or levels, perhaps with the levels that a fit knows for each.
LabelColumns = Sequence[str] | Mapping[str, Sequence[Any]]
_SEARCHED_CELLS = 1_000_000  # totals come from spreadsheets, so a larger typed file is not read whole to find them
_CODECS = (".gzip", ".gz", ".snappy", ".zstd", ".zst", ".brotli", ".lz4")  # as in table.parquet.gzip


@dataclass(frozen=True)
class FileOptions:
    """A path with the options of `read`, to be opened once the model's columns are known."""

    path: Location
    sheet: str | int | None = None
    decimal: str | None = None
    na: str | float | Iterable[str | float] | None = None
    totals: str | None = None


def existing(location: Location) -> Path:
    """The absolute path, so that a later call finds the file from any working directory."""
    if not isinstance(location, str | os.PathLike):
        raise CornerfitError(
            f"A file is given by its path, not as {type(location).__name__}. Read an open file or a buffer with "
            "pandas, and pass the DataFrame."
        )
    if "\n" in (text := os.fsdecode(location)):
        raise CornerfitError(
            f"{text[:40]!r}… is the text of a table, not a path. Pass pd.read_csv(io.StringIO(text)), or save the text "
            "and pass the file's path."
        )
    path = Path(os.path.expanduser(text))
    if not text or not os.path.exists(path):
        near = (
            suggestion(path.name, os.listdir(path.parent))
            if os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
            else ""
        )
        advice = near if near.startswith("Did") else "Download it first." if "://" in text else ""
        raise CornerfitError(f"There is no file {text[:300]!r}. {advice}".strip())
    return path.absolute()


def _missing_codes(na: Any) -> tuple[str, ...]:
    codes = list(na) if isinstance(na, list | tuple | set | frozenset) else [na]
    if not all(isinstance(code, str | numbers.Real) and not isinstance(code, bool) for code in codes):
        raise CornerfitError(f"na={na!r} must list the cells that are missing, as in na=['NA', -99]; na='' lists none.")
    return tuple(str(plain(code)).strip() for code in codes)


def _reader(file: FileOptions, wanted: Wanted) -> Reader:
    from cornerfit.data.files import delimited, parquet, typed, workbook

    path = existing(file.path)
    suffix = path.suffix.lower()
    is_parquet = path.is_dir() or suffix in parquet.SUFFIXES
    is_parquet |= suffix in _CODECS and Path(path.stem).suffix.lower() in parquet.SUFFIXES
    if file.sheet is not None and suffix not in workbook.SUFFIXES:
        raise CornerfitError(f"sheet= is for workbooks, and {path.name} is not one. Leave it out.")
    if file.na is not None and (is_parquet or suffix in typed.READERS):
        raise CornerfitError(f"na= is for text and workbooks; {path.name} marks its own missing values. Leave it out.")
    decimal = None if file.decimal is None else choose("decimal", file.decimal, (".", ","))
    keep_totals = file.totals is not None and choose("totals", file.totals, ("auto", "keep")) == "keep"
    notation = cells.Notation(decimal, decimal is not None, na=None if file.na is None else _missing_codes(file.na))
    with reading(path):
        if is_parquet or suffix in typed.READERS:
            reader = parquet.Parquet(path) if is_parquet else typed.READERS[suffix](path)
        elif suffix in workbook.SUFFIXES:
            reader = workbook.Workbook(path, wanted, file.sheet, notation)
        else:
            reader = delimited.Delimited(path, wanted, notation)
    reader.keep_totals = keep_totals
    return reader


def _without_totals(reader: Reader, table: Any) -> Any:
    """Columns of a file that has types, without its totals."""
    if reader.keep is None and not reader.keep_totals and table.num_rows * len(reader.names) <= _SEARCHED_CELLS:
        whole, keep, columns = table, np.ones(table.num_rows, bool), []
        if table.column_names != reader.names:
            with suppress(CornerfitError), reading(reader.path):  # a fault in an unused column stops no fit
                whole = reader.read(range(len(reader.names)))
        for column in whole.columns:
            numeric = cells.is_number(column)
            with suppress(pa.ArrowException):  # lists are neither figures nor labels
                columns.append(column.cast(pa.float64(), safe=False) if numeric else column.cast(pa.string()))
        reader.left_out.update(leave_out(columns, keep, cells.Notation(point=True), reader.path.name))
        reader.keep = keep
    return table if reader.keep is None or reader.keep.all() else table.filter(reader.keep)


class FileTable(MemoryTable):
    """A file's columns answer to their names in any letter case and with any padding.

    The model computes with the columns in `expected`, except those in `labels`, which name groups or levels.
    """

    def __init__(self, reader: Reader, expected: Sequence[str] = (), labels: LabelColumns = ()) -> None:
        super().__init__(reader.names, self._read)
        self.reader, self._stamp = reader, reader.stamp()
        self.index_names = reader.index_names
        self._uses = dict.fromkeys(expected, Use.MEASURE) | dict.fromkeys(labels, Use.LABEL)
        self._levels = labels if isinstance(labels, Mapping) else {}

    def require_same_file(self) -> None:
        if not os.path.exists(self.reader.path):
            raise CornerfitError(
                f"{self.reader.path} is gone, and this call needs to read from it. Put the file back and fit the model "
                "again, or fit to cf.read(path), which holds every column."
            )
        with reading(self.reader.path):
            if self.reader.stamp() != self._stamp:
                raise CornerfitError(f"{self.reader.path} has changed since it was first read. Fit the model again.")

    def require_unchanged(self) -> None:
        """The columns that were read are our own copies, and the file is checked whenever another one is read."""
        return

    @property
    def left_out(self) -> Sequence[str]:
        return [f"{count(rows, 'row')} left out: {reason}" for reason, rows in self.reader.left_out.items() if rows]

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        """Each row has its place in the file as its index, so one that is left out shifts no other."""
        keep = self.reader.keep
        return values if keep is None or keep[: len(values)].all() else values.set_axis(np.flatnonzero(keep))

    def arrow(self, names: Sequence[str], use: Use | None = None, strict: bool = True) -> Any:
        """These columns as a PyArrow table. Unless `strict`, an NA that could be a code is missing, with a warning."""
        self.require(names)
        self.require_same_file()
        positions = [find(name, self.names) or 0 for name in names]
        uses = {at: use or self._uses.get(name, Use.UNKNOWN) for at, name in zip(positions, names, strict=True)}
        distinct = list(uses)
        with reading(self.reader.path):
            if isinstance(self.reader, Sheet):
                known = zip(positions, (self._levels.get(name, ()) for name in names), strict=True)
                spelt = {at: [level for level in levels if isinstance(level, str)] for at, levels in known}
                table = self.reader.read(distinct, uses, strict, spelt)
            else:
                table = _without_totals(self.reader, self.reader.read(distinct))
        self.require_same_file()
        return table.select([distinct.index(position) for position in positions]).rename_columns(list(names))

    def _read(self, names: Sequence[str]) -> dict[str, Column]:
        declared = {name for name in names if self.own(name) in self.reader.declared}
        return arrow_columns(self.arrow(names), names, declared)

    def own(self, name: str) -> str | None:
        position = find(name, self.names)
        return None if position is None else self.names[position]

    def has(self, name: str) -> bool:
        return self.own(name) is not None

    @property
    def columns(self) -> Sequence[str]:
        return [name for name in super().columns if name]

    def label(self, name: str) -> str | None:
        return self.reader.labels.get(self.own(name) or "")

    def value_labels(self, name: str) -> Mapping[Any, str]:
        return self.reader.value_labels.get(self.own(name) or "", {})


class StreamedTable(Table):
    """Parquet that is read anew on each pass."""

    resident = False

    def __init__(self, whole: FileTable, reader: Any) -> None:
        self.whole, self.reader, self.names = whole, reader, whole.names

    def has(self, name: str) -> bool:
        return self.whole.has(name)

    def own(self, name: str) -> str | None:
        return self.whole.own(name)

    def label(self, name: str) -> str | None:
        return self.whole.label(name)

    @property
    def left_out(self) -> Sequence[str]:
        return self.whole.left_out

    def require_unchanged(self) -> None:
        self.whole.require_same_file()

    @property
    def columns(self) -> Sequence[str]:
        return self.whole.columns

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        self.require(names)
        self.require_unchanged()
        reader, own = self.reader, [str(self.whole.own(name)) for name in names] or self.names[:1]
        reader.require_alike(own)
        declared = {name for name, stored in zip(names, own, strict=False) if stored in reader.declared}

        def read_piece(piece: Any) -> Iterator[Frame]:
            for batch in reader.batches(piece, own, rows):
                yield Frame(batch.num_rows, arrow_columns(batch.rename_columns(list(names or own)), names, declared))

        return LocalParts(reader.pieces, read_piece, resident=False)

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        large.refuse_too_large(8 * len(names) * self.reader.rows, reason)
        return self.whole


def open_file(file: FileOptions, expected: Sequence[str] = (), labels: LabelColumns = ()) -> Table:
    wanted = Wanted(expected, [name for name in expected if name not in labels])
    table = FileTable(_reader(file, wanted), expected, labels)
    size = 8 * len(expected or table.names) * getattr(table.reader, "rows", 0)
    return StreamedTable(table, table.reader) if size > large.STREAMED_BYTES else table


def _to_pandas(table: Any) -> pd.DataFrame:
    """Integers with gaps become floats, as in pandas, unless that would round them."""
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True)
    for position, column in enumerate(table.columns):
        if (
            pa.types.is_integer(column.type)
            and column.null_count
            and frame.iloc[:, position].abs().max() >= EXACT_INTEGERS
        ):
            exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
            frame.isetitem(position, column.to_pandas(types_mapper=exact.get))
    return frame


def _require_headings(sheet: Sheet) -> None:
    """Only row names, which come first, and remarks in the margin may go without a heading."""
    for at in (at for at, name in enumerate(sheet.names) if not name and any(sheet.names[:at])):
        if 2 * (column := sheet.read([at], {at: Use.COPY}).column(0)).null_count < len(column):
            raise CornerfitError(
                f"Column {at + 1} of {sheet.path.name} has values but no heading. Give it one; or, if the header has "
                "two rows, list the names in the lower one, as in cf.read(path, columns=[...])."
            )


@checked
def read(
    path: Location,
    columns: Sequence[str] | None = None,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    na: str | float | Iterable[str | float] | None = None,
    totals: str = "auto",
) -> pd.DataFrame:
    """Read a data file as the estimators do: CSV and TSV (also compressed), Excel, Parquet, Feather, Stata, SPSS, SAS.

    Missing codes become NaN, and a labelled number stays a number. Variable labels are in `attrs["labels"]`, where
    `cf.table` finds them, and value labels in `attrs["value_labels"]`. `attrs["left_out"]` counts the rows of the file
    that are not observations, and the index skips them. A column of codes that numbers would spoil, such as 01 or
    1.10 beside 1.1, stays text.

    Parameters
    ----------
    columns
        Read only these. They also show which row is the header.
    sheet
        A workbook's sheet, by name or by position from 0. By default the first visible one that has the columns.
    decimal
        The decimal mark, "." or ",", for a file whose numbers leave it in doubt.
    na
        The cells that are missing, in place of the usual codes: `na=""` keeps NA as a level, and `na=["NA", -99]`
        makes both missing. An empty cell is always missing, and so are the usual codes in a column of numbers.
    totals
        "auto" leaves out the rows that are labelled as totals or statistics and whose figures agree. "keep" keeps them.

    Examples
    --------
    >>> import cornerfit as cf
    >>> cf.read(cf.datasets.path("mroz"), ["hours", "educ"]).shape
    (753, 2)
    """
    columns = [columns] if isinstance(columns, str) else columns
    if columns is not None and not (isinstance(columns, Iterable) and all(isinstance(name, str) for name in columns)):
        raise CornerfitError(f"columns={columns!r} must list names, as in columns=['hours', 'educ'].")
    chosen = [] if columns is None else list(columns)
    table = FileTable(_reader(FileOptions(path, sheet, decimal, na, totals), Wanted(chosen, [])))
    names = chosen or [name for name in table.names if name and not name.startswith(UNNAMED_INDEXES)]
    frame = table.align(_to_pandas(table.arrow(names, strict=False)))
    if not chosen and isinstance(table.reader, Sheet):
        with reading(table.reader.path):
            _require_headings(table.reader)
    for name in frame.select_dtypes("category"):
        if table.own(str(name)) not in table.reader.declared and not frame[name].cat.ordered:
            frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    frame.attrs["left_out"] = list(table.left_out)
    frame.attrs["labels"] = {name: label for name in names if (label := table.label(name))}
    frame.attrs["value_labels"] = {name: values for name in names if (values := table.value_labels(name))}
    return frame
