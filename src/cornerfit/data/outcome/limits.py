"""An outcome's limits, from what the call says of them to what its rows bear out."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula import syntax
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import logged
from cornerfit.data.outcome import misplaced_limits
from cornerfit.data.outcome.censoring import SIDES, SIGNS, Limit, censored_on, flag_truth, observe, recorded
from cornerfit.data.outcome.limit_scale import refuse_other_scale
from cornerfit.data.outcome.misplaced_limits import typed
from cornerfit.data.outcome.outcome_rows import OutcomeRows, Pile, number
from cornerfit.data.outcome.pileups import Extreme as Extreme
from cornerfit.data.outcome.pileups import Tail, tally
from cornerfit.data.sample.request import Rule
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.errors import CornerfitError, count, warn
from cornerfit.numerics import Array, Mask

AUTO = "auto"
_SHARE_CEILINGS = (1.0, 100.0)
_ENDS = {"left": "minimum", "right": "maximum"}
_BEYOND = {"left": "below", "right": "above"}
_OPPOSITE = {"left": "right", "right": "left"}
_NEAR = 1e-5  # of the outcome's range: more than any rounding, and so a cheap first look for a pile-up
_AGREES = 1e-3  # of the spread: a flagged row this near to the limit given for it bears that limit out
_FEW_UNKNOWN = 0.05


@dataclass(frozen=True)
class Stated:
    """What a call says of the limits. A side in `automatic` was left to the data, and one in `waived` was None."""

    limits: Mapping[str, Limit] = field(default_factory=dict)
    automatic: Collection[str] = ()
    waived: Collection[str] = ()


def limit_value(side: str, given: Any) -> Expression | float | None:
    """A limit as a number, or as an expression if it varies by row. An infinite one is none."""
    if isinstance(given, Expression):
        if any(
            isinstance(node, syntax.Apply) and node.function in syntax.TRANSFORMS for node in syntax.walk(given.tree)
        ):
            raise CornerfitError(f"{side}={given.text!r} would depend on the sample. Compute it as a column first.")
        return given if given.variables else limit_value(side, given.numbers(Frame(1, {}), finite=False)[0])
    if given is None or (isinstance(given, numbers.Real) and given == SIDES[side] * np.inf):
        return None
    if not isinstance(given, numbers.Real) or isinstance(given, bool) or not np.isfinite(float(given)):
        shown = repr(given) if np.ndim(given) == 0 else type(given).__name__
        raise CornerfitError(
            f"{side}= must be a finite number, a column's name, an expression such as 'log(lod)' or None, not {shown}."
        )
    return float(given)


def missing_outcome(response: Expression, limits: Mapping[str, Limit]) -> tuple[Rule, ...]:
    """With flags, which rows are incomplete. A flagged row often has no value, yet it must stay."""
    flags = {side: limit.flag for side, limit in limits.items() if limit.flag is not None}
    names = (*response.variables, *(name for flag in flags.values() for name in flag.variables))

    def unknown(side: str, frame: Frame) -> Mask:
        # A blank among qualifiers such as '<' or 'J' is the absence of one.
        numeric = [name for name in flags[side].variables if not isinstance(frame.columns[name], Text)]
        gaps = np.logical_or.reduce([np.zeros(frame.size, bool), *map(frame.missing, numeric)])
        return gaps & np.isnan(flag_truth(flags[side], side, frame))

    def no_value(frame: Frame) -> Mask:
        marked = [limits[side].marks(side, frame, 0) for side in flags]
        return np.logical_or.reduce([*map(frame.missing, response.variables)]) & ~np.logical_or.reduce(marked)

    def no_flag(frame: Frame) -> Mask:
        return np.logical_or.reduce([unknown(side, frame) for side in flags])

    return (Rule(f"missing {response.text}", names, no_value), Rule(_UNKNOWN_FLAG, names, no_flag)) if flags else ()


_UNKNOWN_FLAG = "missing flag of censoring"


class _Survey(NamedTuple):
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
        return low.end == 0 and low.crowd >= 2 and low.following > 4 * _NEAR * self.extreme("right")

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


def settle_limits(sample: Sample, stated: Stated, truncates: bool = False, needs_left: bool = False) -> Sample:
    """The sample with its limits resolved and checked. Where they `truncate`, no row need reach them."""
    if (unknown := sample.reasons.get(_UNKNOWN_FLAG, 0)) > _FEW_UNKNOWN * sample.rows:
        raise CornerfitError(
            f"The flag of censoring is missing in {count(unknown, 'row')}, and leaving so many out could bias the fit. "
            "If a blank means that the row is not censored, fill it with 0."
        )
    rows = OutcomeRows(sample, _with_cells(OutcomeRows(sample, sample.request.limits)))
    survey, limits = _survey(rows), dict(rows.limits)
    undeclared = [side for side in stated.automatic if side not in limits]
    for side, limit in rows.limits.items():
        if limit.flagged:
            limits[side] = _flagged(rows, side, survey, side in stated.waived, truncates)
        else:
            limits[side] = _checked(rows, side, limit, survey, truncates)
    if "left" in undeclared and (corner := _corner_at_zero(rows, survey, needs_left)):
        limits["left"] = corner
    elif "left" in undeclared and (needs_left or not limits):
        raise _no_default(rows, survey, needs_left)
    for side in undeclared:
        if side not in limits:
            _check_undeclared(rows, side, survey)
    return sample.with_limits(limits)


def _with_cells(rows: OutcomeRows) -> dict[str, Limit]:
    limits = dict(rows.limits)
    if set(rows.response.variables) & rows.sample.texts:
        found = rows.sum(lambda frame, _: dict.fromkeys(np.unique(recorded(rows.response, frame).cells).tolist(), 1))
        limits |= {side: replace(limits.get(side, Limit()), cells=True) for side in SIDES if SIDES[side] in found}
    return limits


def _survey(rows: OutcomeRows) -> _Survey:
    """One pass, which also refuses the rows that have neither a finite value nor a limit to be censored at."""

    def look(frame: Frame, copies: Array | None) -> tuple[Any, ...]:
        y, kept = rows.unclaimed(frame, copies)
        ordered, faults = np.sort(y), {}
        low, high = (float(ordered[0]), float(ordered[-1])) if len(y) else (np.nan, np.nan)
        if not math.isfinite(low + high) or any(limit.flagged for limit in rows.limits.values()):
            faults, finite = _faults(rows, frame), np.isfinite(y)
            y, kept, ordered = y[finite], None if kept is None else kept[finite], ordered[np.isfinite(ordered)]
            low, high = ordered.min(initial=np.inf), ordered.max(initial=-np.inf)
        kept, near = None if kept is None else kept[np.argsort(y)], _NEAR * (high - low + max(abs(low), abs(high)))
        tails = {
            "left": [Tail.of(ordered, kept, near)],
            "right": [Tail.of(-ordered[::-1], None if kept is None else kept[::-1], near)],
        }
        sizes = {side: [_largest(limit.values(frame))] for side, limit in rows.limits.items()}
        single = any(getattr(column, "dtype", None) == np.float32 for column in frame.columns.values())
        return tails, sizes, single, faults

    tails, sizes, single, faults = rows.sum(look)
    _refuse_faults(rows, faults)
    near = -_NEAR * sum(min(tail.end for tail in tails[side]) for side in SIDES)
    joined = {side: Tail.joined(tails[side], near) for side in SIDES}
    return _Survey(rows, joined, {side: max(found) for side, found in sizes.items()}, bool(single))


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
            f'If it marks a value {_BEYOND[side]} a limit, pass that as {side}=, with {side}_censored="{flag}". '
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


def _checked(rows: OutcomeRows, side: str, limit: Limit, survey: _Survey, truncates: bool) -> Limit:
    """A limit that alone decides which rows are censored."""
    if side == "left" and limit.at == 0 and survey.clean_zeros and not rows.claiming and rows.response.bare:
        return replace(limit, complete=True, rounding=0.0, beyond=0)
    distances = rows.distances(side, limit)
    rounding = rows.rounding(distances, survey.sizes.get(side, 0.0), survey.single)
    at, beyond, by_row = distances.within(rounding), distances.beyond(rounding), isinstance(limit.at, Expression)
    if by_row:
        misplaced_limits.refuse_flag(rows, side, limit)
    refuse_other_scale(rows, side, limit, distances, rounding, truncates)
    if by_row and beyond > max(at, rows.total / 2):
        misplaced_limits.refuse_codes(rows, side, limit, beyond)
    pile = survey.pile(side) if not (at or beyond) and np.isfinite(survey.extreme(side)) else None
    if pile is not None and truncates:
        misplaced_limits.refuse_censored_sample(rows, side, limit, pile, distances)
    elif pile is not None:
        misplaced_limits.refuse_unreached(rows, side, limit, pile)
        warn(f"No row of {rows.name} reaches {typed(side, limit)}; the nearest is {number(survey.extreme(side))}.")
    # Whole numbers from 1 up may well be truncated at 0.999.
    if not (truncates and pile is not None and not by_row and pile.rows < misplaced_limits.MASS * pile.neighbours):
        misplaced_limits.refuse_near_miss(rows, side, limit, distances, rounding)
    if by_row:
        misplaced_limits.refuse_unreached_groups(rows, side, limit, rounding, truncates)
    # A limit that only censored rows have is their flag, and says nothing of the other rows.
    complete = not by_row or truncates or bool(distances.inside(rounding)) or at + beyond < 5
    rounded = at > distances.within(0.0)
    return replace(limit, complete=complete, rounding=rounding if rounded else 0.0, beyond=round(beyond))


def _flagged(rows: OutcomeRows, side: str, survey: _Survey, insists: bool, truncates: bool) -> Limit:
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
        (y, cells), depth = recorded(rows.response, frame), rows.depths(side, limit, frame)
        marked, unknown = limit.marks(side, frame, cells), np.isnan(limit.values(frame))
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
            f"lie {_BEYOND[side]} {typed(side, limit)}, so the marked values could be limits or stand-ins. If each is "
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


def _refuse_wrong_marks(rows: OutcomeRows, side: str, survey: _Survey, marks: _Marks) -> None:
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
            f"{flag} says that {rows.name} lies {_BEYOND[side]} its recorded value, but all {marks.rows:,.0f} marked "
            f"rows are at or {_BEYOND[other]} every other row. Pass it as {other}_censored=, or pass {side}=None if "
            "the marks are right."
        )


def _corner_at_zero(rows: OutcomeRows, survey: _Survey, needs_left: bool) -> Limit | None:
    zero = Limit(0.0)
    if not abs(survey.extreme("left")) <= _NEAR * abs(survey.extreme("right")):
        return None
    if _zero_is_log_of_one(rows, survey, needs_left):
        # Such a 0 is a minimum like any other. It is the limit only if rows pile up there and the call has no other.
        pile = survey.pile("left")
        if (rows.limits and not needs_left) or not (pile.large or pile.stands_out(5)):
            return None
    if survey.clean_zeros and not rows.claiming:
        return zero
    distances = rows.distances("left", zero)
    rounding = rows.rounding(distances, 0.0, survey.single)
    if distances.beyond(rounding) or distances.within(rounding) < 2:
        return None
    return replace(zero, rounding=rounding if distances.within(rounding) > distances.within(0.0) else 0.0)


def _zero_is_log_of_one(rows: OutcomeRows, survey: _Survey, needs_left: bool) -> bool:
    """The formula may say so. Beside a flag, as for durations, so does a next value that is a whole number's log."""
    if log := logged(rows.response):
        return log.shift != 1
    if needs_left or not any(limit.flagged for limit in rows.limits.values()):
        return False
    following = survey.tails["left"].following
    return any(abs(following - math.log(whole)) < 1e-5 for whole in range(2, 15))


