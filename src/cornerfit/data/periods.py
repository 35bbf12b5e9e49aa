"""What one period is, and which row lies so many periods before another."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cornerfit.data.frame import Frame, Text, plain
from cornerfit.data.table import Table
from cornerfit.errors import CornerfitError
from cornerfit.models.panel.entities import Runs
from cornerfit.numerics import Array, Integers

_SLACK = 0.02  # of a period, for months typed as 2001.083
_DAY = 86_400e6


def _date(text: str) -> Any:
    """The start of an ISO date or month, or of a year, quarter or week as pandas writes them; otherwise NaT."""
    if quarter := re.fullmatch(r"(\d{4})(?:-?[Qq]([1-4]))?", text):
        text = f"{quarter[1]}-{3 * int(quarter[2] or 1) - 2:02}"
    start = re.match(r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d)?)?)?(?=$|[/+.Z])", text)
    try:
        return np.datetime64(start[0] if start else "NaT", "us")
    except ValueError:
        return np.datetime64("NaT", "us")


def _times(frame: Frame, time: str) -> Any:
    """Numbers, or dates in microseconds."""
    column = frame.columns[time]
    if isinstance(column, Text) and (word := column.stray_word()) is not None:
        dates = np.array([_date(str(label)) for label in column.labels.values], "datetime64[us]")
        if np.isnat(dates[column.counts() > 0]).any():
            raise CornerfitError(
                f"time={time!r} holds text such as {word!r}, which does not say how far apart periods are. Use a "
                "column of years, wave numbers or dates."
            )
        return dates[column.codes]
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return column.astype("datetime64[us]")
    return frame.numbers(time)


def _ticks(times: Any, unit: str) -> Array:
    return times.astype(f"datetime64[{unit}]").astype(np.int64).astype(float) if unit else times


def _whole(steps: Array, slack: float = _SLACK) -> bool:
    return bool(np.all(np.abs(steps - np.round(steps)) <= slack))


class Calendar(NamedTuple):
    """A period is `step` of NumPy's date `unit`, or of the column's own numbers if `unit` is empty."""

    time: str
    unit: str
    step: float

    @staticmethod
    def of(table: Table, time: str) -> Calendar:
        """The period is the shortest distance between two times in the data."""
        found = table.frames([time]).gather(lambda f: np.unique(_times(f.where(f.complete([time])), time)))
        times = np.unique(np.concatenate(found)) if found else np.empty(0)
        if len(times) < 2:
            raise CornerfitError(f"time={time!r} has fewer than two values, so no row has an earlier period.")
        units = [""]
        if times.dtype.kind == "M":
            dates = pd.DatetimeIndex(times)
            monthly = dates.day.nunique() == 1 or dates.is_month_end.all()
            units = ["M", "us"] if monthly else ["us", "Y", "M"]
        for unit in units:
            distances = np.diff(_ticks(times, unit))
            # Years of 365 and 366 days are nearly equal, but their differences would add up.
            if distances.min() > 0 and _whole(steps := distances / distances.min(), 1e-9 if unit else _SLACK):
                return Calendar(time, unit, float(distances.sum() / np.round(steps).sum()))
        raise _uneven(time)

    def periods(self, frame: Frame) -> Integers:
        """Each row's period, counted from the frame's first."""
        times = _times(frame, self.time)
        if (times.dtype.kind == "M") != bool(self.unit):
            raise CornerfitError(
                f"time={self.time!r} held {'dates' if self.unit else 'numbers'} in the fit. Pass such."
            )
        ticks = _ticks(times, self.unit)
        steps = (ticks - ticks.min(initial=np.inf)) / self.step
        if not (_whole(steps) and steps.max(initial=0) < 2**40):
            raise _uneven(self.time)
        return np.round(steps).astype(np.int64)

    def __str__(self) -> str:
        size, word = {"": (1, ""), "Y": (1, " year"), "M": (1, " month"), "us": (_DAY, " day")}[self.unit]
        return f"{self.step / size:g}{word}{'s' * (bool(word) and self.step != size)} in {self.time}"


def _uneven(time: str) -> CornerfitError:
    return CornerfitError(
        f"The values of time={time!r} are not whole periods apart, so gaps cannot be told from steps. Pass a column "
        f"that numbers the waves, such as data[{time!r}].rank(method='dense')."
    )


def label_at(frame: Frame, name: str, row: int) -> Any:
    column = frame.columns[name]
    assert isinstance(column, Text | np.ndarray)
    return column.labels.values[column.codes[row]] if isinstance(column, Text) else plain(column[row])


class Timeline:
    """The rows of a frame of whole entities in time order. A row without an entity or a time has no place in it."""

    def __init__(self, frame: Frame, entity: str, calendar: Calendar) -> None:
        known = frame.complete([entity, calendar.time])
        rows = np.arange(frame.size) if known is None else np.flatnonzero(known)
        placed = Frame(frame.size, {name: frame.columns[name] for name in (entity, calendar.time)}).where(known)
        periods, self.runs = calendar.periods(placed), Runs(placed.keys(entity))
        self.span = int(periods.max(initial=0)) + 1
        # Entities lie two spans apart, so that no lag reaches from one into another.
        places = self.runs.codes * 2 * self.span + periods
        order = np.argsort(places, kind="stable")
        self.size, self.rows, self.places = frame.size, rows[order], places[order]
        if len(twice := np.flatnonzero(np.diff(self.places) == 0)):
            pair = ", ".join(f"{n} = {label_at(frame, n, self.rows[twice[0]])!r}" for n in placed.columns)
            raise CornerfitError(
                f"Each ({entity}, {calendar.time}) pair must be unique, but ({pair}) is repeated. Mend those rows, or "
                f"keep one with data.drop_duplicates([{entity!r}, {calendar.time!r}])."
            )

    def earlier(self, periods: int = 1) -> Integers:
        """For each row, the position of its entity's row that many periods before; −1 if there is none."""
        wanted, positions = self.places - min(periods, self.span), np.full(self.size, -1)
        found = np.searchsorted(self.places, wanted)
        positions[self.rows] = np.where(self.places[found] == wanted, self.rows[found], -1)
        return positions


def shifted(column: Any, positions: Integers) -> Any:
    """A column's values at `positions`, and missing at −1."""
    lacking = positions < 0
    if isinstance(column, Text):
        return Text(np.where(lacking, -1, column.codes[positions]), column.labels)
    if column.dtype.kind == "M":
        return np.where(lacking, np.datetime64("NaT"), column[positions])
    return np.where(lacking, np.nan, column[positions])
