"""Kernels against high-precision arithmetic, tails included."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from cornerfit.engine import blocks
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.numerics import hermite, jet, normal
from cornerfit.numerics.clipped import Clipped
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import LOGISTIC, NORMAL, StudentT

ORDERS = {(0, 0): None, (1, 0): "a", (0, 1): "b", (2, 0): ("a", "a"), (1, 1): ("a", "b"), (0, 2): ("b", "b")}


@pytest.fixture(autouse=True)
def precise():
    with mp.workdps(60), np.errstate(all="ignore"):
        yield


def t_cdf(z, df):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return tail if z < 0 else 1 - tail


# Each law with its cdf and its G(c) = ∫ cdf.
LAWS = {
    "normal": (NORMAL, mp.ncdf, lambda c: c * mp.ncdf(c) + mp.npdf(c)),
    "logistic": (LOGISTIC, lambda z: 1 / (1 + mp.exp(-z)), lambda c: mp.log1p(mp.exp(c))),
    "t": (
        StudentT(Jet.of(np.log(3))),
        lambda z: t_cdf(z, mp.mpf(3)),
        lambda c: c * t_cdf(c, mp.mpf(3)) + 3 * mp.sqrt(3) / mp.pi / (3 + c * c),
    ),
}


def assert_derivatives(compute, exact, a, b, rtol=1e-9, atol=0.0):
    got = compute(Jet.variable("a", np.array([a]), 2), Jet.variable("b", np.array([b]), 2))
    for order, key in ORDERS.items():
        value = got.value if key is None else (got.first if sum(order) == 1 else got.second).get(key, 0.0)
        assert_allclose(value, float(mp.diff(exact, (a, b), order)), rtol=rtol, atol=atol, err_msg=str(order))


@given(st.floats(0.2, 3), st.floats(-2, 2))
def test_jets_differentiate_any_formula(a, b):
    def compute(a, b):
        return (
            jet.log_gamma(a * a + 1) / jet.cosh(b)
            - jet.tanh(a * b) * jet.sqrt(a)
            + a**b
            + 2 / a
            - jet.arcsinh(jet.sinh(b) - a)
        )

    def exact(a, b):
        return (
            mp.loggamma(a * a + 1) / mp.cosh(b) - mp.tanh(a * b) * mp.sqrt(a) + a**b + 2 / a - mp.asinh(mp.sinh(b) - a)
        )

    assert_derivatives(compute, exact, a, b, atol=1e-11)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("z", [-300.0, -40.0, -8.1, -7.9, -1.0, 0.3, 5.0])
def test_log_cdf(name, z):
    law, cdf, _ = LAWS[name]
    assert_derivatives(
        lambda a, b: law.log_cdf(a * jet.exp(b)), lambda a, b: mp.log(cdf(a * mp.exp(b))), z, 0.0, atol=1e-15
    )


def test_t_has_derivatives_by_its_degrees_of_freedom():
    # Central differences in log df: the second one keeps about seven digits.
    assert_derivatives(
        lambda a, b: StudentT(b).log_cdf(a), lambda a, b: mp.log(t_cdf(a, mp.exp(b))), -1.7, 1.2, rtol=1e-6
    )


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("location", [-12.0, -0.5, 0.4, 1.7, 11.0])
@pytest.mark.parametrize("target", ["mean", "conditional", "probability"])
def test_targets_between_two_limits(name, location, target):
    law, cdf, partial = LAWS[name]

    def exact(m, log_s):
        s = mp.exp(log_s)
        a, b = -m / s, (2 - m) / s
        mean, inside = s * (partial(-a) - partial(-b)), cdf(b) - cdf(a)
        return {"mean": mean, "probability": inside, "conditional": (mean - 2 * cdf(-b)) / inside}[target]

    assert_derivatives(
        lambda a, b: getattr(Clipped(law, a, b, 0.0, 2.0), target)(),
        exact,
        location,
        0.1,
        rtol=1e-7,
        atol=1e-14 * (name != "normal"),
    )


def test_a_far_or_infinite_limit_costs_no_digits():
    for left in (-1e15, np.array([-np.inf])):
        seen = Clipped(NORMAL, Jet.of(np.array([0.123456789])), Jet.of(0.0), left, np.array([np.inf]))
        assert seen.mean().value == seen.conditional().value == 0.123456789


@pytest.mark.parametrize(
    ("name", "right"), [("normal", None), ("normal", 2.0), ("logistic", None), ("logistic", 2.0), ("t", 2.0)]
)
def test_mean_in_levels_matches_quadrature(name, right):
    frozen = {"normal": stats.norm(0.4, 0.6), "logistic": stats.logistic(0.4, 0.6), "t": stats.t(3, 0.4, 0.6)}[name]
    top = 80.0 if right is None else right
    want = (
        frozen.cdf(0)
        + integrate.quad(lambda y: np.exp(y) * frozen.pdf(y), 0, top, limit=200)[0]
        + np.exp(top) * frozen.sf(top)
    )
    assert_allclose(
        Clipped(LAWS[name][0], Jet.of(np.array([0.4])), Jet.of(np.log(0.6)), 0.0, right).exp_mean().value,
        want,
        rtol=1e-8,
    )


def test_hermite_covariances_match_quadrature():
    low, high = -0.7, 1.3
    ends = [(stats.norm.cdf(low), hermite.residuals(low, -1, 4)), (stats.norm.sf(high), hermite.residuals(high, 1, 4))]
    for (j, k), got in hermite.covariances(low, high, 4).items():
        product = special.hermitenorm(j) * special.hermitenorm(k)
        inside = integrate.quad(lambda t, product=product: product(t) * stats.norm.pdf(t), low, high)[0]
        assert got == pytest.approx(inside + sum(mass * h[j - 1] * h[k - 1] for mass, h in ends), abs=1e-12)


def test_the_normal_tail_of_a_long_array_keeps_its_digits(rng):
    z = np.append(rng.uniform(-12, 9, 20_000), [-8.0, 8.5, 40.0, np.inf, np.nan])
    log_cdf, mills, excess = normal.lower_tail(z)
    for at in [*range(300), -5, -4, -3]:
        point = mp.mpf(z[at])
        ratio = mp.npdf(point) / mp.ncdf(point)
        assert_allclose(log_cdf[at], float(mp.log(mp.ncdf(point))), rtol=1e-14, atol=1e-15)
        assert_allclose(mills[at], float(ratio), rtol=5e-14)
        assert_allclose(excess[at], float(point + ratio), rtol=3e-12)
    assert (log_cdf[-2], mills[-2]) == (0, 0)
    assert np.isnan([log_cdf[-1], mills[-1], excess[-1]]).all()


@pytest.mark.parametrize("rows", [50, 60_000])
def test_weighted_sums_match_their_definitions_at_any_length(rng, rows):
    values, weight, codes = rng.standard_normal((12, rows)), rng.uniform(size=rows), rng.integers(0, 7, rows)
    dummies = codes[:, None] == np.arange(9)
    assert_allclose(sum_by_code(codes, values, 9, weight), (values * weight) @ dummies, atol=1e-10)
    assert_allclose(blocks.gram([values[:-1], values[-1]], weight), (values * weight) @ values.T, atol=1e-9)
