"""Tests of a likelihood against a larger one, written once: added regressors, a varying scale, non-normal errors.

Each function takes the data and the restricted estimate, and gives a χ² statistic with its degrees of freedom.
`keys` is None for independent, equally weighted rows. Otherwise it names the clusters and strata, and the test uses
the scores' own variance, which stays valid.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from cornerfit.engine import indices, newton, rank
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.indices import Indices
from cornerfit.engine.layout import Group, Layout, scalar
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.parameter_map import ParameterMap
from cornerfit.errors import InapplicableError
from cornerfit.estimation.models.likelihood import HERMITE_INDICES, Likelihood, by_index
from cornerfit.inference.hypotheses import quadratic_form
from cornerfit.inference.meat import ScoresOf, meat, outer_product
from cornerfit.numerics import Array
from cornerfit.numerics.scaling import equilibrated, pseudo_invert
from cornerfit.numerics.sparsity import product

Statistic = tuple[float, int]
Keys = frozenset[str] | None
Kinds = tuple[int, ...] | None
ADDED = "added"


def with_new_columns(
    data: Dataset,
    equation: str,
    columns: Callable[[Block], Array],
    width: int,
    kinds: Kinds = None,
    estimate: Estimate | None = None,
) -> Dataset:
    """`data` with the design `added`: what `columns` add to an equation and a constant, made orthonormal over the
    `kinds` of row that enter it. Under an `estimate`'s constraints, the equation spans only what they leave free."""
    free = None
    if estimate is not None and estimate.constraints is not None and equation in data.widths:
        free = estimate.constraints.within(estimate.layout[equation]).directions
    known = (data.widths.get(equation, 0) if free is None else free.shape[1]) + (equation == "scale")

    def stack(block: Block) -> Array:
        constant = [np.ones((1, block.size))] if equation == "scale" else []
        own = [block.designs[equation]] if equation in block.designs else []
        return np.vstack([*constant, *(own if free is None else [free.T @ own[0]]), columns(block)])

    factor = rank.factor(
        data.map(lambda block: block.with_designs(added=stack(block)), added=known + width), ADDED, kinds
    )
    new = factor.kept >= known
    if not new.any():
        raise InapplicableError("There is nothing to test: the added terms are already in the model. Name others.")
    rotation = np.zeros((int(new.sum()), factor.width))
    rotation[:, factor.kept] = linalg.solve_triangular(factor.triangle, np.eye(len(new)))[:, new].T * np.sqrt(
        data.weight()
    )
    return data.map(lambda block: block.with_designs(added=product(rotation, stack(block))), added=len(rotation))


def with_index_powers(data: Dataset, estimate: Estimate, kinds: Kinds = None) -> Dataset:
    """RESET's regressors: the square and cube of the fitted index."""

    def index(block: Block) -> Array:
        return Indices(estimate.layout, estimate.params, block)[MAIN.location].value

    centre = data.sum(lambda block: block.total(index(block)), kinds) / data.weight(kinds)

    def powers(block: Block) -> Array:
        centred = index(block) - centre
        return np.array([centred * centred, centred * centred * centred])

    return with_new_columns(data, MAIN.location, powers, 2, kinds, estimate)


@dataclass(frozen=True)
class Larger:
    """A larger model at the restricted estimate. Its last `tested` parameters are the new ones."""

    tested: int
    scores: ScoresOf
    totals: Callable[[Block], tuple[Array, Array]]  # the gradient and the information
    expected: bool = False

    def under(self, constraints: ParameterMap | None) -> Larger:
        """The same model, with only the free ones of its old parameters."""
        if constraints is None:
            return self
        wider = constraints.extended(self.tested)

        def totals(block: Block) -> tuple[Array, Array]:
            gradient, information = self.totals(block)
            return gradient @ wider.directions, wider.information(information)

        return replace(self, scores=_projected(wider.directions.T, self.scores), totals=totals)


def extended(model: Likelihood, data: Dataset, estimate: Estimate, index: str, observed: bool = False) -> Larger:
    """The model with the design `added` feeding one of its indices."""
    layout, theta = _extended_layout(data, estimate, index)
    first = data.spread(1).blocks.gather(lambda block: block.take(np.arange(1)))
    expected = not observed and model.expected(first[0], Indices(layout, theta, first[0])) is not None

    def totals(block: Block) -> tuple[Array, Array]:
        if not expected:
            return model.totals(layout, theta, block)[1:]
        at = Indices(layout, theta, block, order=1)
        information = model.expected(block, at) or {}
        return indices.gradient(layout, block, model.loglik(block, at).first), indices.curvature(
            layout, block, information
        )

    return Larger(data.widths[ADDED], lambda block: model.scores(layout, theta, block), totals, expected).under(
        estimate.constraints
    )


def _extended_layout(data: Dataset, estimate: Estimate, index: str) -> tuple[Layout, Array]:
    layout = Layout([*estimate.layout, Group(ADDED, index, ADDED, data.widths[ADDED], "")])
    return layout, np.append(estimate.params, np.zeros(data.widths[ADDED]))


