import functools
import itertools

import numpy as np
import pandas as pd
from scipy import stats

import cornerfit as cf
from benchmarks.simulation import HARD_COVERAGE, Rate, Study, estimate, hard_size, right, size
from benchmarks.studies.tobit import FORMULA, observed, regressors

ORDER = 5
TITLE = "CLAD and SCLS"
COVERAGE = (0.92, 0.97)


def heavy_tailed(rng, lift, quantile=0.5):
    """Heteroskedastic t(3) errors whose given quantile is 0. A `lift` of 0 censors half of the rows; 1, a quarter."""
    table, index = regressors(rng)
    errors = (rng.standard_t(3, len(table)) - stats.t.ppf(quantile, 3)) * 0.8 * np.exp(0.3 * table.x)
    return observed(table, index + lift + errors), index + lift


def findings(label, fit, index, target):
    slopes, effects = fit.tidy(), fit.effects(variables="x", **target)
    return {
        f"{label}, slope of x": estimate(slopes.loc["x"], 1),
        f"{label}, slope of d": estimate(slopes.loc["d"], 0.5),
        f"{label}, average effect of x on the quantile": estimate(effects.loc["x"], np.mean(index > 0)),
    }


def without_normality(rng, lift):
    table, index = heavy_tailed(rng, lift)
    tobit, median = cf.tobit(FORMULA, table), {"target": "median"}
    return (
        findings("CLAD", cf.clad(FORMULA, table), index, median)
        | findings("SCLS", cf.scls(FORMULA, table), index, median)
        | {
            "Tobit, slope of x": estimate(tobit.tidy().loc["x"], 1, biased=True),
            "Power of the Hausman test against SCLS": Rate(tobit.hausman_test().pvalue < 0.05, None),
        }
    )


def upper_quantile(rng):
    table, index = heavy_tailed(rng, 1.5, 0.8)
    return findings("Quantile 0.8", cf.clad(FORMULA, table, quantile=0.8), index, {})


def few_informing(rng, rows, quantile=0.5, lift=1.0, clusters=None):
    """Few rows beyond the quantile, or few clusters between the limits. Neither a nor b has an effect."""
    group = np.arange(rows) % (clusters or rows)
    x, a, b, noise = (
        np.sqrt(shared) * rng.standard_normal(rows)[group] + np.sqrt(1 - shared) * rng.standard_normal(rows)
        for shared in (0.5, 0.5, 0.5, 0.1)
    )
    y = np.maximum(lift + x + noise - stats.norm.ppf(quantile), 0)
    table, options = {"y": y, "x": x, "a": a, "b": b, "g": group}, {"cluster": "g"} if clusters else {}
    fit = cf.clad("y ~ x + a + b", table, left=0, quantile=quantile, **options)
    return {"Slope of x": estimate(fit.tidy().loc["x"], 1), "Joint test": hard_size(fit.wald_test(["a", "b"]))}


def sandwich_or_bootstrap(rng):
    table, found = heavy_tailed(rng, 0.0)[0], {}
    for label, fit in (("CLAD", cf.clad(FORMULA, table)), ("SCLS", cf.scls(FORMULA, table))):
        for kind, errors in (("sandwich", fit), ("bootstrap", fit.with_vcov("bootstrap", reps=60))):
            found[f"{label}, {kind}"] = estimate(errors.tidy().loc["x"], 1)
    return found


def survey(rng):
    """A true Tobit in 100 villages that share part of z and of the error, with sampling weights."""
    table, index = regressors(rng)
    village = np.arange(len(table)) % 100
    shared, shock = rng.standard_normal((2, 100))[:, village]
    table = table.assign(village=village, z=table.z + shared, w=rng.uniform(0.3, 3, len(table)))
    table = observed(table, index - 0.5 * shared + (shock + rng.standard_normal(len(table))) / np.sqrt(2))
    tobit, found = cf.tobit(FORMULA, table, cluster="village", weights="w"), {}
    for against in ("clad", "scls"):
        test = tobit.hausman_test(against)
        slope, half = test.table.loc["z", against], 1.96 * test.table.loc["z", f"{against} se"]
        row = {"estimate": slope, "lower": slope - half, "upper": slope + half}
        found[f"{against.upper()}, slope of z"] = estimate(row, -0.5)
        found[f"Hausman test against {against.upper()}"] = size(test)
    return found


