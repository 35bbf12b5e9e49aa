"""A design of 0/1 columns, one for each level of a category, held as each row's level."""

from __future__ import annotations

from typing import Any

import numpy as np

from cornerfit.numerics import Array, Integers

PREFIX = "absorb."  # of the roles that hold such designs


class Dummies:
    """It does what the engine asks of a (levels × rows) matrix, without being one."""

    __array_ufunc__ = None  # coefficients @ dummies must reach __rmatmul__

    def __init__(self, codes: Integers, levels: int) -> None:
        self.codes, self.levels = codes, levels

    def __len__(self) -> int:
        return self.levels

    def __rmatmul__(self, coefficients: Array) -> Array:
        return coefficients.take(self.codes, axis=-1)

    def dot(self, values: Array) -> Any:
        return np.bincount(self.codes, values, self.levels)

    def take(self, rows: Integers, axis: int = 1) -> Dummies:
        return Dummies(self.codes[rows], self.levels)

    def __getitem__(self, kept: Integers) -> Dummies:
        """Only these levels, which must cover the rows."""
        renumbered = np.zeros(self.levels, np.intp)
        renumbered[kept] = np.arange(len(kept))
        return Dummies(renumbered[self.codes], len(kept))
