"""A panel's periods follow one another however its times are coded."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import assert_same_fit, refuses

CODES = {
    "months": lambda t: (1999 + t // 12) * 100 + t % 12 + 1,
    "months as text": lambda t: ((1999 + t // 12) * 100 + t % 12 + 1).astype(str),
    "months after a point": lambda t: 1999 + t // 12 + (t % 12 + 1) / 100,
    "Stata's months": lambda t: [f"{1999 + k // 12}m{k % 12 + 1}" for k in t],
    "last months of quarters": lambda t: (1999 + t // 4) * 100 + 3 * (t % 4 + 1),
    "first months of quarters": lambda t: (1999 + t // 4) * 100 + 3 * (t % 4) + 1,
    "quarters": lambda t: (1999 + t // 4) * 10 + t % 4 + 1,
    "quarters after a point": lambda t: (1999 + t // 4 + (t % 4 + 1) / 10).astype("float32"),
    "days": lambda t: (pd.Timestamp("1999-12-20") + pd.to_timedelta(t, "D")).dt.strftime("%Y%m%d").astype(int),
    "ends of months": lambda t: pd.date_range("1999-01-31", periods=30, freq="ME").strftime("%Y%m%d").astype(int)[t],
    "fiscal years": lambda t: (1985 + t) * 100 + (1986 + t) % 100,
    "durations": lambda t: pd.to_timedelta(6 * t, "h"),
    "fractions of a year": lambda t: 1999 + t / 4,
    "a count that looks coded": lambda t: 200_090 + t,
    "one month a year": lambda t: (1999 + t) * 100 + 6,
    "Stata's days": lambda t: 20_001 + t,
}


@pytest.fixture
def panel(data):
    """Periods 9 to 24 without 17, so that there is a true gap beside the new years."""
    periods = np.setdiff1d(np.arange(9, 25), [17])
    return data.assign(id=np.arange(len(data)) // len(periods), t=np.resize(periods, len(data)))


def lagged(data):
    return cf.panel_tobit("y ~ lag(x)", data, entity="id", time="t", model="pooled")


@pytest.mark.parametrize("coding", CODES)
def test_coded_times_give_the_lags_of_counted_ones(panel, coding, tmp_path):
    coded = panel.assign(t=CODES[coding](panel.t))
    fit, want = lagged(coded), lagged(panel)
    assert fit.nobs == 13 * panel.id.nunique()
    assert_same_fit(fit, want)
    fit.save(tmp_path / "fit.json")
    assert_allclose(cf.load(tmp_path / "fit.json").predict(coded[2:4]), want.predict(panel[2:4]))


@pytest.mark.parametrize(
    "code",
    [
        lambda t: (1999 + t // 4) * 100 + t % 4 + 1,  # quarters, or January to April
        lambda t: (1999 + t // 3) * 100 + np.array([1, 2, 4])[t % 3],
        lambda t: (1999 + t // 2) * 10 + t % 2 + 1,  # halves, or the first two quarters
        lambda t: (1999 + (t + 35) // 52) * 100 + (t + 35) % 52 + 1,  # weeks, of which a year may have 53
        lambda t: (97 + t // 12) * 100 + t % 12 + 1,
        lambda t: (90 + t // 4) * 10 + t % 4 + 1,
        lambda t: (85 + t) % 100 * 100 + (86 + t) % 100,
        lambda t: [int(f"{1999 + k // 12}{k % 12 + 1}") for k in t],
    ],
)
def test_a_coding_that_the_data_do_not_prove_is_refused(panel, code):
    with refuses("which period follows which"):
        lagged(panel.assign(t=code(panel.t)))


def test_new_rows_must_be_coded_as_the_fits_were(panel):
    with refuses("coded as YYYYMM"):
        lagged(panel.assign(t=CODES["months"](panel.t))).predict(panel)
