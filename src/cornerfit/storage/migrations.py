"""Saved fits of earlier formats, brought up to the present one. Each step works on the JSON document.

A step spells out its own names and values, so that it stays true when the code around it changes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from cornerfit.storage.formula_migration import with_formulas_as_estimated

Document = dict[str, Any]


def _tuple(*items: Any) -> Document:
    return {"$tuple": list(items)}


_SECOND_STAGE = {"second": {"$tobit": {"dist": "normal", "df": None}}}
# By tag, the fields that format 1 lacks, with the values that leave such a fit as it was.
_NEW_FIELDS: dict[str, Document] = {
    "$limit": {"flag": None, "cells": False, "complete": True, "rounding": 0.0, "beyond": 0},
    "$separation": {"zero": None, "ways": _tuple(-1, 1)},
    "$record": {"value_labels": {}},
    "$catalogue": {"dummy_sets": _tuple()},
    "$absorbed": {"crossed": _tuple()},
    "$covariance": {"leverage": _tuple(), "shortfall": 1.0},
    "$errors": {"survey": None, "small_sample": False},
    "$link": {"slack": 0.0},
    "$curve": {"shift": 0.0, "function": "", "level": None},
    "$hurdle": {"capped": False},
    "$joint_tobit": {"grid": None, **_SECOND_STAGE},
    "$treatment_tobit": _SECOND_STAGE,
    "$control_function": _SECOND_STAGE,
    "$minimum_chi_square": _SECOND_STAGE,
    "$heckman_two_step": {"implied": False},
    "$smeared_hurdle": {"capped": False},
}
_RESULTS = {"$Honore": "fixed_effects_fit", "$RandomEffects": "random_effects_fit", "$TreatmentTobit": "treatment_fit"}
# The choices that an estimator made unless told otherwise. Its limits are written in apart.
_DEFAULTS: dict[str, Document] = {
    "clad": {"quantile": 0.5},
    "double_hurdle": {"correlated": False},
    "exponential": {"method": "poisson"},
    "heckman": {"method": "ml", "log": False},
    "hurdle": {"amount": "lognormal", "link": "probit", "smearing": False},
    "interval": {"dist": "normal", "df": None},
    "ivtobit": {"method": "ml", "first": "linear", "asf": "normal"},
    "panel_tobit": {"model": "random", "loss": "ls", "means": False, "nodes": None},
    "tobit": {"dist": "normal", "df": None},
}


def _from_format_1(document: Document) -> Document:
    document = with_formulas_as_estimated(document)
    is_plain = document["estimator"] == "ivtobit" and document["result"] == "Fit"
    document["result"] = "plain_fit" if is_plain else _RESULTS.get(next(iter(document["model"]), ""), "fit")
    recipe = document["recipe"]["$Recipe"]
    recipe["limits"] = {
        side: {"$Limit": {"at": at}} for side, at in recipe["values"].items() if side in ("left", "right")
    }
    for model in document["model"].values():
        if "blur" in model:
            model["index_se"] = model.pop("blur")
        if "cut" in model:
            model["stages"] = _tuple(
                {"$Stage": {"kind": "probit", "left": model.pop("cut"), "right": {"$float": "inf"}}}
            )
    _write_in_defaults(document)
    _renew_random_effects(document)
    _keep_gamma_errors(document)
    _write_in_degrees(document)
    _widen_catalogue(document["memory"]["catalogue"]["$Catalogue"])
    _relate_separations(document)
    document["findings"] = _findings(document.pop("memory"), document["errors"]["$Errors"])
    migrated: Document = _retagged(document)
    return migrated


def _write_in_defaults(document: Document) -> None:
    """Limits that were left to the data are written as they were settled, since the rule for them has changed."""
    record, defaults = document["record"]["$Record"], dict(_DEFAULTS.get(document["estimator"], {}))
    if "$TreatmentTobit" in document["model"]:
        defaults["first"] = "auto"
    if "$HeckmanTwoStep" in document["model"]:
        defaults["implied"] = False
    if record["limit_options"]["$tuple"]:
        defaults |= {"left": 0.0 if "left" in document["recipe"]["$Recipe"]["limits"] else None, "right": None}
        record["limit_options"] = _tuple("left", "right")  # the hurdles had no right=
    document["specification"]["$Specification"]["defaults"] = defaults | {"small_sample": False}


def _write_in_degrees(document: Document) -> None:
    """Format 1 took t only after least squares, with the residuals' or else the clusters' degrees of freedom."""
    (covariance,) = document["covariance"].values()
    df, clusters = document["record"]["$Record"]["statistics"].get("df_resid"), covariance["clusters"]["$tuple"]
    if df is not None and clusters:
        df = min(clusters) - max(covariance["strata"], 1)
    covariance["df"] = None if df is None else float(df)


def _keep_gamma_errors(document: Document) -> None:
    """The gamma hurdle's errors were model-based unless others were asked for."""
    options = document["specification"]["$Specification"]["options"]
    if options.get("amount") == "gamma" and document["errors"]["$Errors"]["kind"] == "oim":
        options["vcov"] = "oim"


