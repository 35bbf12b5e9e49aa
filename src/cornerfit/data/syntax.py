"""One factor of a formula, as a checked syntax tree.

A formula is never run as Python. Only what is listed here can appear in one, so a formula from a saved file is as
safe as any, and no value can depend on which other rows are in its block.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cornerfit.data.functions import FUNCTIONS, STEPS
from cornerfit.errors import CornerfitError, suggestion

TRANSFORMS = ("bs", "cr", "cs", "cc", "poly", "center", "scale", "standardize")  # these learn from the whole sample
CATEGORY = ("C", "factor")
_METHODS = ("clip", "isin", "between", "abs", "round", "astype")
_SUMMARIES = ("mean", "std", "var", "median", "sum", "min", "max", "quantile", "rank", "cumsum")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "power",
    ast.Mod: "mod",
    ast.FloorDiv: "floor_divide",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.Invert: "logical_not",
    ast.USub: "negative",
    ast.UAdd: "I",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "isin",
    ast.NotIn: "notin",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "isin", "notin")
_CONSTANTS = {"np.pi": 3.141592653589793, "np.e": 2.718281828459045, "np.inf": float("inf")}
_CONTRASTS = {"Treatment": "treatment", "Sum": "sum", "Helmert": "helmert", "Diff": "diff", "Poly": "poly"}
_QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`""")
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


def walk(node: Node) -> Iterator[Node]:
    """Every node, inner ones first."""
    if isinstance(node, Apply):
        for child in (*node.arguments, *(value for _, value in node.keywords)):
            yield from walk(child)
    yield node


def smooth_variables(node: Node) -> set[str]:
    """The variables in which the value has a slope, as opposed to steps alone."""
    if isinstance(node, Variable):
        return {node.name}
    if isinstance(node, Constant) or node.function in (*STEPS, *COMPARISONS, *CATEGORY):
        return set()
    children = (*node.arguments[node.function == "where" :], *(value for _, value in node.keywords))
    return set().union(*map(smooth_variables, children))


def lag_of(name: str) -> tuple[str, int] | None:
    """The column and the number of periods, if `name` is that of a lag. Only a panel's table has such columns."""
    found = _LAG.fullmatch(name)
    return (found[1], int(found[2] or 1)) if found else None


def _lagged(node: Node, periods: int) -> Node:
    """Functions work row by row, so the lag of an expression is that expression of lagged variables."""
    if isinstance(node, Variable):
        name, earlier = lag_of(node.name) or (node.name, 0)
        return Variable(f"lag({name})" if earlier + periods == 1 else f"lag({name}, {earlier + periods})")
    if isinstance(node, Constant):
        return node
    return replace(
        node,
        arguments=tuple(_lagged(argument, periods) for argument in node.arguments),
        keywords=tuple((key, _lagged(value, periods)) for key, value in node.keywords),
        source=node.source and f"lag({node.source}, {periods})",
    )


