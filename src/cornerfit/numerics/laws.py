"""Symmetric error laws. Each gives its density and lower tail; the upper tail is the lower one reflected."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from cornerfit.numerics import Array, Value, jet, normal
from cornerfit.numerics.jet import Jet

Curve = tuple[Value, Value, Value]  # a function's value, slope and second derivative


class Law(ABC):
    """The law of a standardised error ε, with density f and distribution function F."""

    @abstractmethod
    def _log_pdf(self, z: Value) -> Curve: ...

    @abstractmethod
    def _log_cdf(self, z: Value) -> Curve: ...

    @abstractmethod
    def _gap(self, z: Value, hazard: Value, hazard_slope: Value) -> Value:
        """The value of `gap`, given the derivatives of log F."""

    @abstractmethod
    def _quantile(self, p: Value) -> Value: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Array: ...

    def _lift(self, curve: Callable[[Any, Value], Curve], z: Jet) -> Jet:
        return z.chain(*curve(self, z.value))

    def log_pdf(self, z: Jet) -> Jet:
        return self._lift(type(self)._log_pdf, z)

    def log_cdf(self, z: Jet) -> Jet:
        return self._lift(type(self)._log_cdf, z)

    def cdf(self, z: Jet) -> Jet:
        def curve(law: Law, z: Value) -> Curve:
            log_pdf, slope, _ = law._log_pdf(z)
            density = np.exp(log_pdf)
            return np.exp(law._log_cdf(z)[0]), density, density * slope

        return self._lift(curve, z)

    def gap(self, z: Jet) -> Jet:
        """min(z, 0) − E[ε | ε < z]: the Mills ratio for z > 0, and the mean excess, free of cancellation, below."""

        def curve(law: Law, z: Value) -> Curve:
            _, hazard, hazard_slope = law._log_cdf(z)
            gap = law._gap(z, hazard, hazard_slope)
            excess = gap + np.maximum(z, 0)
            return gap, (z < 0) - hazard * excess, -hazard_slope * excess - hazard * (1 - hazard * excess)

        return self._lift(curve, z)

    def shortfall(self, z: Jet) -> Jet:
        """E[max(z − ε, 0)], for z ≤ 0."""
        return self._lift(type(self)._shortfall, z)

    def _shortfall(self, z: Value) -> Curve:
        log_cdf, hazard, hazard_slope = self._log_cdf(z)
        probability = np.exp(log_cdf)
        return probability * self._gap(z, hazard, hazard_slope), probability, probability * hazard

    def quantile(self, p: Jet | Value) -> Jet:
        def curve(law: Law, p: Value) -> Curve:
            z = law._quantile(p)
            log_pdf, slope, _ = law._log_pdf(z)
            sparsity = np.exp(-log_pdf)
            return z, sparsity, -slope * sparsity**2

        return self._lift(curve, Jet.of(p))

    def quantile_value(self, p: Value) -> Value:
        """Without the work of its derivatives."""
        return self._quantile(p)

    def log_bernoulli(self, z: Jet, share: Value) -> Jet:
        """share·log F(z) + (1 − share)·log F(−z)."""
        return self.log_cdf(z) * share + self.log_cdf(-z) * (1 - share)

    def bernoulli_information(self, z: Value) -> Value:
        """f²/(F·(1 − F)), which is what a draw of 0 or 1 tells about z."""
        return np.exp(2 * self._log_pdf(z)[0] - self._log_cdf(z)[0] - self._log_cdf(-z)[0])

    def log_between(self, low: Jet, high: Jet) -> Jet:
        """log(F(high) − F(low)), taken in whichever tail keeps its digits."""
        flip = low.value + high.value > 0
        near = self.log_cdf(jet.where(flip, -low, high))
        far = self.log_cdf(jet.where(flip, -high, low))
        return near + jet.log_one_minus_exp(far - near)


@dataclass(frozen=True)
class Normal(Law):
    def _log_pdf(self, z: Value) -> Curve:
        return -0.5 * z * z - normal.LOG_ROOT_2PI, -z, -1.0

    def _log_cdf(self, z: Value) -> Curve:
        log_cdf, mills, excess = normal.lower_tail(z)
        return log_cdf, mills, -mills * excess

    def _gap(self, z: Value, hazard: Value, hazard_slope: Value) -> Value:
        return np.where(z < 0, -hazard_slope / hazard, hazard)

    def _shortfall(self, z: Value) -> Curve:
        log_cdf, mills, excess = normal.lower_tail(z)
        probability = np.exp(log_cdf)
        return probability * excess, probability, probability * mills

    def _quantile(self, p: Value) -> Value:
        return special.ndtri(p)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.standard_normal(size)


@dataclass(frozen=True)
class Logistic(Law):
    def _log_pdf(self, z: Value) -> Curve:
        distance = np.abs(z)
        odds = np.exp(-distance)
        return -distance - 2 * np.log1p(odds), -np.tanh(0.5 * z), -2 * odds / (1 + odds) ** 2

    def _log_cdf(self, z: Value) -> Curve:
        odds = np.exp(-np.abs(z))
        larger = 1 / (1 + odds)
        return np.minimum(z, 0) - np.log1p(odds), np.exp(-np.maximum(z, 0)) * larger, -odds * larger**2

    def log_bernoulli(self, z: Jet, share: Value) -> Jet:
        """The two logs differ by z. Only the likelier side's is taken, so that nothing cancels."""
        sign = np.copysign(1.0, z.value)
        distance, other = np.abs(z.value), (sign > 0) - sign * share
        odds = np.exp(-distance)
        smaller = odds / (1 + odds)
        return z.chain(-np.log1p(odds) - distance * other, sign * (smaller - other), smaller * (smaller - 1))

    def _gap(self, z: Value, hazard: Value, hazard_slope: Value) -> Value:
        odds = np.maximum(np.exp(-np.abs(z)), 1e-300)
        softplus = (1 + odds) * np.log1p(odds)
        return np.where(z < 0, softplus / odds, softplus + z * np.exp(-np.abs(z)))

    def _quantile(self, p: Value) -> Value:
        return special.logit(p)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.logistic(size=size)


