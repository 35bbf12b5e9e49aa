"""What text files and workbooks share: rows that are not observations, such as empty ones, notes and totals."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cornerfit.data.files.cells import cleaned
from cornerfit.data.files.reader import Reader
from cornerfit.errors import CornerfitError, count, warn
from cornerfit.numerics import Array, Mask

_WORDS = "totals?|totaal|totale|sum|summe|somme|suma|gesamt(summe)?|insgesamt|means?|average|avg"
_TOTAL = rf"(?i)^\W*((grand|sub)[- ]?)?({_WORDS})\b|\b(sub)?total\W*$"
_LONG = 10_000
_LAST_ROWS = 6  # a block of totals and averages is no longer than this


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type))


def _flags(values: Any) -> Mask:
    return np.asarray(values.fill_null(False).to_numpy(zero_copy_only=False), bool)


def _empty(column: Any) -> Mask:
    return _flags(
        pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True) if _is_text(column) else column.is_null()
    )


def _stands_out(column: Any) -> bool:
    """Whether the first or last value could be the total of a long column. This spares clean files the sums."""
    if len(column) < _LONG or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return _is_text(column) or len(column) < _LONG
    ends = [abs(column[row].as_py() or 0) for row in (0, -1)]
    return bool(max(ends) > (pc.max(pc.abs(column.slice(1, _LONG - 2))).as_py() or 0) * 3)


class Sheet(Reader):
    """Which rows count is settled on the first read. It needs the other columns only if some row looks odd."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        self.path, self.decimal, self.forced = path, decimal, decimal is not None
        self._keep: Mask | None = None

    @abstractmethod
    def cells(self, positions: Sequence[int]) -> list[Any]:
        """These columns for every row below the header, as text where they are not plain numbers."""

    def read(self, positions: Sequence[int]) -> Any:
        wanted = list(positions) if self._keep is not None else list(dict.fromkeys([*positions, 0]))
        columns = dict(zip(wanted, self.cells(wanted), strict=True))
        if self._keep is None:
            self._keep = self._observations(columns)
        kept = [
            columns[position] if self._keep.all() else columns[position].filter(self._keep) for position in positions
        ]
        names = [self.names[position] for position in positions]
        return pa.table(
            [cleaned(column, name, self.decimal, self.forced) for column, name in zip(kept, names, strict=True)], names
        )

    def _observations(self, columns: dict[int, Any]) -> Mask:
        size, first = len(columns[0]), columns[0]
        others = [column for position, column in columns.items() if position] or [first]
        bare = np.ones(size, bool)
        for column in others:
            bare = bare & _empty(column) if bare.any() else bare
        keep = np.ones(size, bool)
        if bare.any():
            rest = [position for position in range(len(self.names)) if position not in columns]
            blank = np.logical_and.reduce([bare, *map(_empty, self.cells(rest) if rest else ())])
            # Below the table, a lone cell in the first column is a note.
            below = np.logical_and.accumulate(blank[::-1])[::-1] & (_is_text(first) and len(self.names) > 2)
            keep = ~(blank & _empty(first) | below)
        if _is_text(first) and all(map(_is_text, columns.values())):  # the header again, where files were joined
            keep &= ~np.logical_and.reduce(
                [_flags(pc.equal(c, self.names[position])) for position, c in columns.items()]
            )
        totals = self._totals(
            {position: column.filter(keep) if not keep.all() else column for position, column in columns.items()}
        )
        if totals:
            warn(f"Left out of {self.path.name}: {count(len(totals), 'row')} of totals or averages.")
            keep[np.flatnonzero(keep)[totals]] = False
        return keep

    def _numbers(self, position: int, column: Any, labelled: Mask) -> Array | None:
        if _is_text(column):
            try:
                column = cleaned(
                    pc.if_else(labelled & _flags(pc.match_substring_regex(column, _TOTAL)), None, column),
                    "",
                    self.decimal,
                    self.forced,
                )
            except CornerfitError:  # said again, with the column's name, if the model uses it
                return None
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        return np.asarray(column.to_numpy(zero_copy_only=False), float) if numeric else None

    def _totals(self, columns: dict[int, Any]) -> list[int]:
        """Rows that add up others. A label alone does not settle it: a firm may be called Total."""
        size = len(columns[0])
        if size < 3:
            return []
        labels = {p: _flags(pc.match_substring_regex(c, _TOTAL)) for p, c in columns.items() if _is_text(c)}
        labelled = np.logical_or.reduce([np.zeros(size, bool), *labels.values()])
        if not labelled.any() and not any(map(_stands_out, columns.values())):
            return []
        found = {position: self._numbers(position, column, labelled) for position, column in columns.items()}
        numbers = [values for values in found.values() if values is not None]
        # A label in a column of numbers can be nothing else.
        certain = np.logical_or.reduce(
            [np.zeros(size, bool), *(flags for p, flags in labels.items() if found[p] is not None)]
        )
        if labelled.sum() <= size / 3:
            starts = np.maximum.accumulate(np.where(labelled, np.arange(size) + 1, 0))
            for row in np.flatnonzero(labelled & ~certain)[:2000]:
                group = np.arange(starts[row - 1] if row else 0, row)
                ends = row >= size - _LAST_ROWS or row == 0
                certain[row] = _adds_up(numbers, row, group) or (
                    ends and _adds_up(numbers, row, ~labelled, averages=True)
                )
        if labelled[-1] and not certain[-1] and not np.delete(labelled, np.s_[-_LAST_ROWS:]).any():
            position = next(p for p, flags in labels.items() if flags[-1])
            if all(np.isfinite(values[-1]) for values in numbers):
                raise CornerfitError(
                    f"The last row of {self.path.name} has {columns[position][-1].as_py()!r} in column "
                    f"{self.names[position]!r}, "
                    "yet it is not the sum of the rows above. Delete it if it is a total; otherwise move it up."
                )
        for row in (0, size - 1):
            others = ~certain
            others[row] = False
            certain[row] |= _adds_up(numbers, row, others, unlabelled=True)
        return [int(row) for row in np.flatnonzero(certain)]


def _adds_up(numbers: list[Array], row: int, others: Any, averages: bool = False, unlabelled: bool = False) -> bool:
    """Whether a row holds the others' sums. Without a label it takes more, since a few small counts agree by chance."""
    agreeing = []
    for values in numbers:
        rest = values[others]
        rest = rest[np.isfinite(rest)]
        terms = np.count_nonzero(rest)
        if terms > 1 and values[row] != 0:
            sums = np.isclose(values[row], rest.sum(), rtol=1e-4, atol=0)
            agreeing += (
                [terms] if sums or (averages and np.isclose(values[row], rest.mean(), rtol=5e-3, atol=0)) else []
            )
    if not unlabelled:
        return len(agreeing) >= min(2, max(1, len(numbers) - 1)) or any(terms >= 10 for terms in agreeing)
    return len(agreeing) >= max(2, len(numbers) / 2) or any(
        terms >= 10 and _dominates(numbers, row) for terms in agreeing
    )


def _dominates(numbers: list[Array], row: int) -> bool:
    """Whether the row is as large as all others together in some column, as a total is and an observation is not."""
    return any(
        np.isclose(2 * abs(values[row]), np.nansum(np.abs(values)), rtol=1e-4, atol=0) and values[row] != 0
        for values in numbers
    )
