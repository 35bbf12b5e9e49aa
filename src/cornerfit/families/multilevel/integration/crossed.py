"""Crossed effects by Laplace's approximation: the log density at its mode, less half the log of its curvature."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cornerfit.engine import indices
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes.groups import sum_by_code
from cornerfit.families.multilevel.integration.elimination import Eliminated, Factor, Pattern, Slab, in_threads
from cornerfit.families.multilevel.integration.integrand import Integrand, at_rows, column_of
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet, Pair, pair

_MOST_STEPS = 100
_AT_MODE = 1e-15  # the squared distance from it, in posterior standard deviations
_CENTRED = 1e-7  # twice what a better tilt could add to the value
_STEP = 1e-5  # of a third derivative's difference, in posterior standard deviations of the index
Terms = Mapping[str, Value]


class _AtEffects:
    """A slab's rows at some effects. Unless `curved`, they have only first derivatives."""

    def __init__(self, slab: Slab, integrand: Integrand, effects: Array, curved: bool) -> None:
        self.slab, self.integrand, self.block, self.effects = slab, integrand, integrand.groups.block, effects
        self.loads, self.rows = integrand.loads, self._loglik({}, 1 + curved)
        self.value, self.slope = float(self.rows.value), slab.total(self._by_effects(self.rows.first))

    @property
    def v(self) -> Array:
        """(dimensions × rows)."""
        return self.effects.take(self.slab.places)

    def curvature(self) -> Array:
        terms = (slopes[:, None] * self._by_effects(self._second(self.rows, k)) for k, slopes in self.loads.items())
        return -np.asarray(sum(terms))

    def eliminated(self) -> Eliminated:
        return Eliminated(self.slab, self.curvature())

    def _loglik(self, shifts: Mapping[str, float], order: int = 2) -> Jet:
        """With some indices moved. The value is the rows' total."""
        zeros, v, value = functools.partial(np.zeros, self.block.size), self.v, 0.0
        first, second = defaultdict[str, Array](zeros), defaultdict[Pair, Array](zeros)
        for part, piece in zip(self.integrand.groups.parts, self.integrand.pieces, strict=True):
            index = piece.shifted(v.take(part.rows, axis=1))
            index |= {name: index[name] + shift for name, shift in shifts.items()}
            rows = piece.loglik(self.integrand.plan.rows, index, order)
            value += piece.block.total(rows.value)
            for name, values in rows.first.items():
                first[name][part.rows] = values
            for names, values in (rows.second or {}).items():
                second[names][part.rows] = values
        return Jet(value, dict(first), dict(second))

    def _second(self, rows: Jet, index: str) -> dict[str, Value]:
        return {name: (rows.second or {}).get(pair(index, name), 0.0) for name in self.integrand.fixed}

    def _by_effects(self, by_index: Terms) -> Array:
        return np.asarray(sum(slopes * by_index.get(name, 0.0) for name, slopes in self.loads.items()))

    def bending(self, layout: Layout, covariances: Array) -> tuple[Array, Array]:
        """The gradient with the effects held, and the determinant's slopes by the effects."""
        shared = {name: (covariances * slopes).sum(axis=1) for name, slopes in self.loads.items()}
        bent: dict[str, Value] = dict.fromkeys(self.integrand.fixed, 0.0)
        for name, slopes in self.loads.items():
            step = _STEP * np.sqrt(np.mean((shared[name] * slopes).sum(axis=0))) or _STEP
            up = self._loglik({name: step})
            for other in self.loads:
                covariance = (shared[other] * slopes).sum(axis=0)
                above, below = self._second(up, other), self._second(self.rows, other)
                bent = {j: bent[j] + covariance * (above[j] - below[j]) / (2 * step) for j in bent}
        first, v = {name: self.rows.first.get(name, 0.0) + values for name, values in bent.items()}, self.v
        for loading in self.integrand.plan.loadings if layout.size else ():
            d, second = loading.dimension, self._second(self.rows, loading.index)
            own = first[loading.index] * v[d] + sum(second[k] * shared[k][d] for k in self.loads)
            first[loading.name] = own * column_of(loading, self.block)
        return indices.gradient(layout, self.block, first), self.slab.total(self._by_effects(bent))

    def drifted(self, layout: Layout, drift: Array) -> Array:
        """What a small move of the effects adds to the gradient."""
        rows, v, drift = self.rows, self.v, drift.take(self.slab.places)
        first: dict[str, Value] = dict.fromkeys(self.integrand.fixed, 0.0)
        for name, slopes in self.loads.items():
            moved, second = (slopes * drift).sum(axis=0), self._second(rows, name)
            first = {j: first[j] + second[j] * moved for j in first}
        for loading in self.integrand.plan.loadings:
            d = loading.dimension
            own = first[loading.index] * v[d] + rows.first.get(loading.index, 0.0) * drift[d]
            first[loading.name] = own * column_of(loading, self.block)
        return indices.gradient(layout, self.block, first)

    def _slots(self) -> dict[str, tuple[str, Value]]:
        """For each parameter's own index, the one that it feeds and its factor there."""
        slots: dict[str, tuple[str, Value]] = {name: (name, 1.0) for name in self.integrand.fixed}
        v = self.v
        for loading in self.integrand.plan.loadings:
            slots[loading.name] = loading.index, v[loading.dimension] * column_of(loading, self.block)
        return slots

    def known_information(self, layout: Layout) -> Array:
        """That if the effects were regressors."""
        second, slots = self.rows.second or {}, self._slots()
        known = {
            pair(a, b): second.get(pair(slots[a][0], slots[b][0]), 0.0) * slots[a][1] * slots[b][1]
            for a, b in itertools.combinations_with_replacement(slots, 2)
        }
        return -indices.curvature(layout, self.block, known)

    def mixed(self, layout: Layout, exact: bool) -> Array:
        """Second derivatives, as (effects × parameters). Unless `exact`, without the terms whose mean is 0."""
        slots, mixed = self._slots(), np.zeros((layout.size, self.slab.size))
        by_index = {k: self._by_effects(self._second(self.rows, k)) for k in self.integrand.fixed}
        for d, places in enumerate(self.slab.places):
            terms = {name: by_index[k][d] * z for name, (k, z) in slots.items()}
            for loading in self.integrand.plan.loadings:
                if exact and loading.dimension == d:
                    terms[loading.name] += self.rows.first.get(loading.index, 0.0) * column_of(loading, self.block)
            mixed += sum_by_code(places, indices.row_gradients(layout, self.block, terms), self.slab.size)
        return mixed.T


