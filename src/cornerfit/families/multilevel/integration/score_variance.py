"""The posterior variance of the score, which is the information that is lost by not seeing the effects.

It is summed level by level: that of each group's score given the levels above it, and so on upwards.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy

from cornerfit.engine.blocks import gram
from cornerfit.engine.layout import Layout
from cornerfit.families.multilevel.integration.integrand import at_rows, members
from cornerfit.families.multilevel.integration.quadrature import Evaluated, Quadrature, Sheet
from cornerfit.numerics import Array, Integers

_WIDE = 48  # columns, beyond which most are dummies as a rule


def _by_group(columns: Array, owner: Integers, values: Array, count: int, room: int) -> Array:
    """Σ column·value over each group's rows, from (rows × columns) and (rows × nodes) to (columns × groups × nodes).

    Zeros fill it up to `room` columns.
    """
    rows, width = columns.shape
    places = owner.astype(np.int32)[:, None] + np.arange(0, width * count, count, dtype=np.int32)
    starts = np.arange(0, (rows + 1) * width, width, dtype=np.int32)
    adder = scipy.sparse.csc_array((columns.ravel(), places.ravel(), starts), shape=(room * count, rows))
    if width > _WIDE:
        adder.eliminate_zeros()
    return np.reshape(adder @ values, (room, count, -1))


class ScoreVariance:
    """`total` is (parameters × parameters). Scores are (parameters × groups × nodes), index by index.

    A subclass may put `more` sums over rows after them.
    """

    def __init__(self, quadrature: Quadrature, layout: Layout, more: int = 0) -> None:
        self.quadrature, self.groups = quadrature, quadrature.groups
        block, loadings = self.groups.block, {loading.name: loading for loading in self.groups.plan.loadings}
        self.designs: dict[str, list[Array]] = {}  # by index, the column that each of its parameters multiplies
        self.dimensions: dict[int, int] = {}  # of v, for the places of the loadings
        order, ones = list[int](), np.broadcast_to(1.0, (1, block.size))
        for index in quadrature.integrand.fixed:
            own = [g for g in layout if (loadings[g.name].index if g.name in loadings else g.index) == index]
            self.designs[index] = []
            for group in own:
                design = loadings[group.name].design if group.name in loadings else group.design
                self.designs[index].append(ones if design is None else block.designs[design])
                if group.name in loadings:
                    self.dimensions[len(order)] = loadings[group.name].dimension
                order.extend(range(layout.size)[layout[group.name]])
        order.extend(range(layout.size, layout.size + more))
        self.widths = {index: sum(map(len, designs)) for index, designs in self.designs.items()}
        self._back, self._total = np.argsort(order), np.zeros((len(order), len(order)))
        self.weights = [self.groups.weight(level) for level in range(len(self.groups.counts))]
        self.exact_terms: dict[str, list[tuple[tuple[int, ...], Array]]] = {}
        for index, dimensions, values in quadrature.exact.score_terms() if quadrature.exact else ():
            self.exact_terms.setdefault(index, []).append((dimensions, values))

    def _columns(self, index: str, rows: Integers) -> Array:
        """(rows × parameters). Those of a whole block would be a second copy of its design."""
        columns = np.empty((len(rows), self.widths[index]))
        return np.concatenate([at_rows(design, rows).T for design in self.designs[index]], axis=1, out=columns)

    def _exact_sums(self, index: str, groups: Integers) -> Iterator[tuple[tuple[int, ...], Array]]:
        """A group's uncensored rows move alike with v, so they act as one row for each power of it."""
        if (exact := self.quadrature.exact) is not None and index in self.exact_terms:
            positions, _, sizes = members(exact.part.bounds, groups)
            columns, shape = self._columns(index, exact.part.rows[positions]), (len(groups), len(positions))
            adder = scipy.sparse.csr_array(
                (np.empty(shape[1]), np.arange(shape[1]), np.append(0, sizes.cumsum())), shape
            )
            for dimensions, values in self.exact_terms[index]:
                adder.data = values[positions]
                yield dimensions, adder @ columns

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
        nodes, count = sheet.all_nodes(), len(sheet.groups)
        away = nodes - self.quadrature.mode[:, None, sheet.groups]
        evaluated = [(rows, root.take(rows.owner, axis=1)) for rows in sheet.inside if isinstance(rows, Evaluated)]

        def of_index(index: str, room: int) -> Array:
            terms: list[tuple[Array, Integers, Array]] = [
                (sums, np.arange(count), math.prod((away[d] for d in dimensions), start=root))
                for dimensions, sums in self._exact_sums(index, sheet.groups)
            ]
            for rows, roots in evaluated:
                if (slope := rows.loglik.first.get(index)) is not None:
                    values = rows.piece.weighted(slope * roots.reshape(rows.inner.shape)).reshape(roots.shape)
                    terms.append((self._columns(index, rows.rows), rows.owner, values))
            if not terms:
                return np.zeros((room, count, len(root)))
            stacked, owners, slopes = zip(*terms, strict=True)
            values = np.concatenate(slopes, axis=1).T
            return _by_group(np.concatenate(stacked), np.concatenate(owners), values, count, room)

        # The first index is the widest as a rule. With room for the others, its scores need no copy.
        (first, at), *others = self.widths.items()
        scores = of_index(first, sum(self.widths.values()))
        for index, width in others:
            scores[at : (at := at + width)] = of_index(index, width)
        for place, dimension in self.dimensions.items():
            scores[place] *= nodes[dimension].T
        return scores


def _gram(scores: Array, weight: Array | float) -> Array:
    flat = (scores * np.sqrt(np.reshape(weight, (-1, 1))) if np.ndim(weight) else scores).reshape(len(scores), -1)
    return gram([flat])
