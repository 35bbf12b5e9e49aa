"""`effects`, `means` and `decompose`: from the user's question to a labelled table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypedDict, runtime_checkable

import numpy as np

from cornerfit.answers import estimable, predictions
from cornerfit.answers.answer import Answer, Origin, Reference
from cornerfit.answers.effects import quantities
from cornerfit.answers.effects.averages import Averages, Averaging, grid
from cornerfit.answers.effects.cells import Cells
from cornerfit.answers.effects.effect_rows import EffectRows
from cornerfit.answers.effects.quantities import Change, Quantities, constant
from cornerfit.answers.effects.relative import Ratios, require_own_units
from cornerfit.answers.functions import Functions
from cornerfit.answers.plausibility import require_plausible
from cornerfit.answers.rows import level_noise
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.files.sources import open_table
from cornerfit.data.formula.conditions import parse_condition, truth
from cornerfit.data.formula.expression import Expression
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle
from cornerfit.data.sample.survey_design import with_columns
from cornerfit.data.tables.frame import Frame, plain
from cornerfit.data.tables.table import Table
from cornerfit.data.variables.catalogue import Catalogue, numbers
from cornerfit.engine import indices
from cornerfit.engine.absorb.levels import dense_part
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, InapplicableError, choose, count, listing, suggestion
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.capabilities import UnevenlyKnown
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options.standard_errors import column_names
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.writing.notes import Note, Wording

_KINDS = {
    "slope": "effects on",
    "elasticity": "elasticities of",
    "semielasticity": "semi-elasticities of",
    "relative": "relative effects on",
}


class Averaged(TypedDict, total=False):
    """The keywords that all averaged answers share."""

    subset: str | None
    contrast: bool | str
    population: bool
    groups: bool
    linked: bool
    data: Any
    alpha: float
    method: str
    quantile: float | None
    levels: bool
    check: bool


@dataclass(frozen=True)
class Question:
    at: Any = "average"
    by: Any = None
    subset: str | None = None
    contrast: bool | str = False
    population: bool = False
    groups: bool = False
    linked: bool = True
    data: Any = None
    alpha: float = 0.05
    method: str = "normal"


class GivenGroups(Protocol):
    @property
    def variables(self) -> Sequence[str]:
        """The columns that name the groups."""

    def with_constructed(self, table: Table) -> Table:
        """As the fit's, but its own groups keep the columns that they had in it."""

    def averages(self, averaging: Averaging, sample: Sample, plain: Averages) -> Averages: ...


@runtime_checkable
class HasGroups(Protocol):
    """A fit with random effects, whose averages can be given each group's rows."""

    def given_groups(self) -> GivenGroups: ...


def _given_groups(fit: FittedState, target: Target, question: Question) -> GivenGroups:
    if not isinstance(fit, HasGroups):
        raise InapplicableError(f"groups=True needs random effects, and {fit.model.title} has none. Leave it out.")
    clashes = {
        "at='mean', whose row is in no group": not isinstance(question.at, Mapping) and question.at == "mean",
        "population=True, which is about other groups": question.population,
        "method='percentile', whose draws lack the uncertainty of the groups' effects": question.method == "percentile",
        "a quantile, which only predict gives for a group": target.name == "quantile",
    }
    if clash := next((words for words, asked in clashes.items() if asked), None):
        raise InapplicableError(f"groups=True clashes with {clash}. Leave one of them out.")
    return fit.given_groups()


def question(fit: FittedState, target: str | None, at: Any, by: Any, options: Averaged) -> tuple[Target, Question]:
    others: dict[str, Any] = dict(options)
    if unknown := [name for name in others if name not in Averaged.__annotations__]:
        raise CornerfitError(
            f"There is no option {unknown[0]}= here. {suggestion(unknown[0], Averaged.__annotations__)}"
        )
    resolved = fit.resolve(target, others.pop("quantile", None), others.pop("levels", False))
    if others.pop("check", True):
        require_plausible(fit, resolved)
    return resolved, Question(at, by, **others)


def _link_in(name: str, form: str, sources: Sequence[str], words: Wording) -> str:
    if not any(map(words.shows, (name, *sources))):
        return ""
    return f"{words.term(name)} = {words.expression(form)}, so it moves with {listing(map(words.term, sources))}."


def _held_in(held: Mapping[str, Any], words: Wording) -> str:
    values = (f"{words.term(name)} = {words.value(name, str(at))}" for name, at in held.items())
    return f"With {listing(values)} in every row."


