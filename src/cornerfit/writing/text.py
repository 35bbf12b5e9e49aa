"""A grid and its notes as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import replace

from cornerfit.writing.grid import Grid, Row

WIDTH = 100


def wrapped(notes: Sequence[str]) -> list[str]:
    return [
        line for note in notes for line in textwrap.wrap(note, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    ]


def table(grid: Grid, least_width: int = 0) -> tuple[int, list[str]]:
    """The table's width, and its lines from the head to the last note."""
    grid = _with_margins(grid)
    widths = grid.widths
    needed = sum(widths) + 2 * (len(widths) - 1)
    width = max(needed, least_width)
    widths[0] += width - needed

    def line(row: Row) -> str:
        cells = [cell.ljust(widths[i]) if i < grid.labels else cell.rjust(widths[i]) for i, cell in enumerate(row)]
        return "  ".join(cells).rstrip()

    lines = list(map(line, grid.head))
    for heading, rows in grid.blocks:
        lines += [(f"-- {heading} " if heading else "").ljust(width, "-"), *map(line, rows)]
    return width, [*lines, "=" * width, *wrapped(grid.notes)]


def _with_margins(grid: Grid) -> Grid:
    names, margin = grid.labels, grid.marks

    def padded(number: str) -> str:
        digits, marks = grid.split_marks(number)
        return digits + marks.ljust(margin)

    head = [[*row[:names], *(title + " " * margin for title in row[names:])] for row in grid.head]
    blocks = [(heading, [[*row[:names], *map(padded, row[names:])] for row in rows]) for heading, rows in grid.blocks]
    return replace(grid, head=head, blocks=blocks)
