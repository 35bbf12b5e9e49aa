"""Saved fits of earlier formats, brought up to the present one. Each step works on the JSON document."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cornerfit.data.sample.recipe import LIMITS
from cornerfit.storage.formula_migration import with_formulas_as_estimated

Document = dict[str, Any]

# The defaults under which fits of format 1 were made.
_DEFAULTS_1: dict[str, Document] = {
    "clad": {"left": "auto", "right": "auto", "quantile": 0.5},
    "double_hurdle": {"select": None, "correlated": False, "left": "auto"},
    "exponential": {"method": "poisson"},
    "heckman": {"select": None, "method": "ml", "log": False},
    "hurdle": {
        "select": None,
        "amount": "lognormal",
        "link": "probit",
        "scale": None,
        "left": "auto",
        "smearing": False,
    },
    "interval": {"scale": None, "dist": "normal", "df": None},
    "ivtobit": {"left": "auto", "right": "auto", "method": "ml", "first": "auto", "asf": "normal"},
    "ols": {},
    "panel_tobit": {
        "entity": None,
        "time": None,
        "model": "random",
        "left": "auto",
        "right": "auto",
        "loss": "ls",
        "means": False,
        "nodes": None,
    },
    "probit": {"scale": None},
    "scls": {"left": "auto", "right": "auto"},
    "tobit": {"left": "auto", "right": "auto", "scale": None, "dist": "normal", "df": None},
    "truncated": {"left": 0, "right": None, "scale": None},
}


def _tuple(*items: Any) -> Document:
    return {"$tuple": list(items)}


def _link(old: Document) -> Document:
    """Format 1 knew only multiple·a·b."""
    powers = {old["a"]: 2.0} if old["a"] == old["b"] else {old["a"]: 1.0, old["b"]: 1.0}
    curves = ({"$Curve": {"variable": name, "power": power}} for name, power in powers.items())
    return {"$Link": {"multiples": _tuple(old["multiple"]), "products": _tuple(_tuple(*curves))}}


def _entries(mapping: Document) -> list[Any]:
    """A saved mapping's values. One with a key that starts with $ is saved as pairs."""
    return [value for _, value in mapping["$dict"]] if "$dict" in mapping else list(mapping.values())


def _relate_amount(document: Document) -> None:
    """An amount that lost the very columns that decide participation lost them because those rows have no amount."""
    designs, relations = document["recipe"]["$Recipe"]["designs"], document["memory"].get("collinearity", {})
    separation = document["separations"].get("select", {}).get("$Separation")
    if (
        not separation
        or "location" not in relations
        or "location" in document["separations"]
        or designs["location"] != designs["select"]
    ):
        return
    _, (count, width), directions = separation["directions"]["$array"]
    _, (known, _), values = relations["location"]["$array"]
    parameters = document["parameters"]["$Parameters"]
    kept = sum(position < width for position in parameters["listed"]["$array"][2])
    if count == len(separation["columns"]["$tuple"]) == width - kept - known:
        relations["location"] = {"$array": ["f", [known + count, width], values + directions]}


def _write_in_defaults(document: Document) -> None:
    """Limits that were left to the data are written as they were settled, since the rule for them has changed."""
    specification, limits = document["specification"]["$Specification"], document["recipe"]["$Recipe"]["values"]
    defaults = dict(_DEFAULTS_1.get(specification["estimator"], {}))
    if "left" in defaults:
        defaults |= {"left": 0.0 if "left" in limits else None, "right": None}
    specification["defaults"] = defaults


def _from_format_1(document: Document) -> Document:
    memory = document["memory"]
    if document["result"] == "Fit" and document["estimator"] != "ols":
        document["result"] = "TobitFit" if document["estimator"] == "tobit" else "DiagnosableFit"
    _write_in_defaults(document)
    if "catalogue" in memory:
        catalogue = memory["catalogue"]["$Catalogue"]
        for link in _entries(catalogue["links"]):
            link.update(_link(link.pop("$Link")))
        for variable in _entries(catalogue["variables"]):
            if variable["$Variable"]["kind"] == "binary":
                variable["$Variable"]["levels"] = _tuple(0, 1)
    # Format 1 holds only the combinations that are 0 in all rows, those that are predicted perfectly included.
    for role, zero in memory.get("collinearity", {}).items():
        if role in document["separations"]:
            document["separations"][role]["$Separation"]["zero"] = zero
    _relate_amount(document)
    recipe = document["recipe"]["$Recipe"]
    recipe["limits"] = {side: {"$Limit": {"at": at}} for side, at in recipe["values"].items() if side in LIMITS}
    for model in document["model"].keys() & {"$Hurdle", "$SmearedHurdle"}:
        document["model"][model]["capped"] = False
    return document


STEPS: dict[int, Callable[[Document], Document]] = {
    1: lambda document: _from_format_1(with_formulas_as_estimated(document))
}
