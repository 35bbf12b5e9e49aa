"""Degrees of freedom from the units' leverage, for any answer, without the rows.

For a gradient c put j = L'c, a_g = j'A_g j and p_g = A_g(I − A_g)^(−1/2)·j. Under the working model the estimated
variance is a quadratic form whose matrix M has a_g on its diagonal and −p_g'p_h elsewhere. Its degrees of freedom are
(tr M)²/tr M² (Bell and McCaffrey 2002). A joint test matches a Wishart law in the same way (Tipton and Pustejovsky
2015).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import linalg

from cornerfit.errors import warn
from cornerfit.inference.leverage import traces
from cornerfit.inference.leverage.outline import UNSETTLED, Outline, bounded, ceiling_of, key_of
from cornerfit.inference.leverage.spectra import by_size
from cornerfit.numerics import Array, Integers, Mask, Value

LONE_SHARE = 0.25  # of an answer's variance, in directions that one unit alone identifies, from which it has no error
_MOST_EXACT = 2e6  # operations for one answer; beyond them an upper bound stands in for tr M²
_NUMBERS_AT_ONCE, _BATCH = 2**20, 32
_CANCELLED = 1e-11  # a parameter's part in an answer, beside the largest, that is only rounding
_ROUNDING, _PIVOT = 1e-8, 0.1327  # of a function's standard deviation, and of the largest load


@dataclass(frozen=True)
class Leverage:
    """A_g = Σ value · vector · vector' over the unit's eigenvalues that are kept, plus its share of `rest`.

    A value of 1 marks a direction that the unit alone identifies. `root` is L for the user's coefficients, and `spread`
    is the standard deviation of those that lie outside it, such as σ. A unit stands for `copies` like it, so that one
    can stand for all the light ones, and its variance is `weights` times its information.

    If `reveals_rows`, some unit is a row or little more. A saved fit then keeps only what lone units identify, and
    an `outline` of the rest.
    """

    root: Array
    spread: Array
    owners: Integers
    values: Array
    vectors: Array
    rest: Array
    shares: Array
    copies: Array
    weights: Array
    lone_share: float = LONE_SHARE
    reveals_rows: bool = False
    outline: Outline | None = None

    @staticmethod
    def even(df: float) -> Leverage:
        """That of equal units, which give every answer the same degrees of freedom."""
        none, units = np.empty((0, 0)), np.array([df + 1.0])
        return Leverage(none, np.empty(0), np.empty(0, np.int64), np.empty(0), none, none, 1 / units, units, np.ones(1))

    @property
    def varies(self) -> bool:
        """Whether answers differ in their degrees of freedom."""
        return bool(len(self.values)) or self.outline is not None

    @property
    def common_df(self) -> float | None:
        """The degrees of freedom of every answer, if no unit is heavy."""
        if self.varies:
            return None
        parts = self.shares * self.weights
        return max(float((self.copies @ parts) ** 2 / (self.copies @ parts**2)) - 1, 1.0)

    @property
    def has_lone_units(self) -> bool:
        return bool(self._lone.any())

    @cached_property
    def _lone(self) -> Mask:
        return self.values >= 1

    @cached_property
    def _live(self) -> Array:
        return np.where(self._lone, 0.0, self.values)

    @cached_property
    def _buckets(self) -> list[tuple[Integers, Integers]]:
        return list(by_size(self.owners))

    @cached_property
    def _known(self) -> dict[str, float]:
        """The degrees of freedom of the parameters, and of the tests of whole parameters, that have been asked for."""
        return {} if self.outline is None else dict(self.outline.known)

    @cached_property
    def _ceiling(self) -> Array | None:
        """That of the outline which saving leaves, if it leaves one."""
        if self.outline is not None:
            return self.outline.ceiling
        if not (self.reveals_rows and self.varies):
            return None
        largest = np.zeros(len(self.shares))
        np.maximum.at(largest, self.owners, self._live)
        mass, lone = self.copies * self.weights, np.pad(self.vectors[self._lone], ((0, 0), (0, 1)))
        least = np.linalg.eigvalsh(self._sum(mass) + lone.T @ lone)[0]  # 1, but for weights and absorbed levels
        noise = self._sum(mass * self.weights * (largest / (1 - largest) + self.shares / (1 - self.shares)))
        return ceiling_of(noise / max(least, 1e-6) ** 2)

    def _sum(self, factors: Array) -> Array:
        """Σ factor·A_g, with a last coordinate for the flat ones."""
        flat = factors @ self.shares
        own = (self.vectors.T * (self._live * factors[self.owners])) @ self.vectors
        return np.asarray(linalg.block_diag(own + flat * self.rest, flat))

    @property
    def _affordable(self) -> bool:
        units, rank = len(self.shares), len(self.rest)
        return units * rank * min(units, rank) <= _MOST_EXACT

    def by_unit(self, factors: Value) -> Any:
        """The matrix that sums rows, one for each eigenvalue and each times its factor, into rows by unit."""
        entries = np.arange(len(self.owners))
        return scipy.sparse.csr_array((factors, (self.owners, entries)), shape=(len(self.shares), len(entries)))

    def _responses(self, loads: Array, rest: Array) -> Array:
        """p_g as (units × answers × coordinates), from the answers' loads on the vectors and parts in the rest."""
        found = _response(self.shares)[:, None, None] * rest
        shrunk = loads * _response(self._live)[:, None]
        for units, entries in self._buckets:
            found[units, :, : len(self.rest)] += shrunk[entries].swapaxes(1, 2) @ self.vectors[entries]
        return found * np.sqrt(self.weights)[:, None, None]

    def _parts(self, gradients: Array) -> tuple[Array, Array]:
        return gradients @ self.root, np.linalg.norm(gradients * self.spread, axis=1)

    def of_gradients(self, gradients: Array) -> Array:
        """`degrees`, from gradients by the user's coefficients. A single parameter's are always exact."""
        parts = np.abs(gradients) * np.hypot(np.hypot.reduce(self.root, axis=1, initial=0.0), self.spread)
        involved = parts > _CANCELLED * parts.max(axis=1, keepdims=True)
        single, df = involved.sum(axis=1) == 1, np.empty(len(gradients))
        if not single.all():
            df[~single] = self.degrees(*self._parts(gradients[~single]))
        positions = np.nonzero(involved[single])[1]
        known = self._known if self.outline is None else dict(self._known)  # a bound is not to pass for known
        # In fixed batches, so that not even the last digit depends on what was asked before.
        for batch in {at // _BATCH for at in positions if key_of(at) not in known}:
            own = np.arange(len(self.root))[batch * _BATCH : (batch + 1) * _BATCH]
            found = self._from_units(self.root[own], np.abs(self.spread[own]), exact=True)
            known.update(
                {key: df for key, df in zip(map(key_of, own), found.tolist(), strict=True) if key not in known}
            )
        df[single] = [known[key_of(at)] for at in positions]
        return df

    def degrees(self, moved: Array, outside: Array, exact: bool = True) -> Array:
        """For answers with j = `moved`, and the standard deviation `outside` it. NaN if one unit identifies it.

        Unless `exact`, the result is a lower bound, which is far cheaper and close where no unit dominates.
        """
        if self._ceiling is None:
            return self._from_units(moved, outside, exact)
        df, settled = self._from_ceiling(moved, outside)
        if not settled.all():
            df[~settled] = self._from_units(moved[~settled], outside[~settled], exact)
        return df

    def _lone_parts(self, moved: Array, outside: Array) -> tuple[Array, Array, Mask]:
        """The answers at a common size, the variance outside them, and which of them a single unit identifies."""
        size = np.maximum(np.abs(moved).max(axis=1, initial=1e-300), outside)  # fourth powers would underflow
        moved, outside = moved / size[:, None], np.square(outside / size)
        if not self.has_lone_units:
            return moved, outside, np.zeros(len(moved), bool)
        vectors = self.vectors[self._lone]
        loads = vectors @ moved.T
        lone = self.by_unit(1.0 * self._lone)[:, np.flatnonzero(self._lone)] @ np.square(loads)
        alone = lone.max(axis=0) > self.lone_share * (np.square(moved).sum(axis=1) + outside)
        return moved, outside + self.copies @ lone, alone  # its variance is borrowed from all units

    def _outlined(self, moved: Array, outside: Array) -> Array:
        """The squared coordinates that the ceiling applies to. `outside` is a variance."""
        lone = self.vectors[self._lone]
        return np.column_stack([np.square(moved - moved @ lone.T @ lone), outside])

    def _from_ceiling(self, moved: Array, outside: Array) -> tuple[Array, Mask]:
        moved, outside, alone = self._lone_parts(moved, outside)
        df, settled = bounded(np.asarray(self._ceiling), self._outlined(moved, outside))
        return np.where(alone, np.nan, df), settled | alone

    def _from_units(self, moved: Array, outside: Array, exact: bool) -> Array:
        """A loaded fit that lacks the units says so, and gives the ceiling's."""
        if self.outline is not None:
            warn(UNSETTLED)
            return self._from_ceiling(moved, outside)[0]
        exact = exact and self._affordable
        size = len(self.values) + len(self.shares) * (len(self.rest) + 1 if exact else 1)
        pieces = np.array_split(np.arange(len(moved)), 1 + len(moved) * size // _NUMBERS_AT_ONCE)
        plain, inflated = (self._live, self.shares), (self._live / (1 - self._live), self.shares / (1 - self.shares))
        sums = [self._weighted_sums(*factors) for factors in (plain, inflated)]
        return np.concatenate([self._degrees(moved[rows], outside[rows], sums, exact) for rows in pieces])

    def _weighted_sums(self, values: Array, shares: Array) -> Any:
        """As `by_unit`, for rows of which the last is the rest's, and with the units' weights."""
        own = self.by_unit(values * self.weights[self.owners])
        return scipy.sparse.hstack([own, scipy.sparse.csr_array((shares * self.weights)[:, None])], format="csr")

    def _degrees(self, moved: Array, outside: Array, sums: list[Any], exact: bool) -> Array:
        moved, outside, alone = self._lone_parts(moved, outside)
        loads, through = self.vectors @ moved.T, moved @ self.rest
        squared = np.empty((len(loads) + 1, len(moved)))
        np.square(loads, out=squared[:-1])
        squared[-1] = np.einsum("ij,ij->i", through, moved) + outside
        parts = sums[0] @ squared
        if exact:
            responses = self._responses(loads, np.column_stack([through, np.sqrt(outside)]))
            own = self.copies @ np.square(np.square(responses).sum(axis=2))
            products = _smaller_gram((responses * np.sqrt(self.copies)[:, None, None]).swapaxes(0, 1))
            squares = self.copies @ np.square(parts) + np.maximum(np.square(products).sum(axis=(1, 2)) - own, 0.0)
        else:
            squares = self.copies @ (parts * (sums[1] @ squared))
        df = np.divide(np.square(self.copies @ parts), squares, out=np.full(len(moved), np.inf), where=squares > 0)
        return np.where(alone, np.nan, np.maximum(df, 1.0))

    def wishart_df(self, gradients: Array) -> float:
        """The degrees of freedom of these functions' estimated covariance; NaN if one unit identifies a mix of them."""
        if self.common_df is not None:
            return self.common_df
        if len(gradients) == 1 and self._ceiling is not None:
            return float(self.of_gradients(gradients)[0])
        positions = np.flatnonzero(gradients.any(axis=0))
        if len(positions) != len(gradients):
            return self._wishart_df(gradients)
        if (key := key_of(positions)) in self._known:
            return self._known[key]
        df = self._wishart_df(1.0 * (positions[:, None] == np.arange(gradients.shape[1])))
        if self.outline is None:
            self._known[key] = df
        return df

    def _orthonormal(self, gradients: Array) -> tuple[Array, Array, Array]:
        """Functions with the same span: their parts in the coordinates and outside them, and the triangle that takes
        mixes of the given functions to mixes of these."""
        outside = gradients * self.spread
        both = np.hstack([gradients @ self.root, outside[:, outside.any(axis=0)]])
        sizes = np.abs(both).max(axis=1, initial=1e-300)
        axes, triangle = np.linalg.qr((both / sizes[:, None]).T)
        return axes.T[:, : len(self.rest)], axes.T[:, len(self.rest) :], triangle * sizes

    def _lone_mixes(self, moved: Array) -> Array:
        """The mixes of orthonormal functions that a single unit identifies, one in each row."""
        lone, found = self.vectors[self._lone] @ moved.T, [np.empty((0, len(moved)))]
        for _, entries in by_size(self.owners[self._lone]):
            _, sizes, mixes = np.linalg.svd(lone[entries], full_matrices=False)
            found.append(mixes[np.square(sizes) > self.lone_share])
        return np.vstack(found)

    def testable(self, gradients: Array) -> Array:
        """Mixes of these functions, one in each row, that are orthogonal to those that a single unit identifies.

        Functions are eliminated in their order, so that those which such a unit does not touch stay as they are.
        """
        moved, _, triangle = self._orthonormal(gradients)
        sizes = np.hypot.reduce(triangle, axis=0, initial=1e-300)
        mixes = np.eye(len(gradients))
        for barred in self._lone_mixes(moved) @ triangle / sizes:
            loads = mixes @ barred
            loads[np.abs(loads) < _ROUNDING] = 0.0
            if loads.any():
                first = np.argmax(np.abs(loads) > _PIVOT * np.abs(loads).max())
                mixes = np.delete(mixes - np.outer(loads / loads[first], mixes[first]), first, axis=0)
        mixes = mixes / sizes
        return mixes / np.abs(mixes).max(axis=1, keepdims=True)

    def _wishart_df(self, gradients: Array) -> float:
        moved, outside, _ = self._orthonormal(gradients)
        if len(self._lone_mixes(moved)):
            return np.nan
        count, loads = len(moved), self.vectors @ moved.T
        lone = loads[self._lone]
        borrowed = lone * np.sqrt(self.copies[self.owners[self._lone], None])
        outside = np.transpose(np.linalg.qr(np.vstack([outside.T, borrowed, np.zeros((1, count))]), mode="r"))
        if self._ceiling is not None:
            squares = self._outlined(moved, np.square(outside).sum(axis=1)).sum(axis=0, keepdims=True)
            (df,), (settled,) = bounded(self._ceiling, squares, count)
            if self.outline is not None and not settled:
                warn(UNSETTLED)
            if settled or self.outline is not None:
                return float(df)
        rest = moved @ self.rest @ moved.T + outside @ outside.T
        mass = self.copies * self.weights
        mean = (loads.T * (self._live * mass[self.owners])) @ loads + (mass @ self.shares) * rest
        values, vectors = np.linalg.eigh(mean)
        standard = vectors / np.sqrt(np.maximum(values, 1e-12 * values.max()))
        loads, rest = loads @ standard, standard.T @ rest @ standard
        if not self._affordable:
            variance = self._paired(loads, rest, self._live / (1 - self._live), self.shares / (1 - self.shares))
        else:
            between = self._between(loads, standard.T @ np.hstack([moved @ self.rest, outside]))
            variance = self._paired(loads, rest, self._live, self.shares) + max(between, 0.0)
        return count * (count + 1) / variance

    def _paired(self, loads: Array, rest: Array, values: Array, shares: Array) -> float:
        """Σ tr(a)·tr(b) + tr(ab) over the units, where a is J'A_gJ and b is the same with other values and shares."""
        lengths, with_rest = np.square(loads).sum(axis=1), np.einsum("ij,ij->i", loads @ rest, loads)
        a, b = self.by_unit(self._live), self.by_unit(values)
        total = (a @ lengths + self.shares * np.trace(rest)) * (b @ lengths + shares * np.trace(rest))
        total += shares * (a @ with_rest) + self.shares * (b @ with_rest) + self.shares * shares * np.square(rest).sum()
        for units, entries in self._buckets:
            products = np.square(loads[entries] @ loads[entries].swapaxes(1, 2))
            total[units] += np.einsum("ui,uij,uj->u", self._live[entries], products, values[entries])
        return float(total @ (self.copies * self.weights**2))

    def _between(self, loads: Array, rest: Array) -> float:
        """Σ (tr P_g'P_h)² + tr (P_g'P_h)² over pairs of different units."""
        responses = self._responses(loads, rest)
        own = responses @ responses.swapaxes(1, 2)
        alike = self.copies @ (np.square(np.trace(own, axis1=1, axis2=2)) + np.square(own).sum(axis=(1, 2)))
        responses = responses * np.sqrt(self.copies)[:, None, None]
        total = np.square(_smaller_gram(responses.reshape(len(responses), -1))).sum()
        if not traces.cheaper_by_factors(responses, len(loads)):
            return float(total + traces.of_matrices(responses) - alike)
        sizes = np.sqrt(self.copies * self.weights)
        left, shares = loads * (_response(self._live) * sizes[self.owners])[:, None], _response(self.shares) * sizes
        return float(total + traces.of_low_rank(responses, self.owners, left, self.vectors, shares, rest) - alike)

    def without_rows(self, gradients: Array) -> Leverage:
        """What may be saved. The parameters with these gradients, and the tests so far, keep their exact figures."""
        if self.outline is not None or self._ceiling is None:
            return self
        self.of_gradients(gradients)
        owners, vectors = np.unique(self.owners[self._lone], return_inverse=True)[1], self.vectors[self._lone]
        copies = self.copies[np.unique(self.owners[self._lone])] if len(owners) else np.ones(1)
        return replace(
            self,
            owners=owners,
            values=self.values[self._lone],
            vectors=vectors,
            rest=np.zeros_like(self.rest),
            shares=np.zeros_like(copies),
            copies=copies,
            weights=np.ones_like(copies),
            reveals_rows=False,
            outline=Outline(self._ceiling, dict(self._known)),
        )


def _response(values: Array) -> Array:
    return values / np.sqrt(1 - values)


def _smaller_gram(matrices: Array) -> Array:
    """X'X or XX', which have the same nonzero eigenvalues."""
    flipped = matrices.swapaxes(-1, -2)
    return matrices @ flipped if matrices.shape[-2] < matrices.shape[-1] else flipped @ matrices
