"""The sample's distribution of w = θ'v̂ as estimates, stacked on a fit's own so that errors allow for both."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.families.instrumented.models.base import Instrumented, LinearFirstStage
from cornerfit.families.instrumented.models.mixture import Grid
from cornerfit.families.instrumented.models.stages import FirstStages
from cornerfit.numerics import Array
from cornerfit.numerics.codes import rows_by_code
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert


class Moments(NamedTuple):
    """Means of some functions of w, their derivatives by θ and by Π, and any model-based covariances."""

    values: Array
    by_control: Array
    by_first: Array
    covariance: Array = np.empty(0)
    with_first: Array = np.empty(0)

    def chained(self, by_second: Array, by_first: Array, controls: slice) -> Array:
        """The derivative of a second step's estimates, the first stages and these means by the own errors of each.

        The second step's are `by_second` and `by_first`, and θ lies at `controls` among its estimates.
        """
        (own, known), stage = by_second.shape, by_first.shape[1]
        chain = linalg.block_diag(by_second, np.eye(stage + len(self.values)))
        chain[:own, known : known + stage], chain[own + stage :, known : known + stage] = by_first, self.by_first
        chain[own + stage :] += self.by_control @ chain[controls]
        return chain


def masses(grid: Grid, data: Dataset, first: FirstStages, theta: Array) -> Moments:
    rows = data.weight()

    def by_cell(block: Block) -> Array:
        """A row has a share in four nodes only, so its sums are taken in its own cell."""
        v = first.residuals(block)
        cells, powers = grid.places(theta @ v)
        weighted, parts = block.weighted(powers), (np.vstack([powers, v]), block.designs["first"])
        sums = np.zeros((grid.size - 3, 4, sum(map(len, parts))))
        for cell, own in rows_by_code(cells):
            sums[cell] = np.dot(weighted.take(own, axis=1), np.vstack([part.take(own, axis=1) for part in parts]).T)
        return sums

    shares, slopes, squares = grid.by_node(data.sum(by_cell) / rows)
    of_v, of_z = slice(4, 4 + len(theta)), slice(4 + len(theta), None)
    values, mean_z, with_v = np.maximum(shares[:, 0], 0.0), shares[:, of_z].sum(axis=0), shares[:, of_v]
    covariance = (squares - np.outer(values, values)) / rows
    by_first = -np.kron(theta, slopes[:, of_z]).astype(float)
    return Moments(values, slopes[:, of_v], by_first, covariance, np.kron(with_v, first.inverse @ mean_z))


def _controls(model: LinearFirstStage, estimate: Estimate) -> tuple[Array, Array, float]:
    """θ, its derivative by the estimate's parameters, and σ_e, however the model holds them."""
    layout = estimate.layout
    index = {g.name: Jet.variable(g.name, estimate[g.name][0], 1) for g in layout if g.design is None}
    given = [
        model.given(index | {"location": Jet.of(0.0)}, [Jet.of(error) for error in unit])
        for unit in np.eye(len(model.endogenous))
    ]
    gradients = np.array([layout.pack(theta.first) for theta, _ in given])
    return np.array([theta.value for theta, _ in given]), gradients, float(np.exp(given[0][1].value))


def first_coefficients(model: Instrumented, estimate: Estimate) -> Array:
    return np.array([estimate[f"first.{k}"] for k in range(len(model.endogenous))])


def extremes(data: Dataset, theta: Array, coefficients: Array) -> tuple[float, float]:
    """The smallest and the largest w, given the first stages' coefficients."""

    def of_block(block: Block) -> tuple[float, float]:
        w = theta @ (block.designs["endogenous"] - coefficients @ block.designs["first"])
        return w.min(), w.max()

    ends = data.blocks.gather(of_block)
    return float(np.min(ends)), float(np.max(ends))


def grid_for(model: LinearFirstStage, data: Dataset, estimate: Estimate) -> tuple[float, float, int]:
    theta, _, noise = _controls(model, estimate)
    grid = Grid.covering(*extremes(data, theta, first_coefficients(model, estimate)), noise)
    return grid.low, grid.step, grid.size


def stacked(model: LinearFirstStage, data: Dataset, joint: Estimate, first: FirstStages) -> Estimate:
    """A joint likelihood's estimate, with its `first` stages, followed by the masses on the model's grid."""
    assert model.grid is not None
    grid, layout, rows = Grid(*model.grid), joint.layout, data.weight()
    theta, by_params, _ = _controls(model, joint)
    found = masses(grid, data, first, theta)
    firsts = np.eye(layout.size)[model.first_positions(layout)]

    def scores(block: Block) -> Scores:
        deviations = grid.shares(theta @ first.residuals(block)) - found.values[:, None]
        return Scores(np.vstack([joint.scores(block).matrix, deviations / rows]))

    def below(rows_of_masses: Array) -> Array:
        matrix = np.eye(layout.size + grid.size)
        matrix[layout.size :, : layout.size] = rows_of_masses
        return matrix

    # Under the model, the masses' own error is its regression on that of the first stages, plus an independent rest.
    on_first = found.with_first @ np.kron(invert(first.covariance), invert(first.inverse))
    values, vectors = np.linalg.eigh(found.covariance - on_first @ found.with_first.T)
    rest, shared = vectors * np.sqrt(np.maximum(values, 0.0)), below(on_first @ firsts)
    own = joint.bread if joint.covariance is None else joint.covariance
    return replace(
        joint,
        layout=Layout([*layout, *grid.groups()]),
        params=np.append(joint.params, found.values),
        bread=linalg.block_diag(joint.bread, np.eye(grid.size)),
        scores=scores,
        covariance=shared @ linalg.block_diag(own, rest @ rest.T) @ shared.T,
        jacobian=below(found.by_control @ by_params + found.by_first @ firsts),
        statistics=joint.statistics | {"unlisted_parameters": -grid.size},
        constraints=joint.constraints and joint.constraints.extended(grid.size),
    )
