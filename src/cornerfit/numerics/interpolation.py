"""Polynomial interpolation on the lattice of whole numbers, in one or two dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from cornerfit.numerics import Array, Integers
from cornerfit.numerics.codes import positions_in
from cornerfit.numerics.jet import Jet

NEAREST = np.arange(-3, 5)  # points along each axis, from the one below a place
FARTHEST = 2**29  # from the origin, so that a point's coordinates fit in one number
FINE_STEP = 0.02  # in the distance within which a function bends; the error is then that of rounding
LEAST_GAIN = 4  # rows for each point, from which interpolation pays
_SPAN = 8  # standard deviations that have rows
_RADIX = 4 * FARTHEST


@cache
def _lagrange(trimmed: int) -> Array:
    """The polynomials that give each point's share, as (powers × nearest), with zeros for so many at each end."""
    used, polynomials = slice(trimmed, len(NEAREST) - trimmed), np.zeros((len(NEAREST), len(NEAREST)))
    inverse = np.linalg.inv(np.vander(NEAREST[used].astype(float), increasing=True))
    polynomials[: len(inverse), used] = inverse
    return polynomials


def _powers(fractions: Array) -> Array:
    powers = np.ones((len(NEAREST), len(fractions)))
    for lower, higher in pairwise(powers):
        np.multiply(lower, fractions, out=higher)
    return powers.T


def _by_place(values: Array, positions: Integers, width: int) -> Any:
    starts = np.arange(len(positions) + 1, dtype=np.int32) * positions.shape[1]
    return scipy.sparse.csr_array((values.ravel(), positions.ravel(), starts), (len(positions), width))


def _code(coordinates: Sequence[Any]) -> Integers:
    return np.asarray(reduce(lambda code, along: code * _RADIX + along, coordinates))


def points_near(places: Sequence[Array]) -> float:
    """About how many points the places need. An outlier needs only its own."""
    return float(np.prod([len(NEAREST) + min(np.ptp(along), _SPAN * np.std(along)) for along in places]))


def coordinates(points: Integers, dimensions: int) -> list[Integers]:
    return [points // _RADIX**later % _RADIX - _RADIX // 2 for later in reversed(range(dimensions))]


class Stencils:
    """The sorted codes of the `points` near some places, which have an array for each axis."""

    def __init__(self, places: Sequence[Array]) -> None:
        below = [np.floor(along) for along in places]
        codes = _code([along.astype(np.int64) + _RADIX // 2 for along in below])
        self._own = positions_in(cells := np.unique(codes), codes)
        around = cells[:, None] + _code(np.ix_(*[NEAREST.astype(np.int64)] * len(places))).ravel()
        self.points, positions = np.unique(around.ravel(), return_inverse=True)
        self._around = positions.astype(np.int32).reshape(around.shape)
        self._powers = [_powers(along - start) for along, start in zip(places, below, strict=True)]

    def shares(self, trimmed: int = 0) -> Any:
        """Each point's share in each place, as (places × points). A `trimmed` rule has two degrees fewer for each."""
        values = reduce(partial(np.einsum, "ij,ik->ijk"), (np.dot(own, _lagrange(trimmed)) for own in self._powers))
        return _by_place(values, self._around.take(self._own, axis=0), len(self.points))

    def at_places(self, table: Array) -> Array:
        """The columns of a (points × columns) table along one axis. A level stretch stays level to the last digit."""
        near, below = table[self._around], table[self._around[:, -NEAREST[0]]]
        polynomials = _lagrange(0) @ (near - below[:, None])
        polynomials[:, 0] = below
        positions = np.arange(self._around.size, dtype=np.int32).reshape(self._around.shape).take(self._own, axis=0)
        return np.asarray(_by_place(self._powers[0], positions, self._around.size) @ np.concatenate(polynomials))


def tabulated(function: Callable[[Jet], Jet], x: Jet, bend: float) -> Jet:
    """A dear function of many rows, from its values at far fewer points.

    It must take nothing else that varies by row, and be as smooth as the normal law's with the scale `bend`.
    """
    step, derivatives = FINE_STEP * bend, [*x.first.values(), *(x.second or {}).values()]
    places = np.asarray(x.value) / step
    few = places.size and np.abs(places).max() < FARTHEST and LEAST_GAIN * points_near([places]) <= places.size
    if not few or any(map(np.ndim, derivatives)):
        return function(x)
    stencils = Stencils([places])
    found = function(Jet(coordinates(stencils.points, 1)[0] * step, x.first, x.second))
    table = np.broadcast_arrays(stencils.points, found.value, *found.first.values(), *(found.second or {}).values())
    lines = iter(np.ascontiguousarray(stencils.at_places(np.transpose(table[1:])).T))
    value, first = next(lines), {key: next(lines) for key in found.first}
    return Jet(value, first, found.second and {key: next(lines) for key in found.second})
