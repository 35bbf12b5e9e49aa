"""What the estimators and tests are built from: the first stages, and second ones with added columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cornerfit.engine import indices, rank
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.newton import Maximum, NoMaximumError
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.models.model import Start
from cornerfit.families.instrumented.models.base import Instrumented
from cornerfit.numerics import Array
from cornerfit.numerics.scaling import invert

Fitter = Callable[[Dataset, Start | None], Estimate]
_WORST_CONDITION = 1e4
_PERFECT = "with them some outcomes are predicted perfectly"


@dataclass(frozen=True)
class FirstStages:
    """Least squares of each endogenous regressor on z."""

    model: Instrumented
    coefficients: Array  # regressors × columns of z
    covariance: Array  # Ω = V'V/n
    inverse: Array  # (Z'Z)⁻¹
    df: int
    lost: int = field(default=0, kw_only=True)  # the absorbed levels that errors and Ω allow for

    @staticmethod
    def of(model: Instrumented, data: Dataset, tied: bool = False) -> FirstStages:
        """`tied` allows errors that add up to zero, as those of schooling and experience do given age."""
        design = model.linear_design
        width, size = data.widths[design], len(model.endogenous)

        def stack(block: Block) -> Block:
            return block.with_designs(both=np.vstack([block.designs[design], model.regressors(block)]))

        def products(block: Block) -> Array:
            y = model.regressors(block)
            return np.vstack([np.dot(part, block.weighted(y).T) for part in (block.designs[design], y)])

        with_y = data.sum(products)
        gram = np.hstack([np.vstack([data.gram(design), with_y[:width].T]), with_y])
        factor = rank.factor(data.map(stack, both=width + size), "both", gram=gram)
        if np.count_nonzero(factor.kept < width) < width:
            raise CornerfitError("The instruments are collinear in these rows.")
        lost = np.setdiff1d(np.arange(factor.width), factor.kept)
        for column, combination in zip(lost, factor.null, strict=True):
            name, among_themselves = model.endogenous[column - width], combination[width:column].any()
            if model.needs_independence or not among_themselves:
                raise CornerfitError(
                    f"{name} is an exact combination of the instruments and the other regressors, so its first stage "
                    "has no error and the model is not identified. Leave out whichever is computed from the others."
                )
            if not tied:
                raise InapplicableError(
                    f"The first-stage error of {name} is a combination of the others', which this test cannot take."
                )
        triangle = np.empty((len(factor.kept), factor.width))
        triangle[:, factor.kept], triangle[:, lost] = factor.triangle, -factor.triangle @ factor.null[:, factor.kept].T
        root = linalg.solve_triangular(triangle[:width, :width], np.eye(width))
        errors = triangle[width:, width:]
        coefficients = (root @ triangle[:width, width:]).T
        return FirstStages(model, coefficients, errors.T @ errors / data.weight(), root @ root.T, data.count() - width)

    @property
    def design(self) -> str:
        return self.model.linear_design

    @property
    def unbiased_covariance(self) -> Array:
        return self.covariance * (1 + len(self.inverse) / self.df)

    @property
    def gain(self) -> float:
        """The variance of v over that of its residuals within the levels."""
        rows = self.df + len(self.inverse)
        return rows / max(rows - self.lost, 1)

    @property
    def errors(self) -> Array:
        """The model-based covariance of the coefficients."""
        return self.gain * np.kron(self.covariance, self.inverse)

    @property
    def unbiased_errors(self) -> Array:
        return np.kron(self.unbiased_covariance, self.inverse).astype(float)

    def moved_to(self, coefficients: Array, rows: float) -> FirstStages:
        """With other coefficients than those of least squares, and so with a larger Ω."""
        gap = coefficients - self.coefficients
        return replace(
            self, coefficients=coefficients, covariance=self.covariance + gap @ invert(self.inverse) @ gap.T / rows
        )

    def residuals(self, block: Block) -> Array:
        return self.model.regressors(block) - self.coefficients @ block.designs[self.design]

    def influence(self, block: Block) -> Array:
        """Each row's part in the error of the coefficients, one regressor after another."""
        return (self.residuals(block)[:, None] * (self.inverse @ block.designs[self.design])).reshape(-1, block.size)


