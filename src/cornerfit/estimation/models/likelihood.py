"""Maximum likelihood for any model whose rows depend on a few linear indices."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from cornerfit.engine import indices, newton
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.absorb.bias import Outcomes
from cornerfit.engine.blocks import LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.parameter_map import ParameterMap, bread
from cornerfit.engine.search import approach, from_subsample, highest, start_rows
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.capabilities import Absorbing
from cornerfit.estimation.models.model import Index, Model, Start
from cornerfit.estimation.models.parts import Part
from cornerfit.estimation.models.possible import Possible
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet, Pair, pair

Moments = tuple[list[Value], dict[tuple[int, int], Value]]
_SAME_HEIGHT = 1e-3  # a difference in log-likelihood
_AMPLE_ROWS = 10_000  # with so many rows, maxima that nearly tie are rare and further starts are dear
HERMITE_INDICES = (MAIN.location, "scale", "skewness", "kurtosis")


def by_index(moments: Moments, index: Index) -> tuple[dict[str, Value], dict[Pair, Value]]:
    """Hermite residuals as scores by index, with their expected information."""
    residuals, covariances = moments
    units = [np.exp(-index["scale"].value) if "scale" in index else 1.0, 1.0, 1.0, 1.0]
    first = {name: h * unit for name, h, unit in zip(HERMITE_INDICES, residuals, units, strict=False)}
    second = {
        pair(HERMITE_INDICES[j - 1], HERMITE_INDICES[k - 1]): value * (units[j - 1] * units[k - 1])
        for (j, k), value in covariances.items()
    }
    return first, second


@runtime_checkable
class Maximizing(Protocol):
    """A model that is fitted by maximising a likelihood, or a quasi-likelihood."""

    def likelihood(self) -> Likelihood:
        """That likelihood, in the parameters of the model's estimate."""


def likelihood_of(model: Model) -> Likelihood | None:
    return model.likelihood() if isinstance(model, Maximizing) else None


