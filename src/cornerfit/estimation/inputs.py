"""A specification beside its data: what its formula and options say, and the sample that they ask for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cornerfit.data.files.opening import FileOptions
from cornerfit.data.files.sources import open_table
from cornerfit.data.formula.conditions import parse_condition
from cornerfit.data.formula.dot import parse_with_dot
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import (
    Formula,
    RandomTerm,
    Term,
    has_dot,
    parse_formula,
    parse_right_side,
    parse_terms,
)
from cornerfit.data.outcome import limits
from cornerfit.data.outcome.censoring import Limit
from cornerfit.data.outcome.limits import Stated
from cornerfit.data.sample.recipe import LIMITS
from cornerfit.data.sample.replicate_weights import matching
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle, settle_beside
from cornerfit.data.sample.survey_design import with_columns
from cornerfit.data.tables.table import Table
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.estimation.models.capabilities import Absorbing
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.options import means, standard_errors
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import column_name, whole_number
from cornerfit.estimation.options.survey import replicate_patterns
from cornerfit.estimation.preview import Look

_COLUMN_OPTIONS = (
    *("left", "right", "left_censored", "right_censored", "offset", "weights", "freq_weights"),
    *("cluster", "strata", "fpc", "absorb", "means", "entity", "time", "within_weights"),
)  # their columns are no regressors, so a dot leaves them out
GROUP = "group "  # with a column's name: its role as a key, until the levels are known


@contextmanager
def reading(
    specification: Specification, data: Any, formula: str | Formula | None = None, multilevel: bool = False
) -> Iterator[Inputs]:
    """The setting of an estimator's work. `formula` replaces one that has a notation of the estimator's own.

    A `multilevel` estimator takes random terms such as (1 | g).
    """
    options = specification.options
    threads = whole_number("threads", options["threads"], 1) if "threads" in options else None
    with workers.working(threads, options.get("progress")):
        inputs = Inputs.of(specification, data, formula)
        inputs.check_random_terms(multilevel)
        try:
            yield inputs
        except CornerfitError as error:
            if inputs.losses:  # often the real cause, as when a missing wage takes all the zeros with it
                error.args = (f"{error} Note: {'; '.join(inputs.losses)}.",)
            raise


@dataclass(frozen=True)
class Inputs:
    specification: Specification
    data: Any
    formula: Formula
    in_memory_for: str | None = None  # an estimator that cannot stream
    losses: list[str] = field(default_factory=list)  # why the latest sample left rows out, if they are many

    @staticmethod
    def of(specification: Specification, data: Any, formula: str | Formula | None = None) -> Inputs:
        if isinstance(formula, Formula):
            return Inputs(specification, data, formula)
        text = formula or specification.formula
        if not has_dot(text):
            return Inputs(specification, data, parse_formula(text))
        table = open_table(data)
        given = [specification.options.get(option) for option in _COLUMN_OPTIONS]
        taken = [name for value in given for name in (value if isinstance(value, list | tuple) else [value])]
        taken += [
            part
            for name in standard_errors.column_names("absorb", specification.options.get("absorb"), 20)
            for part in name.split(":")
        ]
        taken += matching(replicate_patterns(specification.options), table, None)
        parsed = parse_with_dot(text, table, [name for name in taken if isinstance(name, str) and name != limits.AUTO])
        is_file = isinstance(data, str | os.PathLike | FileOptions)  # a file is read again, knowing its columns
        return Inputs(specification, data if is_file else table, parsed)

    @property
    def options(self) -> Mapping[str, Any]:
        return self.specification.options

    def expression(self, option: str) -> Expression | None:
        """An option that names a column or holds an expression. Any name of a column wins, such as "cap-2020"."""
        if (text := self.options.get(option)) is None:
            return None
        return (
            Expression.column(text) if text.isidentifier() or self._is_column(text) else parse_condition(option, text)
        )

    def _is_column(self, text: str) -> bool:
        return open_table(self.data, [*self.formula.variables, text]).has(text)

    @cached_property
    def stated(self) -> Stated:
        """What the options say of the outcome's limits."""
        found, automatic, waived = {}, [], []
        for side in self.specification.limit_options:
            given, flag = self.specification.resolved[side], self.expression(f"{side}_censored")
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
        """The formula's terms as the outcome's location, and those of each option that was passed, under its name."""
        return {MAIN.location: self.formula.terms} | {
            role: parse_right_side(text, role).terms if role == "select" else parse_terms(text, role)
            for role, text in others.items()
            if text is not None
        }

    @cached_property
    def random_terms(self) -> dict[str, tuple[str, RandomTerm]]:
        """By the role of its design, each with the index that it enters. Without `select=`, that takes them too."""
        found = {MAIN.location: self.formula.random}
        if "select" in self.specification.defaults:
            text = self.options.get("select")
            own = isinstance(text, str) and "~" in text
            found["select"] = (
                self.formula if text is None else parse_formula(text) if own else parse_right_side(text, "select")
            ).random
        terms = ((index, term) for index, own in found.items() for term in own)
        return {f"random term {number}": both for number, both in enumerate(terms)}

    @property
    def within_weights(self) -> tuple[str, ...]:
        given = self.options.get("within_weights") or ()
        return (given,) if isinstance(given, str) else tuple(given)

    def check_random_terms(self, offered: bool) -> None:
        if self.random_terms and not offered:
            raise InapplicableError(
                f"cf.{self.specification.estimator} takes no random term such as (1 | g). Pass cluster= for errors "
                "that allow for the groups, or use cf.tobit, cf.interval, cf.probit, cf.logit or cf.hurdle."
            )
        if self.random_terms and "absorb" in self.options:
            raise InapplicableError(
                "absorb= is not offered with random terms. Put that column in the formula, within C()."
            )
        if self.within_weights and not self.random_terms:
            raise InapplicableError("within_weights= is for a formula with random terms such as (1 | g). Use weights=.")

    def request(self, model: Model, entity: str | None = None, **parts: Any) -> Request:
        """What to ask of the data. `parts` are fields of `Request`; the shared options are added to them."""
        options = self.options
        frequency = "freq_weights" in options
        option = "freq_weights" if frequency else "weights"
        values = dict(parts.pop("values", {}))
        if offset := column_name("offset", options.get("offset")):
            values[MAIN.offset] = Expression.column(offset)
        errors = standard_errors.choose_errors(model, self.specification.resolved, entity)
        keys = errors.keys | ({} if entity is None else {"entity": entity})
        responses = parts.pop("responses", None) or {"y": self.formula.outcome}
        equations = parts.pop("equations", None) or self.equations()
        if self.random_terms:
            equations = {**equations, **{role: term.terms for role, (_, term) in self.random_terms.items()}}
            keys |= {GROUP + name: name for _, term in self.random_terms.values() for name in term.factor}
            parts["also"] = (*parts.get("also", ()), *self.within_weights)
        if absorb := standard_errors.column_names("absorb", options.get("absorb"), 20):
            if not isinstance(model, Absorbing) or entity is not None or "start" in options:
                raise CornerfitError(
                    "absorb= is for tobit, probit, logit, fractional, interval, truncated, hurdle (without smearing), "
                    f"ols and the Poisson mean, without start=. For {model.title}, put C({absorb[0]}) in the formula."
                )
            absorbing = tuple(role for role in (MAIN.location, "select", "inside") if role in equations)
            equations = {**equations, **{role: ((), *filter(None, equations[role])) for role in absorbing}}
            crossed = tuple(name for name in absorb if ":" in name and not self._is_column(name))
            parts |= {"absorb": absorb, "crossed": crossed, "absorbing": absorbing}
        if self.specification.limit_options:
            parts |= {"limits": self.stated.limits, "censored": ("y",)}
            parts["exclusions"] = (
                *limits.missing_outcome(responses["y"], self.stated.limits),
                *parts.get("exclusions", ()),
            )
        weights = column_name(option, options.get(option))
        parts["survey"] = with_columns(errors.survey, self.data, self.formula.variables, weights)
        return Request(
            responses, equations, values, keys, weights, frequency, subset=self.expression("subset"), **parts
        )

    def table(self, names: Sequence[str], labels: Sequence[str]) -> Table:
        """The data, of which a request needs these columns. They are read whole if the fit cannot stream."""
        table = open_table(self.data, names, labels)
        needs_all = self.in_memory_for or ("The bootstrap" if self.options.get("vcov") == "bootstrap" else None)
        return table.in_memory(names, needs_all) if needs_all else table

    def sample(self, model: Model, **parts: Any) -> Sample:
        request = self.request(model, **parts)
        if entity := means.entity_of(self.options):
            roles = [role for role in request.equations if role != MAIN.scale and role not in self.random_terms]
            sample = means.sample_with_means(self.table, request, entity, roles)
        else:
            sample = settle(self.table(request.variables(), request.labels), request)
        return self._with_losses_noted(sample)

    def _with_losses_noted(self, sample: Sample) -> Sample:
        self.losses[:] = sample.left_out if sample.lost > 0.1 * sample.rows else []
        return sample

    def censored_sample(self, model: Model, **parts: Any) -> Sample:
        """The sample of a model with limits, with `"auto"` resolved."""
        if means.entity_of(self.options) or self.random_terms:
            return limits.settle_limits(self.sample(model, **parts), self.stated)
        request = self.request(model, **parts)
        table = self.table(request.variables(), request.labels)
        look = Look.at(table, request, self.stated, model)
        sample, sums = settle_beside(table, request, look.beside if look else None)
        sample = limits.settle_limits(self._with_losses_noted(sample), self.stated)
        if look:
            look.hand_on(sample, sums)
        return sample
