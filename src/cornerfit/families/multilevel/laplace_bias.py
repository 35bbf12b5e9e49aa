"""Whether Laplace's approximation has misled a crossed fit, which quadrature of one factor at a time can tell.

Short groups that lie wholly at a limit have a posterior with a cliff. The approximation overlooks the cliff, and can
then have its maximum far from the likelihood's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cornerfit.engine.blocks import Block, join
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import ascent
from cornerfit.errors import CornerfitError
from cornerfit.families.multilevel.effects import Coordinates
from cornerfit.families.multilevel.integration.crossed import Crossed
from cornerfit.families.multilevel.integration.elimination import Pattern
from cornerfit.families.multilevel.integration.integrand import (
    Groups,
    Integrand,
    Plan,
    coded,
    fixed_indices,
    loads_of,
)
from cornerfit.families.multilevel.integration.nested import Nested
from cornerfit.families.multilevel.integration.quadrature import Accuracy
from cornerfit.numerics import Array

_CHECKED_ROWS = 10_000  # of a factor with one effect; each further one multiplies the nodes
_LONGEST_GROUP = 1_000  # rows. Longer groups have a posterior that is near enough to a bell
_ACCURACY = Accuracy(1e-5)


class ApproximationError(CornerfitError):
    """Laplace's approximation has its maximum far from the likelihood's."""


class Bias(NamedTuple):
    """How far one factor's groups move the estimates, in standard `errors` of the worst direction.

    `size` is that over the root of the groups, so it does not grow with the data.
    """

    factor: str
    errors: float
    size: float

    @property
    def is_ruinous(self) -> bool:
        """A size of 0.05 is about 5% of the factor's spread."""
        return not (self.errors <= 2 or self.size <= 0.05)


def _missed(plan: Plan, level: int, whole: Layout, theta: Array, block: Block, effects: Array) -> tuple[float, int]:
    """The squared length of Newton's step on what the approximation misses of one factor's likelihood, given the other
    factors' effects; and the number of groups."""
    own = np.equal(plan.levels, level)
    fixed, loads = fixed_indices(plan, whole, theta, block), loads_of(plan, whole, theta, block)
    fixed |= {name: fixed[name] + (slopes * effects)[~own].sum(axis=0) for name, slopes in loads.items()}
    loads = {name: slopes[own] for name, slopes in loads.items()}
    first, others = plan.levels.index(level), {one.name for one in plan.loadings if not own[one.dimension]}
    loadings = tuple(replace(one, dimension=one.dimension - first) for one in plan.loadings if own[one.dimension])
    alone = plan._replace(keys=(plan.keys[level],), levels=(0,) * int(own.sum()), loadings=loadings)
    layout = Layout(group for group in whole if group.name not in others)
    exact = Nested(Integrand(Groups(alone._replace(nested=True), block), fixed, loads), _ACCURACY, layout, order=2)
    _, gradient, information = exact.totals()
    missed = gradient - Crossed.of(Integrand(Groups(alone, block), fixed, loads), layout).gradient()
    return float(missed @ ascent(information, missed)[0]), len(exact.logliks)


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


def biases(plan: Plan, coordinates: Coordinates, pattern: Pattern, mode: Array, theta: Array) -> Iterator[Bias]:
    factors = dict(sorted((component.level, component.factor) for component in coordinates.components))
    for level, factor in enumerate(factors.values()):
        if (some := _some_groups(plan, level, pattern, mode)) is not None:
            block, effects, copies = some
            square, groups = _missed(plan, level, coordinates.layout, theta, block, effects)
            yield Bias(factor, np.sqrt(square * copies), np.sqrt(square / groups))


def judged(found: Sequence[Bias]) -> tuple[str, ...]:
    """A warning for each bias of over one standard error. One that is ruinous refuses the fit."""
    worst = max(found, key=lambda bias: (bias.is_ruinous, bias.errors), default=None)
    if worst is not None and worst.is_ruinous:
        raise ApproximationError(
            f"Crossed effects take Laplace's approximation, and it fails here: too many groups of {worst.factor} "
            "lie wholly at one limit. Keep only one factor random, which quadrature integrates "
            "exactly, and write another as C(name) if its groups are long. Or leave out the random terms, and pass "
            "two factors as cluster=."
        )
    return tuple(
        f"Laplace's approximation is rough for the groups of {bias.factor}, so some estimates may be off by "
        f"{bias.errors:.1f} standard errors. With that factor as the only random one, the fit would be exact."
        for bias in found
        if bias.errors > 1
    )
