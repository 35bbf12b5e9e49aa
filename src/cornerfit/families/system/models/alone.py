"""One equation of a system as a model by itself, which settles its columns and gives its starting values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.families.binary.model import Binary
from cornerfit.families.censored.models.interval import Interval
from cornerfit.families.censored.models.tobit import Tobit

ALONE: Mapping[str, Likelihood] = {"tobit": Tobit(), "linear": Tobit(), "probit": Binary(), "interval": Interval()}


def drop_and_whiten_alone(model: Likelihood, rows: Dataset) -> Basis:
    """The equation's coordinates as its own model has them, but a row that it predicts perfectly stays for others."""
    basis = model.drop_and_whiten(replace(rows, bases={}, borrowed=True, constraints=None)).bases["location"]
    return basis.with_all_rows()


def fit_alone(model: Likelihood, rows: Dataset, basis: Basis | None) -> tuple[Dataset, Estimate]:
    """The equation's rows, but for those that it predicts perfectly, and its own model's fit to them."""
    rows = replace(rows, bases={}, constraints=None)
    if basis is not None and (separation := basis.separation) is not None:

        def uncertain(block: Block) -> list[Block]:
            rest = block.take(np.flatnonzero(np.abs(block.net()) < separation.reach / 2))
            return [rest] if rest.size else []

        rows = rows.expand(uncertain)
    return rows, model.fit(rows)
