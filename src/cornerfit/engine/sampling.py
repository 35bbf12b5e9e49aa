"""How a survey's rows were drawn: what the call says of it, and what all the rows of the table then show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cornerfit.engine.blocks import Columns
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.codes import positions_in

REPLICATES = "replicates"  # a block's (rows × replicates) matrix, by which each replicate multiplies a row's weight


@dataclass(frozen=True)
class Survey:
    """A call's options beyond weights, clusters and strata. `replicates` are columns or patterns."""

    fpc: str | float | None = None
    center: bool = False  # whether a stratum's only unit is measured from the mean of all units
    replicates: tuple[str, ...] = ()
    factor: float = 1.0

    @property
    def variables(self) -> list[str]:
        return [*self.replicates, *([self.fpc] if isinstance(self.fpc, str) else [])]


@dataclass(frozen=True, eq=False)
class Strata:
    """Each stratum's key, in order, its sampling units and its sampling rate. Units without a usable row count.

    `clusters` has the sorted keys of the clusters, or is None if rows were drawn one by one.
    `lonely` has, by position, the refusal for each stratum of one unit. It applies only if the fit has rows there.
    """

    keys: Integers
    units: Array
    rates: Array
    clusters: Integers | None
    lonely: Mapping[int, str] = field(default_factory=dict)

    def codes(self, columns: Columns, size: int) -> Integers:
        """The position of each row's stratum."""
        if "stratum" not in columns:
            return np.zeros(size, np.intp)
        return positions_in(self.keys, columns["stratum"])

    def unit_keys(self, columns: Columns) -> Integers:
        """A key for each row's cluster, whose name may recur in other strata, as survey files have it."""
        assert self.clusters is not None
        names = columns["cluster"]
        return self.codes(columns, len(names)) * len(self.clusters) + positions_in(self.clusters, names)

    def codes_of(self, unit_keys: Integers) -> Integers:
        assert self.clusters is not None
        return unit_keys // len(self.clusters)


@dataclass(frozen=True)
class Replicates:
    """V = factor · Σ (θ_r − θ)(θ_r − θ)'. `unit` is the size of the replicate weights beside the sampling weights."""

    names: tuple[str, ...]
    factor: float
    unit: float
    df: float
    has_certain_rows: bool  # whether some rows weigh the same in every replicate
    suited_factor: float  # the one under which a row's weight varies by its own square, as in a draw with replacement


Sampling = Strata | Replicates
