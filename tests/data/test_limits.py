"""What was seen of an outcome: every way of saying it gives one fit, and every way of mistaking it is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import cornerfit as cf
from cornerfit.cli import main
from cornerfit.data.outcome.pileups import Tail, Tails
from tests.helpers import assert_maximises, assert_same_fit, refuses, warns
from tests.models import CALLS, everything

WELLS = Path(__file__).parents[1] / "reference" / "wells.csv"  # simulated
# R 4.5.3, survival 3.8.12: survreg(Surv(log(low), log(high), type = "interval2") ~ depth + farmland, dist = "gaussian")
SURVREG = {
    "Intercept": 1.1909236568469,
    "depth": -0.0305315513699,
    "farmland": 0.7914228612941,
    "sigma": 0.9441428449736,
}
SURVREG_ERRORS = [0.31149959263165, 0.00862093249548, 0.27064514665909, 0.12024526305989 * 0.9441428449736]
SURVREG_LLF, SURVREG_QUARTILE = -66.5477009205, -1.277784097  # the quartile at depth 60, off farmland

PANEL = {"entity": "site", "time": "visit"}
CENSORED = {
    "tobit": lambda formula, data, **options: cf.tobit(formula, data, **options),
    "iv": lambda formula, data, **options: cf.ivtobit(f"{formula} + [v ~ z]", data, **options),
    "pooled": lambda formula, data, **options: cf.panel_tobit(formula, data, model="pooled", **PANEL, **options),
    "random": lambda formula, data, **options: cf.panel_tobit(formula, data, **PANEL, **options),
    "dynamic": lambda formula, data, **options: cf.panel_tobit(formula, data, model="dynamic", **PANEL, **options),
}
NEED_EVERY_LIMIT = {
    "fixed": lambda formula, data, **options: cf.panel_tobit(formula, data, model="fixed", **PANEL, **options),
    "clad": cf.clad,
    "scls": cf.scls,
    "truncated": cf.truncated,
    "hurdle": cf.hurdle,
}


def assays(rng, limits=(0.6, 1.5), n=480):
    x, z, e, u = rng.standard_normal((4, n))
    site, lod = np.arange(n) // 4, rng.choice(limits, n)
    true = np.exp(0.9 + 0.8 * x + 0.3 * (z + u) + 0.5 * rng.standard_normal(n // 4)[site] + 0.7 * e)
    table = pd.DataFrame({"x": x, "z": z, "v": z + u, "site": site, "visit": np.arange(n) % 4, "lod": lod})
    table = table.assign(conc=np.maximum(true, lod), nd=true <= lod, loglod=np.log(lod))
    cells = [f"<{value:g}" if below else value for value, below in zip(table.conc, table.nd, strict=True)]
    return table.assign(cells=cells, zeros=table.conc.mask(table.nd, 0.0), blank=table.conc.mask(table.nd))


@pytest.fixture
def lab(rng):
    return assays(rng)


def same_numbers(got, want):
    assert_allclose([got.params, got.bse], [want.params, want.bse], rtol=1e-6)
    assert got.censoring == want.censoring


def test_the_command_gives_survregs_estimates_from_a_workbook_with_bounded_cells(tmp_path, capsys):
    table = pd.read_csv(WELLS)
    table["nitrate"] = [cell if cell[0] in "<>" else float(cell) for cell in table.nitrate]
    table.to_excel(book := tmp_path / "wells.xlsx", index=False)
    assert main(["tobit", str(book), "log(nitrate) ~ depth + farmland", "--save", str(tmp_path / "fit.json")]) == 0
    assert "Left-censored" in capsys.readouterr().out
    fit = cf.load(tmp_path / "fit.json")
    assert fit.params.to_dict() == pytest.approx(SURVREG, rel=1e-8)
    assert_allclose([*fit.bse, fit.llf], [*SURVREG_ERRORS, SURVREG_LLF], rtol=1e-6)
    assert fit.predict({"depth": 60, "farmland": 0}, quantile=0.25).item() == pytest.approx(SURVREG_QUARTILE)


WAYS = {
    "expression": ("conc", {"left": "log(lod)"}),
    "log of zero": ("zeros", {"left": "log(lod)"}),
    "flag and limit": ("conc", {"left": "log(lod)", "left_censored": "nd"}),
    "flag on blanks": ("blank", {"left": "log(lod)", "left_censored": "nd"}),
    "flag on zeros": ("zeros", {"left": "log(lod)", "left_censored": "zeros == 0"}),
    "cells and limit": ("cells", {"left": "log(lod)"}),
}
MARKS_ALONE = {"flag": ("conc", {"left_censored": "nd"}), "cells": ("cells", {})}


@pytest.mark.parametrize("model", [*CENSORED, *NEED_EVERY_LIMIT])
def test_every_way_of_giving_limits_by_row_gives_one_fit(lab, model):
    call = (CENSORED | NEED_EVERY_LIMIT)[model]
    want = call("log(conc) ~ x", lab, left="loglod")
    for column, options in (WAYS | MARKS_ALONE if model in CENSORED else WAYS).values():
        same_numbers(call(f"log({column}) ~ x", lab, **options), want)


@pytest.mark.parametrize("model", NEED_EVERY_LIMIT)
def test_marks_give_every_rows_limit_only_if_they_share_one(rng, model):
    call, shared = NEED_EVERY_LIMIT[model], assays(rng, [0.8])
    same_numbers(call("log(cells) ~ x", shared), call("log(conc) ~ x", shared, left=np.log(0.8)))
    with refuses("needs the left limit of every row"):
        call("log(conc) ~ x", assays(rng), left_censored="nd")


def test_a_flag_alone_decides_which_rows_are_censored(lab):
    lab.loc[lab.index[~lab.nd][:6], "conc"] = lab.lod * np.resize([1.0, 0.7], len(lab))
    fit = cf.tobit("log(conc) ~ x", lab, left="log(lod)", left_censored="nd")

    def loglik(p):
        z = (np.log(lab.conc) - p["Intercept"] - p["x"] * lab.x) / p["sigma"]
        return np.where(lab.nd, stats.norm.logcdf(z), stats.norm.logpdf(z) - np.log(p["sigma"]))

    assert_maximises(fit, loglik)


def test_other_spellings_of_a_flag(lab):
    want = cf.tobit("log(conc) ~ x", lab, left="loglod")
    lab["qualifier"] = np.where(lab.nd, "<", np.where(lab.x > 1, "J", None))
    lab["word"], lab["only there"] = lab.conc.astype(object).mask(lab.nd, "ND"), lab.loglod.where(lab.nd)
    lab["named"], lab["own"] = lab.word.replace("ND", "<LOD"), lab.loglod.where(lab.nd, -np.inf)
    for column, options in [
        ("conc", {"left_censored": "qualifier == '<'"}),
        ("word", {"left": "loglod", "left_censored": "word == 'ND'"}),
        ("named", {"left": "loglod"}),
        ("blank", {"left": "only there", "left_censored": "nd"}),
        ("conc", {"left": "own"}),
    ]:
        fit = cf.tobit(f"log({column}) ~ x", lab, **options)
        same_numbers(fit, want)
        assert "latent" in fit.effects().title
    flipped = cf.tobit("I(-log(cells)) ~ x", lab)
    assert (flipped.censoring["right"], flipped.params["x"]) == (lab.nd.sum(), pytest.approx(-want.params["x"]))


def test_the_recorded_outcome_needs_every_rows_limit(lab):
    marked, full = cf.tobit("log(cells) ~ x", lab), cf.tobit("log(cells) ~ x", lab, left="log(lod)")
    want = cf.tobit("log(conc) ~ x", lab, left="loglod")
    assert_allclose(full.predict(target="mean"), want.predict())
    assert_allclose(marked.predict(lab[["x"]]), want.predict(target="latent"))
    assert_allclose(marked.residuals("generalized"), want.residuals("generalized"))
    assert_allclose(marked.residuals("quantile"), want.residuals("quantile"))
    assert_allclose(full.residuals(), want.residuals())
    for call in (marked.decompose, marked.simulate, marked.residuals, marked.probit_test, marked.normality_test):
        with refuses("left limit of every row"):
            call()
    assert marked.diagnose().verdict == "tobit"


@pytest.mark.parametrize("model", ["tobit", "iv", "random"])
def test_latent_quantiles_pass_the_limit(lab, model):
    fit, far = CENSORED[model]("log(conc) ~ x", lab, left="loglod"), lab.head(3).assign(x=-4.0)
    sigma = np.hypot(*fit.params[["sigma_u", "sigma_e"]]) if model == "random" else fit.params["sigma"]
    want = fit.predict(far, "latent") + stats.norm.ppf(0.3) * sigma
    if model == "iv":  # its structural error is a mixture over the first stage's residuals
        want = fit.predict(far.assign(loglod=-100.0), quantile=0.3)
    assert_allclose(fit.predict(far, quantile=0.3), far.loglod)
    assert_allclose(fit.predict(far.drop(columns="loglod"), "latent", quantile=0.3, levels=True), np.exp(want))
    latent = CENSORED[model]("log(conc) ~ x", lab, left="loglod", target="latent")
    assert_allclose(latent.predict(far, quantile=0.3), want)
    assert latent.effects(quantile=0.3).loc["x", "estimate"] == pytest.approx(fit.params["x"])


@pytest.mark.parametrize("model", ["tobit", "random", "clad", "truncated", "hurdle"])
@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("log(conc)", {"left": "lod"}, r"units of conc.*left='log\(lod\)'"),
        ("log(zeros)", {"left": "lod"}, r"units of zeros.*left='log\(lod\)'"),
        ("log(conc)", {"left": 0.6}, r"units of conc.*left='log\(0.6\)'"),
        ("log(conc)", {"left": "lod", "left_censored": "nd"}, "units of conc"),
        ("log(conc)", {"left": "nd"}, "left_censored='nd'"),
        ("conc", {"left": "nd * 1"}, "marks rows"),
        ("conc", {"left": "loglod"}, "No row of conc is at left='loglod'"),
        ("conc", {"left": "where(lod > 1, 1.2, lod)"}, "is 1.2, no row of conc is at that limit.*pile up at 1.5"),
        ("conc", {"left": "lod - 0.0002 - 0.0001 * sin(x)"}, "pile up|crowd just inside"),
        ("log(zeros)", {"left": None, "right": 3}, "minus infinity|needs a lower limit|takes a number or text"),
        ("log(blank)", {"left_censored": "nd"}, "no finite value.*left="),
        ("conc", {"left_censored": "visit"}, "must be true or false"),
    ],
)
def test_a_misplaced_limit_is_refused_in_every_model(lab, model, formula, options, message):
    if model == "truncated" and "left" not in options:
        options = options | {"left": None}
    with refuses(message):
        (CENSORED | NEED_EVERY_LIMIT)[model](f"{formula} ~ x", lab, **options)


def test_flags_that_cannot_be_right_are_refused(rng):
    lab = assays(rng, [1.5])
    with refuses("pile up at 1.5, but are not marked"):
        cf.tobit("conc ~ x", lab, left_censored="not nd")
    with refuses("flag of censoring is missing"):
        cf.tobit("conc ~ x", lab.assign(nd=np.where(lab.nd, 1.0, np.nan)), left_censored="nd")
    with refuses("both sides"):
        cf.tobit("conc ~ x", lab, left_censored="nd", right_censored="nd")
    with refuses("""text 'n.d.'.*left_censored="conc == 'n.d.'\""""):
        cf.tobit("conc ~ x", lab.assign(conc=lab.conc.astype(object).mask(lab.nd, "n.d.")), left=1.5)
    with refuses("no meaning for cf.ols"):
        cf.ols("conc ~ x", lab, left_censored="nd")


