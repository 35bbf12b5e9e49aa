"""Answers that the model makes exactly 0 or 1, which rounding must not turn into findings."""

import numpy as np
import pandas as pd
import pytest

import cornerfit as cf
from tests.helpers import refuses

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=700), "z": RNG.normal(size=700), "g": RNG.integers(0, 6, 700)})
DATA = DATA.assign(d=RNG.integers(0, 2, 700), w=RNG.uniform(0.3, 3, 700))
DATA["y"] = np.maximum(0.5 + 0.7 * DATA.x + 0.3 * DATA.d + RNG.normal(size=700), 0)


@pytest.mark.parametrize("contrast", [True, "ratio"])
@pytest.mark.parametrize("cells", [{"by": "g"}, {"at": {"z": [0.3, 1.7, 2.9]}}])
@pytest.mark.parametrize(
    "estimator, options",
    [(cf.ols, {}), (cf.tobit, {"target": "latent"}), (cf.exponential, {"kind": "semielasticity"})],
)
def test_an_effect_that_the_model_holds_equal_does_not_differ_between_cells(estimator, options, cells, contrast):
    found = estimator("y ~ x + z + d", DATA, weights="w").effects(contrast=contrast, **cells, **options)
    assert (found.estimate == float(contrast == "ratio")).all()
    assert not (found.pvalue < 1).any()


def test_such_effects_have_no_joint_test():
    found = cf.ols("y ~ x + z + d", DATA, weights="w").effects(variables="x", by="g", contrast=True)
    with refuses("own form settles"):
        found.wald_test()
