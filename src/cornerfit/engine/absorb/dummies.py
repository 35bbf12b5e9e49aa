"""A design of 0/1 columns, one for each level of a category, held as each row's level."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from cornerfit.engine.outcomes import MAIN
from cornerfit.numerics import Array, Integers

_ROLE = re.compile(r"(?:(\w+?)\.)??absorb\.(.*)", re.DOTALL)


def role(name: str, index: str = MAIN.location) -> str:
    """The role of the design that holds a column's levels for one index."""
    return f"absorb.{name}" if index == MAIN.location else f"{index}.absorb.{name}"


def is_absorbed(design: str) -> bool:
    return _ROLE.match(design) is not None


def index_of(design: str) -> str:
    """The equation that a design's role belongs to."""
    found = _ROLE.match(design)
    return design if found is None else found[1] or MAIN.location


def column_of(design: str) -> str:
    """The column whose levels a design holds."""
    return design.partition("absorb.")[2]


def moved(design: str, index: str) -> str:
    """The role of the same levels in another index."""
    return role(column_of(design), index)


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
