"""One call of an estimator: the steps from its arguments to its result, which all estimators share."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeVar

from cornerfit import api
from cornerfit.api import _start
from cornerfit.api._notes import few_rows_notes, identification_notes
from cornerfit.api._options import Options
from cornerfit.data import limits
from cornerfit.data.censoring import Limit
from cornerfit.data.conditions import parse_condition
from cornerfit.data.dot import parse_with_dot
from cornerfit.data.expression import Expression
from cornerfit.data.files import FileOptions
from cornerfit.data.formula import Formula, Term, has_dot, parse_formula, parse_terms
from cornerfit.data.limits import Stated
from cornerfit.data.recipe import LIMITS
from cornerfit.data.request import Request
from cornerfit.data.sample import Sample, settle
from cornerfit.data.sources import open_table
from cornerfit.data.table import Table
from cornerfit.engine import workers
from cornerfit.engine.dataset import MAX_ITERATIONS, Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.newton import NoMaximumError
from cornerfit.errors import CornerfitError, suggestion, warn
from cornerfit.models import absorption
from cornerfit.models.base import Model
from cornerfit.results import standard_errors, targets
from cornerfit.results.fit import Fit
from cornerfit.results.parameters import Parameters
from cornerfit.results.record import Estimation, Record, Specification
from cornerfit.results.standard_errors import column_name, whole_number

F = TypeVar("F", bound=Fit)
_COLUMN_OPTIONS = (
    *("left", "right", "left_censored", "right_censored", "offset", "weights", "freq_weights"),
    *("cluster", "strata", "absorb", "entity", "time"),
)  # their columns are no regressors, so a dot leaves them out
_ELSEWHERE = {
    **dict.fromkeys(("ll", "lower", "ul", "upper"), "The limits are left= and right=."),
    **dict.fromkeys(("robust", "vce", "cov_type"), "Standard errors are chosen by vcov='robust' or cluster=."),
    **dict.fromkeys(
        ("sheet", "decimal", "na", "totals"), "It belongs to cf.read: pass cf.read(path, ...) as the data."
    ),
}


@cache
def own_options(estimator: str) -> dict[str, Any]:
    """An estimator's own options, with their defaults."""
    parameters = inspect.signature(api.estimator(estimator)).parameters.values()
    return {option.name: option.default for option in parameters if option.kind is option.KEYWORD_ONLY}


def run(specification: Specification, data: Any) -> Fit:
    fit: Fit = api.estimator(specification.estimator)(specification.formula, data, **specification.options)
    return fit


@contextmanager
def estimating(estimator: str, arguments: Mapping[str, Any]) -> Iterator[Call]:
    """The setting of an estimator's body. `arguments` are its `locals()` on entry."""
    own, shared = own_options(estimator), arguments["options"]
    for name in shared:
        if name not in Options.__annotations__:
            hint = _ELSEWHERE.get(name) or suggestion(name, [*own, *Options.__annotations__])
            raise CornerfitError(f"cf.{estimator} has no option {name}=. {hint}")
    options = {name: value for name, default in own.items() if not _same(value := arguments[name], default)}
    options |= {name: value for name, value in shared.items() if value is not None}
    threads = whole_number("threads", options["threads"], 1) if "threads" in options else None
    for side in LIMITS:
        if f"{side}_censored" in options and side not in own:
            raise CornerfitError(
                f"{side}_censored= has no meaning for cf.{estimator}, which has no {side} limit on its outcome. Use "
                "cf.tobit."
            )
    with workers.working(threads, options.get("progress")):
        call = Call(Specification(estimator, arguments["formula"], options), arguments["data"])
        try:
            yield call
        except CornerfitError as error:
            if call.losses:  # often the real cause, as when a missing wage takes all the zeros with it
                error.args = (f"{error} Note: {call.losses}.",)
            raise


def _same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and bool(value == default)


