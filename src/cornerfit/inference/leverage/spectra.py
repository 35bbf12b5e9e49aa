"""The information of some units, gathered over blocks, and the eigenvalues of their leverage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cornerfit.engine.passes import workers
from cornerfit.engine.passes.parts import add
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.sparsity import product

_NOTHING = 1e-12  # an eigenvalue that is only rounding
_NUMBERS_AT_ONCE = 2**17  # of one thread's eigenvectors, to stay in the cache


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
class _Matrices:
    """Some units' matrices, in stacks that are merged seldom enough for the work to stay linear."""

    stacks: tuple[tuple[Integers, Array], ...]

    def __add__(self, other: _Matrices) -> _Matrices:
        both = _Matrices(self.stacks + other.stacks)
        first, *later = (len(units) for units, _ in both.stacks)
        return _Matrices((both.merged(),)) if sum(later) > 2 * first else both

    def merged(self) -> tuple[Integers, Array]:
        if len(self.stacks) == 1:
            return self.stacks[0]
        units = np.unique(np.concatenate([own for own, _ in self.stacks]))
        sums = np.zeros((len(units), *self.stacks[0][1].shape[1:]))
        for own, matrices in self.stacks:
            for place, matrix in zip(units.searchsorted(own).tolist(), matrices, strict=True):
                sums[place] += matrix
        return units, sums


@dataclass(frozen=True)
class Pile:
    """Σ f·f' by unit. A long unit keeps that matrix. One with fewer rows than columns keeps its vectors f.

    Both are by the ends of the entries that an equation fills.
    """

    matrices: dict[tuple[int, int], _Matrices]
    vectors: dict[tuple[int, int], list[tuple[Integers, Array]]]

    @staticmethod
    def of(long: Integers, parts: list[tuple[Integers, slice, Array]]) -> Pile:
        """Each of `parts` has the units of some vectors, the entries that those fill, and the vectors as rows."""
        pile = Pile({}, {})
        for owners, where, vectors in parts:
            used, ends = vectors.any(axis=1), (where.start, where.stop)
            is_long = np.isin(owners, long) & used
            short, rows = used & ~is_long, np.flatnonzero(is_long)
            met, codes = np.unique(owners[rows], return_inverse=True)
            matrices = np.empty((len(met), vectors.shape[1], vectors.shape[1]))
            for units, positions in by_size(codes):
                own = vectors[rows[positions]]
                matrices[units] = own.swapaxes(1, 2) @ own
            piece = owners[short], vectors if short.all() else vectors[short]
            pile += Pile({ends: _Matrices(((met, matrices),))}, {ends: [piece]})
        return pile

    def __add__(self, other: Pile) -> Pile:
        return Pile(add(self.matrices, other.matrices), add(self.vectors, other.vectors))

    def spectra(self, root: Array) -> Iterator[Spectra]:
        """Those of root'·(Σ f·f')·root. Each equation has its own, unless constraints tie it to another."""
        equations = sorted(self.vectors)
        tied = np.max(sum(root[slice(*ends)].any(axis=0) for ends in equations), initial=0) > 1
        for together in [equations] if tied else [[ends] for ends in equations]:
            yield from self._of_equations(together, root)

    def _of_equations(self, equations: list[tuple[int, int]], whole_root: Array) -> Iterator[Spectra]:
        used = np.flatnonzero(np.any([whole_root[slice(*ends)].any(axis=0) for ends in equations], axis=0))
        roots = {ends: whole_root[slice(*ends), used] for ends in equations}
        stacks = {ends: self.matrices[ends].merged() for ends in equations}
        pieces = [(owners, product(roots[ends].T, own.T).T) for ends in equations for owners, own in self.vectors[ends]]
        owners, factors = map(np.concatenate, zip(*pieces, strict=True))
        del pieces

        def positive(units: Integers, values: Array, vectors: Array) -> Spectra:
            real = values > _NOTHING
            placed = vectors[real]
            if len(used) < whole_root.shape[1]:
                placed = np.zeros((len(placed), whole_root.shape[1]))
                placed[:, used] = vectors[real]
            return Spectra(np.repeat(units, real.sum(axis=1)), values[real], placed)

        def of_long(units: Integers) -> Spectra:
            sums = np.zeros((len(units), len(used), len(used)))
            for ends, (met, matrices) in stacks.items():
                _, here, there = np.intersect1d(units, met, assume_unique=True, return_indices=True)
                sums[here] += roots[ends].T @ matrices[there] @ roots[ends]
            values, vectors = np.linalg.eigh(sums)
            return positive(units, values, vectors.swapaxes(1, 2))

        def of_short(units: Integers, rows: Integers) -> Spectra:
            own = factors[rows]
            values, mixes = np.linalg.eigh(own @ own.swapaxes(1, 2))
            return positive(
                units, values, (mixes / np.sqrt(np.maximum(values, _NOTHING))[:, None]).swapaxes(1, 2) @ own
            )

        def batches(units: int, numbers: int) -> list[slice]:
            step = _NUMBERS_AT_ONCE // max(numbers, 1) + 1
            return [slice(start, start + step) for start in range(0, units, step)]

        long = np.unique(np.concatenate([met for met, _ in stacks.values()]))
        tasks = [partial(of_long, long[some]) for some in batches(len(long), len(used) ** 2)]
        for units, rows in by_size(owners):
            tasks += [
                partial(of_short, units[some], rows[some]) for some in batches(len(units), rows.shape[1] * len(used))
            ]
        return workers.in_order(
            lambda task: task(),
            tasks,
            "Leverage",
            parallel=factors.size + len(long) * len(used) ** 2 > _NUMBERS_AT_ONCE,
        )
