"""Comparisons of numbers, levels, dates and durations. Each kind is compared only with its own kind."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.data.formula import syntax
from cornerfit.data.formula.syntax import Apply, Constant, Node, Variable
from cornerfit.data.tables import dates
from cornerfit.data.tables.frame import Frame, Labels, Text, in_order, plain
from cornerfit.data.tables.table import Table
from cornerfit.errors import CornerfitError, listing, suggestion


def _among(values: Any, listed: Any) -> Any:
    narrow = getattr(values, "dtype", None) == np.float32
    return np.isin(values, np.asarray(listed, np.float32 if narrow else None))


_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "isin": _among,
    "notin": lambda values, listed: ~_among(values, listed),
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}  # these are the tests that need an order


class Side(NamedTuple):
    """`value` is a column, computed numbers, or what was typed. `order` has the levels of an ordered category."""

    name: str
    value: Any
    order: Sequence[Any] | None = None

    @property
    def typed(self) -> tuple[Any, ...] | None:
        if isinstance(self.value, tuple):
            return self.value
        return (self.value,) if type(self.value) in (str, int, float, bool) else None

    @property
    def worded(self) -> bool:
        return any(isinstance(item, str) for item in self.typed or ())

    def like_typed(self, values: Any) -> Any:
        return values if isinstance(self.value, tuple) else values[0]


def order_key(name: str) -> str:
    """Where an expression's states keep the order of a category."""
    return f"order of {name}"


def _order(labels: Labels) -> list[Any] | None:
    return labels.values if labels.ordered else None


def compare(text: str, function: str, left: Side, right: Side) -> Any:
    """True or false for each row. `text` is the whole expression, for messages."""
    if left.typed is not None and right.typed is None:
        function, left, right = _MIRRORED.get(function, function), right, left
    test, ordering = _TESTS[function], function in _MIRRORED
    if dates.is_duration(left.value) or dates.is_duration(right.value):
        return test(_durations(text, left), _durations(text, right))
    if ordering and (order := left.order or right.order) and (ranked := _by_rank(text, order, left, right)):
        return test(*ranked)
    found = dates.dates_of(left.value), dates.dates_of(right.value)
    # Some rows of a column of labels may all look like dates, while the label that is asked for does not.
    labelled = isinstance(left.value, Text) and not ordering and np.isnat(dates.starts(right.typed or ())).any()
    if found[0] is not None and right.worded and not labelled:
        return _against_dates(text, function, left.name, found[0], right)
    if found[0] is not None and found[1] is not None:
        return test(*found)
    if isinstance(left.value, Text) and not ordering and (right.worded or isinstance(right.value, Text)):
        if right.typed is None:
            return test(_words(left.value), _words(right.value))
        wanted = [str(plain(item)) for item in right.typed]
        return test(_spellings(left.value), right.like_typed(wanted))[left.value.codes]
    if found[0] is not None or found[1] is not None:
        name = left.name if found[1] is None else right.name
        raise CornerfitError(
            f"{text} compares the dates in {name} with something else. Write a date in quotes, as in {name} >= "
            "'2005-01-01', or make a column of years first."
        )
    if right.worded and not isinstance(left.value, Text):
        raise CornerfitError(
            f"{text} compares numbers with text: {left.name} holds numbers. Write the number without quotes, or for a "
            "labelled value its code."
        )
    return test(_numbers(text, left, right, ordering), _numbers(text, right, left, ordering))


def _spellings(column: Text) -> Any:
    return np.array([*map(str, column.labels.values), ""])


def _words(column: Text) -> Any:
    return _spellings(column)[column.codes]


def _by_rank(text: str, order: Sequence[Any], *sides: Side) -> list[Any] | None:
    """Each side's place in the order. None if the levels are rising numbers or dates, which need no list."""
    if all(isinstance(level, int | float) for level in order) and list(order) == sorted(order):
        return None
    starts = dates.starts(order)
    if not np.isnat(starts).any() and (starts[1:] > starts[:-1]).all():
        return None
    ranks, ranked = {str(level): rank for rank, level in enumerate(order)}, []
    for side in sides:
        if side.order is not None and list(side.order) != list(order):
            raise CornerfitError(f"{text} compares categories with different levels or orders. Give both the same.")
        column = Text.of(np.array(side.typed, object) if side.typed else side.value)
        if unknown := [level for level in column.present() if str(level) not in ranks]:
            raise CornerfitError(
                f"In {text}, {unknown[0]!r} has no place in the order {listing(map(repr, order), most=12)}. Spell it "
                "as one of those levels."
            )
        ranked.append(np.array([ranks.get(level, np.nan) for level in _spellings(column)])[column.codes])
    return ranked


