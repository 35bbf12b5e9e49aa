"""Whether a column is a function of another in a shape that no link describes: steps, kinks or any smooth curve."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from cornerfit.data.variables.link_search import counts_points
from cornerfit.numerics import Array, Integers

_PROOF, _POINT_PROOF = 20.0, 3.0  # the log of the odds against chance, among the units and among the source's values
_MOST_BENDS, _MOST_STEPS = 20, 12
_FEW_COUNTS = 25  # a count with no more values may have a function of any shape
_STRAY_SHARE = 0.005  # of the units, which may be typing errors


def is_function(column: Array, source: Array, units: Integers, split: Callable[[float], Array]) -> bool:
    """`split` counts the table's rows in which the column has a given value, and those in which it has another.

    Rows with one value of `units` may be no independent evidence, as those of one state are not. The rows themselves
    count where the source's values are not the marks of such groups: it is a count, or units share its values.
    """
    ordered = np.column_stack([source, column, units])[np.lexsort((units, column, source))]
    distinct = ordered[np.append(True, np.any(ordered[1:] != ordered[:-1], axis=1))]  # np.unique by rows is slow
    x, starts, counts = np.unique(distinct[:, 0], return_index=True, return_counts=True)
    y = distinct[starts + counts // 2, 1]
    strays = np.count_nonzero(distinct[:, 1] != np.repeat(y, counts))
    levels, points = np.unique(y, return_counts=True)
    values = len(levels)
    if len(x) < 3 or values < 2 or strays > _STRAY_SHARE * len(distinct):
        return False
    gaps, usual = np.diff(x), float(levels[np.argmax(points)])
    is_count = len(x) <= _FEW_COUNTS and np.mean(gaps < 1.01 * gaps.min()) > 0.6
    if is_count and not strays and _orders(split(usual)) - len(x) * np.log(values) >= _PROOF:
        return values > 2 or not any(_in_a_valley(x, jump) for jump in (np.flatnonzero(np.diff(y)) + 1).tolist())
    if values <= _MOST_STEPS:
        jumps = np.flatnonzero(np.diff(y)) + 1
        breaks = float(len(jumps))
        if breaks > values or any(_in_a_valley(x, jump) for jump in jumps.tolist()):
            return False
    else:
        breaks = _bends(x, y) / 2
        if 2 * breaks > min(_MOST_BENDS, max(2, len(x) / 8)) or (values == len(x) and counts_points(y, values)):
            return False
    by_luck = (breaks + 2 * strays) * np.log(len(x))
    among_units = _orders(np.unique(distinct[:, 1], return_counts=True)[1])
    if len(x) >= 6 and _orders(points) - by_luck >= _POINT_PROOF and among_units - by_luck >= _PROOF:
        return True
    shared = min(counts[y == usual].max(), counts[y != usual].max()) > 1
    return bool(shared and _orders(split(usual)) - by_luck >= _PROOF)


def _orders(counts: Array | Integers) -> float:
    """The log of the number of orders in which values with these counts could stand."""
    return float(special.gammaln(counts.sum() + 1) - special.gammaln(counts + 1).sum())


def _in_a_valley(x: Array, jump: int) -> bool:
    """Whether x is sparse around a jump. Then the column may have moved x so far that its groups do not overlap."""
    reach = max(1, min(jump, len(x) - jump) // 4)
    if min(jump, len(x) - jump) < 3:
        return False
    below, around, above = np.diff(x[[jump - 3 * reach, jump - reach, jump + reach - 1, jump + 3 * reach - 1]])
    return bool(around > 2 * max(below, above))


def _bends(x: Array, y: Array) -> int:
    """How many points lie neither on the line through their two neighbours nor on the cubic through four."""
    inner, sizes = np.arange(2, len(x) - 2), np.abs(y - np.median(y))
    sizes += np.median(sizes)
    off = np.ones(len(inner), bool)
    for steps in ((-1, 1), (-2, -1, 1, 2)):
        gap, room = y[inner], sizes[inner]
        for step in steps:
            others = np.array([x[inner + other] for other in steps if other != step])
            weight = np.prod((x[inner] - others) / (x[inner + step] - others), axis=0)
            gap, room = gap - weight * y[inner + step], room + np.abs(weight) * sizes[inner + step]
        off &= np.abs(gap) > 1e-5 * room
    return int(off.sum())
