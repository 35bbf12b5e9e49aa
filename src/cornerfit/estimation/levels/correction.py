"""From the maximum of a likelihood with many levels to the corrected estimate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cornerfit.data.formula.design import Design
from cornerfit.data.formula.short_groups import LEAST_LEVELS, ROWS_PER_LEVEL, Cells, numbers_in, short_terms
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.absorb import absorption, dummies
from cornerfit.engine.absorb.bias import NoCorrectionError
from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.newton import Maximum
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.fitted.record import Record, RowsOfFit
from cornerfit.estimation.levels.equation import Equation, Moved, Spanned
from cornerfit.estimation.models.capabilities import Absorbing
from cornerfit.estimation.models.likelihood import Likelihood, likelihood_of
from cornerfit.estimation.models.model import Model, Start
from cornerfit.estimation.models.parameters import Parameters
from cornerfit.inference.covariance import Covariance
from cornerfit.numerics import Array

_SHORT = 0.02  # below this leverage, next to nothing is open
NEGLIGIBLE = 5e-4  # an allowance that is a smaller share of an estimate is left out
_PANEL_MODELS = (
    "Pass the column as means= in place of the levels, use cf.panel_tobit with model='correlated' or model='fixed', or "
    "take a coarser column."
)


@dataclass(frozen=True)
class Typed:
    """A term of an equation whose levels are many and short. If it gives them slopes, `slopes` counts those."""

    equation: str
    term: int
    cells: Cells
    slopes: int | None

    @property
    def name(self) -> tuple[str, bool]:
        return self.cells.column, self.slopes is None

    @property
    def role(self) -> str:
        return dummies.role(self.cells.column, self.equation)


def _columns_left(design: Design, basis: Basis | None, term: int) -> int:
    """A term's own columns that others do not span, with those of its margins that are categories if it is one."""
    own, numbers = set(design.terms[term]), numbers_in(design, term)
    uses = ({part.factor for part in product} for product in design.products)
    columns = {i for i, used in enumerate(uses) if numbers <= used <= own}
    return len(columns - {*basis.collinear, *basis.constant}) if basis else len(columns)


def typed_levels(model: Model, sample: Sample, data: Dataset) -> list[Typed]:
    """Those that bias `model`. Levels that other columns span do not count, unless another equation has them."""
    found, rows = [], sample.observations
    for role, design in sample.recipe.designs.items() if model.biased_by_levels else ():
        for term in short_terms(design, rows) if design.dense_width >= LEAST_LEVELS - 1 else ():
            left = _columns_left(design, data.bases.get(role), term)
            found.append((Typed(role, term, Cells.of(design, term), left if numbers_in(design, term) else None), left))
    many = {term.name for term, left in found if left >= LEAST_LEVELS and rows < ROWS_PER_LEVEL * left}
    return [term for term, _ in found if term.name in many]


def require_correctable(model: Model, sample: Sample, typed: list[Typed], constrained: bool) -> None:
    indices = [part.index for part in likelihood.parts()] if (likelihood := likelihood_of(model)) else []
    with_levels = {term.equation for term in typed if term.slopes is None}
    for term in typed:
        if constrained or term.equation not in indices:
            where = "under constraints=" if constrained else "in scale=" if term.equation == "scale" else "for it"
            absorbs = isinstance(model, Absorbing) and not (indices or constrained or term.slopes)
            remedy = "Pass the column as absorb= instead, which is corrected." if absorbs else _PANEL_MODELS
        elif not (sample.request.absorb or term.equation in with_levels):
            where = "for slopes of levels that have no intercepts of their own"
            remedy = f"Add {term.cells.column} to the formula, or give the slopes to a coarser column."
        else:
            continue
        raise InapplicableError(
            f"{term.cells.column} has {term.cells.width:,} levels with few rows each. Estimating them biases "
            f"{model.title}, and no correction is offered {where}. {remedy}"
        )


