"""A fit as JSON: numbers, text and the parts listed here. It holds no rows of data, and reading it runs no code."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from cornerfit._version import __version__
from cornerfit.data.formula.absorbed import Absorbed
from cornerfit.data.formula.design import Design, Factor
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.syntax import Variable as ColumnName
from cornerfit.data.outcome.censoring import Limit
from cornerfit.data.sample.recipe import Recipe
from cornerfit.data.variables.catalogue import CATALOGUE_PARTS
from cornerfit.engine.absorb.levels import LevelSystem
from cornerfit.engine.basis import Separation
from cornerfit.engine.layout import Group, Layout
from cornerfit.errors import CornerfitError
from cornerfit.estimation.model import MODELS
from cornerfit.estimation.parameters import Parameters
from cornerfit.estimation.record import Record
from cornerfit.estimation.specification import Specification
from cornerfit.estimation.state import FittedState
from cornerfit.inference.covariance import Covariance, Errors
from cornerfit.inference.hypotheses import TestResult
from cornerfit.storage import migrations, soundness
from cornerfit.storage.soundness import require
from cornerfit.writing.output import Location, write_text

FORMAT, VERSION = "cornerfit.fit", 2
_PARTS: dict[str, Any] = {
    part.__name__: part
    for part in (
        *(Specification, Recipe, Limit, Design, Factor, Parameters, Group, Errors, Covariance, Record, Separation),
        *(*CATALOGUE_PARTS, TestResult, Absorbed, LevelSystem),
    )
}
_FIELDS = ("specification", "model", "recipe", "parameters", "errors", "covariance", "record", "separations", "memory")


def _packed(value: Any) -> Any:
    """JSON has no tuples, arrays, infinities or keys but text, so those are objects with one key that starts with $."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.ndarray):
        flat = value.ravel().tolist()
        plain = value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return {"$array": [value.dtype.kind, list(value.shape), flat if plain else _packed(flat)]}
    if isinstance(value, Expression):
        column = value.tree.name if isinstance(value.tree, ColumnName) else None
        return {"$expression": [value.text, column, _packed(value.states)]}
    if isinstance(value, Layout):
        return {"$layout": _packed(list(value))}
    name = type(value).__name__
    if type(value) in (_PARTS.get(name), MODELS.get(name)):
        keys = (
            getattr(value, "_fields", ())
            if isinstance(value, tuple)
            else [field.name for field in dataclasses.fields(value) if field.init]
        )
        return {f"${name}": {key: _packed(getattr(value, key)) for key in keys}}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _packed(item) for key, item in value.items()}
        return {"$dict": [[_packed(key), _packed(item)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        items = [_packed(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    raise TypeError(f"a {name} cannot be saved")


def _unpacked(value: Any, check_types: bool) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, check_types) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or not (tag := next(iter(value))).startswith("$"):
        return {key: _unpacked(item, check_types) for key, item in value.items()}
    inner = _unpacked(value[tag], check_types)
    match tag[1:]:
        case "float":
            return float(inner)
        case "tuple":
            require(isinstance(inner, list), "a list is damaged")
            return tuple(inner)
        case "dict":
            return dict(inner)
        case "array":
            return _array(*inner)
        case "layout":
            return Layout(inner)
        case "expression":
            text, column, states = inner
            require(isinstance(text, str) and isinstance(column, str | None), "an expression is not text")
            require(isinstance(states, dict), f"{text} has lost its state")
            return dataclasses.replace(
                Expression.parse(text) if column is None else Expression.column(column), text=text, states=states
            )
        case name:
            require(name in _PARTS or name in MODELS, f"a fit has no part called {name!r}")
            part = _PARTS.get(name) or MODELS[name]
            return part(**(soundness.typed(part, inner) if check_types else inner))


def _array(kind: str, shape: list[int], flat: list[Any]) -> Any:
    require(min(shape, default=0) >= 0 and math.prod(shape) == len(flat), "an array has not the size that it declares")
    # NumPy would read null as NaN and text as a number.
    allowed: set[type] = {float, int} if kind == "f" else {bool} if kind == "b" else {int}
    require(set(map(type, flat)) <= allowed, "an array holds a wrong value")
    return np.array(flat, {"f": float, "b": bool, "i": np.int64, "u": np.int64}[kind]).reshape(shape)


def save(fit: FittedState, path: Location) -> None:
    parts = {name: getattr(fit, name) for name in _FIELDS}
    parts["specification"] = fit.specification.changed(without=("start", "threads", "progress"))
    head = {"format": FORMAT, "version": VERSION, "written_by": __version__, "estimator": fit.specification.estimator}
    document = head | {"result": type(fit).__name__} | _packed(parts)
    document["checksum"] = soundness.checksum(document)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_document(path: os.PathLike[str]) -> dict[str, Any]:
    with open(path, encoding="utf-8-sig") as stream:
        is_object = stream.read(1_000).lstrip().startswith("{")  # so that a large data file is not read to be refused
        stream.seek(0)
        document = json.load(stream) if is_object else None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise CornerfitError(
            f"{path} is not a saved fit. Make one with fit.save(path), or with --save on the command line."
        )
    soundness.require_fields("it", document, ("version", "written_by"))
    require(type(document["version"]) is int and document["version"] > 0, "its version is not a whole number")
    if document["version"] > VERSION:
        raise CornerfitError(
            f"{path} was saved by cornerfit {document['written_by']} in a newer format. Upgrade cornerfit to open it."
        )
    soundness.require_fields("it", document, ("estimator", "result", *_FIELDS))
    if document["version"] > 1 or "checksum" in document:
        require(document.get("checksum") == soundness.checksum(document), "it was changed after it was saved")
    else:
        soundness.require_format_1(document)
    for version in range(document["version"], VERSION):
        document = migrations.STEPS[version](document)
    return document


def parts_of(document: Mapping[str, Any], result: type[FittedState]) -> dict[str, Any]:
    """The fields of a `Fit`. The estimator's module must have been imported, so that its model is known."""
    sealed = "checksum" in document
    parts = {name: _unpacked(document[name], check_types=not sealed) for name in _FIELDS}
    if not sealed:
        parts = soundness.typed(result, parts)
        soundness.require_agreement(parts)
    return parts
