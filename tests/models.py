"""One call of every model, on one table that suits them all."""

import numpy as np

import cornerfit as cf
from tests.helpers import draw

TERMS = "x + z + d + region"
SHARE = "minimum(y / 3, 1)"
PANEL = {"entity": "person", "time": "year"}


def everything(rng, n=600):
    table = draw(rng, n).assign(person=np.arange(n) // 4, year=2000 + np.arange(n) % 4)
    by_person = table.groupby("person").transform("first")
    effect, first_error, choice = rng.standard_normal(n // 4)[table.person], *rng.standard_normal((2, n))
    table = table.assign(
        village=by_person.village, w=by_person.w, copies=by_person.copies, spare=rng.standard_normal(n)
    )
    table["y2"] = table["size"] / 3 + table.spare + first_error
    latent = table.latent + 0.6 * effect + 0.4 * first_error + 0.3
    table = table.assign(y=latent.clip(lower=0), low=np.floor(latent), high=np.ceil(latent), shift=0.1 * table["size"])
    table["works"] = (0.6 + table.spare + 0.5 * table.x + 0.3 * first_error + choice > 0) * 1
    return table.assign(wage=latent.where(table.works == 1), spent=table.y * table.works, stratum=table.village % 3)


def _call(estimator, formula, **own):
    return lambda data, **options: getattr(cf, estimator)(formula, data, **own | options)


CALLS = {
    "ols": _call("ols", f"y ~ {TERMS}"),
    "tobit": _call("tobit", f"y ~ {TERMS}"),
    "tobit scale t": _call("tobit", f"y ~ {TERMS}", scale="x", dist="t", df=8, right=3),
    "tobit absorb": _call("tobit", f"y ~ {TERMS}", absorb="year"),
    "probit": _call("probit", f"works ~ {TERMS}"),
    "logit": _call("logit", f"works ~ {TERMS}"),
    "fractional": _call("fractional", f"{SHARE} ~ {TERMS}"),
    "interval": _call("interval", f"low + high ~ {TERMS}"),
    "truncated": _call("truncated", f"y ~ {TERMS}"),
    "hurdle": _call("hurdle", f"y ~ {TERMS}", amount="lognormal"),
    "hurdle cragg": _call("hurdle", f"y ~ {TERMS}", amount="truncnormal", select="x + z", scale="x"),
    "hurdle gamma": _call("hurdle", f"y ~ {TERMS}", amount="gamma", link="logit"),
    "hurdle fractional": _call("hurdle", f"{SHARE} ~ {TERMS}", amount="fractional", link="logit"),
    "hurdle beta": _call("hurdle", f"{SHARE} ~ {TERMS}", amount="beta"),
    "hurdle smearing": _call("hurdle", f"y ~ {TERMS}", smearing=True),
    "double hurdle": _call("double_hurdle", f"spent ~ {TERMS}", select="spare + x"),
    "double hurdle correlated": _call("double_hurdle", f"spent ~ {TERMS}", select="spare + x", correlated=True),
    "heckman": _call("heckman", f"wage ~ {TERMS}", select="works ~ spare + x", method="ml"),
    "heckman twostep": _call("heckman", f"wage ~ {TERMS}", select="works ~ spare + x", method="twostep"),
    "heckman log": _call("heckman", f"spent ~ {TERMS}", select="spare + x + z", log=True),
    "poisson": _call("exponential", f"y ~ {TERMS}"),
    "nls": _call("exponential", f"y ~ {TERMS}", method="nls"),
    "iv": _call("ivtobit", f"y ~ {TERMS} + [y2 ~ spare + size]"),
    "iv control": _call("ivtobit", f"y ~ {TERMS} + [y2 ~ spare + size]", method="control", asf="normal"),
    "iv empirical": _call("ivtobit", f"y ~ {TERMS} + [y2 ~ spare + size]", method="control", asf="empirical"),
    "iv newey": _call("ivtobit", f"y ~ {TERMS} + [y2 ~ spare + size]", method="newey"),
    "iv binary": _call("ivtobit", f"y ~ {TERMS} + [works ~ spare]"),
    "iv ols": _call("ols", f"y ~ {TERMS} + [y2 ~ spare + size]"),
    "iv ols absorb": _call("ols", f"y ~ {TERMS} + [y2 ~ spare + size]", absorb="year"),
    "iv probit": _call("probit", f"I(y > 1) ~ {TERMS} + [y2 ~ spare + size]"),
    "iv probit absorb": _call("probit", f"I(y > 1) ~ {TERMS} + [y2 ~ spare + size]", absorb="year"),
    "iv probit binary": _call("probit", f"I(y > 1) ~ {TERMS} + [works ~ spare]"),
    "iv fractional": _call("fractional", f"{SHARE} ~ {TERMS} + [y2 ~ spare + size]"),
    "iv poisson": _call("exponential", f"y ~ {TERMS} + [y2 ~ spare + size]"),
    **{
        f"panel {model}": _call("panel_tobit", f"y ~ {TERMS}", model=model, **PANEL)
        for model in ("random", "correlated", "dynamic", "fixed")
    },
    "panel pooled": _call("panel_tobit", f"y ~ {TERMS} + lag(y)", model="pooled", **PANEL),
    "panel fixed lad": _call("panel_tobit", f"y ~ {TERMS}", model="fixed", loss="lad", **PANEL),
    "multilevel": _call("tobit", f"y ~ {TERMS} + (1 | person)"),
    "multilevel hurdle": _call("hurdle", f"y ~ {TERMS} + (1 | person)", select=TERMS),
    "system": _call("system", f"works ~ spare + x, probit; y ~ {TERMS}, when=works == 1", outcome="y"),
    "clad": _call("clad", f"y ~ {TERMS}"),
    "scls": _call("scls", f"y ~ {TERMS}"),
}
