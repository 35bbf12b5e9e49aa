"""Values as JSON, and back. What JSON lacks is an object with one key, which is a $ and a tag."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.syntax import Variable
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError
from cornerfit.storage.soundness import checked_fields, require
from cornerfit.storage.tags import fields_of


def tag_of(value: Any, tags: Mapping[type, str]) -> str:
    """A subclass has no tag, since it would be opened as a class that may answer differently."""
    if (kind := type(value)) not in tags:
        raise CornerfitError(
            f"This fit holds a {kind.__module__}.{kind.__qualname__}, which the saved format has no tag for. Keep the "
            "fit with pickle, or list the class in the TAGS of its estimator's module."
        )
    return tags[kind]


def packed(value: Any, tags: Mapping[type, str]) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.ndarray):
        flat = value.ravel().tolist()
        plain = value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return {"$array": [value.dtype.kind, list(value.shape), flat if plain else packed(flat, tags)]}
    if isinstance(value, Expression):
        column = value.tree.name if isinstance(value.tree, Variable) else None
        return {"$expression": [value.text, column, packed(value.states, tags)]}
    if isinstance(value, Layout):
        return {"$layout": packed(list(value), tags)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: packed(item, tags) for key, item in value.items()}
        return {"$dict": [[packed(key, tags), packed(item, tags)] for key, item in value.items()]}
    if isinstance(value, tuple | list) and type(value) not in tags:
        items = [packed(item, tags) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    return {f"${tag_of(value, tags)}": {name: packed(getattr(value, name), tags) for name in fields_of(value)}}


def unpacked(value: Any, parts: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [unpacked(item, parts) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or not (key := next(iter(value))).startswith("$"):
        return {key: unpacked(item, parts) for key, item in value.items()}
    inner = unpacked(value[key], parts)
    match key[1:]:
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
            return _expression(*inner)
        case tag:
            require(tag in parts, f"a fit has no part called {tag!r}")
            return parts[tag](**checked_fields(f"its {tag}", inner, parts[tag], fields_of(parts[tag])))


def _expression(text: str, column: str | None, states: dict[str, Any]) -> Expression:
    require(isinstance(text, str) and isinstance(column, str | None), "an expression is not text")
    require(isinstance(states, dict), f"{text} has lost its state")
    expression = Expression.parse(text) if column is None else Expression.column(column)
    return dataclasses.replace(expression, text=text, states=states)


def _array(kind: str, shape: list[int], flat: list[Any]) -> Any:
    require(min(shape, default=0) >= 0 and math.prod(shape) == len(flat), "an array has not the size that it declares")
    # NumPy would read null as NaN and text as a number.
    allowed: set[type] = {float, int} if kind == "f" else {bool} if kind == "b" else {int}
    require(set(map(type, flat)) <= allowed, "an array holds a wrong value")
    return np.array(flat, {"f": float, "b": bool, "i": np.int64, "u": np.int64}[kind]).reshape(shape)
