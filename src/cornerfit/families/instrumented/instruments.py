"""What the data say about the instruments: their strength, their agreement, and whether they are needed.

Results are plain numbers and lists, so that a fit can save them. `wishart` is as in `Spread`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from cornerfit.answers.tests import lagrange
from cornerfit.answers.tests.lagrange import Keys
from cornerfit.engine import layout as groups
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.errors import CornerfitError
from cornerfit.families.instrumented.models import stages
from cornerfit.families.instrumented.models.joint import Joint
from cornerfit.families.instrumented.models.stages import FirstStages
from cornerfit.families.instrumented.uncertainty import Piece, Rows
from cornerfit.inference.hypotheses import hotelling_law, quadratic_form
from cornerfit.numerics import Array
from cornerfit.numerics.scaling import invert

Plain = dict[str, Any]


def require_full_rank(covariance: Array, wishart: float | None = None) -> None:
    if wishart == 0 or quadratic_form(np.zeros(len(covariance)), covariance)[1] < len(covariance):
        raise CornerfitError(
            "There are too few clusters for this many instruments, or the instruments vary in a single cluster or row. "
            "Use fewer or other instruments, or finer clusters."
        )


def _of_excluded(first: FirstStages, excluded: int) -> Array:
    """The rows that pick the excluded instruments' coefficients, one regressor after another."""
    return np.kron(np.eye(len(first.coefficients)), np.eye(len(first.inverse))[-excluded:]).astype(float)


def strength(rows: Rows) -> Plain:
    """Each first stage's F on the excluded instruments, and its F given the others (Sanderson and Windmeijer 2016).

    An F is None where too few clusters leave its covariance singular.
    """
    model, data = rows.model, rows.data
    first, excluded, size = FirstStages.of(model, data, tied=True), model.excluded(data), len(model.endogenous)
    slopes, inverse = first.coefficients[:, -excluded:], first.inverse[-excluded:, -excluded:]
    covariance, mixes, wishart = rows.spread([rows.of_first(first)], _of_excluded(first, excluded), excluded)
    explained, tested, mixed = slopes @ invert(inverse) @ slopes.T, len(mixes), slopes @ mixes.T
    factor, below = (1.0, max(first.df - rows.lost, 1)) if wishart is None else hotelling_law(tested, wishart)
    inverse_explained = invert(mixed @ invert(mixes @ inverse @ mixes.T) @ mixed.T)

    def f_statistic(combination: Array, df: int) -> float | None:
        chosen = np.kron(combination, mixes)
        statistic, rank = quadratic_form(combination @ mixed, chosen @ covariance @ chosen.T)
        return factor * statistic / df if rank == tested and wishart != 0 else None

    # A row of the inverse is one regressor less its two-stage least-squares fit on the others.
    return {
        "F": [f_statistic(alone, tested) for alone in np.eye(size)],
        "conditional": [f_statistic(rest, tested - size + 1) for rest in inverse_explained],
        "partial": (1 / (1 + data.weight() * np.diag(first.covariance) / np.diag(explained))).tolist(),
        "df": [tested, below],
    }


def exogeneity(rows: Rows) -> Plain:
    """The Wald test that v̂ can leave the second step. Under that null the first step adds no variance."""
    model, data = rows.model, rows.data
    second = stages.with_residuals(model, data, FirstStages.of(model, data), None, rows.second_fit)
    theta = second.values[second.where]
    picked = np.eye(second.size)[second.where]
    covariance, _, wishart = rows.spread([rows.of_second(second)], picked, len(theta), second)
    require_full_rank(covariance, wishart)
    return {"statistic": quadratic_form(theta, covariance)[0], "theta": theta.tolist(), "wishart": wishart}


def reduced_form(rows: Rows) -> Plain:
    """The excluded instruments' coefficients in the second stage that includes them (`direct`) and in the first ones.

    The model says that direct + Π'θ = 0. For a lone linear y₂, θ is `slope` (y₂'s coefficient in that second stage)
    less its structural one, and the covariance of `direct` includes what `slope` adds. Each first stage's follows it.
    """
    return _reduced(rows, scaled=False)


