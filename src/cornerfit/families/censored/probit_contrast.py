"""Probit against Tobit (Ruud 1984): under the Tobit, a probit of being off the limit estimates β/σ."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from cornerfit.answers.tests.lagrange import Keys, Statistic, design_adjusted
from cornerfit.answers.tests.testing import design_keys, require_likelihood, run_test
from cornerfit.engine import blocks, indices
from cornerfit.engine.blocks import LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import NoMaximumError
from cornerfit.errors import InapplicableError
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.fitted.targets import require_limits
from cornerfit.estimation.models.location_scale import least_squares
from cornerfit.estimation.options import constraints
from cornerfit.families.binary.model import Binary
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.inference.hypotheses import TestResult, quadratic_form
from cornerfit.numerics import Array
from cornerfit.numerics.scaling import invert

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

    def limit(block: Block) -> Array:
        return np.broadcast_to(-block.net(side), block.size)

    # The probit's index is (x'β + offset − limit)/σ, so a limit that the regressors do not span is one more of them.
    fold = np.eye(width, width + 1)
    if data.sum(lambda block: np.any(block.net(side))):
        gram = data.sum(lambda block: blocks.gram([block.designs["location"], limit(block).copy()], block.weight))
        fold[:, -1], rest = least_squares(gram)
        fold = fold if rest <= _SPANNED * gram[-1, -1] else np.eye(width + 1)

    def as_probit(block: Block) -> Block:
        design = block.designs["location"]
        design = design if len(fold) == width else np.vstack([design, limit(block)])
        above = block.kind != LEFT if side == "left" else block.kind == RIGHT
        weight = {} if block.weight is None else {"weight": block.weight}
        return Block(block.size, RIGHT if above else LEFT, {"location": design}, weight)

    inverse = np.exp(-estimate["scale"][0])
    implied = fold @ np.append(estimate["location"], 1.0) * inverse
    jacobian = np.column_stack([fold[:, :width] * inverse, -implied])
    layout = Layout(probit.groups({"location": len(implied)}))

    def totals(block: Block) -> tuple[Array, Array, Array]:
        binary = as_probit(block)
        own, theirs = Indices(layout, implied, binary, order=1), Indices(estimate.layout, estimate.params, block)
        return (
            indices.gradient(layout, binary, probit.loglik(binary, own).first),
            indices.curvature(layout, binary, probit.expected(binary, own)),
            indices.curvature(estimate.layout, block, model.expected(block, theirs) or {}),
        )

    gradient, *informations = data.sum(totals)
    of_probit, of_tobit = map(invert, informations)
    free, one_step = implied + of_probit @ gradient, True
    with suppress(NoMaximumError):
        free, one_step = probit.climb(data.map(as_probit, location=len(implied)), layout, free).theta, False
    through = jacobian @ of_tobit
    variance = of_probit - through @ jacobian.T
    if keys is not None:

        def scores(block: Block) -> Scores:
            own = probit.scores(layout, implied, as_probit(block))
            return Scores(np.vstack([own.matrix, estimate.scores(block).matrix]))

        variance = design_adjusted(variance, data, scores, np.hstack([of_probit, -through]), keys)
    return Contrast(*quadratic_form(free - implied, variance), free[:width], implied[:width], one_step)


def probit_test(fit: FittedState, reps: int | None = None, seed: int = 0) -> TestResult:
    model, keys = cast("Tobit", require_likelihood(fit, "probit test")), design_keys(fit)
    if model.dist != "normal" or "scale" in fit.recipe.designs:
        raise InapplicableError(
            "The probit test is for a Tobit with normal errors of constant scale. Use cf.lr_test or cf.vuong_test."
        )
    constraints.refuse(fit.specification, "The probit test")
    require_limits(fit.recipe, "The probit test")
    estimation = fit.rows_needed()
    data = estimation.dataset(model).kept()
    if not data.count([LEFT, RIGHT]):
        raise InapplicableError("No row is censored, so there is no probit to compare with.")
    side = "left" if data.count([LEFT]) >= data.count([RIGHT]) else "right"
    found = probit_contrast(model, data, estimation.estimate, side, keys)

    def compute(rows: Dataset, estimate: Estimate) -> Statistic:
        return found[:2] if rows is data else probit_contrast(model, rows, estimate, side, keys)[:2]

    basis = estimation.bases["location"]
    sides = {"probit": found.probit, "tobit / sigma": found.tobit}
    names = [name for name, group in zip(fit.parameters.names, fit.parameters.groups, strict=True) if group.design]
    table = pd.DataFrame({label: (basis.jacobian() @ values)[basis.kept] for label, values in sides.items()}, names)
    result = run_test(
        fit, "Probit against Tobit", "one index decides both the side and the amount", data, compute, reps, seed
    )
    note = "The probit has no maximum, so its column is one scoring step from the Tobit's. " if found.one_step else ""
    return replace(result, table=table, note=(note + result.note).strip())
