"""The information matrix of a model with absorbed levels: a small dense corner, and a large sparse part.

    ⎡ dense   cross' ⎤
    ⎣ cross   levels ⎦

Nothing of size levels² is formed. The levels are eliminated, which leaves the Schur complement to Newton.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from cornerfit.engine import blocks, indices, newton
from cornerfit.engine.blocks import Block
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.groups import GroupSums, sum_by_code
from cornerfit.engine.passes.parts import add
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers, Mask, Value
from cornerfit.numerics.jet import Jet, Pair, pair

_RESIDUAL = 1e-22  # squared and relative
_RIDGE = 1e-12  # three factors can share more constants than any two do
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class LevelSystem:
    """D'WD for the dummies D of all factors: its diagonal, and the entries above it, keyed by row·size + column."""

    sizes: tuple[int, ...]
    diagonal: Array
    keys: Integers
    values: Array

    @cached_property
    def _upper(self) -> Any:
        size = len(self.diagonal)
        return scipy.sparse.csr_array((self.values, np.divmod(self.keys, size)), shape=(size, size))

    @cached_property
    def _factors(self) -> list[slice]:
        """The levels of each, the largest first."""
        spans = itertools.starmap(slice, itertools.pairwise(itertools.accumulate([0, *self.sizes])))
        return sorted(spans, key=lambda span: span.stop - span.start)[::-1]

    def _linked_sets(self, own: slice, other: slice) -> Integers | None:
        """The connected set of each of a factor's levels, beside another factor; None if they share no row."""
        first, second = sorted([own, other], key=lambda span: span.start)
        shared, size = self._upper[first, second], len(self.diagonal)
        if not shared.nnz:
            return None
        shared.eliminate_zeros()
        starts = np.pad(shared.indptr, (first.start, size - first.stop), "edge")
        graph = scipy.sparse.csr_array((shared.data, shared.indices + second.start, starts), shape=(size, size))
        return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][own])

    @cached_property
    def _free(self) -> Mask:
        """The levels that get a value. Two factors share a constant in each connected set of rows, so the smaller
        holds one level of the set at zero."""
        free = self.diagonal != 0
        for position, own in enumerate(self._factors[1:], 1):
            linked = (self._linked_sets(own, larger) for larger in self._factors[:position])
            # The factors of different indices share nothing.
            if firsts := [np.unique(sets, return_index=True)[1] for sets in linked if sets is not None]:
                free[own.start + max(firsts, key=len)] = False
        return free

    @cached_property
    def _split(self) -> tuple[Array, slice, Integers, Any, Any]:
        """The inverse diagonal, the levels of the largest factor and of the rest, and the blocks that couple them."""
        inverse = np.divide(1.0, np.abs(self.diagonal), out=np.zeros_like(self.diagonal), where=self._free)
        big, rest = self._factors[0], np.flatnonzero(self._free)
        rest = rest[(rest < big.start) | (rest >= big.stop)]
        if not len(rest):
            return inverse[:, None], big, rest, None, None
        of_rest = self._upper[rest]
        within = of_rest[:, rest]
        return inverse[:, None], big, rest, self._upper[big][:, rest] + of_rest[:, big].T, within + within.T

    def __matmul__(self, levels: Array) -> Array:
        return self.diagonal * levels + self._upper @ levels + self._upper.T @ levels

    @property
    def rank(self) -> int:
        return int(self._free.sum())

    @cached_property
    def shares(self) -> Array:
        """For each level, the share of its factor's levels that the larger factors do not span."""
        factor = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return (np.bincount(factor, self._free) / np.maximum(np.bincount(factor, self.diagonal != 0), 1))[factor]

    def solve(self, right: Array) -> Array:
        """The largest factor is eliminated exactly, and the rest solved by conjugate gradients, all columns at once."""
        inverse, big, rest, across, within = self._split
        solution = right * inverse
        if across is None:
            return solution

        def reduced(x: Array) -> Array:
            return (
                (1 + _RIDGE) * np.abs(self.diagonal[rest, None]) * x
                + within @ x
                - across.T @ (inverse[big] * (across @ x))
            )

        enough = _RESIDUAL * np.einsum("ij,ij->j", right, solution)
        residual = right[rest] - across.T @ solution[big]
        x, direction, previous = np.zeros_like(residual), np.zeros_like(residual), np.ones(right.shape[1])
        for _ in range(_MOST_STEPS):
            workers.check_stop()
            eased = residual * inverse[rest]
            size = np.einsum("ij,ij->j", residual, eased)
            if not (active := size > enough).any():
                solution[rest], solution[big] = x, solution[big] - inverse[big] * (across @ x)
                return solution
            direction = np.where(active, eased + direction * size / previous, 0.0)
            image = reduced(direction)
            length = np.where(active, size / np.einsum("ij,ij->j", direction, image), 0.0)
            x, residual, previous = x + length * direction, residual - length * image, size
        raise CornerfitError("The absorbed factors are too weakly connected to solve for. Absorb fewer of them.")


