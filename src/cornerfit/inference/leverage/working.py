"""The working model: how much each row tells about the coefficients.

It keeps the information of each index with itself, which cannot be negative, and leaves out that between indices. An
estimator that does not give it counts every row of an equation alike, as least squares would. Parameters without a
design, such as σ, are flat: a unit's leverage on them is its share of the weight.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.engine import blocks
from cornerfit.engine.absorb.levels import dense_part
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate
from cornerfit.engine.layout import Group
from cornerfit.inference.meat import ScoresOf
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.scaling import equilibrated

KindsIn = Callable[[str], Collection[int] | None]
_RIDGE = 1e-13  # a direction in which no row has information then has no leverage, and keeps its variance


class Term(NamedTuple):
    """One index's information, Σ weight · design · design'. Absorbed levels multiply a row's leverage by `gain`."""

    where: slice
    design: Array
    weight: Array
    gain: Value = 1.0


class Equation(NamedTuple):
    """The groups that feed an index, and their place among the parameters that have designs."""

    groups: list[Group]
    where: slice

    def design(self, block: Block) -> Array:
        parts = [block.designs[str(group.design)] for group in self.groups]
        return parts[0] if len(parts) == 1 else np.vstack(parts)


@dataclass(frozen=True)
class Working:
    """`terms` and `scores` are those of a block. `total` is near the sum of the terms, if that is known without a pass.

    The free parameters with designs come first, by equation, and the flat ones last. `influence` takes scores to
    them, and `lift` takes them to the user's coefficients. `directions` spreads the former over the terms' rows.
    """

    equations: Mapping[str, Equation]
    terms: Callable[[Block], list[Term]]
    scores: ScoresOf
    total: Array | None
    positions: Integers  # of the terms' rows in the layout
    directions: Array
    sections: Integers  # each free parameter's equation; a flat one has a section to itself
    influence: Array
    lift: Array
    on_scores: bool = False  # as in `Curvature`

    @property
    def width(self) -> int:
        return len(self.positions)

    @property
    def rank(self) -> int:
        return int(self.directions.shape[1])

    @property
    def flat(self) -> int:
        return len(self.sections) - self.rank

    def root(self, total: Array) -> Array:
        """L, for the free parameters. It is triangular, so that it keeps the equations apart."""
        scaled, units = equilibrated(self.directions.T @ total @ self.directions)
        identity = np.eye(self.rank)
        return np.linalg.inv(np.linalg.cholesky(scaled + _RIDGE * identity)).T / units[:, None]

    def information(self, terms: list[Term], weight: Value) -> Array:
        total = np.zeros((self.width, self.width))
        for term in terms:
            weights = term.weight * weight
            total[term.where, term.where] = blocks.gram([term.design], None if np.all(weights == 1) else weights)
        return total


def working_model(data: Dataset, estimate: Estimate, kinds_in: KindsIn) -> Working:
    layout = dense_part(estimate.layout)
    by_index: dict[str, list[Group]] = {}
    for group in layout:
        if group.size and not group.is_scale and data.widths.get(group.design or "") == group.size:
            by_index.setdefault(group.index, []).append(group)
    equations, start = {}, 0
    for index, groups in by_index.items():
        equations[index] = Equation(groups, slice(start, start := start + sum(group.size for group in groups)))
    everything, section = np.arange(layout.size), len(equations) + np.arange(layout.size)
    for number, groups in enumerate(by_index.values()):
        for group in groups:
            section[layout[group.name]] = number
    positions = np.argsort(section, kind="stable")[:start]

    constraints = estimate.constraints
    free, spread = (
        (everything, np.eye(layout.size)) if constraints is None else (constraints.free, constraints.directions)
    )
    order = np.argsort(section[free], kind="stable")
    free, spread = free[order], spread[:, order]

    influence, known, jacobian = estimate.bread, estimate.curvature or Curvature(), estimate.jacobian
    if jacobian is not None and layout.size == estimate.layout.size:  # the scores have coordinates of their own
        movable = known.total is None and known.seen is None
        if len(layout.groups) == 1 and jacobian.shape == (start, start) and movable:
            # They stand in for whitening, so the design is moved to them.
            role, change = str(next(iter(layout)).design), jacobian.T
            known = known._replace(seen=lambda block: block.with_designs(**{role: change @ block.designs[role]}))
        else:
            influence, estimate = jacobian @ influence, replace(estimate, jacobian=None)
    total = None
    if known.total is not None and known.total.shape == (layout.size, layout.size):
        total = known.total[np.ix_(positions, positions)]
        parts = [total[equation.where, equation.where] for equation in equations.values()]
        definite = parts and all(np.linalg.eigvalsh(equilibrated(part)[0])[0] > 0 for part in parts)
        total = linalg.block_diag(*parts) if definite else None
    return Working(
        equations,
        _terms(equations, known, {index: kinds_in(index) for index in equations}),
        estimate.scores,
        total,
        positions,
        spread[positions][:, section[free] < len(equations)],
        section[free],
        influence[free] * np.sqrt(known.shortfall),
        estimate.coefficient_jacobian(data.bases) @ spread,
        known.on_scores,
    )


def _terms(
    equations: Mapping[str, Equation], known: Curvature, kinds: Mapping[str, Collection[int] | None]
) -> Callable[[Block], list[Term]]:
    def terms(block: Block) -> list[Term]:
        if known.by_index is None:
            weights: Mapping[str, Value] = {
                index: float(own is None or block.kind in own) for index, own in kinds.items()
            }
        else:
            weights = known.by_index(block)
        block = block if known.seen is None else known.seen(block)
        return [
            Term(equation.where, equation.design(block), np.broadcast_to(np.abs(weights.get(index, 0.0)), block.size))
            for index, equation in equations.items()
        ]

    return terms
