"""Panels: tables whose frames never split an entity."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from cornerfit.data.frame import Frame
from cornerfit.data.table import FRAME_ROWS, MemoryTable, Table
from cornerfit.engine.parts import LocalParts, Parts
from cornerfit.numerics import Integers


def entity_runs(keys: Integers, rows: int) -> Iterator[slice]:
    """Stretches of about `rows` rows that end where an entity does. Equal keys must be adjacent."""
    starts = np.append(np.flatnonzero(np.diff(keys)) + 1, len(keys))
    pieces = max(1, round(len(keys) / rows))
    cuts = np.unique(starts[np.searchsorted(starts, np.arange(1, pieces + 1) * len(keys) // pieces)])
    return (slice(int(a), int(b)) for a, b in itertools.pairwise([0, *cuts]) if b > a)


class _Sorted(Table):
    """A table in memory, in the order of its entities' keys. Frames are views if it was in that order already."""

    reorders = True

    def __init__(self, source: MemoryTable, entity: str) -> None:
        self.source, self.entity, self.names = source, entity, source.names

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

    def has(self, name: str) -> bool:
        return self.source.has(name)

    def label(self, name: str) -> str | None:
        return self.source.label(name)

    def by_entity(self, entity: str) -> Table:
        return self if entity == self.entity else self.source.by_entity(entity)


def grouped(table: Table, entity: str) -> Table:
    table.require([entity])
    assert isinstance(table, MemoryTable)
    return _Sorted(table, entity)
