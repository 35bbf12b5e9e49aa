"""Any likelihood of rows, with normal random effects in its indices."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cornerfit.engine.blocks import Block, Columns, rows_by_kind
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.engine.newton import Maximum
from cornerfit.engine.parameter_map import ParameterMap, bread
from cornerfit.engine.search import from_subsample
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.models.capabilities import distributed, with_latent_error
from cornerfit.estimation.models.likelihood import Likelihood
from cornerfit.estimation.models.model import Index, Start, Target
from cornerfit.families.multilevel import averaging, search, starts
from cornerfit.families.multilevel.effects import Component, Coordinates, index_covariances, loadings_of
from cornerfit.families.multilevel.integration.integrand import KIND, Groups, Integrand, Plan, at_rows
from cornerfit.families.multilevel.integration.nested import Nested
from cornerfit.families.multilevel.integration.quadrature import Accuracy
from cornerfit.families.multilevel.search import Found, LastScores, NestedSearch
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet, Pair

_LEAST_START = 0.1  # of the first guess: at a variance of 0 the gradient vanishes, so Newton would never leave
_LONG = 200_000  # rows. Which groups a subsample has depends on their names, and so would the errors' last digits
_NOTICEABLE, _RUINOUS = 0.01, 1.0  # errors in the log-likelihood


def level_role(level: int, nested: bool = True) -> str:
    """The key of a level in a block. A nested model's top groups are its entities: the units that are independent."""
    return "entity" if nested and not level else f"level {level}"


