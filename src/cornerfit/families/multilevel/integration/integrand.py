"""A block's likelihood given its random effects.

The effects are Λv for a standard normal v, so a variance of 0 and a correlation of ±1 are ordinary points. Each entry
of Λ is then the coefficient of one more regressor: a column of the data times one dimension of v.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cornerfit.engine.blocks import INSIDE, Block, rows_by_kind, take_columns
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.jet import Jet

KIND = "kind"  # the column with each row's kind, since a block of whole groups has them all
UNSEEN = 99  # the kind of a row that is only to be predicted
WITHIN = "weight within level "  # with a level's number: the weights of its groups' members


@dataclass(frozen=True)
class Loading:
    """The parameter `name` multiplies one dimension of v and a design of one column (1, if None) in an index."""

    name: str
    index: str
    design: str | None
    dimension: int


class Plan(NamedTuple):
    """What is integrated. `keys` are the roles of the levels, from the outermost, and `levels` has each dimension's."""

    rows: Likelihood
    keys: tuple[str, ...]
    levels: tuple[int, ...]
    loadings: tuple[Loading, ...]
    nested: bool = True
    normal: bool = False  # whether INSIDE rows are normal round `location`, with the log scale `scale`


@dataclass(frozen=True)
class Part:
    """The rows of one kind, in the order of their innermost groups. Group g has those from bounds[g] to bounds[g+1]."""

    kind: int
    rows: Integers
    bounds: Integers
    block: Block

    @cached_property
    def sizes(self) -> Integers:
        return np.diff(self.bounds)

    @cached_property
    def owners(self) -> Integers:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def totals(self, values: Array) -> Array:
        """By group, along the last axis."""
        lines = values.reshape(-1, len(self.rows))
        return sum_by_code(self.owners, lines, len(self.sizes)).reshape(*values.shape[:-1], -1)

    def spread(self, values: Array) -> Array:
        """From the groups to their rows."""
        return values.take(self.owners, axis=-1)


def coded(keys: Integers) -> Integers:
    """Each key's rank among the distinct ones."""
    steps = np.diff(keys, prepend=keys[:1]) != 0
    return np.cumsum(steps) if np.all(keys[1:] >= keys[:-1]) else np.unique(keys, return_inverse=True)[1]


