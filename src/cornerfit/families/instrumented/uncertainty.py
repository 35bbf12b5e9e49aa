"""The covariance behind the tests of the instruments, for any stages that a test fits, under the fit's errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.data.sample.sample import Sample
from cornerfit.engine import layout as groups
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Levels, Scores
from cornerfit.engine.layout import Group, Layout
from cornerfit.estimation.options import standard_errors
from cornerfit.families.instrumented import absorbed
from cornerfit.families.instrumented.models import stages
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.families.instrumented.models.stages import FirstStages, Fitter, Wider
from cornerfit.families.instrumented.models.within import Within
from cornerfit.inference.covariance import MODEL_BASED, CovarianceOptions
from cornerfit.inference.meat import meat
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert

ByIndex = Callable[[Block], Mapping[str, Value]]


class Piece(NamedTuple):
    """Some estimates. For their leverage, it has the rows' `information` about each index and their scores by it."""

    groups: Sequence[Group]
    bread: Array
    model_based: Array
    scores: Callable[[Block], Array]
    information: ByIndex = lambda block: {}
    slopes: ByIndex = lambda block: {}


class Spread(NamedTuple):
    """A covariance, and its degrees of freedom if it allows for leverage. Those are 0 if it can test nothing.

    `mixes` are those of the tested functions, one in each row, that are left without what a single unit identifies.
    """

    matrix: Array
    mixes: Array
    wishart: float | None = None


