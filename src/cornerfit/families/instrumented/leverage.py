"""What a corrected sandwich must know of a fit whose second stage is conditional on the first stages' errors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cornerfit.engine.absorb import absorption
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.families.instrumented.models.empirical import first_coefficients
from cornerfit.families.instrumented.models.stages import FirstStages
from cornerfit.families.instrumented.models.within import Within
from cornerfit.numerics.scaling import invert


def for_leverage(model: Instrumented, estimate: Estimate, data: Dataset, keys: Collection[str]) -> Estimate:
    """Only the part of x that the instruments move tells of β, so a row's leverage is that of x less its fit on v̂,
    as in 2SLS. Absorbed levels also shrink the first stages' scores, by as much as the clusters split them."""
    known = estimate.curvature or Curvature()
    staged = known.seen or (lambda block: block)
    rows = data.map(staged)
    first = FirstStages.of(model, rows)
    if not model.latent_stages:  # the fit's own, which follow its constraints
        first = first.moved_to(first_coefficients(model, estimate), rows.weight())
    with_errors = rows.sum(lambda block: np.dot(block.designs["location"], block.weighted(first.residuals(block)).T))
    loadings = with_errors @ invert(first.covariance) / rows.weight()

    def seen(block: Block) -> Block:
        block = staged(block)
        return block.with_designs(location=block.designs["location"] - loadings @ first.residuals(block))

    found = replace(estimate, curvature=known._replace(seen=seen, total=None))
    if not absorption.roles(data.widths):
        return found
    factors = np.ones((estimate.bread.shape[1], 1))
    factors[model.first_positions(estimate.layout)] = np.sqrt(Within.of(data).gain(data, keys))
    return replace(found, scores=lambda block: Scores(factors * estimate.scores(block).matrix))
