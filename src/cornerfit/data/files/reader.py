"""What the reader of a format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any


class Reader(ABC):
    names: list[str]
    labels: Mapping[str, str] = MappingProxyType({})
    value_labels: Mapping[str, Mapping[Any, str]] = MappingProxyType({})
    declared: Collection[str] = ()  # categories whose order the file records

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Any:
        """These columns as a PyArrow table, with the same rows on every call."""
