"""Panels: tables whose frames never split an entity."""

from __future__ import annotations

import itertools
import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cornerfit.data.frame import Frame, Text
from cornerfit.data.large import ROW, DaskTable
from cornerfit.data.table import FRAME_ROWS, MemoryTable, Table, from_pandas
from cornerfit.engine.groups import joint_key
from cornerfit.engine.parts import LocalParts, Parts
from cornerfit.numerics import Integers

_BUCKET_BYTES = 48 * 2**20


def entity_runs(keys: Integers, rows: int) -> Iterator[slice]:
    """Stretches of about `rows` rows that end where an entity does. Equal keys must be adjacent."""
    starts = np.append(np.flatnonzero(np.diff(keys)) + 1, len(keys))
    pieces = max(1, round(len(keys) / rows))
    cuts = np.unique(starts[np.searchsorted(starts, np.arange(1, pieces + 1) * len(keys) // pieces)])
    return (slice(int(a), int(b)) for a, b in itertools.pairwise([0, *cuts]) if b > a)


class _ByEntity(Table):
    """The rows of `source`, with those of each entity together."""

    reorders = True

    def __init__(self, source: Table, entity: str) -> None:
        self.source, self.entity, self.names = source, entity, source.names

    @property
    def origin(self) -> Table:
        return self.source.origin

    def has(self, name: str) -> bool:
        return self.source.has(name)

    def by_entity(self, entity: str) -> Table:
        return self if entity == self.entity else self.source.by_entity(entity)


class _Sorted(_ByEntity):
    """A table in memory, in the order of its entities' keys. Frames are views if it was in that order already."""

    source: MemoryTable

    @cached_property
    def _order(self) -> tuple[Integers | None, Integers]:
        keys = self.source.whole([self.entity]).keys(self.entity)
        order = None if np.all(keys[1:] >= keys[:-1]) else np.argsort(keys, kind="stable")
        return order, keys if order is None else keys[order]

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        whole, (order, keys) = self.source.whole(names), self._order
        runs = LocalParts.of(entity_runs(keys, rows))
        return runs.map(lambda run: whole.take(run if order is None else order[run], run.stop - run.start))

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        order = self._order[0]
        return self.source.align(values if order is None else values.iloc[np.argsort(order)].reset_index(drop=True))

    def label(self, name: str) -> str | None:
        return self.source.label(name)


class _Regrouped(_ByEntity):
    """A large table, dealt by entity into buckets that each fit in memory: by Dask, or else in temporary files."""

    resident = False

    def __init__(self, source: Table, entity: str) -> None:
        super().__init__(source, entity)
        self._dealt: tuple[list[str], Parts[pd.DataFrame]] | None = None

    def _buckets(self, names: Sequence[str]) -> Parts[pd.DataFrame]:
        if self._dealt is None or not {*names} <= {*self._dealt[0], ROW}:
            columns = list(dict.fromkeys([self.entity, *(self._dealt[0] if self._dealt else ()), *names]))
            columns = [name for name in columns if name != ROW]
            self.source.require(columns)
            deal = self.source.buckets if isinstance(self.source, DaskTable) else partial(_spilled, self.source)
            self._dealt = columns, deal(columns, self.entity)
        return self._dealt[1]

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        entity = self.entity

        def in_runs(bucket: pd.DataFrame) -> Iterator[Frame]:
            if len(bucket):
                table = from_pandas(bucket)
                whole, keys = table.whole(names), table.whole([entity]).keys(entity)
                order = np.lexsort((bucket[ROW], keys))
                yield from (whole.take(order[run]) for run in entity_runs(keys[order], rows))

        return self._buckets(names).expand(in_runs)

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        positions = np.concatenate(self.frames([ROW]).gather(lambda frame: frame.columns[ROW]))
        return values.iloc[np.argsort(positions)].reset_index(drop=True)

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        return self.source.in_memory(names, reason).by_entity(self.entity)


def _spilled(source: Table, names: Sequence[str], entity: str) -> Parts[pd.DataFrame]:
    """The folder goes when nothing refers to it any more, or when Python exits."""
    rows = source.frames([entity]).sum(lambda frame: frame.size) or 0
    count = max(1, -(-8 * len(names) * rows // _BUCKET_BYTES))
    folder, start = tempfile.TemporaryDirectory(prefix="cornerfit-"), 0

    def dealt(frame: Frame) -> tuple[pd.DataFrame, Integers]:
        table = frame.to_pandas()
        for name, column in frame.columns.items():
            if isinstance(column, Text) and not column.labels.declared:
                table[name] = table[name].astype(object)
        return table, joint_key(frame.keys(entity), np.zeros(1, int)) % count

    try:
        for table, buckets in source.frames(names, 4 * FRAME_ROWS).stream(dealt):
            table[ROW], start = start + np.arange(len(table)), start + len(table)
            for bucket, piece in table.groupby(buckets):
                with open(os.path.join(folder.name, str(bucket)), "ab") as stream:
                    pickle.dump(piece, stream)
    except BaseException:
        folder.cleanup()
        raise

    def read(name: str) -> list[pd.DataFrame]:
        with open(os.path.join(folder.name, name), "rb") as stream:
            pieces = []
            while stream.peek(1):
                pieces.append(pickle.load(stream))
        return [pd.concat(pieces, ignore_index=True)]

    return LocalParts(sorted(os.listdir(folder.name), key=int), read, resident=False)


def grouped(table: Table, entity: str) -> Table:
    table.require([entity])
    return _Sorted(table, entity) if isinstance(table, MemoryTable) else _Regrouped(table, entity)
