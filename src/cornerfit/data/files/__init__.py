"""Data files of every format, read column by column."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cornerfit.data import large
from cornerfit.data.files.headers import find
from cornerfit.data.files.reader import Reader, reading
from cornerfit.data.frame import Column, Frame
from cornerfit.data.table import FRAME_ROWS, MemoryTable, Table, arrow_columns
from cornerfit.engine.parts import LocalParts, Parts
from cornerfit.errors import CornerfitError, choose, suggestion

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class FileOptions:
    """A path with the options of `read`, to be opened once the model's columns are known."""

    path: Location
    sheet: str | int | None = None
    decimal: str | None = None


def existing(location: Location) -> Path:
    path = Path(location).expanduser()
    if not path.exists():
        near = suggestion(path.name, [other.name for other in path.parent.iterdir()]) if path.parent.is_dir() else ""
        raise CornerfitError(f"There is no file {str(path)!r}. {near if near.startswith('Did') else ''}".strip())
    return path


def _reader(path: Path, expected: Sequence[str], sheet: str | int | None, decimal: str | None) -> Reader:
    from cornerfit.data.files import delimited, parquet, typed, workbook

    suffix = path.suffix.lower()
    if decimal is not None:
        choose("decimal", decimal, (".", ","))
    if sheet is not None and suffix not in workbook.SUFFIXES:
        raise CornerfitError(f"sheet= is for workbooks, and {path.name} is not one. Leave it out.")
    with reading(path):
        if path.is_dir() or suffix in parquet.SUFFIXES:
            return parquet.Parquet(path)
        if suffix in workbook.SUFFIXES:
            return workbook.Workbook(path, expected, sheet, decimal)
        return typed.READERS[suffix](path) if suffix in typed.READERS else delimited.Delimited(path, expected, decimal)


class FileTable(MemoryTable):
    """A file's columns answer to their names in any letter case and with any padding."""

    def __init__(self, path: Path, reader: Reader) -> None:
        super().__init__(reader.names, self._read)
        self.path, self.reader, self._stamp = path, reader, path.stat().st_mtime_ns

    def arrow(self, names: Sequence[str]) -> Any:
        self.require(names)
        with reading(self.path):
            if self.path.stat().st_mtime_ns != self._stamp:
                raise CornerfitError(f"{self.path} has changed since it was first read. Fit the model again.")
            positions = [find(name, self.names) or 0 for name in names]
            distinct = list(dict.fromkeys(positions))
            return self.reader.read(distinct).select([distinct.index(p) for p in positions]).rename_columns(list(names))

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
        return [name for name in self.names if name and not name.startswith("__index_level_")]

    def label(self, name: str) -> str | None:
        return self.reader.labels.get(self.own(name) or "")


class StreamedTable(Table):
    """Parquet that is read anew on each pass."""

    resident = False

    def __init__(self, whole: FileTable, reader: Any) -> None:
        self.whole, self.reader, self.names = whole, reader, whole.names

    def has(self, name: str) -> bool:
        return self.whole.has(name)

    @property
    def columns(self) -> Sequence[str]:
        return self.whole.columns

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        self.require(names)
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


def open_file(file: FileOptions, expected: Sequence[str] = (), labels: Sequence[str] = ()) -> Table:
    path = existing(file.path)
    table = FileTable(path, _reader(path, expected, file.sheet, file.decimal))
    size = 8 * len(expected or table.names) * getattr(table.reader, "rows", 0)
    return StreamedTable(table, table.reader) if size > large.STREAMED_BYTES else table


def read(
    path: Location, columns: Sequence[str] | None = None, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a data file as the estimators do: CSV and TSV (also compressed), Excel, Parquet, Feather, Stata, SPSS, SAS.

    Missing codes become NaN, and a labelled number stays a number. Variable labels are in `attrs["labels"]`, where
    `cf.table` finds them, and value labels in `attrs["value_labels"]`.

    Parameters
    ----------
    columns
        Read only these. They also show which row is the header.
    sheet
        A workbook's sheet, by name or by position from 0. By default the first that has the columns.
    decimal
        The decimal mark, "." or ",", for a file whose numbers leave it in doubt.

    Examples
    --------
    >>> import cornerfit as cf
    >>> cf.read(cf.datasets.path("mroz"), ["hours", "educ"]).shape
    (753, 2)
    """
    found, columns = existing(path), [columns] if isinstance(columns, str) else columns
    table = FileTable(found, _reader(found, columns or (), sheet, decimal))
    names = list(columns or table.columns)
    frame: pd.DataFrame = table.arrow(names).to_pandas(ignore_metadata=True)
    for name in frame.select_dtypes("category"):
        if table.own(str(name)) not in table.reader.declared and not frame[name].cat.ordered:
            frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    frame.attrs["labels"] = {name: label for name in names if (label := table.label(name))}
    frame.attrs["value_labels"] = {
        n: found_labels for n in names if (found_labels := table.reader.value_labels.get(table.own(n) or ""))
    }
    return frame
