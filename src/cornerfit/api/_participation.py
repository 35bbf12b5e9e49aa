"""What the estimators with a `select` equation ask of the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.api._call import Call
from cornerfit.data import limits
from cornerfit.data.formula import Term
from cornerfit.data.frame import Frame
from cornerfit.data.request import Partial
from cornerfit.data.sample import Sample
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.errors import CornerfitError
from cornerfit.models.base import Model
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


def require_limit(estimator: str, left: limits.Limit) -> None:
    if left != limits.AUTO and not limits.requested(left, None):
        raise CornerfitError(
            f"cf.{estimator} needs a lower limit, and left={left!r} is none. Pass one, or leave it out."
        )


def amount_rows(call: Call, equations: Equations, enters: Callable[[Frame], Mask], *responses: str) -> Partial | None:
    """Rows that stay out may lack whatever only the amount needs."""
    shared = {tuple(factor.text for factor in term) for term in equations["select"]}
    own = [role for role, terms in equations.items() if {tuple(f.text for f in term) for term in terms} - shared]
    own += ["location.offset"] * ("offset" in call.options)
    return Partial((*responses, *own), enters) if own or responses else None


def above(call: Call, limit: float) -> Callable[[Frame], Mask]:
    outcome = call.formula.outcome
    return lambda frame: outcome.numbers(frame) > limit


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
