"""Polynomial interpolation on the lattice of whole numbers, in one or two dimensions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cornerfit.numerics import Array, Integers

NEAREST = np.arange(-3, 5)  # points along each axis, from the one below a place
FARTHEST = 2**29  # from the origin, so that a point's coordinates fit in one number
_RADIX = 4 * FARTHEST


class Shares(NamedTuple):
    """The sorted codes of the `points` near some places, and their `shares` in each, as (places × points).

    `doubts` are the shares less those of a rule of two degrees lower, and so estimate that rule's error.
    """

    points: Integers
    shares: Any
    doubts: Any


def _lagrange(fractions: Array, trimmed: int) -> Array:
    """As (places × nearest), with zeros for so many points at each end."""
    used = slice(trimmed, len(NEAREST) - trimmed)
    coefficients = np.zeros((len(NEAREST[used]), len(NEAREST)))
    coefficients[:, used] = np.linalg.inv(np.vander(NEAREST[used].astype(float)))
    return np.asarray(np.dot(np.vander(fractions, len(coefficients)), coefficients))


def _code(coordinates: Sequence[Any]) -> Integers:
    return np.asarray(functools.reduce(lambda code, along: code * _RADIX + along, coordinates))


def coordinates(points: Integers, dimensions: int) -> list[Integers]:
    return [points // _RADIX**later % _RADIX - _RADIX // 2 for later in reversed(range(dimensions))]


def shares(places: Sequence[Array]) -> Shares:
    """`places` has an array for each axis."""
    below, size = [np.floor(along) for along in places], len(places[0])
    cells, own = np.unique(_code([along.astype(np.int64) + _RADIX // 2 for along in below]), return_inverse=True)
    around = cells[:, None] + _code(np.ix_(*[NEAREST.astype(np.int64)] * len(places))).ravel()
    points, positions = np.unique(around.ravel(), return_inverse=True)
    structure = positions.astype(np.int32).reshape(around.shape)[own].ravel(), np.arange(size + 1) * around.shape[1]

    def rule(trimmed: int) -> Array:
        axes = (_lagrange(along - start, trimmed) for along, start in zip(places, below, strict=True))
        return functools.reduce(lambda a, b: np.einsum("ij,ik->ijk", a, b), axes).ravel()

    fine = rule(0)
    return Shares(
        points, *(scipy.sparse.csr_array((x, *structure), (size, len(points))) for x in (fine, fine - rule(1)))
    )
