"""Blocks of whole entities, in which rows of every kind lie side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.engine import rank
from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.runs import Runs
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.location_scale import censor
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.numerics import Integers

_GLANCE = 4_000  # rows, in which an error nearly always shows


def kinds_of(block: Block) -> Integers:
    return censor(dict(block.columns))


def by_kind(data: Dataset) -> Dataset:
    """The same rows as the plain Tobit wants them, in a view whose conditioning leaves `data` alone."""
    return replace(data.expand(lambda block: block.split(kinds_of(block))), borrowed=True)


def pooled_basis(data: Dataset) -> Basis:
    """What the rows identify when their entities are ignored."""
    return Tobit().drop_and_whiten(by_kind(data)).bases["location"]


def _has_errors_within(data: Dataset) -> bool | None:
    """Whether regressors and entity effects leave an error in the uncensored rows; None if these are too few to say."""

    def differences(block: Block) -> list[Block]:
        block = block.take(np.flatnonzero(kinds_of(block) == 0))
        runs = Runs.of(block)
        within = block.with_designs(location=runs.from_first(np.vstack([block.designs["location"], block.net()])))
        return [within.take(np.delete(np.arange(block.size), runs.starts))]

    within = data.expand(differences, location=data.widths["location"] + 1)
    factor = rank.factor(within, "location")
    return True if factor.width - 1 in factor.kept else False if within.rows > len(factor.kept) else None


def exact_fit() -> CornerfitError:
    return CornerfitError(
        "Within each entity, the outcome is constant or the regressors fit it exactly, so there is no error to "
        "estimate. Use no regressor computed from the outcome; for an outcome that never changes, use model='pooled'."
    )


def require_errors_within(data: Dataset) -> None:
    some = data.spread(1).map(lambda block: next(block.slices(_GLANCE)))
    if not _has_errors_within(some) and _has_errors_within(data) is False:
        raise exact_fit()


def shape_facts(statistics: Mapping[str, Any]) -> dict[str, str]:
    """The summary's entries on the panel's shape."""
    shape = statistics["panel"]
    fewest, most = shape["fewest"], shape["most"]
    rows = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}, mean {shape['mean']:.1f}"
    return {"Entities": f"{shape['entities']:,}", "Rows in each": rows}
