import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cornerfit as cf
from cornerfit.sklearn import HurdleRegressor, TobitRegressor
from tests.helpers import refuses


# The checks' outcomes are uncensored and may be negative, so the limits are moved out of their way.
@parametrize_with_checks([TobitRegressor(left=None), HurdleRegressor(left=-1e3)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("regressor", "estimator", "grid"),
    [
        (TobitRegressor(), "tobit", {"dist": ["normal", "logistic"]}),
        (HurdleRegressor(), "hurdle", {"amount": ["gamma", "truncnormal"]}),
    ],
)
def test_a_pipeline_in_a_grid_search_predicts_the_observed_mean(data, regressor, estimator, grid):
    columns = make_column_transformer((StandardScaler(), ["x", "z"]), (OneHotEncoder(), ["region"]))
    pipeline = make_pipeline(columns, GridSearchCV(regressor, grid, cv=3)).fit(data, data.y)
    want = getattr(cf, estimator)("y ~ x + z + region", data, **pipeline[-1].best_params_).predict()
    assert_allclose(pipeline.predict(data), want, rtol=1e-6)


def test_sample_weights_are_sampling_weights(data):
    fitted, want = TobitRegressor().fit(data[["x", "z"]], data.y, data.w), cf.tobit("y ~ x + z", data, weights="w")
    assert_allclose(np.r_[fitted.intercept_, fitted.coef_], want.params[:3], rtol=1e-9)


@pytest.mark.parametrize(("regressor", "estimator"), [(TobitRegressor, cf.tobit), (HurdleRegressor, cf.hurdle)])
def test_sparse_columns_fit_as_dense_ones(data, regressor, estimator):
    pipeline = make_pipeline(OneHotEncoder(), regressor()).fit(data[["region", "d"]], data.y)
    assert_allclose(
        pipeline.predict(data[["region", "d"]]), estimator("y ~ region + d", data).predict(check=False), rtol=1e-6
    )


def test_a_sparse_matrix_too_large_to_hold_is_refused():
    with refuses("too many to hold"):
        TobitRegressor().fit(sparse.eye(2_000_000, format="csr"), np.ones(2_000_000))


def test_a_column_of_limits_is_refused(data):
    for limit in ("size", data["size"]):
        with refuses("For a column of limits, use cf.tobit"):
            TobitRegressor(right=limit).fit(data[["x", "size"]], data.y)
