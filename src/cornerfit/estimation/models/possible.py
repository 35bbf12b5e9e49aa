"""The outcomes that a row might have had, with their probabilities: a rule for expectations over y given x."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
from scipy import special

from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block
from cornerfit.engine.outcomes import MAIN
from cornerfit.numerics import Value
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.laws import NORMAL, Law

Possible = Iterator[tuple[Value, Block]]
_NORMAL_NODES, _OTHER_NODES = 5, 11


@cache
def ranks(normal: bool) -> list[tuple[float, float]]:
    """Weights and probabilities at which to take a law's quantiles: Gauss–Hermite, on the normal's scale."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NORMAL_NODES if normal else _OTHER_NODES)
    return list(zip(weights / weights.sum(), special.ndtr(nodes), strict=True))


def censored(law: Law, block: Block, index: Mapping[str, Jet], left: Value | None, right: Value | None) -> Possible:
    """Those of clip(location + scale·ε, left, right)."""
    location, scale = index[MAIN.location].value, np.exp(index["scale"].value)
    tails: dict[int, Value] = {LEFT: 0.0, RIGHT: 0.0}
    for kind, limit in ((LEFT, left), (RIGHT, right)):
        if limit is not None:
            at = np.where(np.isfinite(limit), limit, location)  # an infinite limit is never reached
            tails[kind] = law.cdf(Jet.of(kind * (location - at) / scale)).value * np.isfinite(limit)
            yield tails[kind], block._replace(kind=kind).assign(y=at)
    inside = np.maximum(1 - tails[LEFT] - tails[RIGHT], 0.0)
    for weight, rank in ranks(law is NORMAL):
        error = law.quantile_value(np.clip(tails[LEFT] + inside * rank, 1e-15, 1 - 1e-15))
        yield weight * inside, block._replace(kind=INSIDE).assign(y=location + scale * error)
