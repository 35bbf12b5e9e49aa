"""Choosing between models when the clusters are few or uneven."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cornerfit as cf
from cornerfit.families.censored.hurdles import _proportional_pvalue
from tests.helpers import refuses

SIZES = [400, 120, 50, 30]


@pytest.fixture
def data(rng):
    g = np.repeat(np.arange(len(SIZES)), SIZES)
    a, b, u = rng.normal(size=(3, len(g)))
    y = np.maximum(0.5 + a + b + u, 0)
    return pd.DataFrame({"y": y, "a": a, "b": b, "g": g, "w": rng.uniform(1, 3, len(g)), "psu": np.arange(len(g)) % 12})


def gaps(fits, data):
    def rows(fit, x):
        latent = stats.norm(fit.params["Intercept"] + fit.params[x] * data[x], fit.params["sigma"])
        return np.where(data.y > 0, latent.logpdf(data.y), latent.logcdf(0))

    return rows(fits[0], "a") - rows(fits[1], "b")


def test_vuong_takes_cr2_and_bell_mccaffrey_degrees(data):
    fits = [cf.tobit(f"y ~ {x}", data, cluster="g") for x in "ab"]
    d, n = gaps(fits, data), len(data)
    members = pd.get_dummies(data.g).to_numpy(float)
    loads = (members - members.mean(axis=0)) / np.sqrt(1 - members.mean(axis=0))
    t, inner = d.sum() / np.linalg.norm(d @ loads), loads.T @ loads / n
    df = np.trace(inner) ** 2 / np.sum(inner**2)
    test = cf.vuong_test(*fits)
    assert (test.statistic, test.denominator, test.pvalue) == pytest.approx((t, df, 2 * stats.t.sf(abs(t), df)))
    assert test.distribution == f"t({df:.1f})"


@pytest.mark.parametrize(
    "design",
    [{"weights": "w"}, {"cluster": ["g", "psu"]}, {"cluster": "psu", "strata": "g", "weights": "w"}, {"strata": "g"}],
)
def test_vuong_is_the_t_test_of_the_mean_gap(data, design):
    fits = [cf.tobit(f"y ~ {x}", data, **design) for x in "ab"]
    mean = cf.ols("d ~ 1", data.assign(d=gaps(fits, data)), **design)
    test = cf.vuong_test(*fits)
    assert test.statistic == pytest.approx(mean.params["Intercept"] / mean.bse["Intercept"])
    assert test.pvalue == pytest.approx(mean.pvalues["Intercept"])


def test_vuong_names_a_test_that_takes_clusters(data):
    tobit = cf.tobit("y ~ a", data, cluster="psu")
    with refuses(r"Use probit_test\(\) on the Tobit"):
        cf.vuong_test(cf.hurdle("y ~ a", data, amount="truncnormal", cluster="psu"), tobit)
    assert 0 < tobit.probit_test().pvalue < 1
    with refuses("Use wald_test on the larger"):
        cf.vuong_test(tobit, cf.tobit("y ~ a + b", data, cluster="psu"))
    with refuses("Use wald_test on the larger"):
        cf.vuong_test(*(cf.hurdle(formula, data, cluster="psu") for formula in ("y ~ a", "y ~ a + b")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("small_sample", [True, False])
def test_slopes_that_cannot_be_tested_veto_no_hurdle(rng, small_sample):
    x = rng.normal(size=(2000, 5))
    amount = np.exp(1 + 0.5 * x[:, 1] + rng.exponential(size=len(x)))
    data = pd.DataFrame(x, columns=list("abcde")).assign(g=np.arange(len(x)) % 4)
    data["y"] = np.where(x[:, 0] + rng.normal(size=len(x)) > 0, amount, 0.0)
    hurdle = cf.hurdle("y ~ a + b + c + d + e", data, amount="lognormal", cluster="g", small_sample=small_sample)
    assert _proportional_pvalue(hurdle) is None
    assert _proportional_pvalue(hurdle.with_vcov(cluster=False)) < 1e-10
    found = cf.tobit("y ~ a + b + c + d + e", data, cluster="g", small_sample=small_sample).diagnose(alpha=0.5)
    assert found.verdict == "two-part"
    assert "too few clusters or independent rows to test that" in " ".join(found.reasons)


def test_the_default_folds_fall_to_the_clusters(data):
    fits = [cf.tobit("y ~ a", data, cluster="g")]
    table = cf.compare(fits)
    assert table.loc["CV RMSE"].item() == cf.compare(fits, folds=4).loc["CV RMSE"].item()
    assert "(4 folds, each g within one)" in " ".join(table.notes)
    with refuses("too few clusters for 6 folds"):
        cf.compare(fits, folds=6)
