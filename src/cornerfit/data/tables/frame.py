"""Rows of named columns, in one form whatever library they came from."""

from __future__ import annotations

import decimal
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.jet import Jet

EXACT_INTEGERS = 2**53  # a float holds every whole number up to this
_PRICED = r"[-+(\s]*(?:[$€£¥]\s*-?\d[\d.,' ]*\)?|\d[\d.,' ]*\s*[$€£¥%])\s*"
_BOUNDED = r"\s*(?:[<>]=?|[≤≥])\s*[-+]?[$€£¥]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?\s*%?\s*"


def plain(label: Any) -> Any:
    """A level as a Python value that does not depend on its column's type: 2.0 is 2, and a date is ISO text."""
    if isinstance(label, np.datetime64 | pd.Timestamp):
        return pd.Timestamp(label).isoformat().removesuffix("T00:00:00")
    if isinstance(label, np.timedelta64 | pd.Timedelta):
        return str(pd.Timedelta(label).to_pytimedelta())
    if isinstance(label, np.float32):
        label = float(str(label))
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float | decimal.Decimal):
        return int(label) if float(label).is_integer() else float(label)
    return label if isinstance(label, str | int) else str(label)


def in_order(labels: Iterable[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _number_keys(values: Any) -> Integers:
    if values.dtype.kind != "f":
        return np.asarray(values).astype(np.int64)
    wide = values.astype(float)
    whole = wide.astype(np.int64)
    return np.where(whole == wide, whole, wide.view(np.int64))


def _time_keys(values: Any) -> Integers:
    return _number_keys(values.astype(f"{values.dtype.kind}8[us]"))


def _times(values: Any) -> Any:
    """Dates by their own clock, or durations, as a NumPy array."""
    if values.dtype.kind == "m" or getattr(values, "inferred_type", None) == "timedelta":
        return pd.TimedeltaIndex(values).to_numpy()
    return pd.DatetimeIndex(values).tz_localize(None).to_numpy()


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct values of a column of categories. `declared` says that the user set their order."""

    index: pd.Index
    declared: bool = False
    ordered: bool = False  # whether < and > follow that order

    @cached_property
    def values(self) -> list[Any]:
        return [plain(label) for label in self.index.to_numpy()]

    @cached_property
    def numbers(self) -> Array:
        """Each label as a number; NaN where it is not one."""
        return np.asarray(pd.to_numeric(pd.Series(self.index, dtype=object), errors="coerce"), np.float64)

    @cached_property
    def figures(self) -> Mask:
        """Which labels are numbers, or would be but for a currency or percent sign, or the < or > of a limit."""
        signed = self.index.astype(str).str.fullmatch(f"(?:{_PRICED}|{_BOUNDED})")
        return ~np.isnan(self.numbers) | np.asarray(signed, bool)

    @property
    def word(self) -> Any:
        """The first label that is not a number, if there is one."""
        return next((plain(label) for label in self.index[np.isnan(self.numbers)]), None)

    @cached_property
    def keys(self) -> Integers:
        if self.index.dtype.kind in "biuf":
            return _number_keys(self.index.to_numpy())
        if self.index.dtype.kind in "mM":
            return _time_keys(_times(self.index))
        keys = pd.util.hash_array(self.index.astype(str).to_numpy(object), categorize=False).astype(np.int64)
        if self.index.inferred_type in ("integer", "decimal"):
            # An id has one key, whether or not a longer id in the same partition kept the column from being integers.
            for position, label in enumerate(self.values):
                if isinstance(label, int) and -(2**63) <= label < 2**64:
                    keys[position] = label - 2**64 if label >= 2**63 else label
        return keys


@dataclass(frozen=True)
class Text:
    """A column of categories: positions in `labels`, and −1 where the value is missing."""

    codes: Integers
    labels: Labels

    @staticmethod
    def of(values: Any) -> Text:
        if isinstance(values, Text):
            return values
        codes, distinct = pd.factorize(np.atleast_1d(values) if np.ndim(values) == 0 else values)
        return Text(codes, Labels(pd.Index(distinct)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Text:
        return Text(self.codes[rows], self.labels)

    def counts(self) -> Integers:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.labels.index))

    def present(self) -> list[Any]:
        return [plain(label) for label in self.labels.index[self.counts() > 0].to_numpy()]

    def stray_word(self) -> Any:
        """A value in these rows that is not a number, if there is one."""
        strays = np.flatnonzero(np.isnan(self.labels.numbers) & (self.counts() > 0))
        return plain(self.labels.index[strays[0]]) if len(strays) else None


# Numbers and dates keep their own dtype until they are used. Durations are labels, which only C() may take as
# levels. A jet is a variable that an effect is moving.
Column: TypeAlias = "np.ndarray[Any, Any] | Text | Jet"


def joined(parts: Sequence[Any]) -> Column:
    """One column from its parts in several frames."""
    if not isinstance(parts[0], Text):
        return np.concatenate(parts)
    if all(part.labels is parts[0].labels for part in parts):
        return Text(np.concatenate([part.codes for part in parts]), parts[0].labels)
    return Text.of(np.concatenate([np.array([*part.labels.index, None], object)[part.codes] for part in parts]))


def from_series(series: pd.Series) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufM":
        return series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return Text(series.cat.codes.to_numpy(), Labels(dtype.categories, declared=True, ordered=bool(dtype.ordered)))
    if dtype.kind in "mM":
        return _times(series) if dtype.kind == "M" else Text.of(_times(series))
    if dtype.kind in "biuf":
        narrow = getattr(dtype, "numpy_dtype", float)
        if not series.hasnans:
            return series.to_numpy(narrow)
        if dtype.kind in "iu" and _beyond_floats(whole := series.dropna().to_numpy(narrow)):
            known, codes = Text.of(whole), np.full(len(series), -1)
            codes[series.notna().to_numpy()] = known.codes
            return Text(codes, known.labels)
        return series.to_numpy(narrow if dtype.kind == "f" else float, na_value=np.nan)
    try:
        text = Text.of(series)
    except (TypeError, NotImplementedError):
        raise CornerfitError(
            f"Column {series.name!r} holds lists or other nested values. Give it one value a row."
        ) from None
    return text if isinstance(dtype, pd.StringDtype) and len(text.labels.index) else _from_objects(text)


def _beyond_floats(whole: Any) -> bool:
    return bool(len(whole)) and max(int(whole.max()), -int(whole.min())) > EXACT_INTEGERS


def _from_objects(text: Text) -> Column:
    """Python objects as the numbers, dates or durations that they all are; otherwise as labels."""
    distinct = text.labels.index
    if any(isinstance(label, bytes) for label in distinct):  # escapes keep bytes of any other encoding distinct
        decoded = [x.decode("utf-8", "backslashreplace") if isinstance(x, bytes) else x for x in distinct]
        return from_series(pd.Series(np.array([*decoded, None], object)[text.codes]))
    if all(isinstance(x, numbers.Real | decimal.Decimal | np.bool_) for x in distinct):
        return _from_numbers(distinct.to_numpy(object), text.codes)
    if distinct.inferred_type in ("date", "datetime", "datetime64", "timedelta", "timedelta64"):
        try:
            times = _times(distinct)
        except ValueError:  # several time zones, each of which has its own clock
            times = _times(pd.Index([pd.Timestamp(time).tz_localize(None) for time in distinct]))
        if times.dtype.kind == "m":
            return Text(text.codes, Labels(pd.Index(times)))
        return np.append(times, np.array(["NaT"], times.dtype))[text.codes]
    if distinct.inferred_type.startswith("mixed"):
        # Joining two files can leave 1 beside "1". They would print alike, so they are one level.
        words = {label for label in distinct if isinstance(label, str)}
        spelt = [word if (word := str(plain(label))) in words else label for label in distinct]
        merged = Text.of(pd.Series(spelt, dtype=object))
        return Text(np.append(merged.codes, -1)[text.codes], merged.labels)
    return text


def _from_numbers(distinct: Any, codes: Integers) -> Column:
    """Floats, unless those would round whole numbers: these stay integers, or labels if no integer type holds them."""
    rounded = distinct.astype(float)
    finite = np.isfinite(rounded).all()
    if finite and (np.abs(rounded) >= EXACT_INTEGERS).any():
        whole = np.array([int(number) for number in distinct], object)
        if (whole == distinct).all() and not all(isinstance(number, float) for number in distinct):
            for kind in (np.int64, np.uint64):
                if codes.min() >= 0 and np.iinfo(kind).min <= whole.min() and whole.max() <= np.iinfo(kind).max:
                    return whole.astype(kind)[codes]
            return Text(codes, Labels(pd.Index(whole, dtype="object")))
    return np.append(rounded, np.nan)[codes]


def from_arrow(column: Any, name: str, declared: bool = False) -> Column:
    """A PyArrow column. A dictionary only stores values, unless it is ordered or was `declared` a category."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        values = plain_type(kind.value_type)
        if not (declared or kind.ordered or pa.types.is_string(values) or pa.types.is_large_string(values)):
            return from_arrow(column.cast(values), name)
        text = Text.of(from_series(column.cast(pa.dictionary(pa.int32(), values, kind.ordered)).to_pandas()))
        return Text(text.codes, Labels(text.labels.index, declared or kind.ordered, kind.ordered))
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count):
        converted: Column = column.to_numpy(zero_copy_only=False)
        return converted
    nullable = pd.ArrowDtype if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None
    return from_series(column.cast(plain_type(kind)).to_pandas(types_mapper=nullable).rename(name))


def plain_type(kind: Any) -> Any:
    import pyarrow as pa

    return pa.large_string() if pa.types.is_string_view(kind) else kind


class Frame:
    """Some rows. A column may hold a single value, which then stands for every row."""

    def __init__(
        self,
        size: int,
        columns: dict[str, Column],
        averaged: Mapping[str, Any] | None = None,
        finite: frozenset[str] = frozenset(),
    ) -> None:
        self.size, self.columns = size, columns
        self.averaged = averaged or {}  # factors held at their shares, for answers at the mean
        self._finite = finite  # columns already known to hold no missing or infinite value

    def take(self, rows: Any, size: int | None = None) -> Frame:
        """The rows given by positions, or by a slice of `size` rows."""
        columns: dict[str, Any] = self.columns
        taken = {name: column[rows] for name, column in columns.items()}
        return Frame(len(rows) if size is None else size, taken, finite=self._finite)

    def where(self, keep: Mask | None) -> Frame:
        return self if keep is None or keep.all() else self.take(np.flatnonzero(keep))

    def assign(self, columns: Mapping[str, Column]) -> Frame:
        return Frame(self.size, {**self.columns, **columns}, self.averaged, self._finite.difference(columns))

    def slices(self, rows: int) -> Iterable[Frame]:
        """An even number of them if several, since with an odd one a thread would end its pass alone."""
        pieces = 2 * round(self.size / rows / 2) if self.size > 1.5 * rows else 1
        step = -(-self.size // pieces) or 1
        return (self.take(slice(at, at + step), min(step, self.size - at)) for at in range(0, self.size, step))

    def to_pandas(self) -> pd.DataFrame:
        def series(column: Any) -> Any:
            return pd.Categorical.from_codes(column.codes, column.labels.index) if isinstance(column, Text) else column

        return pd.DataFrame({name: series(column) for name, column in self.columns.items()}, copy=False)

    def unusual(self, name: str) -> bool:
        """Whether a column may hold a missing or infinite value. One sum answers for the usual clean column."""
        column = self.columns[name]
        if isinstance(column, Text):
            return bool(column.codes.min(initial=0) < 0)
        assert isinstance(column, np.ndarray)
        if column.dtype.kind == "f":
            return name not in self._finite and not np.isfinite(np.dot(column, column))
        return column.dtype.kind == "M"

    def missing(self, name: str) -> Mask:
        column = self.columns[name]
        mask: Mask = column.codes < 0 if isinstance(column, Text) else pd.isna(np.asarray(column))
        return mask

    def complete(self, names: Iterable[str]) -> Mask | None:
        """The rows that have all of these columns; None if all do."""
        gaps = [self.missing(name) for name in names if self.unusual(name)]
        return ~np.logical_or.reduce(gaps) if gaps else None

    def numbers(self, name: str) -> Array:
        """A column as float64."""
        column = self.columns[name]
        if isinstance(column, Jet):
            return np.asarray(column.value, float)
        if isinstance(column, Text):
            if column.labels.index.dtype.kind == "m":
                raise CornerfitError(
                    f"Column {name!r} holds durations. Give it a unit, as in data[{name!r}] / pd.Timedelta(days=1)."
                )
            if (word := column.stray_word()) is not None and not column.labels.figures.any():
                raise CornerfitError(
                    f"Column {name!r} is used as a number but holds text, such as {word!r}. For a 0/1 write "
                    f"I({name} == {max(column.present(), key=str)!r}), and for a category C({name})."
                )
            if word is not None:
                raise CornerfitError(
                    f"Column {name!r} is used as a number but holds the text {word!r}. Write each such cell as the "
                    "number that it stands for. If it marks a value beyond a limit, keep its row: in the outcome, "
                    "write the limit with its sign, such as <0.5."
                )
            return np.append(column.labels.numbers, np.nan)[column.codes]
        if column.dtype.kind == "M":
            raise CornerfitError(
                f"Column {name!r} holds dates, which have no unit as a number. Use a column of years or days, "
                f"or write C({name}) for one category a date."
            )
        return column.astype(float, copy=False)

    def keys(self, name: str) -> Integers:
        """A 64-bit key for each row's value, the same in every partition and whatever the column's type."""
        column = self.columns[name]
        if isinstance(column, Text):
            return column.labels.keys[column.codes]
        assert isinstance(column, np.ndarray)
        return _time_keys(column) if column.dtype.kind == "M" else _number_keys(column)
