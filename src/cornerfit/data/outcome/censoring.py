"""What was seen of an outcome: its recorded values, its limits, and the flags or cells that mark censored rows.

Every model reads its outcome through `observe`, which gives each row's y and limits. A row is censored where y is at
or beyond one of them.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.data.formula.conditions import truth
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.syntax import smooth_variables
from cornerfit.data.tables.frame import Frame, Labels, Text
from cornerfit.engine.blocks import LEFT, PARTIAL_LIMITS, RIGHT, Columns
from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array, Integers, Mask, Value
from cornerfit.numerics.jet import Jet

SIDES = {"left": LEFT, "right": RIGHT}  # the sign says on which side of a censored y the latent outcome lies
SIGNS = {"left": "<≤", "right": ">≥"}
_BOUNDED_CELL = r"^\s*(?P<sign>[<≤>≥])=?\s*(?P<number>.*?)\s*$"
_NAMED_LIMIT = r"(?i)[a-z. ]*"  # as in <LOD
_parsed: weakref.WeakKeyDictionary[Labels, tuple[Array, Integers]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Limit:
    """One side of an outcome. With a `flag` or `cells`, those alone say which rows are censored there."""

    at: Expression | float | None = None
    flag: Expression | None = None
    cells: bool = False  # the outcome has cells such as <0.5 on this side
    complete: bool = True  # `at` is the limit of every row, censored or not
    rounding: float = 0.0  # a row this near to its limit is at it
    beyond: int = 0  # rows recorded beyond their limit, which count as censored at it

    @property
    def flagged(self) -> bool:
        return self.flag is not None or self.cells

    @property
    def hides(self) -> bool:
        """Whether the data say that the limit hides the outcome, where another might be a choice."""
        return self.flagged or not self.complete

    @property
    def variables(self) -> list[str]:
        return [name for part in (self.at, self.flag) if isinstance(part, Expression) for name in part.variables]

    @property
    def text(self) -> str | None:
        return self.at.text if isinstance(self.at, Expression) else None if self.at is None else f"{self.at:.10g}"

    @property
    def option(self) -> str | float | None:
        """`at`, as a call would give it."""
        return self.at.text if isinstance(self.at, Expression) else self.at

    def values(self, frame: Frame) -> Value:
        """Each row's limit; NaN where it is not known."""
        if not isinstance(self.at, Expression):
            return np.nan if self.at is None else self.at
        return self.at.numbers(frame, finite=False)

    def marks(self, side: str, frame: Frame, cells: Value) -> Mask:
        """The rows that the flag or a cell marks."""
        marked = np.broadcast_to(cells == SIDES[side], frame.size)
        return marked if self.flag is None else marked | (flag_truth(self.flag, side, frame) == 1)


def flag_truth(flag: Expression, side: str, frame: Frame) -> Array:
    """1, 0 or NaN for each row. The data cannot say which of a column's other codes marks the censored rows."""
    column = frame.columns[flag.bare] if flag.bare else None
    if (
        isinstance(column, np.ndarray)
        and column.dtype.kind in "iuf"
        and np.any((column != 0) & (np.abs(column - 1) > 0))
    ):
        codes = np.unique(column[~np.isnan(column)])[:4].tolist()
        raise CornerfitError(
            f"{side}_censored={flag.text!r} must be true or false (1 or 0) in each row, but it holds other codes. "
            + which_code(side, flag.typed, codes)
        )
    return truth(flag, frame, f"{side}_censored")


def which_code(side: str, column: str | None, codes: Sequence[float]) -> str:
    options = listing((f"{side}_censored='{column} == {code:g}'" for code in codes), last="or")
    return f"Name the code of the censored rows, not that of the events, as in {options}."


class Recorded(NamedTuple):
    """An outcome as the data have it. A word is NaN in `y`, and `cells` has the side of a cell such as <0.5, else 0."""

    y: Array
    cells: Value


