import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cornerfit as cf
from cornerfit.sklearn import HurdleRegressor, TobitRegressor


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
