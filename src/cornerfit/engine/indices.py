"""The adapter between parameters and indices.

A model gives each row's derivatives by index. This module multiplies them by the designs and weights, and sums.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.layout import Group, Layout
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet, Pair, pair


class Indices(Mapping[str, Jet]):
    """The indices of a block's rows at `theta`, as jets of the given order. Each is computed when first used."""

    def __init__(self, layout: Layout, theta: Array, block: Block, order: int = 0) -> None:
        self.layout, self.theta, self.block, self.order = layout, theta, block, order
        self._known: dict[str, Jet] = {}

    def __getitem__(self, name: str) -> Jet:
        if name not in self._known:
            terms = [self._term(group) for group in self.layout if group.index == name]
            if not terms:
                raise KeyError(name)
            if f"{name}.offset" in self.block.columns:
                terms.append(self.block.columns[f"{name}.offset"])
            self._known[name] = Jet.variable(name, sum(terms[1:], terms[0]), self.order)
        return self._known[name]

    def _term(self, group: Group) -> Value:
        coefficients = self.theta[self.layout[group.name]]
        return coefficients[0] if group.design is None else coefficients @ self.block.designs[group.design]

    def __contains__(self, name: object) -> bool:
        return any(group.index == name for group in self.layout)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(group.index for group in self.layout))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _per_row(values: Value, block: Block) -> Array:
    return values if np.shape(values) == (block.size,) else np.full(block.size, values)


def _total(group: Group, block: Block, weighted: Array) -> Value:
    return weighted.sum() if group.design is None else block.designs[group.design].dot(weighted)


def gradient(layout: Layout, block: Block, first: Mapping[str, Value]) -> Array:
    """The weighted sum of the rows' gradients."""
    total = np.zeros(layout.size)
    for group in layout:
        if group.index in first:
            total[layout[group.name]] = _total(group, block, _per_row(block.weighted(first[group.index]), block))
    return total


def row_gradients(layout: Layout, block: Block, first: Mapping[str, Value]) -> Array:
    """Each row's gradient, unweighted: (parameters × rows)."""
    rows = np.empty((layout.size, block.size))
    for group in layout:
        out = rows[layout[group.name]]
        if group.index not in first:
            out[:] = 0.0
        elif group.design is None:
            out[:] = first[group.index]
        else:
            np.multiply(block.designs[group.design], first[group.index], out=out)
    return rows


def curvature(layout: Layout, block: Block, second: Mapping[Pair, Value]) -> Array:
    """The weighted sum of the rows' matrices of second derivatives."""
    total, groups = np.zeros((layout.size, layout.size)), list(layout)
    for position, one in enumerate(groups):
        for other in groups[position:]:
            if (terms := second.get(pair(one.index, other.index))) is not None:
                a, b = sorted((one, other), key=lambda group: (group.design is not None, group.size))
                cross = _cross(a, b, block, _per_row(block.weighted(terms), block))
                total[layout[a.name], layout[b.name]] = cross
                total[layout[b.name], layout[a.name]] = cross.T
    return total


def _cross(narrow: Group, wide: Group, block: Block, weighted: Array) -> Array:
    if narrow.design is None or wide.design is None:
        return np.reshape(_total(wide, block, weighted), (1, -1))
    a, b = block.designs[narrow.design], block.designs[wide.design]
    if a is b:  # weights of one sign allow the symmetric product, at half the cost
        if weighted.max() <= 0:
            return -blocks.gram([a], -weighted)
        if weighted.min() >= 0:
            return blocks.gram([a], weighted)
    return np.dot(a * weighted, b.T)


def totals(layout: Layout, block: Block, rows: Jet) -> tuple[float, Array, Array]:
    """A block's value, gradient and information, from its rows' log-likelihoods."""
    assert rows.second is not None
    return block.total(rows.value), gradient(layout, block, rows.first), -curvature(layout, block, rows.second)