@dataclass(frozen=True)
class StudentT(Law):
    """Student's t. When `log_df` tracks derivatives, those are central differences: its cdf has no closed ones."""

    log_df: Jet

    @property
    def df(self) -> float:
        return float(np.exp(self.log_df.value).item())

    def _lift(self, curve: Callable[[Any, Value], Curve], z: Jet) -> Jet:
        return jet.with_differences(lambda log_df: curve(StudentT(Jet.of(log_df)), z.value), z, self.log_df)

    def _log_pdf(self, z: Value) -> Curve:
        df, square = self.df, z * z
        constant = np.log(special.poch(df / 2, 0.5)) - 0.5 * np.log(df * np.pi)
        weight = (df + 1) / (df + square)
        return constant - 0.5 * (df + 1) * np.log1p(square / df), -z * weight, weight * (square - df) / (df + square)

    def _log_cdf(self, z: Value) -> Curve:
        log_pdf, slope, _ = self._log_pdf(z)
        probability = special.stdtr(self.df, z)
        log_cdf = np.log(probability)
        lost = probability < 1e-290
        if np.any(lost):  # the tail's leading term, where the library's value underflows
            log_cdf = np.where(lost, log_pdf + np.log((self.df + z * z) / (self.df * np.abs(z))), log_cdf)
        hazard = np.exp(log_pdf - log_cdf)
        return log_cdf, hazard, hazard * (slope - hazard)

    def _gap(self, z: Value, hazard: Value, hazard_slope: Value) -> Value:
        return hazard * (self.df + z * z) / (self.df - 1) + np.minimum(z, 0)

    def _quantile(self, p: Value) -> Value:
        return special.stdtrit(self.df, p)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.standard_t(self.df, size)


NORMAL = Normal()
LOGISTIC = Logistic()
