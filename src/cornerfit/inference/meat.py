"""The variance of a sum of scores, for independent rows, clusters and strata."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block, Columns, take_columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Scores
from cornerfit.engine.passes.groups import GroupSums, joint_key
from cornerfit.errors import CornerfitError
from cornerfit.inference.strata import design_meat
from cornerfit.numerics import Array

ScoresOf = Callable[[Block], Scores]
CLUSTERS = ("cluster", "cluster2")


class Meat(NamedTuple):
    matrix: Array
    clusters: tuple[int, ...] = ()
    strata: int = 0


def unit_scores(block: Block, scores_of: ScoresOf) -> tuple[Array, Columns]:
    """A block's scores, with each unit's weight and keys."""
    matrix, rows = scores_of(block)
    if rows is None:
        return matrix, block.columns
    same_entity = block.columns["entity"][1:] == block.columns["entity"][:-1]
    for role in (*CLUSTERS, "stratum"):
        if role in block.columns and np.any(same_entity & (np.diff(block.columns[role]) != 0)):
            raise CornerfitError(
                "Each entity must lie within one cluster and one stratum. Cluster by the entity or a coarser group."
            )
    return matrix, take_columns(block.columns, rows)


def _gram(matrix: Any, weight: Array | None) -> Array:
    """Scores may be sparse, as those of absorbed levels are."""
    if isinstance(matrix, np.ndarray):
        return blocks.gram([matrix], weight)
    return np.asarray(((matrix if weight is None else matrix * weight) @ matrix.T).toarray())


def _copies(columns: Columns, units: int, frequency: bool) -> Array:
    """How many observations each unit stands for."""
    return columns["weight"] if frequency and "weight" in columns else np.ones(units)


def outer_product(
    data: Dataset, scores_of: ScoresOf, factor: Callable[[Columns], Any] | None = None
) -> tuple[Array, float]:
    """Σ s·s' over independent units, and their number. A sampling weight enters squared; a frequency does not."""
    frequency = data.frequency

    def of_block(block: Block) -> tuple[Array, float]:
        matrix, columns = unit_scores(block, scores_of)
        weight = columns["weight"] ** (1 if frequency else 2) if "weight" in columns else None
        if factor is not None:
            weight = factor(columns) * (1.0 if weight is None else weight)
        return _gram(matrix, weight), _copies(columns, matrix.shape[1], frequency).sum()

    total: tuple[Array, float] = data.sum(of_block)
    return total


def meat(data: Dataset, scores_of: ScoresOf, keys: frozenset[str]) -> Meat:
    """The sandwich's meat with its small-sample factor. `keys` says which of the blocks' keys define the design."""
    if "stratum" in keys or data.sampling is not None:
        return Meat(*design_meat(data, lambda block: unit_scores(block, scores_of)))
    if "cluster" not in keys:
        matrix, units = outer_product(data, scores_of)
        return Meat(matrix * units / (units - 1))

    def of_block(block: Block) -> tuple[GroupSums, ...]:
        matrix, columns = unit_scores(block, scores_of)
        groupings = [columns[role] for role in CLUSTERS if role in keys]
        groupings += [joint_key(*groupings)] if len(groupings) == 2 else []
        return tuple(GroupSums.of(grouping, matrix, columns.get("weight")) for grouping in groupings)

    totals = [sums.stretches() for sums in data.sum(of_block)]
    counts = [sum(some.shape[1] for some in total) for total in totals]
    matrices = [
        np.sum([blocks.gram([some]) for some in total], axis=0) * groups / max(groups - 1, 1)
        for total, groups in zip(totals, counts, strict=True)
    ]
    return Meat(matrices[0] if len(matrices) == 1 else matrices[0] + matrices[1] - matrices[2], tuple(counts[:2]))
