"""The threads that a call may use, and its progress bar."""

from __future__ import annotations

import contextvars
import functools
import itertools
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cornerfit.engine.passes.blas import SerialBlas
from cornerfit.machine import cores

T = TypeVar("T")
R = TypeVar("R")
_QUIET_SECONDS = 2.0
_LARGEST_REUSED = 31 * 2**20  # bytes
_SECONDS_BETWEEN_DRAWINGS = 0.1


class _Progress:
    """One bar for the whole call, drawn once the call has lasted a while."""

    def __init__(self, wanted: bool | None) -> None:
        self.wanted, self.due = wanted, time.monotonic() + _QUIET_SECONDS
        self.passes, self.drawn, self.step = 0, 0, ""
        self.bar: Any = None
        self.latest: tuple[str | None, int, int | None] = "Searching", 0, None

    def show(self, label: str | None, done: int, total: int | None) -> None:
        self.passes += done == 1
        self.latest = label, done, total
        self.draw()

    def draw(self) -> None:
        label, done, total = self.latest
        if self.wanted is False or (now := time.monotonic()) < self.due:
            return
        if sys.stderr is None or getattr(sys.stderr, "closed", False):  # a windowed program or a service has none
            return
        if self.bar is None:
            from tqdm.auto import tqdm

            hidden = False if self.wanted else None
            self.bar = tqdm(total=total, leave=False, unit="part", miniters=0, mininterval=0, disable=hidden)
        self.bar.set_description_str(self.step + (label or f"Pass {self.passes} over the data"), refresh=False)
        if self.drawn != self.passes:
            self.bar.total, self.drawn = total, self.passes
            self.bar.reset()
        self.bar.update(done - self.bar.n)
        self.due = now + _SECONDS_BETWEEN_DRAWINGS

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@dataclass(frozen=True)
class _CallThreads:
    threads: int
    progress: _Progress
    abandoned: Callable[[], bool] = lambda: False

    @functools.cached_property
    def helpers(self) -> ThreadPoolExecutor:
        """The threads beside the caller's own. They last for the call, since starting them costs as much as a pass."""
        return ThreadPoolExecutor(self.threads - 1, "cornerfit", _serial_blas.hold_this_thread)

    def close(self) -> None:
        self.progress.close()
        if "helpers" in vars(self):
            self.helpers.shutdown(cancel_futures=True)


_current: contextvars.ContextVar[_CallThreads | None] = contextvars.ContextVar("call", default=None)
_serial_blas = SerialBlas()


@contextmanager
def working(threads: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """The setting of one public call. A call made inside another keeps the outer one's.

    NumPy's floating-point warnings are off inside: trial steps overflow by design, and results are checked.
    """
    if _current.get() is not None:
        yield
        return
    _keep_freed_memory()
    call = _CallThreads(threads or cores(), _Progress(progress))
    token = _current.set(call)
    try:
        with _serial_blas.held(), np.errstate(all="ignore"):
            yield
    finally:
        _current.reset(token)
        call.close()


def check_stop() -> None:
    """End a worker's long task early once its pass was interrupted or has failed elsewhere."""
    call = _current.get()
    if call is not None and call.abandoned():
        raise CancelledError


def pulse() -> None:
    """For each round of a long search that makes no pass: heed a stop, and keep the bar's clock running."""
    check_stop()
    if (call := _current.get()) is not None:
        call.progress.draw()


def report(done: int, total: int | None, label: str | None = None) -> None:
    if (call := _current.get()) is not None:
        call.progress.show(label, done, total)


@contextmanager
def step(name: str) -> Iterator[None]:
    """A part of a long call, which the bar names."""
    progress = call.progress if (call := _current.get()) else _Progress(False)
    outer, progress.step = progress.step, f"{name}. "
    try:
        yield
    finally:
        progress.step = outer


@functools.cache
def _keep_freed_memory() -> None:
    """glibc returns a thread's freed memory to the system once it passes twice the largest array freed so far (see
    M_MMAP_THRESHOLD in mallopt(3)), and each block then faults its temporaries in anew. This one takes no pages."""
    np.empty(_LARGEST_REUSED, np.uint8)


def in_order(
    function: Callable[[T], R], items: Iterable[T], label: str | None = None, parallel: bool = True
) -> Iterator[R]:
    """`function` of each item, computed in threads and given in the items' order, with few results waiting."""
    call, total = _current.get(), len(items) if isinstance(items, Sized) else None
    if call is None or total in (0, 1):
        for item in items:
            yield function(item)
            report(1, 1, label)
        return
    silent, last_wanted = _Progress(False), math.inf

    def run(position: int, item: T) -> R:
        """A failure ends only the later items, since an earlier one may yet fail, and its error comes first."""
        nonlocal last_wanted
        _current.set(_CallThreads(1, silent, lambda: position > last_wanted or call.abandoned()))
        try:
            return function(item)
        except BaseException:
            last_wanted = min(last_wanted, position)
            raise

    works = (functools.partial(contextvars.copy_context().run, run, *numbered) for numbered in enumerate(items))
    if call.threads == 1 or not parallel:
        for done, work in enumerate(works, 1):
            yield work()
            report(done, total, label)
        return
    submitted = (_Task(call.helpers, work) for work in works)
    waiting, done = deque[_Task](), 0
    try:
        waiting.extend(itertools.islice(submitted, 3 * call.threads))
        while waiting:
            # A caller that only waited would wake after each task, and take the GIL from those that work.
            for task in waiting:
                if waiting[0].future.done():
                    break
                task.run_if_unclaimed()
            result, done = waiting[0].future.result(), done + 1
            waiting.popleft()
            waiting.extend(itertools.islice(submitted, 1))
            yield result
            report(done, total, label)
    finally:
        last_wanted = -1
        wait([task.future for task in waiting if not task.future.cancel()])


class _Task:
    def __init__(self, helpers: ThreadPoolExecutor, work: Callable[[], Any]) -> None:
        self.work, self.future = work, helpers.submit(work)

    def run_if_unclaimed(self) -> None:
        """An error is kept for its turn, so that the first item's is raised whichever thread met it."""
        if self.future.cancel():
            own: Future[Any] = Future()
            try:
                own.set_result(self.work())
            except Exception as error:
                own.set_exception(error)
            self.future = own