@dataclass(frozen=True)
class Rows:
    """The rows as the stages see them: without the absorbed levels, but in a second stage that is not linear."""

    model: Instrumented
    sample: Sample
    errors: CovarianceOptions
    data: Dataset
    within: Within | None

    @staticmethod
    def of(model: Instrumented, sample: Sample, data: Dataset, errors: CovarianceOptions) -> Rows:
        """The sandwich with its clusters stands in for a bootstrap, since resampling fails with weak instruments."""
        within = Within.of(data) if absorption.roles(data.widths) else None
        if within is not None:
            data = data.map(within.staged).kept() if model.needs_independence else within.view(data)
        errors = errors if errors.kind in MODEL_BASED else replace(errors, kind="robust")
        return Rows(model, sample, errors, data, within)

    @property
    def keys(self) -> frozenset[str] | None:
        return None if self.errors.kind in MODEL_BASED else frozenset(self.errors.keys)

    @property
    def lost(self) -> int:
        """The degrees of freedom that absorbed levels take."""
        return 0 if self.within is None else self.within.rank

    @property
    def second_fit(self) -> Fitter:
        corrects = self.errors.small_sample and self.within is not None
        return partial(absorbed.corrected_fit, self.model.second, self.sample) if corrects else self.model.second.fit

    def with_instruments(self, first: FirstStages) -> Wider:
        """The second stage on x and the excluded instruments, as the tests take it."""
        model, data = self.model, self.data
        spare = model.excluded(data) > len(model.endogenous)
        # A sandwich of the scores at the control function's index would be too large, just when they are far from zero.
        if model.binary_event and spare and self.errors.small_sample and self.keys is None and self.within is None:
            return stages.one_step_with_instruments(model, data, first)
        return stages.with_instruments(model, data, self.second_fit)

    def _factor(self) -> float:
        """Unless it is corrected for leverage, a covariance is enlarged for what a linear model or absorbed levels
        have fitted, but for that which may lie within clusters."""
        if self.model.needs_independence and self.within is None:
            return 1.0
        data, keys = self.data, self.keys
        crossing = 0 if self.within is None else self.within.crossing(data, keys or ())
        fitted = 1 if keys and "cluster" in keys else data.widths["first"]
        return (data.count() - (fitted if keys is None else 1)) / max(data.count() - fitted - crossing, 1)

    def of_first(self, first: FirstStages) -> Piece:
        size, width = first.coefficients.shape
        own = [groups.equation(f"first.{k}", width, design=first.design) for k in range(size)]
        names, factor = [group.name for group in own], self._factor() if self.keys is None else 1.0
        return Piece(
            own,
            linalg.block_diag(*[first.inverse] * size),
            first.unbiased_errors * factor,
            lambda block: (first.residuals(block)[:, None] * block.designs[first.design]).reshape(-1, block.size),
            lambda block: dict.fromkeys(names, 1.0),
            lambda block: dict(zip(names, first.residuals(block), strict=True)),
        )

    def of_second(self, second: Wider) -> Piece:
        found, linear = second.estimate, not self.model.needs_independence
        by_index = found.curvature and found.curvature.by_index

        def slopes(block: Block) -> dict[str, Value]:
            block = second.widened(block)
            if found.levels is not None:
                return {"location": found.levels.slope(block)}
            return {"location": block.net() - found.params @ block.designs["location"]}

        return Piece(
            [replace(g, design="wider") if g.design == "location" else g for g in levels.dense_part(found.layout)],
            second.bread,
            second.covariance * (self._factor() if linear and self.keys is None else 1.0),
            second.scores,
            lambda block: {"location": by_index(second.widened(block))["location"] if by_index else 1.0},
            slopes,
        )

    def spread(self, pieces: Sequence[Piece], gradients: Array, tested: int, second: Wider | None = None) -> Spread:
        """That of the functions with these gradients, with the degrees of freedom of the first `tested`."""
        if self.keys is None:
            model_based = linalg.block_diag(*(piece.model_based for piece in pieces))
            return Spread(gradients @ model_based @ gradients.T, np.eye(tested))
        bread = linalg.block_diag(*(piece.bread for piece in pieces))

        def scores(block: Block) -> Scores:
            parts = [piece.scores(block) for piece in pieces]
            return Scores(parts[0] if len(parts) == 1 else np.vstack(parts))

        if not self.errors.small_sample:
            moved = gradients @ bread
            filling = meat(self.data, lambda block: Scores(moved @ scores(block).matrix), self.keys)
            return Spread(filling.matrix * self._factor(), np.eye(tested))
        data, estimate = self._as_estimate(pieces, bread, scores, second)
        found = standard_errors.from_scores(self.errors, self.model, data, estimate)
        gradients = np.pad(gradients, ((0, 0), (0, len(found.root) - len(bread))))
        mixes = found.testable(gradients[:tested])
        # Corrected scores do not sum to zero, so that G clusters would seem to carry G restrictions.
        most = found.df or min(found.clusters, default=data.count()) - max(found.strata, 1)
        if not len(self.model.endogenous) <= len(mixes) <= most:
            return Spread(found.matrix(gradients), np.eye(tested), 0.0)
        wishart = min([most, *(leverage.wishart_df(mixes @ gradients[:tested]) for leverage in found.leverage)])
        return Spread(found.matrix(gradients), mixes, float(wishart))

    def _as_estimate(
        self, pieces: Sequence[Piece], bread: Array, scores: Callable[[Block], Scores], second: Wider | None
    ) -> tuple[Dataset, Estimate]:
        """The pieces as one estimate, in which each equation has the absorbed levels."""
        dense, data, total = [group for piece in pieces for group in piece.groups], self.data, None
        if second is None:
            total = invert(bread)
        else:
            data = data.map(
                lambda block: block.with_designs(wider=second.widened(block).designs["location"]),
                wider=second.where.stop,
            )
        factors = [] if self.within is None else [group for group in self.within.layout if group.absorbed]
        own = [replace(one, name=f"{g.index}.{one.name}", index=g.index) for g in dense if g.design for one in factors]

        def merged(parts: Sequence[Mapping[str, Value]]) -> dict[str, Value]:
            return {index: value for part in parts for index, value in part.items()}

        def rows(block: Block, order: int) -> Jet:
            return Jet(0.0, merged([piece.slopes(block) for piece in pieces]), None)

        layout = Layout([*dense, *own])
        return replace(data, bases={g.name: Basis(g.size, np.arange(g.size)) for g in own}), Estimate(
            layout,
            np.zeros(layout.size),
            bread,
            scores,
            jacobian=np.eye(layout.size, len(bread)) if own else None,
            levels=Levels(None, rows) if own else None,
            curvature=Curvature(lambda block: merged([piece.information(block) for piece in pieces]), total),
        )
