"""A diagnosis that tries its remedies on a sample concludes as one that fits them all to every row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.data.sample.builder import Builder
from cornerfit.inference import covariance
from cornerfit.results import diagnose, trial

ROWS = 12_000


def table_with(fault):
    rng = np.random.default_rng(3)
    x, z, e, u = rng.standard_normal((4, ROWS))
    kind = rng.choice(["a", "b", "c"], ROWS)
    e = {"spread": e * np.exp(0.5 * z), "tails": rng.standard_t(2.5, ROWS)}.get(fault, e)
    y = np.maximum(0.5 + x + 0.5 * z + 0.3 * (kind == "b") + (fault == "square") * 0.5 * z**2 + e, 0)
    y = np.exp(0.3 * x + e) * (z + u > 0) if fault == "hurdle" else y
    if fault == "outlier":  # a sample cannot see it, and favours the varying scale
        y = np.maximum(0.5 + x + e * np.exp(0.3 * z), 0)
        y[np.argmin(np.hypot(x, z))] = 200.0
    return pd.DataFrame({"x": x, "z": z, "kind": kind, "y": y, "w": rng.integers(1, 4, ROWS)})


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        *((fault, {}) for fault in ("spread", "tails", "square", "hurdle", "outlier")),
        ("hurdle", {"freq_weights": "w", "subset": "x < 2"}),
        ("spread", {"weights": "w"}),
    ],
)
def test_a_trial_changes_no_conclusion(monkeypatch, fault, options):
    fit = cf.tobit("y ~ x + z + kind", table_with(fault), **options)
    want = fit.diagnose()
    monkeypatch.setattr(trial, "FEWEST_ROWS", 2_000)
    found = fit.diagnose()
    assert (found.verdict, found.next_call) == (want.verdict, want.next_call)
    assert found.better.llf == want.better.llf
    assert any("first tried on a sample of 2,000 rows" in reason for reason in found.reasons)
    assert fault == "outlier" or any("That ruled out" in reason for reason in found.reasons)
    assert_allclose(found.shift["better model"], want.shift["better model"], rtol=0.05, atol=0.01)


@pytest.mark.parametrize("fault", ["spread", "hurdle"])
def test_only_the_best_remedy_is_corrected_for_leverage(monkeypatch, fault):
    fit = cf.tobit("y ~ x + z", table_with(fault)[:2_000].assign(town=np.arange(2_000) // 40), cluster="town")
    sandwiches, corrected = covariance.sandwiches, []
    monkeypatch.setattr(covariance, "sandwiches", lambda *given: (corrected.append(1), sandwiches(*given))[1])
    found, with_drafts = fit.diagnose(), len(corrected)
    monkeypatch.setattr(diagnose, "_FEWEST_DRAFTS", 100)
    want = fit.diagnose()
    assert repr(found) == repr(want)
    assert_allclose(found.better.bse, want.better.bse, rtol=1e-12)
    assert with_drafts + 2 <= len(corrected) - with_drafts


def test_the_sample_depends_on_neither_order_nor_units(monkeypatch):
    monkeypatch.setattr(trial, "FEWEST_ROWS", 2_000)
    table = table_with("spread").assign(row=np.arange(ROWS))
    tables = table, table.sort_values("z").assign(y=lambda own: 1e3 * own.y, x=lambda own: 5 - own.x / 7)
    samples = [trial.Trial.of(cf.tobit("y ~ x + z", own)).rows.frames(["row"]) for own in tables]
    first, second = (sorted(sample.sum(lambda frame: frame.numbers("row").tolist())) for sample in samples)
    assert first == second


def test_the_tests_of_a_diagnosis_build_the_blocks_once(monkeypatch):
    fit, placed, built = cf.tobit("y ~ x + z + kind", table_with(None)), Builder.placed, []
    alone = [fit.heteroskedasticity_test(), fit.normality_test(), fit.probit_test(), fit.reset_test()]
    monkeypatch.setattr(Builder, "placed", lambda self, frame: (built.append(frame.size), placed(self, frame))[1])
    assert_allclose(fit.diagnose(1e-9).tests["statistic"][:4], [test.statistic for test in alone], rtol=1e-10)
    assert sum(built) == ROWS
