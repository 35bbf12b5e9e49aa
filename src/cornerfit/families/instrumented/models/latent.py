"""Endogenous regressors with two values or a corner, whose first stages are probits or Tobits, by joint ML.

The residual of a linear first stage cannot be independent of z for such a regressor, so a control function would be
inconsistent. Other regressors beside them keep a linear first stage.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from cornerfit.data.formula.design import Design
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Group, Layout
from cornerfit.errors import listing, within
from cornerfit.estimation.models.capabilities import distributed
from cornerfit.estimation.models.model import Index, Start, Target
from cornerfit.families.instrumented.models.joint import Joint
from cornerfit.families.instrumented.models.stages import FirstStages
from cornerfit.families.system.models.alone import ALONE, drop_and_whiten_alone, fit_alone
from cornerfit.families.system.models.correlated import Correlated, Named, correlation_matrix
from cornerfit.families.system.models.likelihood import Seen
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.jet import Jet

_START_CORRELATIONS = (-0.7, 0.7)  # beside 0, since the likelihood can have a mode on each side
_FAR_CORRELATIONS = (-0.95, 0.95)
_SWEEPS = 40  # of the Gibbs sampler, where several first stages' errors are known only by their sides


class Stage(NamedTuple):
    """A first stage, "linear", "probit" or "tobit". A probit's `left` lies between the regressor's two values."""

    kind: str = "linear"
    left: float = -np.inf
    right: float = np.inf

    def kinds(self, values: Array) -> int | Integers:
        if self.kind == "linear":
            return INSIDE
        return np.where(
            values <= self.left, LEFT, np.where((values >= self.right) | (self.kind == "probit"), RIGHT, INSIDE)
        )


def _first(k: int) -> str:
    """Each first stage has a design of its own, since it may lose its own columns of z to separation."""
    return f"first.{k}" if k else "first"


@dataclass(frozen=True)
class LatentFirstStage(Joint, Correlated):
    """A first stage may lose a column of z, as under one-sided compliance, so the design `instruments` keeps it."""

    stages: tuple[Stage, ...] = ()

    linear_design: ClassVar[str] = "instruments"

    @property
    def shifts_with_y(self) -> bool:
        return self.has_scale

    @property
    def latent_stages(self) -> str:
        kinds = dict.fromkeys(stage.kind for stage in self.stages if stage.kind != "linear")
        return listing("Tobit" if kind == "tobit" else kind for kind in kinds)

    @property
    def title(self) -> str:
        several = sum(stage.kind != "linear" for stage in self.stages) > 1
        return f"{self.name} with {'' if several else 'a '}{self.latent_stages} first stage{'s' if several else ''}"

    def designs(self, settled: Mapping[str, Design]) -> dict[str, Design]:
        more = [self.linear_design, *map(_first, range(1, len(self.stages)))]
        return {**settled, **dict.fromkeys(more, settled["first"])}

    def needs(self, target: Target) -> tuple[str, ...]:
        own = super().needs(target)
        return (*own, *map(_first, range(1, len(self.stages)))) if "first" in own else own

    def rho(self, one: int, other: int) -> str:
        return "rho" if len(self.stages) == 1 else super().rho(one, other)

    def correlation_sets(self, layout: Layout) -> list[Named]:
        return [{pair: self.rho(*pair) for pair in itertools.combinations(range(len(self.stages) + 1), 2)}]

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        return [
            groups.equation("location", widths["location"]),
            *(
                groups.equation(_first(k), widths[_first(k)], f"first.{name}.")
                for k, name in enumerate(self.endogenous)
            ),
            *self.error_groups(widths, (k for k, stage in enumerate(self.stages) if stage.kind != "probit")),
        ]

    def first_stages(self, regressors: Value, index: Index) -> list[Seen]:
        return [
            Seen(stage.kinds(y), 0.0, index[_first(k)])
            if stage.kind == "probit"
            else Seen(stage.kinds(y), np.clip(y, stage.left, stage.right), index[_first(k)], index[f"spread.{k}"])
            for k, (stage, y) in enumerate(zip(self.stages, regressors, strict=True))
        ]

    def _by_itself(self, data: Dataset, k: int) -> Dataset:
        """One first stage's rows, as the data of its own model."""
        stage, role = self.stages[k], _first(k)

        def own(block: Block) -> list[Block]:
            y = block.designs["endogenous"][k]
            columns = {"y": y} | {name: block.columns[name] for name in ("weight",) if name in block.columns}
            if f"{role}.offset" in block.columns:
                columns["location.offset"] = block.columns[f"{role}.offset"]
            alone = Block(block.size, INSIDE, {"location": block.designs[role]}, columns)
            return [alone] if stage.kind == "linear" else alone.split(np.asarray(stage.kinds(y)))

        return replace(data.expand(own), widths={"location": data.widths[role]})

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        data = super().drop_and_whiten(data)
        FirstStages.of(self, data)  # refuses a regressor that z determines
        for k, stage in enumerate(self.stages):
            with within(f"In the first stage of {self.endogenous[k]}"):
                data = data.rebased(_first(k), drop_and_whiten_alone(ALONE[stage.kind], self._by_itself(data, k)))
        return data

    def _starts_at(self, data: Dataset, rhos: Sequence[float]) -> list[Start]:
        """The separate fits, and then those with each of the outcome's correlations at each of `rhos`."""
        alone, size = self.second.fit(data), len(self.stages)
        apart: dict[str, Value] = {**alone.layout.unpack(alone.params)}
        for k, stage in enumerate(self.stages):
            _, found = fit_alone(ALONE[stage.kind], self._by_itself(data, k), data.bases.get(_first(k)))
            values = found.layout.unpack(found.params)
            apart |= {_first(k): values["location"], f"spread.{k}": values.get("scale", 0.0)}
        return [apart, *(apart | {self.rho(k, size): np.arctanh(rho)} for k in range(size) for rho in rhos)]

    def starts(self, data: Dataset) -> list[Start]:
        return self._starts_at(data, _START_CORRELATIONS)

    def further_starts(self, data: Dataset, layout: Layout, agreed: bool) -> list[Array]:
        return [layout.pack(start) for start in self._starts_at(data.constrained(None), _FAR_CORRELATIONS)[1:]]

    def without_rho(self, names: Sequence[str]) -> str:
        return (
            f"That happens with weak instruments or few rows at one value of {listing(self.endogenous, last='or')}. "
            "Use stronger instruments."
        )

    def _observed(self, index: Index) -> list[Seen]:
        return self.first_stages(self.observed_regressors(index), index)

    def _correlations(self, index: Index) -> Array:
        size = len(self.stages) + 1
        pairs = itertools.combinations(range(size), 2)
        return correlation_matrix(size, {pair: index[self.rho(*pair)].value for pair in pairs})

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        """The first stages' errors are drawn given what was seen of them, and then the outcome's given those."""
        known, matrix = [seen.known for seen in self._observed(index)], self._correlations(index)
        precision, points = np.linalg.inv(matrix[:-1, :-1]), np.array([one.point.value for one in known])
        latent, errors = [k for k, stage in enumerate(self.stages) if stage.kind != "linear"], points.copy()
        for k in latent * (1 if len(latent) == 1 else _SWEEPS):
            side, spread = known[k].side, precision[k, k] ** -0.5
            mean = errors[k] - precision[k] @ errors / precision[k, k]
            beyond = special.log_ndtr(side * (mean - points[k]) / spread) - rng.exponential(size=size)
            errors[k] = np.where(side == INSIDE, points[k], mean - side * spread * special.ndtri_exp(beyond))
        slopes = precision @ matrix[:-1, -1]
        scale = self.log_scale(index)
        given = {
            "location": Jet.of(index["location"].value + np.exp(scale.value) * (slopes @ errors)),
            "scale": scale + 0.5 * np.log(1 - slopes @ matrix[:-1, -1]),
        }
        return distributed(self.second).simulate(given, columns, rng, size)

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        """The second stage's own, at the location that gives y the probability that it has given the first stages."""
        firsts, scale = self._observed(index), self.log_scale(index)
        at = np.clip(y, columns.get("left", -np.inf), columns.get("right", np.inf)) if self.has_scale else 0.0
        below = np.minimum(self.joint(firsts, index, LEFT, at).value - self.joint(firsts, index).value, -1e-300)
        location = Jet.of(at - np.exp(scale.value) * special.ndtri_exp(below))
        return distributed(self.second).distribution(y, {"location": location, "scale": scale}, columns)

    def generalized_residual(self, block: Block, index: Index) -> Array:
        """For normal errors, their mean given what was seen is their covariance times the scores by index."""
        firsts, sigma = self._observed(index), np.exp(self.log_scale(index).value)
        slopes = self.joint(firsts, index, block.kind, block.columns["y"]).first
        residual: Array = sigma * slopes["location"]
        for k, (seen, rho) in enumerate(zip(firsts, self._correlations(index)[-1], strict=False)):
            residual += rho * slopes[_first(k)] * (1.0 if seen.log_scale is None else np.exp(seen.log_scale.value))
        residual *= sigma
        return residual

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        notes = []
        for name, stage in zip(self.endogenous, self.stages, strict=True):
            corners = listing(f"{at:g}" for at in (stage.left, stage.right) if np.isfinite(at))
            if stage.kind == "probit":
                notes.append(f"{name} takes two values, so its first stage is a probit.")
            elif stage.kind == "tobit":
                notes.append(
                    f"{name} piles up at {corners}, so its first stage is a Tobit; first='linear' is the usual one."
                )
        notes.append(f"All equations are fitted by joint maximum likelihood. {self.error_note}")
        return [" ".join(notes)]
