"""How well a fit does: measures that cost a pass over the data or a refit, and so wait until they are asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cornerfit.answers.predictions import observed
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.outcomes import MAIN, part_of
from cornerfit.errors import CornerfitError
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.estimation.options import constraints
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.inference.covariance import MODEL_BASED
from cornerfit.inference.hypotheses import TestResult
from cornerfit.numerics import Array, Mask

NULL = "all slopes are zero"
_WITH_SLOPES = (MAIN.location, "select", "scale")


def agreement(fit: FittedState) -> dict[str, float]:
    """The squared correlation of y with its prediction, and the mean of each."""
    target = fit.model.observed_target()
    if (
        target is None or target.name == "quantile" or fit.recipe.partial_limits
    ):  # a quantile is not meant to match the mean
        return {}
    predictor, sample = Predictor.of(fit, target), fit.rows_needed().sample
    weights, partial = fit.recipe.weights, sample.request.partial is not None
    names = [*predictor.variables, *fit.recipe.outcome_variables]

    def moments(frame: Frame) -> list[tuple[float, Array, Array]]:
        frame = frame.where(frame.complete(predictor.variables if fit.recipe.limits else names)) if partial else frame
        if not frame.size:
            return []
        rows = Rows(predictor, frame)
        columns = observed(predictor, rows)[0]
        both = np.array(np.broadcast_arrays(columns["y"], rows.target(target, 0).value))
        weight = frame.numbers(weights) if weights else np.ones(frame.size)
        weight = weight * columns["selected"] if "selected" in columns and target.name == "conditional" else weight
        both[:, weight == 0] = 0.0
        mean = both @ weight / (weight.sum() or 1.0)
        both -= mean[:, None]
        return [(weight.sum(), mean, (both * weight) @ both.T)]

    try:
        parts = sample.frames([*names, *filter(None, [weights])]).sum(moments)
    except CornerfitError:  # a t law may have no mean
        return {}
    totals, means, squares = map(np.array, zip(*parts, strict=True))
    mean = totals @ means / totals.sum()
    spread = squares.sum(axis=0) + ((means - mean).T * totals) @ (means - mean)
    varies = spread[1, 1] > 1e-24 * totals.sum() * mean[1] ** 2
    rsquared = spread[0, 1] ** 2 / (spread[0, 0] * spread[1, 1]) if varies else 0.0
    return {"rsquared": float(rsquared), "sample_mean": float(mean[0]), "mean_prediction": float(mean[1])}


def mean_of_outcome(fit: FittedState) -> dict[str, float]:
    """The weighted mean of y where it was seen. There is none if a limit hides some of its values."""
    responses, weights = fit.recipe.responses, fit.recipe.weights
    if "y" not in responses or any(limit.hides for limit in fit.recipe.limits.values()):
        return {}

    def sums(frame: Frame) -> Array:
        frame = frame.where(frame.complete(responses["y"].variables))
        if "selected" in responses:
            frame = frame.where(responses["selected"].numbers(frame, finite=False) > 0)
        y = responses["y"].numbers(frame, finite=False)
        weight = np.where(np.isfinite(y), frame.numbers(weights) if weights else 1.0, 0.0)
        return np.array([np.dot(weight, np.where(weight > 0, y, 0.0)), weight.sum()])

    total, weight = fit.rows_needed().sample.frames([*fit.recipe.outcome_variables, *filter(None, [weights])]).sum(sums)
    return {"mean": float(total / weight)} if weight else {}


def null_llf(fit: FittedState) -> dict[str, Any]:
    """The model with an intercept alone in each equation, where that is the plain restriction of this one.

    It gives its log-likelihood, and the number of `slopes` that it lacks.
    """
    plain = likelihood_of(fit.model) is not None and set(fit.recipe.designs) <= set(_WITH_SLOPES)
    plain = plain and not constraints.given(fit.specification) and "selected" not in fit.recipe.responses
    if not plain or fit.separations or "Intercept" not in fit.params or "entity" in fit.specification.options:
        return {}
    formula = f"{fit.specification.formula.partition('~')[0]}~ 1"
    try:
        null = fit.refit(formula=formula, without=(*ERROR_OPTIONS, "cluster", "strata", "scale", "select"))
    except CornerfitError:
        return {}
    return {"llf": null.llf, "slopes": float(fit.record.free_parameters - null.record.free_parameters)}


def mcfadden(fit: FittedState) -> float:
    """1 − llf/llf₀. A positive llf₀, which a density can give, would turn the measure round."""
    if not np.isfinite(fit.llf) or (fit.estimation is None and "null" not in fit.memory):
        return np.nan
    null = _null_of_all_equations(fit)
    return float(1 - fit.llf / null["llf"]) if null and null["llf"] < 0 else np.nan


def _null_of_all_equations(fit: FittedState) -> dict[str, Any]:
    """A fit saved in format 1 has a null model that keeps the scale equation, and no count of slopes."""
    null = fit.remembered("null", null_llf)
    return null if "slopes" in null or "scale" not in fit.recipe.designs else {}


def slopes_tested(fit: FittedState) -> Mask:
    """Among the listed parameters, the slopes of every equation but a first stage."""
    parameters = fit.parameters
    is_slope = [
        group.design is not None and part_of(group.name) in _WITH_SLOPES and name != f"{group.label}Intercept"
        for name, group in zip(parameters.names, parameters.groups, strict=True)
    ]
    return np.array(is_slope, bool)


def test_of_slopes(fit: FittedState) -> TestResult | None:
    """The likelihood ratio where it is valid, and otherwise the Wald test with the fit's covariance.

    Two equations without regressors may not be identified apart, so their test is Wald's.
    """
    parameters, is_slope = fit.parameters, slopes_tested(fit)
    imposed = constraints.stated(fit.specification, parameters.names).equations
    on_slopes = imposed.rows[:, is_slope].any(axis=1)
    if imposed.targets[on_slopes].any() or imposed.rows[on_slopes][:, ~is_slope].any():
        return None  # the constraints rule out that just the slopes are zero
    is_slope[imposed.pivots] = False
    is_slope &= fit.bse.notna().to_numpy()  # what one cluster identifies cannot be tested
    if not len(slopes := parameters.listed[is_slope]):
        return None
    plain = fit.errors.kind in MODEL_BASED and not fit.record.correction and "select" not in fit.recipe.designs
    if plain and (null := _null_of_all_equations(fit)) and null.get("slopes", len(slopes)) == len(slopes):
        return TestResult.chi2("LR test", NULL, 2 * (fit.llf - null["llf"]), len(slopes))
    return fit.test_of_zeros("Wald test", NULL, slopes)


def row_logliks(fit: FittedState) -> Callable[[Frame], Array]:
    """For a frame's rows: the log-likelihood on the scale of the fit's own outcome, and the kind of row."""
    model, builder = likelihood_of(fit.model), fit.rows_needed().sample.builder(fit.model.classify_rows)
    layout, values, separations = fit.parameters.layout, fit.parameters.values, fit.separations
    assert model is not None

    def of_frame(frame: Frame) -> Array:
        found = np.empty((2, frame.size))
        for rows, block in builder.placed(frame):
            for role, separation in separations.items():
                block = block.shifted(role, separation.reach * separation.sides(block.designs[role]))
            found[0, rows], found[1, rows] = model.unit_logliks(layout, values, block).matrix[0], block.kind
        return found

    return of_frame
