"""A system's answers about one outcome, or about several at once.

Every outcome that is a regressor is set from outside, so each latent outcome is normal about its own index. What is
known of other outcomes is a rectangle, and conditioning on it moves a mean by the faces of that rectangle.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine.blocks import LEFT, RIGHT, Block, Columns
from cornerfit.engine.outcomes import MAIN, Outcome
from cornerfit.errors import InapplicableError, listing
from cornerfit.estimation.models.capabilities import distributed, with_latent_error
from cornerfit.estimation.models.model import PROBABILITIES, Index, Model, Target
from cornerfit.families.system.models.likelihood import Seen, correlations, joint_loglik
from cornerfit.families.system.models.system import Part, System
from cornerfit.numerics import Array, Integers, Value, jet
from cornerfit.numerics.clipped import finite_limit
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.multinormal import multivariate

Bound = float | str | None  # a number, the outcome's own "left" or "right" limit, or open
_AS_SEEN = "mean where seen"


class Region(NamedTuple):
    """That a latent outcome lies between two bounds."""

    name: str
    low: Bound = None
    high: Bound = None


class Event(NamedTuple):
    """Regions of different outcomes, all at once."""

    regions: tuple[Region, ...] = ()
    text: str = ""

    def also(self, other: Event) -> Event:
        regions = tuple(dict.fromkeys((*self.regions, *other.regions)))
        if len({region.name for region in regions}) < len(regions):
            raise InapplicableError(f"{self.text} and {other.text} bound one outcome in two ways. Leave one out.")
        return Event(regions, ", ".join(dict.fromkeys(filter(None, [self.text, other.text]))))


CERTAIN = Event()


@dataclass(frozen=True)
class Latents:
    """The latent outcomes of some rows."""

    system: System
    index: Index
    columns: Columns

    def _angles(self, names: Sequence[str]) -> Callable[[int, int], Jet]:
        def angle(j: int, k: int) -> Jet:
            if (rho := self.system.rho(*map(self.system.names.index, (names[j], names[k])))) not in self.index:
                raise InapplicableError(
                    f"This answer needs the correlation of {names[j]} and {names[k]}, which no row shows together. "
                    "Ask about each by itself."
                )
            return self.index[rho]

        return angle

    def _seen(self, region: Region) -> Seen:
        part = self.system.equation(region.name)
        limits = part.outcome.own(self.columns)
        low, high = (finite_limit(limits[b]) if isinstance(b, str) else b for b in (region.low, region.high))
        law = self.index[part.outcome.location], part.log_scale(self.index)
        return Seen(RIGHT, low, *law) if high is None else Seen(LEFT, high, *law, low)

    def log_probability(self, regions: Sequence[Region]) -> Jet:
        regions = sorted(regions, key=lambda region: region.name)
        return joint_loglik(list(map(self._seen, regions)), self._angles([region.name for region in regions]))

    def mean(self, target: Target, regions: Sequence[Region]) -> Jet:
        """The mean of the target's latent outcome within the regions, or with `levels` that of its exponential."""
        name, location = target.outcome.name, self.index[target.outcome.location]
        names = list(dict.fromkeys([*(region.name for region in regions), name]))
        rhos, own = correlations(len(names), self._angles(names)), names.index(name)
        known = [self._seen(region).known for region in regions]
        scale = jet.exp(self.system.equation(name).log_scale(self.index) or Jet.of(0.0))
        if target.levels is None:
            return location + scale * multivariate.mean_within(own, known, rhos) if known else location
        # Weighting by the exponential shifts each error by its covariance with the exponent.
        spread, tilted = scale * target.levels.unit, []
        for j, one in enumerate(known):
            shift = spread if j == own else spread * rhos[min(j, own), max(j, own)]
            tilted.append(one._replace(point=one.point - shift, low=one.low and one.low - shift))
        exponent = location * target.levels.unit + spread * spread * 0.5
        if known:
            exponent += multivariate.log_likelihood(tilted, rhos) - multivariate.log_likelihood(known, rhos)
        return jet.exp(exponent) - target.levels.shift

    def target(self, target: Target, given: Sequence[Region]) -> Jet:
        """A target of one equation, as its own model defines it, given that the others lie in some regions."""
        part = self.system.equation(target.outcome.name)
        limits = part.outcome.own(self.columns)
        if not given:
            return part.alone.target(target, part.outcome.own(self.index), limits)
        sides = [side for side in ("left", "right") if side in limits]
        inside = [inside_of(part, sides)] if sides or part.kind == "probit" else []
        beyond = {"left": Region(part.name, high="left"), "right": Region(part.name, low="right")}
        if target.name == "latent" or not inside:
            return self.mean(target, given)
        if target.name == "conditional":
            return self.mean(target, [*given, *inside])
        whole = self.log_probability(given)

        def chance(region: Region) -> Jet:
            return jet.exp(self.log_probability([*given, region]) - whole)

        if target.name in PROBABILITIES or part.kind == "probit":
            return chance(beyond.get(target.name, inside[0]))
        total = chance(inside[0]) * self.mean(target, [*given, *inside])
        for side in sides:
            at = limits[side] if target.levels is None else target.levels.undone(limits[side])
            total += jet.where(np.isfinite(limits[side]), chance(beyond[side]) * at, 0.0)
        return total


