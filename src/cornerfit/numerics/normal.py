"""The standard normal's lower tail, accurate at any distance."""

from __future__ import annotations

import functools

import numpy as np
from scipy import special

from cornerfit.numerics import Array, Value

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_FAR = -8.0  # z + λ(z) loses z⁴ ulps to cancellation: still 1e-12 here
_FRACTION_TERMS = 18
_STEPS = 4096  # of the table of Φ, in a unit of z
_REACH = 8.5  # of that table; above it Φ is 1
_LONG = 12_000  # values from which the table is faster than the library, also on several threads


def density(z: Value) -> Value:
    return np.exp(-0.5 * z * z - LOG_ROOT_2PI)


def _far_excess(distance: Array) -> Array:
    """λ(−t) − t by Laplace's continued fraction."""
    rest = np.zeros_like(distance)
    for term in range(_FRACTION_TERMS, 0, -1):
        rest = term / (distance + rest)
    return rest


@functools.cache
def _table() -> Array:
    return special.ndtr(np.arange(-_REACH * _STEPS, _REACH * _STEPS + 1) / _STEPS)


def _cdf(z: Value, height: Value) -> Value:
    """Φ(z) for z above `_FAR`, given φ(z). The library branches at each value, so a long array takes the library's Φ at
    the nearest step of a table, and the rest by Taylor's series, to 2e-14 of itself."""
    if np.size(z) < _LONG:
        return special.ndtr(z)
    z = np.clip(z, -_REACH, _REACH)
    rest = z * _STEPS
    np.rint(rest, out=rest)
    nearest = _table().take((rest + _REACH * _STEPS).astype(np.intp), mode="clip")
    rest *= -1 / _STEPS
    rest += z
    tilt = np.multiply(z, rest, out=z)
    series = tilt * (1 / 24)  # in place, since fresh arrays cost more than the arithmetic
    for coefficient in (1 / 6, 1 / 2):
        series += coefficient
        series *= tilt
    series += 1 - rest * rest / 6
    series *= rest
    series *= height
    return np.add(series, nearest, out=series)


def lower_tail(z: Value) -> tuple[Value, Value, Value]:
    """log Φ(z), the inverse Mills ratio λ = φ/Φ, and the mean excess z + λ."""
    height = density(z)
    probability = _cdf(z, height)
    log_cdf, mills = np.log(probability), height / probability
    excess = z + mills
    far = np.less(z, _FAR)
    if far.any():
        log_cdf, mills, excess = np.asarray(log_cdf), np.asarray(mills), np.asarray(excess)
        distance = -np.asarray(z)[far]
        excess[far] = _far_excess(distance)
        mills[far] = distance + excess[far]
        log_cdf[far] = -0.5 * distance**2 - LOG_ROOT_2PI - np.log(mills[far])
    return log_cdf, mills, excess
