"""Tables of estimates that say what they estimate."""

from __future__ import annotations

import html
import itertools
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cornerfit.errors import extra
from cornerfit.writing import latex, markdown
from cornerfit.writing.console import printable
from cornerfit.writing.output import as_text_cell, as_xml_text, atomically, write_text

WIDTH = 100


def number(value: float, digits: int = 6) -> str:
    """A number to so many significant digits, with an exponent only when it is very large or very small."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else str(value)
    if value != 0 and not 1e-5 <= abs(value) < 1e10:
        return f"{value:.{digits - 2}e}"
    magnitude = int(np.floor(np.log10(abs(value)))) if value else digits - 1
    return f"{value + 0.0:.{min(max(digits - 1 - magnitude, 0), digits + 2)}f}"


def cell(column: str, value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:.2f}" if column in ("z", "t") else f"{value:.4f}" if column == "pvalue" else number(float(value))


def wrapped(notes: Sequence[str]) -> list[str]:
    return [
        line for note in notes for line in textwrap.wrap(note, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    ]


class ErrorsNote(str):
    """The note that names an answer's errors and intervals. A table of several answers has its own."""


def label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


class Answer(pd.DataFrame):
    """A DataFrame that prints with a title and notes. Anything derived from it is a plain DataFrame.

    Its output methods take pandas' arguments, and keep users' names as text.
    """

    _metadata: ClassVar[list[str]] = ["title", "notes"]
    title: str
    notes: tuple[str, ...]

    @staticmethod
    def of(frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> Answer:
        answer = Answer(frame)
        answer.title, answer.notes = title, tuple(notes)
        return answer

    @property
    def _named(self) -> bool:
        return self.index.name not in ("variable", "target", "combination")

    def formatted(self) -> pd.DataFrame:
        return pd.DataFrame(
            {name: [cell(str(name), value) for value in self[name]] for name in self.columns}, self.index
        )

    def __repr__(self) -> str:
        table = self.formatted().to_string(index_names=self._named)
        return printable("\n".join([self.title, table, *wrapped(self.notes)]))

    def _repr_html_(self) -> str:
        notes = "".join(
            f'<p class="note" style="font-size:90%;margin:.3em 0">{html.escape(note)}</p>' for note in self.notes
        )
        table = self.formatted().to_html(border=0, index_names=self._named)
        return f"<div><p><b>{html.escape(self.title)}</b></p>{table}{notes}</div>"

    def _cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        """The heading and the rows as they are printed, with a column for each level of the index."""
        shown = self.formatted()
        head = [*((name or "") if self._named else "" for name in shown.index.names), *shown.columns]
        rows = [[*(key if shown.index.nlevels > 1 else [key]), *row] for key, *row in shown.itertuples(name=None)]
        return [[escape(label(text)) for text in row] for row in (head, *rows)]

    @property
    def _footnotes(self) -> list[str]:
        return [f"{self.title}.", *self.notes] if self.title else list(self.notes)

    def _escaped(self, escape: Callable[[str], str]) -> pd.DataFrame:
        """A plain DataFrame, with every text in it passed through `escape`."""

        def safe(value: Any) -> Any:
            return escape(value) if isinstance(value, str) else value

        frame = pd.DataFrame(self).apply(lambda column: column.map(safe) if column.dtype.kind == "O" else column)
        return frame.rename(index=safe, columns=safe).rename_axis(index=safe, columns=safe)

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """A `tabular` with the title and notes, which needs booktabs. With options, the layout is pandas'."""
        if options:
            chosen = Answer(self[list(options.pop("columns", self.columns))])
            frame: Any = pd.DataFrame(chosen) if options.pop("escape", True) is False else chosen._escaped(latex.text)
            return _delivered(frame.to_latex(escape=False, **options), buf)
        head, *rows = self._cells(latex.text)
        labels = self.index.nlevels
        body = [latex.line([*row[:labels], *(re.sub(r"^\{-\}", "$-$", c) for c in row[labels:])]) for row in rows]
        return _delivered(latex.tabular("l" * labels + "r" * self.shape[1], [head], [body], self._footnotes), buf)

    def to_markdown(self, buf: Any = None, **options: Any) -> Any:
        """A table with the title and notes. With options, the layout is pandas'."""
        if options:
            return self._escaped(markdown.text).to_markdown(buf, **options)
        head, *rows = self._cells(markdown.text)
        return _delivered(markdown.table(head, rows, self._footnotes, self.index.nlevels), buf)

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        return self._escaped(as_text_cell).to_csv(*arguments, **options)

    def to_excel(self, excel_writer: Any, **options: Any) -> None:  # type: ignore[misc]
        is_path = isinstance(excel_writer, str | os.PathLike) and not isinstance(excel_writer, pd.ExcelWriter)
        if not (is_path and os.fspath(excel_writer).lower().endswith(".xlsx")) or "engine" in options:
            # Another's writer cannot be told a cell's type, so an apostrophe must do.
            return self._escaped(lambda text: as_text_cell(as_xml_text(text))).to_excel(excel_writer, **options)
        extra("openpyxl", "excel", "Writing a workbook")
        with atomically(excel_writer) as draft, draft.open("wb") as sink:
            writer = pd.ExcelWriter(sink, engine="openpyxl")
            self._escaped(as_xml_text).to_excel(writer, **options)
            for written in itertools.chain.from_iterable(writer.book.active.iter_rows()):
                if isinstance(written.value, str):
                    written.data_type = "s"  # openpyxl takes a leading = for a formula
            writer.close()
        return None


def _delivered(text: str, destination: Any) -> str | None:
    """As in pandas: the text itself, unless a path or a stream is to have it."""
    if destination is None:
        return text
    if hasattr(destination, "write"):
        destination.write(text)
    else:
        write_text(destination, text)
    return None
