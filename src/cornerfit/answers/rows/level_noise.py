"""Targets at estimated levels. A curved target is biased by the levels' errors even when the levels are not."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula.short_groups import Cells
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.absorb.dummies import Dummies
from cornerfit.engine.blocks import Block
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.levels.correction import NEGLIGIBLE
from cornerfit.estimation.models.model import PROBABILITIES, Target
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet

Index = Mapping[str, Jet]
Function = Callable[[Index], Jet]
_FARTHEST = 2.0  # the most that a row's index is moved, in standard errors of its levels
_NUDGE = 0.05  # and the most of its second move


class LevelNoise(NamedTuple):
    """The variance of each level of one factor. `cells` are those of a term that is typed in the design."""

    equation: str
    design: str
    cells: Cells | None
    variances: Array


def of_fit(fit: FittedState) -> tuple[LevelNoise, ...]:
    def noise(index: str, design: str, term: int | None, variances: Any) -> LevelNoise:
        cells = None if term is None else Cells.of(fit.recipe.designs[design], term)
        return LevelNoise(index, design, cells, np.array(variances, float))

    return tuple(noise(**entry) for entry in fit.record.correction.get("levels", ()))


def open_share(fit: FittedState, target: Target) -> float:
    """The relative error that an average effect has beyond its sampling error, since short groups leave it open."""
    correction = fit.record.correction
    binary = correction.get("open", {}).keys()
    through_binary = not target.about_latent and binary & set(fit.model.needs(target) or binary)
    share = float(correction.get("doubt", 0.0)) if target.name in PROBABILITIES or through_binary else 0.0
    return share if share >= NEGLIGIBLE else 0.0


def row_variances(noises: Sequence[LevelNoise], frame: Frame, block: Block) -> dict[str, Array]:
    """By index. A row that stands at the levels' shares averages their errors away."""
    variances: dict[str, Array] = {}
    for index, design, cells, by_level in noises:
        if design not in block.designs or (cells and any(f.expression.text in frame.averaged for f in cells.factors)):
            continue
        if isinstance(codes := cells.matrix(frame) if cells else block.designs[design], Dummies):
            variances[index] = variances.get(index, 0.0) + by_level @ codes
    return variances


def unbiased(function: Function, name: str, spread: Jet | Value, growth: float) -> Function:
    """A function whose mean, when normal noise of this spread is added to one index, is `function` without it.

    Five points undo the noise's second and fourth moments. They are exact too for exp(growth·index). A single row's
    value can lie outside the target's range, so this is for averages.
    """
    size = np.maximum(growth * Jet.of(spread).value, 1e-2)
    rise = 2 * np.sinh(size / 2) ** 2  # cosh − 1, whose last digits the next line needs
    far = (np.expm1(-size * size / 2) + rise) / (4 * rise * rise)
    near = -0.5 - 4 * far

    def corrected(index: Index) -> Jet:
        def both(steps: float) -> Jet:
            up, down = (function({**index, name: index[name] + spread * move}) for move in (steps, -steps))
            return up + down - centre * 2.0

        centre = function(index)
        return centre + both(1.0) * near + both(2.0) * far

    return corrected


def recentred(function: Function, index: Index, variances: Mapping[str, Array], unbiased: Value) -> Index:
    """The indices, moved so that a single row's value loses its bias but keeps its range and its order.

    They first move by what undoes the bias to first order, and then a little towards the `unbiased` value. In long
    groups they reach it, so that predictions average to the mean.
    """
    values = {name: jet.value for name, jet in index.items()}

    def at(order: int) -> Jet:
        return function({name: Jet.variable(name, v, order * (name in variances)) for name, v in values.items()})

    def move(name: str, shift: Value) -> None:
        values[name] = values[name] + np.where(np.isfinite(shift), shift, 0.0)

    with np.errstate(all="ignore"):
        curve = at(2)
        for name in (names := sorted(variances.keys() & curve.first.keys())):
            slope = curve.derivative(name)
            bend = np.divide(slope.first.get(name, 0.0), slope.value) * variances[name] / 2
            move(name, -bend / (1 + bend * bend / (variances[name] * (2 * _FARTHEST) ** 2)))
        line = at(1)
        spread = np.sqrt(sum(line.first[name] ** 2 * variances[name] for name in names))
        gap = np.clip((unbiased - line.value) / spread, -_NUDGE, _NUDGE)
        for name in names:
            move(name, gap * line.first[name] * variances[name] / spread)
    return {name: jet + (values[name] - jet.value) if name in names else jet for name, jet in index.items()}
