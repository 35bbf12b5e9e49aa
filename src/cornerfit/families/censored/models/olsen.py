"""The normal Tobit with constant σ, solved in Olsen's (1978) parameters p = (−β/σ, 1/σ).

There the log-likelihood is concave, and with r = (x, y) it is

    n₁·log p_last − ½·p'Gp + Σ log Φ(±p'r) − n₁·log √(2π),

where G is the Gram matrix of the n₁ uncensored rows. After one pass for G, only censored rows cost anything.
Absorbed levels are more columns of x, whose parameters follow p_last.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block
from cornerfit.engine.dataset import BlockSum, Dataset
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum
from cornerfit.engine.passes.parts import add
from cornerfit.engine.search import approach, from_subsample, guided, start_rows
from cornerfit.estimation.models.location_scale import least_squares
from cornerfit.numerics import Array, Value, normal

_CENSORED = (LEFT, RIGHT)
_ONE_STEP_AWAY = 0.05  # a decrement
Factors = Sequence[tuple[str, slice]]  # the designs of absorbed levels, each with its place in p


class _At(NamedTuple):
    """The name of the censored rows' totals at a point."""

    p: tuple[float, ...]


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
        name = _At(tuple(p)) if curved and censored.preview else None
        more = censored.sum(lambda block: _censored_totals(block, p, factors, curved), _CENSORED, name)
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


def first_pass(preview: Dataset) -> dict[Hashable, BlockSum]:
    """The totals of Newton's first pass, which starts from the preview's own maximum."""
    p = _olsen(maximize(preview).theta)
    return {_At(tuple(p)): lambda block: _censored_totals(block, p, (), True) if block.kind in _CENSORED else None}


def maximize(data: Dataset, start: Array | None = None) -> Maximum:
    """The maximum and its information in (β, log σ). `start` is in those parameters too."""
    gram = data.gram("location", [INSIDE], "y")
    exact = data.weight([INSIDE])

    def climb(p: Array, rows: Dataset = data) -> Maximum:
        exists = start is None and "location" in data.bases
        return newton.maximize(_objective(gram, exact, rows), p, data.maxiter, exists=exists)

    def finish(rough: Maximum) -> Maximum:
        if not data.blocks.resident:  # reading the files is the cost, so only fewer passes save anything
            known = [np.array(name.p) for name in (data.preview.sums if data.preview else ()) if isinstance(name, _At)]
            first = known[0] if known else rough.theta
            return guided(_objective(gram, exact, data), _objective(gram, exact, thin), first, data.maxiter, data.rows)
        slope = _objective(gram, exact, data, curved=False)
        return climb(approach(lambda p: slope(p)[:2], rough, data.rows))

    if start is not None:
        p, value, information, *_ = climb(_olsen(start))
    else:
        # G stays exact while the censored rows are thinned, so a rare dummy cannot mislead this fit far.
        thin = data.thinned(start_rows(len(gram)), _CENSORED)
        whole = data
        if thin is data and not data.blocks.resident:  # so few rows are censored that one pass can fetch them
            whole = thin = data.holding(data.sum(lambda block: [block], _CENSORED) or [])
        location, squares = least_squares(gram + thin.gram("location", _CENSORED, "y"))
        first = _olsen(np.append(location, 0.5 * np.log(squares / data.weight())))
        p, value, information, *_ = from_subsample(
            whole,
            thin,
            search=lambda rows: climb(first, rows),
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