def test_real_limits_of_zero_and_one_are_no_flag(data):
    data["y"] = np.maximum(data.latent, data.d)
    assert cf.tobit("y ~ x", data, left="d").censoring["left"] == (data.y == data.d).sum()


@given(st.sampled_from([1e-15, 1e-12, 1e-9]), st.sampled_from([1e-6, 1.0, 100.0, 3e7]), st.booleans())
def test_a_solvers_last_digits_move_no_row_off_its_limit(noise, unit, truncates):
    rng = np.random.default_rng(3)
    x, e = rng.standard_normal((2, 300))
    clean = unit * np.clip(0.5 + 0.3 * x + 0.3 * e, 0, 1)
    rough = clean + unit * noise * rng.uniform(-1, 1, 300) * np.isin(clean, [0, unit])
    call = cf.truncated if truncates else cf.tobit
    assert_same_fit(*(call("y ~ x", {"x": x, "y": y}, right=unit) for y in (rough, clean)))
    with refuses(f"right={unit:.12g} ".replace("+", r"\+")):
        call("y ~ x", {"x": x, "y": rough})


def test_single_precision_moves_no_row_off_its_limit(lab):
    want = cf.tobit("log(conc) ~ x", lab, left="loglod")
    narrow = lab.astype(dict.fromkeys(["conc", "loglod"], "float32"))
    for table in (narrow, narrow.astype(dict.fromkeys(["conc", "loglod"], float))):
        assert_same_fit(cf.tobit("log(conc) ~ x", table, left="loglod"), want, 1e-4)  # the values keep seven digits


