"""The squares and interactions that a formula lacks most, chosen by their score tests."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cornerfit.answers.tests import lagrange
from cornerfit.data.formula.parsing import parse_terms, quoted
from cornerfit.engine.blocks import Block
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import listing
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.inference.hypotheses import quadratic_form
from cornerfit.numerics import Array, Integers
from cornerfit.results.advice import Inquiry
from cornerfit.results.fit import Fit

_MOST_VARIABLES, _MOST_LEVELS = 10, 6  # so that the candidates stay under about a hundred columns
_CENTRED_ON = 3  # partitions; beside an intercept, centring only saves digits
_NEW = 1e-8  # the share of a column's information that the model must leave over


class _Penalty(NamedTuple):
    per_column: float
    per_term: float

    def gain(self, statistic: float, columns: int) -> float:
        return float(statistic - self.per_column * columns - self.per_term)


def candidates(fit: Fit) -> list[str]:
    """Squares of numbers and products of pairs, among the variables whose coefficients are surest."""
    if fit.record.absorbed:
        return []
    catalogue, design, strength = fit.catalogue, fit.recipe.designs[MAIN.location], fit.tvalues.abs()
    plain = {factor.expression.bare: factor for factor in design.factors if len(factor.levels or ()) <= _MOST_LEVELS}
    usable = [name for name in catalogue.variables if name in plain and name not in catalogue.links]

    def surest(name: str) -> float:
        return float(strength.reindex([design.names[i] for i in design.touched([name])]).fillna(0.0).max())

    chosen = sorted(sorted(usable, key=surest, reverse=True)[:_MOST_VARIABLES], key=usable.index)
    squares = [f"I({quoted(name)}**2)" for name in chosen if catalogue.variables[name].kind == "number"]
    pairs = itertools.combinations((plain[name].expression.typed for name in chosen), 2)
    return [*squares, *map(":".join, pairs)]


def with_missing_terms(inquiry: Inquiry) -> tuple[Fit, list[str]] | None:
    """The fit with the terms that it lacks, and those terms.

    Each must gain more than its BIC penalty and a penalty for having been picked among so many (Chen and Chen 2008).
    """
    fit = inquiry.fit
    offered = candidates(fit)
    penalty = _Penalty(np.log(fit.nobs), 2 * np.log(max(len(offered), 1)))

    def refitted(terms: list[str]) -> Fit | None:
        formula = " + ".join([fit.specification.formula, *terms])
        return inquiry.refit(f"The fit with {listing(terms)} added", formula=formula) if terms else None

    terms = _by_score(fit, offered, penalty)
    if (larger := refitted(terms)) is None:
        return None
    # Far from the truth a score test is rough, and can pass a term that the refit finds idle.
    needed = [term for term in terms if _wald_gain(larger, term, penalty) > 0]
    if needed != terms and (smaller := refitted(needed)):
        return smaller, needed
    return larger, terms


def _wald_gain(fit: Fit, term: str, penalty: _Penalty) -> float:
    design, factors = fit.recipe.designs[MAIN.location], {factor.text for factor in parse_terms(term, "terms")[-1]}
    own = [
        i
        for i, parts in enumerate(design.products)
        if {design.factors[p.factor].expression.text for p in parts} == factors
    ]
    positions = fit.parameters.layout[MAIN.location].start + np.array(own, int)
    positions = positions[np.isin(positions, fit.parameters.listed)]
    root = fit.covariance.root[positions]
    return (
        penalty.gain(*quadratic_form(fit.parameters.values[positions], (root * fit.covariance.signs) @ root.T))
        if len(root)
        else 0.0
    )


def _by_score(fit: Fit, terms: list[str], penalty: _Penalty) -> list[str]:
    """Terms are taken one by one, each the best of those left given those taken."""
    estimation, model = fit.rows_needed(), likelihood_of(fit.model)
    if not terms or model is None:
        return []
    own = estimation.sample.request.equations[MAIN.location]
    added = [parse_terms(term, "terms")[-1] for term in terms]
    sample = estimation.sample.with_equation(lagrange.ADDED, (*own, *added))
    design = sample.recipe.designs[lagrange.ADDED]
    ends = [replace(design, terms=design.terms[:end]).width for end in range(len(own), len(design.terms) + 1)]
    data = estimation.dataset(model, sample)
    some = data.spread(_CENTRED_ON)
    centre = some.sum(lambda block: block.designs[lagrange.ADDED] @ block.weighted(np.ones(block.size)))
    centre = centre[ends[0] :, None] / some.weight() if () in own else 0.0

    def new_columns(block: Block) -> Block:
        return block.with_designs(added=block.designs[lagrange.ADDED][ends[0] :] - centre)

    data = data.map(new_columns, added=ends[-1] - ends[0])
    larger = lagrange.extended(model, data, estimation.estimate, MAIN.location)
    gradient, information = lagrange.efficient_scores(larger, data)
    columns = {term: np.arange(*span) - ends[0] for term, span in zip(terms, itertools.pairwise(ends), strict=True)}
    return _forward(gradient, information, columns, penalty)


def _forward(gradient: Array, information: Array, columns: Mapping[str, Integers], penalty: _Penalty) -> list[str]:
    units = np.sqrt(np.where(np.diag(information) > 0, np.diag(information), np.inf))
    gradient, information, chosen = gradient / units, information / np.outer(units, units), []

    def inverse_root(term: str) -> Array:
        values, vectors = np.linalg.eigh(information[np.ix_(columns[term], columns[term])])
        return vectors[:, values > _NEW] / np.sqrt(values[values > _NEW])

    def gain(term: str) -> float:
        root = inverse_root(term)
        return penalty.gain(np.sum(np.square(gradient[columns[term]] @ root)), root.shape[1])

    while (rest := [term for term in columns if term not in chosen]) and gain(best := max(rest, key=gain)) > 0:
        root = inverse_root(best)
        loadings = information[:, columns[best]] @ root
        gradient = gradient - loadings @ (gradient[columns[best]] @ root)
        information = information - loadings @ loadings.T
        chosen.append(best)
    return [term for term in columns if term in chosen]
