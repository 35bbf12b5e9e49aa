"""Newton's method on a likelihood that is known only by quadrature, or by Laplace's approximation."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.engine import newton
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError
from cornerfit.families.multilevel import laplace_bias
from cornerfit.families.multilevel.effects import Coordinates
from cornerfit.families.multilevel.integration.crossed import Crossed, Near, centred
from cornerfit.families.multilevel.integration.elimination import Pattern
from cornerfit.families.multilevel.integration.integrand import Groups, Integrand, Plan
from cornerfit.families.multilevel.integration.nested import Nested, Slopes
from cornerfit.families.multilevel.integration.quadrature import Accuracy
from cornerfit.families.multilevel.starts import HELD_ROWS
from cornerfit.numerics import Array

ROUGH = Accuracy(2e-3)
_FIRST, _SECOND = Accuracy(3e-2), Accuracy(1e-4)  # of the steps from a subsample, whose information errs more
_ROUGH_STEPS = 30
_WORTH_SAVING = 5_000  # rows
_FARTHEST, _NEARER = 1e-2, 2e-5  # the squares, per row, of a first and a second step from a subsample
_SHORT_STEP = 0.1  # the square of one, in standard errors
_MOST_GROWTH = 3.0  # of a standard deviation in one step
_SAME_SCORES = 1e-7  # the square of a step, for each group, that changes the robust errors in about their fifth digit
_DIFFERENCE = 1e-4  # standard errors
_VANISHED = 1e-20  # the square of a spread, in its standard errors
Point = tuple[float, Array, Array]


class LastScores:
    """The groups' scores at `theta`, which spare the sandwich a quadrature. A block's are held while it lives."""

    def __init__(self, theta: Array, blocks: Sequence[tuple[Array, Slopes]]) -> None:
        self.theta, self._held = theta, {id(y): slopes for y, slopes in blocks}
        for y, _ in blocks:
            weakref.finalize(y, self._held.pop, id(y), None)

    def of(self, block: Block) -> Slopes | None:
        return self._held.get(id(block.columns["y"]))


class Pass(NamedTuple):
    point: Point
    nodes: list[int]
    shortfall: float
    scores: list[tuple[Array, Slopes]]  # beside each block's outcome
    groups: int


class Found(NamedTuple):
    """`nodes` are the most that any dimension of any group got, and `shortfall` is the log-likelihood's likely error
    from the groups that needed more than there are."""

    maximum: Maximum
    nodes: int = 0
    shortfall: float = 0.0
    scores: LastScores | None = None
    warnings: tuple[str, ...] = ()


def accuracy_for(plan: Plan, rows: int, fewest: int = 0) -> Accuracy:
    """Short data can afford digits that no standard error needs. Each further dimension makes those dearer."""
    tolerance = np.clip(1e-9 * (rows / 2000) ** 3, 1e-9, 1e-6) * 20.0 ** (len(plan.levels) - 1)
    return Accuracy(float(min(tolerance, 1e-4)), fewest)


def _nearness(rows: int) -> float:
    """The squared distance, in standard errors, from which one last step is enough. The information is taken before
    that step, and errs by about the root of this over the rows."""
    return float(np.clip(newton.TOLERANCE * (rows / 350) ** 4, newton.TOLERANCE, 4e-8 * rows))


def _climb(objective: newton.Objective, start: Array, data: Dataset, near: float, coordinates: Coordinates) -> Maximum:
    """If the slope by a variance is about 0 at 0, the top is quartic in its root and Newton closes in only steadily."""
    objective, places = _restrained(objective, coordinates), coordinates.places
    for _ in range(3):
        try:
            return newton.maximize(objective, start, data.maxiter, near, constraints=data.constraints)
        except NoMaximumError as error:
            size, step = error.theta[places], error.step[places]
            if not (error.drifting and np.any((size * step < 0) & (np.abs(size) < 100 * np.abs(step)))):
                raise
            start, failure = error.theta, error
    raise failure


def _restrained(objective: newton.Objective, coordinates: Coordinates) -> newton.Objective:
    """Near a variance of 0 the likelihood is convex, and Newton may leap to where quadrature needs all its nodes.
    Such a point is turned down unseen."""
    last: Array | None = None

    def restrained(theta: Array) -> Point:
        nonlocal last
        sizes = coordinates.spreads(theta)
        if last is not None and np.any((sizes > _MOST_GROWTH * last) & (last > 0)):
            return -np.inf, theta, np.eye(len(theta))
        last = sizes if last is None else np.maximum(sizes, last)
        return objective(theta)

    return restrained


class NestedSearch:
    """Quadrature errs differently in the value and in the gradient, which would stall a line search near the top.

    So over a short step, the gain is taken from the gradients at its two ends.
    """

    def __init__(self, plan: Plan, coordinates: Coordinates, data: Dataset) -> None:
        self.coordinates, self.data = coordinates, data
        self.groups = data.blocks.map(lambda block: Groups(plan, coordinates.whitened(block)))
        if data.rows <= HELD_ROWS:
            self.groups = self.groups.kept()

    def _evaluate(self, theta: Array, accuracy: Accuracy, with_scores: bool = False) -> Pass:
        layout = self.coordinates.layout

        def of_groups(groups: Groups) -> tuple[Any, ...]:
            nested = Nested(Integrand.at(groups, layout, theta), accuracy, layout, order=2)
            scores = [(groups.block.columns["y"], nested.slopes())] if with_scores else []
            return nested.totals(), [nested.quadrature.most_nodes], nested.shortfall, scores, groups.counts[0]

        return Pass(*self.groups.sum(of_groups))

    def _gradient(self, theta: Array, accuracy: Accuracy) -> Array:
        layout = self.coordinates.layout
        total: Array = self.groups.sum(
            lambda groups: Nested(Integrand.at(groups, layout, theta), accuracy, layout, 1).gradient()
        )
        return total

    def roughly(self, start: Array, near: float) -> Maximum:
        """With few nodes, to where the squared distance in standard errors was under `near` a step before.

        If Newton's method does not get there, the result has no information.
        """
        steps, constraints = min(self.data.maxiter, _ROUGH_STEPS), self.data.constraints
        objective = _restrained(lambda theta: self._evaluate(theta, ROUGH).point, self.coordinates)
        try:
            return newton.maximize(objective, start, steps, near, True, constraints)
        except NoMaximumError as error:
            return Maximum(error.theta if steps == _ROUGH_STEPS else start, np.nan, None)

    def _step(self, theta: Array, information: Array, accuracy: Accuracy, longest: float) -> Array | None:
        """One that takes only the gradient anew; None if its square is not under `longest`, since an old information
        will not do so far off."""
        gradient, constraints = self._gradient(theta, accuracy), self.data.constraints
        step = newton.ascent(information, gradient, constraints)[0]
        if not gradient @ step < longest:
            return None
        return theta + step if constraints is None else constraints.completed(theta + step)

    def approach(self, start: Array, near: float, accuracy: Accuracy) -> Array:
        """As `roughly`, and then one more step mends what the few nodes missed."""
        theta, _, information, *_ = self.roughly(start, near)
        if information is None or self.data.rows < _WORTH_SAVING:
            return theta
        mended = self._step(theta, information, accuracy, self.data.rows / _WORTH_SAVING)
        return theta if mended is None else mended

    def approach_from(self, part: Maximum, accuracy: Accuracy) -> Array:
        """From a subsample's maximum. Its information stands for that of all rows, unless the steps stay long."""
        if part.information is not None:
            rows = self.data.rows
            nearer = self._step(part.theta, part.information, _FIRST, rows * _FARTHEST)
            if (
                nearer is not None
                and (found := self._step(nearer, part.information, _SECOND, rows * _NEARER)) is not None
            ):
                return found
        return self.approach(part.theta, np.inf, accuracy)

    def finish(self, start: Array, accuracy: Accuracy) -> Found:
        reached: tuple[Array, Point] | None = None  # the last point that was no worse than the one before
        height, nodes, shortfall, count, scores = 0.0, [0], 0.0, 0, list[tuple[Array, Slopes]]()
        with_scores = self.data.blocks.resident and self.data.rows >= _WORTH_SAVING

        def objective(theta: Array) -> Point:
            nonlocal reached, height, nodes, shortfall, count, scores
            scores = []  # frees the last pass's
            point, nodes, shortfall, own, count = self._evaluate(theta, accuracy, with_scores)
            value, gradient, information = point
            if reached is not None:
                step, (before, slope, curvature) = theta - reached[0], reached[1]
                short = all(abs(step @ matrix @ step) < _SHORT_STEP for matrix in (curvature, information))
                value = height + (float(step @ (gradient + slope)) / 2 if short else value - before)
            if reached is None or value >= height - newton.slack(height):
                reached, height, scores = (theta, point), value, own
            return value, gradient, information

        try:
            best = _climb(objective, start, self.data, _nearness(self.data.rows), self.coordinates)
        except NoMaximumError:
            if shortfall > 1e-3:
                raise unresolved() from None
            raise
        assert reached is not None
        step, count = best.theta - reached[0], count if scores else 0
        last = LastScores(reached[0], scores) if step @ best.information @ step < _SAME_SCORES * count else None
        return Found(best._replace(value=best.value + reached[1][0] - height), max(nodes), shortfall, last)


