"""`cf.pool`, and the fit that it returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer, Reference
from cornerfit.answers.measures import NULL, slopes_tested
from cornerfit.arguments import checked
from cornerfit.display.summary import Summary
from cornerfit.display.tables.facts import Facts, averaged
from cornerfit.errors import Attempts, CornerfitError, InapplicableError, count, warn
from cornerfit.estimation.options import constraints
from cornerfit.inference import imputation
from cornerfit.inference.hypotheses import TestResult
from cornerfit.numerics import Value
from cornerfit.results.collection import FitCollection
from cornerfit.results.fit import Fit
from cornerfit.results.pooling import agreement
from cornerfit.results.pooling.answers import (
    mean_prediction,
    pooled_answer,
    pooled_predictions,
    range_by_row,
)
from cornerfit.results.pooling.summary import pooled_summary
from cornerfit.results.pooling.table import pooled_table
from cornerfit.writing.console import printable

_RANGES = {"log": (0.0, np.inf), "nonnegative": (0.0, np.inf), "atanh": (-1.0, 1.0), "correlation": (-1.0, 1.0)}
_COLUMNS = {"params": "estimate", "bse": "se", "tvalues": "z", "pvalues": "pvalue", "fmi": "fmi"}
_EXAMPLE = "cf.pool([cf.tobit(formula, data) for data in imputations])"


@checked
def pool(fits: Any) -> PooledFit:
    """Pool fits of one model to multiply imputed data, by Rubin's rules.

    Each estimate is the mean over the m imputations, on the scale on which it is reported. Its variance is
    W + (1 + 1/m)·B, from the mean variance W and the variance B between imputations, and its t has the degrees of
    freedom of Barnard and Rubin (1999), or Satterthwaite's for robust errors. Stata: `mi estimate`. R: `mice::pool`.

    Parameters
    ----------
    fits
        The same call's fit to each imputation: a list, or a dict whose keys name the imputations.

    Examples
    --------
    >>> import cornerfit as cf
    >>> mroz = cf.datasets.mroz()
    >>> imputations = [mroz.assign(educ=mroz.educ.where(mroz.index % 9 > 0, guess)) for guess in (11, 12, 13)]
    >>> cf.pool([cf.tobit("hours ~ educ + age", data) for data in imputations]).nobs
    753
    """
    if isinstance(fits, str | pd.DataFrame) or not isinstance(fits, Iterable | Fit):
        raise CornerfitError(f"cf.pool takes a list of fits, not this {type(fits).__name__}. Write {_EXAMPLE}.")
    if not isinstance(fits, Mapping):
        fits = dict(enumerate([fits] if isinstance(fits, Fit) else fits, 1))
    pooled = PooledFit({key.item() if isinstance(key, np.generic) else key: fit for key, fit in fits.items()})
    for note in agreement.remarks(pooled.fits):
        warn(note)
    return pooled


def _require_fits(fits: Mapping[Any, Any]) -> None:
    for fit in fits.values():
        if isinstance(fit, FitCollection):
            raise CornerfitError(
                f"cf.pool takes single fits, and these results have one for each {fit.key}. Pool one {fit.key} at a "
                f"time, as in cf.pool([result.fits[{next(iter(fit.fits))!r}] for result in results])."
            )
        if not isinstance(fit, Fit):
            raise CornerfitError(f"cf.pool takes cornerfit's fits, not a {type(fit).__name__}. Write {_EXAMPLE}.")
    if len(fits) < 2:
        raise CornerfitError(
            f"Pooling needs at least two imputations, to see how far they differ, and got {count(len(fits), 'fit')}. "
            f"Write {_EXAMPLE}."
        )
    if 1 < len(set(map(id, fits.values()))) < len(fits):
        raise CornerfitError("One fit is listed twice, which would understate the errors. List each imputation once.")


def _reference(fit: Fit, alpha: float, df: Value) -> Reference:
    return Reference(alpha, df, sandwich=bool(fit.covariance.leverage))


def _refuse_percentiles(method: Any) -> None:
    if method == "percentile":
        raise InapplicableError("Rubin's rules pool standard errors, and not percentiles. Leave method= out.")


@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(FitCollection[Fit]):
    """What `cf.pool` returns. `fits[1]` is the fit to the first imputation."""

    key: ClassVar[str] = "imputation"
    llf: ClassVar[float] = np.nan  # pooled estimates maximise no likelihood
    aic: ClassVar[float] = np.nan
    bic: ClassVar[float] = np.nan

    def __post_init__(self) -> None:
        _require_fits(self.fits)
        agreement.require_alike(self.fits)

    @property
    def title(self) -> str:
        return f"{self.first.title}, {len(self.fits)} imputations"

    @property
    def vcov_description(self) -> str:
        """The kind of standard errors, in words."""
        return f"{self.first.vcov_description}, pooled over {len(self.fits)} imputations"

    @property
    def censoring(self) -> dict[str, float]:
        """Observations by kind, averaged over the imputations."""
        counts = pd.DataFrame([fit.censoring for fit in self.fits.values()]).fillna(0)
        return {str(kind): float(rows) for kind, rows in counts.mean().items()}

    @property
    def rsquared(self) -> float:
        """The mean of the fits' `rsquared`."""
        return float(np.mean([fit.rsquared for fit in self.fits.values()]))

    @property
    def fmi(self) -> pd.Series:
        """Each parameter's fraction of missing information."""
        return self._column("fmi")

    def table_facts(self) -> Facts:
        """Its statistics are means over the imputations."""
        facts = averaged([fit.table_facts() for fit in self.fits.values()], without=("llf", "aic", "bic"))
        return replace(facts, title=self.title, errors=self.vcov_description)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.tidy()

    def _column(self, name: str) -> pd.Series:
        return self._table[_COLUMNS[name]].rename_axis(None).copy()

    @checked
    def tidy(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """The columns of a fit's `tidy`, with `df` and `fmi`. Intervals of scales and correlations stay in range."""
        _refuse_percentiles(method)
        fits, groups = self.fits.values(), self.first.parameters.groups
        low, high = np.transpose([_RANGES.get(group.link, (-np.inf, np.inf)) for group in groups])
        references = [
            _reference(fit, alpha, fit.uncertainty(fit.parameters.jacobian()).df)._replace(bounds=(low, high))
            for fit in fits
        ]
        may_be_zero = np.array([group.link == "nonnegative" for group in groups])
        table = pooled_table([fit.tidy(alpha, method) for fit in fits], references, may_be_zero)
        table[["lower", "upper"]] = self.first.parameters.in_range(table[["lower", "upper"]].to_numpy().T).T
        return table

    @checked
    def cov_params(self) -> pd.DataFrame:
        """The total covariance of `params`. For a joint test use `wald_test`, which allows for the noise in it."""
        fits, names = self.fits.values(), self.first.parameters.names
        estimates, covariances = np.array([fit.params for fit in fits]), np.array([fit.cov_params() for fit in fits])
        return pd.DataFrame(imputation.total_covariance(estimates, covariances), names, names)

    def _answer(self, call: str, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Answer:
        _refuse_percentiles(options.get("method"))
        answers = self._each(lambda fit: getattr(fit, call)(*arguments, **options))
        if "variable" in (index := next(iter(answers.values())).index).names:
            changes = options.get("variables")
            stated = [name for name, ends in changes.items() if ends] if isinstance(changes, Mapping) else []
            asked = set(index.get_level_values("variable"))
            agreement.require_same_changes(self.fits, asked, stated, options.get("linked", True))
        origin = next(iter(answers.values())).origin
        return pooled_answer(answers, origin and replace(origin, fit=self))

    def wald_test(self, *arguments: Any, **options: Any) -> TestResult:
        """The joint test D1, with small-sample degrees of freedom. It takes the restrictions of `fit.wald_test`."""
        if options.get("reps") is not None:
            raise InapplicableError("A bootstrap's p-values cannot be pooled over imputations. Leave reps= out.")
        return imputation.pooled_test(list(self._each(lambda fit: fit.wald_test(*arguments, **options)).values()))

    def predict(
        self, data: Any = None, target: str | None = None, interval: float | None = None, **options: Any
    ) -> Any:
        """Each row's mean prediction over the imputations, with the arguments of `fit.predict`.

        Without `data`, each fit predicts from its own completed rows, which are matched by their index.
        """
        values = self._each(lambda fit: fit.predict(data, target, interval, **options))
        if interval is None:
            if not all(isinstance(found, pd.Series) for found in values.values()):
                raise InapplicableError("Only predictions and their confidence intervals can be pooled. Ask .fits.")
            return mean_prediction(values)
        asked = self.first.resolve(target, options.get("quantile"), options.get("levels", False))
        for key, ranges in self._each(lambda fit: range_by_row(fit, data, asked)).items():
            values[key][["low", "high"]] = ranges.to_numpy()
        references = [_reference(fit, 1 - interval, fit.df_resid or np.inf) for fit in self.fits.values()]
        return pooled_predictions(values, references)

    @checked
    def with_data(self, data: Any) -> Self:
        """A loaded fit with its rows attached again, from a list of the imputations in their order."""
        if isinstance(data, str) or not isinstance(data, Sequence) or len(data) != len(self.fits):
            raise CornerfitError(f"A pooled fit has rows for each imputation. Pass a list of all {len(self.fits)}.")
        tables = iter(data)
        return replace(self, fits=self._each(lambda fit: fit.with_data(next(tables))))

    def _test_of_slopes(self) -> TestResult | None:
        is_slope = np.logical_and.reduce([slopes_tested(fit) for fit in self.fits.values()])
        if not is_slope.any() or constraints.given(self.first.specification):
            return None
        tests = self._each(lambda fit: fit.test_of_zeros("Wald test", NULL, fit.parameters.listed[is_slope]))
        return imputation.pooled_test(list(tests.values()))

    @checked
    def summary(self, alpha: float = 0.05) -> Summary:
        """The table for a paper, with each parameter's degrees of freedom and fraction of missing information."""
        attempts = Attempts()
        slopes = attempts.make("The joint test of the slopes", self._test_of_slopes)
        notes = [*agreement.remarks(self.fits), *attempts.notes]
        return pooled_summary(self._each(lambda fit: fit.summary(alpha)), self.title, self.tidy(alpha), slopes, notes)

    def __repr__(self) -> str:
        return printable(f"<{self.title}: {self.first.specification.formula}; {self.nobs:,} observations>")

    def _repr_html_(self) -> str:
        return self.summary().as_html()
