"""A share with mass at either limit or both: a binary model for each limit, and a model of the share between them.

`select` is being off the first limit. With two, `inside` is being under the upper one, among the rows off the lower
(Ramalho, Ramalho and Murteira 2011; Ospina and Ferrari 2012). The parts have no parameter in common.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine.absorb import absorption
from cornerfit.engine.blocks import INSIDE, LEFT, RIGHT, Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group
from cornerfit.engine.stacked import Loglik
from cornerfit.errors import CornerfitError, choose, count
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.location_scale import CENSORED_KINDS, CENSORED_TARGETS, censor
from cornerfit.estimation.models.model import PROBABILITIES, Index, Start, Target
from cornerfit.estimation.models.parts import Part
from cornerfit.families.binary.model import CERTAIN, LINKS, Binary
from cornerfit.families.share.models.beta import Beta
from cornerfit.families.share.models.fractional import Fractional, ShareMean
from cornerfit.families.two_part.models import hurdle_levels
from cornerfit.families.two_part.models.participation import NO_LATENT, corner_distribution
from cornerfit.numerics import Array, Integers, Value, jet
from cornerfit.numerics.jet import Jet, Pair

# For each binary equation, the kinds of row that enter it. The first of them is its 0.
CHOICES: dict[str, dict[str, tuple[int, ...]]] = {
    "left": {"select": (LEFT, INSIDE)},
    "right": {"select": (RIGHT, INSIDE)},
    "both": {"select": (LEFT, INSIDE, RIGHT), "inside": (RIGHT, INSIDE)},
}
_LEAST_BETWEEN = 10  # rows, however few the parameters


def ends(columns: Columns) -> tuple[Value, Value]:
    """The lowest value of y and its range. Where no limit is declared, the share's own end stands."""
    low = columns.get("left", 0.0)
    span = columns.get("right", 1.0) - low
    if not np.all(np.isfinite(span)):
        raise CornerfitError("A share lies between finite limits, and some rows have none. Give each row its limits.")
    return low, span


def _share(y: Value, columns: Columns) -> Value:
    low, span = ends(columns)
    return np.clip((y - low) / span, 0.0, 1.0)


def _between(block: Block) -> list[Block]:
    return [block.assign(y=_share(block.columns["y"], block.columns))] if block.kind == INSIDE else []


def _choosing(kinds: tuple[int, ...], block: Block) -> list[Block]:
    if block.kind not in kinds:
        return []
    return hurdle_levels.undecided(block._replace(kind=LEFT if block.kind == kinds[0] else RIGHT))


@dataclass(frozen=True)
class ShareHurdle(Likelihood):
    link: str = "probit"
    masses: str = "both"  # the limits that have one

    kind_names: ClassVar[Mapping[int, str]] = CENSORED_KINDS

    def __post_init__(self) -> None:
        choose("link", self.link, LINKS)
        choose("masses", self.masses, CHOICES)

    @property
    @abstractmethod
    def law(self) -> ShareMean:
        """The model of the share between the limits."""

    @property
    def choices(self) -> dict[str, tuple[int, ...]]:
        return CHOICES[self.masses]

    def parts(self) -> list[Part[Likelihood]]:
        binary = (Part(Binary(self.link), name, partial(_choosing, kinds)) for name, kinds in self.choices.items())
        return [Part(self.law, "location", _between), *binary]

    def kinds_in(self, equation: str) -> tuple[int, ...] | None:
        return None if equation == "select" else self.choices.get(equation, (INSIDE,))

    def classify_rows(self, columns: Columns) -> Integers:
        return censor(columns)

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        self._require_amounts(data)
        return hurdle_levels.drop_and_whiten(data, self.parts(), CERTAIN)

    def drop_and_whiten_within(self, data: Dataset) -> Dataset:
        return self.drop_and_whiten(data)

    def _require_amounts(self, data: Dataset) -> None:
        amounts, rows = self.parts()[0].view(data), data.count([INSIDE])
        parameters = sum(group.size for group in self.law.groups(amounts.widths))
        if rows < (least := max(_LEAST_BETWEEN, parameters + 1)):
            raise CornerfitError(
                f"The amount has {count(parameters, 'parameter')} and needs at least {least} rows between the limits, "
                f"but the data have {rows:,}. Use cf.fractional, which takes all rows in one equation."
            )
        extremes = amounts.sum(lambda block: [block.columns["y"].min(), block.columns["y"].max()])
        if min(extremes) == max(extremes):
            raise CornerfitError(
                f"All {count(rows, 'row')} between the limits have the same outcome, so the amount has nothing to "
                "explain. Use cf.fractional, or cf.probit for each step of the outcome."
            )

    def groups(self, widths: Mapping[str, int]) -> list[Group]:
        location, *rest = self.law.groups(widths)
        return [location, *(groups.equation(name, widths[name]) for name in self.choices), *rest]

    def stacked_loglik(self) -> Loglik | None:
        return self.loglik

    def _amount_loglik(self, block: Block, index: Index) -> Jet:
        return self.law.loglik(_between(block)[0], index)

    def loglik(self, block: Block, index: Index) -> Jet:
        total = self._amount_loglik(block, index) if block.kind == INSIDE else Jet.of(0.0)
        for name, kinds in self.choices.items():
            if block.kind in kinds:
                total += LINKS[self.link].log_cdf(-index[name] if block.kind == kinds[0] else index[name])
        return total

    def expected(self, block: Block, index: Index) -> Mapping[Pair, Value]:
        """Each part's is given who enters it, as when they are fitted apart."""
        amount = self.law.expected(block, index) if block.kind == INSIDE else None
        entered = (name for name, kinds in self.choices.items() if block.kind in kinds)
        binary = {(name, name): LINKS[self.link].bernoulli_information(index[name].value) for name in entered}
        return {**binary, **(amount or {})}

    def starts(self, data: Dataset) -> list[Start]:
        return self.law.starts(self.parts()[0].view(data).kept())

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        return hurdle_levels.fit(self, data, start) if absorption.roles(data.widths) else super().fit(data, start)

    def _probabilities(self, index: Index) -> dict[int, Jet]:
        """Of each kind of row."""
        law, entering, found = LINKS[self.link], Jet.of(1.0), {LEFT: Jet.of(0.0), RIGHT: Jet.of(0.0)}
        for name, kinds in self.choices.items():
            if name in index:
                found[kinds[0]], entering = entering * law.cdf(-index[name]), entering * law.cdf(index[name])
        return found | {INSIDE: entering}

    def amount_mean(self, index: Index, columns: Columns) -> Jet:
        low, span = ends(columns)
        return self.law.target(Target("mean"), index, columns) * span + low

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if target.name == "latent":
            return index["location"]
        if target.name == "conditional":
            return self.amount_mean(index, columns)
        chances = self._probabilities(index)
        if target.name in PROBABILITIES:
            return chances[{"left": LEFT, "probability": INSIDE, "right": RIGHT}[target.name]]
        low, span = ends(columns)
        return (chances[INSIDE] * self.law.target(target, index, columns) + chances[RIGHT]) * span + low

    def needs(self, target: Target) -> tuple[str, ...] | None:
        if target.name in ("latent", "conditional"):
            return ("location",)
        if target.name in PROBABILITIES:
            return ("select",) if target.name == "left" else tuple(self.choices)
        return ("location", *self.choices) if target.name == "mean" else None

    def bounds(self, target: Target, columns: Columns) -> tuple[Value, Value]:
        return super().bounds(target, {"left": 0.0, "right": 1.0} | columns)

    def refusal(self, target: Target) -> str | None:
        return NO_LATENT if target.latent else super().refusal(target)

    def latent_in_words(self, outcome: str) -> str:
        return f"x'β, the {self.link} of the mean share between the limits"

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        choices = {
            "left": "select is that of being above the limit",
            "right": "select is that of being below the limit",
            "both": "select is that of being above the lower limit, and inside that of then being below the upper one",
        }[self.masses]
        return [f"The first equation is the {self.link} of the mean share between the limits; {choices}."]


