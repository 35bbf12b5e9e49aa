"""Censored quantile regression: minimise Σ ρ(y − clip(x'β, left, right)) (Powell 1984, 1986)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from cornerfit.engine import identification, rank
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.layout import Layout
from cornerfit.errors import count
from cornerfit.estimation.models.model import Start, Target
from cornerfit.families.censored.models.tobit import require_uncensored_rows
from cornerfit.families.quantile.models.canonical import Canonical, outcomes
from cornerfit.families.quantile.models.plane import Plane
from cornerfit.families.quantile.models.powell import Powell, UnidentifiedError, open_columns, too_few
from cornerfit.families.quantile.models.sandwich import sandwich
from cornerfit.families.quantile.models.search import search
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import Law

_EXACT = 1e-7  # a residual this small beside the errors' spread is zero
_FAR = 1e6  # root mean squares of y that stand for infinity
_GRID = (0.01, *(step / 20 for step in range(1, 20)), 0.99)


@dataclass(frozen=True)
class CensoredQuantile(Powell):
    """`neighbour` holds the coefficients of a nearby quantile, as one more start."""

    neighbour: tuple[float, ...] = field(default=(), compare=False)

    targets: ClassVar[tuple[str, ...]] = ("quantile", "latent")

    @property
    def title(self) -> str:
        return "Censored LAD" if self.quantile == 0.5 else f"Censored quantile regression at {self.quantile:g}"

    def default_target(self) -> Target:
        return self.observed_target()

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        """Columns stay as they are where they can, since the search orders rows by them and whitens for itself."""
        exact = rank.factor(data, "location", [INSIDE])
        require_uncensored_rows(data)
        if exact.full:
            return data
        reach = _FAR * np.sqrt(data.gram("location", outcome="y")[-1, -1] / data.weight())
        return identification.one_sided(data, "location", lambda block: block.kind, reach)

    def moment(self, block: Block, index: Array, law: Law, scale: Value) -> tuple[Array, Array]:
        """For the Hausman test: each row's residual in the estimating equations, and its slope under a Tobit."""
        y, left, right = outcomes(block)
        inside = (index > left) & (index < right)
        return inside * np.sign(y - index) / 2, inside * np.exp(law.log_pdf(Jet.of(0.0)).value) / scale

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        rows, wide = Canonical.of(data), start is None
        hints = [] if start is None else [start["location"]]
        if wide and self.neighbour:
            basis, neighbour = data.bases.get("location"), np.array(self.neighbour)
            hints.append(neighbour if basis is None else basis.coordinates(neighbour))
        found = search(rows, self.quantile, data.maxiter, [rows.coordinates.theta(hint) for hint in hints], wide)
        plane = Plane(rows.coordinates, found.theta, _EXACT * rows.spread)
        if fault := self._fault(data, plane, strict=wide):
            remedy = f" {self._remedy(data, rows, fault)}" if wide else ""
            raise UnidentifiedError(fault.before, fault.columns, fault.after + remedy)
        del rows
        bread, statistics, for_small_samples = sandwich(data, plane, self.quantile)
        balance = plane.balance(data, self.quantile)
        return Estimate(
            Layout([groups.equation("location", len(found.theta))]),
            plane.coordinates.coefficients(found.theta),
            bread,
            lambda block: plane.scores(block, self.quantile, balance),
            jacobian=plane.coordinates.jacobian(),
            statistics=statistics | {"starts": found.starts, "reached": found.reached, "screened": found.screened},
            for_leverage=for_small_samples,
        )

    def _fault(self, data: Dataset, plane: Plane, strict: bool = True) -> UnidentifiedError | None:
        """Why the minimum does not identify the coefficients, if it does not."""
        inside, width = plane.inside(data), len(plane.theta)
        factor, what = rank.factor(inside, "location"), self.quantile_in_words
        if not inside.count() or (strict and too_few(inside.count(), data.count(), width)):
            if inside.count() > data.count() / 2:
                return UnidentifiedError(f"{count(data.count(), 'row')} are too few for {count(width, 'coefficient')}.")
            return UnidentifiedError(
                f"The {what} is censored nearly everywhere: it lies between the limits in {inside.count():,} of "
                f"{count(data.count(), 'row')}, too few to identify {count(width, 'coefficient')}."
            )
        if factor.full:
            return None
        return UnidentifiedError(
            f"The {what} does not identify the coefficient of",
            open_columns(data, factor),
            ": it is censored in all the rows that could tell.",
        )

    def _remedy(self, data: Dataset, rows: Canonical, fault: UnidentifiedError) -> str:
        """The nearest quantile that can be fitted, away from the limit at which most rows lie."""
        upward = data.weight([LEFT]) * (1 - self.quantile) >= data.weight([RIGHT]) * self.quantile
        others = [q for q in _GRID[:: 1 if upward else -1] if (q > self.quantile if upward else q < self.quantile)]
        for quantile in others if data.count([LEFT, RIGHT]) else ():
            theta = search(rows, quantile, data.maxiter).theta
            if self._fault(data, Plane(rows.coordinates, theta, _EXACT * rows.spread)) is None:
                return (
                    f"The {'lowest' if upward else 'highest'} quantile that the data support, to within 0.05, is "
                    f"{quantile:g}: pass quantile={quantile:g}{', or leave that term out' if fault.columns else ''}."
                )
        return "No quantile farther from the limit works either. Use fewer regressors or categories, or cf.tobit."

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        screened = f", after screening {statistics['screened']} on a subsample" if statistics["screened"] else ""
        return [
            f"The objective has local minima. {statistics['reached']} of {count(statistics['starts'], 'start')} "
            f"reached the lowest that was found{screened}."
        ]
