"""Passes over a sample's outcome, from which its limits are settled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import logged
from cornerfit.data.outcome.censoring import SIDES, Limit, censored_on, observe, recorded
from cornerfit.data.outcome.pileups import Distances, Extreme, roundest, tally
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.numerics import Array, Value

_HALF_A_FLOAT32_STEP = 6e-8


def number(value: float) -> str:
    """A limit as the user should type it."""
    return f"{value + 0.0:.12g}"


def depth_inside(side: str, y: Array, at: Value) -> Array:
    return np.where(y == at, 0.0, (at - y) * SIDES[side]) if np.ndim(at) else (at - y) * SIDES[side]


class Pile(NamedTuple):
    """The rows at an outcome's minimum or maximum, or a rounding away from it, and those at the next value."""

    at: float
    rows: float
    neighbours: float
    step: float  # the distance to that next value
    strays: float  # the rows beyond the pile
    total: float

    @property
    def large(self) -> bool:
        return self.rows >= max(5, self.total / 10)

    def stands_out(self, least: int) -> bool:
        """Whether it holds far more rows than its neighbour, as a rounded outcome's extreme would not."""
        return self.rows >= max(least, 2 * self.neighbours)


@dataclass(frozen=True)
class OutcomeRows:
    """Every count is of observations, so a frequency weight counts as that many rows."""

    sample: Sample
    limits: Mapping[str, Limit]

    @property
    def response(self) -> Expression:
        return self.sample.recipe.responses["y"]

    @property
    def name(self) -> str:
        return self.response.text

    @property
    def total(self) -> float:
        return self.sample.weight if self.sample.request.frequency else self.sample.rows

    @property
    def claiming(self) -> list[str]:
        """The sides with flags or limits by row."""
        return [side for side, limit in self.limits.items() if limit.flagged or isinstance(limit.at, Expression)]

    def sum(self, function: Callable[[Frame, Array | None], Any]) -> Any:
        """The sum over frames of `function(frame, copies)`."""
        request = self.sample.request
        counts = request.copies
        names = [*self.response.variables, *(name for limit in self.limits.values() for name in limit.variables)]
        frames = self.sample.frames([*names, *filter(None, [counts])])
        return frames.sum(lambda frame: function(frame, frame.numbers(counts) if counts else None))

    def limit_and_depths(self, side: str, limit: Limit, frame: Frame) -> tuple[Value, Array]:
        """Each row's limit, and how far inside it the row was recorded."""
        at = limit.values(frame)
        return at, depth_inside(side, recorded(self.response, frame).y, at)

    def distances(self, side: str, limit: Limit) -> Distances:
        return self.sum(lambda frame, copies: Distances.of(self.limit_and_depths(side, limit, frame)[1], copies))

    def rounding(self, distances: Distances, size: float, single: bool) -> float:
        """The rounding at a limit of this size. With `single`, a column really is in single precision."""
        # A log turns its argument's relative rounding into an absolute one.
        scale = size if self.response.bare else size + (1.0 if logged(self.response) else size)
        step = _HALF_A_FLOAT32_STEP * scale
        return max(distances.rounding(4 * step), step if single else 0.0)

    def unclaimed(self, frame: Frame, copies: Array | None) -> tuple[Array, Array | None]:
        """The outcome without the rows that flags or limits by row censor, whose values are those limits."""
        columns = observe(self.response, self.limits, frame)
        if not self.claiming:
            return columns["y"], copies
        free = ~np.logical_or.reduce([censored_on(side, columns) for side in self.claiming])
        return columns["y"][free], None if copies is None else copies[free]

    def are_copies(self, value: float) -> bool:
        """Whether the rows with this outcome repeat one record, regressors and all. A limit gathers different ones."""
        regressors = self.sample.recipe.variables()

        def records(frame: Frame) -> dict[tuple[int, ...], int]:
            there = frame.where(observe(self.response, self.limits, frame)["y"] == value)
            keys = np.unique([there.keys(name) for name in regressors], axis=1)
            return dict.fromkeys(map(tuple, keys.T[:2].tolist()), 1)

        names = [*regressors, *self.response.variables, *(n for limit in self.limits.values() for n in limit.variables)]
        return bool(regressors) and len(self.sample.frames(list(dict.fromkeys(names))).sum(records)) == 1

    def pile(self, side: str, extreme: float, single: bool) -> Pile:
        """The unclaimed rows at `extreme`, which is the outcome's minimum or maximum but for any strays."""

        def depths(frame: Frame, copies: Array | None) -> tuple[Array, Array | None]:
            y, copies = self.unclaimed(frame, copies)
            return (extreme - y) * SIDES[side], copies

        distances = self.sum(lambda frame, copies: Distances.of(*depths(frame, copies)))
        rounding = self.rounding(distances, abs(extreme), single)

        def look(frame: Frame, copies: Array | None) -> tuple[float, float, Extreme]:
            depth, copies = depths(frame, copies)
            inside = Extreme.of(np.where(depth <= rounding, np.inf, depth), copies)
            return tally(np.abs(depth) <= rounding, copies), tally(depth < -rounding, copies), inside

        rows, strays, rest = self.sum(look)
        return Pile(roundest(extreme, rounding / 2), rows, rest.rows, rest.value, strays, self.total)
