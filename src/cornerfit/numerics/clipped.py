"""What one can ask of y = clip(m + s·ε, left, right): probabilities, means and quantiles, with their derivatives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from cornerfit.numerics import Value, jet, normal
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import Law, Normal

_NO_LIMIT = 1e60  # stands in for an infinite limit in some rows, so that no ∞·0 arises
_LEVEL_NODES = 96
_NEGLIGIBLE = 45.0  # exp(−45) is below rounding
_FAR_LARGER = 3  # times the typical error of a quantile


def finite_limit(limit: Value) -> Value:
    return np.clip(limit, -_NO_LIMIT, _NO_LIMIT)


def clipped_quantile(latent: Jet, left: Value | None, right: Value | None, index_se: float, own_se: Value = 0.0) -> Jet:
    """A quantile between its limits. Its average slope is β times the share of rows between them, and that share is
    estimated too. The second derivative carries its error: a spike at each limit, spread over `index_se`, the
    quantile's typical standard error.

    A row whose `own_se` is far larger is smoothed over more, since a tangent would carry it far beyond the limits.
    """
    left, right = -np.inf if left is None else left, np.inf if right is None else right
    margin = 1e-7 * index_se  # a row that the fit puts exactly on a limit must not cross it by rounding
    slope, curvature = 1.0 * ((latent.value > left + margin) & (latent.value < right - margin)), 0.0
    if index_se and latent.first:
        width = np.maximum(index_se, own_se / _FAR_LARGER)
        low, high = (latent.value - left) / width, (latent.value - right) / width
        if latent.second is not None:
            curvature = (normal.density(low) - normal.density(high)) / width
        elif np.any(wider := width > index_se):  # the slope then serves only the errors
            slope = np.where(wider, special.ndtr(low) - special.ndtr(high), slope)
    return latent.chain(np.clip(latent.value, left, right), slope, curvature)


@dataclass(frozen=True)
class Clipped:
    """A latent location–scale variable seen through its limits. An absent limit is None."""

    law: Law
    location: Jet
    log_scale: Jet
    left: Value | None = None
    right: Value | None = None

    @cached_property
    def scale(self) -> Jet:
        return jet.exp(self.log_scale)

    def standardised(self, y: Value) -> Jet:
        return (y - self.location) * jet.exp(-self.log_scale)

    @cached_property
    def _sides(self) -> list[tuple[float, Value, Jet]]:
        """For each limit: +1 for left or −1 for right, its place, and how far inside it the location lies."""
        limits = [(sign, finite_limit(at)) for sign, at in ((1.0, self.left), (-1.0, self.right)) if at is not None]
        return [(sign, at, self.standardised(at) * -sign) for sign, at in limits]

    def at_limit(self, sign: float) -> Jet:
        """The probability of the left (+1) or right (−1) limit."""
        return next((self.law.cdf(-inside) for side, _, inside in self._sides if side == sign), self.location * 0.0)

    def log_probability(self) -> Jet:
        """log P(left < y < right)."""
        insides = [inside for _, _, inside in self._sides]
        if len(insides) == 2:
            return self.law.log_between(-insides[0], insides[1])
        return self.law.log_cdf(insides[0]) if insides else self.location * 0.0

    def probability(self) -> Jet:
        if len(self._sides) == 1:
            return self.law.cdf(self._sides[0][2])
        return jet.exp(self.log_probability())

    def clip(self, latent: Jet) -> Jet:
        for sign, at, _ in self._sides:
            latent = jet.where(sign * (latent.value - at) < 0, at, latent)
        return latent

    def mean(self) -> Jet:
        """E[y], as the clipped location plus small corrections: no term cancels, however far the limits are."""
        total = self.clip(self.location)
        for sign, _, inside in self._sides:
            nearer_tail = inside * np.where(inside.value < 0, 1.0, -1.0)
            total += self.law.shortfall(nearer_tail) * (self.scale * sign)
        return total

    def conditional(self) -> Jet:
        """E[y | left < y < right]."""
        if not self._sides:
            return self.location
        sign, _, near = self._sides[0]
        if len(self._sides) == 1:
            return self.clip(self.location) + self.law.gap(near) * (self.scale * sign)
        other = self._sides[1][2]
        left_nearer = near.value <= other.value
        near, far = jet.where(left_nearer, near, other), -jet.where(left_nearer, other, near)
        log_share = self.law.log_cdf(far) - self.law.log_cdf(near)
        odds = jet.exp(log_share - jet.log_one_minus_exp(log_share))
        gap = self.law.gap(near)
        spread = gap - jet.where(near.value < 0, near, 0.0) - self.law.gap(far) + far
        return self.clip(self.location) + (gap + odds * spread) * self.scale * np.where(left_nearer, 1.0, -1.0)

    def quantile(self, p: float, index_se: float = 0.0) -> Jet:
        return clipped_quantile(self.location + self.scale * self.law.quantile(p), self.left, self.right, index_se)

    def exp_conditional(self) -> Jet:
        """E[exp y | left < y < right], for a logged outcome. The caller checks that it is finite."""
        if isinstance(self.law, Normal):
            variance = jet.exp(self.log_scale * 2.0)
            tilted = Clipped(self.law, self.location + variance, self.log_scale, self.left, self.right)
            return jet.exp(self.location + variance * 0.5 + tilted.log_probability() - self.log_probability())
        return self._exp_integral(self.location - self.log_probability())

    def exp_mean(self) -> Jet:
        """E[exp y]."""
        total = self.exp_conditional() * self.probability()
        for sign, at, _ in self._sides:
            total += self.at_limit(sign) * np.where(np.abs(at) < _NO_LIMIT, np.exp(at), 0.0)
        return total

    def _exp_integral(self, shift: Jet) -> Jet:
        """∫ exp(shift + s·t) f(t) dt between the limits, by Gauss–Legendre in arsinh t."""
        s = self.scale.value
        low = self.standardised(finite_limit(-np.inf if self.left is None else self.left))
        high = self.standardised(finite_limit(np.inf if self.right is None else self.right))
        # Without a right limit only the logistic law with s < 1 gets here, and its integrand falls as exp((s − 1)t).
        ceiling = np.maximum(low.value, 0) + _NEGLIGIBLE / np.maximum(1 - s, 1e-12)
        if self.right is not None:
            ceiling = np.where(np.isinf(self.right), ceiling, np.inf)
        high = jet.where(high.value > ceiling, ceiling, high)
        floor = np.minimum(high.value, 0) - _NEGLIGIBLE / s
        start = jet.arcsinh(jet.where(low.value < floor, floor, low))
        half = (jet.arcsinh(high) - start) * 0.5
        total = Jet.of(0.0)
        for node, weight in zip(*np.polynomial.legendre.leggauss(_LEVEL_NODES), strict=True):
            angle = start + half * (node + 1)
            t = jet.sinh(angle)
            total += jet.exp(shift + self.scale * t + self.law.log_pdf(t)) * jet.cosh(angle) * weight
        return total * half
