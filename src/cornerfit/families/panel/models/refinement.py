"""Newton's method on a likelihood that is known only by quadrature, with more nodes until the answer stops moving."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.parameter_map import ParameterMap
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array

FIRST_NODES = 12
MOST_NODES = 768
_STEPS_BEFORE_A_CHECK = 20  # too few nodes spoil the Hessian, and Newton would crawl
Point = tuple[float, Array, Array]
Evaluate = Callable[[Array, int], Point]  # of the parameters and the number of nodes


class Refined(NamedTuple):
    """`movement` is how far twice the nodes would move the answer, as `_movement` measures it."""

    maximum: Maximum
    nodes: int
    movement: float


class _Objective:
    """Quadrature errs differently in the value and in the gradient, which would stall a line search near the top.

    So over a step of less than a standard error, the gain is taken from the gradients at its two ends.
    """

    def __init__(self, evaluate: Evaluate, nodes: int, constraints: ParameterMap | None) -> None:
        self.evaluate, self.nodes, self.constraints = evaluate, nodes, constraints
        self.last: tuple[Array, Point] | None = None
        self.reported = 0.0

    def at(self, theta: Array) -> Point:
        if self.last is None or not np.array_equal(self.last[0], theta):
            self.last = theta, self.evaluate(theta, self.nodes)
        return self.last[1]

    def __call__(self, theta: Array) -> Point:
        before, (value, gradient, information) = self.last, self.at(theta)
        if before is not None:
            step, (_, slope, curvature) = theta - before[0], before[1]
            if 0 < step @ curvature @ step < 1 and 0 < step @ information @ step < 1:
                value = self.reported + float(step @ (gradient + slope)) / 2
        self.reported = value
        return value, gradient, information

    def movement(self) -> float:
        """At the last point, what twice the nodes would change: the estimates in standard errors, a tenth of the
        log-likelihood, or a tenth of the variances in proportion, whichever is most."""
        assert self.last is not None
        theta, (value, gradient, information) = self.last
        finer, slope, curvature = self.evaluate(theta, 2 * self.nodes)
        if not np.isfinite(value + finer + information.sum() + curvature.sum()):
            return np.inf
        shift = np.sqrt(abs((slope - gradient) @ newton.ascent(curvature, slope - gradient, self.constraints)[0]))
        spread = np.abs(np.diag(information) / np.diag(curvature) - 1).max()
        return float(np.max([shift, abs(finer - value) / 10, spread / 10]))


def _climb(objective: _Objective, start: Array, maxiter: int, resumes: Callable[[NoMaximumError], bool]) -> Maximum:
    for _ in range(3):
        try:
            best = newton.maximize(objective, start, maxiter, constraints=objective.constraints)
        except NoMaximumError as error:
            if not resumes(error):
                raise
            start, failure = error.theta, error
            continue
        assert objective.last is not None
        return best._replace(value=best.value + objective.last[1][0] - objective.reported)
    raise failure


def maximize(
    evaluate: Evaluate,
    start: Array,
    nodes: int,
    tolerance: float,
    maxiter: int,
    resumes: Callable[[NoMaximumError], bool],
    constraints: ParameterMap | None,
) -> Refined:
    """Double `nodes` until the movement is within `tolerance`. `resumes` says which stops are only slow progress."""
    steps = min(maxiter, _STEPS_BEFORE_A_CHECK)
    while nodes <= MOST_NODES:
        objective = _Objective(evaluate, nodes, constraints)
        try:
            best = _climb(objective, start, steps, resumes)
        except NoMaximumError as error:
            objective.at(start := error.theta)
            if not np.isfinite(error.value):
                raise
            if objective.movement() <= tolerance:
                if steps == maxiter:
                    raise
                steps = maxiter
                continue
        else:
            if (movement := objective.movement()) <= tolerance:
                return Refined(best, nodes, movement)
            start = best.theta
        nodes *= 2
    raise unresolved()


def unresolved() -> CornerfitError:
    return CornerfitError(
        "sigma_e is so small beside sigma_u that quadrature cannot resolve the likelihood: the errors hardly vary "
        "within entities. Use model='pooled' or model='fixed'."
    )
