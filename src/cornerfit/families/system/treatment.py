"""A chosen treatment's effect on everyone, the treated and the untreated (Heckman, Tobias and Vytlacil 2001).

The treatment is a probit's outcome. It acts as a regressor, or by switching between two equations. Those who take it
differ in their errors too, so their effect is conditional on their choice as well as on their regressors.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.answers.effects import effects, quantities
from cornerfit.answers.effects.effects import Averaged
from cornerfit.answers.effects.quantities import Quantities, Quantity
from cornerfit.answers.rows.rows import Rows, Scenario
from cornerfit.data.formula.expression import Expression
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.tables.frame import Frame, from_series
from cornerfit.data.variables.catalogue import Catalogue
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted import targets
from cornerfit.families.system import views
from cornerfit.families.system.events import Events
from cornerfit.families.system.models.outcome import OneOutcome, Region
from cornerfit.families.system.models.system import Part, System
from cornerfit.results.fit import Fit

_GROUPS = ("everyone", "treated", "untreated")


class Treatment(NamedTuple):
    """The equations of the outcome without the treatment and with it are one and the same if it is a regressor."""

    choice: Part
    outcome: str
    without: Part
    under: Part


def _response(recipe: Recipe, part: Part) -> str:
    return " to ".join(response.text for response in recipe.of(part.outcome).responses.values())


def _step(taken: Expression, catalogue: Catalogue) -> dict[str, tuple[Any, Any]]:
    """A regressor's two values, in the order that takes the probit's outcome from 0 to 1, as I(d == 'yes') has them."""
    if taken.bare:
        return {taken.bare: (0, 1)}
    name, *others = taken.variables
    if others or name not in catalogue.variables or len(levels := catalogue.variables[name].levels) != 2:
        return {}
    found = taken.numbers(Frame(2, {name: from_series(pd.Series(levels))}))
    return {name: (levels[found.argmin()], levels[found.argmax()])} if found[0] != found[1] else {}


def _treatments(system: System, recipe: Recipe, catalogue: Catalogue) -> Iterator[Treatment]:
    for choice in (part for part in system.equations if part.kind == "probit"):
        column = next(iter(_step(recipe.responses[choice.outcome.role("y")], catalogue)), None)
        regimes: dict[Region, list[Part]] = {}
        for part in (part for part in system.equations if choice.name in part.linked):
            if column in recipe.designs[part.outcome.location].variables:
                yield Treatment(choice, part.name, part, part)
            with contextlib.suppress(InapplicableError):  # its rows are picked by no plain rule
                for region in Events(system, recipe).seen(part).regions:
                    regimes.setdefault(region, []).append(part)
        zeros, ones = (regimes.get(region, []) for region in (Region(choice.name, high=0.0), Region(choice.name, 0.0)))
        for without, under in ((a, b) for a in zeros for b in ones):
            if _response(recipe, without) == _response(recipe, under) or len(zeros) == len(ones) == 1:
                yield Treatment(choice, _response(recipe, under), without, under)


def _chosen(found: list[Treatment], treatment: str | None, outcome: str | None) -> Treatment:
    if not found:
        raise InapplicableError(
            "This system has no treatment. That is a probit equation whose 0/1 outcome is a regressor of another, or "
            "switches between two with when='d == 0' and when='d == 1'. If the probit is of a comparison, store that "
            "as a 0/1 column and use it in every equation. For any other regressor, use effects()."
        )
    fitting = [
        one
        for one in found
        if treatment in (None, one.choice.name) and outcome in (None, one.outcome, one.without.name, one.under.name)
    ]
    if len(fitting) != 1:
        calls = (f"treatment={one.choice.name!r} with outcome={one.outcome!r}" for one in found)
        raise CornerfitError(f"Say which effect is meant: {listing(calls, last='or')}.")
    return fitting[0]


def treatment_effects(
    fit: Fit, system: System, treatment: str | None, outcome: str | None, target: str | None, by: Any, options: Averaged
) -> Answer:
    choice, name, without, under = _chosen(list(_treatments(system, fit.recipe, fit.catalogue)), treatment, outcome)
    taken = fit.recipe.responses[choice.outcome.role("y")]
    baseline = OneOutcome(system, without, beside=(choice.name, under.name))
    model = OneOutcome(system, under, beside=(choice.name, without.name))
    views_of = [views.viewed(fit, each, taken=taken) for each in (baseline, model)]
    (before, _), (after, question) = (effects.question(view, target, "average", by, options) for view in views_of)
    if after.name == "quantile" or before.name != after.name:
        raise CornerfitError("Treatment effects compare means or probabilities. Pass target='mean' or 'latent'.")

    def differences(catalogue: Catalogue) -> Quantities:
        def compute(rows: Rows) -> Iterator[Quantity]:
            ends = [Scenario(rows.indices(1), rows.status)] * 2
            if without is under:
                (change,) = quantities.changes_asked(_step(taken, catalogue), catalogue)
                ends = list(quantities.scenarios(rows, change, change.states, catalogue))
            start, end = (model.latents(scenario.indices, rows.block.columns) for scenario in ends)
            unknown, treated = ends[0].status.unknown | ends[1].status.unknown, rows.block.columns["taken"] == 1
            sides = (), (Region(choice.name, low=0.0),), (Region(choice.name, high=0.0),)
            for given, skipped in zip(sides, (treated & False, ~treated, treated), strict=True):
                yield Quantity(end.target(after, given) - start.target(before, given), unknown, skipped)

        return Quantities(("effect on",), [(group,) for group in _GROUPS], [quantities.Piece(compute)])

    asked = after.name if after.name != "mean" else ""
    title = f"Average effect of {choice.name} on {after.levels.variable if after.levels else name}"
    note = (
        f"The treated are the rows with {choice.name} = 1. Their effect, and that on the untreated, allows for what "
        "their choice says of their errors."
    )
    title = f"{title} (target: {targets.short(after)})" if asked else title
    return effects.averaged(views_of[1], after, question, differences, title, [note])
