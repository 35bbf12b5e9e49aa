"""The steps that all estimators share: `prepare`, `estimate` and `infer`, with frozen values between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cornerfit.data.sample.builder import RowClassifier
from cornerfit.data.sample.holding import held
from cornerfit.data.sample.sample import Sample
from cornerfit.engine.dataset import MAX_ITERATIONS, Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.newton import NoMaximumError
from cornerfit.errors import warn
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.record import Record, RowsOfFit
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.levels import correction, resampling
from cornerfit.estimation.models.capabilities import Absorbing
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.models.parameters import Parameters
from cornerfit.estimation.notes import identification_notes
from cornerfit.estimation.options import constraints, means, standard_errors, start, survey
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import whole_number
from cornerfit.inference.covariance import CovarianceOptions

State = TypeVar("State", bound=FittedState)


@dataclass(frozen=True)
class Prepared:
    """A model with its rows as blocks, less the columns and rows that identify nothing. `warnings` name those."""

    specification: Specification
    model: Model
    sample: Sample
    data: Dataset
    errors: CovarianceOptions
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Estimated(Prepared):
    estimate: Estimate

    def warning(self, *messages: str) -> Estimated:
        return replace(self, warnings=(*self.warnings, *messages))

    def with_statistics(self, **statistics: Any) -> Estimated:
        return replace(self, estimate=replace(self.estimate, statistics=self.estimate.statistics | statistics))


def prepare(
    specification: Specification, model: Model, sample: Sample, held: Callable[[Sample, RowClassifier], Dataset] = held
) -> Prepared:
    options = specification.options
    constraints.require_support(specification, model)
    means.require_means(options, sample)
    errors = standard_errors.choose_errors(model, specification.resolved, sample.request.keys.get("entity"))
    if (drawn := resampling.by_level(errors, specification, sample)) is not errors:
        errors, sample = drawn, sample.with_keys(drawn.keys)
    if "target" in options:
        targets.resolve(model, sample.recipe, options["target"])
    maxiter = whole_number("maxiter", options.get("maxiter", MAX_ITERATIONS), 1)
    data = replace(held(sample, model.classify_rows), maxiter=maxiter)
    if sample.request.absorb and isinstance(model, Absorbing):
        data = model.drop_and_whiten_within(data)
    else:
        data = model.drop_and_whiten(data)
    warnings = (*identification_notes(sample, data), *survey.factor_warnings(data))
    return Prepared(specification, model, sample, data, errors, warnings)


def estimate(prepared: Prepared) -> Estimated:
    model, recipe, data = prepared.model, prepared.sample.recipe, prepared.data
    constrained = constraints.imposed(prepared.specification, model, recipe, data)
    corrects = prepared.specification.small_sample
    typed = correction.typed_levels(model, prepared.sample, data) if corrects else []
    if typed:
        correction.require_correctable(model, prepared.sample, typed, constrained.constraints is not None)
    try:
        found = model.fit(constrained, start.start(model, recipe, data, prepared.specification.options.get("start")))
    except NoMaximumError as error:
        raise start.named(error, model, recipe, data) from None
    constraints.require_held(found, constrained, model)
    if corrects:
        found = correction.corrected(model, prepared.sample, data, found, typed)
    return Estimated(**vars(prepared), estimate=found)


def infer(estimated: Estimated, result: type[State], constructed: tuple[str, ...] = ()) -> State:
    """The fit, with its covariance. `constructed` are variables made by the estimator, which effects hold fixed."""
    model, sample, data, found = estimated.model, estimated.sample, estimated.data, estimated.estimate
    warnings = (*estimated.warnings, *found.warnings)
    for message in warnings:
        warn(message)
    layout = found.layout.as_typed(data.bases)
    parameters = Parameters.named(layout, found.coefficients(data.bases), sample.recipe.designs, data.bases)
    record = Record(
        nobs=data.count(),
        llf=found.llf,
        free_parameters=found.free_parameters,
        censoring=found.statistics.get("censoring") or _censoring(model, sample, data),
        notes=(
            *constraints.notes(estimated.specification, parameters.names),
            *(f"{phrase}." for phrase in (*sample.source.origin.left_out, *sample.left_out)),
            *targets.beyond_limits(sample.recipe),
            *warnings,
            *means.notes(estimated.specification.options),
            *correction.notes(sample, found.statistics),
        ),
        statistics=found.statistics | ({means.STATISTIC: sample.unit_means} if sample.unit_means else {}),
        labels={name: label for name in sample.request.variables() if (label := sample.source.label(name))},
        value_labels=sample.source.value_labels_of(sample.recipe.variables()),
        constructed=(*constructed, *means.names(sample), *sample.request.absorbed_columns),
        absorbed=sample.request.absorb,
        limit_options=estimated.specification.limit_options,
    )
    fit = result(
        estimated.specification,
        model,
        sample.recipe,
        parameters,
        estimated.errors,
        standard_errors.estimate_covariance(estimated.errors, model, sample, data, found, parameters),
        record,
        {role: basis.separation for role, basis in data.bases.items() if basis.separation},
        estimation=RowsOfFit(sample, found, data.bases, data.maxiter),
    )
    fit.warn_of_lone_units()
    return fit


def _censoring(model: Model, sample: Sample, data: Dataset) -> dict[str, int]:
    counts = {name: data.count([kind]) for kind, name in model.kind_names.items()}
    if "select" in data.widths and "right" not in sample.recipe.limits:  # a hurdle lists an upper limit if it has one
        counts.pop("right", None)
    return counts
