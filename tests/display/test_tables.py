"""`cf.table` shows its sources' own numbers, under the user's words, in every format."""

import csv
import io
import pickle
import re
import shutil
import subprocess
from dataclasses import dataclass
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.display.tables.facts import SCALARS, Facts, Place
from cornerfit.display.tables.labels import Labels
from cornerfit.writing import cells
from tests.helpers import refuses

FORMULA = "hours ~ educ + exper + I(exper**2) + C(area) + age"
MROZ = cf.datasets.mroz().assign(area=lambda rows: rows.index % 3 + 1, town=lambda rows: rows.index % 40)
AREAS = {1: "North", 2: "South", 3: "West"}
WORDS = r"β & 100% <b>$x_1$</b> \par"


@pytest.fixture(scope="module")
def tobit():
    return cf.tobit(FORMULA, MROZ, cluster="town")


def numbers(table, field="estimate"):
    frame = pd.read_csv(io.StringIO(table.to_csv()), index_col="term")
    return frame.filter(regex=f" {field}$")


def printed(table):
    return {row[0]: list(row[1:]) for row in table.as_grid().rows}


def names(table):
    return [row[0] for _, rows in table.as_grid().blocks for row in rows if row[0]]


@dataclass
class Source:
    """The least that a new kind of result must provide."""

    frame: pd.DataFrame
    facts: Facts

    def tidy(self, alpha):
        return self.frame

    def table_facts(self):
        return self.facts


def test_three_margins_share_a_table_however_they_are_asked_for(tobit):
    targets = ["probability", "conditional", "mean"]
    answers = [tobit.effects(target) for target in targets]
    table = cf.table(tobit, targets)
    assert table.to_text() == cf.table(answers).to_text()
    for field in ("estimate", "se", "pvalue"):
        assert_allclose(numbers(table, field).loc["exper"], [answer.loc["exper", field] for answer in answers])
    assert table.as_grid().head[2][1:] == ["P(hours > 0 | x)", "E[hours | x, hours > 0]", "E[hours | x]"]
    assert printed(table)["Clusters"] == ["40"] * 3


def test_parts_groups_and_quantiles_become_columns(tobit):
    parts = tobit.decompose("educ")
    assert_allclose(numbers(cf.table(parts)).loc["educ"], parts["estimate"])
    groups = tobit.effects(variables="educ", by="city")
    assert names(cf.table(groups, statistics=[])) == ["educ, city = 0", "educ, city = 1"]
    assert_allclose(numbers(cf.table(groups, across="city")).loc["educ"], groups["estimate"])
    process = cf.clad("hours ~ educ", MROZ, quantile=[0.7, 0.8])
    assert_allclose(numbers(cf.table(process)).loc["educ"], process.params.loc["educ"])
    assert_allclose(numbers(cf.table(process, True)).loc["educ"], process.effects()["estimate"])


def test_statsmodels_results_share_rows_with_fits_and_effects(tobit):
    floats = MROZ.assign(area=MROZ.area.astype(float))
    theirs = smf.wls(FORMULA, floats, weights=floats.age).fit(cov_type="cluster", cov_kwds={"groups": floats.town})
    table = cf.table([tobit, theirs, tobit.effects()], below="ci", alpha=0.05)
    assert numbers(table).loc[["C(area)[T.2]", "educ", "Clusters"]].notna().all(axis=None)
    assert_allclose(numbers(table, "lower").iloc[:, 1].loc["I(exper ** 2)"], theirs.conf_int().loc["I(exper ** 2)", 0])
    assert_allclose(numbers(table).loc["Mean of outcome"].iloc[1], np.average(MROZ.hours, weights=MROZ.age))
    arrays = sm.Poisson(MROZ.kidsge6.to_numpy(), sm.add_constant(MROZ.age.to_numpy())).fit(disp=0)
    assert_allclose(numbers(cf.table(arrays), "pvalue").loc[["Intercept", "x1"]].iloc[:, 0], arrays.pvalues)


