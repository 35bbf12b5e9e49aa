"""Some rows under a fitted model: their indices, how those move with a variable, and gradients by the parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.rows import level_noise
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.row_space import Loads, Standing
from cornerfit.data.tables.frame import Column, Frame
from cornerfit.data.variables.catalogue import Catalogue
from cornerfit.engine.blocks import INSIDE, Block, Columns
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group
from cornerfit.estimation.models.model import Index, Target
from cornerfit.numerics import Array, Integers, Value, jet
from cornerfit.numerics.jet import Jet

_MOVING = "moving"


class _Columns:
    """Values for some of a design's columns. Those that are one number for all rows cost nothing for each row."""

    def __init__(self, positions: list[int], columns: Sequence[Value]) -> None:
        self.positions = np.array(positions)
        self.varying = {i: column for i, column in enumerate(columns) if getattr(column, "size", 1) > 1}
        self.constants = np.array([0.0 if i in self.varying else np.asarray(c).item() for i, c in enumerate(columns)])

    def combined(self, coefficients: Array) -> Value:
        own = coefficients[self.positions]
        return sum((own[i] * column for i, column in self.varying.items()), own @ self.constants)

    def totals(self, block: Block, slope: Value) -> Array:
        sums = self.constants * block.total(np.broadcast_to(slope, block.size))
        for i, column in self.varying.items():
            sums[i] = block.total(slope * column)
        return sums

    def loads(self, combinations: Array) -> Loads:
        own = combinations[:, self.positions]
        loads = Loads((own @ self.constants)[:, None], (np.abs(own) @ np.abs(self.constants))[:, None])
        if used := [i for i in self.varying if own[:, i].any()]:
            columns = np.array([self.varying[i] for i in used])
            loads += Loads(own[:, used] @ columns, np.abs(own[:, used]) @ np.abs(columns))
        return loads


Setting = Mapping[str, _Columns]  # by design


@dataclass(frozen=True)
class _Source:
    """What a jet's key stands for: an index in which some columns have other values, or only their derivatives."""

    index: str
    replaced: Mapping[str, _Columns]
    derivative: bool


class Status(NamedTuple):
    """What the fit says of some rows. Each entry holds for all of them, or has a value for each."""

    standings: Mapping[str, Standing]  # by design
    sides: Mapping[str, Array]  # by index: −1 or +1 where it is certain to be infinite
    infinite: Value  # that side where the target has no bound on it, as the latent outcome has none; else 0
    stays: Any  # where the target is at a bound, whatever the other equations say
    unknown: Any  # where the target is not identified

    @property
    def lacking(self) -> Any:
        """Where some equation is not identified, even if the target does not need it."""
        return _any([standing.unknown for standing in self.standings.values()])

    @property
    def certain(self) -> Any:
        return _any([sides != 0 for sides in self.sides.values()])

    def certain_in(self, designs: Collection[str]) -> Any:
        return _any([self.standings[role].sides != 0 for role in designs])


class Scenario(NamedTuple):
    """The rows with some variables set to other values."""

    indices: dict[str, Jet]
    status: Status


class Rest(NamedTuple):
    """The indices and the loads, less the part that comes through some variables."""

    values: Mapping[str, Value]
    loads: Mapping[str, Loads]


def _any(masks: Sequence[Any]) -> Any:
    return functools.reduce(np.logical_or, masks, np.False_)


def _with_shares(predictor: Predictor, frame: Frame) -> Frame:
    """A linked dummy inside C( ) may stand between its two levels, as it does at the mean."""
    shares = {}
    for factor in (factor for role in predictor.designs for factor in predictor.recipe.designs[role].factors):
        column = frame.columns.get(factor.expression.bare or "") if factor.levels else None
        if factor.levels and isinstance(column, Jet) and np.size(column.value) == 1:
            share = np.asarray(column.value).item()
            shares[factor.expression.text] = np.array([share if float(level) else 1 - share for level in factor.levels])
    return Frame(frame.size, frame.columns, {**frame.averaged, **shares}) if shares else frame


