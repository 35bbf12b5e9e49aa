"""The information of some units, gathered over blocks, and the eigenvalues of their leverage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.sparsity import product

_NOTHING = 1e-12  # an eigenvalue that is only rounding


def by_size(owners: Integers) -> Iterator[tuple[Integers, Integers]]:
    """For each number of entries that some units have: those units, and the (units × entries) positions of theirs."""
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
    starts = np.cumsum(counts) - counts
    for size in np.unique(counts[counts > 0]):
        units = np.flatnonzero(counts == size)
        yield units, order[starts[units, None] + np.arange(size)]


class Spectra(NamedTuple):
    """Eigenvalues with their vectors, one in each row, and the unit that each belongs to."""

    owners: Integers
    values: Array
    vectors: Array

    def take(self, chosen: Mask) -> Spectra:
        return Spectra(self.owners[chosen], self.values[chosen], self.vectors[chosen])

    @staticmethod
    def joined(parts: list[Spectra], rank: int) -> Spectra:
        none = Spectra(np.empty(0, np.intp), np.empty(0), np.empty((0, rank)))
        return Spectra(*map(np.concatenate, zip(none, *parts, strict=True)))


@dataclass(frozen=True)
class Pile:
    """Σ f·f' by unit. A `long` unit keeps that matrix. One with fewer rows than columns keeps its vectors f."""

    long: Integers
    matrices: Array
    pieces: tuple[tuple[Integers, slice, Array], ...]
    equations: frozenset[tuple[int, int]]  # the entries that some vectors fill

    @staticmethod
    def of(long: Integers, width: int, parts: list[tuple[Integers, slice, Array]]) -> Pile:
        """Each of `parts` has the units of some vectors, the entries that those fill, and the vectors as rows."""
        matrices, pieces = np.zeros((len(long), width, width)), []
        for owners, where, vectors in parts:
            is_long = np.isin(owners, long)
            chosen = vectors if is_long.all() else vectors[is_long]
            for units, rows in by_size(np.searchsorted(long, owners[is_long])):
                own = chosen[rows]
                matrices[units, where, where] += own.swapaxes(1, 2) @ own
            short = ~is_long & vectors.any(axis=1)
            if short.any():
                pieces.append((owners[short], where, vectors if short.all() else vectors[short]))
        return Pile(long, matrices, tuple(pieces), frozenset((where.start, where.stop) for _, where, _ in parts))

    def __add__(self, other: Pile) -> Pile:
        equations = self.equations | other.equations
        return Pile(self.long, self.matrices + other.matrices, self.pieces + other.pieces, equations)

    def spectra(self, root: Array) -> Spectra:
        """Those of root'·(Σ f·f')·root. Each equation has its own, unless constraints tie it to another."""
        equations = [slice(*ends) for ends in sorted(self.equations)]
        if np.max(sum(root[where].any(axis=0) for where in equations), initial=0) > 1:
            equations = [slice(0, len(root))]
        return Spectra.joined([part for where in equations for part in self._within(where, root)], root.shape[1])

    def _within(self, where: slice, whole_root: Array) -> Iterator[Spectra]:
        used = np.flatnonzero(whole_root[where].any(axis=0))
        root = whole_root[:, used]

        def positive(units: Integers, values: Array, vectors: Array) -> Spectra:
            real = values > _NOTHING
            placed = np.zeros((int(real.sum()), whole_root.shape[1]))
            placed[:, used] = vectors[real]
            return Spectra(np.repeat(units, real.sum(axis=1)), values[real], placed)

        values, vectors = np.linalg.eigh(root[where].T @ self.matrices[:, where, where] @ root[where])
        yield positive(self.long, values, vectors.swapaxes(1, 2))
        pieces = [
            (owners, product(root[own].T, vectors.T).T)
            for owners, own, vectors in self.pieces
            if where.start <= own.start < where.stop
        ]
        if not pieces:
            return
        owners, factors = map(np.concatenate, zip(*pieces, strict=True))
        for units, rows in by_size(owners):
            own = factors[rows]
            values, mixes = np.linalg.eigh(own @ own.swapaxes(1, 2))
            lengths = np.sqrt(np.maximum(values, _NOTHING))[:, :, None]
            yield positive(units, values, mixes.swapaxes(1, 2) @ own / lengths)
