"""The dynamic model with an equation for each entity's first period (Heckman 1981).

That period's outcome has its own regressors and scale, and its own multiple of the entity's effect. The sample holds
the later periods only, and each of their rows carries what was seen in the first.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from cornerfit.data.formula.design import Design, SomeColumns
from cornerfit.data.tables.frame import Frame
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, Block, Columns, join
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Group
from cornerfit.engine.runs import Runs
from cornerfit.errors import CornerfitError, count
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.location_scale import censored_loglik
from cornerfit.estimation.models.model import Index, Model, Target
from cornerfit.families.censored.models import olsen
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.multilevel.effects import Component, Coordinates, Effect
from cornerfit.families.multilevel.integration.integrand import KIND
from cornerfit.families.panel.models.random_effects import EFFECT, RandomEffects
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import NORMAL

FIRST, FIRST_Y, FIRST_KIND = "initial", "initial outcome", "initial kind"  # the roles of a design and of two columns
EARLIER = "in the first period: "  # before a variable's name, the column with its value then
_FIRST_ROW = 10  # is added to the kind
_LOADING = Effect("initial loading", FIRST)


def as_at_first(frame: Frame, names: Iterable[str]) -> Frame:
    """With the first period's values in place of each row's own."""
    return frame.assign({name: frame.columns[EARLIER + name] for name in names})


@dataclass(frozen=True, eq=False)
class FirstPeriodDesign(SomeColumns):
    """The `kept` columns of a design, from the first period's values of the `earlier` variables."""

    earlier: tuple[str, ...] = ()

    @cached_property
    def variables(self) -> list[str]:
        return [EARLIER + name if name in self.earlier else name for name in Design(self.factors, self.terms).variables]

    def columns(self, frame: Frame, positions: Iterable[int] | None = None) -> list[Jet]:
        return super().columns(as_at_first(frame, self.earlier), positions)


def first_periods(data: Dataset) -> Dataset:
    """One row for each entity, as a plain Tobit wants it."""

    def of_block(block: Block) -> list[Block]:
        own = block.take(Runs.of(block).starts)
        columns = {"y": own.columns[FIRST_Y], "location.offset": own.columns.get(f"{FIRST}.offset", 0.0)}
        columns |= {} if own.weight is None else {"weight": own.weight}
        alone = Block(own.size, 0, {"location": own.designs[FIRST]}, columns)
        return alone.split(own.columns[FIRST_KIND].astype(int))

    widths = {"location": data.widths[FIRST]}
    return Dataset(data.blocks.expand(of_block), widths, maxiter=data.maxiter, frequency=data.frequency, borrowed=True)


@dataclass(frozen=True)
class _Rows(Tobit):
    def loglik(self, block: Block, index: Index) -> Jet:
        if block.kind < _FIRST_ROW // 2:
            return super().loglik(block, index)
        kind, y = block.kind - _FIRST_ROW, block.columns[FIRST_Y]
        return censored_loglik(NORMAL, kind, y, index[FIRST], index["initial scale"])


@dataclass(frozen=True)
class JointDynamic(RandomEffects):
    def given_effects(self) -> Likelihood:
        return _Rows()

    def random_effects(self) -> tuple[Component, ...]:
        return (Component(self.entity, 0, (EFFECT, _LOADING), shared=True),)

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        later, *spreads = super().groups(widths)
        own = [
            groups.scalar(_LOADING.name, "initial.loading", "signed"),
            groups.scalar("initial scale", "initial.sigma", "log"),
        ]
        return [later, groups.equation(FIRST, widths[FIRST]), *own, *spreads]

    def arranged(self, block: Block) -> Block:
        first = block.take(Runs.of(block).starts)
        return join([block, first.assign(**{KIND: first.columns[FIRST_KIND].astype(np.int8) + _FIRST_ROW})])

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        data = super().drop_and_whiten(data)
        first = Tobit().drop_and_whiten(first_periods(data))
        basis, width, seen = first.bases["location"], first.widths["location"], first.count([INSIDE])
        if basis.separation is not None:
            raise CornerfitError("The first period's regressors predict its censoring perfectly in some entities.")
        if seen <= width + 1:  # with the effect, they could be fitted exactly, and the likelihood has no bound
            raise CornerfitError(
                f"The first periods have {count(seen, 'uncensored row')}, too few for {count(width, 'coefficient')}."
            )
        return data.rebased(FIRST, basis)

    def first_guess(self, data: Dataset, coordinates: Coordinates) -> Array:
        """That for the later periods alone, and a Tobit for the first with half its variance from the effect."""
        later = RandomEffects(self.entity)
        own = Coordinates(later.random_effects(), later.layout(data))
        first = olsen.maximize(first_periods(data).kept()).theta
        half = first[-1] + np.log(0.5) / 2
        start = {FIRST: first[:-1], _LOADING.name: np.exp(half), "initial scale": half}
        return coordinates.layout.pack(own.layout.unpack(later.first_guess(data, own)) | start)

    def with_drawn_effects(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> dict[str, Jet]:
        """The first period stays as it was seen, so each effect is drawn given that period's outcome."""
        loading, error = index[_LOADING.name].value, np.exp(index["initial scale"].value)
        total, kinds = np.hypot(loading, error), columns[FIRST_KIND]
        seen = (columns[FIRST_Y] - columns[FIRST] - columns[f"{FIRST}.offset"]) / total
        beyond = -kinds * special.ndtri_exp(special.log_ndtr(-kinds * seen) + np.log1p(-rng.random(size)))
        effects = (loading * np.where(kinds == 0, seen, beyond) + error * rng.standard_normal(size)) / total
        _, first, codes = np.unique(columns["entity"], return_index=True, return_inverse=True)
        return {**index, "location": index["location"] + index[EFFECT.name].value * effects[first[codes]]}

    def needs(self, target: Target) -> tuple[str, ...]:
        return ("location",)

    def restrictions(self, restricted: Model) -> str | None:
        return "inside" if restricted in self._alike(restricted) else None
