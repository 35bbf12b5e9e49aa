"""What `ols`, `probit`, `fractional` and `exponential` do with a formula that has brackets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cornerfit.data.outcome.limits import require_binary
from cornerfit.data.sample.sample import Sample
from cornerfit.errors import InapplicableError, choose
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.options.specification import Specification
from cornerfit.families.binary.model import Binary
from cornerfit.families.instrumented import first_stages, steps
from cornerfit.families.instrumented.fit import InstrumentedFit
from cornerfit.families.instrumented.models.joint import JointLinear
from cornerfit.families.instrumented.models.mean_control import MeanControl
from cornerfit.families.instrumented.models.two_stage import TwoStageLeastSquares
from cornerfit.families.mean.models.least_squares import LeastSquares


def two_stage(specification: Specification, data: Any) -> InstrumentedFit:
    model = TwoStageLeastSquares(second=LeastSquares())
    with steps.described(specification, data, model) as (sample, fields):
        return steps.finished(steps.estimated(specification, replace(model, **fields), sample))


def probit(specification: Specification, data: Any) -> InstrumentedFit:
    if "scale" in specification.options:
        raise InapplicableError("scale= is not offered with instruments: the joint likelihood takes a constant scale.")
    if "offset" in specification.options and specification.options.get("absorb"):
        raise InapplicableError(
            "offset= is not offered with both instruments and absorb=: it is in units of the structural error, which "
            "the correction for the levels changes. Put it in the formula as a regressor."
        )
    steps.check_choices(specification.resolved["first"], specification.resolved["asf"])
    model = JointLinear(second=Binary())
    with steps.described(specification, data, model) as (sample, fields):
        require_binary(sample, "y")
        return steps.with_normal_errors(specification, model, sample, fields)


def control_function(
    specification: Specification, data: Any, model: MeanControl, settled: Callable[[Sample], Model]
) -> InstrumentedFit:
    """`settled` checks the outcome, and gives the second stage with whatever that takes from it."""
    first = choose("first", specification.resolved["first"], ("auto", "linear"))
    with steps.described(specification, data, model) as (sample, fields):
        model = replace(replace(model, **fields), second=settled(sample))
        cautions = first_stages.for_mean(sample, first)
        return steps.finished(steps.estimated(specification, model, sample).warning(*cautions), "empirical")