@dataclass(frozen=True)
class FractionalHurdle(ShareHurdle):
    """The amount has a mean and no law. `dispersion` is that of `Fractional`."""

    dispersion: float = 1.0

    targets: ClassVar[tuple[str, ...]] = CENSORED_TARGETS[:-1]
    covariances: ClassVar[tuple[str, ...]] = Fractional.covariances
    quasi: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return f"Fractional {self.link} hurdle"

    @property
    def law(self) -> Fractional:
        return Fractional(self.link, self.dispersion)

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        found, plain = super().fit(data, start), replace(self, dispersion=1.0)
        llf = data.sum(lambda block: block.total(plain.loglik(block, Indices(found.layout, found.params, block)).value))
        return replace(found, llf=float(llf))


@dataclass(frozen=True)
class BetaHurdle(ShareHurdle):
    targets: ClassVar[tuple[str, ...]] = CENSORED_TARGETS
    covariances: ClassVar[tuple[str, ...]] = ("robust", "oim", "eim", "opg", "bootstrap")

    @property
    def title(self) -> str:
        return f"Beta {self.link} hurdle"

    @property
    def law(self) -> Beta:
        return Beta(self.link)

    def _require_amounts(self, data: Dataset) -> None:
        super()._require_amounts(data)
        for side, end in (("left", 0.0), ("right", 1.0)):
            if rows := self.parts()[0].view(data).sum(lambda block: np.sum(block.columns["y"] == end)):  # noqa: B023
                raise CornerfitError(
                    f"A beta amount cannot be {end:g}, as it is in {count(rows, 'row')}. Pass {side}={end:g}, which "
                    "gives those rows an equation, or use amount='fractional'."
                )

    def _amount_loglik(self, block: Block, index: Index) -> Jet:
        return super()._amount_loglik(block, index) - np.log(ends(block.columns)[1])

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if target.name == "quantile":
            return self._quantile(target.quantile, index, columns)
        return super().target(target, index, columns)

    def _quantile(self, p: Value, index: Index, columns: Columns) -> Jet:
        chances, (low, span) = self._probabilities(index), ends(columns)
        bottom, top = p <= chances[LEFT].value, p >= chances[LEFT].value + chances[INSIDE].value
        at_limit = bottom | top
        rank = jet.where(at_limit, 0.5, (p - chances[LEFT]) / jet.where(at_limit, 1.0, chances[INSIDE]))
        limit = np.where(bottom, low, columns.get("right", 1.0))
        return jet.where(at_limit, limit, self.law.quantile(rank, index) * span + low)

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        return self._quantile(rng.random(size), index, columns).value

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        chances = self._probabilities(index)
        below = chances[LEFT].value + chances[INSIDE].value * self.law.cdf(_share(y, columns), index)
        return corner_distribution(y, below, {"left": 0.0, "right": 1.0} | columns)
