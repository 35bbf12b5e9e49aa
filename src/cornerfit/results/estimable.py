"""Which changes have an estimate, once collinear and separating columns are left out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cornerfit.data.frame import Frame
from cornerfit.data.variables import Catalogue
from cornerfit.results.quantities import Change, constant
from cornerfit.results.rows import Predictor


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
