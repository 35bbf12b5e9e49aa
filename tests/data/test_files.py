"""Files as people save them give the clean file's fit, or a message that names the cause."""

import gzip
import io
import pickle
import re
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.cli import predict
from tests.helpers import assert_same_fit, draw, refuses, warns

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
    "aligned with spaces": lambda t: t.to_string(index=False),
    "a line break in a heading": lambda t: text_of(t.assign(**{"Years at\r\nwork": 1, "last": 2})),
    "R's row names before an id": lambda t: (
        t.assign(id=t.index + 7)[["id", *t]].rename(index=str).to_csv(sep=" ", index_label=False, quoting=2)
    ),
    "header repeated": lambda t: text_of(t.head(50)) + text_of(t.iloc[50:]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_text_file_gives_the_clean_fit(table, tmp_path, form):
    content = SAVED[form](table)
    (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    fit, want = cf.tobit(FORMULA, path), cf.tobit(FORMULA, table)
    assert_same_fit(fit, want)
    counted = {
        "title, empty rows and a note": ("1 row left out: notes.", "3 rows left out: empty."),
        "header repeated": ("1 row left out: the header again.",),
    }
    assert fit.record.notes == (*counted.get(form, ()), *want.record.notes)
    assert cf.read(path).shape[0] == len(table)


def zipped(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", text_of(table))


WRITERS = {
    "csv.gz": lambda t, path: path.write_bytes(gzip.compress(text_of(t).encode())),
    "zip": zipped,
    "xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda t, path: t.to_parquet(path),
    "parquet.gzip": lambda t, path: t.to_parquet(path, compression="gzip"),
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
    sheet["C3"] = f"{sheet['C3'].value:.4f}"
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


def saved(table, folder, suffix="csv", **options):
    path = folder / f"data.{suffix}"
    (table.to_excel if suffix == "xlsx" else table.to_csv)(path, index=False, **options)
    return path


@pytest.mark.parametrize("seed", range(6))
def test_a_random_table_gives_the_same_fit_from_memory_and_from_each_format(tmp_path, seed):
    rng = np.random.default_rng(seed)
    data = draw(rng, 150)[["y", "x", "z", "d", "village"]]
    data["x"] = (data.x * 10.0 ** rng.integers(-2, 5)).round(int(rng.integers(4, 9)))
    words = rng.choice(["Total", "Average", "max", "n.d.", "N", "São Tomé", 'a "b", c', "A+", "A-"], 3, replace=False)
    data["kind"], data["year"] = rng.choice(words, 150), rng.choice([998, 1999, 2010], 150)
    data["village"] = data.village.map(IDS[list(IDS)[seed]])
    for name in rng.choice(["x", "z", "kind", "year"], 2, replace=False):
        data[name] = data[name].mask(rng.random(150) < 0.05)
    data = data[list(rng.permutation(data.columns))]
    formula = "y ~ x + z + d + kind + C(year)"
    want = cf.tobit(formula, data, cluster="village")
    writers = WRITERS | {
        "csv": lambda t, path: t.to_csv(path, index=False, na_rep="NA"),
        "txt": lambda t, path: t.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
        "tsv": lambda t, path: t.to_csv(path, sep="\t", index_label=False, encoding="utf-16"),
    }
    for suffix, write in writers.items():
        write(data, path := tmp_path / f"data.{suffix}")
        assert_same_fit(cf.tobit(formula, path, cluster="village"), want)


IDS = {
    "30 digits": lambda i: str(7 * 10**29 + i),
    "18 digits": lambda i: str(7 * 10**17 + i),
    "sections": lambda i: f"{i // 20}.{1 + i % 20}",
    "leading zeros": lambda i: "0" * (i // 20) + str(1 + i % 20),
    "like exponents": lambda i: f"{1 + i % 20}{['E1', '0'][i // 20]}",
    "signs": lambda i: f"{'+' if i < 20 else ''}{i % 20}",
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("kind", IDS)
def test_ids_stay_distinct_whenever_they_are_read(tmp_path, kind, suffix):
    data = draw(np.random.default_rng(1), 200)[["y", "x"]].assign(village=np.arange(200) % 40)
    want, path = cf.tobit("y ~ x", data, cluster="village"), tmp_path / f"data.{suffix}"
    saved(data.assign(village=data.village.map(IDS[kind])), tmp_path, suffix)
    assert_same_fit(cf.tobit("y ~ x", path, cluster="village"), want)
    assert_same_fit(cf.tobit("y ~ x", path).with_vcov(cluster="village"), want)
    assert cf.read(path).village.astype(str).tolist() == data.village.map(IDS[kind]).tolist()


def test_a_long_id_survives_a_gap_and_a_measure_stays_a_number(tmp_path):
    (path := tmp_path / "data.csv").write_text("id,price,loss\n900000000000000001,1.50,0\n,2.25,0.0\n7,10.00,3.5\n")
    found = cf.read(path)
    assert (found.id[0], found.price.tolist(), found.loss.tolist()) == (9 * 10**17 + 1, [1.5, 2.25, 10], [0, 0, 3.5])


def test_levels_match_between_files_and_memory(tmp_path):
    data = draw(np.random.default_rng(2), 200)
    doses = data.assign(dose=np.resize([0.5, 2.5, 10], 200))
    path = saved(doses, tmp_path, float_format="%.9f")
    assert_same_fit(cf.tobit("y ~ x + C(dose)", path), cf.tobit("y ~ x + C(dose)", doses))
    data["state"] = np.resize(["01", "02", "10"], 200)
    fit = cf.tobit("y ~ x + C(state)", path := saved(data, tmp_path))
    assert list(fit.params.index[2:4]) == ["C(state)[T.02]", "C(state)[T.10]"]
    assert_allclose(fit.predict(pd.read_csv(path)), fit.predict(data))
    fit = cf.tobit("y ~ x + C(state)", data.assign(state=np.resize(["1.1", "1.10", "1.2"], 200)))
    for codes in (["1.10"], ["1.1", "1.2"]):
        new = data.assign(state=np.resize(codes, 200))
        assert_allclose(fit.predict(saved(new, tmp_path)), fit.predict(new))


def test_predict_copies_columns_as_written(tmp_path):
    cf.tobit("y ~ x", draw(np.random.default_rng(3))).save(tmp_path / "fit.json")
    rows = pd.DataFrame({"zip": ["007", "070"], "item": ["1.10", "2.20"], "iso": ["NA", "ZA"], "x": ["-0.50", "1.00"]})
    out = tmp_path / "out.csv"
    predict.run(
        [str(tmp_path / "fit.json"), str(saved(rows, tmp_path)), "--keep", "zip,item,iso,x", "--output", str(out)]
    )
    assert pd.read_csv(out, dtype=str, keep_default_na=False)[list(rows)].equals(rows)


@pytest.mark.parametrize("pair", [("South", "South."), ("acme", "ACME "), ("North-East", "North East"), ("Öl", "öl")])
def test_two_spellings_of_a_level_or_an_id_are_refused(pair):
    data = draw(np.random.default_rng(4), 90).assign(g=np.resize([*pair, "other"], 90))
    for formula, options in (("y ~ g", {}), ("y ~ x", {"cluster": "g"}), ("y ~ x", {"absorb": "g"})):
        with refuses("'g' has both .* merge them .* keep them apart"):
            cf.tobit(formula, data, **options)


@pytest.mark.parametrize("levels", [("A+", "A-"), ("C", "C++"), ("<5", ">5"), ("<25", "25-64", ">64")])
def test_levels_that_differ_in_a_sign_are_different(levels):
    data = draw(np.random.default_rng(4), 90).assign(g=np.resize(levels, 90))
    assert len(cf.tobit("y ~ g", data).params) == len(levels) + 1


@pytest.mark.filterwarnings("ignore:Only 3 clusters")
def test_a_number_and_its_text_are_one_level():
    data = draw(np.random.default_rng(5), 200)
    mixed = data.assign(copies=[str(k) if row % 2 else k for row, k in enumerate(data.copies)])
    assert_same_fit(cf.tobit("y ~ C(copies)", mixed), cf.tobit("y ~ C(copies)", data))
    assert_same_fit(cf.tobit("y ~ x", mixed, cluster="copies"), cf.tobit("y ~ x", data, cluster="copies"))
    with refuses("both '1' and '1.0'"):
        cf.tobit("y ~ x", data.assign(g=np.resize(["1", "2", "1.0"], 200)), cluster="g")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_na_among_codes_must_be_explained(table, tmp_path, suffix):
    table["region"] = np.resize(["NA", "SA", "EMEA"], len(table))
    path = saved(table, tmp_path, suffix, na_rep="NA")
    with refuses(r"'region' has NA among codes.*cf.read\(path, na="):
        cf.tobit(FORMULA, path)
    assert cf.tobit("hours ~ educ", path).nobs == len(table) - 1
    assert_same_fit(cf.tobit(FORMULA, cf.read(path, na="")), cf.tobit(FORMULA, table))
    assert cf.read(path, na="NA").region.isna().sum() == 42
    with warns("read as missing"):
        assert cf.read(path).region.isna().sum() == 42


def test_quotes_tell_a_level_na_from_a_missing_value(tmp_path):
    (path := tmp_path / "r.csv").write_text(
        'a,b,c,d,e\n"NA","EU",north,"NA",-99.0\nNA,NA,NA,"2",1\n"EU","US",west,"3",2\n'
    )
    assert cf.read(path).isna().to_numpy().tolist() == [[0, 0, 0, 1, 0], [1, 1, 1, 0, 0], [0, 0, 0, 0, 0]]
    assert cf.read(path, na=-99).e.isna().tolist() == [True, False, False]
    with refuses("na= of read.. takes text"):
        cf.read(path, na=True)


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("c;x\n< 0,5;1\n≤0,25;2\n1.250;3\n>=1.000;4\n", ["<0.5", "<0.25", "1250", ">1000"]),
        ('c,x\n<=0.5,1\n">1,000.5",2\n<2,3\n', ["<0.5", ">1000.5", "<2"]),
        ("c\tx\n<1.125\t1\n2.375\t2\n", ["<1.125", "2.375"]),
    ],
)
def test_cells_beyond_a_limit_arrive_in_one_spelling(tmp_path, content, cells):
    (path := tmp_path / "lab.csv").write_text(content, "utf-8")
    assert cf.read(path).c.tolist() == cells


def test_a_workbooks_numbers_keep_their_point_beside_typed_limits(tmp_path):
    path = saved(pd.DataFrame({"c": ["<0,5", 1.125, 7], "x": [3, 1, 9]}), tmp_path, "xlsx")
    assert cf.read(path).c.tolist() == ["<0.5", "1.125", "7"]


@pytest.mark.parametrize("cell", ["<0.5", "n.d.", "BDL"])
@pytest.mark.parametrize("share", [0.05, 0.8])
def test_a_regressor_with_nondetects_is_no_category(table, tmp_path, cell, share):
    table["c"] = table.nwifeinc.astype(object).mask(table.index < share * len(table), cell)
    with refuses(f"'c' .*{cell}") as caught:
        cf.tobit("hours ~ c", saved(table, tmp_path))
    assert not re.search("coerce|missing|na=", str(caught.value))


def test_merged_cells_hidden_sheets_and_times(table, tmp_path):
    table["seen"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(8 * table.index, unit="h")
    table = table.sort_values("region", kind="stable").reset_index(drop=True)
    with pd.ExcelWriter(path := tmp_path / "data.xlsx", engine="openpyxl") as writer:
        table.head(30).to_excel(writer, sheet_name="draft", index=False)
        table.set_index(["region", "seen"]).to_excel(writer, sheet_name="final", startrow=3, startcol=2)
        writer.book.active, writer.book["draft"].sheet_state = 1, "hidden"
    assert_same_fit(cf.tobit(FORMULA, path), cf.tobit(FORMULA, table))
    assert cf.read(path).seen.tolist() == table.seen.tolist()
    assert len(cf.read(path, sheet="draft")) == 30


@pytest.mark.parametrize("short", ["anna,north", "anna", "anna,north,0.5"])
def test_a_short_row_is_not_taken_for_a_note(tmp_path, short):
    (path := tmp_path / "data.csv").write_text(f"name,region,y,x\nbo,west,1,2\n{short}\ncy,west,0,3\n")
    with refuses(f"header has 4: '{short}'"):
        cf.read(path)


def test_sparse_rows_and_prose_are_observations(tmp_path):
    rows = pd.DataFrame({"name": [f"firm {i}" for i in range(30)], "a": np.nan, "b": np.nan, "text": None})
    rows.loc[20, ["a", "b", "text"]] = [1.5, 2.5, "one, two\nthree, four, five, six, seven"]
    assert cf.read(saved(rows, tmp_path)).shape == (30, 4)
    assert len(cf.read(saved(rows[["a", "b"]], tmp_path, na_rep="NA"))) == 30


@pytest.mark.parametrize(("separator", "name"), [(";", "pay, gross"), ("|", "my pay"), (",", "a;b"), ("\t", "a|b, c")])
def test_a_heading_may_hold_another_separator(table, tmp_path, separator, name):
    table[name] = 0.5
    assert list(cf.read(saved(table, tmp_path, sep=separator))) == list(table)


def test_a_carriage_return_in_a_cell_ends_no_row(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(b"y,remark,x\n1,fine,2\n0,see\rabove,5\n")
    assert cf.read(path).x.tolist() == [2, 5]


def test_an_empty_column_is_missing_numbers(table, tmp_path):
    assert cf.read(saved(table.assign(spare=np.nan), tmp_path)).spare.dtype == float


def test_a_lost_heading_is_not_taken_for_row_names(tmp_path):
    (path := tmp_path / "data.csv").write_text("id,y,x\n1,0,3,7\n2,4,5,7\n")
    with refuses("4 cells where the header has 3"):
        cf.read(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("y,x\n1,2\n", "text of a table"),
        (io.StringIO("y,x"), "takes text or a file's path"),
        ("a" * 5000, "no file"),
        ("", "no file"),
    ],
    ids=["text", "buffer", "long", "empty"],
)
def test_what_is_not_a_path_is_named(given, message):
    with refuses(message):
        cf.read(given)


def test_a_fit_outlives_its_file_and_notices_a_change(table, tmp_path, monkeypatch):
    path = saved(table.assign(town=table.index % 40), tmp_path)
    monkeypatch.chdir(tmp_path)
    fit, other, want = (cf.tobit(FORMULA, source) for source in ("data.csv", "data.csv", cf.read(path)))
    monkeypatch.chdir(tmp_path.parent)
    assert_same_fit(other.with_vcov(cluster="town"), want.with_vcov(cluster="town"))
    saved(table.assign(town=table.index % 7), tmp_path)
    with refuses("has changed"):
        fit.with_vcov(cluster="town")
    path.unlink()
    with refuses("is gone"):
        fit.with_vcov(cluster="town")
    assert_allclose(pickle.loads(pickle.dumps(fit)).effects().estimate, want.effects().estimate)


def test_a_streamed_file_is_checked_on_every_call(table, tmp_path, monkeypatch):
    monkeypatch.setattr("cornerfit.data.tables.large.STREAMED_BYTES", 0)
    table.to_parquet(path := tmp_path / "data.parquet")
    fit = cf.tobit(FORMULA, path)
    table.head(100).to_parquet(path)
    with refuses("has changed"):
        fit.effects()


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", "."), (";", "."), ("\t", ",")])
def test_codes_in_another_column_prove_no_decimal_mark(tmp_path, separator, mark):
    data = draw(np.random.default_rng(6), 90)[["y", "size"]].round(3)
    data["y"], data["codes"] = (10 * data.y).astype(int), np.resize(["1.1", "2.3"] if mark == "," else ["1,2", "3"], 90)
    path = saved(data, tmp_path, sep=separator, decimal=mark, float_format="%.3f")
    for call in (lambda: cf.tobit("y ~ size", path), lambda: cf.read(path)):
        with refuses("'size'.* could have a decimal mark"):
            call()
    assert_allclose(cf.read(path, ["size"], decimal=mark)["size"], data["size"])


def test_a_measurement_proves_the_decimal_mark_for_other_columns(tmp_path):
    (path := tmp_path / "data.csv").write_text("pay;rate\n" + "".join(f"1.{200 + i};3,{10 + i}\n" for i in range(30)))
    assert cf.read(path).pay.tolist() == list(range(1200, 1230))


@pytest.mark.parametrize("cell", [">1.500", "1.500"])
def test_a_workbooks_numbers_prove_nothing_of_its_text(tmp_path, cell):
    path = saved(pd.DataFrame({"c": [310.5, cell, 1220.25], "x": [3, 1, 9]}), tmp_path, "xlsx")
    with refuses("could have a decimal mark"):
        cf.read(path)
    assert str(cf.read(path, decimal=",").c[1]).removesuffix(".0") == cell.replace(".", "")


def test_a_row_that_is_left_out_shifts_no_prediction(tmp_path):
    fit = cf.tobit("y ~ x + z", draw(np.random.default_rng(7)))
    (path := tmp_path / "new.csv").write_text("x,z\n1,2\n,\n0,5\n,\n")
    for rows in (pd.read_csv(path), cf.read(path)):
        assert_allclose(rows.assign(p=fit.predict(path)).p, fit.predict(rows))
    fit.save(tmp_path / "fit.json")
    with warns("2 rows left out: empty.*--keep"):
        predict.run([str(tmp_path / "fit.json"), str(path), "--output", str(tmp_path / "out.csv")])


def test_a_file_that_holds_only_the_level_na(tmp_path):
    data = draw(np.random.default_rng(8), 90).assign(market=np.resize(["NA", "SA", "EMEA"], 90))
    fit, new = cf.tobit("y ~ x + market", data), pd.DataFrame({"x": [1, 2], "market": "NA"})
    with refuses("'market' has NA among codes"):
        fit.predict(path := saved(new, tmp_path))
    assert_allclose(fit.predict(cf.read(path, na="")), fit.predict(new))
    assert_allclose(fit.predict(saved(new, tmp_path, quoting=2)), fit.predict(new))


def test_read_loses_no_column_for_want_of_a_heading(tmp_path):
    (path := tmp_path / "data.csv").write_text("id,pay,\n,gross,net\n1,9,7\n2,8,5\n")
    with refuses("Column 3 .* no heading"):
        cf.read(path)
    with warns("1 row above the header"):
        assert cf.read(path, ["gross", "net"]).net.tolist() == [7, 5]


def test_bytes_are_levels_in_any_encoding(tmp_path):
    data = draw(np.random.default_rng(9), 200)
    names = data.village.map("Mühle {:02}".format)
    fit = cf.tobit("y ~ x + region", data.assign(region=data.region.str.encode("ascii")))
    assert_same_fit(fit, cf.tobit("y ~ x + region", data))
    data.assign(village=names.str.encode("latin-1")).to_parquet(path := tmp_path / "data.parquet")
    assert_same_fit(cf.tobit("y ~ x", path, cluster="village"), cf.tobit("y ~ x", data, cluster="village"))


def test_an_absorbed_id_matches_as_a_number_or_as_text(tmp_path):
    numbers = draw(np.random.default_rng(10), 200).assign(firm=np.arange(200) % 5 + 70)
    texts = numbers.astype({"firm": str})
    for fitted, new in ((numbers, texts), (texts, numbers), (texts, saved(texts, tmp_path))):
        fit = cf.tobit("y ~ x", fitted, absorb="firm")
        assert_allclose(fit.predict(new), fit.predict())
    with refuses("'070', which the fit did not absorb"):
        cf.tobit("y ~ x", numbers, absorb="firm").predict(texts.assign(firm="070"))


def test_a_column_compared_with_text_stays_as_written(tmp_path):
    data = draw(np.random.default_rng(11), 200).assign(state=np.resize(["06", "08", "12"], 200))
    path = saved(data, tmp_path)
    assert_same_fit(cf.tobit("y ~ x", path, subset="state in ['06']"), cf.tobit("y ~ x", data[data.state == "06"]))
    fit = cf.tobit("y ~ x + I(state == '08')", path)
    assert_allclose(fit.predict(path), cf.tobit("y ~ x + west", data.assign(west=data.state == "08")).predict())


def test_a_note_may_take_two_cells(table, tmp_path):
    noted = pd.concat([table, pd.DataFrame([{}, {"hours": "Notes:", "educ": "school is in years"}])])
    for suffix in ("csv", "xlsx"):
        assert_same_fit(cf.tobit(FORMULA, saved(noted, tmp_path, suffix)), cf.tobit(FORMULA, table))


def test_two_spaces_are_an_empty_cell_only_between_single_spaces(table, tmp_path):
    assert_same_fit(cf.tobit(FORMULA, saved(table, tmp_path, sep=" ")), cf.tobit(FORMULA, table))
    (path := tmp_path / "data.txt").write_text(table.to_string(index=False, na_rep=""), "utf-8")
    with refuses("3 cells where the header has 4"):
        cf.read(path)


@pytest.mark.parametrize("cells", [["<1", "2,5", "7"], ["<0,5", "2", "7"]])
def test_a_decimal_comma_in_a_frame_is_no_mark_of_censoring(cells):
    with refuses("a number with a comma"):
        cf.tobit("y ~ x", {"y": cells * 10, "x": range(30)})


def test_effects_from_a_file_with_some_of_the_fits_codes(tmp_path):
    data = draw(np.random.default_rng(12), 90).assign(code=np.resize(["1.1", "1.10", "1.2"], 90))
    fit, new = cf.tobit("y ~ x + C(code)", data), data[data.code != "1.10"]
    assert_allclose(fit.effects(data=saved(new, tmp_path)).estimate, fit.effects(data=new).estimate)


@pytest.mark.parametrize("last", ["Größe: in Metern", "# Größe"])
def test_another_encoding_that_shows_only_far_below_the_head(tmp_path, last):
    rows = [f"{row}.25,{row % 7}.5" for row in range(40_000)]
    (path := tmp_path / "long.csv").write_bytes("\n".join(["y,x", *rows, last]).encode("cp1252"))
    table = cf.read(path)
    assert table.y.tolist() == [row + 0.25 for row in range(40_000)]
    assert table.attrs["left_out"] == ["1 row left out: notes"]
