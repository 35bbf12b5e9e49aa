"""Files as people save them give the clean file's fit, or a message that names the cause."""

import gzip
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import cornerfit as cf
from tests.helpers import assert_same_fit, refuses, warns

FORMULA = "hours ~ educ + nwifeinc + region"


@pytest.fixture
def table(mroz):
    table = mroz[["hours", "educ", "nwifeinc"]].iloc[::6].reset_index(drop=True).round(3).astype(float)
    table.loc[5, "educ"] = np.nan
    return table.assign(region=np.resize(["Zürich", "north", "west"], len(table)))


def text_of(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def german(table):
    hours = table.hours.map("{:,.0f}".format).str.replace(",", ".")
    return text_of(table.assign(hours=hours), sep=";", decimal=",").replace("\n", "\r\n").encode("cp1252")


SAVED = {
    "semicolons, decimal commas, thousands and Windows": german,
    "tabs in UTF-16": lambda t: text_of(t, sep="\t").encode("utf-16"),
    "byte-order mark": lambda t: text_of(t).encode("utf-8-sig"),
    "title, empty rows and a note": lambda t: (
        "Hours, educ and region,,,\n\n" + text_of(t).replace("\n", "\n,,,\n\n", 3) + "\nSource: PSID, 1975\n"
    ),
    "padded capitals": lambda t: text_of(t.rename(columns=lambda name: f" {name.upper()} ")).replace(",", " , "),
    "Stata's dots": lambda t: text_of(t, na_rep="."),
    "quoted thousands": lambda t: text_of(t.assign(hours=t.hours.map("{:,.0f}".format))),
    "trailing separators": lambda t: text_of(t).replace("\n", ",\n").replace(",\n", "\n", 1),
    "header repeated": lambda t: text_of(t.head(50)) + text_of(t.iloc[50:]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_text_file_gives_the_clean_fit(table, tmp_path, form):
    content = SAVED[form](table)
    (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    fit, want = cf.tobit(FORMULA, path), cf.tobit(FORMULA, table)
    assert_same_fit(fit, want)
    assert fit.record.notes == want.record.notes
    assert cf.read(path).shape[0] == len(table)


def zipped(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", text_of(table))


WRITERS = {
    "csv.gz": lambda t, path: path.write_bytes(gzip.compress(text_of(t).encode())),
    "zip": zipped,
    "xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda t, path: t.to_parquet(path),
    "feather": lambda t, path: t.to_feather(path),
    "dta": lambda t, path: t.to_stata(path, write_index=False, version=118),
    "sav": lambda t, path: pyreadstat.write_sav(t, str(path)),
    "xpt": lambda t, path: pyreadstat.write_xport(t.rename(columns=str.upper), str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_fit(table, tmp_path, suffix):
    WRITERS[suffix](table, path := tmp_path / f"data.{suffix}")
    assert_same_fit(cf.tobit(FORMULA, path), cf.tobit(FORMULA, table))
    path.write_bytes(path.read_bytes()[:150])
    with refuses(f"data.{suffix}"):
        cf.tobit(FORMULA, path)


def test_a_declared_order_survives_feather(table, tmp_path):
    table["region"] = pd.Categorical(table.region, ["west", "north", "Zürich"])
    table.to_feather(tmp_path / "data.feather")
    assert_same_fit(cf.tobit(FORMULA, tmp_path / "data.feather"), cf.tobit(FORMULA, table))


@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_totals_row_is_never_fitted(table, tmp_path, label, suffix):
    table.insert(0, "id", [f"p{i}" for i in table.index])
    totals = pd.DataFrame([{"id": label, **table.sum(numeric_only=True)}])
    both, path = pd.concat([table, totals]), tmp_path / f"data.{suffix}"
    both.to_csv(path, index=False) if suffix == "csv" else both.to_excel(path, index=False)
    with warns("1 row of totals"):
        assert_same_fit(cf.tobit("hours ~ educ + nwifeinc", path), cf.tobit("hours ~ educ + nwifeinc", table))


def test_subtotals_go_but_a_firm_called_total_stays(table, tmp_path):
    table.insert(0, "firm", ["Total" if i == 9 else f"f{i}" for i in table.index])
    pieces = [
        [part, pd.DataFrame([{"firm": "Subtotal", **part.sum(numeric_only=True)}])]
        for part in (table[20:70], table[70:])
    ]
    pd.concat([*pieces[0], *pieces[1], table[:20]]).to_csv(tmp_path / "data.csv", index=False)
    with warns("2 rows of totals"):
        assert len(cf.read(tmp_path / "data.csv")) == len(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y;x\n0;1\n1.250;2\n2.500;3\n", "'y', '1.250' could have a decimal mark"),
        ("y;x\n0;1,5\n1,25;2.5\n2;3\n", "'x' mixes decimal marks"),
        ("y;x\n0;1,5\n1,25;about 2\n2;3,5\n", "'x' is mostly numbers but holds the text 'about 2'"),
        ("y,x,z\n0,1,2\n1,2,5,3\n", "4 cells where the header has 3"),
        ("y,X,x \n0,1,2\n", None),
        ("y,x,x\n0,1,2\n", "two columns named 'x'"),
        ("y,x\n", "empty"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    (path := tmp_path / "data.csv").write_text(content)
    if message is None:
        assert cf.read(path, ["x"]).x.item() == 2
        return
    with refuses(message):
        cf.tobit("y ~ x", path)


def test_the_decimal_mark_can_be_said(tmp_path):
    (path := tmp_path / "data.csv").write_text("y;x\n0;1\n1.250;2\n")
    assert [cf.read(path, decimal=mark).y[1] for mark in ",."] == [1250, 1.25]


def test_the_sheet_with_the_columns_is_found(table, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    sheet = book.create_sheet("data")
    for row in [list(table), *table.astype(object).fillna("NA").to_numpy().tolist()]:
        sheet.append(row)
    sheet["C3"] = str(sheet["C3"].value)
    book.save(path := tmp_path / "data.xlsx")
    assert_same_fit(cf.tobit(FORMULA, path), cf.tobit(FORMULA, table))
    with refuses("no sheet 'dta'"):
        cf.read(path, sheet="dta")


def test_labels_reach_tables_and_a_labelled_number_stays_one(table, tmp_path):
    table = table.dropna().astype({"educ": "int8"})
    table.to_stata(
        path := tmp_path / "data.dta",
        variable_labels={"educ": "Years of school"},
        value_labels={"educ": {12: "High school"}},
        version=118,
    )
    assert cf.read(path).attrs["value_labels"] == {"educ": {12: "High school"}}
    for source in (path, cf.read(path)):
        assert "Years of school" in str(cf.table([cf.tobit("hours ~ educ", source)], labels=True))


def test_missing_values_that_spss_declares_are_missing(table, tmp_path):
    pyreadstat.write_sav(table.fillna(-99), str(tmp_path / "data.sav"), missing_ranges={"educ": [-99]})
    assert_same_fit(cf.tobit(FORMULA, tmp_path / "data.sav"), cf.tobit(FORMULA, table))


def test_a_missing_file_or_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "data.sav").touch()
    with refuses("Did you mean 'data.sav'"):
        cf.read(tmp_path / "dtaa.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with refuses(r'pip install "cornerfit\[stats\]"'):
        cf.read(tmp_path / "data.sav")


def test_an_accent_far_down_a_windows_file(table, tmp_path):
    long = pd.concat([table.assign(region="north")] * 200 + [table], ignore_index=True)
    (path := tmp_path / "data.csv").write_bytes(text_of(long).encode("cp1252"))
    assert_same_fit(cf.tobit(FORMULA, path), cf.tobit(FORMULA, long))
    pd.concat([long, long.sum(numeric_only=True).to_frame().T]).to_csv(path, index=False)
    with warns("1 row of totals"):
        assert len(cf.read(path)) == len(long)


def with_summaries(table, label, statistic, above=False):
    """Each region's rows, with a row that sums them up."""
    pieces = []
    for region, rows in table.groupby("region"):
        summary = pd.DataFrame(
            [{"region": label.format(region), **rows.agg(dict.fromkeys(rows.columns[1:], statistic)).round(2)}]
        )
        pieces += [summary, rows] if above else [rows, summary]
    return pd.concat(pieces)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: with_summaries(t, "{} Ergebnis", "sum"),
        lambda t: with_summaries(t, "{}", "sum"),
        lambda t: with_summaries(t, "{} total", "sum", above=True),
        lambda t: with_summaries(t, "{}", "sum", above=True),
        lambda t: with_summaries(t, "{} Average", "mean"),
        lambda t: pd.concat(
            [
                t,
                t.iloc[:, 1:]
                .agg(["mean", "std", "min", "max", "count"])
                .round(2)
                .assign(region=["Mean", "Std. dev.", "Min", "Max", "N"]),
            ]
        ),
    ],
)
def test_rows_of_statistics_are_never_fitted(table, tmp_path, change):
    table = table[["region", "hours", "educ", "nwifeinc"]]
    change(table).to_csv(path := tmp_path / "data.csv", index=False)
    with warns("rows of totals"):
        assert_same_fit(cf.tobit("hours ~ educ + nwifeinc", path), cf.tobit("hours ~ educ + nwifeinc", table))


def test_a_level_called_average_is_never_taken_for_one(tmp_path):
    affairs = cf.datasets.affairs()
    affairs["rating"] = affairs.rating.map({1: "Min", 2: "N", 3: "Average", 4: "Total", 5: "Max"})
    for seed in range(40):
        affairs.sample(frac=1, random_state=seed).to_csv(path := tmp_path / "data.csv", index=False)
        assert len(cf.read(path)) == len(cf.read(path, ["affairs", "rating"])) == 601


def test_signs_and_stray_quotes_are_named(table, tmp_path):
    (path := tmp_path / "data.csv").write_text(
        text_of(table.assign(nwifeinc=table.nwifeinc.map("{:.2f} €".format))), "utf-8"
    )
    with refuses("'nwifeinc' is mostly numbers but holds the text '.* €'"):
        cf.tobit(FORMULA, path)
    notes = ["QUOTE" if i == 9 else "endQUOTE" if i == 50 else "fine" for i in table.index]
    path.write_text(text_of(table.assign(note=notes)).replace("QUOTE", '"'), "utf-8")
    with refuses("column 'note'.*stray quote"):
        cf.tobit(FORMULA, path)
    path.write_text(text_of(table.assign(note="two\nlines")), "utf-8")
    assert cf.tobit(FORMULA, path).nobs == len(table) - 1


@pytest.mark.filterwarnings("ignore:Left out of")
def test_an_unlabelled_total_is_found_below_a_long_sorted_table(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(50_000), "x": np.sort(rng.exponential(size=50_000)).round(3)})
    table["y"] = (table.x + rng.standard_normal(len(table))).clip(lower=0).round(3)
    pd.concat([table, table.sum().to_frame().T]).to_csv(tmp_path / "total.csv", index=False)
    table.to_csv(tmp_path / "clean.csv", index=False)
    for name in ("total.csv", "clean.csv"):
        assert cf.tobit("y ~ x + id", tmp_path / name).nobs == len(table)


@pytest.mark.filterwarnings("ignore:Left out of")
def test_ids_that_add_up_do_not_hide_unlabelled_subtotals(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"id": np.arange(1, 91), "y": (1 + rng.standard_normal(90)).clip(0).round(2)})
    table.loc[2, "y"] = 0
    blocks = [table[start : start + 30] for start in (0, 30, 60)]
    pd.concat([part for block in blocks for part in (block, block.sum().to_frame().T)]).to_csv(
        tmp_path / "sums.csv", index=False
    )
    assert cf.tobit("y ~ id", tmp_path / "sums.csv").llf == pytest.approx(cf.tobit("y ~ id", table).llf)
