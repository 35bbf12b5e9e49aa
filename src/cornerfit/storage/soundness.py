"""Whether a saved fit is whole. Each check raises a ValueError that says what is wrong.

Later formats carry a checksum. Format 1 has none, so its fields are checked one by one and against each other.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cornerfit.arguments import MismatchError, annotations_of, conformed
from cornerfit.data.formula.comparisons import order_key
from cornerfit.data.formula.design import Design
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.syntax import TRANSFORMS, Apply
from cornerfit.data.variables.catalogue import Catalogue
from cornerfit.estimation.parameters import Parameters
from cornerfit.inference.covariance import MODEL_BASED, Covariance

_INSTRUMENTED = "endogenous instruments dependent slope"
_FORMAT_1 = {
    "Specification": "estimator formula options",
    "Recipe": "responses designs values weights",
    "Design": "factors terms intercept",
    "Absorbed": "factors terms intercept column keys",
    "Factor": "expression levels",
    "Parameters": "layout values listed names",
    "Group": "name index design size label link hidden absorbed",
    "Errors": "kind cluster strata reps seed",
    "Covariance": "root signs clusters strata draws failed levels level_positions",
    "LevelSystem": "sizes diagonal keys values",
    "Record": "nobs llf free_parameters censoring notes statistics labels constructed absorbed limit_options",
    "Separation": "directions reach rows columns drops_rows",
    "Catalogue": "variables links",
    "Variable": "kind levels",
    "Link": "multiple a b",
    "TestResult": "name null statistic df pvalue distribution note table",
    **dict.fromkeys(("Tobit", "PooledTobit", "Interval"), "dist df"),
    **dict.fromkeys(("Hurdle", "SmearedHurdle"), "amount link"),
    **dict.fromkeys(("Heckman", "HeckmanTwoStep"), "corner log"),
    **dict.fromkeys(("ControlFunction", "MinimumChiSquare"), f"{_INSTRUMENTED} grid"),
    "JointTobit": _INSTRUMENTED,
    "TreatmentTobit": f"{_INSTRUMENTED} cut",
    "SymmetricallyCensored": "quantile blur",
    "CensoredQuantile": "quantile blur neighbour",
    "Binary": "link",
    "DoubleHurdle": "correlated",
    "Exponential": "method unit",
    "Honore": "loss",
    "RandomEffects": "entity variant nodes refines",
}
_LEARNT = {"bs": "knots lower_bound upper_bound", "poly": "alpha norms2", "cr": "knots lower_bound upper_bound"}
_LEARNT |= dict.fromkeys(("scale", "center"), "ddof center scale")
_REMEMBERED: dict[str, Any] = {
    "agreement": Mapping[str, float],
    "collinearity": Mapping[str, np.ndarray],
    "fingerprints": Mapping[str, int],
    "strength": {"F": list[float], "conditional": list[float], "partial": list[float], "df": tuple[float, float]},
    "panel": {"needed": list[str], "regressors": list[str]},
}


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def require_fields(owner: str, found: Any, wanted: Iterable[str]) -> None:
    require(isinstance(found, Mapping), f"{owner} is not a set of fields")
    for name in wanted:
        require(name in found, f"{owner} lacks {name!r}")


def checksum(document: Mapping[str, Any]) -> str:
    """Of the content and not the bytes, so that other line endings or indentation do no harm."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def require_format_1(value: Any) -> None:
    """That every part has all its fields. A default would otherwise stand in for a lost one, in silence."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key.startswith("$") and key[1:] in _FORMAT_1:
                require_fields(key[1:], item, _FORMAT_1[key[1:]].split())
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, list | dict):
            require_format_1(item)


def typed(owner: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields, if each is of the type that its class declares."""
    kinds, found = annotations_of(owner), {}
    for name, value in fields.items():
        try:
            found[name] = conformed(value, kinds[name])
        except (KeyError, MismatchError):
            raise ValueError(f"the field {name!r} of {owner.__name__} is not what it should be") from None
    return found


def require_agreement(parts: Mapping[str, Any]) -> None:
    """That the fields of a `Fit` describe one model. Nothing here takes memory by a size that the file declares."""
    parameters, recipe, record, memory = (parts[name] for name in ("parameters", "recipe", "record", "memory"))
    for design in recipe.designs.values():
        _design(design)
    _parameters(parameters, recipe.designs)
    _covariance(parts["covariance"], parameters.layout.size)
    kind = parts["errors"].kind
    require(kind in (*MODEL_BASED, "robust", "bootstrap"), "its kind of errors is not known")
    require((kind == "bootstrap") == (parts["covariance"].draws is not None), "its errors and draws disagree")
    counts = list(record.censoring.values())
    require(min(record.nobs, record.free_parameters) > 0 <= min(counts, default=0), "a count is negative")
    require(len(counts) < 2 or sum(counts) == record.nobs, "its counts of rows do not add up")
    for role, separation in parts["separations"].items():
        wide = role in recipe.designs and separation.directions.shape[1:] == (recipe.designs[role].width,)
        require(wide, "a separation does not fit its equation")
    require_fields("its memory", memory, ("agreement", "catalogue", "collinearity", "fingerprints"))
    for name, value in (*memory.items(), *record.statistics.items()):
        _remembered(name, value)
    _catalogue(memory["catalogue"], recipe.designs.values(), record.constructed)
    options = parts["specification"].options
    require(recipe.weights == options.get("weights", options.get("freq_weights")), "its weights disagree")
    for side in record.limit_options:
        require(side in recipe.values or not record.censoring.get(side), f"its {side} limit is lost")


