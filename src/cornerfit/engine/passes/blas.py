"""Holds BLAS to one thread while a call runs: our own pool over threaded BLAS is many times slower.

Some builds have one limit for the process, which the last of overlapping calls gives back. Others (MKL, and OpenBLAS
on OpenMP) have one for each thread, which each call gives back itself.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded before the controller looks
from threadpoolctl import ThreadpoolController


class SerialBlas:
    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0
        self._shared_limits: dict[Any, int] = {}

    @functools.cached_property
    def _controller(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    @functools.cached_property
    def _by_thread(self) -> list[Any]:
        """The libraries on which a limit set here is not seen from another thread."""
        libraries = self._controller.lib_controllers
        before = self._set(dict.fromkeys(libraries, 1))
        try:
            with ThreadPoolExecutor(1) as pool:
                elsewhere = list(pool.map(lambda library: library.num_threads, libraries))
            return [one for one, seen in zip(libraries, elsewhere, strict=True) if one.num_threads == 1 != seen]
        finally:
            self._set(before)

    def _set(self, limits: Mapping[Any, int]) -> dict[Any, int]:
        """Set these limits, and return those that held before."""
        before = {library: library.num_threads for library in limits}
        # threadpoolctl lets no other thread change a shared limit until the thread that set it has left a `with`.
        with self._controller.select(user_api=[]).limit():
            for library, threads in limits.items():
                library.set_num_threads(threads)
        return before

    def hold_this_thread(self) -> dict[Any, int]:
        return self._set(dict.fromkeys(self._by_thread, 1)) if self._by_thread else {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            own_limits = self.hold_this_thread()
            if self._calls == 0:
                shared = [library for library in self._controller.lib_controllers if library not in own_limits]
                self._shared_limits = self._set(dict.fromkeys(shared, 1))
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._set(own_limits if self._calls else own_limits | self._shared_limits)