def test_small_amounts_that_shade_into_larger_ones_are_real(rng):
    x, takes_part = rng.standard_normal(4000), rng.random(4000) < 0.7
    for amount in (rng.gamma(0.15, size=4000), np.exp(6 * rng.standard_normal(4000))):
        assert cf.hurdle("y ~ x", {"x": x, "y": amount * takes_part}).censoring["left"] == (~takes_part).sum()


@pytest.mark.parametrize("model", [*CENSORED, *NEED_EVERY_LIMIT, "double hurdle", "compare"])
def test_a_tenth_of_the_rows_at_the_maximum_asks_for_a_limit(lab, model):
    call = (CENSORED | NEED_EVERY_LIMIT | {"double hurdle": cf.double_hurdle, "compare": cf.compare})[model]
    with refuses("pile up at its maximum of 7. Pass right=7 if that is a limit, or right=None"):
        call("y ~ x", lab.assign(y=lab.zeros.clip(upper=7)))


def test_nondetects_at_the_maximum_are_no_pile_up(lab):
    high = lab.assign(cells=lab.cells.mask(lab.visit == 0, "<500"))
    assert cf.tobit("log(cells) ~ x", high).censoring["left"] == (lab.nd | (lab.visit == 0)).sum()


def test_a_single_zero_is_no_pile_up(data):
    data["y"] = np.minimum(data.latent - data.latent.min(), 6)
    assert_same_fit(cf.tobit("y ~ x", data, right=6), cf.tobit("y ~ x", data, left=None, right=6))
    with refuses("Pass left=-1"):
        cf.tobit("y ~ x", data.assign(y=data.latent.clip(-1, 2)), right=2)
    with warns("No row of y reaches left=-1"):
        cf.tobit("y ~ x", data, left=-1, right=6)


