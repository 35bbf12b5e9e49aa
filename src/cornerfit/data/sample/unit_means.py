"""Each entity's means of the regressors, as further columns (Mundlak 1978). They are made frame by frame."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cornerfit.data.formula.conditions import truth
from cornerfit.data.formula.design import Design, Factor
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import variables_of
from cornerfit.data.formula.syntax import lag_of
from cornerfit.data.outcome.limits import missing_outcome
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.request import Request, Rule
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import FRAME_ROWS, Grouping, Table, View
from cornerfit.engine import rank
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.engine.passes.parts import Parts
from cornerfit.engine.runs import Runs
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.numerics import Mask

MEAN = "mean."
INSTRUMENTS = "first"  # the design of all exogenous columns, if some regressors are endogenous
FACTS = {"needed": list[str], "regressors": list[str], "means": list[str]}  # the types of `Panel.facts` in a saved fit


def averaged(roles: Collection[str]) -> str:
    """The design whose means are taken. An endogenous regressor's would be endogenous, so the instruments' stand in."""
    return INSTRUMENTS if INSTRUMENTS in roles else MAIN.location


class Constructed(View):
    """Whole entities with more columns, which are worked out only in a pass that asks for one of them."""

    def frames(self, names: Sequence[str], rows: int = FRAME_ROWS) -> Parts[Frame]:
        return self.source.frames(names, rows) if set(names).isdisjoint(self._adds) else super().frames(names, rows)

    def require(self, names: Iterable[str], purpose: str = "") -> None:
        self.source.require([name for name in names if name not in self._adds], purpose)

    def align(self, values: Any) -> Any:
        return self.source.align(values)

    def by_entity(self, entity: str, group: Grouping) -> Table:
        return self


@dataclass(frozen=True)
class Panel:
    """Which rows the constructed columns come from: those of the subset with all of `needed` and a positive weight.

    New data may lack some of those, as rows to be forecast lack the outcome. Unless `fitting`, an entity with no such
    row falls back on its rows that have the `regressors`.
    """

    entity: str
    needed: Sequence[str]
    regressors: Sequence[str]
    weights: str | None
    subset: Expression | None = None
    exclusions: Sequence[Rule] = ()
    entering: Rule | None = None  # the rows of the means, if a constructed column says so
    fitting: bool = True

    @staticmethod
    def of(request: Request, entity: str, exclusions: Sequence[Rule], entering: Rule | None = None) -> Panel:
        optional = request.optional | request.only_in(request.partial_roles)
        needed = [name for name in request.variables() if name not in optional]
        regressors = variables_of(request.equations[averaged(request.equations)])
        return Panel(entity, needed, regressors, request.weights, request.subset, exclusions, entering)

    def facts(self, columns: Sequence[str]) -> dict[str, Any]:
        """What a fit must remember, to take the means of `columns` in new data."""
        lists = {"needed": self.needed, "regressors": self.regressors, "means": columns}
        return {"subset": self.subset} | {name: list(names) for name, names in lists.items()}

    @staticmethod
    def recalled(entity: str, facts: Mapping[str, Any], recipe: Recipe, entering: Rule | None = None) -> Panel:
        exclusions = missing_outcome(recipe.responses["y"], recipe.limits) if recipe.limits else ()
        rows = facts["needed"], facts["regressors"], recipe.weights, facts.get("subset")
        return Panel(entity, *rows, exclusions, entering)

    def for_new(self, table: Table) -> Panel:
        needed = [name for name in self.needed if table.has(name)]
        subset = self.subset if self.subset and all(map(table.has, self.subset.variables)) else None
        exclusions = [rule for rule in self.exclusions if all(map(table.has, rule.variables))]
        weights = self.weights if self.weights in needed else None
        return replace(self, needed=needed, weights=weights, subset=subset, exclusions=exclusions, fitting=False)

    @property
    def reads(self) -> list[str]:
        tested = [name for test in (self.subset, *self.exclusions) if test is not None for name in test.variables]
        return [self.entity, *self.needed, *self.regressors, *tested]

    def usable(self, frame: Frame, lags: bool = True) -> Mask:
        usable = complete(frame, [name for name in self.needed if lags or not lag_of(name)])
        if self.subset is not None:
            usable = usable & (truth(self.subset, frame, "subset") == 1)
        for rule in self.exclusions:
            usable = usable & ~rule.test(frame)
        return usable & (frame.numbers(self.weights) != 0) if self.weights else usable

    def chosen(self, runs: Runs, usable: Mask, fallback: Mask) -> Mask:
        return usable if self.fitting else np.where(runs.spread(runs.sum(usable) > 0), usable, fallback)


def complete(frame: Frame, names: Sequence[str]) -> Mask:
    found = frame.complete(names)
    return np.ones(frame.size, bool) if found is None else found


class _WithMeans(Constructed):
    def __init__(self, entity: str, *view: Any) -> None:
        super().__init__(*view)
        self.entity = entity

    @property
    def columns(self) -> Sequence[str]:
        """A dot in a refit's formula must not take the means, which the refit adds itself."""
        return self.source.columns

    def in_memory(self, names: Sequence[str], reason: str) -> Table:
        if self.resident:
            return self
        held = self.source.in_memory([name for name in (*names, *self._reads) if name not in self._adds], reason)
        return _WithMeans(self.entity, held, self._change, self._reads, self._adds)

    def by_entity(self, entity: str, group: Grouping) -> Table:
        if entity != self.entity:
            raise InapplicableError(
                f"means={self.entity!r} must name the top level of the random effects, which is {entity}. For means "
                "within other groups, compute them as columns and put those in the formula."
            )
        return self


