"""Instruments that few rows or clusters carry."""

import numpy as np
import pytest

import cornerfit as cf
from tests.families.test_brackets import rows
from tests.families.test_iv_absorbed import CALLS, fitted
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")


def one_town_treated():
    return rows().eval("treated = 1.0 * (town == 3)").eval("w = w + 2 * treated")


@pytest.mark.parametrize("name", CALLS)
def test_a_slope_that_one_cluster_identifies_has_no_error(name):
    fit = fitted(name, one_town_treated(), "x + [w ~ treated]", vcov="robust")
    assert np.isfinite(fit.bse["w"])
    assert np.isnan(fit.with_vcov(cluster="town").tidy().loc["w", ["se", "pvalue", "lower", "upper"]]).all()


def test_the_tests_leave_out_an_instrument_that_one_cluster_carries():
    table = one_town_treated()
    fit = cf.ols("y ~ x + [w ~ z1 + treated + z2]", table, cluster="town")
    first = fit.first_stage().wald_test(["z1", "z2"])
    assert fit.first_stages().loc["w", ["F", "df"]].tolist() == pytest.approx([first.statistic, 2])
    reduced = cf.ols("y ~ x + z1 + treated + z2", table, cluster="town").wald_test(["z1", "z2"])
    assert fit.anderson_rubin_test().statistic == pytest.approx(reduced.statistic, rel=0.02)
    assert fit.overidentification_test().df == 1
    with refuses("just identified"):
        cf.ols("y ~ x + [w ~ z1 + treated]", table, cluster="town").overidentification_test()


def test_a_control_function_has_the_leverage_of_two_stage_least_squares():
    """Without censored rows the two are one estimator. Three towns carry the instrument."""
    table = rows().eval("few = 1.0 * (town < 3)").eval("w = w + 6 * few")
    options = {"formula": "y ~ x + [w ~ few]", "data": table, "cluster": "town"}
    fit = cf.ivtobit(**options, method="control", left=-1e3)
    assert fit.bse["w"] == pytest.approx(cf.ols(**options).bse["w"], rel=0.03)
