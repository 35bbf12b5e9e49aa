"""An outcome's limits, from what the call says of them to what its rows bear out."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula import syntax
from cornerfit.data.formula.conditions import truth
from cornerfit.data.formula.expression import Expression
from cornerfit.data.outcome import misplaced_limits
from cornerfit.data.outcome.censoring import SIDES, Limit, censored_on, observe, recorded
from cornerfit.data.outcome.misplaced_limits import typed
from cornerfit.data.outcome.outcome_rows import OutcomeRows, Pile, number
from cornerfit.data.outcome.pileups import Distances, tally
from cornerfit.data.outcome.pileups import Extreme as Extreme
from cornerfit.data.sample.request import Rule
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.errors import CornerfitError, count, warn
from cornerfit.numerics import Array, Mask

AUTO = "auto"
_SHARE_CEILINGS = (1.0, 100.0)
_ENDS = {"left": "minimum", "right": "maximum"}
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
        return gaps & np.isnan(truth(flags[side], frame, f"{side}_censored"))

    def no_value(frame: Frame) -> Mask:
        marked = [limits[side].marks(side, frame, 0) for side in flags]
        return np.logical_or.reduce([*map(frame.missing, response.variables)]) & ~np.logical_or.reduce(marked)

    def no_flag(frame: Frame) -> Mask:
        return np.logical_or.reduce([unknown(side, frame) for side in flags])

    return (Rule(f"missing {response.text}", names, no_value), Rule(_UNKNOWN_FLAG, names, no_flag)) if flags else ()


_UNKNOWN_FLAG = "missing flag of censoring"


class _Survey(NamedTuple):
    """The extremes of the unclaimed rows, and an upper bound on the rows that pile up at each."""

    extremes: dict[str, float]
    crowds: dict[str, float]
    sizes: dict[str, float]  # each limit's largest absolute value
    single: bool  # whether a column is in single precision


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
            limits[side] = _flagged(rows, side, survey, side in stated.waived)
        else:
            limits[side] = _checked(rows, side, limit, rows.distances(side, limit), survey, truncates)
    if "left" in undeclared and (corner := _corner_at_zero(rows, survey)):
        limits["left"] = corner
    elif "left" in undeclared and (needs_left or not limits):
        raise _no_default(rows, survey)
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
        low, high, faults = y.min(initial=np.inf), y.max(initial=-np.inf), {}
        if not np.isfinite(low + high) or any(limit.flagged for limit in rows.limits.values()):
            faults, finite = _faults(rows, frame), np.isfinite(y)
            y, kept = y[finite], None if kept is None else kept[finite]
            low, high = y.min(initial=np.inf), y.max(initial=-np.inf)
        near = _NEAR * (high - low + max(abs(low), abs(high)))
        ends = {"left": [(low, tally(y <= low + near, kept))], "right": [(high, tally(y >= high - near, kept))]}
        sizes = {side: [_largest(limit.values(frame))] for side, limit in rows.limits.items()}
        single = any(getattr(column, "dtype", None) == np.float32 for column in frame.columns.values())
        return ends, sizes, single, faults

    ends, sizes, single, faults = rows.sum(look)
    _refuse_faults(rows, faults)
    extremes = {"left": min(ends["left"])[0], "right": max(ends["right"])[0]}
    near = _NEAR * (extremes["right"] - extremes["left"])
    crowds = {side: sum(n for end, n in ends[side] if abs(end - extremes[side]) <= near) for side in SIDES}
    return _Survey(extremes, crowds, {side: max(found) for side, found in sizes.items()}, bool(single))


def _largest(values: Any) -> float:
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
        flag = f"{Expression.column(name).typed} == {word!r}"
        raise CornerfitError(
            f"Column {name!r} is the outcome, but it holds the text {word!r}. If that marks a value below a limit, "
            "pass "
            f'the limit as left=, with left_censored="{flag}". If it is a slip, mend that cell.'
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


def _checked(
    rows: OutcomeRows, side: str, limit: Limit, distances: Distances, survey: _Survey, truncates: bool = False
) -> Limit:
    """A limit that alone decides which rows are censored."""
    rounding = rows.rounding(distances, survey.sizes.get(side, 0.0), survey.single)
    at, beyond, by_row = distances.within(rounding), distances.beyond(rounding), isinstance(limit.at, Expression)
    if by_row:
        misplaced_limits.refuse_flag(rows, side, limit)
    misplaced_limits.refuse_raw_units(rows, side, limit, distances, rounding)
    if not (at or beyond) and np.isfinite(extreme := survey.extremes[side]):
        pile = rows.pile(side, extreme, survey.single)
        misplaced_limits.refuse_unreached(rows, side, limit, pile)
        if not truncates:
            warn(f"No row of {rows.name} reaches {typed(side, limit)}; the nearest is {number(pile.at)}.")
    misplaced_limits.refuse_near_miss(rows, side, limit, distances, rounding)
    if by_row:
        misplaced_limits.refuse_unreached_groups(rows, side, limit, rounding)
    # A limit that only censored rows have is their flag, and says nothing of the other rows.
    complete = not by_row or truncates or bool(distances.inside(rounding)) or at + beyond < 5
    rounded = at > distances.within(0.0)
    return replace(limit, complete=complete, rounding=rounding if rounded else 0.0, beyond=round(beyond))


def _flagged(rows: OutcomeRows, side: str, survey: _Survey, insists: bool) -> Limit:
    """A side on which flags or cells decide. A limit that comes with them may hold for every row."""
    limit, extreme, agrees = rows.limits[side], survey.extremes[side], 0.0
    if limit.at is not None:
        distances = rows.distances(side, limit)
        agrees = max(_AGREES * distances.spread, rows.rounding(distances, survey.sizes[side], survey.single))
        if isinstance(limit.at, Expression):
            misplaced_limits.refuse_flag(rows, side, limit)
        misplaced_limits.refuse_raw_units(rows, side, limit, distances, agrees * _AGREES)

    def look(frame: Frame, copies: Array | None) -> Array:
        (y, cells), depth = recorded(rows.response, frame), rows.depths(side, limit, frame)
        marked, unknown = limit.marks(side, frame, cells), np.isnan(limit.values(frame))
        beyond, disagrees = depth < -agrees, unknown | (marked & (depth > agrees))
        kinds = (marked, marked & (y == extreme), marked & beyond, ~marked & beyond, disagrees)
        return np.array([tally(kind, copies) for kind in kinds])

    marked, marked_at_extreme, marked_beyond, others_beyond, disagreeing = rows.sum(look)
    if not insists and survey.crowds[side] >= 5:
        pile = rows.pile(side, extreme, survey.single)
        if pile.stands_out(5) and pile.rows > marked_at_extreme and (not marked or pile.rows >= rows.total / 10):
            raise CornerfitError(
                f"{count(pile.rows, 'row')} of {rows.name} pile up at {number(pile.at)}, but are not marked as "
                f"{side}-censored, while {marked:,.0f} others are. Check that {side}_censored= is true for the "
                f"censored rows, or pass {side}=None if the marks are right."
            )
    # If only flagged rows lie beyond the limit, their values are stand-ins for it, such as 0 or half of it.
    return replace(
        limit, complete=not (disagreeing or others_beyond), beyond=0 if others_beyond else round(marked_beyond)
    )


def _corner_at_zero(rows: OutcomeRows, survey: _Survey) -> Limit | None:
    lowest, zero = survey.extremes["left"], Limit(0.0)
    if not abs(lowest) <= _NEAR * abs(survey.extremes["right"]):
        return None
    distances = rows.distances("left", zero)
    rounding = rows.rounding(distances, 0.0, survey.single)
    if distances.beyond(rounding) or distances.within(rounding) < 2:
        return None
    return replace(zero, rounding=rounding if distances.within(rounding) > distances.within(0.0) else 0.0)


def _no_default(rows: OutcomeRows, survey: _Survey) -> CornerfitError:
    low, high = (rows.pile(side, survey.extremes[side], survey.single) for side in SIDES)
    if low.stands_out(2) or _must_be_declared(rows, low):
        found = f"{count(low.rows, 'row')} pile up at {number(low.at)}. Pass left={number(low.at)}."
    elif high.stands_out(3) or _must_be_declared(rows, high):
        found = f"{count(high.rows, 'row')} pile up at its maximum. Pass right={number(high.at)}."
    else:
        found = f"it is {number(low.at)}, and no pile-up shows. Pass the limit as left= or right=, or use cf.ols."
    return CornerfitError(f"The default limit left=0 needs rows to pile up at a smallest {rows.name} of 0, but {found}")


def _must_be_declared(rows: OutcomeRows, pile: Pile) -> bool:
    return pile.rows >= max(5, rows.total / 10)


def _check_undeclared(rows: OutcomeRows, side: str, survey: _Survey) -> None:
    if survey.crowds[side] < 3 or (survey.extremes["left"] == survey.extremes["right"] and not rows.limits):
        return
    pile = rows.pile(side, survey.extremes[side], survey.single)
    found = f"{count(pile.rows, 'row')} of {rows.name} pile up at its {_ENDS[side]} of {number(pile.at)}."
    remedy = f"Pass {side}={number(pile.at)} if that is a limit, or {side}=None if it is not."
    if pile.rows + pile.neighbours == rows.total:
        event = f"I({rows.response.operand} == {number(pile.at)})"
        remedy = f"It takes only two values, so use cf.probit with the outcome {event}; {side}=None insists."
    if side == "right" and pile.at in _SHARE_CEILINGS and (pile.stands_out(3) or pile.rows >= max(3, rows.total / 100)):
        raise CornerfitError(f"{rows.name} looks like a share: {found} {remedy}")
    if _must_be_declared(rows, pile):
        raise CornerfitError(f"{found} {remedy}")
    if pile.stands_out(5):
        warn(f"{found} {remedy}")


def for_every_row(sample: Sample, who: str, sides: Collection[str] = SIDES) -> Sample:
    """The sample of a model that needs every row's limit. Flags give it if they all mark one value that none passes."""
    rows = OutcomeRows(sample, sample.recipe.limits)
    limits = dict(rows.limits)
    for side, limit in rows.limits.items():
        if limit.complete or side not in sides:
            continue

        def look(frame: Frame, copies: Array | None, side: str = side) -> list[tuple[float, float]]:
            columns = observe(rows.response, rows.limits, frame)
            outward, marked = SIDES[side] * columns["y"], censored_on(side, columns)
            return [(outward[marked].min(initial=np.inf), outward.max())]

        innermost, outermost = (ends := np.array(rows.sum(look)))[:, 0].min(), ends[:, 1].max()
        if innermost != outermost:
            raise CornerfitError(
                f"{who} needs the {side} limit of every row, censored or not, and the marks give it only for the "
                f"censored ones. Pass as {side}= a column with each row's limit, or use cf.tobit, which needs none."
            )
        limits[side] = replace(limit, at=float(SIDES[side] * outermost), complete=True)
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
