"""The value of one factor in each row, with its derivative where a variable is being moved."""

from __future__ import annotations

import keyword
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cornerfit.data.formula import comparisons, formulaic_compat, meaning, notation, syntax
from cornerfit.data.formula.functions import FUNCTIONS, undefined_where
from cornerfit.data.formula.syntax import Apply, Constant, Node, Variable
from cornerfit.data.tables import dates
from cornerfit.data.tables.frame import Column, Frame, Text
from cornerfit.data.tables.table import Table
from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negative": operator.neg,
}
_SPLINE_STEP = 1e-6  # of the variable's range
Evaluated = Jet | Text | dict[str, Jet]


@dataclass(frozen=True)
class Expression:
    """`states` holds what was learnt from the data: a spline's knots, a centre, the order of a category."""

    text: str
    tree: Node
    states: Mapping[str, Any] = field(default_factory=dict)
    over: Expression | None = field(default=None, compare=False)  # the b, if the formula says this / b

    @staticmethod
    def column(name: str) -> Expression:
        return Expression(name, Variable(name))

    @staticmethod
    def parse(text: str) -> Expression:
        return Expression(text, meaning.parse(text))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in syntax.walk(self.tree) if isinstance(node, Variable)))

    @property
    def sources(self) -> list[str]:
        """The columns of the user's data that it is computed from, in any period."""
        return list(dict.fromkeys(map(syntax.unlagged, self.variables)))

    @property
    def typed(self) -> str:
        """The expression as a formula must spell it."""
        if self.tree == Variable(self.text) and not re.fullmatch(r"lag\(\w+(, \d+)?\)", self.text):
            plain = self.text.isidentifier() and not keyword.iskeyword(self.text)
            return self.text if plain else notation.backticked(self.text)
        call = re.match(r"[\w`]", self.text) and notation.read(self.text).kind in ("call", "method")
        return self.text if call else f"{{{self.text}}}"

    @property
    def operand(self) -> str:
        """The expression as another must spell it."""
        return f"({self.text})" if self.typed.startswith("{") else self.typed

    @property
    def declared_category(self) -> bool:
        return isinstance(self.tree, Apply) and self.tree.function == "C"

    @property
    def bare(self) -> str | None:
        """The variable, if the expression is one alone or C() of one."""
        inner = self.tree.arguments[0] if isinstance(self.tree, Apply) and self.declared_category else self.tree
        return inner.name if isinstance(inner, Variable) else None

    def setting(self, name: str) -> Any:
        """A keyword of C()."""
        given = dict(self.tree.keywords).get(name) if isinstance(self.tree, Apply) and self.declared_category else None
        return given.value if isinstance(given, Constant) else None

    def checked(self, table: Table) -> Expression:
        """With the order of each category that it compares. Refuses what the data show to be a slip of the pen."""
        if self.over is not None and self._is_measure(table) and self.over._is_measure(table):
            a, b = self.operand, self.over.operand
            raise CornerfitError(
                f"In a formula, {a} / {b} is not a ratio: it nests one term in another. Write I({a} / {b}) for the "
                f"ratio, or {a} + {a}:{b} for the nesting, with C( ) round a category."
            )
        orders = comparisons.learn(self.text, self.tree, table) if isinstance(self.tree, Apply) else {}
        return replace(self, states={**orders, **self.states}) if orders else self

    def _is_measure(self, table: Table) -> bool:
        """Whether it is a number, as opposed to a category or a 0/1."""
        names = [name for name in map(syntax.unlagged, syntax.smooth_variables(self.tree)) if table.has(name)]

        def look(frame: Frame) -> int:
            numeric = [frame.numbers(name) for name in names if not isinstance(frame.columns[name], Text)]
            return sum(bool(np.any(np.abs(values * (values - 1)) > 0)) for values in numeric)

        return bool(names and table.frames(names).sum(look))

    def settled(self, gather: Callable[[Expression], Array]) -> Expression:
        """With the state of each transform learnt; `gather` gives an expression's values in all estimation rows."""
        settled = self
        for node in syntax.walk(self.tree):
            if isinstance(node, Apply) and node.function in syntax.TRANSFORMS and node.source not in settled.states:
                values = gather(replace(settled, tree=node.arguments[0]))
                state: dict[str, Any] = {"learnt": {}, "range": [float(values.min()), float(values.max())]}
                with formulaic_compat.until_knots(state):
                    settled._transformed(node, values, state)
                state["fields"] = list(settled._transformed(node, np.array(state["range"]), state))
                if not state["fields"]:
                    raise CornerfitError(f"{node.source} has no columns. Give it a higher degree, or leave it out.")
                settled = replace(settled, states={**settled.states, node.source: state})
        return settled

    @property
    def fields(self) -> list[str]:
        """The names of the columns of a spline or polynomial; [""] for an expression of one column."""
        state = self.states.get(self.tree.source) if isinstance(self.tree, Apply) else None
        return list(state["fields"]) if state else [""]

    def evaluate(self, frame: Frame) -> Evaluated:
        try:
            return self._evaluate(self.tree, frame)
        except CornerfitError:
            raise
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise CornerfitError(f"Cannot compute {self.text}: {error}.") from None

    def number(self, frame: Frame) -> Jet:
        if isinstance(self.tree, Variable):
            return self._number(self.tree, frame)
        return self._as_number(self.evaluate(frame))

    def numbers(self, frame: Frame, finite: bool = True) -> Array:
        """One float for each row."""
        values = self.number(frame).value
        if finite:
            self.require_finite(values, frame)
        return values if np.shape(values) == (frame.size,) else np.full(frame.size, values)

    def require_finite(self, values: Array, frame: Frame) -> None:
        """Columns of the data are checked when the sample is settled; this is for what is computed from them."""
        if isinstance(self.tree, Variable) or np.isfinite(np.sum(values)) or (good := np.isfinite(values)).all():
            return
        row = int(np.argmin(good))
        numeric = [n for n in self.variables if not isinstance(frame.columns[n], Text) and not _dated(frame.columns[n])]
        found = {name: np.broadcast_to(frame.numbers(name), frame.size)[row] for name in numeric}
        where = f" where {listing(f'{name} = {value:g}' for name, value in found.items())}" if found else ""
        advice = "If they are real, write a term that is defined there."
        match self.tree:
            case Apply("log" | "ln" | "log2" | "log10" as log, (Variable(name),)) if found.get(name) == 0:
                x = Expression.column(name).typed
                advice = (
                    f"If they are real zeros of a regressor, write where({x} > 0, {log}({x}), 0) + I({x} > 0), which "
                    "gives them a coefficient of their own."
                )
        raise CornerfitError(
            f"{notation.brief(self.text)} is not a finite number{where}. Mend such values if they are mistakes. "
            + advice
        )

    def _as_number(self, value: Evaluated) -> Jet:
        if not isinstance(value, Jet):
            what = "categories" if isinstance(value, Text) else "several columns"
            raise CornerfitError(f"{self.text} uses {what} where one number is needed. Make that a term of its own.")
        return value

    def _number(self, node: Node, frame: Frame) -> Jet:
        if isinstance(node, Variable):
            column = _unless_duration(frame, node.name)
            return column if isinstance(column, Jet) else Jet.of(frame.numbers(node.name))
        return self._as_number(self._evaluate(node, frame))

    def _evaluate(self, node: Node, frame: Frame) -> Evaluated:
        if isinstance(node, Constant):
            return Jet.of(np.asarray(node.value, float)[()])
        if isinstance(node, Variable):
            column = _unless_duration(frame, node.name)
            return column if isinstance(column, Text) else self._number(node, frame)
        if node.function == "C":
            return self._category(node.arguments[0], frame)
        if node.function == "I":
            (inner,) = node.arguments
            return self._evaluate(inner, frame)
        if node.function in syntax.COMPARISONS:
            return Jet.of(self._compare(node, frame))
        if node.function in syntax.TRANSFORMS:
            columns = self._transform(node, self._number(node.arguments[0], frame))
            return columns.get("", columns)

        def argument(child: Node) -> Jet | None:
            return None if child == Constant(None) else self._number(child, frame)

        function = _OPERATORS.get(node.function) or FUNCTIONS[node.function]
        result: Jet = function(*map(argument, node.arguments), **{key: argument(child) for key, child in node.keywords})
        return result

    def _category(self, inner: Node, frame: Frame) -> Text:
        value: Any = frame.columns[inner.name] if isinstance(inner, Variable) else self._evaluate(inner, frame)
        if isinstance(value, Jet):
            self.require_finite(value.value, frame)
            yes_or_no = isinstance(inner, Apply) and inner.function in syntax.COMPARISONS
            value = np.asarray(value.value, bool if yes_or_no else float)
        return Text.of(value)

    def _compare(self, node: Apply, frame: Frame) -> Any:
        if not frame.size:  # a column without a value has no kind
            return np.empty(0)
        sides, undefined = [], False
        for child in node.arguments:
            if isinstance(child, Constant):
                sides.append(comparisons.Side(repr(child.value), child.value))
            elif isinstance(child, Variable) and not isinstance(column := frame.columns[child.name], Jet):
                sides.append(
                    comparisons.Side(child.name, column, comparisons.order_in(self.states, child.name, column))
                )
            else:
                values = np.asarray(self._number(child, frame).value)
                sides.append(comparisons.Side("one side", values))
                undefined = undefined | np.isnan(values)
        return undefined_where(undefined, comparisons.compare(notation.brief(self.text), node.function, *sides))

    def _transformed(self, node: Apply, values: Array, state: dict[str, Any]) -> dict[str, Array]:
        fixed: Any = node.arguments[1:]
        named: Any = node.keywords
        arguments, keywords = [child.value for child in fixed], {key: child.value for key, child in named}
        try:
            return formulaic_compat.transform(node.function, values, arguments, keywords, state["learnt"])
        except (TypeError, ValueError, np.linalg.LinAlgError) as error:
            low, high = state["range"]
            if values.min() < low or values.max() > high:
                raise CornerfitError(
                    f"{node.source} was fitted from {low:g} to {high:g}, and these values lie outside. "
                    "Stay inside, or refit with extrapolation='extend' in that term."
                ) from None
            raise CornerfitError(f"Cannot compute {node.source}: {error}") from None

    def _transform(self, node: Apply, x: Jet) -> dict[str, Jet]:
        state, at = self.states[node.source], np.atleast_1d(x.value)
        values = self._transformed(node, at, state)
        if not x.first:
            return {name: Jet.of(column) for name, column in values.items()}
        # These transforms are smooth, so differences serve; they turn one-sided at a spline's bounds.
        low, high = state["range"]
        step = _SPLINE_STEP * (high - low)
        up, down = np.minimum(at + step, np.maximum(at, high)), np.maximum(at - step, np.minimum(at, low))
        above, below = self._transformed(node, up, state), self._transformed(node, down, state)
        return {
            name: x.first_order().chain(column, (above[name] - below[name]) / (up - down), None)
            for name, column in values.items()
        }


def _dated(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "Mm"


def _unless_duration(frame: Frame, name: str) -> Column:
    if dates.is_duration(column := frame.columns[name]):
        raise CornerfitError(
            f"Column {name!r} holds durations, which have no unit as a number. Choose one, as in data[{name!r}] / "
            f"pd.Timedelta(days=1), or write C({Expression.column(name).typed}) for one category a duration."
        )
    return column
