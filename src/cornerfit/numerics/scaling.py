"""Symmetric matrices whose rows have different units. Each is scaled to a unit diagonal before it is solved."""

from __future__ import annotations

import numpy as np

from cornerfit.numerics import Array


def equilibrated(matrix: Array) -> tuple[Array, Array]:
    """The scaled matrix, and the unit of each row. A row with 0 on the diagonal is left as it is."""
    units = np.sqrt(np.abs(matrix.diagonal()))
    units[units == 0] = 1.0
    return matrix / np.outer(units, units), units


def spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, rising, and the eigenvectors of the scaled matrix, with the unit of each row."""
    scaled, units = equilibrated(matrix)
    values, vectors = np.linalg.eigh(scaled)
    return values, vectors, units


def invert(matrix: Array) -> Array:
    scaled, units = equilibrated(matrix)
    return np.linalg.inv(scaled) / np.outer(units, units)


def pseudo_invert(matrix: Array) -> Array:
    """As `invert`, passing over the directions in which the matrix is 0."""
    scaled, units = equilibrated(matrix)
    return np.linalg.pinv(scaled, rcond=1e-14, hermitian=True) / np.outer(units, units)


def pseudo_solve(matrix: Array, vector: Array) -> Array:
    """A solution of matrix · x = vector, also where the matrix is singular."""
    scaled, units = equilibrated(matrix)
    return np.linalg.lstsq(scaled, vector / units)[0] / units