@dataclass(frozen=True)
class Correction:
    model: Likelihood
    typed: tuple[Typed, ...]
    spanned: Mapping[str, Spanned]  # the same terms, by role
    slopes: tuple[Typed, ...]
    weighted: bool

    def _moves(self, data: Dataset, plain: Estimate, errors: bool) -> list[Moved]:
        moves = []
        for part in self.model.parts():
            typed = {term.role: self.spanned[term.role] for term in self.typed if term.equation == part.index}
            if typed or absorption.roles(data.widths, part.index):
                whole = plain.levels.information if plain.levels and part.rows is None and not typed else None
                slopes = sum(term.slopes or 0 for term in self.slopes if term.equation == part.index)
                equation = Equation(part, typed, self.weighted or not errors, slopes)
                moves.append(equation.corrected(data, plain.layout, plain.params, whole, errors))
        return moves

    def refit(self, data: Dataset, start: Start | None) -> Estimate:
        """The corrected parameters for other weights."""
        plain = self.model.fit(data, start)
        moves = self._moves(data, plain, errors=False)
        return replace(plain, params=plain.params + sum(move.step - move.bias for move in moves))

    def applied(self, data: Dataset, plain: Estimate) -> Estimate:
        """Errors are taken where the corrected score is zero, before the levels lose their own bias."""
        layout, moves = plain.layout, self._moves(data, plain, errors=True)
        theta = plain.params + sum(move.step for move in moves)
        information: Any = moves[0].information
        if self.typed or len(self.model.parts()) > 1:
            information = data.sum(lambda block: self.model.totals(layout, theta, block))[2]
        found = self.model.estimate(layout, Maximum(theta, plain.llf or 0.0, information), None)
        slope, centre = np.sum([m.slope for m in moves], axis=0), sum(m.tilt for m in moves) / data.weight()
        # The corrected score's variance is about its derivative, as a likelihood's is.
        response = np.linalg.inv(np.eye(len(slope)) + found.bread @ slope)
        covariance = found.bread + found.bread @ (slope + slope.T) @ found.bread / 2

        def scores(block: Block) -> Scores:
            return Scores(found.scores(block).matrix - np.reshape(centre, (-1, 1)))

        return replace(
            found,
            params=theta - sum(move.bias for move in moves),
            scores=scores,
            covariance=covariance,
            jacobian=response if found.jacobian is None else found.jacobian @ response,
            statistics=plain.statistics | {"correction": self._findings(data, moves)},
        )

    def _findings(self, data: Dataset, moves: list[Moved]) -> dict[str, Any]:
        """What answers need to know, as plain values."""
        terms = {term.role: term for term in self.typed}

        def entry(role: str, variances: Array) -> dict[str, Any]:
            basis, term = data.bases.get(role), terms.get(role)
            return {
                "index": dummies.index_of(role),
                "design": role if term is None else term.equation,
                "term": None if term is None else term.term,
                "variances": (variances if basis is None else basis.lift(variances)).tolist(),
            }

        left = {index: one for move in moves if move.leverage > _SHORT for index, one in move.open.items()}
        return {
            "leverage": float(np.mean([move.leverage for move in moves])),
            "open": {index: one.coefficients for index, one in left.items() if one.coefficients >= NEGLIGIBLE},
            "doubt": max((one.effects for one in left.values()), default=0.0),
            "sidedness": max((one.sidedness for one in left.values()), default=1.0),
            "levels": [entry(role, variances) for move in moves for role, variances in move.variances.items()],
        }


def _spanned(model: Likelihood, sample: Sample, data: Dataset, plain: Estimate, term: Typed) -> Spanned:
    wider = replace(sample, recipe=replace(sample.recipe, designs={**sample.recipe.designs, term.role: term.cells}))
    part = next(part for part in model.parts() if part.index == term.equation)
    view = part.view(RowsOfFit(wider, plain, data.bases, data.maxiter).dataset(model))
    return Spanned.of(view, dummies.moved(term.role, MAIN.location))