class Stacked(NamedTuple):
    """An estimate from both steps, and how it stands to the second, whose parameters come first unless it says so."""

    estimate: Estimate
    seconds: Array | None = None  # the derivative of those by its own
    unit: float = 1.0  # its index over the second step's
    by_unit: Array = np.empty(0)
    counted_twice: float = 0.0  # the variance that its targets add to levels which already have it


@dataclass(frozen=True)
class Wider:
    """The second stage on x and some added columns. Its parameters are theirs, in that order, and any log σ."""

    added: Callable[[Block], Array]
    estimate: Estimate
    where: slice  # the added columns' coefficients
    certain: Mapping[str, Array]  # by factor, the side of each absorbed level that has only one, or else 0

    @staticmethod
    def of(
        model: Instrumented,
        data: Dataset,
        added: Callable[[Block], Array],
        width: int,
        failure: str,
        start: Start | None = None,
        fit: Fitter | None = None,
    ) -> Wider:
        """`fit` takes the place of the second stage's own."""
        known = data.widths["location"]
        data, certain = absorption.certain_levels(data) if absorption.roles(data.widths) else (data, {})
        wider = data.map(lambda block: _widened(block, added), location=known + width)
        # If the uncensored rows pin the added columns and leave an error, the maximum exists.
        pinned = rank.factor(wider, "location", [INSIDE], "y") if model.has_scale else rank.factor(wider, "location")
        if np.count_nonzero(pinned.kept >= known) < width + model.has_scale:
            raise CornerfitError(failure)
        try:
            delicate = not certain and _ill_conditioned(pinned)
            fit = fit or model.second.fit
            found = _whitened(fit, wider, start) if delicate else fit(wider, start)
        except NoMaximumError as error:
            raise CornerfitError(failure if error.drifting else str(error)) from None
        return Wider(added, found, slice(known, known + width), certain)

    @property
    def size(self) -> int:
        """The number of its parameters but absorbed levels."""
        return len(self.estimate.bread)

    @property
    def values(self) -> Array:
        return self.estimate.params[: self.size]

    @property
    def response(self) -> Array:
        """How the values follow the likelihood's own errors, which they do exactly unless they are corrected."""
        found = self.estimate
        return np.eye(self.size) if found.levels is None or found.jacobian is None else found.jacobian[: self.size]

    @property
    def bread(self) -> Array:
        return self.response @ self.estimate.bread

    @property
    def covariance(self) -> Array:
        """The model-based one."""
        found = self.estimate
        return self.response @ (found.bread if found.covariance is None else found.covariance) @ self.response.T

    def widened(self, block: Block) -> Block:
        return _widened(block, self.added)

    def sides(self, block: Block) -> Array:
        """±1 for a row in a level that has only one side, and else 0."""
        return np.sign(sum(side @ block.designs[role] for role, side in self.certain.items()))

    def scores(self, block: Block) -> Array:
        scores = self.estimate.scores(self.widened(block)).matrix
        return scores * (self.sides(block) == 0) if self.certain else scores


def _ill_conditioned(factor: rank.Factor) -> bool:
    """Two near dependences multiply, so each pivot can be large enough while the whole is not."""
    return bool(np.linalg.cond(factor.triangle / np.linalg.norm(factor.triangle, axis=0)) > _WORST_CONDITION)


def _whitened(fit: Fitter, data: Dataset, start: Start | None) -> Estimate:
    """If an exogenous regressor nearly equals y₂, then v̂ is nearly their difference, and Newton stalls on rounding."""
    factor = rank.factor(data, "location")
    basis = replace(factor, delicate=True).basis()
    if basis.matrix is None or len(basis.kept) < basis.width:
        return fit(data, start)
    start = start and {**start, "location": basis.coordinates(np.asarray(start["location"]))}
    found = fit(data.seen_in("location", basis), start)
    back, there = (
        linalg.block_diag(m, np.eye(found.layout.size - basis.width)) for m in (basis.matrix, factor.triangle)
    )

    def scores(block: Block) -> Scores:
        return Scores(there.T @ found.scores(basis.apply(block, "location")[0]).matrix)

    covariance = None if found.covariance is None else back @ found.covariance @ back.T
    by_index = found.curvature and found.curvature.by_index
    curvature = Curvature(by_index and (lambda block: by_index(basis.apply(block, "location")[0])))
    bread = back @ found.bread @ back.T
    return Estimate(found.layout, back @ found.params, bread, scores, found.llf, covariance, curvature=curvature)