def test_rows_beyond_their_limit_are_counted(lab):
    fit = cf.tobit("zeros ~ x", lab, left="lod")
    assert f"{lab.nd.sum()} rows recorded beyond left=lod" in str(fit.summary())
    assert "as recorded" not in " ".join(fit.means().notes)


def test_the_log_of_zero_hours_is_not_taken_for_a_threshold(mroz):
    for options in ({}, {"left": 0}):
        with refuses("minus infinity in 325 rows.*model hours itself"):
            cf.tobit("log(hours) ~ educ", mroz, **options)


def test_a_missing_outcome_in_heckman_is_not_taken_for_something_else(mroz):
    with refuses("missing in 325 rows and 0 in 0.*seen ~"):
        cf.heckman("wage ~ educ", mroz, select="educ + kidslt6")
    mroz.loc[:2, "hours"] = np.nan
    assert cf.heckman("hours ~ educ", mroz, select="educ + kidslt6", method="twostep").nobs == 750


@pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
@pytest.mark.parametrize("model", [name for name in CALLS if name != "panel pooled"])
def test_a_subset_is_the_fit_to_those_rows(model):
    table = everything(np.random.default_rng(1), 800)
    table["age"] = np.where(table.person % 7 == 0, np.nan, table.person % 50)
    chosen = ((table.age >= 5) | (table.person % 14 == 0)) & (table.year != 2003 - 9 * (table.person % 2))
    spoilt = table.assign(z=table.z.where(chosen, np.inf), region=table.region.where(chosen, "abroad"))
    got = CALLS[model](spoilt, subset="(age >= 5 | person % 14 == 0) & year != 2003 - 9 * (person % 2)")
    want = CALLS[model](table[chosen])
    assert_same_fit(got, want)
    assert_allclose(got.predict(check=False).dropna(), want.predict(check=False).dropna(), atol=1e-6)
    assert f"{(~chosen).sum()} rows left out: not in the subset" in str(got.summary())


