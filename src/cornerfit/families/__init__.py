"""The model families. An estimator listed here becomes `cf.<name>` and a subcommand."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

# Each estimator is a function in the module of its name, in its family's folder.
FAMILIES = {
    "binary": ("probit",),
    "censored": ("tobit", "interval", "truncated"),
    "instrumented": ("ivtobit",),
    "mean": ("ols", "exponential"),
    "panel": ("panel_tobit",),
    "quantile": ("clad", "scls"),
    "two_part": ("hurdle", "double_hurdle", "heckman"),
}
_HOMES = {name: f"{family}.{name}" for family, names in FAMILIES.items() for name in names}


def estimator_names() -> list[str]:
    return sorted(_HOMES)


def home(name: str) -> str:
    """An estimator's module, from this folder."""
    return _HOMES[name]


def estimator(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(importlib.import_module(f"{__name__}.{home(name)}"), name)
    return function