def test_statsmodels_marginal_effects_are_named_as_such():
    margins = smf.probit("inlf ~ educ + age", MROZ).fit(disp=0).get_margeff()
    table = cf.table([margins, cf.probit("inlf ~ educ + age", MROZ)], effects=True)
    assert_allclose(numbers(table).loc[["educ", "age"]].T, [margins.margeff] * 2, rtol=1e-6)
    assert "(1): Marginal effects (dydx, overall)." in table.as_grid().notes
    assert "classical" not in str(cf.table(smf.quantreg("faminc ~ educ", MROZ).fit()))


def test_long_titles_are_wrapped_in_a_wide_table(tobit):
    lines = cf.table([tobit] * 3, titles=["A title of more words than fit"] * 3).to_text().splitlines()
    assert max(map(len, lines)) <= 100
    assert [line.split()[0] for line in lines[2:5]] == ["A", "more", "than"]


def test_a_pooled_fit_has_its_own_tests_and_no_likelihood():
    imputations = [MROZ.assign(educ=MROZ.educ.where(MROZ.index % 9 > 0, guess)) for guess in (9, 12, 15)]
    pooled = cf.pool([cf.tobit("hours ~ educ", rows) for rows in imputations])
    table = cf.table([pooled, pooled.effects()])
    assert_allclose(numbers(table, "pvalue").loc["educ"], [pooled.pvalues["educ"], pooled.effects()["pvalue"].item()])
    assert "Log-likelihood" not in names(table)
    assert f"Standard errors in parentheses: {pooled.vcov_description}." in table.as_grid().notes


def test_statistics_are_those_of_the_data():
    iv = cf.ivtobit("hours ~ educ + [nwifeinc ~ huseduc]", MROZ)
    fits = [iv, cf.ols("hours ~ educ", MROZ, absorb="area", weights="age"), cf.tobit("hours ~ C(area)", MROZ)]
    fits.append(cf.heckman("lwage ~ educ", MROZ, select="inlf ~ educ + kidslt6"))
    table = cf.table(fits)
    assert printed(table)["area fixed effects"] == ["No", "Yes", "Yes", "No"]
    means = [MROZ.hours.mean(), np.average(MROZ.hours, weights=MROZ.age), MROZ.hours.mean(), MROZ.lwage.mean()]
    assert_allclose(numbers(table).loc["Mean of outcome"], means)
    assert_allclose(numbers(table).loc["First-stage F"], [iv.first_stages()["F"].item(), *[np.nan] * 3])
    hidden = cf.tobit("hours ~ educ", MROZ, left_censored="hours == 0")
    assert "Mean of outcome" not in names(cf.table(hidden))


def test_statistics_of_rows_far_in_a_tail_raise_no_floating_point_warning(rng):
    x = np.append(rng.standard_normal(200), -100)
    fit = cf.tobit("y ~ x", {"x": x, "y": np.maximum(x + rng.standard_normal(201), 0)})
    shown = numbers(cf.table(fit)).loc["R-squared"].item()
    assert shown == pytest.approx(fit.rsquared)


def test_a_table_says_that_an_interval_is_anderson_and_rubins():
    with pytest.warns(cf.CornerfitWarning, match="Weak"):
        iv = cf.ivtobit("hours ~ educ + [nwifeinc ~ unem]", MROZ)
    grid = cf.table(iv, below="ci", keep="nwifeinc").as_grid()
    assert not iv.anderson_rubin().bounded
    assert grid.rows[1][1] == "(-∞, ∞)"
    assert "Anderson and Rubin's" in grid.notes[-1]


