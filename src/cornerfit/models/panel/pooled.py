"""The pooled Tobit: each row's own likelihood, with errors that allow for the entity (Wooldridge 2010, §17.8.1)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from cornerfit.models.base import Model
from cornerfit.models.panel.entities import shape_facts
from cornerfit.models.tobit import Tobit


@dataclass(frozen=True)
class PooledTobit(Tobit):
    covariances: ClassVar[tuple[str, ...]] = ("robust", "oim", "eim", "opg", "bootstrap")

    @property
    def title(self) -> str:
        return "Pooled Tobit"

    def restrictions(self, restricted: Model) -> str | None:
        return "inside" if restricted in (self, Tobit()) else None

    def facts(self, statistics: Mapping[str, Any]) -> dict[str, str]:
        return shape_facts(statistics)
