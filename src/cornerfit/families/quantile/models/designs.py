"""The whitened design of the search, as (columns × rows): one array, or the data's own blocks if a copy is too dear."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.passes.parts import Parts
from cornerfit.numerics import Array, Integers, Mask


class Design(Protocol):
    @property
    def width(self) -> int: ...

    def whole(self) -> Array: ...

    def take(self, rows: Integers) -> Array: ...

    def index(self, theta: Array) -> Array: ...

    def combined(self, values: Array) -> Array:
        """Σ value·x."""

    def gram(self, chosen: Mask) -> Array: ...

    def norms(self) -> Array: ...


def _norms(design: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", design, design))


@dataclass(frozen=True)
class Held:
    values: Array

    @property
    def width(self) -> int:
        return len(self.values)

    def whole(self) -> Array:
        return self.values

    def take(self, rows: Integers) -> Array:
        return self.values.take(rows, axis=1)

    def index(self, theta: Array) -> Array:
        return np.dot(theta, self.values)

    def combined(self, values: Array) -> Array:
        return np.dot(self.values, values)

    def gram(self, chosen: Mask) -> Array:
        return blocks.gram([self.values.compress(chosen, axis=1)])

    def norms(self) -> Array:
        return _norms(self.values)


@dataclass(frozen=True)
class InBlocks:
    """Row i is `matrix`'(x − `centre`) for the x at place `places`[i] of the `size` that the pieces hold.

    Each piece has the column `first`, which is the place of its first row.
    """

    pieces: Parts[Block]
    size: int
    places: Integers
    centre: Array
    matrix: Array

    @property
    def width(self) -> int:
        return len(self.matrix)

    def _sum(self, function: Callable[[Array, slice], Any]) -> Any:
        def of_piece(piece: Block) -> Any:
            first = int(piece.columns["first"])
            return function(piece.designs["location"], slice(first, first + piece.size))

        return self.pieces.sum(of_piece)

    def _by_row(self, function: Callable[[Array], Array]) -> Array:
        return np.concatenate(self._sum(lambda x, _: [function(x - self.centre[:, None])])).take(self.places)

    def _placed(self, values: Any) -> Any:
        placed = np.zeros(self.size, values.dtype)
        placed[self.places] = values
        return placed

    def _whitened(self, x: Array) -> Array:
        return np.dot(self.matrix.T, x - self.centre[:, None])

    def whole(self) -> Array:
        return self.take(np.arange(len(self.places)))

    def take(self, rows: Integers) -> Array:
        order = self.places[rows].argsort()
        places, taken = self.places[rows[order]], np.empty((self.width, len(rows)))

        def fill(x: Array, where: slice) -> None:
            own = slice(*np.searchsorted(places, [where.start, where.stop]))
            taken[:, order[own]] = self._whitened(x.take(places[own] - where.start, axis=1))

        self._sum(fill)
        return taken

    def index(self, theta: Array) -> Array:
        coefficients = self.matrix @ theta
        return self._by_row(lambda x: np.dot(coefficients, x))

    def combined(self, values: Array) -> Array:
        placed = self._placed(values)
        return np.dot(self._sum(lambda x, where: np.dot(x - self.centre[:, None], placed[where])), self.matrix)

    def gram(self, chosen: Mask) -> Array:
        placed = self._placed(chosen)
        return np.asarray(self._sum(lambda x, where: blocks.gram([self._whitened(x.compress(placed[where], axis=1))])))

    def norms(self) -> Array:
        return self._by_row(lambda x: _norms(np.dot(self.matrix.T, x)))
