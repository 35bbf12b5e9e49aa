"""Where an outcome's rows lie beside a limit or an extreme, in summaries that add up over frames."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cornerfit.numerics import Array

_OCTAVES = 2048  # the exponents of a float64
_MILLIONTH = 1e-6
TAIL_ROWS = 1000


def tally(rows: Any, copies: Array | None) -> float:
    """How many observations some rows stand for."""
    return float(np.count_nonzero(rows) if copies is None else np.dot(copies, rows))


class Tail(NamedTuple):
    """The low end of one frame's values. The high end is that of their negatives."""

    end: float
    crowd: float  # the rows at the end or near it
    following: float  # the next distinct value
    outermost: Array  # the first `TAIL_ROWS` observations, in order

    @staticmethod
    def of(ordered: Array, copies: Array | None, near: float) -> Tail:
        if not len(ordered):
            return Tail(np.inf, 0, np.inf, ordered)
        end, outermost = float(ordered[0]), ordered[:TAIL_ROWS]
        ties, crowd = ordered.searchsorted((end, end + near), "right").tolist()
        if copies is not None:
            crowd = copies[:crowd].sum()
            outermost = np.repeat(outermost, np.minimum(copies[:TAIL_ROWS], TAIL_ROWS).astype(int))[:TAIL_ROWS]
        return Tail(end, crowd, float(ordered[ties]) if ties < len(ordered) else np.inf, outermost.copy())

    def behind_strays(self, total: float) -> float | None:
        """A value other than the end at which rows could pile up, with at most 2% of the rows beyond it."""
        rank = min(max(1, int(total / 50)), TAIL_ROWS - 5)
        ties = self.outermost[rank : rank + 4].tolist()
        return ties[0] if len(ties) == 4 and self.end < ties[0] == ties[-1] else None


@dataclass(frozen=True)
class Tails:
    """Those of several frames. Their outermost rows are merged as they add up, so that few leave a worker."""

    frames: list[tuple[float, float, float]]
    outermost: Array

    @staticmethod
    def of(tail: Tail) -> Tails:
        return Tails([tail[:3]], tail.outermost)

    def __add__(self, other: Tails) -> Tails:
        return Tails(self.frames + other.frames, np.sort(np.append(self.outermost, other.outermost))[:TAIL_ROWS])

    @property
    def end(self) -> float:
        return min(end for end, _, _ in self.frames)

    def joined(self, near: float) -> Tail:
        if len(self.frames) == 1:
            return Tail(*self.frames[0], self.outermost)
        lowest = self.end
        return Tail(
            lowest,
            sum(crowd for end, crowd, _ in self.frames if end <= lowest + near),
            min(following if end == lowest else end for end, _, following in self.frames),
            self.outermost,
        )


@dataclass(frozen=True)
class Extreme:
    """The two smallest distinct values, and how many rows have each. Adding two keeps the smallest of both."""

    counts: dict[float, float]

    @staticmethod
    def of(values: Array, copies: Array | None) -> Extreme:
        counts: dict[float, Any] = {}
        for _ in range(2):
            lowest = values.min(initial=np.inf)
            if lowest < np.inf:
                counts[float(lowest)] = tally(there := values == lowest, copies)
                values = np.where(there, np.inf, values)
        return Extreme(counts)

    def __add__(self, other: Extreme) -> Extreme:
        smallest = sorted({*self.counts, *other.counts})[:2]
        return Extreme({value: self.counts.get(value, 0) + other.counts.get(value, 0) for value in smallest})

    @property
    def value(self) -> float:
        return min(self.counts, default=np.inf)

    @property
    def rows(self) -> float:
        return self.counts.get(self.value, 0)

    @property
    def neighbours(self) -> float:
        """The rows at the next value."""
        return sum(self.counts.values()) - self.rows


@dataclass(frozen=True)
class Distances:
    """How many rows lie at each distance inside a limit and beyond it, to within a factor of 2."""

    octaves: Array  # (inside, beyond) × the distance's exponent; the first holds the rows exactly at the limit

    @staticmethod
    def of(inside: Array, copies: Array | None) -> Distances:
        # The top 12 bits of a float64 are its sign and exponent.
        bins = (np.ascontiguousarray(inside).view(np.uint64) >> np.uint64(52)).view(np.int64)
        return Distances(np.bincount(bins, copies, 2 * _OCTAVES).astype(float).reshape(2, _OCTAVES))

    def __add__(self, other: Distances) -> Distances:
        return Distances(self.octaves + other.octaves)

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumsum(self.octaves, axis=1)

    @staticmethod
    def _octave(distance: float) -> int:
        return min(int(np.float64(distance).view(np.int64)) >> 52, _OCTAVES - 2)

    def within(self, distance: float) -> float:
        """The rows at the limit, or about this near to it on either side."""
        return float(self._cumulative[:, self._octave(distance)].sum())

    def beyond(self, distance: float) -> float:
        """The rows further than this beyond the limit."""
        return float(self._cumulative[1, -1] - self._cumulative[1, self._octave(distance)])

    def inside(self, distance: float) -> float:
        """The rows further than this inside the limit. Those without a limit do not count."""
        return float(self._cumulative[0, -2] - self._cumulative[0, self._octave(distance)])

    @cached_property
    def spread(self) -> float:
        """The distance within which 95% of the rows inside lie, which a few outliers cannot inflate."""
        inside = self._cumulative[0, :-1] - self.octaves[0, 0]
        return float(np.ldexp(1.0, int(np.searchsorted(inside, 0.95 * inside[-1])) - 1023)) if inside[-1] else 0.0

    def cluster(self, near: float, far: float, least: int, gap: float) -> bool:
        """Whether at least `least` rows lie between two distances, with hardly any up to `gap` times further."""
        rows = self.within(far) - self.within(near)
        return rows >= least and self.within(gap * far) - self.within(far) <= rows / 10

    def rounding(self, single_precision: float) -> float:
        """How near to the limit a row must be to have missed it by a rounding.

        That is under a millionth of the spread, and either within `single_precision` or one of a cluster that a gap
        sets apart, as a solver's last digits are. Small values that shade into larger ones are real.
        """
        most = _MILLIONTH * self.spread
        clusters = ((most / 2, 3), (most * 1e-3, 1), (most * 1e-6, 1))
        solver = next((far for far, least in clusters if self.cluster(0.0, far, least, 100.0)), 0.0)
        return max(2 * solver, min(single_precision, most))  # the count went to the end of an octave


def roundest(value: float, rounding: float) -> float:
    """The number with the fewest digits that a pile-up at `value` could have missed by a rounding."""
    candidates = (0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 17)))
    return next((number for number in candidates if abs(number - value) <= rounding), value)