def _renew_random_effects(document: Document) -> None:
    """In format 1 a dynamic panel was conditional on its first outcome, and `nodes` was the number that was reached."""
    if (model := document["model"].get("$RandomEffects")) is None:
        return
    model["nodes"] = 0 if model.pop("refines") else model["nodes"]
    if model["variant"] == "dynamic":
        document["specification"]["$Specification"]["options"]["initial"] = "conditional"
    statistics, parameters = document["record"]["$Record"]["statistics"], document["parameters"]["$Parameters"]
    error, at_zero = statistics.pop("sigma_u_error"), parameters["values"]["$array"][2][-2] == 0
    statistics["model_errors"] = {"effect": error} if at_zero else {}


def _widen_catalogue(catalogue: Document) -> None:
    """In format 1 a binary variable was always 0 or 1, and a link was always multiple·a·b."""
    for variable in _entries(catalogue["variables"]):
        if variable["$Variable"]["kind"] == "binary":
            variable["$Variable"]["levels"] = _tuple(0, 1)
    for link in _entries(catalogue["links"]):
        old = link["$Link"]
        powers = {old["a"]: 2.0} if old["a"] == old["b"] else {old["a"]: 1.0, old["b"]: 1.0}
        curves = ({"$Curve": {"variable": name, "power": power}} for name, power in powers.items())
        link["$Link"] = {"multiples": _tuple(old["multiple"]), "products": _tuple(_tuple(*curves))}


def _entries(mapping: Document) -> list[Any]:
    """A saved mapping's values. One with a key that starts with $ is saved as pairs."""
    return [value for _, value in mapping["$dict"]] if "$dict" in mapping else list(mapping.values())


def _relate_separations(document: Document) -> None:
    """Format 1 holds only the combinations of columns that are 0 in all rows, those predicted perfectly included."""
    designs, relations = document["recipe"]["$Recipe"]["designs"], document["memory"]["collinearity"]
    separations = {role: separation["$Separation"] for role, separation in document["separations"].items()}
    for role, separation in separations.items():
        separation["zero"] = relations.get(role)
    if separations.keys() & {"select", "location"} != {"select"} or "location" not in relations:
        return
    # An amount that lost the very columns that decide participation lost them because those rows have no amount.
    _, (count, width), directions = separations["select"]["directions"]["$array"]
    _, (known, _), values = relations["location"]["$array"]
    kept = sum(position < width for position in document["parameters"]["$Parameters"]["listed"]["$array"][2])
    lost = len(separations["select"]["columns"]["$tuple"])
    if designs["location"] == designs["select"] and count == lost == width - kept - known:
        relations["location"] = {"$array": ["f", [known + count, width], values + directions]}


def _findings(memory: Document, errors: Document) -> Document:
    """Format 1 holds the fit's whole cache, with the entries for any other standard errors that were tried."""
    keys = dict(zip(("cluster", "cluster2"), errors["cluster"]["$tuple"], strict=False))
    keys |= {} if errors["strata"] is None else {"stratum": errors["strata"]}
    own = f", robust by {keys}" if errors["kind"] in ("robust", "bootstrap") else ""
    names = {
        "catalogue": "variables",
        "agreement": "goodness_of_fit",
        "collinearity": "collinear_columns",
        "fingerprints": "column_hashes",
        "null": "null_model",
        f"strength{own}": "first_stage_strength",
        f"exogeneity{own}": "exogeneity_wald",
        f"reduced form{own}": "reduced_form",
        f"spare{own}": "overidentification_score",
        "pooled": "pooled_model",
        f"residual correlation by {sorted(keys.values())}": "entity_effect_score",
    }
    findings = {names[key]: value for key, value in memory.items() if key in names}
    for name in findings.keys() & {"exogeneity_wald", "reduced_form"}:
        findings[name] = findings[name] | {"wishart": None}
    return findings


def _retagged(value: Any) -> Any:
    """With tags such as $level_system for $LevelSystem, and with the new fields of each part."""
    if isinstance(value, list):
        return [_retagged(item) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    migrated = {}
    for key, item in value.items():
        tag = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower() if key.startswith("$") else key
        migrated[tag] = _retagged(_NEW_FIELDS[tag] | item if tag in _NEW_FIELDS else item)
    return migrated


STEPS: dict[int, Callable[[Document], Document]] = {1: _from_format_1}
