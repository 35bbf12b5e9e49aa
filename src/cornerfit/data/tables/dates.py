"""Dates and durations that are held as text, or as labels of a category."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from cornerfit.data.tables.frame import Text, plain

NO_DATE = np.datetime64("NaT", "us")
_WHOLE_MONTHS = re.compile(r"(\d{4})(?:-?[Qq]([1-4])|[-Mm](\d\d?))?")
_DAY = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?(?:$|[/+Z]|-\d\d:\d\d$)")


def span(text: str) -> tuple[Any, Any]:
    """The start of a year, quarter, month, day or moment, and that of the next; NaT unless the year comes first."""
    try:
        if found := _WHOLE_MONTHS.fullmatch(text):
            year, quarter, month = found.groups()
            start = np.datetime64(f"{year}-{3 * int(quarter) - 2 if quarter else int(month or 1):02}", "M")
            length: Any = np.timedelta64(3 if quarter else 1 if month else 12, "M")
        elif found := _DAY.match(text):
            day, clock = f"{found[1]}-{int(found[3]):02}-{int(found[4]):02}", found[5]
            start = np.datetime64(f"{day}T{clock}" if clock else day, "us")
            length = np.timedelta64(1, "us" if clock else "D")
        else:
            return NO_DATE, NO_DATE
    except ValueError:
        return NO_DATE, NO_DATE
    return start.astype("datetime64[us]"), (start + length).astype("datetime64[us]")


def starts(labels: Iterable[Any]) -> Any:
    return np.array([span(str(label))[0] for label in labels], "datetime64[us]")


def dates_of(column: Any) -> Any:
    """The column in microseconds if it holds dates, as such or as text; otherwise None."""
    if not isinstance(column, Text):
        return column.astype("datetime64[us]") if isinstance(column, np.ndarray) and column.dtype.kind == "M" else None
    if column.stray_word() is None:  # years and codes are numbers
        return None
    present = np.flatnonzero(column.counts())
    if np.isnat(span(str(plain(column.labels.index[present[0]])))[0]):  # spares a look at every label of other text
        return None
    dates = np.full(len(column.labels.index) + 1, NO_DATE)
    dates[present] = starts(column.labels.values[i] for i in present)
    return None if np.isnat(dates[present]).any() else dates[column.codes]


def is_duration(column: Any) -> bool:
    if isinstance(column, Text):
        index = column.labels.index
        return bool(index.dtype.kind == "m" or (index.dtype == object and index.inferred_type == "timedelta"))
    return isinstance(column, np.ndarray) and column.dtype.kind == "m"


def durations_of(column: Any) -> Any:
    """A column of durations in microseconds."""
    if not isinstance(column, Text):
        return column.astype("timedelta64[us]")
    distinct = np.array(list(column.labels.index), "timedelta64[us]")
    return np.append(distinct, np.timedelta64("NaT", "us"))[column.codes]
