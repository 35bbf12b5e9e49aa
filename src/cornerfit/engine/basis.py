"""The coordinates in which an equation is solved, and the way back to the user's coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cornerfit.engine.absorb.dummies import Dummies, index_of
from cornerfit.engine.blocks import Block
from cornerfit.numerics import Array, Integers

NOISE = 1e-9  # a combination of columns this small beside its own terms is zero


class Relations(NamedTuple):
    """What an equation's rows leave unidentified: one combination of its columns for each that was left out.

    That column is the combination's last. A row of design is identified if it keeps the relations that the rows keep.
    """

    zero: Array  # combinations that are 0 in every row
    constant: Array  # those that are only constant, within entities or absorbed levels


@dataclass(frozen=True)
class Separation:
    """Directions along which the likelihood rises for ever, so that some rows are predicted with certainty."""

    directions: Array  # directions × columns; the first that moves a row decides
    reach: float  # an index this far out stands for an infinite one
    rows: float
    columns: tuple[int, ...]  # those that lose their coefficient
    drops_rows: bool  # otherwise the rows stay for the other equations, with `reach` as their offset
    zero: Array | None = None  # combinations of columns that are 0 in the certain rows too
    ways: tuple[int, ...] = (-1, 1)  # the sides on which rows were certain

    def sides(self, design: Array | Dummies) -> Array:
        """Negative or positive where the index is certain to be infinite, and 0 elsewhere."""
        if isinstance(design, Dummies):
            return self.directions[0] @ design
        sides = np.zeros(design.shape[1])
        for direction in self.directions[::-1]:
            used = np.flatnonzero(direction)
            moved = direction[used] @ design[used]
            certain = np.abs(moved) > NOISE * (np.abs(direction[used]) @ np.abs(design[used]))
            sides = np.where(certain, np.sign(moved), sides)
        return sides


@dataclass(frozen=True)
class Basis:
    """β[kept] = origin + matrix·θ. `matrix` and `origin` are None when the columns serve as they are."""

    width: int
    kept: Integers
    matrix: Array | None = None
    origin: Array | None = None
    separation: Separation | None = None
    constant: tuple[int, ...] = ()  # columns left out because they do not vary within entities
    relations: Relations | None = None

    @property
    def trivial(self) -> bool:
        return len(self.kept) == self.width and self.matrix is None and self.origin is None and self.separation is None

    @property
    def collinear(self) -> list[int]:
        separating = self.separation.columns if self.separation else ()
        return sorted(set(range(self.width)) - set(self.kept.tolist()) - {*separating, *self.constant})

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.kept) if self.matrix is None else self.matrix.shape[1]

    def with_all_rows(self) -> Basis:
        """Rows that are predicted with certainty stay, for the other equations."""
        return replace(self, separation=self.separation and replace(self.separation, drops_rows=False))

    def lift(self, moves: Array) -> Array:
        """Changes in θ (a vector, or one in each column) as changes in β, with zeros for the columns left out."""
        full = np.zeros((self.width, *moves.shape[1:]))
        full[self.kept] = moves if self.matrix is None else self.matrix @ moves
        return full

    def jacobian(self) -> Array:
        """∂β/∂θ."""
        return self.lift(np.eye(self.size))

    def coefficients(self, theta: Array) -> Array:
        full = self.lift(theta)
        if self.origin is not None:
            full[self.kept] += self.origin
        return full

    def coordinates(self, coefficients: Array) -> Array:
        moved = coefficients[self.kept] - (0.0 if self.origin is None else self.origin)
        return moved if self.matrix is None else np.linalg.solve(self.matrix, moved).astype(float)

    def apply(self, block: Block, equation: str) -> list[Block]:
        """The block in these coordinates; nothing if none of its rows is left."""
        if self.separation is not None:
            sides = self.separation.sides(block.designs[equation])
            if self.separation.drops_rows:
                block = block.take(np.flatnonzero(sides == 0)) if sides.any() else block
            else:
                block = block.shifted(index_of(equation), self.separation.reach * sides)
        design = block.designs[equation]
        if len(self.kept) < self.width:
            design = design[self.kept]
        if self.origin is not None:
            block = block.shifted(index_of(equation), self.origin @ design)
        if self.matrix is not None:
            design = self.matrix.T @ design
        return [block.with_designs(**{equation: design})] if block.size else []
