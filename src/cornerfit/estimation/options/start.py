"""Between parameter names and a likelihood's search: the user's starting values, and which parameter ran away."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.data.sample.recipe import Recipe
from cornerfit.engine.absorb.dummies import column_of
from cornerfit.engine.dataset import MAX_ITERATIONS, Dataset
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import NoMaximumError
from cornerfit.errors import CornerfitError, listing, suggestion
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.estimation.models.model import Model, Start
from cornerfit.estimation.models.parameters import Parameters, held
from cornerfit.numerics import Array


def _parameters(layout: Layout, recipe: Recipe, data: Dataset, theta: Array, moves: bool = False) -> Parameters:
    """A point, or with `moves` a step, in the user's coefficients."""
    parts = []
    for group in layout:
        basis, values = data.bases.get(group.design or ""), theta[layout[group.name]]
        parts.append(values if basis is None else basis.lift(values) if moves else basis.coefficients(values))
    full = layout.as_typed(data.bases)
    return Parameters.named(full, np.concatenate(parts), recipe.designs, data.bases)


def start(model: Model, recipe: Recipe, data: Dataset, given: Any) -> Start | None:
    """The model's own start, with the values that the user named."""
    if given is None:
        return None
    likelihood = likelihood_of(model)
    if likelihood is None:
        raise CornerfitError(f"start= has no meaning for {model.title}, which finds its own way. Leave it out.")
    if not hasattr(given, "items"):
        raise CornerfitError("start= takes values by parameter name: a dict, or another fit's params.")
    layout = likelihood.layout(data)
    own = likelihood.starts(replace(data, maxiter=MAX_ITERATIONS))[0]
    parameters = _parameters(layout, recipe, data, layout.pack(own))
    for name, value in given.items():
        if name not in parameters.names:
            raise CornerfitError(
                f"start= names {name!r}, which is not a parameter. {suggestion(name, parameters.names)}"
            )
        at = parameters.names.index(name)
        parameters.values[parameters.listed[at]] = free = held(parameters.groups[at].link, float(value))
        if not np.isfinite(free):
            raise CornerfitError(f"start= gives {name} the value {value}, which it cannot take.")
    values = parameters.layout.unpack(parameters.values)
    return {
        g.name: data.bases[g.design].coordinates(values[g.name]) if g.design in data.bases else values[g.name]
        for g in layout
    }


def _beside_levels(columns: list[str]) -> str:
    if len(columns) == 1:
        return (
            "The likelihood has no maximum: a regressor and the absorbed levels together predict some rows perfectly, "
            "or leave no error. If the formula has a category with rare levels, merge those, or absorb it jointly with "
            f"the other, as in absorb='{columns[0]}:name'."
        )
    return (
        f"The likelihood has no maximum: the levels of {listing(columns)} together, or a regressor beside them, "
        "predict some rows perfectly or leave no error. That happens if all the rows that link two sets of levels are "
        f"at one limit. If pairs of levels have several rows, absorb='{columns[0]}:{columns[1]}' gives each its own "
        "effect, and leaves out those that lie wholly at a limit."
    )


def named(error: NoMaximumError, model: Model, recipe: Recipe, data: Dataset) -> CornerfitError:
    """The error, with the parameters that were running away."""
    likelihood = likelihood_of(model)
    if not error.drifting or likelihood is None or len(error.step) != likelihood.layout(data).size:
        return CornerfitError(str(error))
    layout = likelihood.layout(data)
    if absorbed := list(dict.fromkeys(column_of(group.name) for group in layout if group.absorbed)):
        return CornerfitError(_beside_levels(absorbed))
    point, step = (
        _parameters(layout, recipe, data, x, moves) for x, moves in ((error.theta, False), (error.step, True))
    )
    relative = np.abs(step.free) / np.maximum(np.abs(point.free), 1e-300)
    running = [name for name, size in zip(point.names, relative, strict=True) if size > 0.1 * relative.max()]
    return CornerfitError(
        f"The likelihood has no maximum: it keeps rising as {listing(running, most=4)} "
        f"{'runs' if len(running) == 1 else 'run'} off. The data cannot identify that, so leave the term out or "
        "simplify the model."
    )
