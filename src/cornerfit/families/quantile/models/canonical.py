"""All rows of an equation in one form that does not depend on their order, units or origin, nor on repeats."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from cornerfit.engine import rank
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers, Mask

_CHUNK = 16_384
_SPREAD_ROWS = 5_000
_FINEST_SPREAD = 1e-4  # of y's own, so that tolerances built on the spread stay above rounding


@dataclass(frozen=True)
class Coordinates:
    """Centred and whitened columns, in which the index is `level` + θ'`matrix`'(x − `centre`) + offset."""

    centre: Array
    level: float
    constant: Array  # the coefficients that give 1 in every row; zeros if no column is constant
    matrix: Array

    def design(self, block: Block) -> Array:
        return np.dot(self.matrix.T, block.designs["location"] - self.centre[:, None])

    def jacobian(self) -> Array:
        return self.matrix - np.outer(self.constant, self.centre @ self.matrix)

    def coefficients(self, theta: Array) -> Array:
        return self.jacobian() @ theta + self.level * self.constant

    def theta(self, coefficients: Array) -> Array:
        centred = coefficients + self.constant * (self.centre @ coefficients - self.level)
        return linalg.solve_triangular(self.matrix, centred)


def outcomes(block: Block, level: float = 0.0) -> list[Array]:
    """y and the two limits in each row, less the offset and `level`. An absent limit is infinite."""
    shift = block.columns.get("location.offset", 0.0) + level
    roles = (("y", np.nan), ("left", -np.inf), ("right", np.inf))
    return [np.broadcast_to(block.columns.get(role, absent) - shift, block.size) for role, absent in roles]


def _lexical(lines: Iterable[Array], size: int) -> tuple[Integers, Mask]:
    """The rows' order by the first line, then the second, and so on; and which sorted rows differ from the last."""
    order, differs = np.arange(size), np.arange(size) == 0
    for line in lines:
        tied = np.flatnonzero(~(differs & np.append(differs[1:], True)))
        if not len(tied):
            break
        values = line[order[tied]]
        if (values != values[0]).any():
            within = np.lexsort((values, differs.cumsum()[tied])) if differs[1:].any() else values.argsort()
            order[tied], values = order[tied][within], values[within]
            differs[tied[1:]] |= values[1:] != values[:-1]
    return order, differs


def _middle(values: Array) -> float:
    """A median that is one of the values, so that subtracting it is exact near them."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


@dataclass(frozen=True)
class Canonical:
    """The distinct rows in lexical order, each with the weight of its copies. `spread` is the errors' rough scale."""

    coordinates: Coordinates
    design: Array
    y: Array
    left: Array
    right: Array
    weight: Array
    spread: float

    @staticmethod
    def of(data: Dataset) -> Canonical:
        held, width = data.blocks.gather(lambda block: block), data.widths["location"]

        def column(position: int) -> Array:
            return np.concatenate([block.designs["location"][position] for block in held])

        ends = [np.concatenate(parts) for parts in zip(*map(outcomes, held), strict=True)]
        order, differs = _lexical((column(i) if i < width else ends[i - width] for i in range(width + 3)), len(ends[0]))
        weight = np.concatenate([block.weighted(np.ones(block.size)) for block in held])
        rows, weight = order[differs], np.add.reduceat(weight[order], np.flatnonzero(differs))
        design = np.empty((width, len(rows)))
        for position, line in enumerate(design):
            column(position).take(rows, out=line, mode="clip")
        y, left, right = (end[rows] for end in ends)
        exact = np.flatnonzero((y > left) & (y < right))
        if not len(exact):
            raise CornerfitError("All of these rows are censored.")
        coordinates = _whiten(data, design, _middle(y[exact]))
        y, left, right = (end - coordinates.level for end in (y, left, right))
        return Canonical(coordinates, design, y, left, right, weight, _spread(design, y, exact))


def _spread(design: Array, y: Array, exact: Integers) -> float:
    """The typical deviation of an uncensored y from its median, or from least squares if that is smaller."""
    middle = _middle(y[exact])
    away = np.abs((y[exact] if (y[exact] != middle).any() else y) - middle)
    spread = _middle(away[away > 0]) if away.any() else abs(middle) or 1.0
    rows = exact[:: len(exact) // _SPREAD_ROWS + 1]
    residuals = y[rows] - np.linalg.lstsq(design[:, rows].T, y[rows], rcond=1e-8)[0] @ design[:, rows]
    return float(np.clip(_middle(np.abs(residuals)), _FINEST_SPREAD * spread, spread))


def _whiten(data: Dataset, design: Array, level: float) -> Coordinates:
    """Give `design` orthogonal columns of mean square 1, in place."""
    width, size = design.shape
    constant, centre = np.zeros(width), np.zeros(width)
    fixed = np.flatnonzero((design.min(axis=1) == design.max(axis=1)) & (design[:, 0] != 0))
    if len(fixed):
        constant[fixed[0]] = 1 / design[fixed[0], 0]
        centre = design[:, size // 2] * (constant == 0)
        design -= centre[:, None]
    factor = rank.factor(data.holding([Block(size, INSIDE, {"location": design}, {})]), "location")
    if not factor.full:
        raise CornerfitError("The regressors are collinear in these rows.")
    matrix = linalg.solve_triangular(factor.triangle, np.eye(width), check_finite=False) * np.sqrt(size)
    for start in range(0, size, _CHUNK):
        design[:, start : start + _CHUNK] = np.dot(matrix.T, design[:, start : start + _CHUNK])
    return Coordinates(centre, level if len(fixed) else 0.0, constant, matrix)
