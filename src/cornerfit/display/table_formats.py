"""One grid of estimates in each output format. Whatever a user named stays text in all of them."""

from __future__ import annotations

import csv as csv_module
import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.answer import number, wrapped
from cornerfit.errors import extra
from cornerfit.writing import latex as tex
from cornerfit.writing import markdown as md
from cornerfit.writing.output import as_text_cell, as_xml_text

Row = list[str]


class Entry(NamedTuple):
    estimate: float
    se: float
    pvalue: float


@dataclass(frozen=True)
class Grid:
    header: list[Row]
    blocks: list[tuple[str, list[tuple[str, list[Entry | None]]]]]  # a heading, and rows with an entry for each fit
    statistics: list[tuple[str, int, list[float]]]  # a label, its decimals and its values
    notes: list[str]
    digits: int
    stars: Sequence[float]  # a p-value gets a star for each of these that it is below
    remarks: Sequence[str] = ()  # those of the notes that say what the numbers are, and so belong in a CSV too

    def marks(self, entry: Entry) -> str:
        return "*" * sum(entry.pvalue < level for level in self.stars)

    def printed(self) -> list[tuple[str, list[Row]]]:
        """Blocks of rows as text: each estimate above its error, and the statistics last."""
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
        return [*blocks, ("", footer)] if footer else blocks

    @property
    def head(self) -> list[Row]:
        return [["", *line] for line in self.header]


def text(grid: Grid) -> str:
    blocks = grid.printed()
    hang = max(len(grid.stars), 1)

    def hung(cell: str) -> str:  # stars and closing parentheses hang, so that last digits line up
        return cell + " " * (hang - len(cell) + len(cell.rstrip("*)")))

    head = [[row[0], *(cell + " " * hang for cell in row[1:])] for row in grid.head]
    blocks = [(heading, [[row[0], *map(hung, row[1:])] for row in rows]) for heading, rows in blocks]
    widths = [max(map(len, column)) for column in zip(*head, *(row for _, rows in blocks for row in rows), strict=True)]
    width = sum(widths) + 2 * (len(widths) - 1)

    def line(row: Row) -> str:
        return "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()

    lines = ["=" * width, *map(line, head)]
    for heading, rows in blocks:
        lines += [(f"-- {heading} " if heading else "").ljust(width, "-"), *map(line, rows)]
    return "\n".join([*lines, "=" * width, *wrapped(grid.notes)])


def markdown(grid: Grid) -> str:
    head = [md.text(" ".join(column)) for column in zip(*grid.head[:-1], strict=True)]
    rows = [["Outcome", *map(md.text, grid.header[-1])]]
    for heading, block in grid.printed():
        if heading:
            rows.append([f"*{md.text(heading)}*", *[""] * (len(head) - 1)])
        rows += [list(map(md.text, row)) for row in block]
    return md.table(head, rows, grid.notes)


def _stacked(heading: str) -> str:
    """A long heading on several lines, or a few models would be wider than the page."""
    lines = [tex.text(line) for line in textwrap.wrap(heading, 12, break_long_words=False)]
    return "".join(lines) if len(lines) < 2 else r"\shortstack{" + r"\\".join(lines) + "}"


def latex(grid: Grid) -> str:
    width, blocks = len(grid.head[0]), []
    for heading, rows in grid.printed():
        title = [rf"\multicolumn{{{width}}}{{l}}{{\emph{{{tex.text(heading)}}}}} \\"] if heading else []
        blocks.append([*title, *(tex.line([tex.text(row[0]), *map(tex.number, row[1:])]) for row in rows)])
    return tex.tabular("l" + "c" * (width - 1), [list(map(_stacked, row)) for row in grid.head], blocks, grid.notes)


