"""A table of printed cells. The text, HTML, Markdown and LaTeX writers all read it, and do their own escaping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cornerfit.writing.cells import cell, label

Row = Sequence[str]


@dataclass(frozen=True)
class Grid:
    head: Sequence[Row]
    blocks: Sequence[tuple[str, Sequence[Row]]]  # each has a heading, which may be empty, and rows
    title: str = ""
    notes: Sequence[str] = ()
    labels: int = 1  # so many columns of names come first; the others hold numbers
    marks: int = 0  # the most stars or closing parentheses that follow a number

    @staticmethod
    def of(frame: Any, title: str = "", notes: Sequence[str] = (), index_names: bool = True) -> Grid:
        """A DataFrame, with a column for each level of its index."""
        levels, columns = frame.index.nlevels, list(map(label, frame.columns))
        corner = [label(name or "") if index_names else "" for name in frame.index.names]
        rows = [
            [*map(_short, key if levels > 1 else [key]), *map(cell, columns, values)]
            for key, *values in frame.itertuples(name=None)
        ]
        return Grid([[*corner, *columns]], [("", rows)], title, notes, levels)

    @property
    def rows(self) -> list[Row]:
        return [row for _, block in self.blocks for row in block]

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self.head, *self.rows, strict=True)]

    @property
    def footnotes(self) -> list[str]:
        """For formats in which nothing stands above a table."""
        return [f"{self.title}.", *self.notes] if self.title else list(self.notes)

    def split_marks(self, number: str) -> tuple[str, str]:
        """A number apart from its marks, which hang in the margin so that last digits line up."""
        digits = number.rstrip("*)") if self.marks else number
        return digits, number[len(digits) :]


def _short(key: Any) -> str:
    """A row's name. Where that is a value such as 28/3, six decimals tell it from its neighbours."""
    if isinstance(key, float):
        key = float(f"{key:.6f}" if abs(key) >= 1 else f"{key:.6g}")
    return label(key)
