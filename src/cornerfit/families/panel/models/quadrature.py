"""The posterior of each entity's standardised effect v, on nodes placed for that entity.

The prior and the uncensored rows make a normal curve in v, and each censored row multiplies it by Φ(a − b·v). The
product is log-concave. With an uncensored row it is nearly a bell, and Gauss–Hermite nodes go round its mode (Liu and
Pierce 1994). Without one it is the prior cut off by a cliff, which those nodes resolve badly. Gauss–Legendre nodes
then span the range in which it is not negligible: they crowd at the ends, where the cliff is. A sheer cliff
could still slip between them unseen, so it gets a stretch of nodes to itself.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from cornerfit.numerics import Array, Integers, Mask, normal

CLIFF_FACTOR = 3  # nodes for a wholly censored entity, for each node of the others
_EXACT_NODES = 3  # without a censored row the posterior is normal, and the Hessian a quartic in v
_NEGLIGIBLE = 28.0  # the fall in the log density at which the range ends
_SHEER = 20.0  # σ_u/σ_e
_CLIFF_WIDTH = 15.0  # in σ_e: Φ is 0 on one side of this and 1 on the other
_CELLS = 60_000  # censored rows × nodes at a time, to stay in the cache
_MOST_STEPS = 60


@functools.cache
def _hermite(count: int) -> tuple[Array, Array]:
    nodes, weights = special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > 0], weights[weights > 0]
    return nodes, np.log(weights) + nodes**2 / 2


@functools.cache
def _legendre(count: int) -> tuple[Array, Array]:
    nodes, weights = special.roots_legendre(count)
    return nodes, np.log(weights)


class Rule(NamedTuple):
    """Standard points and weights, and the (entities × stretches) places and scales at which they are laid."""

    middle: Array
    width: Array
    points: Array
    log_weights: Array


class Posterior(NamedTuple):
    """Some entities on their nodes. Arrays are (entities × nodes) or (their censored rows × nodes)."""

    entities: Integers
    rows: Integers  # positions among the censored rows
    owner: Integers  # each row's position in `entities`
    adder: Any  # the sparse matrix that sums rows by entity
    log_integral: Array
    nodes: Array
    shares: Array
    z: Array
    mills: Array
    excess: Array


@dataclass(frozen=True)
class Integrand:
    """exp(−precision·(v − centre)²/2) · Π Φ(a − b·v), for several entities. Rows are in the order of `owner`."""

    centre: Array
    precision: Array
    owner: Integers
    a: Array
    b: Array

    def _of(self, chosen: Mask) -> tuple[Integrand, Integers]:
        rows = np.flatnonzero(chosen[self.owner])
        owner = (np.cumsum(chosen) - 1)[self.owner[rows]]
        return Integrand(self.centre[chosen], self.precision[chosen], owner, self.a[rows], self.b[rows]), rows

    def _log(self, v: Array) -> tuple[Array, Array, Array]:
        """The log, its slope, and minus its second derivative."""
        log_cdf, mills, excess = normal.lower_tail(self.a - self.b * v[self.owner])
        row_score, away = self.b * mills, v - self.centre
        value, slope, curvature = (
            np.bincount(self.owner, x, len(v)) for x in (log_cdf, row_score, self.b * row_score * excess)
        )
        return value - self.precision * away**2 / 2, -slope - self.precision * away, curvature + self.precision

    def _mode(self) -> tuple[Array, Array, Array]:
        """The mode, and the log and the curvature there."""
        mode = self.centre
        for _ in range(_MOST_STEPS):
            value, slope, curvature = self._log(mode)
            mode = mode + slope / curvature
            if not np.any(slope**2 > 1e-6 * curvature):
                break
        return mode, value, curvature

    def _bell(self, count: int) -> Rule:
        mode, _, curvature = self._mode()
        return Rule(mode[:, None], curvature[:, None] ** -0.5, *_hermite(count))

    def _cliff(self, count: int) -> Rule:
        (low, high), steepness = self._range(), np.abs(self.b).max()
        edges = np.column_stack([low, high])
        if steepness > _SHEER:
            face = np.minimum(_CLIFF_WIDTH / steepness, (high - low) / 3)
            edges = np.column_stack([low, low + face, high - face, high])
        half = np.diff(edges) / 2
        return Rule(edges[:, :-1] + half, half, *_legendre(count // half.shape[1]))

    def _range(self) -> list[Array]:
        """Where the log has fallen far enough on each side. From outside, Newton's steps never overshoot."""
        mode, top, _ = self._mode()
        ends = []
        for side in (-1.0, 1.0):
            end = mode + side * np.sqrt(2 * _NEGLIGIBLE / self.precision)
            for _ in range(_MOST_STEPS):
                value, slope, _ = self._log(end)
                beyond = top - _NEGLIGIBLE - value
                end = end + beyond / slope
                if not np.any(beyond > 0.5):
                    break
            ends.append(end)
        return ends

    def posteriors(self, pinned: Mask, count: int) -> Iterator[Posterior]:
        """All entities, a few at a time. `pinned` marks those with an uncensored row."""
        censored = np.bincount(self.owner, minlength=len(pinned))
        for chosen, place, nodes in (
            (censored == 0, Integrand._bell, _EXACT_NODES),
            (pinned & (censored > 0), Integrand._bell, count),
            (~pinned, Integrand._cliff, CLIFF_FACTOR * count),
        ):
            if chosen.any():
                part, rows = self._of(chosen)
                yield from part._on_nodes(np.flatnonzero(chosen), rows, place(part, nodes))

    def _on_nodes(self, entities: Integers, rows: Integers, rule: Rule) -> Iterator[Posterior]:
        middle, width, points, log_weights = rule
        bounds = np.searchsorted(self.owner, np.arange(len(entities) + 1))
        pieces = (bounds[:-1] + np.arange(len(entities))) * (len(points) * width.shape[1]) // _CELLS
        for low, high in itertools.pairwise([0, *(np.flatnonzero(np.diff(pieces)) + 1), len(entities)]):
            some, theirs = slice(low, high), slice(bounds[low], bounds[high])
            owner = self.owner[theirs] - low
            adder = sparse.csr_array(
                (np.ones(len(owner)), np.arange(len(owner)), bounds[low : high + 1] - bounds[low]),
                shape=(high - low, len(owner)),
            )
            nodes = (middle[some, :, None] + width[some, :, None] * points).reshape(high - low, -1)
            z = self.a[theirs, None] - self.b[theirs, None] * nodes[owner]
            log_cdf, mills, excess = normal.lower_tail(z)
            terms = adder @ log_cdf + (np.log(width[some, :, None]) + log_weights).reshape(nodes.shape)
            terms -= self.precision[some, None] / 2 * (nodes - self.centre[some, None]) ** 2
            top = terms.max(axis=1)
            shares = np.exp(terms - top[:, None])
            total = shares.sum(axis=1)
            shares /= total[:, None]
            log_integral = top + np.log(total)
            yield Posterior(entities[some], rows[theirs], owner, adder, log_integral, nodes, shares, z, mills, excess)
