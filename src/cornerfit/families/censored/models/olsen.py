"""The normal Tobit with constant σ, solved in Olsen's (1978) parameters p = (−β/σ, 1/σ).

There the log-likelihood is concave, and with r = (x, y) it is

    n₁·log p_last − ½·p'Gp + Σ log Φ(±p'r) − n₁·log √(2π),

where G is the Gram matrix of the n₁ uncensored rows. After one pass for G, only censored rows cost anything.
Absorbed levels are more columns of x, whose parameters follow p_last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum
from cornerfit.engine.passes.parts import add
from cornerfit.engine.search import approach, from_subsample, guided, start_rows
from cornerfit.estimation.models.location_scale import least_squares
from cornerfit.numerics import Array, Value, normal

_CENSORED = (LEFT, RIGHT)
_ONE_STEP_AWAY = 0.05  # a decrement
Factors = Sequence[tuple[str, slice]]  # the designs of absorbed levels, each with its place in p


def _gram(block: Block, factors: Factors, weight: Value | None) -> Any:
    parts = [block.designs["location"], block.net()]
    return levels.gram(parts, [block.designs[role] for role, _ in factors], weight)


def _censored_totals(block: Block, p: Array, factors: Factors, curved: bool) -> tuple[float, Array, Any]:
    design, y, signed = block.designs["location"], block.net(), -block.kind * p
    last, gradient = len(design), np.empty(len(p))
    index = signed[:last] @ design + signed[last] * y
    for role, where in factors:
        index += signed[where] @ block.designs[role]
    log_cdf, mills, excess = normal.lower_tail(index)
    row_score = block.weighted(mills)
    gradient[:last], gradient[last] = np.dot(design, row_score), np.dot(y, row_score)
    for role, where in factors:
        gradient[where] = block.designs[role].dot(row_score)
    return block.total(log_cdf), -block.kind * gradient, _gram(block, factors, row_score * excess) if curved else None


def _objective(
    gram: Any, exact: float, censored: Dataset, factors: Factors = (), curved: bool = True
) -> newton.Objective:
    """Unless `curved`, the information leaves out the censored rows, whose part is most of the work."""
    last = censored.widths["location"]

    def objective(p: Array) -> tuple[float, Array, Any]:
        if p[last] <= 0:
            return -np.inf, p, gram
        gradient, corner = -(gram @ p), np.zeros((last + 1, last + 1))
        value = exact * (np.log(p[last]) - normal.LOG_ROOT_2PI) + 0.5 * (p @ gradient)
        gradient[last] += exact / p[last]
        corner[last, last] = exact / p[last] ** 2
        more = censored.sum(lambda block: _censored_totals(block, p, factors, curved), _CENSORED)
        return add((value, gradient, gram + corner), more)

    return objective


def _olsen(theta: Array, last: int = -1) -> Array:
    """From the coefficients, with log σ at `last`."""
    p = -theta
    p[last] = 1.0
    return p * np.exp(-theta[last])


def _natural(p: Array, last: int = -1) -> Array:
    theta = -p / p[last]
    theta[last] = -np.log(p[last])
    return theta


def maximize(data: Dataset, start: Array | None = None) -> Maximum:
    """The maximum and its information in (β, log σ). `start` is in those parameters too."""
    gram = data.gram("location", [INSIDE], "y")
    exact = data.weight([INSIDE])

    def climb(p: Array) -> Maximum:
        exists = start is None and "location" in data.bases
        return newton.maximize(_objective(gram, exact, data), p, data.maxiter, exists=exists)

    def finish(rough: Maximum) -> Maximum:
        if not data.blocks.resident:  # reading the files is the cost, so only fewer passes save anything
            return guided(_objective(gram, exact, data), _objective(gram, exact, thin), rough.theta, data.maxiter)
        slope = _objective(gram, exact, data, curved=False)
        return climb(approach(lambda p: slope(p)[:2], rough, data.rows))

    if start is not None:
        p, value, information, *_ = climb(_olsen(start))
    else:
        # G stays exact while the censored rows are thinned, so a rare dummy cannot mislead this fit far.
        thin = data.thinned(start_rows(len(gram)), _CENSORED)
        location, squares = least_squares(gram + thin.gram("location", _CENSORED, "y"))
        first = _olsen(np.append(location, 0.5 * np.log(squares / data.weight())))
        p, value, information, *_ = from_subsample(
            data,
            thin,
            search=lambda _: climb(first),
            finish=finish,
            rough=lambda rows: newton.maximize(_objective(gram, exact, rows), first, data.maxiter, tolerance=1e-2),
        )
    jacobian = -p[-1] * np.eye(len(p))
    jacobian[:, -1] = -p
    return Maximum(_natural(p), value, jacobian.T @ information @ jacobian)


def with_levels(data: Dataset, layout: Layout, start: Array) -> Array:
    """A point next to the maximum of a model with absorbed levels. The last step is left to the rows' own residuals,
    since G loses digits where the levels lie far apart."""
    last, factors = layout["scale"].start, [(group.name, layout[group.name]) for group in layout if group.absorbed]
    gram = data.sum(lambda block: _gram(block, factors, block.weight), [INSIDE])
    objective = _objective(gram, data.weight([INSIDE]), data, factors)
    return _natural(newton.maximize(objective, _olsen(start, last), data.maxiter, tolerance=_ONE_STEP_AWAY).theta, last)
