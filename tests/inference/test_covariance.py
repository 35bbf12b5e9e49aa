import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cornerfit as cf
from cornerfit.engine.passes.groups import GroupSums
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.inference.covariance import Covariance
from tests.helpers import assert_same_fit, draw, refuses, warns

FORMULA = "y ~ x + z + d"


@pytest.mark.parametrize(
    "options",
    [{"vcov": kind} for kind in ("oim", "eim", "opg", "robust")] + [{"cluster": "village"}, {"strata": "region"}],
)
def test_frequency_weights_are_repeated_rows(data, options):
    formula = FORMULA + " + center(size)"
    weighted, long = (
        cf.tobit(formula, data, freq_weights="copies", **options),
        cf.tobit(formula, data.loc[data.index.repeat(data.copies)], **options),
    )
    assert_same_fit(weighted, long)
    assert_allclose(weighted.effects(population=True), long.effects(population=True), rtol=1e-6, atol=1e-12)
    assert weighted.rsquared == pytest.approx(long.rsquared)


def test_the_scale_of_sampling_weights_does_not_matter(data):
    assert_same_fit(cf.tobit(FORMULA, data.assign(w=data.w * 1e12), weights="w"), cf.tobit(FORMULA, data, weights="w"))


def test_rows_as_their_own_clusters_are_robust_errors(data):
    data["row"] = [f"r{i}" for i in data.index]
    assert_same_fit(cf.tobit(FORMULA, data, cluster="row"), cf.tobit(FORMULA, data, vcov="robust"))
    assert_same_fit(cf.tobit(FORMULA, data, cluster="row", strata="region"), cf.tobit(FORMULA, data, strata="region"))


def test_clusters_that_span_blocks_are_added_up(rng):
    data = draw(rng, 150_000).assign(village=lambda d: rng.integers(0, 60_000, len(d)) * 7919.5)
    fit = cf.ols("y ~ x", data, cluster="village", small_sample=False)
    design = np.column_stack([np.ones(len(data)), data.x])
    sums = data.assign(a=fit.residuals(), b=fit.residuals() * data.x).groupby("village")[["a", "b"]].sum().to_numpy()
    half = sums @ np.linalg.inv(design.T @ design)
    assert_allclose(fit.cov_params(), half.T @ half * len(sums) / (len(sums) - 1), rtol=1e-8)


def test_with_vcov_equals_fitting_so(data):
    fit = cf.tobit(FORMULA, data)
    assert_same_fit(fit.with_vcov(cluster="village"), cf.tobit(FORMULA, data, cluster="village"))
    assert_same_fit(fit.with_vcov(cluster="village").with_vcov("oim"), fit)
    assert "Slopes" not in str(fit.with_vcov(cluster="region").summary())
    with warns("Only 3 clusters in region"):
        cf.tobit(FORMULA, data, small_sample=False).with_vcov(cluster="region")
    with refuses("'gappy' is missing in 1 row"):
        cf.tobit(FORMULA, data.assign(gappy=data.village.mask(data.index == 0))).with_vcov(cluster="gappy")


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "village"}, {"weights": "w", "strata": "region", "cluster": "copies"}, {"freq_weights": "copies"}],
)
@pytest.mark.filterwarnings("ignore:Only 9 clusters")
def test_the_bootstrap_agrees_with_the_sandwich(data, options):
    fit = cf.tobit(FORMULA, data, vcov="bootstrap", reps=400, **options)
    # 400 draws estimate a standard error to 3.5%.
    assert_allclose(fit.bse, cf.tobit(FORMULA, data, vcov="robust", **options).bse, rtol=0.14)


@pytest.mark.parametrize("options", [{}, {"cluster": "village"}])
def test_the_bootstrap_does_not_depend_on_threads_order_or_spelling(rng, options):
    data, options = draw(rng, 30_000), options | {"vcov": "bootstrap", "reps": 12, "seed": 3}
    fit = cf.tobit(FORMULA, data, threads=2, **options)
    assert_array_equal(cf.tobit(FORMULA, data, threads=1, **options).bse, fit.bse)
    assert_same_fit(cf.tobit(FORMULA, data.astype({"village": str}).iloc[::-1], **options), fit)
    assert not np.allclose(cf.tobit(FORMULA, data, **options | {"seed": 4}).bse, fit.bse)


def test_percentile_intervals_are_the_draws_quantiles(data):
    fit = cf.tobit(FORMULA, data, vcov="bootstrap", reps=99)
    assert_allclose(
        fit.effects("latent", method="percentile")[["lower", "upper"]], fit.conf_int(method="percentile").iloc[1:4]
    )
    assert_allclose(fit.conf_int(0.1, "percentile").loc["x"], np.quantile(fit.covariance.draws[:, 1], [0.05, 0.95]))
    with refuses("need a bootstrap"):
        fit.with_vcov("oim").conf_int(method="percentile")


def test_draws_that_miss_a_rare_base_level_are_counted_not_used(data):
    data.loc[data.index[data.y > 0][:2], "region"] = "arctic"
    with warns("bootstrap draws had no estimate"):
        fit = cf.tobit("y ~ x + region", data, vcov="bootstrap", reps=200)
    assert 12 <= fit.covariance.failed <= 45  # both rows are missed with probability exp(−2)
    assert "failed" in str(fit.summary())


@pytest.mark.parametrize("order", ["sorted", "two kinds", "stacked", "shuffled"])
def test_sums_by_group_do_not_depend_on_how_the_rows_come(rng, order):
    keys, values = np.sort(rng.integers(0, 40, 300)) ** 2, rng.standard_normal((3, 300))
    frames = np.array_split(np.arange(300), 37)
    frames = {
        "sorted": [[rows] for rows in frames],
        "two kinds": [[rows[::2], rows[1::2]] for rows in frames],
        "stacked": [[rows[half::2]] for half in (0, 1) for rows in frames],
        "shuffled": [[rows] for rows in np.array_split(rng.permutation(300), 37)],
    }[order]
    sums = LocalParts(frames).sum(lambda rows: GroupSums.of(keys[rows], values[:, rows]))
    expected = np.array([values[:, keys == key].sum(axis=1) for key in np.unique(keys)]).T
    assert_allclose(np.hstack(sums.stretches()), expected, atol=1e-13)
    assert_array_equal(sums.totals()[0], np.unique(keys))
    assert_allclose(sums.totals()[1], expected, atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"cluster": "village"}])
def test_a_long_bootstrap_takes_the_same_draws_one_at_a_time(data, monkeypatch, options):
    monkeypatch.setattr("cornerfit.inference.refits._MOST_STACKED_ROWS", 0)
    together = cf.tobit("y ~ x", data, vcov="bootstrap", reps=20, **options)
    monkeypatch.setattr("cornerfit.inference.refits._LONG", 0)
    assert_allclose(cf.tobit("y ~ x", data, vcov="bootstrap", reps=20, **options).bse, together.bse, rtol=1e-9)


def test_only_two_way_clusters_keep_a_negative_variance():
    """A variance of next to nothing is scaled up with its rounding, and a saved fit with such a sign would not load."""
    inner = np.array([[1.0, 1.000001e-12], [1.000001e-12, 1e-24]])
    found = Covariance.through(np.eye(2), inner)
    assert found.signs.tolist() == [1.0]
    assert_allclose(found.errors(np.eye(2)), [1.0, 1e-12], rtol=1e-6)
    assert Covariance.through(np.eye(2), inner, (5, 5)).signs.tolist() == [-1.0, 1.0]
