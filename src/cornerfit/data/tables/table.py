"""A table that can be passed over in frames."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.formula.syntax import lag_of
from cornerfit.data.tables import memory
from cornerfit.data.tables.changes import Watch, once_a_call
from cornerfit.data.tables.frame import EXACT_INTEGERS, Column, Frame, from_arrow, from_series, joined
from cornerfit.data.tables.value_labels import coded
from cornerfit.engine.passes.parts import LocalParts, Parts
from cornerfit.errors import CornerfitError, suggestion
from cornerfit.numerics import Integers
from cornerfit.numerics.codes import rows_by_piece

Grouping = Callable[["Table", str], "Table"]
FRAME_ROWS = 65_536
COPIED_CELLS = 1_000_000
UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")  # as Arrow and Dask store them


class Table(ABC):
    names: Sequence[str]
    index_names: Collection[str] = ()  # those of `names` that hold the rows' index
    reorders: bool = False  # whether frames come in another order than the user's rows
    resident: bool = True  # whether the rows are all in this process's memory

    @abstractmethod
    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        """The named columns, in frames of about `rows` rows."""

    @property
    def origin(self) -> Table:
        """The table that the user passed, which this one may be a view of."""
        return self

    @property
    def left_out(self) -> Sequence[str]:
        """A phrase for each kind of row that a file holds and that is no observation, once a column has been read."""
        return ()

    def require_unchanged(self) -> None:
        """Refuse to go on if the columns that were read no longer hold what they did."""
        return

    def own(self, name: str) -> str | None:
        """The table's own spelling of a column's name; None if it has no such column."""
        return name if self.has(name) else None

    def label(self, name: str) -> str | None:
        """A column's description, if its file has one."""
        return None

    def value_labels(self, name: str) -> Mapping[Any, str]:
        """The words for a column's values, if its file has them."""
        return {}

    def value_labels_of(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        return {name: coded(labels) for name in names if (labels := self.origin.value_labels(name))}

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        """Values for each row, given in the order of the frames, on the user's index and in the user's order."""
        return values

    @property
    def columns(self) -> Sequence[str]:
        """The names that a dot in a formula stands for: all but a stored index."""
        return [name for name in self.names if name not in self.index_names and not name.startswith(UNNAMED_INDEXES)]

    def has(self, name: str) -> bool:
        return name in self.names

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        """The same rows, held in this process; refused without reading them if they are too many."""
        return self

    def by_entity(self, entity: str, group: Grouping) -> Table:
        """The same rows, with those of each entity next to each other and in one frame. `group` arranges them."""
        return group(self, entity)

    def require(self, names: Iterable[str], purpose: str = "") -> None:
        for name in names:
            if not self.has(name):
                if lag_of(name):
                    raise CornerfitError(f"{name} needs a panel: use cf.panel_tobit with entity= and time=.")
                raise CornerfitError(
                    f"The data have no column {name!r}{purpose}. {suggestion(name, self.names)}".strip()
                )


Fetch = Callable[[Sequence[str]], Mapping[str, Column]]


class MemoryTable(Table):
    """Columns are fetched when first needed, and are views of the user's data where the type allows."""

    def __init__(
        self,
        names: Sequence[str],
        fetch: Fetch,
        index: pd.Index | None = None,
        size: int | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.names, self._fetch, self._index, self._size = names, fetch, index, size
        self._columns: dict[str, Column] = {}
        self.labels: Mapping[str, str] = {}
        self.labelled_values: Mapping[str, Mapping[Any, str]] = {}
        self._watch, self._revisited = watch, False

    def require_unchanged(self) -> None:
        self._revisited = True
        if (watch := self._watch) is not None:
            once_a_call(self, lambda: watch.require_unchanged({*self._columns, *self.index_names, memory.INDEX}))

    def label(self, name: str) -> str | None:
        return self.labels.get(name)

    def value_labels(self, name: str) -> Mapping[Any, str]:
        return self.labelled_values.get(name, {})

    def whole(self, names: Sequence[str]) -> Frame:
        self.require(names)
        if new := [name for name in dict.fromkeys(names) if name not in self._columns]:
            if repeated := [name for name in new if self.names.count(name) > 1]:
                raise CornerfitError(f"The data have two columns named {repeated[0]!r}. Rename or drop one.")
            if self._watch is not None and self._revisited:
                self._watch.require_unchanged(set(new))
            self._columns.update(self._fetch(new))
        if self._size is None:
            first: Any = next(iter((self._columns or self._fetch(self.names[:1])).values()))
            self._size = len(first)
        finite = frozenset() if self._watch is None else self._watch.finite.intersection(names)
        return Frame(self._size, {name: self._columns[name] for name in names}, finite=finite)

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        return LocalParts.of(self.whole(names).slices(rows))

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        return values if self._index is None else values.set_axis(self._index)


class View(Table):
    """Another table seen through `change`, which reads the columns `reads` and either adds `adds` or drops rows."""

    def __init__(
        self, source: Table, change: Callable[[Frame], Frame], reads: Iterable[str] = (), adds: Sequence[str] = ()
    ) -> None:
        self.source, self._change, self._reads, self._adds = source, change, list(reads), adds
        self.names, self.resident, self.reorders = [*source.names, *adds], source.resident, source.reorders

    @property
    def origin(self) -> Table:
        return self.source.origin

    @property
    def columns(self) -> Sequence[str]:
        return [*self.source.columns, *self._adds]

    def own(self, name: str) -> str | None:
        return (None if name in self._adds else self.source.own(name)) or super().own(name)

    def has(self, name: str) -> bool:
        return name in self._adds or self.source.has(name)

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        wanted = list(dict.fromkeys([*(name for name in names if name not in self._adds), *self._reads]))
        change = self._change
        return self.source.frames(wanted, rows).expand(lambda frame: [new] if (new := change(frame)).size else [])

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        return (
            self if self.resident else View(self.source.in_memory(names, reason), self._change, self._reads, self._adds)
        )

    def by_entity(self, entity: str, group: Grouping) -> Table:
        return View(self.source.by_entity(entity, group), self._change, self._reads, self._adds)

    def label(self, name: str) -> str | None:
        return self.source.label(name)

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        return self.source.align(values) if self._adds else values


class Excerpt(Table):
    """Some rows of another table, in memory. `fetch` gives frames that have at least the named columns."""

    def __init__(self, source: Table, fetch: Callable[[Sequence[str]], Iterable[Frame]]) -> None:
        self._source, self._fetch, self.names = source, fetch, source.names

    @property
    def columns(self) -> Sequence[str]:
        return self._source.columns

    def own(self, name: str) -> str | None:
        return self._source.own(name)

    def has(self, name: str) -> bool:
        return self._source.has(name)

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        chosen = (Frame(frame.size, {name: frame.columns[name] for name in names}) for frame in self._fetch(names))
        return LocalParts.of(piece for frame in chosen for piece in frame.slices(rows))


def picked(table: Table, positions: Integers) -> Table:
    """The rows at some rising positions of a table in memory."""

    @cache
    def column(name: str) -> Column:
        frames = table.frames([name]).gather(lambda frame: frame)
        within = zip(frames, rows_by_piece([frame.size for frame in frames], positions), strict=True)
        return joined([frame.take(rows).columns[name] for frame, rows in within])

    return Excerpt(table, lambda names: [Frame(len(positions), {name: column(name) for name in names})])


def from_pandas(frame: pd.DataFrame, shared: bool = True) -> MemoryTable:
    """`shared` says that the user holds the frame too, and so may write to its arrays."""
    # Copy-on-write shields the fit from later edits to the frame. Before pandas 3 only a copy does.
    held = frame.copy(deep=shared and not memory.COPY_ON_WRITE and frame.size <= COPIED_CELLS)
    names = [*map(str, held.columns.tolist())]
    columns = {name: position for position, name in enumerate(names)}
    levels: dict[str, Any] = {str(name): name for name in held.index.names if name is not None}

    def column(name: str) -> Column:
        if name not in columns:
            return from_series(pd.Series(held.index.get_level_values(levels[name])))
        numbers = memory.plain_numbers(held, columns[name])
        return from_series(held.iloc[:, columns[name]]) if numbers is None else numbers

    table = MemoryTable(
        [*names, *(name for name in levels if name not in columns)],
        lambda wanted: {name: column(name) for name in wanted},
        held.index,
        len(held),
        Watch(partial(memory.in_pandas, held)) if shared else None,
    )
    table.index_names = set(levels)
    if isinstance(labels := held.attrs.get("labels"), dict):
        table.labels = {str(name): str(label) for name, label in labels.items() if label}
    if isinstance(values := held.attrs.get("value_labels"), dict):
        table.labelled_values = {str(name): labels for name, labels in values.items() if isinstance(labels, dict)}
    held.attrs = {}  # pandas would copy them with every column
    return table


def _unrounded(values: Any) -> Any:
    """A list with long whole numbers as objects, since beside a missing value pandas would round them to floats."""
    long = isinstance(values, list | tuple) and any(
        isinstance(value, int | np.integer) and abs(int(value)) > EXACT_INTEGERS for value in values
    )
    return np.array(values, object) if long else values


def from_mapping(data: Mapping[str, Any]) -> MemoryTable:
    try:
        lone = all(np.ndim(values) == 0 for values in data.values())
        columns = {name: _unrounded(values) for name, values in data.items()}
        return from_pandas(pd.DataFrame(columns, index=[0] if lone else None, copy=True), shared=False)
    except ValueError as error:
        lengths = ", ".join(f"{name}: {np.shape(values)}" for name, values in list(data.items())[:8])
        raise CornerfitError(f"The dict's values must be flat arrays of one length ({lengths}).") from error


def pandas_types(schema: Any) -> dict[str, str]:
    """What each column of an Arrow schema was in pandas, if it came from there."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    return {column.get("field_name") or column["name"]: column["pandas_type"] for column in described}


def stored_index(schema: Any) -> set[str]:
    """The columns of an Arrow schema that were the index in pandas."""
    return {name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)}


def declared_categories(schema: Any) -> set[str]:
    """The columns of an Arrow schema whose order of categories came from pandas."""
    return {name for name, kind in pandas_types(schema).items() if kind == "categorical"}


def arrow_columns(table: Any, names: Sequence[str], declared: set[str] | None = None) -> dict[str, Column]:
    declared = declared_categories(table.schema) if declared is None else declared
    return {name: from_arrow(table.column(name), name, name in declared) for name in names}


def from_arrow_table(table: Any) -> MemoryTable:
    import pyarrow as pa

    were = pandas_types(table.schema)

    def fetch(names: Sequence[str]) -> dict[str, Column]:
        columns = arrow_columns(table, names)
        for name in names:
            # PyArrow reads fractions in the names of a partitioned folder as text.
            if were.get(name, "").startswith("float") and pa.types.is_dictionary(table.schema.field(name).type):
                with suppress(pa.ArrowInvalid):
                    columns[name] = from_arrow(table.column(name).cast(pa.float64()), name)
        return columns

    held = MemoryTable(table.schema.names, fetch, size=table.num_rows, watch=Watch(partial(memory.in_arrow, table)))
    held.index_names = stored_index(table.schema)
    return held


def polars_columns(frame: Any, names: Sequence[str]) -> dict[str, Column]:
    kinds = frame.schema
    wide = {
        name: from_series(pd.Series(frame[name].to_list(), dtype=object))
        for name in names
        if memory.is_128_bits(kinds[name])
    }
    others = [name for name in dict.fromkeys(names) if name not in wide]
    return wide | (arrow_columns(_with_ordered_enums(frame[others]), others) if others else {})


def _with_ordered_enums(frame: Any) -> Any:
    """As an Arrow table. Not every Polars marks an Enum as ordered when it hands it over."""
    import pyarrow as pa

    table = frame.to_arrow()
    for at, (name, kind) in enumerate(frame.schema.items()):
        if type(kind).__name__ == "Enum":
            ordered = pa.dictionary(pa.int32(), table[name].type.value_type, ordered=True)
            table = table.set_column(at, name, table[name].cast(ordered))
    return table


def from_polars(frame: Any) -> MemoryTable:
    held = frame.clone()
    watch = Watch(partial(memory.in_polars, held))
    return MemoryTable(held.columns, lambda names: polars_columns(held, names), size=held.height, watch=watch)