class _Asked:
    """A question, checked and set against a fit."""

    def __init__(self, fit: FittedState, target: Target, question: Question) -> None:
        self.fit, self.question, self.predictor = fit, question, estimable.predictor(fit, target)
        self.by = column_names("by", question.by, 5)
        self.at: Mapping[str, Any] = question.at if isinstance(question.at, Mapping) else {}
        self.at_mean = not isinstance(question.at, Mapping) and choose("at", question.at, ("average", "mean")) == "mean"
        if self.at_mean and question.population:
            raise CornerfitError("population=True is about an average over rows, so it clashes with at='mean'.")
        self.given = _given_groups(fit, target, question) if question.groups else None
        self.catalogue = fit.catalogue.among(self.predictor.recipe.variables(self.predictor.designs), question.linked)
        self.redundant = estimable.redundant(fit, self.predictor, self.catalogue)
        following = {
            role: {i for columns in self.redundant.values() for i in columns[role]} for role in self.predictor.spaces
        }
        self.predictor = replace(self.predictor, redundant=following)
        for name in self.at:
            quantities.require_variable(name, self.catalogue, "at", self.predictor.variables)
            if name in self.redundant:
                raise CornerfitError(
                    f"{name} was left out as collinear, so it cannot be set apart from the others. Take it out of at=."
                )
        self.listed, self.settings = grid(self.at)
        self.subset = None if question.subset is None else parse_condition("subset", question.subset)
        self.sample = self._population()
        self.sample.source.require(self.subset.variables if self.subset else (), ", which subset= names")
        self.subset = self.subset and self.subset.checked(self.sample.source.origin).settled(self._values_of)
        self.rows = self._rows_asked_about()
        self.notes: list[str] = [
            Note(partial(_link_in, name, str(link), link.sources)) for name, link in self.catalogue.links.items()
        ]

    def _population(self) -> Sample:
        fit, data = self.fit, self.question.data
        picking = self.subset.variables if self.subset else ()
        if data is None:
            sample = fit.rows_needed("data=").sample
            sample.source.require(self.by, " to group by")
            return sample
        limits = {side: value for side, value in self.predictor.recipe.values.items() if side in ("left", "right")}
        needed = (*self.predictor.variables, *self.by, *(self.given.variables if self.given else ()))
        others = tuple(name for name in needed if name not in fit.recipe.limit_variables)
        keys = fit.errors.keys if self.question.population else {}
        request = Request(
            {}, {}, limits, keys, fit.recipe.weights, "freq_weights" in fit.specification.options, also=others
        )
        if self.question.population:
            request = replace(request, survey=with_columns(fit.errors.survey, data, others, fit.recipe.weights))
        table = open_table(
            data,
            list(dict.fromkeys([*request.variables(), *picking])),
            dict.fromkeys(keys.values(), ()) | fit.recipe.labels,
        )
        return replace(settle((self.given or fit).with_constructed(table), request), recipe=fit.recipe)

    def require_fresh_links(self) -> None:
        """In other rows than the fit's, a stored column may be stale, and its slope would be taken at another place."""
        catalogue = self.catalogue
        links = {
            name: link
            for name, link in catalogue.links.items()
            if not catalogue.cell(name) and self.at.keys().isdisjoint(catalogue.roots(name))
        }
        if self.question.data is None or not links:
            return

        def excess(frame: Frame) -> dict[str, float]:
            values = partial(numbers, frame.where(frame.complete(self.predictor.variables)), catalogue.level_dummies)
            return {name: link.excess(values(name), values) for name, link in links.items()}

        for name, total in self.sample.frames(self.predictor.variables).sum(excess).items():
            if total > 0:
                raise CornerfitError(
                    f"{name} was {links[name]} in the fit's rows, but is not in those of data=. Recompute it there, "
                    "or pass linked=False to move every column alone."
                )

    def _values_of(self, expression: Expression) -> Array:
        frames, names = self.sample.frames(expression.variables), expression.variables
        return np.concatenate(frames.gather(lambda frame: expression.numbers(frame.where(frame.complete(names)))))

    def _rows_asked_about(self) -> int:
        if (subset := self.subset) is None:
            return self.sample.rows
        frames = self.sample.frames([*subset.variables, *self.predictor.variables[:1]])
        if not (rows := frames.sum(lambda frame: np.count_nonzero(truth(subset, frame, "subset") == 1))):
            among = "the fit's rows" if self.question.data is None else "the complete rows of data="
            raise CornerfitError(f"subset={subset.text!r} is true in none of {among}. Check the condition.")
        return int(rows)

    def effect_rows(self, variables: Any, kind: str) -> EffectRows:
        self.require_fresh_links()

        def average(asked: Quantities) -> Array:
            averaging = replace(self._averaging(asked), by=(), at_mean=False)
            return np.asarray(averaging.over(self.sample).estimates.reshape(len(self.settings), -1).mean(axis=0))

        def settle_bases(changes: list[Change]) -> list[Change]:
            return estimable.settled(self.fit, self.predictor, self.catalogue, changes, average)

        rows = EffectRows(variables, self.catalogue, self.redundant, settle_bases, kind)
        self.notes += rows.notes()
        return rows

    def _averaging(self, asked: Quantities) -> Averaging:
        variables, weights = self.catalogue.variables, self.fit.recipe.weights
        fixed = [{name: constant(name, value, variables.get(name)) for name, value in s.items()} for s in self.settings]
        return Averaging(self.predictor, self.catalogue, asked, weights, self.by, fixed, self.at_mean, self.subset)

    def with_index_se(self) -> Target:
        """The target, with a quantile's typical error. A model that knows that gets each row's own instead."""
        target, fit = self.predictor.target, self.fit
        if target.name != "quantile":
            return target
        predictor, spread = self.predictor, fit.covariance.root[: dense_part(self.predictor.layout).size]
        if isinstance(fit.model, UnevenlyKnown):
            self.predictor = replace(predictor, index_root=spread)
            return target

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
        return target if found is None else replace(target, index_se=float(np.sqrt(found[0] / found[1])))

    def answer(self, asked: Quantities, title: str, effect_rows: EffectRows | None = None) -> Answer:
        fit, question = self.fit, self.question
        averaging = self._averaging(asked)
        averages = averaging.over(self.sample)
        if self.given is not None:
            averages = self.given.averages(averaging, self.sample, averages)
            self.notes.append("Given each group's rows in the fit. The errors include the uncertainty of its effects.")
        values = [tuple(plain(setting[name]) for name in self.listed) for setting in self.settings]
        keys = [(*group, *setting) for group in averages.groups for setting in values]
        cells = Cells(asked, [*self.by, *self.listed], keys, question.contrast)
        if asked.relative:
            self._check_bases(cells, averages)
        index, known = cells.index(), cells.known(averages.known)
        estimate = np.where(known, cells.estimates(averages.estimates, averages.known), 0.0)
        if not np.isfinite(estimate).all():
            raise CornerfitError(
                f"The answer for {index[int(np.argmin(np.isfinite(estimate)))]} is not finite, as with the slope of "
                "sqrt(x) at 0, the elasticity of a target that is 0 or less, or a ratio to 0. Ask for a finite change "
                "in variables=, or for a difference."
            )
        rows, arrange = self._shown(asked, known, effect_rows), cells.derivative(averages.estimates, averages.known)
        sampling, again = None, None
        if (draws := fit.percentile_draws(question.method)) is not None:
            if question.population:
                raise CornerfitError("Percentile intervals hold the rows fixed, so they clash with population=True.")

            def at_draw(values: Array) -> Array:
                return cells.estimates(averaging.at_parameters(values).over(self.sample).estimates, averages.known)

            again = np.where(known, list(workers.in_order(at_draw, list(draws))), np.pi)
        if averages.unsure is not None:
            sampling = arrange(arrange(averages.unsure).T)
        if question.population:
            sampling = arrange(arrange(averaging.sampling_covariance(self.sample, averages, fit.errors.keys)).T)
        if effect_rows is not None and (share := level_noise.open_share(fit, self.predictor.target)) > 0:
            unsure = share * np.where(known, estimate - cells.null, 0.0)
            sampling = np.outer(unsure, unsure) + (0.0 if sampling is None else sampling)
            self.notes.append(f"Short groups leave such effects partly open, so errors include {share:.1%} of each.")
        subject = targets.in_words(fit, self.predictor.target).removesuffix(", the latent outcome")
        subject = f"{subject}, relative" if asked.relative else subject
        predicted = asked.names == ("target",) and not question.contrast
        origin = Origin(fit, subject, question.population, self.sample.source, predicted)
        gradients, reference = arrange(averages.gradients) * known[:, None], self._reference(asked, cells, estimate)
        found = Functions(fit, origin, np.where(known, estimate, np.nan), gradients, reference, sampling, again)
        stuck = averages.known & estimable.stuck(fit, averages.certain, ~averages.gradients.any(axis=1))
        found = replace(found, stuck=known & ~cells.known(~stuck))
        found = replace(found.take(rows), of_probabilities=self._is_binary_probability() and not reference.logged)
        notes = [*self.notes, *cells.notes(), *self._closing_notes(averages), found.errors_note()]
        return found.answer(index[rows], title, notes + targets.hidden_by_limit(fit, self.predictor.target))

    def _is_binary_probability(self) -> bool:
        model, name, record = self.fit.model, self.predictor.target.name, self.fit.record
        if record.absorbed or record.correction:  # their errors have an allowance of their own
            return False
        return model.binary_event and (name == "probability" or (name == "mean" and model.targets[0] == "probability"))

    def _check_bases(self, cells: Cells, averages: Averages) -> None:
        ratios, labels = Ratios(averages.estimates, averages.known), cells.labels()
        ratios.require_positive_bases(labels)
        self.notes += ratios.notes(labels, self.fit.uncertainty(averages.gradients[1::2]).se)

    def _reference(self, asked: Quantities, cells: Cells, estimate: Array) -> Reference:
        plain = Reference(self.question.alpha, np.inf, cells.null)
        if self.question.contrast:
            return plain
        if asked.relative:  # a linear model may predict a negative mean, which has no log
            return plain._replace(bounds=(np.where(estimate >= -1, -1.0, -np.inf), np.inf), logged=True)
        if asked.names != ("target",):
            return plain
        fixed_limits = {side: at for side, at in self.predictor.recipe.values.items() if isinstance(at, float)}
        low, high = predictions.bounds_of(self.predictor, fixed_limits)
        return plain._replace(bounds=(low, high))

    def _shown(self, asked: Quantities, known: Mask, effect_rows: EffectRows | None) -> Integers:
        """The table's rows, without the effects that have no estimate at all."""
        rows = list(range(len(known)))
        if effect_rows is not None:
            cells = len(known) // len(asked.labels)
            rows, notes = effect_rows.shown([label[0] for label in asked.labels for _ in range(cells)], known)
            self.notes += notes
        elif not known.any():
            raise CornerfitError(
                "This average is not identified, since some of its rows need a coefficient that was left out, as "
                "those of an empty cell do. Say with subset= which rows it is about, or group them with by=."
            )
        if not known[rows].all():
            self.notes.append(
                "An empty row has no estimate: its group lacks such rows, or needs a coefficient that was left out."
            )
        return np.array(rows)

    def _closing_notes(self, averages: Averages) -> list[str]:
        question, notes = self.question, list[str]()
        if held := {name: value for name, value in self.at.items() if name not in self.listed}:
            notes.append(Note(partial(_held_in, held)))
        if self.sample.left_out and question.data is not None:
            notes += [f"{phrase}." for phrase in self.sample.left_out]
        if self.subset is not None:
            rows, text = count(self.rows, "row"), self.subset.text
            notes.append(Note(lambda words: f"Over the {rows} where {words.expression(text)}.", self.subset.variables))
        if self.predictor.target.name == "conditional" and averages.skips.any() and self.predictor.relations:
            notes.append(
                "Rows of a kind that never takes part have no amount, and count only where a change gives them one."
            )
        if lacking := self.rows - averages.rows:
            notes.append(f"{count(lacking, 'row')} lack a column that this answer needs, and are not in the average.")
        return notes

    def title(self, what: str) -> str:
        words = f"{what} {targets.in_words(self.fit, self.predictor.target)}".strip()
        return f"{words[0].upper()}{words[1:]}, at the mean" if self.at_mean else f"Average {words}"


