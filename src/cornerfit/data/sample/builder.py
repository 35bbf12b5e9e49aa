"""From a frame of estimation rows to blocks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cornerfit.data.formula.absorbed import Absorbed
from cornerfit.data.formula.design import Design
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.request import Request
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.blocks import Block, Columns, rows_by_kind, take_columns
from cornerfit.numerics import Array, Integers, Mask

RowClassifier = Callable[[Columns], Integers | None]


@dataclass(frozen=True)
class Builder:
    request: Request
    recipe: Recipe
    classify_rows: RowClassifier
    weight_unit: float  # sampling weights are scaled to mean 1
    kinds: Collection[int] | None = None  # the others get no designs, which is most of the work

    def __call__(self, frame: Frame) -> list[Block]:
        return [block for _, block in self.placed(frame)]

    def placed(self, frame: Frame) -> list[tuple[Integers, Block]]:
        """A frame's blocks, each with the positions of its rows."""
        request = self.request
        enters = None if request.partial is None else request.partial.enters(frame)
        entering = frame.where(enters)

        def values(role: str, compute: Callable[[Frame], Iterable[Any]]) -> list[Any]:
            if request.partial is None or role not in request.partial.roles or entering is frame:
                return list(compute(frame))
            assert enters is not None
            return [_spread(column, enters) for column in compute(entering)]

        columns = self.recipe.columns(frame)
        if self.recipe.limits:
            columns |= self.recipe.observed(frame)
        for role, response in self.recipe.responses.items():
            if role not in columns:
                (columns[role],) = values(role, lambda rows: [response.numbers(rows, role not in request.open_ended)])  # noqa: B023
        columns |= {role: frame.keys(name) for role, name in request.keys.items()}
        if request.weights:
            columns["weight"] = frame.numbers(request.weights) * self.weight_unit
        groups = list(rows_by_kind(self.classify_rows(columns), frame.size))
        spared = [(kind, rows) for kind, rows in groups if self.kinds is not None and kind not in self.kinds]
        groups = [(kind, rows) for kind, rows in groups if self.kinds is None or kind in self.kinds]
        matrices: dict[Design, list[Array]] = {}
        for role, design in self.recipe.designs.items():
            if isinstance(design, Absorbed):
                dummies = design.matrix(frame)
                matrices[design] = [dummies.take(rows) for _, rows in groups]
            elif design not in matrices:
                design_columns = values(role, lambda rows: (column.value for column in design.columns(rows)))  # noqa: B023
                matrices[design] = _gathered(design_columns, [rows for _, rows in groups], frame.size)
        designs = [{role: matrices[d][i] for role, d in self.recipe.designs.items()} for i in range(len(groups))]
        weights = {role: values for role, values in columns.items() if role == "weight"}
        return [
            (rows, Block(len(rows), kind, own, take_columns(columns if own else weights, rows)))
            for (kind, rows), own in zip(groups + spared, designs + [{}] * len(spared), strict=True)
        ]


def _spread(values: Any, where: Mask) -> Array:
    spread = np.zeros(len(where))
    spread[where] = values
    return spread


def _gathered(columns: list[Any], groups: list[Integers], size: int) -> list[Array]:
    """One (columns × rows) matrix for each group of rows. This is the only copy of the data that a fit makes."""
    buffer, matrices = (
        np.empty(len(columns) * sum(map(len, groups))),
        [],
    )  # one large allocation gets huge pages, and so few faults
    for rows in groups:
        matrices.append(buffer[: len(columns) * len(rows)].reshape(len(columns), len(rows)))
        buffer = buffer[matrices[-1].size :]
    for position, column in enumerate(columns):
        for rows, matrix in zip(groups, matrices, strict=True):
            if np.size(column) == 1 or len(rows) == size:
                matrix[position] = column
            else:
                column.take(rows, out=matrix[position], mode="clip")  # "raise" would buffer the output
    return matrices
