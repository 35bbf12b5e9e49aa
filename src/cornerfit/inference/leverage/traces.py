"""Σ tr (P_g·P_h')² over all pairs of matrices, which a joint test's degrees of freedom need."""

from __future__ import annotations

import itertools

import numpy as np

from cornerfit.inference.leverage.spectra import by_size
from cornerfit.numerics import Array, Integers

_MOST_FACTORS = 1_500  # their products take memory by the square
_SMALL_PRODUCTS = 1_000  # operations in large products that take as long as one entry of many small ones


def of_matrices(matrices: Array) -> float:
    """The sum is the same whichever of the three axes numbers the matrices, so the shortest is left to the result."""
    by_row = matrices.swapaxes(0, 1)
    by_row = np.ascontiguousarray(by_row if len(matrices) < matrices.shape[2] else by_row.swapaxes(1, 2))
    return sum(_with(by_row[at : at + 1], one) + 2 * _with(by_row[:at], one) for at, one in enumerate(by_row))


def _with(matrices: Array, other: Array) -> float:
    products = matrices @ other.T
    return float(np.einsum("sij,sji->", products, products))


def cheaper_by_factors(matrices: Array, factors: int) -> bool:
    count, rows, columns = matrices.shape
    dense = rows**2 * count * columns * min(count, columns)
    return factors <= _MOST_FACTORS and _SMALL_PRODUCTS * factors**2 < dense


def of_low_rank(matrices: Array, owners: Integers, left: Array, right: Array, shares: Array, common: Array) -> float:
    """As `of_matrices`, where P_g = share_g·common + U_g, and U_g is Σ left·right' over the factors that g owns."""
    lefts, rights, total = left @ left.T, right @ right.T, 0.0
    for (_, own), (_, other) in itertools.product(list(by_size(owners)), repeat=2):
        at = own[:, None, :, None], other[None, :, None, :]
        products = rights[at] @ lefts[at].swapaxes(2, 3)
        total += float(np.einsum("ghij,ghji->", products, products))
    if not (size := np.linalg.norm(shares)):
        return total
    # Σ P⊗P = Σ U⊗U + M⊗M − N⊗N, for N the U's weighted sum and M = N + size·common.
    low_rank = matrices - shares[:, None, None] * common
    mean = np.tensordot(shares / size, low_rank, 1)
    return total + sum(_with(some, mean + size * common) - _with(some, mean) for some in (matrices, low_rank))
