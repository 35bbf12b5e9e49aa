"""The steps that every family's diagnosis shares: trying another model, and pointing the user to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.answers.plausibility import absurdity
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.errors import CornerfitError
from cornerfit.estimation.model import Target
from cornerfit.estimation.specification import Specification
from cornerfit.estimation.standard_errors import ERROR_OPTIONS
from cornerfit.results.fit import Fit
from cornerfit.writing.cells import number

_SMALL_SHIFT = 0.05


def try_refit(
    fit: Fit, estimator: str | None = None, formula: str | None = None, without: Iterable[str] = (), **options: Any
) -> Fit | None:
    """A refit without a bootstrap; None if the data do not support it."""
    try:
        return fit.refit(estimator, formula, (*ERROR_OPTIONS, *without), **options)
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
        name: typed[name] for name in ERROR_OPTIONS if name in typed and typed.get("vcov") in ("robust", "bootstrap")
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
) -> Diagnosis[Fit]:
    """A diagnosis that points to `better`: a fit, whose effects are then shown, or only a call."""
    title = f"Diagnosis: {fit.title}"
    if better is None or isinstance(better, Specification):
        return Diagnosis(title, tests, verdict, reasons, next_call(fit, better) if better else None)
    shift, remarks = effect_shift(fit, better)
    return Diagnosis(title, tests, verdict, [*reasons, *remarks], next_call(fit, better.specification), shift, better)
