"""What a fit with instruments answers about them: their strength, their agreement, and exogeneity."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cornerfit.answers.answer import Answer
from cornerfit.answers.tests.testing import Terms
from cornerfit.arguments import checked
from cornerfit.data.formula.design import Part
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import parse_terms, variables_of
from cornerfit.data.sample.sample import Sample
from cornerfit.display.tables.facts import Facts
from cornerfit.engine import layout as groups
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError, InapplicableError, listing, quietly
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options import constraints
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.families.instrumented import anderson_rubin, instruments, unit_variance
from cornerfit.families.instrumented.anderson_rubin import ConfidenceSet
from cornerfit.families.instrumented.instruments import Plain
from cornerfit.families.instrumented.models.base import GIVEN_FIRST_STAGE, Instrumented
from cornerfit.families.instrumented.uncertainty import Rows
from cornerfit.inference.covariance import MODEL_BASED, CovarianceOptions
from cornerfit.inference.hypotheses import TestResult, hotelling_law
from cornerfit.numerics import Array
from cornerfit.results.fit import Fit
from cornerfit.storage.tags import Finding

WEAK_F = 10.0
_OF_OUTCOME = (
    *("method", "first", "asf", "link", "left", "right", "left_censored", "right_censored"),
    *("offset", "target", "constraints", "start", "means"),
)  # the options that a first stage goes without
_NUMBERS = list[float | None]
_STRENGTH = {"F": _NUMBERS, "conditional": _NUMBERS, "partial": _NUMBERS, "df": tuple[float, float]}
_WISHART = {"wishart": float | None}
_REDUCED_FORM = _WISHART | {
    "direct": _NUMBERS,
    "first": list[_NUMBERS],
    "slope": float | None,
    "covariance": list[_NUMBERS],
}
INSTRUMENT_FINDINGS = {
    "first_stage_strength": Finding("strength", _STRENGTH, follows_errors=True),
    "exogeneity_wald": Finding("exogeneity", {"statistic": float, "theta": _NUMBERS} | _WISHART, follows_errors=True),
    "reduced_form": Finding("reduced form", _REDUCED_FORM, follows_errors=True),
    "scaled_form": Finding("scaled form", _REDUCED_FORM | {"variance": float}, follows_errors=True),
    "overidentification_score": Finding("spare", {"statistic": float, "df": int}, follows_errors=True),
}


def strength(model: Instrumented, sample: Sample, data: Dataset, errors: CovarianceOptions) -> Plain:
    """The linear model behind a probit's or a Tobit's F is heteroskedastic, so that F is always robust."""
    errors = replace(errors, kind="robust") if model.latent_stages else errors
    return instruments.strength(Rows.of(model, sample, data, errors))


class InstrumentTests(Fit):
    """All that concerns the instruments follows the fit's weights, clusters and strata, also after `with_vcov`."""

    model: Instrumented

    def _from_rows(
        self, name: str, compute: Callable[[Instrumented, Sample, Dataset, CovarianceOptions], Plain]
    ) -> Plain:
        def from_rows(fit: FittedState) -> Plain:
            rows = fit.rows_needed()
            return compute(self.model, rows.sample, rows.dataset(self.model).kept(), fit.errors)

        return self.remembered((name, self.errors), from_rows)

    def _found(self, name: str, compute: Callable[[Rows], Plain]) -> Plain:
        return self._from_rows(name, lambda *setting: compute(Rows.of(*setting)))

    def _law(self, size: int, wishart: float | None) -> tuple[float, float] | None:
        """The factor on a Wald statistic that gives it an F law, and that law's denominator; None for χ²."""
        if wishart is not None:
            return hotelling_law(size, wishart)
        if self.model.binary_event and not self.record.absorbed:  # it has no scale whose error an F would allow for
            return None
        if self.specification.small_sample and self.covariance.df is not None:
            return self.covariance.widening**-2, self.covariance.df
        return None

    def _test(self, name: str, null: str, chi2: float, df: int, wishart: float | None) -> TestResult:
        if (law := self._law(df, wishart)) is None:
            return TestResult.chi2(self._named(name), null, chi2, df)
        return TestResult.f(self._named(name), null, chi2 * law[0], df, law[1])

    def _as_plain_fit(self) -> Fit:
        return Fit(**{name: getattr(self, name) for name in self.__dataclass_fields__})

    def _strength(self) -> Plain:
        return self._from_rows("strength", strength)

    def _named(self, test: str) -> str:
        robust = "cluster-robust " if self.errors.cluster else "robust "
        return test.format("" if self.errors.kind in MODEL_BASED else robust)

    def _f_kind(self) -> str:
        return self._named("{}")

    def _f_tests(self) -> str:
        return f"{self._f_kind()}F tests"

    @public
    def first_stages(self) -> Answer:
        """The strength of the excluded instruments, for each endogenous regressor.

        With several, `conditional F` is what is left for one once the others are explained, and is the one to read.
        """
        found = self._strength()
        statistics = np.array(found["F"], float)
        table = pd.DataFrame(
            {"F": statistics, "df": found["df"][0], "pvalue": special.fdtrc(*found["df"], statistics)},
            pd.Index(self.model.endogenous, name="variable"),
        )
        if len(table) > 1:
            table["conditional F"] = np.array(found["conditional"], float)
        table["partial R²"] = found["partial"]
        kind = self._f_tests()
        notes = [f"{kind[0].upper()}{kind[1:]} of {listing(dict.fromkeys(self.model.instruments))}."]
        return Answer.of(table, "First stages", [*notes, *filter(None, [self.weakness()])])

    @public
    def first_stage(self, variable: str | None = None) -> Fit:
        """An endogenous regressor's least-squares fit on all instruments, with the same rows, errors and levels."""
        names = self.model.endogenous
        name = names[0] if variable is None and len(names) == 1 else variable
        if name is None or name not in names:
            raise CornerfitError(f"Name an endogenous regressor: {listing(map(repr, names), last='or')}.")
        call = self.specification.changed("ols", self.first_formula(name), _OF_OUTCOME, **self._same_errors())
        with quietly():
            found: Fit = call.fit(self.refit_table())
        return found

    def _same_errors(self) -> dict[str, Any]:
        if self.errors.kind in MODEL_BASED:
            return {"vcov": "oim"}
        return self._clusters() | ({} if self.errors.survey else {"vcov": self.errors.kind})

    def _clusters(self) -> dict[str, Any]:
        """For a refit whose formula names the unit means, and which so goes without the means= that implied these."""
        return {"cluster": list(self.errors.cluster)} if self.errors.cluster else {}

    @checked
    def first_formula(self, name: str) -> str:
        """The formula of one endogenous column's first stage."""
        designs = self.recipe.designs
        own = designs["endogenous"]

        def typed(part: Part) -> str:
            factor = own.factors[part.factor]
            expression = factor.expression
            if factor.levels is None and len(expression.fields) == 1:
                return expression.typed
            if factor.levels and expression.bare and not expression.setting("contrasts"):
                return f"({Expression.column(expression.bare).typed} == {factor.levels[part.column + part.reduced]!r})"
            raise InapplicableError(
                f"{name} is one column of a term. Store it in the data, and regress that by cf.ols."
            )

        outcome = " * ".join(map(typed, own.products[own.names.index(name)]))
        intercept = "" if () in designs["first"].terms else "0 + "
        return f"{outcome if outcome in own.typed_terms else f'I(1 * {outcome})'} ~ {intercept}{designs['first'].text}"

    def table_facts(self) -> Facts:
        def strength() -> dict[str, float]:
            """With several regressors, each one's F given the others."""
            return dict(zip(self.model.endogenous, np.array(self._strength()["conditional"], float), strict=True))

        return super().table_facts().with_statistics(first_stage_f=strength)

    @public
    def weakness(self) -> str | None:
        """The warning about weak instruments, if they are weak or their strength cannot be told."""
        statistics = dict(zip(self.model.endogenous, self._strength()["conditional"], strict=True))
        if None in statistics.values():
            return (
                "There are too few clusters to tell whether this many instruments are weak, or they vary in a single "
                "cluster or row. Use fewer or other instruments."
            )
        weak = [f"{value:.2f} for {name}" for name, value in statistics.items() if value < WEAK_F]
        if not weak:
            return None
        remedy = "Rely on anderson_rubin()." if self._without_set() is None else "Look for stronger instruments."
        short = (
            "" if self.specification.small_sample and self._without_set() is None else ", and their intervals too short"
        )
        conditional = "conditional " if len(statistics) > 1 else ""
        return (
            f"Weak instruments: the {conditional}first-stage F is {listing(weak)}, below "
            f"{WEAK_F:g}. Estimates may be biased{short}. {remedy}"
        )

    @public
    def exogeneity_test(self) -> TestResult:
        """Whether the instrumented regressors could be taken as exogenous.

        It tests the first stages' residuals as added regressors (Hausman 1978; Smith and Blundell 1986), whatever the
        method. After a probit or Tobit first stage it tests rho = 0.
        """
        return self._exogeneity(f"{listing(self.model.endogenous)} can be taken as exogenous")

    def _exogeneity(self, null: str) -> TestResult:
        found = self._found("exogeneity", instruments.exogeneity)
        return self._test("Exogeneity ({}Wald)", null, found["statistic"], len(self.model.endogenous), found["wishart"])

    @public
    def overidentification_test(self) -> TestResult:
        """Whether the instruments agree with each other. It needs more of them than endogenous regressors."""
        if self._strength()["df"][0] == len(self.model.endogenous):
            raise InapplicableError(
                "The model is just identified, so no instrument is left over to test the others with. Add one that "
                "varies in more than a single cluster or row."
            )
        return self._agreement("the instruments affect the outcome only through the endogenous regressors")

    def _agreement(self, null: str) -> TestResult:
        theta = np.array(self._found("exogeneity", instruments.exogeneity)["theta"])
        reduced = self._found("reduced form", instruments.reduced_form)
        statistic = instruments.overidentification(reduced, theta)
        spare = len(reduced["direct"]) - len(theta)
        return self._test("Overidentification ({}minimum chi-square)", null, statistic, spare, reduced["wishart"])

    def _without_set(self) -> str | None:
        if len(self.model.endogenous) > 1:
            return "a single endogenous regressor"
        return "the endogenous regressor to enter through one term alone" if self.model.slope is None else None

    def _reduced_form(self) -> Plain:
        if reason := self._without_set():
            raise InapplicableError(f"The Anderson–Rubin set needs {reason}. Judge the instruments by first_stages().")
        return self._linear_form()

    def _linear_form(self) -> Plain:
        """Its covariance takes the factor that gives the test its F law."""
        if self.model.binary_event:
            found = self._found("scaled form", instruments.scaled_form)
        else:
            found = self._found("reduced form", instruments.reduced_form)
        law = self._law(len(found["direct"]), found["wishart"])
        return found if law is None else found | {"covariance": np.divide(found["covariance"], law[0])}

    @public
    def anderson_rubin(self, alpha: float = 0.05) -> ConfidenceSet:
        """A confidence set for the endogenous regressor's coefficient that stays valid with weak instruments."""
        invert = unit_variance.confidence_set if self.model.binary_event else anderson_rubin.confidence_set
        return invert(self._reduced_form(), self.model.endogenous[0], alpha, self._denominator())

    @public
    def anderson_rubin_test(self, value: float = 0.0) -> TestResult:
        """The test behind `anderson_rubin`, that the endogenous regressor's coefficient is `value`."""
        if not isinstance(value, numbers.Real) or not np.isfinite(value):
            raise CornerfitError(f"value={value!r} must be a finite number.")
        reduced, null = self._reduced_form(), f"{self.model.endogenous[0]} = {value:g}"
        statistic = (unit_variance.statistic if self.model.binary_event else anderson_rubin.statistic)(
            reduced, float(value)
        )
        name, size, df = self._named("Anderson–Rubin {}test"), len(reduced["direct"]), self._denominator()
        return (
            TestResult.chi2(name, null, statistic, size)
            if df is None
            else TestResult.f(name, null, statistic, size, df)
        )

    def _slope(self) -> int:
        """The lone endogenous regressor's place among `parameters.values`."""
        assert self.model.slope is not None
        return self.parameters.layout["location"].start + self.model.slope

    def _denominator(self) -> float | None:
        """The denominator of the test's F. Without one, it is χ²."""
        reduced = self._reduced_form()
        law = self._law(len(reduced["direct"]), reduced["wishart"])
        return None if law is None else law[1]

    @property
    def plain_estimator(self) -> str:
        """The estimator of the same model without instruments."""
        return self.specification.estimator.removeprefix("iv")

    def _plain(self, estimator: str, formula: str, without: Sequence[str] = (), **options: Any) -> Fit:
        robust = {} if self.errors.kind in MODEL_BASED else {"vcov": "robust"} | self._clusters()
        own = () if estimator == self.specification.estimator else ("method",)
        return self.refit(
            estimator, formula, (*own, "first", "asf", "means", *ERROR_OPTIONS, *without), **robust | options
        )

    @checked
    def plain_tobit(self, formula: str, without: Sequence[str] = (), **options: Any) -> Fit:
        """A Tobit on the same rows, with the fit's weights and clusters, and its options but those in `without`."""
        return self._plain("tobit", formula, ("link", *without), **options)

    @checked
    def conditional_fit(self) -> Fit:
        """Where the outcome's errors are tested. Given a linear first stage, y follows the plain model on the
        regressors and the instruments, whose tests need no allowance for a first step."""
        constraints.refuse(self.specification, "A test of the outcome's errors given the first stage")
        outcome, designs = self.recipe.responses["y"].typed, self.recipe.designs
        intercept = "" if () in designs["location"].terms else "0 + "
        return self._plain(
            self.plain_estimator, f"{outcome} ~ {intercept}{designs['location'].text} + {designs['first'].text}"
        )

    def heteroskedasticity_test(self, *args: Any, **options: Any) -> TestResult:
        """As after `tobit`, for the outcome's error given the first stage's."""
        return self.conditional_fit().heteroskedasticity_test(*args, **options)

    def normality_test(self, *args: Any, **options: Any) -> TestResult:
        """As after `tobit`, for the outcome's error given the first stage's."""
        return self.conditional_fit().normality_test(*args, **options)

    def reset_test(self, *args: Any, **options: Any) -> TestResult:
        """As after `tobit`, for the outcome's index given the first stage's error."""
        return self.conditional_fit().reset_test(*args, **options)

    @checked
    def score_test(self, terms: Terms, *args: Any, **options: Any) -> TestResult:
        """After maximum likelihood: the LM test for adding terms made of the model's own variables."""
        known = self.recipe.variables()
        if new := [name for name in variables_of(parse_terms(terms, "terms")) if name not in known]:
            raise CornerfitError(
                f"{new[0]} would have to enter the first stage too, which a score test cannot do. Add it to the "
                "formula and use wald_test."
            )
        return Fit.score_test(self._with_normal_errors(), terms, *args, **options)

    def _with_normal_errors(self) -> Fit:
        """A likelihood's fit without the distribution of the residuals, which is no part of that likelihood."""
        if self.record.llf is None or not self.model.averages_residuals:
            return self
        robust = {} if self.errors.kind in MODEL_BASED else {"vcov": "robust"}
        return self.refit(None, None, ERROR_OPTIONS, asf="normal", **robust)

    def coefficients_for(self, target: Target) -> tuple[Layout, Array]:
        layout, values = super().coefficients_for(target)
        if target != GIVEN_FIRST_STAGE:
            return layout, values
        if self.record.absorbed:
            raise InapplicableError(
                "This is conditional on each row's first-stage error, and a fit with absorb= keeps no levels of the "
                "first stage. Use residuals('response'), or put that column in the formula, within C()."
            )
        # Unit coefficients make each endogenous regressor an index of its own.
        size = len(self.model.endogenous)
        observed = [groups.equation(f"endogenous.{k}", size, design="endogenous") for k in range(size)]
        return Layout([*layout, *observed]), np.append(values, np.eye(size))

    @checked
    def strength_note(self) -> str:
        found = self._strength()
        several = len(self.model.endogenous) > 1
        statistics = [
            f"{name} {alone:.2f} (conditional {given:.2f})" if several else f"{name} {alone:.2f}"
            for name, alone, given in zip(self.model.endogenous, found["F"], found["conditional"], strict=True)
            if alone is not None and given is not None
        ]
        return f"Excluded instruments: {listing(dict.fromkeys(self.model.instruments))}." + (
            f" First-stage {self._f_kind()}F: {'; '.join(statistics)}." if statistics else ""
        )
