"""The bias that many estimated levels give to maximum likelihood, and its removal.

A level's error is δ ≈ P·Σ w·l_η, with P = 1/Σ w·I and variance Q, for the rows' information I about their index η.
Through it the score by any index k gains, in each row, the mean

    A_k = w·P·E[l_η·l_ηk] + Q·E[l_ηηk]/2

(Hahn and Newey 2004; Fernández-Val 2009), and several factors add. The corrected estimate sets the profile score to
that mean, not to zero. A level that lies wholly on one side has no score and is left out, so the mean of those that
stay is divided by their probability of staying. In simulations that removes most of what the expansion leaves.

Where rows only show a side, the expansion takes a level's count of successes for normal. That fails if the regressors
all but decide each row: in a logit of two rows, the exact mean is the expansion's times twice the count's variance V.
So a level with a small V counts in proportion to V. Under weights, V is Kish's effective sum.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from cornerfit.engine import indices
from cornerfit.engine.absorb import levels
from cornerfit.engine.absorb.levels import Bordered, LevelSystem
from cornerfit.engine.blocks import LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Layout
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet

# The outcomes that a block's rows might have had, each with its probability. The indices are of order 0.
Outcomes = Callable[[Block, Mapping[str, Jet]], Iterable[tuple[Value, Block]]]

COPIES = "copies"  # a column that keeps the rows' frequencies, whatever a resample does to their weights
_TOLERANCE = 1e-4  # the squared distance to the solution, in standard errors
_UNMOVED = 1e-11  # the same for each row, below which a last step changes the adjustment by only millionths
_MOST_STEPS = 60
_HALVINGS = 12
_SLIGHT = 0.01  # with less leverage than this, a first step is nearly exact and the information holds as it is
_DIFFERENCE = 1e-5  # the step of a third derivative, in standard errors of the level
_LEAST_STAYING = 0.5  # a fitted level has less only where uneven weights have pushed it far out
_PER_VARIANCE = 2.2  # how much a level counts for each unit of V, up to 1; a little over 2 suits probits too
_STAYING_POWER = 1 / 3  # how far staying enlarges the noise of a level of sides; from simulations of average effects
_MOST_VARIANCE = 2.0  # times that from one average row; a level whose rows are all nearly certain has far more
# In a scale equation, expected derivatives leave the slopes too small at second order, and the rows' own too large.
_OWN_SHARE = 0.3
_PROBE = 1e-4  # the step of the tilt's derivative, in standard errors
_MOST_PROBES = 8  # a wider equation's slope is taken in one direction


class RowLikelihood(Protocol):
    def loglik(self, block: Block, index: Mapping[str, Jet]) -> Jet: ...

    def totals(self, layout: Layout, theta: Array, block: Block) -> tuple[float, Array, Any]: ...


class NoCorrectionError(CornerfitError):
    """The corrected score has no root near the maximum. The caller knows the names, and words the message."""


class Noise(NamedTuple):
    """The errors of the levels. Each array has an entry for each level."""

    inverse: Array  # P
    variance: Array  # Q
    counts: Array  # how many levels each stands for: 1/P(staying), less its part in what other factors span
    leverage: float  # that of a row on its own levels, averaged by information
    row_variance: float  # the inverse of an average row's information
    own_share: Value = 1.0  # the part of `counts` that goes for the level's own bias and variance
    decided: float = 0.0  # the share of the rows that a small V takes out of the counts


class Adjustment(NamedTuple):
    tilt: Array  # the mean of the dense parameters' profile score
    bias: Array  # of each level
    variance: Array
    leverage: float
    decided: float


class Solution(NamedTuple):
    """`theta` has the corrected dense parameters, and the levels that maximise the likelihood given those. The
    `adjustment` was taken `at` a point that is too near to matter."""

    theta: Array
    at: Array
    information: Bordered
    adjustment: Adjustment


class Lengths(NamedTuple):
    """The rows of each level, and the leverage that uneven weights add to its 1/rows."""

    rows: Array
    excess: Array
    weight: Array

    @staticmethod
    def of(data: Dataset, layout: Layout) -> Lengths:
        def sums(block: Block) -> Array:
            weight, copies = block.weighted(1.0), _copies(block, data.frequency)
            return _by_level(layout, block, [copies * (weight > 0), weight, weight**2 / copies])

        rows, weight, squares = data.sum(sums)
        return Lengths(rows, squares * _inverse(weight) ** 2 - _inverse(rows), weight)


def _copies(block: Block, frequency: bool) -> Value:
    """How many rows each stands for. The rest of a weight, such as a resample's part, repeats one error."""
    return block.columns.get(COPIES, block.weighted(1.0)) if frequency else 1.0


