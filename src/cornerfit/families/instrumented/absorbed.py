"""A control function with absorbed levels in both steps.

The first stages' residual within levels is v less its level's mean. The second step's own level takes up θ times that
mean, so the second step is a plain model with absorbed levels, and gets the plain correction for their bias. For the
same reason, targets take a level's mean error as part of its effect, and average over the residuals within levels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from cornerfit.data.sample.sample import Sample
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Levels, own_information
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.estimation.levels import correction
from cornerfit.estimation.models.model import Model, Start
from cornerfit.estimation.steps import Estimated, Prepared
from cornerfit.families.instrumented.models import stages
from cornerfit.families.instrumented.models.stages import FirstStages, Fitter, Stacked, Wider
from cornerfit.families.instrumented.models.stepwise import Stepwise
from cornerfit.families.instrumented.models.within import Within
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet


def corrected_fit(model: Model, sample: Sample, data: Dataset, start: Start | None) -> Estimate:
    return correction.corrected(model, sample, data, model.fit(data, start), [])


class _Rescaled(NamedTuple):
    """The levels' information in other units."""

    system: levels.LevelSystem


@dataclass(frozen=True)
class Steps:
    """Both steps, on `data` whose first stages are without their levels."""

    model: Stepwise
    within: Within
    data: Dataset
    first: FirstStages
    control: Wider

    @staticmethod
    def of(model: Stepwise, data: Dataset, corrects: bool, fit: Fitter, start: Start | None = None) -> Steps:
        within = Within.of(data)
        data = data.map(within.staged).kept()
        first = replace(model.first_step(data), lost=within.rank * corrects)
        return Steps(model, within, data, first, stages.with_residuals(model, data, first, start, fit))

    def estimate(self) -> Estimate:
        model, found, corrects = self.model, self.control.estimate, bool(self.first.lost)

        def refit(data: Dataset, _: Start | None) -> Estimate:
            start = found.layout.unpack(found.params)
            return Steps.of(model, data, corrects, found.refit or model.second.fit, start).estimate()

        return replace(self._with_levels(model.stacked(self.data, self.first, self.control)), refit=refit)

    def second_step(self) -> tuple[Dataset, Estimate]:
        rows = absorption.certain_levels(self.data)[0]
        return rows.map(self.control.widened, location=self.control.where.stop), self.control.estimate

    def with_grid(self, data: Dataset, estimate: Estimate) -> tuple[Stepwise, Estimate]:
        """As the model's own, without fitting either step again."""
        model, warnings = self.model.gridded(self.data, estimate)
        if model is self.model:
            return model, estimate
        return model, replace(replace(self, model=model).estimate(), warnings=warnings)

    def _moves(self, stacked: Stacked) -> Array:
        """The derivative of the levels by the other parameters. They give way to the slopes and to the first stages."""
        found, layout = self.control.estimate, stacked.estimate.layout
        assert found.levels is not None
        (information, rows), count = found.levels, found.layout.size - self.control.size

        def along_z(block: Block) -> Array:
            bend = own_information(rows(self.control.widened(block), 2))["location"]
            weighted = block.weighted(block.designs["first"] * bend)
            return np.sum([sum_by_code(codes, weighted, count) for codes in levels.level_codes(found.layout, block)], 0)

        by_first = np.kron(found.params[self.control.where], information.system.solve(self.data.sum(along_z).T))
        by_second = -information.loadings @ (np.eye(self.control.size) if stacked.seconds is None else stacked.seconds)
        moves = np.zeros((count, layout.size))
        moves[:, : by_second.shape[1]] = stacked.unit * by_second
        moves[:, self.model.first_positions(layout)] += stacked.unit * by_first
        moves[:, : len(stacked.by_unit)] += np.outer(found.params[self.control.size :], stacked.by_unit)
        return moves

    def _statistics(self, stacked: Stacked) -> dict[str, Any]:
        found = self.control.estimate.statistics
        unlisted = stacked.estimate.statistics.get("unlisted_parameters", 0) + found["unlisted_parameters"]
        of_first = self.within.rank * len(self.first.coefficients)
        statistics = {"unlisted_parameters": unlisted + of_first, "levels": found["levels"]}
        if "correction" not in found:
            return statistics
        factors = found["correction"]["levels"]
        extra = stacked.counted_twice / len(factors)
        noise = [one | {"variances": (stacked.unit**2 * np.add(one["variances"], extra)).tolist()} for one in factors]
        return statistics | {"correction": found["correction"] | {"levels": noise}}

    def _with_levels(self, stacked: Stacked) -> Estimate:
        """The stacked estimate followed by the second step's levels, for blocks as the sample builds them."""
        dense, unit, found, staged = stacked.estimate, stacked.unit, self.control.estimate, self.within.staged
        assert found.levels is not None
        system, firsts = found.levels.system, self.model.first_groups(self.data.widths)
        jacobian = np.eye(dense.layout.size) if dense.jacobian is None else dense.jacobian
        widened, of_second = self.control.widened, found.levels.rows

        def rows(block: Block, order: int) -> Jet:
            own = of_second(widened(staged(block)), order)
            bend = own.second and {("location", "location"): own.second["location", "location"] / unit**2}
            return Jet(own.value, {"location": own.first["location"] / unit}, bend)

        def information(block: Block) -> dict[str, Any]:
            return own_information(rows(block, 2)) | {group.name: 1.0 for group in firsts}

        return Estimate(
            Layout([*dense.layout, *absorption.level_groups(self.data.widths)]),
            np.append(dense.params, unit * found.params[self.control.size :]),
            jacobian @ dense.bread,
            lambda block: dense.scores(staged(block)),
            dense.llf,
            None if dense.covariance is None else jacobian @ dense.covariance @ jacobian.T,
            np.vstack([np.eye(dense.layout.size), self._moves(stacked)]),
            self._statistics(stacked),
            levels=Levels(
                _Rescaled(replace(system, diagonal=system.diagonal / unit**2, values=system.values / unit**2)), rows
            ),
            curvature=Curvature(information, seen=staged),
        )


@dataclass(frozen=True)
class WithLevels(Estimated):
    steps: Steps


def estimate(prepared: Prepared) -> WithLevels:
    model, sample, data = cast("Stepwise", prepared.model), prepared.sample, prepared.data
    if corrects := prepared.specification.small_sample:
        correction.require_correctable(model, sample, correction.typed_levels(model, sample, data), False)
    model = model.suited(lambda: Steps.of(model, data, False, model.second.fit).second_step())
    fit = partial(corrected_fit, model.second, sample) if corrects else model.second.fit
    steps = Steps.of(model, data, corrects, fit)
    return WithLevels(**vars(replace(prepared, model=model)), estimate=steps.estimate(), steps=steps)
