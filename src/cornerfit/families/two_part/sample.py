"""What the estimators with a `select` equation ask of the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from cornerfit.data.formula.parsing import Term
from cornerfit.data.outcome import limits
from cornerfit.data.outcome.censoring import Limit, recorded
from cornerfit.data.sample.request import Partial
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError
from cornerfit.estimation.inputs import Inputs
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.steps import Estimated
from cornerfit.numerics import Mask

Equations = Mapping[str, tuple[Term, ...]]


def two_equations(inputs: Inputs, select: str | None, scale: str | None = None) -> Equations:
    """Without `select`, participation takes the formula's regressors."""
    equations = inputs.equations(select=select, scale=scale)
    return {"location": equations["location"], "select": equations["location"]} | equations


def corner_sample(inputs: Inputs, model: Model, equations: Equations, amount_apart: bool) -> Sample:
    """The sample of a hurdle. If its `amount_apart`, rows at the corner may lack what only the amount needs."""
    stated, estimator = inputs.stated, inputs.specification.estimator
    if "left" in stated.waived and "left" not in stated.limits:
        raise CornerfitError(
            f"cf.{estimator} needs a lower limit, and left= gives none. Pass one, or leave it out. For a share that "
            "piles up at its top alone, use cf.hurdle with amount='fractional' or 'beta'."
        )
    partial = (
        amount_rows(inputs, equations, above(inputs, stated.limits.get("left", Limit(0.0)))) if amount_apart else None
    )
    sample = limits.settle_limits(inputs.sample(model, equations=equations, partial=partial), stated, needs_left=True)
    return limits.for_every_row(sample, f"cf.{estimator}", ["left"])


def amount_rows(
    inputs: Inputs, equations: Equations, enters: Callable[[Frame], Mask], *responses: str
) -> list[Partial] | None:
    """Rows that stay out may lack whatever only the amount needs."""
    shared = {tuple(factor.text for factor in term) for term in equations["select"]}
    own = [role for role, terms in equations.items() if {tuple(f.text for f in term) for term in terms} - shared]
    if "offset" in inputs.options:
        own.append("location.offset")
    return [Partial((*responses, *own), enters)] if own or responses else None


def above(inputs: Inputs, limit: Limit) -> Callable[[Frame], Mask]:
    outcome = inputs.formula.outcome

    def test(frame: Frame) -> Mask:
        y, cells = recorded(outcome, frame)
        return ~limit.marks("left", frame, cells) & ((limit.flag is not None) | (y > limit.values(frame)))

    return test


def with_exclusion_checked(estimated: Estimated) -> Estimated:
    """Warn if nothing but the normal's functional form identifies the selection."""
    designs, bases, found = estimated.sample.recipe.designs, estimated.data.bases, estimated.estimate
    layout = found.layout.as_typed(bases)

    def fixed(name: str) -> bool:
        """Whether constraints leave a variable of the outcome's equation nothing to estimate there."""
        return all(layout["location"].start + i in found.fixed for i in designs["location"].touched([name]))

    excluded = [
        name for name in designs["select"].variables if name not in designs["location"].variables or fixed(name)
    ]
    entering = {i for i in bases["select"].kept.tolist() if found.fixed.get(layout["select"].start + i) != 0}
    if entering & set(designs["select"].touched(excluded)):
        return estimated
    return estimated.warning(
        "The select equation has no excluded variable, one that the outcome's lacks, so only the normal's "
        "functional form identifies the selection. Add one to select= if you can."
    )
