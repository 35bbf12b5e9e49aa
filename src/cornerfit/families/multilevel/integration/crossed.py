"""Crossed effects by Laplace's approximation: the joint density at its mode, less half the log of its curvature there.

The curvature is sparse. The level with the most effects has a block for each group, so it is eliminated first at
little cost, and only what is left of the other levels is dense.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import scipy
from scipy import linalg
from scipy.linalg import lapack

from cornerfit.engine import indices
from cornerfit.engine.layout import Layout
from cornerfit.families.multilevel.integration.integrand import Groups, Integrand, column_of
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet, Pair, pair

MOST_DENSE = 5_000  # effects outside the largest level
_DENSE_CELLS = 2_000_000
_MOST_STEPS = 100
_AT_MODE = 1e-15  # the squared distance from it, in posterior standard deviations
_STEP = 1e-5  # of a third derivative's difference, in posterior standard deviations of the index


class Pattern:
    """Where each row's effects lie in one vector: the last level's first, group by group, and then the others."""

    def __init__(self, groups: Groups) -> None:
        self.groups, levels = groups, np.array(groups.plan.levels)
        self.wide, self.rest = np.flatnonzero(levels == levels[-1]), np.flatnonzero(levels != levels[-1])
        self.codes, self.count = groups.codes[-1], groups.counts[-1]
        self.places, self.size = np.empty((len(levels), groups.block.size), np.intp), 0
        for level in reversed(range(len(groups.counts))):
            own = np.flatnonzero(levels == level)
            self.places[own] = self.size + groups.codes[level] * len(own) + np.arange(len(own))[:, None]
            self.size += groups.counts[level] * len(own)
        self.split = self.count * len(self.wide)
        self.dense = max(self.size - self.split, 1)  # with one level, an effect that no row has keeps the shapes
        self.size = self.split + self.dense
        self.others = self.places[self.rest] - self.split
        self.cells, self.cell = np.unique(self.places[self.wide, None] * self.dense + self.others, return_inverse=True)
        self.cell = self.cell.reshape(len(self.wide), len(self.rest), groups.block.size)
        self.bounds = np.searchsorted(self.cells, np.arange(self.split + 1) * self.dense)
        self.columns = self.cells % self.dense

    def total(self, values: Array) -> Array:
        """From (dimensions × rows) to the vector of all effects."""
        return np.asarray(np.bincount(self.places.ravel(), values.ravel(), self.size), float)

    def by_group(self, values: Array) -> Array:
        """From (a × b × rows) to (the last level's groups × a × b)."""
        return np.array([[np.bincount(self.codes, x, self.count) for x in row] for row in values]).transpose(2, 0, 1)


class Factor:
    """The factor of I + Σ rows' curvatures, which are (dimensions × dimensions × rows)."""

    def __init__(self, pattern: Pattern, curvature: Array) -> None:
        self.pattern, wide, rest, dense = pattern, pattern.wide, pattern.rest, pattern.dense
        blocks = pattern.by_group(curvature[np.ix_(wide, wide)]) + np.eye(len(wide))
        single = len(wide) == 1
        self.inverses = 1 / blocks if single else np.linalg.inv(blocks)
        self.cross = curvature[np.ix_(wide, rest)]
        sums = np.bincount(pattern.cell.ravel(), self.cross.ravel(), len(pattern.cells))
        border = scipy.sparse.csr_array((sums, pattern.columns, pattern.bounds), shape=(pattern.split, dense))
        self.inverse = scipy.sparse.bsr_array(
            (self.inverses, np.arange(pattern.count), np.arange(pattern.count + 1))
        ).tocsr()
        self.reduced = self.inverse @ border
        cells = (pattern.others[:, None] * dense + pattern.others).ravel()
        corner = np.eye(dense) + np.bincount(cells, curvature[np.ix_(rest, rest)].ravel(), dense**2).reshape(dense, -1)
        self.triangle = linalg.cholesky(corner - (border.T @ self.reduced).toarray(), check_finite=False)
        own = np.log(blocks) if single else np.linalg.slogdet(blocks)[1]
        self.log_determinant = float(own.sum() + 2 * np.log(self.triangle.diagonal()).sum())

    def solve(self, values: Array) -> Array:
        first, second = values[: self.pattern.split], values[self.pattern.split :]
        second = linalg.cho_solve((self.triangle, False), second - self.reduced.T @ first, check_finite=False)
        return np.concatenate([self.inverse @ first - self.reduced @ second, second])

    def _corner(self) -> Array:
        upper = lapack.dpotri(self.triangle)[0]
        return np.ascontiguousarray(upper + np.triu(upper, 1).T)

    def covariances(self) -> Array:
        """The entries of the inverse that each row's own effects have, as (dimensions × dimensions × rows)."""
        pattern, corner = self.pattern, self._corner()
        wide, rest, dense = pattern.wide, pattern.rest, pattern.dense
        border = np.empty(len(pattern.cells))
        for low in range(0, pattern.split, step := max(_DENSE_CELLS // dense, 1)):
            high = min(low + step, pattern.split)
            own = slice(pattern.bounds[low], pattern.bounds[high])
            border[own] = -(self.reduced[low:high] @ corner).ravel()[pattern.cells[own] - low * dense]
        mixed = border[pattern.cell]
        own_block = self.inverses - pattern.by_group(np.einsum("arn,brn->abn", mixed, self.cross)) @ self.inverses
        found = np.empty((len(pattern.places), *pattern.places.shape))
        found[np.ix_(wide, wide)] = own_block[pattern.codes].transpose(1, 2, 0)
        found[np.ix_(wide, rest)], found[np.ix_(rest, wide)] = mixed, mixed.swapaxes(0, 1)
        found[np.ix_(rest, rest)] = corner[pattern.others[:, None], pattern.others]
        return found


class Crossed:
    """The approximation at some parameters. `mode` is the vector of all effects.

    One that is `near`, at other parameters, gives the start and the factor for the first step.
    """

    mode: Array
    factor: Factor

    def __init__(self, integrand: Integrand, pattern: Pattern, near: Crossed | None = None) -> None:
        self.integrand, self.pattern, self.block = integrand, pattern, integrand.groups.block
        mode, step, highest = np.zeros(pattern.size) if near is None else near.mode, np.zeros(pattern.size), -np.inf
        self.value = -np.inf
        for _ in range(_MOST_STEPS):
            self.mode, self.v = mode, mode[pattern.places]
            self.rows = rows = self._loglik({}, order=2 if near is None else 1)
            joint = float(rows.value.sum() - mode @ mode / 2)
            if not joint >= highest - 1e-10 * abs(highest):
                if not step.any():
                    return
                mode = mode - (step := step / 2)
                continue
            gradient = pattern.total(self._by_effects(rows.first)) - mode
            if near is None and not self._factored():
                return
            highest, step = joint, (near or self).factor.solve(gradient)
            if near is None and gradient @ step < _AT_MODE * pattern.size:
                self.rest_of_way = step
                self.value = joint - self.factor.log_determinant / 2
                return
            mode, near = mode + step, None

    def _factored(self) -> bool:
        loads = self.integrand.loads
        curvature = -sum(loads[k][:, None] * self._by_effects(self._second(self.rows, k)) for k in loads)
        try:
            self.factor = Factor(self.pattern, np.asarray(curvature))
        except np.linalg.LinAlgError:
            return False
        return bool(np.isfinite(self.factor.log_determinant))

    def _loglik(self, shifts: Mapping[str, float], order: int = 2) -> Jet:
        """Of all rows, at the present effects and with some indices moved."""
        size = self.block.size
        value, first, second = np.zeros(size), dict[str, Array](), dict[Pair, Array]()
        for part, piece in zip(self.integrand.groups.parts, self.integrand.pieces, strict=True):
            index = piece.shifted(self.v.take(part.rows, axis=1))
            index |= {name: index[name] + shift for name, shift in shifts.items()}
            rows = piece.loglik(self.integrand.plan.rows, index, order)
            value[part.rows] = rows.value
            for name, values in rows.first.items():
                first.setdefault(name, np.zeros(size))[part.rows] = values
            for names, values in (rows.second or {}).items():
                second.setdefault(names, np.zeros(size))[part.rows] = values
        return Jet(value, first, second)

    def _second(self, rows: Jet, index: str) -> dict[str, Value]:
        return {name: (rows.second or {}).get(pair(index, name), 0.0) for name in self.integrand.fixed}

    def _by_effects(self, by_index: Mapping[str, Value]) -> Array:
        return np.asarray(sum(slopes * by_index.get(name, 0.0) for name, slopes in self.integrand.loads.items()))

    def gradient(self, layout: Layout) -> Array:
        """The determinant moves with the rows' curvatures, with the loadings, and through the mode."""
        loads, rows, covariances = self.integrand.loads, self.rows, self.factor.covariances()
        shared = {name: (covariances * slopes).sum(axis=1) for name, slopes in loads.items()}
        bent: dict[str, Value] = dict.fromkeys(self.integrand.fixed, 0.0)
        for name, slopes in loads.items():
            step = _STEP * np.sqrt(np.mean((shared[name] * slopes).sum(axis=0))) or _STEP
            up = self._loglik({name: step})
            for other in loads:
                covariance, above, below = (
                    (shared[other] * slopes).sum(axis=0),
                    *(self._second(x, other) for x in (up, rows)),
                )
                bent = {j: bent[j] + covariance * (above[j] - below[j]) / (2 * step) for j in bent}
        drift = self.factor.solve(self.pattern.total(self._by_effects(bent))) + self.rest_of_way
        drift = drift[self.pattern.places]
        first = {name: rows.first.get(name, 0.0) + values for name, values in bent.items()}
        for name, slopes in loads.items():
            moved, second = (slopes * drift).sum(axis=0), self._second(rows, name)
            first = {j: first[j] + second[j] * moved for j in first}
        for loading in self.integrand.plan.loadings:
            d, second = loading.dimension, self._second(rows, loading.index)
            own = first[loading.index] * self.v[d] + rows.first.get(loading.index, 0.0) * drift[d]
            first[loading.name] = (own + sum(second[k] * shared[k][d] for k in loads)) * column_of(loading, self.block)
        return indices.gradient(layout, self.block, first)

    def average_information(self, layout: Layout) -> Array:
        """The information if the mode were a regressor, less what the effects absorb (Gilmour, Thompson and Cullis
        1995). It is cheap, and near enough to search by."""
        second = self.rows.second or {}
        slots: dict[str, tuple[str, Value]] = {name: (name, 1.0) for name in self.integrand.fixed}
        for loading in self.integrand.plan.loadings:
            slots[loading.name] = loading.index, self.v[loading.dimension] * column_of(loading, self.block)
        known = {
            pair(a, b): second.get(pair(slots[a][0], slots[b][0]), 0.0) * slots[a][1] * slots[b][1]
            for a, b in itertools.combinations_with_replacement(slots, 2)
        }
        mixed = np.zeros((layout.size, self.pattern.size))
        for d, places in enumerate(self.pattern.places):
            by_index = {k: self._by_effects(self._second(self.rows, k))[d] for k in self.integrand.fixed}
            rows = indices.row_gradients(layout, self.block, {n: by_index[k] * z for n, (k, z) in slots.items()})
            mixed += [np.bincount(places, row, self.pattern.size) for row in rows]
        absorbed, total = mixed @ self.factor.solve(mixed.T), -indices.curvature(layout, self.block, known)
        # A variance moves with twice its root. The scale's own curvature has that factor already.
        own = {loading.name for loading in self.integrand.plan.loadings}
        sizes = [group.size for group in layout]
        roots = np.repeat([group.name in own for group in layout], sizes)
        scales = np.repeat([group.index not in self.integrand.loads for group in layout], sizes) & ~roots
        return np.asarray((total - absorbed / (1 + np.outer(scales, scales))) * (1 + np.outer(roots, roots)))
