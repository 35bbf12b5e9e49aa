"""What a subcommand prints, in each format."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.results import table_formats
from cornerfit.results.answers import Answer
from cornerfit.results.diagnosis import Diagnosis
from cornerfit.results.fit import Fit
from cornerfit.results.output import as_text_cell
from cornerfit.results.tables import table


@dataclass(frozen=True)
class Shown:
    """`result` is a fit, a table of models, or the fits of several quantiles."""

    result: Any
    effects: Answer | None
    diagnosis: Diagnosis | None
    stars: bool

    @property
    def frames(self) -> dict[str, pd.DataFrame]:
        main = self.result if isinstance(self.result, pd.DataFrame) else self.result.tidy()
        found = {"estimates": main, "effects": self.effects, "tests": self.diagnosis.tests if self.diagnosis else None}
        return {name: frame for name, frame in found.items() if frame is not None}


def _text(shown: Shown) -> str:
    main = shown.result if isinstance(shown.result, pd.DataFrame) else shown.result.summary()
    return "\n\n".join(repr(part) for part in (main, shown.effects, shown.diagnosis) if part is not None)


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = value.reset_index().to_dict("records") if value.index.nlevels > 1 else value.to_dict("index")
    if isinstance(value, dict | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _json(shown: Shown) -> str:
    fit, document = shown.result, dict[str, Any]()
    if isinstance(fit, Fit):
        document = {"model": fit.title, "formula": fit.specification.formula}
        document |= {
            key: getattr(fit, key) for key in ("params", "bse", "pvalues", "llf", "nobs", "aic", "bic", "censoring")
        }
        document |= {"vcov": fit.vcov_description, "notes": fit.record.notes}
    else:
        document["estimates"] = shown.frames["estimates"]
    if shown.effects is not None:
        document |= {"effects": shown.effects, "effects_title": shown.effects.title}
    if (found := shown.diagnosis) is not None:
        document["diagnosis"] = {key: getattr(found, key) for key in ("verdict", "tests", "reasons", "next_call")}
    return json.dumps(_plain(document), indent=2)


def _label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _csv(shown: Shown) -> str:
    """One long table, whose first column says which part a row belongs to."""
    parts = [pd.DataFrame(frame).set_axis(list(map(_label, frame.index))) for frame in shown.frames.values()]
    long = pd.concat(parts, keys=list(shown.frames), names=["table", "term"]).reset_index()
    safe = long.map(lambda cell: as_text_cell(cell) if isinstance(cell, str) else cell)
    return safe.rename(columns=lambda name: as_text_cell(_label(name))).to_csv(index=False, lineterminator="\n")


def _typeset(shown: Shown, of_fit: Callable[[Any], str], of_rows: Callable[[list[list[str]], list[str]], str]) -> str:
    parts = []
    for name, frame in shown.frames.items():
        if name == "estimates" and isinstance(shown.result, Fit):
            parts.append(of_fit(table([shown.result], stars=shown.stars)))
            continue
        notes = [f"{frame.title}.", *frame.notes] if isinstance(frame, Answer) else []
        if name == "tests" and (found := shown.diagnosis):
            frame, notes = (
                frame.drop(columns="null"),
                [f"Verdict: {found.verdict}.", *found.reasons, found.next_call or ""],
            )
        cells = (frame if isinstance(frame, Answer) else Answer.of(frame, "")).formatted()
        rows = [["", *map(_label, cells.columns)], *([_label(key), *row] for key, *row in cells.itertuples(name=None))]
        parts.append(of_rows(rows, notes))
    return "\n\n".join(parts)


def _latex_rows(rows: list[list[str]], notes: list[str]) -> str:
    head, *body = [list(map(table_formats.latex_text, row)) for row in rows]
    return table_formats.latex_tabular(
        "l" + "r" * (len(head) - 1), [head], [[" & ".join(row) + r" \\" for row in body]], notes
    )


def _markdown_rows(rows: list[list[str]], notes: list[str]) -> str:
    head, *body = [list(map(table_formats.markdown_text, row)) for row in rows]
    return "\n".join([*table_formats.markdown_rows(head, body), "", " ".join(map(table_formats.markdown_text, notes))])


FORMATS: dict[str, Callable[[Shown], str]] = {
    "text": _text,
    "json": _json,
    "csv": _csv,
    "latex": lambda shown: _typeset(shown, lambda made: made.to_latex(), _latex_rows),
    "markdown": lambda shown: _typeset(shown, lambda made: made.to_markdown(), _markdown_rows),
}
