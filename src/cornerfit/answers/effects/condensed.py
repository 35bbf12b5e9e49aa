"""Rows condensed to a fine grid of their indices, for a change with many levels.

Where each level only shifts the indices, a row enters any average through those alone. The target is smooth in them,
so interpolation hands each row's weight and design to the nearest points of a grid. The grids of all frames add up,
and each level is then evaluated once, at the points.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cornerfit.answers.rows.row_space import Loads
from cornerfit.answers.rows.rows import Rest, Rows, Setting
from cornerfit.data.tables.frame import Column, Frame
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.outcomes import MAIN, part_of
from cornerfit.numerics import Array, Integers, Value, interpolation

_STEPS = {1: interpolation.FINE_STEP, 2: 0.07}  # by the grid's dimensions, in the distance within which a target bends
_BEND_OF_LOG_SCALE = 0.25
_MOST_NUMBERS = 2**22  # of one grid
_DOUBT = 1e-7  # of a quantity's size; the error itself is about a hundredth of this estimate


class TooCoarseError(Exception):
    """A quantity bends too sharply for the grid."""


class Shift(NamedTuple):
    """A change whose `levels` set the `moving` variables, and give so many `quantities`."""

    moving: Sequence[str]
    levels: int
    quantities: int
    ends: Callable[[Rows], Sequence[Mapping[str, Column]]]  # the columns as some of the levels set them


class Axes(NamedTuple):
    """What two grids must share to be added."""

    steps: tuple[tuple[str, float], ...]  # by index
    constants: tuple[tuple[str, float], ...]  # the other indices
    standing: bytes  # what the rows' relations say before a level is set


@dataclass(frozen=True)
class Cloud:
    """For each of the `points`, the `sums` have its weight, its doubt, and its totals of the designs' `columns`.

    The doubt is the weight less that under a rule of lower degree, and so gives that rule's error.
    """

    points: Integers
    sums: Array
    columns: Mapping[str, tuple[list[int], slice]]  # by design: their positions there, and in the sums
    example: Frame

    def __add__(self, other: Cloud) -> Cloud:
        points = np.union1d(self.points, other.points)
        sums = np.zeros((len(points), self.sums.shape[1]))
        for part in (self, other):
            sums[points.searchsorted(part.points)] += part.sums
        return replace(self, points=points, sums=sums)


class Condensed(Rows):
    """The points of a grid as rows, each with a `weight` and a design that stand for those of the rows near it."""

    def __init__(self, example: Rows, shift: Shift, axes: Axes, cloud: Cloud, settings: dict[str, Setting]) -> None:
        self.__dict__.update(example.__dict__)
        self._settings, (weights, self._doubts) = settings, cloud.sums.T[:2].copy()
        self.weight, designs = np.where(weights == 0, 1e-30 * weights.sum(), weights), {}
        for role, (positions, where) in cloud.columns.items():
            designs[role] = np.zeros((len(example.block.designs[role]), len(weights)))
            designs[role][positions] = cloud.sums.T[where] / self.weight
        constants = {role: column for role, column in example.block.columns.items() if not np.ndim(column)}
        self.block = Block(len(weights), INSIDE, designs, constants)
        places = zip(axes.steps, interpolation.coordinates(cloud.points, len(axes.steps)), strict=True)
        self._finite = dict(axes.constants) | {index: step * along for (index, step), along in places}
        self._rest, self._recorded = _of_first(example.without(shift.moving).loads), _of_first(self._recorded)
        self.status, self._known = self._status(self._rest), {}

    def without(self, variables: Sequence[str]) -> Rest:
        return Rest(self._finite, self._rest)

    def setting(self, label: str, changes: Callable[[], Mapping[str, Column]]) -> Setting:
        if label not in self._settings:
            self._settings[label] = super().setting(label, changes)
        return self._settings[label]

    def require_smooth(self, values: Value) -> None:
        if np.size(values) > 1 and not abs(self._doubts @ values) <= _DOUBT * abs(self.weight @ np.abs(values)):
            raise TooCoarseError


def _of_first(loads: Mapping[str, Loads]) -> dict[str, Loads]:
    return {role: Loads(own.value[:, :1], own.size[:, :1]) for role, own in loads.items()}


def _only_indices_vary(rows: Rows) -> bool:
    predictor, block = rows.predictor, rows.block
    varying = [
        r for r, column in block.columns.items() if np.ndim(column) and part_of(r) not in ("weight", MAIN.offset)
    ]
    irregular = predictor.noises or predictor.target.name == "quantile" or np.any(rows.without_amount)
    dense = all(isinstance(design, np.ndarray) for design in block.designs.values())
    return dense and not (varying or irregular) and rows.pinned and block.size > 1


def _bend(rows: Rows, index: str, values: Mapping[str, Value]) -> float:
    """The distance along an index within which a target bends. It is a power of 2, so that frames agree on it."""
    predictor, scale = rows.predictor, rows.predictor.target.outcome.role("scale")
    if index in ("select", "inside", scale):
        return _BEND_OF_LOG_SCALE if index == scale else 1.0
    bend = float(np.exp2(np.round(np.min(values.get(scale, 0.0)) / np.log(2) - 0.25)))
    exponential = predictor.target.levels or predictor.model.exponentiates  # bends within a unit, whatever the scale
    return min(bend, 1.0) if exponential else bend


def _pays(places: Sequence[Array], width: int, levels: int, all_rows: float) -> bool:
    """By timings, in nanoseconds for a row."""
    nearest, points = len(interpolation.NEAREST), interpolation.points_near(places)
    quicker = nearest ** len(places) * (15 + width) <= levels * (80 + width / 4)
    within = all(np.abs(along).max() < interpolation.FARTHEST for along in places)
    return bool(
        quicker and within and points * interpolation.LEAST_GAIN <= all_rows and points * width <= _MOST_NUMBERS
    )


def condense(
    rows: Rows, shift: Shift, weight: Array | None, recorded: Frame, all_rows: float
) -> tuple[Axes, Cloud] | None:
    """The grid, if one can stand for these rows. They are among about `all_rows` that go into the same averages."""
    if not _only_indices_vary(rows):
        return None
    designs = {role: rows.predictor.recipe.designs[role] for role in rows.block.designs}
    touched, rest = {role: design.touched(shift.moving) for role, design in designs.items()}, rows.without(shift.moving)
    standings = [
        space.shared(rest.loads[role], touched[role], rows.has_values_set)
        for role, space in rows.predictor.spaces.items()
    ]
    varying = {index: value for index, value in rest.values.items() if np.ptp(value)}
    if len(varying) not in _STEPS or None in standings:
        return None
    steps = {index: _STEPS[len(varying)] * _bend(rows, index, rest.values) for index in varying}
    places = [varying[index] / step for index, step in steps.items()]
    weight = np.ones(rows.block.size) if weight is None else weight
    kept, width = {}, 2
    for role, design in designs.items():
        if design not in kept:
            positions = sorted(set(range(design.width)) - set(touched[role]))
            kept[design], width = (role, positions, slice(width, width + len(positions))), width + len(positions)
    if not _pays(places, width, shift.levels, all_rows):
        return None
    for frame in (rows.frame.assign(end) for end in shift.ends(rows)):
        if any(np.size(c.value) > 1 for d, (role, *_) in kept.items() for c in d.columns(frame, touched[role])):
            return None
    stencils = interpolation.Stencils(places)
    columns = np.vstack(
        [weight, *(rows.block.designs[role][positions] * weight for role, positions, _ in kept.values())]
    )
    sums = stencils.shares().T @ columns.T
    sums = np.insert(sums, 1, sums[:, 0] - weight @ stencils.shares(trimmed=1), axis=1)
    constants = tuple((index, float(np.min(value))) for index, value in rest.values.items() if index not in varying)
    axes = Axes(tuple(steps.items()), constants, b"".join(filter(None, standings)))
    example = recorded.take(np.arange(2))  # in a frame of one row, a column would pass for a value that is set
    return axes, Cloud(stencils.points, sums, {role: kept[design][1:] for role, design in designs.items()}, example)
