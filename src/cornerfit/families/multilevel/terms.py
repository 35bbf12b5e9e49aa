"""The way from a formula's random terms to a fit. An estimator gets them by ending in `fitted`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from cornerfit.data.formula.design import Design
from cornerfit.data.formula.parsing import RandomTerm
from cornerfit.data.sample import holding
from cornerfit.data.sample.builder import RowClassifier
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.entities import grouped
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes.parts import LocalParts
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.inputs import GROUP, Inputs
from cornerfit.estimation.models.likelihood import Likelihood, likelihood_of
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.options import standard_errors
from cornerfit.estimation.steps import estimate, infer, prepare
from cornerfit.families.multilevel import grouping
from cornerfit.families.multilevel.effects import Component, Effect
from cornerfit.families.multilevel.fit import MultilevelFit, check_frequencies
from cornerfit.families.multilevel.grouping import Factor, name_of
from cornerfit.families.multilevel.integrated import level_role
from cornerfit.families.multilevel.integration.elimination import MOST_DENSE, in_slabs
from cornerfit.families.multilevel.integration.integrand import WITHIN
from cornerfit.families.multilevel.model import DesignColumn, Multilevel
from cornerfit.results.fit import Fit

Result = TypeVar("Result", bound=Fit)
MOST_DIMENSIONS = 5  # each one multiplies the nodes by five or more
TAGS = {
    "multilevel": Multilevel,
    "component": Component,
    "effect": Effect,
    "design_column": DesignColumn,
    "multilevel_fit": MultilevelFit,
}
_NEED_UNITS = ("weights", "freq_weights", "within_weights", "cluster", "strata", "fpc", "replicate_weights")


def fitted(inputs: Inputs, model: Model, sample: Sample, result: type[Result]) -> Result:
    """The fit of `model` as a `result`; or, if the formula has random terms, that of its multilevel version.

    That is a `MultilevelFit`, with calls of its own, though an editor is told only of those that both have.
    """
    specification = inputs.specification
    if not inputs.random_terms:
        return infer(estimate(prepare(specification, model, sample)), result)
    likelihood = likelihood_of(model)
    if likelihood is None:
        raise InapplicableError(f"Random effects need a likelihood, and {model.title} has none. Leave one of them out.")
    multilevel, sample = _model(inputs.random_terms, likelihood, sample)
    sample, weights = _grouped(inputs, multilevel, sample)
    prepared = prepare(specification, multilevel, sample, partial(_held, multilevel))
    shape = grouping.examined(multilevel, prepared.data, weights)
    estimated = estimate(prepared).with_statistics(groups=shape)
    if "select" in sample.recipe.designs and "right" not in sample.recipe.limits:
        estimated.estimate.statistics["censoring"].pop("right", None)
    return cast("Result", infer(estimated, MultilevelFit))


def _held(model: Multilevel, sample: Sample, classify_rows: RowClassifier) -> Dataset:
    """Crossed effects get their slabs as blocks. A random intercept's column takes no room."""
    constant = [str(effect.design) for effect in model.effects if not sample.recipe.designs[effect.name].products[0]]

    def lean(block: Block) -> Block:
        return block.with_designs(**dict.fromkeys(constant, np.broadcast_to(1.0, (1, block.size))))

    if model.nested:
        return holding.held(sample, classify_rows, lean)
    data = sample.dataset(classify_rows)
    slabs = in_slabs(model.plan(), data.blocks.gather(lambda block: block))
    return replace(data, blocks=LocalParts.of(map(lean, slabs)))


