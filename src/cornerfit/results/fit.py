"""The fitted result: the calls that users make after an estimator."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, Unpack, cast

import numpy as np
import pandas as pd

from cornerfit.answers import estimable, exponentiated, maxima, measures, plausibility, predictions
from cornerfit.answers.answer import Answer
from cornerfit.answers.effects import effects
from cornerfit.answers.effects.effects import Averaged, question
from cornerfit.answers.fingerprints import fingerprints
from cornerfit.answers.tests import testing
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.arguments import checked
from cornerfit.display import report
from cornerfit.display.figures import of_fit
from cornerfit.display.reportable import Reportable
from cornerfit.display.summary import Summary, summarise
from cornerfit.display.tables.facts import Facts, facts_of
from cornerfit.errors import CornerfitError, InapplicableError, quietly
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.levels import resampling
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options import standard_errors
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.inference.hypotheses import TestResult
from cornerfit.storage import saving
from cornerfit.writing.output import Location, writable

Variables = str | Sequence[str] | Mapping[str, Any] | None
At = str | Mapping[str, Any]
# What the package itself asks of a fit, beside the fields of its state.
_INTERNAL = {
    "about",
    *("catalogue", "coefficients_for", "default_target", "joint_test", "left_out_columns", "percentile_draws", "refit"),
    *("refit_table", "remember_all", "remembered", "resolve", "rows_needed", "summary_notes", "test_of_zeros"),
    *(
        "table_facts",
        "error_notes",
        "inference_description",
        "robust_by_default",
        "uncertainty",
        "warn_of_lone_units",
        "with_constructed",
        "with_intervals",
        "covariance_without_rows",
    ),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Reportable):
    """A fitted model. It does not change; `with_vcov` returns another."""

    def __post_init__(self) -> None:
        # statsmodels' summary_col looks for these two names on the model.
        model = copy.copy(self.model)
        model.__dict__.update(endog_names=targets.outcome_name(self.recipe), exog_names=self.parameters.names)
        object.__setattr__(self, "model", model)

    def __dir__(self) -> list[str]:
        """The calls that users make, so that completion offers no others."""
        hidden = _INTERNAL | self.__dataclass_fields__.keys()
        return [name for name in super().__dir__() if name not in hidden]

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

    @property
    @public
    def prsquared(self) -> float:
        """McFadden's R², 1 − llf/llf₀, where llf₀ has an intercept alone in each equation. NaN without such a model.

        Where y is partly continuous, as in a Tobit, it depends on the units of y.
        """
        return measures.mcfadden(self)

    @public
    def predict(
        self,
        data: Any = None,
        target: str | None = None,
        interval: float | None = None,
        *,
        prediction_interval: float | None = None,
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
        prediction_interval
            A level such as 0.9 gives a DataFrame with `estimate`, `lower` and `upper`: the range in which y itself will
            lie, from the quantiles of the fitted law. It takes the parameters as known.
        quantile
            A quantile of y. With the target "latent", of the fit or of this call, it is one of the latent outcome.
        levels
            For an outcome typed as `log(y)`, answer in the units of y.
        check
            False gives a mean that passes through an exponential even if the sample's mean contradicts it.
        """
        if isinstance(data, str) and data in targets.TARGETS:
            raise CornerfitError(f"The first argument of predict is the data. Write predict(target={data!r}).")
        resolved = self.resolve(target, quantile, levels)
        return self._predict(partial(self._predicted, data), resolved, interval, prediction_interval, check)

    def _predicted(self, data: Any, target: Target, interval: float | None) -> Any:
        table, pieces, names = predictions.predictions(self, data, target, interval)
        values = predictions.aligned(table, pieces, names)
        return values if interval is not None else values[names[0]]

    def _predict(
        self,
        predicted: Callable[[Target, float | None], Any],
        target: Target,
        interval: float | None,
        prediction_interval: float | None,
        check: bool,
    ) -> Any:
        """`predicted` gives one target, with a confidence interval at a level."""
        if check:
            plausibility.require_plausible(self, target)
        if prediction_interval is not None:
            if interval is not None:
                raise CornerfitError(
                    "interval= and prediction_interval= each give `lower` and `upper`. Pass one at a time."
                )
            return predictions.prediction_range(self, lambda one: predicted(one, None), target, prediction_interval)
        return predicted(target, interval)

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
            "slope", "elasticity", "semielasticity", or "relative": for a discrete or finite change, the ratio of the
            two average predictions less 1.
        by
            One or more columns whose groups are averaged apart.
        subset
            A condition such as "d == 1", which picks among the fit's rows or those of `data`.
        contrast
            With `by` or a list in `at`, True gives differences from the first group, and "ratio" ratios to it.
        population
            Add the sampling variation of the rows to the errors.
        groups
            With random effects, True answers for the fit's own groups, given their rows.
        linked
            False stops stored functions, such as `expersq`, and the dummies of one category from moving together.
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
        specification = standard_errors.respecified(self.specification, self.errors, vcov, cluster, reps, seed)
        estimation = self.rows_needed()
        keys = estimation.sample.request.keys
        errors = standard_errors.choose_errors(self.model, specification.resolved, keys.get("entity"))
        errors = resampling.by_level(errors, specification, estimation.sample)
        sample = estimation.sample.with_keys(
            {r: n for r, n in keys.items() if not r.startswith("cluster")} | errors.keys
        )
        data = estimation.dataset(self.model, sample)
        covariance = standard_errors.estimate_covariance(
            errors, self.model, sample, data, estimation.estimate, self.parameters
        )
        estimation = replace(estimation, sample=sample)
        other = replace(self, specification=specification, errors=errors, covariance=covariance, estimation=estimation)
        other.warn_of_lone_units()
        return other

    maxima = public(maxima.maxima)
    wald_test = public(testing.wald_test)
    combine = public(testing.combine)
    exponentiated = public(exponentiated.exponentiated)
    score_test = public(testing.score_test)
    heteroskedasticity_test = public(testing.heteroskedasticity_test)
    normality_test = public(testing.normality_test)
    reset_test = public(testing.reset_test)
    plot = public(of_fit.plot)
    report = public(report.report)

    @public
    def save(self, path: Location) -> None:
        """Write the fit to a JSON file that `cf.load` opens. It holds estimates, levels and knots, but no rows."""
        writable(path)
        self.remember_all()
        saving.save(self, path)

    @public
    def with_data(self, data: Any) -> Self:
        """A loaded fit with its own rows attached again, so that tests, plots and `with_vcov` work."""
        with quietly():
            again = self.specification.changed(without=ERROR_OPTIONS if self.errors.kind == "bootstrap" else ()).fit(
                data
            )
        same = again.nobs == self.nobs and again.parameters.names == self.parameters.names
        if not (same and np.allclose(again.params, self.params, rtol=1e-8, atol=1e-4 * self.bse.fillna(0.0))):
            raise CornerfitError(
                "These are not the rows that the fit was made from. To answer about other rows, pass them as data=."
            )
        covariance = self.covariance
        if any(own.outline for own in covariance.leverage):  # the rows give back what saving left out
            covariance = replace(covariance, leverage=again.covariance.leverage)
        return replace(self, estimation=again.estimation, covariance=covariance)

    @checked
    def probit_test(self, reps: int | None = None, seed: int = 0) -> TestResult:
        """Probit against Tobit: whether one index decides both being off the limit and how far (Ruud 1984).

        The result's `table` has the probit's γ beside the Tobit's β/σ.
        """
        raise InapplicableError(
            f"The probit test is for a Tobit, not for {self.title}. Use cf.lr_test or cf.vuong_test."
        )

    @checked
    def hausman_test(self, against: str | None = None) -> TestResult:
        """Test whether the Tobit's slopes agree with those of `"scls"` or `"clad"`, as they should if its law is right.

        By default SCLS, or CLAD where there are two limits. The result's `table` has both sets of slopes. The test
        allows for the fit's clusters, strata and weights.
        """
        raise InapplicableError(
            f"The Hausman test is for a cf.tobit fit, not for {self.title}. Call it on the Tobit, which then fits "
            "cf.scls or cf.clad itself."
        )

    @checked
    def exogeneity_test(self) -> TestResult:
        """After `ivtobit`: whether the instrumented regressors could be taken as exogenous."""
        raise InapplicableError(
            f"{self.title} has no instruments to test with. Use cf.ivtobit('y ~ x + [y2 ~ z]', data)."
        )

    @checked
    def overidentification_test(self) -> TestResult:
        """After `ivtobit`: whether the instruments agree with each other."""
        return self.exogeneity_test()

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the model's assumptions together at level `alpha`, and say which call to try next."""
        raise InapplicableError(
            f"{self.title} maximises no likelihood, so there is nothing to diagnose. Call diagnose() on a fit that "
            "does, such as cf.tobit."
        )

    def as_likelihood(self) -> Fit:
        """The fit that tests of likelihoods use: this one, unless it is a two-step that was chosen by default."""
        return self

    def table_facts(self) -> Facts:
        """What `cf.table` shows beside the estimates."""
        return facts_of(self)

    def remember_all(self) -> None:
        """Work out now whatever a loaded fit will need from the rows."""
        if self.estimation is not None:
            self.summary()
            self.catalogue  # noqa: B018
            self.remembered("null", measures.null_llf)
            self.remembered("collinearity", estimable.collinearity)
            self.remembered("mean of y", measures.mean_of_outcome)
            plausibility.remember(self)
            self.remembered("fingerprints", fingerprints)

    def refit(self, *arguments: Any, **options: Any) -> Fit:
        return cast("Fit", super().refit(*arguments, **options))
