"""Every estimator against every shared option, input and result method: each cell works, or refuses with a reason.

`REFUSED` lists the cells that refuse, so that a cell cannot slip from the first kind into the second unnoticed.
"""

import functools
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import cornerfit as cf
from tests.helpers import assert_same_fit
from tests.models import CALLS, everything
from tests.refused import REFUSED

pytestmark = pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
TABLE = everything(np.random.default_rng(1))
OPTIONS = {
    **{kind: {"vcov": kind} for kind in ("oim", "eim", "opg", "robust")},
    "bootstrap": {"vcov": "bootstrap", "reps": 8},
    "cluster": {"cluster": "village"},
    "two-way": {"cluster": ["village", "person"]},
    "weights": {"weights": "w"},
    "survey": {"weights": "w", "strata": "stratum", "cluster": "village"},
    "freq_weights": {"freq_weights": "copies"},
    "offset": {"offset": "shift"},
    "absorb": {"absorb": "stratum"},
    "target": {"target": "latent"},
    "start": {"start": {"x": 1.0}},
    "threads": {"threads": 1, "maxiter": 300, "progress": False},
}
METHODS = {
    **{
        target: lambda fit, target=target: fit.predict(target=target, interval=0.9)
        for target in ("mean", "conditional", "probability", "left", "latent", "median")
    },
    "quantile": lambda fit: fit.predict(TABLE.head(8), quantile=0.8),
    "effects": lambda fit: fit.effects(),
    "at-mean": lambda fit: fit.effects(at="mean"),
    "grid": lambda fit: fit.effects(at={"x": [0, 1]}, by="d", variables=["z"], contrast=True, population=True),
    "means": lambda fit: fit.means(by="region"),
    "decompose": lambda fit: fit.decompose(),
    **{
        kind: lambda fit, kind=kind: fit.residuals(kind.removesuffix("-residuals"))
        for kind in ("response", "generalized", "quantile-residuals")
    },
    "simulate": lambda fit: fit.simulate(seed=1),
    "with_vcov": lambda fit: fit.with_vcov(cluster="village").tidy(),
    "wald": lambda fit: fit.wald_test("x = -2*z").pvalue,
    "combine": lambda fit: fit.combine("x / z"),
    "score": lambda fit: fit.score_test("w + shift").pvalue,
    **{
        test: lambda fit, test=test: getattr(fit, f"{test}_test")().pvalue
        for test in (
            "heteroskedasticity",
            "normality",
            "reset",
            "probit",
            "hausman",
            "exogeneity",
            "overidentification",
        )
    },
    "diagnose": lambda fit: len(repr(fit.diagnose())),
    "table": lambda fit: len(cf.table([fit]).to_latex()),
    **{
        f"plot-{kind}": lambda fit, kind=kind: len(fit.plot(kind, ax=Figure().subplots()).get_title("left"))
        for kind in ("effects", "curve", "distribution", "calibration", "residuals")
    },
}


@functools.cache
def fitted(name):
    return CALLS[name](TABLE)


def refusals(cells):
    """The cells that refuse. The others must give finite numbers."""
    refused = set()
    for label, compute in cells.items():
        try:
            values = np.asarray(compute(), float)
        except cf.CornerfitError as error:
            assert len(str(error).split()) > 5, label
            refused.add(label)
        else:
            assert np.isfinite(values).any() and not np.isinf(values).any(), label
    return refused


def option_cells(name):
    def cell(options):
        fit = CALLS[name](TABLE, **options)
        assert (fit.bse > 0).all(), options
        assert fit.title in str(fit.summary())
        return fit.effects(check=False)["se"].sum(skipna=False)

    return {label: functools.partial(cell, options) for label, options in OPTIONS.items()}


def method_cells(name):
    return {label: functools.partial(method, fitted(name)) for label, method in METHODS.items()}


@pytest.mark.parametrize("name", CALLS)
def test_shared_options(name):
    assert refusals(option_cells(name)) == set(REFUSED[name].split()) & set(OPTIONS)


@pytest.mark.parametrize("name", CALLS)
def test_result_methods(name):
    assert refusals(method_cells(name)) == set(REFUSED[name].split()) & set(METHODS)


@pytest.mark.parametrize("name", CALLS)
def test_inputs_row_order_and_units(name, tmp_path):
    """Streams and Dask are in test_large.py."""
    want = fitted(name)
    TABLE.to_csv(tmp_path / "data.csv", index=False)
    for source in (
        pl.from_pandas(TABLE),
        pa.Table.from_pandas(TABLE),
        TABLE.to_dict("list"),
        tmp_path / "data.csv",
        TABLE.sample(frac=1, random_state=0),
    ):
        assert_same_fit(CALLS[name](source), want)
    rescaled = CALLS[name](TABLE.assign(z=TABLE.z * 1e7, spare=TABLE.spare * 1e-7))
    assert_allclose(
        rescaled.effects().loc["z", ["estimate", "se"]] * 1e7, want.effects().loc["z", ["estimate", "se"]], rtol=1e-5
    )


@pytest.mark.parametrize("name", CALLS)
def test_saving_and_pickling(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.json")
    loaded = cf.load(tmp_path / "fit.json")
    assert loaded.predict(TABLE, interval=0.9).equals(fit.predict(TABLE, interval=0.9))
    assert loaded.effects(data=TABLE).equals(fit.effects(data=TABLE))
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.with_data(TABLE).effects().equals(fit.effects())
    assert pickle.loads(pickle.dumps(fit)).effects().equals(fit.effects())
    assert "wald" not in refusals({label: functools.partial(method, loaded) for label, method in METHODS.items()})
