"""Products that skip a design's zeros equal the plain ones, and so do the fits that use them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cornerfit as cf
from cornerfit.engine import blocks
from cornerfit.numerics import sparsity


def design(seed, dense, levels, rows=3_000):
    """Shuffled lines: some full, a category's dummies, its slopes, and a second category's dummies."""
    rng = np.random.default_rng(seed)
    first, second = (np.arange(1, count)[:, None] == rng.integers(count, size=rows) for count in (levels, 90))
    lines = [rng.normal(size=(dense, rows)), first, first[:40] * rng.normal(size=rows), second, np.zeros((1, rows))]
    return rng.permutation(np.vstack(lines))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("seed", "dense", "levels"), [(0, 0, 150), (1, 1, 200), (2, 12, 300)])
def test_the_products_are_the_plain_ones(seed, dense, levels, order):
    a, b = np.asarray(design(seed, dense, levels), order=order), design(seed + 9, 3, 170)
    rng = np.random.default_rng(seed)
    signed, outcome, metric = rng.normal(size=3_000), rng.normal(size=3_000), rng.normal(size=(len(a), len(a)))
    assert sparsity.parted([a]) is not None
    assert sparsity.parted([b]) is not None
    whole = np.vstack([a, outcome])
    pairs = [
        (blocks.gram([a]), a @ a.T),
        (blocks.gram([a, outcome], signed**2), whole * signed**2 @ whole.T),
        (blocks.cross(a, a, signed), a * signed @ a.T),
        (blocks.cross(a, b, signed), a * signed @ b.T),
        (sparsity.product(metric, a), metric @ a),
        (sparsity.quadratic(metric, a), np.sum(a * (metric @ a), axis=0)),
    ]
    for found, plain in pairs:
        assert_allclose(found, plain, atol=1e-10)


def test_a_design_of_zeros_has_products_of_zero():
    zeros = np.zeros((300, 3_000))
    assert not blocks.gram([zeros]).any()
    assert not sparsity.quadratic(np.eye(300), zeros).any()


def test_full_and_small_designs_stay_dense():
    assert sparsity.parted([np.random.default_rng(0).normal(size=(300, 3_000))]) is None
    assert sparsity.parted([design(0, 2, 150, rows=200)]) is None


@pytest.mark.parametrize(
    ("estimator", "more"), [(cf.tobit, ""), (cf.hurdle, ""), (cf.scls, ""), (cf.tobit, " + (1 | person)")]
)
def test_a_fit_with_a_long_category_is_that_of_dense_products(estimator, more, monkeypatch):
    rng = np.random.default_rng(3)
    kind, person, x = rng.integers(160, size=12_000), np.arange(12_000) // 3, rng.normal(size=12_000)
    latent = 1 + x + 0.2 * rng.normal(size=160)[kind] + 0.5 * rng.normal(size=4_000)[person] + rng.normal(size=12_000)
    table = pd.DataFrame({"y": latent.clip(0), "x": x, "kind": kind, "person": person})
    used, real = [], sparsity.Parted.cross
    monkeypatch.setattr(sparsity.Parted, "cross", lambda *given: used.append(1) or real(*given))
    fit = estimator("y ~ x + C(kind)" + more, table)
    assert used
    monkeypatch.setattr(sparsity, "_pays", lambda *_: False)
    plain = estimator("y ~ x + C(kind)" + more, table)
    assert_allclose(fit.params, plain.params, atol=1e-8)
    assert_allclose(fit.conf_int(), plain.conf_int(), atol=1e-7)
