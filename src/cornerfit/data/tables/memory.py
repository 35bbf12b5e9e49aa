"""Where pandas, Arrow and Polars keep values that someone else can still write to."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.tables.changes import Memory

INDEX = ""  # stands for an index without a name
COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def _of_arrow(column: Any) -> Iterator[Any]:
    """Arrow never writes to an array, but one of fixed width may be a view of a NumPy array."""
    import pyarrow as pa

    for chunk in getattr(column, "chunks", [column]):
        array = chunk.indices if pa.types.is_dictionary(chunk.type) else chunk
        kind = array.type
        if len(array) and (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)):
            valid, values = array.buffers()
            dtype = np.dtype(f"{'f' if pa.types.is_floating(kind) else 'V'}{kind.bit_width // 8}")
            if dtype.itemsize <= 8:
                yield np.frombuffer(values, dtype, len(array), array.offset * dtype.itemsize)
            if array.null_count:
                yield np.frombuffer(valid, np.uint8)


def _of_pandas(values: Any) -> Iterator[Any]:
    if isinstance(values, np.ndarray):
        yield values
    elif isinstance(values, pd.arrays.ArrowExtensionArray):
        column = values.__arrow_array__()
        yield from _of_arrow(column)
        if not COPY_ON_WRITE:  # an edit then swaps the Arrow array, also under a shallow copy
            yield np.array([buffer.address for chunk in column.chunks for buffer in chunk.buffers() if buffer], "u8")
    else:
        parts = (getattr(values, part, None) for part in ("_ndarray", "_data", "_mask"))
        yield from (part for part in parts if isinstance(part, np.ndarray))


def plain_numbers(frame: pd.DataFrame, position: int) -> Any:
    """A column's array if it holds NumPy's numbers, and otherwise None. Series would add a tenth to a small fit."""
    values = frame._mgr.iget_values(position)
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "biuf"):
        return None
    values = values.view()
    values.flags.writeable = False
    return values


def in_pandas(frame: pd.DataFrame, wanted: Collection[str] | None) -> Iterator[Memory]:
    """By pandas' own blocks, since a Series for each of a survey's thousands of columns would cost more than a fit."""
    every = [str(name) for name in frame.columns.tolist()]
    for block in frame._mgr.blocks:
        names = [every[position] for position in block.mgr_locs.as_array]
        for values in map(np.atleast_2d, _of_pandas(block.values)):
            if wanted is None:
                yield Memory(names, values)
            else:
                yield from (Memory([name], values[i : i + 1]) for i, name in enumerate(names) if name in wanted)
    if not isinstance(frame.index, pd.RangeIndex | pd.MultiIndex):
        name = INDEX if frame.index.name is None else str(frame.index.name)
        if wanted is None or name in wanted:
            yield from (Memory([name], values[None]) for values in _of_pandas(frame.index.array))


def in_arrow(table: Any, wanted: Collection[str] | None) -> Iterator[Memory]:
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if wanted is None or name in wanted:
            yield from (Memory([name], values[None]) for values in _of_arrow(column))


def in_polars(frame: Any, wanted: Collection[str] | None) -> Iterator[Memory]:
    for series in frame.get_columns():
        kind = series.dtype
        shared = (kind.is_integer() or kind.is_float() or kind.is_temporal()) and not is_128_bits(kind)
        if shared and (wanted is None or series.name in wanted):
            for chunk in series.get_chunks():
                yield from (Memory([series.name], values[None]) for values in _of_arrow(chunk.to_arrow()))


def is_128_bits(kind: Any) -> bool:
    """Whether a Polars type is one of its 128-bit integers, which neither NumPy nor Arrow has."""
    return type(kind).__name__ in ("Int128", "UInt128")
