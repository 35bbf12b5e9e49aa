"""A category's effects come from a grid of the index. A single finite change never does, so it is the check."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.answers.effects import averages, condensed
from cornerfit.answers.effects.condensed import Condensed
from cornerfit.data.sample import recipe


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    (x, error), level = rng.standard_normal((2, 5000)), rng.integers(0, 7, 5000)
    x[0], latent = -60.0, 0.4 * x + 0.3 * (level - 3) + error
    columns = {
        "y": np.maximum(latent, 0),
        "x": x,
        "g": np.array(list("abcdefg"))[level],
        "w": rng.exponential(size=5000),
    }
    return pd.DataFrame(columns).assign(y=lambda d: d.y.where(d.index > 0, 0.0), shift=lambda d: d.w / 10)


@pytest.mark.parametrize(
    ("fit", "call", "options"),
    [
        (lambda d: cf.tobit("y ~ x + g", d), "effects", {}),
        (lambda d: cf.tobit("y ~ x + g", d, weights="w", offset="shift"), "decompose", {"population": True}),
        (lambda d: cf.tobit("y ~ x + g", d, right=2, dist="logistic"), "effects", {"target": "conditional"}),
        (lambda d: cf.tobit("I(1e-6 * y) ~ x + g", d), "effects", {"kind": "semielasticity", "at": {"x": [0, 1]}}),
        (lambda d: cf.probit("I(y > 0) ~ x + g", d), "effects", {"kind": "relative"}),
        (lambda d: cf.exponential("y ~ x + g", d), "effects", {"subset": "w > 0.1"}),
    ],
)
def test_the_grid_gives_what_the_rows_give(data, fit, call, options, monkeypatch):
    ask, grids, build = getattr(fit(data), call), [], Condensed.__init__
    monkeypatch.setattr(Condensed, "__init__", lambda *given: grids.append(build(*given)))
    expected = pd.concat([ask(variables={"g": ("a", level)}, **options) for level in "bcdefg"])
    assert not grids
    assert_allclose(ask(variables="g", **options), expected, rtol=1e-8, atol=1e-20)
    assert grids


def test_a_level_may_depend_on_a_value_that_is_set(data):
    fit = cf.tobit("y ~ x + w * g", data)
    found, expected = (fit.effects(variables={"g": ends}, at={"w": [0, 2]}) for ends in (None, ("a", "e")))
    assert_allclose(found.loc["g[e]"], expected, rtol=1e-8)


def test_stored_dummies_give_what_their_category_gives(data):
    stored = pd.get_dummies(data, columns=["g"], drop_first=True, dtype=int)
    found = cf.tobit(f"y ~ x + {' + '.join(stored.filter(like='g_'))}", stored).effects()
    assert_allclose(found, cf.tobit("y ~ x + g", data).effects(), rtol=1e-7)


def test_a_category_that_interacts_takes_every_row(data):
    fit = cf.tobit("y ~ x * g", data)
    assert_allclose(fit.effects(variables="g").loc["g[e]"], fit.effects(variables={"g": ("a", "e")}).iloc[0])


@pytest.fixture(scope="module")
def long():
    """`closed` has a level without an amount, `twin` repeats a column, and `never` predicts some zeros."""
    rng = np.random.default_rng(3)
    (x, z, error, choice), level = rng.standard_normal((4, 20_000)), rng.integers(0, 30, 20_000)
    latent = 0.3 + 0.3 * x + 0.1 * z + np.sin(level) / 2 + np.exp(0.05 * z) * error + np.cos(np.arange(20_000) // 5) / 2
    y = np.maximum(latent, 0)
    table = pd.DataFrame({"x": x, "z": z, "g": [f"g{i:02}" for i in level], "y": y, "person": np.arange(20_000) // 5})
    table = table.assign(spent=y * (0.6 + 0.2 * z + 0.5 * error + choice > 0), closed=y * (level != 4), twin=x + z)
    return table.assign(never=(y == 0) & (choice > 2), w=rng.exponential(size=20_000)).sort_values("x")


def by_rows_and_by_grid(ask, monkeypatch):
    """Both answers from frames of 4,096 rows, and the dimensions of the grids that gave all their quantities."""
    monkeypatch.setattr(recipe, "_FRAME_VALUES", 1)
    with monkeypatch.context() as patch:
        patch.setattr(averages, "condense", lambda *_: None)
        expected = ask()
    dimensions, finish = set(), averages.Averaging._with_clouds

    def watched(self, totals, clouds, known):
        found = finish(self, totals, clouds, known)
        dimensions.update(len(place.axes.steps) for place in clouds)
        return found

    monkeypatch.setattr(averages.Averaging, "_with_clouds", watched)
    return expected, ask(), dimensions


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize(
    ("fit", "call", "options", "dimensions"),
    [
        (lambda d: cf.hurdle("y ~ x + z + g", d, weights="w"), "decompose", {}, {2}),
        (lambda d: cf.hurdle("closed ~ x + z + g", d), "effects", {}, {2}),
        (lambda d: cf.hurdle("y ~ x + g", d, select="z", amount="truncnormal"), "effects", {"by": "never"}, {2}),
        (lambda d: cf.double_hurdle("spent ~ x + g", d, select="z"), "effects", {"kind": "relative"}, {2}),
        (lambda d: cf.tobit("y ~ x + g", d, scale="z"), "effects", {"at": {"z": [-1, 1]}}, {1}),
        (lambda d: cf.tobit("y ~ x + g", d, scale="z"), "effects", {}, {2}),
        (lambda d: cf.tobit("y ~ x + g + (1 | person)", d), "decompose", {}, {1}),
        (lambda d: cf.tobit("closed ~ x + z + twin + g", d), "effects", {}, {1}),
        (lambda d: cf.tobit("y ~ x + never + g", d), "effects", {"variables": "g"}, set()),
    ],
)
def test_grids_of_several_frames_and_indices_add_up(long, fit, call, options, dimensions, monkeypatch):
    ask = getattr(fit(long), call)
    expected, found, used = by_rows_and_by_grid(lambda: ask(**options), monkeypatch)
    assert used == dimensions
    assert found.index.equals(expected.index)
    assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-8, atol=1e-13)


def test_a_grid_that_is_too_coarse_for_the_target_is_given_up(long, monkeypatch):
    fit = cf.tobit("y ~ x + g", long)
    monkeypatch.setitem(condensed._STEPS, 1, 1.0)
    expected, found, used = by_rows_and_by_grid(fit.effects, monkeypatch)
    assert not used
    assert_allclose(found, expected, rtol=1e-13)


def test_a_double_hurdle_has_its_slope_where_the_index_is_exactly_at_the_limit(long):
    slopes = cf.double_hurdle("spent ~ 0 + x", long, select="z").effects(variables="x", at={"x": [0, 1e-9]})
    assert_allclose(slopes.iloc[0], slopes.iloc[1], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
def test_a_nested_category_keeps_its_base_when_each_frame_lies_in_one_group(long, monkeypatch):
    halves = long.assign(late=1 * (long.g >= "g15")).groupby("late").head(8192).sort_values("late")
    fit = cf.tobit("y ~ x + late + g", halves)
    monkeypatch.setattr(averages, "_LONGER_BY_GROUP", 1)
    expected, found, used = by_rows_and_by_grid(lambda: fit.effects(variables="g", by="late"), monkeypatch)
    assert used
    assert found.index[0] == ("g[g01]", 0)
    assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-8)
