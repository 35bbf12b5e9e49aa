"""The fitted result: the calls that users make after an estimator."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar, Unpack

import numpy as np
import pandas as pd

from cornerfit.arguments import checked
from cornerfit.data.table import Table
from cornerfit.data.variables import Catalogue, catalogue
from cornerfit.errors import CornerfitError, quietly
from cornerfit.inference.hypotheses import TestResult
from cornerfit.models.base import Target
from cornerfit.results import (
    effects,
    estimable,
    hausman,
    measures,
    nesting,
    plausibility,
    plots,
    predictions,
    report,
    saving,
    standard_errors,
    targets,
    testing,
)
from cornerfit.results.answers import Answer
from cornerfit.results.diagnose import diagnose
from cornerfit.results.diagnosis import PLAIN_ERRORS, Diagnosis
from cornerfit.results.effects import Averaged, question
from cornerfit.results.estimates import Estimates, public
from cornerfit.results.record import Estimation, Specification
from cornerfit.results.rows import Predictor
from cornerfit.results.summary import Summary, summarise

T = TypeVar("T")
Variables = str | Sequence[str] | Mapping[str, Any] | None
RESULTS: dict[str, type[Fit]] = {}
At = str | Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimates):
    """A fitted model. It does not change; `with_vcov` returns another."""

    estimation: Estimation | None  # None once it has been saved and loaded
    run: Callable[[Specification, Any], Fit]  # the estimators, handed in so that tests can refit
    memory: dict[str, Any] = field(default_factory=dict)

    def __init_subclass__(cls) -> None:
        RESULTS[cls.__name__] = cls

    def __post_init__(self) -> None:
        # statsmodels' summary_col looks for these two names on the model.
        model = copy.copy(self.model)
        model.__dict__.update(endog_names=targets.outcome_name(self.recipe), exog_names=self.parameters.names)
        object.__setattr__(self, "model", model)

    @public
    def summary(self, alpha: float = 0.05) -> Summary:
        """The table for a paper. It prints as text and shows as HTML in a notebook."""
        return summarise(self, alpha)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    @public
    def rsquared(self) -> float:
        """The squared correlation of y with its predicted mean."""
        return float(self.remembered("agreement", measures.agreement).get("rsquared", np.nan))

    @public
    def predict(
        self,
        data: Any = None,
        target: str | None = None,
        interval: float | None = None,
        *,
        quantile: float | None = None,
        levels: bool = False,
        check: bool = True,
    ) -> Any:
        """A prediction for each row, on the data's index; NaN for a row that is incomplete or was left out.

        Parameters
        ----------
        data
            New rows, in any form that the estimator takes. By default, the fit's own.
        target
            "mean" E[y|x], "conditional" E[y|x, y between the limits], "probability" of being between them, "left" or
            "right" (the probability of that limit), "latent" x'β, or "median".
        interval
            A level such as 0.95 gives a DataFrame with `estimate`, `se`, `lower` and `upper`: a confidence interval
            that stays inside the target's range.
        quantile
            A quantile of y. With the target "latent", of the fit or of this call, it is one of the latent outcome.
        levels
            For an outcome typed as `log(y)`, answer in the units of y.
        check
            False gives a mean that passes through an exponential even if the sample's mean contradicts it.
        """
        if isinstance(data, str) and data in targets.TARGETS:
            raise CornerfitError(f"The first argument of predict is the data. Write predict(target={data!r}).")
        table, pieces, names = predictions.predictions(
            self, data, self.resolve(target, quantile, levels, check), interval
        )
        values = predictions.aligned(table, pieces, names)
        return values if interval is not None else values[names[0]]

    @public
    def effects(
        self,
        target: str | None = None,
        at: At = "average",
        variables: Variables = None,
        kind: str = "slope",
        by: str | Sequence[str] | None = None,
        **options: Unpack[Averaged],
    ) -> Answer:
        """Partial effects, one for each variable of the data through every term that it enters.

        A variable with two values, or a category, gets the change from its base level. Stata: `margins, dydx(*)
        predict(ystar(0,.))`.

        Parameters
        ----------
        target
            As in `predict`; by default the fit's own.
        at
            "average" over the rows, "mean" of each variable, or a dict of values (or lists of values) to fix.
        variables
            Names, or a dict of finite changes such as `{"kidslt6": (0, 1)}`.
        kind
            "slope", "elasticity" or "semielasticity".
        by
            One or more columns whose groups are averaged apart.
        subset
            A condition such as "d == 1", which picks among the fit's rows or those of `data`.
        contrast
            With `by` or a list in `at`, True gives differences from the first group, and "ratio" ratios to it.
        population
            Add the sampling variation of the rows to the errors.
        linked
            False stops a column such as `expersq` from moving with the columns that it is made of.
        data
            Average over these rows in place of the fit's.
        quantile, levels, check
            As in `predict`.
        alpha, method
            The interval's level, and "percentile" after a bootstrap.
        """
        return effects.effects(self, *question(self, target, at, by, options), variables, kind)

    @public
    def means(
        self,
        target: str | None = None,
        at: At = "average",
        by: str | Sequence[str] | None = None,
        **options: Unpack[Averaged],
    ) -> Answer:
        """Average predictions, with the options of `effects`."""
        return effects.means(self, *question(self, target, at, by, options))

    @public
    def decompose(
        self,
        variables: Variables = None,
        at: At = "average",
        by: str | Sequence[str] | None = None,
        **options: Unpack[Averaged],
    ) -> Answer:
        """Each effect on the mean, split into participation and amount (McDonald and Moffitt 1980)."""
        return effects.decompose(self, *question(self, "mean", at, by, options), variables)

    @public
    def residuals(self, kind: str = "response", data: Any = None, seed: int | None = 0) -> pd.Series:
        """y less its predicted mean ("response"), the error's mean given what was seen ("generalized"), or the
        randomised normal score of y in its fitted distribution ("quantile", which uses `seed`)."""
        return predictions.residuals(self, kind, data, seed)

    @public
    def simulate(self, seed: int | None = None, data: Any = None) -> pd.Series:
        """One draw of the outcome for each row, from the fitted model."""
        return predictions.simulate(self, data, seed)

    @public
    def with_vcov(
        self,
        vcov: str | None = None,
        cluster: str | Sequence[str] | bool | None = None,
        reps: int | None = None,
        seed: int | None = None,
    ) -> Self:
        """The same estimates with other standard errors. Only what is given changes; `cluster=False` drops clusters."""
        specification = self.specification.changed(**standard_errors.changes(self.errors, vcov, cluster, reps, seed))
        estimation = self.rows_needed()
        keys = estimation.sample.request.keys
        errors = standard_errors.choose_errors(self.model, specification.options, keys.get("entity"))
        sample = estimation.sample.with_keys(
            {r: n for r, n in keys.items() if not r.startswith("cluster")} | errors.keys
        )
        data = estimation.dataset(self.model, sample)
        covariance = standard_errors.estimate_covariance(
            errors, self.model, sample, data, estimation.estimate, self.parameters
        )
        estimation = replace(estimation, sample=sample)
        return replace(self, specification=specification, errors=errors, covariance=covariance, estimation=estimation)

    wald_test = public(testing.wald_test)
    combine = public(testing.combine)
    score_test = public(testing.score_test)
    heteroskedasticity_test = public(testing.heteroskedasticity_test)
    normality_test = public(testing.normality_test)
    reset_test = public(testing.reset_test)
    probit_test = public(testing.probit_test)
    hausman_test = public(hausman.hausman_test)
    plot = public(plots.plot)
    report = public(report.report)
    save = public(saving.save)

    @public
    def with_data(self, data: Any) -> Self:
        """A loaded fit with its own rows attached again, so that tests, plots and `with_vcov` work."""
        plain = PLAIN_ERRORS if self.errors.kind == "bootstrap" else {}
        with quietly():
            again = self.run(self.specification.changed(**plain), data)
        same = again.nobs == self.nobs and again.parameters.names == self.parameters.names
        if not (same and np.allclose(again.params, self.params, rtol=1e-8, atol=1e-4 * self.bse.fillna(0.0))):
            raise CornerfitError(
                "These are not the rows that the fit was made from. To answer about other rows, pass them as data=."
            )
        return replace(self, estimation=again.estimation)

    @checked
    def exogeneity_test(self) -> TestResult:
        """After `ivtobit`: whether the instrumented regressors could be taken as exogenous."""
        raise CornerfitError(f"{self.title} has no instruments to test with. Use cf.ivtobit('y ~ x + [y2 ~ z]', data).")

    @checked
    def overidentification_test(self) -> TestResult:
        """After `ivtobit`: whether the instruments agree with each other."""
        return self.exogeneity_test()

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis:
        """Test the model's assumptions together at level `alpha`, and say which call to try next."""
        return diagnose(self, alpha)

    # What the modules behind the calls above use, and a model family may override.

    def rows_needed(self, option: str | None = None) -> Estimation:
        if self.estimation is None:
            remedy = f"Pass {option}, or attach" if option else "Attach"
            raise CornerfitError(f"A loaded fit holds no rows of data. {remedy} its own rows with fit.with_data(data).")
        self.estimation.sample.source.origin.require_unchanged()
        return self.estimation

    def remembered(self, name: str, compute: Callable[[Fit], T]) -> T:
        """Something that depends on the rows but not on the covariance, computed once and saved with the fit."""
        if name not in self.memory:
            self.memory[name] = compute(self)
        value: T = self.memory[name]
        return value

    def remember_all(self) -> None:
        """Work out now whatever a loaded fit will need from the rows."""
        if self.estimation is not None:
            self.summary()
            self.catalogue  # noqa: B018
            self.remembered("collinearity", estimable.collinearity)
            plausibility.remember(self)
            self.remembered("fingerprints", nesting.fingerprints)

    @property
    def catalogue(self) -> Catalogue:
        return self.remembered(
            "catalogue",
            lambda fit: catalogue(fit.rows_needed().sample, list(fit.recipe.designs), fit.record.constructed),
        )

    @cached_property
    def left_out_columns(self) -> dict[str, set[int]]:
        """By design, the columns that have no coefficient."""
        layout, listed = self.parameters.layout, set(self.parameters.listed.tolist())
        lost = {
            group.design: {i for i in range(group.size) if layout[group.name].start + i not in listed}
            for group in layout
            if group.design is not None and not group.hidden
        }
        return {design: columns for design, columns in lost.items() if columns}

    @property
    def default_target(self) -> Target:
        own = targets.own(self.model, self.recipe, self.specification.options)
        return self.resolve(own) if own else self.model.default_target()

    def resolve(
        self, name: str | None, quantile: float | None = None, levels: bool = False, check: bool = False
    ) -> Target:
        """With `check`, a mean that the sample contradicts is refused."""
        own = targets.own(self.model, self.recipe, self.specification.options)
        if name is None and (quantile is None or own == "latent"):
            name = own
        if name not in targets.TARGETS and name in self.recipe.variables():
            raise CornerfitError(f"The first argument is the target. For that variable, write variables=[{name!r}].")
        target = targets.resolve(self.model, self.recipe, name, quantile, levels)
        if check:
            plausibility.require_plausible(self, target)
        return target

    def predictor(self, target: Target) -> Predictor:
        recipe = self.recipe.latent if target.about_latent else self.recipe
        return Predictor(self.model, recipe, self.parameters.layout, self.parameters.values, self.separations, target)

    def prepared(self, table: Table) -> Table:
        """New data with whatever columns the estimator constructs."""
        return table

    def summary_notes(self) -> list[str]:
        """Sentences for the summary that depend on the covariance."""
        return []

    def refit(self, estimator: str | None = None, formula: str | None = None, **options: Any) -> Fit:
        """Another fit to the same rows, without its warnings. An option set to `...` goes back to its default."""
        limits = self.recipe.limits
        settled = {side: limits[side].option if side in limits else None for side in self.record.limit_options}
        with quietly():
            specification = self.specification.changed(estimator, formula, **{"start": ..., **settled, **options})
            return self.run(specification, self.refit_table())

    def refit_table(self) -> Table:
        return self.rows_needed().sample.table


RESULTS["Fit"] = Fit
