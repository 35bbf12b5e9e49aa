"""`effects`, `means` and `decompose`: from the user's question to a labelled table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd

from cornerfit.data.frame import Frame, plain
from cornerfit.data.request import Request
from cornerfit.data.sample import Sample, settle
from cornerfit.data.sources import open_table
from cornerfit.data.variables import Catalogue
from cornerfit.engine import indices, workers
from cornerfit.engine.levels import dense_part
from cornerfit.errors import CornerfitError, choose, count, listing, suggestion
from cornerfit.models.base import Target
from cornerfit.numerics import Array
from cornerfit.results import absorbed, predictions, quantities, targets
from cornerfit.results.answers import Answer, inference_table
from cornerfit.results.averages import Averages, Averaging, grid
from cornerfit.results.estimable import confounded, estimable
from cornerfit.results.quantities import Change, Quantities, constant
from cornerfit.results.rows import Rows
from cornerfit.results.standard_errors import column_names

if TYPE_CHECKING:
    from cornerfit.results.fit import Fit

_KINDS = {"slope": "effects on", "elasticity": "elasticities of", "semielasticity": "semi-elasticities of"}


class Averaged(TypedDict, total=False):
    """The keywords that all averaged answers share."""

    contrast: bool
    population: bool
    linked: bool
    data: Any
    alpha: float
    method: str
    quantile: float | None
    levels: bool


@dataclass(frozen=True)
class Question:
    at: Any = "average"
    by: Any = None
    contrast: bool = False
    population: bool = False
    linked: bool = True
    data: Any = None
    alpha: float = 0.05
    method: str = "normal"


def question(fit: Fit, target: str | None, at: Any, by: Any, options: Averaged) -> tuple[Target, Question]:
    others: dict[str, Any] = dict(options)
    if unknown := [name for name in others if name not in Averaged.__annotations__]:
        raise CornerfitError(
            f"There is no option {unknown[0]}= here. {suggestion(unknown[0], Averaged.__annotations__)}"
        )
    resolved = fit.resolve(target, others.pop("quantile", None), others.pop("levels", False))
    return resolved, Question(at, by, **others)


class _Asked:
    """A question, checked and set against a fit."""

    def __init__(self, fit: Fit, target: Target, question: Question) -> None:
        self.fit, self.question, self.predictor = fit, question, fit.predictor(target)
        self.by = column_names("by", question.by, 5)
        self.at: Mapping[str, Any] = question.at if isinstance(question.at, Mapping) else {}
        self.at_mean = not isinstance(question.at, Mapping) and choose("at", question.at, ("average", "mean")) == "mean"
        if self.at_mean and question.population:
            raise CornerfitError("population=True is about an average over rows, so it clashes with at='mean'.")
        needed = set(self.predictor.recipe.variables(self.predictor.designs))
        whole = fit.catalogue
        links = {
            name: link for name, link in whole.links.items() if question.linked and {name, link.a, link.b} <= needed
        }
        self.catalogue = Catalogue({name: v for name, v in whole.variables.items() if name in needed}, links)
        for name in self.at:
            quantities.require_variable(name, self.catalogue, "at", self.predictor.variables)
        self.listed, self.settings = grid(self.at)
        self.sample = self._population()
        self.notes = [
            f"{name} = {link}, so it moves with {listing(dict.fromkeys(link[1:]))}." for name, link in links.items()
        ]

    def _population(self) -> Sample:
        fit, data = self.fit, self.question.data
        if data is None:
            sample = fit.rows_needed("data=").sample
            sample.source.require(self.by, " to group by")
            return sample
        limits = {side: value for side, value in fit.recipe.values.items() if side in ("left", "right")}
        others = tuple(name for name in (*self.predictor.variables, *self.by) if name not in fit.recipe.limit_variables)
        keys = fit.errors.keys if self.question.population else {}
        request = Request(
            {}, {}, limits, keys, fit.recipe.weights, "freq_weights" in fit.specification.options, also=others
        )
        return replace(
            settle(fit.prepared(open_table(data, request.variables(), [*fit.recipe.labels, *keys.values()])), request),
            recipe=fit.recipe,
        )

    def identified(self, changes: list[Change], explicit: bool) -> list[Change]:
        """The changes that have an estimate. One asked for by name must have; the others are named in a note."""
        kept, lost = [], []
        probe = self._probe() if self.fit.left_out_columns else None
        for change in changes:
            if not change.values and self.catalogue.variables[change.variable].kind == "step":
                lost.append(
                    f"{change.variable} enters only through steps, so it has no slope. Ask for a change, as in "
                    f"variables={{{change.variable!r}: (a, b)}}."
                )
                continue
            usable = estimable(self.predictor, self.fit.left_out_columns, self.catalogue, change, probe)
            if probe is not None and confounded(self.fit, self.predictor, self.catalogue, change.variable, probe):
                usable = usable._replace(labels=())
            if gone := [label for label in change.labels if label not in usable.labels]:
                lost.append(
                    f"{listing(gone)}: no effect can be estimated, since a coefficient that it needs was left out."
                )
            kept += [usable] if usable.labels else []
        if not kept:
            raise CornerfitError(" ".join(lost) or "The model has no variable with an effect.")
        if explicit and len(kept) < len(changes):
            raise CornerfitError(" ".join(lost))
        self.notes += lost
        return kept

    def _probe(self) -> Frame:
        frames = self.sample.frames(self.predictor.variables).spread(1)
        first = frames.gather(lambda frame: frame.where(frame.complete(frame.columns)))[0]
        return first.take(np.arange(0, first.size, max(1, first.size // 256)))

    def blurred(self) -> Target:
        """The target, with a quantile's typical error."""
        target, fit = self.predictor.target, self.fit
        if target.name != "quantile":
            return target
        predictor, spread = self.predictor, fit.covariance.root[: dense_part(self.predictor.layout).size]

        def squares(frame: Frame) -> tuple[float, float] | None:
            rows = Rows(predictor, frame.where(frame.complete(predictor.variables)))
            if (
                free := predictor.model.unclipped(replace(target, levels=None), rows.indices(1), rows.block.columns)
            ) is None:
                return None
            weight = (
                rows.frame.numbers(predictor.recipe.weights) if predictor.recipe.weights else np.ones(rows.frame.size)
            )
            moved = np.dot(spread.T, indices.row_gradients(dense_part(predictor.layout), rows.block, free.first))
            return float(np.dot(np.square(moved), weight).sum()), float(weight.sum())

        found = self.sample.frames([*predictor.variables, *filter(None, [fit.recipe.weights])]).sum(squares)
        return target if found is None else replace(target, blur=float(np.sqrt(found[0] / found[1])))

    def answer(self, asked: Quantities, title: str) -> Answer:
        fit, question = self.fit, self.question
        variables = self.catalogue.variables
        fixed = [{name: constant(name, value, variables.get(name)) for name, value in s.items()} for s in self.settings]
        averaging = Averaging(self.predictor, self.catalogue, asked, fit.recipe.weights, self.by, fixed, self.at_mean)
        averages = averaging.over(self.sample)
        index, arrange = self._arrangement(asked, averages)
        estimate, gradients = arrange(averages.estimates), arrange(averages.gradients)
        if not np.isfinite(estimate).all():
            raise CornerfitError(
                f"The answer for {index[int(np.argmin(np.isfinite(estimate)))]} is not finite in some rows, as the "
                "slope "
                "of sqrt(x) at 0 or the elasticity of a target that is 0 or less. Ask for a finite change in "
                "variables=."
            )
        se = absorbed.errors(fit, gradients)
        if question.population:
            sampling = averaging.sampling_covariance(self.sample, averages, fit.errors.keys)
            se = np.sqrt(se**2 + np.diag(arrange(arrange(sampling).T)))
        table = inference_table(index, estimate, se, question.alpha, fit.df_resid)
        if asked.names == ("target",) and not question.contrast:
            fixed_limits = {side: at for side, at in fit.recipe.values.items() if isinstance(at, float)}
            low, high = predictions.bounds_of(self.predictor, fixed_limits)
            table["lower"], table["upper"] = predictions.within(
                estimate, table["upper"].to_numpy() - estimate, low, high
            )
        if (draws := fit.percentile_draws(question.method)) is not None:
            if question.population:
                raise CornerfitError("Percentile intervals hold the rows fixed, so they clash with population=True.")
            again = workers.in_order(
                lambda values: averaging.at_parameters(values).over(self.sample).estimates, list(draws)
            )
            ends = [question.alpha / 2, 1 - question.alpha / 2]
            table[["lower", "upper"]] = np.quantile(arrange(np.array(list(again)).T), ends, axis=1).T
        return Answer.of(table, title, [*self.notes, *self._closing_notes(averages)])

    def _arrangement(self, asked: Quantities, averages: Averages) -> tuple[pd.Index, Callable[[Array], Array]]:
        """The table's index, by quantity and then by cell, and the function that puts averages in that order."""
        cells = [
            (*group, *(plain(s[name]) for name in self.listed)) for group in averages.groups for s in self.settings
        ]
        contrast = self.question.contrast
        if contrast and len(cells) < 2:
            raise CornerfitError("contrast=True compares groups, so it needs by= or a list of values in at=.")

        def arrange(values: Array) -> Array:
            by_cell = values.reshape(len(cells), len(asked.labels), *values.shape[1:])
            by_cell = by_cell[1:] - by_cell[0] if contrast else by_cell
            return by_cell.swapaxes(0, 1).reshape(-1, *values.shape[1:])

        names = [*self.by, *self.listed]
        if contrast:
            self.notes.append(
                f"Differences from {listing(f'{n} = {v}' for n, v in zip(names, cells[0], strict=True))}."
            )
        lone = asked.names == ("target",) and bool(names)
        keys = [(*(() if lone else label), *cell) for label in asked.labels for cell in cells[contrast:]]
        names = [*(() if lone else asked.names), *names]
        index = (
            pd.Index([key[0] for key in keys], name=names[0])
            if len(names) == 1
            else pd.MultiIndex.from_tuples(keys, names=names)
        )
        return index, arrange

    def _closing_notes(self, averages: Averages) -> list[str]:
        question, notes = self.question, []
        if held := [f"{name} = {value}" for name, value in self.at.items() if name not in self.listed]:
            notes.append(f"With {listing(held)} in every row.")
        if self.sample.left_out and question.data is not None:
            notes += [f"{phrase}." for phrase in self.sample.left_out]
        if lacking := self.sample.rows - averages.rows:
            notes.append(f"{count(lacking, 'row')} lack a column that this answer needs, and are not in the average.")
        rows = "with the rows' sampling variation" if question.population else "rows held fixed"
        interval = f"{100 * (1 - question.alpha):g}% {'percentile ' * (question.method == 'percentile')}intervals"
        notes.append(f"Delta-method errors ({self.fit.vcov_description}; {rows}) and {interval}.")
        return notes + targets.hidden_by_limit(self.fit, self.predictor.target)

    def title(self, what: str) -> str:
        words = f"{what} {targets.in_words(self.fit, self.predictor.target)}".strip()
        return f"{words[0].upper()}{words[1:]}, at the mean" if self.at_mean else f"Average {words}"


