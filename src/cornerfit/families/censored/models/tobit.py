"""The Type I Tobit: y = clip(x'β + σ·ε, left, right) (Tobin 1958; Wooldridge 2010, ch. 17)."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cornerfit.engine import identification, rank
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.absorb.bias import Outcomes
from cornerfit.engine.blocks import INSIDE, PARTIAL_LIMITS, Block, Columns
from cornerfit.engine.dataset import BlockSum, Dataset, named_gram
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.errors import CornerfitError, count
from cornerfit.estimation.models import possible
from cornerfit.estimation.models.likelihood import Moments
from cornerfit.estimation.models.location_scale import CENSORED_KINDS, LocationScale, censor, censored_loglik
from cornerfit.estimation.models.model import Index, Start
from cornerfit.families.censored.models import olsen
from cornerfit.numerics import Array, Integers, hermite
from cornerfit.numerics.jet import Jet


def require_uncensored_rows(data: Dataset) -> None:
    if not data.count([INSIDE]):
        raise CornerfitError(
            f"All {count(data.count(), 'row')} are censored: none lies between the limits. Check left= and right=; "
            "for an outcome that only says which side, use cf.probit."
        )


@dataclass(frozen=True)
class Tobit(LocationScale):
    kind_names: ClassVar[Mapping[int, str]] = CENSORED_KINDS

    @property
    def title(self) -> str:
        return "Tobit" if self.dist == "normal" else f"Tobit with {self.errors}"

    def error_laws(self) -> Mapping[str, str]:
        return {"location": self.dist}

    def classify_rows(self, columns: Columns) -> Integers:
        return censor(columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        data.gram("location", [INSIDE], "y")  # the pass that finds the rank also counts the rows
        require_uncensored_rows(data)
        data = identification.censored(data)
        return identification.independent(data, "scale") if "scale" in data.widths else data

    def drop_and_whiten_within(self, data: Dataset) -> Dataset:
        return absorption.drop_and_whiten(data, self.drop_and_whiten, outcome="y")

    def loglik(self, block: Block, index: Index) -> Jet:
        return censored_loglik(self.law(index), block.kind, block.columns["y"], index["location"], index["scale"])

    def possible_outcomes(self, data: Dataset) -> Outcomes | None:
        if data.sum(lambda block: PARTIAL_LIMITS in block.columns):
            return None
        return lambda block, index: possible.censored(
            self.law(index), block, index, block.columns.get("left"), block.columns.get("right")
        )

    def rough_fit(self, data: Dataset) -> tuple[Array, float]:
        theta = olsen.maximize(data).theta
        return theta[:-1], theta[-1]

    def start_for_levels(self, data: Dataset) -> Start:
        start, layout = super().start_for_levels(data), self.layout(data)
        if self._olsen(data, levels.dense_part(layout)):
            with contextlib.suppress(NoMaximumError):
                return layout.unpack(olsen.with_levels(data, layout, layout.pack(start)))
        return start

    def _olsen(self, data: Dataset, layout: Layout) -> bool:
        """Whether Olsen's solver applies. Under constraints it gives only the start."""
        return (
            self.dist == "normal"
            and data.constraints is None
            and [group.design for group in layout] == ["location", None]
        )

    def first_sums(self, preview: Dataset) -> dict[Hashable, BlockSum]:
        """Columns that must be whitened or left out would give the parameters another meaning."""
        factor, gram = rank.factor(preview, "location", [INSIDE], "y"), dict([named_gram("location", [INSIDE], "y")])
        plain = self._olsen(preview, self.layout(preview)) and factor.full and not factor.delicate
        return gram | olsen.first_pass(preview) if plain else gram

    def search(self, data: Dataset, layout: Layout) -> Maximum:
        return olsen.maximize(data) if self._olsen(data, layout) else super().search(data, layout)

    def climb(self, data: Dataset, layout: Layout, start: Array) -> Maximum:
        return olsen.maximize(data, start) if self._olsen(data, layout) else super().climb(data, layout, start)

    def hermite(self, block: Block, index: Index, order: int) -> Moments | None:
        if self.dist != "normal" or PARTIAL_LIMITS in block.columns:
            return None
        location, inverse = index["location"].value, np.exp(-index["scale"].value)
        y, low, high = (
            (block.columns[role] - location) * inverse if role in block.columns else None
            for role in ("y", "left", "right")
        )
        return hermite.residuals(y, block.kind, order), hermite.covariances(low, high, order)
