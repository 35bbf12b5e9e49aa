"""Errors that allow for leverage, their degrees of freedom, and the wild score bootstrap."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import cornerfit as cf
from cornerfit.errors import quietly
from cornerfit.inference.leverage import degrees, sandwich, traces, units
from cornerfit.inference.leverage.spectra import Pile, Spectra
from tests.helpers import draw, refuses, warns

FOLDER = Path(__file__).parents[1] / "reference" / "leverage"
ROWS = pd.read_csv(FOLDER / "rows.csv").assign(corner=lambda d: d.y.clip(lower=0), one=lambda d: 1 * (d.g == 9))
ROWS["batch"] = ROWS.row // 4
NUMBERS = json.loads((FOLDER / "numbers.json").read_text())
TOBIT = "corner ~ x + z + d"


def assert_same_inference(got, want, rtol=1e-6):
    names = want.params.index
    assert_allclose(got.tidy().loc[names], want.tidy(), rtol=rtol, atol=1e-9)
    assert got.wald_test("x, z").pvalue == pytest.approx(want.wald_test("x, z").pvalue, rel=10 * rtol)


@pytest.mark.parametrize(
    ("case", "terms", "options"),
    [
        ("rows", "x + z + d", {}),
        ("clusters", "x + z + d", {"cluster": "g"}),
        ("nested_levels", "x + z + C(g)", {"cluster": "g"}),
        ("nested_levels", "x + z", {"cluster": "g", "absorb": "g"}),
        ("rows_with_levels", "x + z + C(g)", {}),
        ("crossed_levels", "x + z + d + C(t)", {"cluster": "g"}),
    ],
)
def test_least_squares_agrees_with_club_sandwich(case, terms, options, tmp_path):
    want = NUMBERS[case]
    with quietly():
        fit, names = cf.ols(f"y ~ {terms}", ROWS, **options), want["names"]
    joint = fit.wald_test(names)
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    got = [loaded.bse[names], loaded.degrees_of_freedom[names], loaded.pvalues[names]]
    assert_allclose(got, [want["se"], want["df"], want["p"]], rtol=1e-8)
    assert_allclose([joint.statistic, joint.denominator], [want["F"], want["denominator"]], rtol=1e-8)
    assert loaded.wald_test(names) == joint
    total = fit.combine(" + ".join(names)).iloc[0]
    assert_allclose([total["z"] ** 2, total["pvalue"]], [want["sum_F"], stats.f.sf(want["sum_F"], 1, want["sum_df"])])


@pytest.mark.parametrize(
    ("case", "terms", "options", "se_rtol"),
    [
        ("rows_with_levels", "x + z", {"absorb": "g"}, 1e-8),
        ("weighted_rows", "x + z + d", {"weights": "w"}, 1e-8),
        ("crossed_levels", "x + z + d", {"absorb": "t", "cluster": "g"}, 0.005),
    ],
)
def test_absorbed_levels_and_weights_come_close_to_club_sandwich(case, terms, options, se_rtol):
    """Their degrees of freedom are approximate, and so are the errors if levels cross the clusters."""
    fit, want = cf.ols(f"y ~ {terms}", ROWS, **options), NUMBERS[case]
    assert_allclose(fit.bse[want["names"]], want["se"], rtol=se_rtol)
    assert_allclose(fit.degrees_of_freedom[want["names"]], want["df"], rtol=0.1)


def test_weights_within_clusters_are_corrected_along_each_direction_of_leverage():
    """clubSandwich corrects the residuals instead, which takes a matrix of each cluster's rows by its rows."""
    x, w = np.column_stack([np.ones(len(ROWS)), ROWS[["x", "z", "d"]]]), ROWS.w.to_numpy()
    root = np.linalg.cholesky(np.linalg.inv(x.T * w @ x))
    x, parts = x @ root, []
    residuals, squared = ROWS.y.to_numpy() - x @ (x.T * w @ ROWS.y.to_numpy()), x.T * w**2 @ x
    for g in ROWS.groupby("g").indices.values():
        values, vectors = np.linalg.eigh(x[g].T * w[g] @ x[g])
        typical = np.average(w[g], weights=w[g] * np.square(x[g]).sum(axis=1))
        others = values * np.maximum(np.diag(vectors.T @ squared @ vectors) / typical - values, 0)
        parts.append(
            root @ (vectors / np.sqrt((1 - values) ** 2 + others)) @ vectors.T @ (x[g].T * w[g] @ residuals[g])
        )
    got = cf.ols("y ~ x + z + d", ROWS, weights="w", cluster="g").bse
    assert_allclose(got, np.linalg.norm(parts, axis=0), rtol=1e-8)
    assert_allclose(got.iloc[1:] / NUMBERS["weighted_clusters"]["se"], [0.865, 1.033, 0.912], atol=1e-3)


