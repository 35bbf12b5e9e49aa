"""CLAD's errors in small samples. The rows are a known law's own quantiles, so the right error is known."""

import numpy as np
import pytest
from scipy import stats

import cornerfit as cf
from benchmarks.cases import SHAPES


def evenly(law, rows):
    return law.ppf((np.arange(rows) + 0.5) / rows)


def true_error(law, rows, p=0.5):
    return np.sqrt(p * (1 - p) / rows) / law.pdf(law.ppf(p))


def degrees(fit, name):
    return fit.wald_test(name).denominator


@pytest.mark.parametrize("rows", [31, 51, 101])
@pytest.mark.parametrize("law", [stats.norm, stats.expon])
def test_the_kernel_leaves_no_bias_on_a_peak_or_a_flank(law, rows):
    fit = cf.clad("y ~ 1", {"y": evenly(law, rows)}, left=None)
    assert fit.bse["Intercept"] == pytest.approx(true_error(law, rows), rel=0.05)


def test_the_usual_formulas_keep_the_kernel_as_it_is():
    """A normal kernel on a normal law adds their variances."""
    fit = cf.clad("y ~ 1", {"y": evenly(stats.norm, 51)}, left=None, small_sample=False)
    kernel = 0.7 * stats.norm.ppf(0.5 + (1.96**2 * 1.5 / (2 * np.pi) / 51) ** (1 / 3))
    assert fit.bse["Intercept"] == pytest.approx(true_error(stats.norm, 51) * np.hypot(1, kernel), rel=0.05)


def test_a_wide_group_and_a_narrow_one_each_get_their_own_error():
    """The plain kernel makes the narrow one's 18% too large."""
    group = np.repeat([0, 1], 51)
    fit = cf.clad("y ~ 0 + C(g)", {"y": np.tile(evenly(stats.norm, 51), 2) * (1 + group), "g": group}, left=None)
    assert fit.bse.to_numpy() == pytest.approx(true_error(stats.norm, 51) * np.array([1, 2]), rel=0.07)


def test_a_tail_has_the_degrees_of_freedom_of_its_density(rng, tmp_path):
    """The relative variance of an error with df degrees of freedom is 1/(2·df)."""
    rows, p, z = 401, 0.9, stats.norm.ppf(0.9)
    fit = cf.clad("y ~ 1", {"y": evenly(stats.norm, rows)}, left=None, quantile=p)
    share = (1.96**2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / rows) ** (1 / 3)
    densities = stats.norm.pdf(rng.standard_normal((2000, rows)), z, 0.7 * share / stats.norm.pdf(z)).mean(axis=1)
    assert degrees(fit, "Intercept") == pytest.approx(densities.mean() ** 2 / (2 * densities.var()), rel=0.1)
    fit.save(tmp_path / "fit.json")
    assert degrees(cf.load(tmp_path / "fit.json"), "Intercept") == degrees(fit, "Intercept")


def test_clusters_fitted_at_the_limit_add_no_degrees_of_freedom(rng):
    """They have no score, so the answer is that of the other six alone."""
    firm = np.arange(600) % 12
    x = rng.standard_normal(600) - 30 * (firm >= 6)
    table = {"y": np.maximum(8 + x + rng.standard_normal(600), 0), "x": x, "firm": firm}
    whole = cf.clad("y ~ x", table, cluster="firm")
    part = cf.clad("y ~ x", {name: column[firm < 6] for name, column in table.items()}, left=None, cluster="firm")
    assert degrees(whole, "x") == pytest.approx(degrees(part, "x"))
    assert whole.bse.to_numpy() == pytest.approx(part.bse.to_numpy())


@pytest.mark.parametrize("clusters", [None, np.arange(509) % 40, np.arange(509) // 2])
def test_a_category_without_density_leaves_the_other_errors_alone(clusters):
    """Eight of its nine rows are censored, and the last lies far from the fit. Its own error is about 20,000."""
    rng = np.random.default_rng(0)
    x = np.r_[[2] * 4, [-2] * 5, rng.standard_normal(500)]
    y = np.clip(0.5 * x + rng.standard_normal(509), -1.5, 1.5)
    y[:9] = [1.5] * 4 + [-1.5] * 4 + [1.4]
    table = {"y": y, "x": x, "rare": 1 * (np.arange(509) < 9), "g": x if clusters is None else clusters}
    options = {"left": -1.5, "right": 1.5, "cluster": None if clusters is None else "g"}
    whole = cf.clad("y ~ x + rare", table, **options)
    part = cf.clad("y ~ x", table, subset="rare == 0", **options)
    assert whole.bse["rare"] > 1_000
    assert whole.bse[["Intercept", "x"]].to_numpy() == pytest.approx(part.bse.to_numpy(), rel=0.1)
    for subset in (None, "rare == 0"):
        for change in ("x", {"x": (-4, 0)}):
            effect = whole.effects(variables=change, subset=subset)
            assert effect["se"].item() == pytest.approx(part.effects(variables=change)["se"].item(), rel=0.1)


def panel_with_four_wild_rows(seed):
    rng = np.random.default_rng(seed)
    firm, x, rare = np.repeat(np.arange(150), 3), rng.standard_normal(450), 1 * np.isin(np.arange(450), [0, 3, 6, 9])
    y = np.maximum(0.5 + x + rng.standard_normal(150)[firm] + rng.standard_normal(450) * (1 + 9 * rare), 0)
    table = {"y": y, "x": x, "rare": rare, "firm": firm}
    return lambda **options: cf.panel_tobit("y ~ x + rare", table, entity="firm", model="fixed", loss="lad", **options)


@pytest.mark.parametrize("seed", [12, 18, 36])
def test_a_dummy_without_density_leaves_the_other_errors_of_a_panel_alone(seed):
    """With 150 entities, leverage adds about 1% to the usual error."""
    fit = panel_with_four_wild_rows(seed)
    assert fit().bse["rare"] > 100
    assert fit().bse["x"] == pytest.approx(fit(small_sample=False).bse["x"], rel=0.03)


def test_a_direction_without_any_density_is_capped_and_the_fit_stands():
    shape = SHAPES["50 levels"]
    fit, usual = (cf.clad(f"y ~ {shape.regressors}", shape.table(1000), small_sample=small) for small in (True, False))
    assert (fit.bse / usual.bse).filter(regex=r"^x").to_numpy() == pytest.approx(1, abs=0.05)
    assert 1e4 < fit.bse.filter(like="kind").max() < usual.bse.filter(like="kind").max()


def test_errors_that_rounding_would_spoil_are_refused():
    fit = panel_with_four_wild_rows(25)
    with pytest.raises(cf.CornerfitError, match="no residual near zero"):
        fit()
    assert fit(small_sample=False).bse["rare"] > 1e10
