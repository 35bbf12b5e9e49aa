"""Instruments in the baselines. Unless a study says otherwise, the first stage's error is a centred gamma."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import cornerfit as cf
from benchmarks.simulation import Rate, Study, estimate, hard_size, right, size

ORDER = 3
TITLE = "Instruments in other models"
N = 1000
TERMS, LONE = "x + [w ~ z1 + z2]", "x + [w ~ z1]"
COVERS = (0.93, 0.97)
SKEWED = stats.gamma(4, loc=-2, scale=0.5)  # variance 1, skewness 1
QUANTILES = SKEWED.ppf((np.arange(2000) + 0.5) / 2000)


def first_stage(rng, rows=N, strengths=(0.5, 0.5), v=None):
    table = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["x", "z1", "z2"])
    v = SKEWED.rvs(rows, random_state=rng) if v is None else v
    return table.assign(w=0.3 * table.x + table[["z1", "z2"]] @ strengths + v), v


def shared(fit, harmless, slope, effect):
    """`harmless` is a fit to rows in which w is exogenous."""
    return {
        "Slope": estimate(fit.tidy().loc["w"], slope),
        "Average effect": estimate(fit.effects(variables="w").iloc[0], effect),
        "Anderson–Rubin set covers": Rate(slope in fit.anderson_rubin(), COVERS),
        "Overidentification test": size(fit.overidentification_test()),
        "Exogeneity test": size(harmless.exogeneity_test()),
    }


def linear(rng):
    table, v = first_stage(rng, 200)
    y = 0.5 * table.x + table.w + rng.standard_normal(200) * np.sqrt(0.2 + 0.4 * table.z1**2)
    fit, harmless = (cf.ols(f"y ~ {TERMS}", table.assign(y=y + theta * v)) for theta in (0.8, 0.0))
    return shared(fit, harmless, 1, 1)


def absorbed(rng):
    """Levels of two rows, which shift the instrument, the regressor and the outcome."""
    (table, v), level = first_stage(rng), np.arange(N) // 2
    shift = rng.standard_normal(N // 2)[level]
    table = table.assign(z1=table.z1 + shift, w=table.w + shift, level=level, town=level // 20)
    table["y"] = 0.5 * table.x + table.w + shift + 0.8 * v + 0.6 * rng.standard_normal(N)
    fit, found = cf.ols(f"y ~ {TERMS}", table, absorb="level"), {}
    for label, one in (("Robust", fit), ("25 clusters", fit.with_vcov(cluster="town"))):
        found[f"{label}: slope"] = estimate(one.tidy().loc["w"], 1)
        found[f"{label}: Anderson–Rubin set covers"] = Rate(1 in one.anderson_rubin(), COVERS)
        found[f"{label}: overidentification test"] = hard_size(one.overidentification_test())
    return found


def probit(rng):
    table, v = first_stage(rng)
    index, noise = (0.5 * table.x + 0.6 * table.w).to_numpy(), 0.8 * rng.standard_normal(N)
    effect = 0.6 / 0.8 * stats.norm.pdf((index[:, None] + 0.6 * QUANTILES[5::10]) / 0.8).mean()
    fit, harmless = (cf.probit(f"y ~ {TERMS}", table.assign(y=index + rho * v + noise > 0)) for rho in (0.6, 0.0))
    return shared(fit, harmless, 0.6, effect)


def small_probit(rng):
    x, *z, v, noise = rng.standard_normal((6, 50))
    table = pd.DataFrame({"x": x, "z1": z[0], "z2": z[1], "z3": z[2], "w": 0.3 * x + 0.6 * sum(z) + v})
    index, formula = 0.5 + 0.5 * x + 0.4 * table.w + 0.8 * noise, "y ~ x + [w ~ z1 + z2 + z3]"
    fit, harmless = (cf.probit(formula, table.assign(y=index + rho * v > 0)) for rho in (0.6, 0.0))
    return {
        "Anderson–Rubin test": hard_size(fit.anderson_rubin_test(0.4)),
        "Overidentification test": hard_size(fit.overidentification_test()),
        "Exogeneity test": hard_size(harmless.exogeneity_test()),
    }


def probit_of_binary(rng):
    table, v = first_stage(rng, v=rng.standard_normal(N))
    table["w"] = (table.w > 0) * 1
    table["y"] = 0.5 * table.x + 0.6 * table.w + 0.6 * v + 0.8 * rng.standard_normal(N) > 0
    fit, effect = cf.probit(f"y ~ {TERMS}", table), special.ndtr(0.5 * table.x + 0.6) - special.ndtr(0.5 * table.x)
    return {
        "Slope": estimate(fit.tidy().loc["w"], 0.6),
        "Average effect": estimate(fit.effects(variables="w").iloc[0], effect.mean()),
    }


def share(rng):
    table, v = first_stage(rng)
    index = (0.5 * table.x + 0.6 * table.w).to_numpy()
    effect = 0.6 * stats.logistic.pdf(index[:, None] + 0.8 * QUANTILES[5::10]).mean()
    draws = (rng.binomial(4, special.expit(index + theta * v)) / 4 for theta in (0.8, 0.0))
    return shared(*(cf.fractional(f"y ~ {TERMS}", table.assign(y=y)) for y in draws), 0.6, effect)


def count(rng):
    table, v = first_stage(rng)
    index = (0.3 * table.x + 0.2 * table.w).to_numpy()
    effect = 0.2 * np.exp(index).mean() * np.exp(-0.4) / (1 - 0.1) ** 4  # the gamma's mean of exp(0.2·v)
    draws = (rng.poisson(np.exp(index + theta * v) * rng.gamma(4, 0.25, N)) for theta in (0.2, 0.0))
    return shared(*(cf.exponential(f"y ~ {TERMS}", table.assign(y=y)) for y in draws), 0.2, effect)


def absorbed_count(rng):
    """Levels of four rows, about half of which have only zeros."""
    (table, v), level = first_stage(rng), np.arange(N) // 4
    shift = 0.7 * rng.standard_normal(N // 4)[level]
    table = table.assign(z1=table.z1 + shift, w=table.w + shift, level=level)
    index, own = 0.2 * table.x + 0.4 * table.w + 0.3 * shift - 2, v.reshape(-1, 4).mean(axis=1)[level]
    effect = 0.4 * np.exp(index + 0.3 * own).mean() * np.exp(0.3 * (v - own)).mean()
    draws = (table.assign(y=rng.poisson(np.exp(index + theta * v))) for theta in (0.3, 0.0))
    return shared(*(cf.exponential(f"y ~ {TERMS}", y, absorb="level", cluster="level") for y in draws), 0.4, effect)


def within_levels(estimator, length, rng, **errors):
    """Levels that shift the instrument, the regressor and the outcome. A level's effect includes its mean error."""
    rows = max(N, 40 * length)
    (table, v), level = first_stage(rng, rows), np.arange(rows) // length
    shift, own = 0.7 * rng.standard_normal(rows // length)[level], v.reshape(-1, length).mean(axis=1)[level]
    table = table.assign(z1=table.z1 + shift, w=table.w + shift, level=level)
    index, noise = (0.5 * table.x + 0.4 * table.w + 0.5 * shift).to_numpy(), 0.8 * rng.standard_normal(rows)
    at = (index + 0.6 * own)[:, None] + 0.6 * np.quantile(v - own, (np.arange(200) + 0.5) / 200)
    outcome, slope = {
        "probit": (lambda index: index + noise > 0, lambda at: stats.norm.pdf(at / 0.8) / 0.8),
        "ivtobit": (lambda index: np.maximum(index + noise, 0), lambda at: special.ndtr(at / 0.8)),
        "fractional": (lambda index: rng.binomial(4, special.expit(index)) / 4, stats.logistic.pdf),
    }[estimator]
    draws = (table.assign(y=outcome(index + theta * v)) for theta in (0.6, 0.0))
    fits = (getattr(cf, estimator)(f"y ~ {TERMS}", y, absorb="level", **errors) for y in draws)
    return shared(*fits, 0.4, 0.4 * slope(at).mean())


def few_units(clustered, rng):
    """Three instruments, on 10 clusters that share part of every column or on 50 heteroskedastic rows."""
    town = np.arange(500 if clustered else 50) // 50
    columns = rng.standard_normal((6, len(town)))
    x, *z, v, noise = 0.6 * rng.standard_normal((6, 10))[:, town] + 0.8 * columns if clustered else columns
    spread, errors = (1.0, {"cluster": "town"}) if clustered else (np.sqrt(0.5 + 0.5 * z[0] ** 2), {})
    table = pd.DataFrame({"x": x, "z1": z[0], "z2": z[1], "z3": z[2], "w": 0.3 * x + 0.6 * sum(z) + v, "town": town})
    index, formula, found = 0.5 + 0.5 * x + 0.4 * table.w, "y ~ x + [w ~ z1 + z2 + z3]", {}
    for label, fitted in {
        "2SLS": lambda u: cf.ols(formula, table.assign(y=index + u + 0.8 * spread * noise), **errors),
        "Tobit": lambda u: cf.ivtobit(formula, table.assign(y=np.maximum(index + u + 0.8 * noise, 0)), **errors),
    }.items():
        fit = fitted(0.6 * v)
        found[f"{label}: exogeneity test"] = hard_size(fitted(0.0).exogeneity_test())
        found[f"{label}: overidentification test"] = hard_size(fit.overidentification_test())
        found[f"{label}: Anderson–Rubin test"] = hard_size(fit.anderson_rubin_test(0.4))
    useless = cf.ols(formula, table.assign(y=index + noise, w=0.3 * x + spread * v), **errors)
    return found | {"First-stage F": Rate(useless.first_stages().loc["w", "pvalue"] < 0.05, (0.025, 0.075))}


def weak(rng):
    """One instrument, and normal errors with a correlation of 0.8."""
    found = {}
    for mean in (4, 30):
        table, v = first_stage(rng, strengths=(np.sqrt((mean - 1) / N), 0.0), v=rng.standard_normal(N))
        index = 0.5 * table.x + 0.3 * table.w
        table["y"] = index + 0.8 * v + 0.6 * rng.standard_normal(N)
        linear, binary = cf.ols(f"y ~ {LONE}", table), cf.probit(f"I(y > 0) ~ {LONE}", table)
        effect = estimate(binary.effects(variables="w").iloc[0], 0.3 * stats.norm.pdf(index).mean())
        found[f"F near {mean}: 2SLS slope"] = estimate(linear.tidy().loc["w"], 0.3)
        found[f"F near {mean}: probit slope"] = estimate(binary.tidy().loc["w"], 0.3)
        found[f"F near {mean}: probit's average effect"] = right(effect.covered, 0.92)
    return found


STUDIES = [
    Study("2SLS, 200 heteroskedastic rows", linear),
    Study("2SLS with absorbed levels of two rows", absorbed),
    Study("IV probit, skewed first stage", probit, reps=600),
    Study("IV probit on 50 rows, three instruments", small_probit, reps=600),
    Study("IV probit, a binary endogenous regressor", probit_of_binary, reps=600),
    Study("Fractional logit with a control function, skewed first stage", share, reps=600),
    Study("Exponential mean with a control function, skewed first stage", count, reps=600),
    Study("Exponential mean with a control function and absorbed levels", absorbed_count, reps=600),
    *(
        Study(f"{name} with absorbed levels of {length} rows", partial(within_levels, estimator, length), reps=400)
        for estimator, name in {
            "probit": "IV probit",
            "ivtobit": "IV Tobit",
            "fractional": "IV fractional logit",
        }.items()
        for length in (10, 50)
    ),
    Study("Tests of the instruments, 10 clusters", partial(few_units, True)),
    Study("Tests of the instruments, 50 rows", partial(few_units, False)),
    Study("2SLS and IV probit, one weak instrument", weak, 500, (0.92, 0.98)),
]
