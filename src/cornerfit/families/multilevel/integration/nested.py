"""A block's likelihood with nested effects integrated out, and its derivatives.

Given v, the rows have a score S and a Hessian H. Over the posterior of v, a group's score is E S and its Hessian
E H + Var S (Louis 1982).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cornerfit.engine import indices
from cornerfit.engine.blocks import Block
from cornerfit.engine.estimate import Scores
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.families.multilevel.integration.exact import Key
from cornerfit.families.multilevel.integration.integrand import Integrand, coded, column_of, first_rows
from cornerfit.families.multilevel.integration.quadrature import Accuracy, Evaluated, Quadrature, Sheet, leaves
from cornerfit.families.multilevel.integration.score_variance import ScoreVariance
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import pair


@dataclass(frozen=True)
class _Slot:
    """A derivative by a parameter's own index is that by `index`, times `column` and some dimensions of v."""

    index: str
    dimensions: tuple[int, ...]
    column: Value


def _key(*slots: _Slot) -> Key:
    return tuple(sorted(slot.index for slot in slots)), tuple(sorted(d for slot in slots for d in slot.dimensions))


class Slopes(NamedTuple):
    """The top groups' scores in little room: the rows' slopes by the indices that have several parameters, and the
    groups' scores by all other parameters."""

    by_index: dict[str, Array]
    sums: dict[str, Array]

    def scores(self, layout: Layout, block: Block) -> Scores:
        codes = coded(block.columns["entity"])
        starts = first_rows(codes, count := int(codes.max()) + 1)
        matrix = np.empty((layout.size, count))
        for group in layout:
            if group.size > 1:
                design = block.designs[str(group.design)]
                matrix[layout[group.name]] = sum_by_code(codes, design, count, self.by_index[group.index])
            elif group.size:
                matrix[layout[group.name]] = self.sums[group.name]
        return Scores(matrix, starts)


class Nested:
    """`logliks` are by top group; the posterior `mean` and `covariance` of v end in the innermost groups.

    `order` is that of the derivatives wanted, for which the `layout` is needed.
    """

    def __init__(self, integrand: Integrand, accuracy: Accuracy, layout: Layout | None = None, order: int = 0) -> None:
        self.groups, self.block, self.layout = integrand.groups, integrand.groups.block, layout or Layout([])
        self.quadrature = quadrature = Quadrature(integrand, accuracy, order)
        self.slots = {name: _Slot(name, (), 1.0) for name in integrand.fixed} | {
            loading.name: _Slot(loading.index, (loading.dimension,), column_of(loading, self.block))
            for loading in integrand.plan.loadings
        }
        together = (itertools.combinations_with_replacement(self.slots.values(), n) for n in range(1, order + 1))
        self.keys = list(dict.fromkeys(_key(*slots) for slots in itertools.chain.from_iterable(together)))
        self.moments = np.zeros((len(self.keys), self.block.size))
        self.logliks, self.shortfall = np.empty(self.groups.counts[0]), 0.0
        mode = quadrature.mode
        self._away, self._squares = np.zeros(mode.shape), np.zeros((len(mode), *mode.shape))
        self.variance = ScoreVariance(quadrature, self.layout) if order == 2 else None
        for sheet in quadrature.sheets():
            self._absorb(sheet)
        self.mean, self.covariance = mode + self._away, self._squares - self._away[:, None] * self._away
        if (exact := quadrature.exact) is not None:
            for out, values in zip(self.moments, exact.moments(self.keys, self.mean, self.covariance), strict=True):
                out[exact.part.rows] = values
        if np.ndim(relative := self.groups.relative(len(self.groups.counts))):
            self.moments *= relative

    def _absorb(self, top: Sheet) -> None:
        self.logliks[top.groups] = top.log_integral[0]
        self.shortfall += top.shortfall
        reaching = np.ones((1, len(top.groups)))
        for sheet, joint in leaves(self.quadrature, top, reaching):
            away = sheet.all_nodes() - self.quadrature.mode[:, None, sheet.groups]
            tilted = away * joint.reshape(away.shape[1:])
            self._away[:, sheet.groups] += tilted.sum(axis=1)
            self._squares[..., sheet.groups] += np.einsum("dng,eng->deg", tilted, away)
            for rows in sheet.inside if self.keys else ():
                assert isinstance(rows, Evaluated)
                for out, values in zip(self.moments, self._row_moments(sheet, joint, rows), strict=True):
                    if values is not None:
                        np.add.at(out, rows.rows, values)
        if self.variance is not None:
            self.variance.add(top, reaching)

    def _row_moments(self, sheet: Sheet, joint: Array, rows: Evaluated) -> Iterator[Array | None]:
        """Each row's posterior mean for each key. The innermost nodes are summed first, once for each power."""
        outer, powers = sheet.outer[..., rows.owner], [joint.take(rows.owner, axis=2)]
        summed: dict[tuple[tuple[str, ...], int], Array] = {}
        for names, dimensions in self.keys:
            first, second = rows.loglik.first, rows.loglik.second or {}
            values = first.get(names[0]) if len(names) == 1 else second.get(pair(*names))
            if values is None:
                yield None
                continue
            power = dimensions.count(sheet.dimension)
            while len(powers) <= power:
                powers.append(powers[-1] * rows.inner)
            if (names, power) not in summed:
                values = values if np.ndim(values) == 3 else np.broadcast_to(values, rows.inner.shape)
                summed[names, power] = np.einsum("okr,okr->or", powers[power], values)
            moment = math.prod((outer[d] for d in dimensions if d < sheet.dimension), start=summed[names, power])
            yield moment.sum(axis=0) if len(moment) > 1 else moment[0]

    def _expected(self, *names: str) -> Array:
        slots = [self.slots[name] for name in names]
        moment = self.moments[self.keys.index(_key(*slots))]
        return math.prod((slot.column for slot in slots if np.ndim(slot.column) or slot.column != 1), start=moment)

    def _first(self) -> dict[str, Array]:
        return {name: self._expected(name) for name in self.slots}

    def gradient(self) -> Array:
        return indices.gradient(self.layout, self.block, self._first())

    def totals(self) -> tuple[float, Array, Array]:
        assert self.variance is not None
        second = {pair(*two): self._expected(*two) for two in itertools.combinations_with_replacement(self.slots, 2)}
        information = -indices.curvature(self.layout, self.block, second) - self.variance.total
        value = float(np.sum(self.logliks * self.groups.weight(0)))
        return value, self.gradient(), information

    def slopes(self) -> Slopes:
        codes, starts, first = self.groups.codes[0], self.groups.firsts[0], self._first()
        wide, sums = {group.index for group in self.layout if group.size > 1}, {}
        for group in (group for group in self.layout if group.size == 1):
            column = 1.0 if group.design is None else self.block.designs[group.design]
            sums[group.name] = sum_by_code(codes, np.atleast_2d(first[group.index] * column), len(starts))
        return Slopes({index: first[index].copy() for index in wide}, sums)

    def scores(self) -> Scores:
        return self.slopes().scores(self.layout, self.block)
