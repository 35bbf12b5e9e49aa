"""The result of a formula with random terms."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from cornerfit.answers import predictions
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.data.tables.frame import Frame
from cornerfit.display.tables.facts import Facts
from cornerfit.engine.blocks import Columns
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.options import standard_errors
from cornerfit.families.multilevel import draws, grouping, posterior, variances
from cornerfit.families.multilevel.given_groups import GivenGroups
from cornerfit.families.multilevel.model import Multilevel
from cornerfit.families.multilevel.spreads import IntegratedFit
from cornerfit.inference.covariance import MODEL_BASED
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.advice import Inquiry
from cornerfit.results.fit import Fit


def check_frequencies(model: Model, options: Mapping[str, Any], entity: str | None) -> None:
    """Copies of a group are independent groups, but a sandwich would put them in one cluster."""
    if "freq_weights" in options and standard_errors.choose_errors(model, options, entity).kind not in MODEL_BASED:
        raise CornerfitError(
            "freq_weights= counts copies of whole entities, which clustered errors and the bootstrap cannot tell "
            "apart. Repeat those entities in the data under new names, or pass weights=."
        )


def _keys(model: Multilevel, frame: Frame) -> Columns:
    return {
        role: grouping.keys_of(frame, factor) for role, factor in zip(model.plan().keys, model.factors, strict=True)
    }


class MultilevelFit(IntegratedFit):
    """A fit with random effects. Its answers average over them, unless they are given `groups=True`."""

    model: Multilevel

    @property
    def _grouping(self) -> list[str]:
        return list(dict.fromkeys(column for factor in self.model.factors for column in factor))

    def model_beside(self, other: FittedState) -> Model:
        """If a:b has no more groups than b, they are the same groups."""
        if not isinstance(other, MultilevelFit):
            return self.model
        ours, theirs = self._group_counts, other._group_counts
        same = {
            grouping.name_of(one): grouping.name_of(two)
            for one, two in itertools.product(ours, theirs)
            if ours[one] == theirs[two] and (set(one) <= set(two) or set(two) <= set(one))
        }
        components = tuple(own.of_factor(same.get(own.factor, own.factor)) for own in self.model.components)
        return replace(self.model, components=components)

    @property
    def _group_counts(self) -> dict[tuple[str, ...], int]:
        return {factor: self.record.statistics["groups"][grouping.name_of(factor)][0] for factor in self.model.factors}

    @public
    def predict(
        self,
        data: Any = None,
        target: str | None = None,
        interval: float | None = None,
        *,
        groups: bool = False,
        prediction_interval: float | None = None,
        quantile: float | None = None,
        levels: bool = False,
        check: bool = True,
    ) -> Any:
        """As for any fit, averaged over the random effects.

        With `groups=True` the average is over what each group's rows in the fit say of its effects. A group that the
        fit did not see gets the usual prediction.
        """
        if not groups:
            options: dict[str, Any] = {"quantile": quantile, "levels": levels, "check": check}
            return Fit.predict(self, data, target, interval, prediction_interval=prediction_interval, **options)
        given = partial(self.given_groups().predicted, data)
        return self._predict(given, self.resolve(target, quantile, levels), interval, prediction_interval, check)

    def given_groups(self) -> GivenGroups:
        return GivenGroups(self, self.model, partial(_keys, self.model), self._grouping)

    @public
    def group_effects(self, effect: str | None = None) -> pd.DataFrame:
        """Each group's effects given its rows: the posterior mean, `estimate`, and standard deviation, `sd`.

        `effect` picks one, such as "school.Intercept". With several, the index has the effect before the group. The
        parameters are taken as known. R: `ranef(fit, condVar = TRUE)`, which gives modes.
        """
        columns = {e.name: self.model.factors[c.level] for c in self.model.components for e in c.effects}
        names = self.model.effects_named(effect)
        tables = posterior.effect_tables(self, self.model, {name: columns[name] for name in names})
        if len(names) == 1:
            return tables[names[0]]
        return pd.concat({name.removeprefix("sd."): tables[name] for name in names}, names=["effect", "group"])

    @public
    def variance_test(self, effect: str | None = None) -> TestResult:
        """The likelihood-ratio test that an effect, such as "school.t", does not vary; by default, that none does.

        A variance of 0 is a boundary, so the statistic is an equal mixture of two χ² laws (Stram and Lee 1994).
        """
        return variances.variance_test(self, self.model, effect)

    @public
    def simulate(self, seed: int | None = None, data: Any = None) -> pd.Series:
        """One draw for each row, with new effects for each group."""
        rows, rng = (
            draws.drawable(self, self.model, data, partial(_keys, self.model), self._grouping),
            predictions.generator(seed),
        )
        return rows.series(lambda: self.model.simulate(rows.index, rows.columns, rng, rows.size))

    def _plotted_effects(self, effect: str | None) -> tuple[pd.DataFrame, str]:
        name = self.model.effects_named(effect)[0].removeprefix("sd.")
        return self.group_effects(name), name

    @public
    def with_vcov(
        self,
        vcov: str | None = None,
        cluster: str | Sequence[str] | bool | None = None,
        reps: int | None = None,
        seed: int | None = None,
    ) -> Self:
        """The same estimates with other standard errors. Without other clusters, the units are the top groups."""
        if not self.model.nested and (cluster or vcov not in (None, "oim")):
            raise InapplicableError("Crossed effects leave no independent groups, so the errors can only be 'oim'.")
        changed = standard_errors.respecified(self.specification, self.errors, vcov, cluster, reps, seed)
        check_frequencies(self.model, changed.options, grouping.name_of(self.model.factors[0]))
        return Fit.with_vcov(self, vcov, cluster, reps, seed)

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the form of the index and the spread of the rows' errors together at level `alpha`."""
        inquiry = Inquiry(self, alpha)
        inquiry.test({"Heteroskedasticity": self.heteroskedasticity_test, "RESET": self.reset_test})
        inquiry.require_a_test(
            f"None of the specification tests applies to this fit of {self.title}. Fit larger models and use "
            "cf.lr_test."
        )
        if not inquiry.rejected:
            return inquiry.stands()
        reason = (
            "Each test also reacts to a random slope or a term that is missing. Add those that you suspect, or scale= "
            "for a spread that varies, and compare the fits by their bic."
        )
        return inquiry.conclude("misspecified", [reason])

    def table_facts(self) -> Facts:
        counts = {factor: shape[0] for factor, shape in self.record.statistics["groups"].items()}
        return super().table_facts().with_statistics(groups=lambda: counts)

    def summary_notes(self) -> list[str]:
        params = self.params
        notes = []
        if zeros := [effect.name for effect in self.model.effects if params[effect.name] == 0]:
            notes.append(f"At the boundary of 0: {listing(zeros)}. The fit is that without any effect so listed.")
        if edges := [name for name in self._edge_correlations() if params[name]]:
            notes.append(
                f"At the boundary of ±1: {listing(edges)}. Such effects are multiples of each other, and their "
                "correlation has no standard error."
            )
        for component in self.model.components:
            root = component.root(dict(zip(self.parameters.names, params, strict=True)))
            if not (edges or zeros) and np.linalg.matrix_rank(root / np.linalg.norm(root, axis=1)[:, None], 1e-6) < len(
                root
            ):
                notes.append(f"At a boundary: one effect of {component.factor} is a combination of the others.")
        if within := self.specification.options.get("within_weights"):
            names = standard_errors.column_names("within_weights", within, len(self.model.factors))
            notes.append(f"Weights within groups, scaled to a mean of 1 in each: {listing(names)}.")
        return [*notes, "Predictions and effects average over the random effects; groups=True is for each group."]
