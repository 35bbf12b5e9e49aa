"""The leverage of absorbed levels.

A cell is the rows of one level in one unit. If it holds the share κ of its level's information, the level's fit has
shrunk the cell's mean residual by 1 − κ in variance. A level that lies within one cluster needs nothing (Pustejovsky
and
Tipton 2018). Several factors are treated one by one, which is exact if they are balanced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.passes.groups import GroupSums, joint_key
from cornerfit.inference.leverage.working import Term, Working
from cornerfit.numerics import Array, Integers, Value

Grouping = Callable[[Columns], Integers]
_NESTED = 1 - 1e-9


class Factors(NamedTuple):
    """One equation's absorbed levels. `term` is that equation's place among the terms."""

    term: int
    layout: Layout
    information: Array  # of each level
    loadings: Array
    novelty: Array  # for each factor, the share of its levels that the others do not span
    slope: Callable[[Block], Value]
    positions: Integers  # of its levels among the user's coefficients

    def codes(self, block: Block) -> list[Integers]:
        return levels.level_codes(self.layout, block)


class Cells(NamedTuple):
    """The cells of one factor whose levels reach into other clusters."""

    factors: Factors
    factor: int
    keys: Integers
    excess: Array  # κ/(1 − κ)
    information: Array
    single: Array  # whether the cell is one row
    pull: Array  # what a row's residual gains, for each unit of its information

    def find(self, block: Block, grouping: Grouping) -> tuple[Integers, Integers]:
        """The block's rows that lie in these cells, and the cell of each."""
        keys = joint_key(grouping(block.columns), self.factors.codes(block)[self.factor])
        cells = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[cells] == keys)
        return rows, cells[rows]


@dataclass(frozen=True)
class Absorbed:
    """`working` has designs less what the levels explain of them. It is the model's own if nothing is absorbed."""

    working: Working
    equations: tuple[Factors, ...] = ()
    cells: tuple[Cells, ...] = ()

    @property
    def approximate(self) -> bool:
        return any(len(factors.novelty) > 1 for factors in self.equations)

    def by_rows(self, frequency: bool) -> Absorbed:
        """With the levels' leverage in the terms and scores of independent rows."""
        if not self.equations:
            return self
        plain, equations = self.working, self.equations

        def terms(block: Block) -> list[Term]:
            found = plain.terms(block)
            for factors in equations:
                term = found[factors.term]
                own = term.weight if frequency else block.weighted(term.weight)
                gain: Value = 1.0
                for codes, novelty in zip(factors.codes(block), factors.novelty, strict=True):
                    gain = gain * (1 + _excess(own, factors.information[codes], novelty))
                found[factors.term] = term._replace(gain=gain)
            return found

        def scores(block: Block) -> Scores:
            found, matrix = terms(block), plain.scores(block).matrix
            gains = np.broadcast_to(np.max(np.broadcast_arrays(*(term.gain for term in found)), axis=0), matrix.shape)
            gains = gains.copy()
            for term in found:
                gains[plain.positions[term.where]] = term.gain
            return Scores(matrix * np.sqrt(gains))

        return replace(self, working=replace(plain, terms=terms, scores=scores))

    def by_clusters(self, data: Dataset, grouping: Grouping) -> Absorbed:
        """With the levels' leverage in the clusters' scores, and in the terms of the cells that are one row."""
        cells = tuple(_crossing(self, data, grouping)) if self.equations else ()
        if not cells:
            return self
        plain = self.working

        def terms(block: Block) -> list[Term]:
            found = plain.terms(block)
            for own in cells:
                (rows, at), gain = own.find(block, grouping), np.zeros(block.size)
                gain[rows] = own.excess[at] * own.single[at]
                term = found[own.factors.term]
                found[own.factors.term] = term._replace(gain=term.gain + gain)
            return found

        def scores(block: Block) -> Scores:
            found, matrix = plain.terms(block), plain.scores(block).matrix.copy()
            for own in cells:
                (rows, at), pull, term = own.find(block, grouping), np.zeros(block.size), found[own.factors.term]
                pull[rows] = own.pull[at]
                matrix[plain.positions[term.where]] += term.design * (term.weight * pull)
            return Scores(matrix)

        return Absorbed(replace(plain, terms=terms, scores=scores), self.equations, cells)

    def cell_sums(self, block: Block, terms: list[Term], owners: Integers, grouping: Grouping) -> dict[int, GroupSums]:
        """For the cells of several rows in the clusters that have `owners`: their count, owner and summed design."""
        sums = {}
        for number, own in enumerate(self.cells):
            (rows, at), term = own.find(block, grouping), terms[own.factors.term]
            wanted = (owners[rows] >= 0) & (own.single[at] == 0)
            if wanted.any():
                rows, at = rows[wanted], at[wanted]
                designs = term.design[:, rows] * block.weighted(term.weight)[rows]
                sums[number] = GroupSums.of(at, np.vstack([np.ones(len(rows)), owners[rows], designs]))
        return sums

    def cell_vectors(self, sums: dict[int, GroupSums]) -> list[tuple[Integers, slice, Array]]:
        """What those cells add to their clusters' information, as `Pile` takes it."""
        parts, places = [], [equation.where for equation in self.working.equations.values()]
        for number, found in sorted(sums.items()):
            own, (at, totals) = self.cells[number], found.totals()
            vectors = totals[2:] * np.sqrt(own.excess[at] / own.information[at])
            parts.append((np.round(totals[1] / totals[0]).astype(np.intp), places[own.factors.term], vectors.T))
        return parts


