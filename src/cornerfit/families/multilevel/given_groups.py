"""Averages for the fit's own groups: each row's quantity at its groups' effects, over the posterior of those.

Such an average errs through the parameters, which also move the posterior, and through what the rows leave open about
the effects (Booth and Hobert 1998). The first needs its covariance with the score, and the second is its variance.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.effects.averages import Averages, Averaging, counted
from cornerfit.answers.effects.totals import Totals
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows, Scenario
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table
from cornerfit.engine.blocks import Block, Columns, join
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError, InapplicableError, count
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Target
from cornerfit.families.multilevel import posterior
from cornerfit.families.multilevel.effects import Coordinates
from cornerfit.families.multilevel.integrated import Integrated
from cornerfit.families.multilevel.integration.crossed import Crossed
from cornerfit.families.multilevel.integration.integrand import KIND, UNSEEN, Integrand, Loading, at_rows, members
from cornerfit.families.multilevel.integration.quadrature import Quadrature, Sheet
from cornerfit.families.multilevel.integration.rules import hermite
from cornerfit.families.multilevel.integration.score_variance import ScoreVariance
from cornerfit.families.multilevel.names import as_in_the_fit, known_names
from cornerfit.families.multilevel.own_means import with_own_means
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.jet import Jet

_CELLS = 60_000  # rows × nodes at a time
_NEGLIGIBLE = 1e-18  # a node's posterior share


@dataclass(frozen=True)
class GivenGroups:
    """`variables` are the columns that name the groups, and `keys_of` gives each level's keys from them."""

    fit: FittedState
    model: Integrated
    keys_of: Callable[[Frame], Columns]
    variables: Sequence[str]

    def with_constructed(self, table: Table) -> Table:
        return with_own_means(self.fit, self.variables, table)

    def predicted(self, data: Any, target: Target, level: float | None) -> Any:
        return posterior.given_groups(self.fit, self.model, self.keys_of, self.variables, data, target, level)

    def averages(self, averaging: Averaging, sample: Sample, plain: Averages) -> Averages:
        """`plain` are those over all groups' effects, which have the same rows and weights."""
        fit, model, own = self.fit, self.model, self.fit.rows_needed().sample
        if "within_weights" in fit.specification.options:
            raise InapplicableError(
                "With within_weights= the groups' effects have no posterior from which errors could follow. Leave out "
                "groups=True, or average predict(groups=True)."
            )
        coordinates = Coordinates(model.random_effects(), fit.parameters.layout)
        searched = _in_loadings(averaging.predictor, coordinates, model.plan().loadings)
        averaging, build = replace(averaging, predictor=searched), own.builder(model.classify_rows)
        names = [*averaging.variables, *self.variables]

        def of_rows(frame: Frame, seen: Block, keys: Callable[[Frame], Columns]) -> tuple[Array, Array] | None:
            if not (frame := averaging.asked_about(frame)).size:
                return None
            integrand = self._integrand(seen, keys(frame), frame.size)
            rows = _Rows(averaging, plain, frame, integrand.plan.loadings)
            if integrand.plan.nested:
                variance, by_posterior = _nested(rows, integrand, coordinates.layout, model.fewest_nodes())
            else:
                variance, by_posterior = _crossed(rows, integrand, coordinates.layout)
            rows.totals[:, 1:] += by_posterior
            return rows.totals, variance

        if sample is own and model.is_nested():  # each frame then holds whole groups, and their evidence
            frames = sample.frames([*names, *sample.request.variables()])
            totals, variance = frames.sum(lambda frame: of_rows(frame, build(frame)[0], self.keys_of))
        else:
            names = list(dict.fromkeys([*names, *sample.request.variables()]))
            held = replace(sample, source=sample.source.in_memory(names, "groups=True with data="))
            seen, known = (
                join(posterior.own_rows(fit, model).gather(lambda both: both[1])),
                known_names(own, self.variables),
            )
            totals, variance = held.table.frames(names, posterior.ALL_ROWS).sum(
                lambda frame: of_rows(frame, seen, lambda rows: self.keys_of(as_in_the_fit(rows, known)))
            )
        shares = plain.known / np.where(plain.known, plain.weights, 1.0)
        totals = np.where(plain.known[:, None], totals * shares[:, None], 0.0)
        gradients = coordinates.by_reported(searched.values, totals[:, 1:])
        return plain._replace(estimates=totals[:, 0], gradients=gradients, unsure=variance * np.outer(shares, shares))

    def _integrand(self, seen: Block, keys: Columns, size: int) -> Integrand:
        """Of the rows that were seen, and after them as many that only have these keys."""
        top = self.model.plan().keys[0]
        if self.model.is_nested():
            if strangers := np.count_nonzero(~np.isin(keys[top], seen.columns[top])):
                raise CornerfitError(
                    f"groups=True is about the fit's own groups, and the fit has not seen those of "
                    f"{count(int(strangers), 'row')} in data=. Leave those rows out, or leave out groups=True."
                )
            seen = seen.take(np.flatnonzero(np.isin(seen.columns[top], keys[top])))
        if "freq_weights" not in self.fit.specification.options:  # only copies of a group have effects of their own
            seen = seen._replace(columns={role: values for role, values in seen.columns.items() if role != "weight"})
        given = posterior.Posterior(self.fit, self.model, seen)
        asked = given.seen.take(np.zeros(size, np.intp)).assign(**keys, **{KIND: np.full(size, UNSEEN)})
        return given.integrand(self.fit.parameters.values, join([given.seen, asked]))


