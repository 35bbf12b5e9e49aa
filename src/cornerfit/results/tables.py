"""Several fits side by side, for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer, ErrorsNote
from cornerfit.arguments import checked
from cornerfit.display import table_formats
from cornerfit.display.summary import section_title
from cornerfit.display.table_formats import Entry, SideBySide
from cornerfit.errors import CornerfitError, choose, listing, suggestion
from cornerfit.results.fit import Fit
from cornerfit.writing import html, latex, markdown, text
from cornerfit.writing.console import printable
from cornerfit.writing.grid import Grid
from cornerfit.writing.output import Location, atomically, writable, write_text

_STATISTICS = {
    "nobs": ("Observations", 0),
    "censored": ("Censored", 0),
    "llf": ("Log-likelihood", 2),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "rsquared": ("R-squared", 3),
}
_STARS = (0.1, 0.05, 0.01)
_WRITERS = {".txt": "to_text", ".md": "to_markdown", ".tex": "to_latex", ".html": "to_html", ".csv": "to_csv"}
_WRITERS |= {".xlsx": "to_excel", ".docx": "to_word"}
Entries = dict[tuple[str, str], Entry]  # by block and row
_SCALARS = "\0"  # the block of sigma and its like, which has no heading and comes last


@dataclass(frozen=True, repr=False)
class Table:
    """Prints as text and shows as HTML in a notebook. Users' names are escaped in every format."""

    estimates: SideBySide

    @property
    def grid(self) -> Grid:
        return self.estimates.grid()

    @checked
    def to_text(self) -> str:
        width, lines = text.table(self.grid)
        return "\n".join(["=" * width, *lines])

    @checked
    def to_markdown(self) -> str:
        grid = self.grid
        *titles, outcomes = grid.head
        head = [" ".join(column) for column in zip(*titles, strict=True)]
        return markdown.table(replace(grid, head=[head], blocks=[("", [["Outcome", *outcomes[1:]]]), *grid.blocks]))

    @checked
    def to_latex(self) -> str:
        """A `tabular` that needs the package booktabs."""
        return latex.table(self.grid)

    @checked
    def to_html(self) -> str:
        return html.fragment(html.table(self.grid))

    @checked
    def to_csv(self) -> str:
        """Full precision, with errors in columns of their own: a spreadsheet reads (1.2) as −1.2."""
        return table_formats.csv(self.estimates)

    @checked
    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed."""
        rows = self.grid.rows
        columns = pd.MultiIndex.from_arrays([list(line) for line in self.estimates.header])
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], columns)

    @checked
    def to_excel(self, path: Location) -> None:
        with atomically(path) as draft:
            table_formats.workbook(self.estimates).save(draft)

    @checked
    def to_word(self, path: Location) -> None:
        with atomically(path) as draft:
            table_formats.document(self.grid).save(str(draft))

    @checked
    def save(self, path: Location) -> None:
        """Write the format that the extension names: .txt, .md, .tex, .html, .csv, .xlsx or .docx."""
        suffix = table_suffix(path)
        write = getattr(self, _WRITERS[suffix])
        if suffix in (".xlsx", ".docx"):
            return write(path)
        content = html.page("Estimates", html.table(self.grid)) if suffix == ".html" else write()
        return write_text(path, content.rstrip("\n") + "\n")

    def __repr__(self) -> str:
        return printable(self.to_text())

    _repr_html_ = to_html


def table_suffix(path: Location) -> str:
    """The extension of a file that a table can be saved to."""
    suffix = writable(path).suffix.lower()
    if suffix not in _WRITERS:
        raise CornerfitError(
            f"A table cannot be saved as {suffix or 'a file without an extension'}. Use {listing(_WRITERS, last='or')}."
        )
    return suffix


def _coefficients(fit: Fit) -> Entries:
    entries = {}
    for (name, row), group in zip(fit.tidy().iterrows(), fit.parameters.groups, strict=True):
        scalar = group.design is None and group.link != "identity"
        prefix = "" if group.design is None else group.label
        pvalue = np.nan if group.is_scale else row["pvalue"]
        entries[_SCALARS if scalar else section_title(prefix), str(name).removeprefix(prefix)] = Entry(
            row["estimate"], row["se"], pvalue
        )
    return entries


def _effects(answer: pd.DataFrame) -> Entries:
    def label(key: Any) -> str:
        if not isinstance(key, tuple):
            return str(key)
        return ", ".join(
            [str(key[0]), *(f"{name} = {value}" for name, value in zip(answer.index.names[1:], key[1:], strict=True))]
        )

    return {("", label(key)): Entry(row["estimate"], row["se"], row["pvalue"]) for key, row in answer.iterrows()}


def _chosen(columns: list[Entries], keep: str | Sequence[str] | None, drop: str | Sequence[str]) -> list[Entries]:
    keys = {key for column in columns for key in column}

    def named(patterns: str | Sequence[str]) -> set[tuple[str, str]]:
        found = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matching = {
                k
                for k in keys
                if any(n == pattern or (pattern.endswith("*") and n.startswith(pattern[:-1])) for n in k)
            }
            if not matching:
                known = sorted({name for key in keys for name in key} - {"", _SCALARS})
                raise CornerfitError(f"The table has no row or block {pattern!r}. {suggestion(pattern, known)}")
            found |= matching
        return found

    shown = (keys if keep is None else named(keep)) - named(drop)
    return [{key: entry for key, entry in column.items() if key in shown} for column in columns]


def _statistic(fit: Fit, key: str) -> float:
    if key != "censored":
        return float(getattr(fit, key))
    counts = [rows for kind, rows in fit.censoring.items() if kind in ("left", "right")]
    return float(sum(counts)) if counts else np.nan


def _outcome(fit: Fit) -> str:
    responses = fit.recipe.responses
    return responses["y"].text if "y" in responses else " to ".join(bound.text for bound in responses.values())


def _grouped(phrases: Sequence[str], numbers: Sequence[str]) -> str:
    """Each distinct phrase once, with its columns if they are not all alike."""
    distinct = list(dict.fromkeys(phrases))
    if len(distinct) == 1:
        return distinct[0]
    return "; ".join(
        f"{phrase} in {listing(n for n, p in zip(numbers, phrases, strict=True) if p == phrase)}" for phrase in distinct
    )


def _star_levels(stars: bool | Sequence[float]) -> list[float]:
    if isinstance(stars, bool):
        return list(_STARS) if stars else []
    if not all(0 < level < 1 for level in stars) or len(set(stars)) < len(stars):
        raise CornerfitError(f"stars={stars!r} must be distinct levels between 0 and 1, such as (0.05, 0.01, 0.001).")
    return sorted(stars, reverse=True)


def _remarks(answers: Sequence[Answer], numbers: Sequence[str]) -> list[str]:
    """Each of the answers' notes once, with its columns unless it holds for all. The table names the errors itself."""
    columns: dict[str, list[str]] = {}
    for answer, number in zip(answers, numbers, strict=True):
        for note in dict.fromkeys(answer.notes):
            if not isinstance(note, ErrorsNote):
                columns.setdefault(note, []).append(number)
    return [note if len(found) == len(numbers) else f"In {listing(found)}: {note}" for note, found in columns.items()]


