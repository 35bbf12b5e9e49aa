"""scikit-learn regressors that predict the observed mean, for pipelines and grid searches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from cornerfit import api
from cornerfit.errors import extra, quietly
from cornerfit.models.conditioning import ExactFitError
from cornerfit.numerics import Array

if not TYPE_CHECKING:
    extra("sklearn", "sklearn", "cornerfit.sklearn")

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `result_` is the cornerfit fit, whose columns are named x0, x1, …."""

    _estimator: str

    def _table(self, features: Array) -> pd.DataFrame:
        return pd.DataFrame(features).add_prefix("x")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds sampling weights."""
        features, outcome = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        table, options = self._table(features), self.get_params()
        formula = f"y ~ {' + '.join(table.columns)}"
        if sample_weight is not None:
            table["weight"], options["weights"] = _check_sample_weight(sample_weight, features), "weight"
        with quietly():  # one-hot columns are collinear by design, and the fit's summary names what was left out
            self._fit(formula, table.assign(y=outcome), options)
        return self

    def _fit(self, formula: str, table: pd.DataFrame, options: dict[str, Any]) -> None:
        self.result_ = api.estimator(self._estimator)(formula, table, **options)
        params = self.result_.params
        self.intercept_ = float(params["Intercept"])
        self.coef_ = np.array([params.get(f"x{j}", 0.0) for j in range(self.n_features_in_)])

    def _features(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def predict(self, X: Any) -> Array:
        """E[y | x], the mean of the outcome as it is observed."""
        table = self._table(self._features(X))
        return self.result_.predict(table, "mean").to_numpy(copy=True)


class TobitRegressor(_Regressor):
    """`cf.tobit` as a regressor. `coef_` and `intercept_` are those of the latent outcome.

    Examples
    --------
    >>> import cornerfit as cf
    >>> mroz = cf.datasets.mroz()
    >>> model = cf.sklearn.TobitRegressor().fit(mroz[["educ", "exper", "age", "kidslt6"]], mroz["hours"])
    >>> bool((model.predict(mroz[["educ", "exper", "age", "kidslt6"]]) > 0).all())
    True
    """

    _estimator = "tobit"

    def __init__(
        self, left: float | None = 0.0, right: float | None = None, dist: str = "normal", df: float | None = None
    ) -> None:
        self.left, self.right, self.dist, self.df = left, right, dist, df

    def _fit(self, formula: str, table: pd.DataFrame, options: dict[str, Any]) -> None:
        try:
            super()._fit(formula, table, options)
        except ExactFitError:
            # With no row at a limit and no error left, sigma is 0 and the mean is the exact fit, clipped.
            rows = table[table["weight"] > 0] if "weight" in table else table
            if not rows["y"].between(*self._limits(), inclusive="neither").all():
                raise
            design = np.column_stack([np.ones(len(rows)), rows.iloc[:, : self.n_features_in_]])
            exact = np.linalg.lstsq(design, rows["y"].to_numpy(float))[0]
            self.result_, self.intercept_, self.coef_ = None, float(exact[0]), exact[1:]

    def _limits(self) -> tuple[float, float]:
        return -np.inf if self.left is None else self.left, np.inf if self.right is None else self.right

    def predict(self, X: Any) -> Array:
        """E[y | x], the mean of the outcome as it is observed."""
        check_is_fitted(self)
        if self.result_ is not None:
            return super().predict(X)
        return np.clip(self.intercept_ + self._features(X) @ self.coef_, *self._limits())


class HurdleRegressor(_Regressor):
    """`cf.hurdle` as a regressor. `coef_` and `intercept_` are those of the amount equation."""

    _estimator = "hurdle"

    def __init__(
        self, left: float = 0.0, amount: str = "lognormal", link: str = "probit", smearing: bool = False
    ) -> None:
        self.left, self.amount, self.link, self.smearing = left, amount, link, smearing
