"""How much of the variance lies between groups, and whether any does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cornerfit.answers.answer import Answer
from cornerfit.answers.tests.testing import design_keys
from cornerfit.data.files.sources import open_table
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.capabilities import error_laws
from cornerfit.estimation.options import constraints
from cornerfit.families.multilevel import starts
from cornerfit.families.multilevel.effects import Effect, index_covariances
from cornerfit.families.multilevel.integrated import Integrated
from cornerfit.families.multilevel.laplace_bias import ApproximationError
from cornerfit.families.multilevel.model import Multilevel
from cornerfit.inference.hypotheses import TestResult, boundary_test, critical
from cornerfit.numerics import jet
from cornerfit.numerics.jet import Jet

_VARIANCES = {"normal": 1.0, "logistic": np.pi**2 / 3}  # of the standard laws


def _columns_at(fit: FittedState, effects: Sequence[Effect], at: Mapping[str, Any] | None) -> dict[str, float]:
    """Each effect's column at some values of the variables with random slopes. Without any, the slopes' are 0."""
    if at is None:
        return {effect.name: float(effect.is_intercept) for effect in effects}
    designs = {effect.name: fit.recipe.designs[effect.design] for effect in effects if effect.design}
    variables = list(dict.fromkeys(name for design in designs.values() for name in design.variables))
    if not variables:
        raise InapplicableError("Without random slopes the correlation is the same in all rows. Leave out at=.")
    if set(at) != set(variables) or any(np.ndim(value) or pd.isna(value) for value in at.values()):
        raise CornerfitError(f"at= takes one value for each variable with a random slope: {listing(variables)}.")
    table = open_table({name: [value] for name, value in at.items()}, variables, fit.recipe.labels)
    (frame,) = table.frames(variables, 1).gather(lambda frame: frame)
    return {name: float(design.matrix(frame)[0, 0]) for name, design in designs.items()}


def icc(
    fit: FittedState, model: Integrated, alpha: float, at: Mapping[str, Any] | None, stretches: Mapping[str, float]
) -> Answer:
    """`stretches` are the factors by which intervals widen the spreads' errors."""
    layout, values, components = fit.parameters.layout, fit.parameters.values, model.random_effects()
    laws = {index: _VARIANCES[law] for index, law in error_laws(model.given_effects()).items() if law in _VARIANCES}
    if "scale" in fit.recipe.designs:
        laws.pop("location", None)
    effects = [effect for component in components for effect in component.effects]
    columns_at = _columns_at(fit, effects, at)
    spreads = {g.name: Jet.variable(g.name, values[layout[g.name].start], 1) for g in layout if g.size == 1}
    spreads |= {name: spreads[name] * column for name, column in columns_at.items()}

    shares = {}
    for index, error in laws.items():
        own = [
            (c, index_covariances([c], spreads | {index: Jet.of(0.0)})[index, index])
            for c in components
            if any(effect.index == index and columns_at[effect.name] for effect in c.effects)
        ]
        scale = jet.exp(spreads["scale"] * 2.0) if index == "location" and "scale" in layout else Jet.of(1.0)
        total = sum((variance for _, variance in own), scale * error)
        for component, _ in sorted(own, key=lambda entry: entry[0].level):
            level = component.level
            common = (v for c, v in own if c.level == level or (model.is_nested() and c.level < level))
            shares[component.factor + ("" if index == "location" else f".{index}")] = sum(common, Jet.of(0.0)) / total
    if not shares:
        raise InapplicableError(
            "The intraclass correlation needs a random intercept beside a normal or logistic error of one scale, which "
            f"this fit of {fit.title} lacks. Compare the standard deviations in its summary."
        )
    estimate = np.array([share.value for share in shares.values()])
    gradients = np.array([layout.pack(share.first) for share in shares.values()])
    se, df = fit.uncertainty(gradients)
    stretched = fit.uncertainty(gradients * np.maximum(layout.pack(stretches), 1.0)).se
    half = critical(alpha, df) * np.maximum(se, stretched) / (estimate * (1 - estimate))
    lower, upper = (special.expit(special.logit(estimate) + sign * half) for sign in (-1, 1))
    columns = {"estimate": estimate, "se": np.where(estimate > 0, se, np.nan), "lower": lower, "upper": upper}
    notes = ["The correlation of the latent outcomes of two rows in one group, given the regressors."]
    if at is not None:
        notes.append(f"It holds where {listing(f'{name} = {value}' for name, value in at.items())}.")
    elif not all(effect.is_intercept for effect in effects):
        notes.append("It holds where the variables with random slopes are 0. Pass at= for other values.")
    return Answer.of(pd.DataFrame(columns, pd.Index(list(shares), name="factor")), "Intraclass correlation", notes)


def variance_test(fit: FittedState, model: Multilevel, effect: str | None) -> TestResult:
    dropped = model.effects_named(effect)
    if design_keys(fit) is not None:
        raise InapplicableError(
            "The test of a variance is a likelihood ratio, which is not valid with sampling weights, clusters or a "
            "survey's design. Use the intervals of conf_int()."
        )
    constraints.refuse(fit.specification, "The test of a variance")
    components = list(model.components)
    for name in dropped:
        components = [rest for component in components if (rest := component.without(name)).effects]
    data = fit.rows_needed().dataset(model).kept()
    smaller = replace(model, components=tuple(components))
    try:
        found = smaller.fit(data) if components else starts.pooled_fit(model.plan(), data)
    except ApproximationError:
        raise InapplicableError(
            "Laplace's approximation fails for the model without that effect, so there is no likelihood to compare "
            "with. The fit itself stands. Use the interval of conf_int()."
        ) from None
    gain = fit.llf - (found.llf or 0.0)
    lost = fit.rows_needed().estimate.layout.size - found.layout.size
    at_zero = not any(fit.parameters.values[fit.parameters.layout[name].start] for name in dropped)
    null = f"{dropped[0]} = 0" if len(dropped) == 1 else "there are no random effects"
    result = boundary_test("Variance of random effects (LR)", null, 0.0 if at_zero else 2 * gain, lost)
    return (
        result if len(dropped) == 1 else replace(result, note="With several variances, the p-value is an upper bound.")
    )
