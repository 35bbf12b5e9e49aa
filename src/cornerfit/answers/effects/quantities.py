"""What is averaged in each row: a prediction, an effect of a variable, or a part of one."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.effects.condensed import Shift
from cornerfit.answers.rows.rows import Rows, Scenario
from cornerfit.data.tables.frame import Column, Text, plain
from cornerfit.data.variables.catalogue import Catalogue, Variable
from cornerfit.data.variables.stored_dummies import DummySet
from cornerfit.errors import CornerfitError, listing, suggestion
from cornerfit.estimation.models.model import Target
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.rounding import difference

PARTS = ("participation", "amount", "total")
_MANY_LEVELS = 6  # from which it pays to condense the rows


class State(NamedTuple):
    """One end of a discrete change: the label of the row that goes to it, its name in a note, and what it sets."""

    label: str
    words: str
    values: Mapping[str, Any]


class Change(NamedTuple):
    """A variable's slope if it has no `states`; otherwise its change from the first of them to each of the others."""

    variable: str
    states: tuple[State, ...] = ()
    asked: tuple[str, ...] = ()  # the labels of the states that the user wants to hear of
    any_base: bool = False  # whether another state, or a `spare` one, may take the first's place
    spare: tuple[State, ...] = ()
    where_on: bool = False  # whether only the rows count in which the variable is at the last state

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(state.label for state in self.states[1:]) if self.states else (self.variable,)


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
    if not isinstance(value, numbers.Real) or not -1e308 < value < 1e308:  # type: ignore[operator]
        raise CornerfitError(f"{name} is a number in this model, so it cannot be set to {value!r}.")
    return np.array([value])


def require_variable(name: str, catalogue: Catalogue, option: str, others: Sequence[str] = ()) -> None:
    if name in catalogue.links:
        roots = catalogue.roots(name)
        raise CornerfitError(
            f"{name} is {catalogue.links[name]} and moves with {listing(roots)}. Name "
            f"{listing(map(repr, roots), last='or')} in {option}=, or pass linked=False."
        )
    if name not in catalogue.variables and name not in others:
        raise CornerfitError(
            f"{option}= names {name!r}, which is not a variable of the model. {suggestion(name, catalogue.variables)}"
        )


def variables_asked(variables: Any, catalogue: Catalogue) -> dict[str, Any]:
    """What `variables=` names, each with its finite change or None. By default all that have an effect of their own."""
    if variables is None:
        return {name: None for name in catalogue.variables if name not in catalogue.links or catalogue.cell(name)}
    if not isinstance(variables, str | Iterable):
        raise CornerfitError(f"variables={variables!r} must be a list of names, or a dict of finite changes.")
    names = [variables] if isinstance(variables, str) else list(variables)
    for name in names:
        if not isinstance(name, str):
            raise CornerfitError(f"variables= takes names, or a dict of finite changes, not {name!r}.")
        if not catalogue.cell(name):
            require_variable(name, catalogue, "variables")
    asked = dict(variables) if isinstance(variables, Mapping) else dict.fromkeys(names)
    for name, values in asked.items():
        if values is not None and (isinstance(values, str) or np.ndim(values) != 1 or len(values) != 2):
            raise CornerfitError(
                f"A finite change needs two values, as in variables={{{name!r}: (0, 1)}}; got {values!r}."
            )
    # A dummy's change from 0 to 1 is its usual effect.
    usual = [
        name
        for name, values in asked.items()
        if name in catalogue.set_of and values is not None and tuple(values) == (0, 1)
    ]
    return asked | dict.fromkeys(usual)


def changes_asked(asked: Mapping[str, Any], catalogue: Catalogue) -> list[Change]:
    changes, sets = [], set()
    for name, values in asked.items():
        variable, dummies = catalogue.variables[name], catalogue.set_of.get(name)
        if values is None and dummies is not None:
            if dummies.members[0] not in sets:
                sets.add(dummies.members[0])
                changes.append(_of_dummies(name, dummies, {n for n, finite in asked.items() if finite is None}))
        elif values is None and variable.kind == "category":
            states = tuple(State(f"{name}[{level}]", str(level), {name: level}) for level in variable.levels)
            changes.append(Change(name, states, tuple(state.label for state in states), any_base=True))
        elif values is not None or variable.kind == "binary":
            start, end = variable.levels if values is None else values
            cell = catalogue.cell(name) or {}
            states = State("", str(start), cell | {name: start}), State(name, str(end), cell | {name: end})
            changes.append(Change(name, states, (name,), where_on=bool(cell)))
        else:
            changes.append(Change(name))
    return changes


