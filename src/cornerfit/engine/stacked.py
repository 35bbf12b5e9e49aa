"""Many fits of one likelihood that differ only in their weights. They share each array operation and each pass.

Indices are (fits × rows), and a model's formula in jets serves as it is. Only plain Newton steps are taken: a fit that
needs more care is left to the model's own search.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations_with_replacement

import numpy as np

from cornerfit.engine import newton
from cornerfit.engine.blocks import Block, take_columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.sampling import REPLICATES
from cornerfit.numerics import Array, Integers, Mask, Value
from cornerfit.numerics.jet import Jet, pair

Loglik = Callable[[Block, Mapping[str, Jet]], Jet]
_TILE = 60_000  # numbers in each (fits × rows) array: within the cache, and long enough that threads seldom wait
_MOST_TILE_ROWS = 2_000
_STEPS = 8
# Both are shares of the fits' typical squared distance from the start.
_TOLERANCE = 1e-13
_SAME_INFORMATION = 1e-3


class _StackedIndices(Indices):
    def _term(self, group: Group) -> Value:
        coefficients = self.theta[:, self.layout[group.name]]
        return coefficients if group.design is None else np.dot(coefficients, self.block.designs[group.design])


def _cross(a: Array, b: Array, weighted: Array) -> Array:
    """Σ weighted·a·b' for each fit. The products of the columns are formed once for all."""
    if a is not b:
        return np.dot(weighted, (a[:, None] * b).reshape(-1, a.shape[1]).T).reshape(-1, len(a), len(b))
    first, second = np.nonzero(np.tri(len(a), dtype=bool))
    cross = np.empty((len(weighted), len(a), len(a)))
    cross[:, first, second] = cross[:, second, first] = np.dot(weighted, (a[first] * a[second]).T)
    return cross


def _totals(
    loglik: Loglik, layout: Layout, thetas: Array, block: Block, chosen: Integers, curved: bool
) -> tuple[Array, Array | None]:
    """The gradients of the `chosen` replicates, and their informations if `curved`. They may share one of `thetas`."""
    gradients = np.zeros((len(chosen), layout.size))
    informations = np.zeros((len(chosen), layout.size, layout.size)) if curved else None
    step = min(_TILE // len(chosen), _MOST_TILE_ROWS)
    for start in range(0, block.size, step):
        rows, size = slice(start, start + step), min(step, block.size - start)
        designs = {role: design[:, rows] for role, design in block.designs.items()}
        tile = Block(size, block.kind, designs, take_columns(block.columns, rows))
        weights = tile.weighted(tile.columns[REPLICATES].T[chosen])
        found = loglik(tile, _StackedIndices(layout, thetas, tile, 2 if curved else 1))
        columns = {group: np.ones((1, size)) if group.design is None else designs[group.design] for group in layout}
        for group, design in columns.items():
            if group.index in found.first:
                gradients[:, layout[group.name]] += np.dot(weights * found.first[group.index], design.T)
        if informations is None or found.second is None:
            continue
        for a, b in combinations_with_replacement(layout, 2):
            if (terms := found.second.get(pair(a.index, b.index))) is not None:
                cross = _cross(columns[a], columns[b], weights * terms)
                informations[:, layout[a.name], layout[b.name]] -= cross
                if a is not b:
                    informations[:, layout[b.name], layout[a.name]] -= cross.transpose(0, 2, 1)
    return gradients, informations


def maximize(loglik: Loglik, layout: Layout, start: Array, data: Dataset, chosen: Integers) -> tuple[Array, Mask]:
    """The maximum under each of the `chosen` replicates' weights, one in each row, and whether it was reached."""

    def totals(thetas: Array, fits: Integers, curved: bool) -> tuple[Array, Array]:
        found: tuple[Array, Array] = data.sum(lambda block: _totals(loglik, layout, thetas, block, fits, curved))
        return found

    thetas, reached = np.tile(start, (len(chosen), 1)), np.zeros(len(chosen), bool)
    active, previous, distance = np.arange(len(chosen)), None, 0.0
    gradients, informations = totals(start[None], chosen, curved=True)
    for remaining in reversed(range(_STEPS)):
        finite = np.isfinite(gradients.sum(axis=1) + informations.sum(axis=(1, 2)))
        steps, concave = np.zeros_like(gradients), np.zeros(len(active), bool)
        for i in np.flatnonzero(finite):
            steps[i], concave[i] = newton.ascent(informations[i], gradients[i])
        decrements = np.einsum("ij,ij->i", gradients, steps)
        thetas[active] += steps
        if previous is None:
            distance = float(np.median(decrements[concave])) if concave.any() else 0.0
        # The next decrement would fall by at least the ratio that this one fell by.
        ratios = np.ones(len(active)) if previous is None else decrements / previous
        done = concave & (decrements * np.minimum(ratios, 1.0) <= _TOLERANCE * distance)
        reached[active[done]] = True
        going = concave & ~done & (ratios <= 1)
        active, previous = active[going], decrements[going]
        if not (len(active) and remaining):
            break
        curved = bool(previous.mean() > _SAME_INFORMATION * distance)
        gradients, fresh = totals(thetas[active], chosen[active], curved)
        informations = fresh if curved else informations[going]
    return thetas, reached
