"""The posterior variance of the score, which is the information that is lost by not seeing the effects.

It is summed level by level: that of each group's score given the levels above it, and so on upwards.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from cornerfit.engine.layout import Layout
from cornerfit.families.multilevel.integration.integrand import at_rows
from cornerfit.families.multilevel.integration.quadrature import Evaluated, Quadrature, Sheet
from cornerfit.numerics import Array, Integers


def _by_group(columns: Array, owner: Integers, values: Array, count: int) -> Array:
    """Σ column·value over each group's rows, from (rows × columns) and (rows × nodes) to (columns × groups × nodes)."""
    rows, width = columns.shape
    places = owner.astype(np.int32)[:, None] + np.arange(0, width * count, count, dtype=np.int32)
    starts = np.arange(0, (rows + 1) * width, width, dtype=np.int32)
    adder = scipy.sparse.csc_array((columns.ravel(), places.ravel(), starts), shape=(width * count, rows))
    return np.reshape(adder @ values, (width, count, -1))


class ScoreVariance:
    """`total` is (parameters × parameters). Scores are (parameters × groups × nodes), index by index.

    A subclass may put `more` sums over rows after them.
    """

    def __init__(self, quadrature: Quadrature, layout: Layout, more: int = 0) -> None:
        self.quadrature, self.groups = quadrature, quadrature.groups
        block, loadings = self.groups.block, {loading.name: loading for loading in self.groups.plan.loadings}
        self.columns: dict[str, Array] = {}  # by index, (rows × parameters)
        self.dimensions: dict[int, int] = {}  # of v, for the places of the loadings
        order: list[int] = []
        for index in quadrature.integrand.fixed:
            own = [g for g in layout if (loadings[g.name].index if g.name in loadings else g.index) == index]
            self.columns[index] = columns = np.empty((block.size, sum(group.size for group in own)))
            at = 0
            for group in own:
                design = loadings[group.name].design if group.name in loadings else group.design
                columns[:, at : (at := at + group.size)] = 1.0 if design is None else block.designs[design].T
                if group.name in loadings:
                    self.dimensions[len(order)] = loadings[group.name].dimension
                order.extend(range(layout.size)[layout[group.name]])
        order.extend(range(layout.size, layout.size + more))
        self._back, self._total = np.argsort(order), np.zeros((len(order), len(order)))
        self.weights = [self.groups.weight(level) for level in range(len(self.groups.counts))]
        # A group's uncensored rows move alike with v, so they act as one row for each power of it.
        self.exact_terms: dict[str, list[tuple[tuple[int, ...], Array]]] = {}
        for index, dimensions, values in quadrature.exact.score_terms() if quadrature.exact else ():
            assert quadrature.exact is not None
            part = quadrature.exact.part
            adder = scipy.sparse.csr_array((values, part.rows, part.bounds), shape=(len(part.bounds) - 1, block.size))
            self.exact_terms.setdefault(index, []).append((dimensions, adder @ self.columns[index]))

    @property
    def total(self) -> Array:
        return self._total[np.ix_(self._back, self._back)]

    def add(self, sheet: Sheet, reaching: Array) -> Array:
        """Add a sheet's part. Gives its mean scores at each outer node, times the root of that node's share."""
        d, levels, count = sheet.dimension, self.quadrature.levels, len(sheet.groups)
        weight = at_rows(self.weights[levels[d]], sheet.groups)
        joint = (sheet.shares * (reaching * sheet.settled)[:, None]).reshape(-1, count)
        scores = self._of_rows(sheet, np.sqrt(joint)) if d == len(levels) - 1 else self._of_inner(sheet, joint)
        if levels[d + 1 : d + 2] != (levels[d],):
            self._total += _gram(scores, weight)
        roots = np.sqrt(sheet.shares).transpose(2, 0, 1)
        means: Array = np.einsum("pgok,gok->pgo", scores.reshape(-1, *roots.shape), np.ascontiguousarray(roots))
        if not d or levels[d - 1] != levels[d]:
            self._total -= _gram(means, weight)
        return means

    def _of_inner(self, sheet: Sheet, joint: Array) -> Array:
        below, count = self.quadrature.below(sheet.dimension, sheet.groups), len(sheet.groups)
        joint = joint if below is None else joint[:, below[1]]
        scores = np.zeros((len(self._back), *joint.shape[::-1]))
        for inner in sheet.inside:
            assert isinstance(inner, Sheet)
            scores[:, inner.places] += self.add(inner, joint[:, inner.places])
        if below is None:
            return scores
        if (within := self.groups.within[self.quadrature.levels[sheet.dimension]]) is not None:
            scores *= within[below[0], None]
        return np.add.reduceat(scores, np.searchsorted(below[1], np.arange(count)), axis=1)

    def _of_rows(self, sheet: Sheet, root: Array) -> Array:
        nodes, count, scores = sheet.all_nodes(), len(sheet.groups), []
        away = nodes - self.quadrature.mode[:, None, sheet.groups]
        evaluated = [(rows, root.take(rows.owner, axis=1)) for rows in sheet.inside if isinstance(rows, Evaluated)]
        for index, columns in self.columns.items():
            terms: list[tuple[Array, Integers, Array]] = [
                (sums[sheet.groups], np.arange(count), math.prod((away[d] for d in dimensions), start=root))
                for dimensions, sums in self.exact_terms.get(index, ())
            ]
            for rows, roots in evaluated:
                if (slope := rows.loglik.first.get(index)) is not None:
                    values = rows.piece.weighted(slope * roots.reshape(rows.inner.shape)).reshape(roots.shape)
                    terms.append((columns.take(rows.rows, axis=0), rows.owner, values))
            if not terms:
                scores.append(np.zeros((columns.shape[1], count, len(root))))
                continue
            stacked, owners, slopes = zip(*terms, strict=True)
            values = np.concatenate(slopes, axis=1).T
            scores.append(_by_group(np.concatenate(stacked), np.concatenate(owners), values, count))
        joined = np.concatenate(scores)
        for place, dimension in self.dimensions.items():
            joined[place] *= nodes[dimension].T
        return joined


def _gram(scores: Array, weight: Array | float) -> Array:
    flat = (scores * np.sqrt(np.reshape(weight, (-1, 1))) if np.ndim(weight) else scores).reshape(len(scores), -1)
    return np.dot(flat, flat.T)