def inside_of(part: Part, sides: Sequence[str]) -> Region:
    """Where an outcome is between its limits, which lie on these `sides`, or where a probit's is 1."""
    if part.kind == "probit":
        return Region(part.name, low=0.0)
    return Region(part.name, *(side if side in sides else None for side in ("left", "right")))


@dataclass(frozen=True)
class OneOutcome(Model):
    """A system as the model of one outcome, whose `y` and limits then have their plain roles.

    `seen` is where the outcome is seen, if that is a rectangle. With `joint`, the only target is that event's
    probability. `beside` are other outcomes that an answer needs.
    """

    system: System
    part: Part
    given: Event = CERTAIN
    seen: Event | None = None
    joint: Event | None = None
    beside: tuple[str, ...] = ()

    answers_in_levels = True
    open_responses = True

    @property
    def title(self) -> str:
        return self.system.title

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return (self.part.outcome,)

    @property
    def binary_event(self) -> bool:  # type: ignore[override]
        return self.part.kind == "probit"

    @property
    def _as_selection(self) -> bool:
        """An outcome without limits takes Heckman's targets: "conditional" on being seen, and its "probability"."""
        return self.part.kind in ("linear", "interval") and bool(self.seen and self.seen.regions)

    @property
    def targets(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.joint is not None:
            return ("probability",)
        own = ("mean", "latent", "quantile") if self.part.kind == "linear" else self.part.alone.targets
        own = (*own, "conditional", "probability") if self._as_selection else own
        return tuple(name for name in own if name != "quantile" or not self.given.regions)

    def refusal(self, target: Target) -> str | None:
        if target.name in self.targets:
            return None
        typed = listing((repr("median" if name == "quantile" else name) for name in self.targets), last="or")
        about = "several outcomes at once" if self.joint else f"the {self.part.kind} equation for {self.part.name}"
        return f"for {about}{', with given=,' if self.given.regions else ','} use {typed}."

    def _conditions(self, target: Target) -> Event:
        where_seen = target.name == _AS_SEEN or (self._as_selection and target.name == "conditional")
        return self.given.also(self.seen) if where_seen and self.seen else self.given

    def _event(self, target: Target) -> Event | None:
        """The event of other outcomes whose probability the target is, if it is one."""
        return self.joint or (self.seen if self._as_selection and target.name == "probability" else None)

    def involved(self, target: Target | None = None) -> list[str]:
        """The outcomes that a target depends on, or that any may."""
        events = (
            [self.given, self.seen, self.joint] if target is None else [self._conditions(target), self._event(target)]
        )
        own = [self.part.name] if target is None or self._event(target) is None else []
        return [*own, *self.beside, *(region.name for event in events if event for region in event.regions)]

    def needs(self, target: Target) -> tuple[str, ...]:
        return tuple(Outcome(name).location for name in self.involved(target))

    def latents(self, index: Index, columns: Columns) -> Latents:
        return Latents(self.system, index, columns | self.part.outcome.named(MAIN.own(columns)))

    def log_target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if (event := self._event(target)) is not None:
            chance = self.latents(index, columns).log_probability
            return chance(event.also(self.given).regions) - chance(self.given.regions)
        if self._conditions(target).regions:
            return super().log_target(target, index, columns)
        return self.part.alone.log_target(target, self.part.outcome.own(index), columns)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if self._event(target) is not None:
            return jet.exp(self.log_target(target, index, columns))
        own = replace(target, name="mean") if target.name == _AS_SEEN else target
        return self.latents(index, columns).target(own, self._conditions(target).regions)

    def unclipped(self, target: Target, index: Index, columns: Columns) -> Jet | None:
        return self.part.alone.unclipped(target, self.part.outcome.own(index), columns)

    def bounds(self, target: Target, columns: Columns) -> tuple[Value, Value]:
        return (0.0, 1.0) if self._event(target) else self.part.alone.bounds(target, columns)

    def linear_in(self, target: Target) -> bool:
        plain = target.name == "latent" or (self.part.kind in ("linear", "interval") and target.name == "mean")
        return plain and not self.given.regions

    def observed_target(self) -> Target | None:
        if self.part.kind == "interval" or self.seen is None or self.joint:
            return None
        return Target(_AS_SEEN, outcome=self.part.outcome)

    def law_target(self) -> Target:
        return Target("mean", outcome=self.part.outcome)

    def target_in_words(self, target: Target, usual: Callable[[str], str]) -> str:
        given = ", ".join(filter(None, ["x", self._conditions(target).text]))
        if event := self._event(target):
            return f"P({event.text} | {given})"
        if self.part.kind == "probit" and target.name == "probability":
            return f"P({self.part.name} = 1 | {given})"
        if self._as_selection and target.name == "conditional":
            return f"E[{target.levels.variable if target.levels else self.part.name} | {given}]"
        if target.name == "latent":
            return f"E[{target.levels.variable if target.levels else self.part.name}* | {given}], the latent outcome"
        return usual(given)

    def classify_rows(self, columns: Columns) -> Integers | None:
        kinds = self.part.alone.classify_rows(columns)
        if "selected" in columns:
            columns["y"] = np.where(columns["selected"] == 1, columns["y"], np.nan)
        return kinds

    def _by_itself(self, index: Index, order: int = 0) -> Index:
        return {name: Jet.variable(name, own.value, order) for name, own in self.part.outcome.own(index).items()}

    def require_own_law(self) -> None:
        """The law of an outcome by itself is that of its rows only if nothing that picks them is correlated with it."""
        if self.part.linked:
            raise InapplicableError(
                f"The rows of {self.part.name} depend on {listing(self.part.linked)}, so they do not follow its law by "
                "itself. Use its response residuals."
            )

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        return distributed(self.part.alone).simulate(self._by_itself(index), columns, rng, size)

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        self.require_own_law()
        below, up_to = distributed(self.part.alone).distribution(y, self._by_itself(index), columns)
        return np.where(np.isnan(y), np.nan, below), up_to

    def generalized_residual(self, block: Block, index: Index) -> Array:
        self.require_own_law()
        residual = with_latent_error(self.part.alone).generalized_residual(block, self._by_itself(index, 1))
        return np.where(np.isnan(block.columns["y"]), np.nan, residual)

    def fit(self, data: Any, start: Any = None) -> Any:
        return self.system.fit(data, start)

    def facts(self, statistics: Mapping[str, Any]) -> dict[str, str]:
        return self.system.facts(statistics)

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return self.system.notes(statistics)
