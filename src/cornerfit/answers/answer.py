"""Tables of estimates that say what they estimate."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.answers.estimates import NAMING, Estimates, Joint, Lineage
from cornerfit.answers.plotting import Plotting
from cornerfit.data.tables.table import Table
from cornerfit.errors import extra
from cornerfit.numerics import Value
from cornerfit.writing import formats, html, latex, markdown, text
from cornerfit.writing.console import printable
from cornerfit.writing.grid import Grid
from cornerfit.writing.output import as_text_cell, as_xml_text, atomically, write_text


class ErrorsNote(str):
    """The note that names an answer's errors and intervals. A table of several answers has its own."""


class NoErrorsNote(str):
    """The note that names the rows without a standard error."""


class Reference(NamedTuple):
    """What an answer's tests and intervals were formed from, so that pooling can form them anew."""

    alpha: float
    df: Value  # of each row's t
    null: float = 0.0
    bounds: tuple[Value, Value] = (-np.inf, np.inf)  # which the intervals stay inside
    logged: bool = False  # whether the rows are ratios, which are tested on the log of their distance from the bound
    sandwich: bool = False  # whether `df` are those of a sandwich's noise, and not of residuals

    @property
    def relative(self) -> bool:
        """Whether the rows are shares of a base, which read best in per cent."""
        return self.logged and self.null == 0


@dataclass(frozen=True)
class Origin:
    """Where an answer came from, for its column in a table. It is not pickled, since a fit holds on to its data."""

    fit: Any  # a fit, or whatever else has `table_facts`
    subject: str = ""  # such as "P(hours > 0 | x)"
    population: bool = False  # whether the errors have the rows' sampling variation
    data: Table | None = None  # which may have labels for the columns of `by=`
    predictions: bool = False  # whether the rows are levels of the subject, which no value sets apart as no effect


class Derived(Estimates):
    """What pandas makes of an answer. Rows that were only selected, sorted or renamed still stand for the answer."""

    _metadata: ClassVar[list[str]] = ["title", "notes", "reference", "origin", "lineage"]
    title: str
    notes: tuple[str, ...]
    reference: Reference | None = None
    origin: Origin | None = None

    @property
    def _constructor(self) -> type[Derived]:
        return Derived

    def __getstate__(self) -> Any:
        return super().__getstate__() | {"origin": None}

    def as_answer(self) -> Answer | None:
        """These rows under the answer's title and notes, unless their figures were changed or some are gone."""
        if self.lineage is None or not self.lineage.holds(self):
            return None
        answer = Answer.of(self, self.title, self.notes, self.reference, self.origin)
        answer.attrs = self.attrs
        return answer

    def __repr__(self) -> str:
        answer = self.as_answer()
        return super().__repr__() if answer is None else repr(answer)

    def _repr_html_(self) -> Any:
        answer = self.as_answer()
        return pd.DataFrame._repr_html_(self) if answer is None else answer._repr_html_()  # type: ignore[attr-defined]

    plot = property(Plotting)


class Answer(Derived, formats.Savable):
    """A DataFrame that prints with a title and notes. What is computed from it prints as pandas' own.

    It has a table's output methods. Those that pandas has too take its arguments, and all keep users' names as text.
    """

    @staticmethod
    def of(
        frame: pd.DataFrame,
        title: str,
        notes: Sequence[str] = (),
        reference: Reference | None = None,
        origin: Origin | None = None,
        joint: Joint | None = None,
    ) -> Answer:
        """An answer that is given another title or other notes keeps its `reference`, `origin` and `joint` law."""
        answer = Answer(frame)
        answer.title, answer.notes = title, tuple(notes)
        answer.reference = frame.reference if reference is None and isinstance(frame, Answer) else reference
        answer.origin = frame.origin if origin is None and isinstance(frame, Answer) else origin
        answer.lineage = frame.lineage if isinstance(frame, Estimates) else None
        if joint is not None and reference is not None:
            answer.lineage = Lineage.of(frame, joint, reference.null)
        return answer

    def as_answer(self) -> Answer:
        return self

    def as_grid(self) -> Grid:
        return Grid.of(self, self.title, self.notes, self.index.name not in NAMING)

    def to_text(self) -> str:
        return text.whole(self.as_grid())

    def __repr__(self) -> str:
        return printable(self.to_text())

    def _repr_html_(self) -> str:
        return html.fragment(html.table(self.as_grid()))

    def to_html(self, buf: Any = None, **options: Any) -> Any:
        """A table with the title and notes. With options, the layout is pandas'."""
        return pd.DataFrame(self).to_html(buf, **options) if options else _delivered(self._repr_html_(), buf)

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed."""
        grid = self.as_grid()
        return pd.DataFrame([list(map(str, row[grid.labels :])) for row in grid.rows], self.index, self.columns)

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
        return _delivered(latex.table(self.as_grid()), buf)

    def to_markdown(self, buf: Any = None, **options: Any) -> Any:
        """A table with the title and notes. With options, the layout is pandas'."""
        if options:
            return self._escaped(markdown.text).to_markdown(buf, **options)
        return _delivered(markdown.table(self.as_grid()), buf)

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        return self._escaped(as_text_cell).to_csv(*arguments, **options)

    def to_excel(self, excel_writer: Any, **options: Any) -> None:  # type: ignore[misc]
        is_path = isinstance(excel_writer, str | os.PathLike) and not isinstance(excel_writer, pd.ExcelWriter)
        if not (is_path and os.fspath(excel_writer).lower().endswith(".xlsx")) or "engine" in options:
            # Another's writer cannot be told a cell's type, so an apostrophe must do.
            return self._escaped(lambda cell: as_text_cell(as_xml_text(cell))).to_excel(excel_writer, **options)
        extra("openpyxl", "excel", "Writing a workbook")
        with atomically(excel_writer) as draft, draft.open("wb") as sink:
            writer = pd.ExcelWriter(sink, engine="openpyxl")
            self._escaped(as_xml_text).to_excel(writer, **options)
            for written in itertools.chain.from_iterable(writer.book.active.iter_rows()):
                if isinstance(written.value, str):
                    written.data_type = "s"  # openpyxl takes a leading = for a formula
            writer.close()
        return None


def _delivered(written: str, destination: Any) -> str | None:
    """As in pandas: the text itself, unless a path or a stream is to have it."""
    if destination is None:
        return written
    if hasattr(destination, "write"):
        destination.write(written)
    else:
        write_text(destination, written)
    return None
