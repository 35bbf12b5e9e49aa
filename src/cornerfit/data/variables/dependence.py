"""Whether a column is a function of another in a shape that no link describes: steps, kinks or any smooth curve."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.data.variables.catalogue import Catalogue, Variable, positions_among
from cornerfit.data.variables.link_fitting import is_trend
from cornerfit.data.variables.probe import Probe
from cornerfit.numerics import Array, Integers

_LEAST_LOG_ODDS = 20.0  # against chance, counting units or rows
_LEAST_LOG_ODDS_OF_VALUES = 3.0  # counting only the source's distinct values
_MOST_BENDS, _MOST_STEPS = 20, 12
_FEW_COUNTS = 25  # a count with no more values may have a function of any shape
_STRAY_SHARE = 0.005  # of the units, which may be typing errors
_PROBED_ROWS = 2_000


@dataclass(frozen=True)
class Dependence:
    """Some of a sample's variables in a probe's rows, where a category is the positions of its levels."""

    sample: Sample
    variables: Mapping[str, Variable]
    values: Mapping[str, Array]

    @staticmethod
    def of(sample: Sample, catalogue: Catalogue, names: Sequence[str]) -> Dependence:
        def look(frame: Frame) -> Probe:
            return Probe.of(names, [_column(frame, x, catalogue.variables[x]) for x in names], _PROBED_ROWS)

        values = dict(zip(names, sample.table.frames(names).sum(look).values, strict=True))
        return Dependence(sample, catalogue.variables, values)

    def units(self, names: Sequence[str]) -> Integers:
        """One code for the rows that agree in all of these variables."""
        return np.unique(np.array([self.values[name] for name in names]), axis=1, return_inverse=True)[1].ravel()

    def follows(self, name: str, source: str, units: Integers) -> bool:
        def rows_at(value: float) -> Array:
            def counts(frame: Frame) -> Integers:
                return np.bincount(_column(frame, name, self.variables[name]) == value, minlength=2)

            return np.asarray(self.sample.frames([name]).sum(counts), float)

        return source != name and is_function(self.values[name], self.values[source], units, rows_at)


def _column(frame: Frame, name: str, variable: Variable) -> Array:
    return positions_among(frame.columns[name], variable.levels) if variable.kind == "category" else frame.numbers(name)


def is_function(column: Array, source: Array, units: Integers, split: Callable[[float], Array]) -> bool:
    """Whether `column` follows `source` more closely than chance could explain.

    The rows of one unit, such as a state, are not independent evidence, so units are counted. Rows are counted only if
    the source cannot be a mere marker of units: it is a count, or several units share its values. `split(value)` gives
    the numbers of rows in which the column has that value and another.
    """
    moves = np.sign(np.diff(column[np.argsort(source)]))
    if len(moves) > _MOST_BENDS**2 and np.mean(moves[1:] * moves[:-1] < 0) > 0.5:
        return False  # noise turns at two points in three, and none of the shapes below comes near that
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
    if is_count and not strays and _log_orderings(split(usual)) - len(x) * np.log(values) >= _LEAST_LOG_ODDS:
        return values > 2 or not any(_is_sparse_around(x, jump) for jump in (np.flatnonzero(np.diff(y)) + 1).tolist())
    if values <= _MOST_STEPS:
        jumps = np.flatnonzero(np.diff(y)) + 1
        breaks = float(len(jumps))
        if breaks > values or any(_is_sparse_around(x, jump) for jump in jumps.tolist()):
            return False
    else:
        breaks = _bends(x, y) / 2
        if 2 * breaks > min(_MOST_BENDS, max(2, len(x) / 8)) or (values == len(x) and is_trend(y, values)):
            return False
    by_luck = (breaks + 2 * strays) * np.log(len(x))
    among_units = _log_orderings(np.unique(distinct[:, 1], return_counts=True)[1])
    if (
        len(x) >= 6
        and _log_orderings(points) - by_luck >= _LEAST_LOG_ODDS_OF_VALUES
        and among_units - by_luck >= _LEAST_LOG_ODDS
    ):
        return True
    shared = min(counts[y == usual].max(), counts[y != usual].max()) > 1
    return bool(shared and _log_orderings(split(usual)) - by_luck >= _LEAST_LOG_ODDS)


def _log_orderings(counts: Array | Integers) -> float:
    """The log of the number of orders in which values with these counts could stand."""
    return float(special.gammaln(counts.sum() + 1) - special.gammaln(counts + 1).sum())


def _is_sparse_around(x: Array, jump: int) -> bool:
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
