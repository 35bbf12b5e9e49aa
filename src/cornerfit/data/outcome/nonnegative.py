"""Checks on an outcome that cannot be negative."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.outcome.censoring import refuse_cells
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, count


class Signs(NamedTuple):
    """How many rows are zero, and the smallest and the mean of those that are positive."""

    zeros: int
    smallest: float
    mean: float


def require_nonnegative(sample: Sample, who: str, remedy: str) -> Signs:
    response = sample.recipe.responses["y"]

    def look(frame: Frame) -> tuple[Any, ...]:
        refuse_cells(response, frame)
        y = response.numbers(frame)
        positive = y[y > 0]
        return np.count_nonzero(y < 0), len(positive), positive.sum(), [positive.min(initial=np.inf)]

    negative, positive, total, smallest = sample.frames(response.variables).sum(look)
    if negative:
        raise CornerfitError(
            f"{who} needs an outcome of 0 or more, but {response.text} is negative in {count(negative, 'row')}. "
            f"{remedy}"
        )
    if not positive:
        raise CornerfitError(
            f"{response.text} is 0 in all {count(sample.rows, 'row')}. Check the outcome and the rows."
        )
    return Signs(sample.rows - positive, float(min(smallest)), float(total / positive))


def require_corner(sample: Sample, who: str, remedy: str) -> None:
    """An outcome that is 0 in some rows and positive in the others."""
    if not require_nonnegative(sample, who, remedy).zeros:
        lost = "".join(f" ({phrase})" for phrase in sample.left_out)
        raise CornerfitError(
            f"{who} needs an outcome with zeros, but {sample.recipe.responses['y'].text} has none{lost}. {remedy}"
        )
