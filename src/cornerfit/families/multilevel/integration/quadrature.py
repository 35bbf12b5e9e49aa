"""Adaptive quadrature over nested effects, one dimension at a time, with as many nodes as each group needs.

The nodes go round the mode (Liu and Pierce 1994). A group whose rule reports too large an error is done again with
more.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cornerfit.families.multilevel.integration import modes, rules
from cornerfit.families.multilevel.integration.exact import ExactRows
from cornerfit.families.multilevel.integration.integrand import Integrand, Piece, at_rows, members, sum_runs
from cornerfit.numerics import Array, Integers, Mask
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.normal import LOG_ROOT_2PI

# Three nodes are exact for a normal posterior, whose Hessian is a quartic in v.
_HERMITE = (3, 5, 6, 7, 9, 12, 16, 22, 33, 50)
_OUTER = (*_HERMITE, 75, 110)
_INNERMOST = (*_HERMITE, 72, 144, 288, 576)  # the last are Legendre's
MOST_NODES = _INNERMOST[-1]
_MOST_IN_ALL = 40_000  # the product of the nodes of all dimensions
_USUAL_NODES = 6
_CELLS = 100_000  # rows × nodes at a time, to stay in the cache


class Accuracy(NamedTuple):
    """The relative error that each integral may have, and the fewest nodes that it is to get."""

    tolerance: float
    fewest: int = 0


class Evaluated(NamedTuple):
    """Some rows of one part on their groups' nodes. `inner` and `loglik` are (outer nodes × nodes × rows)."""

    rows: Integers
    owner: Integers
    piece: Piece
    inner: Array
    loglik: Jet


class Sheet(NamedTuple):
    """One dimension of some groups on one rule, for each node of the dimensions before it.

    `outer` has those dimensions as (dimensions × outer nodes × groups), and `nodes` and `shares` are (outer nodes ×
    nodes × groups). A group that is not `settled` comes again in a later sheet.
    """

    dimension: int
    groups: Integers
    places: Integers  # among the groups that were asked for
    outer: Array
    nodes: Array
    shares: Array
    log_integral: Array
    settled: Mask
    shortfall: float  # the error that is left where no more nodes could be had
    inside: list[Sheet] | list[Evaluated]

    def all_nodes(self) -> Array:
        """(dimensions up to this one × outer nodes·nodes × groups)."""
        return _joined(self.outer, self.nodes)


def _joined(outer: Array, nodes: Array) -> Array:
    return np.concatenate([np.repeat(outer, nodes.shape[1], axis=1), nodes.reshape(1, -1, nodes.shape[2])])


