"""One factor of a formula as a tree, and what can be told from the tree alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cornerfit.data.formula.functions import STEPS

TRANSFORMS = ("bs", "cr", "cs", "cc", "poly", "center", "scale", "standardize")  # these learn from the whole sample
CATEGORY = ("C", "factor")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "isin", "notin")
LOGICAL = ("logical_and", "logical_or", "logical_not")
_LAG = re.compile(r"lag\((.+?)(?:, ([1-9]\d*))?\)")


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Constant:
    value: object


@dataclass(frozen=True)
class Apply:
    """A function or an operator. `source` is the text, under which a transform's state is kept."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()
    source: str = ""


Node = Variable | Constant | Apply


def children(node: Node) -> tuple[Node, ...]:
    return (*node.arguments, *(value for _, value in node.keywords)) if isinstance(node, Apply) else ()


def walk(node: Node) -> Iterator[Node]:
    """Every node, inner ones first."""
    for child in children(node):
        yield from walk(child)
    yield node


def smooth_variables(node: Node) -> set[str]:
    """The variables in which the value has a slope, as opposed to steps alone."""
    if isinstance(node, Variable):
        return {node.name}
    if isinstance(node, Constant) or node.function in (*STEPS, *COMPARISONS, *CATEGORY):
        return set()
    return set().union(*map(smooth_variables, node.arguments[1:] if node.function == "where" else children(node)))


def lag_of(name: str) -> tuple[str, int] | None:
    """The column and the number of periods, if `name` is that of a lag. Only a panel's table has such columns."""
    found = _LAG.fullmatch(name)
    return (found[1], int(found[2] or 1)) if found else None


def unlagged(name: str) -> str:
    return (lag_of(name) or (name,))[0]


def lagged(node: Node, periods: int) -> Node:
    """Functions work row by row, so the lag of an expression is that expression of lagged variables."""
    if isinstance(node, Variable):
        name, earlier = lag_of(node.name) or (node.name, 0)
        return Variable(f"lag({name})" if earlier + periods == 1 else f"lag({name}, {earlier + periods})")
    if isinstance(node, Constant):
        return node
    return replace(
        node,
        arguments=tuple(lagged(argument, periods) for argument in node.arguments),
        keywords=tuple((key, lagged(value, periods)) for key, value in node.keywords),
        source=node.source and f"lag({node.source}, {periods})",
    )


def is_condition(node: Node) -> bool:
    """Whether the value is true or false whatever the data."""
    if isinstance(node, Apply) and node.function == "I":
        return is_condition(node.arguments[0])
    return isinstance(node, Apply) and node.function in (*COMPARISONS, *LOGICAL)


def most_columns(node: Node) -> int:
    """The largest degree or number of degrees of freedom that a spline or polynomial in it asks for."""
    sizes: list[Any] = [1]
    for inner in walk(node):
        if isinstance(inner, Apply) and inner.function in ("bs", "cr", "cs", "cc", "poly"):
            given = [*inner.arguments[1:2], *(value for key, value in inner.keywords if key in ("df", "degree"))]
            sizes += [size.value for size in given if isinstance(size, Constant)]
    return min(max(size for size in sizes if isinstance(size, int)), 2**31)
