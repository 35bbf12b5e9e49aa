"""Data in pieces, and the one way to pass over it: map over the pieces, then add in a fixed order."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from cornerfit.engine.passes import workers

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")
_ITEMS_SAMPLED = 3


def add(a: Any, b: Any) -> Any:
    """The sum of two results: None is nothing, tuples and dicts add by member, and lists join."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is tuple:
        return tuple(add(x, y) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict):
        return {**a, **{key: add(a.get(key), value) for key, value in b.items()}}
    return a + b


def each(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        workers.check_stop()
        yield item


class Parts(ABC, Generic[T]):
    """Items grouped in partitions. A partition is one task, for a thread or for a worker elsewhere."""

    resident: bool  # whether all items fit in this process's memory

    @abstractmethod
    def run(self, task: Callable[[Iterable[T]], R]) -> Iterator[R]:
        """`task` of each partition's items, in the partitions' order."""

    @abstractmethod
    def expand(self, function: Callable[[T], Iterable[U]]) -> Parts[U]:
        """Each item replaced by any number of others, made anew on every pass."""

    @abstractmethod
    def kept(self, consume: bool = False) -> Parts[T]:
        """The same items, made once and held if there is room. `consume` frees what they were made from."""

    @abstractmethod
    def spread(self, count: int) -> Parts[T]:
        """The first few items of at most `count` evenly spaced partitions."""

    def map(self, function: Callable[[T], U]) -> Parts[U]:
        return self.expand(lambda item: [function(item)])

    def sum(self, function: Callable[[T], Any]) -> Any:
        """The `add` of `function` over all items; None if there are none."""
        totals = self.run(lambda items: functools.reduce(add, map(function, items), None))
        return functools.reduce(add, totals, None)

    def stream(self, function: Callable[[T], R]) -> Iterator[R]:
        for results in self.run(lambda items: list(map(function, items))):
            yield from results

    def gather(self, function: Callable[[T], R]) -> list[R]:
        return list(self.stream(function))


def evenly(items: Iterable[T], count: int) -> Iterable[T]:
    """Evenly spaced items, or the first ones if their number is not known."""
    if not isinstance(items, Sequence):
        return list(itertools.islice(items, count))
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int))]


def few(read: Callable[[Any], Iterable[T]]) -> Callable[[Any], Iterable[T]]:
    return lambda source: itertools.islice(read(source), _ITEMS_SAMPLED)


class LocalParts(Parts[T]):
    """Partitions that this process reads or holds. Each is a source and the steps that turn it into items."""

    def __init__(
        self, sources: Iterable[Any], read: Callable[[Any], Iterable[T]] = iter, resident: bool = True
    ) -> None:
        self._sources, self._read, self.resident = sources, read, resident

    @staticmethod
    def of(items: Iterable[T]) -> LocalParts[T]:
        return LocalParts([[item] for item in items])

    def run(self, task: Callable[[Iterable[T]], R]) -> Iterator[R]:
        return workers.in_order(lambda source: task(each(self._read(source))), self._sources)

    def expand(self, function: Callable[[T], Iterable[U]]) -> Parts[U]:
        read = self._read
        return LocalParts(
            self._sources, lambda source: (new for old in read(source) for new in function(old)), self.resident
        )

    def kept(self, consume: bool = False) -> Parts[T]:
        if not self.resident:
            return self

        def make(source: Any) -> list[T]:
            items = list(each(self._read(source)))
            if consume:
                source.clear()
            return items

        return LocalParts(list(workers.in_order(make, self._sources)))

    def spread(self, count: int) -> Parts[T]:
        return LocalParts(evenly(self._sources, count), few(self._read), self.resident)