@dataclass(frozen=True)
class Likelihood(Model):
    covariances: ClassVar[tuple[str, ...]] = ("oim", "eim", "opg", "robust", "bootstrap")

    @abstractmethod
    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        """The parameters, in the order in which they are reported."""

    @abstractmethod
    def loglik(self, block: Block, index: Index) -> Jet:
        """Each row's log-likelihood, with every constant."""

    @abstractmethod
    def starts(self, data: Dataset) -> list[Start]:
        """Where to start. With several, the highest maximum wins."""

    def likelihood(self) -> Likelihood:
        return self

    def further_starts(self, data: Dataset, layout: Layout, agreed: bool) -> Iterable[Array]:
        """Where else to look for maxima in short data. `agreed` says that all of `starts` reached the same one."""
        return ()

    def hermite(self, block: Block, index: Index, order: int) -> Moments | None:
        """With normal errors, the Hermite residuals h₁..h_order and their covariances given x."""
        return None

    def expected(self, block: Block, index: Index) -> Mapping[Pair, Value] | None:
        """Each row's expected information by pair of indices, if it has a closed form."""
        moments = self.hermite(block, index, 2)
        return None if moments is None else by_index(moments, index)[1]

    def parts(self) -> list[Part[Likelihood]]:
        """The single-index likelihoods that it is the sum of, in which the bias from many levels can be corrected."""
        return [Part(self)] if isinstance(self, Absorbing) else []

    def sidedness(self, data: Dataset) -> float:
        """How far the rows only show a side of the index: 1 in a probit, and 0 where some rows pin it."""
        return float(data.tally.keys() <= {LEFT, RIGHT})

    def possible_outcomes(self, data: Dataset) -> Outcomes | None:
        """The outcomes that rows might have had, if the model and the data say. A correction is then closer."""
        return self._either_outcome if self.binary_event else None

    def _either_outcome(self, block: Block, index: Index) -> Possible:
        for y in (0.0, 1.0):
            kinds = self.classify_rows({"y": np.array([y])})
            rows = block._replace(kind=block.kind if kinds is None else int(kinds[0])).assign(y=y)
            yield np.exp(self.loglik(rows, index).value), rows

    def expected_information(self, data: Dataset, estimate: Estimate) -> Array:
        def of_block(block: Block) -> Array | None:
            expected = self.expected(block, Indices(estimate.layout, estimate.params, block))
            return None if expected is None else indices.curvature(estimate.layout, block, expected)

        information: Array | None = data.sum(of_block)
        return super().expected_information(data, estimate) if information is None else information

    def totals(self, layout: Layout, theta: Array, block: Block) -> tuple[float, Array, Any]:
        return levels.totals(layout, block, self.loglik(block, Indices(layout, theta, block, order=2)))

    def _slope(self, layout: Layout, theta: Array, block: Block) -> tuple[float, Array]:
        rows = self.loglik(block, Indices(layout, theta, block, order=1))
        return block.total(rows.value), indices.gradient(layout, block, rows.first)

    def scores(self, layout: Layout, theta: Array, block: Block) -> Scores:
        rows = self.loglik(block, Indices(layout, theta, block, order=1))
        return Scores(indices.row_gradients(layout, block, rows.first))

    def unit_logliks(self, layout: Layout, theta: Array, block: Block) -> Scores:
        """Each unit's log-likelihood, as a matrix of one row."""
        return Scores(np.broadcast_to(self.loglik(block, Indices(layout, theta, block)).value, (1, block.size)))

    def layout(self, data: Dataset) -> Layout:
        return Layout([*self.groups(data.widths), *absorption.level_groups(data.widths)])

    def takes_scale(self, widths: Mapping[str, int]) -> bool:
        """Whether the scale may vary by row."""
        return any(group.design == "scale" for group in self.groups({**widths, "scale": 1}))

    def constrainable(self, data: Dataset) -> Layout:
        return self.layout(data)

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        layout = self.layout(data)
        if absorption.roles(data.widths):
            data, start = (
                (data, self.start_for_levels(data)) if start is None else (absorption.certain_levels(data)[0], start)
            )
        try:
            best = self.search(data, layout) if start is None else self.climb(data, layout, layout.pack(start))
        except NoMaximumError as error:
            raise self.explain(error, layout, data) from None
        found = self.estimate(layout, best, data.constraints)
        others = [
            {"llf": float(other.value), "values": replace(found, params=other.theta).coefficients(data.bases).tolist()}
            for other in best.others
        ]
        return replace(found, statistics=found.statistics | {"other_maxima": others}) if others else found

    def start_for_levels(self, data: Dataset) -> Start:
        """The fit with one intercept for all absorbed levels."""
        pooled = absorption.pooled(data, constant=True)
        try:
            thin = pooled.thinned(start_rows(sum(pooled.widths.values()))).kept()
            found = self.fit(thin)
        except CornerfitError:
            found = self.fit(pooled)
        start = found.layout.unpack(found.params)
        return start | {
            MAIN.location: start[MAIN.location][:-1],
            absorption.roles(data.widths)[0]: start[MAIN.location][-1],
        }

    def searched(self, layout: Layout, theta: Array) -> Array:
        """The parameters as a `Maximum` holds them, and as derivatives are taken by them."""
        return theta

    def estimate(self, layout: Layout, best: Maximum, constraints: ParameterMap | None) -> Estimate:
        if isinstance(best.information, levels.Bordered):
            theta = best.theta
            return absorption.estimate(
                layout, best, lambda block, order: self.loglik(block, Indices(layout, theta, block, order))
            )
        return Estimate(
            layout,
            best.theta,
            bread(best.information, constraints),
            lambda block: self.scores(layout, best.theta, block),
            best.value,
            constraints=constraints,
            curvature=self.curvature(layout, best),
        )

    def curvature(self, layout: Layout, best: Maximum) -> Curvature | None:
        """The rows' information. A model that writes its own `scores` has other units than those of `loglik`."""
        if type(self).scores is not Likelihood.scores:
            return None
        return Curvature.of(lambda block: self.loglik(block, Indices(layout, best.theta, block, 2)), best.information)

    def climb(self, data: Dataset, layout: Layout, start: Array) -> Maximum:
        return newton.maximize(
            lambda theta: data.sum(lambda block: self.totals(layout, theta, block)),
            self.allowed(data, layout, start),
            data.maxiter,
            constraints=data.constraints,
        )

    def climb_beside(
        self, data: Dataset, layout: Layout, start: Array, known: Iterable[Maximum | NoMaximumError]
    ) -> Maximum:
        """A climb that may stop once it is sure to end at a maximum that is `known`."""
        return self.climb(data, layout, start)

    def allowed(self, data: Dataset, layout: Layout, start: Array) -> Array:
        """The start, moved to where it meets the constraints."""
        if data.constraints is None or data.constraints.holds(start):
            return start
        information = data.sum(lambda block: self.totals(layout, start, block))[2]
        near = data.constraints.nearest(start, information, layout.slices.values())
        correlations = [layout[group.name].start for group in layout if group.link == "atanh"]
        if len(correlations) > 1 and not np.isfinite(data.sum(lambda block: self.totals(layout, near, block)[0])):
            near[correlations] = 0.0  # beside the fixed ones, the others made no correlation matrix
            return data.constraints.completed(near)
        return near

    def search(self, data: Dataset, layout: Layout) -> Maximum:
        """Try the starts on a subsample, and finish the best on all rows."""
        return from_subsample(
            data,
            data.thinned(start_rows(layout.size)),
            search=lambda rows: highest(self.ends(rows, layout)),
            finish=lambda rough: self._finish(data, layout, rough),
            rough=lambda thin: self.pick(thin, layout),
        )

    def _finish(self, data: Dataset, layout: Layout, rough: Maximum) -> Maximum:
        """A subsample's maxima, climbed on all rows."""
        start = rough.theta
        if data.blocks.resident:  # otherwise reading is the cost, and only fewer passes save anything
            start = approach(lambda at: data.sum(partial(self._slope, layout, at)), rough, data.rows, data.constraints)
        best = self.climb(data, layout, start)
        return highest(self._with_more([best], data, layout, (other.theta for other in rough.others)))

    def pick(self, thin: Dataset, layout: Layout) -> Maximum | None:
        """The maximum that a subsample points to; None if every start must be tried on all rows."""
        return highest(self.ends(thin, layout))

    def ends(self, data: Dataset, layout: Layout) -> list[Maximum | NoMaximumError]:
        """Where each start leads, the highest first."""
        ends: list[Maximum | NoMaximumError] = []
        for start in self.starts(data.constrained(None)):
            try:
                ends.append(self.climb_beside(data, layout, layout.pack(start), ends))
            except NoMaximumError as error:
                ends.append(error)
        ends.sort(key=lambda end: -end.value - 1e-6 * isinstance(end, Maximum))
        agreed = all(isinstance(end, Maximum) and end.value > ends[0].value - _SAME_HEIGHT for end in ends)
        more = self.further_starts(data, layout, agreed) if data.count() < _AMPLE_ROWS else ()
        return self._with_more(ends, data, layout, more)

    def _with_more(
        self, ends: list[Maximum | NoMaximumError], data: Dataset, layout: Layout, starts: Iterable[Array]
    ) -> list[Maximum | NoMaximumError]:
        """`ends` and the maxima that more starts reach. From a far start, an end at a boundary proves nothing."""
        for start in starts:
            with contextlib.suppress(NoMaximumError):
                end = self.climb_beside(data, layout, start, ends)
                ends.insert(sum(known.value > end.value - _SAME_HEIGHT for known in ends), end)
        return ends

    def explain(self, error: NoMaximumError, layout: Layout, data: Dataset) -> CornerfitError:
        """The error in this model's words. One left as `NoMaximumError` gets the drifting parameter's name."""
        return error
