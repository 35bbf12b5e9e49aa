"""What a fit remembers besides its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cornerfit.data.sample.sample import Sample
from cornerfit.engine.basis import Basis
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.estimation.models.model import Model


@dataclass(frozen=True)
class Record:
    """Facts about the estimation. `notes` say what was left out, and why."""

    nobs: int
    llf: float | None
    free_parameters: int
    censoring: Mapping[str, int]
    notes: tuple[str, ...]
    statistics: Mapping[str, Any]
    labels: Mapping[str, str] = field(default_factory=dict)
    constructed: tuple[str, ...] = ()  # variables made by the estimator, which effects hold fixed
    absorbed: tuple[str, ...] = ()
    limit_options: tuple[str, ...] = ()  # the estimator's options for limits, which a refit is given as settled
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of the regressors

    @property
    def correction(self) -> Mapping[str, Any]:
        """What the correction for the bias of many levels found; empty if there was none."""
        found: Mapping[str, Any] = self.statistics.get("correction", {})
        return found


@dataclass(frozen=True)
class RowsOfFit:
    """The part of a fit that needs its rows, and so is not saved."""

    sample: Sample
    estimate: Estimate
    bases: Mapping[str, Basis]
    maxiter: int
    held: tuple[Model, Dataset] | None = None  # the sample's blocks, while a series of calls shares them

    def dataset(self, model: Model, sample: Sample | None = None) -> Dataset:
        """The blocks that `estimate` refers to. They are built again on each pass, so that a fit holds no copy."""
        data = self._as_typed(model, sample or self.sample)
        for equation, basis in self.bases.items():
            data = data.seen_in(equation, basis)
        return replace(data, maxiter=self.maxiter)

    def holding(self, model: Model) -> RowsOfFit:
        """The same rows, whose blocks are built once if there is room for them."""
        return replace(self, held=(model, replace(self.sample.dataset(model.classify_rows).kept(), borrowed=True)))

    def _as_typed(self, model: Model, sample: Sample) -> Dataset:
        roles = {design: role for role, design in self.sample.recipe.designs.items()}
        wanted = sample.recipe.designs
        same_rows = sample.request is self.sample.request and sample.source.resident
        if self.held is None or self.held[0] != model or not same_rows or not roles.keys() >= set(wanted.values()):
            return sample.dataset(model.classify_rows)
        return self.held[1].map(
            lambda block: block.with_designs(**{role: block.designs[roles[design]] for role, design in wanted.items()}),
            **{role: design.width for role, design in wanted.items()},
        )