def _change_notes(changes: Sequence[Change], catalogue: Catalogue, variables: Any, kind: str) -> list[str]:
    finite = (
        {name for name, values in variables.items() if values is not None} if isinstance(variables, Mapping) else set()
    )
    binary = [
        c.variable for c in changes if catalogue.variables[c.variable].kind == "binary" and c.variable not in finite
    ]
    phrases = [f"{listing(binary)} from 0 to 1"] if binary else []
    for change in changes:
        if change.values and change.variable not in binary:
            to = f" to {change.values[1]}" if change.variable in finite else ""
            phrases.append(f"{change.variable} from {change.values[0]}{to}")
    what = "Discrete changes" if kind == "slope" else "Discrete changes in the target's log"
    return [f"{what}: {'; '.join(phrases)}."] if phrases else []


def effects(fit: Fit, target: Target, question: Question, variables: Any, kind: str) -> Answer:
    choose("kind", kind, _KINDS)
    asked = _Asked(fit, target, question)
    changes = asked.identified(quantities.changes_asked(variables, asked.catalogue), variables is not None)
    asked.notes += _change_notes(changes, asked.catalogue, variables, kind)
    return asked.answer(quantities.effects(asked.blurred(), changes, asked.catalogue, kind), asked.title(_KINDS[kind]))


def means(fit: Fit, target: Target, question: Question) -> Answer:
    asked = _Asked(fit, target, question)
    if not (asked.at or asked.at_mean):
        asked.notes.clear()
    return asked.answer(quantities.prediction(target, targets.short(target)), asked.title("prediction of"))


def decompose(fit: Fit, target: Target, question: Question, variables: Any) -> Answer:
    for name in ("probability", "conditional"):
        if fit.model.refusal(replace(target, name=name)):
            raise CornerfitError(
                f"{fit.model.title} has no participation and amount to split an effect into. Use effects()."
            )
    asked = _Asked(fit, target, question)
    changes = asked.identified(quantities.changes_asked(variables, asked.catalogue), variables is not None)
    asked.notes += _change_notes(changes, asked.catalogue, variables, "slope")
    asked.notes.append(
        "Amount is the change among rows between the limits; participation comes from rows crossing one."
    )
    return asked.answer(quantities.decomposition(target, changes, asked.catalogue), asked.title("effects on"))
