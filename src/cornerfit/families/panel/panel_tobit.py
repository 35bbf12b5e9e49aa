"""Panel Tobit: pooled, or with random, correlated, dynamic or fixed entity effects.

cornerfit panel_tobit jtrain "hrsemp ~ grant + lemploy + C(year)" --entity fcode --model correlated --effects
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np

from cornerfit.arguments import checked
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import variables_of
from cornerfit.data.formula.syntax import lag_of
from cornerfit.data.outcome import limits
from cornerfit.data.sample import unit_means
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle
from cornerfit.data.sample.unit_means import MEAN, Panel
from cornerfit.data.tables.entities import grouped
from cornerfit.data.tables.table import Table
from cornerfit.engine.dataset import Dataset
from cornerfit.errors import CornerfitError, InapplicableError, choose, count, listing
from cornerfit.estimation.inputs import Inputs, reading
from cornerfit.estimation.models.location_scale import CENSORED_KINDS
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.options.shared import Options
from cornerfit.estimation.options.specification import Specification, specify
from cornerfit.estimation.options.standard_errors import column_name, whole_number
from cornerfit.estimation.steps import Estimated, estimate, infer, prepare
from cornerfit.families.multilevel.fit import check_frequencies
from cornerfit.families.multilevel.integration.quadrature import MOST_NODES
from cornerfit.families.panel import constructed
from cornerfit.families.panel.constructed import FIRST_VALUE, INITIAL, LAG, Lagged
from cornerfit.families.panel.fit import FixedEffectsFit, PanelFit
from cornerfit.families.panel.initial import add_first_values, with_first_period
from cornerfit.families.panel.models import entities
from cornerfit.families.panel.models.first_period import FirstPeriodDesign, JointDynamic
from cornerfit.families.panel.models.honore import Honore
from cornerfit.families.panel.models.pooled import PooledTobit
from cornerfit.families.panel.models.random_effects import RandomEffects
from cornerfit.families.panel.models.within import UnboundedError, WithinBasis
from cornerfit.families.panel.periods import Calendar
from cornerfit.families.panel.random_effects_fit import RandomEffectsFit
from cornerfit.storage.tags import Finding

TAGS = {
    "pooled_tobit": PooledTobit,
    "random_effects": RandomEffects,
    "joint_dynamic": JointDynamic,
    "first_period_design": FirstPeriodDesign,
    "honore": Honore,
    "fit": PanelFit,
    "random_effects_fit": RandomEffectsFit,
    "fixed_effects_fit": FixedEffectsFit,
}
FINDINGS = {
    "pooled_model": Finding("pooled", {"llf": float}),
    "entity_effect_score": Finding("residual correlation", float, follows_errors=True),
}
STATISTICS = {"panel": {**unit_means.FACTS, "calendar": list[Any] | None}}
MODELS = ("random", "pooled", "correlated", "dynamic", "fixed")


@checked
def panel_tobit(  # type: ignore[misc]  # its means= is a switch, since entity= names the column
    formula: str,
    data: Any,
    *,
    entity: str | None = None,
    time: str | None = None,
    model: str = "random",
    left: float | str | None = "auto",
    right: float | str | None = "auto",
    loss: str = "ls",
    means: bool = False,
    initial: str = "joint",
    nodes: int | None = None,
    **options: Unpack[Options],
) -> PanelFit:
    """Fit a Tobit to entities seen in several periods, y = clip(x'β + c + ε, left, right) with an effect c for each.

    Wooldridge (2010, §17.8); Mundlak (1978); Wooldridge (2005); Honoré (1992). Stata: `xttobit y x, ll(0)`, and
    `tobit y x, ll(0) vce(cluster id)` when pooled. R: `censReg` on a `pdata.frame`, which reports log σ.

    Parameters
    ----------
    formula
        Such as "hours ~ wage + C(year)". With `time` it may use `lag(x)` and `lag(x, 2)`, which never cross a gap.
    data
        A pandas, Polars or PyArrow table, a dict of columns, or a file's path. It need not be sorted or balanced.
    entity
        The column that says whose row it is.
    time
        A column of years, wave numbers or dates. Lags and the dynamic model need it.
    model
        "random" (c is normal and unrelated to x), "pooled" (c is part of the error; clustered by entity),
        "correlated" (c also depends on the entity's means of x), "dynamic" (adds the lagged outcome
        to that) or "fixed" (Honoré's estimator: c is free, and only slopes are identified).
    left
        The lower limit: a number, a column, or None. By default 0, if that is the smallest outcome.
    right
        The upper limit, likewise. By default there is none.
    loss
        For model "fixed": trimmed least squares, "ls", or trimmed absolute deviations, "lad".
    means
        For model "pooled": add each entity's means of the regressors.
    initial
        For model "dynamic": "joint" gives each entity's first period an equation of its own (Heckman 1981), and
        "conditional" makes its outcome a regressor (Wooldridge 2005), which is biased in short panels.
    nodes
        The fewest quadrature nodes that an entity gets, up to 576. Each gets more until its integral is accurate.

    Examples
    --------
    >>> import cornerfit as cf
    >>> fit = cf.panel_tobit("hrsemp ~ grant + lemploy + union + d88 + d89", cf.datasets.jtrain(), entity="fcode")
    >>> fit.params[["grant", "sigma_u", "sigma_e"]].round(2).tolist()
    [41.67, 22.9, 17.19]
    """
    specification = specify(
        panel_tobit,
        formula,
        cast("Options", options),
        entity=entity,
        time=time,
        model=model,
        left=left,
        right=right,
        loss=loss,
        means=means,
        initial=initial,
        nodes=nodes,
    )
    with reading(specification, data) as inputs:
        entity, time = column_name("entity", entity), column_name("time", time)
        if entity is None:
            raise CornerfitError("cf.panel_tobit needs entity=, the column that says whose row it is.")
        estimator = _estimator(choose("model", model, MODELS), entity, loss, means, nodes)
        if choose("initial", initial, ("joint", "conditional")) != "joint" and model != "dynamic":
            raise CornerfitError(f"initial= belongs to model='dynamic', and model is {model!r}. Leave it out.")
        request = inputs.request(estimator, entity)
        if model != "pooled":
            check_frequencies(estimator, inputs.options, entity)
        if model == "dynamic":
            return _dynamic(inputs, cast("RandomEffects", estimator), request, time, initial == "joint")
        sample, facts = _sample(inputs, request, model, time, means)
        if model == "fixed":
            return _fixed(inputs, Honore(loss), sample, facts)
        estimated = _estimated(inputs.specification, estimator, sample, facts)
        return infer(estimated, PanelFit if model == "pooled" else RandomEffectsFit, _means(facts))


def _means(facts: dict[str, Any]) -> tuple[str, ...]:
    return tuple(MEAN + name for name in facts["means"])


def _dynamic(inputs: Inputs, model: RandomEffects, request: Request, time: str | None, joint: bool) -> PanelFit:
    """Where the joint model cannot be fitted, as when every first outcome is at a limit, the conditional one is."""
    specification, warnings = inputs.specification, []
    if joint:
        sample, facts = _sample(inputs, request, "dynamic", time, joint=True)
        try:
            both = JointDynamic(model.entity, model.variant, model.nodes)
            sample, first = add_first_values(with_first_period(sample, facts["means"]), facts["means"])
            estimated = _estimated(specification, both, sample, facts | {"first": first})
        except CornerfitError as error:
            specification = specification.changed(initial="conditional")
            warnings = [f"This is the fit with initial='conditional', since the joint model failed: {error}"]
        else:
            return infer(estimated, RandomEffectsFit, (*_means(facts), *(FIRST_VALUE + name for name in first)))
    sample, facts = _sample(inputs, request, "dynamic", time)
    estimated = _estimated(specification, model, sample, facts).warning(*warnings)
    return infer(estimated, RandomEffectsFit, (*_means(facts), INITIAL + inputs.formula.outcome.text))


def _estimator(model: str, entity: str, loss: str, means: bool, nodes: int | None) -> Model:
    if choose("loss", loss, ("ls", "lad")) != "ls" and model != "fixed":
        raise CornerfitError(f"loss= belongs to model='fixed', and model is {model!r}. Leave it out.")
    if means and model != "pooled":
        raise CornerfitError(
            "means=True belongs to model='pooled'. Random effects with unit means is model='correlated'; leave it out."
        )
    if model in ("pooled", "fixed"):
        if nodes is not None:
            raise CornerfitError(f"nodes= has no meaning for model={model!r}, which integrates nothing. Leave it out.")
        return PooledTobit() if model == "pooled" else Honore(loss)
    if nodes is None:
        return RandomEffects(entity, model)
    return RandomEffects(entity, model, min(whole_number("nodes", nodes, 4), MOST_NODES))


def _lagged_outcomes(request: Request, model: str) -> list[str]:
    """The formula's lags of the outcome, which only the pooled model may have."""
    found = constructed.lags_of(request.responses["y"], variables_of(request.equations["location"]))
    if found and model == "dynamic":
        raise CornerfitError(f"model='dynamic' adds the lagged outcome itself. Take {found[0]} out of the formula.")
    if found and model != "pooled":
        raise CornerfitError(
            f"{found[0]} depends on the entity's effect and on past errors, which would bias model={model!r}. Take it "
            "out of the formula and use model='dynamic', or keep it and use model='pooled'."
        )
    return found


def _sample(
    inputs: Inputs, request: Request, model: str, time: str | None, means: bool = False, joint: bool = False
) -> tuple[Sample, dict[str, Any]]:
    """The sample with its constructed columns, and what a fit must remember to construct them for new data."""
    entity, outcome, dynamic = request.keys["entity"], request.responses["y"], model == "dynamic"
    if dynamic and time is None:
        raise CornerfitError("model='dynamic' needs time=, a column of years, wave numbers or dates.")
    table = inputs.table(
        list(dict.fromkeys([*map(constructed.unlagged, request.variables()), *filter(None, [time])])),
        request.labels,
    )
    table.require([entity, *filter(None, [time])])
    table, calendar = table.by_entity(entity, grouped), None
    if time is not None:
        table = Lagged(table, entity, time)
        if dynamic or any(map(lag_of, request.variables())):
            calendar, request = table.calendar, replace(request, also=(time,))
    table.require(request.variables())
    skipped = _lagged_outcomes(request, model)
    rows = Panel.of(request, entity, request.exclusions, constructed.DYNAMIC_ROWS if dynamic else None)
    sample = limits.settle_limits(settle(table, request), inputs.stated)
    if model == "fixed":
        sample = limits.for_every_row(sample, "model='fixed'")
    if dynamic and calendar:
        skipped = [LAG + outcome.text, INITIAL + outcome.text]
        unit_means.refuse_clashes(skipped, rows.needed)
        sample = _with_history(table, calendar, request, sample, rows, skipped[:1] if joint else skipped)
    facts = constructed.shape(sample, entity, by_entity=model != "pooled")
    _require_repeats(facts, model, entity)
    averaged: list[str] = []
    if means or model in ("correlated", "dynamic"):
        sample, averaged = unit_means.add_means(sample, rows, skipped)
        if not averaged and not dynamic:
            raise InapplicableError(
                f"There is no unit mean to add: no regressor varies both within and between the entities of {entity}. "
                + ("Leave means= out." if means else "Use model='random'.")
            )
    return sample, facts | {
        "calendar": calendar and list(calendar),
        **rows.facts(averaged),
        "forecasts": dynamic,  # whether they are given the entity's history
    }


def _with_history(
    table: Table, calendar: Calendar, request: Request, static: Sample, rows: Panel, names: list[str]
) -> Sample:
    """The dynamic model's sample, with the limits that were settled on the `static` one."""
    terms = (*request.equations["location"], *((Expression.column(name),) for name in names))
    request = replace(
        request, equations={"location": terms}, exclusions=(*request.exclusions, *constructed.DYNAMIC_EXCLUSIONS)
    )
    history = constructed.with_history(table, rows, calendar, static.recipe)
    try:
        sample = settle(history, request)
    except CornerfitError as error:
        raise CornerfitError(
            f"{error} One period is a step of {calendar}. If waves lie further apart, pass a time= that numbers them."
        ) from None
    return sample.with_limits(static.recipe.limits)


def _require_repeats(shape: dict[str, Any], model: str, entity: str) -> None:
    if model != "pooled" and shape["most"] < 2:
        advice = "It needs three consecutive periods." if model == "dynamic" else "Check entity=, or use cf.tobit."
        raise InapplicableError(
            f"Every entity of {entity} has a single row in the fit, so model={model!r} cannot tell its effect from "
            f"the error. {advice}"
        )
    if shape["entities"] < 2:
        raise CornerfitError(f"entity={entity!r} has a single value, so this is no panel. Check it, or use cf.tobit.")


def _estimated(specification: Specification, model: Model, sample: Sample, facts: dict[str, Any]) -> Estimated:
    estimated = estimate(prepare(specification, model, sample))
    return estimated.with_statistics(panel=facts)


def _separation_notes(sample: Sample, data: Dataset) -> list[str]:
    basis, names = cast("WithinBasis", data.bases["location"]), sample.recipe.designs["location"].names
    if not (separating := basis.separating):
        return []
    used = listing(names[i] for i in np.flatnonzero(separating.directions.any(axis=0)))
    return [
        f"Within entities, {used} can predict censoring perfectly in {count(separating.rows, 'row')}. Left out: those "
        f"rows and {listing(names[i] for i in separating.columns)}."
    ]


def _fixed(inputs: Inputs, model: Honore, sample: Sample, facts: dict[str, Any]) -> PanelFit:
    if model.loss == "lad" and {"left", "right"} <= set(sample.recipe.values):
        raise CornerfitError(
            "With two limits the absolute loss has many local minima, and is not offered. Use loss='ls'."
        )
    sample = sample.without_intercept("location")
    design = sample.recipe.designs["location"]
    if not design.width:
        raise CornerfitError("model='fixed' estimates slopes only, and the formula has none. Add a regressor.")
    try:
        estimated = _estimated(inputs.specification, model, sample, facts)
    except UnboundedError as error:
        raise CornerfitError(
            f"Within entities, {listing(design.names[i] for i in error.columns)} can predict censoring perfectly, so "
            "the slopes have no finite estimate. Leave out that term, or the rows that it predicts."
        ) from None
    kinds = entities.by_kind(estimated.data.map(lambda block: block._replace(designs={})))
    counted = estimated.with_statistics(censoring={name: kinds.count([kind]) for kind, name in CENSORED_KINDS.items()})
    fit = infer(counted.warning(*_separation_notes(sample, estimated.data)), FixedEffectsFit)
    # An interaction with a constant is identified, but the constant's own effect still is not.
    lost, unidentified = fit.left_out_columns.get("location", set()), []
    for name in design.variables:
        touched = set(design.touched([name]))
        own = touched - set(design.touched(other for other in design.variables if other != name))
        unidentified += [name] if own and own <= lost and touched - lost else []
    return replace(fit, record=replace(fit.record, constructed=tuple(unidentified)))
