"""Tables of estimates that say what they estimate."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cornerfit.inference.hypotheses import critical, two_sided
from cornerfit.numerics import Array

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


class Answer(pd.DataFrame):
    """A DataFrame that prints with a title and notes. Anything derived from it is a plain DataFrame."""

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
        return "\n".join([self.title, self.formatted().to_string(index_names=self._named), *wrapped(self.notes)])

    def _repr_html_(self) -> str:
        notes = "".join(
            f'<p class="note" style="font-size:90%;margin:.3em 0">{html.escape(note)}</p>' for note in self.notes
        )
        table = self.formatted().to_html(border=0, index_names=self._named)
        return f"<div><p><b>{html.escape(self.title)}</b></p>{table}{notes}</div>"


def inference_table(index: pd.Index, estimate: Array, se: Array, alpha: float, df: float | None) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        z = estimate / se
    half = critical(alpha, df) * se
    columns = {"estimate": estimate, "se": se, "z": z, "pvalue": two_sided(z, df)}
    return pd.DataFrame(columns | {"lower": estimate - half, "upper": estimate + half}, index)
