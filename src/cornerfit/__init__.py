"""Tobit and other models for outcomes that pile up at a limit.

Names are imported when first used, so that the command's help starts at once.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from cornerfit import api
from cornerfit._version import __version__ as __version__
from cornerfit.errors import CornerfitError, CornerfitWarning

if TYPE_CHECKING:
    from cornerfit import datasets as datasets
    from cornerfit.api.interval import interval as interval
    from cornerfit.api.ols import ols as ols
    from cornerfit.api.probit import probit as probit
    from cornerfit.api.tobit import tobit as tobit
    from cornerfit.results.fit import Fit as Fit
    from cornerfit.results.nesting import lr_test as lr_test

_HOMES = {
    "Fit": "results.fit",
    "compare": "api._compare",
    "load": "api._load",
    "lr_test": "results.nesting",
    "read": "data.files",
    "table": "results.tables",
    "vuong_test": "results.vuong",
}
_MODULES = ("datasets", "sklearn")
__all__ = ["CornerfitError", "CornerfitWarning"]
__all__ += [*api.estimator_names(), *_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in api.estimator_names():
        return api.estimator(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