def scaled_form(rows: Rows) -> Plain:
    """The same where θ also sets the scale of the coefficients, as in a probit.

    `variance` is that of v. The covariance is that of `direct` as it is, `first`, `slope` and `variance`.
    """
    return _reduced(rows, scaled=True)


def _of_variance(data: Dataset, first: FirstStages) -> Piece:
    """That of v. Its error does not take v to be normal, since no other part of the test does."""
    variance, weight = first.covariance[0, 0], data.weight()
    kurtosis = data.sum(lambda block: block.total(first.residuals(block)[0] ** 4)) / weight
    bread, spread = np.array([[first.gain / weight]]), np.array([[first.gain**2 * (kurtosis - variance**2) / weight]])
    return Piece([groups.scalar("variance")], bread, spread, lambda b: np.square(first.residuals(b)[:1]) - variance)


def _reduced(rows: Rows, scaled: bool) -> Plain:
    model, data, excluded = rows.model, rows.data, rows.model.excluded(rows.data)
    first = replace(FirstStages.of(model, data), lost=rows.lost * rows.errors.small_sample)
    free, known = rows.with_instruments(first), data.widths["location"]
    by_slope, slope, slopes = np.zeros(free.size), 0.0, first.coefficients[:, -excluded:]
    if model.slope is not None:
        basis = data.bases["location"]
        slope = float(basis.coefficients(free.values[:known])[model.slope])
        by_slope[:known] = basis.jacobian()[model.slope]
    pieces, direct = [rows.of_second(free), rows.of_first(first)], np.eye(free.size)[free.where]
    if scaled:
        pieces.append(_of_variance(data, first))
        gradients = linalg.block_diag(direct, _of_excluded(first, excluded), 1.0)
        gradients = np.insert(gradients, -1, np.pad(by_slope, (0, gradients.shape[1] - free.size)), axis=0)
    else:
        gradients = linalg.block_diag(direct + np.outer(slopes[0], by_slope), _of_excluded(first, excluded))
    covariance, mixes, wishart = rows.spread(pieces, gradients, excluded, free)
    mixing = linalg.block_diag(*[mixes] * (1 + len(slopes)), np.eye(2 * scaled))
    return {
        "direct": (mixes @ free.values[free.where]).tolist(),
        "first": (slopes @ mixes.T).tolist(),
        "slope": slope,
        "covariance": (mixing @ covariance @ mixing.T).tolist(),
        "wishart": wishart,
    } | ({"variance": float(first.gain * first.covariance[0, 0])} if scaled else {})


def restriction(reduced: Plain, theta: Array) -> tuple[Array, Array]:
    """direct + Π'θ, and its covariance."""
    chosen = np.kron(np.append(1.0, theta), np.eye(len(reduced["direct"])))
    covariance = chosen @ np.array(reduced["covariance"]) @ chosen.T
    require_full_rank(covariance, reduced["wishart"])
    return reduced["direct"] + theta @ np.array(reduced["first"]), covariance


def overidentification(reduced: Plain, theta: Array) -> float:
    """Newey's (1987) minimum chi-square, with the covariance taken at a consistent θ."""
    gap, covariance = restriction(reduced, theta)
    slopes = np.array(reduced["first"])
    weighted = slopes @ invert(covariance)
    return quadratic_form(gap - invert(weighted @ slopes.T) @ (weighted @ gap) @ slopes, covariance)[0]


def spare_instruments_score(model: Joint, data: Dataset, estimate: Estimate, keys: Keys) -> Plain:
    """For a joint likelihood: the score test of adding the instruments, less their one combination that predicts y₂."""
    first, excluded = FirstStages.of(model, data), model.excluded(data)
    root = np.linalg.cholesky(first.inverse[-excluded:, -excluded:])
    spare = (root @ linalg.null_space(np.linalg.solve(root, first.coefficients[:, -excluded:].T).T)).T
    wider = lagrange.with_new_columns(
        data, "location", lambda block: spare @ block.designs[first.design][-excluded:], len(spare)
    )
    larger = lagrange.extended(model, wider, estimate, "location", observed=True)
    statistic, df = lagrange.lagrange(larger, wider, keys)
    return {"statistic": statistic, "df": df}
