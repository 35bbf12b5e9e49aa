"""Absorbed levels in a single-index model: what they leave identified, and the estimate with them eliminated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from cornerfit.engine import indices, rank
from cornerfit.engine import layout as groups
from cornerfit.engine.absorb import levels
from cornerfit.engine.absorb.dummies import index_of, is_absorbed
from cornerfit.engine.basis import Basis, Relations, Separation
from cornerfit.engine.blocks import LEFT, RIGHT, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Levels, Scores
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.newton import Maximum
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert

_WITHIN = 1e-10  # the share of a column's variance that must lie within the levels; sums of squares resolve no less
_TRACE = 1e-6  # a column's share in a relation below which it is rounding


def roles(widths: Mapping[str, int], index: str | None = None) -> list[str]:
    return [role for role in widths if is_absorbed(role) and index in (None, index_of(role))]


def level_groups(widths: Mapping[str, int]) -> list[Group]:
    return [Group(role, index_of(role), role, widths[role], role, hidden=True, absorbed=True) for role in roles(widths)]


def pooled(data: Dataset, constant: bool = False) -> Dataset:
    """A view without the levels; with `constant`, an intercept comes last in their place."""
    widths = {
        role: width + (constant and role == MAIN.location)
        for role, width in data.widths.items()
        if not is_absorbed(role)
    }

    def strip(block: Block) -> Block:
        designs = {role: block.designs[role] for role in widths}
        extra = {MAIN.location: np.vstack([designs[MAIN.location], np.ones(block.size)])} if constant else {}
        return block._replace(designs=designs | extra)

    return replace(data.map(strip), widths=widths, bases={}, borrowed=True)


def _without(data: Dataset, sides: Mapping[str, Array]) -> Dataset:
    def drop(block: Block) -> list[Block]:
        stay = np.logical_and.reduce([side @ block.designs[role] == 0 for role, side in sides.items()])
        return [block if stay.all() else block.take(np.flatnonzero(stay))] if stay.any() else []

    return data.expand(drop) if any(side.any() for side in sides.values()) else data


def certain_levels(data: Dataset) -> tuple[Dataset, dict[str, Array]]:
    """A view without the levels whose rows are all on one side, and for each level that side or 0.

    Leaving one level out can strand another, so this repeats. Each round's sides are a quarter of the last's, so
    that a row in two such levels takes the side of the one that was found first.
    """
    sides, strength = {role: np.zeros(data.widths[role]) for role in roles(data.widths)}, 1.0

    def tally(block: Block) -> dict[str, Array]:
        pushes = np.array([[block.kind != RIGHT], [block.kind != LEFT]])
        return {role: pushes * block.designs[role].dot(np.ones(block.size)) for role in sides}

    while (counts := (rest := _without(data, dict(sides))).sum(tally)) is not None:
        found = {role: strength * (np.sign(up) - np.sign(down)) for role, (down, up) in counts.items()}
        sides, strength = {role: sides[role] + found[role] for role in sides}, strength / 4
        if not any(side.any() for side in found.values()):
            return rest, sides
    raise CornerfitError(
        "In every absorbed level all rows are on one side, so nothing is left to fit. Absorb a coarser column."
    )


def drop_and_whiten(data: Dataset, plain: Callable[[Dataset], Dataset], outcome: str | None = None) -> Dataset:
    """`plain` does so for the model without levels. The design's first column must be the intercept.

    `outcome` names a column in the units of the index, if there is one.
    """
    return rebased(data, bases(data, plain, outcome))


def rebased(data: Dataset, found: Mapping[str, Basis]) -> Dataset:
    for role, basis in found.items():
        data = data.seen_in(role, basis)
    return replace(data, blocks=data.blocks.kept(consume=True))


def bases(data: Dataset, plain: Callable[[Dataset], Dataset], outcome: str | None = None) -> dict[str, Basis]:
    """The coordinates of each design, without the levels and the columns that identify nothing."""
    rest, sides = certain_levels(data)
    found = dict(plain(pooled(rest)).bases)
    first = found.pop(MAIN.location)
    if first.separation:
        rest, sides = certain_levels(data.seen_in(MAIN.location, first))
    raw = _without(data.seen_in(MAIN.location, replace(first, matrix=None, origin=None)), sides)
    location, unit = _location_basis(raw, first, outcome)
    for role, side in sides.items():
        counts = rest.sum(lambda block, role=role: block.designs[role].dot(np.ones(block.size)))  # type: ignore[misc]
        lost = tuple(np.flatnonzero(side).tolist())
        certain = (
            Separation(side[None], unit, data.count() - _without(data, {role: side}).count(), lost, True)
            if lost
            else None
        )
        found[role] = Basis(len(side), np.flatnonzero(counts), separation=certain)
    return {MAIN.location: location, **found}


def _location_basis(raw: Dataset, first: Basis, outcome: str | None) -> tuple[Basis, float]:
    """Whitened coordinates without the intercept and the columns that the levels span; and an index that is far out."""
    factor = rank.factor(raw, MAIN.location, outcome=outcome)
    size = int(np.count_nonzero(factor.kept < raw.widths[MAIN.location]))
    whitened = replace(factor, delicate=True).basis(outcome is not None)
    view = raw.seen_in(MAIN.location, whitened)
    layout = Layout([groups.equation(MAIN.location, size), *level_groups(raw.widths)])
    within = view.sum(lambda block: levels.bordered(layout, block, {(MAIN.location, MAIN.location): 1.0})).schur
    kept, combinations = [0], np.eye(size)
    for column in range(size):  # Cholesky, passing over the pivots that are zero
        if column and within[column, column] > _WITHIN:
            loadings = within[column] / within[column, column]
            combinations -= np.outer(loadings, combinations[column])
            within = within - np.outer(loadings, within[column])
            kept.append(column)
    triangle = linalg.qr(factor.triangle[:, [*kept, *range(size, len(factor.kept))]], mode="economic")[1]
    again = rank.Factor(len(triangle), np.arange(len(triangle)), triangle, np.empty((0, 0)), True).basis(
        len(triangle) > len(kept)
    )
    assert again.matrix is not None
    reach = 1e3 if outcome is None else 1e6 * abs(factor.triangle[-1, -1]) / np.sqrt(raw.weight())
    basis = replace(first, kept=first.kept[factor.kept[kept]], matrix=again.matrix[:, 1:], origin=again.origin)
    assert whitened.matrix is not None
    spanned = np.tril(combinations)[np.setdiff1d(np.arange(size), kept)] @ whitened.matrix.T
    return replace(basis, relations=_relations(first, factor, whitened, spanned)), float(reach)


def _relations(first: Basis, factor: rank.Factor, whitened: Basis, spanned: Array) -> Relations:
    """Those of the model without levels, those that hold once certain levels go, and those that the levels span."""
    sizes = np.abs(spanned) * np.linalg.norm(factor.triangle[1:, : whitened.size], axis=0)  # about their means
    constant = np.zeros((len(spanned), first.width))
    constant[:, first.kept[whitened.kept]] = spanned * (sizes > _TRACE * sizes.sum(axis=1, keepdims=True))
    later = whitened.relations.zero if whitened.relations else np.empty((0, len(first.kept)))
    zero = np.zeros((len(later), first.width))
    zero[:, first.kept] = later
    return Relations(np.vstack([first.relations.zero, zero]) if first.relations else zero, constant)


def estimate(layout: Layout, best: Maximum, rows: Callable[[Block, int], Jet]) -> Estimate:
    """Scores and bread are those of the dense parameters, with the levels' share taken out.

    `rows` gives the rows' objective there, with its derivatives up to some order.
    """
    information: Any = best.information
    dense, loadings = levels.dense_part(layout), information.loadings
    by_parameter = np.ascontiguousarray(loadings.T)

    def scores(block: Block) -> Scores:
        slopes = rows(block, 1).first
        matrix = indices.row_gradients(dense, block, slopes)
        for index, codes in levels.indexed_codes(layout, block):
            matrix -= by_parameter.take(codes, axis=1) * slopes.get(index, 0.0)
        return Scores(matrix)

    system, listed = information.system, [g.size for g in layout if g.absorbed and g.index == MAIN.location]
    return Estimate(
        layout,
        best.theta,
        invert(information.schur),
        scores,
        best.value,
        jacobian=np.vstack([np.eye(dense.size), -loadings]),
        statistics={"unlisted_parameters": system.rank - sum(system.sizes), "levels": listed},
        levels=Levels(information, rows),
        curvature=Curvature.of(lambda block: rows(block, 2)),
    )