def _cells(labels: Labels) -> tuple[Array, Integers]:
    """Each label's number and side, followed by those of a missing value."""
    if labels not in _parsed:
        numbers, sides = np.append(labels.numbers, np.nan), np.zeros(len(labels.index) + 1, np.int8)
        words = np.flatnonzero(np.isnan(labels.numbers))
        parts = pd.Series(labels.index[words].astype(str), dtype=object).str.extract(_BOUNDED_CELL).fillna("")
        numbers[words] = pd.to_numeric(parts["number"], errors="coerce")
        bounded = (parts["sign"] != "") & (parts["number"].str.fullmatch(_NAMED_LIMIT) | ~np.isnan(numbers[words]))
        sides[words] = np.where(bounded, np.where(parts["sign"].isin(list(SIGNS["left"])), LEFT, RIGHT), 0)
        _parsed[labels] = numbers, sides
    return _parsed[labels]


def refuse_cells(response: Expression, frame: Frame) -> None:
    """For a model that takes no censored outcome."""
    for name in smooth_variables(response.tree):
        if isinstance(text := frame.columns[name], Text) and (bounded := _cells(text.labels)[1][text.codes]).any():
            cell = text.labels.index[text.codes[np.flatnonzero(bounded)[0]]]
            raise CornerfitError(
                f"Column {name!r} has censored cells, such as {cell!r}, which this model does not take. Use cf.tobit, "
                "which reads them as they are. Replacing them by numbers or leaving them out would bias the fit."
            )


def recorded(response: Expression, frame: Frame) -> Recorded:
    texts = {name: text for name in smooth_variables(response.tree) if isinstance(text := frame.columns[name], Text)}
    parsed: dict[str, list[Any]] = {n: [part[t.codes] for part in _cells(t.labels)] for n, t in texts.items()}
    frame = frame.assign({name: numbers for name, (numbers, _) in parsed.items()})
    y = response.numbers(frame, finite=False)
    cells: Value = 0
    for name, (numbers, sides) in parsed.items():
        if sides.any():
            cells = np.where(sides == 0, cells, sides * _direction(response, frame, name, numbers, sides != 0))
    return Recorded(y, cells)


def _direction(response: Expression, frame: Frame, name: str, numbers: Array, bounded: Mask) -> Integers:
    """+1 where the outcome rises with the column, and −1 where it falls, so that a < turns into a >."""
    slope = response.number(frame.assign({name: Jet.variable(name, numbers, 1)})).first.get(name, 0.0)
    if np.any(bounded & (slope == 0)):
        raise CornerfitError(
            f"Column {name!r} has cells with < or >, and {response.text} does not rise or fall with it there, so "
            f"those rows have no bound on the outcome. Use {name} itself or its log."
        )
    return np.where(slope < 0, -1, 1)


def observe(response: Expression, limits: Mapping[str, Limit], frame: Frame) -> Columns:
    """The columns `y`, `left` and `right`. A flagged row's limit is its own value."""
    y, cells = recorded(response, frame)
    columns: Columns = {}
    for side, limit in limits.items():
        at, outward = limit.values(frame), SIDES[side]
        if limit.flagged:
            marked = limit.marks(side, frame, cells)
            lacks_value = ~np.isfinite(y) | ((outward * (y - at) > 0) & bool(limit.beyond))
            y = np.where(marked & lacks_value, at, y)
            # Another row is never censored, even if it is at or beyond the limit.
            inside = np.where(outward * (y - at) >= 0, np.nextafter(y, outward * np.inf), at)
            at = np.where(marked, y, np.where(np.isnan(inside), outward * np.inf, inside))
        elif limit.rounding:
            y = np.where(np.abs(y - at) <= limit.rounding, at, y)
        columns[side] = at
        if not limit.complete:
            columns[PARTIAL_LIMITS] = 1.0
    return columns | {"y": y}


def censored_on(side: str, columns: Columns) -> Mask:
    """The rows of `observe` that are censored on one side."""
    y, outward = columns["y"], SIDES[side]
    return outward * y >= outward * columns[side] if side in columns else np.zeros(len(y), bool)
