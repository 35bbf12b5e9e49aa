"""Which panel model the data support.

Each test is run in a model general enough that the faults which the others look for do not set it off: entity effects,
the errors' law and the lagged outcome are all tested with the unit means included.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from cornerfit.data.design import Design
from cornerfit.errors import CornerfitError
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.diagnosis import Diagnosis, available, conclude, tabulate
from cornerfit.results.panel.testing import sibling, state_dependence

if TYPE_CHECKING:
    from cornerfit.results.panel.fit import PanelFit

EFFECTS, MUNDLAK, PAST = "Entity effects", "Mundlak", "State dependence"
SPREAD, NORMALITY, COMPLETE = "Heteroskedasticity", "Normality", "Dynamic completeness"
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


def _attempt(fit: PanelFit, model: str, means: bool = False, formula: str | None = None) -> PanelFit | None:
    try:
        return sibling(fit, model, means, formula)
    except CornerfitError:
        return None


def _tabulated(
    fit: PanelFit, tests: dict[str, Callable[[], TestResult]], alpha: float
) -> tuple[pd.DataFrame, set[str]]:
    if not (results := available(tests)):
        raise CornerfitError(f"None of the panel tests applies to this fit of {fit.title}. Call one to see why.")
    table = tabulate(results, alpha)
    return table, set(table.index[table["rejected"]])


def _with_lagged_outcome(fit: PanelFit, alpha: float) -> Diagnosis:
    table, rejected = _tabulated(fit, {COMPLETE: fit.completeness_test}, alpha)
    if not rejected:
        return conclude(fit, table, "pooled", ["The lags capture what the past says. The model stands."])
    design, lagged = fit.recipe.designs["location"], set(fit.lagged_outcomes)
    static = [t for t in design.terms if not any(lagged & set(design.factors[i].expression.variables) for i in t)]
    static = [
        term for term in static if not any(design.factors[i].expression.text in fit.record.constructed for i in term)
    ]
    formula = f"{fit.specification.formula.partition('~')[0]}~ {Design(design.factors, tuple(static)).text}"
    reason = (
        "The past says more than these lags do, as it would with an entity effect. The lagged outcome's coefficient "
        "then mixes state dependence with that effect; the dynamic model tells them apart."
    )
    better = _attempt(fit, "dynamic", formula=formula)
    return conclude(fit, table, "dynamic", [reason], better and better.specification)


def diagnose(fit: PanelFit, alpha: float) -> Diagnosis:
    fit.rows_needed()
    if fit.lagged_outcomes:
        return _with_lagged_outcome(fit, alpha)
    own, options = fit.variant, fit.specification.options
    dynamic = _attempt(fit, "dynamic") if "time" in options else None
    pooled = _attempt(fit, "pooled", means=True) or _attempt(fit, "pooled")
    general = _attempt(fit, "correlated") or _attempt(fit, "random") or pooled
    general = fit if own == "dynamic" else general
    tests: dict[str, Callable[[], TestResult]] = {}
    if general is not None:
        tests |= {EFFECTS: general.pooling_test, MUNDLAK: general.mundlak_test}
    if dynamic is not None:
        tests[PAST] = lambda: state_dependence(dynamic)
    if pooled is not None and own != "dynamic" and (own == "pooled" or "freq_weights" not in options):
        tests |= {SPREAD: pooled.heteroskedasticity_test, NORMALITY: pooled.normality_test}
    table, rejected = _tabulated(fit, tests, alpha)
    signs = {"dynamic": {PAST}, "fixed": {SPREAD, NORMALITY}, "correlated": {MUNDLAK}, "random": {EFFECTS}}
    verdict = next((model for model, names in signs.items() if names & rejected), "pooled")
    reasons = [_FINDINGS[verdict]]
    if own == "dynamic" and verdict != own:
        reasons = ["The lagged outcome adds nothing. A static model also uses each entity's first period."]
        verdict = "correlated" if fit.unit_means else "random"
    if verdict == "dynamic" and own != verdict:
        reasons.append("Errors that are correlated over time would look the same.")
        reasons += ["A static model misses that, which can also fail the tests of its errors."] * bool(
            rejected & signs["fixed"]
        )
    if verdict == "fixed" and own != verdict and MUNDLAK not in rejected:
        reasons.append(
            "As the effect seems unrelated to the regressors, cf.tobit with scale= or dist= and cluster= may do."
        )
    if "time" not in options:
        reasons.append("Pass time= to test for state dependence too.")
    if verdict == own and not options.get("means"):
        return conclude(fit, table, verdict, [*reasons, "The model stands, as far as these tests can see."])
    order = ["pooled", "random", "correlated", "fixed"]
    valid = own == "pooled" and verdict in ("pooled", "random", *["correlated"] * bool(fit.unit_means))
    if valid or (own in order and verdict in order and order.index(own) > order.index(verdict)):
        reasons.append("This fit stays valid, but the suggested one is simpler or more precise.")
    known = [other for other in (general, dynamic) if other is not None and other.variant == verdict]
    better = known[0] if known else _attempt(fit, verdict)
    # Effects on the latent outcome cannot be set beside those on the observed one.
    comparable = better is None or "fixed" not in (own, verdict)
    return conclude(fit, table, verdict, reasons, better if comparable or better is None else better.specification)
