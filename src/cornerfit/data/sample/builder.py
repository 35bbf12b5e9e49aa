"""From a frame of estimation rows to blocks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from cornerfit.data.formula.absorbed import Absorbed
from cornerfit.data.formula.design import Design
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.survey_design import design_columns
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.absorb.bias import COPIES
from cornerfit.engine.blocks import Block, Columns, rows_by_kind, take_columns
from cornerfit.engine.outcomes import MAIN
from cornerfit.numerics import Array, Integers, Mask

SEEN = "seen"  # for a named outcome, the column that says in which rows it is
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
        entering: dict[str, Mask] = {}
        for partial in request.partial or ():
            entering |= dict.fromkeys(partial.roles, partial.enters(frame))
        columns = self._seen(frame, entering)
        columns |= design_columns(frame, request)
        if request.weights:
            columns["weight"] = frame.numbers(request.weights) * self.weight_unit
        if request.frequency and request.absorb:
            columns[COPIES] = columns["weight"]
        groups = list(rows_by_kind(self.classify_rows(columns), frame.size))
        spared = [(kind, rows) for kind, rows in groups if self.kinds is not None and kind not in self.kinds]
        groups = [(kind, rows) for kind, rows in groups if self.kinds is None or kind in self.kinds]
        matrices: dict[Design, list[Array]] = {}
        for design in self.recipe.designs.values():
            if isinstance(design, Absorbed):
                dummies = design.matrix(frame)
                matrices[design] = [dummies.take(rows) for _, rows in groups]
            elif design not in matrices:
                sharing = [other for other, its in self.recipe.designs.items() if its == design]
                enters = _either(entering.get(other) for other in sharing)
                values = [_spread(c.value, enters) for c in design.columns(_among(frame, design.variables, enters))]
                entered = [enters is None or enters[rows].any() for _, rows in groups]
                held = iter(_gathered(values, [rows for _, rows in compress(groups, entered)], frame.size))
                matrices[design] = [
                    next(held) if some else _zeros(len(values), len(rows))
                    for some, (_, rows) in zip(entered, groups, strict=True)
                ]
        designs = [{role: matrices[d][i] for role, d in self.recipe.designs.items()} for i in range(len(groups))]
        weights = {role: values for role, values in columns.items() if role == "weight"}
        return [
            (rows, Block(len(rows), kind, own, take_columns(columns if own else weights, rows)))
            for (kind, rows), own in zip(groups + spared, designs + [{}] * len(spared), strict=True)
        ]

    def _seen(self, frame: Frame, entering: Mapping[str, Mask]) -> Columns:
        """What the rows show of each outcome, with limits and offsets. A row has 0 for what it does not enter."""
        named = self.recipe.named_outcomes
        recipe = self.recipe.of(MAIN) if named else self.recipe
        columns = recipe.columns(frame) | (recipe.observed(frame) if recipe.limits else {})
        for role, response in recipe.responses.items():
            if role not in columns:
                rows = _among(frame, response.variables, enters := entering.get(role))
                columns[role] = _spread(response.numbers(rows, role not in self.request.open_ended), enters)
        for outcome in named:
            own, enters = self.recipe.of(outcome), entering.get(outcome.location)
            rows = _among(frame, own.variables((), responses=True), enters)
            for part, values in (own.columns(rows) | own.observed(rows)).items():
                columns[outcome.role(part)] = _spread(values, enters) if isinstance(values, np.ndarray) else values
            columns[outcome.role(SEEN)] = True if enters is None else enters
        return columns


def _either(masks: Iterable[Mask | None]) -> Mask | None:
    """The rows in any of some sets, where None stands for all rows."""
    listed: list[Any] = list(masks)
    return None if any(mask is None for mask in listed) else np.logical_or.reduce(listed)


def _among(frame: Frame, names: Iterable[str], rows: Mask | None) -> Frame:
    return frame if rows is None else Frame(frame.size, {name: frame.columns[name] for name in names}).where(rows)


def _spread(values: Any, where: Mask | None) -> Any:
    if where is None:
        return values
    spread = np.zeros(len(where))
    spread[where] = values
    return spread


def _zeros(columns: int, rows: int) -> Array:
    """The design of rows that do not enter its equation. Unlike a broadcast, it suits BLAS without a copy."""
    return _shared_zeros((columns * rows).bit_length())[: columns * rows].reshape(columns, rows)


@cache
def _shared_zeros(bits: int) -> Array:
    zeros = np.zeros(2**bits)  # never written, so it takes no pages
    zeros.flags.writeable = False
    return zeros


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