class Rows:
    """A row that is predicted perfectly has its index far out, for as long as the variables that make it so stay.

    `recorded` is the frame before `at=` set some of its variables. A row of means is not `pinned`: it is never certain.
    """

    def __init__(self, predictor: Predictor, frame: Frame, pinned: bool = True, recorded: Frame | None = None) -> None:
        frame = _with_shares(predictor, frame)
        self.predictor, self.frame, self.pinned, self.location = predictor, frame, pinned, predictor.location
        self.has_values_set = recorded is not None
        recipe, layout, spaces = predictor.recipe, predictor.layout, predictor.spaces
        built = {design: design.matrix(frame) for design in {recipe.designs[role] for role in predictor.designs}}
        designs = {role: built[recipe.designs[role]] for role in predictor.designs}
        self.block = Block(frame.size, INSIDE, designs, recipe.columns(frame))
        if predictor.index_root is not None:
            moved = np.dot(predictor.index_root.T, designs[self.location])
            self.block = self.block.assign(index_se=np.sqrt(np.einsum("ij,ij->j", moved, moved)))
        self.groups = [group for group in layout if group.design is None or group.design in designs]
        plain = Indices(layout, predictor.values, self.block)
        self._finite = {group.index: plain[group.index].value for group in self.groups}
        self._separated = [g for g in self.groups if pinned and g.design in predictor.separations]
        loads = {role: space.loads(designs[role]) for role, space in spaces.items()}
        self._recorded = (
            loads
            if recorded is None
            else {role: space.loads(recipe.designs[role].matrix(recorded)) for role, space in spaces.items()}
        )
        self.status = self._status(loads)
        self._sources = {index: _Source(index, {}, False) for index in self._finite}
        self._variances = level_noise.row_variances(predictor.noises, frame, self.block)
        self._known: dict[Hashable, Jet] = {}

    @property
    def infinite(self) -> Value:
        return self.status.infinite

    def _status(self, loads: Mapping[str, Loads]) -> Status:
        predictor, target = self.predictor, self.predictor.target
        standings = {
            role: space.standing(loads[role], self._recorded[role], self.pinned)
            for role, space in predictor.spaces.items()
        }
        sides: dict[str, Array] = {}
        for group in self._separated:
            role = str(group.design)
            own = (
                standings[role].sides
                if role in standings
                else predictor.separations[role].sides(self.block.designs[role])
            )
            sides[group.index] = sides.get(group.index, 0.0) + own
        sides = {index: np.sign(side) for index, side in sides.items()}
        location, infinite = sides.get(self.location, 0.0), 0.0
        if self.location in sides:
            low, high = predictor.model.bounds(target, self.block.columns)
            infinite = location * np.where(location < 0, np.isinf(low) & (target.levels is None), np.isinf(high))
        stays_out = np.less(sides.get("select", 0.0), 0) & (target.name != "conditional")
        # A share that is certain to be at one limit or the other needs no amount, yet it can still move.
        spared = np.less(sides.get("inside", 0.0), 0)
        stays = np.not_equal(location, 0) & np.equal(infinite, 0) & ~spared | stays_out
        lacking = [own.unknown & (~spared | (role in ("select", "inside"))) for role, own in standings.items()]
        unknown = _any(lacking) & ~stays & np.equal(location, 0)
        if predictor.model.kinds_in(self.location) is not None:  # an absorbed level in which nobody takes part
            unknown = unknown | np.less(location, 0) & ~stays_out & ~spared
        return Status(standings, sides, infinite, stays, unknown)

    def _variable(self, key: str, index: str, value: Value, order: int, status: Status) -> Jet:
        if index not in status.sides:
            return Jet.variable(key, value, order)
        reach = next(self.predictor.separations[str(g.design)].reach for g in self._separated[::-1] if g.index == index)
        variable = Jet.variable(key, value + reach * status.sides[index], order)
        if order:
            variable.first[key] = 1.0 * ((status.sides[index] == 0) | (index == self.location) & (status.infinite != 0))
        return variable

    def indices(self, order: int) -> dict[str, Jet]:
        return {index: self._variable(index, index, value, order, self.status) for index, value in self._finite.items()}

    def remembered(self, name: Hashable, compute: Callable[[], Jet]) -> Jet:
        if name not in self._known:
            self._known[name] = compute()
        return self._known[name]

    def target(self, target: Target, order: int) -> Jet:
        return self.remembered((target, order), lambda: self.at(target, Scenario(self.indices(order), self.status)))

    def _despite_noise(self, target: Target, of: Callable[[Target, Index, Columns], Jet], index: Index) -> Jet:
        """A target, less the bias that the errors of a corrected fit's levels give it."""
        predictor, columns = self.predictor, self.block.columns
        function: level_noise.Function = lambda moved: of(target, moved, columns)  # noqa: E731
        if not self._variances or predictor.is_linear(target):
            return function(index)
        growth = target.levels.unit if target.levels else float(predictor.model.exponentiates)
        if not predictor.averaged:
            plain = {name: Jet.of(value.value) for name, value in index.items()}
            wanted = self._unbiased(function, plain, growth)
            return function(level_noise.recentred(function, index, self._variances, wanted.value))
        return self._unbiased(function, index, growth)

    def _unbiased(self, function: level_noise.Function, index: Index, growth: float) -> Jet:
        # A constant scale is the unit of the levels' errors, so its own error carries over to them.
        scaled = any(group.index == "scale" and group.design is None for group in self.groups)
        unit = jet.exp(index["scale"] - index["scale"].value) if scaled else 1.0
        for name, variance in self._variances.items():
            own = name == self.location
            function = level_noise.unbiased(function, name, np.sqrt(variance) * (unit if own else 1.0), growth * own)
        return function(index)

    def at(self, target: Target, scenario: Scenario) -> Jet:
        model, (index, status) = self.predictor.model, scenario
        value = self._despite_noise(target, model.log_target if target.logged else model.target, index)
        if not (target.logged and status.sides):
            return value
        stays = (status.sides.get(self.location, 0.0) != 0) & (status.infinite == 0) & status.stays
        return jet.where(stays | status.certain & ~np.isfinite(value.value), 0.0, value)

    def unknown_change(self, target: Target, start: Status, end: Status) -> Any:
        """The rows in which the target's change from one scenario to another is not identified."""
        leaves: Any = np.False_
        if space := self.predictor.spaces.get(self.location):
            leaves = space.leaves(end.standings[self.location].loads - start.standings[self.location].loads)
        if self.predictor.is_linear(target):
            return leaves
        unbounded = np.not_equal(start.infinite, 0) | np.not_equal(end.infinite, 0)
        log_of_zero = target.logged & (start.stays != end.stays)
        return start.unknown | end.unknown | unbounded & leaves | log_of_zero

    def unknown_slope(self, target: Target, directions: Mapping[str, Jet]) -> Any:
        """The rows in which the target's slope along `directions` is not identified."""
        status, linear = self.status, self.predictor.is_linear(target)
        replaced = next((self._sources[f"{index}@slope"].replaced for index in directions), {})
        unknown = np.False_ if linear else status.unknown
        for role, space in self.predictor.spaces.items():
            if role in replaced and (role == self.location or not linear):
                moves = (status.standings[role].sides == 0) | (role == self.location) & np.not_equal(status.infinite, 0)
                unknown = unknown | space.leaves(replaced[role].loads(space.combinations)) & moves & ~status.stays
        return unknown

    @property
    def without_amount(self) -> Any:
        """The rows that have no mean among those who take part, because nobody like them does."""
        predictor = self.predictor
        amount = predictor.target.name == "conditional" and predictor.model.kinds_in(self.location) is not None
        return self.status.unknown if amount else np.False_

    def _replaced(self, changes: Mapping[str, Column]) -> dict[str, tuple[list[int], list[Jet]]]:
        frame, replaced = self.frame.assign(changes), {}
        designs = self.predictor.recipe.designs
        frame.averaged = (
            {
                factor.expression.text: held
                for role in self.block.designs
                for factor in designs[role].factors
                if (held := frame.averaged.get(factor.expression.text)) is not None
                and not set(factor.expression.variables) & set(changes)
            }
            if frame.averaged
            else {}
        )
        frame = _with_shares(self.predictor, frame)
        for design in {designs[role] for role in self.block.designs}:
            if touched := design.touched(changes):
                replaced[design] = (touched, design.columns(frame, touched))
        return {role: replaced[designs[role]] for role in self.block.designs if designs[role] in replaced}

    def _coefficients(self, group: Group) -> Array:
        return self.predictor.values[self.predictor.layout[group.name]]

    def without(self, variables: Sequence[str]) -> Rest:
        values, designs = dict(self._finite), self.predictor.recipe.designs
        for group in self.groups:
            if group.design is not None and (touched := designs[group.design].touched(variables)):
                part = self._coefficients(group)[touched] @ self.block.designs[group.design][touched]
                values[group.index] = values[group.index] - part
        spaces = self.predictor.spaces.items()
        return Rest(
            values, {r: space.loads(self.block.designs[r], designs[r].touched(variables)) for r, space in spaces}
        )

    def setting(self, label: str, changes: Callable[[], Mapping[str, Column]]) -> Setting:
        """The columns that change when some variables are set to the values of the level called `label`."""
        return {
            role: _Columns(touched, [c.value for c in columns])
            for role, (touched, columns) in self._replaced(changes()).items()
        }

    def moved(self, replaced: Setting, rest: Rest, tag: str) -> Scenario:
        """The rows with some variables set to other values. `rest` is `without` those variables."""
        loads, spaces = dict(rest.loads), self.predictor.spaces
        for role in spaces.keys() & replaced.keys():
            loads[role] += replaced[role].loads(spaces[role].combinations)
        status = self._status(loads) if spaces else self.status
        values, index = dict(rest.values), self.indices(1)
        for group in self.groups:
            if group.design is not None and group.design in replaced:
                values[group.index] = values[group.index] + replaced[group.design].combined(self._coefficients(group))
                key = f"{group.index}@{tag}"
                self._sources[key] = _Source(group.index, replaced, False)
                index[group.index] = self._variable(key, group.index, values[group.index], 1, status)
        return Scenario(index, status)

    def directions(self, variable: str, catalogue: Catalogue) -> dict[str, Jet]:
        """The derivative of each index by a variable, through every column that it enters."""
        changes = catalogue.follow(self.frame, {variable: Jet.variable(_MOVING, self.frame.numbers(variable), 1)})
        replaced = {
            role: _Columns(touched, [column.first.get(_MOVING, 0.0) for column in columns])
            for role, (touched, columns) in self._replaced(changes).items()
        }
        slopes: dict[str, Value] = {}
        for group in self.groups:
            if group.design in replaced:
                slope = replaced[group.design].combined(self._coefficients(group))
                slopes[group.index] = slopes.get(group.index, 0.0) + slope
                self._sources[f"{group.index}@slope"] = _Source(group.index, replaced, True)
        return {index: Jet.variable(f"{index}@slope", slope, 1) for index, slope in slopes.items()}

    def derivative(self, target: Target, index: str) -> Jet:
        """A target's derivative by one index, itself with derivatives for the delta method."""
        return self.remembered((target, index), lambda: self.target(target, 2).derivative(index))

    def loadings(self, quantity: Jet) -> dict[str, Value]:
        """A quantity's derivative by each index, which the designs turn into its gradient."""
        loadings: dict[str, Value] = {}
        for key, slope in quantity.first.items():
            if not (source := self._sources[key]).derivative:
                loadings[source.index] = loadings[source.index] + slope if source.index in loadings else slope
        return loadings

    def add_changed_columns(self, quantity: Jet, block: Block, gradient: Array) -> list[Integers]:
        """Add the gradient of a quantity's sum that comes through the columns that were set, or that move.

        It returns the positions of those that were set, where the designs as recorded do not apply.
        """
        stale = []
        for key, slope in quantity.first.items():
            source = self._sources[key]
            for group in (g for g in self.groups if g.index == source.index and g.design in source.replaced):
                columns = source.replaced[str(group.design)]
                positions = self.predictor.layout[group.name].start + columns.positions
                gradient[positions] += columns.totals(block, slope)
                if not source.derivative:
                    stale.append(positions)
        return stale