def _excess(own: Array, whole: Array, novelty: float) -> Array:
    share = np.divide(own, whole, out=np.ones(len(whole)), where=whole > 0)
    share = np.where(share < _NESTED, share * novelty, 0.0)
    return share / (1 - share)


def _crossing(absorbed: Absorbed, data: Dataset, grouping: Grouping) -> Iterator[Cells]:
    def of_block(block: Block) -> dict[tuple[int, int], GroupSums]:
        sums, terms, clusters = {}, absorbed.working.terms(block), grouping(block.columns)
        for number, factors in enumerate(absorbed.equations):
            residual = np.broadcast_to(block.weighted(factors.slope(block)), block.size)
            for factor, codes in enumerate(factors.codes(block)):
                values: Array = np.array(
                    [np.ones(block.size), codes, block.weighted(terms[factors.term].weight), residual]
                )
                sums[number, factor] = GroupSums.of(joint_key(clusters, codes), values)
        return sums

    for (number, factor), sums in sorted(data.sum(of_block).items()):
        factors, (keys, (rows, codes, information, residual)) = absorbed.equations[number], sums.totals()
        whole = factors.information[np.round(codes / rows).astype(np.intp)]
        excess = _excess(information, whole, factors.novelty[factor])
        if (kept := excess > 1e-12).any():
            pull = (np.sqrt(1 + excess[kept]) - 1) * residual[kept] / information[kept]
            yield Cells(factors, factor, keys[kept], excess[kept], information[kept], 1.0 * (rows[kept] == 1), pull)


def absorbed(working: Working, data: Dataset, estimate: Estimate) -> Absorbed:
    layouts = {}
    for term, (index, equation) in enumerate(working.equations.items()):
        if own := [group for group in estimate.layout if group.absorbed and group.index == index]:
            dense = groups.equation(MAIN.location, sum(group.size for group in equation.groups))
            layouts[term] = Layout([dense, *(replace(group, index=MAIN.location) for group in own)])
    if not layouts or estimate.levels is None:
        return Absorbed(working)

    def of_block(block: Block) -> dict[int, levels.Bordered]:
        """With each design as the estimator sees it."""
        terms, index = working.terms(block), MAIN.location
        return {
            term: levels.bordered(
                layout, block.with_designs(**{index: terms[term].design}), {(index, index): terms[term].weight}
            )
            for term, layout in layouts.items()
        }

    equations, indices = [], list(working.equations)
    typed = estimate.layout.as_typed(data.bases)
    for term, information in data.sum(of_block).items():
        system, sizes = information.system, np.array(information.sizes)
        largest = np.arange(len(sizes)) == np.argmax(sizes)
        others = (system.rank - sizes.max()) / max(sizes[~largest].sum() - len(sizes) + 1, 1)
        slope = partial(estimate.levels.slope, index=indices[term])
        novelty = np.where(largest, 1.0, np.clip(others, 0.0, 1.0))
        places = [typed[g.name].start + data.bases[g.name].kept for g in layouts[term] if g.absorbed]
        equations.append(
            Factors(term, layouts[term], system.diagonal, information.loadings, novelty, slope, np.concatenate(places))
        )

    def terms(block: Block) -> list[Term]:
        found = working.terms(block)
        for factors in equations:
            explained = sum(factors.loadings.take(codes, axis=0) for codes in factors.codes(block))
            found[factors.term] = found[factors.term]._replace(
                design=found[factors.term].design - np.transpose(explained)
            )
        return found

    return Absorbed(replace(working, terms=terms, total=None), tuple(equations))
