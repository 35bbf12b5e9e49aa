import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.numerics import interpolation


def test_a_polynomial_of_the_seventh_degree_in_each_axis_is_met_exactly(rng):
    a, b = rng.uniform(-9, 9, (2, 200))
    stencils = interpolation.Stencils([a, b])
    i, j = (along / 9 for along in interpolation.coordinates(stencils.points, 2))
    assert_allclose(stencils.shares() @ (i**7 * j**7 - j), (a / 9) ** 7 * (b / 9) ** 7 - b / 9, atol=1e-12)
    assert_allclose(stencils.shares(trimmed=1) @ (i**5 * j**5), (a / 9) ** 5 * (b / 9) ** 5, atol=1e-12)


@pytest.mark.parametrize("call", ["decompose", "predict"])
def test_the_tabulated_mixture_of_an_iv_tobit_is_that_of_the_rows(rng, call, monkeypatch):
    x, z, v, e = rng.standard_normal((4, 4000))
    table = pd.DataFrame({"x": x, "d": x > v + e + 9 * z**3, "z": z, "w": z + v, "y": (x + z + 1.5 * v + e).clip(0, 4)})
    ask, sizes, build = getattr(cf.ivtobit("y ~ x + d + [w ~ z]", table, right=4), call), [], interpolation.Stencils
    monkeypatch.setattr(interpolation, "Stencils", lambda places: sizes.append(len(places[0])) or build(places))
    found = ask()
    assert sizes
    monkeypatch.setattr(interpolation, "LEAST_GAIN", np.inf)
    assert_allclose(found, ask(), rtol=1e-8)


def test_a_tabulated_probability_stays_at_1_where_it_is_certain(rng):
    x, z, v, e = rng.standard_normal((4, 20_000))
    table = pd.DataFrame({"x": x, "z": z, "w": z + v, "y": 1 * (4 * x + z + 1.5 * v + e > 0)})
    fit = cf.probit("y ~ x + [w ~ z]", table)
    assert fit.predict().max() == 1
    assert fit.effects(variables={"x": (8, 9)})["estimate"].item() == 0
