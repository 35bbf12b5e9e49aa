"""Products of (lines × rows) matrices in which most lines are mostly zero, as the dummies of a long category are.

A dense product costs each row the square of the lines. Finding the zeros costs it only their number.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cornerfit.numerics import Array, Integers, Value

_PROBES = 64  # rows from which a line is judged
_SPARSE = 1 / 16  # the largest share of a sparse line that is not zero
_ROWS_AT_ONCE, _ROWS_TURNED = 4_096, 512  # of a dense product and of a transpose, to stay in the cache


class Parted(NamedTuple):
    """The dense lines with their positions, and a sparse matrix of all the lines in which those are empty."""

    positions: Integers
    dense: Array
    sparse: Any

    def cross(self, other: Parted, weight: Value) -> Array:
        """Σ weight·a·b' over the rows, where a is a row here and b the other's."""
        dense, sparse = self.dense * weight, self.sparse.copy()
        sparse.data *= np.broadcast_to(weight, sparse.shape[1])[sparse.indices]
        total: Array = (sparse @ other.sparse.T).toarray()
        total[:, other.positions] = sparse @ other.dense.T
        total[self.positions] = (other.sparse @ dense.T).T
        total[np.ix_(self.positions, other.positions)] = np.dot(dense, other.dense.T)
        return total

    def gram(self, weight: Value) -> Array:
        total = self.cross(self, weight)
        return (total + total.T) / 2

    def quadratic(self, metric: Array) -> Array:
        by_row, at = self.sparse.T.tocsr(), self.positions
        moved = np.dot(metric[np.ix_(at, at)], self.dense) + (by_row @ (metric[:, at] + metric[at].T)).T
        found: Array = np.einsum("ij,ij->j", moved, self.dense)
        counts = np.diff(by_row.indptr)
        for first in range(counts.max()):  # each row's first entry with all of its own, then its second, and so on
            rows = np.flatnonzero(counts > first)
            own, at = by_row[rows], by_row.indptr[rows] + first
            lines, values = (np.repeat(x[at], counts[rows]) for x in (by_row.indices, by_row.data))
            found[rows] += np.add.reduceat(values * metric[lines, own.indices] * own.data, own.indptr[:-1])
        return found


def _pays(size: int, width: int, dense: int, entries: float) -> bool:
    """By timings, in units of a dense product's cell. `entries` counts those of a row in the sparse lines."""
    return size * (width**2 - dense**2 - 400 * (dense + 5 * entries + entries**2)) > 3e7


def parted(matrices: Sequence[Array]) -> Parted | None:
    """The lines of all the matrices, one after the other; None if too few are sparse for that to pay."""
    width, size = sum(map(len, matrices)), matrices[0].shape[1]
    if not _pays(size, width, 1, 1.0):
        return None
    probes = np.random.default_rng(0).integers(size, size=_PROBES)  # even steps could fall in with a panel's periods
    shares = np.concatenate([np.count_nonzero(matrix[:, probes], axis=1) for matrix in matrices]) / _PROBES
    full = shares > _SPARSE
    if not _pays(size, width, int(full.sum()), shares[~full].sum()):
        return None
    start, dense, entries = 0, [], []
    for matrix in matrices:
        own = full[start : start + len(matrix)]
        used = np.not_equal(matrix, 0, order="C")
        used[own] = False
        line, row = np.divmod(np.flatnonzero(used), size)
        entries.append((line + start, row, matrix[line, row]))
        dense.append(matrix[own])
        start += len(matrix)
    lines, rows, values = map(np.concatenate, zip(*entries, strict=True))
    sparse = scipy.sparse.csr_array((values, rows, np.searchsorted(lines, np.arange(width + 1))), (width, size), float)
    return Parted(np.flatnonzero(full), np.concatenate(dense), sparse)


def product(left: Array, matrix: Array) -> Array:
    """left·matrix."""
    if 2 * len(left) < len(matrix) or (parts := parted([matrix])) is None:
        return np.asarray(np.dot(left, matrix))
    found: Array = np.dot(left[:, parts.positions], parts.dense)
    by_row, right = parts.sparse.T.tocsr(), np.ascontiguousarray(left.T)
    for start in range(0, matrix.shape[1], _ROWS_TURNED):
        found[:, start : start + _ROWS_TURNED] += (by_row[start : start + _ROWS_TURNED] @ right).T
    return found


def quadratic(metric: Array, matrix: Array) -> Array:
    """x'·metric·x for each row x."""
    if (parts := parted([matrix])) is not None:
        return parts.quadratic(metric)
    found = np.empty(matrix.shape[1])
    for start in range(0, len(found), _ROWS_AT_ONCE):
        some = matrix[:, start : start + _ROWS_AT_ONCE]
        found[start : start + _ROWS_AT_ONCE] = np.einsum("ij,ij->j", metric @ some, some)
    return found
