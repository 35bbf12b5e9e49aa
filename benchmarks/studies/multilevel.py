from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import cornerfit as cf
from benchmarks.simulation import Study, estimate, size

ORDER = 4.5
TITLE = "Multilevel models"
SD = {"group": 0.8, "slope": 0.5, "region": 0.5, "rater": 0.5}


def draw(rng, groups, balanced, censored, further=None):
    """The table, the index without effects, and the latent outcome's spread in each row. Groups have 8 rows on
    average, and the regressor `d` is the same in all of a group's."""
    sizes = np.full(groups, 8) if balanced else rng.geometric(1 / 8, groups)
    group = np.repeat(np.arange(groups), sizes)
    x, rater = rng.standard_normal(len(group)), rng.integers(0, 30, len(group))
    terms = {"group": (group, 1.0), "slope": (group, x), "region": (group // 10, 1.0), "rater": (rater, 1.0)}
    used = {name: terms[name] for name in ("group", further) if name}
    spread = np.sqrt(1 + sum((SD[name] * column) ** 2 for name, (_, column) in used.items()))
    index = x + 0.5 * (group % 2) - 0.25 - stats.norm.ppf(censored) * np.sqrt(1.06 + np.mean(spread**2))
    effects = sum(SD[name] * rng.standard_normal(codes.max() + 1)[codes] * z for name, (codes, z) in used.items())
    y = np.maximum(index + effects + rng.standard_normal(len(group)), 0)
    columns = {"y": y, "x": x, "d": group % 2, "group": group, "region": group // 10, "rater": rater}
    return pd.DataFrame(columns), index, spread


def parameters(fit, truths, prefix=""):
    table = fit.tidy()
    return {prefix + name: estimate(table.loc[name], truth) for name, truth in truths.items()}


def intercepts(rng, **design):
    table, index, spread = draw(rng, **design)
    fit, share = cf.tobit("y ~ x + d + (1 | group)", table), SD["group"] ** 2 / spread**2
    return parameters(fit, {"x": 1.0, "d": 0.5, "sd.group.Intercept": SD["group"], "sigma": 1.0}) | {
        "Average effect of x": estimate(fit.effects(variables="x").iloc[0], stats.norm.cdf(index / spread).mean()),
        "Intraclass correlation": estimate(fit.icc().iloc[0], share),
    }


def slopes(rng, **design):
    fit = cf.tobit("y ~ x + d + (1 + x | group)", draw(rng, **design, further="slope")[0])
    idle = cf.tobit("y ~ x + d + (1 + x | group)", draw(rng, **design)[0])
    truths = {"x": 1.0, "d": 0.5, "sd.group.x": SD["slope"], "corr.group.Intercept.x": 0.0}
    return parameters(fit, truths) | {"Test of a slope that does not vary": size(idle.variance_test("group.x"))}


def further_levels(rng, **design):
    nested = cf.tobit("y ~ x + d + (1 | region/group)", draw(rng, **design, further="region")[0])
    crossed = cf.tobit("y ~ x + d + (1 | group) + (1 | rater)", draw(rng, **design, further="rater")[0])
    probit = cf.probit("I(y > 0) ~ x + d + (1 | group)", draw(rng, **design)[0])
    return (
        parameters(nested, {"x": 1.0, "d": 0.5, "sd.region.Intercept": SD["region"]}, "Nested: ")
        | parameters(crossed, {"x": 1.0, "d": 0.5, "sd.group.Intercept": SD["group"]}, "Crossed: ")
        | parameters(probit, {"x": 1.0, "d": 0.5, "sd.group.Intercept": SD["group"]}, "Probit: ")
    )


def crossed(rng, **design):
    """A rare outcome strains the approximation."""
    fit = cf.tobit("y ~ x + d + (1 | group) + (1 | rater)", draw(rng, **design, further="rater")[0])
    return parameters(fit, {"x": 1.0, "d": 0.5, "sd.group.Intercept": SD["group"], "sigma": 1.0})


def few_years(rng):
    """Short groups with skewed posteriors, beside a factor with few levels."""
    person, year = np.divmod(np.arange(2_400), 8)
    x = rng.standard_normal(len(person))
    latent = -1.2 + x + rng.standard_normal(300)[person] + 0.3 * rng.standard_normal(8)[year]
    table = {"y": np.maximum(latent + rng.standard_normal(len(x)), 0), "x": x, "person": person, "year": year}
    fit = cf.tobit("y ~ x + (1 | person) + (1 | year)", table)
    return parameters(fit, {"x": 1.0, "sd.person.Intercept": 1.0, "sd.year.Intercept": 0.3, "sigma": 1.0})


def study(name, sample, groups, balanced, censored, reps):
    title = f"Multilevel {name}, {groups} {'' if balanced else 'un'}balanced groups, {censored:.0%} censored"
    design = {"groups": groups, "balanced": balanced, "censored": censored}
    return Study(title, partial(sample, **design), reps, coverage=(0.92, 0.98))


DESIGNS = [(30, True, 0.4), (30, False, 0.8), (500, False, 0.4), (500, True, 0.8)]
STUDIES = [
    *(study("intercepts", intercepts, *design, 1000) for design in DESIGNS),
    *(study("slopes", slopes, *design, 400) for design in DESIGNS),
    study("nested, crossed and probit fits", further_levels, 500, False, 0.5, 300),
    study("crossed fits", crossed, 100, False, 0.9, 400),
    Study("Multilevel crossed fits, 300 people in 8 years", few_years, 400, coverage=(0.92, 0.98)),
]
