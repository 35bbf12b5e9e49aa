"""The estimation sample: settled once over every equation and option, then turned into blocks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cornerfit.data.formula.absorbed import Absorbed
from cornerfit.data.formula.design import MAX_COLUMNS, Design, Factor
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.levels import refuse_respelt_ids, settle_levels
from cornerfit.data.formula.parsing import Term, variables_of
from cornerfit.data.formula.syntax import Apply
from cornerfit.data.outcome.censoring import Limit, refuse_cells
from cornerfit.data.sample import screening
from cornerfit.data.sample.builder import Builder, RowClassifier
from cornerfit.data.sample.recipe import LIMITS, Recipe
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.screening import Screen
from cornerfit.data.sample.survey_design import sampling_of
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.data.tables.table import FRAME_ROWS, Table, View
from cornerfit.engine.absorb import dummies
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset, Preview, Shortcuts
from cornerfit.engine.outcomes import MAIN, Outcome, part_of
from cornerfit.engine.passes.parts import Parts
from cornerfit.engine.sampling import Sampling
from cornerfit.errors import CornerfitError, count
from cornerfit.machine import memory_bytes
from cornerfit.numerics import Array

_MOST_REPEATS = 20_000_000


@dataclass(frozen=True)
class Sample:
    source: Table  # all rows
    request: Request
    screen: Screen
    recipe: Recipe
    rows: int
    weight: float
    left_out: list[str]
    texts: frozenset[str]  # the columns that hold categories
    reasons: Mapping[str, int]  # the rows left out for each reason
    gaps: Mapping[str, int]  # the rows that lack each column
    unit_means: Mapping[str, Any] = field(default_factory=dict)  # how the columns of means= were made
    # For the first dataset of this very sample: a changed one starts without them.
    previews: dict[RowClassifier, Preview] = field(default_factory=dict, init=False, compare=False)

    @property
    def observations(self) -> int:
        """The rows, each counted as often as its frequency says."""
        return round(self.weight) if self.request.frequency else self.rows

    @property
    def lost(self) -> int:
        """The rows left out for missing values."""
        return self.reasons.get(screening.MISSING, 0)

    @property
    def table(self) -> Table:
        """The estimation rows, with all of the source's columns."""
        return View(self.source, self.screen, self.screen.reads) if self.left_out else self.source

    @cached_property
    def sampling(self) -> Sampling | None:
        return sampling_of(self.request, self.source, self.frames)

    def frames(self, names: Sequence[str], longer: int = 1) -> Parts[Frame]:
        """`longer` is for work whose overhead in each frame counts for more than the cache."""
        return self.table.frames(list(dict.fromkeys(names)), min(longer * self.recipe.frame_rows, FRAME_ROWS))

    def of(self, outcome: Outcome) -> Sample:
        """The rows in which an outcome is seen, as the sample of a model of that alone. Checks of limits take it."""
        own = replace(self, request=self.request.of(outcome), recipe=self.recipe.of(outcome))
        if (some := self.request.partial_of(outcome.location)) is None or some.condition is None:
            return own
        seen = View(self.table, lambda frame: frame.where(some.enters(frame)), some.condition.variables)
        weights = self.request.weights

        def size(frame: Frame) -> tuple[int, float]:
            return frame.size, frame.numbers(weights).sum() if weights else frame.size

        rows, weight = seen.frames([weights] if weights else []).sum(size) or (0, 0.0)
        return replace(own, source=seen, rows=rows, weight=float(weight), left_out=[])

    def with_limits(self, limits: Mapping[str, Limit], outcome: Outcome = MAIN) -> Sample:
        return replace(self, recipe=self.recipe.with_limits(limits, outcome))

    def without_intercept(self, role: str) -> Sample:
        """An equation whose level is not identified. Its categories still lose their base levels."""
        designs = {name: replace(d, intercept=False) if name == role else d for name, d in self.recipe.designs.items()}
        return replace(self, recipe=replace(self.recipe, designs=designs))

    def with_keys(self, keys: Mapping[str, str]) -> Sample:
        """The same rows with other clusters."""
        new = [name for name in keys.values() if name not in self.request.keys.values()]
        self.source.require(new)
        for name, rows in (
            self.frames(new).sum(lambda f: {n: int(f.missing(n).sum()) for n in new}) if new else {}
        ).items():
            if rows:
                raise CornerfitError(
                    f"Column {name!r} is missing in {count(rows, 'row')} of this fit. Refit with cluster={name!r}, "
                    "which leaves those rows out."
                )
        self.check_ids(new)
        return replace(self, request=replace(self.request, keys=keys))

    def check_ids(self, names: Sequence[str]) -> None:
        if names:
            refuse_respelt_ids(self.frames(names), names)

    def with_equation(self, role: str, terms: tuple[Term, ...], beside: str | None = None) -> Sample:
        """The same rows with one more design, whose columns must be complete in those that enter it. Those are the
        rows of the equation `beside`, or else all."""
        some = self.request.partial and [
            one._replace(roles=(*one.roles, role)) if beside in one.roles else one for one in self.request.partial
        ]
        request = replace(self.request, equations={**self.request.equations, role: terms}, partial=some)
        wider = settle(self.source, request)
        if wider.rows != self.rows:
            raise CornerfitError(
                f"The added terms change the sample ({'; '.join(wider.left_out)}). Put them in the formula, refit, "
                "and use wald_test."
            )
        designs = {**self.recipe.designs, role: wider.recipe.designs[role]}
        return replace(wider, recipe=replace(self.recipe, designs=designs))

    def builder(self, classify_rows: RowClassifier) -> Builder:
        return Builder(
            self.request, self.recipe, classify_rows, 1.0 if self.request.frequency else self.rows / self.weight
        )

    def dataset(self, classify_rows: RowClassifier) -> Dataset:
        """Blocks that are built anew on each pass; `kept()` holds them."""
        widths = {role: design.width for role, design in self.recipe.designs.items()}
        frames = self.frames(self.request.variables())
        build = self.builder(classify_rows)

        def of_kinds(kinds: Collection[int]) -> Parts[Block]:
            return frames.expand(replace(build, kinds=kinds))

        blocks, preview = frames.expand(build), self.previews.pop(classify_rows, None) if self.previews else None
        shortcuts = Shortcuts(blocks, of_kinds, preview)
        return Dataset(blocks, widths, frequency=self.request.frequency, shortcuts=shortcuts, sampling=self.sampling)


