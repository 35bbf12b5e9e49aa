"""The part of an answer's variance that comes from the absorbed levels' own errors.

A level's error is −loadings·(the dense parameters' error) + (D'WD)⁻¹·Σ dummies·score. The covariance's root carries
the first term, and this module adds the second.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import linalg

from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.passes.groups import GroupSums, joint_key, sum_by_code
from cornerfit.inference.covariance import Covariance, CovarianceOptions
from cornerfit.inference.meat import CLUSTERS, meat
from cornerfit.numerics import Array, Integers


def model_based(covariance: Covariance, gradients: Array) -> Array:
    """The covariance of functions with these gradients. The two terms are then uncorrelated."""
    assert covariance.levels is not None and covariance.level_positions is not None
    by_level = gradients[:, covariance.level_positions]
    return covariance.matrix(gradients) + by_level @ covariance.levels.solve(np.ascontiguousarray(by_level.T))


def sandwich(
    covariance: Covariance, gradients: Array, errors: CovarianceOptions, data: Dataset, estimate: Estimate
) -> Array:
    """The same from each row's influence on the functions, which costs a pass. The dense parameters' part is the
    fit's own, with whatever that allows for."""
    assert estimate.levels is not None
    through = gradients @ estimate.coefficient_jacobian(data.bases) @ estimate.bread
    by_level = np.ascontiguousarray(gradients[:, covariance.level_positions].T)
    direct, rows = np.ascontiguousarray(estimate.levels.system.solve(by_level).T), estimate.levels.rows

    def influence(block: Block) -> Scores:
        slopes, coded = rows(block, 1).first, levels.indexed_codes(estimate.layout, block)
        own = sum(direct.take(codes, axis=1) * slopes.get(index, 0.0) for index, codes in coded)
        return Scores(np.vstack([own, estimate.scores(block).matrix]))

    def scores(block: Block) -> Scores:
        slopes, coded = rows(block, 1).first, levels.indexed_codes(estimate.layout, block)
        dense, count = estimate.scores(block).matrix, direct.shape[1]
        values = np.vstack([*(np.broadcast_to(slopes.get(index, 0.0), block.size) for index, _ in coded), dense])
        places = np.vstack([*(codes for _, codes in coded), np.indices(dense.shape)[0] + count])
        entries = values.T.ravel(), places.T.ravel(), np.arange(block.size + 1) * len(values)
        return Scores(scipy.sparse.csc_array(entries, shape=(count + len(dense), block.size)))

    size, keys = len(gradients), frozenset(errors.keys)
    if size < direct.shape[1] or "stratum" in keys or data.sampling is not None:
        both = meat(data, influence, keys).matrix
    else:  # for so many functions, the levels' own scores are the fewer, and a row has only one of each factor
        onto = linalg.block_diag(direct, np.eye(through.shape[1]))
        both = onto @ meat(data, scores, keys).matrix @ onto.T
    cross = through @ both[size:, :size]
    return covariance.matrix(gradients) + both[:size, :size] + cross + cross.T


def of_independent_rows(covariance: Covariance, data: Dataset, estimate: Estimate) -> tuple[Array, Array]:
    """What `sandwich` adds for each level of a lone factor, as its variance and its covariances with the dense
    parameters. No row has two levels, so this takes no matrix of the levels by the levels."""
    assert estimate.levels is not None
    rows, diagonal, frequency = estimate.levels.rows, estimate.levels.system.diagonal, data.frequency

    def sums(block: Block) -> Array:
        ((index, codes),) = levels.indexed_codes(estimate.layout, block)
        slope = np.broadcast_to(rows(block, 1).first.get(index, 0.0), block.size)
        products = block.weighted(np.vstack([slope, estimate.scores(block).matrix]) * slope)
        return sum_by_code(codes, products if frequency else block.weighted(products), len(diagonal))

    inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal != 0)
    totals = data.sum(sums) * inverse * data.count() / (data.count() - 1)
    through, positions = estimate.coefficient_jacobian(data.bases) @ estimate.bread, covariance.level_positions
    dense = levels.dense_part(estimate.layout.as_typed(data.bases)).size
    own, shared = np.zeros(len(through)), np.zeros((len(through), dense))
    own[positions] = totals[0] * inverse + 2 * np.sum(through[positions] * totals[1:].T, axis=1)
    shared[positions] = (through[:dense] @ totals[1:]).T
    return own, shared


def _level_sums(estimate: Estimate, clusters: Sequence[str], frequency: bool, block: Block) -> tuple[Any, ...]:
    """By level: Σ w·I, Σ (w·I)², Σ (w·score)², Σ w²·I, Σ w³·I² and Σ w⁴·I². By level and cluster: Σ w·I."""
    assert estimate.levels is not None
    rows, count = estimate.levels.rows(block, 2), len(estimate.levels.system.diagonal)
    weight = 1.0 if frequency else block.weighted(1.0)
    sums, cells = np.zeros((6, count)), []
    for index, codes in levels.indexed_codes(estimate.layout, block):
        slope = rows.derivative(index)
        information = np.abs(np.broadcast_to(slope.first.get(index, 0.0), block.size))
        lines = [information, weight * information**2, weight * slope.value**2, weight * information]
        lines += [lines[-1] ** 2, weight * lines[-1] ** 2]
        values = block.weighted(np.array(np.broadcast_arrays(*lines)))
        sums += sum_by_code(codes, values, count)
        if clusters:
            tagged = np.vstack([np.ones(block.size), codes, values[0]])
            cells.append([GroupSums.of(joint_key(codes, block.columns[role]), tagged) for role in clusters])
    return sums, *(sum(way[1:], way[0]) for way in zip(*cells, strict=True))


