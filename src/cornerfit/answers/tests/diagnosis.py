"""What `diagnose()` returns, and the steps that every family's diagnosis shares."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer, number, wrapped
from cornerfit.answers.plausibility import absurdity
from cornerfit.errors import CornerfitError
from cornerfit.estimation.model import Target
from cornerfit.estimation.record import Specification
from cornerfit.inference.hypotheses import TestResult
from cornerfit.writing.console import printable

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit

_SMALL_SHIFT = 0.05
PLAIN_ERRORS: dict[str, Any] = {"vcov": ..., "reps": ..., "seed": ...}


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The tests, a `verdict`, its reasons in words, and `next_call` to paste (None if the model stands).

    `shift` sets the average effects beside those of the better model, and `better` is that model's fit.
    """

    title: str
    tests: pd.DataFrame
    verdict: str
    reasons: Sequence[str]
    next_call: str | None = None
    shift: Answer | None = None
    better: Fit | None = None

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


def try_refit(fit: Fit, estimator: str | None = None, formula: str | None = None, **options: Any) -> Fit | None:
    """A refit without a bootstrap; None if the data do not support it."""
    try:
        return fit.refit(estimator, formula, **PLAIN_ERRORS | options)
    except CornerfitError:
        return None


def believable(fit: Fit) -> bool:
    """Whether the fit's mean is near the sample's, where it passes through an exponential."""
    return absurdity(fit, Target("mean")) is None


def next_call(fit: Fit, better: Specification) -> str:
    """`better` as the user would type it: without the limits that a refit was handed, and with the fit's errors."""
    typed, options = fit.specification.options, dict(better.options)
    for name in fit.record.limit_options:
        if name not in typed and (options.get(name) in (0.0, None) or fit.recipe.limits[name].flagged):
            options.pop(name, None)
    errors = {
        name: typed[name] for name in PLAIN_ERRORS if name in typed and typed.get("vcov") in ("robust", "bootstrap")
    }
    return str(Specification(better.estimator, better.formula, options | errors))


def effect_shift(fit: Fit, better: Fit) -> tuple[Answer | None, list[str]]:
    """The average effects of both models, and how far they differ. On large samples that matters more than any p."""
    target = None if better.specification.estimator == fit.specification.estimator else "mean"
    try:
        before, after = fit.effects(target), better.effects(target)
    except CornerfitError:
        return None, []
    table = pd.DataFrame(
        {"this fit": before["estimate"], "se": before["se"], "better model": after["estimate"]}
    ).dropna()
    change = table["better model"] - table["this fit"]
    table["change in se"] = change / table["se"]
    # A percentage means nothing for an effect that cannot be told from zero.
    relative = (change / table["this fit"])[table["this fit"].abs() > 2 * table["se"]].abs()
    answer = Answer.of(table, before.title)
    if relative.empty:
        return answer, []
    name = str(relative.idxmax())
    if relative[name] < _SMALL_SHIFT:
        return answer, [
            "It matters little for the average effects: none that differs from zero moves by more than "
            f"{relative[name]:.1%}."
        ]
    moved = f"from {number(table['this fit'][name], 4)} to {number(table['better model'][name], 4)}"
    return answer, [f"The average effect of {name} moves most: by {relative[name]:.0%}, {moved}."]


def conclude(
    fit: Fit, tests: pd.DataFrame, verdict: str, reasons: Sequence[str], better: Fit | Specification | None = None
) -> Diagnosis:
    """A diagnosis that points to `better`: a fit, whose effects are then shown, or only a call."""
    title = f"Diagnosis: {fit.title}"
    if better is None or isinstance(better, Specification):
        return Diagnosis(title, tests, verdict, reasons, next_call(fit, better) if better else None)
    shift, remarks = effect_shift(fit, better)
    return Diagnosis(title, tests, verdict, [*reasons, *remarks], next_call(fit, better.specification), shift, better)
