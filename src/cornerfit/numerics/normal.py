"""The standard normal's lower tail, accurate at any distance."""

from __future__ import annotations

import numpy as np
from scipy import special

from cornerfit.numerics import Array, Value

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_FAR = -8.0  # z + λ(z) loses z⁴ ulps to cancellation: still 1e-12 here
_FRACTION_TERMS = 18


def density(z: Value) -> Value:
    return np.exp(-0.5 * z * z - LOG_ROOT_2PI)


def _far_excess(distance: Array) -> Array:
    """λ(−t) − t by Laplace's continued fraction."""
    rest = np.zeros_like(distance)
    for term in range(_FRACTION_TERMS, 0, -1):
        rest = term / (distance + rest)
    return rest


def lower_tail(z: Value) -> tuple[Value, Value, Value]:
    """log Φ(z), the inverse Mills ratio λ = φ/Φ, and the mean excess z + λ."""
    probability = special.ndtr(z)
    log_cdf, mills = np.log(probability), density(z) / probability
    excess = z + mills
    far = np.less(z, _FAR)
    if far.any():
        log_cdf, mills, excess = np.asarray(log_cdf), np.asarray(mills), np.asarray(excess)
        distance = -np.asarray(z)[far]
        excess[far] = _far_excess(distance)
        mills[far] = distance + excess[far]
        log_cdf[far] = -0.5 * distance**2 - LOG_ROOT_2PI - np.log(mills[far])
    return log_cdf, mills, excess
