"""The search on long data: try the starts on a subsample, and finish the best on all rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeVar

from cornerfit.engine.dataset import Dataset
from cornerfit.errors import CornerfitError

T = TypeVar("T")
_START_ROWS = 12_000
_START_ROWS_PER_PARAMETER = 60


def start_rows(parameters: int) -> int:
    """Rows enough for a subsample's fit to lie a few Newton steps from the full one."""
    return max(_START_ROWS, _START_ROWS_PER_PARAMETER * parameters)


def from_subsample(
    data: Dataset,
    thin: Dataset,
    search: Callable[[Dataset], T],
    finish: Callable[[T], T],
    rough: Callable[[Dataset], T | None] | None = None,
) -> T:
    """`search` the subsample `thin`, and `finish` its result on all rows. If either fails, `search` all rows.

    `rough` takes the place of `search` on the subsample, and gives None if that leaves the answer in doubt.
    """
    if thin is not data:
        with contextlib.suppress(CornerfitError):  # a rare dummy can leave a subsample without a maximum
            if (found := (rough or search)(thin)) is not None:
                return finish(found)
    return search(data)
