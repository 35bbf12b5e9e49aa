"""The way from a formula with brackets to a fit, whatever the model of the outcome."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

from cornerfit.data.formula.parsing import has_dot, variables_of
from cornerfit.data.outcome import limits
from cornerfit.data.sample import holding
from cornerfit.data.sample.sample import Sample
from cornerfit.data.variables.catalogue import catalogue
from cornerfit.errors import CornerfitError, InapplicableError, choose, listing, warn
from cornerfit.estimation.inputs import Inputs, reading
from cornerfit.estimation.options import constraints, means
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.steps import Estimated, estimate, infer, prepare
from cornerfit.families.instrumented import absorbed, brackets, first_stages
from cornerfit.families.instrumented.brackets import Roles
from cornerfit.families.instrumented.fit import NO_OPG, InstrumentedFit, LatentStageFit
from cornerfit.families.instrumented.leverage import for_leverage
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.families.instrumented.models.joint import JointLinear
from cornerfit.families.instrumented.models.latent import LatentFirstStage, Stage
from cornerfit.families.instrumented.models.mixture import TooWideError
from cornerfit.families.instrumented.models.stepwise import Stepwise
from cornerfit.families.instrumented.testing import INSTRUMENT_FINDINGS, strength
from cornerfit.results.fit import Fit

TAGS: dict[str, type] = {"instrumented_fit": InstrumentedFit}
JOINT_TAGS: dict[str, type] = {
    "joint_tobit": JointLinear,
    "treatment_tobit": LatentFirstStage,
    "stage": Stage,
    "treatment_fit": LatentStageFit,
    "plain_fit": Fit,
}
FINDINGS = INSTRUMENT_FINDINGS
_LINEAR_INSTEAD = (
    "An endogenous regressor has a corner, but its first stage is linear, which biases the estimates. The fit with a "
    "Tobit first stage failed:"
)


def refuse_options(specification: Specification) -> None:
    """For a formula without brackets."""
    if given := [option for option in ("first", "asf") if option in specification.options]:
        raise InapplicableError(
            f"{given[0]}= is for a formula with instruments, such as 'y ~ x + [y2 ~ z]'. Leave it out."
        )


@contextmanager
def described(specification: Specification, data: Any, model: Instrumented) -> Iterator[tuple[Sample, dict[str, Any]]]:
    """The setting of the work, with the sample and the fields that every model with instruments has."""
    with reading(specification, data, brackets.split(specification.formula)[0], multilevel=True) as inputs:
        if inputs.random_terms:
            raise InapplicableError(
                "A formula with instruments takes no random term such as (1 | g). Pass cluster= for errors that allow "
                "for the groups."
            )
        sample, roles = _sample(inputs, model)
        yield sample, _fields(model, sample, roles) | {"second": model.second}


def estimated(specification: Specification, model: Instrumented, sample: Sample) -> Estimated:
    recipe = replace(sample.recipe, designs=model.designs(sample.recipe.designs))
    prepared = prepare(specification, model, replace(sample, recipe=recipe), holding.shared)
    return absorbed.estimate(prepared) if sample.request.absorb and isinstance(model, Stepwise) else estimate(prepared)


def finished(found: Estimated, asf: str = "normal") -> InstrumentedFit:
    """The fit, with the strength of its instruments. Unless `asf` is "normal", its model still needs a grid."""
    model = cast("Instrumented", found.model)
    strong = strength(model, found.sample, found.data, found.errors)  # now, while the rows are built
    if asf != "normal":
        found = _over_residuals(found, model, insist=asf == "empirical")
    if model.needs_independence:
        found = replace(found, estimate=replace(found.estimate, for_leverage=partial(for_leverage, model)))
    fit = infer(found, LatentStageFit if model.latent_stages else InstrumentedFit)
    _refuse_removed_instruments(fit)
    fit.memory["strength", fit.errors] = strong
    if weakness := fit.weakness():
        warn(weakness)
    return fit


def with_normal_errors(
    specification: Specification, linear: Instrumented, sample: Sample, fields: Mapping[str, Any]
) -> InstrumentedFit:
    """A Tobit or a probit: by the method of `linear`, unless an endogenous regressor needs another first stage."""
    first, asf, method = (specification.resolved.get(option, "ml") for option in ("first", "asf", "method"))
    stages, cautions = first_stages.chosen(sample, first, method, asf)
    if stages and sample.request.absorb:
        kind = "probit" if any(stage.kind == "probit" for stage in stages) else "Tobit"
        raise InapplicableError(
            f"absorb= is for linear first stages, and an endogenous regressor needs a {kind}, whose own levels would "
            "bias it. Pass means= in its place, use cf.ols, or accept the bias of first='linear'."
        )
    linear = replace(linear, **fields)
    try:
        found = estimated(specification, LatentFirstStage(**fields, stages=stages) if stages else linear, sample)
    except CornerfitError as error:
        if first != "auto" or not stages or any(stage.kind == "probit" for stage in stages):
            raise
        found = estimated(specification, linear, sample)
        stages, cautions = (), (f"{_LINEAR_INSTEAD} {error}",)
    return finished(found.warning(*cautions), "normal" if asf == "auto" and (method == "newey" or stages) else asf)


def default_asf(asf: str, options: Mapping[str, Any]) -> str:
    """vcov="opg" takes the whole likelihood to be right."""
    return "normal" if options.get("vcov") == "opg" and asf == "auto" else asf


def check_choices(first: str, asf: str) -> None:
    choose("first", first, ("auto", "linear", "probit", "tobit"))
    choose("asf", asf, ("auto", "normal", "empirical"))


def _over_residuals(found: Estimated, model: Instrumented, insist: bool) -> Estimated:
    """The fit whose targets average over the first stages' residuals."""
    if found.errors.kind == "opg":
        raise CornerfitError(NO_OPG)
    try:
        source = found.steps if isinstance(found, absorbed.WithLevels) else model
        model, wider = source.with_grid(found.data, found.estimate)
    except TooWideError as error:
        if insist:
            raise
        return found.warning(f"{error} Predictions and effects take those errors to be normal.")
    return replace(found, model=model, estimate=wider)


