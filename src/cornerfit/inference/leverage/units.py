"""The passes that split the units into heavy ones, with the spectra of their leverage, and light ones, in sums."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes.groups import GroupSums
from cornerfit.inference.leverage.absorbed import Absorbed, Grouping
from cornerfit.inference.leverage.spectra import Pile, Spectra
from cornerfit.inference.leverage.working import Term, Working
from cornerfit.inference.meat import unit_scores
from cornerfit.numerics import Array, Integers, Mask, Value
from cornerfit.numerics.sparsity import quadratic

EXACT_UNITS = 600  # up to this many, all are treated as heavy
# The leverage from which a unit is heavy: the first that leaves few enough. No balanced design has just these values,
# so that rounding cannot decide. An answer that rests on light units alone has 1/leverage degrees of freedom or more.
_HEAVY = (0.0, 0.010327, 0.020653, 0.041307)
_NUMBERS_AT_ONCE = 2**23  # of heavy clusters' information; more take another pass
_MOST_PASSES = 4  # for that, over data in memory, since the information is no larger than they are
_SEVERAL = 5  # rows in an equation, from which a cluster's information is a sum that may be saved
FLAT_AT_LEAST = 1e-6  # so that a unit has a share of what is summarised even if that is nothing


class Heavy(NamedTuple):
    """A unit stands for `copies` like it. `weights` is its typical sampling weight, and `shares` its part of all."""

    scores: Array  # (scores × units), of one copy
    copies: Array
    weights: Array
    shares: Array
    traces: Array  # of its leverage, without what absorbed levels add


class Clusters(NamedTuple):
    """By sorted key. A light cluster's score is corrected by its `inflation`."""

    keys: Integers
    heavy: Mask
    scores: list[Array]  # of successive clusters
    inflation: Array


class Totals(NamedTuple):
    """The information, and the same with sampling weights squared if there are any."""

    information: Array
    squared: Array | None = None


@dataclass(frozen=True)
class Units:
    """`spectra` gives, for an L, each batch of heavy units with its spectra.

    `light` is the others' corrected meat, and `moments` are Σm, Σmw and Σ(mw)² of their leverage m and weight w.
    `small` says whether a heavy unit has so few rows that its spectrum would show them.
    """

    count: int
    totals: Totals
    heavy: Heavy
    spectra: Callable[[Array], Iterable[Spectra]]
    light: Array
    moments: Array
    small: bool
    clusters: Clusters | None = None


def _totals_of(working: Working, block: Block, terms: list[Term], frequency: bool) -> tuple[Array, Array | None]:
    weight = block.columns.get("weight", 1.0)
    sampled = block.weight is not None and not frequency
    return working.information(terms, weight), working.information(terms, weight**2) if sampled else None


def exact_totals(working: Working, data: Dataset) -> Totals:
    frequency = data.frequency
    return Totals(*data.sum(lambda block: _totals_of(working, block, working.terms(block), frequency)))


def _leverages(working: Working, total: Array) -> Callable[[list[Term], int], Array]:
    """The function that gives each row's unweighted leverage, (terms × rows)."""
    root = working.directions @ working.root(total)
    metric = root @ root.T

    def of_rows(terms: list[Term], size: int) -> Array:
        found = np.zeros((max(len(terms), 1), size))
        for out, (where, design, weight, _) in zip(found, terms, strict=False):
            np.multiply(quadratic(metric[where, where], design), weight, out=out)
        return found

    return of_rows


def _moments(leverage: Array, weights: Value, copies: Value) -> Array:
    weighted = leverage * weights
    return np.array([np.sum(copies * leverage), np.sum(copies * weighted), np.sum(copies * weighted**2)])


def _vectors(terms: list[Term], weight: Value, rows: Integers, owners: Integers) -> list[tuple[Integers, slice, Array]]:
    return [
        (owners, term.where, term.design.T[rows] * np.sqrt((term.weight * term.gain * weight)[rows, None]))
        for term in terms
    ]


def rows_as_units(absorbed: Absorbed, data: Dataset) -> Units:
    """A light row's score is divided by √(1 − its leverage), which is exact for a single index."""
    working, frequency, count, whole = absorbed.working, data.frequency, data.count(), data.weight()
    exact = exact_totals(working, data) if working.total is None or count <= EXACT_UNITS else None
    leverages = _leverages(working, np.asarray(working.total if exact is None else exact.information))
    least, flat = _HEAVY[count > EXACT_UNITS], max(working.flat, FLAT_AT_LEAST)

    def of_block(block: Block) -> tuple[Array, Array, list[tuple[Heavy, Any]]]:
        terms, scores, ones = working.terms(block), working.scores(block).matrix, np.ones(block.size)
        given = ones if block.weight is None else block.weight
        copies, weights = (given, ones) if frequency else (ones, given)
        plain = leverages(terms, block.size) * weights
        gained = plain * np.array(np.broadcast_arrays(ones, *(term.gain for term in terms))[-len(plain) :])
        largest, traces, shares = gained.max(axis=0), plain.sum(axis=0), weights / whole
        rows = np.flatnonzero(np.maximum(largest, shares) >= least)
        light = copies.copy()
        light[rows], largest[rows] = 0.0, 0.0
        heavy = Heavy(scores[:, rows] * weights[rows], copies[rows], weights[rows], shares[rows], traces[rows])
        return (
            blocks.gram([scores], light * weights**2 / (1 - largest)),
            _moments(traces + flat * shares, weights, light),
            [(heavy, _vectors(terms, weights, rows, np.arange(len(rows))))],
        )

    light, moments, found = data.sum(of_block)
    heavy = Heavy(*(np.concatenate(part, axis=-1) for part in zip(*(own for own, _ in found), strict=True)))
    starts = np.cumsum([0, *(len(own.copies) for own, _ in found)])
    parts = [
        (owners + start, where, vectors)
        for start, (_, own) in zip(starts, found, strict=False)
        for owners, where, vectors in own
        if len(owners)
    ]
    if exact is None:
        exact = exact_totals(working, data) if len(heavy.copies) else Totals(np.asarray(working.total))
    pile = Pile.of(np.empty(0, np.intp), parts)
    return Units(count, exact, heavy, pile.spectra, light, moments, bool(len(heavy.copies)))