def _of_dummies(name: str, dummies: DummySet, asked: Collection[str]) -> Change:
    members = [State(member, member, {member: 1}) for member in dummies.members]
    base = members[0] if dummies.full else State("", "the rows where all are 0", dict.fromkeys(dummies.members, 0))
    wanted = [state for state in members if state.label in asked]
    spare = tuple(state for state in members if state.label not in asked and state is not base)
    states = (base, *(state for state in wanted if state is not base))
    return Change(name, states, tuple(state.label for state in wanted), any_base=True, spare=spare)


class Slope(NamedTuple):
    """The sum over the indices of a derivative by each, which all variables share, times one variable's direction."""

    derivatives: Sequence[Jet]
    directions: Sequence[Jet]

    def whole(self) -> Jet:
        terms = list(map(mul, self.derivatives, self.directions))
        return reduce(add, terms) if terms else Jet.of(0.0)


class Quantity(NamedTuple):
    """A value in each row, the rows in which it is not identified, and those that are no part of its average."""

    value: Jet | Slope
    unknown: Any = np.False_
    skipped: Any = np.False_


class Piece(NamedTuple):
    """The function that gives some quantities. If they come from a `shift`, a grid may stand for the rows."""

    compute: Callable[[Rows], Iterator[Quantity]]
    shift: Shift | None = None


@dataclass(frozen=True)
class Quantities:
    """Labelled quantities, and the pieces that give them for some rows in that order.

    If they are `relative`, there are two for each label, the change and its base, whose averages are then divided.
    """

    names: tuple[str, ...]
    labels: list[tuple[str, ...]]
    pieces: Sequence[Piece]
    relative: bool = False

    def compute(self, rows: Rows) -> Iterator[Quantity]:
        return (quantity for piece in self.pieces for quantity in piece.compute(rows))

    @property
    def count(self) -> int:
        return len(self.labels) * (2 if self.relative else 1)


def prediction(target: Target, label: str) -> Quantities:
    def compute(rows: Rows) -> Iterator[Quantity]:
        if np.any(rows.infinite):
            raise CornerfitError(
                "This average is infinite, since the rows that are predicted perfectly have no bound on this target. "
                "Ask for a target that has one, or say with subset= which rows the average is about."
            )
        yield Quantity(rows.target(target, 1), rows.status.unknown, rows.without_amount)

    return Quantities(("target",), [(label,)], [Piece(compute)])


def _moving(states: Sequence[State], catalogue: Catalogue) -> list[str]:
    return [moved for name in states[-1].values for moved in catalogue.moving_with(name)]


def _columns(rows: Rows, state: State, moving: Sequence[str], catalogue: Catalogue) -> dict[str, Column]:
    """The variables that move, as a state sets them."""
    columns = {name: constant(name, value, catalogue.variables[name]) for name, value in state.values.items()}
    unmoved = {name: rows.frame.columns[name] for name in moving if name in rows.frame.columns}
    return unmoved | catalogue.follow(rows.frame, columns)


def scenarios(rows: Rows, change: Change, states: Sequence[State], catalogue: Catalogue) -> Iterator[Scenario]:
    moving = _moving(states, catalogue)
    rest = rows.without(moving)
    for position, state in enumerate(states):
        setting = rows.setting(state.label, partial(_columns, rows, state, moving, catalogue))
        yield rows.moved(setting, rest, "to" if position else "from")


def piece_of(
    change: Change, catalogue: Catalogue, compute: Callable[[Rows, Change], Iterator[Quantity]], count: int
) -> Piece:
    """The `count` quantities of one change."""
    states, shift = change.states, None
    if len(states) >= _MANY_LEVELS:
        moving = _moving(states, catalogue)

        def ends(rows: Rows) -> list[dict[str, Column]]:
            return [_columns(rows, state, moving, catalogue) for state in (states[0], states[-1])]

        shift = Shift(moving, len(states), count, ends)
    return Piece(lambda rows: compute(rows, change), shift)