def _refuse_removed_instruments(fit: InstrumentedFit) -> None:
    """Identification and the instruments' strength are judged as if every instrument entered every first stage."""
    fixed = constraints.fixed(fit.specification, fit.parameters.names)
    excluded = fit.recipe.designs["first"].names[-len(fit.model.instruments) :]
    for regressor, instrument in itertools.product(fit.model.endogenous, excluded):
        if fixed.get(f"first.{regressor}.{instrument}") == 0:
            raise CornerfitError(
                f"constraints= takes the instrument {instrument} out of a first stage, which may leave the model "
                "unidentified. Take it out of the brackets."
            )


def _sample(inputs: Inputs, model: Instrumented) -> tuple[Sample, Roles]:
    text, bracketed, excluded = brackets.split(inputs.specification.formula)
    regressors = inputs.formula.terms
    if "absorb" in inputs.options:  # the levels span an intercept, in the first stages too
        regressors = ((), *filter(None, regressors))
    if has_dot(text):  # it stands for the other columns, and the instruments are not among those
        spoken = variables_of(excluded)
        regressors = tuple(term for term in regressors if brackets.text_of(term) not in spoken)

    def settled(roles: Roles) -> Sample:
        sample = inputs.sample(model, equations=roles.equations)
        return sample.without_intercept("endogenous")

    # Only the rows can show that a column is a stored square or product, and then the terms are sorted again.
    typed = brackets.assign(inputs.formula.outcome, regressors, bracketed, excluded, {}, model.needs_independence)
    sample = settled(typed)
    found = catalogue(sample, ["location", "first"], means.names(sample))
    roles = brackets.assign(
        inputs.formula.outcome, regressors, bracketed, excluded, found.links, model.needs_independence
    )
    brackets.refuse_hidden_functions(sample, roles, found)
    sample = sample if roles == typed else settled(roles)
    return limits.settle_limits(sample, inputs.stated) if inputs.specification.limit_options else sample, roles


def _fields(model: Instrumented, sample: Sample, roles: Roles) -> dict[str, Any]:
    design, columns = sample.recipe.designs["endogenous"], sample.recipe.designs["location"].names
    dependent = brackets.dependent_columns(sample, roles)
    names = tuple(design.names if model.needs_independence else dependent)
    if not names:
        raise CornerfitError(f"{brackets.text_of(roles.endogenous[0])} has a single level. Leave it out.")
    for factor in design.factors if model.needs_independence else ():
        if len(factor.expression.fields) > 1:
            raise CornerfitError(
                f"The columns of {factor.expression.text} cannot each have a linear first stage. Put that term outside "
                f"the brackets and {listing(factor.expression.variables)} inside, so that they share one."
            )
    slope = columns.index(names[0]) if len(names) == 1 and not roles.derived and names[0] in columns else None
    instruments = brackets.instrument_columns(sample, roles)
    return {"endogenous": names, "instruments": instruments, "dependent": dependent, "slope": slope}
