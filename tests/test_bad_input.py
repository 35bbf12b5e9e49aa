import numpy as np
import pandas as pd
import pytest

import cornerfit as cf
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
        (lambda d: with_cell(d, "y", "none"), {}, "'y' is used as a number but holds the text 'none'"),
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
