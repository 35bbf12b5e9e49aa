"""How averages are laid out in an answer's table: by quantity and then by cell, alone or set against the first cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers.effects.quantities import Quantities
from cornerfit.answers.effects.relative import Ratios
from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array, Mask
from cornerfit.numerics.rounding import difference


@dataclass(frozen=True)
class Cells:
    """A cell is a group of `by=` at one combination of the lists in `at=`. `names` are those of the keys' entries."""

    asked: Quantities
    names: Sequence[str]
    keys: Sequence[tuple[Any, ...]]
    contrast: bool | str

    def __post_init__(self) -> None:
        if not (isinstance(self.contrast, bool | np.bool_) or self._ratio):
            raise CornerfitError(f"contrast= must be True (differences), 'ratio' or False, not {self.contrast!r}.")
        if self.contrast and len(self.keys) < 2:
            raise CornerfitError(
                f"contrast={self.contrast!r} compares groups, so it needs by= or a list of values in at=."
            )

    @property
    def _ratio(self) -> bool:
        return isinstance(self.contrast, str) and self.contrast == "ratio"

    @property
    def null(self) -> float:
        """The value that the tests are of."""
        return 1.0 if self._ratio else 0.0

    def index(self) -> pd.Index:
        lone = self.asked.names == ("target",) and bool(self.names)
        cells = self.keys[1:] if self.contrast else self.keys
        keys = [(*(() if lone else label), *cell) for label in self.asked.labels for cell in cells]
        names = [*(() if lone else self.asked.names), *self.names]
        return (
            pd.Index([key[0] for key in keys], name=names[0])
            if len(names) == 1
            else pd.MultiIndex.from_tuples(keys, names=names)
        )

    def _own_and_first(self, values: Any) -> tuple[Any, Any]:
        """For each row of the table, its own cell's value and the first cell's."""
        by_label = values.reshape(len(self.keys), len(self.asked.labels), *values.shape[1:]).swapaxes(0, 1)
        own = by_label[:, 1:] if self.contrast else by_label
        first = np.broadcast_to(by_label[:, :1], own.shape)
        return own.reshape(-1, *values.shape[1:]), first.reshape(-1, *values.shape[1:])

    def _place(self, key: tuple[Any, ...]) -> str:
        return listing(f"{name} = {value}" for name, value in zip(self.names, key, strict=True)) if key else ""

    def labels(self) -> list[str]:
        """Each quantity in each cell, in words and in the order of the averages."""
        places = [self._place(key) for key in self.keys]
        return [f"{label[0]} at {place}" if place else label[0] for place in places for label in self.asked.labels]

    def known(self, known: Mask) -> Mask:
        own, first = self._own_and_first(known[::2] & known[1::2] if self.asked.relative else known)
        return np.asarray(own & first if self.contrast else own)

    def _of_labels(self, averages: Array, known: Mask) -> Array:
        return Ratios(averages, known).estimates if self.asked.relative else averages

    def estimates(self, averages: Array, known: Mask) -> Array:
        own, first = self._own_and_first(self._of_labels(averages, known))
        with np.errstate(all="ignore"):
            if self._ratio:
                return np.where(difference(own, first) == 0, first, own) / first
            return np.asarray(difference(own, first) if self.contrast else own)

    def derivative(self, averages: Array, known: Mask) -> Callable[[Array], Array]:
        """The function that takes a matrix with a row for each average to one with a row for each of the table's."""
        top, bottom = (part[:, None] for part in self._own_and_first(self._of_labels(averages, known)))
        bottom = np.where(self.known(known)[:, None], bottom, 1.0)

        def arrange(matrix: Array) -> Array:
            own, first = self._own_and_first(
                Ratios(averages, known).derivative(matrix) if self.asked.relative else matrix
            )
            if self._ratio:
                return np.asarray(difference(own, top / bottom * first) / bottom)
            return np.asarray(difference(own, first) if self.contrast else own)

        return arrange

    def notes(self) -> list[str]:
        if not self.contrast:
            return []
        first = self._place(self.keys[0])
        return [f"Ratios to {first}; the tests are of a ratio of 1." if self._ratio else f"Differences from {first}."]