def non_normal(model: Likelihood, estimate: Estimate) -> Larger:
    """The model with skewness and kurtosis of its own, whose scores are the third and fourth Hermite residuals."""
    layout = Layout([*estimate.layout, *map(scalar, HERMITE_INDICES[2:])])

    def rows(block: Block) -> tuple[dict[str, Array], dict[tuple[str, str], Array]]:
        index = Indices(estimate.layout, estimate.params, block)
        moments = model.hermite(block, index, 4)
        if moments is None:
            raise InapplicableError(
                f"The normality test is for a Tobit or probit with normal errors, not for {model.title}."
            )
        first, second = by_index(moments, index)
        if set(index) - set(HERMITE_INDICES):  # an independent equation, such as a hurdle's participation
            first = model.loglik(block, Indices(estimate.layout, estimate.params, block, order=1)).first | first
            second = {**(model.expected(block, index) or {}), **second}
        return first, second

    def totals(block: Block) -> tuple[Array, Array]:
        first, second = rows(block)
        return indices.gradient(layout, block, first), indices.curvature(layout, block, second)

    return Larger(
        2, lambda block: Scores(indices.row_gradients(layout, block, rows(block)[0])), totals, expected=True
    ).under(estimate.constraints)


def _efficient(information: Array, tested: int) -> Array:
    """The map from all scores to the new ones, less what the old ones explain of them."""
    old, new = slice(None, -tested), slice(-tested, None)
    return np.hstack([-information[new, old] @ pseudo_invert(information[old, old]), np.eye(tested)])


def efficient_scores(larger: Larger, data: Dataset) -> tuple[Array, Array]:
    """The new parameters' gradient and information, with the old ones taken out."""
    gradient, information = data.sum(larger.totals)
    efficient = _efficient(information, larger.tested)
    return efficient @ gradient, efficient @ information @ efficient.T


def lagrange(larger: Larger, data: Dataset, keys: Keys, outer: bool = False) -> Statistic:
    """The score test. With `outer`, the information is the scores' outer product: the textbook's N − SSR."""
    gradient, information = data.sum(larger.totals)
    if keys is None and (outer or not newton.ascent(information, gradient)[1]):
        information = outer_product(data, larger.scores)[0]
    efficient = _efficient(information, larger.tested)
    variance = efficient @ information @ efficient.T

    if keys is not None and larger.expected and not outer:
        variance = design_adjusted(variance, data, larger.scores, efficient, keys)
    elif keys is not None:
        variance = meat(data, _projected(efficient, larger.scores), keys).matrix
    return quadratic_form(efficient @ gradient, variance)


def _projected(projection: Array, scores: ScoresOf) -> ScoresOf:
    def projected(block: Block) -> Scores:
        matrix, rows = scores(block)
        return Scores(np.dot(projection, matrix), rows)

    return projected


def design_adjusted(variance: Array, data: Dataset, scores: ScoresOf, projection: Array, keys: frozenset[str]) -> Array:
    """The model's `variance` of a sum of projected scores, times the design effect of the clusters and weights.

    High moments are so skewed that their sandwich is too small just when their mean is far off, and a test that
    trusted it would reject two or three times too often. The ratio of the sandwich to the plain outer product is free
    of that, and in large samples gives the sandwich back (after Rao and Scott 1981).
    """
    scaled, units = equilibrated(variance)
    root = units[:, None] * _power(scaled, 0.5)
    whitened = _projected(np.linalg.inv(root) @ projection, scores)
    shrink = root @ _power(outer_product(replace(data, frequency=True), whitened)[0], -0.5)
    return shrink @ meat(data, whitened, keys).matrix @ shrink.T


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12 * values.max()) ** exponent) @ vectors.T


def _wider(data: Dataset, estimate: Estimate) -> ParameterMap | None:
    return None if estimate.constraints is None else estimate.constraints.extended(data.widths[ADDED])


def larger_fit(model: Likelihood, data: Dataset, estimate: Estimate, index: str) -> Estimate:
    (layout, theta), wider = _extended_layout(data, estimate, index), _wider(data, estimate)
    return model.estimate(layout, model.climb(data.constrained(wider), layout, theta), wider)


def one_step(model: Likelihood, data: Dataset, estimate: Estimate, index: str) -> tuple[Estimate, Array] | None:
    """The larger model's estimate after one Newton step, with its scores before it, and their sum.

    None if the likelihood is not concave there.
    """
    (layout, theta), wider = _extended_layout(data, estimate, index), _wider(data, estimate)
    value, gradient, information = data.sum(lambda block: model.totals(layout, theta, block))
    free = information if wider is None else wider.information(information)
    if not newton.ascent(free, np.ones(len(free)))[1]:
        return None
    start = model.estimate(layout, newton.Maximum(model.searched(layout, theta), value, information), wider)
    return replace(start, params=theta + start.bread @ gradient), gradient


def refitted(model: Likelihood, data: Dataset, estimate: Estimate, index: str, keys: Keys) -> Statistic:
    """Fit the larger model: the likelihood ratio, or with `keys` the Wald test on its sandwich."""
    full = larger_fit(model, data, estimate, index)
    new = full.layout[ADDED]
    if keys is None:
        return 2 * ((full.llf or 0.0) - (estimate.llf or 0.0)), data.widths[ADDED]
    return quadratic_form(full[ADDED], full.bread[new] @ meat(data, full.scores, keys).matrix @ full.bread[new].T)