def settle(table: Table, request: Request) -> Sample:
    """Screen the rows, then learn every design's levels and transforms from those that stay."""
    return settle_beside(table, request, None)[0]


def settle_beside(table: Table, request: Request, function: Callable[[Frame], Any] | None) -> tuple[Sample, Any]:
    """With the sum of `function` over the rows that stay, from the same pass."""
    names = request.variables()
    table.require(names)
    request = request.checked(table.origin)
    screen = Screen(request, tuple(names))
    limits = [role for role in (*request.values, *request.limits) if part_of(role) in LIMITS]
    may_be_infinite = request.optional | request.only_in((*limits, *request.censored))
    # An outcome may hold anything where it is not seen, such as the log of a wage of 0.
    unseen = request.only_in(role for role in request.partial_roles if role in request.responses)

    def look(frame: Frame) -> tuple[Any, ...]:
        keep, reasons, gaps, unusual = screen.look(frame)
        doubtful = set(unusual) - may_be_infinite
        infinite = screening.count_infinities(frame, doubtful - unseen, keep)
        if keep is not None and doubtful & unseen:
            for name, seen in screen.needing(frame, doubtful & unseen, keep).items():
                infinite |= screening.count_infinities(frame, [name], seen)
        rows = frame.size if keep is None else int(keep.sum())
        weight = frame.numbers(request.weights)[keep].sum() if request.weights else rows
        texts = {name: 1 for name, column in frame.columns.items() if isinstance(column, Text)}
        beside = function(frame.where(keep)) if function and rows else None
        return rows, weight, reasons, gaps, infinite, texts, beside

    rows, weight, reasons, gaps, infinite, texts, beside = table.frames(names).sum(look) or (0, 0, {}, {}, {}, {}, None)
    screening.refuse_infinities(infinite)
    left_out = screening.describe(reasons, gaps, request.weights)
    if not rows:
        raise CornerfitError(f"No rows are left to fit: {'; '.join(left_out)}." if left_out else "The data are empty.")
    screen = Screen(request, tuple(name for name, lost in gaps.items() if lost))
    unsettled = Recipe(request.responses, {}, request.values, request.weights)
    sample = Sample(
        table,
        request,
        screen,
        unsettled,
        rows,
        float(weight),
        left_out,
        frozenset(texts),
        reasons,
        gaps,
    )
    sample.check_ids([name for name in (*request.keys.values(), *request.absorbed_columns) if name in texts])
    for role, response in request.responses.items():
        if role not in request.censored and texts.keys() & response.variables:
            sample.frames(response.variables).gather(partial(refuse_cells, response))
    responses = {role: _Learner(sample, role).expression(response) for role, response in request.responses.items()}
    designs: dict[str, Design] = {}
    for role, terms in request.equations.items():
        some = request.partial_roles
        twins = (designs[r] for r in designs if request.equations[r] == terms and (r not in some or role in some))
        designs[role] = next(twins, None) or _Learner(sample, role).design(terms)
    absorbed = {name: Absorbed.settle(sample.frames, name, request.columns_of(name)) for name in request.absorb}
    designs |= {dummies.role(name, index): absorbed[name] for index in request.absorbing for name in absorbed}
    _refuse_oversized(sample, designs)
    return replace(sample, recipe=replace(unsettled, responses=responses, designs=designs)), beside