def true_tobit(rng):
    table, index = regressors(rng)
    fit = cf.tobit(FORMULA, observed(table, index + rng.standard_normal(len(table))))
    return {f"Hausman test against {name.upper()}": size(fit.hausman_test(name)) for name in ("clad", "scls")}


def heaped(rng):
    """Whole numbers whose quantiles lie near a step, and hours of which many are reported as 2,000."""
    d, noise, firm = rng.integers(0, 2, 600), rng.standard_normal(600), np.arange(600) % 40
    counts = pd.DataFrame({"d": d, "firm": firm, "y": np.maximum(np.round(2.47 + d + 2 * noise), 0)})
    shared = 0.4 * rng.standard_normal(40)[firm] + np.sqrt(0.84) * noise
    clustered = counts.assign(y=np.maximum(np.round(2.47 + d + 2 * shared), 0))
    hours = np.maximum(1450 + 400 * d + 700 * noise, 0)
    hours = counts.assign(y=np.where((np.abs(hours - 2000) < 400) & (rng.random(600) < 0.6), 2000, hours))

    def slope(fit, truth, biased=False):
        """An end can lie on the truth itself, where rounding must not decide."""
        row = fit.tidy().loc["d"]
        return estimate(
            {"estimate": row["estimate"], "lower": row["lower"] - 1e-9, "upper": row["upper"] + 1e-9}, truth, biased
        )

    return {
        "Whole numbers": slope(cf.clad("y ~ d", counts), 1),
        "Whole numbers, by the sandwich": slope(cf.clad("y ~ d", counts, vcov="robust"), 1, biased=True),
        "Whole numbers in 40 clusters, quantile 0.7": slope(
            cf.clad("y ~ d", clustered, quantile=0.7, cluster="firm"), 1
        ),
        "Hours heaped at 2,000": slope(cf.clad("y ~ d", hours), 550),
    }


@functools.cache
def triples(rows):
    return np.array(list(itertools.combinations(range(rows), 3)))


def against_enumeration(rng):
    design = np.column_stack([np.ones(60), rng.standard_normal((60, 2))])
    y = np.maximum(design @ [0.3, 1, -0.5] + rng.standard_t(3, 60), 0)
    fit = cf.clad("y ~ a + b", pd.DataFrame({"y": y, "a": design[:, 1], "b": design[:, 2]}))
    planes = np.linalg.solve(design[triples(60)], y[triples(60)][..., None])[..., 0]
    lowest = np.abs(y - np.maximum(planes @ design.T, 0)).sum(axis=1).min() / 2
    return {"The search finds the lowest vertex": right(fit.objective <= lowest * (1 + 1e-9), 0.99)}


STUDIES = [
    Study("CLAD against enumeration, n = 60", against_enumeration, 200),
    Study(
        "CLAD and SCLS: heteroskedastic t(3) errors, a quarter censored",
        functools.partial(without_normality, lift=1.0),
        300,
        COVERAGE,
    ),
    Study(
        "CLAD and SCLS: heteroskedastic t(3) errors, half censored",
        functools.partial(without_normality, lift=0.0),
        300,
        COVERAGE,
    ),
    Study("CLAD at an upper quantile", upper_quantile, 200, COVERAGE),
    Study(
        "CLAD at the quantile 0.9, n = 200",
        functools.partial(few_informing, rows=200, quantile=0.9, lift=2.5),
        500,
        HARD_COVERAGE,
    ),
    Study(
        "CLAD in 10 clusters, half censored",
        functools.partial(few_informing, rows=400, lift=0.0, clusters=10),
        500,
        HARD_COVERAGE,
    ),
    Study("CLAD and SCLS: sandwich or bootstrap", sandwich_or_bootstrap, 150, COVERAGE),
    Study("CLAD and SCLS: clusters and weights", survey, 300, COVERAGE),
    # An estimate that moves in jumps has no interval that covers exactly 95%.
    Study("CLAD on heaped outcomes, n = 600", heaped, 200, (0.92, 1.0)),
    Study("CLAD and SCLS against a true Tobit", true_tobit, 300),
]
