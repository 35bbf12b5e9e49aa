"""What `diagnose()` returns, and the table of tests in it."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer, wrapped
from cornerfit.errors import CornerfitError
from cornerfit.inference.hypotheses import TestResult
from cornerfit.writing.console import printable

F = TypeVar("F")


@dataclass(frozen=True, repr=False)
class Diagnosis(Generic[F]):
    """The tests, a `verdict`, its reasons in words, and `next_call` to paste (None if the model stands).

    `shift` sets the average effects beside those of the better model, and `better` is that model's fit.
    """

    title: str
    tests: pd.DataFrame
    verdict: str
    reasons: Sequence[str]
    next_call: str | None = None
    shift: Answer | None = None
    better: F | None = None

    def _table(self) -> pd.DataFrame:
        shown = self.tests[["statistic", "df", "pvalue", "adjusted"]].map(lambda value: f"{value:.4f}")
        shown["statistic"], shown["df"] = self.tests["statistic"].map("{:.2f}".format), self.tests["df"]
        shown[""] = np.where(self.tests["rejected"], "rejected", "")
        return shown.rename_axis(index=None)

    def __repr__(self) -> str:
        lines = [self.title, *([self._table().to_string(), _ADJUSTED] if len(self.tests) else [])]
        lines += ["", f"Verdict: {self.verdict}", *wrapped(self.reasons)]
        lines += [] if self.shift is None else ["", repr(self.shift)]
        return printable(
            "\n".join(
                line.rstrip() for line in [*lines, *([] if self.next_call is None else ["", f"Next: {self.next_call}"])]
            )
        )

    def _repr_html_(self) -> str:
        table = f'{self._table().to_html(border=0)}<p class="note" style="font-size:90%">{_ADJUSTED}</p>' * bool(
            len(self.tests)
        )
        reasons = "".join(f"<p>{html.escape(reason)}</p>" for reason in self.reasons)
        shift = "" if self.shift is None else self.shift._repr_html_()
        call = "" if self.next_call is None else f"<p>Next: <code>{html.escape(self.next_call)}</code></p>"
        verdict = f"<p><b>Verdict: {html.escape(self.verdict)}</b></p>"
        return f"<div><p><b>{html.escape(self.title)}</b></p>{table}{verdict}{reasons}{shift}{call}</div>"


_ADJUSTED = "Adjusted p-values (Holm) allow for running these tests together."


def available(tests: Mapping[str, Callable[[], TestResult]]) -> dict[str, TestResult]:
    """The tests that apply to the fit."""
    results = {}
    for name, test in tests.items():
        try:
            results[name] = test()
        except CornerfitError:
            continue
    return results


def tabulate(results: Mapping[str, TestResult], alpha: float) -> pd.DataFrame:
    """One row for each test, with Holm's adjusted p-value and whether that is below `alpha`."""
    if not (isinstance(alpha, float) and 0 < alpha < 1):
        raise CornerfitError(f"alpha={alpha!r} must lie between 0 and 1.")
    pvalues = np.array([result.pvalue for result in results.values()])
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.minimum(np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)), 1.0)
    columns: dict[str, Any] = {
        name: [getattr(result, name) for result in results.values()] for name in ("statistic", "df", "pvalue")
    }
    columns |= {
        "adjusted": adjusted,
        "rejected": adjusted < alpha,
        "null": [result.null for result in results.values()],
    }
    return pd.DataFrame(columns, pd.Index(list(results), name="test"))
