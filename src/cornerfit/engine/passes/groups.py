"""Sums by group, for groups that may be spread over many blocks."""

from __future__ import annotations

import numpy as np
import scipy

from cornerfit.numerics import Array, Integers, Value

_MANY = 100_000  # values from which a sparse product is faster than `bincount`, which holds the GIL


def joint_key(a: Integers, b: Integers) -> Integers:
    """One 64-bit key for a pair of keys (the SplitMix64 finaliser spreads the first)."""
    mixed = a.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) + b.astype(np.uint64)).astype(np.int64)


def sum_by_code(
    codes: Integers, values: Array | list[Array], count: int, weight: Value | None = None, out: Array | None = None
) -> Array:
    """Each row of `values`, times `weight`, summed by codes in 0..count−1. Without `out`, `values` may be sparse."""
    if hasattr(values, "tocoo"):
        entries = values.tocoo()
        cells, data = entries.row.astype(np.intp) * count + codes[entries.col], entries.data
        data = data if weight is None else data * np.broadcast_to(weight, len(codes))[entries.col]
        return np.bincount(cells, data, entries.shape[0] * count).reshape(-1, count).astype(float, copy=False)
    totals = np.empty((len(values), count)) if out is None else out
    if len(values) * len(codes) < _MANY:
        for row, sums in zip(values if weight is None else np.multiply(values, weight), totals, strict=True):
            sums[:] = np.bincount(codes, row, count)
        return totals
    weights, places = np.full(len(codes), 1.0 if weight is None else weight), np.arange(len(codes) + 1)
    adder = scipy.sparse.csc_array((weights, codes, places), shape=(count, len(codes)))
    for row, sums in zip(values, totals, strict=True):
        sums[:] = adder @ row
    return totals


class GroupSums:
    """Totals of (quantities × rows) by key. Adding two merges them, in time and memory linear in the groups."""

    def __init__(self, pieces: list[tuple[Integers, Array]], in_order: bool = False) -> None:
        """`in_order` says that the rows came sorted by group, and that the keys rise through all the pieces."""
        self._pieces, self._in_order = pieces, in_order

    @staticmethod
    def of(keys: Integers, values: Array, weight: Value | None = None) -> GroupSums:
        if isinstance(values, np.ndarray) and np.all(keys[1:] > keys[:-1]):  # as the totals of whole groups often come
            return GroupSums([(keys, np.asarray(values if weight is None else values * weight, float))], True)
        low = int(keys.min())
        if int(keys.max()) - low < 2 * len(keys):  # close keys need no sorting
            present = np.bincount(keys - low) > 0
            distinct, codes = np.flatnonzero(present) + low, (np.cumsum(present) - 1)[keys - low]
        else:
            distinct, codes = np.unique(keys, return_inverse=True)
        in_order = bool(np.all(keys[1:] >= keys[:-1]))
        return GroupSums([(distinct, sum_by_code(codes, values, len(distinct), weight))], in_order)

    def __add__(self, other: GroupSums) -> GroupSums:
        (*before, (keys, values)), ((next_keys, next_values), *after) = self._pieces, other._pieces
        pair, in_order = not before and not after, self._in_order and other._in_order
        if pair and np.array_equal(keys, next_keys):
            return GroupSums([(keys, values + next_values)], in_order)
        if in_order and len(keys) and len(next_keys) and keys[-1] <= next_keys[0]:
            middle = [(keys, values), (next_keys, next_values)]
            if keys[-1] == next_keys[0]:
                shared = keys[-1:], values[:, -1:] + next_values[:, :1]
                middle = [(keys[:-1], values[:, :-1]), shared, (next_keys[1:], next_values[:, 1:])]
            return GroupSums([*before, *(piece for piece in middle if len(piece[0])), *after], in_order=True)
        merged = GroupSums(self._pieces + other._pieces)
        if in_order and pair:  # as the kinds of row in one frame, which would hold each group twice
            return GroupSums([merged.totals()], in_order=True)
        waiting = sum(len(keys) for keys, _ in merged._pieces[1:])
        return GroupSums([merged.totals()]) if waiting > 2 * len(merged._pieces[0][0]) else merged

    def stretches(self) -> list[Array]:
        """The sums of `totals` for successive groups, which spares a copy of them all."""
        return [values for _, values in self._pieces] if self._in_order else [self.totals()[1]]

    def totals(self) -> tuple[Integers, Array]:
        """The sorted keys, and the (quantities × groups) sums."""
        if len(self._pieces) > 1:
            keys, values = zip(*self._pieces, strict=True)
            self._pieces = GroupSums.of(np.concatenate(keys), np.concatenate(values, axis=1))._pieces
        return self._pieces[0]
