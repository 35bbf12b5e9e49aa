"""All that touches formulaic: its grammar, its rule for full-rank categories, its contrasts and its splines.

Each is imported when first needed, and only the grammar is needed by every fit.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array

RawTerm = tuple[tuple[str, bool], ...]  # each factor's text, and whether that is a column's name
Scoped = tuple[tuple[int, bool], ...]  # each factor's position, and whether it loses its base level


@functools.lru_cache(maxsize=512)
def parse(text: str, available: tuple[str, ...] = ()) -> tuple[tuple[RawTerm, ...] | None, tuple[RawTerm, ...]]:
    """The terms left and right of `~`. `available` are the columns that a dot stands for."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        if "^" in text or "**" in text:
            _refuse_lost_powers(DefaultFormulaParser().get_ast(text))
        parsed: Any = Formula(text, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError, IndexError, KeyError, AttributeError) as error:
        reason = str(error).strip().splitlines()[0] if str(error).strip() else "it is not valid"
        hint = "Instruments in [brackets] belong to cf.ivtobit." if "[" in text and text.count("~") > 1 else ""
        hint = (
            hint
            or "Write it like 'y ~ x + I(x**2) + C(group)', with `backticks` round a name that has spaces or signs."
        )
        raise CornerfitError(f"Cannot read the formula {text!r}: {reason.rstrip('.')}. {hint}") from None
    left, right = (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else (None, parsed)
    if isinstance(left, tuple) or isinstance(right, tuple) or hasattr(right, "_structure"):
        raise CornerfitError(
            f"The formula {text!r} has a |. Pass fixed effects as absorb=, and a second equation by its option."
        )
    return None if left is None else tuple(_terms(left, text)), tuple(_terms(right, text))


def _terms(formula: Any, text: str) -> Iterator[RawTerm]:
    for term in formula:
        literals = [factor.expr for factor in term.factors if factor.eval_method.value == "literal"]
        if set(literals) - {"1"}:
            raise CornerfitError(
                f"In {text!r}, the number {literals[0]} is not arithmetic. Put arithmetic inside I( )."
            )
        named = [factor for factor in term.factors if factor.expr not in literals]
        yield tuple((factor.expr, factor.eval_method.value == "lookup") for factor in named)


def _refuse_lost_powers(node: Any) -> None:
    """In this grammar x**2 crosses x with itself, which is x: the square would silently go missing."""
    for child in getattr(node, "args", ()):
        _refuse_lost_powers(child)
    if hasattr(node, "operator") and node.operator.symbol in ("**", "^") and not _is_sum(node.args[0]):
        base, power = (getattr(side, "token", "x") for side in node.args)
        raise CornerfitError(
            f"In a formula, {base}{node.operator.symbol}{power} is not a power. Write I({base}**{power})."
        )


def _is_sum(node: Any) -> bool:
    return hasattr(node, "operator") and (node.operator.symbol in ("+", "*", "/", ".") or any(map(_is_sum, node.args)))


@functools.lru_cache(maxsize=512)
def scoped_terms(terms: tuple[tuple[int, ...], ...], categorical: tuple[bool, ...]) -> list[Scoped]:
    """Which categories keep all their levels in which products, so that the design has full rank."""
    if not any(categorical):
        return [tuple((factor, False) for factor in term) for term in terms]
    import pandas as pd
    from formulaic import Formula

    stand_in = pd.DataFrame({f"f{i}": ["a", "b"] if kind else [1.0, 2.0] for i, kind in enumerate(categorical)})
    formula = Formula([":".join(f"f{i}" for i in term) or "1" for term in terms], _ordering="none")
    spec: Any = formula.get_model_matrix(stand_in, context={}).model_spec
    return [
        tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
        for term in spec.structure
        for scoped in term.scoped_terms
    ]


def coding(name: str, contrasts: Any, levels: Sequence[Any], reduced: bool) -> tuple[list[str], Array]:
    """The column names of a category, and the (columns × levels) values that they take."""
    from formulaic.transforms import ContrastsRegistry

    if reduced and len(levels) < 2:
        return [], np.empty((0, len(levels)))
    kind, arguments, keywords = contrasts or ("treatment", (), ())
    try:
        scheme = vars(ContrastsRegistry)[kind](*arguments, **dict(keywords))
        matrix = scheme.get_coding_matrix(list(levels), reduced_rank=reduced)
    except (TypeError, ValueError) as error:
        raise CornerfitError(f"Cannot code {name}, whose levels are {listing(map(repr, levels))}: {error}") from None
    pattern = scheme.get_factor_format(list(levels), reduced_rank=reduced)
    return [pattern.format(name=name, field=field) for field in matrix.columns], matrix.to_numpy(float).T.copy()


def transform(name: str, values: Array, arguments: list[Any], keywords: dict[str, Any], state: Any) -> dict[str, Array]:
    """A stateful transform's columns by field, or {"": column}. An empty `state` is filled in."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.cast import as_columns

    function: Any = TRANSFORMS[name]
    result = as_columns(function(values, *arguments, _state=state, **keywords))
    if not isinstance(result, dict):
        return {"": np.asarray(result, float)}
    return {str(field): np.asarray(column, float) for field, column in result.items()}


class _KnotsKnown(BaseException):
    pass


class _Learning(dict[str, Any]):
    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "knots":
            raise _KnotsKnown


@contextlib.contextmanager
def until_knots(state: dict[str, Any]) -> Iterator[None]:
    """Stop a spline once it has stored its knots, the last of its state: the basis of all rows may be huge."""
    state["learnt"] = _Learning()
    with contextlib.suppress(_KnotsKnown):
        yield
    state["learnt"] = dict(state["learnt"])
