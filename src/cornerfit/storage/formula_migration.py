"""The formulas of a fit saved in format 1, rewritten so that they give the columns that it was estimated on.

In that format, & and | bound more tightly than comparisons, and text was compared in alphabetical order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cornerfit.data.formula import comparisons, meaning, notation, syntax
from cornerfit.data.formula.syntax import Apply, Constant, Variable
from cornerfit.errors import CornerfitError


def with_formulas_as_estimated(document: dict[str, Any]) -> dict[str, Any]:
    catalogue = document["memory"].get("catalogue", {}).get("$Catalogue", {}).get("variables", {})
    levels = {name: variable["$Variable"]["levels"]["$tuple"] for name, variable in catalogue.items()}
    respelt = {}
    for text, column, states in _expressions(document):
        if column is None:
            phrase = notation.read(text, notation.PYTHON_BINDING)
            try:
                tree = meaning.tree_of(phrase)
            except CornerfitError as error:
                raise CornerfitError(
                    f"This fit was estimated with {text} read as {phrase.text}, which is not what it looks like. "
                    f"Fit the model again. {error}"
                ) from None
            states.update(_alphabetical_orders(tree, levels))
            if phrase.text != text:
                respelt[text] = phrase.text
    migrated: dict[str, Any] = _renamed(document, respelt) if respelt else document
    return migrated


def _expressions(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, dict) and "$expression" in value:
        yield value["$expression"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _expressions(item)


def _alphabetical_orders(tree: syntax.Node, levels: dict[str, list[Any]]) -> dict[str, list[str]]:
    orders: dict[str, list[str]] = {}
    for node in syntax.walk(tree):
        match node:
            case Apply(
                "<" | "<=" | ">" | ">=", (Variable(name), Constant(str(typed))) | (Constant(str(typed)), Variable(name))
            ) if levels.get(name):
                key = comparisons.order_key(syntax.unlagged(name))
                orders[key] = sorted({*orders.get(key, ()), *map(str, levels[name]), typed})
    return orders


def _renamed(value: Any, respelt: dict[str, str]) -> Any:
    """A term's text is also a part of the names of its parameters."""
    if isinstance(value, dict):
        return {_renamed(key, respelt): _renamed(item, respelt) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, respelt) for item in value]
    for old, new in respelt.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return value
