"""Whether Laplace's approximation has misled a crossed fit, which quadrature of one factor at a time can tell.

Short groups that lie wholly at a limit have a posterior with a cliff. The approximation overlooks the cliff, and can
then have its maximum at variances many times too large.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cornerfit.engine.blocks import Block, join
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError
from cornerfit.families.multilevel.effects import Coordinates
from cornerfit.families.multilevel.integration.crossed import Crossed
from cornerfit.families.multilevel.integration.elimination import Pattern
from cornerfit.families.multilevel.integration.integrand import (
    Groups,
    Integrand,
    Plan,
    coded,
    column_of,
    fixed_indices,
    loads_of,
)
from cornerfit.families.multilevel.integration.nested import Nested
from cornerfit.families.multilevel.integration.quadrature import Accuracy
from cornerfit.numerics import Array

_CHECKED_ROWS = 10_000  # of a factor with one effect; each further one multiplies the nodes
_LONGEST_GROUP = 1_000  # rows. Longer groups have a posterior that is near enough to a bell
_ACCURACY = Accuracy(1e-5)
_STEP, _WIDEST_STEP = 0.25, 0.03  # in standard errors, and in the log of the spread
_AT_ZERO = 1e4  # a log spread with so large a variance is that of no effects, which need no approximation


class Bias(NamedTuple):
    """That of the log of a factor's spread over the rows' own scale, and the same in standard errors.

    It is only a guide to the size, since the other factors' effects stay at their mode.
    """

    factor: str
    size: float
    errors: float

    @property
    def is_noticeable(self) -> bool:
        return abs(self.size) > 0.1 and abs(self.errors) > 1

    @property
    def is_ruinous(self) -> bool:
        """In simulations, false maxima have a size of about 1 or more, and sound ones stay under 0.45."""
        return abs(self.size) > 0.5 and abs(self.errors) > 1.5


def _missed(plan: Plan, level: int, layout: Layout, theta: Array, block: Block, effects: Array) -> float:
    """What the approximation misses of the log-likelihood of one factor's groups, given the other factors' effects."""
    own = np.equal(plan.levels, level)
    fixed, loads = fixed_indices(plan, layout, theta, block), loads_of(plan, layout, theta, block)
    fixed |= {name: fixed[name] + (slopes * effects)[~own].sum(axis=0) for name, slopes in loads.items()}
    loads = {name: slopes[own] for name, slopes in loads.items()}
    alone = plan._replace(keys=(plan.keys[level],), levels=(0,) * int(own.sum()), loadings=())
    exact = Nested(Integrand(Groups(alone._replace(nested=True), block), fixed, loads), _ACCURACY)
    return float(exact.logliks.sum()) - Crossed.of(Integrand(Groups(alone, block), fixed, loads)).value


def _some_groups(plan: Plan, level: int, pattern: Pattern, mode: Array) -> tuple[Block, Array, float] | None:
    """The rows of evenly spaced groups, the effects in those rows, and how many rows each stands for."""
    blocks = [slab.groups.block for slab in pattern.slabs]
    codes = coded(np.concatenate([block.columns[plan.keys[level]] for block in blocks]))
    sizes = np.bincount(codes)
    if not len(short := np.flatnonzero(sizes <= _LONGEST_GROUP)):
        return None
    room, chosen = _CHECKED_ROWS // 3 ** (plan.levels.count(level) - 1), np.zeros(len(sizes), bool)
    chosen[short[:: -(-sizes[short].sum() // room)]] = True
    ends = np.cumsum([block.size for block in blocks])[:-1]
    rows = list(map(np.flatnonzero, np.split(chosen[codes], ends)))
    slabs = zip(pattern.slabs, pattern.divided(mode), rows, strict=True)
    effects = np.hstack([own[slab.places[:, kept]] for slab, own, kept in slabs])
    return join(list(map(Block.take, blocks, rows))), effects, sizes[short].sum() / sizes[chosen].sum()


def biases(
    plan: Plan, coordinates: Coordinates, pattern: Pattern, mode: Array, theta: Array, covariance: Array
) -> Iterator[Bias]:
    """Each is Newton's step on the part of the likelihood that was missed, reversed."""
    layout = coordinates.layout
    factors = dict(sorted((component.level, component.factor) for component in coordinates.components))
    scales = [layout[group.name].start for group in layout if group.link == "log" and group.index == "scale"]
    for level, factor in enumerate(factors.values()):
        loadings = [loading for loading in plan.loadings if plan.levels[loading.dimension] == level]
        places = [layout[loading.name].start for loading in loadings]
        if not theta[places].any() or (some := _some_groups(plan, level, pattern, mode)) is None:
            continue
        # The slopes of log(spread / scale). Each loading counts by its column's size, so that units do not matter.
        (block, effects, copies), slopes = some, np.zeros(len(theta))
        sized = theta[places] * [np.mean(np.square(column_of(loading, block))) for loading in loadings]
        slopes[places], slopes[scales] = sized / (sized @ theta[places]), -1.0
        if 0 < (variance := slopes @ covariance @ slopes) < _AT_ZERO:
            error = float(np.sqrt(variance))
            step = min(_STEP, _WIDEST_STEP / error)
            points = theta, theta - step * covariance @ slopes / error
            at, below = (_missed(plan, level, layout, point, block, effects) for point in points)
            errors = copies * (below - at) / step
            yield Bias(factor, errors * error, errors)


def judged(found: Sequence[Bias]) -> tuple[str, ...]:
    """A warning for each bias that is noticeable. One that is ruinous refuses the fit."""
    worst = max(found, key=lambda bias: (bias.is_ruinous, abs(bias.errors)), default=None)
    if worst is not None and worst.is_ruinous:
        raise CornerfitError(
            f"Crossed effects take Laplace's approximation, and it fails here: too many groups of {worst.factor} are "
            f"short and lie wholly at one limit. Keep only the random terms of {worst.factor}, which quadrature "
            "integrates exactly, and write another factor as C(name) if its groups are long. Or leave out the "
            "random terms, and pass two factors as cluster=."
        )
    return tuple(
        f"Laplace's approximation is rough for the short groups of {bias.factor}, so their spread may be off by a "
        "tenth or more. Without the other factors' random terms, the fit would be exact."
        for bias in found
        if bias.is_noticeable
    )
