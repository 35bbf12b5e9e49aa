"""Differences that are only rounding. Left as they are, such an estimate over such an error could look significant."""

from __future__ import annotations

import numpy as np

from cornerfit.numerics import Value

CANCELLED = 1e-12  # a sum this small beside its terms is zero


def difference(whole: Value, part: Value) -> Value:
    """`whole` less `part`, and exactly 0 where they agree but for rounding."""
    rest = whole - part
    return np.where(np.abs(rest) < CANCELLED * np.abs(whole), 0.0, rest)
