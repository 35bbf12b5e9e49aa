"""What the phrases of an expression mean, as a syntax tree.

A formula is never run as Python. Only what is listed here can appear in one, so a formula from a saved file is as
safe as any, and no value can depend on which other rows are in its block.
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from cornerfit.data.formula import notation
from cornerfit.data.formula.functions import FUNCTIONS
from cornerfit.data.formula.notation import Phrase
from cornerfit.data.formula.syntax import (
    CATEGORY,
    COMPARISONS,
    LOGICAL,
    TRANSFORMS,
    Apply,
    Constant,
    Node,
    Variable,
    children,
    lagged,
)
from cornerfit.errors import CornerfitError

_FORMS = {"I": 1, "Q": 1, "isin": 2, "between": 3}  # with the number of arguments that each takes
_KNOWN = (*FUNCTIONS, *TRANSFORMS, *CATEGORY, *_FORMS, "lag")
_METHODS = ("clip", "isin", "between", "abs", "round", "astype")
_SUMMARIES = ("mean", "std", "sd", "var", "median", "sum", "min", "max", "quantile", "rank", "cumsum")
_OPERATORS = {
    "**": "power",
    "%": "mod",
    "//": "floor_divide",
    "in": "isin",
    "not in": "notin",
    "&": "logical_and",
    "and": "logical_and",
    "|": "logical_or",
    "or": "logical_or",
}
_PREFIXES = {"not": "logical_not", "~": "logical_not", "-": "negative", "+": "I"}
_ELSEWHERE = {  # what R and Stata call things
    **dict.fromkeys(("lag", "shift", "diff"), "For earlier periods, write lag(x) in cf.panel_tobit with time=."),
    **dict.fromkeys(("ifelse", "cond"), "Write where(condition, a, b)."),
    **dict.fromkeys(("pmax", "pmin"), "Write maximum(a, b) or minimum(a, b)."),
    **dict.fromkeys(("c", "inlist"), "Write a list in square brackets, as in x in [1, 2]."),
    **dict.fromkeys(("factor", "relevel"), "Write C(g), or C(g, Treatment('base')) to choose the base."),
    "inrange": "Write between(x, low, high).",
    "offset": "Pass the column as offset=.",
    "ns": "The natural spline is cr(x, df=4, constraints='center').",
}
_USAGE = {
    **dict.fromkeys(("log", "ln"), "For another base, write log10(x), log2(x) or I(log(x) / log(base))."),
    "I": "It takes one expression. To compare, write ==.",
    "isin": "Write it like x.isin([1, 2]).",
    "between": "Write it like x.between(low, high), which includes both ends.",
    "where": "Write where(condition, a, b).",
    "C": "Write it like C(g), C(g, Treatment('base')) or C(g, levels=[...]).",
}
_CONSTANTS = {"np.pi": 3.141592653589793, "np.e": 2.718281828459045, "np.inf": float("inf")}
_CONTRASTS = {"Treatment": "treatment", "Sum": "sum", "Helmert": "helmert", "Diff": "diff", "Poly": "poly"}
_DEEPEST = 100  # levels of a tree, which keeps all that recurses over one well within Python's limit
_LONGEST_RUN = 16  # operands joined from left to right; a longer chain is halved, to keep its tree shallow


def parse(text: str) -> Node:
    with limited_depth(text):
        return tree_of(notation.read(text))


def tree_of(phrase: Phrase) -> Node:
    tree = _Meaning(notation.brief(phrase.text)).number(phrase)
    level = [tree]
    for _ in range(_DEEPEST):
        if not (level := [child for node in level for child in children(node)]):
            return tree
    raise _too_deep(phrase.text)


@contextlib.contextmanager
def limited_depth(text: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise _too_deep(text) from None


def _too_deep(text: str) -> CornerfitError:
    return CornerfitError(
        f"{notation.brief(text)} nests more than {_DEEPEST} operations inside one another. Compute a part of it as a "
        "column of the data first."
    )


def _joined(functions: Sequence[str], nodes: Sequence[Node]) -> Node:
    """`functions` stand between the nodes."""
    kinds = set(functions)
    if len(nodes) > _LONGEST_RUN and (kinds <= {"+", "-"} or kinds in ({"*"}, {"logical_and"}, {"logical_or"})):
        half = len(nodes) // 2
        subtracted = functions[half - 1] == "-"
        first = Apply("negative", (nodes[half],)) if subtracted else nodes[half]
        halves = _joined(functions[: half - 1], nodes[:half]), _joined(functions[half:], [first, *nodes[half + 1 :]])
        return Apply("+" if subtracted else functions[half - 1], halves)
    return functools.reduce(
        lambda left, step: Apply(step[0], (left, step[1])), zip(functions, nodes[1:], strict=True), nodes[0]
    )


def _is_number(node: Node) -> bool:
    return isinstance(node, Constant) and isinstance(node.value, int | float)


class _Meaning:
    """Turns phrases into nodes, and refuses those that would not mean what they look like."""

    def __init__(self, text: str) -> None:
        self.text = text

    def read(self, phrase: Phrase) -> Node:
        match phrase.kind:
            case "name" if phrase.value in _CONSTANTS:
                return Constant(_CONSTANTS[phrase.value])
            case "name" | "column":
                return Variable(phrase.value)
            case "constant":
                return Constant(phrase.value)
            case "list":
                return Constant(tuple(map(self.constant, phrase.parts)))
            case "prefix":
                inner: Any = self.number(phrase.parts[0])
                negative = phrase.value == "-" and _is_number(inner)
                return Constant(-inner.value) if negative else Apply(_PREFIXES[phrase.value], (inner,))
            case "chain":
                return self.chain([_OPERATORS.get(sign, sign) for sign in phrase.value], phrase.parts)
        return self.call(phrase)

    def number(self, phrase: Phrase) -> Node:
        node = self.read(phrase)
        if isinstance(node, Constant) and not _is_number(node):
            column = (
                f", and a column is written {notation.backticked(node.value)}" if isinstance(node.value, str) else ""
            )
            raise CornerfitError(
                f"In {self.text}, {phrase.text} stands where a number is needed. Text and lists serve only in "
                f"comparisons{column}."
            )
        return node

    def constant(self, phrase: Phrase) -> Any:
        node = self.read(phrase)
        if not isinstance(node, Constant):
            raise CornerfitError(
                f"In {self.text}, {phrase.text} must be typed out: a number, text in quotes, True or False, or a list "
                "of those."
            )
        return node.value

    def chain(self, functions: list[str], parts: Sequence[Phrase]) -> Node:
        if "^" in functions:
            raise CornerfitError(f"In {self.text}, ^ is not a power. Write {self.text.replace(' ^ ', '**')}.")
        if functions[0] in COMPARISONS:
            tests = [self.comparison(function, *parts[i : i + 2]) for i, function in enumerate(functions)]
            return _joined(["logical_and"] * (len(tests) - 1), tests)
        if functions[0] in LOGICAL:
            for part in parts:
                if part.kind == "constant" and not isinstance(part.value, bool):
                    raise CornerfitError(
                        f"In {self.text}, {part.text} is not a condition. Write each comparison in full, as in "
                        "x == 1 | x == 2, or write x in [1, 2]."
                    )
        return _joined(functions, [self.number(part) for part in parts])

    def comparison(self, function: str, left: Phrase, right: Phrase) -> Node:
        listed = function in ("isin", "notin")
        sides = [self.read(left), Constant(self.constant(right)) if listed else self.read(right)]
        values = [side.value for side in sides if isinstance(side, Constant)]
        if listed:
            sides[1] = Constant(items := values[-1] if isinstance(values[-1], tuple) else (values[-1],))
            values[-1:] = items
        if None in values:
            raise CornerfitError(
                f"{self.text} compares with None, but a row with a missing value has no answer to a comparison. To "
                "mark such rows, make a column with isna() first."
            )
        if any(isinstance(value, tuple) for value in values) or sides[1] == Constant(()):
            raise CornerfitError(f"{self.text} cannot use that list. Write it like x in [1, 2] or x not in [1, 2].")
        if all(isinstance(side, Constant) for side in sides):
            raise CornerfitError(f"{self.text} compares no column. Write a column's name in `backticks`, not quotes.")
        return Apply(function, tuple(sides))

    def call(self, phrase: Phrase) -> Node:
        arguments = [part for part in phrase.parts if part.kind != "keyword"]
        keywords = {part.value: part.parts[0] for part in phrase.parts if part.kind == "keyword"}
        name, method = phrase.value.removeprefix("np.").removeprefix("numpy."), phrase.kind == "method"
        if not method and name not in _KNOWN and "." in name:
            owner, _, name = name.rpartition(".")
            arguments, method = [Phrase("name", owner, owner), *arguments], True
        if name not in (_METHODS if method else _KNOWN):
            raise self.unknown(phrase.value, len(phrase.parts))
        if not arguments or len(arguments) + len(keywords) < len(phrase.parts):
            raise self.misused(name)
        if name in _FORMS:
            if keywords or len(arguments) != _FORMS[name]:
                raise self.misused(name)
            return self.form(name, *arguments)
        if name == "lag":
            return self.lag(arguments, keywords)
        if name == "astype":
            kind = arguments[-1].value if len(arguments) == 2 and not keywords else None
            if kind not in ("int", "float"):
                raise CornerfitError(f"In {self.text}, astype() takes int or float. For a category, write C(x).")
            return Apply("trunc" if kind == "int" else "I", (self.number(arguments[0]),))
        if name in CATEGORY:
            settings = dict(zip(("contrasts",), arguments[1:], strict=False)) | keywords
            if set(settings) - {"contrasts", "levels"} or len(arguments) > 2:
                raise self.misused(name)
            read = {"contrasts": self.contrasts, "levels": self.listed}
            fixed = tuple((key, Constant(read[key](value))) for key, value in settings.items())
            return Apply("C", (self.number(arguments[0]),), fixed)
        if name in TRANSFORMS:
            rest = (Constant(self.constant(argument)) for argument in arguments[1:])
            fixed = tuple((key, Constant(self.constant(value))) for key, value in keywords.items())
            return Apply(name, (self.number(arguments[0]), *rest), fixed, notation.without_backticks(phrase.text))
        return self.function(name, arguments, keywords, bare=phrase.kind == "call" and name == phrase.value)

    def form(self, name: str, first: Phrase, *rest: Phrase) -> Node:
        if name == "Q":
            return Variable(str(self.constant(first)))
        if name == "I":
            return Apply("I", (self.number(first),))
        if name == "isin":
            return self.comparison("isin", first, *rest)
        return Apply("logical_and", (self.comparison(">=", first, rest[0]), self.comparison("<=", first, rest[1])))

    def function(self, name: str, arguments: list[Phrase], keywords: dict[str, Phrase], bare: bool) -> Node:
        try:
            inspect.signature(FUNCTIONS[name]).bind(*arguments, **keywords)
        except TypeError:
            raise self.misused(name) from None
        second = [*arguments[1:], *keywords.values()][:1]
        if name == "digitize":
            return Apply(name, (self.number(arguments[0]), Constant(self.listed(second[0]))))
        if name == "round" and second:
            digits = self.constant(second[0])
            # Stata's round(x, 5) rounds to multiples of 5, and nobody rounds a regressor to five decimals.
            if not isinstance(digits, int) or (bare and not keywords and digits >= 5):
                raise CornerfitError(
                    f"In {self.text}, round() takes a whole number of decimals, as in round(x, decimals=2). For the "
                    f"nearest multiple of {digits}, write {digits} * round(x / {digits})."
                )

        def argument(phrase: Phrase) -> Node:
            return Constant(None) if name == "clip" and phrase.text == "None" else self.number(phrase)

        return Apply(name, tuple(map(argument, arguments)), tuple((k, argument(v)) for k, v in keywords.items()))

    def listed(self, phrase: Phrase) -> Any:
        if phrase.kind != "list" and phrase.text != "None":
            raise CornerfitError(f"In {self.text}, {phrase.text} must be a list typed out, such as [1, 2].")
        return self.constant(phrase)

    def lag(self, arguments: list[Phrase], keywords: dict[str, Phrase]) -> Node:
        given = [*arguments[1:], *keywords.values()]
        periods = self.constant(given[0]) if given else 1
        if len(given) > 1 or set(keywords) - {"k"} or type(periods) is not int or not 1 <= periods < 2**31:
            raise CornerfitError(f"Cannot read {self.text}. Write lag(x), or lag(x, k) for a whole k of 1 or more.")
        return lagged(self.number(arguments[0]), periods)

    def contrasts(self, phrase: Phrase) -> object:
        """The name, arguments and keywords of one of formulaic's contrasts."""
        name = phrase.value if phrase.kind in ("name", "call") else ""
        name = _CONTRASTS.get(name, name.removeprefix("contr."))
        if name not in (*_CONTRASTS.values(), "SAS"):
            raise CornerfitError(
                f"A formula cannot use {phrase.text} as contrasts, as {self.text} does. Write Treatment('base'), Sum, "
                "Helmert, Diff or Poly there, or levels=[...]."
            )
        named = [part for part in phrase.parts if part.kind == "keyword"]
        keywords = tuple(("base" if k.value == "reference" else k.value, self.constant(k.parts[0])) for k in named)
        return name, tuple(self.constant(part) for part in phrase.parts if part.kind != "keyword"), keywords

    def misused(self, name: str) -> CornerfitError:
        return CornerfitError(f"In {self.text}, {name}() cannot take those arguments. {_USAGE.get(name, '')}".strip())

    def unknown(self, name: str, arguments: int) -> CornerfitError:
        last = name.rpartition(".")[2]
        if name in ("min", "max") and arguments > 1:
            advice = _ELSEWHERE["pmax"]
        elif last in _SUMMARIES:
            advice = "It would change with the rows at hand. Use center(x) or scale(x), or compute the column first."
        else:
            near = difflib.get_close_matches(last.lower(), _KNOWN, n=1)
            advice = f"Did you mean {near[0]!r}? If not, compute" if near else "Compute"
            advice += " it as a column of the data first."
        return CornerfitError(f"A formula cannot use {name}(), as {self.text} does. {_ELSEWHERE.get(last, advice)}")
