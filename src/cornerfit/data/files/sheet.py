"""What text files and workbooks share: cells without types, and rows that are not observations."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cornerfit.data.files import headers, totals
from cornerfit.data.files.cells import MISSING, Notation, Use, converted, flags, is_text
from cornerfit.data.files.reader import Reader
from cornerfit.errors import CornerfitError, count, listing, warn
from cornerfit.numerics import Mask


def is_prose(cell: str) -> bool:
    """Whether a cell reads like a note, and not like a name or a value."""
    return bool(re.search(r"^\s*[#*]|[^\W\d]:(\s|$)|[^\W\d]{2}(\s+\S+){3}", cell))


def _among(column: Any, codes: Sequence[str]) -> Mask:
    """Which cells are null, or one of these missing codes."""
    nulls = flags(column.is_null())
    return nulls | flags(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(codes))) if is_text(column) else nulls


class Sheet(Reader):
    """Which rows count is settled on the first read, from all columns, so that it is the same for every model."""

    def __init__(self, path: Path, notation: Notation, keep_totals: bool) -> None:
        self.path, self.notation, self._keep_totals = path, notation, keep_totals
        self.left_out: dict[str, int] = {}  # the number of rows, by the reason
        self._keep: Mask | None = None

    @abstractmethod
    def cells(self, uses: Mapping[int, Use]) -> dict[int, Any]:
        """These columns for every row below the header. They are text wherever their use makes spelling matter."""

    def quoted(self, position: int) -> Mask | None:
        """Which cells of a column of text stood in quotes; None if none did."""
        return None

    def release(self) -> None:
        """Let go of what one read needed."""
        return

    def pass_over(self, above: Sequence[Sequence[str]], header: Sequence[str]) -> None:
        """Titles above the header need no mention, but rows as wide as the table may be data."""
        if rows := headers.rows_of_data(above, header):
            warn(f"Left out of {self.path.name}: {count(rows, 'row')} above the header.")
            self.left_out["above the header"] = rows

    def read(self, positions: Sequence[int], uses: Mapping[int, Use] | None = None, strict: bool = True) -> Any:
        wanted = {position: (uses or {}).get(position, Use.UNKNOWN) for position in positions}
        notation, names = replace(self.notation, strict=strict), [self.names[position] for position in positions]
        try:
            if self._keep is None:
                columns = self.cells({at: wanted.get(at, Use.MEASURE) for at in range(len(self.names))})
                self._keep = self._observations(list(columns.values()))
            else:
                columns = self.cells(wanted)
            typed = [
                converted(self._kept(columns[at]), self.names[at], use, notation, partial(self._kept_quotes, at))
                for at, use in wanted.items()
            ]
        finally:
            self.release()
        return pa.table(typed, names)

    def _kept(self, column: Any) -> Any:
        assert self._keep is not None
        return column if self._keep.all() else column.filter(self._keep)

    def _kept_quotes(self, position: int) -> Mask | None:
        quoted = self.quoted(position)
        return None if quoted is None else quoted[self._keep]

    def _observations(self, columns: list[Any]) -> Mask:
        keep = np.ones(len(columns[0]), bool)
        empty, notes = self._empty_rows_and_notes(columns)
        repeats = np.full(len(keep), all(map(is_text, columns)))
        for name, column in zip(self.names, columns, strict=True):
            if repeats.any():
                repeats &= flags(pc.equal(pc.utf8_trim_whitespace(column), name))
        keep &= ~(empty | notes | repeats)
        reasons = {"empty": empty, "notes": notes, "the header again": repeats & ~empty}
        left_out = {reason: int(rows.sum()) for reason, rows in reasons.items()}
        if not self._keep_totals:
            rows = np.flatnonzero(keep)
            found = totals.search([column if keep.all() else column.filter(keep) for column in columns], self.notation)
            if found.doubt is not None:
                raise CornerfitError(
                    f"In {self.path.name}, row {rows[found.doubt[0]] + 1:,} below the header {found.doubt[1]}. If it "
                    "sums up other rows, delete it. If it is an observation, cf.read(path, totals='keep') keeps every "
                    "row (--totals keep on the command line)."
                )
            if number := int(found.totals.sum()):
                named = f"totals or statistics ({listing(map(repr, dict.fromkeys(found.labels)), most=4)})"
                warn(f"Left out of {self.path.name}: {count(number, 'row')} of {named}.")
                keep[rows[found.totals]], left_out[named] = False, number
        for reason, number in left_out.items():
            self.left_out[reason] = self.left_out.get(reason, 0) + number
        return keep

    def _empty_rows_and_notes(self, columns: list[Any]) -> tuple[Mask, Mask]:
        """A note is a lone cell below the table, in the first column, that is unlike the names or ids above it."""
        bare, notes = np.ones(len(columns[0]), bool), np.zeros(len(columns[0]), bool)
        for column in columns[1:]:
            if bare.any():
                bare &= _among(column, MISSING)
        if not bare.any():
            return bare, notes
        # A row of NA is an observation, and the parser may have made its cells null.
        first = columns[0] if is_text(columns[0]) else self.cells({0: Use.COPY})[0]
        if is_text(first) and len(columns) > 1:
            below = np.logical_and.accumulate(bare[::-1])[::-1]
            worded = flags(pc.match_substring_regex(first, r"\pL{3}"))
            unlike = 2 * worded[~below].sum() < (~below).sum()
            for row in np.flatnonzero(below & worded):
                notes[row] = unlike or is_prose(first[row].as_py())
        return bare & _among(first, [""]), notes