def _numbers(text: str, side: Side, other: Side, ordering: bool) -> Any:
    """A float32 column is left as it is, so that a typed 0.1 equals its 0.1."""
    if not (side.worded or isinstance(side.value, Text)):
        return side.value
    column = Text.of(np.array(side.typed, object)) if side.typed else side.value
    if (word := column.stray_word()) is None:
        return np.append(column.labels.numbers, np.nan)[column.codes]
    name = other.name if side.typed else side.name
    if ordering and (side.typed or other.worded or isinstance(other.value, Text)):
        raise CornerfitError(
            f"{text} needs an order, and text such as {word!r} has none. List the levels meant, as in {name} in "
            f"[...]; or declare the order with pd.Categorical(data[{name!r}], levels, ordered=True); or, for dates, "
            "convert the column with pd.to_datetime and write dates like '2005-01-31'."
        )
    raise CornerfitError(
        f"{text} compares numbers with text: {name} holds {word!r}. Write a level in quotes, or mend that value if "
        "the column should hold numbers."
    )


def _against_dates(text: str, function: str, name: str, moments: Any, right: Side) -> Any:
    spans = [dates.span(item) if isinstance(item, str) else (dates.NO_DATE,) * 2 for item in right.typed or ()]
    for item, (start, end) in zip(right.typed or (), spans, strict=True):
        if np.isnat(start):
            raise CornerfitError(f"In {text}, {item!r} is not a date with the year first. Write it like '2005-01-31'.")
        # '2005' may mean that year or its first moment. Only >= and < give the same answer either way.
        if function not in (">=", "<") and np.any((moments > start) & (moments < end)):
            raise CornerfitError(
                f"In {text}, {item!r} may mean all of that time or only its start, and {name} has dates in between. "
                f"Compare by >= or < with {plain(start)!r} or {plain(end)!r}."
            )
    return _TESTS[function](moments, right.like_typed(np.array([start for start, _ in spans])))


def _durations(text: str, side: Side) -> Any:
    if dates.is_duration(side.value):
        return dates.durations_of(side.value)
    items = side.typed or ()
    if items and all(isinstance(item, str) and np.isnan(pd.to_numeric(item, errors="coerce")) for item in items):
        lengths = pd.to_timedelta(list(items), errors="coerce")
        if not lengths.hasnans:
            return side.like_typed(lengths.to_numpy())
    raise CornerfitError(f"{text} compares a duration with something else. Give the unit in quotes, as in '30 days'.")


def learn(text: str, tree: Node, table: Table) -> dict[str, Any]:
    """The order of each ordered category that is compared. Refuses a typed level that its column does not have."""
    typed: dict[str, list[Any]] = {}
    ranked: set[str] = set()
    for node in syntax.walk(tree):
        if isinstance(node, Apply) and node.function in syntax.COMPARISONS:
            values = [side.value for side in node.arguments if isinstance(side, Constant)]
            for name in (side.name for side in node.arguments if isinstance(side, Variable)):
                items = typed.setdefault(name := syntax.unlagged(name), [])
                if node.function in _MIRRORED:
                    ranked.add(name)
                elif values:
                    items += values[0] if isinstance(values[0], tuple) else values
    if not (names := [name for name in typed if table.has(name)]):
        return {}

    def look(frame: Frame) -> dict[str, list[Any]]:
        columns = {name: frame.columns[name] for name in names}
        return {name: [c.labels] for name, c in columns.items() if isinstance(c, Text) and not dates.is_duration(c)}

    states = {}
    for name, found in (table.frames(names).sum(look) or {}).items():
        distinct = list({id(labels): labels for labels in found}.values())
        if typed[name]:
            _require_levels(text, name, typed[name], {level for labels in distinct for level in labels.values})
        orders = [_order(labels) for labels in distinct] if name in ranked else []
        if any(order != orders[0] for order in orders):
            raise CornerfitError(f"{text} needs the order of {name}, which differs between parts of the data.")
        if orders and orders[0]:
            states[order_key(name)] = orders[0]
    return states


def _require_levels(text: str, name: str, typed: Sequence[Any], levels: set[Any]) -> None:
    spelt = set(map(str, levels))
    for item in typed:
        if isinstance(item, str) and item not in spelt and not (dates.starts(spelt) == dates.span(item)[0]).any():
            near = suggestion(item, map(str, in_order(levels)))
            raise CornerfitError(f"In {text}, {name} has no level {item!r}. {near}".strip())


def order_in(states: Mapping[str, Any], name: str, column: Any) -> Sequence[Any] | None:
    """The order that the fit learnt holds for new rows too, whatever type they come in."""
    return states.get(order_key(syntax.unlagged(name))) or (_order(column.labels) if isinstance(column, Text) else None)