def test_rows_outside_a_subset_still_supply_lags(lab):
    options = {"model": "pooled", "left": "lod", **PANEL}
    lagged = lab.assign(before=lab.groupby("site").x.shift())
    got = cf.panel_tobit("conc ~ lag(x)", lab, subset="visit >= 2", **options)
    same_numbers(got, cf.panel_tobit("conc ~ before", lagged[lab.visit >= 2], **options))
    with refuses("No rows are left.*not in the subset"):
        cf.tobit("conc ~ x", lab, left="lod", subset="visit > 9")


def censored_normal(y, x, below=False, above=False):
    def loglik(p):
        z = (y - p["Intercept"] - p["x"] * x) / p["sigma"]
        exact = stats.norm.logpdf(z) - np.log(p["sigma"])
        return np.where(below, stats.norm.logcdf(z), np.where(above, stats.norm.logsf(z), exact))

    return loglik


@pytest.fixture
def spells(rng):
    x, e = rng.standard_normal((2, 400))
    weeks, end = np.ceil(np.exp(2.5 + 0.6 * x + e)), rng.integers(20, 60, 400)
    table = pd.DataFrame({"x": x, "weeks": np.minimum(weeks, end), "open": weeks > end})
    return table.assign(stored=np.log(table.weeks), status=2 - table.open)


@pytest.mark.parametrize("outcome", ["log(weeks)", "stored"])
def test_a_duration_of_one_is_no_corner(spells, outcome):
    assert (spells.weeks == 1).sum() >= 2
    fit = cf.tobit(f"{outcome} ~ x", spells, right_censored="open")
    assert_maximises(fit, censored_normal(spells.stored, spells.x, above=spells.open))


def test_a_log_is_censored_at_zero_only_where_zeros_are_or_rows_pile_up(spells):
    assert cf.tobit("log(weeks) ~ x", spells, right="log(20)").censoring["left"] == 0
    with refuses("default limit left=0 needs rows to pile up"):
        cf.tobit("log(weeks) ~ x", spells)
    few = spells.assign(weeks=np.maximum(spells.weeks - 8, 1), gap=np.maximum(spells.weeks - 2, 0))
    assert cf.tobit("log(weeks) ~ x", few).censoring["left"] == (few.weeks == 1).sum()
    for outcome in ("gap", "log(gap + 1)"):
        assert cf.tobit(f"{outcome} ~ x", few, right_censored="open").censoring["left"] == (few.gap == 0).sum()


