"""`means=`: an entity's effect may be related to the regressors through their means (Mundlak 1978)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cornerfit.data.outcome.limits import missing_outcome
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle
from cornerfit.data.sample.unit_means import MEAN, Panel, add_means, averaged, with_means
from cornerfit.data.tables.entities import grouped
from cornerfit.data.tables.table import Table
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.runs import Runs
from cornerfit.errors import InapplicableError, warn

STATISTIC = "unit_means"  # the entry of a fit's statistics that says how they were made


def entity_of(options: Mapping[str, Any]) -> str | None:
    """`panel_tobit` has a switch of the same name, and adds its means itself."""
    given = options.get("means")
    return given if isinstance(given, str) else None


def sample_with_means(
    read: Callable[[Sequence[str], Sequence[str]], Table], request: Request, entity: str, roles: Sequence[str]
) -> Sample:
    """`roles` are the equations of the model's indices."""
    if averaged(roles) != MAIN.location:
        roles = [MAIN.location]
    if MAIN.location not in roles or any(request.equations[role] != request.equations[MAIN.location] for role in roles):
        raise InapplicableError(
            "means= is for a model whose equations all have the same regressors. For others, compute the means within "
            f"{entity} as columns, and put those in the formulas."
        )
    if entity in request.absorb:
        raise InapplicableError(f"absorb={entity!r} leaves nothing for means={entity!r} to explain. Pass one of them.")
    request = replace(request, also=(*request.also, entity))
    labels = request.labels if entity in request.variables(request.equations) else [*request.labels, entity]
    sample = settle(read(request.variables(), list(dict.fromkeys(labels))).by_entity(entity, grouped), request)
    sample.check_ids([entity] if entity in sample.texts else [])
    # Rows that a limit truncates still count, or the means would depend on the outcome.
    rows = Panel.of(request, entity, missing_outcome(request.responses["y"], request.limits) if request.limits else ())
    sample, columns = add_means(sample, rows, roles=roles)
    return replace(sample, unit_means=rows.facts(columns))


def require_means(options: Mapping[str, Any], sample: Sample) -> None:
    if (entity := entity_of(options)) and not names(sample):
        raise InapplicableError(
            f"There is no mean to add: no regressor varies both within and between the groups of {entity}. Leave "
            "means= out."
        )


def names(sample: Sample) -> list[str]:
    return [MEAN + column for column in sample.unit_means.get("means", ())]


def notes(options: Mapping[str, Any]) -> list[str]:
    if (entity := entity_of(options)) is None:
        return []
    return [
        f"The {MEAN}* are the regressors' means within {entity}. Effects hold them fixed, and wald_test('{MEAN}*') "
        "tests whether they are needed."
    ]


def for_new_data(
    table: Table, options: Mapping[str, Any], statistics: Mapping[str, Any], recipe: Recipe, groups: bool
) -> Table:
    """New rows get the means of their own entities. Without the entity's column, they may give the means themselves."""
    entity, design = entity_of(options), recipe.designs.get(MAIN.location)
    if entity is None or design is None or (not table.has(entity) and all(map(table.has, design.variables))):
        return table
    facts = statistics[STATISTIC]
    table.require([entity], f", which the means need. Add it, or give the {MEAN}* as columns")
    table.require(facts["regressors"], ", which the model needs")
    table, design = table.by_entity(entity, grouped), recipe.designs[averaged(recipe.designs)]
    if not groups and not table.frames([entity]).sum(lambda frame: frame.size - Runs(frame.keys(entity)).count):
        warn(
            f"Each {entity} has one row in these data, so its means are that row's own values. Pass all of its rows, "
            f"or leave out {entity} and give the {MEAN}* as columns."
        )
    rows = Panel.recalled(entity, facts, recipe).for_new(table)
    return with_means(table, rows, design, facts["means"], rows.weights if "freq_weights" in options else None)
