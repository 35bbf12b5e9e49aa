"""Conditions on rows, such as `subset="age >= 25"` or a flag of censoring. A missing value can leave one unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.syntax import COMPARISONS, Apply, Constant, Variable, walk
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array


def parse_condition(option: str, text: Any) -> Expression:
    if not isinstance(text, str) or not text.strip():
        raise CornerfitError(
            f"{option}= takes the name of a true/false column, or a condition as text such as 'age >= 25', not "
            f"{type(text).__name__}."
        )
    return Expression.parse(text.strip())


def only_spelt(expressions: Iterable[Expression]) -> list[str]:
    """The columns that are only compared with text, as in code == '01'. A file must give them as they are written."""
    other_uses: Counter[str] = Counter()
    for node in (node for expression in expressions for node in walk(expression.tree)):
        if isinstance(node, Variable):
            other_uses[node.name] += 1
        elif isinstance(node, Apply) and node.function in COMPARISONS:
            typed = [side.value for side in node.arguments if isinstance(side, Constant)]
            if any(
                isinstance(item, str) for value in typed for item in (value if isinstance(value, tuple) else [value])
            ):
                other_uses.subtract(side.name for side in node.arguments if isinstance(side, Variable))
    return [name for name, uses in other_uses.items() if not uses]


def truth(condition: Expression, frame: Frame, option: str) -> Array:
    """1 or 0 for each row, and NaN where a missing value leaves it open. As in R, "true or missing" is true."""
    tree = condition.tree
    if isinstance(tree, Apply) and tree.function in ("logical_and", "logical_or", "logical_not", "I"):
        parts = np.array([truth(replace(condition, tree=part), frame, option) for part in tree.arguments])
        if len(parts) == 1:
            return parts[0] if tree.function == "I" else 1 - parts[0]
        decisive = float(tree.function == "logical_or")
        return np.where((parts == decisive).any(axis=0), decisive, parts.max(axis=0))
    known = frame.complete(condition.variables)
    values = np.full(frame.size, np.nan)
    values[slice(None) if known is None else known] = condition.numbers(frame.where(known), finite=False)
    if len(others := values[np.abs(values * (values - 1)) > 0]):
        raise CornerfitError(
            f"{option}={condition.text!r} must be true or false (1 or 0) in each row, but it is {others[0]:g} in some. "
            f"Write a comparison, such as {option}='{condition.text} == {others[0]:g}'."
        )
    return values
