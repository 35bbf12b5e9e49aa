"""Cross-validation of a predicted mean, with folds that depend on what the rows hold and not on their order.

A cluster or a panel's entity stays whole within a fold, and each stratum is spread evenly over the folds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table, View, from_pandas
from cornerfit.engine.passes.groups import joint_key
from cornerfit.errors import CornerfitError, count, listing
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.estimation.options.survey import SURVEY_OPTIONS
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.codes import lexical_order
from cornerfit.results.comparison.outcome import SharedOutcome
from cornerfit.results.fit import Fit

DEFAULT_FOLDS = 5  # or one for each cluster, if there are fewer
_ALL_ROWS = 2**40
_TRAINED = "copies in the other folds"
# A fold's fit needs no errors, and its rows have met the subset already.
_NOT_FOR_FOLDS = (*ERROR_OPTIONS, *SURVEY_OPTIONS, "cluster", "strata", "subset", "start")


@dataclass(frozen=True)
class Folds:
    """For each fold, `trained` says how many copies of each row are fitted, and `scored` how many are predicted, each
    with its `weight`. A row whose category the other folds lack cannot be predicted, and is not scored."""

    table: pd.DataFrame
    y: Array
    trained: Integers
    scored: Integers
    weight: Array
    copies: str | None  # the column of frequencies
    description: str

    @staticmethod
    def of(
        shared: SharedOutcome, fits: Sequence[Fit], outcome: Callable[[Frame], Array], folds: int, cluster: str | None
    ) -> Folds:
        """`outcome` gives y, or NaN for a row that is not to be scored. `cluster` replaces the fits' own."""
        sample, request = shared.sample, shared.sample.request
        if not sample.source.resident:
            raise CornerfitError("Cross-validation needs the data in memory. Read them first, or pass folds=None.")
        cluster, stratum = cluster or _stated(fits, "cluster") or _stated(fits, "entity"), _stated(fits, "stratum")
        periods = [fit.specification.options.get("time") for fit in fits]
        names = list(dict.fromkeys([*shared.names, *filter(None, [cluster, *periods])]))
        sample.with_keys({"cluster": cluster} if cluster else {})  # refuses a column that is absent or has gaps

        def read(frame: Frame) -> tuple[pd.DataFrame, Array, Integers]:
            return frame.to_pandas()[names], outcome(frame), np.reshape(list(_levels(fits, frame)), (-1, frame.size))

        # In a single frame, the columns are views of the user's.
        tables, outcomes, levels = zip(*sample.table.frames(names, _ALL_ROWS).gather(read), strict=True)
        table, y = pd.concat(tables, ignore_index=True), np.concatenate(outcomes)
        weight = table[request.weights].to_numpy(float) if request.weights else np.ones(len(y))
        copies = weight if request.frequency else np.ones(len(y))
        order = _by_content(table, y)
        if stratum:
            order = order[np.argsort(_in_turn(table, [stratum], order), kind="stable")]
        if cluster:
            turns = _in_turn(table, [*filter(None, [stratum]), cluster], order)
            if folds == DEFAULT_FOLDS:
                folds = int(np.clip(turns.max() + 1, 2, folds))
            held = _deal_whole(order, turns, folds) * copies
        else:
            held = _deal(order, copies, folds)
        if not held.any(axis=1).all():
            raise CornerfitError(
                f"There are too few {'clusters' if cluster else 'rows'} for {count(folds, 'fold')}. Lower folds=."
            )
        counts = np.min_scalar_type(int(copies.max()))
        held = held.astype(counts)
        known = np.array([_seen(np.concatenate(levels, axis=1), copies > out) for out in held])
        if not (scored := held * known * ~np.isnan(y)).any():
            raise CornerfitError(
                "No held-out row can be predicted, since each has a category or an absorbed level that the other folds "
                "lack, as with a fixed effect for each cluster. Pass folds=None."
            )
        constructed = [name for fit in fits for name in fit.record.constructed if not sample.source.origin.has(name)]
        return Folds(
            table.drop(columns=constructed, errors="ignore"),
            y,
            copies.astype(counts) - held,
            scored,
            weight / copies if request.weights else np.broadcast_to(1.0, len(y)),
            request.copies,
            _described(fits, folds, cluster, stratum, unscored=int((held * ~known).sum())),
        )

    def error(self, fit: Fit, predict: Callable[[Fit, pd.DataFrame], Array]) -> float:
        """The root of the mean squared error in the rows held out."""
        limits = fit.recipe.limits_as_options(fit.record.limit_options)
        specification, squares = fit.specification.changed(None, None, _NOT_FOR_FOLDS, **limits), 0.0
        for trained, scored in zip(self.trained, self.scored, strict=True):
            rows = scored > 0
            predicted = predict(specification.fit(self._training(trained)), self.table[rows])
            if lacking := int(np.isnan(predicted).sum()):
                raise CornerfitError(f"It cannot predict {count(lacking, 'row')} of a fold from the other folds.")
            squares += np.dot(scored[rows] * self.weight[rows], (self.y[rows] - predicted) ** 2)
        return float(np.sqrt(squares / np.dot(self.scored.sum(axis=0), self.weight)))

    def _training(self, trained: Integers) -> Table:
        """A view, since a copy would be held beside the fit's design."""
        copies = self.copies or _TRAINED
        # Joined, since pandas warns of an insertion beside a hundred separate columns.
        parts = [self.table.drop(columns=copies, errors="ignore"), pd.DataFrame({copies: trained.astype(float)})]
        table = from_pandas(pd.concat(parts, axis=1), shared=False)
        table.index_names = {_TRAINED}  # which a formula's dot passes over
        return View(table, lambda frame: frame.where(frame.numbers(copies) > 0), [copies])


