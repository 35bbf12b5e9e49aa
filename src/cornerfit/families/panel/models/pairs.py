"""Sums over all pairs of an entity's rows, a bounded number of pairs at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.estimate import Scores
from cornerfit.engine.runs import Runs
from cornerfit.numerics import Array, Integers, Value

_PAIRS_AT_ONCE = 50_000


class Pairs(NamedTuple):
    """Some pairs, turned so that `gap`, the residual of row `high` less that of row `low`, is not negative.

    Trimming stops the gap from counting beyond `above`, the height of the high row over its left limit, or beyond
    `below`, the depth of the low row under its right limit.
    """

    high: Integers
    low: Integers
    gap: Array
    above: Value
    below: Value
    weight: Value


Loss = Callable[[Pairs], tuple[Array, Array, Array]]  # each pair's loss, with its two derivatives by the gap


class Paired:
    """The pairs of a block at some coefficients."""

    def __init__(self, block: Block, coefficients: Array) -> None:
        self.block, self.runs = block, Runs.of(block)
        # Differences are all that matters, and without the entities' levels no digits cancel in the sums.
        self.design = self.runs.from_first(block.designs["location"])
        self.residual = self.runs.from_first(block.net()) - coefficients @ self.design
        columns = block.columns
        self.above = columns["y"] - columns["left"] if "left" in columns else None
        self.below = columns["right"] - columns["y"] if "right" in columns else None
        self._leverage: Array | None = None

    def _pieces(self) -> Iterator[tuple[slice, Integers, Integers, Pairs]]:
        """A stretch of rows, the later partners of each as the rows of a sparse matrix, and those pairs."""
        rows = np.arange(self.block.size)
        partners = self.runs.spread(self.runs.starts + self.runs.sizes) - rows - 1
        bounds = np.append(0, np.cumsum(partners))
        cuts = np.flatnonzero(np.diff(bounds[:-1] // _PAIRS_AT_ONCE)) + 1
        for start, stop in itertools.pairwise([0, *cuts, len(rows)]):
            pointers = bounds[start : stop + 1] - bounds[start]
            first = np.repeat(rows[start:stop], partners[start:stop])
            second = np.arange(len(first)) + np.repeat(rows[start:stop] + 1 - pointers[:-1], partners[start:stop])
            difference = self.residual[first] - self.residual[second]
            swap = (second - first) * (difference < 0)
            high, low = first + swap, second - swap
            above = np.inf if self.above is None else self.above[high]
            below = np.inf if self.below is None else self.below[low]
            weight = 1.0 if self.block.weight is None else self.block.weight[first]
            yield slice(start, stop), pointers, second, Pairs(high, low, np.abs(difference), above, below, weight)

    def __iter__(self) -> Iterator[Pairs]:
        return (pairs for *_, pairs in self._pieces())

    def by_row(self, pairs: Pairs, values: Array, sign: float = -1.0) -> Array:
        """For each row, `values` summed over the pairs in which it is high, and `sign` times those where it is low."""
        size = self.block.size
        return np.bincount(pairs.high, values, size) + sign * np.bincount(pairs.low, values, size)

    def leverage(self, root: Array) -> Array:
        """Each row's distance from its entity's mean in the metric root'·root, which must be the same in all calls."""
        if self._leverage is None:
            centred = self.design - self.runs.spread(self.runs.sum(self.design) / self.runs.sizes)
            self._leverage = np.linalg.norm(root @ centred, axis=0)
        return self._leverage

    @cached_property
    def _rows(self) -> Array:
        return np.ascontiguousarray(self.design.T)

    def totals(self, loss: Loss) -> tuple[float, Array, Array]:
        """Minus the loss, with its gradient and information. Σ c·Δx·Δx' is formed from rows, without any Δx."""
        value, (row_score, degree) = 0.0, np.zeros((2, self.block.size))
        cross = np.zeros((len(self.design), len(self.design)))
        for rows, pointers, partners, pairs in self._pieces():
            losses, slope, curvature = (terms * pairs.weight for terms in loss(pairs))
            value += losses.sum()
            row_score += self.by_row(pairs, slope)
            degree += self.by_row(pairs, curvature, 1.0)
            linked = sparse.csr_array((curvature, partners, pointers), shape=(len(pointers) - 1, self.block.size))
            cross += np.dot(self._rows[rows].T, linked @ self._rows)
        own = blocks.cross(self.design, self.design, degree)
        return -value, np.dot(self.design, row_score), own - cross - cross.T

    def scores(self, loss: Loss) -> Scores:
        row_score = sum(self.by_row(pairs, loss(pairs)[1]) for pairs in self)
        return Scores(self.runs.sum(self.design * row_score), self.runs.starts)
