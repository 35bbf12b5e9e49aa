"""The fits that `saved/<version>/` holds, and every number that each of them must go on giving."""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.models import CALLS, PANEL, TERMS, everything

SAVED = Path(__file__).with_name("saved")


def table():
    rows = everything(np.random.default_rng(1))
    rng = np.random.default_rng(2)
    rows = rows.assign(shop=rng.choice(list("abcd"), len(rows)), floor=rng.choice([0.0, 0.5, 1.0], len(rows)))
    rows = rows.assign(sold=rows.y.where(rows.shop != "d", 0.0), seen=np.maximum(rows.y, rows.floor))
    rows = rows.assign(cap=rng.choice([2.5, 3.5], len(rows)), pay=np.exp(rows.y)).round(4)
    rows = rows.assign(**{shop: (rows.shop == shop) * 1 for shop in "abc"}, below=rows.y <= rows.floor)
    return rows.assign(sizesq=rows["size"] ** 2 / 10, dx=rows.d * rows.x, seen=np.minimum(rows.seen, rows.cap))


SPLINES = (
    "y ~ bs(x, df=5) + poly(z, 2) + cr(size, df=3, constraints='center') + scale(w) + C(region, Treatment('west'))"
)
CASES = {name.replace(" ", "-"): call for name, call in CALLS.items()} | {
    "multilevel": lambda data: cf.tobit(f"y ~ {TERMS} + (1 + x | person)", data),
    "multilevel-hurdle": lambda data: cf.hurdle("y ~ x + z + d + (1 | village)", data, select="x + z"),
    "multilevel-logit": lambda data: cf.logit("I(y > 0) ~ x + z + d + (1 | person)", data),
    "multilevel-probit": lambda data: cf.probit("I(y > 0) ~ x + z + d + (1 | village/person)", data),
    "means": lambda data: cf.tobit(f"y ~ {TERMS}", data, means="person", subset="size > 2"),
    "multilevel-interval": lambda data: cf.interval("low + high ~ x + z + d + (1 | person) + (1 | year)", data),
    "panel-conditional": lambda data: CALLS["panel dynamic"](data, initial="conditional"),
    "splines": lambda data: cf.tobit(SPLINES, data, scale="center(x)"),
    "separation": lambda data: cf.tobit("sold ~ x + z + shop", data),
    "separation-hurdle": lambda data: cf.hurdle("sold ~ x + z + shop", data, amount="gamma"),
    "collinear": lambda data: cf.tobit("y ~ x + z + size + shift", data),
    "linked": lambda data: cf.tobit("y ~ x + d + dx + size + sizesq", data),
    "constrained": lambda data: cf.tobit(f"y ~ {TERMS}", data, constraints="x = -2*z, sigma = 1.2"),
    "dummies": lambda data: cf.tobit("y ~ x + z + d + a + b + c", data),
    "flagged": lambda data: cf.tobit(f"seen ~ {TERMS}", data, left_censored="below", right="cap"),
    "hurdle-capped": lambda data: cf.hurdle(f"y ~ {TERMS}", data, right=3),
    "iv-binary-spare": lambda data: cf.ivtobit(f"y ~ {TERMS} + [works ~ spare + size]", data),
    "iv-mixed": lambda data: cf.ivtobit(f"y ~ {TERMS} + [works + y2 ~ spare + size]", data),
    "iv-absorb": lambda data: CALLS["iv empirical"](data, absorb="village"),
    "iv-fractional-absorb": lambda data: CALLS["iv fractional"](data, absorb="village", cluster="village"),
    "iv-plain": lambda data: CALLS["iv binary"](data).conditional_fit(),
    "iv-probit-plain": lambda data: CALLS["iv probit binary"](data).conditional_fit(),
    "survey": lambda data: cf.tobit(f"y ~ {TERMS}", data, weights="w", cluster="village", strata="stratum"),
    "survey-fpc": lambda data: cf.tobit(f"y ~ {TERMS}", data, cluster="village", strata="stratum", fpc=0.2),
    "two-way": lambda data: cf.tobit(f"y ~ {TERMS}", data, cluster=["village", "person"], offset="shift"),
    "frequencies": lambda data: cf.tobit(f"y ~ {TERMS}", data, freq_weights="copies"),
    "bootstrap": lambda data: cf.tobit("y ~ x + z + d", data, vcov="bootstrap", reps=25, seed=3),
    "limits-by-row": lambda data: cf.tobit(f"seen ~ {TERMS}", data, left="floor", right="cap"),
    "latent": lambda data: cf.tobit(f"seen ~ {TERMS}", data, left="floor", right="cap", target="latent"),
    "logged": lambda data: cf.tobit(f"log(pay) ~ {TERMS}", data),
    "iv-clustered": lambda data: cf.ivtobit(f"y ~ {TERMS} + [y2 ~ spare + size]", data, cluster="village"),
    "panel-clustered": lambda data: cf.panel_tobit(f"y ~ {TERMS}", data, cluster="village", **PANEL),
}

