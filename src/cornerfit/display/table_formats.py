"""The estimates of several fits, as a grid and as files for office programs. What a user named stays text."""

from __future__ import annotations

import csv as csv_module
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cornerfit.errors import extra
from cornerfit.writing.cells import number
from cornerfit.writing.grid import Grid, Row
from cornerfit.writing.output import as_text_cell, as_xml_text


class Entry(NamedTuple):
    estimate: float
    se: float
    pvalue: float


@dataclass(frozen=True)
class SideBySide:
    header: list[Row]
    blocks: list[tuple[str, list[tuple[str, list[Entry | None]]]]]  # a heading, and rows with an entry for each fit
    statistics: list[tuple[str, int, list[float]]]  # a label, its decimals and its values
    notes: list[str]
    digits: int
    stars: Sequence[float]  # a p-value gets a star for each of these that it is below
    remarks: Sequence[str] = ()  # those of the notes that say what the numbers are, and so belong in a CSV too

    def marks(self, entry: Entry) -> str:
        return "*" * sum(entry.pvalue < level for level in self.stars)

    def grid(self) -> Grid:
        """The cells as printed: each estimate above its error, and the statistics last."""
        blocks = []
        for heading, rows in self.blocks:
            lines = []
            for label, entries in rows:
                lines.append([label, *(number(e.estimate, self.digits) + self.marks(e) if e else "" for e in entries)])
                lines.append(["", *(f"({number(e.se, self.digits)})" if e else "" for e in entries)])
            blocks.append((heading, lines))
        footer = [
            [label, *("" if np.isnan(v) else f"{v:,.{places}f}" for v in values)]
            for label, places, values in self.statistics
        ]
        if footer:
            blocks.append(("", footer))
        return Grid([["", *line] for line in self.header], blocks, notes=self.notes, marks=max(len(self.stars), 1))


def csv(table: SideBySide) -> str:
    out = io.StringIO()
    writer = csv_module.writer(out, lineterminator="\n")
    titles = [" ".join(column) for column in zip(*table.header[:-1], strict=True)]
    writer.writerow(
        ["equation", "term", *(as_text_cell(f"{title} {field}") for title in titles for field in Entry._fields)]
    )

    def write(heading: str, label: str, entries: Sequence[Entry | None]) -> None:
        values = ["" if np.isnan(v) else float(v) for entry in entries for v in entry or [np.nan] * 3]
        writer.writerow([as_text_cell(heading), as_text_cell(label), *values])

    for heading, rows in table.blocks:
        for label, entries in rows:
            write(heading, label, entries)
    for label, _, values in table.statistics:
        write("statistics", label, [Entry(value, np.nan, np.nan) for value in values])
    for remark in table.remarks:
        write("notes", remark, [None] * len(titles))
    return out.getvalue()


def workbook(table: SideBySide) -> Any:
    """Cells hold the full numbers; their formats add the parentheses and stars."""
    openpyxl = extra("openpyxl", "excel", "Writing a workbook")
    styles, book = openpyxl.styles, openpyxl.Workbook()
    sheet, row_number = book.active, 0

    def pattern(value: float, before: str = "", after: str = "") -> str:
        shown = number(value, table.digits)
        digits = (
            f"0.{'0' * (table.digits - 2)}E+00"
            if "e" in shown
            else f"0.{'0' * len(shown.partition('.')[2])}".rstrip(".")
        )
        return "".join(f"\\{char}" for char in before) + digits + "".join(f"\\{char}" for char in after)

    def put(cells: Sequence[tuple[Any, str] | str], ruled: bool = False, **font: bool) -> None:
        nonlocal row_number
        row_number += 1
        for column, content in enumerate(cells, 1):
            cell = sheet.cell(row_number, column)
            if not isinstance(content, str):
                cell.value, cell.number_format = float(content[0]), content[1]
            elif content:
                cell.value = as_xml_text(content)
                cell.data_type = "s"  # openpyxl takes a leading = for a formula
            cell.font, cell.alignment = (
                styles.Font(**font),
                styles.Alignment(horizontal="center" if column > 1 else "left"),
            )
            cell.border = styles.Border(top=styles.Side(style="thin" if ruled else None))

    grid, blank = table.grid(), [""] * len(table.header[0])
    for i, line in enumerate(grid.head):
        put(line, i == 0, bold=True)
    for heading, rows in table.blocks:
        if heading:
            put([heading, *blank], True, italic=True)
        for i, (label, entries) in enumerate(rows):
            put(
                [label, *((e.estimate, pattern(e.estimate, after=table.marks(e))) if e else "" for e in entries)],
                i == 0 and not heading,
            )
            put(["", *((e.se, pattern(e.se, "(", ")")) if e else "" for e in entries)])
    for i, (label, places, values) in enumerate(table.statistics):
        put([label, *("" if np.isnan(v) else (v, f"#,##0.{'0' * places}".rstrip(".")) for v in values)], i == 0)
    for i, note in enumerate(table.notes):
        put([note, *blank], i == 0)
    for i, width in enumerate(grid.widths, 1):
        sheet.column_dimensions[openpyxl.utils.get_column_letter(i)].width = width + 4
    return book


def document(grid: Grid) -> Any:
    docx = extra("docx", "word", "Writing a Word document")
    made = docx.Document()
    grid_table = made.add_table(rows=0, cols=len(grid.head[0]))

    def put(row: Row, sides: Sequence[str] = (), bold: bool = False, italic: bool = False) -> None:
        for i, (cell, content) in enumerate(zip(grid_table.add_row().cells, row, strict=True)):
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run(as_xml_text(content))
            run.bold, run.italic, paragraph.paragraph_format.space_after = bold, italic, 0
            paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.CENTER if i else None
            rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
            cell._tc.get_or_add_tcPr().append(
                docx.oxml.parse_xml(f"<w:tcBorders {docx.oxml.ns.nsdecls('w')}>{rules}</w:tcBorders>")
            )

    for i, line in enumerate(grid.head):
        put(line, ["top"] if i == 0 else [], bold=True)
    for heading, rows in grid.blocks:
        if heading:
            put([heading, *("" for _ in grid.head[0][1:])], ["top"], italic=True)
        for i, row in enumerate(rows):
            ruled = {"top": i == 0 and not heading, "bottom": i == len(rows) - 1}
            put(row, [side for side, wanted in ruled.items() if wanted])
    made.add_paragraph().add_run(as_xml_text(" ".join(grid.notes))).font.size = docx.shared.Pt(9)
    return made