def test_missing_tests_and_open_intervals_are_shown_as_such():
    rows = [[1.0, 0.5, 2.0, 0.2, -np.inf, np.inf], [2.0, np.nan, *[np.nan] * 4], [3.0, 0.1, 30.0, 1e-40, 2.8, 3.2]]
    frame = pd.DataFrame(rows, ["hours.a", "b", "sd.g.a"], ["estimate", "se", "z", "pvalue", "lower", "upper"])
    frame.attrs["notes"] = ["One cluster alone identifies b."]
    places = {"hours.a": Place("hours", "a"), "sd.g.a": Place(SCALARS, "sd.g.a", tested=False)}
    source = Source(frame, Facts(places=places))
    grid = cf.table(source, stars=True, below=["p", "ci"], decimals=1, labels={"a": "A", "hours": "H"}).as_grid()
    assert [(heading, [tuple(row) for row in rows]) for heading, rows in grid.blocks] == [
        ("", [("b", "2.0"), ("", "(–)"), ("", "[–]")]),
        ("H", [("A", "1.0"), ("", "(0.200)"), ("", "(-∞, ∞)")]),  # no star, though z is 2
        ("", [("sd (g, A)", "3.0"), ("", "[2.8, 3.2]")]),
    ]
    assert {"One cluster alone identifies b.", "There is no p-value, and so no star, for b."} <= set(grid.notes)


@pytest.mark.parametrize(
    ("name", "want"),
    [
        ("C(g)[T.2]", "Group: Two"),
        ("C(g, Treatment(2))[T.1]", "Group: 1"),
        ("g[2.0]", "Group: Two"),
        ("x:C(g)[T.2]", "Ex × Group: Two"),
        ("h[T.x:y]:x", "h[T.x:y] × Ex"),
        ("I(x ** 3)", "Ex³"),
        ("log(x)", "log(Ex)"),
        ("I(x > 2)", "Ex > 2"),
        ("bs(x, df=4)[1]", "bs(Ex, df=4)[1]"),
        ("log(`a b`)", "log(Ab)"),
        ("mean.x", "Ex (mean)"),
        ("rho.x.y.z", "rho (Ex, Why)"),
        ("xx", "xx"),
        ("other.x", "other.x"),
    ],
)
def test_one_label_serves_every_form_of_a_variable(name, want):
    words = {"g": "Group", "x": "Ex", "a b": "Ab", "y.z": "Why", "log": "Timber", "df": "Freedom"}
    assert Labels(words, {"g": {"2": "Two"}}).term(name) == want


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_come_from_the_file_and_stay_with_a_saved_fit(tmp_path, suffix):
    write = pyreadstat.write_dta if suffix == "dta" else pyreadstat.write_sav
    values, path = {"area": AREAS, "city": {0: "Rural", 1: "Urban"}}, tmp_path / f"rows.{suffix}"
    write(MROZ, str(path), column_labels={"area": "Area"}, variable_value_labels=values)
    for source in (path, cf.read(path)):
        fit = cf.tobit("hours ~ C(area)", source)
        fit.save(tmp_path / "fit.json")
        table = cf.table(fit, labels=True)
        assert names(table)[:2] == ["Area: South", "Area: West"]
        assert "Omitted category: North (Area)." in table.as_grid().notes
        assert cf.table(cf.load(tmp_path / "fit.json"), labels=True).to_text() == table.to_text()
    assert names(cf.table(fit.effects(by="city"), labels=True))[0] == "Area: South, city: Rural"
    assert names(cf.table(fit))[0] == "C(area)[T.2]"


def test_one_dict_of_labels_serves_several_tables(tobit, tmp_path):
    labels = {"educ": "School", "wage": "Wage"}
    assert names(cf.table(tobit, labels=labels))[0] == "School"
    tobit.save(tmp_path / "fit.json")
    with pytest.warns(cf.CornerfitWarning, match="'wage'"):
        cf.table(cf.load(tmp_path / "fit.json"), labels=labels)


def test_rows_are_chosen_ordered_indicated_and_added(tobit):
    table = cf.table(
        [cf.ols("hours ~ educ + exper", MROZ), tobit, tobit.effects(variables="educ")],
        drop=["Intercept", "sigma", "I(*"],
        order="exper",
        indicate={"Area": "area", "Age": ["ag*"]},
        rows={"Sample": "All", "Own": np.array([1.5, np.nan, 2]), "Observations": [1200, "0.50", False]},
        statistics="nobs",
    )
    assert names(table) == ["exper", "educ", "Area", "Age", "Sample", "Own", "Observations"]
    assert list(printed(table).values())[-5:] == [
        ["No", "Yes", "Yes"],
        ["No", "Yes", "Yes"],
        ["All"] * 3,
        ["1.500", "", "2.000"],
        ["1,200", "0.50", "No"],
    ]


