"""What text files and workbooks share: rows that are not observations, such as empty ones, notes and totals."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cornerfit.data.files import totals
from cornerfit.data.files.cells import cleaned
from cornerfit.data.files.reader import Reader
from cornerfit.errors import CornerfitError, count, listing, warn
from cornerfit.numerics import Array, Mask

_LONG = 10_000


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
        return len(column) < _LONG or _is_text(column)
    ends = [abs(column[row].as_py() or 0) for row in (0, -1)]
    early = pc.max(pc.abs(column.slice(1, _LONG - 2))).as_py() or 0
    late = pc.quantile(pc.abs(column.slice(len(column) - _LONG // 10)))[0].as_py() or 0  # a sorted id rises to its end
    return bool(max(ends) > 3 * max(early, late))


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
        found = self._summaries({position: c if keep.all() else c.filter(keep) for position, c in columns.items()})
        if found:
            named = listing(dict.fromkeys(repr(label) for label in found.values() if label), most=4)
            warn(
                f"Left out of {self.path.name}: {count(len(found), 'row')} of totals or "
                f"statistics{f' ({named})' * bool(named)}."
            )
            keep[np.flatnonzero(keep)[list(found)]] = False
        return keep

    def _numbers(self, column: Any, labels: Mask | None) -> Array | None:
        if labels is not None:
            try:
                column = cleaned(pc.if_else(labels, None, column), "", self.decimal, self.forced)
            except CornerfitError:  # said again, with the column's name, if the model uses it
                return None
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        return np.asarray(column.to_numpy(zero_copy_only=False), float) if numeric else None

    def _summaries(self, columns: dict[int, Any]) -> dict[int, str]:
        """The rows that sum up others, each with its label if it has one."""
        size = len(columns[0])
        flags = {position: _labels(column) for position, column in columns.items() if _is_text(column)}
        if size < 3 or not (any(map(np.any, flags.values())) or any(map(_stands_out, columns.values()))):
            return {}
        read = {position: self._numbers(column, flags.get(position)) for position, column in columns.items()}
        numbers = np.reshape([values for values in read.values() if values is not None], (-1, size))
        labels: dict[int, str] = {}
        found: dict[int, str] = {}
        for position, marked in flags.items():
            rows = np.flatnonzero(marked)
            own = dict(zip(rows.tolist(), columns[position].take(rows).to_pylist(), strict=True))
            if read[position] is not None:  # a label in a column of numbers can be nothing else
                found |= own
            if len(own) <= size / 3:
                labels |= own
        found |= {row: labels[row] for row in totals.labelled(numbers, labels)}
        rest = np.setdiff1d(np.arange(size), list(found))
        found |= {int(row): labels.get(int(row), "") for row in rest[totals.unlabelled(numbers[:, rest])]}
        last = labels.get(size - 1, "")
        lone = list(labels.values()).count(last) == 1 and re.fullmatch(rf"(?i)\W*(grand )?({totals.SUMS})\W*", last)
        if size - 1 not in found and lone and np.isfinite(numbers[:, -1]).all():
            raise CornerfitError(
                f"The last row of {self.path.name} is labelled {last!r}, yet it is not the sum of the rows above. "
                "Delete it if it is a total; otherwise move it up."
            )
        return found


def _labels(column: Any) -> Mask:
    encoded = column.combine_chunks().dictionary_encode()
    return _flags(pc.match_substring_regex(encoded.dictionary, totals.LABEL).take(encoded.indices))
