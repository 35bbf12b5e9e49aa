"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from cornerfit.data.files import cells, headers
from cornerfit.data.files.sheet import Sheet
from cornerfit.data.frame import plain
from cornerfit.errors import CornerfitError, extra, listing, suggestion, warn

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _words(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[headers.tidy(plain(cell)) for cell in row] for row in rows]


class Workbook(Sheet):
    def __init__(self, path: Path, expected: Sequence[str], sheet: str | int | None, decimal: str | None) -> None:
        super().__init__(path, decimal)
        with path.open("rb") as stream:
            book = extra("python_calamine", "excel", "Reading a workbook").CalamineWorkbook.from_filelike(stream)
        titles = list(book.sheet_names)
        if sheet is not None:
            known = {str(position): title for position, title in enumerate(titles)} | {title: title for title in titles}
            if str(sheet) not in known:
                raise CornerfitError(f"{path.name} has no sheet {sheet!r}. {suggestion(sheet, titles)}")
            titles = [known[str(sheet)]]
        tables = {}
        for title in titles:
            rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python()
            head = _words(rows[: headers.SEARCHED_ROWS])
            at = headers.header_row(head, expected, lambda i, head=head: head[i + 1 : i + 12])  # type: ignore[misc]
            if at is not None:
                is_table = sum(map(bool, head[at])) > 1 and len(rows) > at + 2
                tables[title] = ((headers.matches(head[at], expected), is_table), head[at], rows[at + 1 :])
        if not tables:
            raise CornerfitError(f"{path.name} is empty.")
        best = [title for title, found in tables.items() if found[0] == max(other[0] for other in tables.values())]
        if len(best) > 1:
            warn(
                f"{path.name} has tables on the sheets {listing(map(repr, best))}, and the first is read. Choose with "
                "cf.read(path, sheet=...)."
            )
        _, self.names, self._rows = tables[best[0]]
        self.decimal = decimal or cells.decimal_mark(c for row in self._rows[:300] for c in row if isinstance(c, str))

    def cells(self, positions: Sequence[int]) -> list[Any]:
        return [pa.chunked_array([self._column([row[position] for row in self._rows])]) for position in positions]

    def _column(self, values: list[Any]) -> Any:
        values = [None if isinstance(value, str) and value.strip() in cells.MISSING else value for value in values]
        kinds = {type(value) for value in values} - {type(None)}
        if kinds <= {int, float}:
            return pa.array(values, pa.float64())
        if kinds in ({bool}, {datetime.date}, {datetime.datetime}):
            return pa.array(values)
        # An exponent keeps a true number from being mistaken for one with a thousands separator.
        mark = self.decimal or "."
        number = {float: lambda x: f"{x:.0f}" if x.is_integer() else f"{x:.16e}".replace(".", mark)}
        return pa.array(
            [None if value is None else number.get(type(value), str)(value) for value in values], pa.string()
        )