def _remembered(name: str, value: Any) -> None:
    kind = _REMEMBERED.get(name.partition(",")[0], Any)  # after a comma comes the kind of errors
    try:
        for item, wanted in [(value[key], kind[key]) for key in kind] if isinstance(kind, dict) else [(value, kind)]:
            conformed(item, wanted)
    except (KeyError, MismatchError):
        raise ValueError(f"its record of {name!r} is not what it should be") from None


def _design(design: Design) -> None:
    for term in design.terms:
        require(len(set(term)) == len(term) and set(term) <= set(range(len(design.factors))), "a term has no factor")
    for levels in (factor.levels for factor in design.factors if factor.levels is not None):
        require(len(set(levels)) == len(levels), "a category repeats a level")
    for factor in design.factors:
        _transforms(factor.expression)


def _transforms(expression: Expression) -> None:
    """A transform that had lost its knots or its centre would learn them anew from the rows that it is asked about."""
    tree, states = expression.tree, expression.states
    if isinstance(tree, Apply) and tree.function in TRANSFORMS:
        require_fields(expression.text, states, [tree.source])
    for source, state in states.items():
        if source.startswith(order_key("")):  # added by the migration
            continue
        require_fields(source, state, ("learnt", "range", "fields"))
        learnt = state["learnt"]
        wanted = _LEARNT.get(source.partition("(")[0], "").split()
        require_fields(source, learnt, wanted if learnt or "raw" not in source else ())
        require(all(map(_is_numeric, [state["range"], *learnt.values()])), f"{source} holds a wrong value")
        if "alpha" in learnt:
            degree = len(state["fields"])
            whole = set(learnt["alpha"]) == set(range(degree)) and set(learnt["norms2"]) == set(range(degree + 1))
            require(whole, f"{source} lacks a degree")


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | dict):
        return len(value) > 0 and all(map(_is_numeric, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | np.ndarray)


def _catalogue(catalogue: Any, designs: Iterable[Design], constructed: Iterable[str]) -> None:
    require(isinstance(catalogue, Catalogue), "its list of variables is lost")
    levels: dict[str, list[set[Any]]] = {}
    for factor in (factor for design in designs for factor in design.factors):
        require_fields("its list of variables", catalogue.variables, set(factor.expression.variables) - {*constructed})
        if factor.levels and (name := factor.expression.bare):
            levels.setdefault(name, []).append(set(factor.levels))
    for name, variable in catalogue.variables.items():
        if variable.kind == "category" and name in levels:
            require(set(variable.levels) in levels[name], f"the levels of {name} disagree")


def _parameters(parameters: Parameters, designs: Mapping[str, Design]) -> None:
    layout, listed, fault = parameters.layout, parameters.listed, "its parameters do not fit its formula"
    for group in layout:
        require(group.design is None or group.design in designs, fault)
        require(group.design is None or group.size == designs[group.design].width, fault)
    require(parameters.values.shape == (layout.size,) and parameters.values.dtype.kind == "f", fault)
    require(np.isfinite(parameters.values).all(), "a parameter is not a number")
    require(listed.shape == (len(parameters.names),) and listed.dtype.kind == "i", fault)
    require((np.diff(listed, prepend=-1, append=layout.size) > 0).all(), fault)
    for position, name, group in zip(listed, parameters.names, parameters.groups, strict=True):
        column = "" if group.design is None else designs[group.design].names[position - layout[group.name].start]
        require(name in (group.label + column, f"{group.label}I({column})"), f"{fault} at {name!r}")


def _covariance(covariance: Covariance, size: int) -> None:
    root, signs, draws = covariance.root, covariance.signs, covariance.draws
    fault = "its covariance does not fit its parameters"
    require(signs.ndim == 1 and root.shape == (size, len(signs)) and root.dtype.kind == "f", fault)
    require(np.isin(signs, (-1, 0, 1)).all() and not np.isinf(root).any(), fault)
    require(len(covariance.clusters) == 2 or (signs > 0).all(), fault)
    require(draws is None or (draws.ndim == 2 and draws.shape[1] == size), fault)
