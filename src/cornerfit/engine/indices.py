"""The adapter between parameters and indices.

A model gives each row's derivatives by index. This module multiplies them by the designs and weights, and sums.
"""

from __future__ import annotations

import itertools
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


def per_row(values: Value, block: Block) -> Array:
    return values if getattr(values, "shape", ()) == (block.size,) else np.full(block.size, values)


def _total(group: Group, block: Block, weighted: Array) -> Value:
    return weighted.sum() if group.design is None else block.designs[group.design].dot(weighted)


def gradient(layout: Layout, block: Block, first: Mapping[str, Value]) -> Array:
    """The weighted sum of the rows' gradients."""
    total = np.zeros(layout.size)
    for group in layout:
        if group.index in first:
            total[layout[group.name]] = _total(group, block, per_row(block.weighted(first[group.index]), block))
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
    total = np.zeros((layout.size, layout.size))
    scalars = [(layout[group.name].start, group.index) for group in layout if group.design is None]
    for (j, one), (k, other) in itertools.combinations_with_replacement(scalars, 2):
        if (terms := second.get(pair(one, other))) is not None:
            total[j, k] = total[k, j] = per_row(block.weighted(terms), block).sum()
    bent = {index for both in second for index in both}  # a block may lack the designs of the others
    equations = [(layout[g.name], g.index, block.designs[g.design]) for g in layout if g.design and g.index in bent]
    equations.sort(key=lambda equation: len(equation[2]))
    for position, (own, one, design) in enumerate(equations):
        if met := {k: second[key] for k, other in scalars if (key := pair(one, other)) in second}:
            stacked = np.array([per_row(block.weighted(terms), block) for terms in met.values()])
            total[list(met), own] = cross = np.dot(stacked, design.T)
            total[own, list(met)] = cross.T
        for theirs, other, wider in equations[position:]:
            if (terms := second.get(pair(one, other))) is not None:
                total[own, theirs] = cross = blocks.cross(design, wider, per_row(block.weighted(terms), block))
                total[theirs, own] = cross.T
    return total


def totals(layout: Layout, block: Block, rows: Jet) -> tuple[float, Array, Array]:
    """A block's value, gradient and information, from its rows' log-likelihoods."""
    assert rows.second is not None
    return block.total(rows.value), gradient(layout, block, rows.first), -curvature(layout, block, rows.second)
