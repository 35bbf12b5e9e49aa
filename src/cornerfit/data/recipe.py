"""How rows of data become the arrays of a model. It holds no rows, and is saved with a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from cornerfit.data.design import Design
from cornerfit.data.expression import Expression
from cornerfit.data.frame import Frame
from cornerfit.data.table import FRAME_ROWS
from cornerfit.engine.blocks import Columns
from cornerfit.errors import CornerfitError

LIMITS = ("left", "right")
_FRAME_VALUES = 1_400_000  # numbers in a frame's designs: enough to make Python's overhead small, and within the cache


@dataclass(frozen=True)
class Recipe:
    responses: Mapping[str, Expression]
    designs: Mapping[str, Design]
    values: Mapping[str, Expression | float] = field(default_factory=dict)
    weights: str | None = None

    def variables(self, designs: Iterable[str] | None = None, responses: bool = False) -> list[str]:
        """The columns that some designs need, or all of them, with the limits and offsets."""
        expressions = [*(self.responses.values() if responses else ()), *self.values.values()]
        names = [
            name for role in (self.designs if designs is None else designs) for name in self.designs[role].variables
        ]
        names += [name for value in expressions if isinstance(value, Expression) for name in value.variables]
        return list(dict.fromkeys(names))

    @property
    def labels(self) -> list[str]:
        """The columns whose values are levels of a category, listed or absorbed."""
        factors = [factor for design in self.designs.values() for factor in design.factors]
        absorbed = [name for design in self.designs.values() if not design.factors for name in design.variables]
        return [*absorbed, *(name for factor in factors if factor.levels and (name := factor.expression.bare))]

    @property
    def frame_rows(self) -> int:
        width = sum(design.dense_width for design in set(self.designs.values()))
        return min(max(_FRAME_VALUES // max(width, 1), 4_096), FRAME_ROWS)

    @property
    def limit_variables(self) -> set[str]:
        """Columns that give limits by row. Those alone may be infinite, which means no limit in that row."""
        limits = (self.values.get(side) for side in LIMITS)
        return {name for limit in limits if isinstance(limit, Expression) for name in limit.variables}

    def columns(self, frame: Frame) -> Columns:
        """The limits and offsets of these rows."""
        columns: Columns = {
            role: value.numbers(frame, finite=role not in LIMITS) if isinstance(value, Expression) else value
            for role, value in self.values.items()
        }
        left, right = columns.get("left", -np.inf), columns.get("right", np.inf)
        if np.any(crossed := left >= right):
            low, high = (np.broadcast_to(limit, np.shape(crossed)).flat[np.argmax(crossed)] for limit in (left, right))
            named = [f"{side}={v.text!r}" for side in LIMITS if isinstance(v := self.values.get(side), Expression)]
            raise CornerfitError(
                f"left must lie below right, but {' and '.join(named)} give {low:g} and {high:g} in some rows. Mend "
                "those rows."
            )
        return columns
