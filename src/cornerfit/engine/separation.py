"""Directions in which a likelihood rises for ever.

Some rows pin the index, as uncensored ones do. Others only want it to move one way. A direction that leaves the first
unmoved, and moves some of the second their way and none against it, is found by a small linear programme.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cornerfit.engine.basis import NOISE
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.numerics import Array

_MOVED = 1e-6  # above the solver's tolerance, for rows of unit length


def gains(data: Dataset, signed_rows: Callable[[Block], Array | None], null: Array) -> Array:
    """How each distinct one-sided row moves along each null direction. `signed_rows` is (columns × rows)."""

    def of_block(block: Block) -> Array:
        rows = signed_rows(block)
        if rows is None:
            return np.empty((0, len(null)))
        moved = null @ rows
        moved[np.abs(moved) <= NOISE * (np.abs(null) @ np.abs(rows))] = 0.0
        return np.unique(moved[:, moved.any(axis=0)].T, axis=0)

    return np.unique(np.concatenate(data.blocks.gather(of_block)), axis=0)


def _normalised(moves: Array) -> tuple[Array, Array]:
    units = np.abs(moves).max(axis=0, initial=0.0)
    units[units == 0] = 1.0
    scaled = moves / units
    return scaled / np.abs(scaled).max(axis=1, keepdims=True, initial=0.0), units


def _best(moves: Array, payoff: Array) -> Array:
    from scipy.optimize import linprog

    limits = {"A_ub": -moves, "b_ub": np.zeros(len(moves))} if len(moves) else {}
    solved = linprog(-payoff, bounds=(-1, 1), **limits)
    return np.asarray(solved.x if solved.success else np.zeros(len(payoff)), float)


def can_raise(moves: Array, coordinate: int) -> bool:
    """Whether some direction with a positive `coordinate` lowers no row."""
    payoff = np.eye(moves.shape[1])[coordinate]
    return bool(_best(_normalised(moves)[0], payoff)[coordinate] > _MOVED)


def separating(moves: Array) -> Array:
    """Directions that, taken in order, predict perfectly every row that can be so predicted."""
    scaled, units = _normalised(moves)
    found = []
    while len(scaled):
        direction = _best(scaled, scaled.sum(axis=0))
        separated = scaled @ direction > _MOVED
        if not separated.any():
            break
        found.append(direction / units)
        scaled = scaled[~separated]
    return np.reshape(found, (len(found), moves.shape[1]))
