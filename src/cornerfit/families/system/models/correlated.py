"""The search of a likelihood with correlations, which can have several maxima and can rise towards ±1."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.parameter_map import Equations, ParameterMap, bread
from cornerfit.engine.search import highest
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.models.divergent import Divergent, Overshoot
from cornerfit.numerics import Array

Named = Mapping[tuple[int, int], str]  # the groups that hold the correlations of some errors, by pair
_GIVEN_UP, _NEARLY_SINGULAR = 1e-5, 1e-3  # a correlation matrix's least eigenvalue; of two errors, that is 1 − |ρ|
_SAME, CLEAR_LEAD = 1e-4, 15.0  # differences in log-likelihood
_SHARP = 0.15  # a subsample's standard error of arctanh ρ
_START_ROOM = 0.04  # the least eigenvalue of a start's correlations
_PROFILE_STEPS = 8


def correlation_matrix(size: int, angles: Mapping[tuple[int, int], Array | float]) -> Array:
    """From the arctanh of each pair's correlation. A pair without one is uncorrelated."""
    matrix = np.eye(size)
    for (j, k), angle in angles.items():
        matrix[j, k] = matrix[k, j] = np.tanh(angle)
    return matrix


def _least_eigenvalue(named: Named, layout: Layout, theta: Array) -> float:
    angles = {pair: theta[layout[name].start] for pair, name in named.items()}
    return float(np.linalg.eigvalsh(correlation_matrix(1 + max(k for _, k in named), angles))[0])


@dataclass(frozen=True)
class Correlated(Divergent):
    covariances: ClassVar[tuple[str, ...]] = ("oim", "opg", "robust", "bootstrap")

    @abstractmethod
    def without_rho(self, names: Sequence[str]) -> str:
        """The advice when these correlations run to a boundary."""

    def correlation_sets(self, layout: Layout) -> list[Named]:
        """The correlations of each set of errors that some row has together."""
        return [{(0, 1): "rho"}] if "rho" in layout else []

    def room(self, layout: Layout, theta: Array) -> float:
        """How far the correlations are from their boundary."""
        return min((_least_eigenvalue(named, layout, theta) for named in self.correlation_sets(layout)), default=1.0)

    def overshoot(self, data: Dataset, layout: Layout) -> Overshoot:
        return lambda theta: _GIVEN_UP - self.room(layout, theta)

    def start_at(self, data: Dataset, layout: Layout, start: Array, rhos: Mapping[str, float]) -> Array:
        """`start` with these correlations, and the other parameters near their best given those.

        Without that second step, the search would slide back to the maximum that suits the old coefficients.
        """
        theta, held = start.copy(), [layout[group.name].start for group in layout if group.link == "atanh"]
        theta[[layout[name].start for name in rhos]] = np.arctanh(list(rhos.values()))
        while self.room(layout, theta) < _START_ROOM:
            theta[held] *= 0.8
        fixed = ParameterMap.solving(Equations.reduced(np.eye(layout.size)[held], theta[held]))
        try:
            return newton.maximize(
                lambda at: data.sum(lambda block: self.totals(layout, at, block)),
                theta,
                _PROFILE_STEPS,
                tolerance=5 * data.weight() / data.rows,
                constraints=fixed,
            ).theta
        except NoMaximumError as error:
            return error.theta

    def pick(self, thin: Dataset, layout: Layout) -> Maximum | None:
        """A subsample picks the maximum only where it leaves no doubt."""
        best, *others = ends = self.ends(thin, layout)
        return highest(ends) if isinstance(best, Maximum) and _settled(best, others, layout, thin) else None

    def at_boundary(self, error: NoMaximumError, layout: Layout) -> tuple[list[str], str] | None:
        """If a search ended at the edge of the possible correlations: their names, and what they did."""
        if len(error.theta) != layout.size or self.room(layout, error.theta) > _NEARLY_SINGULAR:
            return None
        named = min(self.correlation_sets(layout), key=lambda named: _least_eigenvalue(named, layout, error.theta))
        rhos = {layout.groups[name].label: np.tanh(error.theta[layout[name]][0]) for name in named.values()}
        name = max(rhos, key=lambda name: abs(rhos[name]))
        if abs(rhos[name]) > 1 - 2 * _NEARLY_SINGULAR:
            return [name], f"correlation {name} runs to the boundary at {np.sign(rhos[name]):+.0f}"
        return list(rhos), f"correlations {listing(rhos)} run to the boundary where some errors determine another"

    def explain(self, error: NoMaximumError, layout: Layout, data: Dataset) -> CornerfitError:
        if (found := self.at_boundary(error, layout)) is None:
            return error
        names, what = found
        cause = ": in these data one error seems to drive both equations" if len(names) == 1 else ""
        return CornerfitError(f"The {what}, so the likelihood has no maximum inside{cause}. {self.without_rho(names)}")


def _settled(best: Maximum, others: list[Maximum | NoMaximumError], layout: Layout, thin: Dataset) -> bool:
    share = thin.rows / thin.weight()  # undoes the weights that make the subsample stand for all rows
    if best.below is not None or any(_SAME < (best.value - other.value) * share < CLEAR_LEAD for other in others):
        return False
    variances = np.diag(bread(best.information * share, thin.constraints))
    return all(variances[layout[group.name]][0] < _SHARP**2 for group in layout if group.link == "atanh")
