"""The sums of many quantities over some rows, with their gradients."""

from __future__ import annotations

import numpy as np

from cornerfit.answers.effects.quantities import Slope
from cornerfit.answers.rows.rows import Rows
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.indices import per_row
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.jet import Jet

_BATCH = 24  # quantities whose gradients share one product, and so one reading of the design
_ONE_ROW = Block(1, INSIDE, {}, {})


class Totals:
    """`add` gives the array of a quantity's weighted sum and its gradient, which is complete after `finish`."""

    def __init__(self, rows: Rows, weight: Array | None) -> None:
        self.rows, self.block = rows, rows.block if weight is None else rows.block.assign(weight=weight)
        self._with_designs = {group.index for group in rows.groups if group.design is not None}
        self._loadings: dict[str, Array] = {}
        self._waiting: list[tuple[Array, list[Integers]]] = []
        self._shared: dict[Jet, Array] = {}
        self._multiples: list[tuple[Array, float, Array]] = []

    def add(self, quantity: Jet | Slope) -> Array:
        if isinstance(quantity, Jet):
            return self._add_rows(quantity)
        if any(np.ndim(direction.value) for direction in quantity.directions):
            return self._add_rows(quantity.whole())
        total = np.zeros(1 + self.rows.predictor.layout.size)
        for derivative, direction in zip(*quantity, strict=True):  # the same in all rows, so it comes out of the sum
            if derivative not in self._shared:
                self._shared[derivative] = self._add_rows(derivative)
            shared = self._shared[derivative]
            self.rows.add_changed_columns(direction * shared[0], _ONE_ROW, total[1:])
            self._multiples.append((total, direction.value, shared))
        return total

    def _add_rows(self, quantity: Jet) -> Array:
        rows, block = self.rows, self.block
        total = np.zeros(1 + rows.predictor.layout.size)
        total[0] = block.total(per_row(quantity.value, block))
        loadings = rows.loadings(quantity)
        for group in rows.groups:
            if group.design is None and group.index in loadings:
                total[1 + rows.predictor.layout[group.name].start] = block.total(per_row(loadings[group.index], block))
        for index in loadings.keys() & self._with_designs | self._loadings.keys():
            if index not in self._loadings:
                self._loadings[index] = np.zeros((_BATCH, block.size))
            self._loadings[index][len(self._waiting)] = block.weighted(loadings.get(index, 0.0))
        self._waiting.append((total, rows.add_changed_columns(quantity, block, total[1:])))
        if len(self._waiting) == _BATCH:
            self.finish()
        return total

    def finish(self) -> None:
        layout = self.rows.predictor.layout
        gradients = np.zeros((len(self._waiting), layout.size))
        for group in self.rows.groups:
            if group.design is not None and group.index in self._loadings and self._waiting:
                loadings, out = self._loadings[group.index][: len(gradients)], gradients[:, layout[group.name]]
                if isinstance(design := self.block.designs[group.design], np.ndarray):
                    out[:] = np.dot(design, loadings.T).T
                else:
                    out[:] = [design.dot(loading) for loading in loadings]
        for (total, stale), gradient in zip(self._waiting, gradients, strict=True):
            for positions in stale:
                gradient[positions] = 0.0
            total[1:] += gradient
        for total, factor, shared in self._multiples:
            total += factor * shared
        self._waiting, self._multiples = [], []
