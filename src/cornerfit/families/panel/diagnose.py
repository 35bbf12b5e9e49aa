"""Which panel model the data support.

Each test is run in a model general enough that the faults which the others look for do not set it off: entity effects,
the errors' law and the lagged outcome are all tested with the unit means included.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd

from cornerfit.answers.tests.diagnosis import Diagnosis, available, tabulate
from cornerfit.data.formula.design import Design
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.families.panel.state import PanelState
from cornerfit.families.panel.testing import (
    completeness_test,
    initial_outcome,
    mundlak_test,
    pooling_applies,
    pooling_test,
    sibling,
    state_dependence,
)
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.advice import conclude
from cornerfit.results.fit import Fit

EFFECTS, MUNDLAK, PAST = "Entity effects", "Mundlak", "State dependence"
SPREAD, NORMALITY, COMPLETE = "Heteroskedasticity", "Normality", "Dynamic completeness"
FIRST = "Initial outcome"
_STANDS = "The model stands, as far as these tests can see."
_SIGNS = {
    "dynamic": {PAST},
    "fixed": {SPREAD, NORMALITY},
    "correlated": {MUNDLAK},
    "random": {EFFECTS},
}  # gravest first
_FINDINGS = {
    "dynamic": "The last period's outcome matters even given the entity's effect.",
    "fixed": (
        "The errors are not normal with one variance, which all the likelihood models assume. Honoré's estimator "
        "does not, but it gives only the slopes of the latent outcome."
    ),
    "correlated": "The entity effect is related to the regressors, which biases a fit without their unit means.",
    "random": "Entities have effects of their own, and there is no sign that those are related to the regressors.",
    "pooled": "There is no sign of an entity effect.",
}


def _attempt(fit: PanelState, model: str, means: bool = False, formula: str | None = None) -> PanelState | None:
    try:
        return sibling(fit, model, means, formula)
    except CornerfitError:
        return None


def _tabulated(
    fit: PanelState, tests: dict[str, Callable[[], TestResult]], alpha: float
) -> tuple[pd.DataFrame, set[str]]:
    if not (results := available(tests)):
        raise InapplicableError(f"None of the panel tests applies to this fit of {fit.title}. Call one to see why.")
    table = tabulate(results, alpha)
    return table, set(table.index[table["rejected"]])


def _without_lagged_outcome(fit: PanelState) -> str:
    design, unwanted = fit.recipe.designs["location"], {*fit.lagged_outcomes, *fit.record.constructed}
    kept = [
        term for term in design.terms if all(unwanted.isdisjoint(design.factors[i].expression.variables) for i in term)
    ]
    return f"{fit.specification.formula.partition('~')[0]}~ {Design(design.factors, tuple(kept)).text}"


def _with_lagged_outcome(fit: PanelState, alpha: float) -> Diagnosis[Fit]:
    design, outcome = fit.recipe.designs["location"], fit.recipe.responses["y"].text
    dynamic = _attempt(fit, "dynamic", formula=_without_lagged_outcome(fit))
    tests: dict[str, Callable[[], TestResult]] = {COMPLETE: partial(completeness_test, fit)}
    # With the first lag alone the fit lies within the dynamic model, whose tests have more power against effects.
    if dynamic is not None and [design.names[i] for i in design.touched(fit.lagged_outcomes)] == [f"lag({outcome})"]:
        tests |= {EFFECTS: partial(pooling_test, dynamic), FIRST: lambda: initial_outcome(dynamic)}
    table, rejected = _tabulated(fit, tests, alpha)
    if not rejected:
        return conclude(fit, table, "pooled", [f"The lags seem to capture what the past says. {_STANDS}"])
    reason = (
        "The past says more than these lags do, as it would with an entity effect. The lagged outcome's coefficient "
        "then mixes state dependence with that effect; the dynamic model tells them apart."
    )
    return conclude(fit, table, "dynamic", [reason], None if dynamic is None else dynamic.specification)


def _tests(
    fit: PanelState, general: PanelState | None, dynamic: PanelState | None
) -> dict[str, Callable[[], TestResult]]:
    tests: dict[str, Callable[[], TestResult]] = {}
    if general is not None:
        tests |= {EFFECTS: partial(pooling_test, general), MUNDLAK: partial(mundlak_test, general)}
    if dynamic is not None:
        tests[PAST] = lambda: state_dependence(dynamic)
    if pooling_applies(fit) and (pooled := _pooled(fit)) is not None:
        tests |= {SPREAD: pooled.heteroskedasticity_test, NORMALITY: pooled.normality_test}
    return tests


def _pooled(fit: PanelState) -> PanelState | None:
    return _attempt(fit, "pooled", means=True) or _attempt(fit, "pooled")


def _verdict(fit: PanelState, rejected: set[str]) -> tuple[str, list[str]]:
    verdict = next((model for model, signs in _SIGNS.items() if signs & rejected), "pooled")
    reasons = [_FINDINGS[verdict]]
    if verdict == fit.variant:
        return verdict, reasons
    if fit.variant == "dynamic":
        static = "correlated" if fit.unit_means else "random"
        return static, ["The lagged outcome shows no effect. A static model also uses each entity's first period."]
    if verdict == "dynamic":
        reasons.append("Errors that are correlated over time would look the same.")
        if rejected & _SIGNS["fixed"]:
            reasons.append("The tests of the errors assume a static model, so that alone can make them reject.")
    if verdict == "fixed" and MUNDLAK not in rejected:
        reasons.append("As the effect seems unrelated to x, cf.tobit with cluster= and scale= or dist= may do too.")
    return verdict, reasons


def _stays_valid(fit: PanelState, verdict: str) -> bool:
    """Whether the fit is consistent when the verdict's model is true."""
    most_general = "correlated" if fit.unit_means else "fixed" if fit.variant == "fixed" else "random"
    order = ["pooled", "random", "correlated", "fixed", "dynamic"]
    return fit.variant != "dynamic" and order.index(verdict) <= order.index(most_general)


def diagnose(fit: PanelState, alpha: float) -> Diagnosis[Fit]:
    fit.rows_needed()
    if fit.lagged_outcomes:
        return _with_lagged_outcome(fit, alpha)
    own, options = fit.variant, fit.specification.options
    dynamic = _attempt(fit, "dynamic") if "time" in options else None
    general = fit if own == "dynamic" else _attempt(fit, "correlated") or _attempt(fit, "random") or _pooled(fit)
    table, rejected = _tabulated(fit, _tests(fit, general, dynamic), alpha)
    verdict, reasons = _verdict(fit, rejected)
    advice = [] if "time" in options else ["Pass time= to test for state dependence too."]
    if verdict == own and not options.get("means"):
        return conclude(fit, table, verdict, [*reasons, _STANDS, *advice])
    if _stays_valid(fit, verdict):
        reasons.append("This fit stays valid, but the suggested one is simpler or more precise.")
    known = [other for other in (general, dynamic) if other is not None and other.variant == verdict]
    better = known[0] if known else _attempt(fit, verdict)
    if better is not None and "fixed" in (own, verdict):  # effects on the latent outcome are not those on y
        return conclude(fit, table, verdict, [*reasons, *advice], better.specification)
    return conclude(fit, table, verdict, [*reasons, *advice], better)