def _stated(fits: Sequence[Fit], role: str) -> str | None:
    """The column that the fits have for their clusters, entities or strata, if any of them has one."""
    columns = sorted({keys[role] for fit in fits if role in (keys := fit.rows_needed().sample.request.keys)})
    if len(columns) > 1:
        remedy = "Refit them with the same strata" if role == "stratum" else "Name the one to keep whole by cluster="
        raise CornerfitError(
            f"The fits have different {role} columns, {listing(columns)}. {remedy}, or pass folds=None."
        )
    return columns[0] if columns else None


def _levels(fits: Sequence[Fit], frame: Frame) -> Iterable[Integers]:
    """Each row's level of every category, listed or absorbed."""
    for fit in fits:
        request = fit.rows_needed().sample.request
        for design in set(fit.recipe.designs.values()):
            for factor in design.factors:
                if factor.levels:
                    complete, positions = frame.complete(factor.expression.variables), np.full(frame.size, -1)
                    positions[slice(None) if complete is None else complete] = factor.positions(frame.where(complete))
                    yield positions
        for name in request.absorb:
            yield reduce(joint_key, map(frame.keys, request.columns_of(name)))


def _described(fits: Sequence[Fit], folds: int, cluster: str | None, stratum: str | None, unscored: int) -> str:
    whole = f", each {cluster} within one" if cluster else ""
    spread = f", each {stratum} spread over them" if stratum else ""
    sentences = [f"({folds} folds{whole}{spread})."]
    if unscored:
        sentences.append(f"It omits {count(unscored, 'row')} of categories that one fold holds alone.")
    if not cluster and any(fit.errors.survey and fit.errors.survey.replicates for fit in fits):
        sentences.append("Replicate weights name no clusters, so pass cluster= if the data have them.")
    return " ".join(sentences)


def _by_content(table: pd.DataFrame, y: Array) -> Integers:
    """The rows by outcome, and then by each column. Neither units nor the columns' types change this order."""

    def ranked(column: pd.Series) -> Array:
        plain = column.dtype.kind in "biufM"
        if plain and not column.hasnans:
            return column.to_numpy()
        codes = pd.factorize(column if plain else column.astype(str), sort=True)[0]
        return np.where(plain & (codes < 0), len(codes), codes)

    return lexical_order(map(ranked, [pd.Series(y), *(column for _, column in table.items())]), len(y))[0]


def _deal(order: Integers, copies: Array, folds: int) -> Array:
    """The copies of each row in each fold, when they are dealt in turn. Every fold gets its share of the zeros."""
    last = np.empty(len(order))
    last[order] = np.cumsum(copies[order]) - 1
    fold = np.arange(folds)[:, None]
    return (last - fold) // folds - (last - copies - fold) // folds


def _in_turn(table: pd.DataFrame, columns: list[str], order: Integers) -> Integers:
    """For the rows in `order`, the number of each one's group, counted by first appearance."""
    return table.take(order).groupby(columns, sort=False, observed=True).ngroup().to_numpy()


def _deal_whole(order: Integers, turns: Integers, folds: int) -> Mask:
    """Clusters are dealt in the order of their first rows."""
    turn = np.empty(len(order), int)
    turn[order] = turns
    return turn % folds == np.arange(folds)[:, None]


def _seen(positions: Integers, trained: Mask) -> Mask:
    """Whether each of a row's categories occurs among the training rows."""
    known = np.ones(len(trained), bool)
    for levels in positions:
        known &= np.isin(levels, levels[trained])
    return known
