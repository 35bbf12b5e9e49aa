"""Which changes have an estimate, once collinear and separating columns are left out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cornerfit.data.design import Design
from cornerfit.data.frame import Frame
from cornerfit.data.variables import Catalogue
from cornerfit.engine import rank
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.numerics import Array
from cornerfit.results.quantities import Change, constant
from cornerfit.results.rows import Predictor

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit


def estimable(
    predictor: Predictor, left_out: Mapping[str, set[int]], catalogue: Catalogue, change: Change, probe: Frame | None
) -> Change:
    """`change` without the levels that are predicted perfectly, or that differ only in columns left out."""
    designs = {role: predictor.recipe.designs[role] for role in predictor.designs}
    designs = {role: design for role, design in designs.items() if design.dense_width}
    moving = catalogue.moving_with(change.variable)
    touched = {role: set(columns) for role, design in designs.items() if (columns := design.touched(moving))}
    if not touched or any(columns <= left_out.get(role, set()) for role, columns in touched.items()):
        return change._replace(labels=())
    if probe is None or len(change.values) < 3:
        return change
    matrices = {}
    for value in change.values:
        setting = {change.variable: constant(change.variable, value, catalogue.variables[change.variable])}
        at_value = {role: design.matrix(probe.assign(setting)) for role, design in designs.items()}
        if not any(s.sides(at_value[role]).all() for role, s in predictor.separations.items() if role in designs):
            matrices[value] = at_value
    base, *others = matrices or [None]

    def differs(value: Any) -> bool:
        moved = {role: np.flatnonzero((matrices[value][role] != matrices[base][role]).any(axis=1)) for role in designs}
        return any(set(columns.tolist()) - left_out.get(role, set()) for role, columns in moved.items())

    others = [value for value in others if differs(value)]
    return Change(change.variable, tuple(f"{change.variable}[{value}]" for value in others), (base, *others))


def collinearity(fit: Fit) -> dict[str, Array]:
    """For each design that lost a column, the combinations of its columns that are zero in every row."""

    def null_of(design: Design) -> Array:
        def block(frame: Frame) -> Block:
            frame = frame.where(frame.complete(design.variables))
            return Block(frame.size, INSIDE, {"all": design.matrix(frame)}, {})

        frames = fit.rows_needed().sample.frames(design.variables)
        return rank.factor(Dataset(frames.map(block), {"all": design.width}), "all").null

    designs = {role: fit.recipe.designs[role] for role in fit.left_out_columns}
    return {role: null_of(design) for role, design in designs.items() if design.variables}


def confounded(fit: Fit, predictor: Predictor, catalogue: Catalogue, name: str, probe: Frame) -> bool:
    """Whether a variable enters a collinear column that others can stand in for only while it does not move.

    A spline's last column is no loss, since the rest stand in for it at any value; the main effect of an absorbed
    variable is, and the slope of its interaction alone would mean nothing.
    """
    shuffled = probe.take(np.random.default_rng(0).permutation(probe.size)).columns[name]
    moved = probe.assign(catalogue.follow(probe, {name: shuffled}))
    for role in predictor.designs:
        design, separation = fit.recipe.designs[role], fit.separations.get(role)
        lost = set(design.touched(catalogue.moving_with(name))) & fit.left_out_columns.get(role, set())
        for column in lost - set(separation.columns if separation else ()):
            null = fit.remembered("collinearity", collinearity)[role]
            own = [row for row in null if np.flatnonzero(row)[-1] == column]
            columns = design.matrix(moved)
            if not own or np.any(np.abs(own[0] @ columns) > 1e-7 * (np.abs(own[0]) @ np.abs(columns))):
                return True
    return False
