"""The joint maximum as two steps, which is the form in which absorbed levels are corrected for.

Given its first stages' coefficients, the joint likelihood is highest at the control function's second step and at the
residuals' covariance Ω. Its parameters are a function of those three, and so are its errors.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.families.instrumented.models import empirical, stages
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.families.instrumented.models.empirical import Moments
from cornerfit.families.instrumented.models.stages import FirstStages, Stacked, Wider
from cornerfit.numerics import Array, Value

Reported = Callable[[Array, Array, Array], Mapping[str, Value]]
_STEP = 1e-100  # an imaginary step gives a derivative with no difference to round


@dataclass(frozen=True)
class JointFirstStages(FirstStages):
    """With the coefficients of the `joint` maximum, and their errors."""

    joint: Estimate

    @staticmethod
    def at(least: FirstStages, joint: Estimate, rows: float) -> JointFirstStages:
        moved = least.moved_to(empirical.first_coefficients(least.model, joint), rows)
        return JointFirstStages(**vars(moved), joint=joint)

    @property
    def errors(self) -> Array:
        own = self.model.first_positions(self.joint.layout)
        return self.gain * self.joint.bread[own, own]

    def influence(self, block: Block) -> Array:
        return self.joint.bread[self.model.first_positions(self.joint.layout)] @ self.joint.scores(block).matrix


def _omega(data: Dataset, first: FirstStages) -> Moments:
    """Its upper triangle."""
    (j, k), omega, rows = np.triu_indices(len(first.covariance)), first.gain * first.covariance, data.weight()
    with_z = data.sum(lambda block: np.dot(block.weighted(first.residuals(block)), block.designs["first"].T)) / rows
    one_way = np.einsum("jl,km->jklm", np.eye(len(omega)), with_z)
    by_first = -first.gain * (one_way[j, k] + one_way[k, j]).reshape(len(j), -1)
    products = omega[np.ix_(j, j)] * omega[np.ix_(k, k)] + omega[np.ix_(j, k)] * omega[np.ix_(k, j)]
    return Moments(omega[j, k], np.zeros((len(j), len(omega))), by_first, products * first.gain / rows)


def stacked(
    model: Instrumented, layout: Layout, reported: Reported, data: Dataset, first: FirstStages, control: Wider
) -> Stacked:
    """`reported` gives the groups of `layout`, and the `unit`, from the second step, the first stages and Ω."""
    omega, rows, size, known = _omega(data, first), data.weight(), len(first.covariance), control.where.start
    upper, ends = np.triu_indices(size), np.cumsum([control.size, first.coefficients.size])

    def parameters(values: Array) -> Array:
        (second, coefficients, triangle), matrix = np.split(values, ends), np.empty((size, size), values.dtype)
        matrix[upper] = matrix[upper[::-1]] = triangle
        found = reported(second, coefficients.reshape(size, -1), matrix)
        return np.hstack([*(found[group.name] for group in layout), found["unit"]])

    values = np.concatenate([control.values, first.coefficients.ravel(), omega.values])
    slopes = np.transpose([parameters(values + 1j * _STEP * step).imag for step in np.eye(len(values))]) / _STEP
    by_first = stages.by_first_stages(model, data, control)[0]
    chain = slopes[:-1] @ omega.chained(np.eye(control.size), by_first, control.where)
    # The scores follow the layout's order, in which the correction for leverage looks for each equation's.
    order = np.r_[:known, ends[0] : ends[1], known : ends[0], ends[1] : len(values)]

    def scores(block: Block) -> Scores:
        v = first.residuals(block)
        deviations = (first.gain * v[upper[0]] * v[upper[1]] - omega.values[:, None]) / rows
        return Scores(np.vstack([control.scores(block), first.influence(block), deviations])[order])

    bread = chain @ linalg.block_diag(control.bread, np.eye(len(values) - control.size))
    covariance = chain @ linalg.block_diag(control.covariance, first.errors, omega.covariance) @ chain.T
    llf = (control.estimate.llf or 0.0) - rows * (np.linalg.slogdet(2 * np.pi * first.covariance)[1] + size) / 2
    found, back, theta = parameters(values), np.linalg.inv(slopes[:-1]), control.values[control.where]
    return Stacked(
        Estimate(layout, found[:-1], bread[:, order], scores, llf, covariance),
        back[: control.size],
        found[-1],
        slopes[-1] @ back,
        float((first.gain - 1) * theta @ first.covariance @ theta),
    )
