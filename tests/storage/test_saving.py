"""Saved fits. Those in `saved/` were written by earlier releases, and every later one must open them."""

import copy
import io
import json
import os
import stat
from pathlib import Path

import pandas as pd
import pytest

import cornerfit as cf
from cornerfit.storage.soundness import checksum
from tests.helpers import refuses
from tests.saved_cases import SAVED, assert_stored_answers

RICH = (
    "y ~ bs(x, df=5) + poly(z, 2) + cr(size, df=3, constraints='center') + scale(w) + C(region, Treatment('west')) * d"
)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_earlier_files_still_give_their_answers(path):
    assert_stored_answers(path)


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
    document = json.loads(Path("fit.json").read_text().replace("abs(x)", code))
    Path("fit.json").write_text(json.dumps(document | {"checksum": checksum(document)}))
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
        (text.replace('"version": 2', '"version": 1'), "changed after it was saved"),
        (text.replace('"checksum"', '"check"'), "changed after it was saved"),
        ('{"format": ' + "[" * 100_000, "Cannot read"),
        ("y,x\n1,2\n", "not a saved fit"),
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


def test_a_changed_character_is_noticed(data, rng, tmp_path):
    fit = cf.tobit("y ~ x + region", data, cluster="village")
    fit.save(path := tmp_path / "fit.json")
    text = path.read_text()
    for at in rng.choice(len(text) - 2, 300, replace=False):
        other = str((int(text[at]) + 5) % 10) if text[at].isdigit() else rng.choice(["", "7", "q"])
        for damaged in (text[:at] + other + text[at + 1 :], text[:at]):
            path.write_text(damaged)
            try:
                loaded = cf.load(path)
            except cf.CornerfitError:
                continue
            # A space, or a seventeenth digit that names the same number.
            assert json.loads(damaged) == json.loads(text)
            assert loaded.tidy().equals(fit.tidy())
    path.write_bytes(json.dumps(json.loads(text), indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    assert cf.load(path).tidy().equals(fit.tidy())


def places(value, path=()):
    """The path to everything in a JSON document, with only the first items of a long list."""
    keys = value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def mutations(document, rng, count):
    """Documents with one thing removed, or replaced by a thing of another type."""
    # Nothing else in the file says that an equation had a separation, or how many knots a spline had.
    found = [place for place in places(document) if place[:-1] != ("separations",) and "knots" not in place[:-1]]
    for choice in rng.choice(len(found), min(count, len(found)), replace=False):
        *above, key = found[choice]
        holder = changed = copy.deepcopy(document)
        for step in above:
            holder = holder[step]
        others = [value for value in ("text", [], [["a"]], {"a": 1}) if type(value) is not type(holder[key])]
        if rng.random() < 0.4:
            del holder[key]
        else:
            holder[key] = others[rng.integers(len(others))]
        yield found[choice], changed


@pytest.mark.parametrize("name", ["splines", "separation", "bootstrap", "tobit-absorb", "iv", "panel-dynamic", "clad"])
def test_a_file_without_a_checksum_is_refused_or_answers_as_before(name, rng, tmp_path):
    source, rows = SAVED / "1" / f"{name}.json", pd.read_csv(SAVED / "1" / "rows.csv")
    whole = cf.load(source)
    for place, document in mutations(json.loads(source.read_text()), rng, 60):
        (path := tmp_path / "fit.json").write_text(json.dumps(document))
        try:
            fit = cf.load(path)
            predicted = fit.predict(rows)
        except cf.CornerfitError:
            continue
        assert fit.tidy().equals(whole.tidy()), place
        assert predicted.equals(whole.predict(rows)), place


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"strata": 0, ', "", "its covariance lacks 'strata'"),
        ('"nobs": 600', '"nobs": "600"', "record has a 'nobs' of the wrong type"),
        ('"nobs": 600', '"nobs": 660', "do not add up"),
        ('"link": "log"', '"link": "lug"', "group has a 'link' of the wrong type"),
        ('"size": 6', '"size": 6000000000000', "do not fit its formula"),
        ("[7, 7]", "[7000000, 7000000]", "size that it declares"),
        ("[7, 7]", "[-1, 7]", "size that it declares"),
        ("[0, 1, 2, 3, 4, 5, 6]", "[0, 2, 1, 3, 4, 5, 6]", "do not fit its formula"),
        ('"x", "z", "d"', '"z", "x", "d"', "do not fit its formula at 'z'"),
        ("0.5410279935813989", "null", "wrong value"),
        ("0.5410279935813989", "NaN", "not a number"),
        ("[1.0, 1.0,", "[1.0, 7.0,", "covariance"),
        ("$Covariance", "$Popen", "no part called 'popen'"),
        ("$Errors", "$Popen", "it lacks '.Errors'"),
    ],
)
def test_parts_that_do_not_fit_are_named(tmp_path, old, new, message):
    (path := tmp_path / "fit.json").write_text((SAVED / "1" / "tobit.json").read_text().replace(old, new))
    with refuses(message):
        cf.load(path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
@pytest.mark.parametrize("name", ["fit.json", "table.xlsx", "table.tex"])
def test_writing_keeps_modes_links_and_pipes(mroz_fit, tmp_path, name):
    write = mroz_fit.save if name == "fit.json" else cf.table([mroz_fit]).save
    write(real := tmp_path / name)
    (tmp_path / "plain").touch()
    assert real.stat().st_mode == (tmp_path / "plain").stat().st_mode
    start = real.read_bytes()[:4]
    real.write_text("old")
    real.chmod(0o640)
    (link := tmp_path / f"link-{name}").symlink_to(real)
    write(link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), real.read_bytes()[:4]) == (True, 0o640, start)
    os.mkfifo(pipe := tmp_path / f"pipe-{name}")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert (pipe.is_fifo(), reader.read(4)) == (True, start)


@pytest.mark.parametrize("path", [io.StringIO(), None, "", "a\0b", "n" * 5000])
def test_what_is_no_path_is_refused(mroz_fit, path):
    with refuses("path|Cannot write"):
        mroz_fit.save(path)
