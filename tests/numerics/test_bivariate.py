"""The bivariate normal cdf against high-precision arithmetic, in the tails and near |ρ| = 1."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from cornerfit.numerics.bivariate import log_cdf
from cornerfit.numerics.jet import Jet

CORRELATIONS = [-0.999999, -0.95, -0.71, -0.7, -0.3, 0.1, 0.5, 0.7, 0.71, 0.95, 0.999999]
POINTS = [(0.3, 1.2), (-2.5, -2.0), (-3.6, 0.4), (-6.0, 6.001), (2.0, -38.0), (-20.0, -21.0), (0.0, 0.0)]


@pytest.fixture(autouse=True)
def precise():
    with mp.workdps(25), np.errstate(all="ignore"):
        yield


def exact(a, b, rho):
    """∫ φ(t)·Φ((b − ρt)/r) dt up to a, in pieces that shrink towards each place where the integrand turns."""
    a, b, rho = map(mp.mpf, (min(a, b), max(a, b), rho))
    root = mp.sqrt(1 - rho**2)

    def integrand(t):
        return mp.npdf(t) * mp.ncdf((b - rho * t) / root)

    finest = root / (1 + abs(a) + abs(b - rho * a) / root)
    steps = [finest * 4**k for k in range(int(mp.log(60 / finest, 4)) + 2)]
    turns = [b / rho + side * root * step for side in (-1, 1) for step in (0, 2, 8)]
    cuts = sorted({a, *(a - step for step in steps), *(t for t in turns if a - 15 < t < a)})
    height = max(map(integrand, cuts))
    with mp.workdps(18):
        return height * mp.quad(lambda t: integrand(t) / height, cuts, method="gauss-legendre", maxdegree=4)


def value(a, b, rho):
    return log_cdf(Jet.of(a), Jet.of(b), Jet.of(rho)).value


@pytest.mark.parametrize("rho", CORRELATIONS)
def test_values_keep_their_relative_accuracy(rho):
    a, b = np.array(POINTS).T
    assert_allclose(value(a, b, rho), [float(mp.log(exact(*point, rho))) for point in POINTS], rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("point", [(0.3, -1.2, 0.4), (-7.0, -5.0, -0.6), (-9.0, -9.5, 0.97), (1.0, -0.9, -0.999)])
def test_derivatives(point):
    def density(a, b, rho):
        return mp.npdf(a) * mp.npdf(b, rho * a, mp.sqrt(1 - rho**2))

    def edge(a, b, rho):
        return mp.npdf(a) * mp.ncdf(b, rho * a, mp.sqrt(1 - rho**2))

    slopes = {"a": edge, "b": lambda a, b, rho: edge(b, a, rho), "rho": density}
    got = log_cdf(*(Jet.variable(name, np.array([x]), 2) for name, x in zip(slopes, point, strict=True)))
    probability = exact(*point)
    first = {name: slope(*map(mp.mpf, point)) / probability for name, slope in slopes.items()}
    for one, other in itertools.combinations_with_replacement(slopes, 2):
        bend = mp.diff(slopes[one], point, [int(name == other) for name in slopes]) / probability
        assert_allclose(got.first[one], float(first[one]), rtol=1e-10)
        assert_allclose(got.second[one, other], float(bend - first[one] * first[other]), rtol=1e-8)


def test_halves_add_up_to_the_margin_with_a_correlation_for_each_row():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 50_000)) * rng.choice([1, 3, 12], size=(2, 50_000))
    rho = np.tanh(rng.normal(size=a.size) * 1.5)
    assert_allclose(np.logaddexp(value(a, b, rho), value(a, -b, -rho)), special.log_ndtr(a), rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("rho", [0.0, 0.1, -0.3, 0.5, -0.7, 0.9, -0.96, 0.996])
def test_one_correlation_agrees_with_one_for_each_row(rho):
    a, b = np.random.default_rng(1).normal(size=(2, 20_000)) * 2.5
    each = value(np.append(a, [0, 0]), np.append(b, [0, 0]), np.append(np.full(a.size, rho), [0.7, 0.71]))
    assert_allclose(value(a, b, rho), each[:-2], rtol=1e-12, atol=1e-11)


def test_scalars_missing_values_and_first_order_jets():
    assert value(0.0, 0.0, 0.5) == pytest.approx(np.log(1 / 3))
    assert np.isnan(value(np.array([np.nan, 1.0]), 0.0, 0.9)).tolist() == [True, False]
    assert log_cdf(Jet.variable("a", np.zeros(2), 1), Jet.of(0.0), Jet.of(0.2)).second is None
