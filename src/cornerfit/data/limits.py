"""The limits of a censored outcome: those that the user passed, checked against where the rows pile up."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from cornerfit.data.expression import Expression
from cornerfit.data.frame import Frame
from cornerfit.data.sample import Sample
from cornerfit.errors import CornerfitError, count, warn
from cornerfit.numerics import Array

AUTO = "auto"
Limit = float | str | None
_SHARE_CEILINGS = (1.0, 100.0)
_SAME_NUMBER = 2.5e-7  # two float32 roundings


def requested(left: Limit, right: Limit) -> dict[str, Expression | float]:
    """The limits that were passed, by side."""
    given: dict[str, Expression | float] = {}
    for side, limit, absent in (("left", left, -np.inf), ("right", right, np.inf)):
        if isinstance(limit, str):
            given |= {} if limit == AUTO else {side: Expression.column(limit)}
        elif (
            isinstance(limit, numbers.Real)
            and not isinstance(limit, bool)
            and (np.isfinite(float(limit)) or limit == absent)
        ):
            given |= {} if limit == absent else {side: float(limit)}
        elif limit is not None:
            shown = repr(limit) if np.ndim(limit) == 0 else type(limit).__name__
            raise CornerfitError(f"{side}= must be a finite number, a column's name or None, not {shown}.")
    low, high = given.get("left"), given.get("right")
    if isinstance(low, float) and isinstance(high, float) and low >= high:
        raise CornerfitError(f"left={low:g} must lie below right={high:g}. Swap or mend them.")
    return given


@dataclass(frozen=True)
class Extreme:
    """The two smallest distinct values, and how many rows have each. Adding two keeps the smallest of both."""

    counts: dict[float, float]

    @staticmethod
    def of(values: Array, repeats: Array | None) -> Extreme:
        counts: dict[float, Any] = {}
        for _ in range(2):
            lowest = values.min(initial=np.inf)
            if lowest < np.inf:
                there = values == lowest
                counts[float(lowest)] = np.count_nonzero(there) if repeats is None else repeats @ there
                values = np.maximum(values, (there - 0.5) * np.inf)  # faster than a masked write
        return Extreme(counts)

    def __add__(self, other: Extreme) -> Extreme:
        smallest = sorted({*self.counts, *other.counts})[:2]
        return Extreme({value: self.counts.get(value, 0) + other.counts.get(value, 0) for value in smallest})

    @property
    def value(self) -> float:
        return min(self.counts)

    @property
    def rows(self) -> float:
        return self.counts[self.value]

    def piled(self, least: int) -> bool:
        """Whether the extreme holds far more rows than its neighbour, as a rounded outcome's would not."""
        neighbour = sum(self.counts.values()) - self.rows
        return self.rows >= max(least, 2 * neighbour)


def _number(value: float) -> str:
    return f"{value + 0.0:.12g}"


def settle_limits(sample: Sample, left: Limit, right: Limit, outcome: str = "y") -> Sample:
    """The sample with `"auto"` resolved. A limit that misses the pile-up is refused, since the fit would be wrong."""
    response, request = sample.recipe.responses[outcome], sample.request
    repeats = request.weights if request.frequency else None
    limits = {side: value for side, value in request.values.items() if isinstance(value, float)}

    def look(frame: Frame) -> tuple[Any, ...]:
        y, weights = response.numbers(frame), frame.numbers(repeats) if repeats else None
        narrow = any(getattr(frame.columns[name], "dtype", None) == np.float32 for name in response.variables)
        # A transform of float32 values misses a typed limit by their rounding, on either side.
        blurred = limits if narrow and response.bare is None else {}
        near = {
            side: np.unique(y[np.abs(y - at) <= _SAME_NUMBER * max(abs(at), 1)]).tolist()
            for side, at in blurred.items()
        }
        return Extreme.of(y, weights), Extreme.of(-y, weights), narrow, near

    low, high, narrow, near = sample.frames([*response.variables, *filter(None, [repeats])]).sum(look)
    name, rows = response.text, sample.weight if repeats else sample.rows
    limits |= {side: (max if side == "left" else min)(values) for side, values in near.items() if values}
    if isinstance(left, str) and left == AUTO:
        if low.value == 0:
            limits["left"] = 0.0
        elif right is None or right == AUTO:
            raise _no_default(name, low, high)
    for side, sign, extreme in (("left", 1.0, low), ("right", -1.0, high)):
        if side in limits:
            limits[side] = sign * _on_the_pile(name, side, sign, sign * limits[side], extreme, bool(narrow)) + 0.0
    if right == AUTO and len(high.counts) > 1:
        _check_maximum(name, high, rows)
    if left == AUTO and "left" not in limits and low.piled(5):
        warn(
            f"{count(low.rows, 'row')} of {name} pile up at its minimum. If that is a limit, pass "
            f"left={_number(low.value)}."
        )
    if limits.get("left", -np.inf) >= limits.get("right", np.inf):
        raise CornerfitError(
            f"right={limits['right']:g} must lie above left={limits['left']:g}. Mend it, or pass left=None."
        )
    return sample.with_values(**limits)


def _no_default(name: str, low: Extreme, high: Extreme) -> CornerfitError:
    if low.piled(2):
        found = f"{count(low.rows, 'row')} pile up at {_number(low.value)}. Pass left={_number(low.value)}."
    elif high.piled(3):
        found = f"{count(high.rows, 'row')} pile up at its maximum. Pass right={_number(-high.value)}."
    else:
        found = f"it is {_number(low.value)}, and no pile-up shows. Pass the limit as left= or right=, or use cf.ols."
    return CornerfitError(f"The default limit left=0 needs the smallest {name} to be exactly 0, but {found}")


def _on_the_pile(name: str, side: str, sign: float, limit: float, extreme: Extreme, narrow: bool) -> float:
    """A lower limit, moved onto the pile if only rounding keeps them apart."""
    if extreme.value <= limit:
        return max(limit, float(np.float32(limit))) if narrow else limit
    if extreme.value - limit <= _SAME_NUMBER * abs(limit):
        return extreme.value
    at = _number(sign * extreme.value)
    if extreme.piled(5):
        raise CornerfitError(
            f"No row of {name} is at {side}={_number(sign * limit)}, but {count(extreme.rows, 'row')} pile up at {at}. "
            f"Pass {side}={at}, or {side}=None if that is not a limit."
        )
    warn(f"No row of {name} reaches {side}={_number(sign * limit)}; the nearest is {at}.")
    return limit


def _check_maximum(name: str, high: Extreme, rows: float) -> None:
    at = _number(-high.value)
    if -high.value in _SHARE_CEILINGS and (high.piled(3) or high.rows >= max(3, 0.01 * rows)):
        raise CornerfitError(
            f"{name} looks like a share: {count(high.rows, 'row')} pile up at its maximum of {at}. "
            f"Pass right={at} if that is a limit, or right=None if it is not."
        )
    if high.piled(5):
        warn(
            f"{count(high.rows, 'row')} of {name} pile up at its maximum. If that is a limit, pass right={at}; if "
            "not, right=None."
        )


def require_binary(sample: Sample, role: str) -> None:
    response = sample.recipe.responses[role]

    def strays(frame: Frame) -> list[float]:
        values = response.numbers(frame)
        return values[(values != 0) & (values != 1)][:1].tolist()

    if found := sample.frames(response.variables).sum(strays):
        raise CornerfitError(
            f"{response.text} must be 0 or 1, but holds {found[0]:g}. Write I({response.typed} > 0) in its place."
        )
