"""A Parquet file, or a folder of them: read whole if the model's columns are small, and otherwise streamed."""

from __future__ import annotations

import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from cornerfit.data.files.reader import Reader, reading
from cornerfit.data.table import declared_categories
from cornerfit.errors import CornerfitError

SUFFIXES = (".parquet", ".pq", ".parq")
_PIECE_ROWS = 500_000
_BUFFER_BYTES = 1 << 20  # for each column; without a buffer a whole row group is read at once


class Piece(NamedTuple):
    """Some row groups of one file: one task."""

    path: Path
    groups: list[int]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]
    if not found:
        raise CornerfitError(f"The folder {path} holds no .parquet file. Pass a file's path.")
    # part.2 comes before part.10
    return sorted(found, key=lambda file: [(len(part), part) for part in file.parts])


def _folder_values(root: Path, file: Path) -> dict[str, str | None]:
    """Columns given by folder names such as year=2020."""
    pairs = (part.partition("=") for part in file.relative_to(root).parts[:-1])
    return {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value)
        for name, sign, value in pairs
        if sign
    }


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_boolean(kind)
    )


class Parquet(Reader):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.pieces: list[Piece] = []
        self.rows, self._schemas, self._constants = 0, {}, {}
        for file in _files(path):
            with reading(file), parquet.ParquetFile(file) as opened:
                self._schemas[file], about = opened.schema_arrow, opened.metadata
            self._constants[file] = _folder_values(path, file)
            self.rows += about.num_rows
            step = max(1, _PIECE_ROWS * about.num_row_groups // max(about.num_rows, 1))
            groups = list(range(about.num_row_groups))
            self.pieces += [Piece(file, groups[at : at + step]) for at in range(0, len(groups), step)]
        self.names = list(dict.fromkeys(name for file in self._schemas for name in self._columns_of(file)))
        self.declared = declared_categories(next(iter(self._schemas.values())))
        texts = [(name, value) for values in self._constants.values() for name, value in values.items()]
        self._worded = {name for name, value in texts if value is not None and not value.removeprefix("-").isdecimal()}

    def _columns_of(self, file: Path) -> list[str]:
        return [*self._schemas[file].names, *self._constants[file]]

    def require_alike(self, names: Sequence[str]) -> None:
        """Every file must have these columns, as numbers in all or in none."""
        for name in names:
            numeric: dict[bool, Path] = {}
            for file, schema in self._schemas.items():
                if name not in self._columns_of(file):
                    raise CornerfitError(
                        f"{file} has no column {name!r}, which other files have. Mend it, or move it out of the folder."
                    )
                if name in schema.names and not pa.types.is_null(kind := schema.field(name).type):
                    numeric.setdefault(_is_number(getattr(kind, "value_type", kind)), file)
            if len(numeric) > 1:
                raise CornerfitError(
                    f"Column {name!r} holds numbers in {numeric[True]} but not in {numeric[False]}. Make them alike."
                )

    def _completed(self, file: Path, table: Any, names: Sequence[str]) -> Any:
        def column(name: str) -> Any:
            if name in table.schema.names:
                return table.column(name)
            value = pa.scalar(self._constants[file][name], pa.string())
            return pa.repeat(value if name in self._worded else value.cast(pa.int64()), table.num_rows)

        return pa.table([column(name) for name in names], list(names))

    def _stored(self, file: Path, names: Sequence[str]) -> list[str]:
        stored = self._schemas[file].names
        return [name for name in names if name in stored] or stored[:1]

    def read(self, positions: Sequence[int]) -> Any:
        names, tables = [self.names[position] for position in positions], []
        self.require_alike(names)
        for file in self._schemas:
            with reading(file), parquet.ParquetFile(file) as opened:
                tables.append(self._completed(file, opened.read(self._stored(file, names)), names))
        return pa.concat_tables(tables, promote_options="permissive")

    def batches(self, piece: Piece, names: Sequence[str], rows: int) -> Iterator[Any]:
        with (
            reading(piece.path),
            parquet.ParquetFile(piece.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as opened,
        ):
            for batch in opened.iter_batches(rows, piece.groups, self._stored(piece.path, names), use_threads=False):
                yield self._completed(piece.path, batch, names)
