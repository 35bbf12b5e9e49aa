"""A Parquet file, or a folder of them: read whole if the model's columns are small, and otherwise streamed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute, parquet

from cornerfit.data.files import folders
from cornerfit.data.files.reader import Reader, reading
from cornerfit.data.tables.frame import plain_type
from cornerfit.data.tables.stamps import Stamp, stamp_of
from cornerfit.data.tables.table import pandas_types, stored_index
from cornerfit.errors import CornerfitError

SUFFIXES = folders.SUFFIXES
_PIECE_ROWS = 500_000
_BUFFER_BYTES = 1 << 20  # for each column; without a buffer a whole row group is read at once


class Piece(NamedTuple):
    """Some row groups of one file: one task."""

    path: Path
    groups: list[int]


def _value_type(kind: Any) -> Any:
    """The type of a column's values, however they are stored."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return plain_type(kind)


def _kind_of_values(kind: Any) -> str:
    types = pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return "numbers"
    return "durations" if types.is_duration(kind) else "dates" if types.is_temporal(kind) else "text"


def _category(column: Any) -> Any:
    """With its values in their own order: Parquet keeps the order of a category's levels only if they are text."""
    levels = compute.unique(column).drop_null().sort()
    return pa.DictionaryArray.from_arrays(compute.index_in(column, levels).combine_chunks(), levels)


def _joined(columns: Sequence[Any], declared: bool) -> Any:
    """One column from its parts in several files. Their dictionaries stay only if they agree."""
    if len(columns) == 1 and not declared and columns[0].type == _value_type(columns[0].type):
        return columns[0]
    chunks = [chunk for column in columns for chunk in column.chunks if len(chunk)]
    if len({chunk.type for chunk in chunks}) == 1 and pa.types.is_dictionary(chunks[0].type):
        agree = all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks)
        if agree or len(columns) == 1:
            return pa.chunked_array(chunks)
    tables = [pa.table([column.cast(_value_type(column.type))], ["values"]) for column in columns]
    column = pa.concat_tables(tables, promote_options="permissive").column(0)
    return _category(column) if declared and chunks and not pa.types.is_null(column.type) else column


class Parquet(Reader):
    def __init__(self, path: Path) -> None:
        self.path, self.rows, self._schemas = path, 0, {}
        self.pieces: list[Piece] = []
        self._partition_texts, self._delta_types = folders.listed(path)
        for file in self._partition_texts:
            with reading(file), parquet.ParquetFile(file) as opened:
                self._schemas[file], about = opened.schema_arrow, opened.metadata
            self.rows += about.num_rows
            step = max(1, _PIECE_ROWS * about.num_row_groups // max(about.num_rows, 1))
            groups = list(range(about.num_row_groups))
            self.pieces += [Piece(file, groups[at : at + step]) for at in range(0, len(groups), step)]
        self.names = list(
            self._delta_types or dict.fromkeys(n for file in self._schemas for n in self._columns_of(file))
        )
        in_pandas = [pandas_types(schema) for schema in self._schemas.values()]
        self.declared = {name for name in in_pandas[0] if all(types.get(name) == "categorical" for types in in_pandas)}
        self.index_names = {name for schema in self._schemas.values() for name in stored_index(schema)}
        self._partition_values = {
            name: folders.typed_values(
                {text for values in self._partition_texts.values() if (text := values.get(name)) is not None},
                self._delta_types.get(name) or in_pandas[0].get(name, ""),
            )
            for name in {name for values in self._partition_texts.values() for name in values}
        }

    def stamp(self) -> Stamp:
        with suppress(CornerfitError), reading(self.path):
            return stamp_of(folders.listed(self.path).files)
        return frozenset()

    def _columns_of(self, file: Path) -> list[str]:
        return [*self._schemas[file].names, *self._partition_texts[file]]

    def _type(self, file: Path, name: str) -> Any:
        if name in self._schemas[file].names:
            return _value_type(self._schemas[file].field(name).type)
        return self._partition_values[name][None].type if name in self._partition_texts[file] else pa.null()

    def require_alike(self, names: Sequence[str]) -> None:
        """Every file must have these columns, with one kind of values. A Delta table's older files may lack some."""
        for name in names:
            kinds: dict[str, Path] = {}
            for file in self._schemas:
                if name not in self._columns_of(file) and not self._delta_types:
                    raise CornerfitError(
                        f"{file} has no column {name!r}, which other files have. Mend it, or move it out of the folder."
                    )
                if not pa.types.is_null(kind := self._type(file, name)):
                    kinds.setdefault(_kind_of_values(kind), file)
            if len(kinds) > 1:
                (held, here), (_, there), *_ = kinds.items()
                raise CornerfitError(f"Column {name!r} holds {held} in {here} but not in {there}. Make them alike.")

    def _with_partition_columns(self, file: Path, table: Any, names: Sequence[str]) -> Any:
        def column(name: str) -> Any:
            if name in table.schema.names:
                return table.column(name)
            if name in self._partition_texts[file]:
                return pa.repeat(self._partition_values[name][self._partition_texts[file][name]], table.num_rows)
            return pa.nulls(table.num_rows)

        return pa.table([column(name) for name in names], list(names))

    def _stored(self, file: Path, names: Sequence[str]) -> list[str]:
        """Those of the columns that the file itself holds; failing any, its first, which gives the number of rows."""
        stored = self._schemas[file].names
        return [name for name in names if name in stored] or stored[:1]

    def read(self, positions: Sequence[int]) -> Any:
        names, tables = [self.names[position] for position in positions], []
        self.require_alike(names)
        for file in self._schemas:
            with reading(file), parquet.ParquetFile(file) as opened:
                tables.append(self._with_partition_columns(file, opened.read(self._stored(file, names)), names))
        columns = [_joined([table.column(name) for table in tables], name in self.declared) for name in names]
        return pa.table(columns, names)

    def batches(self, piece: Piece, names: Sequence[str], rows: int) -> Iterator[Any]:
        with (
            reading(piece.path),
            parquet.ParquetFile(piece.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as opened,
        ):
            for batch in opened.iter_batches(rows, piece.groups, self._stored(piece.path, names), use_threads=False):
                table = self._with_partition_columns(piece.path, batch, names)
                yield pa.table(
                    [_joined([table.column(i)], n in self.declared) for i, n in enumerate(names)], list(names)
                )
