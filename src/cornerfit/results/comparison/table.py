"""The table of `cf.compare`: each fit's likelihood, held-out error, mean and effects, all for one outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers import predictions
from cornerfit.answers.answer import Answer
from cornerfit.answers.plausibility import absurdity
from cornerfit.data.formula.parsing import logged
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.blocks import INSIDE, LEFT
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, InapplicableError, count, listing
from cornerfit.estimation.models.model import Target
from cornerfit.numerics import Array
from cornerfit.results.collection import FitCollection
from cornerfit.results.comparison.folds import Folds
from cornerfit.results.comparison.outcome import INDICATOR, SharedOutcome, explained_besides
from cornerfit.results.fit import Fit
from cornerfit.writing.cells import number

_MEASURES = LLF, BIC, ERROR, MEAN, ZEROS = ("log-likelihood", "BIC", "CV RMSE", "predicted mean", "predicted zeros")
Columns = dict[str, dict[str, float]]
_SAME_LIMIT = 1e-3  # relative, since a limit in logs is often typed to a few digits


class Comparison(Answer):
    """What `cf.compare` returns. `models` holds the fits, and puts any question to all of them."""

    models: FitCollection[Fit] | None = None  # not pickled, since fits hold on to their data


def side_by_side(
    fits: Mapping[str, Fit],
    shared: SharedOutcome,
    folds: int | None,
    cluster: str | None = None,
    notes: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Comparison:
    """`cluster` replaces the fits' own in the folds. Any of the `names` that has no fit gets a blank column."""
    entrants = _Entrants(fits, shared, _Totals.of(fits, shared))
    dealt, dealing = entrants.folds(folds, cluster)
    columns: Columns = {name: {} for name in fits}
    remarks = [*notes, *(note for fit in fits.values() for note in fit.record.notes)]
    entrants.add_likelihoods(columns, remarks)
    for name in fits:
        with workers.step(f"The predictions of {name}"):
            entrants.add_predictions(name, columns[name], remarks, dealt)
    lacking = {ERROR: dealt is None, MEAN: shared.y is None, ZEROS: not any(ZEROS in c for c in columns.values())}
    rows = dict.fromkeys([*_MEASURES, *(row for column in columns.values() for row in column)])
    table = Comparison(columns, [row for row in rows if not lacking.get(row)], list(names or fits), dtype=float)
    table.models = FitCollection(fits)
    table.title = f"Models of {shared.text}: fit" + ("" if shared.y is None else ", and average effects on its mean")
    table.notes = (*entrants.legend(), *dealing, *dict.fromkeys(remarks))
    return table


def _likelihoods(fits: Mapping[str, Fit], notes: list[str]) -> dict[str, Fit]:
    """The fits that have one. A two-step that was chosen by default stands for its fit by maximum likelihood."""
    found = {}
    for name, own in fits.items():
        try:
            fit = own.as_likelihood()
        except CornerfitError as error:
            notes.append(f"{name} has no likelihood. {error}")
            continue
        if fit is not own:
            notes.append(f"The log-likelihood and BIC of {name} are those of its fit by maximum likelihood.")
        if np.isfinite(fit.llf) and not fit.model.quasi:
            found[name] = fit
    return found


def _plainest(fits: Mapping[str, Fit], shared: SharedOutcome) -> str:
    """The fit that sees most of y, on its own scale."""
    return min(fits, key=lambda name: (INDICATOR in fits[name].recipe.responses, shared.is_transformed_in(fits[name])))


