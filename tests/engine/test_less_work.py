"""Passes and fits that are spared, with the answers that the longer way gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.answers.tests.testing import light_tailed
from cornerfit.data.files.parquet import Parquet
from cornerfit.data.tables import large
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.indices import curvature
from cornerfit.engine.layout import Layout, equation
from cornerfit.estimation import preview
from cornerfit.families.censored.models import olsen
from cornerfit.results.fit import Fit

SCALES = ("x + z", "x + z + C(town)")


def censored(rng, rows, spread=0.0):
    x, z, e = rng.standard_normal((3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": np.maximum(0.2 + x + 0.5 * z + np.exp(spread * z) * e, 0)})


@pytest.fixture
def streamed(monkeypatch, tmp_path):
    """A function that fits a table from Parquet, and also gives the number of Newton's passes over the file."""
    objective, passes = olsen._objective, []

    def counted(gram, exact, rows, **options):
        own = objective(gram, exact, rows, **options)
        return lambda p: (passes.append(not rows.blocks.resident), own(p))[1]

    def fit(formula, table):
        table.to_parquet(tmp_path / "rows.parquet")
        return cf.tobit(formula, tmp_path / "rows.parquet"), sum(passes)

    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    monkeypatch.setattr(olsen, "_objective", counted)
    monkeypatch.setattr(preview, "_FRAME_VALUES", 45_000)
    return fit


def assert_same_maximum(fit, want):
    assert_allclose((fit.params - want.params) / want.bse, 0, atol=1e-6)
    assert_allclose(fit.bse, want.bse, rtol=1e-6)
    assert_allclose(fit.llf, want.llf, rtol=1e-12)


def test_a_streamed_tobit_climbs_in_two_passes(rng, streamed):
    table = censored(rng, 150_000)
    fit, passes = streamed("y ~ x + z", table)
    assert passes == 2
    assert_same_maximum(fit, cf.tobit("y ~ x + z", table))


@pytest.mark.parametrize("order", ["x", "z"])
def test_a_subsample_unlike_the_whole_does_not_move_the_maximum(rng, streamed, order):
    """It comes from the head of a sorted file, and lacks a rare dummy."""
    table = censored(rng, 300_000, 0.3).assign(rare=np.arange(300_000) < 12).sort_values(order, ascending=False)
    assert_same_maximum(streamed("y ~ x + z + rare", table)[0], cf.tobit("y ~ x + z + rare", table))


@pytest.mark.parametrize("limits", [{}, {"right": 2.0}])
def test_a_diagnosis_has_the_hausman_test_without_powells_fit(rng, monkeypatch, limits):
    fit = cf.tobit("y ~ x + z", censored(rng, 2000), **limits)
    want = fit.hausman_test().statistic
    monkeypatch.setattr(Fit, "refit", None)
    assert_allclose(fit.diagnose(alpha=1e-9).tests.loc["Hausman", "statistic"], want, rtol=1e-12)


def test_too_few_rows_off_the_limit_still_leave_no_hausman_test(rng):
    table = censored(rng, 300)
    found = cf.tobit("y ~ x + z", table.assign(y=np.maximum(table.y - 3.3, 0))).diagnose()
    assert "Hausman" not in found.tests.index
    assert any("There is no SCLS fit" in reason for reason in found.reasons)


@pytest.mark.parametrize(("by_level", "scale"), [(0.0, SCALES[0]), (0.8, SCALES[1])])
def test_a_large_factor_enters_the_scale_only_if_the_spread_varies_with_it(rng, by_level, scale):
    x, z, e = rng.standard_normal((3, 3000))
    town = np.arange(3000) % 40
    spread = np.exp(0.2 * z + by_level * (town % 2))
    table = pd.DataFrame({"x": x, "z": z, "town": town, "y": np.maximum(1 + x + spread * e, 0)})
    found = cf.tobit("y ~ x + z + C(town)", table).diagnose()
    assert found.verdict == "heteroskedastic"
    assert found.better.specification.options["scale"] == scale
    assert found.better.bic == min(cf.tobit("y ~ x + z + C(town)", table, scale=own).bic for own in SCALES)


def test_a_diagnosis_of_a_subset_that_leaves_out_whole_partitions(rng):
    table = censored(rng, 200_000, 0.3).assign(row=np.arange(200_000))
    rows = "row >= 140000 and row < 142000"
    found, want = (
        cf.tobit("y ~ x + z", table, subset=rows).diagnose(),
        cf.tobit("y ~ x + z", table.query(rows)).diagnose(),
    )
    assert found.verdict == want.verdict
    assert_allclose(found.tests["statistic"], want.tests["statistic"], rtol=1e-8)


