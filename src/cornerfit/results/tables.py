"""Several fits side by side, for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cornerfit.errors import CornerfitError, choose, listing, suggestion
from cornerfit.results import table_formats
from cornerfit.results.output import Location, atomically, writable, write_text
from cornerfit.results.summary import section_title
from cornerfit.results.table_formats import STARS, Entry, Grid

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit

_STATISTICS = {
    "nobs": ("Observations", 0),
    "censored": ("Censored", 0),
    "llf": ("Log-likelihood", 2),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "rsquared": ("R-squared", 3),
}
Entries = dict[tuple[str, str], Entry]  # by block and row
_SCALARS = "\0"  # the block of sigma and its like, which has no heading and comes last


@dataclass(frozen=True, repr=False)
class Table:
    """Prints as text and shows as HTML in a notebook. Users' names are escaped in every format."""

    grid: Grid

    def to_text(self) -> str:
        return table_formats.text(self.grid)

    def to_markdown(self) -> str:
        return table_formats.markdown(self.grid)

    def to_latex(self) -> str:
        """A `tabular` that needs the package booktabs."""
        return table_formats.latex(self.grid)

    def to_html(self) -> str:
        return table_formats.html(self.grid)

    def to_csv(self) -> str:
        """Full precision, with errors in columns of their own: a spreadsheet reads (1.2) as −1.2."""
        return table_formats.csv(self.grid)

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed."""
        rows = [row for _, block in self.grid.printed() for row in block]
        columns = pd.MultiIndex.from_arrays([list(line) for line in self.grid.header])
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], columns)

    def to_excel(self, path: Location) -> None:
        with atomically(path) as draft:
            table_formats.workbook(self.grid).save(draft)

    def to_word(self, path: Location) -> None:
        with atomically(path) as draft:
            table_formats.document(self.grid).save(str(draft))

    def save(self, path: Location) -> None:
        """Write the format that the extension names: .txt, .md, .tex, .html, .csv, .xlsx or .docx."""
        texts = {
            ".txt": self.to_text,
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": self.to_html,
            ".csv": self.to_csv,
        }
        files = {".xlsx": self.to_excel, ".docx": self.to_word}
        suffix = writable(path).suffix.lower()
        if suffix in files:
            return files[suffix](path)
        if suffix not in texts:
            raise CornerfitError(
                f"A table cannot be saved as {suffix or 'a file without an extension'}. Use "
                f"{listing([*texts, *files], last='or')}."
            )
        start = {".html": '<!doctype html>\n<meta charset="utf-8">\n'}.get(suffix, "")
        return write_text(path, start + texts[suffix]().rstrip("\n") + "\n")

    __repr__ = __str__ = to_text
    _repr_html_ = to_html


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


def _chosen(columns: list[Entries], keep: Sequence[str] | None, drop: Sequence[str]) -> list[Entries]:
    keys = {key for column in columns for key in column}

    def named(patterns: Sequence[str]) -> set[tuple[str, str]]:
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


def table(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    effects: bool | Mapping[str, Any] = False,
    *,
    stars: bool = False,
    digits: int = 4,
    labels: bool | Mapping[str, str] = False,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    statistics: Sequence[str] = ("nobs", "censored", "llf", "rsquared"),
) -> Table:
    """Fits side by side, with standard errors in parentheses and equations in blocks.

    Parameters
    ----------
    fits
        A list, or a dict whose keys head the columns.
    effects
        True shows average effects in place of coefficients. A dict passes options to `effects`.
    stars
        Mark p < 0.1, 0.05 and 0.01.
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
    if not listed or not all(hasattr(fit, "specification") for fit in listed):
        raise CornerfitError("cf.table takes a list of fits, such as [cf.ols(...), cf.tobit(...)].")
    if not isinstance(effects, bool | Mapping):
        raise CornerfitError("cf.table takes its fits in one list: cf.table([first, second]).")
    if not isinstance(digits, int) or not 2 <= digits <= 15:
        raise CornerfitError(f"digits={digits!r} must be a whole number from 2 to 15.")
    numbers = [f"({i})" for i in range(1, len(listed) + 1)]
    names = {name: text for fit in listed for name, text in fit.record.labels.items()} if labels else {}
    names |= labels if isinstance(labels, Mapping) else {}
    notes = [f"Standard errors in parentheses: {_grouped([fit.vcov_description for fit in listed], numbers)}."]
    if effects is False:
        columns = list(map(_coefficients, listed))
    else:
        answers = [fit.effects(**(effects if isinstance(effects, Mapping) else {})) for fit in listed]
        columns = list(map(_effects, answers))
        notes.insert(0, f"{_grouped([answer.title for answer in answers], numbers)}.")
    notes += [", ".join(f"{'*' * (i + 1)} p < {level}" for i, level in enumerate(STARS)) + "."] * stars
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
        for key in statistics
    ]
    return Table(
        Grid(
            header=[numbers, titles, outcomes][len(listed) == 1 :],
            blocks=[
                (heading.replace(_SCALARS, ""), rows)
                for heading, rows in sorted(blocks.items(), key=lambda block: (block[0] == _SCALARS, block[0] != ""))
            ],
            statistics=[row for row in measured if np.isfinite(row[2]).any()],
            notes=notes,
            digits=digits,
            stars=stars,
        )
    )
