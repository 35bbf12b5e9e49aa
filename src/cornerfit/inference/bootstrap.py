"""Resampling, for any estimator. A draw is a set of weights on the blocks, refitted from the first estimate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.groups import joint_key
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.engine.sampling import REPLICATES, Strata
from cornerfit.errors import CornerfitError
from cornerfit.inference.covariance import Covariance, CovarianceOptions, refuse_single_cluster
from cornerfit.inference.refits import NO_ESTIMATE, Refitter, spread, worth_threads
from cornerfit.inference.strata import require_pairs
from cornerfit.numerics import Array, Integers

T = TypeVar("T")


def require_memory(data: Dataset) -> list[Block]:
    if not data.blocks.resident:
        raise CornerfitError(
            "Resampling needs the data in memory. Use vcov='robust' or cluster=, or read the data first."
        )
    return data.blocks.gather(lambda block: block)


def row_fingerprints(held: list[Block]) -> Array:
    """A number for each row that depends on its content, but not on units. Sorting by it frees draws from row order."""

    def lines(block: Block) -> list[Array]:
        floats = [
            values for values in block.columns.values() if isinstance(values, np.ndarray) and values.dtype == float
        ]
        return [
            *(line for design in block.designs.values() if isinstance(design, np.ndarray) for line in design),
            *np.nan_to_num(floats, posinf=0, neginf=0),
        ]

    sizes = np.max([[np.abs(line).max() for line in lines(block)] for block in held], axis=0)
    mix = np.sqrt(np.arange(2, 2 + len(sizes)) + np.pi) / np.where(sizes > 0, sizes, 1.0)
    return np.concatenate(
        [sum(line * weight for line, weight in zip(lines(block), mix, strict=True)) for block in held]
    )


def _ranked(keys: Integers, prints: Array) -> Integers:
    """A code for each distinct key, in an order that does not depend on how the keys are spelt."""
    codes = np.unique(keys, return_inverse=True)[1]
    return np.argsort(np.argsort(np.bincount(codes, prints), kind="stable"))[codes]


def repeat(draw: Callable[[np.random.Generator], T], data: Dataset, reps: int, seed: int) -> list[T]:
    """The draws that succeeded."""

    def attempt(number: int) -> T | None:
        try:
            return draw(_generator(seed, number))
        except NO_ESTIMATE:
            return None

    return _succeeded(list(workers.in_order(attempt, range(reps), "Bootstrap", worth_threads(data))))


def _generator(seed: int, number: int) -> np.random.Generator:
    """Each draw has its own, so the number of threads changes nothing."""
    return np.random.default_rng([seed, int(number)])


def _succeeded(draws: list[T | None]) -> list[T]:
    done = [draw for draw in draws if draw is not None]
    if len(done) < max(2, len(draws) / 2):
        raise CornerfitError(
            f"{len(draws) - len(done)} of {len(draws)} bootstrap draws had no estimate, as when a rare category is "
            "missed. Merge rare categories, or do without the bootstrap."
        )
    return done


class _Units:
    """The things that are drawn: rows or clusters, within strata. A survey's units without rows are drawn too."""

    starts: Integers | int
    places: Integers | slice

    def __init__(self, held: list[Block], errors: CovarianceOptions, data: Dataset) -> None:
        def column(role: str) -> Array:
            return np.concatenate([block.columns[role] for block in held])

        prints = row_fingerprints(held)
        rows = np.arange(len(prints))
        keys = column("cluster").astype(np.int64) if errors.cluster else rows
        self.design = design = data.sampling if isinstance(data.sampling, Strata) else None
        codes = np.zeros_like(rows)
        if design is not None:
            codes = np.concatenate([design.codes(block.columns, block.size) for block in held])
        self.of_row = _ranked(joint_key(codes, keys), prints)
        self.copies = np.bincount(self.of_row, column("weight")) if data.frequency and not errors.cluster else None
        self.stratum = np.zeros(int(self.of_row.max()) + 1, np.int32)
        self.stratum[self.of_row] = _ranked(codes, prints)
        members = np.split(np.argsort(self.stratum, kind="stable"), np.cumsum(np.bincount(self.stratum))[:-1])
        self.sizes = np.bincount(self.stratum, self.copies).astype(np.intp)
        self.shrink = np.ones(len(self.sizes))
        if design is not None:
            require_pairs(design, np.bincount(codes, minlength=len(design.keys)) > 0)
            used = np.empty(len(self.sizes), np.intp)
            used[self.stratum[self.of_row]] = codes
            self.sizes, self.shrink = design.units[used].astype(np.intp), np.sqrt(1 - design.rates[used])
        self.count = int(self.sizes.sum())
        # A single unit is drawn against an empty one, which measures it from zero, the mean of all.
        self.pools = self.sizes if design is None else np.maximum(self.sizes, 2)
        self.drawn = self.pools - (design is not None)
        self.members = [] if self.copies is None else members
        if len(self.pools) == 1:  # one bound is faster, and the units are in their places
            self.starts, self.choices, self.places = 0, self.pools[0], slice(len(self.stratum))
            return
        starts = np.cumsum(self.pools) - self.pools
        if self.copies is None:
            self.starts, self.choices = np.repeat(starts, self.drawn), np.repeat(self.pools, self.drawn)
        self.places = np.empty(len(self.stratum), np.intp)
        for start, own in zip(starts, members, strict=True):
            self.places[own] = start + np.arange(len(own))

    def _times_drawn(self, rng: np.random.Generator) -> Array:
        if self.copies is None:
            picks = self.starts + rng.integers(0, self.choices, self.drawn.sum())
            return np.bincount(picks, minlength=self.pools.sum())[self.places].astype(float)
        times = np.empty(len(self.stratum))
        for members, pool, drawn in zip(self.members, self.pools, self.drawn, strict=True):
            copies = self.copies[members]
            # The last share, whatever it is given as, is the rest: that of the units without rows.
            shares = np.append(copies / pool, [0.0] if copies.sum() < pool else [])
            times[members] = rng.multinomial(drawn, shares)[: len(members)] / copies
        return times

    def multipliers(self, rng: np.random.Generator) -> Array:
        """By how much each row's weight is multiplied.

        A survey's strata draw one unit fewer and rescale, and a finite population shrinks the change (Rao and Wu 1988).
        """
        times = self._times_drawn(rng)
        if self.design is not None:
            shrink = self.shrink[self.stratum]
            times = 1 - shrink + shrink * times * (self.pools / self.drawn)[self.stratum]
        return times[self.of_row]


def bootstrap(errors: CovarianceOptions, refitter: Refitter) -> Covariance:
    """An entity drawn twice counts twice, as two entities would."""
    data, held = refitter.data, require_memory(refitter.data)
    units = _Units(held, errors, data)
    clusters = (units.count,) * len(errors.cluster)
    refuse_single_cluster(errors, clusters)
    ends = np.cumsum([block.size for block in held])[:-1]

    def weighted(numbers: Integers) -> tuple[Dataset, Integers]:
        times = np.array([units.multipliers(_generator(errors.seed, number)) for number in numbers])
        parts = zip(held, np.split(times.T, ends), strict=True)
        drawn = [block.assign(**{REPLICATES: own}) for block, own in parts]
        whole = replace(data, blocks=LocalParts.of(drawn)) if refitter.one_at_a_time else data.holding(drawn)
        return whole, np.arange(len(numbers))

    draws = np.array(_succeeded(refitter.each(weighted, errors.reps, "Bootstrap")))
    root = spread((draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1), refitter.estimate)
    strata = 0 if units.design is None else len(units.sizes)
    return Covariance(root, np.ones(root.shape[1]), clusters, strata, draws, errors.reps - len(draws))
