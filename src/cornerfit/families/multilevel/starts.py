"""Where the search starts: the fit without effects, and variances from how its scores go together within groups."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.passes.groups import GroupSums
from cornerfit.engine.search import start_rows
from cornerfit.estimation.models.model import Start
from cornerfit.families.multilevel.integration.integrand import (
    KIND,
    Groups,
    Integrand,
    Loading,
    Plan,
    column_of,
    fixed_indices,
)
from cornerfit.numerics import Array

_FEWEST_IN_A_SUBSAMPLE = 50  # groups
_SUBSAMPLE_ROWS = 100_000
HELD_ROWS = 200_000  # up to which passes are many, and what they derive from the blocks is worth its room
_LEAST, _MOST = 0.03, 0.95  # an effect's share of the variance, and that of all together


def by_kind(data: Dataset) -> Dataset:
    """The same rows as a model without effects wants them, in a view whose conditioning leaves `data` alone."""
    split = replace(data.expand(lambda block: block.split(block.columns[KIND])), borrowed=True)
    return split.kept() if data.blocks.resident and data.rows <= HELD_ROWS else split


def subsample(data: Dataset) -> Dataset:
    """Whole groups for a start and its information; `data` itself if it has not many more, or only a few long ones."""
    thin = data.thinned(max(start_rows(sum(data.widths.values())), min(data.rows // 12, _SUBSAMPLE_ROWS)))
    enough = thin is data or (thin.sum(lambda b: len(np.unique(b.columns["entity"]))) or 0) >= _FEWEST_IN_A_SUBSAMPLE
    return thin if enough else data


def pooled_fit(plan: Plan, data: Dataset) -> Estimate:
    return plan.rows.fit(by_kind(data.constrained(None)))


def _squares(sums: GroupSums) -> Array:
    return np.square(sums.totals()[1]).sum(axis=1)


def first_guess(plan: Plan, data: Dataset, diagonal: list[Loading]) -> Start:
    """In the search's coordinates. `diagonal` are the loadings that stand for standard deviations."""
    pooled = pooled_fit(plan, data)

    def sums(block: Block) -> tuple[Array, tuple[Any, ...]]:
        groups = Groups(plan._replace(normal=False), block)
        integrand = Integrand(groups, fixed_indices(plan, pooled.layout, pooled.params, block), {})
        scores = {loading.index: np.zeros((2, block.size)) for loading in diagonal}
        for part, piece in zip(groups.parts, integrand.pieces, strict=True):
            rows = piece.loglik(plan.rows, piece.fixed, 1)
            for index, (score, square) in scores.items():
                score[part.rows] = rows.first.get(index, 0.0)
                square[part.rows] = rows.first.get(index, 0.0) ** 2
        found, by_group = [], []
        for loading in diagonal:
            column, level = column_of(loading, block), plan.levels[loading.dimension]
            (score, square), size = scores[loading.index], np.broadcast_to(column**2, block.size)
            both = np.array([score * column, square * size])
            found.append([*(both**2).sum(axis=1), np.dot(square, size), size.sum(), block.size])
            own = GroupSums.of(groups.codes[level] if plan.nested else block.columns[plan.keys[level]], both)
            by_group.append(_squares(own) if plan.nested else own)  # a crossed group may lie in several blocks
        return np.array(found), tuple(by_group)

    totals, by_group = data.sum(sums)
    products, pairs = (np.array(by_group if plan.nested else list(map(_squares, by_group))) - totals[:, :2]).T
    information, sizes, rows = totals[:, 2:].T
    start = pooled.layout.unpack(pooled.params)
    one_scale = plan.normal and "scale" not in data.widths
    # A row's error variance, in the units of each effect.
    units = np.exp(2 * start.get("scale", 0.0)) * rows / sizes if one_scale else rows / information
    shares = np.nan_to_num(products / pairs / units, nan=0.5)
    if plan.nested:  # an inner group's rows share the outer groups' effects on the same column too
        kinds = [(loading.index, size) for loading, size in zip(diagonal, sizes, strict=True)]
        levels = [plan.levels[loading.dimension] for loading in diagonal]
        outer = np.less.outer(levels, levels) & [[one == other for one in kinds] for other in kinds]
        shares -= (outer * shares[:, None]).max(axis=0).clip(0.0)
    shares = np.clip(shares, _LEAST, _MOST)
    if one_scale:  # the pooled error is the effects and the rows' own together
        shares *= min(1.0, _MOST / shares.sum())
        rest = 1 - shares.sum()
        if "scale" in start:
            start["scale"] = start["scale"] + np.log(rest) / 2
        else:
            start["location"], units = start["location"] / np.sqrt(rest), units / rest
    return start | {loading.name: size for loading, size in zip(diagonal, np.sqrt(shares * units), strict=True)}
