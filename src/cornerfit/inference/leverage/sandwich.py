"""The corrected sandwich for one way of grouping the rows: HC2 for rows, and CR2 for clusters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import linalg

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.passes.groups import joint_key
from cornerfit.errors import CornerfitError
from cornerfit.inference.leverage.absorbed import Absorbed, absorbed
from cornerfit.inference.leverage.degrees import LONE_SHARE, Leverage
from cornerfit.inference.leverage.spectra import Spectra
from cornerfit.inference.leverage.units import FLAT_AT_LEAST, Units, clusters_as_units, exact_totals, rows_as_units
from cornerfit.inference.leverage.working import KindsIn, working_model
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.scaling import spectrum
from cornerfit.numerics.sparsity import product

_LONE = 1 - 1e-6  # the eigenvalue from which a unit alone identifies a direction
_LONE_AMONG_FACTORS = 0.97  # the same where the leverage of several absorbed factors is approximate
# A fit keeps the eigenvalues above the first of these whose vectors are few enough. The others go into a summary.
_KEPT = (0.0, 0.0025817, 0.0051633, 0.010327, 0.020653, 0.041307, 0.082613)
_MOST_NUMBERS = 50_000
_MOST_UNEVEN = 1e6  # the ratio of two directions' errors at which the smaller variance keeps four digits


@dataclass(frozen=True)
class Sandwich:
    """In coordinates in which the working information is the identity, and which `whitening` takes to the parameters.

    `inner` is the covariance, and `scales` the standard deviations that the working model expects of it. `heavy` has
    the heavy units' uncorrected influences, each of which occurs `copies` times, and `light` is a root of the others'.
    """

    count: int
    whitening: Array
    lift: Array
    inner: Array
    scales: Array
    leverage: Leverage
    heavy: Array
    copies: Array
    light: Array
    totals: Callable[[], tuple[Integers, Array]]  # each cluster's key and corrected influence, which a survey centres
    borrowed: Array  # the part of `inner` that comes from no unit

    def inner_for(self, other: Sandwich) -> Array:
        """The covariance in the coordinates of another."""
        change = linalg.solve_triangular(other.whitening, self.whitening)
        return change @ self.inner @ change.T


def sandwiches(
    data: Dataset, estimate: Estimate, kinds_in: KindsIn, groupings: list[tuple[str, ...]], score: Array | None = None
) -> list[Sandwich]:
    """One for each grouping, given by the roles of its keys; none stands for independent rows.

    If the scores add up to `score` and not to zero, they are taken as they would be after one Newton step.
    """
    model, found = absorbed(working_model(data, estimate, kinds_in), data, estimate), []
    exact = exact_totals(model.working, data) if any(groupings) and model.working.total is None else None
    for roles in groupings:

        def grouping(columns: Columns, roles: tuple[str, ...] = roles) -> Integers:
            return joint_key(*(columns[role] for role in roles)) if len(roles) == 2 else np.asarray(columns[roles[0]])

        own = model.by_clusters(data, grouping) if roles else model.by_rows(data.frequency)
        units = clusters_as_units(own, data, grouping, exact) if roles else rows_as_units(own, data)
        found.append(_corrected(own, units, score))
    return found


def _corrected(model: Absorbed, units: Units, score: Array | None) -> Sandwich:
    working, heavy, rank = model.working, units.heavy, model.working.rank
    whitening = np.eye(len(working.sections))
    whitening[:rank, :rank] = working.root(units.totals.information)
    influence, root = (
        linalg.solve_triangular(whitening, working.influence),
        working.directions @ whitening[:rank, :rank],
    )
    squared = None if units.totals.squared is None else root.T @ units.totals.squared @ root
    shrunk = root.T if working.on_scores else influence  # takes scores to what the fit is taken to have shrunk
    plain = product(shrunk, heavy.scores).T
    moved, traces, largest = plain.copy(), np.zeros(len(plain)), []
    centre = np.zeros(len(influence)) if score is None else shrunk @ score
    shares = np.minimum(heavy.shares, _LONE)[:, None]
    moved[:, rank:] = (moved[:, rank:] - shares * centre[rank:]) / np.sqrt(1 - shares)
    least, above = _KEPT[0], np.zeros(len(_KEPT))
    for batch in (found for found in units.spectra(root) if len(found.values)):
        traces += np.bincount(batch.owners, batch.values, len(traces))
        lone = batch.values > (_LONE_AMONG_FACTORS if model.approximate else _LONE)
        batch = batch._replace(values=np.where(lone, 1.0, batch.values))
        loads = np.einsum("ij,ij->i", batch.vectors, plain[batch.owners, :rank])
        wanted = _inflation(batch, squared, heavy.weights) * (loads - batch.values * (batch.vectors @ centre[:rank]))
        starts = np.flatnonzero(np.diff(batch.owners, prepend=-1, append=-1))  # a unit's vectors come together
        adder = scipy.sparse.csr_array((wanted - loads, np.arange(len(loads)), starts))
        moved[batch.owners[starts[:-1]], :rank] += adder @ batch.vectors
        above += heavy.copies[batch.owners] @ np.greater.outer(batch.values, _KEPT)
        least = next((cut for cut, count in zip(_KEPT, above, strict=True) if count * rank <= _MOST_NUMBERS), _KEPT[-1])
        largest.append(batch.take(batch.values > least))
    kept = Spectra.joined([batch.take(batch.values > least) for batch in largest], rank)
    if working.on_scores:
        onward = _onward(root, influence)
        plain, moved, influence = plain @ onward, moved @ onward, (root @ onward).T
    values, vectors, sizes = spectrum(units.light)
    light = influence @ (sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0.0)))
    inner = blocks.gram([moved.T], heavy.copies) + light @ light.T

    # Absorbed levels leave a unit only a fraction of its degrees of freedom.
    left = np.divide(heavy.traces, traces, out=np.ones(len(traces)), where=bool(model.equations) & (traces > 1e-9))
    leverage = _summarised(units, kept, heavy.copies * np.minimum(left, 1.0), traces, working.flat, least > 0)
    scales, borrowed, blind = _scales(inner, leverage, working.sections)
    lift = working.lift @ whitening
    if len(kept.values):
        spread = np.linalg.norm(lift[:, rank:] * scales[rank:], axis=1)
        for factors in model.equations:
            own = np.sqrt(
                np.divide(1.0, factors.information, where=factors.information > 0, out=0 * factors.information)
            )
            spread[factors.positions] = scales[working.sections == factors.term].max(initial=0.0) * own
        leverage = replace(
            leverage,
            root=lift[:, :rank] * scales[:rank],
            spread=spread,
            lone_share=1e-9 if blind else LONE_SHARE,
        )

    def totals() -> tuple[Integers, Array]:
        assert units.clusters is not None
        keys, chosen, scores, inflation = units.clusters
        corrected = influence @ (np.hstack(scores) * inflation)
        corrected[:, chosen] = moved.T
        return keys, corrected

    return Sandwich(
        units.count, whitening, lift, inner + borrowed, scales, leverage, plain, heavy.copies, light, totals, borrowed
    )


def _onward(root: Array, influence: Array) -> Array:
    """The matrix that takes whitened scores, in rows, to their influences.

    A direction without density is open whatever its error. Its size is capped, since its square would drown the others.
    """
    left, sizes, right = np.linalg.svd(np.linalg.solve(root, influence.T))
    if sizes[0] > _MOST_UNEVEN**2 * sizes[-1]:
        raise CornerfitError(
            "Some coefficient has no residual near zero to give it an error, and rounding would then spoil the others' "
            "errors. Leave out or merge the rarest categories, or pass small_sample=False."
        )
    return np.asarray(left * np.minimum(sizes, _MOST_UNEVEN * sizes[-1]) @ right)


def _inflation(spectra: Spectra, squared: Array | None, weights: Array) -> Array:
    """The factor that undoes the fit's shrinking of a score along each vector; 0 where nothing is left of it.

    Sampling weights say nothing of precision, so under them the other units' part of the residual is not λ(1 − λ).
    """
    values = spectra.values
    others = values * (1 - values)
    if squared is not None:
        whole = np.einsum("ij,ij->i", spectra.vectors @ squared, spectra.vectors)
        others = values * np.maximum(whole / weights[spectra.owners] - values, 0.0)
    return np.divide(1.0, np.sqrt(np.square(1 - values) + others), out=np.zeros(len(values)), where=values < 1)


def _summarised(units: Units, kept: Spectra, copies: Array, traces: Array, flat: int, dropped: bool) -> Leverage:
    """With the light units as copies of one, and all that is not `kept` shared out by its trace."""
    heavy, rank = units.heavy, kept.vectors.shape[1]
    masses, weights = max(flat, FLAT_AT_LEAST) * heavy.shares, heavy.weights
    if dropped:
        masses = masses + np.maximum(traces - np.bincount(kept.owners, kept.values, len(traces)), 0.0)
    total, weighted, squares = units.moments
    if total:
        alike = weighted**2 / squares
        masses, weights = np.append(masses, total / alike), np.append(weights, weighted / total)
        copies = np.append(copies, alike)
    rest = np.zeros((rank, rank))
    if total or dropped:
        values, vectors = np.linalg.eigh(
            np.eye(rank) - (kept.vectors.T * (kept.values * copies[kept.owners])) @ kept.vectors
        )
        rest = (vectors * np.maximum(values, 0.0)) @ vectors.T
    shares = np.minimum(masses / (copies @ masses), _LONE)
    weights = weights / ((copies * shares) @ weights)
    return Leverage(np.empty((0, 0)), np.empty(0), *kept, rest, shares, copies, weights, reveals_rows=units.small)


def _scales(inner: Array, leverage: Leverage, sections: Integers) -> tuple[Array, Array, bool]:
    """Each coordinate's typical error in its equation; the variance that lone directions borrow at that rate; and
    whether an equation has only such directions, so that there is none to borrow.

    An average over many clusters' own dummies, say, would otherwise have no variance from them at all.
    """
    lone = leverage.values >= 1
    vectors = np.zeros((np.count_nonzero(lone), len(inner)))
    vectors[:, : len(leverage.rest)] = leverage.vectors[lone] * np.sqrt(leverage.copies[leverage.owners[lone], None])
    known = np.bincount(sections, 1 - np.square(vectors).sum(axis=0))[sections]
    variances = np.bincount(sections, inner.diagonal())[sections]
    scales = np.sqrt(np.divide(variances, known, out=np.ones(len(inner)), where=known > 0.5))
    vectors *= scales
    return scales, vectors.T @ vectors, bool(np.any(known <= 0.5))
