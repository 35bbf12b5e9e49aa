"""Long data hold what repeats only once. That changes no number, and keeps a fit within twice its columns' bytes."""

import pyarrow as pa
import pytest

import cornerfit as cf
from benchmarks.cases import ESTIMATORS, Call, Shape
from benchmarks.memory import BOUND, peak_bytes
from cornerfit.data.sample import holding, recipe
from cornerfit.families.multilevel import laplace_bias, search, starts
from cornerfit.families.multilevel.integration import elimination
from tests.helpers import assert_same_fit

pytestmark = pytest.mark.filterwarnings("ignore::cornerfit.CornerfitWarning")
PANEL = {"entity": "person", "time": "year"}
X = "x0 + x1 * x2 + C(cohort)"
CALLS = {
    "means": lambda data: cf.tobit(f"y ~ {X}", data, means="person", weights="w"),
    "means of a hurdle": lambda data: cf.hurdle(f"y ~ {X}", data, means="person"),
    "means of instruments": lambda data: cf.ivtobit(f"y ~ {X} + [y2 ~ spare]", data, means="person"),
    "means and an intercept": lambda data: cf.tobit(f"y ~ {X} + (1 | person)", data, means="person"),
    "collinear": lambda data: cf.tobit("y ~ x0 + x1 + I(x0 + x1)", data, means="person"),
    "correlated": lambda data: cf.panel_tobit(f"y ~ {X}", data, model="correlated", **PANEL),
    "dynamic": lambda data: cf.panel_tobit("y ~ x0 + x1 + x2", data, model="dynamic", **PANEL),
    "absorbed instruments": lambda data: cf.ols("y ~ x0 + x1 + [y2 ~ spare]", data, absorb="group"),
    "treatment": lambda data: cf.system(f"works ~ {X} + spare, probit; y ~ {X} + works", data),
    "selected": lambda data: cf.system(
        "works ~ center(x0) + x1 + spare, probit; y ~ center(x0) + x1, when=works == 1", data
    ),
}


def as_if_long(monkeypatch):
    monkeypatch.setattr(holding, "_LONG", 0)
    for module in (search, starts):
        monkeypatch.setattr(module, "HELD_ROWS", 0)


@pytest.mark.parametrize("call", CALLS)
def test_designs_that_are_put_together_on_each_pass_give_the_same_fit(call, monkeypatch):
    data = Shape(columns=3).table(1_000).sample(frac=1, random_state=0)
    data.loc[::37, "x1"] = None
    want = CALLS[call](data)
    as_if_long(monkeypatch)
    assert_same_fit(CALLS[call](data), want, 1e-8)


MEASURED = {name: ESTIMATORS[name] for name in ("tobit means", "panel random", "multilevel crossed")} | {
    "system": Call("system", "y2 ~ {0} + spare, linear; y ~ {0} + y2", {})
}


@pytest.mark.parametrize("name", MEASURED)
def test_a_fit_takes_at_most_twice_its_columns(name, monkeypatch):
    """Frames, slabs and the rows that check a crossed fit are shortened with the table."""
    as_if_long(monkeypatch)
    monkeypatch.setattr(recipe, "FRAME_ROWS", 1_000)
    monkeypatch.setattr(elimination, "_SLAB_ROWS", 1_500)
    monkeypatch.setattr(laplace_bias, "_CHECKED_ROWS", 500)
    shape = Shape(columns=20)
    call, table = MEASURED[name].on(shape), shape.table(30_000)
    call = call._replace(options=call.options | {"threads": 1, "progress": False})
    columns = call.columns_of(table.assign(rater=table.rater % 20))
    used = pa.table(columns)  # under pandas 2.2 a fit would copy a frame of this size
    call.fit(used[:1_000])  # so that imports are not counted
    assert peak_bytes(lambda: call.fit(used)) < BOUND * used.nbytes
