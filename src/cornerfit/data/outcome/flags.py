"""The limit of rows that a flag or a cell marks as censored, and marks that cannot be right."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula.expression import Expression
from cornerfit.data.outcome import misplaced_limits
from cornerfit.data.outcome.censoring import SIDES, Limit, recorded
from cornerfit.data.outcome.limit_scale import refuse_other_scale
from cornerfit.data.outcome.misplaced_limits import typed
from cornerfit.data.outcome.outcome_rows import OutcomeRows, depth_inside, number
from cornerfit.data.outcome.pileups import tally
from cornerfit.data.outcome.survey import BEYOND, Survey
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, count
from cornerfit.numerics import Array

_OPPOSITE = {"left": "right", "right": "left"}
_AGREES = 1e-3  # of the spread: a flagged row this near to the limit given for it bears that limit out


def flagged_limit(rows: OutcomeRows, side: str, survey: Survey, insists: bool, truncates: bool) -> Limit:
    """A side on which flags or cells decide. A limit that comes with them may hold for every row."""
    limit, agrees = rows.limits[side], 0.0
    if limit.at is not None:
        distances = rows.distances(side, limit)
        agrees = max(_AGREES * distances.spread, rows.rounding(distances, survey.sizes[side], survey.single))
        if isinstance(limit.at, Expression):
            misplaced_limits.refuse_flag(rows, side, limit)
        refuse_other_scale(rows, side, limit, distances, agrees * _AGREES)
    extreme, far_end = survey.extreme(side), survey.extreme(_OPPOSITE[side])

    def look(frame: Frame, copies: Array | None) -> Array:
        (y, cells), at = recorded(rows.response, frame), limit.values(frame)
        depth = depth_inside(side, y, at)
        marked, unknown = limit.marks(side, frame, cells), np.isnan(at)
        beyond = depth < -agrees
        kinds = _Marks(
            rows=marked,
            at_extreme=marked & (y == extreme),
            at_far_end=marked & (SIDES[side] * (y - far_end) <= 0),
            at_limit=marked & (np.abs(depth) <= agrees),
            beyond=marked & beyond,
            valued_beyond=marked & beyond & np.isfinite(y),
            others_beyond=~marked & beyond,
            disagreeing=unknown | (marked & (depth > agrees)),
        )
        return np.array([tally(kind, copies) for kind in kinds])

    marks = _Marks(*rows.sum(look))
    if not insists:
        _refuse_wrong_marks(rows, side, survey, marks)
    # Flagged rows beyond the limit hold stand-ins for it, such as 0 or half of it, unless real values lie there too.
    if marks.valued_beyond and marks.others_beyond > (0 if marks.at_limit else marks.beyond / 4):
        if truncates and limit.at == 0:  # the default, which gives way to the marks
            return replace(limit, complete=False)
        raise CornerfitError(
            f"{count(marks.valued_beyond, 'row')} marked as {side}-censored and {marks.others_beyond:,.0f} unmarked "
            f"lie {BEYOND[side]} {typed(side, limit)}, so the marked values could be limits or stand-ins. If each is "
            f"its row's limit, leave {side}= out. If they are stand-ins, such as half of the limit, write the limit "
            "in those cells."
        )
    return replace(limit, complete=not (marks.disagreeing or marks.others_beyond), beyond=round(marks.beyond))


class _Marks(NamedTuple):
    """Where the marked rows of one side lie: masks for one frame, and counts for the sample."""

    rows: Any
    at_extreme: Any
    at_far_end: Any  # as far inside as any unmarked row
    at_limit: Any
    beyond: Any
    valued_beyond: Any  # which leaves out the log of 0
    others_beyond: Any
    disagreeing: Any


def _refuse_wrong_marks(rows: OutcomeRows, side: str, survey: Survey, marks: _Marks) -> None:
    limit, other = rows.limits[side], _OPPOSITE[side]
    if survey.crowded(side, 5):
        # Beside marked rows, the last of the others are no strays.
        pile = rows.pile(side, survey.extreme(side), survey.single) if marks.rows else survey.pile(side)
        if pile.stands_out(5) and pile.rows > marks.at_extreme and (not marks.rows or pile.large):
            raise CornerfitError(
                f"{count(pile.rows, 'row')} of {rows.name} pile up at {number(pile.at)}, but are not marked as "
                f"{side}-censored, while {marks.rows:,.0f} others are. Check that {side}_censored= is true for the "
                f"censored rows, or pass {side}=None if the marks are right."
            )
    if limit.flag is None:
        return
    flag = f"{side}_censored={limit.flag.text!r}"
    if not marks.rows:
        raise CornerfitError(
            f"{flag} is true in no row. Check how the censored rows are coded, or leave it out if there are none."
        )
    if marks.at_far_end == marks.rows >= 5 and np.isfinite(survey.extreme(other)):
        raise CornerfitError(
            f"{flag} says that {rows.name} lies {BEYOND[side]} its recorded value, but all {marks.rows:,.0f} marked "
            f"rows are at or {BEYOND[other]} every other row. Pass it as {other}_censored=, or pass {side}=None if "
            "the marks are right."
        )
