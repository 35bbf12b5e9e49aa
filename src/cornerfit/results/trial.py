"""A sample of a long table, on which a diagnosis finds the remedies that are not worth fitting to all rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.measures import row_logliks
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table, picked
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.capabilities import Integrating
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.estimation.options.survey import SURVEY_OPTIONS
from cornerfit.numerics import Array
from cornerfit.results.fit import Fit

FEWEST_ROWS = 20_000
_ROWS_PER_PARAMETER = 60
_STEPS = (4, 25)  # a sample has one row in at least and at most so many
_ERRORS = 4.0  # standard errors by which a sample may understate a gain
_OF_THE_DESIGN = (*ERROR_OPTIONS, *SURVEY_OPTIONS, "cluster", "strata", "subset")  # BIC takes no notice of these


class Gain(NamedTuple):
    """In the log-likelihood of all rows."""

    likely: float
    most: float
    parameters: int


@dataclass(frozen=True)
class Trial:
    """`weights` make the `rows` stand for all."""

    fit: Fit
    rows: Table
    weights: Array

    @staticmethod
    def of(fit: Fit) -> Trial | None:
        """Evenly spaced rows in the order of their likelihood, and so neither by their place nor by their units.

        None if the table is short or not in memory, or if its rows are not fitted one by one.
        """
        sample, record = fit.rows_needed().sample, fit.record
        size = max(FEWEST_ROWS, _ROWS_PER_PARAMETER * record.free_parameters, sample.rows // _STEPS[1])
        if sample.rows < _STEPS[0] * size or not sample.source.resident:
            return None
        if likelihood_of(fit.model) is None or fit.model.quasi or isinstance(fit.model, Integrating):
            return None
        if record.constructed or record.correction or "entity" in fit.specification.options:
            return None
        loglik, name, builder = row_logliks(fit), sample.request.weights, sample.builder(fit.model.classify_rows)

        def of_frame(frame: Frame) -> Array:
            weights = frame.numbers(name) * builder.weight_unit if name else np.ones(frame.size)
            return np.array([*loglik(frame), weights])

        logliks, kinds, weights = np.hstack(sample.frames(sample.request.variables()).gather(of_frame))
        if not np.isclose(np.dot(weights, logliks), fit.llf):  # as when the objective is only a quasi-likelihood
            return None
        # Units shift the densities but not the probabilities, so each kind of row has its own stretch of the order.
        key = logliks + kinds * (np.ptp(logliks) + 1)
        order = np.lexsort([weights, key]) if name else np.argsort(key)
        chosen = np.sort(order[((np.arange(size) + 0.5) * (len(order) / size)).astype(np.intp)])
        scaled = weights[chosen] * (weights.sum() / weights[chosen].sum())
        return Trial(fit, picked(sample.table, chosen), scaled)

    def _refit(self, without: Sequence[str] = (), **changes: Any) -> tuple[Array, int] | None:
        """Each row's log-likelihood, and the number of parameters; None if the sample is too small for this model."""
        with suppress(CornerfitError):
            other = self.fit.refit(without=(*_OF_THE_DESIGN, *without), rows=self.rows, small_sample=False, **changes)
            sample, loglik = other.rows_needed().sample, row_logliks(other)
            if sample.rows == len(self.weights):
                found = sample.frames(sample.request.variables()).gather(lambda frame: loglik(frame)[0])
                return np.concatenate(found), other.record.free_parameters
        return None

    @cached_property
    def _unchanged(self) -> tuple[Array, int] | None:
        return self._refit()

    def gain(self, changes: Mapping[str, Any]) -> Gain | None:
        """What a refit with these changes would gain on all rows, if the sample can tell."""
        if (before := self._unchanged) is None or (after := self._refit(**changes)) is None:
            return None
        gains, added = self.weights * (after[0] - before[0]), after[1] - before[1]
        # Each parameter gains ½ by chance, however few the rows.
        chance = (self.fit.rows_needed().sample.rows / len(gains) - 1) / 2
        likely = gains.sum() - chance * added
        # What the fit loses to outliers that the sample lacks, a remedy may win back.
        missed = abs(np.dot(self.weights, before[0]) - chance * before[1] - self.fit.llf)
        most = likely + _ERRORS * gains.std() * np.sqrt(len(gains)) + missed
        return Gain(float(likely), float(most), added) if np.isfinite(most) else None
