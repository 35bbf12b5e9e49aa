"""What is averaged in each row: a prediction, an effect of a variable, or a part of one."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.frame import Column, Text, plain
from cornerfit.data.variables import Catalogue, Variable
from cornerfit.errors import CornerfitError, listing, suggestion
from cornerfit.models.base import Target
from cornerfit.numerics.jet import Jet
from cornerfit.results.rows import Rows

PARTS = ("participation", "amount", "total")


class Change(NamedTuple):
    """A variable's slope if `values` is empty; otherwise its change from the first value to each of the others."""

    variable: str
    labels: tuple[str, ...]
    values: tuple[Any, ...] = ()


def constant(name: str, value: Any, variable: Variable | None) -> Column:
    """One value that stands for a whole column."""
    value = plain(value)
    if variable is not None and variable.kind == "category":
        known = {str(level): level for level in variable.levels} | {level: level for level in variable.levels}
        if value not in known:
            raise CornerfitError(
                f"{name} has no level {value!r}. Its levels are {listing(map(repr, variable.levels))}."
            )
        value = known[value]
        if isinstance(value, str):
            return Text.of(np.array([value], object))
    if variable is None and isinstance(value, str):  # an absorbed column, which checks its own levels
        return Text.of(np.array([value], object))
    if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
        raise CornerfitError(f"{name} is a number in this model, so it cannot be set to {value!r}.")
    return np.array([value])


def require_variable(name: str, catalogue: Catalogue, option: str, others: Sequence[str] = ()) -> None:
    if name in catalogue.links:
        link = catalogue.links[name]
        raise CornerfitError(
            f"{name} is {link} and moves with {link.a}. Name {link.a!r} in {option}=, or pass linked=False."
        )
    if name not in catalogue.variables and name not in others:
        raise CornerfitError(
            f"{option}= names {name!r}, which is not a variable of the model. {suggestion(name, catalogue.variables)}"
        )


def changes_asked(variables: Any, catalogue: Catalogue) -> list[Change]:
    """The changes that `variables=` asks for: by default one for each free variable."""
    if variables is None:
        variables = [name for name in catalogue.variables if name not in catalogue.links]
    if not isinstance(variables, str | Iterable):
        raise CornerfitError(f"variables={variables!r} must be a list of names, or a dict of finite changes.")
    asked = (
        variables
        if isinstance(variables, Mapping)
        else dict.fromkeys([variables] if isinstance(variables, str) else variables)
    )
    changes = []
    for name, values in asked.items():
        require_variable(name, catalogue, "variables")
        variable = catalogue.variables[name]
        if values is not None:
            if isinstance(values, str) or np.ndim(values) != 1 or len(values) != 2:
                raise CornerfitError(
                    f"A finite change needs two values, as in variables={{{name!r}: (0, 1)}}; got {values!r}."
                )
            changes.append(Change(name, (name,), tuple(values)))
        elif variable.kind == "category":
            changes.append(Change(name, tuple(f"{name}[{level}]" for level in variable.levels[1:]), variable.levels))
        else:
            changes.append(Change(name, (name,), (0, 1) if variable.kind == "binary" else ()))
    return changes


@dataclass(frozen=True)
class Quantities:
    """Labelled quantities, and the function that gives them for some rows in that order."""

    names: tuple[str, ...]
    labels: list[tuple[str, ...]]
    compute: Callable[[Rows], Iterator[Jet]]


def prediction(target: Target, label: str) -> Quantities:
    def compute(rows: Rows) -> Iterator[Jet]:
        if np.any(rows.infinite):
            raise CornerfitError(
                "This average is infinite, since the rows that are predicted perfectly have no bound on this target. "
                "Average over the others, by passing them as data=."
            )
        yield rows.target(target, 1)

    return Quantities(("target",), [(label,)], compute)


def _scenarios(rows: Rows, change: Change, catalogue: Catalogue) -> Iterator[dict[str, Jet]]:
    """The indices at each of a change's values."""
    name, rest = change.variable, rows.without(catalogue.moving_with(change.variable))
    for position, value in enumerate(change.values):
        columns = catalogue.follow(rows.frame, {name: constant(name, value, catalogue.variables[name])})
        yield rows.moved(columns, rest, "to" if position else "from")


def effects(target: Target, changes: Sequence[Change], catalogue: Catalogue, kind: str) -> Quantities:
    """Slopes and differences; or, for the elasticities, those of the target's log."""
    target = replace(target, logged=kind != "slope")

    def compute(rows: Rows) -> Iterator[Jet]:
        for change in changes:
            if change.values:
                levels = (rows.at(target, index) for index in _scenarios(rows, change, catalogue))
                below = -next(levels)
                yield from (level + below for level in levels)
                continue
            slope = rows.slope(target, rows.directions(change.variable, catalogue))
            yield slope * rows.frame.numbers(change.variable) if kind == "elasticity" else slope

    return Quantities(("variable",), [(label,) for change in changes for label in change.labels], compute)


def decomposition(mean: Target, changes: Sequence[Change], catalogue: Catalogue) -> Quantities:
    """The amount is P·dC, the change among those between the limits; participation is the rest of the mean's change.

    For a discrete change, P is the average of its two values, so that neither is favoured.
    """
    three = [mean, replace(mean, name="probability"), replace(mean, name="conditional")]

    def compute(rows: Rows) -> Iterator[Jet]:
        for change in changes:
            if change.values:
                levels = ([rows.at(target, index) for target in three] for index in _scenarios(rows, change, catalogue))
                base = next(levels)
                pairs = ((to[0] - base[0], (to[1] + base[1]) * 0.5 * (to[2] - base[2])) for to in levels)
            else:
                directions = rows.directions(change.variable, catalogue)
                inside = rows.target(three[1], 2).first_order()
                pairs = (pair for pair in [(rows.slope(mean, directions), inside * rows.slope(three[2], directions))])
            for total, amount in pairs:
                yield from (total - amount, amount, total)

    labels: list[tuple[str, ...]] = [(label, part) for change in changes for label in change.labels for part in PARTS]
    return Quantities(("variable", "part"), labels, compute)