def html(grid: Grid) -> str:
    def line(row: Row, tag: str, top: str = "") -> str:
        styles = [f"text-align:{'center' if i else 'left'};padding:.1em .8em;{top}" for i in range(len(row))]
        return (
            "<tr>"
            + "".join(f'<{tag} style="{s}">{escape(cell)}</{tag}>' for cell, s in zip(row, styles, strict=True))
            + "</tr>"
        )

    rule, lines = "border-top:1px solid", [f"<thead>{''.join(line(row, 'th') for row in grid.head)}</thead>"]
    for heading, rows in grid.printed():
        spanning = f'colspan="{len(rows[0])}" style="text-align:left;padding:.1em .8em;{rule}"'
        title = f"<tr><td {spanning}><i>{escape(heading)}</i></td></tr>" if heading else ""
        body = [line(row, "td", rule if i == 0 and not heading else "") for i, row in enumerate(rows)]
        lines.append(f"<tbody>{title}{''.join(body)}</tbody>")
    style = "border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;font-variant-numeric:tabular-nums"
    return "\n".join(
        [f'<table style="{style}">', *lines, "</table>", f'<p style="font-size:90%">{escape(" ".join(grid.notes))}</p>']
    )


def csv(grid: Grid) -> str:
    out = io.StringIO()
    writer = csv_module.writer(out, lineterminator="\n")
    titles = [" ".join(column) for column in zip(*grid.header[:-1], strict=True)]
    writer.writerow(
        ["equation", "term", *(as_text_cell(f"{title} {field}") for title in titles for field in Entry._fields)]
    )

    def write(heading: str, label: str, entries: Sequence[Entry | None]) -> None:
        values = ["" if np.isnan(v) else float(v) for entry in entries for v in entry or [np.nan] * 3]
        writer.writerow([as_text_cell(heading), as_text_cell(label), *values])

    for heading, rows in grid.blocks:
        for label, entries in rows:
            write(heading, label, entries)
    for label, _, values in grid.statistics:
        write("statistics", label, [Entry(value, np.nan, np.nan) for value in values])
    for remark in grid.remarks:
        write("notes", remark, [None] * len(titles))
    return out.getvalue()


def workbook(grid: Grid) -> Any:
    """Cells hold the full numbers; their formats add the parentheses and stars."""
    openpyxl = extra("openpyxl", "excel", "Writing a workbook")
    styles, book = openpyxl.styles, openpyxl.Workbook()
    sheet, row_number = book.active, 0

    def pattern(value: float, before: str = "", after: str = "") -> str:
        shown = number(value, grid.digits)
        digits = (
            f"0.{'0' * (grid.digits - 2)}E+00"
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

    blank = [""] * len(grid.header[0])
    for i, line in enumerate(grid.head):
        put(line, i == 0, bold=True)
    for heading, rows in grid.blocks:
        if heading:
            put([heading, *blank], True, italic=True)
        for i, (label, entries) in enumerate(rows):
            put(
                [label, *((e.estimate, pattern(e.estimate, after=grid.marks(e))) if e else "" for e in entries)],
                i == 0 and not heading,
            )
            put(["", *((e.se, pattern(e.se, "(", ")")) if e else "" for e in entries)])
    for i, (label, places, values) in enumerate(grid.statistics):
        put([label, *("" if np.isnan(v) else (v, f"#,##0.{'0' * places}".rstrip(".")) for v in values)], i == 0)
    for i, note in enumerate(grid.notes):
        put([note, *blank], i == 0)
    for i, column in enumerate(zip(*grid.head, *(row for _, rows in grid.printed() for row in rows), strict=True), 1):
        sheet.column_dimensions[openpyxl.utils.get_column_letter(i)].width = max(map(len, column)) + 4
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
    for heading, rows in grid.printed():
        if heading:
            put([heading, *[""] * len(grid.header[0])], ["top"], italic=True)
        for i, row in enumerate(rows):
            ruled = {"top": i == 0 and not heading, "bottom": i == len(rows) - 1}
            put(row, [side for side, wanted in ruled.items() if wanted])
    made.add_paragraph().add_run(as_xml_text(" ".join(grid.notes))).font.size = docx.shared.Pt(9)
    return made