@dataclass(frozen=True)
class _Learner:
    """Learns what one role needs from the sample's rows that have its columns."""

    sample: Sample
    role: str

    def frames(self, names: Sequence[str]) -> Parts[Frame]:
        request = self.sample.request
        frames = self.sample.frames([*names, *filter(None, [request.weights])])
        if self.role not in request.partial_roles:
            return frames
        return frames.expand(lambda frame: [kept] if (kept := frame.where(frame.complete(names))).size else [])

    def expression(self, expression: Expression) -> Expression:
        expression = expression.checked(self.sample.source.origin)
        return expression.settled(self._gather) if isinstance(expression.tree, Apply) else expression

    def _gather(self, expression: Expression) -> Array:
        request = self.sample.request
        repeats = request.copies if self.sample.weight <= _MOST_REPEATS else None

        def values(frame: Frame) -> Array:
            numbers = expression.numbers(frame)
            return np.repeat(numbers, frame.numbers(repeats).astype(int)) if repeats else numbers

        return np.concatenate(self.frames(expression.variables).gather(values))

    def design(self, terms: tuple[Term, ...]) -> Design:
        distinct = {factor.text: factor for term in terms for factor in term}
        expressions = [self.expression(expression) for expression in distinct.values()]
        categories = [e for e in expressions if e.declared_category or e.bare in self.sample.texts]
        levels = settle_levels(self.frames(variables_of([tuple(categories)])), categories) if categories else {}
        position = {text: i for i, text in enumerate(distinct)}
        return Design(
            tuple(Factor(expression, levels.get(expression.text)) for expression in expressions),
            tuple(tuple(position[factor.text] for factor in term) for term in terms),
        )


def _refuse_oversized(sample: Sample, designs: Mapping[str, Design]) -> None:
    width = sum(design.dense_width for design in set(designs.values()))
    size = 8 * width * sample.rows
    if width <= MAX_COLUMNS and (size <= memory_bytes() / 2 or not sample.source.resident):
        return
    factors = (factor for design in designs.values() for factor in design.factors if factor.levels)
    widest = max(factors, key=lambda factor: factor.width(False), default=None)
    advice = "Use fewer terms, or save the data as Parquet and pass its path."
    if widest is not None:
        name = widest.expression.bare or widest.expression.text
        advice = (
            f"{widest.expression.text} has {widest.width(False):,} levels: if {name} is a number, write it without "
            f"C( ); if it is a category, pass absorb={name!r}."
        )
    raise CornerfitError(
        f"The design has {width:,} columns and would take {size / 2**30:.1f} GB. The limits are {MAX_COLUMNS:,} "
        "columns "
        f"and half of this machine's memory. {advice}"
    )