def _widened(block: Block, added: Callable[[Block], Array]) -> Block:
    return block.with_designs(location=np.vstack([block.designs["location"], added(block)]))


def with_residuals(
    model: Instrumented, data: Dataset, first: FirstStages, start: Start | None = None, fit: Fitter | None = None
) -> Wider:
    """The second step of Smith and Blundell (1986), on x and v̂."""
    rows, exact = ("among the uncensored rows, ", "the fit is exact") if model.has_scale else ("", _PERFECT)
    failure = (
        f"The model is not identified: {rows}{listing(dict.fromkeys(model.instruments))} cannot move "
        f"{listing(model.endogenous)} apart from the other regressors, or {exact}. Use other instruments, or fewer "
        "regressors."
    )
    return Wider.of(model, data, first.residuals, len(model.endogenous), failure, start, fit)


def _excluded(model: Instrumented, data: Dataset) -> Callable[[Block], Array]:
    excluded = model.excluded(data)
    return lambda block: block.designs["first"][-excluded:]


def with_instruments(
    model: Instrumented, data: Dataset, fit: Fitter | None = None, start: Start | None = None
) -> Wider:
    """On x and the excluded instruments. It holds whatever their strength, and has no generated regressor."""
    excluded, name = model.excluded(data), "Tobit" if model.has_scale else "fit"
    cause = "does not vary among the uncensored rows" if model.has_scale else "predicts some outcomes perfectly"
    failure = (
        f"The {name} that includes the instruments ({listing(dict.fromkeys(model.instruments))}) has no maximum: one "
        f"of them, or one level, {cause}. Merge rare levels, or leave that instrument out."
    )
    return Wider.of(model, data, _excluded(model, data), excluded, failure, start, fit)


def one_step_with_instruments(model: Instrumented, data: Dataset, first: FirstStages) -> Wider:
    """The same after one Newton step from the control function's index, with the information there.

    The spare instruments then get score tests. A probit's information falls as its coefficients grow, so at its own
    maximum their tests would hardly ever reject in a small sample (Hauck and Donner 1977).
    """
    control, excluded, likelihood = with_residuals(model, data, first), _excluded(model, data), model.second_likelihood

    def products(block: Block) -> tuple[Array, Array]:
        design, index = (
            _widened(block, excluded).designs["location"],
            control.values @ control.widened(block).designs["location"],
        )
        return np.dot(block.weighted(design), design.T), np.dot(design, block.weighted(index))

    def one_step(wider: Dataset, start: Start | None) -> Estimate:
        layout = likelihood.layout(wider)
        theta = layout.pack(start or {})
        value, gradient, information = wider.sum(lambda block: likelihood.totals(layout, theta, block))
        found = likelihood.estimate(layout, Maximum(theta, value, information), None)
        return replace(found, params=theta + found.bread @ gradient)

    gram, along = data.sum(products)
    return with_instruments(model, data, one_step, {"location": invert(gram) @ along})


def by_first_stages(model: Instrumented, data: Dataset, control: Wider) -> tuple[Array, Array]:
    """The derivative of a second step's estimates by the first stages' coefficients; and that without the term whose
    mean is zero."""
    found, dense = control.estimate, levels.dense_part(control.estimate.layout)

    def sums(block: Block) -> tuple[Array, ...]:
        """The scores' derivative by a shift of the index along z, the index's own score along z, and the scores."""
        block, z = control.widened(block), block.designs["first"]
        if found.levels is None:
            rows = model.second_likelihood.loglik(block, Indices(found.layout, found.params, block, order=2))
        else:
            rows = found.levels.rows(block, 2)
        second = rows.derivative("location").first
        moved = indices.row_gradients(dense, block, second)
        if found.levels is not None:  # they give way
            for codes in levels.level_codes(found.layout, block):
                moved -= found.levels.information.loadings.take(codes, axis=0).T * second["location"]
        along = np.dot(z, block.weighted(rows.first["location"]))
        return np.dot(block.weighted(moved), z.T), along, indices.gradient(dense, block, rows.first)

    shifted, along, tilt = data.sum(sums)
    along += tilt @ found.bread @ shifted  # a correction for levels holds the scores away from zero, along z too
    expected = -np.kron(found.params[control.where], found.bread @ shifted)
    return expected - np.kron(found.bread[:, control.where], along), expected
