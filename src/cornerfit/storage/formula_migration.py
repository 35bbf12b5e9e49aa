"""The formulas of a fit saved in format 1, rewritten so that they give the columns that it was estimated on.

Python's parser read them, so & and | bound more tightly than comparisons, and text was compared in alphabetical order.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from cornerfit.data.formula import comparisons, meaning, notation, syntax
from cornerfit.data.formula.parsing import quoted
from cornerfit.data.formula.syntax import Apply, Constant, Variable
from cornerfit.errors import CornerfitError


def with_formulas_as_estimated(document: dict[str, Any]) -> dict[str, Any]:
    variables = document["memory"]["catalogue"]["$Catalogue"]["variables"]
    levels = {
        name: variable["$Variable"]["levels"]["$tuple"] for name, variable in variables.items() if name != "$dict"
    }
    respelt: dict[str, str] = {}
    for text, column, states in _expressions(document["recipe"]):
        if column is None:
            # A transform's state is kept under its own text.
            respelt |= {old: new for old in (text, *states) if (new := _as_estimated(old)) != old}
            states.update(_alphabetical_orders(meaning.parse(respelt.get(text, text)), levels))
    call, notes = document["specification"]["$Specification"], []
    document = _renamed(document, respelt) | {"specification": document["specification"]}
    for holder, name in ((call, "formula"), (call["options"], "scale"), (call["options"], "select")):
        if name in holder:
            formula = _joined(holder[name])
            misread = _misread(formula, set(respelt.values()))
            holder[name] = _renamed(formula, misread)
            notes += [
                f"cornerfit {document['written_by']}, which made this fit, read {typed} as {read}. If that is not what "
                "you meant, fit the model again."
                for typed, read in misread.items()
            ]
    document["record"]["$Record"]["notes"]["$tuple"] += dict.fromkeys(notes)
    return document


def _expressions(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, dict) and "$expression" in value:
        yield value["$expression"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _expressions(item)


def _as_estimated(text: str) -> str:
    """The text that means today what `text` meant then.

    Today's parser refuses two likely slips, so they are spelt otherwise: a number as a condition, as the first 1 of
    `a == 1 | b == 1` was, and round(x, 5). The text is parsed and printed, never run.
    """
    tree = ast.parse(notation.without_backticks(text).strip(), mode="eval")
    before = ast.dump(tree)
    for node in ast.walk(tree):
        conditions = []
        match node:
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
                conditions = [left, right]
            case ast.BoolOp(values=values):
                conditions = values
            case ast.Call(ast.Name("round") as function, [_, ast.Constant(int(digits))]) if digits >= 5:
                function.id = "np.round"
        for condition in conditions:
            if isinstance(condition, ast.Constant) and isinstance(condition.value, int | float | str):
                condition.value = float(condition.value) != 0
    return notation.read(text if ast.dump(tree) == before else ast.unparse(tree), notation.PYTHON_BINDING).text


def _joined(terms: Any) -> str:
    """An option could be a list or tuple of columns and terms."""
    if isinstance(terms, str):
        return terms
    items = terms["$tuple"] if isinstance(terms, dict) else terms
    return " + ".join(item if set(item) & set("(:`") else quoted(item) for item in items)


def _misread(formula: str, estimated: set[str]) -> dict[str, str]:
    """The factors of a typed formula that would now be read otherwise, each with the text that it was estimated as."""
    found = {}
    for factor in _factors(formula) if estimated else ():
        try:
            today = notation.read(factor).text
        except CornerfitError:
            today = None
        if (then := _as_estimated(factor)) in estimated and then != today:
            found[factor] = then
    return found


def _factors(formula: str) -> Iterator[str]:
    """The outermost calls, and what stands in braces, exactly as they were typed."""
    end = start = depth = 0
    tokens = notation.tokens(formula)
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        at = formula.index(token.text, end)
        end = at + len(token.text)
        if not depth and token.text == "{":
            start, depth = end, 1
        elif not depth and token.kind == "name" and following == ("mark", "("):
            start, depth = at, -1  # until its bracket opens
        elif depth and token.text in ("(", "{"):
            depth = max(depth, 0) + 1
        elif depth and token.text in (")", "}") and not (depth := depth - 1):
            yield formula[start : end if token.text == ")" else at]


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
    """A factor's text is also a part of the names of its parameters. Where two texts overlap, the longer counts."""
    if not respelt:
        return value
    if isinstance(value, dict):
        return {_renamed(key, respelt): _renamed(item, respelt) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, respelt) for item in value]
    if isinstance(value, str):
        texts = "|".join(map(re.escape, sorted(respelt, key=len, reverse=True)))
        return re.sub(rf"(?<!np\.)(?:{texts})", lambda found: respelt[found[0]], value)
    return value
