"""What a group's own rows say of its effects: their posterior moments, and predictions given them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers import estimable, predictions
from cornerfit.answers.intervals import within
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.engine.blocks import INSIDE, Block, Columns, join, take_columns
from cornerfit.engine.passes.parts import Parts
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.capabilities import distributed
from cornerfit.estimation.models.model import Model, Target
from cornerfit.families.multilevel import averaging
from cornerfit.families.multilevel.effects import Coordinates
from cornerfit.families.multilevel.integrated import Integrated
from cornerfit.families.multilevel.integration.crossed import Crossed
from cornerfit.families.multilevel.integration.integrand import (
    KIND,
    UNSEEN,
    Groups,
    Integrand,
    Plan,
    at_rows,
    fixed_indices,
    loads_of,
    members,
)
from cornerfit.families.multilevel.integration.nested import Nested
from cornerfit.families.multilevel.integration.quadrature import Accuracy, Quadrature, leaves, on_nodes
from cornerfit.families.multilevel.names import as_in_the_fit, known_names
from cornerfit.families.multilevel.own_means import with_own_means
from cornerfit.families.multilevel.search import accuracy_for
from cornerfit.inference.hypotheses import critical
from cornerfit.numerics import Array, Integers, Value
from cornerfit.numerics.jet import Jet, pair

_PREDICTION_NODES = {1: 33, 2: 12}  # by dimensions: a target bends more than a nearly normal posterior does
ALL_ROWS = 2**62
_BISECTIONS = 45
_DIFFERENCE = 1e-3  # standard errors


def accuracy_of_targets(plan: Plan, fewest: int = 0) -> Accuracy:
    return Accuracy(accuracy_for(plan, 0).tolerance * 10, max(_PREDICTION_NODES.get(len(plan.levels), 5), fewest))


def _end_to_end(first: Mapping[str, Value], second: Mapping[str, Value], sizes: tuple[int, int]) -> dict[str, Value]:
    """Arrays that end in rows. What only the first rows have is of no use in the second."""

    def joined(own: Value, other: Value) -> Value:
        if not np.ndim(own) and not np.ndim(other):
            return own
        shape = np.shape(own if np.ndim(own) else other)[:-1]
        return np.concatenate([np.broadcast_to(x, (*shape, n)) for x, n in zip((own, other), sizes, strict=True)], -1)

    return {name: joined(own, second.get(name, np.ravel(own)[0])) for name, own in first.items()}


class Posterior:
    """Of the effects of the groups in `seen`, a block with the designs as the user wrote them."""

    def __init__(self, fit: FittedState, model: Integrated, seen: Block) -> None:
        self.model, self.plan, self.separations = model, model.plan(), fit.separations
        self.coordinates, self.seen = Coordinates(model.random_effects(), fit.parameters.layout), model.arranged(seen)

    def _indices(self, values: Array, block: Block) -> tuple[dict[str, Value], dict[str, Array]]:
        where = self.plan, self.coordinates.layout, self.coordinates.searched(values), block
        fixed = fixed_indices(*where)
        for role, separation in self.separations.items():
            fixed[role] = fixed[role] + separation.reach * separation.sides(block.designs[role])
        return fixed, loads_of(*where)

    def integrand(self, values: Array, block: Block) -> Integrand:
        return Integrand(Groups(self.plan, block), *self._indices(values, block))

    def moments(self, values: Array) -> dict[str, tuple[Integers, Array, Array, Integers]]:
        """For each effect: a row of each group, the mean, the standard deviation, and the group's number of rows."""
        integrand, theta = self.integrand(values, self.seen), self.coordinates.searched(values)
        groups = integrand.groups
        if self.plan.nested:
            nested, inner = Nested(integrand, self.model.accuracy()), groups.codes[-1]
            mean, covariance = nested.mean[:, inner], nested.covariance[..., inner]
        else:
            mean, covariance = Crossed.of(integrand).moments()
        loadings = {loading.name: loading for loading in self.plan.loadings}
        found: dict[str, tuple[Integers, Array, Array, Integers]] = {}
        for component in self.model.random_effects():
            for i, effect in enumerate(component.effects):
                slopes = np.zeros(len(mean))
                for name in (name for entry, name in component.entries.items() if entry[0] == i):
                    slopes[loadings[name].dimension] = theta[self.coordinates.layout[name].start]
                level = self.plan.levels[loadings[effect.name].dimension]
                first = groups.firsts[level]
                variance = np.einsum("d,deg,e->g", slopes, covariance[..., first], slopes)
                found[effect.name] = first, slopes @ mean[:, first], np.sqrt(variance), np.bincount(groups.codes[level])
        return found

    def predicted(self, predictor: Predictor, frame: Frame, keys: Columns) -> Array:
        """The predictor's target in other rows, or the same ones, whose levels have these `keys`."""
        rows, sizes, rows_model = Rows(predictor, frame), (self.seen.size, frame.size), self.model.given_effects()
        roles = {loading.design for loading in self.plan.loadings if loading.design}
        block = rows.block.with_designs(**{role: predictor.recipe.designs[role].matrix(frame) for role in roles})
        own = loads_of(self.plan, self.coordinates.layout, self.coordinates.searched(predictor.values), block)
        fixed, loads = self._indices(predictor.values, self.seen)
        fixed = _end_to_end(fixed, {name: index.value for name, index in rows.indices(0).items()}, sizes)
        columns = _end_to_end(self.seen.columns, {**keys, KIND: np.full(frame.size, UNSEEN)}, sizes)
        groups = Groups(self.plan, Block(sum(sizes), INSIDE, {}, columns))
        integrand = Integrand(groups, fixed, _end_to_end(loads, own, sizes))
        if not self.plan.nested:
            return _given_crossed(rows_model, predictor.target, integrand, sizes[0], block.columns)
        found = _given_nested(rows_model, predictor.target, integrand, sizes[0], block.columns)
        strangers = ~np.isin(keys[self.plan.keys[0]], self.seen.columns[self.plan.keys[0]])
        return np.where(strangers, rows.target(predictor.target, 0).value, found) if strangers.any() else found


