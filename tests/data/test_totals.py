"""A row of a file is left out only if its label says that it sums up others, and its figures agree."""

import numpy as np
import pandas as pd
import pytest

import cornerfit as cf
from tests.helpers import assert_same_fit, refuses, warns

FIGURES = ["staff", "y", "gap"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    keys = [["Alba", "Bern", "Cork", "Dover"], ["women", "men"], range(2011, 2021)]
    table = pd.MultiIndex.from_product(keys, names=["town", "sex", "year"]).to_frame(index=False)
    table["staff"], table["gap"] = rng.integers(5, 90, 80), rng.normal(size=80).round(2)
    return table.assign(y=(table.staff - 30 + 15 * rng.normal(size=80)).clip(lower=0).round(1))


def saved(table, folder, suffix="csv"):
    (table.to_excel if suffix == "xlsx" else table.to_csv)(path := folder / f"data.{suffix}", index=False)
    return path


def summary(rows, statistic="sum", **labels):
    return pd.DataFrame([{**labels, **rows[FIGURES].agg(statistic).round(2)}])


def by_town(table, label, statistic="sum", step=1):
    parts = [[rows, summary(rows, statistic, town=label.format(town))][::step] for town, rows in table.groupby("town")]
    return pd.concat([part for pair in parts for part in pair])[list(table)]


def margin(table, column, label="Total"):
    keys = [key for key in ("town", "sex", "year") if key != column]
    return pd.concat([table, table.groupby(keys, as_index=False)[FIGURES].sum().assign(**{column: label})])


def nested(table, column):
    parts = []
    for town, rows in table.groupby("town"):
        for sex, inner in rows.groupby("sex"):
            parts += [inner, summary(inner, **{column: f"{sex} Total"})]
        parts.append(summary(rows, town=f"{town} Total"))
    return pd.concat([*parts, summary(table, town="Grand Total")])


def foot(table, column):
    names = {"sum": "Sum", "mean": "Mean", "std": "Std. Dev.", "median": "Median", "max": "Max", "count": "N"}
    return pd.concat([table, *(summary(table, statistic, **{column: name}) for statistic, name in names.items())])


LAYOUTS = {
    "grand total": lambda t: pd.concat([t, summary(t, town="TOTAL:")]),
    "total first": lambda t: pd.concat([summary(t, town="Total"), t]),
    "total in the middle": lambda t: pd.concat([t[:30], summary(t, town="Total"), t[30:]]),
    "label among years": lambda t: pd.concat([t, summary(t, year="Total")]),
    "subtotals below": lambda t: by_town(t, "{} Ergebnis"),
    "subtotals above": lambda t: pd.concat([by_town(t, "Total {}", step=-1), summary(t, town="Total")]),
    "subtotals at the foot": lambda t: by_town(t, "{} total").sort_values("year", kind="stable"),
    "subtotals called all": lambda t: by_town(t, "All {}"),
    "all, with sums and means": lambda t: pd.concat([t, summary(t, town="All towns").assign(gap=t.gap.mean())]),
    "overall mean": lambda t: pd.concat([t, summary(t, "mean", town="Overall mean")]),
    "means of groups": lambda t: by_town(t, "{} Average", "mean"),
    "nested in one column": lambda t: nested(t, "town"),
    "nested in two columns": lambda t: nested(t, "sex"),
    "a town called Total": lambda t: margin(t, "town").sort_values(["year", "sex"]),
    "two margins, shuffled": lambda t: margin(margin(t, "town"), "sex", "All").sample(frac=1, random_state=0),
    "totals for one sex": lambda t: margin(t, "town").query("town != 'Total' or sex == 'men'"),
    "statistics": lambda t: foot(t, "sex"),
    "statistics among years": lambda t: foot(t, "year"),
    "describe": lambda t: pd.concat([t, t[FIGURES].describe().rename_axis("town").reset_index()]),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_labelled_totals_are_left_out_and_counted(table, tmp_path, layout, suffix):
    sheet = LAYOUTS[layout](table)
    path, added = saved(sheet, tmp_path, suffix), len(sheet) - len(table)
    with warns("of totals"):
        fit = cf.tobit("y ~ staff + year", path)
    assert_same_fit(fit, cf.tobit("y ~ staff + year", table))
    assert fit.record.notes[0].startswith(f"{added} row{'s' if added > 1 else ''} left out: totals")
    with warns("of totals"):
        assert len(cf.read(path, ["gap"])) == len(table)
    assert len(cf.read(path, totals="keep")) == len(sheet)


@pytest.mark.parametrize("suffix", ["stata", "parquet", "feather"])
def test_a_typed_file_loses_its_totals_too(table, tmp_path, suffix):
    sheet = by_town(table, "{} total").reset_index(drop=True).astype({"town": "category" if suffix != "stata" else str})
    path = tmp_path / f"data.{'dta' if suffix == 'stata' else suffix}"
    getattr(sheet.fillna({"sex": ""}), f"to_{suffix}")(path)
    with warns("4 rows of totals"):
        assert_same_fit(cf.tobit("y ~ staff", path), cf.tobit("y ~ staff", table))
    assert len(cf.read(path, totals="keep")) == len(sheet)


def test_a_name_that_holds_all_or_total_is_an_observation(table, tmp_path):
    table.loc[30:33, "town"] = ["Saints", "Saints", "All Saints", "Total Oil"]
    assert len(cf.read(saved(table, tmp_path))) == len(table)


def test_rates_beside_a_sum_do_not_hide_it(table, tmp_path):
    sheet = margin(table, "town")
    sheet = sheet.assign(**{f"rate{k}": (sheet.y + k) / sheet.staff for k in range(3)})
    with warns("20 rows of totals"):
        assert len(cf.read(saved(sheet, tmp_path))) == len(table)


def test_any_number_of_subtotals(tmp_path):
    sales = np.random.default_rng(1).integers(0, 9, (5000, 3))
    names = [name for shop in range(5000) for name in [f"s{shop}"] * 3 + [f"s{shop} total"]]
    path = saved(pd.DataFrame({"shop": names, "sales": np.column_stack([sales, sales.sum(axis=1)]).ravel()}), tmp_path)
    with warns("5,000 rows of totals"):
        assert cf.read(path).sales.tolist() == sales.ravel().tolist()


def test_subtotals_go_but_a_firm_called_total_stays(table, tmp_path):
    table.loc[9, "town"] = "Total"
    parts = [part for rows in (table[20:50], table[50:]) for part in (rows, summary(rows, town="Subtotal"))]
    with warns("2 rows of totals"):
        assert len(cf.read(saved(pd.concat([*parts, table[:20]]), tmp_path))) == len(table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: pd.concat([t, summary(t)]), "row 81 below the header equals the sum"),
        (lambda t: pd.concat([summary(t, town="World"), t]), "row 1 below the header equals the sum"),
        (lambda t: pd.concat([t, summary(t[9:], town="Total")]), r"row 81 .*\('Total'\) ends the table"),
        (lambda t: by_town(t, "{} total").drop(index=[3, 4], errors="ignore"), r"row 19 .*\('Alba total'\)"),
        (lambda t: by_town(t, "{} total").query("year != 2012"), r"row 19 .*\('Alba total'\)"),
        (lambda t: by_town(t, "Subtotal").query("year != 2012"), r"row 19 .*\('Subtotal'\)"),
        (lambda t: pd.concat([t, summary(t), summary(t, "mean")]), "row 81 below the header equals the sum"),
        (lambda t: pd.concat([foot(t, "town"), summary(t, "skew", town="Skew")]), "row 87 .* among statistics"),
    ],
)
def test_a_row_in_doubt_is_named_and_can_be_kept(table, tmp_path, change, message):
    path = saved(sheet := change(table), tmp_path)
    with refuses(f"{message}.*totals='keep'"):
        cf.tobit("y ~ staff", path)
    assert len(cf.read(path, totals="keep")) == len(sheet)


@pytest.mark.parametrize("seed", range(40))
def test_no_observation_is_taken_for_a_total(tmp_path, seed):
    """Small counts, open bounds and one giant, under levels that are named like statistics."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(30, 200))
    columns = {
        "count": rng.poisson(0.4, size),
        "score": rng.integers(-2, 3, size),
        "high": rng.choice([1, 2, np.inf], size),
        "sales": np.sort(rng.pareto(0.5, size)).round(1),
    }
    sheet = pd.DataFrame({name: columns[name] for name in rng.choice(list(columns), rng.integers(1, 4), replace=False)})
    sheet["level"] = rng.choice(["Total", "Average", "N", "max", "n.d.", "All", "other"], size)
    assert len(cf.read(saved(sheet, tmp_path))) == size