class Quadrature:
    """`order` is that of the rows' derivatives that the sheets are to carry."""

    def __init__(self, integrand: Integrand, accuracy: Accuracy, order: int) -> None:
        self.integrand, self.groups, self.accuracy, self.order = integrand, integrand.groups, accuracy, order
        groups, self.levels = self.groups, integrand.plan.levels
        self.exact = None if groups.exact is None else ExactRows(groups.exact, integrand.piece(groups.exact))
        self.laws, self.mode = modes.at_mode(integrand, self.exact, accuracy.tolerance)
        if self.exact is not None:
            self.exact.move_to(self.mode)
        self.open_rows = [groups.rows_in(groups.parts, level) for level in range(len(groups.counts))]
        self.pinning = [
            groups.rows_in([*groups.parts, *filter(None, [groups.exact])], level)
            - 0.9 * functools.reduce(np.maximum, (groups.rows_in([part], level) for part in groups.parts), np.zeros(1))
            for level in range(len(groups.counts))
        ]
        self.most_nodes = 0

    def sheets(self) -> Iterator[Sheet]:
        count = self.groups.counts[0]
        return self._sheets(0, np.arange(count), np.empty((0, 1, count)), np.ones(1))

    def below(self, dimension: int, groups: Integers) -> tuple[Integers, Integers, Integers] | None:
        """The groups of the next dimension as `members` gives them, if it is of another level."""
        level = self.levels[dimension]
        return None if self.levels[dimension + 1] == level else members(self.groups.children[level], groups)

    def _first_nodes(self, dimension: int, groups: Integers) -> Array:
        """A guess that spares most groups a second try. Uncensored rows, or rows on both sides, make a bell."""
        level, digits = self.levels[dimension], -np.log10(self.accuracy.tolerance)
        opened, pinning = self.open_rows[level][groups], self.pinning[level][groups]
        per_digit = np.select([pinning >= 30, pinning >= 2, pinning >= 1], [0.9, 1.15, 1.4], 1.9)
        return np.maximum(np.where(opened > 0, np.round(digits * per_digit), 0), self.accuracy.fewest)

    def _sheets(self, d: int, groups: Integers, outer: Array, importance: Array) -> Iterator[Sheet]:
        """`importance` is about the posterior share of each outer node."""
        law, left = self.laws[d], len(self.levels) - d - 1
        affordable = max(_MOST_IN_ALL / (len(importance) * _USUAL_NODES**left), _HERMITE[1])
        ladder = [count for count in (_OUTER if left else _INNERMOST) if count <= affordable]
        centre = law.origin[groups] + np.einsum("dg,dog->og", law.slopes[:, groups], outer)
        # Each group's centre, and from its last try, the mean, the log of the integral and the number of nodes.
        state = np.array([centre, *[centre * np.nan] * 3])
        rungs = np.minimum(np.searchsorted(ladder, self._first_nodes(d, groups)), len(ladder) - 1)
        for rung, count in enumerate(ladder):
            if not len(waiting := np.flatnonzero(rungs == rung)):
                continue
            cells = np.cumsum(self.open_rows[self.levels[d]][groups[waiting]] + 1) * len(importance) * count
            for places in np.split(waiting, np.flatnonzero(np.diff(cells * 2**left // _CELLS)) + 1):
                sheet, errors = self._sheet(d, groups[places], outer[..., places], importance, count, state, places)
                again = (errors > self.accuracy.tolerance) & (count < ladder[-1])
                if again.any():
                    # The error falls about geometrically with the nodes.
                    wanted = count * np.log(self.accuracy.tolerance) / np.log(np.minimum(errors[again], 0.05))
                    reach = np.searchsorted(ladder, np.clip(wanted, 1.25 * count, max(_HERMITE[-1], count) + 1))
                    rungs[places[again]] = np.minimum(reach, len(ladder) - 1)
                    state[1:3, :, places] = (sheet.shares * sheet.nodes).sum(axis=1), sheet.log_integral
                    state[3][:, places] = count
                    if self.levels[d] != self.levels[-1]:  # many skewed inner posteriors move the mean off the mode
                        state[0][:, places] = state[1][:, places]
                if not again.all():
                    self.most_nodes = max(self.most_nodes, count)
                    left_over = float(errors[~again & (errors > self.accuracy.tolerance)].sum())
                    yield sheet._replace(settled=~again, shortfall=sheet.shortfall + left_over)

    def _sheet(
        self, d: int, groups: Integers, outer: Array, importance: Array, count: int, state: Array, places: Integers
    ) -> tuple[Sheet, Array]:
        (centre, mean, before, fewer), spread = state.take(places, axis=2), self.laws[d].sd[groups]
        innermost = d == len(self.levels) - 1
        if innermost and count > _HERMITE[-1]:
            rule, ends = (
                rules.legendre(count // 3),
                rules.stretches(functools.partial(self._log, groups, outer), centre[:, None]),
            )
            origin, width = (np.repeat(x, count // 3, axis=1) for x in (ends[:, :-1], np.diff(ends, axis=1)))
        else:
            rule, origin, width = rules.hermite(count), centre[:, None], spread
        nodes = origin + width * rule.points[:, None]
        inside: list[Sheet] | list[Evaluated]
        if innermost:
            terms, inside = self._rows(groups, outer, nodes, self.order)
            shortfall = 0.0
        else:
            terms, inside = self._inner(d, groups, _joined(outer, nodes), np.outer(importance, rule.shares).ravel())
            terms, shortfall = terms.reshape(nodes.shape), sum(sheet.shortfall for sheet in inside)
        terms += np.log(width) + (rule.log_weights[:, None] - LOG_ROOT_2PI) - 0.5 * nodes * nodes
        top = terms.max(axis=1, keepdims=True)
        shares = np.exp(terms - top)
        total = shares.sum(axis=1, keepdims=True)
        shares /= total
        log_integral, errors = (top + np.log(total))[:, 0], rule.errors(shares)
        if rule.stretches is None and np.isfinite(before).any():
            # The probes misjudge a long tail or a cliff, either way. What a rule with fewer nodes missed bounds them:
            # on such an integrand the error's log grows only with the root of the nodes.
            missed = np.abs(log_integral - before)
            change = missed + np.abs((shares * nodes).sum(axis=1) - mean) / (5 * spread)
            errors = np.fmin(np.fmax(errors, missed ** np.sqrt(count / fewer)), change**1.1)
        sheet = Sheet(d, groups, places, outer, nodes, shares, log_integral, np.ones(0, bool), shortfall, inside)
        return sheet, importance @ errors

    def _inner(self, d: int, groups: Integers, outer: Array, importance: Array) -> tuple[Array, list[Sheet]]:
        """The log of the integral over all later dimensions, at each node."""
        if (below := self.below(d, groups)) is not None:
            groups, outer = below[0], outer[..., below[1]]
        sheets, logs = list(self._sheets(d + 1, groups, outer, importance)), np.empty(outer.shape[1:])
        for sheet in sheets:
            logs[:, sheet.places] = sheet.log_integral
        if below is None:
            return logs, sheets
        within = self.groups.within[self.levels[d]]
        return sum_runs(logs if within is None else logs * within[groups], below[2]), sheets

    def _log(self, groups: Integers, outer: Array, nodes: Array) -> Array:
        return self._rows(groups, outer, nodes, 0)[0] - nodes**2 / 2

    def _rows(self, groups: Integers, outer: Array, nodes: Array, order: int) -> tuple[Array, list[Evaluated]]:
        """The log-likelihood of the innermost groups' rows at each node."""
        terms, evaluated = self._exact_terms(groups, outer, nodes), []
        for part, whole in zip(self.groups.parts, self.integrand.pieces, strict=True):
            positions, owner, sizes = members(part.bounds, groups)
            if len(positions):
                piece, inner = whole.take(positions), nodes.take(owner, axis=2)
                loglik = piece.loglik(self.integrand.plan.rows, on_nodes(piece, outer[..., owner], inner), order)
                terms += sum_runs(np.broadcast_to(piece.weighted(loglik.value), inner.shape), sizes)
                evaluated.append(Evaluated(part.rows[positions], owner, piece, inner, loglik))
        return terms, evaluated

    def _exact_terms(self, groups: Integers, outer: Array, nodes: Array) -> Array:
        if (exact := self.exact) is None:
            return np.zeros(nodes.shape)
        centre, gradient, curvature = (at_rows(x, groups) for x in (exact.centre, exact.gradient, exact.curvature))
        away, last = outer - centre[:-1, None], nodes - centre[-1]
        slopes = gradient[:, None] - np.einsum("deg,eog->dog", curvature[:, :-1], away)
        level = exact.value[groups] + ((gradient[:-1, None] + slopes[:-1]) * away).sum(axis=0) / 2
        return level[:, None] + last * (slopes[-1][:, None] - curvature[-1, -1] / 2 * last)


def on_nodes(piece: Piece, outer: Array, inner: Array) -> dict[str, Array]:
    """The indices, of which those with effects are (outer nodes × nodes × rows)."""
    index = piece.shifted(outer)
    return index | {name: index[name][:, None] + slopes[-1] * inner for name, slopes in piece.loads.items()}


def leaves(quadrature: Quadrature, sheet: Sheet, reaching: Array) -> Iterator[tuple[Sheet, Array]]:
    """The innermost sheets under one, each with its nodes' posterior shares. `reaching` are its outer nodes'."""
    joint = sheet.shares * (reaching * sheet.settled)[:, None]
    if sheet.dimension == len(quadrature.levels) - 1:
        yield sheet, joint
        return
    joint, below = joint.reshape(-1, len(sheet.groups)), quadrature.below(sheet.dimension, sheet.groups)
    joint = joint if below is None else joint[:, below[1]]
    nested = (leaves(quadrature, inner, joint[:, inner.places]) for inner in sheet.inside if isinstance(inner, Sheet))
    yield from itertools.chain.from_iterable(nested)
