"""The result of a panel model that integrates its entity effects out."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.files.sources import open_table
from cornerfit.errors import choose
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.fitted.targets import TARGETS
from cornerfit.estimation.models.model import Target
from cornerfit.families.multilevel.given_groups import GivenGroups
from cornerfit.families.multilevel.spreads import IntegratedFit
from cornerfit.families.panel import draws
from cornerfit.families.panel.fit import PanelFit
from cornerfit.families.panel.models.random_effects import RandomEffects
from cornerfit.results.fit import Fit


class RandomEffectsFit(PanelFit, IntegratedFit):
    model: RandomEffects

    @public
    def entity_effects(self) -> pd.DataFrame:
        return draws.entity_effects(self, self.model)

    def _plotted_effects(self, effect: str | None) -> tuple[pd.DataFrame, str]:
        return self.entity_effects(), choose("variable", effect or self.entity, [self.entity])

    @public
    def predict(
        self,
        data: Any = None,
        target: str | None = None,
        interval: float | None = None,
        *,
        groups: bool | None = None,
        prediction_interval: float | None = None,
        quantile: float | None = None,
        levels: bool = False,
        check: bool = True,
    ) -> Any:
        """As for any fit, averaged over the entity effect.

        With `groups=True` the average is over what the entity's rows in the fit say of its effect. In a dynamic
        model, a row of `data` without an outcome is by default a forecast given the entity's history there;
        `groups=False` averages over the effect in those rows too.
        """
        if groups:
            given = partial(self.given_groups().predicted, data)
        elif groups is None and self._has_history(data):
            given = partial(self._with_forecasts, data)
        else:
            options: dict[str, Any] = {"quantile": quantile, "levels": levels, "check": check}
            return Fit.predict(self, data, target, interval, prediction_interval=prediction_interval, **options)
        return self._predict(given, self.resolve(target, quantile, levels), interval, prediction_interval, check)

    def given_groups(self) -> GivenGroups:
        return GivenGroups(self, self.model, partial(draws.entity_keys, self.entity), [self.entity])

    def _has_history(self, data: Any) -> bool:
        if (
            data is None
            or not self.record.statistics["panel"].get("forecasts")
            or (isinstance(data, str) and data in TARGETS)
        ):
            return False
        table = open_table(data, self.recipe.designs["location"].variables, self.recipe.labels)
        return all(map(table.has, [self.entity, *self.recipe.outcome_variables]))

    def _with_forecasts(self, data: Any, target: Target, interval: float | None) -> Any:
        answer = self._predicted(data, target, interval).copy()
        found = draws.forecasts(self, self.model, data, target, interval).to_numpy()
        rows = ~np.isnan(found[:, 0])
        answer.iloc[rows] = found[rows, 0] if interval is None else found[rows]
        return answer

    @public
    def simulate(self, seed: int | None = None, data: Any = None) -> pd.Series:
        """One draw for each row, with a new effect for each entity. A dynamic model feeds on its own draws."""
        return draws.simulate(self, self.model, data, seed)

    def _effect_notes(self, groups: bool) -> list[str]:
        held = super()._effect_notes(groups)
        return held if groups else [" ".join(["Averaged over the entity effect.", *held])]

    def _entity_effect_notes(self) -> list[str]:
        if self.effect_is_fixed:
            return []
        if self.on_boundary:
            return ["sigma_u is at its boundary of 0, so the estimates are the pooled Tobit's."]
        share = 1 - 1 / (1 + (self.params["sigma_u"] / self.params["sigma_e"]) ** 2)
        notes = [f"The entity effect is {share:.1%} of the errors' variance."]
        return notes if self.joint else [*notes, f"Test of sigma_u = 0: {self.pooling_test().brief}."]
