"""Rows condensed to a fine grid of their index, for a change with many levels.

Where each level only shifts one index, a row enters any average through that index alone. The target is smooth in it,
so interpolation hands each row's weight and design to the nearest points of the grid, once for all the levels.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy

from cornerfit.answers.rows.rows import Rest, Rows, Setting
from cornerfit.data.tables.frame import Column
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.outcomes import MAIN, part_of
from cornerfit.numerics import Array, Value

_STEP = 0.01  # of the grid, in the error's scale. The interpolation's error, about step⁶/200, is then that of rounding
_POINTS = np.arange(-2, 4)  # of the grid, around each row
_LEAST_GAIN = 4  # rows for each point of the grid, from which condensing pays
_FARTHEST = 1e6  # steps across all the rows


class Condensed(Rows):
    """The points of the grid as rows, each with a `weight` and a design that stand for those of the rows near it."""

    def __init__(
        self, rows: Rows, rest: Array, step: float, untouched: Sequence[int], settings: dict[str, Setting]
    ) -> None:
        self.__dict__.update(rows.__dict__)
        self._settings = settings
        place = (rest - rest.min()) / step
        below = place.astype(np.intp)
        points = below[:, None] + np.arange(len(_POINTS))
        used = np.bincount(points.ravel()) > 0
        self.shares = scipy.sparse.csr_array(
            (
                _lagrange(place - below).ravel(),
                (np.cumsum(used) - 1)[points].ravel(),
                np.arange(len(rest) + 1) * len(_POINTS),
            )
        )
        name, design = rows.predictor.recipe.weights, rows.block.designs[self.location]
        weight = rows.frame.numbers(name) if name else np.ones(len(rest))
        weights = weight @ self.shares
        self.weight = np.where(weights == 0, 1e-30 * weight.sum(), weights)
        means = np.zeros((len(design), len(weights)))
        means[untouched] = (design[untouched] * weight) @ self.shares / self.weight
        constants = {role: column for role, column in rows.block.columns.items() if not np.ndim(column)}
        self.block = Block(len(weights), INSIDE, {self.location: means}, constants)
        self._finite = rows._finite | {self.location: rest.min() + step * (np.flatnonzero(used) + _POINTS[0])}
        self._sources, self._targets = dict(rows._sources), {}

    def without(self, variables: Sequence[str]) -> Rest:
        return Rest(self._finite, {})

    def setting(self, label: str, changes: Callable[[], Mapping[str, Column]]) -> Setting:
        if label not in self._settings:
            self._settings[label] = super().setting(label, changes)
        return self._settings[label]

    def in_rows(self, values: Value) -> Array:
        """Values at the points, as those of the rows."""
        return np.asarray(self.shares @ np.broadcast_to(values, self.block.size))


def _lagrange(place: Array) -> Array:
    """Each point's share in the polynomial through all of them, as (rows × points)."""
    coefficients = np.linalg.inv(np.vander(_POINTS.astype(float), increasing=True))
    return np.asarray(np.dot(np.vander(place, len(_POINTS), increasing=True), coefficients))


def _has_one_smooth_index(rows: Rows) -> bool:
    predictor, columns = rows.predictor, rows.block.columns
    varying = [role for role in columns if np.ndim(columns[role]) and part_of(role) not in ("weight", MAIN.offset)]
    irregular = predictor.spaces or predictor.separations or predictor.noises or predictor.target.name == "quantile"
    return not (varying or irregular) and list(rows.block.designs) == [rows.location] and rows.pinned


def condensed(
    rows: Rows, moving: Sequence[str], ends: Sequence[Mapping[str, Column]], settings: dict[str, Setting]
) -> Condensed | None:
    """The grid, if one can stand for these rows. `ends` are the columns as some of the levels set them.

    `settings` keeps each level's columns, which are constants, for the next rows.
    """
    if not _has_one_smooth_index(rows):
        return None
    design, predictor = rows.predictor.recipe.designs[rows.location], rows.predictor
    touched = design.touched(moving)
    if any(np.size(c.value) > 1 for end in ends for c in design.columns(rows.frame.assign(end), touched)):
        return None
    values = rows.without(moving).values
    rest = values[rows.location]
    scale = float(np.exp(values.get(predictor.target.outcome.role("scale"), 0.0)))
    if (
        predictor.target.levels or predictor.model.exponentiates
    ):  # an exponential bends within a unit, whatever the scale
        scale = min(scale, 1.0)
    step = _STEP * scale
    if not np.ptp(rest) < _FARTHEST * step or min(np.ptp(rest), 8 * np.std(rest)) / step * _LEAST_GAIN > len(rest):
        return None
    if rows.has_values_set:  # at= may have set what they depend on
        settings = {}
    return Condensed(rows, rest, step, sorted(set(range(design.width)) - set(touched)), settings)
