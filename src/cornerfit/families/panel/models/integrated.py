"""A block's likelihood with the entity effects integrated out, and its exact derivatives.

Given the effect σ_u·v, rows are Tobit rows with score S and Hessian H. Over the posterior of v, an entity's score is
E S and its Hessian E H + Var S (Louis 1982). Written in v, all of this is smooth and even in σ_u, also at 0.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from cornerfit.engine import indices
from cornerfit.engine.blocks import Block
from cornerfit.engine.estimate import Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Layout
from cornerfit.families.panel.models.entities import Runs, kinds_of
from cornerfit.families.panel.models.quadrature import Integrand, Posterior
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Pair, pair
from cornerfit.numerics.normal import LOG_ROOT_2PI


def _expect(shares: Array, values: Array) -> Array:
    return np.einsum("ij,ij->i", shares, values)


class Integrated:
    """`logliks`, and the posterior's `mean` and `variance`, are by entity. `order` is that of the derivatives wanted.

    Lengths are in units of σ_e throughout.
    """

    def __init__(self, layout: Layout, theta: Array, block: Block, nodes: int, order: int) -> None:
        self.layout, self.block, self.runs = layout, block, (runs := Runs.of(block))
        index, kinds = Indices(layout, theta, block), kinds_of(block)
        self.inverse = np.exp(-index["scale"].value)
        self.ratio = ratio = index["effect"].value * self.inverse
        self.residual = (block.columns["y"] - index["location"].value) * self.inverse
        self.exact, self.censored = kinds == 0, np.flatnonzero(kinds)
        self.sign = -kinds[self.censored].astype(float)
        self.counts = runs.sum(self.exact)
        self.level = runs.sum(self.residual * self.exact) / np.maximum(self.counts, 1)
        within = runs.sum(((self.residual - runs.spread(self.level)) * self.exact) ** 2)
        precision = 1 + self.counts * ratio**2
        self.logliks = self.counts * (np.log(self.inverse) - LOG_ROOT_2PI) - LOG_ROOT_2PI
        self.logliks -= (within + self.counts * self.level**2 / precision) / 2
        self.integrand = Integrand(
            ratio * self.counts * self.level / precision,
            precision,
            runs.codes[self.censored],
            self.sign * self.residual[self.censored],
            self.sign * ratio,
        )
        self.mean, self.variance = np.empty((2, runs.count))
        # For each censored row, the posterior means of λ, v·λ, w, v·w and v²·w, where w = λ·(z + λ).
        self.moments = np.empty((5, len(self.censored)))
        self.score_variance = np.zeros((layout.size, layout.size))
        if order == 2:
            self._stack_designs()
        for posterior in self.integrand.posteriors(self.counts > 0, nodes):
            self._absorb(posterior, order)

    def _stack_designs(self) -> None:
        groups = [group for group in self.layout if group.index == "location"]
        designs = [self.block.designs[str(group.design)] for group in groups]
        self.design = designs[0] if len(designs) == 1 else np.vstack(designs)
        self.exact_sums = self.runs.sum(self.design * self.exact)
        everything = np.arange(self.layout.size)
        names = [*(group.name for group in groups), "effect", "scale"]
        self.positions = np.concatenate([everything[self.layout[name]] for name in names])

    def _absorb(self, at: Posterior, order: int) -> None:
        self.logliks[at.entities] += at.log_integral
        self.mean[at.entities] = mean = _expect(at.shares, at.nodes)
        self.variance[at.entities] = _expect(at.shares, (at.nodes - mean[:, None]) ** 2)
        if order == 0:
            return
        shares, tilted = at.shares[at.owner], (at.shares * at.nodes)[at.owner]
        self.moments[:2, at.rows] = _expect(shares, at.mills), _expect(tilted, at.mills)
        if order == 2:
            curvature, squared = at.mills * at.excess, (at.shares * at.nodes**2)[at.owner]
            self.moments[2:, at.rows] = (
                _expect(shares, curvature),
                _expect(tilted, curvature),
                _expect(squared, curvature),
            )
            self._add_score_variance(at, mean)

    def _add_score_variance(self, at: Posterior, mean: Array) -> None:
        (entities, nodes), width = at.nodes.shape, len(self.design)
        weight = self.block.weight
        root = np.sqrt(at.shares if weight is None else at.shares * weight[self.runs.starts[at.entities], None])
        counts, gap = self.counts[at.entities, None], self.level[at.entities, None] - self.ratio * at.nodes
        row_score = -self.sign[at.rows, None] * at.mills
        scalars = np.array(
            [
                at.nodes * (counts * gap + at.adder @ row_score) * self.inverse,
                counts * gap**2 - at.adder @ (at.mills * at.z),
            ]
        )
        scalars -= (scalars * at.shares).sum(axis=2, keepdims=True)
        # All uncensored rows of an entity move alike with v, so they act as one row with their summed regressors.
        row_score += (self.sign[at.rows] * self.moments[0, at.rows])[:, None]
        moves = np.vstack([row_score * root[at.owner], self.ratio * (mean[:, None] - at.nodes) * root]) * self.inverse
        columns = np.hstack([self.design[:, self.censored[at.rows]], self.exact_sums[:, at.entities]])
        places = np.append(at.owner, np.arange(entities))[:, None] + entities * np.arange(width)
        by_entity = sparse.csc_array(
            (columns.T.ravel(), places.ravel(), width * np.arange(len(moves) + 1)),
            shape=((width + 2) * entities, len(moves)),
        )
        deviations = (by_entity @ moves).reshape(width + 2, entities * nodes)
        deviations[width:] = (scalars * root).reshape(2, -1)
        self.score_variance[np.ix_(self.positions, self.positions)] += np.dot(deviations, deviations.T)

    def _rows(self, exact: list[Array], censored: list[Array]) -> list[Array]:
        for values, replacement in zip(exact, censored, strict=True):
            values[self.censored] = replacement
        return exact

    def _exact_moments(self) -> tuple[Array, Array, Array, Array, Array]:
        """For uncensored rows with error e, the posterior means of v, v², e, v·e and e²."""
        mean, variance = self.runs.spread(self.mean), self.runs.spread(self.variance)
        error = self.residual - self.ratio * mean
        tilted = mean * error - self.ratio * variance
        return mean, mean**2 + variance, error, tilted, error**2 + self.ratio**2 * variance

    def _first(self) -> dict[str, Array]:
        """E S by index, for each row."""
        _, _, error, tilted, square = self._exact_moments()
        (mills, v_mills), a, b = self.moments[:2], self.integrand.a, self.integrand.b
        location, effect, scale = self._rows(
            [error, tilted, square - 1], [-self.sign * mills, -self.sign * v_mills, b * v_mills - a * mills]
        )
        return {"location": location * self.inverse, "effect": effect * self.inverse, "scale": scale}

    def _second(self) -> dict[Pair, Array]:
        """E H by pair of indices, for each row."""
        mean, v_square, error, tilted, square = self._exact_moments()
        (mills, v_mills, curvature, v_curvature, vv_curvature), a, b = self.moments, self.integrand.a, self.integrand.b
        mixed, v_mixed = (
            mills - a * curvature + b * v_curvature,
            v_mills - a * v_curvature + b * vv_curvature,
        )  # of λ − w·z
        rows = self._rows(
            [np.ones(len(mean)), mean, v_square, -2 * error, -2 * tilted, -2 * square],
            [curvature, v_curvature, vv_curvature, self.sign * mixed, self.sign * v_mixed, a * mixed - b * v_mixed],
        )
        return {
            pair("location", "location"): rows[0] * -(self.inverse**2),
            pair("location", "effect"): rows[1] * -(self.inverse**2),
            pair("effect", "effect"): rows[2] * -(self.inverse**2),
            pair("location", "scale"): rows[3] * self.inverse,
            pair("effect", "scale"): rows[4] * self.inverse,
            pair("scale", "scale"): rows[5],
        }

    def totals(self) -> tuple[float, Array, Array]:
        weight = self.block.weight
        value = self.logliks.sum() if weight is None else np.dot(self.logliks, weight[self.runs.starts])
        information = -indices.curvature(self.layout, self.block, self._second()) - self.score_variance
        return float(value), indices.gradient(self.layout, self.block, self._first()), information

    def scores(self) -> Scores:
        return Scores(self.runs.sum(indices.row_gradients(self.layout, self.block, self._first())), self.runs.starts)