def _model(terms: Mapping[str, tuple[str, RandomTerm]], rows: Likelihood, sample: Sample) -> tuple[Multilevel, Sample]:
    """The sample gets a design for each effect. A factor's first term in one equation is correlated with its first in
    the other, and so on."""
    designs = {role: design for role, design in sample.recipe.designs.items() if role not in terms}
    spelt: dict[frozenset[str], Factor] = {}
    found: dict[Factor, dict[str, list[list[Effect]]]] = {}
    for role, (index, term) in terms.items():
        factor, design, effects = spelt.setdefault(frozenset(term.factor), term.factor), sample.recipe.designs[role], []
        for position, column in enumerate(design.names):
            label = column if index == "location" else f"{index}.{column}"
            if (name := f"sd.{name_of(factor)}.{label}") in designs:
                raise CornerfitError(
                    f"{name_of(factor)} has the random effect {label} twice. For a slope that is independent of the "
                    f"intercept, write (1 + t || {name_of(factor)})."
                )
            designs[name] = _column(design, position)
            effects.append(Effect(name, index, name, label))
        own = found.setdefault(factor, {}).setdefault(index, [])
        own += [[effect] for effect in effects] if term.independent else [effects]
    counts, nested = grouping.arrangement(sample, list(found))
    sizes = {factor: sum(len(part) for parts in found[factor].values() for part in parts) for factor in counts}
    factors = tuple(counts if nested else sorted(counts, key=lambda factor: counts[factor] * sizes[factor]))
    _refuse_oversized([counts[factor] for factor in factors], [sizes[factor] for factor in factors], nested)
    components = tuple(
        Component(name_of(factor), factors.index(factor), effects)
        for factor in found
        for effects in _paired(list(found[factor].values()))
    )
    return Multilevel(rows, components, factors, nested), replace(
        sample, recipe=replace(sample.recipe, designs=designs)
    )


def _column(design: Design, position: int) -> DesignColumn:
    return DesignColumn(design.factors, design.terms, design.intercept, position)


def _paired(equations: Sequence[list[list[Effect]]]) -> list[tuple[Effect, ...]]:
    most = max(map(len, equations))
    return [tuple(effect for own in equations if i < len(own) for effect in own[i]) for i in range(most)]


def _refuse_oversized(groups: Sequence[int], effects: Sequence[int], nested: bool) -> None:
    if nested and sum(effects) > MOST_DIMENSIONS:
        raise CornerfitError(
            f"Each row has {sum(effects)} random effects, counting all levels and equations, and quadrature can take "
            f"{MOST_DIMENSIONS}. Use fewer."
        )
    if not nested and (rest := sum(a * b for a, b in zip(groups[:-1], effects, strict=False))) > MOST_DENSE:
        raise CornerfitError(
            f"Beside the largest of the crossed factors, the others have {rest:,} effects, and the limit is "
            f"{MOST_DENSE:,}. Merge groups, or keep one factor."
        )


def _grouped(inputs: Inputs, model: Multilevel, sample: Sample) -> tuple[Sample, list[str]]:
    """The sample in frames of whole top groups, with the keys and weights of the levels; and those weights' names."""
    options, request, names = inputs.options, sample.request, [name_of(factor) for factor in model.factors]
    if model.nested:
        check_frequencies(model, options, names[0])
        source = sample.source.by_entity(model.factors[0][0], grouped)
    else:
        given = [f"{option}=" for option in _NEED_UNITS if option in options]
        if given := given or ([f"vcov={options['vcov']!r}"] if options.get("vcov", "oim") != "oim" else []):
            raise InapplicableError(
                f"{listing(names)} are crossed, so the rows fall into no independent groups, which {given[0]} needs. "
                f"Leave it out. If a name in {names[-1]} means another group in each of {names[0]}, write "
                f"(1 | {names[0]}/{names[-1]})."
            )
        source = sample.source.in_memory(request.variables(), "A model with crossed effects")
    within = inputs.within_weights
    if within and (len(within) != len(names) or "weights" not in options):
        raise CornerfitError(
            f"within_weights= takes a column for {listing([*names[1:], 'the rows'])}, each given the level above, "
            f"beside weights= for {names[0]}. Pass a column of ones for a level that was drawn with equal chances."
        )
    _require_positive(sample, within)
    keys = {role: name for role, name in request.keys.items() if not role.startswith(GROUP)}
    keys |= standard_errors.choose_errors(model, inputs.specification.resolved, names[0] if model.nested else None).keys
    keys |= {level_role(level, model.nested): name for level, name in enumerate(names)}
    measures = {f"{WITHIN}{level}": name for level, name in enumerate(within)}
    request = replace(
        request, keys=keys, also=(*request.also, *(c for f in model.factors for c in f)), measures=measures
    )
    sample = replace(sample, source=grouping.with_joint_factors(source, model.factors), request=request)
    return sample, [*filter(None, [request.weights]), *within[:-1]]


def _require_positive(sample: Sample, columns: Sequence[str]) -> None:
    for name in columns:
        if sample.frames([name]).sum(lambda frame: int((frame.numbers(name) <= 0).sum())):  # noqa: B023
            raise CornerfitError(
                f"within_weights= has a value of 0 or less in {name!r}. Mend those rows, or leave them out by subset=."
            )
