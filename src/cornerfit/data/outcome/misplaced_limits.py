"""Limits that cannot be what the user meant. Each would give wrong estimates and no other sign."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import logged
from cornerfit.data.outcome.censoring import SIDES, Limit, recorded
from cornerfit.data.outcome.outcome_rows import OutcomeRows, Pile, number
from cornerfit.data.outcome.pileups import Distances, Extreme, tally
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, count
from cornerfit.numerics import Array

_MOST_GROUPS = 200  # distinct limits that are each checked for a pile-up of their own
_SAME = 1e-6  # relative


def typed(side: str, limit: Limit) -> str:
    return f"{side}={limit.text!r}" if isinstance(limit.at, Expression) else f"{side}={number(limit.at or 0.0)}"


def refuse_flag(rows: OutcomeRows, side: str, limit: Limit) -> None:
    """A column of 0 and 1 is a flag, unless rows lie at each of the two, as they would at real limits."""

    def look(frame: Frame, copies: Array | None) -> Array:
        at, depth = limit.values(frame), rows.depths(side, limit, frame)
        kinds = ((at != 0) & (at != 1), at == 0, at == 1, (at == 0) & (depth == 0), (at == 1) & (depth == 0))
        return np.array([np.any(kind) for kind in kinds], float)

    others, zeros, ones, at_zero, at_one = rows.sum(look)
    if not others and zeros and ones and not (at_zero and at_one):
        raise CornerfitError(
            f"{typed(side, limit)} is only ever 0 or 1 (false or true), so it marks rows and is no limit on "
            f"{rows.name}. Pass {side}_censored={limit.text!r} in its place."
        )


def refuse_raw_units(rows: OutcomeRows, side: str, limit: Limit, distances: Distances, rounding: float) -> None:
    """A limit is on the scale of the formula's outcome. Beside log(y), one in the units of y censors other rows."""
    response = rows.response
    if response.bare or len(response.variables) != 1:
        return
    name, outward = response.variables[0], SIDES[side]

    def look(frame: Frame, copies: Array | None) -> Array:
        raw, at = recorded(Expression.column(name), frame).y, limit.values(frame)
        endless, depth = np.isinf(recorded(response, frame).y), (at - raw) * outward
        there = np.isfinite(at) & (np.abs(depth) <= _SAME * np.abs(at))
        close = (depth > 0) & (depth < 0.25 * np.abs(at))
        kinds = (there, (depth < 0) & ~there & ~endless, depth > 0, close, endless)
        return np.array([tally(kind, copies) for kind in kinds])

    raw_at, raw_beyond, raw_inside, raw_close, endless = rows.sum(look)
    at, beyond = distances.within(rounding), max(distances.beyond(rounding) - endless, 0)
    if endless and raw_at == endless and not beyond and distances.within(distances.spread / 8):
        return  # zeros stand for values under a threshold of 1, whose log is 0
    piles_on_raw = raw_at >= max(2, 2 * at) and not raw_beyond
    zeros_below_raw = endless and beyond >= 5 and raw_close and not raw_beyond
    only_raw_is_reached = logged(response) and not (at or beyond or endless) and raw_inside and raw_at + raw_beyond
    if not (piles_on_raw or zeros_below_raw or only_raw_is_reached):
        return
    if endless and raw_at == endless:
        raise log_of_zero(rows, endless)
    own = limit.at.typed if isinstance(limit.at, Expression) else number(limit.at or 0.0)
    mended = re.sub(rf"`{re.escape(name)}`|\b{re.escape(name)}\b", lambda _: own, response.text)
    raise CornerfitError(
        f"{typed(side, limit)} is in the units of {name}, but a limit must be on the scale of the outcome, "
        f"{response.text}. Pass {side}={mended!r}."
    )


def log_of_zero(rows: OutcomeRows, zeros: float) -> CornerfitError:
    name = rows.response.variables[0] if rows.response.variables else rows.name
    return CornerfitError(
        f"{rows.name} is minus infinity in {count(zeros, 'row')}, as the log of 0 is. If those rows stand for values "
        f"under a threshold c, pass left='log(c)'. If they are real zeros, model {name} itself, by cf.tobit, "
        "cf.hurdle (whose amount is logged) or cf.exponential."
    )


def refuse_near_miss(rows: OutcomeRows, side: str, limit: Limit, distances: Distances, rounding: float) -> None:
    """Rows that crowd just inside a limit were censored there, and the limit or the outcome was rounded since."""
    if limit.at == 0:  # zero survives any rounding, and small amounts may crowd beside it
        return
    for far in distances.spread * np.array([1e-5, 1e-4, 1e-3]):
        if far > rounding and distances.cluster(rounding, far, 10, 8.0):
            raise CornerfitError(
                f"{count(distances.within(far) - distances.within(rounding), 'row')} of {rows.name} crowd just inside "
                f"{typed(side, limit)}, within {2 * far:.1g} of it, as when one of the two was rounded. Pass the limit "
                f"with the outcome's own digits, or mark the censored rows with {side}_censored=."
            )


def refuse_unreached(rows: OutcomeRows, side: str, limit: Limit, pile: Pile) -> None:
    if pile.stands_out(5):
        raise CornerfitError(
            f"No row of {rows.name} is at {typed(side, limit)}, but {count(pile.rows, 'row')} pile up at "
            f"{number(pile.at)}. Pass {side}={number(pile.at)}, or {side}=None if that is not a limit."
        )


def refuse_unreached_groups(rows: OutcomeRows, side: str, limit: Limit, rounding: float) -> None:
    """Where limits by row take few values, the rows that share one are checked as a whole sample is."""

    def reached(frame: Frame, copies: Array | None) -> dict[float, float]:
        codes, values = pd.factorize(limit.values(frame))
        if len(values) > _MOST_GROUPS:
            return {np.inf: np.nan}
        hits = np.bincount(codes[codes >= 0], (rows.depths(side, limit, frame) <= rounding)[codes >= 0], len(values))
        return dict(zip(values.tolist(), hits.tolist(), strict=True))

    found = rows.sum(reached)
    unreached = sorted(value for value, hits in found.items() if np.isfinite(value) and not hits)
    if not unreached or len(found) > _MOST_GROUPS or np.isnan(list(found.values())).any():
        return

    def nearest(frame: Frame, copies: Array | None) -> tuple[Any, ...]:
        at, depth = limit.values(frame), rows.depths(side, limit, frame)
        groups = (at == value for value in unreached)
        return tuple((Extreme.of(depth[g], None if copies is None else copies[g]), tally(g, copies)) for g in groups)

    for value, (extreme, size) in zip(unreached, rows.sum(nearest), strict=True):
        if extreme.rows >= max(5, 2 * extreme.neighbours, size / 10):
            raise CornerfitError(
                f"Where {limit.text} is {number(value)}, no row of {rows.name} is at that limit, but "
                f"{count(extreme.rows, 'row')} pile up at {value - SIDES[side] * extreme.value:.10g}. Mend "
                f"{limit.text} in those rows, or mark the censored rows with {side}_censored=."
            )
