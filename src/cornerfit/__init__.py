"""Tobit and other models for outcomes that pile up at a limit.

Names are imported when first used, so that the command's help starts at once.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from cornerfit import estimators
from cornerfit._version import __version__ as __version__
from cornerfit.errors import CornerfitError, CornerfitWarning

if TYPE_CHECKING:
    from cornerfit import datasets as datasets
    from cornerfit.families.binary.probit import probit as probit
    from cornerfit.families.censored.interval import interval as interval
    from cornerfit.families.censored.tobit import tobit as tobit
    from cornerfit.families.mean.ols import ols as ols
    from cornerfit.results.fit import Fit as Fit
    from cornerfit.results.nesting import lr_test as lr_test

_HOMES = {
    "Fit": "results.fit",
    "compare": "families.two_part.compare",
    "load": "results.load",
    "lr_test": "results.nesting",
    "read": "data.files.opening",
    "table": "results.tables",
    "vuong_test": "results.vuong",
}
_MODULES = ("datasets", "sklearn")
__all__ = ["CornerfitError", "CornerfitWarning"]
__all__ += [*estimators.NAMES, *_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in estimators.NAMES:
        return estimators.estimator(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
