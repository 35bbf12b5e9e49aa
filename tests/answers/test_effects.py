"""Effects against formulas written apart, with numerical derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from tests.helpers import MROZ, assert_delta_method, draw, refuses

FORMULA = "y ~ x * d + I(x**2) + log(size) + region"


def mean_of(p, rows):
    level = np.where(
        rows.region == "north", p["region[T.north]"], np.where(rows.region == "west", p["region[T.west]"], 0)
    )
    m = (
        p.Intercept
        + (p.x + p["x:d"] * rows.d + p["I(x ** 2)"] * rows.x) * rows.x
        + p.d * rows.d
        + p["log(size)"] * np.log(rows["size"])
        + level
    )
    return m * stats.norm.cdf(m / p.sigma) + p.sigma * stats.norm.pdf(m / p.sigma)


def slope_of(function, rows, name, step=1e-4):
    return (function(rows.assign(**{name: rows[name] + step})) - function(rows.assign(**{name: rows[name] - step}))) / (
        2 * step
    )


def test_average_effects_carry_weights_and_the_covariance(data):
    fit = cf.tobit(FORMULA, data, weights="w", cluster="village")

    def compute(p):
        def change(**two):
            ((name, (a, b)),) = two.items()
            return mean_of(p, data.assign(**{name: b})) - mean_of(p, data.assign(**{name: a}))

        slopes = [slope_of(lambda rows: mean_of(p, rows), data, name) for name in ("x", "size")]
        rows = [
            slopes[0],
            change(d=(0, 1)),
            slopes[1],
            change(region=("east", "north")),
            change(region=("east", "west")),
        ]
        return np.average(rows, axis=1, weights=data.w)

    assert list(fit.effects().index) == ["x", "d", "size", "region[north]", "region[west]"]
    assert_delta_method(fit, fit.effects(), compute)


def test_grids_groups_and_contrasts(data):
    fit = cf.tobit(FORMULA, data)

    def cells(p):
        return np.array(
            [mean_of(p, rows.assign(x=x, d=1)).mean() for _, rows in data.groupby("copies") for x in (0, 2)]
        )

    asked = {"at": {"x": [0, 2], "d": 1}, "by": "copies"}
    assert list(fit.means(**asked).index[:3]) == [(1, 0), (1, 2), (2, 0)]
    assert_delta_method(fit, fit.means(**asked), cells)
    assert_delta_method(fit, fit.means(**asked, contrast=True), lambda p: cells(p)[1:] - cells(p)[0])


def test_at_the_mean_categories_sit_at_their_shares(data):
    fit = cf.tobit("y ~ I(x**2) + region", data)
    p, shares = fit.params, data.region.value_counts(normalize=True)
    want = p.Intercept + p.iloc[1] * data.x.mean() ** 2 + p.iloc[2] * shares.north + p.iloc[3] * shares.west
    assert fit.means("latent", at="mean")["estimate"].item() == pytest.approx(want)


@pytest.mark.parametrize(
    "terms",
    ["bs(x, df=5)", "poly(x, 3)", "cr(x, df=3, constraints='center')", "abs(x) + np.maximum(x, 1)", "scale(x):z + x"],
)
def test_slopes_pass_through_any_transform(data, terms):
    fit, inner = cf.tobit(f"y ~ {terms}", data), data[data.x.abs() < 2]
    assert fit.effects(variables="x", data=inner)["estimate"].item() == pytest.approx(
        slope_of(fit.predict, inner, "x", 1e-6).mean(), rel=1e-6
    )
    assert np.isfinite(fit.effects()).all(axis=None)


def test_a_step_has_no_slope_even_on_its_edge(data):
    assert cf.tobit("y ~ copies + I(copies > 2)", data).effects("latent")["estimate"].item() == pytest.approx(
        cf.tobit("y ~ copies + I(copies > 2)", data).params["copies"]
    )
    fit = cf.tobit("y ~ x + I(copies > 2)", data)
    assert list(fit.effects().index) == ["x"]
    assert fit.effects("latent", variables={"copies": (2, 3)})["estimate"].item() == pytest.approx(fit.params.iloc[2])


def test_a_stored_square_moves_with_its_variable(mroz, mroz_fit):
    fit = cf.tobit(MROZ.replace("I(exper**2)", "expersq"), mroz)
    for asked in ({}, {"at": "mean"}, {"at": {"exper": 5}}, {"variables": {"exper": (0, 10)}}):
        assert_allclose(fit.effects(**asked), mroz_fit.effects(**asked), rtol=1e-8)
    assert "expersq = exper²" in repr(fit.effects())
    # The figure is given to two decimals.
    assert fit.effects(linked=False).loc["exper", "estimate"] == pytest.approx(77.45, abs=0.005)


def test_scaled_float32_products_and_chains_are_linked(data):
    data["rare"] = data.index % 97 == 0
    stored = data.assign(s2=data["size"] ** 2 / 100, s3=data["size"] ** 3, xd=data.x * data.rare).astype(
        {"s2": "float32"}
    )
    got = cf.tobit("y ~ s3 + size + s2 + x + rare + xd", stored).effects()
    want = cf.tobit("y ~ size + I(size**2) + I(size**3) + x * rare", data).effects()
    assert_allclose(got, want, rtol=1e-4, atol=1e-6)
    stored.loc[300, "s2"] += 0.01
    assert "s2" in cf.tobit("y ~ size + s2", stored).effects().index


def test_the_decomposition_is_mcdonald_and_moffitts(data):
    fit = cf.tobit("y ~ x + d", data)

    def compute(p):
        c = (p.Intercept + p.x * data.x + p.d * data.d) / p.sigma
        mills = stats.norm.pdf(c) / stats.norm.cdf(c)
        parts = [stats.norm.pdf(c) * (c + mills), stats.norm.cdf(c) * (1 - mills * (c + mills)), stats.norm.cdf(c)]
        return p.x * np.mean(parts, axis=1)

    assert_delta_method(fit, fit.decompose("x"), compute)
    assert_allclose(fit.decompose().xs("total", level="part"), fit.effects())


def test_population_errors_add_the_rows_variance(data):
    fit = cf.tobit("y ~ x", data)
    want = np.sqrt(fit.means()["se"].item() ** 2 + fit.predict().var() / len(data))
    assert fit.means(population=True)["se"].item() == pytest.approx(want)


@pytest.mark.parametrize("target", ["mean", "conditional", "probability", "left", "right", "median"])
def test_intervals_stay_inside_the_range(data, target):
    found = cf.tobit("y ~ x", data.head(60), right=1.5).predict({"x": np.linspace(-8, 8, 41)}, target, 0.99)
    top = 1 if target in ("probability", "left", "right") else 1.5
    assert (
        np.diff([0 * found.lower, found.lower, found.estimate, found.upper, 0 * found.upper + top], axis=0) >= -1e-15
    ).all()


def test_residuals_and_draws_follow_the_model(rng):
    data = draw(rng, 40_000)
    fit = cf.tobit("y ~ x + z + d", data, right=2.5)
    assert_allclose(fit.residuals(), data.y.clip(upper=2.5) - fit.predict())
    assert abs(fit.residuals("generalized") @ data.x) < 1e-6  # the likelihood's first-order condition
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    drawn = fit.simulate(seed=1)
    # 40,000 draws give the share to 0.0025 and the mean to about 0.004.
    assert (drawn == 0).mean() == pytest.approx(fit.means("left")["estimate"].item(), abs=0.008)
    assert drawn.mean() == pytest.approx(fit.predict().mean(), abs=0.012)
    assert drawn.equals(fit.simulate(seed=1))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"variables": ["sise"]}, "Did you mean 'size'"),
        ({"at": {"region": "south"}}, "no level 'south'"),
        ({"at": {"x": "high"}}, "is a number"),
        ({"at": "median"}, "'mean'"),
        ({"contrast": True}, "needs by="),
        ({"by": "latent"}, "groups"),
        ({"target": "right"}, "no right limit"),
        ({"levels": True}, r"log\(y\)"),
        ({"contrasts": True}, "Did you mean 'contrast'"),
    ],
)
def test_a_bad_question_is_refused(data, asked, message):
    with refuses(message):
        cf.tobit(FORMULA, data).effects(**asked)
