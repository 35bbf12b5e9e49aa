"""Wholly censored levels, empty cells and subsets: what is identified is given, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.errors import quietly
from tests.helpers import assert_delta_method, refuses, warns
from tests.models import PANEL, everything

pytestmark = pytest.mark.filterwarnings("ignore:.*(perfectly|collinear|constant within|wholly on one side)")
TERMS = "x + z + shop"
MODELS = {
    "tobit": lambda d: cf.tobit(f"y ~ {TERMS}", d),
    "scale": lambda d: cf.tobit(f"y ~ {TERMS}", d, scale="shop"),
    "slopes by shop": lambda d: cf.tobit("y ~ x * shop + z", d),
    "absorbed": lambda d: cf.tobit(f"y ~ {TERMS}", d, absorb="year"),
    "probit": lambda d: cf.probit(f"I(y > 0) ~ {TERMS}", d),
    "exponential": lambda d: cf.exponential(f"y ~ {TERMS}", d),
    "interval": lambda d: cf.interval(
        f"low + high ~ {TERMS}", d.assign(low=np.floor(d.y).where(d.y > 0), high=np.ceil(d.y))
    ),
    "hurdle": lambda d: cf.hurdle(f"y ~ {TERMS}", d, amount="truncnormal"),
    "gamma": lambda d: cf.hurdle(f"y ~ {TERMS}", d, amount="gamma"),
    "selection": lambda d: cf.heckman(f"y ~ {TERMS}", d, select=f"{TERMS} + spare", method="twostep"),
    "iv": lambda d: cf.ivtobit(f"y ~ {TERMS} + [y2 ~ spare]", d),
    "panel": lambda d: cf.panel_tobit(f"y ~ {TERMS}", d, **PANEL),
    "clad": lambda d: cf.clad(f"y ~ {TERMS}", d),
}


def shops(closed):
    rng = np.random.default_rng(8)
    table = everything(rng).assign(shop=rng.choice(list("abcde"), 600))
    return table.assign(y=table.y.mask(table.shop.isin(list(closed)), 0.0))


@pytest.mark.parametrize("closed", ["a", "e", "ac"])
@pytest.mark.parametrize("model", MODELS)
def test_a_closed_shop_neither_dilutes_nor_blocks(model, closed, tmp_path):
    table = shops(closed)
    shut = table.shop.isin(list(closed))
    fit, rest = MODELS[model](table), MODELS[model](table[~shut])
    want = rest.effects(variables={"shop": ("b", "d")}, data=table.assign(shop="b"))["estimate"]
    assert_allclose(fit.effects(variables={"shop": ("b", "d")})["estimate"], want, rtol=1e-5)
    levels = [label[5] for label in fit.effects().index if label.startswith("shop[")]
    assert [f"shop[T.{level}]" for level in levels] == [name for name in fit.params.index if name.startswith("shop[")]
    assert len(levels) == 4 - len(closed)
    if model in ("tobit", "absorbed", "probit", "hurdle", "iv", "panel"):
        assert_allclose(
            fit.effects("latent", variables="shop")["estimate"], fit.params[[f"shop[T.{x}]" for x in levels]]
        )
    open_rows = fit.effects(variables="x", subset=" & ".join(f"(shop != '{level}')" for level in closed))
    assert_allclose(open_rows["estimate"], rest.effects(variables="x")["estimate"], rtol=1e-5)
    with refuses("no effect can be estimated"):
        fit.effects(variables={"shop": ("b", closed[0])})
    fit.save(tmp_path / "fit.json")
    with quietly():  # a loaded fit may say that its intervals are wider
        loaded = cf.load(tmp_path / "fit.json").effects(data=table)
    assert_allclose(loaded["estimate"], fit.effects()["estimate"], rtol=1e-9)


@pytest.mark.parametrize("closed", ["a", "e"])
def test_fixed_effects_share_the_base_too(closed):
    fit = cf.panel_tobit(f"y ~ {TERMS}", shops(closed), model="fixed", **PANEL)
    assert_allclose(fit.effects()["estimate"], fit.params)


def test_a_unit_mean_that_was_left_out_holds_nothing_back():
    table = shops("").assign(age=lambda d: d.person % 37 + d.year - 1980)
    fit = cf.panel_tobit("y ~ x + age + C(year)", table, model="correlated", **PANEL)
    assert "mean.age" not in fit.params
    assert fit.effects("latent").loc["age", "estimate"] == pytest.approx(fit.params["age"])
    assert fit.predict(table[table.year > 2001]).notna().all()


def test_stored_dummies_whose_base_is_closed():
    table = shops("a")
    with warns("now measured from e"):
        fit = cf.tobit("y ~ x + b + c + f + e", table.join(pd.get_dummies(table.shop.replace("d", "f"))))
    assert_allclose(fit.effects(), cf.tobit("y ~ x + shop", table).effects(), rtol=1e-7)


def test_a_closed_shop_has_no_amount():
    table = shops("e")
    fit, rest = MODELS["gamma"](table), MODELS["gamma"](table[table.shop != "e"])
    assert fit.predict(target="conditional").isna().equals(table.shop == "e")
    assert (fit.predict()[table.shop == "e"] == 0).all()
    for asked in ({}, {"at": "mean"}):
        got, want = (each.effects("conditional", variables="x", **asked) for each in (fit, rest))
        assert_allclose(got["estimate"], want["estimate"], rtol=1e-6)
    with refuses("not identified"):
        fit.means("conditional", at={"shop": "e"})
    assert_allclose(fit.decompose().xs("total", level="part"), fit.effects())


def test_a_wholly_censored_cell_counts_as_zero(data):
    cell = (data.region == "west") & (data.d == 1)
    fit = cf.tobit("y ~ x + region * d", data.assign(y=data.y.mask(cell, 0.0)))
    want = (fit.predict(data.assign(d=1)) - fit.predict(data.assign(d=0))).mean()
    assert (fit.predict(data[cell]) == 0).all()
    assert fit.effects().loc["d", "estimate"] == pytest.approx(want)
    assert "d" not in fit.effects("latent").index


@pytest.mark.parametrize("options", [{}, {"absorb": "copies"}])
@pytest.mark.parametrize("region", ["east", "west"])
def test_an_empty_cell_has_no_answer_and_blocks_no_other(data, tmp_path, region, options):
    cell = (data.region == region) & (data.d == 1)
    fit = cf.tobit("y ~ x + region * d", data[~cell], **options)
    fit.save(tmp_path / "fit.json")
    for each in (fit, cf.load(tmp_path / "fit.json")):
        with warns("Some rows are NaN"):
            assert each.predict(data).isna().equals(cell)
    with warns("Some rows are NaN"):
        assert fit.residuals(data=data).isna().equals(cell)
    assert "d" not in fit.effects().index
    with refuses("subset="):
        fit.effects(variables="d")
    with refuses("not identified"):
        fit.means(at={"d": 1})
    rows = data[data.region != region]
    want = (fit.predict(rows.assign(d=1)) - fit.predict(rows.assign(d=0))).mean()
    assert fit.effects(variables="d", subset=f"region != '{region}'")["estimate"].item() == pytest.approx(want)
    by_region = fit.effects(variables="d", by="region")["estimate"].droplevel(0)
    assert list(by_region.index[by_region.isna()]) == [region]


def test_a_nested_factor_changes_within_its_nest(data):
    table = data.assign(fuel=pd.Categorical(data.region.where(data.d == 1, "none"), ["none", "east", "north", "west"]))
    assert list(cf.tobit("y ~ x + d:fuel", table).effects().index) == ["x", "fuel[north]", "fuel[west]"]
    fit, owners = cf.tobit("y ~ x + d + fuel", table), table[table.d == 1]
    want = (fit.predict(owners.assign(fuel="east")) - fit.predict(owners.assign(fuel="west"))).mean()
    assert fit.effects(subset="d == 1").loc["fuel[east]", "estimate"] == pytest.approx(want)
    assert list(fit.effects().index) == ["x"]


def test_a_column_left_out_whole_holds_no_other_back(data):
    table = data.assign(total=data.x + 2 * data.z, far=data["size"] + 1e9)
    got, want = cf.tobit("y ~ far + x + z + total", table), cf.tobit("y ~ far + x + z", table)
    assert_allclose(got.effects(), want.effects(), rtol=1e-5)
    assert_allclose(got.means(at={"x": 2}), want.means(at={"x": 2}), rtol=1e-5)
    assert_allclose(got.predict(table), want.predict(), rtol=1e-5)


def test_a_trend_beside_its_dummies_has_no_effect_whatever_the_origin_of_others(data):
    fit = cf.tobit("y ~ far + village + C(k)", data.assign(far=data.x + 1e9, k=data.copies, village=data.copies**1.7))
    assert "far" in fit.effects().index
    assert "village" not in fit.effects().index


@pytest.mark.parametrize("asked", [{}, {"at": "mean"}, {"by": "region"}, {"at": {"d": [0, 1]}}])
def test_a_subset_is_those_rows(data, asked):
    data.loc[:20, "size"] = np.nan
    fit, rows = cf.tobit("y ~ x * d + z", data, weights="w"), data[(data["size"] > 4) | (data.d == 1)]
    for answer in (fit.effects, fit.means, fit.decompose):
        want = answer(data=rows, **asked)
        for given in ({}, {"data": data}):
            got = answer(subset="(size > 4) | (d == 1)", **asked, **given)
            assert_allclose(got, want, rtol=1e-9, atol=1e-300)
            assert f"Over the {len(rows)} rows where" in " ".join(got.notes)


def test_the_sampling_error_of_a_subset_is_that_of_its_group(data):
    fit = cf.tobit("y ~ x + d", data, cluster="village")
    assert_allclose(fit.means(subset="d == 1", population=True), fit.means(by="d", population=True).iloc[[1]])


def test_a_subset_may_learn_a_centre_from_the_rows(data):
    fit = cf.tobit("y ~ x + d", data)
    assert_allclose(fit.means(subset="center(size) > 0"), fit.means(data=data[data["size"] > data["size"].mean()]))


def test_ratios_between_groups(data):
    fit = cf.tobit("y ~ x + d", data)
    found = fit.means("latent", at={"x": [1, 2, 3], "d": 1}, contrast="ratio")
    assert_delta_method(fit, found, lambda p: (p.Intercept + p.d + p.x * np.array([2, 3])) / (p.Intercept + p.d + p.x))
    assert_allclose(found["z"], (found["estimate"] - 1) / found["se"])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"subset": "x > 99"}, "true in none"),
        ({"subset": "sise > 1"}, "Did you mean 'size'"),
        ({"subset": "size"}, "true or false"),
        ({"subset": np.ones(600, bool)}, "takes text"),
        ({"by": "d", "contrast": "share"}, "'ratio'"),
        ({"by": "d", "contrast": 2}, "takes True or False or text"),
    ],
)
def test_a_bad_subset_or_contrast_is_refused(data, asked, message):
    with refuses(message):
        cf.tobit("y ~ x", data).effects(**asked)


def test_a_lone_dummy_that_separates_has_no_other_levels():
    x, w, v = np.random.default_rng(0).standard_normal((3, 400))
    with pytest.warns(cf.CornerfitWarning, match="predicts the outcome perfectly") as caught:
        cf.probit("d ~ x + offer", {"x": x, "offer": (w > 0) * 1, "d": ((w > 0) & (x + v > 0)) * 1})
    assert "other levels" not in str(caught[0].message)


@pytest.mark.parametrize("model", ["tobit", "absorbed", "probit", "exponential", "hurdle", "iv", "panel"])
def test_an_average_of_closed_shops_alone_has_no_error(model):
    table = shops("a")
    fit, inference = MODELS[model](table), ["se", "z", "pvalue", "lower", "upper"]
    means = fit.means(by="shop")
    for found in (means, fit.means(at={"shop": ["a", "b"]}), fit.effects(variables="x", by="shop")):
        assert abs(found["estimate"].iloc[0]) < 1e-12 and found[inference].iloc[0].isna().all()
        assert found[1:].notna().all(axis=None) and "predicted perfectly" in " ".join(found.notes)
    assert_allclose(means["se"].loc["b"], fit.means(subset="shop == 'b'")["se"], rtol=1e-8)
    assert fit.means(by="shop", contrast=True)["se"].isna().all() and fit.means()["se"].item() > 0
    with refuses("predicted perfectly"):
        means.wald_test("shop[b] = shop[a]")
    assert means.wald_test("shop[b] = shop[c]").pvalue > 0


def test_a_closed_shop_leaves_alone_the_zeros_that_are_known():
    table = shops("a")
    same = cf.tobit(f"y ~ {TERMS}", table).effects(variables={"x": (1, 1)})
    assert same["se"].item() == 0
    assert cf.tobit(f"y ~ {TERMS}", table, small_sample=False).means(by="shop")["se"].iloc[0] == 0
    median = MODELS["tobit"](table).predict(table[table.shop == "a"], quantile=0.5, interval=0.95)
    assert median[["se", "lower", "upper"]].isna().all(axis=None)
