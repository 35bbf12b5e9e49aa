"""Fits of one model under many sets of weights, each started from the estimate: a bootstrap's, or a survey's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cornerfit.engine import stacked
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.passes import workers
from cornerfit.engine.sampling import REPLICATES
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers

Fitter = Callable[[Dataset, dict[str, Array]], Estimate]
Weighted = Callable[[Integers], tuple[Dataset, Integers]]
NO_ESTIMATE = (CornerfitError, np.linalg.LinAlgError)
_WORTH_THREADS = 100_000  # numbers in the designs; below this a refit is mostly Python, and threads only contend
_STACK = 96  # fits that share their array operations
# Beyond these, one fit's arrays are long enough by themselves. Rows that are read on each pass are always shared.
_STACKS_WORTH_THREADS = 5_000  # rows
_MOST_STACKED_ROWS = 30_000
_MOST_STACKED_PARAMETERS = 100
_LONG = 500_000  # rows, from which the threads share the passes of one refit, since each refit copies its rows


def worth_threads(data: Dataset) -> bool:
    return data.rows * min(sum(data.widths.values()), 100) > _WORTH_THREADS


@dataclass(frozen=True)
class Refitter:
    """`fit` is the model's own. `loglik` is its formula, if it has one that takes many fits' indices at once."""

    fit: Fitter
    loglik: stacked.Loglik | None
    data: Dataset
    estimate: Estimate

    @property
    def stacks(self) -> bool:
        layout = self.estimate.layout
        plain = self.estimate.constraints is None and not any(group.absorbed for group in layout)
        short = not self.data.blocks.resident or self.data.rows <= _MOST_STACKED_ROWS
        plain = plain and self.estimate.refit is None
        return self.loglik is not None and plain and short and layout.size <= _MOST_STACKED_PARAMETERS

    @property
    def one_at_a_time(self) -> bool:
        """Whether the threads are left to each refit's own passes."""
        return not self.data.blocks.resident or self.data.rows >= _LONG

    def alone(self, data: Dataset) -> Array | None:
        """The coefficients on these rows; None if they have no estimate."""
        if not data.rows:
            return None
        start = self.estimate.layout.unpack(self.estimate.params)
        try:
            return self.fit(data.constrained(self.estimate.constraints), start).coefficients(self.data.bases)
        except NO_ESTIMATE:
            return None

    def each(self, weighted: Weighted, fits: int, label: str) -> list[Array | None]:
        """`alone` for each set of weights. `weighted` gives the data with some sets as replicates, and their places."""
        stacks, estimate = self.stacks, self.estimate

        def some(numbers: Integers) -> list[Array | None]:
            data, places = weighted(numbers)
            thetas, reached = np.empty((len(places), 0)), np.zeros(len(places), bool)
            if stacks and self.loglik is not None:
                thetas, reached = stacked.maximize(self.loglik, estimate.layout, estimate.params, data, places)
            return [
                replace(estimate, params=theta).coefficients(data.bases) if done else self.alone(under(data, place))
                for theta, done, place in zip(thetas, reached, places, strict=True)
            ]

        batches = np.array_split(np.arange(fits), -(-fits // _STACK) if stacks else fits)
        if self.one_at_a_time:
            found = []
            for done, batch in enumerate(batches, 1):
                with workers.step(f"{label}, {done} of {len(batches)}"):
                    found += some(batch)
            return found
        parallel = self.data.rows >= _STACKS_WORTH_THREADS if stacks else worth_threads(self.data)
        return [found for batch in workers.in_order(some, batches, label, parallel) for found in batch]


def under(data: Dataset, place: int | None) -> Dataset:
    """The rows to which one replicate gives any weight, with that weight. None stands for the sampling weights."""

    def reweighted(block: Block) -> list[Block]:
        plain = block._replace(columns={role: values for role, values in block.columns.items() if role != REPLICATES})
        if place is None:
            return [plain]
        times = block.columns[REPLICATES][:, place]
        rows = np.flatnonzero(times)
        taken = plain if len(rows) == block.size else plain.take(rows)
        return [taken.assign(weight=taken.weighted(times[rows]))] if len(rows) else []

    return replace(data.expand(reweighted), sampling=None).kept()


def spread(deviations: Array, estimate: Estimate) -> Array:
    """A root of Σ d·d' over the rows of `deviations`."""
    root = np.transpose(np.linalg.qr(deviations, mode="r"))
    root[list(estimate.fixed)] = 0.0  # the mean of equal draws is rounded
    return root
