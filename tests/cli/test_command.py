import contextlib
import io
import json
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit import estimators
from cornerfit.cli import Parser, main, options
from tests.helpers import MROZ

COMMANDS = [*estimators.NAMES, "compare"]


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        out, err = capfd.readouterr()
        return err if status else out

    return command


def test_help_imports_neither_numpy_nor_pandas():
    script = "import sys; from cornerfit.cli import main; main([]); print({'numpy', 'pandas'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.endswith("set()\n")
    assert all(f"\n  {name} " in printed for name in (*COMMANDS, "predict", "table"))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_example_in_each_help_runs(run, capfd, mroz, name):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    example = capfd.readouterr().out.partition("example:\n")[2].partition("\n\n")[0].replace("\\\n", " ")
    mroz.assign(low=mroz.faminc // 1e4, high=mroz.faminc // 1e4 + 1).to_csv("incomes.csv")
    assert len(run(*shlex.split(example)[1:]).splitlines()) > 5


def test_json_has_the_fit_its_effects_and_the_verdict(run, mroz_fit):
    found = json.loads(run("tobit", "mroz", MROZ, "--effects", "--diagnose", "--format", "json"))
    assert_allclose(
        [list(found["params"].values()), list(found["bse"].values())], [mroz_fit.params, mroz_fit.bse], rtol=1e-9
    )
    assert (found["nobs"], found["llf"]) == (753, pytest.approx(mroz_fit.llf))
    assert found["effects"]["exper"]["estimate"] == pytest.approx(48.7931, abs=1e-4)
    assert found["diagnosis"]["verdict"] == "two-part"


@pytest.mark.parametrize("form", ["text", "csv", "latex", "markdown"])
def test_every_format_shows_estimates_effects_and_tests(run, form):
    printed = run("tobit", "mroz", MROZ, "--effects", "--diagnose", "--format", form)
    assert all(number in printed for number in ("80.6", "47.473", "47.28"))


def test_options_keep_their_names_and_types(run, data):
    data.assign(other=data.index % 35).to_csv("data.csv")
    flags = "--left 0 --right size --cluster village,other --freq-weights copies --scale z --dist t --df 7"
    flags += " --at x=0:1 --format json"
    found = json.loads(run("tobit", "data.csv", "y ~ x + d", *flags.split()))
    options = {
        "right": "size",
        "cluster": ["village", "other"],
        "freq_weights": "copies",
        "scale": "z",
        "dist": "t",
        "df": 7,
    }
    want = cf.tobit("y ~ x + d", data.assign(other=data.index % 35), **options).effects(at={"x": [0, 1]})
    assert_allclose([row["se"] for row in found["effects"]], want["se"], rtol=1e-7)


def test_instruments_with_absorbed_levels(run, mroz):
    formula = "inlf ~ educ + age + [nwifeinc ~ huseduc]"
    found = json.loads(run("probit", "mroz", formula, "--absorb", "city", "--effects", "--format", "json"))
    want = cf.probit(formula, mroz, absorb="city").effects()
    assert_allclose([row["se"] for row in found["effects"].values()], want["se"])


def test_save_then_predict_keeps_every_row(run, mroz, mroz_fit):
    run("tobit", "mroz", MROZ, "--save", "fit.json", "--report", "out.html")
    new = mroz.head(4).assign(educ=[12, None, 16, 9])
    new.to_csv("new.csv", sep=";", decimal=",")
    assert_allclose(
        pd.read_csv(io.StringIO(run("predict", "fit.json", "new.csv")))["mean"], mroz_fit.predict(new), rtol=1e-9
    )
    run("predict", "fit.json", "new.csv", "--interval", "0.9", "--target", "probability", "--output", "out.parquet")
    assert_allclose(pd.read_parquet("out.parquet"), mroz_fit.predict(new, "probability", 0.9), rtol=1e-8)
    assert "overwritten" in run("predict", "fit.json", "new.csv", "--output", "new.csv", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tobt"], "Did you mean 'tobit'"),
        (["tobit", "nothing.csv", "y ~ x"], "no file"),
        (["tobit", "mroz", "hours ~ edcu"], "Did you mean 'educ'"),
        (["tobit", "mroz", "hours ~ educ", "--reps", "many"], "not a whole number"),
        (["tobit", "mroz"], "FORMULA"),
        (["predict", "mroz", "mroz"], "no file"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, arguments, message):
    printed = run(*arguments, status=2)
    assert message in printed
    assert printed.count("\n") == 1


def test_a_closed_pipe_is_no_error():
    command = [sys.executable, "-m", "cornerfit", "tobit", "mroz", MROZ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_tables_and_kept_columns_are_written(run, mroz):
    run("tobit", "mroz", MROZ, "--save", "fit.json", "--table", "table.xlsx", "--effects")
    assert pd.read_excel("table.xlsx", index_col=0).loc["exper"].item() == pytest.approx(48.7931, abs=1e-4)
    mroz.head(2).assign(id=["=1+1", "b"]).to_csv("new.csv")
    assert pd.read_csv(io.StringIO(run("predict", "fit.json", "new.csv", "--keep", "id"))).id.tolist() == ["'=1+1", "b"]
    assert ".parquet" in run("predict", "fit.json", "new.csv", "--output", "out.xlsx", status=2)
    assert "--table" in run("tobit", "mroz", MROZ, "--save", "table.tex", status=2)


def test_outputs_that_collide_are_refused_before_any_work(run, mroz, tmp_path):
    mroz.to_csv("data.csv")
    os.link("data.csv", "same.csv")
    (tmp_path / "parts").mkdir()
    mroz.to_parquet("parts/0.parquet")
    for source, outputs, message in [
        ("data.csv", "--table o.html --report parts/../o.html", "--report and --table both write"),
        ("data.csv", "--table same.csv", "is an input"),
        ("parts", "--save parts/0.parquet", "is an input"),
        ("data.csv", "--save fit.json --table o.pdf", "cannot be saved as .pdf"),
    ]:
        assert message in run("tobit", source, "hours ~ absent", *outputs.split(), status=2)
    with open("o.md", "w") as stream, contextlib.redirect_stdout(stream):
        assert "Standard output and --table" in run("tobit", "mroz", MROZ, "--table", "o.md", status=2)
    assert sorted(os.listdir()) == ["data.csv", "o.md", "parts", "same.csv"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["tobit", "mroz", MROZ], ["--help"]])
def test_a_full_disk_is_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "cornerfit", *arguments], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"cornerfit: Cannot write the output: No space left on device.\n")


