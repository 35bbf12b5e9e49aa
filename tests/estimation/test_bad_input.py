from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pytest

import cornerfit as cf
from cornerfit.arguments import checked
from tests.helpers import refuses, warns


def with_cell(data, column, value):
    changed = data.astype({column: object}) if isinstance(value, str) else data.copy()
    changed.loc[7, column] = value
    return changed


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: with_cell(d, "x", np.inf), {}, "'x' is infinite in 1 row"),
        (lambda d: with_cell(d, "x", "n/a"), {}, "'x' is mostly numbers but holds the text 'n/a'"),
        (lambda d: with_cell(d, "y", "none"), {}, "'y' is the outcome, but it holds the text 'none'"),
        (lambda d: d.astype({"x": str}), {}, "numbers stored as text"),
        (lambda d: d.assign(x=pd.Timestamp("2020-01-01")), {}, "'x' holds dates"),
        (lambda d: d.assign(x=np.nan), {}, "No rows are left.*missing x"),
        (lambda d: d.iloc[:0], {}, "empty"),
        (lambda d: pd.concat([d, d.x], axis=1), {}, "two columns named 'x'"),
        (lambda d: {"y": [0, 1], "x": [1]}, {}, "one length"),
        (lambda d: d.to_numpy(), {}, "data= must be"),
        (lambda d: d.assign(y=d.y + 1.25), {}, "pile up at 1.25. Pass left=1.25"),
        (lambda d: d.assign(y=d.y + 1.25), {"left": 0}, "pile up at 1.25. Pass left=1.25"),
        (lambda d: d.assign(y=d.latent.clip(upper=1.5)), {}, "Pass right=1.5"),
        (lambda d: d.assign(y=d.y.clip(upper=1)), {}, "share.*right=1"),
        (lambda d: d, {"left": 2, "right": 1}, "left=2 must lie below right=1"),
        (lambda d: d, {"left": 0, "right": "x"}, "left must lie below right.*'x'"),
        (lambda d: d, {"left": float("nan")}, "left= must be"),
        (lambda d: with_cell(d, "w", -1.0), {"weights": "w"}, "'w' has a negative"),
        (lambda d: d, {"freq_weights": "w"}, "counts rows"),
        (lambda d: d, {"weights": "w", "freq_weights": "copies"}, "clash"),
        (lambda d: d, {"weights": "w", "vcov": "oim"}, "clashes with weights="),
        (lambda d: d, {"clustre": "village"}, "Did you mean 'cluster'"),
        (lambda d: d, {"cluster": "vilage"}, "Did you mean 'village'"),
        (lambda d: d.assign(village=1), {"cluster": "village"}, "single cluster"),
        (lambda d: d, {"strata": "region", "cluster": "region"}, "Stratum '.*' of region has a single cluster"),
        (lambda d: d, {"vcov": "hc3"}, "'robust'"),
        (lambda d: d, {"reps": 99}, "belongs to the bootstrap"),
        (lambda d: d, {"df": 4}, "dist='t'"),
        (lambda d: d, {"target": "average"}, "'mean'"),
        (lambda d: d, {"threads": 0}, "threads=0"),
    ],
)
def test_the_error_names_the_cause(data, change, options, message):
    with refuses(message):
        cf.tobit("y ~ x + z", change(data), **options)


def test_a_pile_at_another_maximum_is_warned_of(data):
    with warns("pile up at its maximum.*right=2.5"):
        cf.tobit("y ~ x", data.assign(y=data.y.clip(upper=2.5)))


def test_a_continuous_column_taken_as_a_category_is_refused(rng):
    table = pd.DataFrame({"y": rng.standard_normal(200_000).clip(0), "x": rng.random(200_000)})
    with refuses(r"C\(x\) has more than 2,500 levels"):
        cf.tobit("y ~ C(x)", table)
    with refuses("columns and would take"):
        cf.tobit("y ~ C(a) * C(b)", table.assign(a=table.index % 101, b=table.index % 103))


@checked
def example(
    name: str, columns: str | Sequence[str] = (), *, level: float = 0.5, values: Mapping[str, int] | None = None
):
    if name == "bug":
        raise KeyError(name)
    return columns, level, values


def test_numpy_and_pandas_values_arrive_as_pythons():
    found = example("a", pd.Index(["x", "z"]), level=np.float32(0.5), values=pd.Series({"x": 1}))
    assert repr(found) == "(['x', 'z'], 0.5, {'x': 1})"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: example(pd.Series([1.0])), "name= of example.. takes text, not this Series. To use a column"),
        (lambda: example("a", [["x"]]), r"takes text or a list of names, not \[\['x'\]\]"),
        (lambda: example("a", level=True), "takes a number, not True"),
        (lambda: example("a", level=10**400), "takes a number"),
        (lambda: example("a", values={"x": 1.5}), "a dict of whole numbers by name or None"),
        (lambda: example("a", levle=1), "no option levle=. Did you mean 'level'"),
        (lambda: example(), "missing a required argument: 'name'"),
        (lambda: example("a", "b", 0.5), "too many positional"),
    ],
)
def test_arguments_are_checked_against_the_signature(call, message):
    with refuses(message):
        call()


def test_our_own_faults_are_not_taken_for_bad_input():
    with pytest.raises(KeyError):
        example("bug")


@pytest.mark.parametrize(
    "text",
    ["educ = 1/0", "educ * 10.0**400", "educ * " + "9" * 400, ",", "educ" + " + age" * 5000, [1], "educ ="],
    ids=range(7),
)
def test_a_restriction_that_cannot_be_computed_is_refused(mroz_fit, text):
    with pytest.raises(cf.CornerfitError):
        mroz_fit.wald_test(text)