class Bordered:
    """Sums over rows of the information's three parts."""

    def __init__(self, sizes: Sequence[int], parts: tuple[Array, Array, GroupSums | None]) -> None:
        self.sizes, self._parts = tuple(sizes), parts

    def __add__(self, other: Bordered | Array) -> Bordered:
        """An array adds to the dense corner."""
        return Bordered(
            self.sizes, add(self._parts, other._parts if isinstance(other, Bordered) else (other, None, None))
        )

    def __matmul__(self, vector: Array) -> Array:
        dense, levels, cross = vector[: len(self.dense)], vector[len(self.dense) :], self._parts[1][:-1]
        return np.append(self.dense @ dense + cross @ levels, dense @ cross + self.system @ levels)

    @property
    def dense(self) -> Array:
        return self._parts[0]

    @cached_property
    def system(self) -> LevelSystem:
        pairs = self._parts[2]
        keys, values = (np.empty(0, np.int64), np.empty((1, 0))) if pairs is None else pairs.totals()
        return LevelSystem(self.sizes, self._parts[1][-1], keys, values[0])

    @cached_property
    def loadings(self) -> Array:
        """levels⁻¹ · cross: how far each level gives way when a dense parameter moves."""
        return self.system.solve(np.ascontiguousarray(self._parts[1][:-1].T))

    @cached_property
    def schur(self) -> Array:
        rest = self.dense - self._parts[1][:-1] @ self.loadings
        return (rest + rest.T) / 2

    def profiled(self, gradient: Array) -> Array:
        """The gradient by the dense parameters, when the levels give way to them."""
        return gradient[: len(self.dense)] - gradient[len(self.dense) :] @ self.loadings

    def damped(self, gradient: Array, longest: float) -> Bordered:
        """With enough information that no level's own step is over `longest`. At a maximum this changes nothing."""
        dense, sums, pairs = self._parts
        least = np.abs(gradient[len(dense) :]) / longest
        return Bordered(self.sizes, (dense, np.vstack([sums[:-1], np.maximum(sums[-1], least)]), pairs))

    def ascent(self, gradient: Array) -> tuple[Array, bool]:
        levels = gradient[len(self.dense) :]
        if not np.isfinite(self.schur).all():
            return np.zeros_like(gradient), False
        step, concave = newton.ascent(self.schur, self.profiled(gradient))
        rest = self.system.solve(levels[:, None])[:, 0] - self.loadings @ step
        return np.append(step, rest), concave and bool(self.system.diagonal.min() >= 0)


def dense_part(layout: Layout) -> Layout:
    """The groups that are not absorbed. They come first."""
    return Layout(group for group in layout if not group.absorbed)


def level_codes(layout: Layout, block: Block) -> list[Integers]:
    """Each row's level in each factor, numbered through all factors."""
    designs: Any = block.designs
    start = dense_part(layout).size
    return [designs[group.design].codes + (layout[group.name].start - start) for group in layout if group.absorbed]


def indexed_codes(layout: Layout, block: Block) -> list[tuple[str, Integers]]:
    """`level_codes`, each with the index that its factor feeds."""
    return list(zip((group.index for group in layout if group.absorbed), level_codes(layout, block), strict=True))


def bordered(layout: Layout, block: Block, information: Mapping[Pair, Value]) -> Bordered:
    """Indices that both have levels must have no information in common, as a hurdle's two have none."""
    dense, coded = dense_part(layout), indexed_codes(layout, block)
    count = layout.size - dense.size
    sums = []
    for index in dict.fromkeys(index for index, _ in coded):
        codes = [code for own, code in coded if own == index]
        lines = [
            (
                np.ones(block.size) if group.design is None else block.designs[group.design],
                block.weighted(information.get(pair(group.index, index), 0.0)),
            )
            for group in dense
        ]
        sums.append(_level_sums(codes, count, lines, block.weighted(information.get((index, index), 0.0))))
    parts = (indices.curvature(dense, block, information), *functools.reduce(add, sums))
    return Bordered([group.size for group in layout if group.absorbed], parts)


def gram(parts: Sequence[Array], factors: Sequence[Any], weight: Value | None) -> Array | Bordered:
    """As `blocks.gram`, with the dummies of any factors after the parts."""
    dense = blocks.gram(parts, weight)
    if not factors:
        return dense
    sizes, weight = [len(factor) for factor in factors], 1.0 if weight is None else weight
    codes = [factor.codes + start for factor, start in zip(factors, itertools.accumulate([0, *sizes]), strict=False)]
    return Bordered(sizes, (dense, *_level_sums(codes, sum(sizes), [(part, weight) for part in parts], weight)))


def sum_by_level(codes: Sequence[Integers], count: int, lines: Sequence[tuple[Array, Value]]) -> Array:
    """The sums of some lines, each with its factor. Levels can outnumber a block's rows, so each is written once."""
    lines = [(np.atleast_2d(line), by) for line, by in lines]
    ends = list(itertools.accumulate(len(line) for line, _ in lines))
    sums = np.zeros((ends[-1], count))
    for code in filter(len, codes):
        low, high = code.min(), code.max() + 1
        for (line, by), end in zip(lines, ends, strict=True):
            sum_by_code(code - low, line, high - low, by, out=sums[end - len(line) : end, low:high])
    return sums


def _level_sums(
    codes: Sequence[Integers], count: int, lines: Sequence[tuple[Array, Value]], weight: Value
) -> tuple[Array, GroupSums | None]:
    """Each level's sums of some lines, each with its factor, and then of the weight; and what pairs of levels share."""
    weight = np.broadcast_to(weight, (1, len(codes[0])))
    pairs = (GroupSums.of(a * count + b, weight) for a, b in itertools.combinations(codes, 2))
    return sum_by_level(codes, count, [*lines, (weight, 1.0)]), functools.reduce(add, pairs, None)


def totals(layout: Layout, block: Block, rows: Jet) -> tuple[float, Array, Any]:
    """As `indices.totals`, for a layout with or without absorbed levels."""
    if not any(group.absorbed for group in layout):
        return indices.totals(layout, block, rows)
    information = {key: -value for key, value in (rows.second or {}).items()}
    return block.total(rows.value), indices.gradient(layout, block, rows.first), bordered(layout, block, information)
