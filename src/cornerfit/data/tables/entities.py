"""Panels: tables whose frames never split an entity."""

from __future__ import annotations

import itertools
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.tables.frame import Frame, Text
from cornerfit.data.tables.large import LABEL, ROW, DaskTable
from cornerfit.data.tables.table import FRAME_ROWS, Grouping, MemoryTable, Table, from_pandas
from cornerfit.engine.passes.groups import joint_key
from cornerfit.engine.passes.parts import LocalParts, Parts
from cornerfit.numerics import Integers

_BUCKET_BYTES = 48 * 2**20
_MANY_FRAMES = 12


def entity_ends(keys: Integers) -> Integers:
    """Where each entity's rows end. Equal keys must be adjacent."""
    return np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys))


def entity_runs(ends: Integers, rows: int) -> Iterator[slice]:
    """Stretches of about `rows` rows that end where an entity does."""
    pieces = max(1, round(ends[-1] / rows))
    cuts = np.unique(ends[np.searchsorted(ends, np.arange(1, pieces + 1) * ends[-1] // pieces)])
    return (slice(int(a), int(b)) for a, b in itertools.pairwise([0, *cuts]) if b > a)


class _ByEntity(Table):
    """The rows of `source`, with those of each entity together."""

    reorders = True

    def __init__(self, source: Table, entity: str) -> None:
        self.source, self.entity, self.names = source, entity, source.names

    @property
    def origin(self) -> Table:
        return self.source.origin

    @property
    def columns(self) -> Sequence[str]:
        return self.source.columns

    def own(self, name: str) -> str | None:
        return self.source.own(name)

    def label(self, name: str) -> str | None:
        return self.source.label(name)

    def has(self, name: str) -> bool:
        return self.source.has(name)

    def by_entity(self, entity: str, group: Grouping) -> Table:
        return self if entity == self.entity else self.source.by_entity(entity, group)


class _Sorted(_ByEntity):
    """A table in memory, in the order of its entities' keys. Frames are views if it was in that order already."""

    source: MemoryTable

    @cached_property
    def _order(self) -> tuple[Integers | None, Integers]:
        keys = self.source.whole([self.entity]).keys(self.entity)
        order = None if np.all(keys[1:] >= keys[:-1]) else np.argsort(keys, kind="stable")
        return order, entity_ends(keys if order is None else keys[order])

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        whole, (order, ends) = self.source.whole(names), self._order
        # Work on groups has several times shorter arrays than rows, on which threads would mostly wait for the GIL.
        runs = LocalParts.of(entity_runs(ends, 2 * rows if ends[-1] > _MANY_FRAMES * rows else rows))
        return runs.map(lambda run: whole.take(run if order is None else order[run], run.stop - run.start))

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        order = self._order[0]
        return self.source.align(values if order is None else values.iloc[np.argsort(order)].reset_index(drop=True))


class _Bucketed(_ByEntity):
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
            if isinstance(self.source, DaskTable):
                self._dealt = columns, self.source.buckets(columns, self.entity)
            else:
                self._dealt = columns, _BucketsOnDisk(self.source, columns, self.entity).buckets()
        return self._dealt[1]

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        entity = self.entity

        def in_runs(bucket: pd.DataFrame) -> Iterator[Frame]:
            if len(bucket):
                whole, (keys, order) = from_pandas(bucket, shared=False).whole(names), _in_order(bucket, entity)
                yield from (whole.take(order[run]) for run in entity_runs(entity_ends(keys[order]), rows))

        return self._buckets(names).expand(in_runs)

    def align(self, values: pd.DataFrame) -> pd.DataFrame:
        entity = self.entity

        def places(bucket: pd.DataFrame) -> pd.DataFrame:
            return bucket.filter([ROW, LABEL]).iloc[_in_order(bucket, entity)[1]]

        placed = pd.concat(self._buckets([]).gather(places), ignore_index=True)
        order = np.argsort(placed[ROW].to_numpy())
        values = values.iloc[order].reset_index(drop=True)
        if not isinstance(self.source, DaskTable):
            return values
        labels, names = placed[LABEL].iloc[order], self.source.frame._meta.index.names
        return values.set_axis(pd.MultiIndex.from_tuples(labels) if len(names) > 1 else labels).rename_axis(names)

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        return self.source.in_memory(names, reason).by_entity(self.entity, grouped)


def _in_order(bucket: pd.DataFrame, entity: str) -> tuple[Integers, Integers]:
    """The entity's key in each row of a bucket, and the order of the rows by entity and then as the user had them."""
    keys = from_pandas(bucket, shared=False).whole([entity]).keys(entity)
    return keys, np.lexsort((bucket[ROW], keys))


class _BucketsOnDisk:
    """Temporary files, which are deleted with the last reference to them. After unpickling they are written anew."""

    def __init__(self, source: Table, names: Sequence[str], entity: str) -> None:
        rows = source.frames([entity]).sum(lambda frame: frame.size) or 0
        self.source, self.names, self.entity = source, names, entity
        self.count = max(1, -(-8 * len(names) * rows // _BUCKET_BYTES))
        self._lock = threading.Lock()
        self._folder: tempfile.TemporaryDirectory[str] | None = self._written()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_folder": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def buckets(self) -> Parts[pd.DataFrame]:
        assert self._folder is not None
        return LocalParts(sorted(os.listdir(self._folder.name), key=int), self._read, resident=False)

    def _with_buckets(self, frame: Frame) -> tuple[pd.DataFrame, Integers]:
        table = frame.to_pandas()
        for name, column in frame.columns.items():
            if isinstance(column, Text) and not column.labels.declared:
                table[name] = np.append(column.labels.index.to_numpy(object), [None])[column.codes]
        return table, joint_key(frame.keys(self.entity), np.zeros(1, int)) % self.count

    def _written(self) -> tempfile.TemporaryDirectory[str]:
        folder, start = tempfile.TemporaryDirectory(prefix="cornerfit-"), 0
        try:
            for table, buckets in self.source.frames(self.names, 4 * FRAME_ROWS).stream(self._with_buckets):
                table[ROW], start = start + np.arange(len(table)), start + len(table)
                for bucket, piece in table.groupby(buckets):
                    with open(os.path.join(folder.name, str(bucket)), "ab") as stream:
                        pickle.dump(piece, stream)
        except BaseException:
            folder.cleanup()
            raise
        return folder

    def _read(self, bucket: str) -> list[pd.DataFrame]:
        with self._lock:
            # The system clears old temporary files, also under a notebook that is still open.
            if self._folder is None or not os.path.exists(os.path.join(self._folder.name, bucket)):
                self._folder = self._written()
            folder = self._folder
        with open(os.path.join(folder.name, bucket), "rb") as stream:
            pieces = []
            while stream.peek(1):
                pieces.append(pickle.load(stream))
        return [_joined(pieces)]


def _joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """pandas would join long ids with another piece's floats, or signed with unsigned ones, by rounding them."""
    kinds = {name: {piece[name].dtype.kind for piece in pieces} for name in pieces[0].columns}
    mixed = {name: object for name, found in kinds.items() if len(found) > 1 and found & {"i", "u"}}
    return pd.concat([piece.astype(mixed) for piece in pieces] if mixed else pieces, ignore_index=True)


def grouped(table: Table, entity: str) -> Table:
    table.require([entity])
    return _Sorted(table, entity) if isinstance(table, MemoryTable) else _Bucketed(table, entity)
