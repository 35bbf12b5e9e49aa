"""The Tobit against Powell's estimators, which need no law for the errors.

Under the Tobit, the gap between the two estimates is to first order one scoring step of Powell's estimator from the
Tobit's. The test is on that step. It is a sum over rows, so it is near normal long before the estimator itself is,
and it needs no kernel, since the Tobit's law gives the density.
"""

from __future__ import annotations

from functools import partial
from typing import Protocol

import numpy as np

from cornerfit.engine import blocks, newton
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.errors import CornerfitError
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.inference.covariance import Covariance
from cornerfit.inference.meat import meat
from cornerfit.numerics import Array, Value
from cornerfit.numerics.laws import Law
from cornerfit.numerics.scaling import invert
from cornerfit.numerics.sparsity import product


class FreeOfLaw(Protocol):
    def moment(self, block: Block, index: Array, law: Law, scale: Value) -> tuple[Array, Array]:
        """Each row's residual in Powell's sense, and how fast its expectation falls as the index rises."""

    def too_few(self, inside: float, rows: float, width: int) -> bool:
        """Whether so few rows `inside` the limits cannot identify `width` coefficients."""


def _moment(model: Tobit, estimate: Estimate, against: FreeOfLaw, block: Block) -> tuple[Array, Array]:
    index = Indices(estimate.layout, estimate.params, block)
    law, scale = model.law(index), np.exp(index["scale"].value)
    return against.moment(block, np.dot(estimate["location"], block.designs["location"]), law, scale)


def thinly_identified(model: Tobit, data: Dataset, estimate: Estimate, against: FreeOfLaw) -> bool:
    """Whether the Tobit's median is off the limits in too few rows. Powell's estimators rest on those alone."""
    inside = data.sum(lambda block: block.total(1.0 * (_moment(model, estimate, against, block)[1] > 0)))
    return against.too_few(inside, data.count(), data.widths["location"])


def powell_step(
    model: Tobit, data: Dataset, estimate: Estimate, against: FreeOfLaw, keys: frozenset[str]
) -> tuple[Array, Covariance]:
    """The step in the coefficients as the user wrote them, and its covariance if the Tobit is right."""
    moment = partial(_moment, model, estimate, against)

    def totals(block: Block) -> tuple[Array, Array]:
        design, (residual, slope) = block.designs["location"], moment(block)
        return np.dot(design, block.weighted(residual)), blocks.gram([design], block.weighted(np.maximum(slope, 0)))

    gradient, information = data.sum(totals)
    if not newton.ascent(information, gradient)[1]:
        raise CornerfitError(
            "The Tobit's median is censored in all the rows that could identify some coefficient, so there is nothing "
            "to compare it with. Use normality_test() and heteroskedasticity_test()."
        )
    bread, of_tobit = invert(information), estimate.bread[estimate.layout["location"]]

    def influence(block: Block) -> Scores:
        own = product(bread, block.designs["location"]) * moment(block)[0]
        return Scores(own - product(of_tobit, estimate.scores(block).matrix))

    jacobian = data.bases["location"].jacobian()
    return jacobian @ (bread @ gradient), Covariance.through(jacobian, *meat(data, influence, keys))
