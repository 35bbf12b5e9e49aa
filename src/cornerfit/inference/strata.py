"""The variance of a sum of scores under a survey's design: its strata, or its replicate weights."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes.groups import GroupSums, sum_by_code
from cornerfit.engine.sampling import REPLICATES, Replicates, Strata
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers, Mask

UnitsOf = Callable[[Block], tuple[Array, Columns]]


def design_meat(data: Dataset, units_of: UnitsOf) -> tuple[Array, tuple[int, ...], int]:
    """The variance, with the numbers of clusters and of strata. Strata in which the fit has no row do not count."""
    sampling = data.sampling
    assert sampling is not None, "blocks with strata come with their sample's design"
    if isinstance(sampling, Replicates):
        return _replicated(data, units_of, sampling), (), 0
    if sampling.clusters is None:
        matrix, used = _of_rows(data, units_of, sampling)
        return matrix, (), int(used.sum())

    def of_block(block: Block) -> GroupSums:
        matrix, columns = units_of(block)
        return GroupSums.of(sampling.unit_keys(columns), matrix, columns.get("weight"))

    return of_clusters(sampling, *data.sum(of_block).totals())


def require_pairs(strata: Strata, used: Mask) -> None:
    for position, refusal in strata.lonely.items():
        if used[position]:
            raise CornerfitError(refusal)


def _centres_and_factors(strata: Strata, sums: Array, used: Mask) -> tuple[Array, Array]:
    """Each stratum's mean of its units' totals, and (1 − f)·n/(n − 1). A single unit has the mean of all, and 1 − f."""
    require_pairs(strata, used)
    units = strata.units
    overall = sums.sum(axis=1, keepdims=True) / units[used].sum()
    centres = np.where(units > 1, sums / np.maximum(units, 1), overall)
    return centres, used * (1 - strata.rates) * units / np.maximum(units - 1, 1)


def of_clusters(strata: Strata, keys: Integers, totals: Array) -> tuple[Array, tuple[int, ...], int]:
    """As `design_meat`: Σ_h factor_h · Σ (t − t̄_h)(t − t̄_h)', where a cluster without rows has t = 0."""
    codes = strata.codes_of(keys)
    seen = np.bincount(codes, minlength=len(strata.keys))
    centres, factors = _centres_and_factors(strata, sum_by_code(codes, totals, len(seen)), seen > 0)
    empty = blocks.gram([centres], factors * (strata.units - seen))
    matrix = blocks.gram([totals - centres[:, codes]], factors[codes]) + empty
    return matrix, (round(strata.units[seen > 0].sum()),), int(np.count_nonzero(seen))


def _of_rows(data: Dataset, units_of: UnitsOf, strata: Strata) -> tuple[Array, Mask]:
    """The same when each row is a unit, or stands for several by its frequency."""
    frequency, size = data.frequency, len(strata.keys)

    def parts(block: Block) -> tuple[Integers, Array, Array]:
        matrix, columns = units_of(block)
        weight, codes = columns.get("weight", 1.0), strata.codes(columns, matrix.shape[1])
        if frequency:
            return codes, np.broadcast_to(weight, len(codes)), matrix
        return codes, np.ones(len(codes)), matrix * weight

    def by_stratum(block: Block) -> Array:
        codes, copies, totals = parts(block)
        return sum_by_code(codes, np.vstack([copies, totals * copies]), size)

    sums = data.sum(by_stratum)
    seen = sums[0]
    centres, factors = _centres_and_factors(strata, sums[1:], seen > 0)

    def squares(block: Block) -> Array:
        codes, copies, totals = parts(block)
        return blocks.gram([totals - centres[:, codes]], copies * factors[codes])

    return data.sum(squares) + blocks.gram([centres], factors * np.maximum(strata.units - seen, 0)), seen > 0


def require_entity_replicates(block: Block, replicates: Replicates) -> None:
    times, same_entity = block.columns[REPLICATES], np.diff(block.columns["entity"]) == 0
    varies = (np.abs(np.diff(times, axis=0)) > 1e-9 * times[1:])[same_entity].any(axis=0)
    if varies.any():
        raise CornerfitError(
            f"The replicate weight {replicates.names[np.argmax(varies)]!r} varies within entities, but this model "
            "weighs whole entities. Pass the survey's longitudinal replicate weights, or use model='pooled'."
        )


def _replicated(data: Dataset, units_of: UnitsOf, replicates: Replicates) -> Array:
    """factor · Σ (T_r − T)(T_r − T)', where T_r is the sum under a replicate's weights."""

    def changes(block: Block) -> Array:
        matrix, columns = units_of(block)
        if matrix.shape[1] < block.size and "entity" in block.columns:
            require_entity_replicates(block, replicates)
        return np.dot(matrix * columns.get("weight", 1.0), columns[REPLICATES] / replicates.unit - 1)

    return replicates.factor * blocks.gram([data.sum(changes)])