def _given_crossed(rows: Model, target: Target, integrand: Integrand, seen: int, columns: Columns) -> Array:
    mean, spread = (moment[..., seen:] for moment in Crossed.of(integrand).moments())
    wanted = np.arange(seen, integrand.groups.block.size)
    loads = {name: slopes[:, seen:] for name, slopes in integrand.loads.items()}
    index = {name: Jet.of(at_rows(values, wanted)) for name, values in integrand.fixed.items()}
    index |= {name: index[name] + (slopes * mean).sum(axis=0) for name, slopes in loads.items()}
    covariances = {
        pair(a, b): Jet.of(np.einsum("dr,der,er->r", loads[a], spread, loads[b])) for a in loads for b in loads
    }
    return np.asarray(averaging.averaged_target(rows, target, index, covariances, columns).value)


def _given_nested(rows: Model, target: Target, integrand: Integrand, seen: int, columns: Columns) -> Array:
    part, plan = integrand.groups.unseen, integrand.plan
    assert part is not None
    quadrature, whole, found = (
        Quadrature(integrand, accuracy_of_targets(plan), 0),
        integrand.piece(part),
        np.zeros(integrand.groups.block.size - seen),
    )
    for top in quadrature.sheets():
        for sheet, joint in leaves(quadrature, top, np.ones((1, len(top.groups)))):
            live = np.flatnonzero(joint.any(axis=(0, 1)))
            positions, owner, _ = members(part.bounds, sheet.groups[live])
            asked = part.rows[positions] >= seen
            if len(positions := positions[asked]):
                wanted, owner = part.rows[positions] - seen, live[owner[asked]]
                index = on_nodes(whole.take(positions), sheet.outer[..., owner], sheet.nodes[..., owner])
                found[wanted] = _of_mixture(rows, target, index, joint[..., owner], take_columns(columns, wanted))
    return found


def _of_mixture(rows: Model, target: Target, nodes: Columns, shares: Array, columns: Columns) -> Array:
    """`shares` are (outer nodes × nodes × rows)."""

    def flat(values: Value) -> Value:
        return np.broadcast_to(values, shares.shape).ravel() if np.ndim(values) else values

    def mean(values: Value) -> Array:
        return np.einsum("okr,okr->r", shares, np.broadcast_to(values, shares.size).reshape(shares.shape))

    index, limits = {name: Jet.of(flat(x)) for name, x in nodes.items()}, {r: flat(x) for r, x in columns.items()}
    if target.name != "quantile":
        return np.asarray(averaging.mixed_target(rows, target, limits, lambda of: Jet.of(mean(of(index).value))).value)
    # The mixture's quantile lies among those of its parts. Only normal errors get here, so the limits can wait.
    each = rows.target(replace(target, levels=None), index, {}).value.reshape(-1, shares.shape[-1])
    low, high = each.min(axis=0), each.max(axis=0)
    for _ in range(_BISECTIONS):
        y = flat(middle := (low + high) / 2)
        above = mean(distributed(rows).distribution(y, index, {"low": y, "high": y})[1]) >= target.quantile
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    quantile = np.clip(high, columns.get("left", -np.inf), columns.get("right", np.inf))
    return quantile if target.levels is None else target.levels.undone(quantile)


