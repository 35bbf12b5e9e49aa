"""A look at some rows of a streamed table, so that the pass which settles the sample can also start the fit.

The look foretells the levels and the limits. What was summed on that footing is kept only if all rows bear it out.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

from cornerfit.data.formula import syntax
from cornerfit.data.outcome.limits import Stated, settle_limits
from cornerfit.data.sample.builder import Builder
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.sample.request import Request
from cornerfit.data.sample.sample import Sample, settle
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Excerpt, Table
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import TALLY, Dataset, Preview, tally_of
from cornerfit.engine.passes.parts import LocalParts, add
from cornerfit.errors import CornerfitError, quietly
from cornerfit.estimation.models.model import Model

Sums = Mapping[Hashable, Callable[[Block], Any]]
_PARTITIONS = 12
_FRAME_VALUES = 330_000  # a few frames from each partition make about 100 MB
_DESIGN_VALUES = 4_000_000
_UNFORESEEN = "unforeseen"


@runtime_checkable
class Previewing(Protocol):
    def first_sums(self, preview: Dataset) -> Sums:
        """The first sums that a fit to all rows will ask for, by their names in `Dataset.sum`."""


def _foretellable(request: Request) -> bool:
    """Sampling weights are scaled by their total, and a spline's knots depend on every row."""
    factors = [factor for terms in request.equations.values() for term in terms for factor in term]
    nodes = (node for expression in (*factors, *request.responses.values()) for node in syntax.walk(expression.tree))
    learns = any(isinstance(node, syntax.Apply) and node.function in syntax.TRANSFORMS for node in nodes)
    return not (learns or request.absorb or (request.weights and not request.frequency))


def _some_rows(table: Table, names: list[str]) -> Table | None:
    frames = table.frames(names, max(_FRAME_VALUES // len(names), 1))
    if not isinstance(frames, LocalParts):  # a cluster keeps its blocks, so there a pass does not read
        return None
    return Excerpt(table, lambda _: some) if (some := frames.spread(_PARTITIONS).gather(lambda frame: frame)) else None


def _summed(builder: Builder, sums: Sums, frame: Frame) -> Any:
    total = None
    try:
        for block in itertools.chain.from_iterable(map(builder, frame.slices(builder.recipe.frame_rows))):
            total = add(total, {name: function(block) for name, function in sums.items()})
    except CornerfitError:  # such as a level that the look did not meet
        return {_UNFORESEEN: 1}
    return total


def _for_building(recipe: Recipe) -> tuple[Any, ...]:
    """All that the blocks depend on, beside the request."""
    limits = {side: replace(limit, beyond=0) for side, limit in recipe.limits.items()}
    factors = [(factor.expression, factor.levels) for design in recipe.designs.values() for factor in design.factors]
    return recipe.responses, limits, factors


@dataclass(frozen=True)
class Look:
    """`beside` is for `settle`, which sums it over the frames of the sample."""

    model: Model
    recipe: Recipe
    rows: Dataset
    beside: Callable[[Frame], Any]

    @staticmethod
    def at(table: Table, request: Request, stated: Stated, model: Model) -> Look | None:
        """None if there is nothing to gain, or if these rows alone cannot be fitted."""
        if table.resident or not isinstance(model, Previewing) or not _foretellable(request):
            return None
        with suppress(CornerfitError), quietly():
            if (some := _some_rows(table, request.variables())) is not None:
                sample = settle_limits(settle(some, request), stated)
                data = sample.dataset(model.classify_rows)
                data = data.thinned(_DESIGN_VALUES // sum(data.widths.values())).kept()
                sums = {TALLY: tally_of, **model.first_sums(data)}
                return Look(model, sample.recipe, data, partial(_summed, sample.builder(model.classify_rows), sums))
        return None

    def hand_on(self, sample: Sample, sums: Mapping[Hashable, Any]) -> None:
        if _UNFORESEEN not in sums and _for_building(sample.recipe) == _for_building(self.recipe):
            sample.previews[self.model.classify_rows] = Preview(self.rows, sums)
