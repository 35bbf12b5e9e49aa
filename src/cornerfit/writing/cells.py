"""Numbers and names as they are printed."""

from __future__ import annotations

from typing import Any

import numpy as np


def number(value: float, digits: int = 6) -> str:
    """A number to so many significant digits, with an exponent only when it is very large or very small."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else str(value)
    if value != 0 and not 1e-5 <= abs(value) < 1e10:
        return f"{value:.{digits - 2}e}"
    magnitude = int(np.floor(np.log10(abs(value)))) if value else digits - 1
    return f"{value + 0.0:.{min(max(digits - 1 - magnitude, 0), digits + 2)}f}"


def cell(column: str, value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:.2f}" if column in ("z", "t") else f"{value:.4f}" if column == "pvalue" else number(float(value))


def label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