QUESTIONS = {
    "params": lambda fit, rows: fit.params,
    "covariance": lambda fit, rows: fit.cov_params(),
    "intervals": lambda fit, rows: fit.conf_int(),
    "percentile intervals": lambda fit, rows: fit.conf_int(method="percentile"),
    "statistics": lambda fit, rows: pd.Series(
        {name: getattr(fit, name) for name in ("nobs", "llf", "bic", "rsquared")}
    ),
    "censoring": lambda fit, rows: pd.Series(fit.censoring),
    "predict": lambda fit, rows: fit.predict(rows, interval=0.9),
    "predict probability": lambda fit, rows: fit.predict(rows, "probability"),
    "predict conditional": lambda fit, rows: fit.predict(rows, "conditional"),
    "predict quantile": lambda fit, rows: fit.predict(rows, quantile=0.8),
    "predict levels": lambda fit, rows: fit.predict(rows, levels=True),
    "effects": lambda fit, rows: fit.effects(data=rows)[["estimate", "se"]],
    "effects at the mean": lambda fit, rows: fit.effects(at="mean", data=rows)[["estimate", "se"]],
    "effects in levels": lambda fit, rows: fit.effects(levels=True, data=rows)[["estimate", "se"]],
    "means": lambda fit, rows: fit.means(by="d", data=rows)[["estimate", "se"]],
    "decompose": lambda fit, rows: fit.decompose("x", data=rows)[["estimate", "se"]],
    "first stages": lambda fit, rows: fit.first_stages(),
    "exogeneity": lambda fit, rows: pd.Series({"statistic": fit.exogeneity_test().statistic}),
}


def numbers(answer):
    """An answer as its labels and its values, with None for a value that is not finite."""
    frame = pd.DataFrame(answer).astype(float)
    values = frame.astype(object).where(np.isfinite(frame), None).to_numpy().tolist()
    return {"labels": [str(label) for label in frame.index], "values": values}


def asked(ask, fit):
    """An answer, and whether the fit warned that its rows would give a better one."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        return ask(fit), any("with_data" in str(warning.message) for warning in caught)


def assert_same_unless_it_asks_for_rows(ask, loaded, fit):
    """A loaded fit that asks for them still has the same estimates and errors, and no narrower interval."""
    (got, asks), want = asked(ask, loaded), ask(fit)
    by_degrees = want.columns.intersection(["pvalue", "lower", "upper"]) if asks else []
    assert got.drop(columns=by_degrees).equals(want.drop(columns=by_degrees))
    assert not (got["upper"] - got["lower"] < (want["upper"] - want["lower"]) * (1 - 1e-12)).any()


def assert_stored_answers(path):
    """That the fit in a format's folder opens, and gives the numbers that are kept beside it."""
    fit, rows = cf.load(path), pd.read_csv(path.with_name("rows.csv"))
    assert fit.title in str(fit.summary())
    for question, want in json.loads((path.parent / "answers" / path.name).read_text()).items():
        got, label = numbers(asked(partial(QUESTIONS[question], rows=rows), fit)[0]), f"{path.stem}: {question}"
        assert got["labels"] == want["labels"], label
        # A spline's slope comes from differences, which keep about seven digits.
        rtol = 1e-6 if path.stem == "splines" and question.startswith(("effects", "decompose")) else 1e-9
        assert_allclose(np.array(got["values"], float), np.array(want["values"], float), rtol, 1e-14, err_msg=label)