def _outside(rows: Rows, change: Change, catalogue: Catalogue) -> Any:
    """The rows in which a product of dummies is off. At the mean, its factors are set so that it is on."""
    if not (change.where_on and rows.pinned):
        return np.False_
    low, high = catalogue.variables[change.variable].levels
    return rows.frame.numbers(change.variable) < (low + high) / 2


def effects(target: Target, changes: Sequence[Change], catalogue: Catalogue, kind: str) -> Quantities:
    """Slopes and differences; or, for the elasticities, those of the target's log."""
    target = replace(target, logged=kind in ("elasticity", "semielasticity"))

    def discrete(rows: Rows, change: Change) -> Iterator[Quantity]:
        ends, outside = scenarios(rows, change, change.states, catalogue), _outside(rows, change, catalogue)
        start = next(ends)
        base = rows.at(target, start)
        below = -base
        for end in ends:
            skipped = outside | rows.without_amount & start.status.unknown & end.status.unknown
            yield Quantity(rows.at(target, end) + below, rows.unknown_change(target, start.status, end.status), skipped)
            if kind == "relative":
                yield Quantity(base, start.status.unknown | np.not_equal(start.status.infinite, 0), skipped)

    def smooth(rows: Rows, change: Change) -> Iterator[Quantity]:
        directions = rows.directions(change.variable, catalogue)
        slope = Slope([rows.derivative(target, index) for index in directions], list(directions.values()))
        value = slope.whole() * rows.frame.numbers(change.variable) if kind == "elasticity" else slope
        yield Quantity(value, rows.unknown_slope(target, directions), rows.without_amount)

    each = 2 if kind == "relative" else 1
    pieces = [piece_of(c, catalogue, discrete if c.states else smooth, each * len(c.labels)) for c in changes]
    labels: list[tuple[str, ...]] = [(label,) for change in changes for label in change.labels]
    return Quantities(("variable",), labels, pieces, kind == "relative")


def _rest(whole: Jet, part: Jet) -> Jet:
    first = {key: difference(whole.first.get(key, 0.0), part.first.get(key, 0.0)) for key in whole.first | part.first}
    return Jet(difference(whole.value, part.value), first, None)


def decomposition(mean: Target, changes: Sequence[Change], catalogue: Catalogue) -> Quantities:
    """The amount is P·dC, the change among those between the limits; participation is the rest of the mean's change.

    For a discrete change, P is the average of its two values, so that neither is favoured.
    """
    three = [mean, replace(mean, name="probability"), replace(mean, name="conditional")]

    def discrete(rows: Rows, change: Change) -> Iterator[Quantity]:
        ends, outside = scenarios(rows, change, change.states, catalogue), _outside(rows, change, catalogue)
        start = next(ends)
        base = [rows.at(target, start) for target in three]
        for end in ends:
            to = [rows.at(target, end) for target in three]
            total, amount = to[0] - base[0], (to[1] + base[1]) * 0.5 * (to[2] - base[2])
            unknown = rows.unknown_change(mean, start.status, end.status)
            # Rows that stay out at one end alone may have no amount there to change from.
            open_amount = (start.status.stays != end.status.stays) & (start.status.lacking | end.status.lacking)
            yield from (Quantity(part, unknown | open_amount, outside) for part in (_rest(total, amount), amount))
            yield Quantity(total, unknown, outside)

    def by_index(rows: Rows, part: str, index: str) -> Jet:
        def compute() -> Jet:
            if part == "participation":
                return _rest(by_index(rows, "total", index), by_index(rows, "amount", index))
            return rows.target(three[1], 2).first_order() * rows.derivative(three[2], index)

        return rows.derivative(mean, index) if part == "total" else rows.remembered((part, index), compute)

    def smooth(rows: Rows, change: Change) -> Iterator[Quantity]:
        directions = rows.directions(change.variable, catalogue)
        unknown = rows.unknown_slope(mean, directions)
        for part in PARTS:
            yield Quantity(
                Slope([by_index(rows, part, index) for index in directions], [*directions.values()]), unknown
            )

    labels: list[tuple[str, ...]] = [(label, part) for change in changes for label in change.labels for part in PARTS]
    pieces = [piece_of(c, catalogue, discrete if c.states else smooth, len(PARTS) * len(c.labels)) for c in changes]
    return Quantities(("variable", "part"), labels, pieces)