def effects(fit: FittedState, target: Target, question: Question, variables: Any, kind: str) -> Answer:
    choose("kind", kind, _KINDS)
    if kind == "relative":
        require_own_units(fit, target)
    asked = _Asked(fit, target, question)
    rows = asked.effect_rows(variables, kind)
    return asked.answer(
        quantities.effects(asked.with_index_se(), rows.changes, asked.catalogue, kind), asked.title(_KINDS[kind]), rows
    )


def means(fit: FittedState, target: Target, question: Question) -> Answer:
    asked = _Asked(fit, target, question)
    if asked.at or asked.at_mean:
        asked.require_fresh_links()
    else:
        asked.notes.clear()
    return asked.answer(quantities.prediction(target, targets.short(target)), asked.title("prediction of"))


def averaged(
    fit: FittedState,
    target: Target,
    question: Question,
    of_rows: Callable[[Catalogue], Quantities],
    title: str,
    notes: Sequence[str] = (),
) -> Answer:
    """The averages of a family's own quantities."""
    asked = _Asked(fit, target, question)
    asked.require_fresh_links()
    asked.notes[:] = notes
    return asked.answer(of_rows(asked.catalogue), title)


def decompose(fit: FittedState, target: Target, question: Question, variables: Any) -> Answer:
    for name in ("probability", "conditional"):
        if fit.model.refusal(replace(target, name=name)):
            raise CornerfitError(
                f"{fit.model.title} has no participation and amount to split an effect into. Use effects()."
            )
    asked = _Asked(fit, target, question)
    rows = asked.effect_rows(variables, "slope")
    asked.notes.append(
        "Amount is the change among rows between the limits; participation comes from rows crossing one."
    )
    return asked.answer(
        quantities.decomposition(target, rows.changes, asked.catalogue), asked.title("effects on"), rows
    )
