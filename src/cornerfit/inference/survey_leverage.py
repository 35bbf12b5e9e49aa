"""Leverage under a survey's design.

The design's own degrees of freedom suit an answer to which all clusters contribute alike. One that rests on a few, as
in a subpopulation, needs what clusters without strata get: corrected totals, and degrees of freedom of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.passes.groups import joint_key
from cornerfit.engine.sampling import REPLICATES, Replicates, Strata
from cornerfit.inference.covariance import Covariance
from cornerfit.inference.leverage.sandwich import sandwiches
from cornerfit.inference.leverage.working import KindsIn
from cornerfit.inference.strata import of_clusters

_MOVED = 0.365  # of a row's largest change in weight; no design has just this share, so rounding cannot decide
_MOST_ROWS = 20_000  # that are held to be corrected one by one; more only get their degrees of freedom
_MOST_PATTERNS = 262_139  # more share their keys, which bounds the memory and leaves them all light


def _by_pattern(block: Block) -> Block:
    """Rows whose weights rise and fall together in every replicate are one sampling unit."""
    times = block.columns[REPLICATES]
    changes = times - times.mean(axis=1, keepdims=True)
    least = _MOVED * np.abs(changes).max(axis=1, keepdims=True)
    pattern = (changes > least).view(np.int8) - (changes < -least).view(np.int8)
    marks = joint_key(np.arange(times.shape[1]), np.zeros(1, int)) % _MOST_PATTERNS
    return block.assign(cluster=np.dot(pattern, marks.astype(float)).astype(np.int64) % _MOST_PATTERNS)


def _of_replicates(
    found: Covariance, replicates: Replicates, data: Dataset, estimate: Estimate, kinds_in: KindsIn
) -> Covariance:
    """The variance stays the survey's own."""
    found = replace(found, df=replicates.df)
    if replicates.has_certain_rows:  # they would pass for one large unit
        return found
    (sandwich,) = sandwiches(data.map(_by_pattern), estimate, kinds_in, [("cluster",)])
    return replace(found, leverage=(sandwich.leverage,))


def of_strata(strata: Strata, data: Dataset, estimate: Estimate, kinds_in: KindsIn) -> Covariance:
    """For clusters in strata. The corrected totals take the place of the plain ones, and are then centred."""
    keyed = data.map(lambda block: block.assign(cluster=strata.unit_keys(block.columns)))
    (sandwich,) = sandwiches(keyed, estimate, kinds_in, [("cluster",)])
    keys, totals = sandwich.totals()
    inner, clusters, used = of_clusters(strata, keys, totals)
    inner += sandwich.borrowed * np.mean(1 - strata.rates[strata.codes_of(keys)])
    return replace(Covariance.through(sandwich.lift, inner, clusters, used), leverage=(sandwich.leverage,))


def _rows_as_clusters(data: Dataset) -> Dataset:
    held, start = [], 0
    for block in data.blocks.gather(lambda block: block):
        if data.frequency and block.weight is not None:
            rows = np.repeat(np.arange(block.size), block.weight.astype(np.intp))
            block = block.take(rows).assign(weight=np.ones(len(rows)))
        held.append(block.assign(cluster=start + np.arange(block.size)))
        start += block.size
    return data.holding(held)


def with_leverage(found: Covariance, data: Dataset, estimate: Estimate, kinds_in: KindsIn) -> Covariance:
    """A covariance from replicate weights, or from strata of rows, made fit for small samples."""
    sampling = data.sampling
    if isinstance(sampling, Replicates):
        return _of_replicates(found, sampling, data, estimate, kinds_in)
    assert sampling is not None and sampling.clusters is None
    if data.count() <= _MOST_ROWS:
        rows = _rows_as_clusters(data)
        return replace(
            of_strata(replace(sampling, clusters=np.arange(rows.rows)), rows, estimate, kinds_in), clusters=()
        )
    return replace(found, leverage=(sandwiches(data, estimate, kinds_in, [()])[0].leverage,))