def test_logit_is_cr2_in_its_own_information():
    fit = cf.logit("I(y > 0) ~ x + z + d", ROWS, cluster="g")
    mean = fit.predict().to_numpy()
    spread = np.sqrt(mean * (1 - mean))
    x = np.column_stack([np.ones(len(ROWS)), ROWS[["x", "z", "d"]]]) * spread[:, None]
    residuals, bread = ((ROWS.y.to_numpy() > 0) - mean) / spread, np.linalg.inv(x.T @ x)
    parts = [
        bread @ x[g].T @ np.linalg.solve(linalg.sqrtm(np.eye(len(g)) - x[g] @ bread @ x[g].T), residuals[g])
        for g in ROWS.groupby("g").indices.values()
    ]
    assert_allclose(fit.cov_params(), np.transpose(parts) @ parts, rtol=1e-6)


def test_every_answer_has_its_own_degrees_of_freedom():
    fit, row = cf.tobit(TOBIT, ROWS, cluster="g"), ROWS.iloc[[7]]
    ends = ["lower", "upper"]
    assert fit.degrees_of_freedom["d"] < 4 < fit.degrees_of_freedom["z"] < fit.df_resid == 11
    assert_allclose(fit.effects("latent")[ends], fit.conf_int().loc[["x", "z", "d"]])
    assert_allclose(fit.predict(row, interval=0.95)[ends], fit.means(data=row)[ends])
    x, z, d = row[["x", "z", "d"]].iloc[0]
    combined = fit.combine(f"Intercept + {x}*x + {z}*z + {d}*d")
    assert_allclose(fit.predict(row, "latent", interval=0.95)[ends], combined[ends])
    assert fit.wald_test("d").pvalue == pytest.approx(fit.pvalues["d"])


@pytest.mark.parametrize("options", [{"vcov": "robust"}, {"cluster": "g"}, {"cluster": ["g", "batch"]}])
def test_order_units_copies_and_constraints_change_nothing(options):
    with quietly():
        want = cf.tobit(TOBIT, ROWS, **options)
        assert_same_inference(cf.tobit(TOBIT, ROWS.sample(frac=1, random_state=0), **options), want)
        assert_same_inference(cf.tobit(f"{TOBIT} + w", ROWS, constraints="w = 0", **options), want)
        assert_same_inference(cf.tobit(TOBIT, ROWS.assign(w=7.0), weights="w", **options), want)
        moved = cf.tobit(TOBIT, ROWS.assign(corner=ROWS.corner * 1e6, x=ROWS.x + 1e5), **options)
        assert_allclose(moved.effects()["pvalue"], want.effects()["pvalue"], rtol=1e-5)
        counted = ROWS.assign(n=1 + ROWS.row % 3)
        repeated = cf.tobit(TOBIT, counted.loc[counted.index.repeat(counted.n)], **options)
        assert_same_inference(cf.tobit(TOBIT, counted, freq_weights="n", **options), repeated)


def test_two_way_clusters_add_the_corrected_ways():
    rows = ROWS.assign(both=ROWS.g * 10 + ROWS.t)
    with quietly():
        g, t, both, fit = (cf.ols("y ~ x + d", rows, cluster=way) for way in ("g", "t", "both", ["g", "t"]))
    assert_allclose(fit.cov_params(), g.cov_params() + t.cov_params() - both.cov_params(), rtol=1e-8)
    assert_allclose(fit.degrees_of_freedom, np.minimum(g.degrees_of_freedom, t.degrees_of_freedom))