@dataclass(frozen=True)
class _Totals:
    """What one pass shows of the outcome, and of how each fit sees it."""

    mean: float
    zeros: float  # their share
    jacobians: dict[str, float]  # the sum of their logs
    censored: dict[str, int]  # the rows whose likelihood is a probability
    censors_zeros: dict[str, bool]  # whether those on the left are just the zeros
    unlike: dict[tuple[str, str], int]  # the rows that two fits censor differently

    @staticmethod
    def of(fits: Mapping[str, Fit], shared: SharedOutcome) -> _Totals:
        plainest = _plainest(fits, shared)

        def of_kinds(frame: Frame) -> tuple[Any, ...]:
            seen = {name: shared.seen(fit, frame) for name, fit in fits.items()}
            zero = shared.y is not None and shared.recorded(frame) == 0
            return (
                {name: np.dot(shared.weights(frame), own.log_jacobian) for name, own in seen.items()},
                {name: np.count_nonzero(own.kinds != INSIDE) for name, own in seen.items()},
                {name: np.count_nonzero((own.kinds == LEFT) != zero) for name, own in seen.items()},
                {(a, b): np.count_nonzero(seen[a].kinds != seen[b].kinds) for a in seen for b in seen},
            )

        def of_values(frame: Frame) -> tuple[Any, ...]:
            y, zero = _explained(shared, fits[plainest], frame), shared.recorded(frame) == 0
            weight = np.where(np.isnan(y), 0.0, shared.weights(frame))
            sums = [weight.sum(), np.dot(weight, np.nan_to_num(y)), np.dot(weight, y == 0)]
            alike = partial(np.isclose, y, rtol=_SAME_LIMIT, atol=0.0, equal_nan=True)
            return np.array(sums), {
                name: np.count_nonzero(~alike(shared.values(fit, frame)) & ~zero) for name, fit in fits.items()
            }

        kinds, values = shared.sample.frames(shared.names).sum(
            lambda frame: (of_kinds(frame), None if shared.y is None else of_values(frame))
        )
        jacobians, censored, not_zeros, unlike = kinds
        (weight, total, zeros), other_values = values or ([1.0, np.nan, 0.0], {})
        for name, rows in other_values.items():
            if rows:
                raise CornerfitError(
                    f"cf.compare needs fits of the same outcome, but {plainest} and {name} see {shared.text} "
                    f"differently in {count(rows, 'row')}, which one of them moves to a limit or takes as unselected. "
                    "Give them the same limits and the same selection."
                )
        at_zero = {name: not rows for name, rows in not_zeros.items()}
        return _Totals(total / weight, zeros / weight, jacobians, censored, at_zero, unlike)


def _explained(shared: SharedOutcome, fit: Fit, frame: Frame) -> Array:
    """y by the plainest fit. If even that has an indicator of selection, the unselected rows have no outcome."""
    values, indicator = shared.values(fit, frame), fit.recipe.responses.get(INDICATOR)
    return values if indicator is None else np.where(indicator.numbers(frame) > 0, values, np.nan)


