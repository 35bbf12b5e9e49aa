"""What the sweep and the memory table run: the shapes of data, every estimator, and every call after a fit."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import cornerfit as cf
from benchmarks.data import censor, index, regressors, terms


class Shape(NamedTuple):
    columns: int = 10
    share: float = 0.35
    ordered: bool = False
    periods: int = 5
    group_rows: int = 100
    levels: int = 0  # of a factor in the formula
    spline: bool = False
    options: tuple = ()

    @property
    def regressors(self):
        return terms(self.columns) + " + kind" * bool(self.levels) + " + bs(age, df=8)" * self.spline

    @property
    def width(self):
        return self.columns + max(self.levels, 1) + 8 * self.spline

    def table(self, rows):
        rng = np.random.default_rng(7)
        table, standard = regressors(rows, self.columns, rng)
        spare, noise, first, choice = rng.standard_normal((4, rows))
        person, year = np.divmod(np.arange(rows), self.periods)
        signal, people = index(standard, rng), person[-1] + 1
        latent = signal + 0.6 * rng.standard_normal(people)[person] + noise + 0.3 * first
        y, works = censor(latent, self.share), (0.5 + spare + 0.3 * standard[0] + 0.3 * noise + choice > 0) * 1.0
        kinds = np.array([f"kind {i}" for i in range(max(self.levels, 1))])
        table = table.assign(
            y=y,
            heavy=censor(signal + rng.standard_t(5, rows), self.share),
            works=works,
            spent=y * works,
            wage=np.where(works > 0, latent, np.nan),
            low=np.floor(latent),
            high=np.ceil(latent),
            share=y / (1 + y),
            spare=spare,
            y2=spare + first,
            other=np.maximum(spare + first, 0),
            third=censor(0.5 * signal + choice + 0.3 * noise),
            person=person,
            year=year + 1,
            group=person // max(self.group_rows // self.periods, 1),
            rater=rng.integers(0, 200, rows),
            cohort=np.array([0, self.periods // 2 + 1, self.periods])[person % 3],
            kind=rng.choice(kinds, rows),
            age=rng.uniform(20, 60, rows),
            w=rng.uniform(0.5, 2, people)[person],
        )
        return table.sort_values("y", ignore_index=True) if self.ordered else table


SHAPES = {
    "plain": Shape(),
    "5% censored": Shape(share=0.05),
    "95% censored": Shape(share=0.95),
    "sorted": Shape(ordered=True),
    "spline": Shape(spline=True),
    "weights": Shape(options=(("weights", "w"),)),
    "clusters": Shape(options=(("cluster", "group"),)),
    "50 levels": Shape(levels=50),
    "10x columns": Shape(columns=100),
    "10x levels": Shape(levels=500),
    "10x clusters": Shape(group_rows=10, options=(("cluster", "group"),)),
    "10x periods": Shape(periods=50),
}


class Call(NamedTuple):
    estimator: str
    formula: str
    options: dict

    def on(self, shape):
        return Call(self.estimator, self.formula.format(shape.regressors), self.options | dict(shape.options))

    def fit(self, data):
        return getattr(cf, self.estimator)(self.formula, data, **self.options)

    def columns_of(self, table):
        words = set(re.findall(r"\w+", f"{self.formula} {list(self.options.values())}"))
        return table[[name for name in table if name in words]]

    def flags(self):
        def spelled(name, value):
            name = name.replace("_", "-")
            return [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]

        return [word for option in self.options.items() for word in spelled(*option)]


PANEL = {"entity": "person", "time": "year"}
ROLLOUT = PANEL | {"cohort": "cohort", "interact": False}
_CALLS = {
    "ols": ("ols", "y ~ {}", {}),
    "tobit": ("tobit", "y ~ {}", {}),
    "tobit rejected": ("tobit", "spent ~ {}", {}),
    "tobit scale": ("tobit", "y ~ {}", {"scale": "x0 + x1"}),
    "tobit t": ("tobit", "heavy ~ {}", {"dist": "t"}),
    "tobit absorb": ("tobit", "y ~ {}", {"absorb": "group"}),
    "tobit absorb robust": ("tobit", "y ~ {}", {"absorb": "group", "vcov": "robust"}),
    "tobit bootstrap": ("tobit", "y ~ {}", {"vcov": "bootstrap", "reps": 20}),
    "tobit means": ("tobit", "y ~ {}", {"means": "person"}),
    "probit": ("probit", "works ~ {}", {}),
    "probit absorb": ("probit", "works ~ {}", {"absorb": "group"}),
    "logit": ("logit", "works ~ {}", {}),
    "fractional": ("fractional", "share ~ {}", {}),
    "exponential": ("exponential", "y ~ {}", {}),
    "exponential absorb": ("exponential", "y ~ {}", {"absorb": "group"}),
    "interval": ("interval", "low + high ~ {}", {}),
    "truncated": ("truncated", "y ~ {}", {}),
    "hurdle": ("hurdle", "y ~ {}", {}),
    "hurdle cragg": ("hurdle", "y ~ {}", {"amount": "truncnormal"}),
    "hurdle fractional": ("hurdle", "share ~ {}", {"amount": "fractional"}),
    "hurdle beta": ("hurdle", "share ~ {}", {"amount": "beta"}),
    "double hurdle": ("double_hurdle", "spent ~ {}", {"select": "spare + x0"}),
    "heckman": ("heckman", "wage ~ {}", {"select": "works ~ spare + x0"}),
    "ivtobit": ("ivtobit", "y ~ {} + [y2 ~ spare]", {}),
    "ivtobit control": ("ivtobit", "y ~ {} + [y2 ~ spare]", {"method": "control"}),
    "iv ols": ("ols", "y ~ {} + [y2 ~ spare]", {}),
    "iv probit": ("probit", "I(y > 0) ~ {} + [y2 ~ spare]", {}),
    "iv fractional": ("fractional", "share ~ {} + [y2 ~ spare]", {}),
    "iv exponential": ("exponential", "y ~ {} + [y2 ~ spare]", {}),
    "panel random": ("panel_tobit", "y ~ {}", PANEL),
    "panel correlated": ("panel_tobit", "y ~ {}", PANEL | {"model": "correlated"}),
    "panel fixed": ("panel_tobit", "y ~ {}", PANEL | {"model": "fixed"}),
    "multilevel intercept": ("tobit", "y ~ {} + (1 | person)", {}),
    "multilevel slope": ("tobit", "y ~ {} + (1 + spare | person)", {}),
    "multilevel nested": ("tobit", "y ~ {} + (1 | group / person)", {}),
    "multilevel crossed": ("tobit", "y ~ {} + (1 | person) + (1 | rater)", {}),
    "multilevel probit": ("probit", "I(y > 0) ~ {} + (1 | person)", {}),
    "system bivariate": ("system", "y ~ {0}; other ~ {0}", {"outcome": "y"}),
    "system trivariate": ("system", "y ~ {0}; other ~ {0}; third ~ {0}", {"outcome": "y"}),
    "system selected": ("system", "works ~ {0} + spare, probit; y ~ {0}, when=works == 1", {"outcome": "y"}),
    "system treatment": ("system", "works ~ {0} + spare, probit; y ~ {0} + works", {"outcome": "y"}),
    "did tobit": ("did", "y ~ {}", ROLLOUT),
    "did exponential": ("did", "y ~ {}", ROLLOUT | {"model": "exponential"}),
    "compare": ("compare", "y ~ {}", {}),
    "clad": ("clad", "y ~ {}", {}),
    "scls": ("scls", "y ~ {}", {}),
}
ESTIMATORS = {name: Call(*call) for name, call in _CALLS.items()}
_PLAIN = (
    *("predict", "effects", "means", "decompose", "residuals", "simulate", "summary", "diagnose", "tidy", "maxima"),
    *("heteroskedasticity_test", "normality_test", "reset_test", "probit_test", "hausman_test", "mean_test"),
    *("exogeneity_test", "overidentification_test", "first_stages", "anderson_rubin", "entity_effects"),
    *("group_effects", "variance_test", "icc", "independence_test", "treatment_effects", "event_study"),
    "pretrend_test",
)
# By label, the method that a fit must have and its options.
_METHODS = {
    **{name: (name, {}) for name in _PLAIN},
    **{f"vcov {kind}": ("with_vcov", {"vcov": kind}) for kind in ("eim", "opg", "robust")},
    "vcov cluster": ("with_vcov", {"cluster": "group"}),
    "predict interval": ("predict", {"interval": 0.95}),
    "predict range": ("predict", {"prediction_interval": 0.9}),
    "effects at mean": ("effects", {"at": "mean"}),
    "effects by": ("effects", {"by": "cohort"}),
    "wald_test": ("wald_test", {"restrictions": "*x1"}),
    "score_test": ("score_test", {"terms": "age"}),
}


def later_calls(fit, folder):
    """The label of each call that the fit has, and a function that makes it."""
    for label, (method, options) in _METHODS.items():
        if hasattr(fit, method):
            yield label, partial(getattr(fit, method), **options)
    if hasattr(fit, "save"):
        yield "save", partial(fit.save, folder / "fit.json")
        yield "load", partial(cf.load, folder / "fit.json")
    yield "table", lambda: str(cf.table(fit))


def figures(fit, folder):
    for kind in ("curve", "distribution", "calibration", "residuals"):
        yield f"plot {kind}", partial(fit.plot, kind, ax=Figure().subplots())
    yield "coefplot", partial(cf.coefplot, fit, panels="none", ax=Figure().subplots())
    yield "report", partial(fit.report, folder / "report.html")


def calls_of_two(fit, call, table):
    """The calls that set a fit beside another."""
    smaller, other = (call._replace(formula=call.formula.replace(" + x1 ", new)).fit(table) for new in (" ", " + age "))
    yield "lr_test", partial(cf.lr_test, smaller, fit)
    yield "vuong_test", partial(cf.vuong_test, other, fit)
    yield "compare", partial(cf.compare, [other, fit], folds=None)
    yield "pool", partial(cf.pool, [fit, call.fit(table.assign(x2=table.x2 + 1e-3 * table.x2.std() * table.w))])
