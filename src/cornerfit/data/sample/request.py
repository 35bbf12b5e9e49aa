"""What a model asks of the data, before the data have been seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from cornerfit.data.formula.conditions import only_spelt, truth
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import Term, variables_of
from cornerfit.data.outcome.censoring import Limit
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table
from cornerfit.engine.outcomes import MAIN, Outcome, outcome_of
from cornerfit.engine.sampling import Survey
from cornerfit.numerics import Mask


class Rule(NamedTuple):
    """A test of each row, on columns that are complete. `reason` finishes "12 rows left out: …"."""

    reason: str
    variables: tuple[str, ...]
    test: Callable[[Frame], Mask]


class Partial(NamedTuple):
    """Responses and equations that only some rows enter. The other rows may lack their variables."""

    roles: tuple[str, ...]
    test: Callable[[Frame], Mask] | Expression  # a row in which a condition is unknown does not enter

    @property
    def condition(self) -> Expression | None:
        return self.test if isinstance(self.test, Expression) else None

    def enters(self, frame: Frame) -> Mask:
        return truth(self.test, frame, "when") == 1 if isinstance(self.test, Expression) else self.test(frame)


@dataclass(frozen=True)
class Request:
    """Every mapping is by role: the name under which a block holds the result."""

    responses: Mapping[str, Expression]  # needed to fit, not to predict
    equations: Mapping[str, tuple[Term, ...]]
    values: Mapping[str, Expression | float] = field(default_factory=dict)  # offsets
    keys: Mapping[str, str] = field(default_factory=dict)  # clusters, strata, entities
    weights: str | None = None
    frequency: bool = False
    open_ended: tuple[str, ...] = ()  # responses that may be missing or infinite, as an interval's bounds may
    partial: Sequence[Partial] | None = None  # None if every row enters everything
    exclusions: tuple[Rule, ...] = ()
    absorb: tuple[str, ...] = ()
    crossed: tuple[str, ...] = ()  # those of `absorb` that name the cells of several columns, as "state:year" does
    absorbing: tuple[str, ...] = (MAIN.location,)  # the equations that have those levels
    also: tuple[str, ...] = ()  # other columns that a row must have
    limits: Mapping[str, Limit] = field(default_factory=dict)  # as the call states them
    subset: Expression | None = None
    censored: tuple[str, ...] = ()  # responses that may lie beyond a limit, and so be infinite
    survey: Survey | None = None  # its columns leave no row out
    measures: Mapping[str, str] = field(default_factory=dict)  # columns of `also` that blocks carry as numbers

    def of(self, outcome: Outcome) -> Request:
        """What concerns one outcome, as a model of that alone would ask it of the rows in which it is seen."""

        def own(roles: Iterable[str]) -> tuple[str, ...]:
            return tuple(outcome.own(dict.fromkeys(roles)))

        return replace(
            self,
            responses=outcome.own(self.responses),
            equations=outcome.own(self.equations),
            values=outcome.own(self.values),
            limits=outcome.own(self.limits),
            open_ended=own(self.open_ended),
            censored=own(self.censored),
            partial=None,
        )

    def partial_of(self, role: str) -> Partial | None:
        """What decides which rows enter a role; None if all do."""
        return next((partial for partial in self.partial or () if role in partial.roles), None)

    @property
    def copies(self) -> str | None:
        """The column of frequencies."""
        return self.weights if self.frequency else None

    @property
    def partial_roles(self) -> list[str]:
        return [role for partial in self.partial or () for role in partial.roles]

    @property
    def conditions(self) -> list[Expression]:
        """Those that pick rows, for the sample or for some equations."""
        return list(filter(None, [self.subset, *(partial.condition for partial in self.partial or ())]))

    @cached_property
    def _by_role(self) -> dict[str, list[str]]:
        terms: dict[str, Iterable[Term]] = {role: [(expression,)] for role, expression in self.responses.items()}
        terms |= self.equations
        terms |= {role: [(value,)] for role, value in self.values.items() if isinstance(value, Expression)}
        found = {role: variables_of(list(own)) for role, own in terms.items()}
        return found | {side: list(limit.variables) for side, limit in self.limits.items()}

    @cached_property
    def _besides_subset(self) -> list[str]:
        others = [*self.keys.values(), *filter(None, [self.weights]), *self.absorbed_columns, *self.also]
        return [*self.variables(self._by_role), *others, *(name for rule in self.exclusions for name in rule.variables)]

    def columns_of(self, absorbed: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(str.strip, absorbed.split(":")))) if absorbed in self.crossed else (absorbed,)

    @property
    def absorbed_columns(self) -> list[str]:
        return list(dict.fromkeys(column for name in self.absorb for column in self.columns_of(name)))

    def variables(self, roles: Iterable[str] | None = None) -> list[str]:
        """The columns behind some roles, or behind all of the request."""
        if roles is not None:
            return list(dict.fromkeys(name for role in roles for name in self._by_role.get(role, ())))
        others = [name for part in (self.subset, self.survey) if part is not None for name in part.variables]
        return list(dict.fromkeys([*self._besides_subset, *others]))

    @property
    def labels(self) -> list[str]:
        """The columns that only name groups or levels."""
        factors = [factor for terms in self.equations.values() for term in terms for factor in term]
        declared = [factor for factor in factors if factor.declared_category and factor.bare]
        computed = [factor for factor in factors if factor not in declared]
        spelt = only_spelt([*computed, *self.conditions])
        measured = {*variables_of([tuple(computed)]), self.weights}.difference(spelt)
        measured |= set(self.variables([*self.responses, *self.values, *self.limits]))
        named = [*self.keys.values(), *self.absorbed_columns, *variables_of([tuple(declared)]), *spelt]
        return [name for name in dict.fromkeys(named) if name not in measured]

    def checked(self, table: Table) -> Request:
        """With the conditions and the flags checked against the table's levels."""
        limits = {
            side: replace(limit, flag=limit.flag and limit.flag.checked(table)) for side, limit in self.limits.items()
        }
        partial = self.partial and [
            one._replace(test=one.condition.checked(table)) if one.condition else one for one in self.partial
        ]
        return replace(self, limits=limits, partial=partial, subset=self.subset and self.subset.checked(table))

    @property
    def optional(self) -> set[str]:
        """The columns that a row may lack: open bounds, what flags may stand in for, and those of the subset alone."""
        flagged = [side for side, limit in self.limits.items() if limit.flag is not None]
        roles = (*self.open_ended, *flagged, *(outcome_of(side).role("y") for side in flagged))
        return self.only_in(roles) | (set(self.variables()) - set(self._besides_subset))

    def only_in(self, roles: Iterable[str]) -> set[str]:
        """The columns that these roles use and no other does."""
        chosen = set(roles)
        rest = [role for role in (*self.responses, *self.equations, *self.values, *self.limits) if role not in chosen]
        return set(self.variables(chosen)) - {*self.variables(rest), *self.keys.values(), self.weights, *self.also}