def test_controls_are_indicated_under_answers_that_leave_them_out(tobit):
    answers = [fit.effects(variables="educ") for fit in (cf.tobit("hours ~ educ", MROZ), tobit)]
    assert printed(cf.table(answers, indicate={"Controls": ["age", "area"]}))["Controls"] == ["No", "Yes"]


def test_decimal_points_line_up_and_no_number_reads_as_zero(rng):
    for decimals in (None, 0, 3):
        values = rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-4, 7, (30, 3))
        frame = pd.DataFrame(abs(values), [f"x{i}" for i in range(30)], ["estimate", "se", "pvalue"])
        table = cf.table(frame.assign(estimate=values[:, 0]), stars=True, decimals=decimals)
        found = [re.search(r" \(?-?\d+(?=[.)*e]|$)", line) for line in table.to_text().splitlines()[3:63]]
        assert len({whole.end() for whole in found}) == 1
        grid = table.as_grid()
        assert all(float(cell.strip("()*")) != 0 for _, cell in grid.rows)
        # With its padding, every number has the same glyphs on each side of the point.
        sides = {
            tuple("".join(sorted(re.sub(r"\d", "0", a + b))) for a, b in zip(c.halves, grid.padding(1, c), strict=True))
            for _, c in grid.rows
        }
        assert len(sides) == 1


def test_no_p_value_reads_as_zero(tobit):
    assert [cells.pvalue(p) for p in (0.0, 9.6e-5, 1e-4, 0.5)] == ["<0.0001", "<0.0001", "0.0001", "0.5000"]
    plain = cf.tobit("hours ~ educ + exper", MROZ)
    for result in (tobit.summary(), tobit.effects(), plain.diagnose(), cf.table(tobit, below="p")):
        for text in (repr(result), result._repr_html_()):
            assert re.search(r"(<|&lt;) ?0\.000?1", text)
            assert not re.search(r"\b0\.0000?(?!\d)", re.sub(r'data-\w+="[^"]*"', "", text))


@pytest.fixture(scope="module")
def worded(tobit):
    return cf.table(
        {f"g {WORDS}": {f"t {WORDS}": tobit, "b": tobit.effects()}, "alone": tobit},
        stars=True,
        below=["t", "ci"],
        labels={"educ": f"l {WORDS}"},
        value_labels={"area": {2: f"v {WORDS}"}},
        rows={f"r {WORDS}": ["=1+1", f"x {WORDS}", "-"]},
        caption=f"c {WORDS}",
        label="tab:a_1",
        notes=f"n {WORDS}",
    )


def test_the_users_words_are_text_in_every_format(worded, tmp_path):
    worded.save(tmp_path / "t.xlsx"), worded.save(tmp_path / "t.docx")
    sheet, document = openpyxl.load_workbook(tmp_path / "t.xlsx").active, docx.Document(tmp_path / "t.docx")
    assert "f" not in {cell.data_type for row in sheet.iter_rows() for cell in row}
    texts = {
        "text": worded.to_text(),
        "html": "".join(ElementTree.fromstring(worded.to_html()).itertext()),
        "markdown": re.sub(
            r"\\(.)", r"\1", "".join(ElementTree.fromstring(f"<p>{worded.to_markdown()}</p>").itertext())
        ),
        "csv": " ".join(cell for row in csv.reader(io.StringIO(worded.to_csv())) for cell in row),
        "excel": " ".join(str(cell) for row in sheet.values for cell in row),
        "word": "".join(document.element.xpath("//w:t/text()")),
    }
    broken = [(name, key) for name, text in texts.items() for key in "gtlvrxcn" if f"{key} {WORDS}" not in text]
    assert broken == [("text", "t")]  # the long title is wrapped there
    assert all(word in "".join(texts["text"].splitlines()[5:9]) for word in WORDS.split())
    assert "B2:C2" in map(str, sheet.merged_cells.ranges)
    assert 'colspan="2"' in worded.to_html()