def _doubt(sample: Sample, factor: Design) -> float:
    """The relative error that is left in an average effect on a probability, which short groups only bound.

    In simulations, a level of T rows leaves about 1/T² of its effect open. One of a single row counts twice, since its
    effect is missed altogether, and so always in one direction. Under sampling weights, T is Kish's effective number.
    """
    weights = sample.request.weights

    def sums(frame: Frame) -> Array:
        codes: Any = factor.matrix(frame)
        weight = frame.numbers(weights) if weights else np.ones(frame.size)
        return np.array([codes.dot(weight), codes.dot(weight if sample.request.frequency else weight**2)])

    found = sample.frames([*factor.variables, *filter(None, [weights])]).sum(sums)
    weight, squares = found[:, found[0] > 0]
    rows = weight**2 / squares
    return float(np.average(rows**-2 + np.isclose(rows, 1), weights=weight))


def corrected(model: Model, sample: Sample, data: Dataset, plain: Estimate, typed: list[Typed]) -> Estimate:
    """`plain` itself if nothing biases it."""
    request = sample.request
    if not (model.biased_by_levels and (typed or request.absorb) and (likelihood := likelihood_of(model))):
        return plain
    slopes, typed = tuple(term for term in typed if term.slopes), [term for term in typed if term.slopes is None]
    spanned = {term.role: _spanned(likelihood, sample, data, plain, term) for term in typed}
    correction = Correction(likelihood, tuple(typed), spanned, slopes, bool(request.weights) and not request.frequency)
    try:
        found = correction.applied(data, plain)
    except (NoCorrectionError, np.linalg.LinAlgError) as error:
        names = listing(dict.fromkeys([*sample.request.absorb, *(term.cells.column for term in typed)]))
        cause = error if isinstance(error, CornerfitError) else "The correction's errors are singular."
        raise CornerfitError(
            f"The levels of {names} are too short for the correction of their bias. {cause} {_PANEL_MODELS}"
        ) from None
    findings = found.statistics["correction"]
    factors = {
        *(term.cells for term in typed),
        *(sample.recipe.designs[role] for role in absorption.roles(data.widths)),
    }
    doubt = max(_doubt(sample, factor) for factor in factors) if findings["leverage"] > _SHORT else 0.0
    doubt *= (1 + max(Counter(term.equation for term in slopes).values(), default=0)) ** 2
    doubt = doubt * findings["sidedness"] ** 2 + findings["doubt"]
    return replace(
        found, refit=correction.refit, statistics=found.statistics | {"correction": findings | {"doubt": doubt}}
    )


def allowed_for(covariance: Covariance, estimate: Estimate, parameters: Parameters) -> Covariance:
    """With the error that the correction leaves. It is one of an equation's scale, so it moves all its coefficients in
    proportion, and next to nothing in a test that one of them is zero."""
    if not (shares := estimate.statistics.get("correction", {}).get("open")):
        return covariance
    layout = parameters.layout
    indices = np.repeat([group.index for group in layout], [group.size for group in layout])
    columns = [share * np.where(indices == index, parameters.values, 0.0) for index, share in shares.items()]
    root, signs = np.column_stack([covariance.root, *columns]), np.append(covariance.signs, np.ones(len(columns)))
    return replace(covariance, root=root, signs=signs)


def bartlett(restricted: Record, full: Record) -> float:
    """What a likelihood ratio is multiplied by, since fitted levels inflate it. In a linear model this is Bartlett's
    factor: one less the rows' leverage, averaged over the two fits."""
    leverages = [record.correction.get("leverage", 0.0) for record in (restricted, full)]
    return float(1 - np.mean(leverages))


def notes(sample: Sample, statistics: Mapping[str, Any]) -> list[str]:
    if "correction" not in statistics:
        return []
    designs: Any = sample.recipe.designs
    names = dict.fromkeys(
        (designs[one["design"]] if one["term"] is None else Cells.of(designs[one["design"]], one["term"])).column
        for one in statistics["correction"]["levels"]
    )
    share = max(statistics["correction"].get("open", {}).values(), default=0.0)
    most = "up to " if len({one["index"] for one in statistics["correction"]["levels"]}) > 1 else ""
    allowance = f"Some bias may be left, so errors include {most}{share:.1%} of each coefficient."
    return [
        f"Estimates and answers are corrected for the bias from estimating the levels of {listing(names)}. The "
        "log-likelihood is the uncorrected maximum, whose estimates small_sample=False gives.",
        *([allowance] if share else []),
    ]
