"""A mean that passes through an exponential rests on the far tail of the fitted law, and one row can swamp it.

Such a mean is given only if the fit reproduces the sample's mean of the outcome as it was recorded.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.outcome.censoring import SIDES, censored_on
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Target
from cornerfit.writing.cells import number

_MOST_MISSED, _MOST_ERRORS = 0.25, 3.0
_DOMINATES = 0.25  # one row's share of the sum of all predictions
_SHOWN = 6  # of a dominant row's variables


def _common_limits(sample: Sample) -> Recipe | None:
    """Where only censored rows show their limit, every row is known once it is censored at the innermost of those."""
    recipe = sample.recipe

    def innermost(frame: Frame) -> dict[str, list[float]]:
        seen = recipe.observed(frame)
        return {s: [(SIDES[s] * seen[s][censored_on(s, seen)]).min(initial=np.inf)] for s in recipe.partial_limits}

    found = sample.frames(recipe.outcome_variables).sum(innermost) if recipe.partial_limits else {}
    common = {side: SIDES[side] * min(values) for side, values in found.items()}
    if common.get("left", -np.inf) >= common.get("right", np.inf):
        return None
    return replace(recipe, values={**recipe.values, **common})


def recorded_means(fit: FittedState, target: Target) -> dict[str, Any]:
    """The sample's mean of the outcome and its standard error, the fit's mean, and the row with the largest one."""
    sample = fit.rows_needed().sample
    recipe, weights, frequency = _common_limits(sample), fit.recipe.weights, sample.request.frequency
    if recipe is None:
        return {}
    predictor = replace(Predictor.of(fit, target), recipe=recipe)
    # If rows at the corner lack the amount's regressors, the complete rows are no sample of all, but the amounts are.
    amounts_only = sample.request.partial is not None and _lacking(sample, predictor.variables)
    if amounts_only:
        predictor = replace(predictor, target=(target := replace(target, name="conditional")))
    regressors = [name for role in predictor.designs for name in recipe.designs[role].variables]

    def sums(frame: Frame) -> tuple[Any, ...] | None:
        frame = frame.where(frame.complete(predictor.variables))
        if not frame.size:
            return None
        rows, seen = Rows(predictor, frame), recipe.observed(frame)
        y = np.clip(seen["y"], rows.block.columns.get("left", -np.inf), rows.block.columns.get("right", np.inf))
        y = y if target.levels is None else target.levels.undone(y)
        weight = (frame.numbers(weights) if weights else np.ones(frame.size)) * seen.get("selected", 1.0)
        if amounts_only:
            weight = weight * ~(censored_on("left", seen) | censored_on("right", seen))
        y, mean = (np.where(weight > 0, values, 0.0) for values in (y, rows.target(target, 0).value))
        squared, top = weight if frequency else weight**2, int(np.argmax(weight * mean))
        totals = [weight.sum(), weight @ y, weight @ mean, squared.sum(), squared @ y, squared @ y**2]
        return np.array(totals), [(weight[top] * mean[top], mean[top], y[top], _described(frame, top, regressors))]

    found = sample.frames([*predictor.variables, *recipe.outcome_variables, *filter(None, [weights])]).sum(sums)
    (total, observed, predicted, squares, first, second), (share, *top) = found[0], max(found[1])
    mean = observed / total
    error = np.sqrt(max(second - 2 * mean * first + mean**2 * squares, 0.0)) / total
    dominant = list(top) if not share <= _DOMINATES * predicted else None
    return {"sample": mean, "error": error, "predicted": predicted / total, "dominant": dominant}


def _lacking(sample: Sample, names: list[str]) -> bool:
    return bool(sample.frames(names).sum(lambda frame: frame.size - frame.where(frame.complete(names)).size))


def _described(frame: Frame, row: int, names: list[str]) -> str:
    values = frame.take(np.array([row])).to_pandas().iloc[0]
    shown = (f"{n} = {v:g}" if isinstance(v := values[n], float) else f"{n} = {v}" for n in dict.fromkeys(names))
    return listing(shown, most=_SHOWN)


def _checked_target(fit: FittedState, target: Target) -> Target | None:
    """The recorded outcome's mean, if `target` is a mean that passes through an exponential."""
    recorded, in_levels = fit.model.observed_target(), target.levels is not None
    is_mean = target.name in ("mean", "conditional") or (target.name == "latent" and in_levels)
    if not (is_mean and (in_levels or fit.model.exponentiates)) or recorded is None or recorded.name == "quantile":
        return None
    return replace(recorded, levels=target.levels)


def absurdity(fit: FittedState, target: Target) -> str | None:
    """Why this mean cannot be trusted, if it cannot."""
    if (recorded := _checked_target(fit, target)) is None:
        return None
    name = "recorded means" if target.levels is None else "recorded means in levels"
    if fit.estimation is None and name not in fit.memory:  # the first format did not hold them
        return None
    means = fit.remembered(name, lambda same: recorded_means(same, recorded))
    if not means or abs(means["predicted"] - means["sample"]) <= max(
        _MOST_MISSED * abs(means["sample"]), _MOST_ERRORS * means["error"]
    ):
        return None
    outcome = target.levels.variable if target.levels else fit.recipe.responses["y"].text
    found = (
        f"This fit puts the mean of {outcome} at {number(means['predicted'], 4)}, where the sample's is "
        f"{number(means['sample'], 4)}."
    )
    if means["dominant"] is None:
        return f"{found} Its mean passes through an exponential, so it rests on the far tail of the fitted law."
    predicted, seen, row = means["dominant"]
    return (
        f"{found} One row dominates: that with {row} is predicted {number(predicted, 4)} and has {number(seen, 4)}, "
        "since its index passes through an exponential."
    )


def remember(fit: FittedState) -> None:
    """Work out the means that a loaded fit will need."""
    for levels in (False, True):
        with contextlib.suppress(CornerfitError):  # the model may not have this target
            absurdity(fit, fit.resolve("latent", levels=True) if levels else Target("mean"))


def require_plausible(fit: FittedState, target: Target) -> None:
    if not (found := absurdity(fit, target)):
        return
    if target.levels is None:
        remedy = "Take the log of a regressor with extreme values, or try another amount=."
    elif any(limit.hides for limit in fit.recipe.limits.values()):  # a model of the mean would need the hidden values
        remedy = "Report the median in levels, or let the spread vary with scale=."
    else:
        remedy = "Model the unlogged outcome, by cf.exponential, cf.tobit or cf.hurdle."
    raise CornerfitError(f"{found} {remedy} Probabilities and quantiles are still given, and check=False insists.")