def test_a_status_that_is_misread_is_refused(spells):
    for options, message in [
        ({"right_censored": "status == 0"}, "true in no row"),
        ({"right_censored": "status"}, "'status == 1' or right_censored='status == 2'"),
        ({"right": "status"}, "only ever 1 or 2.*right_censored='status == 1'"),
    ]:
        with refuses(message):
            cf.tobit("log(weeks) ~ x", spells, **options)
    with refuses("Pass it as right_censored="):
        cf.tobit("log(weeks) ~ x", spells.assign(weeks=spells.weeks.clip(upper=20)), left_censored="weeks == 20")


@pytest.mark.parametrize("limits", [[1.5], [1.0, 2.0]])
@pytest.mark.parametrize("share", [0.5, 0.5**0.5, 1.0])
def test_a_limit_on_another_scale_is_refused_whatever_lies_beyond_it(rng, limits, share):
    lab = assays(rng, limits)
    lab["y"], left = lab.conc.mask(lab.nd, share * lab.lod), "lod" if len(limits) > 1 else limits[0]
    lab.loc[lab.nd.idxmax(), "y"] *= 0.9
    for flag in ({}, {"left_censored": "nd"}):
        with refuses("in the units of y"):
            cf.tobit("log(y) ~ x", lab, left=left, **flag)
        with refuses("Take the same log of both"):
            cf.tobit("log10(y) ~ x", lab, left=f"log({left})", **flag)
        fit = cf.tobit("log(y) ~ x", lab, left=f"log({left})", **flag)
        assert_maximises(fit, censored_normal(np.log(lab.conc), lab.x, below=lab.nd))


def test_a_raw_limit_that_would_censor_nearly_every_row_is_refused(rng):
    x, e = rng.standard_normal((2, 300))
    pay = {"x": x, "pay": np.exp(2 + 0.3 * x + 0.4 * e)}
    with refuses(r"left='log\(4\)'"):
        cf.tobit("log(pay) ~ x", pay, left=4)
    assert cf.tobit("log(pay) ~ x", pay, left=2).censoring["left"] == (pay["pay"] < np.exp(2)).sum()


@pytest.mark.parametrize(("side", "limit"), [("right", 12.1), ("right", 5), ("left", 1.5), ("left", 3)])
def test_a_truncated_sample_takes_its_limit_on_the_outcomes_scale_alone(rng, side, limit):
    x, e = rng.standard_normal((2, 800))
    table = pd.DataFrame({"x": x, "y": np.exp(1.4 + 0.4 * x + 0.5 * e)})
    table = table[table.y < limit if side == "right" else table.y > limit]

    def loglik(p):
        law = stats.norm(p["Intercept"] + p["x"] * table.x, p["sigma"])
        return law.logpdf(np.log(table.y)) - (law.logcdf if side == "right" else law.logsf)(np.log(limit))

    assert_maximises(cf.truncated("log(y) ~ x", table, **{"left": None, side: f"log({limit})"}), loglik)
    with refuses("in the units of y"):
        cf.truncated("log(y) ~ x", table, **{"left": None, side: limit})


@pytest.mark.parametrize("left", [0, 0.5, 0.999])
def test_ties_just_inside_a_truncation_limit_are_kept(rng, left):
    x, e = rng.standard_normal((2, 900))
    table = pd.DataFrame({"x": x, "y": np.ceil(0.5 + 0.5 * x + 0.8 * e)}).query("y > 0")
    assert cf.truncated("y ~ x", table, left=left).nobs == len(table)


def test_an_estimated_value_under_the_limit_leaves_stand_ins_at_it(lab):
    row = lab.nd.idxmax()
    lab.loc[row, ["nd", "conc"]] = False, 0.9 * lab.lod[row]
    half = lab.assign(conc=lab.conc.mask(lab.nd, lab.lod / 2))
    fit = cf.tobit("log(conc) ~ x", half, left="log(lod)", left_censored="nd")
    assert_maximises(fit, censored_normal(np.log(lab.conc), lab.x, below=lab.nd))
    with refuses("could be limits or stand-ins"):
        cf.tobit("log(conc) ~ x", lab, left="log(1.5)", left_censored="nd")


