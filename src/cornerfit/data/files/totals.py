"""Rows that sum up other rows. A label alone does not settle it: a firm may be called Total, and a rating Average."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

import numpy as np

from cornerfit.numerics import Array, Mask

SUMS = r"(sub)?totals?|totaal|totale|sum|summe|somme|suma|gesamt\w*|insgesamt|(teil)?ergebnis"
_MEANS = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|media"
_STATISTICS: dict[str, list[Callable[[Array], float]]] = {
    SUMS: [np.sum, np.mean],
    _MEANS: [np.mean],
    "median": [np.median],
    r"sd|std\w*|standard deviation": [np.std, lambda values: float(np.std(values, ddof=1))],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "n|count|obs|anzahl": [len],
}
LABEL = rf"(?i)\b({'|'.join(_STATISTICS)})\b"
_MOST_LABELLED = 2_000
_FOOT_ROWS = 12


def _agrees(values: Array, wanted: Array) -> Mask:
    """Equal, but for the rounding of a printed figure."""
    whole = values == np.round(values)
    return np.abs(values - wanted) <= np.where(whole, 1e-4, 5e-3) * np.abs(wanted)


def _summarises(numbers: Array, row: int, block: Array, statistics: list[Callable[[Array], float]]) -> bool:
    """Whether two thirds of the row's figures are such statistics of the block's columns."""
    votes = []
    for value, column in zip(numbers[:, row], block, strict=True):
        if np.isfinite(value) and len(column := column[np.isfinite(column)]) > 1:
            votes.append(bool(_agrees(value, np.array([statistic(column) for statistic in statistics])).any()))
    return bool(votes) and 3 * sum(votes) >= 2 * len(votes) and bool(np.nan_to_num(numbers[:, row]).any())


def labelled(numbers: Array, labels: Mapping[int, str]) -> list[int]:
    """Of the rows with a label such as "North total" or "Mean", those whose figures bear it out.

    `numbers` is (columns × rows). A row may sum up the rows above it, those below it, or all of them.
    """
    size, rows, found = numbers.shape[1], sorted(labels), []
    ordinary = numbers[:, np.setdiff1d(np.arange(size), rows)]
    for place, row in enumerate(rows if len(rows) <= _MOST_LABELLED else ()):
        statistics = [
            f for words, own in _STATISTICS.items() if re.search(rf"(?i)\b({words})\b", labels[row]) for f in own
        ]
        is_sum, recurs = np.sum in statistics, list(labels.values()).count(labels[row]) > 1
        blocks = [ordinary] if not recurs and (row >= size - _FOOT_ROWS or row < _FOOT_ROWS) else []
        above, below = rows[place - 1] + 1 if place else 0, rows[place + 1] if place + 1 < len(rows) else size
        if is_sum or (np.mean in statistics and not recurs):
            blocks += [numbers[:, above:row], numbers[:, row + 1 : below]]
        # A recurring label may be a level, and a level's row can equal the mean of two others by chance.
        if any(_summarises(numbers, row, block, [np.sum] if recurs else statistics) for block in blocks):
            found.append(row)
    return found


def _chain(numbers: Array) -> list[int]:
    """Rows that each equal the sum since the last such row, if they run on to the table's end."""
    values, start = np.nan_to_num(numbers), 0
    found: list[int] = []
    while start < values.shape[1] and len(found) < _MOST_LABELLED:
        rest = values[:, start:]
        sums, terms = np.cumsum(rest, axis=1) - rest, np.cumsum(rest != 0, axis=1) - 1
        votes = np.count_nonzero((terms > 1) & (rest != 0) & (np.abs(rest - sums) <= 1e-4 * np.abs(sums)), axis=0)
        hits = np.flatnonzero((votes > 0) & (2 * votes >= np.count_nonzero(rest, axis=0)))
        if not len(hits):
            break
        # A short block adds up by chance, as the ids 1 + 2 = 3 do: take the row with most votes, then the latest.
        found.append(start + int(hits[votes[hits] == votes[hits].max()][-1]))
        start = found[-1] + 1
    # The last row may be a grand total, which ends no block of its own.
    return found if values.shape[1] - start <= (len(found) > 1) else []


def unlabelled(numbers: Array) -> list[int]:
    """Subtotals below or above their rows, and a grand total at either end. A few rows could add up by chance."""
    size = numbers.shape[1]
    if size < 10 or not len(numbers):
        return []
    found = _chain(numbers) or [size - 1 - row for row in _chain(numbers[:, ::-1])]
    for row in {0, size - 1} - set(found):
        others = np.delete(numbers, [*found, row], axis=1)
        totals, filled = np.nansum(others, axis=1), np.nan_to_num(numbers[:, row]) != 0
        if np.any(
            filled
            & _agrees(np.round(numbers[:, row], 9), totals)
            & (np.count_nonzero(np.nan_to_num(others), axis=1) >= 10)
            & (np.nansum(np.abs(others), axis=1) == np.abs(totals))
        ):
            found.append(row)
    return found
