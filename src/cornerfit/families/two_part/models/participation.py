"""What the models with a `select` equation share. Rows that stay out are LEFT, and the others take part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Group
from cornerfit.engine.newton import Maximum
from cornerfit.errors import CornerfitError, count
from cornerfit.estimation.models.location_scale import CENSORED_KINDS, censor
from cornerfit.estimation.models.model import Model, Target
from cornerfit.families.binary.model import Binary, as_binary, drop_and_whiten_sides
from cornerfit.families.censored.models.amounts import LOG_AMOUNT
from cornerfit.numerics import Integers, Value

CORNER_TARGETS = ("mean", "conditional", "probability", "left", "latent", "quantile")
NO_LATENT = "a hurdle has no latent outcome. For a quantile of y itself, pass target='median' with quantile=."


def side(block: Block) -> int:
    return -1 if block.kind == LEFT else 1


def drop_and_whiten_participation(data: Dataset) -> Dataset:
    """A row whose participation is certain stays, since it may still tell about the amount."""
    data.gram("select")  # the pass that finds the rank also counts the rows
    if LEFT not in data.tally or len(data.tally) < 2:
        what, remedy = (
            ("takes part", "cf.ols or cf.truncated") if LEFT not in data.tally else ("stays out", "other rows")
        )
        raise CornerfitError(
            f"Every one of the {count(data.count(), 'row')} {what}, so participation cannot be modelled. Check the "
            f"outcome and its limit, or use {remedy}."
        )
    return drop_and_whiten_sides(data, "select", side, drops_rows=False)


def fit_participation(data: Dataset) -> Maximum:
    """The `select` equation by itself, as a probit."""
    model, binary = Binary("probit"), as_binary(data, "select", side)
    return model.search(binary, model.layout(binary))


def with_select(outcome: list[Group], widths: Mapping[str, int]) -> list[Group]:
    """The outcome's groups, with the `select` equation after its coefficients."""
    return [outcome[0], groups.equation("select", widths["select"]), *outcome[1:]]


def arrange_corner(columns: Columns, logged: bool) -> Integers:
    kinds = censor(columns)
    if logged:
        columns[LOG_AMOUNT] = np.log(np.where(kinds == LEFT, 1.0, columns["y"] - columns["left"]))
    return kinds


def corner_distribution(y: Value, below: Value, columns: Columns) -> tuple[Value, Value]:
    """P(Y < y) and P(Y ≤ y), given the probability `below` of the corner and the amounts under y."""
    left, right = columns["left"], columns.get("right", np.inf)
    return np.where(y > left, below, 0.0), np.where(y >= right, 1.0, np.where(y >= left, below, 0.0))


@dataclass(frozen=True)
class TwoEquations(Model):
    """A model whose participation depends on the `select` equation alone."""

    targets: ClassVar[tuple[str, ...]] = CORNER_TARGETS
    kind_names: ClassVar[Mapping[int, str]] = CENSORED_KINDS

    def needs(self, target: Target) -> tuple[str, ...] | None:
        if target.about_latent:
            return ("location",)
        return ("select",) if target.name in ("probability", "left") else None

    def kinds_in(self, equation: str) -> tuple[int, ...] | None:
        return None if equation == "select" else (INSIDE,)