def first_rows(codes: Integers, count: int) -> Integers:
    first = np.empty(count, np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def members(bounds: Integers, chosen: Integers) -> tuple[Integers, Integers, Integers]:
    """The members of some groups: their positions, each one's place in `chosen`, and the number in each group."""
    sizes = bounds[chosen + 1] - bounds[chosen]
    owner = np.repeat(np.arange(len(chosen)), sizes)
    return np.arange(len(owner)) + (bounds[chosen] - np.cumsum(sizes) + sizes)[owner], owner, sizes


def bounds_of(codes: Integers, count: int) -> Integers:
    return np.append(0, np.cumsum(np.bincount(codes, minlength=count)))


def sum_runs(values: Array, sizes: Integers) -> Array:
    """Totals along the last axis over consecutive runs, some of which may be empty."""
    starts = np.cumsum(sizes) - sizes
    if sizes.all():
        return np.add.reduceat(values, starts, axis=-1)
    totals = np.zeros((*values.shape[:-1], len(sizes)))
    if values.shape[-1]:
        totals[..., sizes > 0] = np.add.reduceat(values, starts[sizes > 0], axis=-1)
    return totals


def _alike(values: Array) -> bool:
    """Whether all rows share one value in memory, as those of a random intercept do."""
    return values.strides[-1] == 0 and values.size > 0


def at_rows(values: Value, rows: Integers) -> Value:
    if not np.ndim(values):
        return values
    if _alike(values):
        return np.broadcast_to(values[..., :1], (*values.shape[:-1], len(rows)))
    return np.take(values, rows, axis=-1)


class Groups:
    """Which group of each level a block's rows are in. Nested groups are numbered in the order of their parents."""

    def __init__(self, plan: Plan, block: Block) -> None:
        self.plan, self.block = plan, block
        self.codes: list[Integers] = []
        for role in plan.keys:
            codes = coded(block.columns[role])
            self.codes.append(coded(self.codes[-1] * block.size + codes) if self.codes and plan.nested else codes)
        self.counts = [int(codes.max()) + 1 for codes in self.codes]
        self.firsts = list(map(first_rows, self.codes, self.counts))
        parts = [self._part(kind, rows) for kind, rows in rows_by_kind(block.columns[KIND], block.size)]
        closed = INSIDE if plan.normal and plan.nested else None
        self.exact = next((part for part in parts if part.kind == closed), None)
        self.unseen = next((part for part in parts if part.kind == UNSEEN), None)
        self.parts = [part for part in parts if part.kind not in (closed, UNSEEN)]

    def _part(self, kind: int, rows: Integers) -> Part:
        codes = self.codes[-1][rows]
        rows = rows if np.all(codes[1:] >= codes[:-1]) else rows[np.argsort(codes, kind="stable")]
        measured = {role: values for role, values in self.block.columns.items() if np.asarray(values).dtype.kind == "f"}
        block = Block(len(rows), kind, {}, take_columns(measured, rows))
        return Part(kind, rows, bounds_of(codes, self.counts[-1]), block)

    @cached_property
    def parents(self) -> list[Integers]:
        """For each level but the innermost, the group in which each one of the next level lies."""
        return [codes[first] for codes, first in zip(self.codes, self.firsts[1:], strict=False)]

    @cached_property
    def children(self) -> list[Integers]:
        return [bounds_of(parents, count) for parents, count in zip(self.parents, self.counts, strict=False)]

    def rows_in(self, parts: Sequence[Part], level: int) -> Array:
        """The number of rows of these parts in each group."""
        sizes = sum((part.sizes for part in parts), np.zeros(self.counts[-1]))
        if level == len(self.counts) - 1:
            return np.asarray(sizes, float)
        return np.asarray(np.bincount(self.codes[level][self.firsts[-1]], sizes, self.counts[level]), float)

    @cached_property
    def within(self) -> list[Array | None]:
        """The weights of each level's members (groups, or at last rows), scaled to a mean of 1 in every group."""
        found: list[Array | None] = []
        for level, codes in enumerate(self.codes):
            weight = self.block.columns.get(f"{WITHIN}{level}")
            if weight is not None:
                first = self.firsts[level + 1] if level + 1 < len(self.codes) else slice(None)
                weight, parent = weight[first], codes[first]
                counted = self.block.columns[KIND][first] != UNSEEN
                means = np.bincount(parent, np.where(counted, weight, 0.0)) / np.bincount(parent, counted)
                weight = np.where(counted, weight / means[parent], 1.0)
            found.append(weight)
        return found

    def relative(self, level: int) -> Value:
        """The product of the weights below the top, for a level's groups, or for the rows if it is past the last."""
        weight: Value = 1.0
        for within, parent in zip(self.within[:level], [*self.parents, self.codes[-1]], strict=False):
            weight = at_rows(weight, parent) * (1.0 if within is None else within)
        return weight

    def weight(self, level: int) -> Value:
        top = self.block.weight
        return self.relative(level) * (1.0 if top is None else top[self.firsts[level]])


def column_of(loading: Loading, block: Block) -> Value:
    if loading.design is None:
        return 1.0
    column = block.designs[loading.design][0]
    return float(column[0]) if _alike(column) else column


def fixed_indices(plan: Plan, layout: Layout, theta: Array, block: Block) -> dict[str, Value]:
    """Each index at v = 0."""
    index, own = Indices(layout, theta, block), {loading.name for loading in plan.loadings}
    return {name: index[name].value for name in index if name not in own}


def loads_of(plan: Plan, layout: Layout, theta: Array, block: Block) -> dict[str, Array]:
    """For each index that has effects, its (dimensions × rows) slopes by v."""
    columns = [column_of(loading, block) for loading in plan.loadings]
    size = block.size if any(map(np.ndim, columns)) else 1
    loads = {loading.index: np.zeros((len(plan.levels), size)) for loading in plan.loadings}
    for loading, column in zip(plan.loadings, columns, strict=True):
        loads[loading.index][loading.dimension] += theta[layout[loading.name].start] * column
    return {index: np.broadcast_to(slopes, (len(slopes), block.size)) for index, slopes in loads.items()}


class Piece(NamedTuple):
    """Rows of one kind, with their indices at v = 0, their slopes by v, and their weights within their groups."""

    block: Block
    fixed: Mapping[str, Value]
    loads: Mapping[str, Array]
    weight: Array | None

    def take(self, rows: Integers) -> Piece:
        return Piece(
            self.block.take(rows),
            {name: at_rows(values, rows) for name, values in self.fixed.items()},
            {name: at_rows(slopes, rows) for name, slopes in self.loads.items()},
            None if self.weight is None else self.weight[rows],
        )

    def weighted(self, values: Value) -> Value:
        return values if self.weight is None else values * self.weight

    def shifted(self, v: Array) -> dict[str, Value]:
        """The indices at some of the first dimensions of v, which is (dimensions × … × rows)."""
        moved = {name: np.einsum("d...r,dr->...r", v, slopes[: len(v)]) for name, slopes in self.loads.items()}
        return {name: values + moved[name] if name in moved else values for name, values in self.fixed.items()}

    def loglik(self, rows: Likelihood, index: Mapping[str, Value], order: int, by_all: bool = True) -> Jet:
        """Unless `by_all`, only the indices that have effects carry derivatives."""
        jets = {
            name: Jet.variable(name, values, order if by_all or name in self.loads else 0)
            for name, values in index.items()
        }
        return rows.loglik(self.block, jets)

    def by_effects(self, rows: Jet) -> tuple[Array, Array]:
        """Each row's gradient by v, and minus its Hessian."""
        size, second = len(next(iter(self.loads.values()))), rows.second or {}
        gradient, curvature = np.zeros((size, self.block.size)), np.zeros((size, size, self.block.size))
        for name, slopes in self.loads.items():
            gradient += slopes * rows.first.get(name, 0.0)
            for other, others in self.loads.items():
                if (bend := second.get((min(name, other), max(name, other)))) is not None:
                    # Where a row's likelihood is not concave, as in a t law's tail, it must not cancel the prior.
                    curvature -= (slopes * (np.minimum(bend, 0.0) if name == other else bend))[:, None] * others
        return self.weighted(gradient), self.weighted(curvature)


class Integrand:
    """The rows of `groups` at some parameters. `pieces` follow the groups' `parts`."""

    def __init__(self, groups: Groups, fixed: Mapping[str, Value], loads: Mapping[str, Array]) -> None:
        self.groups, self.plan, self.fixed, self.loads = groups, groups.plan, fixed, loads
        self.pieces = [self.piece(part) for part in groups.parts]

    @staticmethod
    def at(groups: Groups, layout: Layout, theta: Array) -> Integrand:
        where = groups.plan, layout, theta, groups.block
        return Integrand(groups, fixed_indices(*where), loads_of(*where))

    def piece(self, part: Part) -> Piece:
        weight = self.groups.within[-1] if self.plan.nested else None
        everything = Piece(Block(0, INSIDE, {}, {}), self.fixed, self.loads, weight)
        return everything.take(part.rows)._replace(block=part.block)
