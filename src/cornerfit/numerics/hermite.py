"""Hermite residuals of a censored normal, and their covariances given x.

The first two are the Tobit's scores by location and log scale; the third and fourth measure skewness and kurtosis
(Bera, Jarque and Lee 1984).
"""

from __future__ import annotations

import math

import numpy as np

from cornerfit.numerics import Value, normal

_NO_MASS = 38.0  # the density underflows here, so a farther limit is no limit


def _polynomials(z: Value, order: int) -> list[Value]:
    values = [1.0, z]
    for k in range(1, order):
        values.append(z * values[k] - k * values[k - 1])
    return values


def residuals(z: Value, side: int, order: int) -> list[Value]:
    """E[He_k(ε) | what was seen] for k = 1..order. `side` is −1 if ε ≤ z, +1 if ε ≥ z, and 0 if ε = z."""
    polynomials = _polynomials(z, order)
    if side == 0:
        return polynomials[1:]
    mills = side * normal.lower_tail(-side * z)[1]
    return [mills * polynomial for polynomial in polynomials[:order]]


def covariances(low: Value | None, high: Value | None, order: int) -> dict[tuple[int, int], Value]:
    """E[h_j·h_k] for 1 ≤ j ≤ k ≤ order, when ε is seen only between the standardised limits."""
    pairs = [(j, k) for j in range(1, order + 1) for k in range(j, order + 1)]
    total: dict[tuple[int, int], Value] = {(j, k): math.factorial(j) * float(j == k) for j, k in pairs}
    for sign, limit in ((1, low), (-1, high)):
        if limit is None:
            continue
        z = np.clip(sign * limit, -_NO_MASS, _NO_MASS)
        log_cdf, mills, _ = normal.lower_tail(z)
        density, polynomials = normal.density(z), _polynomials(z, order)
        # ∫ He_j He_k φ over the tail, by parts: each step lowers both degrees by one.
        tail = {(0, 0): np.exp(log_cdf)} | {(0, k): -polynomials[k - 1] * density for k in range(1, order)}
        for j, k in pairs:
            edge = polynomials[k - 1] * density
            tail[j, k] = j * tail[j - 1, k - 1] - polynomials[j] * edge
            total[j, k] = total[j, k] + sign ** (j + k) * (polynomials[j - 1] * edge * mills - tail[j, k])
    return total