class Near(NamedTuple):
    """From other parameters: the start, the factor for the first step, and the tilt."""

    mode: Array
    factor: Factor
    tilt: Array


class Crossed:
    """The approximation at some parameters. `mode` is the vector of all effects, at the top of the density times
    exp(`tilt`·shifts), where the shifts are the pattern's."""

    mode: Array
    factor: Factor
    slabs: list[_AtEffects]
    _bent: tuple[Array, Array] | None = None

    def __init__(self, pattern: Pattern, layout: Layout, integrand_of: Callable[[Slab], Integrand], near: Near | None):
        self.layout = layout
        self.pattern, self.value, integrands = pattern, -np.inf, in_threads(integrand_of, pattern.slabs)
        mode, step, highest = np.zeros(pattern.size) if near is None else near.mode, np.zeros(pattern.size), -np.inf
        self.tilt = np.zeros(len(pattern.shifts)) if near is None else near.tilt
        push = self.tilt @ pattern.shifts
        for _ in range(_MOST_STEPS):
            self.mode, self.slabs, curved = mode, [], [near is None] * len(integrands)  # frees the last step's rows
            self.slabs = in_threads(_AtEffects, pattern.slabs, integrands, pattern.divided(mode), curved)
            joint = float(sum(slab.value for slab in self.slabs) - mode @ mode / 2 + push @ mode)
            if not joint >= highest - 1e-10 * abs(highest):
                if not step.any():
                    return
                mode = mode - (step := step / 2)
                continue
            gradient = pattern.total([slab.slope for slab in self.slabs]) - mode + push
            if near is None and not self._factored():
                return
            highest, step = joint, (near or self).factor.solve(gradient)
            if near is None and gradient @ step < _AT_MODE * pattern.size:
                self._slope = gradient - push
                self.value = joint - float(push @ mode) - self.factor.log_determinant / 2
                return
            mode, near = mode + step, None

    @property
    def near(self) -> Near:
        return Near(self.mode, self.factor, self.tilt)

    def _bending(self) -> tuple[Array, Array]:
        """The determinant moves with the rows' curvatures, with the loadings, and through the mode."""
        if self._bent is None:
            corner = self.factor.corner()

            def bending(slab: _AtEffects, own: Eliminated) -> tuple[Array, Array]:
                return slab.bending(self.layout, own.covariances(corner, slab.curvature()))

            held, pulls = zip(*in_threads(bending, self.slabs, self.factor.slabs), strict=True)
            self._bent = np.sum(held, axis=0), self.factor.solve(self.pattern.total(pulls) + self._slope)
        return self._bent

    @property
    def drift(self) -> Array:
        """Newton's step on the value by the effects. To first order it leads from the mode to the posterior mean."""
        return self._bending()[1]

    def by_tilt(self) -> tuple[Array, Array]:
        """The value's gradient by the tilt, and roughly its information."""
        shifts = self.pattern.shifts
        return shifts @ self.drift, np.reshape([shifts @ self.factor.solve(one) for one in shifts], (len(shifts),) * 2)

    @staticmethod
    def at(pattern: Pattern, layout: Layout, theta: Array, near: Near | None = None) -> Crossed:
        return Crossed(pattern, layout, lambda slab: Integrand.at(slab.groups, layout, theta), near)

    @staticmethod
    def of(whole: Integrand, layout: Layout | None = None) -> Crossed:
        """`layout` has the parameters by which a gradient is wanted."""

        def integrand_of(slab: Slab) -> Integrand:
            fixed, loads = ({k: at_rows(x, slab.rows) for k, x in own.items()} for own in (whole.fixed, whole.loads))
            return Integrand(slab.groups, fixed, loads)

        pattern = Pattern(whole.plan, [whole.groups.block])
        return centred(functools.partial(Crossed, pattern, layout or Layout([]), integrand_of), None)

    def _factored(self) -> bool:
        vars(self).pop("factor", None)  # frees the last step's
        try:
            self.factor = Factor(self.pattern, in_threads(_AtEffects.eliminated, self.slabs))
        except np.linalg.LinAlgError:
            return False
        return bool(np.isfinite(self.factor.log_determinant))

    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance of each row's own effects, in arrays that end in rows."""
        corner = self.factor.corner()
        covariances = [
            own.covariances(corner, slab.curvature()) for slab, own in zip(self.slabs, self.factor.slabs, strict=True)
        ]
        return (self.mode + self.drift)[self.pattern.places()], self.pattern.in_rows(covariances)

    def gradient(self) -> Array:
        held, drift = self._bending()
        moved = in_threads(lambda slab, own: slab.drifted(self.layout, own), self.slabs, self.pattern.divided(drift))
        return np.sum([held, *moved], axis=0)

    def mixed(self, layout: Layout) -> Array:
        return self.pattern.total(in_threads(lambda slab: slab.mixed(layout, exact=True), self.slabs))

    def average_information(self, layout: Layout) -> Array:
        """The information if the mode were a regressor, less what the effects absorb (Gilmour, Thompson and Cullis
        1995). It is cheap, and near enough to search by."""
        total = np.sum(in_threads(lambda slab: slab.known_information(layout), self.slabs), axis=0)
        absorbed = self.factor.inverse_form(lambda slab: slab.mixed(layout, exact=False), self.slabs)
        integrand = self.slabs[0].integrand
        # A variance moves with twice its root. The scale's own curvature has that factor already.
        own = {loading.name for loading in integrand.plan.loadings}
        sizes = [group.size for group in layout]
        roots = np.repeat([group.name in own for group in layout], sizes)
        scales = np.repeat([group.index not in integrand.loads for group in layout], sizes) & ~roots
        return np.asarray((total - absorbed / (1 + np.outer(scales, scales))) * (1 + np.outer(roots, roots)))


def centred(at: Callable[[Near | None], Crossed], near: Near | None) -> Crossed:
    """The approximation at the tilt where it is highest.

    The largest factor's posteriors are skewed alike, so their modes all miss to one side. At the joint mode, the other
    factors' effects shift together to make up for that, and the price of the shift would shrink their variances.
    """
    found, length, last = at(near), 1.0, None
    for _ in range(_MOST_STEPS):
        if np.isfinite(found.value) and (last is None or found.value >= last[0]):
            slope, information = found.by_tilt()
            step = np.linalg.solve(information, slope)
            if slope @ step < _CENTRED:
                found.value += float(slope @ step) / 2
                return found
            last, length = (found.value, found.near, step), 1.0
        elif last is None:
            return found
        else:
            length /= 2
        del found  # its rows
        found = at(last[1]._replace(tilt=last[1].tilt + length * last[2]))
    return found