def test_a_workbook_holds_full_numbers_with_the_sign_inside_the_parentheses(tobit, tmp_path):
    cf.table(tobit, below="t", keep="age", stars=True).save(tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert_allclose([sheet["B3"].value, sheet["B4"].value], tobit.tidy().loc["age", ["estimate", "z"]], rtol=1e-14)
    assert re.sub("_.", "", sheet["B4"].number_format) == r"\(0.00\);\(\-0.00\)"


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
def test_a_captioned_table_compiles(worded, tmp_path):
    assert worded.to_latex().isascii()
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{worded.to_latex()}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    assert r"\newlabel{tab:a_1}{{1}" in (tmp_path / "paper.aux").read_text()
    page = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert "Table 1: c β & 100% <b>$x" in page.decode()


def test_an_answer_has_a_tables_outputs(tobit, tmp_path):
    answer = tobit.effects(by="city")
    shown = answer.to_frame().loc[("educ", 1), "estimate"]
    assert float(shown) == pytest.approx(answer.loc[("educ", 1), "estimate"], rel=1e-5)
    for suffix in ("txt", "md", "tex", "html"):
        answer.save(path := tmp_path / f"a.{suffix}")
        assert all(part in path.read_text("utf-8") for part in (shown, "Average effects", "Discrete changes"))
    answer.to_word(tmp_path / "a.docx")
    assert shown in docx.Document(tmp_path / "a.docx").element.xpath("//w:t/text()")
    again = pickle.loads(pickle.dumps(answer))
    assert again.origin is None
    assert repr(again) == answer.to_text()
    assert tobit.vcov_description in " ".join(cf.table(again).as_grid().notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": {"Controls": ["Yes"]}}, "'Controls' has 1 value, but the table has 2 columns"),
        ({"rows": {"Controls": {"a": 1, "b": 2}}}, "takes a list"),
        ({"rows": {"Controls": [[1], [2]]}}, "holds a list"),
        ({"titles": "a"}, "titles= has 1 value"),
        ({"groups": ["a", "b", "c"]}, "groups= has 3 values"),
        ({"labels": {"educ": "School", "expre": "Experience"}}, "Did you mean 'exper'"),
        ({"labels": {"wage": "Wage"}}, "'wage', but the table has no such name"),
        ({"value_labels": {"educ": {1: "One"}}}, "no such category"),
        ({"value_labels": {"area": {"north": "North"}}}, "which are 1, 2 and 3"),
        ({"indicate": {"Controls": "kids*"}}, "no row or block 'kids"),
        ({"effects": [True] * 3}, "3 items for 2 fits"),
        ({"effects": [True, True]}, "Item 2 .* give it False"),
        ({"across": "city"}, "no answer of the table is split by"),
        ({"below": "sd"}, "'se', 't', 'p' or 'ci'"),
        ({"below": "ci", "alpha": 0.1}, r"Column \(2\) .* alpha=0.05"),
        ({"alpha": 95}, "between 0 and 1"),
        ({"decimals": -1}, "from 0 to 15"),
        ({"label": "tab:a"}, "Pass caption="),
        ({"label": "a}b", "caption": "c"}, "only letters"),
    ],
)
def test_bad_options_are_refused_with_their_cause(tobit, options, message):
    with refuses(message):
        cf.table([tobit, tobit.effects(variables="educ")], **options)


def test_what_is_no_column_is_refused(tobit):
    for given, message in [
        ([], "a list of fits"),
        ("fit.json", "of type str"),
        ([[tobit]], "put lists in a dict"),
        ({"Men": []}, "no columns"),
        (MROZ, "no column 'estimate'"),
        (smf.ols("hours ~ educ", MROZ), "a fitted result"),
    ]:
        with refuses(message):
            cf.table(given)
