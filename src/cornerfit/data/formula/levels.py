"""Which factors are categories, and their levels over the whole sample."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cornerfit.data.formula.design import MAX_COLUMNS
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import quoted
from cornerfit.data.tables.frame import Frame, Labels, Text, in_order, plain
from cornerfit.engine.passes.parts import Parts
from cornerfit.errors import CornerfitError, count, listing
from cornerfit.numerics.jet import Jet

_NUMBERS_TO_A_WORD = 5  # so many distinct numbers show a measurement, even if most rows say n.d.
_IDS_HELD = 2_000_000
_RESPELLINGS = [(r"(\pL)[-_](\pL)", r"\1 \2"), (r"([\pL\d])[.,;:]+(\s|$)", r"\1\2"), (r"\s\s+|[\t\r\n]", " ")]


@dataclass
class Seen:
    """The levels met so far, with the number of rows of each. Adding two gives their union."""

    rows: Counter[Any]
    order: list[Any] | None  # the order that the user declared, while all partitions agree on it
    declared: bool
    word: Any = None  # what keeps the column from being numbers, perhaps in a row that was left out

    @staticmethod
    def of(text: Text) -> Seen:
        counts, declared = text.counts(), text.labels.declared
        rows: Counter[Any] = Counter()
        for level, number in zip(text.present(), counts[counts > 0].tolist(), strict=True):
            rows[level] += number
        return Seen(rows, text.labels.values if declared else None, declared, None if declared else text.labels.word)

    def __add__(self, other: Seen) -> Seen:
        self.rows.update(other.rows)
        order = self.order if self.order is other.order or self.order == other.order else None
        return Seen(self.rows, order, self.declared or other.declared, self.word or other.word)

    @property
    def present(self) -> set[Any]:
        """1 and "1" are one level, as after joining two files."""
        return set(self.rows) - {str(level) for level in self.rows if not isinstance(level, str)}

    @property
    def levels(self) -> list[Any]:
        present = self.present
        return in_order(present) if self.order is None else [level for level in self.order if level in present]


def _too_many(expression: Expression) -> CornerfitError:
    name = expression.bare or expression.text
    return CornerfitError(
        f"{expression.text} has more than {MAX_COLUMNS:,} levels, and a column for each would be too large for memory. "
        f"If {name} is a number, make it a numeric column and write it without C( ); if it is a category, "
        f"pass absorb={name!r}."
    )


def _refuse_numbers_as_text(expression: Expression, seen: Seen) -> None:
    """A column of numbers with a stray word, or with cells such as <0.5, would silently become a category.

    Brackets such as <25, 25-64 and >64 hold no plain number, and are levels.
    """
    labels, name = Labels(pd.Index(list(seen.rows), dtype=object)), expression.bare or expression.text
    texts, counts = labels.index.astype(str).str.strip(), np.array(list(seen.rows.values()))
    below, above = (labels.figures & texts.str.startswith(signs) for signs in (("<", "≤"), (">", "≥")))
    numbers, category = labels.figures & ~below & ~above, f"for a category, write C({quoted(name)})."
    if (below | above).any() and (numbers.any() or below.all() or above.all()):
        raise CornerfitError(
            f"Column {name!r} holds cells such as {min(texts[below | above])!r}, which only bound a number. An outcome "
            f"may hold them, but a regressor needs a value in every row. For a number, put in the values; {category}"
        )
    if 2 * counts[numbers].sum() <= counts.sum() and numbers.sum() < _NUMBERS_TO_A_WORD * (~numbers).sum():
        return
    if (word := labels.word or seen.word) is None:
        raise CornerfitError(
            f"Column {name!r} holds numbers stored as text. For a number, convert it with "
            f"pd.to_numeric(data[{name!r}]); {category}"
        )
    raise CornerfitError(
        f"Column {name!r} is mostly numbers but holds the text {word!r}. For a number, write each such cell as "
        f"the value that it stands for; {category}"
    )


def settle_levels(frames: Parts[Frame], expressions: Sequence[Expression]) -> dict[str, tuple[Any, ...]]:
    """The levels of each of these categorical expressions, by its text."""

    def look(frame: Frame) -> dict[str, Seen]:
        found = {}
        for expression in expressions:
            value: Any = expression.evaluate(frame)
            # A column may hold numbers here, and text in another partition.
            found[expression.text] = seen = Seen.of(Text.of(value.value if isinstance(value, Jet) else value))
            if len(seen.rows) > MAX_COLUMNS:
                _check(expression, seen)
        return found

    found = frames.sum(look)
    for expression in expressions:
        _check(expression, found[expression.text])
    return {expression.text: tuple(_as_listed(expression, found[expression.text])) for expression in expressions}


def _check(expression: Expression, seen: Seen) -> None:
    name = expression.bare or expression.text
    if not expression.declared_category and not seen.declared:
        _refuse_numbers_as_text(expression, seen)
    if len(seen.rows) > MAX_COLUMNS:
        raise _too_many(expression)
    if expression.setting("levels") is None and any(isinstance(level, str) for level in seen.rows):
        apart = f"list the levels in C({quoted(name)}, levels=[...])"
        _refuse_respellings(name, pa.array(sorted(set(map(str, seen.rows))), pa.large_string()), apart)


def _refuse_respellings(name: str, distinct: Any, apart: str) -> None:
    """Refuse two spellings that differ only in case, spacing, a hyphen between words or a closing full stop.

    Other signs carry meaning, as in A+ and A-, C and C++, or 1.1 and 11.
    """
    keys = distinct
    if not pc.all(pc.string_is_ascii(keys)).as_py():
        keys = pa.array([unicodedata.normalize("NFKC", key).casefold() for key in keys.to_pylist()], keys.type)
    keys = pc.ascii_lower(keys)
    if pc.all(pc.match_substring_regex(keys, r"^-?\d+(\.0+)?$")).as_py():  # 7 and 7.0, as two programs write it
        keys = pc.replace_substring_regex(keys, r"\.0+$", "")
    for pattern, replacement in _RESPELLINGS:
        if pc.any(pc.match_substring_regex(keys, pattern)).as_py():
            keys = pc.replace_substring_regex(keys, pattern, replacement)
    codes = pc.utf8_trim_whitespace(keys).dictionary_encode().indices.to_numpy()
    if len(shared := np.flatnonzero(np.bincount(codes) > 1)):
        first, second = sorted(distinct.filter(codes == shared[0]).to_pylist())[:2]
        others = f" ({count(len(shared) - 1, 'more value')} spelt in two ways)" if len(shared) > 1 else ""
        merge = (
            ".str.strip().str.lower()"
            if first.strip().lower() == second.strip().lower()
            else f".replace({second!r}, {first!r})"
        )
        raise CornerfitError(
            f"Column {name!r} has both {first!r} and {second!r}{others}. If they are the same, merge them with "
            f"data[{name!r}]{merge}; to keep them apart, {apart}."
        )


@dataclass
class _Ids:
    """The ids met so far, in pieces. Repeats are dropped whenever they may have doubled the memory."""

    pieces: list[Any]
    size: int

    @staticmethod
    def of(text: Text) -> _Ids:
        present = text.labels.index.take(pd.unique(text.codes[text.codes >= 0])).astype(str)
        return _Ids([pa.array(present, pa.large_string()).unique()], len(present))

    def distinct(self) -> Any:
        return pa.chunked_array(self.pieces, pa.large_string()).unique()

    def __add__(self, other: _Ids) -> _Ids:
        both = _Ids([*self.pieces, *other.pieces], self.size + other.size)
        if both.size < 2 * len(both.pieces[0]) + _IDS_HELD:
            return both
        return _Ids([distinct := both.distinct()], len(distinct))


def refuse_respelt_ids(frames: Parts[Frame], names: Sequence[str]) -> None:
    """Clusters, strata, entities and absorbed levels that are one id in two spellings would count as two."""

    def look(frame: Frame) -> dict[str, _Ids]:
        texts = {name: column for name in names if isinstance(column := frame.columns[name], Text)}
        return {name: _Ids.of(text) for name, text in texts.items() if text.labels.index.dtype.kind not in "biufM"}

    # Columns that are numbers in the first rows need no pass over the rest.
    texts = frames.spread(1).sum(lambda frame: [name for name in names if isinstance(frame.columns[name], Text)])
    if texts is None or texts:
        for name, ids in (frames.sum(look) or {}).items():
            _refuse_respellings(name, ids.distinct(), f"number them with data.groupby({name!r}).ngroup()")


def _as_listed(expression: Expression, seen: Seen) -> list[Any]:
    listed = expression.setting("levels")
    if listed is None:
        return seen.levels
    if unlisted := seen.present - set(map(plain, listed)):
        raise CornerfitError(
            f"{expression.text} does not list {listing(map(repr, in_order(unlisted)))}. Add to levels=."
        )
    return [level for level in map(plain, listed) if level in seen.rows]
