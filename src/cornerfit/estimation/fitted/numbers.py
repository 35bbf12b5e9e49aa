"""The numbers that a fit holds: parameters, their covariance and the likelihood."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from cornerfit.arguments import checked
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.tables.changes import one_call
from cornerfit.engine.basis import Separation
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, choose, listing, warn
from cornerfit.estimation.fitted.inference_table import inference_table
from cornerfit.estimation.fitted.record import Record
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.models.parameters import Parameters
from cornerfit.estimation.options import constraints, small_sample, standard_errors
from cornerfit.estimation.options.specification import Specification
from cornerfit.inference.covariance import Covariance, CovarianceOptions, Uncertainty
from cornerfit.inference.hypotheses import TestResult, critical, two_sided
from cornerfit.numerics import Array, Integers
from cornerfit.writing.console import printable

P = ParamSpec("P")
R = TypeVar("R")
E = TypeVar("E", bound="FittedNumbers")


def public(method: Callable[Concatenate[E, P], R]) -> Callable[Concatenate[E, P], R]:
    """Run a method with the threads and the progress bar that its fit was given, and one check of its data."""

    method = checked(method)

    @functools.wraps(method)
    def wrapper(self: E, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._working(), one_call():
            return method(self, *args, **kwargs)

    return wrapper


@functools.lru_cache(32)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    """Making it takes a twentieth of a small fit. Users get views, since an index can be renamed in place."""
    return pd.Index(list(names))


@dataclass(frozen=True, eq=False, repr=False)
class FittedNumbers:
    specification: Specification
    model: Model
    recipe: Recipe
    parameters: Parameters
    errors: CovarianceOptions
    covariance: Covariance
    record: Record
    separations: Mapping[str, Separation] = field(default_factory=dict)

    def _working(self) -> AbstractContextManager[None]:
        options = self.specification.options
        return workers.working(options.get("threads"), options.get("progress"))

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, _index_of(tuple(self.parameters.names)).view(), name=name)

    def uncertainty(self, gradients: Array) -> Uncertainty:
        """The errors and degrees of freedom of functions, from their gradients by `parameters.values`."""
        return self.covariance.uncertainty(gradients)

    def joint_test(
        self, name: str, null: str, values: Array, gradients: Array, beyond: Covariance | None = None
    ) -> TestResult:
        """The Wald test that functions with these values, and gradients by `parameters.values`, are all zero.

        `beyond` is any covariance of theirs that the fit's root does not carry.
        """
        test = self.covariance.test(name, null, values, gradients, beyond)
        if test.df == len(values):
            return test
        involved = gradients[:, self.parameters.listed].any(axis=0) & np.isnan(self._free.se)
        lone = [self.parameters.names[at] for at in np.flatnonzero(involved)]
        return replace(test, note=f"{test.note} That concerns {listing(lone, 4)}.") if lone else test

    def test_of_zeros(self, name: str, null: str, positions: Integers) -> TestResult:
        """The Wald test that the `parameters.values` at these positions are zero."""
        return self.joint_test(name, null, self.parameters.values[positions], self._picking(positions))

    def _picking(self, positions: Integers) -> Array:
        gradients = np.zeros((len(positions), self.parameters.layout.size))
        gradients[np.arange(len(positions)), positions] = 1.0
        return gradients

    @functools.cached_property
    def _free(self) -> Uncertainty:
        """Of the listed parameters, on the scale on which they are held."""
        return self.uncertainty(self._picking(self.parameters.listed))

    def covariance_without_rows(self) -> Covariance:
        """The covariance as it is saved."""
        listed = self._picking(self.parameters.listed)
        return replace(self.covariance, leverage=tuple(own.without_rows(listed) for own in self.covariance.leverage))

    def _free_errors(self) -> Array:
        return self._free.se.copy()

    @property
    def params(self) -> pd.Series:
        """Every parameter, on its natural scale."""
        return self._series(self.parameters.natural(self.parameters.free), "estimate")

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._series(self._free_errors() * self.parameters.slopes, "se")

    @property
    def tvalues(self) -> pd.Series:
        """`params / bse`; NaN for a parameter that constraints fix."""
        errors = self.bse
        return (self.params / (errors.where(errors > 0) if constraints.given(self.specification) else errors)).rename(
            "z"
        )

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values: from t with each parameter's degrees of freedom, or from the normal."""
        return self._series(two_sided(self.tvalues.to_numpy() / self.covariance.widening, self._free.df), "pvalue")

    @property
    def degrees_of_freedom(self) -> pd.Series:
        """Those of each parameter's t; infinite where inference is normal."""
        return self._series(np.where(np.isnan(self._free.se), np.nan, self._free.df), "df")

    @property
    def df_resid(self) -> float | None:
        """The most degrees of freedom that a t or an F of this fit can have; None where inference is normal."""
        return self.covariance.df

    @checked
    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`."""
        slopes = np.where(np.isnan(self._free.se), np.nan, self.parameters.slopes)
        root = self.covariance.root[self.parameters.listed] * slopes[:, None]
        return pd.DataFrame((root * self.covariance.signs) @ root.T, self.parameters.names, self.parameters.names)

    def percentile_draws(self, method: str) -> Array | None:
        """The bootstrap's draws if `method` asks for percentile intervals."""
        if choose("method", method, ("normal", "percentile")) == "normal":
            return None
        if self.covariance.draws is None:
            raise CornerfitError("Percentile intervals need a bootstrap. Call with_vcov('bootstrap') first.")
        return self.covariance.draws

    @checked
    def conf_int(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """Confidence intervals. Those of scales and correlations are formed on the log and arctanh scales.

        After a bootstrap, `method="percentile"` takes the quantiles of the draws.
        """
        parameters, draws = self.parameters, self.percentile_draws(method)
        powers = np.array([group.power_of_scale if group.link == "log" else 0.0 for group in parameters.groups])
        df = np.where(
            powers, small_sample.of_scale(self._free.df, self.errors, self.covariance, self.nobs), self._free.df
        )
        half = critical(alpha, df) * self.covariance.widening * self._free_errors()
        shift = np.where(half > 0, powers * np.log(self.covariance.shortfall), 0.0)
        ends = parameters.free + np.array([np.minimum(shift - half, 0.0), np.maximum(shift + half, 0.0)])
        if draws is not None:
            ends = np.quantile(draws[:, parameters.listed], [alpha / 2, 1 - alpha / 2], axis=0)
        return pd.DataFrame(parameters.in_range(parameters.natural(ends)).T, parameters.names, ["lower", "upper"])

    @checked
    def tidy(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """One row for each parameter: `estimate`, `se`, `z`, `pvalue`, `lower`, `upper`."""
        index = pd.Index(self.parameters.names, name="parameter")
        table = inference_table(
            index, self.params.to_numpy(), self.bse.to_numpy(), alpha, self._free.df, self.covariance.widening
        )
        table[["lower", "upper"]] = self.conf_int(alpha, method).to_numpy()
        return constraints.untested(self.specification, table)

    @property
    def vcov_description(self) -> str:
        """The kind of standard errors, in words."""
        return standard_errors.describe(self.errors, self.covariance, self.model)

    @property
    def inference_description(self) -> str:
        """The same, with what they allow for and the law of the tests."""
        return self.vcov_description + small_sample.describe(self.errors, self.covariance)

    @property
    def robust_by_default(self) -> bool:
        """Whether nobody asked for these robust errors, so that tests which trust the likelihood still apply."""
        return standard_errors.robust_by_default(self.model, self.specification.options)

    def error_notes(self, names: Sequence[Any] | None = None, errors: Array | None = None) -> list[str]:
        """Why the parameters, or these answers, lack the `errors` that are NaN."""
        if errors is None or names is None:
            if not any(leverage.has_lone_units for leverage in self.covariance.leverage):
                return []
            names, errors = self.parameters.names, self._free.se
        labels = [", ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in names]
        lone = [label for label, error in zip(labels, errors, strict=True) if np.isnan(error)]
        return [small_sample.without_errors(self.errors, lone)] if lone else []

    def warn_of_lone_units(self) -> None:
        for note in self.error_notes():
            warn(note)

    @property
    def converged(self) -> bool:
        """Always True: a fit that does not converge raises."""
        return True

    @property
    def nobs(self) -> int:
        """Rows in the estimation, each counted as often as its frequency weight says."""
        return self.record.nobs

    @property
    def censoring(self) -> dict[str, int]:
        """Observations by kind."""
        return dict(self.record.censoring)

    @property
    def llf(self) -> float:
        """The log-likelihood of y itself, with every constant; NaN for an estimator that has none."""
        return np.nan if self.record.llf is None else float(self.record.llf)

    def _criterion(self, penalty: float) -> float:
        return (
            np.nan
            if self.specification.options.get("weights") or self.model.quasi
            else penalty * self.record.free_parameters - 2 * self.llf
        )

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN under sampling weights, where `llf` is not a likelihood."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """Schwarz's criterion; NaN under sampling weights."""
        return self._criterion(float(np.log(self.nobs)))

    @property
    def title(self) -> str:
        return f"Heteroskedastic {self.model.title}" if "scale" in self.recipe.designs else self.model.title

    def __repr__(self) -> str:
        return printable(f"<{self.title}: {self.specification.formula}; {self.nobs:,} observations>")

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # an estimate's scores are closures, which pickle itself cannot take

        return _unpickled, (type(self), cloudpickle.dumps(self.__dict__))


def _unpickled(kind: type[FittedNumbers], state: bytes) -> FittedNumbers:
    import pickle

    fit = object.__new__(kind)
    fit.__dict__.update(pickle.loads(state))
    return fit
