"""Probit against Tobit (Ruud 1984): under the Tobit, a probit of being off the limit estimates β/σ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cornerfit.answers.tests.lagrange import Keys, design_adjusted
from cornerfit.engine import indices, newton
from cornerfit.engine.blocks import LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import NoMaximumError
from cornerfit.estimation.location_scale import least_squares
from cornerfit.families.binary.model import Binary
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.inference.hypotheses import quadratic_form
from cornerfit.numerics import Array

_SPANNED = 1e-9  # the share of the limit that the regressors may leave unexplained, from rounding alone


class Contrast(NamedTuple):
    statistic: float
    df: int
    probit: Array  # the regressors' coefficients, in the dataset's coordinates
    tobit: Array
    one_step: bool  # the probit has no maximum, so one scoring step from the Tobit stands for it


def probit_contrast(model: Tobit, data: Dataset, estimate: Estimate, side: str, keys: Keys) -> Contrast:
    """Both covariances come from expected information at the Tobit's estimate, so their difference is positive."""
    width, probit = data.widths["location"], Binary()

    def as_probit(block: Block, rows: Array) -> Block:
        # The probit's index is (x'β + offset − limit)/σ, so a limit that varies is one more regressor.
        design = rows @ np.vstack([block.designs["location"], np.broadcast_to(-block.net(side), block.size)])
        above = block.kind != LEFT if side == "left" else block.kind == RIGHT
        weight = {} if block.weight is None else {"weight": block.weight}
        return Block(block.size, RIGHT if above else LEFT, {"location": design}, weight)

    choose = fold = np.eye(width + 1)
    gram = data.map(lambda block: as_probit(block, choose), location=width + 1).gram("location")
    spanned, rest = least_squares(gram)
    if rest <= _SPANNED * gram[-1, -1]:
        choose, fold = choose[:width], np.column_stack([np.eye(width), spanned])
    inverse = np.exp(-estimate["scale"][0])
    implied = fold @ np.append(estimate["location"], 1.0) * inverse
    jacobian = np.column_stack([fold[:, :width] * inverse, -implied])
    layout = Layout(probit.groups({"location": len(implied)}))

    def informations(block: Block) -> tuple[Array, Array]:
        both = ((probit, layout, implied, as_probit(block, choose)), (model, estimate.layout, estimate.params, block))
        first, second = (indices.curvature(lay, b, m.expected(b, Indices(lay, at, b)) or {}) for m, lay, at, b in both)
        return first, second

    of_probit, of_tobit = map(newton.invert, data.sum(informations))
    binary = data.map(lambda block: as_probit(block, choose), location=len(implied))
    try:
        free, one_step = probit.climb(binary, layout, implied).theta, False
    except NoMaximumError:
        free, one_step = implied + of_probit @ binary.sum(lambda block: probit.totals(layout, implied, block)[1]), True
    through = jacobian @ of_tobit
    variance = of_probit - through @ jacobian.T
    if keys is not None:

        def influence(block: Block) -> Scores:
            return Scores(
                of_probit @ probit.scores(layout, implied, as_probit(block, choose)).matrix
                - through @ estimate.scores(block).matrix
            )

        variance = design_adjusted(variance, data, influence, keys)
    return Contrast(*quadratic_form(free - implied, variance), free[:width], implied[:width], one_step)
