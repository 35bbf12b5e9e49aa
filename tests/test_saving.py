"""Saved fits. Those in `saved/` were written by earlier releases, and every later one must open them."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import refuses
from tests.saved_cases import QUESTIONS, numbers

SAVED = Path(__file__).with_name("saved")
RICH = (
    "y ~ bs(x, df=5) + poly(z, 2) + cr(size, df=3, constraints='center') + scale(w) + C(region, Treatment('west')) * d"
)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_earlier_files_still_give_their_answers(path):
    fit, rows = cf.load(path), pd.read_csv(path.with_name("rows.csv"))
    assert fit.title in str(fit.summary())
    for question, want in json.loads((path.parent / "answers" / path.name).read_text()).items():
        got = numbers(QUESTIONS[question](fit, rows))
        assert got["labels"] == want["labels"], question
        # A spline's slope comes from differences, which keep about seven digits.
        rtol = 1e-6 if path.stem == "splines" and question.startswith(("effects", "decompose")) else 1e-9
        assert_allclose(np.array(got["values"], float), np.array(want["values"], float), rtol, 1e-14, err_msg=question)


def test_a_loaded_fit_answers_exactly_as_before(data, tmp_path):
    fit = cf.tobit(RICH, data, scale="center(x)", right="size", offset="w", cluster="village")
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert loaded.predict(data, interval=0.9).equals(fit.predict(interval=0.9))
    assert loaded.effects(data=data).equals(fit.effects())
    assert str(loaded.summary()) == str(fit.summary())
    with refuses("holds no rows.*data="):
        loaded.effects()
    assert loaded.with_data(data).reset_test().statistic == pytest.approx(fit.reset_test().statistic)
    with refuses("not the rows"):
        loaded.with_data(data.assign(z=data.z * 2 + data.x))


def test_the_file_holds_no_rows(data, tmp_path):
    for name, rows in (("few", data.head(100)), ("many", pd.concat([data] * 20))):
        cf.tobit("y ~ x + region", rows).save(tmp_path / name)
    assert (tmp_path / "many").stat().st_size < (tmp_path / "few").stat().st_size + 100


@pytest.mark.parametrize(
    "code",
    ["I(__import__('os').mkdir('ran'))", "I(np.savetxt('ran', x))", "I(x.tofile('ran'))", "C(x, contr.__class__)"],
)
def test_a_formula_in_the_file_cannot_run(data, tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    cf.tobit("y ~ abs(x)", data).save("fit.json")
    Path("fit.json").write_text(Path("fit.json").read_text().replace("abs(x)", code))
    with refuses("cannot use"):
        cf.load("fit.json")
    assert os.listdir() == ["fit.json"]


def test_other_files_are_refused(data, tmp_path):
    cf.tobit("y ~ x", data).save(path := tmp_path / "fit.json")
    text = path.read_text()
    for content, message in [
        (text[:500], "Cannot read"),
        (json.dumps({"params": {}}), "not a saved fit"),
        (text.replace('"version": 2', '"version": 99'), "Upgrade"),
        (text.replace("$Errors", "$Popen"), "Cannot read"),
    ]:
        path.write_text(content)
        with refuses(message):
            cf.load(path)


def test_a_failed_write_leaves_the_old_file(data, tmp_path, monkeypatch):
    (path := tmp_path / "fit.json").write_text("old")

    def full(self, text, *_, **__):
        self.write_bytes(text[:9].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with refuses("No space left"):
        cf.tobit("y ~ x", data).save(path)
    assert [found.read_text() for found in tmp_path.iterdir()] == ["old"]
