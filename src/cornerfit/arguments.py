"""The arguments of a public call, checked against its signature before any work is done.

A body may then trust its annotations, and has only values to check. Nothing that the body raises is caught here.
"""

from __future__ import annotations

import functools
import inspect
import numbers
import os
import reprlib
import sys
import types
import typing
from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from typing import Any, Literal, ParamSpec, TypeVar, Union, Unpack, get_args, get_origin

from cornerfit.errors import CornerfitError, listing, suggestion

P = ParamSpec("P")
R = TypeVar("R")
_LISTS = (list, tuple, range, set, frozenset, KeysView, ValuesView)
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "True or False", types.NoneType: "None"}
_PLURALS = {str: " of names", int: " of whole numbers", float: " of numbers"}


class ArgumentError(CornerfitError, TypeError):
    """A call that does not match the signature. It is also the TypeError that Python would raise."""


class MismatchError(Exception):
    """A value that is not of its annotated type."""


class _Unimported:
    """Stands for a class that a module imports only for type checkers, and is matched by its name."""


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse arguments of the wrong type, name or number, and hand on NumPy's and pandas' values as Python's."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = _bound(function, args, kwargs)
        return function(*bound.args, **bound.kwargs)

    return wrapper


@functools.cache
def annotations_of(owner: Any) -> dict[str, Any]:
    """The types of a function's parameters or of a class's fields."""
    unimported: dict[str, Any] = {}
    while True:
        try:
            return typing.get_type_hints(owner, localns=unimported or None)
        except NameError as error:
            unimported[str(error.name)] = type(str(error.name), (_Unimported,), {})


_signature = functools.cache(inspect.signature)


def _bound(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
    signature, kinds = _signature(function), annotations_of(function)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(_misfit(function, kwargs, error)) from None
    for name, value in bound.arguments.items():
        kind = kinds.get(name, Any)
        if get_origin(kind) is Unpack:  # the body refuses unknown options, since it knows what they may have meant
            options = annotations_of(get_args(kind)[0])
            value.update({key: _argument(function, key, item, options.get(key, Any)) for key, item in value.items()})
        else:
            bound.arguments[name] = _argument(function, name, value, kind)
    return bound


def _misfit(function: Callable[..., Any], keywords: Mapping[str, Any], error: TypeError) -> str:
    parameters = [p for p in _signature(function).parameters.values() if p.name not in ("self", "fit")]
    names = [parameter.name for parameter in parameters]
    if all(p.kind is not p.VAR_KEYWORD for p in parameters) and (unknown := [k for k in keywords if k not in names]):
        return f"{function.__name__}() has no option {unknown[0]}=. {suggestion(unknown[0], names)}".strip()
    shown = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{function.__name__}(): {error}. Call it as {function.__name__}{shown}."


def _argument(function: Callable[..., Any], name: str, value: Any, kind: Any) -> Any:
    try:
        return conformed(value, kind)
    except MismatchError:
        is_column = _dimensions(value) == 1
        given = f"this {type(value).__name__}" if _dimensions(value) else reprlib.repr(value)
        wanted = listing(dict.fromkeys(map(_in_words, _members(kind))), last="or")
        hint = " To use a column, put it in the data and pass its name." if is_column and str in _members(kind) else ""
        raise ArgumentError(f"{name}= of {function.__name__}() takes {wanted}, not {given}.{hint}") from None


def _dimensions(value: Any) -> int:
    shape = getattr(value, "shape", ())
    return len(shape) if isinstance(shape, tuple) else 0


def _members(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)


def _in_words(kind: Any) -> str:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is Literal:
        return listing(map(repr, inner), last="or")
    if origin in (Sequence, Iterable, list, tuple):
        return f"a list{_PLURALS.get(inner[0], '')}"
    if origin in (Mapping, dict):
        return f"a dict{_PLURALS.get(inner[1], '')} by name"
    return "a file's path" if origin is os.PathLike else _WORDS.get(origin) or f"a {origin.__name__}"


def conformed(value: Any, kind: Any) -> Any:
    """`value` as the type `kind`. An array serves as a list, a Series as a dict, and 1 as True."""
    if kind is Any:
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    for member in _members(kind):
        with suppress(MismatchError):
            return _as_member(value, get_origin(member) or member, get_args(member))
    raise MismatchError


def _as_member(value: Any, origin: Any, inner: tuple[Any, ...]) -> Any:
    is_array = _dimensions(value) == 1
    if origin in (Mapping, dict):
        _require(isinstance(value, Mapping) or (is_array and hasattr(value, "items")))
        keys, items = inner or (Any, Any)
        return {conformed(key, keys): conformed(item, items) for key, item in value.items()}
    if origin in (Sequence, list, tuple):
        _require(isinstance(value, _LISTS) or is_array)
        kinds = inner if origin is tuple and inner and inner[-1] is not ... else (inner or (Any,))[:1] * len(value)
        _require(len(kinds) == len(value))
        listed = [conformed(item, kind) for item, kind in zip(value, kinds, strict=True)]
        return tuple(listed) if origin is tuple or isinstance(value, tuple) else listed
    if origin is bool:
        _require(isinstance(value, int) and value in (0, 1))
        return bool(value)
    if origin in (int, float):
        _require(isinstance(value, numbers.Integral if origin is int else numbers.Real) and not isinstance(value, bool))
        _require(not isinstance(value, int) or abs(value) <= sys.float_info.max)
        return value if isinstance(value, int) else origin(value)
    if origin is Literal:
        _require(any(type(value) is type(choice) and value == choice for choice in inner))
    elif isinstance(origin, type) and issubclass(origin, _Unimported):
        _require(any(base.__name__ == origin.__name__ for base in type(value).__mro__))
    elif isinstance(origin, type) and origin is not Any:
        _require(isinstance(value, origin))
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise MismatchError
