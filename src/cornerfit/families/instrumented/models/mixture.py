"""The structural error without normal first stages: the sample's values of w = θ'v̂, plus normal noise.

The values are kept as masses on a grid, so that a fit holds no rows and the masses have a covariance like any other
parameters. Cubic B-splines share each value among four nodes. That keeps its mean and skewness and adds exactly
step²/3 to its variance, which is taken from the noise, so the first error is in the fourth cumulant: step⁴/30.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from cornerfit.engine.blocks import Columns
from cornerfit.engine.layout import Group, scalar
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.location_scale import censored_target
from cornerfit.estimation.models.model import Index, Model, Target
from cornerfit.numerics import Array, Integers, jet, normal
from cornerfit.numerics.clipped import Clipped
from cornerfit.numerics.interpolation import tabulated
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import NORMAL

_STEP = 0.4  # of the noise's standard deviation; probabilities are then right to about 2e-5
_MOST_NODES = 400
_MARGIN = 0.25  # of the range on each side, for the bootstrap's draws
_SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6  # nodes × powers


class TooWideError(CornerfitError):
    """No grid of a workable size is fine enough for the residuals."""


class Grid(NamedTuple):
    low: float
    step: float
    size: int

    @staticmethod
    def covering(low: float, high: float, noise: float) -> Grid:
        margin = _MARGIN * (high - low) + 2 * noise
        span = high - low + 2 * margin
        step = max(_STEP * noise, span / _MOST_NODES)
        if step > noise:
            raise TooWideError(
                f"asf='empirical' cannot follow first-stage residuals whose part in the outcome spans "
                f"{(high - low) / noise:,.0f} times sigma_e. That comes of very weak instruments, or of outliers in "
                "the endogenous regressors."
            )
        return Grid(low - margin, step, int(span / step) + 2)

    def groups(self) -> list[Group]:
        return [scalar(f"mass.{k}", hidden=True) for k in range(self.size)]

    def places(self, values: Array) -> tuple[Integers, Array]:
        """The first of each value's four nodes, and the powers 0 to 3 of its place between the middle two."""
        place = np.clip((values - self.low) / self.step, 1, self.size - 2.001)
        cell = place.astype(np.intp)
        part = place - cell
        return cell - 1, np.array([np.ones(len(part)), part, part * part, part * part * part])

    def shares(self, values: Array) -> Array:
        """Each value's share in each node: (nodes × rows)."""
        (cells, powers), shares = self.places(values), np.zeros((self.size, len(values)))
        shares[cells + np.arange(4)[:, None], np.arange(len(values))] = np.maximum(_SPLINE @ powers, 0)
        return shares

    def by_node(self, sums: Array) -> tuple[Array, Array, Array]:
        """From each cell's sums of its powers times some columns, which begin with those powers: the sums of the
        shares times the columns, of the shares' derivatives times them, and of the shares' products."""
        (shares, slopes), products = np.zeros((2, self.size, sums.shape[2])), np.zeros((self.size, self.size))
        cells, within = np.arange(len(sums)), _SPLINE @ sums[:, :, :4] @ _SPLINE.T
        for j, spline in enumerate(_SPLINE):
            shares[cells + j] += spline @ sums
            slopes[cells + j] += spline[1:] * [1, 2, 3] / self.step @ sums[:, :3]
            products[cells[:, None] + j, cells[:, None] + np.arange(4)] += within[:, j]
        return shares, slopes, products

    def _masses(self, index: Index) -> dict[int, Jet]:
        return {k: mass for k in range(self.size) if (mass := index[f"mass.{k}"]).value > 0}

    def average(self, index: Index, function: Callable[[float], Jet]) -> Jet:
        """The mean of a smooth function of w, where no normal noise can give up the variance that the splines add.

        A sixth of the masses' second differences is taken off them instead.
        """
        sharpened: dict[int, Jet] = {}
        for k, mass in self._masses(index).items():
            for node, share in ((k - 1, -1 / 6), (k, 4 / 3), (k + 1, -1 / 6)):
                sharpened[node] = sharpened.get(node, Jet.of(0.0)) + mass * share
        return _average(list(sharpened.values()), (function(self.low + k * self.step) for k in sharpened))

    def target(self, second: Model, target: Target, index: Index, log_noise: Jet, columns: Columns) -> Jet:
        """A target of a Tobit or a probit, averaged over the nodes."""
        location = index["location"]
        if target.name == "latent" and target.levels is None:
            return location
        log_scale = jet.log(jet.exp(log_noise * 2.0) - self.step**2 / 3) * 0.5
        masses = {self.low + k * self.step: mass for k, mass in self._masses(index).items()}
        if target.name == "quantile":
            shifted = location + _quantile(masses, log_scale, target.quantile)
            return censored_target(replace(target, quantile=0.5), NORMAL, shifted, log_scale, columns)

        def mixed(at: Jet) -> Jet:
            weights = list(masses.values())
            if target.name == "conditional":  # each node counts by its chance of lying between the limits
                logs = [Clipped(NORMAL, at + node, log_scale, *limits).log_probability() for node in masses]
                largest = np.max([log.value for log in logs], axis=0)
                weights = [mass * jet.exp(log - largest) for mass, log in zip(weights, logs, strict=True)]
            parts = (second.target(target, {"location": at + node, "scale": log_scale}, columns) for node in masses)
            return _average(weights, parts)

        limits = columns.get("left"), columns.get("right")
        if target.levels is not None or any(isinstance(limit, np.ndarray) for limit in limits):
            return mixed(location)
        found = tabulated(mixed, location, float(np.exp(log_scale.value)))
        return Jet(np.clip(found.value, *second.bounds(target, columns)), found.first, found.second)


def _average(weights: list[Jet], parts: Iterable[Jet]) -> Jet:
    """A weighted mean. Effects need second derivatives only by the location, so the nodes' own pairs are not formed."""
    total = sum((weight * part for weight, part in zip(weights, parts, strict=True)), Jet.of(0.0))
    whole = sum(weights, Jet.of(0.0))
    mean = total.first_order() / whole.first_order()
    if total.second is None or whole.second is None or "location" not in total.first:
        return mean
    slope = (total.derivative("location") - mean * whole.derivative("location")) / whole.first_order()
    return Jet(mean.value, mean.first, {jet.pair("location", key): curvature for key, curvature in slope.first.items()})


def _quantile(masses: dict[float, Jet], log_scale: Jet, p: float) -> Jet:
    """The structural error's quantile. One Newton step in jets, taken at the root, gives its derivatives."""
    from scipy.optimize import brentq

    nodes, weights = np.array(list(masses)), np.array([mass.value for mass in masses.values()])
    scale = np.exp(log_scale.value)
    ends = nodes[0] / scale - 40, nodes[-1] / scale + 40
    root = scale * brentq(lambda at: weights @ (special.ndtr(at - nodes / scale) - p), *ends, xtol=1e-14)
    excess = (mass * (NORMAL.cdf(jet.exp(-log_scale) * (root - node)) - p) for node, mass in masses.items())
    density = weights @ normal.density((root - nodes) / scale) / scale
    return sum(excess, Jet.of(0.0)) * (-1 / density) + root
