"""The variance of a sum of scores, for independent rows, clusters and strata."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block, Columns, take_columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Scores
from cornerfit.engine.passes.groups import GroupSums, joint_key, sum_by_code
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers

ScoresOf = Callable[[Block], Scores]
CLUSTERS = ("cluster", "cluster2")


class Meat(NamedTuple):
    matrix: Array
    clusters: tuple[int, ...] = ()
    strata: int = 0


class LonelyStratumError(CornerfitError):
    """A stratum with one sampling unit. The caller knows the names, and words the message."""

    def __init__(self, key: int) -> None:
        super().__init__(key)
        self.key = key


def _units(block: Block, scores_of: ScoresOf) -> tuple[Array, Columns]:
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


def _weighted(matrix: Array, columns: Columns) -> Array:
    return matrix * columns["weight"] if "weight" in columns else matrix


def _copies(columns: Columns, units: int, frequency: bool) -> Array:
    """How many observations each unit stands for."""
    return columns["weight"] if frequency and "weight" in columns else np.ones(units)


def outer_product(
    data: Dataset, scores_of: ScoresOf, factor: Callable[[Columns], Any] | None = None
) -> tuple[Array, float]:
    """Σ s·s' over independent units, and their number. A sampling weight enters squared; a frequency does not."""
    frequency = data.frequency

    def of_block(block: Block) -> tuple[Array, float]:
        matrix, columns = _units(block, scores_of)
        weight = columns["weight"] ** (1 if frequency else 2) if "weight" in columns else None
        if factor is not None:
            weight = factor(columns) * (1.0 if weight is None else weight)
        return blocks.gram([matrix], weight), _copies(columns, matrix.shape[1], frequency).sum()

    total: tuple[Array, float] = data.sum(of_block)
    return total


def meat(data: Dataset, scores_of: ScoresOf, keys: frozenset[str]) -> Meat:
    """The sandwich's meat with its small-sample factor. `keys` says which of the blocks' keys define the design."""
    if "stratum" in keys:
        return _stratified(data, scores_of, "cluster" in keys)
    if "cluster" not in keys:
        matrix, units = outer_product(data, scores_of)
        return Meat(matrix * units / (units - 1))

    def of_block(block: Block) -> tuple[GroupSums, ...]:
        matrix, columns = _units(block, scores_of)
        groupings = [columns[role] for role in CLUSTERS if role in keys]
        groupings += [joint_key(*groupings)] if len(groupings) == 2 else []
        weighted = _weighted(matrix, columns)
        return tuple(GroupSums.of(grouping, weighted) for grouping in groupings)

    totals = [sums.totals()[1] for sums in data.sum(of_block)]
    counts = [total.shape[1] for total in totals]
    matrices = [
        blocks.gram([total]) * groups / max(groups - 1, 1) for total, groups in zip(totals, counts, strict=True)
    ]
    return Meat(matrices[0] if len(matrices) == 1 else matrices[0] + matrices[1] - matrices[2], tuple(counts[:2]))


def _stratified(data: Dataset, scores_of: ScoresOf, clustered: bool) -> Meat:
    """Σ_h n_h/(n_h − 1) · Σ (t − t̄_h)(t − t̄_h)' over each stratum's sampling units t."""
    frequency = data.frequency

    def by_stratum(block: Block) -> GroupSums:
        matrix, columns = _units(block, scores_of)
        copies = _copies(columns, matrix.shape[1], frequency)
        return GroupSums.of(columns["stratum"], np.vstack([copies, _weighted(matrix, columns)]))

    strata, sums = data.sum(by_stratum).totals()
    units, sums = sums[0], sums[1:]
    if clustered:
        codes, totals = _cluster_totals(data, scores_of, strata)
        units = sum_by_code(codes, np.ones((1, len(codes))), len(strata))[0]
    if units.min() < 2:
        raise LonelyStratumError(int(strata[np.argmin(units)]))
    factors = units / (units - 1)
    if clustered:
        return Meat(blocks.gram([totals - (sums / units)[:, codes]], factors[codes]), (len(codes),), len(strata))
    spread = outer_product(data, scores_of, lambda columns: factors[np.searchsorted(strata, columns["stratum"])])[0]
    return Meat(spread - blocks.gram([sums], factors / units), (), len(strata))


def _cluster_totals(data: Dataset, scores_of: ScoresOf, strata: Integers) -> tuple[Integers, Array]:
    """Each cluster's stratum and total. A cluster's name may recur in other strata, as survey files have it."""

    def of_block(block: Block) -> GroupSums:
        matrix, columns = _units(block, scores_of)
        codes = np.asarray(np.searchsorted(strata, columns["stratum"]))
        values = np.vstack([np.ones(len(codes)), codes, _weighted(matrix, columns)])
        return GroupSums.of(joint_key(columns["stratum"], columns["cluster"]), values)

    totals = data.sum(of_block).totals()[1]
    return np.round(totals[1] / totals[0]).astype(np.intp), totals[2:]
