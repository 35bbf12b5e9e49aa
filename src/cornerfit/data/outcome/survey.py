"""One pass over an outcome: where its ends lie, and which rows have neither a value nor a limit."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula.expression import Expression
from cornerfit.data.outcome import misplaced_limits
from cornerfit.data.outcome.censoring import SIDES, SIGNS, censored_on, observe, recorded
from cornerfit.data.outcome.outcome_rows import OutcomeRows, Pile
from cornerfit.data.outcome.pileups import Tail, Tails
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.errors import CornerfitError, count
from cornerfit.numerics import Array

BEYOND = {"left": "below", "right": "above"}
NEAR = 1e-5  # of the outcome's range: more than any rounding, and so a cheap first look for a pile-up


class Survey(NamedTuple):
    """The two ends of the unclaimed rows, which show without another pass where none can pile up."""

    rows: OutcomeRows
    tails: dict[str, Tail]  # the right one is of the outcome's negative
    sizes: dict[str, float]  # each limit's largest absolute value
    single: bool  # whether a column is in single precision

    def extreme(self, side: str) -> float:
        return -SIDES[side] * self.tails[side].end

    @property
    def clean_zeros(self) -> bool:
        """Whether the lowest rows are two or more exact zeros, with no other row a rounding away."""
        low = self.tails["left"]
        return low.end == 0 and low.crowd >= 2 and low.following > 4 * NEAR * self.extreme("right")

    def crowded(self, side: str, least: int) -> bool:
        return self.tails[side].crowd >= least or self.tails[side].behind_strays(self.rows.total) is not None

    def pile(self, side: str) -> Pile:
        """The rows at one end, or a large pile-up that a few stray rows lie beyond."""
        if (value := self.tails[side].behind_strays(self.rows.total)) is not None:
            pile = self.rows.pile(side, -SIDES[side] * value, self.single)
            corner = side == "left" and pile.at == 0
            # A rare top grade lies one step beyond its neighbour.
            apart = pile.stands_out(5) and abs(self.extreme(side) - pile.at) > 1.5 * pile.step
            few_strays = pile.large and pile.strays <= max(1, pile.rows / 10)
            if few_strays and (corner or (apart and not self.rows.are_copies(-SIDES[side] * value))):
                return pile
        return self.rows.pile(side, self.extreme(side), self.single)


def survey_of(rows: OutcomeRows) -> Survey:
    """One pass, which also refuses the rows that have neither a finite value nor a limit to be censored at."""

    def look(frame: Frame, copies: Array | None) -> tuple[Any, ...]:
        y, kept = rows.unclaimed(frame, copies)
        ordered, faults = np.sort(y), {}
        low, high = (float(ordered[0]), float(ordered[-1])) if len(y) else (np.nan, np.nan)
        if not math.isfinite(low + high) or any(limit.flagged for limit in rows.limits.values()):
            faults, finite = _faults(rows, frame), np.isfinite(y)
            y, kept, ordered = y[finite], None if kept is None else kept[finite], ordered[np.isfinite(ordered)]
            low, high = ordered.min(initial=np.inf), ordered.max(initial=-np.inf)
        kept, near = None if kept is None else kept[np.argsort(y)], NEAR * (high - low + max(abs(low), abs(high)))
        tails = {
            "left": Tails.of(Tail.of(ordered, kept, near)),
            "right": Tails.of(Tail.of(-ordered[::-1], None if kept is None else kept[::-1], near)),
        }
        sizes = {side: [_largest(limit.values(frame))] for side, limit in rows.limits.items()}
        single = any(getattr(column, "dtype", None) == np.float32 for column in frame.columns.values())
        return tails, sizes, single, faults

    tails, sizes, single, faults = rows.sum(look)
    _refuse_faults(rows, faults)
    near = -NEAR * sum(tails[side].end for side in SIDES)
    joined = {side: tails[side].joined(near) for side in SIDES}
    return Survey(rows, joined, {side: max(found) for side, found in sizes.items()}, bool(single))


def _largest(values: Any) -> float:
    if isinstance(values, float):
        return abs(values) if math.isfinite(values) else 0.0
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0.0))


def _faults(rows: OutcomeRows, frame: Frame) -> dict[str, Any]:
    columns, cells = observe(rows.response, rows.limits, frame), recorded(rows.response, frame).cells
    marks = {side: limit.marks(side, frame, cells) for side, limit in rows.limits.items() if limit.flagged}
    marked = np.logical_or.reduce([np.zeros(frame.size, bool), *marks.values()])
    y = np.clip(columns["y"], columns.get("left", -np.inf), columns.get("right", np.inf))
    undefined = frame.where(np.isnan(columns["y"]) & ~marked)
    texts = [(name, undefined.columns[name]) for name in rows.response.variables]
    words = [(name, text.stray_word()) for name, text in texts if isinstance(text, Text) and undefined.size]
    if undefined.size and all(word is None for _, word in words):
        rows.response.require_finite(np.full(undefined.size, np.nan), undefined)
    faults: dict[str, Any] = {
        side: np.count_nonzero(mask & ~np.isfinite(columns[side])) for side, mask in marks.items()
    }
    return faults | {
        "words": [pair for pair in words if pair[1] is not None][:1],
        "both": np.count_nonzero(marked & censored_on("left", columns) & censored_on("right", columns)),
        "low": np.count_nonzero(~marked & (y == -np.inf)),
        "high": np.count_nonzero(~marked & (y == np.inf)),
    }


def _refuse_faults(rows: OutcomeRows, faults: Mapping[str, Any]) -> None:
    for name, word in sorted(faults.get("words", ()), key=str):
        if re.fullmatch(r"[<≤>≥=\s+-]*[\d.]*\d,\d[\d.,]*\s*", str(word)):
            raise CornerfitError(
                f"Column {name!r} is the outcome, but it holds {word!r}, a number with a comma. Write its cells with a "
                "decimal point and no thousands separator, as in 1250.5 and <0.5."
            )
        flag = f"{Expression.column(name).typed} == {word!r}"
        sides = {side for side, signs in SIGNS.items() if str(word).lstrip().startswith(tuple(signs))} or SIDES
        remedies = (
            f'If it marks a value {BEYOND[side]} a limit, pass that as {side}=, with {side}_censored="{flag}". '
            for side in sides
        )
        raise CornerfitError(
            f"Column {name!r} is the outcome, but it holds the text {word!r}. {''.join(remedies)}If it is a slip, mend "
            "that cell."
        )
    for side in SIDES:
        if faults.get(side):
            raise CornerfitError(
                f"{count(faults[side], 'row')} marked as {side}-censored have no finite value of {rows.name} to be "
                f"censored at. Pass their limit as {side}=."
            )
    if faults.get("both"):
        raise CornerfitError(
            f"{count(faults['both'], 'row')} would be censored on both sides. Check the flags and limits of those rows."
        )
    if faults.get("low"):
        raise misplaced_limits.log_of_zero(rows, faults["low"])
    if faults.get("high"):
        raise CornerfitError(
            f"{rows.name} is infinite in {count(faults['high'], 'row')}. If those lie above a limit, pass it as "
            "right=; otherwise mend them."
        )