def clusters_as_units(absorbed: Absorbed, data: Dataset, grouping: Grouping, exact: Totals | None) -> Units:
    """A light cluster's score is divided by √(1 − its mean eigenvalue), which for equal clusters gives G/(G − 1).

    `exact` are the `exact_totals`, which are the same in every grouping. They are needed if the model has no total.
    """
    working, frequency = absorbed.working, data.frequency
    leverages = _leverages(working, np.asarray(working.total if exact is None else exact.information))

    def of_block(block: Block) -> tuple[GroupSums, GroupSums]:
        matrix, columns = unit_scores(block, working.scores)
        weight = np.ones(block.size) if block.weight is None else block.weight
        by_term = leverages(working.terms(block), block.size)
        traces = by_term.sum(axis=0) * weight
        sizes = np.array(
            [np.ones(block.size), weight, traces, traces if frequency else traces * weight, *(by_term > 0)]
        )
        return (
            GroupSums.of(grouping(columns), matrix, columns.get("weight")),
            GroupSums.of(grouping(block.columns), sizes),
        )

    score_sums, size_sums = data.sum(of_block)
    scores, (keys, (rows, shares, traces, weighted, *counts)) = score_sums.stretches(), size_sums.totals()
    ends = np.cumsum([own.shape[1] for own in scores])[:-1]
    shares, flat = shares / shares.sum(), max(working.flat, FLAT_AT_LEAST)
    typical = weighted.sum() / traces.sum() if traces.any() else 1.0
    weights = np.divide(weighted, traces, out=np.full(len(keys), typical), where=traces > 1e-14)
    largest = np.maximum(traces, shares)
    chosen = largest >= next((cut for cut in _HEAVY if np.sum(largest >= cut) <= EXACT_UNITS), _HEAVY[-1])
    leverage = (traces + flat * shares)[~chosen]
    inflation = np.zeros(len(keys))
    inflation[~chosen] = 1 / np.sqrt(1 - leverage / (working.rank + flat))
    light = np.sum([blocks.gram([own], by**2) for own, by in zip(scores, np.split(inflation, ends), strict=True)], 0)
    picked = np.hstack([own[:, among] for own, among in zip(scores, np.split(chosen, ends), strict=True)])
    heavy = Heavy(picked, np.ones(chosen.sum()), weights[chosen], shares[chosen], traces[chosen])

    gathering = _Gathering(absorbed, data, grouping, keys[chosen], rows[chosen] * len(working.equations))
    batches = gathering.batches()
    first, found = gathering.pile(batches[0], exact is None) if batches else (None, None)

    def spectra(root: Array) -> Iterator[Spectra]:
        if first is not None:
            yield from first.spectra(root)
        for batch in batches[1:]:
            yield from gathering.pile(batch, False)[0].spectra(root)

    totals = exact or found or Totals(np.asarray(working.total))
    moments = _moments(leverage, weights[~chosen], 1.0)
    small = any(np.any(chosen & (own > 0) & (own < _SEVERAL)) for own in counts)
    return Units(len(keys), totals, heavy, spectra, light, moments, small, Clusters(keys, chosen, scores, inflation))


class _Gathering(NamedTuple):
    """The heavy clusters, by their sorted keys, with the number of vectors in the information of each."""

    absorbed: Absorbed
    data: Dataset
    grouping: Grouping
    keys: Integers
    vectors: Array

    def batches(self) -> list[Integers]:
        width = self.absorbed.working.width
        numbers = np.minimum(self.vectors, width) * width
        share = numbers.sum() / _MOST_PASSES if self.data.blocks.resident else 0
        batch = (np.cumsum(numbers) - numbers) // max(_NUMBERS_AT_ONCE, share)
        return [np.flatnonzero(batch == number) for number in np.unique(batch)]

    def pile(self, batch: Integers, with_totals: bool) -> tuple[Pile, Totals | None]:
        absorbed, grouping, keys, frequency = self.absorbed, self.grouping, self.keys[batch], self.data.frequency
        working = absorbed.working
        long = batch[self.vectors[batch] > working.width]

        def of_block(block: Block) -> tuple[Pile, dict[int, GroupSums], Any]:
            terms, clusters = working.terms(block), grouping(block.columns)
            at = np.minimum(np.searchsorted(keys, clusters), len(keys) - 1)
            owners = np.where(keys[at] == clusters, batch[at], -1)
            rows = np.flatnonzero(owners >= 0)
            return (
                Pile.of(long, _vectors(terms, block.columns.get("weight", 1.0), rows, owners[rows])),
                absorbed.cell_sums(block, terms, owners, grouping),
                _totals_of(working, block, terms, frequency) if with_totals else None,
            )

        pile, cells, totals = self.data.sum(of_block)
        if cells:
            pile += Pile.of(long, absorbed.cell_vectors(cells))
        return pile, totals and Totals(*totals)
