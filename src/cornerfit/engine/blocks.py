"""A block: some rows, as float64 arrays.

Sums over rows use `np.dot`, not `@`, which keeps the GIL whenever its result is small and so would stall the threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine.outcomes import MAIN, Outcome
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.codes import rows_by_code
from cornerfit.numerics.sparsity import parted

# What a row shows of an outcome. The sign of the first three says on which side of y the latent outcome lies.
LEFT, INSIDE, RIGHT, BRACKETED, UNSEEN = -1, 0, 1, 2, -2
_GRAM_ROWS, _GRAM_VALUES = 8_192, 500_000  # beyond both, weighted rows are taken in halves, to stay in the cache
_WIDE = 100  # columns, from which half of a product costs more than picking rows
Columns = dict[str, Value]
PARTIAL_LIMITS = "partial limits"  # a column that is present if the limits of uncensored rows are not known


class Block(NamedTuple):
    """Rows of one `kind`, so that kernels need no masks. In a panel, whole entities of any kind of row.

    With several outcomes, the kind is the rows' pattern over them (`outcomes.pattern_of`).
    `designs` has one (columns × rows) matrix for each equation. `columns` has the rest by role, each an array or one
    number for all rows: `y`, `left`, `right`, `weight`, `<index>.offset`, and the integer keys `cluster`, `cluster2`,
    `stratum` and `entity`.
    """

    size: int
    kind: int
    designs: dict[str, Array]
    columns: Columns

    @property
    def weight(self) -> Array | None:
        return self.columns.get("weight")

    @property
    def total_weight(self) -> float:
        return float(self.size if self.weight is None else self.weight.sum())

    def weighted(self, values: Value) -> Value:
        return values if self.weight is None else values * self.weight

    def total(self, values: Value) -> float:
        """The weighted sum over rows."""
        if np.ndim(values) == 0:
            return float(values) * self.total_weight
        return float(values.sum() if self.weight is None else values @ self.weight)

    def net(self, role: str = "y", index: str = MAIN.location) -> Array:
        """A column less the offset of an index."""
        offset = self.columns.get(f"{index}.offset")
        values: Array = self.columns[role]
        return values if offset is None else values - offset

    def without_offset(self, outcome: Outcome = MAIN) -> Block:
        """With the offset taken off y and its bounds: in the index, one of 1e9 would round anew at each step."""
        if outcome.offset not in self.columns:
            return self
        roles = map(outcome.role, ("y", "left", "right", "low", "high"))
        net = {role: self.net(role, outcome.location) for role in roles if role in self.columns}
        return self.assign(**net, **{outcome.offset: 0.0})

    def shifted(self, index: str, by: Value) -> Block:
        """With more in the offset of an index."""
        return self.assign(**{f"{index}.offset": self.columns.get(f"{index}.offset", 0.0) + by})

    def assign(self, **columns: Value) -> Block:
        return Block(self.size, self.kind, self.designs, self.columns | columns)

    def with_designs(self, **designs: Array) -> Block:
        return Block(self.size, self.kind, self.designs | designs, self.columns)

    def take(self, rows: Integers) -> Block:
        designs = {name: design.take(rows, axis=1) for name, design in self.designs.items()}
        return Block(len(rows), self.kind, designs, take_columns(self.columns, rows))

    def slices(self, rows: int) -> Iterator[Block]:
        """Views of at most so many rows each. Equations that share a design still do."""
        for start in range(0, self.size, rows):
            where = slice(start, start + rows)
            views = {id(design): design[:, where] for design in self.designs.values()}
            designs = {name: views[id(design)] for name, design in self.designs.items()}
            yield Block(min(rows, self.size - start), self.kind, designs, take_columns(self.columns, where))

    def split(self, kinds: Integers | None) -> list[Block]:
        return [self.take(rows)._replace(kind=kind) for kind, rows in rows_by_kind(kinds, self.size)]


def take_columns(columns: Columns, rows: Any) -> Columns:
    return {role: values[rows] if isinstance(values, np.ndarray) else values for role, values in columns.items()}


def rows_by_kind(kinds: Integers | None, size: int) -> Iterator[tuple[int, Integers]]:
    return iter([(INSIDE, np.arange(size))]) if kinds is None else rows_by_code(kinds)


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks in one, which takes the first's kind."""
    first = blocks[0]
    designs = {name: np.concatenate([block.designs[name] for block in blocks], axis=1) for name in first.designs}
    columns = {
        role: np.concatenate([block.columns[role] for block in blocks]) if isinstance(values, np.ndarray) else values
        for role, values in first.columns.items()
    }
    return Block(sum(block.size for block in blocks), first.kind, designs, columns)


def gram(parts: Sequence[Array], weight: Value | None = None) -> Array:
    """Σ weight·r·r' for weights ≥ 0, where r stacks a row's entries in the given matrices and vectors."""
    matrices = [part if part.ndim == 2 else part[None] for part in parts]
    if (thin := parted(matrices)) is not None:
        return thin.gram(1.0 if weight is None else weight)
    if weight is None:
        products = [[np.dot(a, b.T) for b in matrices[: i + 1]] for i, a in enumerate(matrices)]
        for i, row in enumerate(products):
            row += [below[i].T for below in products[i + 1 :]]
        return np.concatenate([np.concatenate(row, axis=1) for row in products])
    width, size = sum(map(len, matrices)), matrices[0].shape[1]
    if size > _GRAM_ROWS and size * width > _GRAM_VALUES:
        weights, halves = np.broadcast_to(weight, size), (slice(size // 2), slice(size // 2, None))
        return np.add(*(gram([matrix[:, half] for matrix in matrices], weights[half]) for half in halves))
    root, stacked, start = np.sqrt(weight), np.empty((width, size)), 0
    for matrix in matrices:
        np.multiply(matrix, root, out=stacked[start : start + len(matrix)])
        start += len(matrix)
    return np.dot(stacked, stacked.T)


def cross(a: Array, b: Array, weighted: Array) -> Array:
    """Σ weighted·a·b' over the rows, for weights of any sign."""
    if a is b:  # weights of one sign allow the symmetric product, at half the cost
        if weighted.max() <= 0:
            return -gram([a], -weighted)
        if weighted.min() >= 0:
            return gram([a], weighted)
        if len(a) >= _WIDE:  # the rows of the rarer sign are taken apart
            sign = 1.0 if np.count_nonzero(weighted < 0) < len(weighted) / 2 else -1.0
            signed, rare = sign * weighted, np.flatnonzero(sign * weighted < 0)
            usual = gram([a], np.maximum(signed, 0.0))
            return sign * (usual - gram([a.take(rare, axis=1)], -signed[rare]))
    elif (thin := parted([a])) is not None and (other := parted([b])) is not None:
        return thin.cross(other, weighted)
    return np.dot(a * weighted, b.T)