def with_interval(
    fit: FittedState, predictor: Predictor, frame: Frame, compute: Callable[[Predictor], Array], level: float | None
) -> list[Value]:
    """A prediction, and if a level is given, the error and interval that it owes to the parameters."""
    estimate, rows = compute(predictor), Rows(predictor, frame)
    estimate = np.where(rows.infinite == 0, estimate, rows.infinite * np.inf) if np.any(rows.infinite) else estimate
    estimate = np.where(rows.status.unknown, np.nan, estimate)
    if level is None:
        return [estimate]
    steps = _DIFFERENCE * fit.covariance.root.T
    moved = np.array([compute(replace(predictor, values=predictor.values + step)) for step in steps])
    se = fit.covariance.norms((moved - estimate).T / _DIFFERENCE)
    half = critical(1 - level, fit.df_resid) * se
    return [estimate, se, *within(estimate, half, *predictions.bounds_of(predictor, rows.block.columns))]


def own_rows(fit: FittedState, model: Integrated) -> Parts[tuple[Frame, Block]]:
    """The fit's rows as frames of whole groups, each with its block. Crossed groups are whole only in all rows."""
    sample = fit.rows_needed().sample
    names, build = sample.request.variables(), sample.builder(model.classify_rows)
    frames = sample.frames(names) if model.is_nested() else sample.table.frames(names, ALL_ROWS)
    return frames.map(lambda frame: (frame, build(frame)[0]))


def effect_tables(
    fit: FittedState, model: Integrated, columns: Mapping[str, Sequence[str]], more: Sequence[str] = ()
) -> dict[str, pd.DataFrame]:
    """For some effects, by the labels that the given columns have in each group, with `more` of its columns."""

    def of_rows(both: tuple[Frame, Block]) -> dict[str, list[pd.DataFrame]]:
        (frame, block), tables = both, {}
        moments = Posterior(fit, model, block).moments(fit.parameters.values)
        for name, own in columns.items():
            first, mean, sd, sizes = moments[name]
            texts = [Text.of(frame.take(first).columns[column]) for column in own]
            labels = [np.asarray(text.labels.index)[text.codes] for text in texts]
            joined = labels[0] if len(own) == 1 else [":".join(map(str, parts)) for parts in zip(*labels, strict=True)]
            table = {"estimate": mean, "sd": sd, "rows": sizes} | {c: frame.numbers(c)[first] for c in more}
            tables[name] = [pd.DataFrame(table, pd.Index(joined, name=":".join(own)))]
        return tables

    tables = {name: pd.concat(pieces) for name, pieces in own_rows(fit, model).sum(of_rows).items()}
    return {
        name: table.sort_index(key=(lambda index: index.astype(str)) if table.index.dtype == object else None)
        for name, table in tables.items()
    }


def given_groups(
    fit: FittedState,
    model: Integrated,
    keys_of: Callable[[Frame], Columns],
    grouping: Sequence[str],
    data: Any,
    target: Target,
    level: float | None,
) -> Any:
    """Predictions given the rows that each group has in the fit. `grouping` are the columns that name the groups."""
    predictions.require_level(level)
    predictor, sample, top = estimable.predictor(fit, target), fit.rows_needed().sample, model.plan().keys[0]
    slopes = [v for each in model.plan().loadings if each.design for v in fit.recipe.designs[each.design].variables]
    needed = list(dict.fromkeys([*predictor.variables, *slopes, *grouping]))
    # The fit's own frames hold whole groups, so each brings its evidence with it.
    streamed, build = data is None and model.is_nested(), sample.builder(model.classify_rows)
    held: list[Block] = [] if streamed else own_rows(fit, model).gather(lambda both: both[1])
    known = {} if data is None else known_names(sample, grouping)
    names = [targets.short(target)] if level is None else ["estimate", "se", "lower", "upper"]

    def compute(frame: Frame) -> list[Value]:
        complete, values = frame.complete(needed), np.full((len(names), frame.size), np.nan)
        if (wanted := frame.where(complete)).size:
            keys = keys_of(as_in_the_fit(wanted, known))
            posterior = Posterior(fit, model, build(frame)[0] if streamed else _among(held, top, keys, model))
            found = with_interval(fit, predictor, wanted, lambda at: posterior.predicted(at, wanted, keys), level)
            values[:, slice(None) if complete is None else complete] = found
        return list(values)

    required, others = (grouping, [*needed, *sample.request.variables()]) if streamed else (needed, [])
    construct = partial(with_own_means, fit, grouping)
    table = predictions.aligned(*predictions.by_row(fit, data, required, compute, len(names), others, construct), names)
    return table[names[0]] if level is None else table


def _among(held: list[Block], top: str, keys: Columns, model: Integrated) -> Block:
    """The rows that bear on some groups. The first is always there, so that a block is."""
    if not model.is_nested():
        return held[0]
    first = held[0].columns[top][0]
    chosen = [block.take(np.flatnonzero(np.isin(block.columns[top], np.append(keys[top], first)))) for block in held]
    return join(chosen)