@checked
def table(
    fits: Fit | Sequence[Fit] | Mapping[Any, Fit],
    effects: bool | Mapping[str, Any] = False,
    *,
    stars: bool | Sequence[float] = False,
    digits: int = 4,
    labels: bool | Mapping[str, str] = False,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    statistics: str | Sequence[str] = ("nobs", "censored", "llf", "rsquared"),
) -> Table:
    """Fits side by side, with standard errors in parentheses and equations in blocks.

    Parameters
    ----------
    fits
        A list, or a dict whose keys head the columns.
    effects
        True shows average effects, with their notes, in place of coefficients. A dict passes options to `effects`.
    stars
        True marks p < 0.1, 0.05 and 0.01. A list such as (0.05, 0.01, 0.001) gives other levels.
    digits
        Significant digits.
    labels
        True shows the variable labels of a Stata, SPSS or SAS file. A dict gives labels by name.
    keep, drop
        Show only, or hide, the rows or blocks of these names, such as "educ" or "participation". A name may end in *.
    statistics
        Any of "nobs", "censored", "llf", "aic", "bic" and "rsquared".

    Examples
    --------
    >>> import cornerfit as cf
    >>> mroz = cf.datasets.mroz()
    >>> both = [cf.ols("hours ~ educ + age", mroz), cf.tobit("hours ~ educ + age", mroz)]
    >>> cf.table(both, effects=True).to_frame().shape[1]
    2
    """
    listed: list[Any] = (
        list(fits.values()) if isinstance(fits, Mapping) else list(fits) if isinstance(fits, Sequence) else [fits]
    )
    if not listed:
        raise CornerfitError("cf.table takes a list of fits, such as [cf.ols(...), cf.tobit(...)].")
    if not 2 <= digits <= 15:
        raise CornerfitError(f"digits={digits!r} must be a whole number from 2 to 15.")
    numbers = [f"({i})" for i in range(1, len(listed) + 1)]
    names = {name: label for fit in listed for name, label in fit.record.labels.items()} if labels else {}
    names |= labels if isinstance(labels, Mapping) else {}
    errors, levels = _grouped([fit.vcov_description for fit in listed], numbers), _star_levels(stars)
    if effects is False:
        columns, remarks = list(map(_coefficients, listed)), []
        notes = [f"Standard errors in parentheses: {errors}."]
    else:
        options = effects if isinstance(effects, Mapping) else {}
        answers = [fit.effects(**options) for fit in listed]
        columns, remarks = list(map(_effects, answers)), _remarks(answers, numbers)
        rows = ", with the rows' sampling variation" if options.get("population") else ""
        title = f"{_grouped([answer.title for answer in answers], numbers)}."
        notes = [title, f"Standard errors in parentheses: {errors}{rows}.", *remarks]
    if levels:
        notes.append(", ".join(f"{'*' * i} p < {level:g}" for i, level in enumerate(levels, 1)) + ".")
    columns = _chosen(columns, keep, drop)
    blocks: dict[str, list[tuple[str, list[Entry | None]]]] = {}
    for key in sorted(
        dict.fromkeys(key for column in columns for key in column),
        key=lambda key: (key[0] == _SCALARS, key[1] == "Intercept"),
    ):
        blocks.setdefault(key[0], []).append((names.get(key[1], key[1]), [column.get(key) for column in columns]))
    outcomes = [names.get(name, name) for name in (_outcome(fit) for fit in listed)]
    titles = list(map(str, fits)) if isinstance(fits, Mapping) else [fit.title for fit in listed]
    measured = [
        (*_STATISTICS[choose("statistics", key, _STATISTICS)], [_statistic(fit, key) for fit in listed])
        for key in ([statistics] if isinstance(statistics, str) else statistics)
    ]
    return Table(
        SideBySide(
            header=[numbers, titles, outcomes] if len(listed) > 1 else [titles, outcomes],
            blocks=[
                (heading.replace(_SCALARS, ""), rows)
                for heading, rows in sorted(blocks.items(), key=lambda block: (block[0] == _SCALARS, block[0] != ""))
            ],
            statistics=[row for row in measured if np.isfinite(row[2]).any()],
            notes=notes,
            digits=digits,
            stars=levels,
            remarks=remarks,
        )
    )
