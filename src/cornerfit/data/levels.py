"""Which factors are categories, and their levels over the whole sample."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cornerfit.data.design import MAX_COLUMNS
from cornerfit.data.expression import Expression
from cornerfit.data.formula import quoted
from cornerfit.data.frame import Frame, Text, in_order, plain
from cornerfit.engine.parts import Parts
from cornerfit.errors import CornerfitError, listing


@dataclass
class Seen:
    """The levels met so far. Adding two gives their union."""

    present: set[Any]
    order: list[Any] | None  # the order that the user declared, while all partitions agree on it

    @staticmethod
    def of(text: Text) -> Seen:
        return Seen(set(text.present()), text.labels.values if text.labels.declared else None)

    def __add__(self, other: Seen) -> Seen:
        self.present |= other.present
        return Seen(self.present, self.order if self.order is other.order or self.order == other.order else None)

    @property
    def levels(self) -> list[Any]:
        return in_order(self.present) if self.order is None else [x for x in self.order if x in self.present]


def _too_many(expression: Expression) -> CornerfitError:
    name = expression.bare or expression.text
    return CornerfitError(
        f"{expression.text} has more than {MAX_COLUMNS:,} levels, and a column for each would be too large for memory. "
        f"If {name} is a number, make it a numeric column and write it without C( ); if it is a category, "
        f"pass absorb={name!r}."
    )


def refuse_numbers_as_text(name: str, numeric_rows: int, rows: int, word: Any) -> None:
    """A column of numbers with a stray word would silently become a category."""
    if 2 * numeric_rows <= rows:
        return
    what = "holds numbers stored as text" if word is None else f"is mostly numbers but holds the text {word!r}"
    raise CornerfitError(
        f"Column {name!r} {what}. For a number, mend the cells or convert it with pd.to_numeric(data[{name!r}], "
        "errors='coerce'); "
        f"for a category, write C({quoted(name)})."
    )


def settle_levels(frames: Parts[Frame], expressions: Sequence[Expression]) -> dict[str, tuple[Any, ...]]:
    """The levels of each of these categorical expressions, by its text."""

    def look(frame: Frame) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for expression in expressions:
            value: Any = expression.evaluate(frame)
            if not isinstance(value, Text):  # numbers here, and text in another partition
                found[expression.text] = (None, frame.size, frame.size, [])
                continue
            counts, numeric, words = value.counts(), 0, []
            if not expression.declared_category and not value.labels.declared:
                numeric, words = int(counts[value.labels.figures].sum()), [value.labels.word]
            many = np.count_nonzero(counts) > MAX_COLUMNS
            if many:
                refuse_numbers_as_text(expression.bare or expression.text, numeric, frame.size, _first(words))
                raise _too_many(expression)
            found[expression.text] = (Seen.of(value), numeric, frame.size, words)
        return found

    found, settled = frames.sum(look), {}
    for expression in expressions:
        seen, numeric, rows, words = found[expression.text]
        refuse_numbers_as_text(expression.bare or expression.text, numeric, rows, _first(words))
        if len(seen.present) > MAX_COLUMNS:
            raise _too_many(expression)
        if expression.setting("levels") is None:
            _refuse_respellings(expression, seen.present)
        settled[expression.text] = tuple(_as_listed(expression, seen))
    return settled


def _refuse_respellings(expression: Expression, levels: Iterable[Any]) -> None:
    spellings: dict[str, str] = {}
    for level in sorted(level for level in levels if isinstance(level, str)):
        if (
            other := spellings.setdefault(" ".join(unicodedata.normalize("NFKC", level).casefold().split()), level)
        ) != level:
            name = expression.bare or expression.text
            raise CornerfitError(
                f"Column {name!r} has both {other!r} and {level!r}. If they are one level, use "
                f"data[{name!r}].str.strip().str.lower(); if not, list the levels in C({quoted(name)}, levels=[...])."
            )


def refuse_respelt_ids(frames: Parts[Frame], names: Sequence[str]) -> None:
    """Clusters, strata, entities and absorbed levels that are one id in two spellings would count as two."""

    def look(frame: Frame) -> dict[str, Seen]:
        return {name: Seen.of(column) for name in names if isinstance(column := frame.columns[name], Text)}

    for name, seen in frames.sum(look).items():
        _refuse_respellings(Expression.column(name), seen.present)


def _first(words: Iterable[Any]) -> Any:
    return next((word for word in words if word is not None), None)


def _as_listed(expression: Expression, seen: Seen) -> list[Any]:
    listed = expression.setting("levels")
    if listed is None:
        return seen.levels
    if unlisted := seen.present - set(map(plain, listed)):
        raise CornerfitError(
            f"{expression.text} does not list {listing(map(repr, in_order(unlisted)))}. Add to levels=."
        )
    return [level for level in map(plain, listed) if level in seen.present]