def _found(rows: OutcomeRows, side: str, survey: _Survey, pile: Pile) -> str:
    if not pile.strays:
        return f"{count(pile.rows, 'row')} of {rows.name} pile up at its {_ENDS[side]} of {number(pile.at)}."
    return (
        f"{count(pile.rows, 'row')} of {rows.name} pile up at {number(pile.at)}, with only "
        f"{count(pile.strays, 'row')} {_BEYOND[side]}, as far as {number(survey.extreme(side))}. Mend any that is a "
        "slip or a code for a missing value."
    )


def _no_default(rows: OutcomeRows, survey: _Survey, needs_left: bool) -> CornerfitError:
    low, high = (survey.pile(side) for side in SIDES)
    if low.strays:
        found = f"{_found(rows, 'left', survey, low)} Pass left={number(low.at)} to count them as censored there."
    elif low.large or low.stands_out(5 if low.at == 0 else 2):
        found = f"{count(low.rows, 'row')} pile up at {number(low.at)}. Pass left={number(low.at)}."
    elif needs_left and (high.strays or high.large or high.stands_out(3)):
        found = (
            f"{count(high.rows, 'row')} pile up at the top, at {number(high.at)}. For a hurdle there, write the "
            f"outcome as I({number(high.at)} - {rows.response.operand}) and leave out right=. Otherwise use cf.tobit."
        )
    elif high.strays:
        found = f"{_found(rows, 'right', survey, high)} Pass right={number(high.at)} to count them as censored there."
    elif high.large or high.stands_out(3):
        found = f"{count(high.rows, 'row')} pile up at its maximum. Pass right={number(high.at)}."
    else:
        found = f"it is {number(low.at)}, and no pile-up shows. Pass the limit as left= or right=, or use cf.ols."
    return CornerfitError(f"The default limit left=0 needs rows to pile up at a smallest {rows.name} of 0, but {found}")


