"""Tables, plots and the report. Whatever a column is called, its name stays text."""

import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import docx
import openpyxl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import cornerfit as cf
from tests.helpers import refuses

NASTY = ["<b>a_b%</b>", "=1+1", r"$\x$ | & #"]


@pytest.fixture
def fit(data):
    renamed = data.rename(columns=dict(zip(["x", "z", "size"], NASTY, strict=True)))
    return cf.tobit("y ~ " + " + ".join(f"`{name}`" for name in NASTY), renamed, scale="d")


@pytest.fixture
def table(fit, data):
    return cf.table([cf.ols("y ~ d", data), fit], stars=True)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.texts, self.links = [], []
        self.feed(text)

    def handle_data(self, text):
        self.texts.append(text)

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]


def test_a_table_has_estimates_errors_blocks_and_statistics(mroz, mroz_fit):
    text = str(
        cf.table({"Linear": cf.ols("hours ~ educ", mroz), "Corner": mroz_fit}, stars=True, labels={"educ": "Schooling"})
    )
    assert re.search(r"Schooling +\S+ +80\.65\*\*\*\n +\S+ +\(21\.58\)", text)
    assert re.search(r"Linear +Corner", text)
    assert re.search(r"Log-likelihood +\S+ +-3,819\.09", text)
    assert "*" not in str(cf.table([cf.tobit("hours ~ educ", mroz)]))
    assert cf.table([mroz_fit], effects=True).to_frame().loc["exper"].item() == "48.79"
    assert "P(hours > 0 | x)" in str(cf.table([mroz_fit], effects={"target": "probability"}))


def test_names_stay_text_in_html_markdown_and_csv(table, fit):
    assert set(NASTY) <= set(Page(table.to_html()).texts)
    assert r"| &lt;b&gt;a\_b%&lt;/b&gt; |" in table.to_markdown()
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.to_markdown().splitlines()[:-2]}) == 1
    rows = {row[1]: row for row in csv.reader(io.StringIO(table.to_csv()))}
    assert float(rows["'=1+1"][5]) == fit.params["=1+1"]


def test_the_workbook_and_the_document_open(table, fit, tmp_path):
    for name in ("t.xlsx", "t.docx"):
        table.save(tmp_path / name)
    rows = {row[0].value: row for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows()}
    assert [rows[name][0].data_type for name in NASTY] == ["s"] * 3
    assert rows["=1+1"][2].value == pytest.approx(fit.params["=1+1"], rel=1e-14)
    assert set(NASTY) <= {row.cells[0].text for row in docx.Document(tmp_path / "t.docx").tables[0].rows}
    with refuses(r"\.docx"):
        table.save(tmp_path / "t.pdf")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.docx", "t.xlsx"]


def test_latex_is_escaped(table):
    assert r"\textless{}b\textgreater{}a\_b\%\textless{}/b\textgreater{} &" in table.to_latex()
    assert r"\$\textbackslash{}x\$ \textbar{} \& \# &" in table.to_latex()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
def test_latex_compiles(table, tmp_path):
    table.save(tmp_path / "table.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.run(
        ["pdftotext", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert "=1+1" in printed
    assert "b%</b>" in printed


def test_statsmodels_summary_col_takes_our_fits(mroz_fit):
    assert "80.6456" in str(summary_col([mroz_fit, mroz_fit.with_vcov("robust")], stars=True))


def test_plots_draw_the_fits_own_numbers(mroz_fit):
    def drawn(*arguments):
        ax = Figure().subplots()
        assert mroz_fit.plot(*arguments, ax=ax) is ax
        return ax

    assert_allclose(drawn("effects").lines[1].get_xdata(), mroz_fit.effects()["estimate"])
    for line, target in zip(
        [*drawn("curve", "educ").lines, *drawn("probability", "educ").lines],
        ("mean", "conditional", "probability"),
        strict=True,
    ):
        assert_allclose(line.get_ydata(), mroz_fit.means(target, at={"educ": list(line.get_xdata())})["estimate"])
    assert "43.2% observed" in drawn("distribution").texts[0].get_text()
    assert len(drawn("calibration").lines) == 11
    assert_allclose(drawn("residuals").collections[0].get_offsets()[:, 1], sorted(mroz_fit.residuals("quantile")))


def test_the_report_stands_alone(fit, tmp_path):
    fit.report(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text("utf-8"))
    assert {"Estimates", "Effects", "Diagnosis", "Plots", *NASTY} <= set(page.texts)
    assert len(page.links) == 6
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    with refuses("does not exist"):
        fit.report(tmp_path / "nowhere" / "out.html")


def test_rows_and_blocks_can_be_hidden(fit):
    assert list(cf.table([fit], keep=["=*"], statistics=[]).to_frame().index) == ["=1+1", ""]
    assert "log sigma" not in str(cf.table([fit], drop="log sigma"))
    assert r"\shortstack{Heteroskedastic\\Tobit}" in cf.table([fit]).to_latex()
    with refuses("Did you mean 'Intercept'"):
        cf.table([fit], drop=["intercep"])
