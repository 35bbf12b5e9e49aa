"""Partitions that Dask holds. The same tasks run where the data are, and only their small results travel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import dask

from cornerfit.engine.passes import workers
from cornerfit.engine.passes.parts import Parts, add, evenly, few
from cornerfit.errors import CornerfitError

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")
_FAN_IN = 8


class _Task:
    """Opaque to Dask, so that it neither looks inside nor hashes what the function has captured."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _apply(task: _Task, partition: Any) -> Any:
    with workers.working(threads=1, progress=False):
        return task.function(partition)


def _added(*totals: Any) -> Any:
    return functools.reduce(add, totals, None)


def on_a_cluster() -> bool:
    return hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")


class LeftBehind:
    """Stands in a pickle for data that live with Dask."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise CornerfitError("A pickled fit does not keep its Dask data. Pass data=, or use fit.with_data(data).")


class DaskParts(Parts[T]):
    resident = False

    def __init__(
        self, partitions: Iterable[Any], read: Callable[[Any], Iterable[T]] = iter, streamed: Any = None
    ) -> None:
        """`stream` leaves the index of each partition that it read in `streamed.indexes`."""
        self._partitions, self._read, self._streamed = list(partitions), read, streamed

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftBehind, ()  # a task that captured its dataset must not carry the whole graph to every worker

    def _delayed(self, task: Callable[[Iterable[T]], Any]) -> list[Any]:
        read = self._read
        return self._on_each(lambda partition: task(read(partition)))

    def _on_each(self, function: Callable[[Any], Any]) -> list[Any]:
        shared = dask.delayed(_Task(function), pure=False, traverse=False)
        return [dask.delayed(_apply, pure=False)(shared, partition) for partition in self._partitions]

    def _computed(self, tasks: Sequence[Any]) -> Any:
        try:
            return dask.compute(*tasks)
        except (CornerfitError, MemoryError):
            raise
        except Exception as error:
            for number, partition in enumerate(self._partitions):
                try:
                    dask.delayed(len)(partition).compute()
                except Exception as cause:
                    reason = " ".join(str(cause).split())[:400]
                    raise CornerfitError(
                        f"Partition {number} of the Dask DataFrame cannot be read: {reason}"
                    ) from cause
            raise error

    def run(self, task: Callable[[Iterable[T]], R]) -> Iterator[R]:
        return iter(self._computed(self._delayed(task)))

    def gather(self, function: Callable[[T], R]) -> list[R]:
        return list(super().stream(function))

    def stream(self, function: Callable[[T], R]) -> Iterator[R]:
        if self._streamed is None:
            return super().stream(function)
        read = self._read
        found = self._computed(self._on_each(lambda partition: (partition.index, [*map(function, read(partition))])))
        self._streamed.indexes = [index for index, _ in found]
        return (result for _, results in found for result in results)

    def sum(self, function: Callable[[T], Any]) -> Any:
        """Added in a fixed tree, so that the client receives one result however many partitions there are."""
        totals = self._delayed(lambda items: functools.reduce(add, map(function, items), None))
        while len(totals) > 1:
            totals = [
                dask.delayed(_added, pure=False)(*totals[i : i + _FAN_IN]) for i in range(0, len(totals), _FAN_IN)
            ]
        total = self._computed(totals)[0]
        workers.report(1, 1)
        return total

    def expand(self, function: Callable[[T], Iterable[U]]) -> Parts[U]:
        read = self._read
        return DaskParts(
            self._partitions,
            lambda partition: (new for old in read(partition) for new in function(old)),
            self._streamed,
        )

    def kept(self, consume: bool = False) -> Parts[T]:
        """A cluster holds the items, and makes them again if a worker dies. A local scheduler has nowhere to spill."""
        return DaskParts(dask.persist(*self._delayed(list))) if on_a_cluster() else self

    def spread(self, count: int) -> Parts[T]:
        return DaskParts(evenly(self._partitions, count), few(self._read))
