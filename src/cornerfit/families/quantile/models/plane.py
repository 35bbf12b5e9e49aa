"""A fitted censored quantile: where it puts each row, and the rows' scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Scores
from cornerfit.families.quantile.models.canonical import Coordinates, outcomes
from cornerfit.numerics import Array, Mask


class _Placed(NamedTuple):
    """A block's rows under a fit. `below` and `above` are the distances from the index to the limits."""

    residual: Array
    below: Array
    above: Array
    inside: Mask


@dataclass(frozen=True)
class Plane:
    """A fit in canonical coordinates, without the rows."""

    coordinates: Coordinates
    theta: Array
    tolerance: float

    def place(self, block: Block) -> _Placed:
        index = np.dot(self.coordinates.matrix @ self.theta, self.coordinates.centred(block))
        y, left, right = outcomes(block, self.coordinates.level)
        residual, below, above = y - np.clip(index, left, right), index - left, right - index
        residual[np.abs(residual) <= self.tolerance] = 0.0
        return _Placed(residual, below, above, np.minimum(below, above) > self.tolerance)

    def design(self, block: Block, rows: Mask | None = None) -> Array:
        chosen = (
            block if rows is None else block.with_designs(location=block.designs["location"].compress(rows, axis=1))
        )
        return np.dot(self.coordinates.matrix.T, self.coordinates.centred(chosen))

    def inside(self, data: Dataset) -> Dataset:
        """The rows that are fitted between the limits, which alone inform the estimate."""
        return data.expand(lambda block: [block.take(np.flatnonzero(self.place(block).inside))])

    def balance(self, data: Dataset, p: float) -> Array:
        """The coefficients that give each exactly fitted row the sign with which all scores add up to zero."""

        def sums(block: Block) -> tuple[Array, Array]:
            placed, weight = self.place(block), block.weighted(np.ones(block.size))
            exact = placed.inside & (placed.residual == 0)
            signs = weight * (p - (placed.residual < 0)) * (placed.inside & ~exact)
            return blocks.gram([self.design(block, exact)], weight[exact]), self.design(block) @ signs

        gram, total = data.sum(sums)
        return np.asarray(-np.linalg.lstsq(gram, total, rcond=1e-12)[0])

    def scores(self, block: Block, p: float, balance: Array) -> Scores:
        """A row that is fitted exactly could have fallen on either side, so it keeps the variance of the others. It
        has more if it must balance them, as when it is a small category's only row in the tail."""
        placed, design = self.place(block), self.design(block)
        signs, exact = p - (placed.residual < 0), np.flatnonzero(placed.residual == 0)
        needed, undecided = np.clip(balance @ design[:, exact], p - 1, p), np.sqrt(p * (1 - p))
        signs[exact] = np.where(np.abs(needed) > undecided, needed, undecided)
        design *= signs * placed.inside
        return Scores(design)