def _censoring(model: Model, sample: Sample, data: Dataset) -> dict[str, int]:
    counts = {name: data.count([kind]) for kind, name in model.kind_names.items()}
    if "select" in data.widths and "right" not in sample.recipe.limits:  # a hurdle lists an upper limit if it has one
        counts.pop("right", None)
    return counts


class Call:
    losses = ""  # the rows left out, if they are many

    def __init__(self, specification: Specification, data: Any) -> None:
        self.specification, self.options, self.data = specification, specification.options, data
        if "weights" in self.options and "freq_weights" in self.options:
            raise CornerfitError(
                "weights= and freq_weights= clash. Multiply them into one column and pass it as weights=."
            )

    @cached_property
    def formula(self) -> Formula:
        text = self.specification.formula
        if not has_dot(text):
            return parse_formula(text)
        table = open_table(self.data)
        if not isinstance(self.data, str | os.PathLike | FileOptions):  # a file is read again, knowing its columns
            self.data = table
        given = [self.options.get(option) for option in _COLUMN_OPTIONS]
        taken = [name for value in given for name in (value if isinstance(value, list | tuple) else [value])]
        return parse_with_dot(text, table, [name for name in taken if isinstance(name, str) and name != limits.AUTO])

    def expression(self, option: str) -> Expression | None:
        """An option that names a column or holds an expression. Any name of a column wins, such as "cap-2020"."""
        if (text := self.options.get(option)) is None:
            return None
        if text.isidentifier():
            return Expression.column(text)
        table = open_table(self.data, [*self.formula.variables, text])
        return Expression.column(text) if table.has(text) else parse_condition(option, text)

    @cached_property
    def stated(self) -> Stated:
        """What the options say of the outcome's limits."""
        own, found, automatic, waived = own_options(self.specification.estimator), {}, [], []
        for side in (side for side in LIMITS if side in own):
            given, flag = self.options.get(side, own[side]), self.expression(f"{side}_censored")
            if isinstance(given, str) and given == limits.AUTO:
                at = None
                automatic.append(side)
            elif (at := limits.limit_value(side, self.expression(side) if isinstance(given, str) else given)) is None:
                waived.append(side)
            if at is not None or flag is not None:
                found[side] = Limit(at, flag)
        low, high = (found[side].at if side in found else None for side in LIMITS)
        if isinstance(low, float) and isinstance(high, float) and low >= high:
            raise CornerfitError(f"left={low:g} must lie below right={high:g}. Swap or mend them.")
        return Stated(found, automatic, waived)

    def equations(self, **others: Any) -> dict[str, tuple[Term, ...]]:
        """The formula's terms as `location`, and those of each option that was passed, under its name."""
        return {"location": self.formula.terms} | {
            role: parse_terms(text, role) for role, text in others.items() if text is not None
        }

    def request(self, model: Model, entity: str | None = None, **parts: Any) -> Request:
        """What to ask of the data. `parts` are fields of `Request`; the shared options are added to them."""
        options = self.options
        frequency = "freq_weights" in options
        option = "freq_weights" if frequency else "weights"
        values = dict(parts.pop("values", {}))
        if offset := column_name("offset", options.get("offset")):
            values["location.offset"] = Expression.column(offset)
        self.errors = standard_errors.choose_errors(model, options, entity)
        self._gathers = (
            model.title if not model.streams else "The bootstrap" if self.errors.kind == "bootstrap" else None
        )
        keys = self.errors.keys | ({} if entity is None else {"entity": entity})
        responses = parts.pop("responses", None) or {"y": self.formula.outcome}
        equations = parts.pop("equations", None) or self.equations()
        if absorb := standard_errors.column_names("absorb", options.get("absorb"), 20):
            if not model.absorbs or entity is not None or "start" in options:
                raise CornerfitError(
                    "absorb= is for the models with one index (tobit, probit, interval, truncated, ols and the "
                    "Poisson "
                    f"mean), without start=. For {model.title}, put C({absorb[0]}) in the formula."
                )
            terms = equations["location"]
            equations, parts["absorb"] = {**equations, "location": ((), *filter(None, terms))}, absorb
        if any(side in own_options(self.specification.estimator) for side in LIMITS):
            parts |= {"limits": self.stated.limits, "censored": True}
            parts["exclusions"] = (
                *limits.missing_outcome(responses["y"], self.stated.limits),
                *parts.get("exclusions", ()),
            )
        weights = column_name(option, options.get(option))
        return Request(
            responses, equations, values, keys, weights, frequency, subset=self.expression("subset"), **parts
        )

    def table(self, names: Sequence[str], labels: Sequence[str]) -> Table:
        """The data, of which a request needs these columns."""
        table = open_table(self.data, names, labels)
        return table if self._gathers is None else table.in_memory(names, self._gathers)

    def sample(self, model: Model, **parts: Any) -> Sample:
        request = self.request(model, **parts)
        sample = settle(self.table(request.variables(), request.labels), request)
        self.losses = "; ".join(sample.left_out) if sample.lost > 0.1 * sample.rows else ""
        return sample

    def censored_sample(self, model: Model, **parts: Any) -> Sample:
        """The sample of a model with limits, with `"auto"` resolved."""
        return limits.settle_limits(self.sample(model, **parts), self.stated)

    def fit(
        self,
        model: Model,
        sample: Sample,
        result: type[F] = Fit,  # type: ignore[assignment]
        constructed: tuple[str, ...] = (),
        finish: Callable[[Dataset, Estimate], tuple[Model, Estimate]] | None = None,
    ) -> F:
        """Estimate, and wrap up the result. `finish` lets a model keep what it learnt from the data."""
        if "target" in self.options:
            targets.resolve(model, sample.recipe, self.options["target"])
        maxiter = whole_number("maxiter", self.options.get("maxiter", MAX_ITERATIONS), 1)
        data, absorbed = replace(sample.dataset(model.arrange), maxiter=maxiter).kept(), sample.request.absorb
        outcome = "y" if model.outcome_in_index_units else None
        data = absorption.condition(data, model.condition, outcome) if absorbed else model.condition(data)
        warnings = identification_notes(sample, data) + few_rows_notes(model, sample, data)
        try:
            estimate = model.fit(data, _start.start(model, sample.recipe, data, self.options.get("start")))
        except NoMaximumError as error:
            raise _start.named(error, model, sample.recipe, data) from None
        if finish is not None:
            model, estimate = finish(data, estimate)
        warnings += estimate.warnings
        for message in warnings:
            warn(message)
        designs = sample.recipe.designs
        layout = estimate.layout.resized({role: basis.width for role, basis in data.bases.items()})
        parameters = Parameters.named(layout, estimate.coefficients(data.bases), designs, data.bases)
        record = Record(
            nobs=data.count(),
            llf=estimate.llf,
            free_parameters=estimate.layout.size + estimate.statistics.get("unlisted_parameters", 0),
            censoring=estimate.statistics.get("censoring") or _censoring(model, sample, data),
            notes=(
                *(f"{phrase}." for phrase in (*sample.source.origin.left_out, *sample.left_out)),
                *targets.beyond_limits(sample.recipe),
                *warnings,
            ),
            statistics=estimate.statistics,
            labels={name: label for name in sample.request.variables() if (label := sample.source.label(name))},
            constructed=(*constructed, *absorbed),
            absorbed=absorbed,
            limit_options=tuple(side for side in LIMITS if side in own_options(self.specification.estimator)),
        )
        return result(
            self.specification,
            model,
            sample.recipe,
            parameters,
            self.errors,
            standard_errors.estimate_covariance(self.errors, model, sample, data, estimate, parameters),
            record,
            {role: basis.separation for role, basis in data.bases.items() if basis.separation},
            estimation=Estimation(sample, estimate, data.bases, maxiter),
            run=run,
        )
