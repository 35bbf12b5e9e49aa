"""The sparse curvature of crossed effects, and its factor.

The level with the most effects has a block for each group, so it is eliminated first at little cost, and only what is
left of the other levels is dense. That is done in slabs of whole groups, which stay in the cache and share the threads.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy
from scipy import linalg
from scipy.linalg import lapack

from cornerfit.engine.blocks import UNSEEN, Block, join
from cornerfit.engine.passes import workers
from cornerfit.families.multilevel.integration.integrand import KIND, Groups, Plan, bounds_of, coded
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.codes import rows_by_piece

T = TypeVar("T")
MOST_DENSE = 5_000  # effects outside the largest level
_FEW_GROUPS = 50  # with more, a common shift costs little, and freeing it inflates the variances of rare outcomes
_SLAB_ROWS = 32_000
_DENSE_CELLS = 250_000


def in_threads(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    return list(workers.in_order(lambda own: function(*own), list(zip(*arguments, strict=True))))


def _slab_rows(plan: Plan, blocks: Sequence[Block]) -> tuple[list[Integers], Integers, int]:
    """Each slab's rows, counted through all blocks; each row's places among the dense effects; and their number."""
    *outer, last = (coded(np.concatenate([block.columns[role] for block in blocks])) for role in plan.keys)
    size, places, dense = len(last), list[Integers](), 0
    for level, codes in enumerate(outer):
        width = plan.levels.count(level)
        places += [dense + codes * width + i for i in range(width)]
        dense += (int(codes.max()) + 1) * width
    dense = max(dense, 1)  # with one level, an effect that no row has keeps the shapes
    # Each slab makes a dense matrix, which must not outweigh its rows.
    count, bounds = -(-size // max(_SLAB_ROWS, dense**2 // 4)), bounds_of(last, 0)
    ends = np.unique(bounds[np.searchsorted(bounds, np.arange(count + 1) * size // count)])
    rows: list[Integers] = [np.sort(own) for own in np.split(np.argsort(last, kind="stable"), ends[1:-1])]
    return rows, np.array(places, np.int32).reshape(-1, size), dense


def _rows_of(blocks: Sequence[Block], rows: Integers) -> Block:
    """Some rising rows of the blocks, counted through them all. Joining those first would take a copy of the data."""
    within = zip(blocks, rows_by_piece([block.size for block in blocks], rows), strict=True)
    parts = [block if len(own) == block.size else block.take(own) for block, own in within if len(own)]
    return parts[0] if len(parts) == 1 else join(parts)


def in_slabs(plan: Plan, blocks: list[Block]) -> Iterator[Block]:
    """The same rows in blocks that a `Pattern` takes without a copy. To spare memory, this empties the list."""
    sizes = [block.size for block in blocks]
    places = [rows_by_piece(sizes, rows) for rows in _slab_rows(plan, blocks)[0]]
    pieces: list[list[Block]] = [[] for _ in places]
    while blocks:
        block = blocks.pop(0)
        for own, rows in zip(pieces, (left.pop(0) for left in places), strict=True):
            own += [block.take(rows)] if len(rows) else []
    while pieces:
        own = pieces.pop(0)
        yield own[0] if len(own) == 1 else join(own)


class Slab:
    """Some `rows` with whole groups of the last level. Their vector of effects has those groups' first, and then the
    `dense` effects of all other levels, among which each row has the places `others`."""

    def __init__(self, plan: Plan, blocks: Sequence[Block], rows: Integers, others: Integers, dense: int) -> None:
        self.dense, self.groups = dense, Groups(plan, _rows_of(blocks, rows))
        self.rows = rows.astype(np.min_scalar_type(rows[-1]))
        self.rest, self.wide = np.split(np.arange(len(plan.levels)), [len(others)])
        self.groups.codes = [codes.astype(np.int32) for codes in self.groups.codes]
        self.codes, self.count = self.groups.codes[-1], self.groups.counts[-1]
        self.split = self.count * len(self.wide)
        self.size = self.split + dense
        own, others = self.codes * len(self.wide) + np.arange(len(self.wide))[:, None], others[:, rows]
        self.places = np.vstack([others + self.split, own]).astype(np.int32)
        # The cells of the border, which joins the slab's own effects to the dense ones.
        cells, cell = np.unique(own[:, None] * np.intp(dense) + others, return_inverse=True)
        self.cell = cell.reshape(len(self.wide), len(self.rest), len(rows)).astype(np.int32)
        self.bounds = np.searchsorted(cells, np.arange(self.split + 1) * dense).astype(np.int32)
        self.columns = (cells % dense).astype(np.int32)

    @property
    def others(self) -> Integers:
        return np.subtract(self.places[: len(self.rest)], self.split, dtype=np.intp)

    def border(self, cells: Array) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((cells, self.columns, self.bounds), shape=(self.split, self.dense))

    def total(self, values: Array) -> Array:
        """From (dimensions × rows) to the vector of effects."""
        return np.asarray(np.bincount(self.places.ravel(), values.ravel(), self.size), float)

    def by_group(self, values: Array) -> Array:
        """From (a × b × rows) to (the last level's groups × a × b)."""
        return np.array([[np.bincount(self.codes, x, self.count) for x in row] for row in values]).transpose(2, 0, 1)


class Pattern:
    """The vector of all effects has each slab's own in turn, and then the dense ones."""

    def __init__(self, plan: Plan, blocks: Sequence[Block]) -> None:
        rows, others, dense = _slab_rows(plan, blocks)
        self.rows, self.dense = others.shape[1], dense
        self.slabs = in_threads(lambda own: Slab(plan, blocks, own, others, dense), rows)
        self.starts = np.cumsum([0, *(slab.split for slab in self.slabs)])
        self.size = int(self.starts[-1]) + dense
        self.shifts = self._shifts(len(plan.levels))

    def _shifts(self, dimensions: int) -> Array:
        """For each effect of a factor with few groups, the direction in which it is the same in all that were seen."""
        used = np.zeros((dimensions, self.size), bool)
        for slab, places in zip(self.slabs, self.divided(np.arange(self.size, dtype=float)), strict=True):
            seen = np.broadcast_to(slab.groups.block.columns[KIND] != UNSEEN, len(slab.rows))
            np.put_along_axis(used, places[slab.places[:, seen]].astype(np.intp), True, axis=1)
        groups = used.sum(axis=1)
        return used[(groups > 0) & (groups <= min(_FEW_GROUPS, groups.max() / 2))].astype(float)

    def divided(self, vector: Array) -> list[Array]:
        """Each slab's vector. Here and below, the effects are along the first axis."""
        return [np.concatenate([vector[a:b], vector[-self.dense :]]) for a, b in itertools.pairwise(self.starts)]

    def total(self, vectors: Sequence[Array]) -> Array:
        return np.concatenate([*(own[: -self.dense] for own in vectors), sum(own[-self.dense :] for own in vectors)])

    def places(self) -> Integers:
        """Those of each row's own effects, as (dimensions × rows)."""
        own = zip(self.slabs, self.divided(np.arange(self.size, dtype=float)), strict=True)
        return self.in_rows([places[slab.places] for slab, places in own]).astype(np.intp)

    def in_rows(self, values: Sequence[Array]) -> Array:
        """The slabs' arrays, which end in rows, as one in the order of the blocks."""
        found = np.empty((*values[0].shape[:-1], self.rows))
        for slab, own in zip(self.slabs, values, strict=True):
            found[..., slab.rows] = own
        return found


class Eliminated:
    """A slab's own effects, taken out of its rows' curvatures, which are (dimensions × dimensions × rows)."""

    def __init__(self, slab: Slab, curvature: Array) -> None:
        self.slab, at, dense = slab, len(slab.rest), slab.dense
        blocks = slab.by_group(curvature[at:, at:]) + np.eye(len(slab.wide))
        single = len(slab.wide) == 1
        self.inverses = 1 / blocks if single else np.linalg.inv(blocks)
        self.log_determinant = float(np.sum(np.log(blocks) if single else np.linalg.slogdet(blocks)[1]))
        sums = np.asarray(np.bincount(slab.cell.ravel(), curvature[at:, :at].ravel(), len(slab.columns)), float)
        border = slab.border(sums)
        if single:
            self.reduced = slab.border(sums * self.inverses.ravel().repeat(np.diff(slab.bounds)))
        else:
            diagonal = self.inverses, np.arange(slab.count), np.arange(slab.count + 1)
            self.reduced = scipy.sparse.bsr_array(diagonal).tocsr() @ border
        others = slab.others
        cells = (others[:, None] * dense + others).ravel()
        corner = np.bincount(cells, curvature[:at, :at].ravel(), dense**2).reshape(dense, -1)
        self.left_over = corner - (border.T @ self.reduced).toarray()

    def solve(self, values: Array) -> Array:
        """By the curvature of the slab's own effects alone."""
        by_group = values.reshape(*self.inverses.shape[:2], -1)
        return np.reshape(np.einsum("gab,gbk->gak", self.inverses, by_group), values.shape)

    def covariances(self, corner: Array, curvature: Array) -> Array:
        """The entries of the inverse that each row's own effects have, as (dimensions × dimensions × rows)."""
        slab, at, dense = self.slab, len(self.slab.rest), self.slab.dense
        border, others = np.empty(len(slab.columns)), slab.others
        cells = np.repeat(np.arange(slab.split) * dense, np.diff(slab.bounds)) + slab.columns
        for low in range(0, slab.split, step := max(_DENSE_CELLS // dense, 1)):
            high = min(low + step, slab.split)
            own = slice(slab.bounds[low], slab.bounds[high])
            border[own] = -(self.reduced[low:high] @ corner).ravel()[cells[own] - low * dense]
        mixed, cross = border.take(slab.cell), curvature[at:, :at]
        own_block = self.inverses - slab.by_group(np.einsum("arn,brn->abn", mixed, cross)) @ self.inverses
        found = np.empty((len(slab.places), *slab.places.shape))
        found[at:, at:] = own_block[slab.codes].transpose(1, 2, 0)
        found[at:, :at], found[:at, at:] = mixed, mixed.swapaxes(0, 1)
        found[:at, :at] = corner.take(others[:, None] * dense + others)
        return found


class Factor:
    """The factor of I + Σ rows' curvatures."""

    def __init__(self, pattern: Pattern, slabs: Sequence[Eliminated]) -> None:
        self.pattern, self.slabs = pattern, slabs
        corner = np.eye(pattern.dense)
        for slab in slabs:
            corner += slab.left_over
            del slab.left_over  # it may be as large as all else
        self.triangle = linalg.cholesky(corner, check_finite=False)
        own = sum(slab.log_determinant for slab in slabs)
        self.log_determinant = float(own + 2 * np.log(self.triangle.diagonal()).sum())

    def solve(self, values: Array) -> Array:
        *parts, rest = np.split(values, self.pattern.starts[1:])
        pairs = list(zip(self.slabs, parts, strict=True))
        rest = rest - sum(slab.reduced.T @ own for slab, own in pairs)
        rest = linalg.cho_solve((self.triangle, False), rest, check_finite=False)
        return np.concatenate([*(slab.solve(own) - slab.reduced @ rest for slab, own in pairs), rest])

    def inverse_form(self, of_slab: Callable[[T], Array], slabs: Sequence[T]) -> Array:
        """M' A⁻¹ M, where `of_slab` gives each slab's (effects × columns) of M, which is thus never held whole."""

        def reduce(slab: T, own: Eliminated) -> tuple[Array, Array]:
            part, rest = np.split(of_slab(slab), [own.slab.split])
            return np.dot(part.T, own.solve(part)), rest - own.reduced.T @ part

        forms, rests = zip(*in_threads(reduce, slabs, self.slabs), strict=True)
        rest = linalg.solve_triangular(self.triangle, sum(rests), trans="T", check_finite=False)
        return np.asarray(sum(forms) + rest.T @ rest)

    def corner(self) -> Array:
        """The dense part of the inverse."""
        upper = lapack.dpotri(self.triangle)[0]
        return np.ascontiguousarray(upper + np.triu(upper, 1).T)
