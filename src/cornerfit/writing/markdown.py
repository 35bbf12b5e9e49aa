"""Text and tables as Markdown."""

from __future__ import annotations

import re
from html import escape

from cornerfit.writing.grid import Grid


def text(cell: str) -> str:
    """Backslashes before whatever Markdown would read as markup, and entities for what HTML would."""
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(" ".join(cell.split()), quote=False))


def table(grid: Grid) -> str:
    """A grid whose head is one row, which is all that Markdown has room for."""
    (head,) = grid.head
    rows = [list(map(text, head)), [":--" if column < grid.labels else "--:" for column in range(len(head))]]
    for heading, block in grid.blocks:
        if heading:
            rows.append([f"*{text(heading)}*", *("" for _ in head[1:])])
        rows += [list(map(text, row)) for row in block]
    # A paragraph that began with a name such as "# kids" or "- x" would be a heading or a list.
    paragraph = re.sub(r"^([#+-])", r"\\\1", " ".join(map(text, grid.footnotes)))
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", paragraph])
