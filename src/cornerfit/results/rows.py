"""Some rows under a fitted model: their indices, how those move with a variable, and gradients by the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cornerfit.data.frame import Column, Frame
from cornerfit.data.recipe import Recipe
from cornerfit.data.variables import Catalogue
from cornerfit.engine import indices
from cornerfit.engine.basis import Separation
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout
from cornerfit.models.base import Model, Target
from cornerfit.numerics import Array, Value, jet
from cornerfit.numerics.jet import Jet

_MOVING = "moving"


@dataclass(frozen=True)
class Predictor:
    """All that is needed to answer about one target, for any rows. It is small, and travels to where they are."""

    model: Model
    recipe: Recipe
    layout: Layout
    values: Array
    separations: Mapping[str, Separation]
    target: Target

    @property
    def designs(self) -> Sequence[str]:
        needed = self.model.needs(self.target)
        return [role for role in self.recipe.designs if needed is None or role in needed]

    @property
    def variables(self) -> list[str]:
        return self.recipe.variables(self.designs)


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


@dataclass(frozen=True)
class _Source:
    """What a jet's key stands for: an index in which some columns have other values, or only their derivatives."""

    index: str
    replaced: Mapping[str, _Columns]
    derivative: bool


class Rows:
    """Rows that are predicted perfectly stay so: their index is far out, and nothing moves it."""

    def __init__(self, predictor: Predictor, frame: Frame, pinned: bool = True) -> None:
        self.predictor, self.frame = predictor, frame
        recipe, layout = predictor.recipe, predictor.layout
        built = {design: design.matrix(frame) for design in {recipe.designs[role] for role in predictor.designs}}
        designs = {role: built[recipe.designs[role]] for role in predictor.designs}
        self.block = Block(frame.size, INSIDE, designs, recipe.columns(frame))
        self.groups = [group for group in layout if group.design is None or group.design in designs]
        plain = Indices(layout, predictor.values, self.block)
        self._values = {group.index: plain[group.index].value for group in self.groups}
        self.sides: dict[str, Array] = {}
        reaches = {}
        for group in self.groups:
            if pinned and group.design is not None and (separation := predictor.separations.get(group.design)):
                self.sides[group.index] = self.sides.get(group.index, 0.0) + separation.sides(designs[group.design])
                reaches[group.index] = separation.reach
        for index, reach in reaches.items():
            self.sides[index] = np.sign(self.sides[index])
            self._values[index] = self._values[index] + reach * self.sides[index]
        self._sources = {index: _Source(index, {}, False) for index in self._values}
        self._targets: dict[tuple[Target, int], Jet] = {}

    @cached_property
    def infinite(self) -> Value:
        """−1 or +1 for a certain row whose target has no bound on its side, as the latent outcome has none; else 0."""
        if "location" not in self.sides:
            return 0.0
        target, sides = self.predictor.target, self.sides["location"]
        low, high = self.predictor.model.bounds(target, self.block.columns)
        return sides * np.where(sides < 0, np.isinf(low) & (target.levels is None), np.isinf(high))

    def _variable(self, key: str, index: str, value: Value, order: int) -> Jet:
        variable = Jet.variable(key, value, order)
        if order and index in self.sides:
            variable.first[key] = ((self.sides[index] == 0) | (index == "location") & (self.infinite != 0)).astype(
                float
            )
        return variable

    def indices(self, order: int) -> dict[str, Jet]:
        return {index: self._variable(index, index, value, order) for index, value in self._values.items()}

    def target(self, target: Target, order: int) -> Jet:
        if (target, order) not in self._targets:
            self._targets[target, order] = self.at(target, self.indices(order))
        return self._targets[target, order]

    def at(self, target: Target, index: Mapping[str, Jet]) -> Jet:
        model, columns = self.predictor.model, self.block.columns
        if not target.logged:
            return model.target(target, index, columns)
        logged = model.log_target(target, index, columns)
        if not self.sides:
            return logged
        certain = np.any([sides != 0 for sides in self.sides.values()], axis=0)
        stays = (self.sides.get("location", 0.0) != 0) & (self.infinite == 0)
        return jet.where(stays | certain & ~np.isfinite(logged.value), 0.0, logged)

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
        for role in self.block.designs:
            if touched := designs[role].touched(changes):
                replaced[role] = (touched, designs[role].columns(frame, touched))
        return replaced

    def _coefficients(self, group: Group) -> Array:
        return self.predictor.values[self.predictor.layout[group.name]]

    def without(self, variables: Sequence[str]) -> dict[str, Value]:
        """Each index less the part that comes through these variables."""
        values = dict(self._values)
        for group in self.groups:
            if group.design is not None and (touched := self.predictor.recipe.designs[group.design].touched(variables)):
                part = self._coefficients(group)[touched] @ self.block.designs[group.design][touched]
                values[group.index] = values[group.index] - part
        return values

    def moved(self, changes: Mapping[str, Column], rest: Mapping[str, Value], tag: str) -> dict[str, Jet]:
        """The indices with some variables set to other values. `rest` is `without` those variables."""
        replaced = {
            role: _Columns(touched, [c.value for c in columns])
            for role, (touched, columns) in self._replaced(changes).items()
        }
        values, index = dict(rest), self.indices(1)
        for group in self.groups:
            if group.design in replaced:
                values[group.index] = values[group.index] + replaced[group.design].combined(self._coefficients(group))
                key = f"{group.index}@{tag}"
                self._sources[key] = _Source(group.index, replaced, False)
                index[group.index] = self._variable(key, group.index, values[group.index], 1)
        return index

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

    def slope(self, target: Target, directions: Mapping[str, Jet]) -> Jet:
        """A target's derivative along `directions`, itself with derivatives for the delta method."""
        curved = self.target(target, 2)
        terms = [curved.derivative(index) * direction for index, direction in directions.items()]
        return sum(terms[1:], terms[0]) if terms else Jet.of(0.0)

    def total(self, quantity: Jet, weight: Array | None) -> Array:
        """The weighted sum of a quantity over the rows, followed by its gradient."""
        layout, block = self.predictor.layout, self.block if weight is None else self.block.assign(weight=weight)
        loadings: dict[str, Value] = {}
        for key, slope in quantity.first.items():
            if not (source := self._sources[key]).derivative:
                loadings[source.index] = loadings[source.index] + slope if source.index in loadings else slope
        gradient = indices.gradient(layout, block, loadings)
        sources = [(self._sources[key], slope) for key, slope in quantity.first.items()]
        changed = [
            (s, slope, g) for s, slope in sources for g in self.groups if g.index == s.index and g.design in s.replaced
        ]
        for source, _, group in changed:
            if not source.derivative:
                gradient[layout[group.name]][source.replaced[str(group.design)].positions] = 0.0
        for source, slope, group in changed:
            columns = source.replaced[str(group.design)]
            gradient[layout[group.name]][columns.positions] += columns.totals(block, slope)
        return np.append(block.total(np.broadcast_to(quantity.value, block.size)), gradient)
