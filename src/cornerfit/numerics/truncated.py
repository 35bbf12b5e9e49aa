"""The standard normal between two limits: its quantiles and its Hermite moments, however far out the limits lie."""

from __future__ import annotations

import numpy as np
from scipy import special

from cornerfit.numerics import Value, hermite, jet, normal
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import NORMAL

_NODES = 40
_REACH = 8.5  # beyond this the density is negligible, even times a polynomial of degree eight


def quantile(p: Jet, low: Jet, high: Jet) -> Jet:
    """Φ⁻¹((1 − p)·Φ(low) + p·Φ(high)), in logs and in whichever tail keeps its digits."""
    flip = low.value + high.value > 0
    near, far = NORMAL.log_cdf(jet.where(flip, -low, high)), NORMAL.log_cdf(jet.where(flip, -high, low))
    share = jet.where(flip, 1.0 - p, p)
    log_cdf = near + jet.log(share + (1.0 - share) * jet.exp(far - near))
    z = special.ndtri_exp(log_cdf.value)
    _, mills, excess = normal.lower_tail(z)
    return log_cdf.chain(z, 1 / mills, excess / mills**2) * np.where(flip, -1.0, 1.0)


def hermite_moments(z: Value, low: Value, high: Value, order: int) -> tuple[list[Value], dict[tuple[int, int], Value]]:
    """He₁(z)..He_order(z) less their means between the limits, and their covariances there.

    By quadrature, since the recursion for the moments cancels all of its digits in a tail.
    """
    peak = np.clip(0.0, low, high)
    edge = np.hypot(peak, _REACH)
    start, stop = np.maximum(low, -edge), np.minimum(high, edge)
    at_peak = hermite.residuals(peak, 0, order)
    pairs = [(j, k) for j in range(order) for k in range(j, order)]
    mass: Value = 0.0
    sums, products = np.zeros((order, len(z))), np.zeros((len(pairs), len(z)))
    for node, weight in zip(*special.roots_legendre(_NODES), strict=True):
        t = start + (stop - start) * (0.5 * (node + 1))
        density = weight * np.exp(0.5 * (peak - t) * (peak + t))
        moved = [value - origin for value, origin in zip(hermite.residuals(t, 0, order), at_peak, strict=True)]
        weighted = [density * value for value in moved]
        mass = mass + density
        for total, value in zip(sums, weighted, strict=True):
            total += value
        for total, (j, k) in zip(products, pairs, strict=True):
            total += weighted[j] * moved[k]
    means = sums / mass
    residuals = [value - at_peak[j] - means[j] for j, value in enumerate(hermite.residuals(z, 0, order))]
    return residuals, {
        (j + 1, k + 1): total / mass - means[j] * means[k] for total, (j, k) in zip(products, pairs, strict=True)
    }
