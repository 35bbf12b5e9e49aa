"""What the estimators with a `select` equation ask of the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.data.formula.parsing import Term
from cornerfit.data.outcome import limits
from cornerfit.data.outcome.censoring import Limit, recorded
from cornerfit.data.sample.request import Partial
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.errors import CornerfitError
from cornerfit.estimation.model import Model
from cornerfit.estimation.steps import Call
from cornerfit.numerics import Mask

Equations = Mapping[str, tuple[Term, ...]]


def flag(option: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise CornerfitError(f"{option}={value!r} must be True or False.")
    return bool(value)


def two_equations(call: Call, select: str | None, scale: str | None = None) -> Equations:
    """Without `select`, participation takes the formula's regressors."""
    equations = call.equations(select=select, scale=scale)
    return {"location": equations["location"], "select": equations["location"]} | equations


def corner_sample(call: Call, model: Model, equations: Equations, amount_apart: bool) -> Sample:
    """The sample of a hurdle. If its `amount_apart`, rows at the corner may lack what only the amount needs."""
    stated, estimator = call.stated, call.specification.estimator
    if "left" in stated.waived and "left" not in stated.limits:
        raise CornerfitError(f"cf.{estimator} needs a lower limit, and left= gives none. Pass one, or leave it out.")
    partial = amount_rows(call, equations, above(call, stated.limits.get("left", Limit(0.0)))) if amount_apart else None
    sample = limits.settle_limits(call.sample(model, equations=equations, partial=partial), stated, needs_left=True)
    return limits.for_every_row(sample, f"cf.{estimator}", ["left"])


def amount_rows(call: Call, equations: Equations, enters: Callable[[Frame], Mask], *responses: str) -> Partial | None:
    """Rows that stay out may lack whatever only the amount needs."""
    shared = {tuple(factor.text for factor in term) for term in equations["select"]}
    own = [role for role, terms in equations.items() if {tuple(f.text for f in term) for term in terms} - shared]
    if "offset" in call.options:
        own.append("location.offset")
    return Partial((*responses, *own), enters) if own or responses else None


def above(call: Call, limit: Limit) -> Callable[[Frame], Mask]:
    outcome = call.formula.outcome

    def test(frame: Frame) -> Mask:
        y, cells = recorded(outcome, frame)
        return ~limit.marks("left", frame, cells) & ((limit.flag is not None) | (y > limit.values(frame)))

    return test


def with_exclusion_checked(model: Model, sample: Sample) -> Callable[[Dataset, Estimate], tuple[Model, Estimate]]:
    """A `finish` that warns if no variable moves the selection alone."""
    location, select = sample.recipe.designs["location"], sample.recipe.designs["select"]

    def finish(data: Dataset, estimate: Estimate) -> tuple[Model, Estimate]:
        kept = set(data.bases["select"].kept.tolist())
        excluded = [name for name in select.variables if name not in location.variables]
        if kept & set(select.touched(excluded)):
            return model, estimate
        warning = (
            "The select equation has no excluded variable, one that the outcome's lacks, so only the normal's "
            "functional form identifies the selection. Add one to select= if you can."
        )
        return model, replace(estimate, warnings=(warning, *estimate.warnings))

    return finish
