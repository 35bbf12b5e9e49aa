"""All rows of an equation in one form that does not depend on their order, units or origin, nor on repeats."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from cornerfit.engine import rank
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.errors import CornerfitError
from cornerfit.families.quantile.models.designs import Design, Held, InBlocks
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.codes import lexical_order

_PIECE, _PIECES = 2**16, 32  # the numbers in a piece of the design, which fit in the cache; and the pieces of one task
_HELD = 5e7  # rows × columns² up to which the design is copied
_FEWEST_ROWS = 2_048  # of a piece
_SPREAD_ROWS = 5_000
_FINEST_SPREAD = 1e-4  # of y's own, so that tolerances built on the spread stay above rounding


@dataclass(frozen=True)
class Coordinates:
    """Centred and whitened columns, in which the index is `level` + θ'`matrix`'(x − `centre`) + offset."""

    centre: Array
    level: float
    constant: Array  # the coefficients that give 1 in every row; zeros if no column is constant
    matrix: Array

    def centred(self, block: Block) -> Array:
        return block.designs["location"] - self.centre[:, None]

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


def _middle(values: Array) -> float:
    """A median that is one of the values, so that subtracting it is exact near them."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


@dataclass(frozen=True)
class Canonical:
    """The distinct rows in lexical order, each with the weight of its copies. `spread` is the errors' rough scale."""

    coordinates: Coordinates
    design: Design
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
        order, differs = lexical_order(
            (column(i) if i < width else ends[i - width] for i in range(width + 3)), len(ends[0])
        )
        places, weight = order[differs], np.concatenate([block.weighted(np.ones(block.size)) for block in held])
        if (weight == 1).all() and differs.all():
            weight = np.broadcast_to(1.0, len(places))
        else:
            weight = np.add.reduceat(weight[order], np.flatnonzero(differs))
        y = ends[0][places]
        exact = np.flatnonzero(((ends[0] > ends[1]) & (ends[0] < ends[2]))[places])
        if not len(exact):
            raise CornerfitError("All of these rows are censored.")
        coordinates, design = _whitened(data, held, places, _middle(y[exact]))
        y -= coordinates.level
        left, right = (_limit(end, places, coordinates.level) for end in ends[1:])
        return Canonical(coordinates, design, y, left, right, weight, _spread(design, y, exact))


def _limit(values: Array, places: Integers, level: float) -> Array:
    """One that all rows share takes no memory."""
    return np.broadcast_to((values[0] if (values == values[0]).all() else values[places]) - level, len(places))


def _spread(design: Design, y: Array, exact: Integers) -> float:
    """The typical deviation of an uncensored y from its median, or from least squares if that is smaller."""
    middle = _middle(y[exact])
    away = np.abs((y[exact] if (y[exact] != middle).any() else y) - middle)
    spread = _middle(away[away > 0]) if away.any() else abs(middle) or 1.0
    rows = exact[:: len(exact) // _SPREAD_ROWS + 1]
    some = design.take(rows)
    residuals = y[rows] - np.linalg.lstsq(some.T, y[rows], rcond=1e-8)[0] @ some
    return float(np.clip(_middle(np.abs(residuals)), _FINEST_SPREAD * spread, spread))


def _pieces(held: list[Block], width: int) -> LocalParts[Block]:
    """Views of the design, each with the place of its first row."""
    pieces, first = [], 0
    for block in held:
        for piece in block.slices(max(_PIECE // width, _FEWEST_ROWS)):
            pieces.append(piece._replace(columns={"first": first}))
            first += piece.size
    return LocalParts([pieces[start : start + _PIECES] for start in range(0, len(pieces), _PIECES)])


def _whitened(data: Dataset, held: list[Block], places: Integers, level: float) -> tuple[Coordinates, Design]:
    """Coordinates in which the rows at these places have orthogonal columns of mean square 1."""
    width, size = data.widths["location"], sum(block.size for block in held)
    pieces, constant = _pieces(held, width), np.zeros(width)
    plain = InBlocks(pieces, size, places, np.zeros(width), np.eye(width))
    middle = plain.take(np.array([len(places) // 2]))[:, 0]
    fixed = (i for i in np.flatnonzero(middle) if all((x.designs["location"][i] == middle[i]).all() for x in held))
    if (column := next(fixed, None)) is not None:
        constant[column] = 1 / middle[column]
    centre = middle * (constant == 0) * constant.any()
    distinct = np.zeros(size, bool)
    distinct[places] = True

    def centred(piece: Block) -> Block:
        design = piece.designs["location"] - centre[:, None]
        if len(places) < size:
            design = design.compress(distinct[int(piece.columns["first"]) :][: piece.size], axis=1)
        return Block(design.shape[1], piece.kind, {"location": design}, {})

    factor = rank.factor(Dataset(pieces.map(centred), {"location": width}), "location")
    if not factor.full:
        raise CornerfitError("The regressors are collinear in these rows.")
    matrix = linalg.solve_triangular(factor.triangle, np.eye(width), check_finite=False) * np.sqrt(len(places))
    design = InBlocks(pieces, size, places, centre, matrix)
    coordinates = Coordinates(centre, level if constant.any() else 0.0, constant, matrix)
    return coordinates, Held(design.whole()) if len(places) * width**2 <= _HELD else design