def _check_undeclared(rows: OutcomeRows, side: str, survey: _Survey) -> None:
    if not survey.crowded(side, 3) or (survey.extreme("left") == survey.extreme("right") and not rows.limits):
        return
    pile = survey.pile(side)
    found = _found(rows, side, survey, pile)
    remedy = f"Pass {side}={number(pile.at)} if that is a limit, or {side}=None if it is not."
    if pile.rows + pile.neighbours == rows.total:
        event = f"I({rows.response.operand} == {number(pile.at)})"
        remedy = f"It takes only two values, so use cf.probit with the outcome {event}; {side}=None insists."
    if side == "right" and pile.at in _SHARE_CEILINGS and (pile.stands_out(3) or pile.rows >= max(3, rows.total / 100)):
        raise CornerfitError(f"{rows.name} looks like a share: {found} {remedy}")
    if pile.large:
        raise CornerfitError(f"{found} {remedy}")
    if pile.stands_out(5):
        warn(f"{found} {remedy}")


def for_every_row(sample: Sample, who: str, sides: Collection[str] = SIDES) -> Sample:
    """The sample of a model that needs every row's limit. Flags give it if they all mark one value that none passes.

    The model can be fitted without the limits of other `sides`, which only some of its answers need.
    """
    rows = OutcomeRows(sample, sample.recipe.limits)
    limits = dict(rows.limits)
    for side, limit in rows.limits.items():
        if limit.complete:
            continue

        def look(frame: Frame, copies: Array | None, side: str = side) -> list[tuple[float, float]]:
            columns = observe(rows.response, rows.limits, frame)
            outward, marked = SIDES[side] * columns["y"], censored_on(side, columns)
            return [(outward[marked].min(initial=np.inf), outward.max())]

        innermost, outermost = (ends := np.array(rows.sum(look)))[:, 0].min(), ends[:, 1].max()
        if innermost == outermost:
            limits[side] = replace(limit, at=float(SIDES[side] * outermost), complete=True)
        elif side in sides:
            raise CornerfitError(
                f"{who} needs the {side} limit of every row, censored or not, and the marks give it only for the "
                f"censored ones. Pass as {side}= a column with each row's limit, or use cf.tobit, which needs none."
            )
    return sample.with_limits(limits)


def require_binary(sample: Sample, role: str) -> None:
    response = sample.recipe.responses[role]

    def strays(frame: Frame) -> list[float]:
        values = response.numbers(frame)
        return values[(values != 0) & (values != 1)][:1].tolist()

    if found := sample.frames(response.variables).sum(strays):
        raise CornerfitError(
            f"{response.text} must be 0 or 1, but holds {found[0]:g}. Write in its place the comparison that marks the "
            f"event, such as I({response.typed} > 0) or I({response.typed} == {found[0]:g})."
        )
