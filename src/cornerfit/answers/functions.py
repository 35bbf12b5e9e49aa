"""Functions of a fit's parameters, with all that their errors, tests and combinations need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cornerfit.answers import absorbed_errors
from cornerfit.answers.answer import Answer, ErrorsNote, NoErrorsNote, Origin, Reference
from cornerfit.answers.estimates import Chosen, row_names
from cornerfit.answers.intervals import bounded, on_log_scale
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted.inference_table import inference_table
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.options import constraints, small_sample
from cornerfit.inference.covariance import Covariance, lessened
from cornerfit.inference.hypotheses import TestResult
from cornerfit.inference.restrictions import Reader
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.rounding import CANCELLED
from cornerfit.numerics.scaling import spectrum

_ROW = "row of this answer"


@dataclass(frozen=True, eq=False)
class Functions:
    """An estimate is NaN where it is not identified. `reference` lacks its degrees of freedom, which are found here.

    `sampling` is the covariance owed to which rows were drawn, and to what short groups leave open. `draws` are the
    values at each of the bootstrap's estimates, if the intervals are to be their percentiles. `zero_with` has, for each
    function, the position of a parameter that is zero just when it is, and whose test is better than its own; or -1.
    `of_probabilities` marks functions of the probability of a binary outcome. Those that are `stuck` rest on an
    average of perfectly predicted rows alone, and have no error.
    """

    fit: FittedState
    origin: Origin
    estimates: Array
    gradients: Array
    reference: Reference
    sampling: Array | None = None
    draws: Array | None = None
    zero_with: Integers | None = None
    of_probabilities: bool = False
    stuck: Mask | bool = False

    @property
    def _judge(self) -> FittedState:
        """The state whose critical values apply. Intervals on the logit scale need no others than the fit's."""
        if not self.of_probabilities or np.isfinite(self.reference.bounds[0]).any():
            return self.fit
        return replace(self.fit, covariance=small_sample.of_probabilities(self.fit.covariance, self.fit.errors))

    def take(self, rows: Integers) -> Functions:
        low, high = (bound[rows] if np.ndim(bound) else bound for bound in self.reference.bounds)
        return replace(
            self,
            estimates=self.estimates[rows],
            gradients=self.gradients[rows],
            reference=self.reference._replace(bounds=(low, high)),
            sampling=None if self.sampling is None else self.sampling[np.ix_(rows, rows)],
            draws=None if self.draws is None else self.draws[:, rows],
            zero_with=None if self.zero_with is None else self.zero_with[rows],
            stuck=self._stuck[rows],
        )

    @property
    def _stuck(self) -> Mask:
        return np.broadcast_to(self.stuck, len(self.estimates))

    def answer(self, index: pd.Index, title: str, notes: Sequence[str] = ()) -> Answer:
        fit, known, reference = self._judge, ~np.isnan(self.estimates) & ~self._stuck, self.reference
        dense, df = fit.uncertainty(self.gradients)
        se, noise = absorbed_errors.errors(fit, self.gradients)
        se, df = np.where(np.isnan(dense) | ~known, np.nan, se), np.asarray(lessened(df, noise))
        if self.sampling is not None:
            se = np.sqrt(se**2 + np.diag(self.sampling))
        widening, reference = fit.covariance.widening, reference._replace(df=df, sandwich=bool(fit.covariance.leverage))
        table = inference_table(index, self.estimates - reference.null, se, reference.alpha, df, widening)
        table = bounded(table.assign(estimate=self.estimates), reference)
        table = constraints.untested(fit.specification, on_log_scale(table, reference, widening))
        if self.draws is not None:
            ends = np.quantile(self.draws, [reference.alpha / 2, 1 - reference.alpha / 2], axis=0)
            table[["lower", "upper"]] = np.where(known, ends, np.nan).T
        return Answer.of(table, title, [*self.lacking_notes(index, dense), *notes], reference, self.origin, self)

    def lacking_notes(self, index: pd.Index, errors: Array) -> list[NoErrorsNote]:
        """Why some of the rows that have an estimate have NaN among these `errors`."""
        notes = self.fit.error_notes(row_names(index), np.where(np.isnan(self.estimates) | self._stuck, 0.0, errors))
        if self._stuck.any():
            notes.append(_stuck_note(row_names(index[self._stuck])))
        return [*map(NoErrorsNote, notes)]

    def _beyond(self) -> tuple[Array | None, float]:
        """The covariance that does not come through the fit's root, and the noise that it adds to a test."""
        of_levels, noise = absorbed_errors.of_levels(self.fit, self.gradients)
        parts = [part for part in (of_levels, self.sampling) if part is not None]
        return np.sum(parts, axis=0) if parts else None, noise

    def covariance(self, rows: Integers) -> Array:
        own = self.take(rows)
        matrix, beyond = self.fit.covariance.matrix(own.gradients), own._beyond()[0]
        known = ~np.isnan(own.estimates + self.fit.uncertainty(own.gradients).se) & ~own._stuck
        return np.where(np.outer(known, known), matrix if beyond is None else matrix + beyond, np.nan)

    def _reader(self, names: list[str]) -> Reader:
        # A row without an estimate stands in as some number, so that its use can be refused by name.
        return Reader(names, np.where(np.isnan(self.estimates), np.pi, self.estimates), _ROW)

    def _through(self, names: list[str], values: Array, weights: Array) -> Functions:
        """The functions of these rows that have such values, and such derivatives by the rows."""
        if lacking := [names[i] for i in np.flatnonzero(np.isnan(self.estimates) & weights.any(axis=0))]:
            raise CornerfitError(
                f"The fit does not identify {listing(lacking)}. Use the other rows, which answer.dropna() selects."
            )
        if stuck := [names[i] for i in np.flatnonzero(self._stuck & weights.any(axis=0))]:
            raise InapplicableError(f"{_stuck_note(stuck)} Use the other rows, which answer.dropna() selects.")
        gradients = weights @ self.gradients
        gradients[np.abs(gradients) <= CANCELLED * (np.abs(weights) @ np.abs(self.gradients))] = 0.0
        sampling = None
        if self.sampling is not None:
            sampling = weights @ self.sampling @ weights.T
            sampling[np.abs(sampling) <= CANCELLED * (np.abs(weights) @ np.abs(self.sampling) @ np.abs(weights).T)] = 0
        plain = Reference(self.reference.alpha, np.inf)
        return Functions(self.fit, self.origin, values, gradients, plain, sampling, None, None, self.of_probabilities)

    def _logged(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """A ratio is set against a number on the log scale, as it is in its own row of the table."""
        rows = np.abs(weights).argmax(axis=1)
        slopes = weights[np.arange(len(rows)), rows]
        above = (self.estimates - self.reference.bounds[0])[rows]
        alone = (np.count_nonzero(weights, axis=1) == 1) & (np.abs(slopes) == 1) & np.isfinite(above) & (above > 0)
        alone &= above > values / slopes
        with np.errstate(all="ignore"):
            logs, by_log = -np.log1p(-values / slopes / above), weights / (slopes * above)[:, None]
        return np.where(alone, logs, values), np.where(alone[:, None], by_log, weights)

    def _parameters_tested(self, values: Array, weights: Array) -> Integers | None:
        """Those whose being zero is all that these restrictions say, if there are such."""
        if self.zero_with is None or np.any(np.count_nonzero(weights, axis=1) != 1):
            return None
        restrictions, rows = np.nonzero(weights)
        against_zero = np.allclose(values, weights[restrictions, rows] * self.estimates[rows], CANCELLED, 0.0)
        return np.unique(self.zero_with[rows]) if against_zero and self.zero_with[rows].min() >= 0 else None

    def test(self, chosen: Chosen, restrictions: Sequence[str]) -> TestResult:
        own = self.take(chosen.rows)
        labels, values, weights = own._reader(chosen.names).restrictions(restrictions)
        if (positions := own._parameters_tested(values, weights)) is not None:
            return self.fit.test_of_zeros("Wald test", ", ".join(labels), positions)
        if own.reference.logged:
            values, weights = own._logged(values, weights)
        tested = own._through(chosen.names, values, weights)
        matrix, noise = tested._beyond()
        if matrix is None and (settled := np.flatnonzero(~tested.gradients.any(axis=1))).size:
            raise InapplicableError(
                f"The model's own form settles {listing((repr(labels[at]) for at in settled), 4)}, whatever the data, "
                "so there is nothing to test. For an effect to differ between groups, add their interaction."
            )
        beyond = None if matrix is None else replace(_as_root(matrix), df=1 / noise if noise else None)
        return tested._judge.joint_test("Wald test", ", ".join(labels), values, tested.gradients, beyond)

    def combine(self, chosen: Chosen, expressions: Sequence[str], alpha: float | None) -> Answer:
        own = self.take(chosen.rows)
        labels, values, weights = own._reader(chosen.names).combinations(expressions)
        found, alpha = own._through(chosen.names, values, weights), own.reference.alpha if alpha is None else alpha
        draws = None
        if own.draws is not None:
            draws = np.array([Reader(chosen.names, draw, _ROW).combinations(expressions)[1] for draw in own.draws])
        found = replace(found, reference=Reference(alpha, np.inf), draws=draws)
        index, note = pd.Index(labels, name="combination"), found.errors_note()
        title = "Combinations of an answer's rows"
        answer = self.fit.with_intervals(lambda fit: replace(found, fit=fit).answer(index, title, [note]), alpha)
        answer.loc[answer["se"] == 0, ["z", "pvalue"]] = np.nan
        return answer

    def errors_note(self) -> ErrorsNote:
        rows = "with the rows' sampling variation" if self.origin.population else "rows held fixed"
        kind = "intervals" if self.draws is None else "percentile intervals"
        level = 100 * (1 - self.reference.alpha)
        return ErrorsNote(f"Delta-method errors ({self.fit.vcov_description}; {rows}) and {level:g}% {kind}.")


def _stuck_note(names: Sequence[str]) -> str:
    return (
        f"No standard error or interval is given for {listing(names, 4)}: a variance cannot be estimated for an "
        "average whose rows are all predicted perfectly, or for a comparison with one."
    )


def _as_root(matrix: Array) -> Covariance:
    """It may have negative directions, since the levels' errors are correlated with those of the other parameters."""
    values, vectors, units = spectrum(matrix)
    real = np.abs(values) > CANCELLED * len(values)
    return Covariance(units[:, None] * vectors[:, real] * np.sqrt(np.abs(values[real])), np.sign(values[real]))
