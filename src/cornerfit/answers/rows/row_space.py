"""The one rule of what is identified: a row of design, or a change of it, must lie in the space of the fit's rows.

A row that leaves that space the way the perfectly predicted rows do is certain, as they are. Any other is unknown.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cornerfit.engine.basis import NOISE, Relations, Separation
from cornerfit.numerics import Array, Mask

_BROKEN = 1e-7  # a relation's value beside its terms; a spline's slopes keep few more digits


@dataclass(frozen=True)
class Loads:
    """Some combinations of columns in each row, and the size of their terms, against which 0 is judged."""

    value: Array
    size: Array

    def __add__(self, other: Loads) -> Loads:
        return Loads(self.value + other.value, self.size + other.size)

    def __sub__(self, other: Loads) -> Loads:
        return Loads(self.value - other.value, self.size + other.size)

    def nonzero(self, tolerance: float = _BROKEN) -> Mask:
        return np.abs(self.value) > tolerance * self.size


class Standing(NamedTuple):
    """Of some rows in one equation: −1 or +1 where the index is infinite, and where it is not identified."""

    sides: Array
    unknown: Mask
    loads: Loads


def last_columns(relations: Array) -> list[int]:
    """For each relation, the column that was left out because of it."""
    return [int(np.flatnonzero(relation).max(initial=-1)) for relation in relations]


class RowSpace:
    """One equation's relations. Those of a `redundant` column are taken to hold through any change: it follows."""

    def __init__(
        self, width: int, relations: Relations | None, separation: Separation | None, redundant: Collection[int]
    ) -> None:
        none = np.empty((0, width))
        directions = separation.directions if separation else none
        everywhere = separation.zero if separation and separation.zero is not None else none
        parts = [directions, everywhere, *(relations or (none, none))]
        self.combinations = np.vstack(parts)
        kinds = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        self._directions, self._everywhere, self._zero, self._constant = (kinds == kind for kind in range(len(parts)))
        self._follows = np.isin(last_columns(self.combinations), list(redundant)) & ~self._directions
        self._ways = separation.ways if separation else ()

    def loads(self, design: Array, without: Collection[int] = ()) -> Loads:
        used = np.setdiff1d(np.flatnonzero(self.combinations.any(axis=0)), list(without))
        combinations, columns = self.combinations[:, used], design[used]
        return Loads(combinations @ columns, np.abs(combinations) @ np.abs(columns))

    def standing(self, loads: Loads, recorded: Loads, pinned: bool) -> Standing:
        """`recorded` are the loads of the same rows before any variable was set. Unless `pinned`, none is certain."""
        broken = np.where(self._follows[:, None], recorded.nonzero(), loads.nonzero())
        sides = np.zeros(broken.shape[1])
        for moved in (np.sign(loads.value) * loads.nonzero(NOISE))[self._directions][::-1]:
            sides = np.where(moved != 0, moved, sides)
        certain = np.isin(sides, self._ways) & ~broken[self._everywhere].any(axis=0) & pinned
        shifted = (loads - recorded).nonzero()[self._constant & ~self._follows]
        unknown = broken[self._zero | self._directions].any(axis=0) | shifted.any(axis=0)
        return Standing(sides * certain, unknown & ~certain, loads)

    def shared(self, rest: Loads, moving: Collection[int], values_set: bool) -> bytes | None:
        """What all these rows have in common, if any one setting of the `moving` columns gives them one standing.

        `rest` are their loads without those columns. With other `values_set`, the rows as recorded may still differ.
        """
        apart = ~self.combinations[:, list(moving)].any(axis=1)
        idle = apart & (self._constant | ~rest.nonzero(NOISE).any(axis=1))
        loads = np.vstack([rest.value[~idle], rest.size[~idle]])
        if np.any((self._constant | self._follows) & (~idle | values_set)) or np.ptp(loads, axis=1).any():
            return None
        return idle.tobytes() + loads[:, 0].tobytes()

    def leaves(self, change: Loads) -> Mask:
        """The rows in which a change of the index is not identified."""
        return np.asarray(change.nonzero()[~self._follows].any(axis=0))