@pytest.mark.parametrize("collapsed", [False, True])
@pytest.mark.parametrize("strays", [1, 4])
def test_stray_rows_hide_no_pile_up(rng, strays, collapsed):
    x, e = rng.standard_normal((2, 400))
    x, y = np.sign(x), np.round(np.clip(0.5 + x + e, 0, 1.5), 2)

    def fit(value, **options):
        table = pd.DataFrame({"x": x, "y": np.r_[value * np.arange(1, strays + 1), y[strays:]]})
        if collapsed:
            return cf.tobit("y ~ x", table.value_counts().reset_index(), freq_weights="count", **options)
        return cf.tobit("y ~ x", table, **options)

    for options in ({}, {"right": 1.5}):
        with refuses(f"pile up at 0, with only {strays} rows? below.*Pass left=0"):
            fit(-9, **options)
    with refuses(f"pile up at 1.5, with only {strays} rows? above.*Pass right=1.5"):
        fit(9)
    assert fit(9, right=1.5).censoring["right"] == strays + (y[strays:] == 1.5).sum()


def test_an_unreached_limit_beside_a_tenth_of_the_rows_at_the_maximum_is_refused(rng):
    x, e = rng.standard_normal((2, 400))
    with refuses("No row of y is at right=30000.*Pass right=1,"):
        cf.tobit("y ~ x", {"x": x, "y": np.minimum(np.floor(x + e), 1)}, right=30000)


def test_advice_on_cells_keeps_their_side_and_their_rows(lab):
    for cell, advice in ((">1,200", "a number with a comma"), (">ULOQ", "Pass their limit as right=")):
        with refuses(advice) as caught:
            cf.tobit("y ~ x", lab.assign(y=lab.conc.astype(object).mask(lab.conc > 9, cell)))
        assert "left" not in str(caught.value)
    for estimator in (cf.ols, cf.exponential, cf.heckman, cf.compare):
        with refuses("censored cells, such as '<.*Use cf.tobit"):
            estimator("cells ~ x", lab)


@pytest.mark.parametrize("seed", range(5))
def test_the_tails_of_frames_join_into_that_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[-9.0, -2.0, np.maximum(rng.standard_normal(5000), 0)]
    frames = np.split(rng.permutation(y), np.sort(rng.integers(0, len(y), 6)))
    first, *others = (Tails.of(Tail.of(np.sort(frame), None, 1e-9)) for frame in frames)
    joined = sum(others, first).joined(1e-9)
    assert (joined.end, joined.crowd, joined.following, joined.behind_strays(len(y))) == (-9, 1, -2, 0)


@pytest.mark.parametrize("expanded", [False, True])
def test_many_copies_of_one_record_in_the_tail_are_no_top_code(rng, expanded):
    x, e = rng.standard_normal((2, 400))
    table = pd.DataFrame({"x": x, "y": np.maximum(x + e, 0), "n": 1}).sort_values("y", ignore_index=True)
    table.loc[394, "n"] = 1000
    data, options = (table.loc[table.index.repeat(table.n)], {}) if expanded else (table, {"freq_weights": "n"})
    assert_same_fit(cf.tobit("y ~ x", data, **options), cf.tobit("y ~ x", data, right=None, **options))


def test_a_reversed_share_may_have_a_limit_that_no_row_reaches(rng):
    x, e = rng.standard_normal((2, 300))
    table = pd.DataFrame({"x": x, "y": np.minimum(0.9 + 0.1 * x + 0.1 * e, 1)})
    with warns("No row of .* reaches right=1"):
        fit = cf.tobit("I(1 - y) ~ x", table, left=0, right=1)
    assert_maximises(fit, censored_normal(1 - table.y, table.x, below=table.y == 1))
