"""Fixed effects by trimming (Honoré 1992; with two limits, Alan, Honoré, Hu and Leth-Petersen 2014).

Two rows of an entity are censored further, until their residuals have the same limits. Those residuals are then
exchangeable whatever the entity's effect, so their difference is symmetric round 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cornerfit.engine import blocks, newton
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.runs import Runs
from cornerfit.engine.search import from_subsample
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.location_scale import censor, least_squares
from cornerfit.estimation.models.model import Index, Model, Start, Target
from cornerfit.families.multilevel.starts import subsample
from cornerfit.families.panel.models import entities, trimmed_lad, within
from cornerfit.families.panel.models.pairs import Loss, Paired, Pairs
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert

_STRETCHES = (1.0, 2.0, 4.0)  # least squares within entities is too flat, by about the uncensored share


def trimmed_squares(pairs: Pairs) -> tuple[Array, Array, Array]:
    """The trimmed difference follows the gap up to the nearer limit, and falls back to 0 past the farther."""
    near, far = np.minimum(pairs.above, pairs.below), np.maximum(pairs.above, pairs.below)
    if np.ndim(pairs.above) == 0 or np.ndim(pairs.below) == 0:
        trimmed = np.minimum(pairs.gap, near)
        return trimmed * (pairs.gap - trimmed / 2), trimmed, 1.0 * (pairs.gap < near)
    gap = np.minimum(pairs.gap, near + far)
    rise, fall = np.minimum(gap, near), np.maximum(gap - far, 0.0)
    curvature = 1.0 * (gap < near) - ((gap > far) & (gap < near + far))
    return rise * (gap - rise / 2) - fall**2 / 2, rise - fall, curvature


def _within_fit(data: Dataset) -> tuple[Array, float]:
    """Least squares within entities, and the standard deviation of its residuals."""

    def gram(block: Block) -> Array:
        runs, both = Runs.of(block), np.vstack([block.designs["location"], block.net()])
        both = runs.from_first(both)
        return blocks.gram([both - runs.spread(runs.sum(both) / runs.sizes)], block.weight)

    total = data.sum(gram)
    slopes, squares = least_squares(total)
    if not squares > 1e-14 * total[-1, -1]:
        raise entities.exact_fit()
    return slopes, float(np.sqrt(squares / data.weight()))


def _climb(data: Dataset, start: Array, scale: float) -> Maximum:
    """Newton's method, with the loss in units of the errors' variance so that it is like a log-likelihood."""

    def objective(theta: Array) -> tuple[float, Array, Array]:
        value, gradient, information = data.sum(lambda block: Paired(block, theta).totals(trimmed_squares))
        return value / scale**2, gradient / scale**2, information / scale**2

    return newton.maximize(objective, start, data.maxiter)


def _search(data: Dataset, slopes: Array, scale: float) -> Maximum:
    """With two limits the loss is not convex, so several starts are tried."""
    two_limits = data.sum(lambda block: int({"left", "right"} <= set(block.columns)))
    ends, failures = [], []
    for stretch in _STRETCHES if two_limits else _STRETCHES[:1]:
        try:
            ends.append(_climb(data, slopes * stretch, scale))
        except NoMaximumError as error:
            failures.append(error)
    if not ends:
        raise failures[0]
    return max(ends, key=lambda end: end.value)


def _informative(block: Block) -> Block:
    """With a design whose squares stand for each row's information, from which its leverage follows.

    Two rows at the same limit say nothing, so a row counts by the number of its other partners.
    """
    runs, kinds = Runs.of(block), entities.kinds_of(block)
    partners = runs.spread(runs.sizes) - 1.0 * (kinds == INSIDE)
    for limit in (LEFT, RIGHT):
        partners -= (kinds == limit) * runs.spread(runs.sum(kinds == limit))
    design = runs.from_first(block.designs["location"])
    design -= runs.spread(runs.sum(design * partners) / np.maximum(runs.sum(partners), 1.0))
    design *= np.sqrt(partners)
    return block.with_designs(location=design)


@dataclass(frozen=True)
class Honore(Model):
    loss: str = "ls"

    targets: ClassVar[tuple[str, ...]] = ("latent",)
    covariances: ClassVar[tuple[str, ...]] = ("robust", "bootstrap")

    @property
    def title(self) -> str:
        return f"Fixed-effects Tobit (Honoré's trimmed {'least squares' if self.loss == 'ls' else 'LAD'})"

    def classify_rows(self, columns: Columns) -> None:
        censor(columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        data = data.rebased("location", within.identified(data))
        entities.require_errors_within(data)
        return data

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        slopes, scale = _within_fit(data)
        loss: Loss
        try:
            if self.loss == "ls":
                best = self._squares(data, slopes, scale, start)
                theta, information, loss = best.theta, best.information * scale**2, trimmed_squares
            else:
                theta = trimmed_lad.minimize(data, slopes if start is None else start["location"], scale)
                information = trimmed_lad.information(data, theta, trimmed_lad.bandwidth(data, theta, scale))
                loss = trimmed_lad.signs(scale)
        except NoMaximumError as error:
            if not error.drifting:
                raise
            raise self._flat() from None
        if not newton.ascent(information, theta)[1]:
            raise self._flat()
        layout = Layout([groups.equation("location", len(theta))])
        bread, curvature = invert(information), Curvature(seen=_informative, on_scores=self.loss == "lad")
        return Estimate(layout, theta, bread, lambda block: Paired(block, theta).scores(loss), curvature=curvature)

    def _squares(self, data: Dataset, slopes: Array, scale: float, start: Start | None) -> Maximum:
        if start is not None:
            return _climb(data, start["location"], scale)
        return from_subsample(
            data,
            subsample(data),
            search=lambda rows: _search(rows, slopes, scale),
            finish=lambda rough: _climb(data, rough.theta, scale),
        )

    def _flat(self) -> CornerfitError:
        return CornerfitError(
            "The trimmed loss is flat in some direction: too few entities are off their limit in two periods to pin "
            "down every slope. Use fewer regressors, or model='correlated'."
        )

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return index["location"]

    def observed_target(self) -> None:
        return None

    def refusal(self, target: Target) -> str | None:
        if target.name == "latent":
            return None
        return (
            "it depends on the entity effects and the errors' law, and Honoré's estimator gives neither. Use "
            "target='latent', or refit with model='correlated'."
        )

    def facts(self, statistics: Mapping[str, Any]) -> dict[str, str]:
        return entities.shape_facts(statistics)

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return [
            "Coefficients are effects on the latent outcome. Its level, sigma and effects on the observed outcome "
            "are not identified; predict() gives x'β without the entity's effect."
        ]
