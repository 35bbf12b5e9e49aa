"""Which first stage each endogenous regressor gets, from its values and from `first=`."""

from __future__ import annotations

import numpy as np

from cornerfit.data.outcome.pileups import Extreme
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, listing
from cornerfit.families.instrumented.models.latent import Stage
from cornerfit.numerics.multinormal.rectangle import MOST_DIMENSIONS

_CORNER_SHARE, _ZERO_SHARE = 0.1, 0.05  # of the rows; a pile-up at 0 is the likelier to be a corner


def _stage(low: Extreme, high: Extreme, total: float, insists: bool) -> Stage:
    """`high` is of the regressor's negative. A corner holds far more rows than the next value does."""
    if len(low.counts) == 2 and sum(low.counts.values()) == total:
        return Stage("probit", sum(low.counts) / 2)

    def is_corner(end: Extreme) -> bool:
        share = _CORNER_SHARE if end.value else _ZERO_SHARE
        return end.rows >= max(5, share * total, 2 * end.neighbours) and end.neighbours > 0

    left, right = is_corner(low), is_corner(high)
    left = left or (insists and not right and low.value == 0 and low.rows >= 2)
    if not (left or right):
        return Stage()
    return Stage("tobit", low.value if left else -np.inf, -high.value if right else np.inf)


def by_values(sample: Sample, insists: bool) -> dict[str, Stage]:
    """The stage that each endogenous column calls for. Where the user `insists` on a Tobit, any zeros are a corner."""
    design, copies = sample.recipe.designs["endogenous"], sample.request.copies

    def look(frame: Frame) -> tuple[Extreme, ...]:
        weight = frame.numbers(copies) if copies else None
        return tuple(Extreme.of(sign * column, weight) for column in design.matrix(frame) for sign in (1, -1))

    ends = sample.frames([*design.variables, *filter(None, [copies])]).sum(look)
    total = sample.weight if copies else sample.rows
    return {name: _stage(ends[2 * k], ends[2 * k + 1], total, insists) for k, name in enumerate(design.names)}


def _by_kind(stages: dict[str, Stage]) -> list[list[str]]:
    """The regressors with two values, and those with a corner."""
    return [[name for name, stage in stages.items() if stage.kind == kind] for kind in ("probit", "tobit")]


def chosen(sample: Sample, first: str, method: str, asf: str) -> tuple[tuple[Stage, ...], tuple[str, ...]]:
    """The stages, or none if all are linear, and what to warn of."""
    stages = by_values(sample, first == "tobit")
    binary, cornered = _by_kind(stages)
    if first == "probit" and not binary:
        raise CornerfitError(
            f"first='probit' needs an endogenous regressor with two values, not {listing(stages)}. Leave it out."
        )
    if first == "tobit" and not cornered:
        raise CornerfitError(
            f"first='tobit' needs an endogenous regressor whose rows pile up at a limit, not {listing(stages)}. Leave "
            "it out, or state the limit in cf.system."
        )
    too_many = len(binary + cornered) >= MOST_DIMENSIONS
    if first != "linear" and binary and len(stages) > 1:
        _require_probits(sample, binary, method == "ml" and not too_many)
    by_residuals = first == "auto" and asf == "empirical" and not binary
    if first != "linear" and method == "ml" and (binary or cornered) and not (by_residuals or too_many):
        return tuple(stages.values()), ()
    return (), (*_inconsistent(binary, "probit"), *_inconsistent(cornered, "Tobit"))


def _inconsistent(names: list[str], better: str, advice: str = "") -> list[str]:
    if not names:
        return []
    why = "only two values" if better == "probit" else "a corner"
    advice = advice or f"Leave out method=, first= and asf=, for joint maximum likelihood with a {better}."
    return [
        f"A linear first stage for {listing(names)} makes the estimates inconsistent: with {why}, its error cannot be "
        f"independent of the instruments. {advice}"
    ]


def _require_probits(sample: Sample, binary: list[str], by_likelihood: bool) -> None:
    for factor in sample.recipe.designs["endogenous"].factors:
        if factor.levels and len(factor.levels) > 2:
            raise CornerfitError(
                f"{factor.expression.text} has {len(factor.levels)} levels, whose dummies exclude each other and so "
                "cannot each have a probit first stage. Merge them into two, or accept the bias with first='linear'."
            )
    if not by_likelihood:
        raise CornerfitError(
            f"{binary[0]} is a 0/1 regressor among several endogenous ones. A linear first stage is inconsistent for "
            f"it, and a probit needs method='ml', with at most {MOST_DIMENSIONS - 1} such regressors. Leave method= "
            "out, or accept the bias with first='linear'."
        )


def for_mean(sample: Sample, first: str) -> list[str]:
    """What to warn of in the control function of a model of the mean, whose first stages are all linear."""
    binary, cornered = _by_kind(by_values(sample, False))
    if first == "auto" and (binary or cornered):
        what = f"{binary[0]} takes only two values" if binary else f"{cornered[0]} piles up at a corner"
        raise CornerfitError(
            f"{what}, so its first-stage error cannot be independent of the instruments, and a control function is "
            "inconsistent. Use cf.ols with the same formula, which needs no such independence, or cf.ivtobit, which "
            f"gives it a {'probit' if binary else 'Tobit'}. Or accept the bias with first='linear'."
        )
    advice = "Compare the effects with those of cf.ols and cf.ivtobit."
    return [*_inconsistent(binary, "probit", advice), *_inconsistent(cornered, "Tobit", advice)]
