"""The part of an answer's variance that comes from the absorbed levels' own errors.

A level's error is −loadings·(the dense parameters' error) + (D'WD)⁻¹·Σ dummies·score. The covariance's root carries
the first term, and this module adds the second.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.inference.covariance import Covariance, CovarianceOptions
from cornerfit.inference.meat import meat
from cornerfit.numerics import Array


def model_based(covariance: Covariance, gradients: Array) -> Array:
    """The covariance of functions with these gradients. The two terms are then uncorrelated."""
    assert covariance.levels is not None and covariance.level_positions is not None
    by_level = gradients[:, covariance.level_positions]
    return covariance.matrix(gradients) + by_level @ covariance.levels.solve(np.ascontiguousarray(by_level.T))


def sandwich(
    covariance: Covariance, gradients: Array, errors: CovarianceOptions, data: Dataset, estimate: Estimate
) -> Array:
    """The same from each row's influence on the functions, which costs a pass."""
    assert estimate.levels is not None
    through = gradients @ estimate.coefficient_jacobian(data.bases) @ estimate.bread
    by_level = np.ascontiguousarray(gradients[:, covariance.level_positions].T)
    direct, slope = np.ascontiguousarray(estimate.levels.system.solve(by_level).T), estimate.levels.slope

    def influence(block: Block) -> Scores:
        own = sum(direct.take(codes, axis=1) for codes in levels.level_codes(estimate.layout, block))
        return Scores(through @ estimate.scores(block).matrix + own * slope(block))

    return meat(data, influence, frozenset(errors.keys)).matrix


def attached(covariance: Covariance, data: Dataset, estimate: Estimate) -> Covariance:
    """`covariance` with what it needs to know of the levels."""
    if estimate.levels is None or covariance.draws is not None:
        return covariance
    layout = estimate.layout.resized({role: basis.width for role, basis in data.bases.items()})
    positions = [layout[group.name].start + data.bases[group.name].kept for group in layout if group.absorbed]
    system, variance = estimate.levels.system, estimate.statistics.get("rmse", 1.0) ** 2  # OLS leaves σ² out of it
    system = replace(system, diagonal=system.diagonal / variance, values=system.values / variance)
    return replace(covariance, levels=system, level_positions=np.concatenate(positions))