@pytest.mark.parametrize("options", [{"vcov": "robust"}, {"cluster": "g"}, {"cluster": "g", "absorb": "t"}])
def test_partitions_and_batches_change_nothing(options, monkeypatch):
    want = cf.tobit(TOBIT, ROWS, weights="w", **options)
    monkeypatch.setattr(units, "_NUMBERS_AT_ONCE", 60)
    monkeypatch.setattr("cornerfit.inference.leverage.spectra._NUMBERS_AT_ONCE", 30)
    parts = dd.from_pandas(ROWS.sample(frac=1, random_state=1).reset_index(drop=True), npartitions=2)
    assert_same_inference(cf.tobit(TOBIT, parts, weights="w", **options), want, 1e-5)


@pytest.mark.parametrize("options", [{"vcov": "robust"}, {"cluster": "village"}])
def test_summaries_of_light_units_stay_near_the_exact_numbers(rng, options, monkeypatch):
    data = draw(rng, 4000).assign(village=np.arange(4000) // 5, d=1 * (np.arange(4000) < 30))
    fit = cf.tobit("y ~ x + z + d", data, **options)
    assert len(fit.covariance.leverage[0].shares) < 60
    monkeypatch.setattr(units, "EXACT_UNITS", 5000)
    monkeypatch.setattr(sandwich, "_MOST_NUMBERS", 10**6)
    exact = cf.tobit("y ~ x + z + d", data, **options)
    assert_allclose(fit.bse, exact.bse, rtol=1e-3)
    assert_allclose(fit.conf_int().diff(axis=1)["upper"], exact.conf_int().diff(axis=1)["upper"], rtol=2e-3)
    assert fit.wald_test("z, d").denominator == pytest.approx(exact.wald_test("z, d").denominator, rel=0.02)


def test_the_cheap_degrees_of_freedom_are_a_lower_bound(monkeypatch):
    monkeypatch.setattr(degrees, "_MOST_EXACT", 0)
    fit, want = cf.ols("y ~ x + z + d", ROWS), NUMBERS["rows"]
    ratios = np.append(fit.degrees_of_freedom[1:], fit.wald_test("x, z, d").denominator) / [
        *want["df"],
        want["denominator"],
    ]
    assert ((ratios > 0.75) & (ratios <= 1)).all()


@pytest.mark.parametrize("call", [cf.tobit, cf.ols, cf.exponential, cf.scls])
def test_what_one_cluster_identifies_has_no_error(call):
    with warns("for one: a single cluster of g identifies it"):
        fit = call("corner ~ x + one", ROWS, cluster="g")
    for table in (fit.tidy(), fit.effects(), fit.combine("x, one")):
        assert table.loc["one"].drop("estimate").isna().all() and table.loc["x"].notna().all()
    assert fit.cov_params()["one"].isna().all()
    for printed in (fit.summary(), fit.effects(), fit.combine("one")):
        assert any("a single cluster of g" in note for note in printed.notes)
    with warns("a single cluster of g"):
        assert (fit.predict(interval=0.9)["lower"].isna() == ROWS.one).all()
    for options in ({}, {"reps": 99}):
        with refuses("a single cluster identifies that"):
            fit.wald_test("one", **options)
        assert fit.wald_test("x, one", **options).df == 1


@pytest.mark.parametrize(("single", "rest"), [("z", "k[T.b], k[T.c]"), ("Lone", "k[T.a] = k[T.b] = k[T.c]")])
def test_a_joint_test_leaves_out_a_level_with_a_single_row(single, rest):
    """The row has no say in the other coefficients, so the test is that of the fit without it, base level or not."""
    rows = ROWS.assign(k=np.where(ROWS.index == 5, single, np.array(list("abc"))[ROWS.index % 3]))
    with quietly():
        fit = cf.ols("y ~ x + k", rows)
    got, without = fit.wald_test("k"), cf.ols("y ~ x + k", rows.drop(index=5)).wald_test("k")
    for want in (without, fit.wald_test(rest), fit.effects(variables="k").wald_test()):
        assert_allclose([got.statistic, got.df, got.pvalue], [want.statistic, 2, want.pvalue])
    assert "Of the 3 restrictions, 2 can be tested" in got.note and "That concerns k[T." in got.note


def test_one_treated_cluster_is_found_among_absorbed_levels():
    rows = ROWS.assign(after=ROWS.one * (ROWS.t > 2))
    for absorb in ("g", "t", ["g", "t"]):
        with warns("for after: a single cluster"):
            fit = cf.ols("y ~ x + after", rows, absorb=absorb, cluster="g")
        assert fit.bse.isna().tolist() == [False, True]
    with warns("for after: a single cluster"):
        cf.panel_tobit("corner ~ x + after", rows, entity="g", model="fixed")
    with warns("for first: a single row"):
        cf.ols("y ~ x + first", rows.assign(first=1 * (rows.row == 1)))


def test_an_average_over_the_clusters_own_dummies_keeps_their_variance(rng):
    data = draw(rng, 2000)
    with quietly():
        fit = cf.ols("latent ~ x + z + d + C(village)", data, cluster="village")
    assert fit.means()["se"].item() == pytest.approx(2000**-0.5, rel=0.2)


def test_an_uncensored_tobit_has_the_intervals_of_least_squares():
    tobit, ols = cf.tobit("y ~ x + z + d", ROWS, left=None), cf.ols("y ~ x + z + d", ROWS, vcov="oim")
    assert_allclose(tobit.bse, cf.tobit("y ~ x + z + d", ROWS, left=None, small_sample=False).bse)
    assert_allclose(tobit.tidy()[["pvalue", "lower", "upper"]][:4], ols.tidy()[["pvalue", "lower", "upper"]], rtol=1e-6)
    assert tobit.wald_test("x, z").pvalue == pytest.approx(ols.wald_test("x, z").pvalue)
    assert tobit.conf_int().loc["sigma"].prod() ** 0.5 == pytest.approx(ols.record.statistics["rmse"])


def test_the_summary_names_the_inference():
    for options, words in [
        ({}, "observed information; t with 120 degrees of freedom, widened by 1.7%"),
        ({"small_sample": False}, "observed information; the usual formulas and normal critical values"),
        ({"cluster": "g"}, "(12 clusters), corrected for leverage (CR2); t and F with Bell-McCaffrey"),
    ]:
        assert words in cf.tobit(TOBIT, ROWS, **options).summary().notes[0]


def test_errors_that_are_robust_by_default_leave_the_likelihood_tests():
    def fits(**options):
        return [cf.panel_tobit(formula, ROWS, entity="g", **options) for formula in ("corner ~ x", "corner ~ x + z")]

    default, usual = fits(), fits(small_sample=False)
    assert_allclose(default[1].bse, default[1].with_vcov(cluster="g").bse)
    assert_allclose(usual[1].bse, default[1].with_vcov("oim").bse)
    assert cf.lr_test(*default).statistic == pytest.approx(cf.lr_test(*usual).statistic)
    assert default[1].pooling_test().statistic == pytest.approx(usual[1].pooling_test().statistic)
    assert usual[1].refit().errors.kind == "oim"
    with refuses("not valid with clusters"):
        cf.lr_test(*fits(cluster="g"))


def test_a_loaded_fit_does_not_pass_off_classical_errors_of_levels_as_robust(tmp_path):
    fit = cf.ols("y ~ x", ROWS, absorb="g")
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert loaded.predict(ROWS).equals(fit.predict(ROWS)) and loaded.effects(data=ROWS).equals(fit.effects())
    for ask in (lambda own: own.means(data=ROWS), lambda own: own.predict(ROWS, interval=0.9)):
        with refuses("with_data"):
            ask(loaded)
        assert ask(loaded.with_data(ROWS)).equals(ask(fit))


def test_a_robust_score_test_is_the_wald_test_where_one_step_is_exact():
    score = cf.tobit("y ~ x + d", ROWS, left=None, constraints="sigma = 2", cluster="g").score_test("w + z")
    wald = cf.ols("y ~ x + d + w + z", ROWS, cluster="g").wald_test("w, z")
    assert_allclose([score.statistic, score.denominator], [wald.statistic, wald.denominator], rtol=1e-6)


@pytest.mark.parametrize("units", ["g", "row"])
def test_a_robust_reset_is_hotellings_test_of_the_scores_under_the_null(units):
    fit = cf.exponential("corner ~ x + z + d", ROWS, **{"cluster": "g"} if units == "g" else {})
    x, mean = np.column_stack([np.ones(len(ROWS)), ROWS[["x", "z", "d"]]]), fit.predict().to_numpy()
    index = np.log(mean) - np.log(mean).mean()
    powers = np.column_stack([index**2, index**3])
    powers -= x @ np.linalg.solve(x.T * mean @ x, x.T * mean @ powers)
    scores = pd.DataFrame(powers).mul(ROWS.corner - mean, axis=0).groupby(ROWS[units]).sum()
    count = len(scores)
    want = count * scores.mean() @ np.linalg.solve(scores.cov(), scores.mean()) * (count - 2) / (2 * (count - 1))
    got = fit.reset_test()
    assert_allclose([got.statistic, got.pvalue], [want, stats.f.sf(want, 2, count - 2)], rtol=1e-6)


@pytest.mark.parametrize("estimator", [cf.probit, cf.logit])
def test_an_effect_on_a_probability_allows_for_its_fitted_variance(estimator):
    rows = ROWS.assign(event=1 * (ROWS.y > 1))
    shares, count = rows.groupby("d").event.agg(["mean", "size"]), len(rows)
    se = np.sqrt(np.sum(shares["mean"] * (1 - shares["mean"]) / shares["size"]))
    fit = estimator("event ~ d", rows)
    effects, half = fit.effects(), stats.t.isf(0.025, (count - 2) / 3) * np.sqrt(count / (count - 2)) * se
    row = effects.loc["d"]
    assert_allclose([row["se"], row["upper"] - row["estimate"]], [se, half], rtol=1e-6)
    assert effects.wald_test("d").pvalue == pytest.approx(row["pvalue"])
    assert_allclose(fit.means(at={"d": [0, 1]}, contrast=True).iloc[0], row)
    assert_allclose(fit.effects("latent").loc["d"], fit.tidy().loc["d"])
    usual = estimator("event ~ d", rows, small_sample=False).effects().loc["d"]
    assert usual["upper"] - usual["estimate"] == pytest.approx(stats.norm.isf(0.025) * se, rel=1e-6)


def test_terms_and_patterns_stand_for_their_columns(rng):
    data = draw(rng).assign(lead1=lambda d: d.w, lead2=lambda d: d.copies)
    fit = cf.tobit("y ~ x * C(region) + lead1 + lead2 + bs(size, df=3)", data)
    names = fit.params.index
    for text, chosen in [
        ("C(region)", names.str.startswith("C(region)")),
        ("x:C(region) = 0", names.str.startswith("x:")),
        ("bs(size,df=3), x", names.str.match("bs|x$")),
        ("lead*, lead1", names.str.startswith("lead")),
        ("l*2", names == "lead2"),
        ("*region*", names.str.contains("region")),
    ]:
        got, want = fit.wald_test(text), fit.wald_test(list(names[chosen]))
        assert (got.df, got.statistic) == (chosen.sum(), pytest.approx(want.statistic))
    assert fit.wald_test("x*lead1").df == 1
    assert list(fit.combine("lead*").index) == ["lead1", "lead2"]
    for text, message in [
        ("C(region):x", "'C.region.:x' is not"),
        ("lag*", "matches no parameter"),
        ("C(region) + x", "is a term"),
        ("x*lag", "not a param"),
    ]:
        with refuses(message):
            fit.wald_test(text)


def test_the_wild_bootstrap_of_least_squares_is_that_of_refits(rng):
    x, g = np.column_stack([np.ones(len(ROWS)), ROWS[["x", "z", "d"]]]), ROWS.g.to_numpy() - 1
    solver, y = np.linalg.pinv(x), ROWS.y.to_numpy()

    def statistics(ys):
        residuals = ys - ys @ solver.T @ x.T
        return (ys @ solver[2]) ** 2 / np.square((residuals * solver[2]) @ np.eye(12)[g]).sum(axis=-1)

    null = x[:, [0, 1, 3]] @ np.linalg.lstsq(x[:, [0, 1, 3]], y)[0]
    factors = rng.choice(np.sqrt([0.5, 1, 1.5]), (20_000, 12)) * rng.choice([-1, 1], (20_000, 12))
    want = np.mean(statistics(null + factors[:, g] * (y - null)) >= statistics(y))
    got = cf.ols("y ~ x + z + d", ROWS, cluster="g").wald_test("z", reps=20_000)
    assert got.pvalue == pytest.approx(want, abs=4 * np.sqrt(2 * want * (1 - want) / 20_000))
    assert "wild score bootstrap of the clusters of g" in got.note


@pytest.mark.parametrize("options", [{}, {"cluster": "village"}, {"cluster": ["village", "year"]}])
def test_the_wild_bootstrap_is_seeded_and_free_of_order_and_units(rng, options):
    data = draw(rng, 900).assign(year=rng.integers(0, 30, 900))
    other = data.sample(frac=1, random_state=0).assign(y=data.y * 100, village=data.village.astype(str))
    first, second = (cf.tobit("y ~ x + z + size + w", rows, **options) for rows in (data, other))
    test = first.wald_test("size, w", reps=999)
    assert test.pvalue == second.wald_test("size, w", reps=999).pvalue
    assert test.pvalue != first.wald_test("size, w", reps=999, seed=1).pvalue
    assert test.pvalue == pytest.approx(first.wald_test("size, w").pvalue, abs=0.07)
    with refuses("reps=1 must be"):
        first.wald_test("w", reps=1)


def test_clusters_may_share_their_names_across_strata(rng):
    data = draw(rng).assign(stratum=lambda d: d.village // 4, psu=lambda d: d.village % 4)
    shared, own = (cf.tobit("y ~ x + z + size", data, cluster=name, strata="stratum") for name in ("psu", "village"))
    assert shared.score_test("w").pvalue == pytest.approx(own.score_test("w").pvalue)
    assert shared.wald_test("size", reps=199).pvalue == own.wald_test("size", reps=199).pvalue


@pytest.mark.parametrize("shape", [(7, 3, 9), (12, 4, 5)])
@pytest.mark.parametrize("shared", [0.0, 1.0])
def test_traces_of_pairs_are_those_of_each_pair(rng, shape, shared):
    count, rows, columns = shape
    owners = rng.integers(0, count - 1, 15)
    left, right = rng.standard_normal((15, rows)), rng.standard_normal((15, columns - 1))
    shares, common = shared * rng.random(count), rng.standard_normal((rows, columns))
    matrices = shares[:, None, None] * common
    np.add.at(matrices[:, :, :-1], owners, left[:, :, None] * right[:, None])
    want = sum(np.trace(a @ b.T @ a @ b.T) for a in matrices for b in matrices)
    assert_allclose(traces.of_matrices(matrices), want, rtol=1e-12)
    assert_allclose(traces.of_low_rank(matrices, owners, left, right, shares, common), want, rtol=1e-12)


def test_a_joint_test_has_the_same_degrees_of_freedom_from_factors(rng, monkeypatch):
    x, z, e = rng.standard_normal((3, 900))
    table = pd.DataFrame({"x": x**3, "z": z, "y": np.maximum(z + e, 0), "w": rng.uniform(1, 3, 900)})
    found = []
    for by_factors in (False, True):
        monkeypatch.setattr(traces, "cheaper_by_factors", lambda *_, chosen=by_factors: chosen)
        found.append(cf.tobit("y ~ x + z", table, weights="w").wald_test("x, z, sigma = 1").denominator)
    assert_allclose(*found, rtol=1e-10)


@pytest.mark.parametrize("tied", [False, True])
def test_the_spectra_of_two_equations_add_up_to_each_units_leverage(rng, tied):
    """Unit 0 keeps a matrix, and the others their vectors, of which some are zero."""
    owners, root = np.repeat([0, 1, 2], [8, 2, 3]), linalg.block_diag(*rng.standard_normal((2, 3, 3)))
    root[4, 0] = float(tied)
    first, second = rng.standard_normal((2, 13, 3))
    second[9:11] = 0.0
    pile = Pile.of(np.array([0]), [(owners, slice(0, 3), first), (owners, slice(3, 6), second)])
    found = Spectra.joined(list(pile.spectra(root)), 6)
    for unit in range(3):
        factors, own = linalg.block_diag(first[owners == unit], second[owners == unit]) @ root, found.owners == unit
        assert_allclose(found.vectors[own] @ found.vectors[own].T, np.eye(own.sum()), atol=1e-9)
        assert_allclose((found.vectors[own].T * found.values[own]) @ found.vectors[own], factors.T @ factors, atol=1e-9)