def _in_loadings(predictor: Predictor, coordinates: Coordinates, loadings: Sequence[Loading]) -> Predictor:
    """With an index for each entry of Λ, which is that entry times its column."""
    designs = {loading.name: loading.design for loading in loadings}
    layout = Layout(replace(group, design=designs.get(group.name, group.design)) for group in predictor.layout)
    return replace(predictor, layout=layout, values=coordinates.searched(predictor.values))


class _AtEffects(Rows):
    """Rows that each have a value of v, which is (dimensions × rows)."""

    def __init__(self, loadings: Sequence[Loading], v: Array, *arguments: object) -> None:
        super().__init__(*arguments)  # type: ignore[arg-type]
        self._by_name, self._v = {loading.name: loading for loading in loadings}, v

    def at(self, target: Target, scenario: Scenario) -> Jet:
        index = {name: value for name, value in scenario.indices.items() if name not in self._by_name}
        for name, loading in self._by_name.items():
            if name in scenario.indices and loading.index in index:
                index[loading.index] = index[loading.index] + scenario.indices[name] * self._v[loading.dimension]
        return super().at(target, Scenario(index, scenario.status))


class _Deviations(NamedTuple):
    """Those of one average's quantity, times the rows' weights, at some of the nodes that were asked for."""

    average: int
    where: Integers | slice
    values: Array