def parse(text: str) -> Node:
    source = _QUOTED.sub(lambda found: found[1] or f"Q({found[2]!r})", text)
    try:
        return _Reader(text).read(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise CornerfitError(
            f"Cannot read {text!r} in the formula. Put a name with spaces or signs in `backticks`."
        ) from None


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text

    def read(self, node: ast.expr) -> Node:
        if name := _dotted(node):
            return Constant(_CONSTANTS[name]) if name in _CONSTANTS else Variable(name)
        match node:
            case ast.Constant(value=value):
                return Constant(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
                return Constant(-value)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return Constant(tuple(self.constant(item) for item in items))
            case ast.BinOp(op=ast.BitXor()):
                raise CornerfitError(
                    f"In {self.text}, ^ is not a power. Write {self.text.replace(' ^ ', '**').replace('^', '**')}."
                )
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return Apply(_OPERATORS[type(op)], (self.read(left), self.read(right)))
            case ast.UnaryOp(op=unary, operand=operand):
                return Apply(_OPERATORS[type(unary)], (self.read(operand),))
            case ast.BoolOp(op=logical, values=values):
                return self.joined(_OPERATORS[type(logical)], [self.read(value) for value in values])
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _OPERATORS for op in ops):
                sides = [self.read(side) for side in (left, *others)]
                tests: list[Node] = [Apply(_OPERATORS[type(op)], tuple(sides[i : i + 2])) for i, op in enumerate(ops)]
                return self.joined("logical_and", tests)
            case ast.Call():
                return self.call(node)
        raise self.refusal(ast.unparse(node))

    def joined(self, function: str, nodes: list[Node]) -> Node:
        return nodes[0] if len(nodes) == 1 else Apply(function, (nodes[0], self.joined(function, nodes[1:])))

    def constant(self, node: ast.expr) -> object:
        read = self.read(node)
        if not isinstance(read, Constant):
            raise CornerfitError(f"In {self.text}, {ast.unparse(node)} must be a number or text typed in the formula.")
        return read.value

    def call(self, node: ast.Call) -> Node:
        name = (_dotted(node.func) or "").removeprefix("np.").removeprefix("numpy.")
        arguments = node.args
        if name == "lag":
            return self.lag(node)
        if name not in (*FUNCTIONS, *TRANSFORMS, *CATEGORY, "I", "Q", "isin"):
            if not (isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS):
                raise self.refusal(ast.unparse(node.func), call=True)
            name, arguments = node.func.attr, [node.func.value, *node.args]
        if not arguments or any(keyword.arg is None for keyword in node.keywords):
            raise self.refusal(ast.unparse(node))
        if name == "Q":
            return Variable(str(self.constant(arguments[0])))
        if name == "astype":
            return self.converted(self.read(arguments[0]), node)
        keywords = [(str(keyword.arg), keyword.value) for keyword in node.keywords]
        if name in CATEGORY:
            settings = dict([*zip(("contrasts",), arguments[1:], strict=False), *keywords])
            if set(settings) - {"contrasts", "levels"} or len(arguments) > 2:
                raise self.refusal(ast.unparse(node))
            read = {"contrasts": self.contrasts, "levels": self.constant}
            return Apply("C", (self.read(arguments[0]),), tuple((k, Constant(read[k](v))) for k, v in settings.items()))
        if name in TRANSFORMS:
            fixed = tuple(Constant(self.constant(argument)) for argument in arguments[1:])
            named = tuple((key, Constant(self.constant(value))) for key, value in keywords)
            return Apply(name, (self.read(arguments[0]), *fixed), named, ast.unparse(node))
        return Apply(name, tuple(map(self.read, arguments)), tuple((key, self.read(value)) for key, value in keywords))

    def lag(self, node: ast.Call) -> Node:
        given = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        periods = self.constant(given[0]) if given else 1
        well_formed = node.args and len(given) < 2 and all(keyword.arg == "k" for keyword in node.keywords)
        if not well_formed or type(periods) is not int or not 1 <= periods < 2**31:
            raise CornerfitError(f"Cannot read {self.text}. Write lag(x), or lag(x, k) for a whole k of 1 or more.")
        return _lagged(self.read(node.args[0]), periods)

    def converted(self, value: Node, node: ast.Call) -> Node:
        kind = ast.unparse(node.args[0]).strip("'") if node.args else ""
        if kind not in ("int", "float"):
            raise self.refusal(ast.unparse(node))
        return Apply("trunc" if kind == "int" else "I", (value,))

    def contrasts(self, node: ast.expr) -> object:
        """The name, arguments and keywords of one of formulaic's contrasts."""
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        name = _dotted(call.func) or ""
        name = _CONTRASTS.get(name, name.removeprefix("contr."))
        if name not in (*_CONTRASTS.values(), "SAS"):
            raise self.refusal(ast.unparse(node))
        keywords = tuple(("base" if k.arg == "reference" else k.arg, self.constant(k.value)) for k in call.keywords)
        return name, tuple(map(self.constant, call.args)), keywords

    def refusal(self, what: str, call: bool = False) -> CornerfitError:
        last = what.rpartition(".")[2]
        if call and last in ("lag", "shift", "diff"):
            advice = "For earlier periods, write lag(x) in cf.panel_tobit with entity= and time=."
        elif call and last in _SUMMARIES:
            advice = "It would change with the rows at hand. Use center(x) or scale(x), or compute the column first."
        else:
            near = suggestion(last, (*FUNCTIONS, *TRANSFORMS, *CATEGORY)) if call else ""
            advice = f"{near if near.startswith('Did') else ''} Compute it as a column of the data first.".strip()
        return CornerfitError(f"A formula cannot use {what}{'()' if call else ''}, as {self.text} does. {advice}")
