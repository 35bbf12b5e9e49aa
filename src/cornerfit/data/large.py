"""Tables too large to hold: streamed from Parquet or a lazy frame, or left with Dask."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data import table as tables
from cornerfit.data.frame import Column, Frame
from cornerfit.data.table import FRAME_ROWS, MemoryTable, Table, polars_columns
from cornerfit.engine.parts import LocalParts, Parts
from cornerfit.errors import CornerfitError
from cornerfit.machine import memory_bytes

STREAMED_BYTES = 256 * 2**20  # above this, the columns that a model needs are read anew on each pass
ROW = "\0row"  # a column of positions, by which a regrouped table finds its way back


def refuse_too_large(size: float, reason: str) -> None:
    if size > memory_bytes() / 4:
        raise CornerfitError(
            f"{reason} needs the data in memory, and they take over {size / 2**30:.1f} GB, more than a quarter of it. "
            "Use a sample of the rows, or an estimator and a vcov= that stream."
        )


class _Again:
    """An iterable that starts anew on each pass."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self.start = start

    def __iter__(self) -> Iterator[Any]:
        return self.start()


class LazyTable(Table):
    """A Polars LazyFrame, run by its streaming engine on each pass."""

    resident = False

    def __init__(self, lazy: Any) -> None:
        self.lazy, self.names = lazy, _ran(lambda: lazy.collect_schema().names())

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        batches = _ran(
            lambda: iter(
                self.lazy.select(list(dict.fromkeys(names)) or self.names[:1]).collect_batches(chunk_size=rows)
            )
        )
        while (batch := _ran(lambda: next(batches, None))) is not None:
            yield batch

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        self.require(names)
        return LocalParts(
            _Again(lambda: self._batches(names, rows)),
            lambda batch: Frame(batch.height, polars_columns(batch, names)).slices(rows),
            False,
        )

    def size(self, names: Sequence[str], enough: float) -> float:
        """The bytes of these columns, counted until there are more than `enough`."""
        sizes = itertools.accumulate(8 * batch.height * len(names) for batch in self._batches(names, FRAME_ROWS))
        return max(_through(sizes, enough), default=0)

    def loaded(self) -> MemoryTable:
        """A join or a group_by may order its rows anew each time, so later columns come with the earlier ones."""
        held: list[Any] = []

        def fetch(names: Sequence[str]) -> dict[str, Column]:
            known = held[0].columns if held else []
            collected = _ran(self.lazy.select(list(dict.fromkeys([*known, *names]))).collect)
            if held and not collected.select(known).equals(held[0]):
                raise CornerfitError(
                    f"The LazyFrame gave other rows when {names[0]!r} was read. Pass data.collect() to the fit."
                )
            held[:] = held or [collected]
            return polars_columns(collected, names)

        return MemoryTable(self.names, fetch)

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        import polars

        refuse_too_large(8 * len(names) * _ran(self.lazy.select(polars.len()).collect).item(), reason)
        return self.loaded()


def _through(sizes: Iterable[float], enough: float) -> Iterator[float]:
    for size in sizes:
        yield size
        if size > enough:
            return


def _ran(step: Callable[[], Any]) -> Any:
    import polars

    try:
        return step()
    except (polars.exceptions.PolarsError, OSError) as error:
        raise CornerfitError(f"The LazyFrame cannot be read: {' '.join(str(error).split())[:400]}") from error


def from_lazy(lazy: Any, expected: Sequence[str]) -> Table:
    table = LazyTable(lazy)
    names = [name for name in expected if table.has(name)] or table.names
    return table if table.size(names, STREAMED_BYTES) > STREAMED_BYTES else table.loaded()


class DaskTable(Table):
    resident = False

    def __init__(self, frame: Any) -> None:
        self.frame = frame.reset_index() if frame.index.name not in (None, *frame.columns) else frame
        self.names = [str(name) for name in self.frame.columns]

    def __reduce__(self) -> tuple[Any, ...]:
        from cornerfit.engine.dask_parts import LeftBehind

        return LeftBehind, ()

    def _partitions(self, frame: Any) -> Parts[pd.DataFrame]:
        from cornerfit.engine.dask_parts import DaskParts

        return DaskParts(frame.to_delayed(), lambda partition: [partition])

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        self.require(names)
        partitions = self._partitions(self.frame[list(names) or self.names[:1]])
        return partitions.expand(lambda partition: tables.from_pandas(partition).whole(names).slices(rows))

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        raise CornerfitError(
            f"{reason} needs the data in one process, so it cannot run on a Dask DataFrame. Pass data.compute()."
        )

    def buckets(self, names: Sequence[str], entity: str) -> Parts[pd.DataFrame]:
        """Partitions that hold whole entities, with the column ROW."""
        chosen = self.frame[list(names)]
        numbered = chosen.map_partitions(_numbered, entity, meta=_numbered(chosen._meta, entity))
        return self._partitions(numbered.shuffle(on=_KEY, ignore_index=True)).kept()


_KEY = "\0key"


def _numbered(partition: pd.DataFrame, entity: str, partition_info: Any = None) -> pd.DataFrame:
    """Shuffled by our own key, since a partition with a missing entity holds floats where the others hold integers."""
    start = (partition_info["number"] if partition_info else 0) << 40
    keys = tables.from_pandas(partition).whole([entity]).keys(entity) if len(partition) else np.empty(0, np.int64)
    loose = partition.astype(
        {
            name: kind.categories.dtype
            for name, kind in partition.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype) and name == entity
        }
    )
    return loose.assign(**{ROW: start + np.arange(len(partition)), _KEY: keys})
