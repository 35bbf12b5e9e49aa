"""A survey's strata, counted over all the rows of the table: those that a fit leaves out were drawn too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cornerfit.data.sample.request import Request
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.data.tables.table import Table
from cornerfit.engine.passes.groups import GroupSums
from cornerfit.engine.passes.parts import Parts
from cornerfit.engine.sampling import Strata, Survey
from cornerfit.errors import CornerfitError, count
from cornerfit.numerics import Array, Integers, Mask

_SAME = 1e-6  # a correction may have been stored in single precision


class Census:
    """The rows that name their stratum and cluster. With frequencies, a row of none does not exist."""

    def __init__(self, table: Table, request: Request) -> None:
        self.survey = request.survey or Survey()
        self.stratum, self.cluster = request.keys.get("stratum"), request.keys.get("cluster")
        self.copies = request.copies
        self.unit = "cluster" if self.cluster else "row"
        ids = [name for name in (self.stratum, self.cluster) if name]
        names = list(dict.fromkeys([*ids, *filter(None, [self.copies]), *self.survey.variables]))
        # A refit is given a view of the first fit's rows, and keeps the design of the table behind it.
        whole = table.origin if all(map(table.origin.has, names)) else table
        self.frames: Parts[Frame] = whole.frames(names).expand(partial(_drawn, ids, self.copies))

    def strata(self) -> Strata:
        stratum, cluster, copies, fpc = self.stratum, self.cluster, self.copies, self.survey.fpc

        def by_stratum(frame: Frame) -> GroupSums:
            rows = frame.numbers(copies) if copies else np.ones(frame.size)
            stated = frame.numbers(fpc) if isinstance(fpc, str) else np.full(frame.size, fpc or 0.0)
            known = ~np.isnan(stated)
            return GroupSums.of(_keys(frame, stratum), np.array([rows, known, np.where(known, stated, 0.0)]))

        keys, (units, known, sums) = self.frames.sum(by_stratum).totals()

        strata = Strata(keys, units, np.zeros(len(keys)), None)
        if cluster:
            strata = replace(strata, clusters=self._distinct(lambda frame: frame.keys(cluster)))
            drawn = self._distinct(
                lambda frame: strata.unit_keys({"stratum": _keys(frame, stratum), "cluster": frame.keys(cluster)})
            )
            units = np.bincount(strata.codes_of(drawn)).astype(float)
        rates = strata.rates if fpc is None else self._rates(keys, units, known, sums)
        # A stratum that was taken whole has no variance to estimate.
        lonely = np.flatnonzero((units < 2) & (rates < 1) & (not self.survey.center))
        advice = " Merge it with a similar stratum, or pass single_cluster='center'." if stratum else ""
        refusals = {
            int(
                position
            ): f"{name[0].upper()}{name[1:]} has a single {self.unit}, so its variance cannot be estimated.{advice}"
            for position, name in zip(lonely, self._named(keys[lonely]), strict=True)
        }
        return replace(strata, units=units, rates=rates, lonely=refusals)

    def _distinct(self, keys_of: Callable[[Frame], Integers]) -> Integers:
        return self.frames.sum(lambda frame: GroupSums.of(keys_of(frame), np.empty((0, frame.size)))).totals()[0]

    def _named(self, keys: Integers) -> list[str]:
        if (name := self.stratum) is None or not len(keys):
            return ["the sample"] * len(keys)

        def labels(frame: Frame) -> dict[int, list[Any]]:
            text = Text.of(frame.columns[name])
            found, rows = np.unique(frame.keys(name), return_index=True)
            wanted = np.isin(found, keys)
            return {
                int(key): [text.labels.values[text.codes[row]]]
                for key, row in zip(found[wanted], rows[wanted], strict=True)
            }

        known = self.frames.sum(labels)
        return [f"stratum {known[int(key)][0]!r} of {name}" for key in keys]

    def _rates(self, keys: Integers, units: Array, known: Array, sums: Array) -> Array:
        """Values up to 1 are sampling rates, and larger ones count the population's units, as in Stata and R."""
        fpc, option = self.survey.fpc, f"fpc={self.survey.fpc!r}"

        def where(faulty: Any) -> tuple[int, str]:
            position = int(np.argmax(faulty))
            return position, self._named(keys[[position]])[0]

        if (known == 0).any():
            raise CornerfitError(f"{option} is missing in {where(known == 0)[1]}. Fill it in; 0 means no correction.")
        values = sums / known
        if isinstance(fpc, str) and (varies := self._varying(fpc, keys, values)).any():
            advice = "" if self.stratum else " If the sample is stratified, pass strata= too."
            raise CornerfitError(
                f"{option} varies within {where(varies)[1]}. It must be the one rate at which {self.unit}s were drawn "
                f"there, or their number in the population.{advice}"
            )
        if (values < 0).any():
            raise CornerfitError(f"{option} is negative in {where(values < 0)[1]}. It is a rate or a count.")
        if (values == 1).all():
            raise CornerfitError(
                f"{option} is 1 everywhere, which says that the whole population was taken and leaves no sampling "
                "error. Leave fpc= out for errors that concern the process behind the population."
            )
        if (values <= 1).all():
            return values
        if (values < 1).any():
            raise CornerfitError(
                f"{option} mixes sampling rates ({values.min():g} in {where(values == values.min())[1]}) with "
                f"population counts ({values.max():g}). Give every stratum a rate, or every stratum a count."
            )
        if (short := values < units * (1 - _SAME)).any():
            position, name = where(short)
            raise CornerfitError(
                f"{option} is {values[position]:g} in {name}, where {count(units[position], self.unit)} were drawn. "
                f"Give every stratum a rate between 0 and 1, or every stratum its population's number of {self.unit}s."
            )
        return np.minimum(units / values, 1.0)

    def _varying(self, fpc: str, keys: Integers, means: Array) -> Mask:
        stratum = self.stratum

        def unlike(frame: Frame) -> Integers:
            codes, stated = np.searchsorted(keys, _keys(frame, stratum)), frame.numbers(fpc)
            return np.bincount(codes, ~np.isnan(stated) & ~np.isclose(stated, means[codes], _SAME, 0.0), len(keys))

        rows: Integers = self.frames.sum(unlike)
        return rows > 0


def _drawn(ids: list[str], copies: str | None, frame: Frame) -> list[Frame]:
    frame = frame.where(frame.complete(ids))
    frame = frame.where(frame.numbers(copies) > 0) if copies else frame
    return [frame] if frame.size else []


def _keys(frame: Frame, name: str | None) -> Integers:
    return np.zeros(frame.size, np.int64) if name is None else frame.keys(name)
