"""Estimators that can be written as linear first stages, and then the plain model with their residuals added."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cornerfit.engine.absorb import absorption
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.families.instrumented.models.stages import FirstStages, Stacked, Wider


@dataclass(frozen=True)
class Stepwise(Instrumented):
    """This is all that `absorb=` asks of a model whose outcome is not linear."""

    def first_step(self, data: Dataset) -> FirstStages:
        return FirstStages.of(self, data)

    @abstractmethod
    def stacked(self, data: Dataset, first: FirstStages, control: Wider) -> Stacked:
        """The model's parameters but any levels, with errors that allow for both steps."""

    @abstractmethod
    def gridded(self, data: Dataset, estimate: Estimate) -> tuple[Self, tuple[str, ...]]:
        """The model with a grid for the distribution of θ'v̂, and what to warn of."""

    def with_grid(self, data: Dataset, estimate: Estimate) -> tuple[Self, Estimate]:
        model, warnings = self.gridded(data, estimate)
        if model is self:
            return self, estimate
        return model, replace(model.fit(data, estimate.layout.unpack(estimate.params)), warnings=warnings)

    def suited(self, control: Callable[[], tuple[Dataset, Estimate]]) -> Self:
        """With whatever the correction for many levels must know of the second step's rows and uncorrected fit."""
        return self

    def drop_and_whiten_within(self, data: Dataset) -> Dataset:
        bases = absorption.bases(data, self.second.drop_and_whiten, "y" if self.has_scale else None)
        self._refuse_selection(bases["location"].separation)
        for role in absorption.roles(data.widths):
            bases[role] = replace(bases[role], kept=np.arange(bases[role].width))
        # Without the rows whose outcome is certain, the first stages would be fitted to rows that y has picked.
        return self._within(data, {role: basis.with_all_rows() for role, basis in bases.items()})