def test_the_command_needs_neither_stream(run, capfd):
    with contextlib.redirect_stderr(None):
        assert main(["tobit", "mroz", "hours ~ absent"]) == 2
    assert capfd.readouterr() == ("", "")
    with contextlib.redirect_stdout(None):
        run("tobit", "mroz", MROZ, "--save", "fit.json")
    assert cf.load("fit.json").nobs == 753


def test_redirected_output_is_utf8(run, data):
    data.rename(columns={"x": "한σ"}).to_csv("data.csv")
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as stream:
        run("tobit", "data.csv", "y ~ `한σ`")
    assert "한σ" in stream.buffer.getvalue().decode()


@pytest.mark.parametrize(("text", "want"), [("log(lod)", "log(lod)"), ("max(a, b)", "max(a, b)"), ("-1.5", -1.5)])
def test_a_limit_is_a_number_or_else_text(text, want):
    parser = Parser()
    options.add_function_options(parser, cf.tobit, "")
    assert vars(parser.parse_args(["--left", text, "--right", text])) == {"left": want, "right": want}


def test_missing_codes_are_given_by_flag(run, data):
    data.assign(x=data.x.mask(data.index < 7, -99)).to_csv("data.csv")
    found = json.loads(run("tobit", "data.csv", "y ~ x", "--na", "-99", "--na", "NA", "--format", "json"))
    assert_allclose(list(found["params"].values()), cf.tobit("y ~ x", data[7:]).params, rtol=1e-9)