def with_means(table: Table, panel: Panel, design: Design, columns: Sequence[str], counts: str | None) -> Table:
    """With each entity's mean of some columns of a design, over the rows that enter. `counts` are row frequencies."""
    positions = [design.names.index(name) for name in columns]
    names = [MEAN + name for name in columns]

    def add(frame: Frame) -> Frame:
        # A missing label has the key of some entity, whose rows are not those next to it.
        known = np.flatnonzero(~frame.missing(panel.entity))
        rows, means = frame.take(known) if len(known) < frame.size else frame, np.empty((len(names), 0))
        if rows.size:
            runs = Runs(rows.keys(panel.entity))
            if panel.entering:
                used = panel.entering.test(rows)
            else:
                used = panel.chosen(runs, panel.usable(rows), complete(rows, panel.regressors))
            entering, codes = rows.where(used), runs.codes[used]
            weight = entering.numbers(counts) if counts else np.ones(entering.size)
            total = np.maximum(np.bincount(codes, weight, runs.count), 1.0)
            values = [column.value for column in design.columns(entering, positions)] if entering.size else None
            sums = (
                np.full((len(names), 1), np.nan) if values is None else sum_by_code(codes, values, runs.count, weight)
            )
            means = (sums / total).take(runs.codes, axis=1)
        if rows is not frame:
            found, means = means, np.full((len(names), frame.size), np.nan)
            means[:, known] = found
        return frame.assign(dict(zip(names, means, strict=True)))

    table.require([panel.entity], ", which the unit means need")
    reads = [*panel.reads, *(panel.entering.variables if panel.entering else ())]
    return _WithMeans(panel.entity, table, add, reads, names)


def widened(sample: Sample, table: Table, names: Sequence[str], roles: Sequence[str] = (MAIN.location,)) -> Sample:
    """The sample on a table that adds `names`, with those as the last columns of `roles`, which share one design.

    Among the instruments they follow the intercept, since the excluded ones must stay last.
    """
    added = [Expression.column(name) for name in names]
    designs, equations = dict(sample.recipe.designs), dict(sample.request.equations)

    def add(role: str, at: int | None, sharing: Sequence[str]) -> None:
        design, equation = designs[role], equations[role]
        at = max(len(design.terms), len(equation)) if at is None else at
        terms = (*design.terms[:at], *((len(design.factors) + i,) for i in range(len(added))), *design.terms[at:])
        design = replace(design, factors=(*design.factors, *map(Factor, added)), terms=terms)
        designs.update(dict.fromkeys(sharing, design))
        equations.update(dict.fromkeys(sharing, (*equation[:at], *((one,) for one in added), *equation[at:])))

    add(MAIN.location, None, roles)
    if INSTRUMENTS in designs:
        add(INSTRUMENTS, int(() in designs[INSTRUMENTS].terms), [INSTRUMENTS])
    request, recipe = replace(sample.request, equations=equations), replace(sample.recipe, designs=designs)
    return replace(sample, source=table, request=request, recipe=recipe)


def add_means(
    sample: Sample, panel: Panel, skipped: Sequence[str] = (), roles: Sequence[str] = (MAIN.location,)
) -> tuple[Sample, list[str]]:
    """The sample with the unit means that add something, and the columns that they are means of.

    That leaves out those of columns that are constant within entities, and of period dummies in a balanced panel.
    """
    design = sample.recipe.designs[averaged(sample.recipe.designs)]
    counts = sample.request.copies

    def having(columns: list[str]) -> Sample:
        table = with_means(sample.source, panel, design, columns, counts)
        return widened(sample, table, [MEAN + name for name in columns], roles)

    passed_over = set(design.touched(skipped))
    columns = [name for i, name in enumerate(design.names) if design.products[i] and i not in passed_over]
    refuse_clashes([MEAN + name for name in columns], sample.request.variables())
    alone = replace(sample, recipe=Recipe({}, {MAIN.location: design}))  # the outcome's limits may be unsettled
    widest = widened(alone, having(columns).source, [MEAN + name for name in columns])
    kept = rank.factor(widest.dataset(lambda _: None), MAIN.location).kept
    columns = [columns[i - design.width] for i in kept if i >= design.width]
    return having(columns), columns


def refuse_clashes(constructed: Sequence[str], used: Sequence[str]) -> None:
    if clashes := [name for name in constructed if name in used]:
        raise CornerfitError(
            f"The model constructs a column {clashes[0]!r}, and the call uses one so named. Rename it."
        )
