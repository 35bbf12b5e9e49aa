"""Which changes have an estimate once collinear and separating columns are left out, and from which base."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import filterfalse
from typing import Any

import numpy as np

from cornerfit.answers.effects.quantities import Change, Piece, Quantities, Quantity, State, piece_of, scenarios
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.row_space import last_columns
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.variables.catalogue import Catalogue
from cornerfit.engine.basis import Relations
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Target
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet


def collinearity(fit: FittedState) -> dict[str, Array]:
    """For each design that lost a column, the relations that the estimation found: as `role` and `role.constant`."""
    found: dict[str, Array] = {}
    for role, basis in (fit.estimation.bases if fit.estimation else {}).items():
        if basis.relations and role in fit.left_out_columns:
            found |= {role: basis.relations.zero, f"{role}.constant": basis.relations.constant}
    return found


def predictor(fit: FittedState, target: Target) -> Predictor:
    """The fit's predictor, told what its rows leave unidentified."""
    found, relations = fit.remembered("collinearity", collinearity), {}
    for role, lost in fit.left_out_columns.items():
        design = fit.recipe.designs[role]
        none = np.empty((0, design.width))
        zero, constant = found.get(role, none), found.get(f"{role}.constant", none)
        # Where no relation says what stands in for a column, no change in it is identified.
        explained = {*last_columns(zero), *last_columns(constant)}
        separation = fit.separations.get(role)
        if separation and len(separation.directions) == len(separation.columns):
            explained |= set(separation.columns)
        if unexplained := [column for column in sorted(lost - explained) if design.products[column]]:
            constant = np.vstack([constant, np.eye(design.width)[unexplained]])
        # The estimator's own columns, such as unit means, are simply not in the model once they are left out.
        own = design.touched(fit.record.constructed)
        zero, constant = (part[~np.isin(last_columns(part), own)] for part in (zero, constant))
        if len(zero) or len(constant):
            relations[role] = Relations(zero, constant)
    return replace(Predictor.of(fit, target), relations=relations)


def stuck(fit: FittedState, certain: Any, flat: Any) -> Any:
    """Where an answer has no error. The infinite index of rows that are `certain` leaves a bounded target `flat`,
    without slope by any parameter, and that is no sign that it is known. The usual formulas give an error of zero."""
    return np.logical_and(certain, flat) & fit.specification.small_sample


def redundant(fit: FittedState, predictor: Predictor, catalogue: Catalogue) -> dict[str, dict[str, list[int]]]:
    """The variables whose columns were all left out as collinear, with those columns by design.

    The model is the one without them, so they hold no other variable back.
    """
    designs = {role: fit.recipe.designs[role] for role in predictor.designs if fit.recipe.designs[role].dense_width}
    collinear = {
        role: fit.left_out_columns.get(role, set())
        - set(fit.separations[role].columns if role in fit.separations else ())
        for role in designs
    }
    found = {}
    for name in catalogue.variables:
        if name not in catalogue.links and any(
            collinear[r].intersection(d.touched([name])) for r, d in designs.items()
        ):
            columns = {role: design.touched(catalogue.moving_with(name)) for role, design in designs.items()}
            if all(collinear[role].issuperset(positions) for role, positions in columns.items()):
                found[name] = columns
    return found


def settled(
    fit: FittedState,
    predictor: Predictor,
    catalogue: Catalogue,
    changes: Sequence[Change],
    average: Callable[[Quantities], Array],
) -> list[Change]:
    """Each change from the base that the coefficients have, and without the levels that are predicted perfectly."""
    spaces = predictor.spaces
    doubtful = [
        change
        for change in changes
        if change.states
        and any(fit.recipe.designs[role].touched(catalogue.moving_with(change.variable)) for role in spaces)
    ]

    whole = [change._replace(states=(*change.states, *change.spare)) for change in doubtful]

    def standings(rows: Rows, change: Change) -> Iterator[Quantity]:
        for _, status in scenarios(rows, change, change.states, catalogue):
            masks = ~status.certain_in(spaces), status.unknown, ~status.unknown
            yield from (Quantity(Jet.of(1.0 * mask)) for mask in masks)

    def movers(rows: Rows, change: Change) -> Iterator[Quantity]:
        recorded = rows.indices(0)
        for index, status in scenarios(rows, change, change.states, catalogue):
            same = (np.isclose(jet.value, recorded[name].value, rtol=1e-9) for name, jet in index.items())
            yield Quantity(Jet.of(1.0 * (~reduce(np.logical_and, same) & ~status.unknown)))

    found = {}
    pieces = [piece_of(change, catalogue, standings, 3 * len(change.states)) for change in whole]
    shares = iter(average(Quantities((), [], pieces)).reshape(-1, 3) if doubtful else ())
    for change, every in zip(doubtful, whole, strict=True):
        levels = {state.label: next(shares) for state in every.states}
        # Where some rows are known, it matters whether they are there already, which no grid of them could tell.
        if any(unknown > 0 and known > 0 for _, unknown, known in levels.values()):
            reachable = average(Quantities((), [], [Piece(partial(movers, change=every))]))
            for own, share in zip(levels.values(), reachable, strict=True):
                own[2] = share
        found[change.variable] = _rebased(change, levels, partial(_has_coefficient, fit, predictor))
    return [found.get(change.variable, change) for change in changes]


def _rebased(change: Change, shares: Mapping[str, Array], has_coefficient: Callable[[State], bool]) -> Change:
    """At each level, `shares` are those of the rows that are not certain, that are unknown, and that can move there."""
    states = (*change.states, *change.spare)
    closed = {label for label, (uncertain, *_) in shares.items() if uncertain == 0}
    if len(closed) == len(states):  # these rows stay where they are at any level
        closed = set()

    def rank(state: State) -> tuple[bool, ...]:
        _, unknown, reachable = shares[state.label]
        return state.label in closed, unknown > 0 and reachable == 0, unknown > 0

    lowest = min(map(rank, states))
    tied = [state for state in states if rank(state) == lowest]
    base = next(filterfalse(has_coefficient, tied), tied[0]) if change.any_base else states[0]
    asked = [state for state in states if state.label in change.asked and state != base]
    others = [state for state in asked if not closed & {base.label, state.label}]
    return change._replace(states=(base, *others))


def _has_coefficient(fit: FittedState, predictor: Predictor, state: State) -> bool:
    """Whether a level has a main effect of its own, in the first equation that its variable enters."""
    role = next((role for role in predictor.designs if fit.recipe.designs[role].touched(state.values)), None)
    if role is None:
        return False
    design = fit.recipe.designs[role]

    def is_on(position: int, reduced: bool, column: int) -> bool:
        factor = design.factors[position]
        value = state.values.get(factor.expression.bare or "", 0)
        return bool(
            factor.coding(reduced)[1][column, factor.levels.index(value)]
            if factor.levels and value in factor.levels
            else value
        )

    kept = set(design.touched(state.values)) - fit.left_out_columns.get(role, set())
    return any(len(product := design.products[column]) == 1 and is_on(*product[0]) for column in kept)