@dataclass(frozen=True)
class Integrated(Likelihood):
    """Its blocks hold whole groups, with rows of every kind."""

    @abstractmethod
    def given_effects(self) -> Likelihood:
        """The model of the rows."""

    @abstractmethod
    def random_effects(self) -> tuple[Component, ...]: ...

    def is_nested(self) -> bool:
        return True

    def fewest_nodes(self) -> int:
        return 0

    def plan(self) -> Plan:
        rows, nested, (levels, loadings) = self.given_effects(), self.is_nested(), loadings_of(self.random_effects())
        keys = tuple(level_role(level, nested) for level in sorted(set(levels)))
        ranks = tuple(sorted(set(levels)).index(level) for level in levels)
        return Plan(rows, keys, ranks, loadings, nested, averaging.has_normal_error(rows))

    def accuracy(self, rows: int = 0) -> Accuracy:
        return search.accuracy_for(self.plan(), rows, self.fewest_nodes())

    def arranged(self, block: Block) -> Block:
        """The rows that are integrated, of which the block's own come first."""
        return block

    def classify_rows(self, columns: Columns) -> None:
        kinds = self.given_effects().classify_rows(columns)
        columns[KIND] = np.zeros(len(columns["y"]), np.int8) if kinds is None else kinds

    def drop_and_whiten(self, data: Dataset) -> Dataset:
        """What the rows identify is what they do without their groups."""
        for role, basis in self.given_effects().drop_and_whiten(starts.by_kind(data)).bases.items():
            data = data.rebased(role, basis)
        return data

    def kinds_counted(self, data: Dataset) -> dict[str, int]:
        def of_block(block: Block) -> dict[int, float]:
            copies = block.weight if data.frequency else None
            kinds = rows_by_kind(block.columns[KIND], block.size)
            return {kind: len(rows) if copies is None else copies[rows].sum() for kind, rows in kinds}

        counts = data.sum(of_block)
        return {name: round(counts.get(kind, 0)) for kind, name in self.given_effects().kind_names.items()}

    # The likelihood. Derivatives are by the search's coordinates, as a score test or a sandwich may take them.

    def loglik(self, block: Block, index: Index) -> Jet:
        """That of rows of one kind, given their effects. A group's is in `unit_logliks`."""
        return self.given_effects().loglik(block, index)

    def _require_nested(self) -> None:
        if not self.is_nested():
            raise InapplicableError(
                "That needs the scores of independent groups, and crossed effects leave none. Fit the larger model "
                "and use cf.lr_test."
            )

    def _nested(self, coordinates: Coordinates, theta: Array, block: Block, accuracy: Accuracy, order: int) -> Nested:
        self._require_nested()
        groups = Groups(self.plan(), coordinates.whitened(self.arranged(block)))
        return Nested(Integrand.at(groups, coordinates.layout, theta), accuracy, coordinates.layout, order)

    def _at(self, layout: Layout, reported: Array, block: Block, order: int) -> Nested:
        coordinates = Coordinates(self.random_effects(), layout)
        return self._nested(coordinates, coordinates.searched(reported), block, self.accuracy(block.size), order)

    def totals(self, layout: Layout, theta: Array, block: Block) -> tuple[float, Array, Array]:
        return self._at(layout, theta, block, 2).totals()

    def scores(self, layout: Layout, theta: Array, block: Block) -> Scores:
        return self._at(layout, theta, block, 1).scores()

    def unit_logliks(self, layout: Layout, theta: Array, block: Block) -> Scores:
        nested = self._at(layout, theta, block, 0)
        return Scores(nested.logliks[None], nested.groups.firsts[0])

    # The search.

    def first_guess(self, data: Dataset, coordinates: Coordinates) -> Array:
        """In the search's coordinates."""
        plan, spreads = self.plan(), {e.name for component in self.random_effects() for e in component.effects}
        diagonal = [loading for loading in plan.loadings if loading.name in spreads]
        return coordinates.layout.pack(starts.first_guess(plan, data.map(coordinates.whitened), diagonal))

    def starts(self, data: Dataset) -> list[Start]:
        coordinates = Coordinates(self.random_effects(), self.layout(data), data)
        return [coordinates.layout.unpack(coordinates.natural(self.first_guess(data, coordinates))[0])]

    def _start(self, data: Dataset, coordinates: Coordinates, given: Array | None) -> Array:
        theta = self.first_guess(data, coordinates) if given is None else coordinates.searched(given)
        if given is not None and not theta[coordinates.places].all():
            theta = np.where(theta == 0, _LEAST_START * self.first_guess(data, coordinates), theta)
        return theta if data.constraints is None else data.constraints.completed(theta)

    def _maximum(self, data: Dataset, coordinates: Coordinates, given: Array | None) -> Found:
        plan = self.plan()
        if not plan.nested:
            return search.crossed_maximum(plan, coordinates, data, self._start(data, coordinates, given))
        accuracy, whole = self.accuracy(data.rows), self._search(data, coordinates)

        def on_all_rows(rows: Dataset) -> Found:
            return whole.finish(
                whole.approach(self._start(rows, coordinates, given), 1 + rows.rows / 2000, accuracy), accuracy
            )

        def on_a_subsample(rows: Dataset) -> Found:
            start = self._start(rows, coordinates, None)
            return Found(self._search(rows, coordinates).roughly(start, data.rows / rows.rows))

        return from_subsample(
            data,
            starts.subsample(data) if given is None and data.rows > _LONG else data,
            search=on_all_rows,
            finish=lambda rough: whole.finish(whole.approach_from(rough.maximum, accuracy), accuracy),
            rough=on_a_subsample,
        )

    def _search(self, data: Dataset, coordinates: Coordinates) -> NestedSearch:
        return NestedSearch(self.plan(), coordinates, data.map(self.arranged).constrained(data.constraints))

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        layout = self.layout(data)
        self._refuse_constrained_correlations(layout, data.constraints)
        coordinates = Coordinates(self.random_effects(), layout, data)
        given = None if start is None else layout.pack(start)
        best, nodes, shortfall, last, warnings = self._maximum(data, coordinates, given)
        if shortfall > _RUINOUS:
            raise search.unresolved()
        found = self._estimate(coordinates, best, data.constraints, self.accuracy(data.rows), last)
        coarse = (
            f"Some groups need more quadrature nodes than can be had, so the log-likelihood may be off by "
            f"{shortfall:.1g}. Fewer correlated effects would be integrated more exactly."
        )
        statistics = found.statistics | {"nodes": nodes, "censoring": self.kinds_counted(data)}
        return replace(found, statistics=statistics, warnings=(coarse,) if shortfall > _NOTICEABLE else warnings)

    def _estimate(
        self,
        coordinates: Coordinates,
        best: Maximum,
        constraints: ParameterMap | None,
        accuracy: Accuracy,
        last: LastScores | None = None,
    ) -> Estimate:
        inverse = bread(best.information, constraints)
        theta = coordinates.at_edges(best.theta, np.sqrt(np.abs(inverse.diagonal())))
        params, jacobian = coordinates.natural(theta)
        errors = np.sqrt(np.abs(np.einsum("ij,jk,ik->i", jacobian, inverse, jacobian)))
        spreads = {g.name: coordinates.layout[g.name].start for g in coordinates.reported if g.is_scale}
        last = last if np.array_equal(theta, best.theta) else None

        def scores(block: Block) -> Scores:
            if last is not None and (held := last.of(block)) is not None:
                return held.scores(coordinates.layout, block)
            return self._nested(coordinates, theta if last is None else last.theta, block, accuracy, 1).scores()

        return Estimate(
            coordinates.reported,
            params,
            inverse,
            scores,
            best.value,
            jacobian=jacobian,
            statistics={"model_errors": {name: float(errors[at]) for name, at in spreads.items()}},
            constraints=constraints,
        )

    def climb(self, data: Dataset, layout: Layout, start: Array) -> Maximum:
        self._require_nested()
        coordinates = Coordinates(self.random_effects(), layout)
        theta = coordinates.searched(start)
        return self._search(data, coordinates).finish(theta, self.accuracy(data.rows)).maximum

    def searched(self, layout: Layout, theta: Array) -> Array:
        return Coordinates(self.random_effects(), layout).searched(theta)

    def estimate(self, layout: Layout, best: Maximum, constraints: ParameterMap | None) -> Estimate:
        """From what `climb` gives."""
        coordinates = Coordinates(self.random_effects(), layout)
        return self._estimate(coordinates, best, constraints, self.accuracy())

    def _refuse_constrained_correlations(self, layout: Layout, constraints: ParameterMap | None) -> None:
        for component in self.random_effects() if constraints else ():
            assert constraints is not None
            names = list(component.entries.values()) if component.rank > 1 else []
            if bound := [name for name in names if _is_bound(constraints, layout[name].start)]:
                raise CornerfitError(
                    f"constraints= cannot name {listing(bound)}, of effects that are correlated. For independent "
                    f"ones write (1 + t || {component.factor}), and leave out an effect that is to be 0."
                )

    # Answers, averaged over the effects.

    def effect_covariances(self, index: Index) -> dict[Pair, Jet]:
        return index_covariances(self.random_effects(), index)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return averaging.averaged_target(self.given_effects(), target, index, self.effect_covariances(index), columns)

    def log_target(self, target: Target, index: Index, columns: Columns) -> Jet:
        if not averaging.has_normal_error(rows := self.given_effects()):
            return super().log_target(target, index, columns)
        return rows.log_target(target, averaging.widened(index, self.effect_covariances(index)), columns)

    def unclipped(self, target: Target, index: Index, columns: Columns) -> Jet | None:
        return self.target(target, index, {}) if target.name == "quantile" else None

    def with_drawn_effects(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> dict[str, Jet]:
        """Rows share their effects where `columns` has keys that say so."""
        moved, scalars = dict(index), {name: float(np.ravel(value.value)[0]) for name, value in index.items()}
        for component in self.random_effects():
            keys = columns.get(level_role(component.level, self.is_nested()), np.arange(size))
            _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
            draws = rng.standard_normal((component.rank, size))[:, first[codes]]
            root = np.ones((len(component.effects), 1)) if component.shared else component.correlation_root(scalars)
            for effect, drawn in zip(component.effects, root @ draws, strict=True):
                if effect.index in index:
                    moved[effect.index] = moved[effect.index] + index[effect.name].value * drawn
        return moved

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        rows = distributed(self.given_effects())
        return rows.simulate(self.with_drawn_effects(index, columns, rng, size), columns, rng, size)

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        rows, covariances = distributed(self.given_effects()), self.effect_covariances(index)
        if averaging.has_normal_error(self.given_effects()):
            return rows.distribution(y, averaging.widened(index, covariances), columns)

        def both(at: Index) -> Jet:
            return Jet.of(np.array(np.broadcast_arrays(*rows.distribution(y, at, columns))))

        below, up_to = averaging.expectation(both, index, covariances).value
        return below, up_to

    def generalized_residual(self, block: Block, index: Index) -> Array:
        """The effects and the error together, given the row alone."""
        if not averaging.has_normal_error(rows := self.given_effects()):
            raise InapplicableError(f"{self.title} has no generalized residual. Use residuals('quantile').")
        whole, residuals = averaging.widened(index, self.effect_covariances(index)), np.empty(block.size)
        for kind, own in rows_by_kind(block.columns[KIND], block.size):
            jets = {name: Jet.variable(name, at_rows(value.value, own), 1) for name, value in whole.items()}
            residuals[own] = with_latent_error(rows).generalized_residual(block.take(own)._replace(kind=kind), jets)
        return residuals

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        if not self.is_nested():
            return [
                "The effects are crossed, so the likelihood is Laplace's approximation. It is close when groups have "
                "several uncensored rows, and it was checked by quadrature of one factor at a time."
            ]
        return [f"Adaptive quadrature, with as many nodes as each group needs (at most {statistics['nodes']})."]


def _is_bound(constraints: ParameterMap, place: int) -> bool:
    if place not in constraints.free:
        return True
    return bool(np.count_nonzero(constraints.directions[:, list(constraints.free).index(place)]) > 1)