class _Rows:
    """The rows that are asked about. `totals` gathers each average's sum, and its gradient with v held fixed."""

    def __init__(self, averaging: Averaging, plain: Averages, frame: Frame, loadings: Sequence[Loading]) -> None:
        self.averaging, self.frame, self.loadings, self.centres = averaging, frame, loadings, plain.estimates
        self.totals = np.zeros((len(plain.estimates), 1 + averaging.predictor.layout.size))
        self.firsts = {key: i * len(plain.estimates) // len(plain.groups) for i, key in enumerate(plain.groups)}

    def batches(self, count: int, nodes: int) -> list[Integers]:
        return np.array_split(np.arange(count), max(min(count, count * nodes // _CELLS), 1))

    def evaluate(self, positions: Integers, v: Array, shares: Array) -> Iterator[_Deviations]:
        """A row's position comes once for each of its nodes."""
        for key, where, group in self.averaging.groups_in(self.frame.take(positions)):
            given, averages = self.averaging.weight_in(group), itertools.count(self.firsts[key])
            weight = 1.0 if given is None else given
            for rows in self.averaging.rows_in(group, make=functools.partial(_AtEffects, self.loadings, v[:, where])):
                sums, added = Totals(rows, shares[where] * weight), {}
                for quantity in self.averaging.quantities.compute(rows):
                    value, at = counted(quantity), next(averages)
                    added[at] = sums.add(value)
                    yield _Deviations(at, where, np.broadcast_to((value.value - self.centres[at]) * weight, group.size))
                sums.finish()
                self.totals[list(added)] += list(added.values())


class _BesideScores(ScoreVariance):
    """With the averages' sums after the parameters' scores."""

    def __init__(self, rows: _Rows, quadrature: Quadrature, layout: Layout) -> None:
        super().__init__(quadrature, layout, len(rows.totals))
        self.rows = rows

    def _of_rows(self, sheet: Sheet, root: Array) -> Array:
        part, rows, nodes = self.groups.unseen, self.rows, sheet.all_nodes()
        assert part is not None
        positions, owners, _ = members(part.bounds, sheet.groups)
        positions = part.rows[positions] - (self.groups.block.size - rows.frame.size)
        sums = np.zeros((len(rows.totals), *root.shape[::-1]))
        for batch in rows.batches(len(owners), len(root)):
            row, node = np.nonzero(root.T[owners[batch]] ** 2 > _NEGLIGIBLE)
            if len(row):
                owner = owners[batch[row]]
                roots, cells = root[node, owner], owner * len(root) + node
                for at, where, values in rows.evaluate(positions[batch[row]], nodes[:, node, owner], roots**2):
                    np.add.at(sums[at].ravel(), cells[where], values * roots[where])
        copies = np.reshape(at_rows(self.weights[-1], sheet.groups), (-1, 1))
        return np.concatenate([super()._of_rows(sheet, root), sums / copies])


def _nested(rows: _Rows, integrand: Integrand, layout: Layout, fewest: int) -> tuple[Array, Array]:
    """The sums' posterior variance, and their covariance with the score."""
    quadrature = Quadrature(integrand, posterior.accuracy_of_targets(integrand.plan, fewest), 1)
    variance = _BesideScores(rows, quadrature, layout)
    for sheet in quadrature.sheets():
        variance.add(sheet, np.ones((1, len(sheet.groups))))
    by_score, own = np.split(variance.total[layout.size :], [layout.size], axis=1)
    return own, by_score


def _crossed(rows: _Rows, integrand: Integrand, layout: Layout) -> tuple[Array, Array]:
    """The same over Laplace's normal posterior, from the sums' mean slopes by the effects (Stein's lemma)."""
    crossed, size, dimensions = Crossed.of(integrand), rows.frame.size, len(integrand.plan.levels)
    (mean, covariance), places = (x[..., -size:] for x in crossed.moments()), crossed.pattern.places()[:, -size:]
    rule = hermite(posterior.accuracy_of_targets(integrand.plan).fewest)
    nodes = np.array(list(itertools.product(range(len(rule.points)), repeat=dimensions))).T
    points, shares, slopes = (
        rule.points[nodes],
        rule.shares[nodes].prod(axis=0),
        np.zeros((len(rows.totals), crossed.pattern.size)),
    )
    for batch in rows.batches(size, len(shares)):
        root = np.linalg.cholesky(covariance[..., batch].transpose(2, 0, 1))
        v = mean[:, batch, None] + (root @ points).swapaxes(0, 1)
        tilts = (np.linalg.inv(root).swapaxes(1, 2) @ (points * shares)).swapaxes(0, 1).reshape(dimensions, -1)
        positions = np.repeat(batch, len(shares))
        for at, where, values in rows.evaluate(positions, v.reshape(dimensions, -1), np.tile(shares, len(batch))):
            np.add.at(slopes[at], places[:, positions[where]].ravel(), (tilts[:, where] * values).ravel())
    moved = crossed.factor.solve(slopes.T)
    return slopes @ moved, moved.T @ crossed.mixed(layout)