def _by_level(layout: Layout, block: Block, lines: Iterable[Value]) -> Array:
    values = np.array([np.broadcast_to(line, block.size) for line in lines])
    count = layout.size - levels.dense_part(layout).size
    return levels.sum_by_level(levels.level_codes(layout, block), count, [(values, 1.0)])


def _inverse(values: Array) -> Array:
    return np.divide(1.0, np.abs(values), out=np.zeros_like(values), where=np.abs(values) > 1e-200)


@dataclass(frozen=True)
class AdjustedScore:
    """Without `outcomes`, the rows' own derivatives stand in for their expectations, which needs longer groups.

    `slopes` counts the dense columns that are one level's own slope. Each adds about as much leverage as a level.
    `sidedness` is that of the likelihood: a row counts as 1/sidedness trials.
    """

    model: RowLikelihood
    layout: Layout
    frequency: bool
    weighted: bool  # by more than frequencies
    outcomes: Outcomes | None
    slopes: int = 0
    sidedness: float = 0.0

    def _possible(self, theta: Array, block: Block) -> Iterator[tuple[Value, Block]]:
        yield from [(1.0, block)] if self.outcomes is None else self.outcomes(block, Indices(self.layout, theta, block))

    def _level_sums(self, theta: Array, block: Block) -> Array:
        plain, information = Indices(self.layout, theta, block), 0.0
        index = {**plain, MAIN.location: Jet.variable(MAIN.location, plain[MAIN.location].value, 2)}
        sides: dict[int, Value] = {LEFT: 0.0, RIGHT: 0.0}
        for probability, rows in self._possible(theta, block):
            information -= probability * self.model.loglik(rows, index).derivative(MAIN.location).first[MAIN.location]
            if self.outcomes is not None and rows.kind in sides:
                sides[rows.kind] += probability
        copies, weighted = _copies(block, self.frequency), block.weighted(information)
        certain = [copies * np.log(np.maximum(probability, 1e-300)) for probability in sides.values()]
        lines = [weighted, block.weighted(weighted) / copies, weighted**2 / copies]
        both = block.weighted(sides[LEFT] * sides[RIGHT])
        counted = [block.weighted(1.0), both, block.weighted(both) / copies]
        return _by_level(self.layout, block, [*lines, *counted, *certain])

    def _noise(self, data: Dataset, theta: Array, system: LevelSystem) -> Noise:
        rows, rank = data.weight(), system.rank + self.slopes
        shares = system.shares * rank / system.rank
        if self.outcomes is None and not self.weighted and rank < _SLIGHT * rows:
            inverse = _inverse(system.diagonal)  # long groups are spared a pass
            return Noise(inverse, inverse, shares, rank / rows, rows * len(system.sizes) / system.diagonal.sum())
        sums = data.sum(lambda block: self._level_sums(theta, block))
        information, spread, squares, weight, both, both_spread, *certain = sums
        inverse, total = _inverse(information), information.sum() / len(system.sizes)
        staying = np.maximum(1 - np.exp(certain).sum(axis=0), _LEAST_STAYING)
        # Where no row pins the index, the levels that went took their information with them.
        pinned = bool(data.tally.keys() - {LEFT, RIGHT})
        leverage = float((shares if pinned else shares / staying) @ (squares * inverse) / total)
        counts = shares / staying
        noise = Noise(inverse, np.abs(spread) * inverse**2, counts, leverage, rows / total)
        if not self.sidedness or self.outcomes is None:
            return noise
        count_variance = both**2 * _inverse(both_spread) / self.sidedness**3
        undecided = np.minimum(_PER_VARIANCE * count_variance, 1.0)
        decided = float(weight @ (1 - undecided) / rows)
        return noise._replace(counts=counts * undecided, own_share=staying ** (1 - _STAYING_POWER), decided=decided)

    def _score_means(self, theta: Array, noise: Noise, block: Block) -> tuple[Array, Array]:
        """The sum of A by parameter, and by level those of its two terms for the location."""
        codes, own = levels.level_codes(self.layout, block), block.weighted(1.0) / _copies(block, self.frequency)
        inverse, variance = (sum((noise.counts * x).take(code) for code in codes) for x in noise[:2])
        index = Indices(self.layout, theta, block, 2)
        location = index[MAIN.location].value
        moved = location + _DIFFERENCE * np.sqrt(np.minimum(inverse, noise.row_variance))
        beside, per_step = {**index, MAIN.location: Jet.variable(MAIN.location, moved, 2)}, _inverse(moved - location)
        products: dict[str, Value] = dict.fromkeys(index, 0.0)
        thirds = dict(products)
        for probability, rows in self._possible(theta, block):
            slope, other = (self.model.loglik(rows, at).derivative(MAIN.location) for at in (index, beside))
            for name, cross in slope.first.items():
                third = (other.first[name] - cross) * per_step
                product = slope.value * cross
                if self.outcomes is None:  # what the fitted levels have taken out of the rows' own products
                    product = product + slope.first[MAIN.location] * third * (2 * own * inverse - variance)
                products[name] = products[name] + probability * product
                thirds[name] = thirds[name] + probability * third
        means = {name: own * inverse * products[name] + 0.5 * variance * thirds[name] for name in products}
        terms = (block.weighted(own * products[MAIN.location]), block.weighted(0.5 * thirds[MAIN.location]))
        return indices.gradient(self.layout, block, means), _by_level(self.layout, block, terms)

    def adjustment(self, data: Dataset, theta: Array, information: Bordered) -> Adjustment:
        noise = self._noise(data, theta, information.system)
        means, (products, thirds) = data.sum(lambda block: self._score_means(theta, noise, block))
        variance = noise.counts * noise.variance
        bounded = np.minimum(variance * noise.own_share, _MOST_VARIANCE * noise.row_variance)
        bias = noise.counts * noise.inverse * (noise.inverse * products + noise.variance * thirds)
        bias = np.clip(bias * bounded * _inverse(variance), -np.sqrt(bounded), np.sqrt(bounded))
        tilt = information.profiled(means)
        if self.outcomes is not None and any(group.design == "scale" for group in self.layout):
            own, scale = replace(self, outcomes=None).adjustment(data, theta, information).tilt, self.layout["scale"]
            tilt[scale] += _OWN_SHARE * (own - tilt)[scale]
        return Adjustment(tilt, bias, bounded, noise.leverage, noise.decided)

    def totals(self, data: Dataset, theta: Array) -> tuple[float, Array, Bordered]:
        point: tuple[float, Array, Bordered] = data.sum(lambda block: self.model.totals(self.layout, theta, block))
        return point

    def solve(self, data: Dataset, theta: Array, point: tuple[float, Array, Bordered]) -> Solution:
        """Newton's steps on the likelihood less tilt·θ, with the tilt renewed after each. `point` is at `theta`."""
        relaxation, last = 1.0, None
        for _ in range(_MOST_STEPS):
            value, gradient, information = point
            found = self.adjustment(data, theta, information)
            gap = information.profiled(gradient) - found.tilt
            if not np.isfinite(gap).all():
                break
            if last is not None and (closed := (last[0] - gap) @ last[1]) > 0:
                # The tilt moves too, which the information does not know. The last step shows by how much.
                relaxation = float(np.clip(relaxation * (last[0] @ last[1]) / closed, 0.3, 1.5))
            tilt = np.append(found.tilt + (1 - relaxation) * gap, np.zeros(len(theta) - len(gap)))
            step, concave = information.ascent(gradient - tilt)
            decrement = float((gradient - tilt) @ step)
            slight = found.leverage < _SLIGHT and decrement * found.leverage**2 < 25 * _TOLERANCE
            if concave and slight:
                return Solution(theta + step, theta, information, found)
            if concave and decrement < _TOLERANCE:
                information = self.totals(data, end := theta + step)[2]
                if decrement < _UNMOVED * data.weight():
                    return Solution(end, theta, information, found)
                return Solution(end, end, information, self.adjustment(data, end, information))
            for _ in range(_HALVINGS):
                point = self.totals(data, theta + step)
                if np.isfinite(point[1]).all() and point[0] - tilt @ step >= value - 1e-12 * abs(value):
                    break
                step = step / 2
            else:
                break
            theta, last = theta + step, (gap, step[: len(gap)])
        raise NoCorrectionError("The correction for the bias of the levels has no solution.")

    def slope(self, data: Dataset, solution: Solution) -> Array:
        """The tilt's derivative, by differences. With the information it makes that of the corrected score."""
        _, theta, information, found = solution
        dense, schur = levels.dense_part(self.layout), information.schur
        slope = np.zeros_like(schur)

        def along(direction: Array) -> Array:
            length = _PROBE / np.sqrt(direction @ schur @ direction)
            moved = theta + length * np.append(direction, -information.loadings @ direction)
            return (self.adjustment(data, moved, self.totals(data, moved)[2]).tilt - found.tilt) / length

        if found.leverage < 2 * _SLIGHT:
            return slope
        for group in dense:
            own = dense[group.name]
            if group.size > _MOST_PROBES:
                direction = dense.pack({group.name: theta[own]})
                slope[own, own] = schur[own, own] * (direction @ along(direction)) / (direction @ schur @ direction)
            elif group.size:
                slope[:, own] = np.transpose([along(direction) for direction in np.eye(dense.size)[own]])
        return slope