class FewUnits(NamedTuple):
    """What a sandwich must allow for, since a level has few rows or clusters. Each has an entry for every parameter.

    `unseen` is the part of a level's own variance that they cannot show, since its scores add up to zero. `typical` is
    that whole variance if all rows vary alike, and `noise` is one over the degrees of freedom of its estimate.
    """

    unseen: Array
    typical: Array
    noise: Array

    def beyond(self, df: float | None) -> FewUnits:
        """Less the noise of a variance that rests on all units, with `df`, which every answer already allows for."""
        return self if df is None else self._replace(noise=np.maximum(self.noise - 1 / df, 0.0))

    def added_noise(self, squares: Array, positions: Integers, dense: Array) -> Array:
        """What the levels add to each answer's 1/df, by Satterthwaite's rule. A row of `squares` has an answer's
        squared derivatives by the parameters at `positions`, and `dense` is the rest of its variance."""
        parts = squares * self.typical[positions]
        total = (parts.sum(axis=1) + dense)[:, None]
        shares = np.divide(parts, total, out=np.zeros_like(parts), where=total > 0)
        return np.asarray((shares**2 * self.noise[positions]).sum(axis=1))

    def joint_noise(self, gradients: Array, dense: Array) -> float:
        """The same for the Wishart law of several answers' covariance (Tipton and Pustejovsky 2015)."""
        loads, count = gradients * np.sqrt(self.typical), len(gradients)
        whole = dense + loads @ loads.T
        sizes = np.sqrt(np.maximum(np.abs(np.diag(whole)), 1e-300))[:, None]
        shares = np.sum(loads / sizes * (np.linalg.pinv(whole / sizes / sizes.T) @ (loads / sizes)), axis=0)
        return float(2 * shares**2 @ self.noise / (count * (count + 1)))


def few_units(errors: CovarianceOptions, data: Dataset, estimate: Estimate) -> FewUnits:
    """The unseen share is the sum of the squared shares that the clusters have in the level's information, and so all
    for a level within one cluster. It is taken from the rows' scores, as if those of one level were independent."""
    assert estimate.levels is not None
    ways = [role for role in CLUSTERS if role in errors.keys]
    sums, *cells = data.sum(partial(_level_sums, estimate, ways, data.frequency))
    total, squares, scores, spread, cubes, fourths = sums
    inverse = np.divide(1.0, total, out=np.zeros_like(total), where=total > 1e-100)
    for counted, codes, information in (way.totals()[1] for way in cells):
        squares = np.maximum(squares, np.bincount(np.rint(codes / counted).astype(np.intp), information**2, len(total)))
    hidden, fitted = squares * inverse**2, cubes * inverse
    start, unseen, typical = levels.dense_part(estimate.layout).size, np.zeros_like(total), np.zeros_like(total)
    factors = [group for group in estimate.layout if group.absorbed]
    for index in {group.index for group in factors}:
        # Factors overlap, so only the one that hides the most is counted.
        spans = [np.arange(estimate.layout.size)[estimate.layout[g.name]] - start for g in factors if g.index == index]
        own = max(spans, key=lambda span: hidden[span].sum())
        dispersion = scores[own].sum() / max((spread - fitted)[own].sum(), 1e-300)
        unseen[own] = (hidden * (scores + dispersion * fitted) * inverse**2)[own]
        typical[np.concatenate(spans)] = (dispersion * spread * inverse**2)[np.concatenate(spans)]
    # The seen part rests on 1/hidden units less one, and the unseen part on 1/row rows less one. They covary.
    row = np.divide(fourths, spread**2, out=np.zeros_like(total), where=total > 1e-50)
    share = np.maximum(hidden, row)
    noise = share * (1 - share) * (1 + 2 * row) + share**2 * row * (1 - row)
    found = np.zeros((3, estimate.layout.as_typed(data.bases).size))
    found[:, _positions(data, estimate)] = unseen, typical, np.maximum(noise, 0.0)
    return FewUnits(*found)


def _positions(data: Dataset, estimate: Estimate) -> Integers:
    """Those of the estimated levels, among all parameters."""
    layout = estimate.layout.as_typed(data.bases)
    return np.concatenate(
        [layout[group.name].start + data.bases[group.name].kept for group in layout if group.absorbed]
    )


def attached(covariance: Covariance, data: Dataset, estimate: Estimate) -> Covariance:
    """`covariance` with what it needs to know of the levels."""
    if estimate.levels is None or covariance.draws is not None:
        return covariance
    system, variance = estimate.levels.system, estimate.statistics.get("rmse", 1.0) ** 2  # OLS leaves σ² out of it
    system = replace(system, diagonal=system.diagonal / variance, values=system.values / variance)
    return replace(covariance, levels=system, level_positions=_positions(data, estimate))