@dataclass(frozen=True)
class _Entrants:
    """The fits, with what their columns and the notes are worked out from."""

    fits: Mapping[str, Fit]
    shared: SharedOutcome
    totals: _Totals

    @property
    def _counts_unselected(self) -> bool:
        """Whether an unselected row counts as a 0, as it must beside a fit that has no indicator of selection."""
        return any(INDICATOR not in fit.recipe.responses for fit in self.fits.values())

    def folds(self, folds: int | None, cluster: str | None) -> tuple[Folds | None, list[str]]:
        """With the notes that describe them."""
        if folds is None or self.shared.y is None:
            return None, []
        y = partial(_explained, self.shared, self.fits[_plainest(self.fits, self.shared)])
        dealt = Folds.of(self.shared, list(self.fits.values()), y, folds, cluster)
        return dealt, [f"CV RMSE is the error of the predicted mean out of sample {dealt.description}"]

    def legend(self) -> list[str]:
        sample, totals = self.shared.sample, self.totals
        described = [count(sample.observations, "observation")]
        if self.shared.y is not None:
            described.append(f"a mean of {number(totals.mean)}{'' if self._counts_unselected else ' where selected'}")
        if totals.zeros:
            described.append(f"a share of zeros of {number(totals.zeros)}")
        notes = [f"The sample has {listing(described)}."]
        if sample.request.weights and not sample.request.frequency:
            notes.append("Under sampling weights the log-likelihood is a pseudo-likelihood, and has no BIC.")
        else:
            notes.append("A lower BIC is better.")
        if any(map(self.shared.is_transformed_in, self.fits.values())):
            notes.append(f"Every log-likelihood is that of {self.shared.text} itself, with its Jacobian.")
        return notes

    def add_likelihoods(self, columns: Columns, notes: list[str]) -> None:
        """Only those of the same events as the one that censors most. A mass does not compare with a density."""
        likelihoods, censored = _likelihoods(self.fits, notes), self.totals.censored
        if not likelihoods:
            return
        model = min(likelihoods, key=lambda name: (explained_besides(likelihoods[name]), -censored[name]))
        for name, fit in likelihoods.items():
            left_out = f"The likelihood of {name} is left out, since it"
            if (besides := explained_besides(fit)) != explained_besides(likelihoods[model]):
                notes.append(f"{left_out} is that of {listing(besides)} too.")
            elif rows := self.totals.unlike[name, model]:
                notes.append(f"{left_out} does not censor the same rows as {model} ({rows:,} differ).")
            else:
                jacobian = self.totals.jacobians[name]
                columns[name] |= {LLF: fit.llf + jacobian, BIC: fit.bic - 2 * jacobian}
                if besides:
                    notes.append(
                        f"The likelihood of {name} is that of {listing(besides)} too, so it does not compare with one "
                        f"of {self.shared.text} alone."
                    )

    def add_predictions(self, name: str, column: dict[str, float], notes: list[str], dealt: Folds | None) -> None:
        if self.shared.y is None:
            return
        fit = self.fits[name]
        try:
            if self.totals.zeros and self.totals.censors_zeros[name] and "probability" in fit.model.targets:
                column[ZEROS] = _share_at_left(fit)
            targets = self._targets(fit)
            if absurd := absurdity(fit, targets[0]):
                raise CornerfitError(absurd)
            self._add_means(name, targets, column, notes)
        except CornerfitError as error:
            notes.append(f"{name} has no means or effects. {error}")
            return
        try:
            column[ERROR] = np.nan if dealt is None else dealt.error(fit, partial(_predicted, targets))
        except CornerfitError as error:
            notes.append(f"{name} has no held-out error. {error}")

    def _targets(self, fit: Fit) -> list[Target]:
        """Those whose product predicts the shared outcome."""
        observed, outcome = fit.model.observed_target(), fit.recipe.responses["y"]
        levels = self.shared.is_transformed_in(fit)
        if observed is None:
            raise InapplicableError(f"{fit.title} does not predict the outcome as it is seen.")
        if levels and logged(outcome) is None:
            raise InapplicableError(f"Only a log can be undone, and its outcome is {outcome.text}.")
        if observed.name == "quantile":
            return [fit.resolve("median", observed.quantile, levels)]
        target = fit.resolve(observed.name, levels=levels)
        with_zeros = INDICATOR in fit.recipe.responses and self._counts_unselected
        return [target, fit.resolve("probability")] if with_zeros else [target]

    def _add_means(self, name: str, targets: list[Target], column: dict[str, float], notes: list[str]) -> None:
        fit, target = self.fits[name], targets[0]
        if target.name == "quantile":
            notes.append(f"{name} gives a quantile and no mean, so its held-out error is that of the quantile.")
        elif len(targets) > 1:
            notes.append(
                f"{name} predicts 0 for an unselected row. For its mean and effects with those zeros, leave the "
                "indicator out of select=."
            )
        else:
            levels = target.levels is not None
            seen = fit.recipe.responses.get(INDICATOR)
            rows: dict[str, Any] = {"levels": levels, "subset": seen and f"({seen.typed}) == 1"}
            column[MEAN] = fit.means(target.name, **rows)["estimate"].iloc[0]
            if fit.catalogue.variables:
                effects = fit.effects(target.name, **rows)["estimate"]
                column |= {f"effect of {variable}": value for variable, value in effects.items()}


def _share_at_left(fit: Fit) -> float:
    if "left" in fit.model.targets and INDICATOR not in fit.recipe.responses:
        return float(fit.means("left")["estimate"].iloc[0])
    return 1 - float(fit.means("probability")["estimate"].iloc[0])


def _predicted(targets: Sequence[Target], fit: Fit, rows: pd.DataFrame) -> Array:
    factors = [predictions.aligned(*predictions.predictions(fit, rows, target, None, True)) for target in targets]
    product: Array = np.prod([factor.to_numpy()[:, 0] for factor in factors], axis=0)
    return product
