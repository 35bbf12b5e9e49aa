"""A category with many levels, as a design that is never made dense."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.formula.design import Design
from cornerfit.data.tables.frame import Frame, Labels, Text
from cornerfit.engine.absorb.dummies import Dummies
from cornerfit.engine.passes.groups import GroupSums
from cornerfit.engine.passes.parts import Parts
from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Integers


@dataclass(frozen=True, eq=False)
class Absorbed(Design):
    """Levels are known by their sorted `keys` (see `Frame.keys`)."""

    column: str = ""
    keys: Integers = field(default_factory=lambda: np.empty(0, np.int64))

    @staticmethod
    def settle(frames: Parts[Frame], column: str) -> Absorbed:
        found = frames.sum(lambda frame: GroupSums.of(frame.keys(column), np.empty((0, frame.size))))
        return Absorbed((), (), column=column, keys=found.totals()[0])

    @cached_property
    def width(self) -> int:
        return len(self.keys)

    @property
    def dense_width(self) -> int:
        return 0

    @cached_property
    def variables(self) -> list[str]:
        return [self.column]

    def _positions(self, keys: Integers) -> Integers:
        low, span = int(self.keys[0]), int(self.keys[-1]) - int(self.keys[0]) + 1
        if span == len(self.keys):  # consecutive numbers need no search
            return np.where((keys >= low) & (keys < low + span), keys - low, -1)
        codes, distinct = pd.factorize(keys)
        nearest = np.minimum(np.searchsorted(self.keys, distinct), len(self.keys) - 1)
        return np.where(self.keys[nearest] == distinct, nearest, -1)[codes]

    def _respelt(self, ids: Text) -> Integers:
        """The positions of whole numbers that the fit had as text, or the reverse: 100 and "100" are one id."""
        spelt = [str(label) for label in ids.labels.values]
        whole = np.array([bool(re.fullmatch(r"0|-?[1-9]\d{0,99}", text)) for text in spelt])
        numbers = [int(text) if is_whole else 0 for text, is_whole in zip(spelt, whole, strict=True)]
        found = [self._positions(Labels(pd.Index(labels, dtype=object)).keys) for labels in (spelt, numbers)]
        return np.where(whole, np.maximum(*found), -1)[ids.codes]

    def matrix(self, frame: Frame) -> Any:
        if (shares := frame.averaged.get(f"absorb={self.column}")) is not None:
            return shares[:, None]
        codes = self._positions(frame.keys(self.column))
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, self._respelt(Text.of(frame.columns[self.column])), codes)
        if codes.min(initial=0) < 0:
            unseen = Text.of(frame.columns[self.column])[codes < 0].present()
            raise CornerfitError(
                f"{self.column} has {listing(map(repr, unseen), most=4)}, which the fit did not absorb. Leave those "
                "rows out."
            )
        return Dummies(np.broadcast_to(codes, frame.size), self.width)
