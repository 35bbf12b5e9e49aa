"""What a speed job is, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


def seconds(call, budget=4.0, most=200):
    """The median wall time of `call`, after one run to warm up, over as many runs as fit in `budget` (at least 3)."""
    call()
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < most):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def least_squares(table, outcome="y", prefix="x"):
    """The time of np.linalg.lstsq on the table's design, which is built beforehand."""
    design = np.column_stack([np.ones(len(table)), table.filter(regex=rf"^{prefix}\d").to_numpy()])
    y = table[outcome].to_numpy()
    return seconds(lambda: np.linalg.lstsq(design, y), budget=1.0)


@dataclass
class Job:
    """One row of the speed table. Give `ols` (at most so many OLS) or `faster` (so many times the fastest peer).

    Each peer is a function that returns its seconds, or None where it is not installed.
    """

    name: str
    table: Callable
    call: Callable
    ols: float | None = None
    faster: float | None = None
    peers: dict[str, Callable] = field(default_factory=dict)