@pytest.mark.parametrize("law", ["uniform", "laplace"])
def test_t_errors_are_passed_over_only_where_they_have_no_maximum(rng, law):
    x = rng.standard_normal(2000)
    table = {"x": x, "y": np.maximum(x + getattr(rng, law)(-1, 2, 2000), 0)}
    fit = cf.tobit("y ~ x", table)
    assert light_tailed(fit) == (law == "uniform") == (fit.normality_test("lr").statistic == 0)


@pytest.mark.parametrize("rare", [12, 5_000])
def test_steps_on_a_subsamples_information_end_at_the_maximum(rng, rare):
    table = censored(rng, 60_000).assign(rare=np.arange(60_000) < rare, event=lambda d: d.y > 0)
    fit = cf.logit("event ~ x + z + rare", table)
    want = sm.Logit(table.event, sm.add_constant(table[["x", "z", "rare"]].astype(float))).fit(disp=0, tol=1e-13)
    assert_allclose(fit.params, want.params, rtol=1e-8)
    assert_allclose(fit.bse, want.bse, rtol=1e-6)


@pytest.mark.parametrize("apart", [1.0, 1e5])
def test_absorbed_levels_that_lie_far_apart_keep_their_digits(rng, apart):
    """Each level has its own limit, so moving both changes nothing."""
    table = censored(rng, 4_000).assign(level=np.arange(4_000) % 40)
    moved = table.assign(limit=apart * table.level, y=table.y + apart * table.level)
    fit = cf.tobit("y ~ x + z", moved, left="limit", absorb="level", small_sample=False)
    want = cf.tobit("y ~ x + z + C(level)", table, small_sample=False)
    assert_allclose(fit.params, want.params[fit.params.index], rtol=1e-7)
    assert_allclose(fit.bse, want.bse[fit.bse.index], rtol=1e-7)


@pytest.fixture
def passes_over_files(monkeypatch, tmp_path):
    """A function that fits a table from 30 files, checks the fit against memory, and counts the reads of column x."""
    batches, read = Parquet.batches, []

    def counted(self, piece, names, rows):
        for batch in batches(self, piece, names, rows):
            read.append(batch.num_rows * ("x" in names))
            yield batch

    def passes(formula, table, **options):
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 30)):
            table.iloc[rows].to_parquet(tmp_path / f"{number:02}.parquet", index=False)
        fit, want = cf.tobit(formula, tmp_path, **options), cf.tobit(formula, table, **options)
        assert_same_maximum(fit, want)
        assert (fit.censoring, fit.record.notes) == (want.censoring, want.record.notes)
        return sum(read) / len(table)

    monkeypatch.setattr(large, "STREAMED_BYTES", 0)
    monkeypatch.setattr(Parquet, "batches", counted)
    return passes


@pytest.mark.parametrize("rows", [30_000, 210_000])
def test_a_streamed_tobit_with_clusters_takes_a_preview_and_three_passes(rng, passes_over_files, rows):
    """The censored rows of the shorter table are few enough to be held."""
    table = censored(rng, rows).assign(group=rng.integers(0, 5000, rows), copies=rng.integers(0, 3, rows))
    table.loc[::50, "z"] = np.nan
    options = {"cluster": "group", "freq_weights": "copies", "subset": "group > 5"}
    assert passes_over_files("y ~ x + z + C(copies)", table, **options) < 3.5


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize("surprise", ["level", "lost level", "rounding", "column", "whitening", "no amounts", "knots"])
def test_what_a_preview_does_not_foretell_changes_nothing(rng, passes_over_files, surprise):
    """The second file is not among those of the preview."""
    table = censored(rng, 30_000).assign(kind=rng.choice(["b", "c"], 30_000), rare=0.0)
    unseen, terms = table.index // 1000 == 1, "kind"
    if surprise == "level":
        table.loc[unseen, "kind"] = "a"
    elif surprise == "lost level":
        table.loc[unseen, ["kind", "z"]] = "a", np.nan
    elif surprise == "rounding":
        table.loc[unseen & (table.y == 0), "y"] = 1e-15
    elif surprise == "column":
        table.loc[unseen, "rare"], terms = 1.0, "rare"
    elif surprise == "no amounts":
        table.loc[table.index // 1000 != 1, "y"] = 0.0
    else:
        terms = "I(x + 1e4 + 1e-2 * z**2)" if surprise == "whitening" else "center(x**2)"
    passes_over_files(f"y ~ x + z + {terms}", table)


@pytest.mark.parametrize("centre", [-1.0, 0.0, 1.0])
def test_a_wide_curvature_of_both_signs_is_the_plain_product(rng, centre):
    design, second = rng.standard_normal((120, 300)), centre + rng.standard_normal(300)
    layout, block = Layout([equation("location", 120)]), Block(300, INSIDE, {"location": design}, {})
    assert_allclose(curvature(layout, block, {("location",) * 2: second}), (design * second) @ design.T, atol=1e-10)