def unresolved() -> CornerfitError:
    return CornerfitError(
        "The random effects are so large beside the rows' own errors that quadrature cannot resolve the likelihood: "
        "the outcome hardly varies within groups. Use fewer random effects, or none and clustered errors."
    )


def crossed_maximum(plan: Plan, coordinates: Coordinates, data: Dataset, start: Array) -> Found:
    """The gradient is exact. The average information leads near the top, and differences of the gradient finish."""
    pattern = Pattern(plan, data.blocks.gather(coordinates.whitened))
    layout, places = coordinates.layout, coordinates.places
    last: Near | None = None
    by_tilt = np.zeros(0), np.zeros((0, 0))

    def rough(theta: Array) -> Point:
        nonlocal last, by_tilt
        at = centred(functools.partial(Crossed.at, pattern, layout, theta), last)
        if not np.isfinite(at.value):
            return -np.inf, theta, np.eye(len(theta))
        last, by_tilt = at.near, at.by_tilt()
        gradient, information = at.gradient(), at.average_information(layout)
        # By a variance's root, the slope by the variance is curvature too. Near 0 there is no other.
        information[places, places] += np.abs(np.nan_to_num(gradient[places] / theta[places], posinf=0, neginf=0))
        return at.value, gradient, information

    def exact(theta: Array) -> Point:
        value, gradient, information = rough(theta)
        if not np.isfinite(value):
            return value, gradient, information
        assert last is not None
        size, near, slopes = len(theta), last, np.append(gradient, by_tilt[0])

        def slopes_after(number: int, step: Array) -> Array:
            with workers.step(f"Curvature {number} of {len(slopes)}"):
                at = Crossed.at(pattern, layout, theta + step[:size], near._replace(tilt=near.tilt + step[size:]))
                return np.append(at.gradient(), pattern.shifts @ at.drift)

        # The tilt is differenced as a parameter and then profiled out, which spares finding it at each step.
        steps = _DIFFERENCE * linalg.block_diag(
            _unit_steps(information, theta, places), np.linalg.inv(np.linalg.cholesky(by_tilt[1]))
        )
        curvature = np.linalg.solve(steps, slopes - np.array([slopes_after(*own) for own in enumerate(steps, 1)]))
        crossing = curvature[size:, :size]  # from the tilt's steps: those of a variance near 0 are mostly rounding
        yielding = np.linalg.solve(curvature[size:, size:], crossing)
        profiled = curvature[:size, :size] - crossing.T @ yielding
        return value, gradient - slopes[size:] @ yielding, (profiled + profiled.T) / 2

    with contextlib.suppress(NoMaximumError):
        start = newton.maximize(
            _restrained(rough, coordinates), start, min(data.maxiter, _ROUGH_STEPS), 1e-4, True, data.constraints
        ).theta
    best = _climb(exact, start, data, 1e-5, coordinates)
    assert last is not None
    mode, last = last.mode, None  # frees the factor
    biases = laplace_bias.biases(plan, coordinates, pattern, mode, best.theta)
    return Found(best, warnings=laplace_bias.judged(list(biases)))


def _unit_steps(information: Array, theta: Array, places: Sequence[int]) -> Array:
    """Rows that each move about one standard error, in directions that are nearly uncorrelated."""
    # At a variance of 0 up to rounding, the rough information is a ratio of rounding errors.
    known = np.ones(len(theta), bool)
    known[list(places)] = (theta**2 * np.abs(information.diagonal()))[list(places)] > _VANISHED
    information = information * np.outer(known, known)
    units = np.sqrt(np.abs(information.diagonal()))
    units[list(places)] = np.where(units[list(places)] > 0, units[list(places)], 1 / np.abs(theta).max())
    values, vectors = np.linalg.eigh(information / np.outer(units, units) + np.diag(information.diagonal() == 0))
    return (vectors / np.sqrt(np.maximum(np.abs(values), 1e-10))).T / units
