"""What the reader of a format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from cornerfit.data.tables.stamps import Stamp, stamp_of
from cornerfit.errors import CornerfitError, CornerfitWarning
from cornerfit.numerics import Mask


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Whatever a library raises for a damaged file becomes one error that names the file."""
    try:
        yield
    except (CornerfitError, CornerfitWarning, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:300] or type(error).__name__
        raise CornerfitError(
            f"Cannot read {path}: {reason.rstrip('.')}. Is it damaged, or of another format than its name says?"
        ) from error


class Reader(ABC):
    path: Path
    names: list[str]
    labels: Mapping[str, str] = MappingProxyType({})
    value_labels: Mapping[str, Mapping[Any, str]] = MappingProxyType({})
    declared: Collection[str] = ()  # categories whose order the file records
    index_names: Collection[str] = ()  # columns that were the index of the frame that the file was written from
    keep_totals = False
    keep: Mask | None = None  # which rows are observations, once a column has been read

    @cached_property
    def left_out(self) -> dict[str, int]:
        """The number of rows that are not observations, by the reason."""
        return {}

    def stamp(self) -> Stamp:
        """A value that changes when the file, or any part of the folder, is rewritten, added or removed."""
        return stamp_of([self.path])

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Any:
        """These columns as a PyArrow table, with the same rows on every call."""
