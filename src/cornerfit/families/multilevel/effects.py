"""Which random effects a model has, and the two ways in which their covariance is written.

Users read standard deviations and correlations. The search is in a Cholesky factor, each of whose entries takes the
place of one of those among the parameters: a standard deviation's is on the diagonal.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Layout, scalar
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.models.model import Index
from cornerfit.families.multilevel.integration.integrand import Loading
from cornerfit.numerics import Array, scaling
from cornerfit.numerics.jet import Jet, Pair, pair

_ROUNDING = 1e-13  # in a correlation


@dataclass(frozen=True)
class Effect:
    """A random coefficient in `index`, of a design with one column (or of 1). `name` is that of its spread."""

    name: str
    index: str
    design: str | None = None
    label: str = "Intercept"

    @property
    def is_intercept(self) -> bool:
        return self.label.split(".")[-1] == "Intercept"


@dataclass(frozen=True)
class Component:
    """Effects of one factor that are correlated with each other and with no others.

    If `shared`, they are all multiples of one effect, and only the first multiple is positive.
    """

    factor: str
    level: int
    effects: tuple[Effect, ...]
    shared: bool = False

    @property
    def rank(self) -> int:
        return 1 if self.shared else len(self.effects)

    @property
    def correlations(self) -> dict[tuple[int, int], str]:
        """By the places of the later effect and of the earlier."""
        pairs = itertools.combinations(range(self.rank), 2)
        return {(j, i): f"corr.{self.factor}.{self.effects[i].label}.{self.effects[j].label}" for i, j in pairs}

    @property
    def entries(self) -> dict[tuple[int, int], str]:
        """The parameter whose place each entry of the factor takes."""
        return {(i, 0 if self.shared else i): effect.name for i, effect in enumerate(self.effects)} | self.correlations

    def of_factor(self, factor: str) -> Component:
        """Under another name for the same groups. The effects keep their designs."""
        effects = tuple(replace(effect, name=f"sd.{factor}.{effect.label}") for effect in self.effects)
        return replace(self, factor=factor, effects=effects)

    def without(self, name: str) -> Component:
        return replace(self, effects=tuple(effect for effect in self.effects if effect.name != name))

    def root(self, values: Mapping[str, float]) -> Array:
        """The factor, from the standard deviations and correlations."""
        spreads = np.array([values[effect.name] for effect in self.effects])
        return spreads[:, None] * (1.0 if self.shared else self.correlation_root(values, spreads != 0))

    def correlation_root(self, values: Mapping[str, float], varying: Array | bool = True) -> Array:
        rest, root = np.eye(self.rank), np.zeros((self.rank, self.rank))
        for (j, i), name in self.correlations.items():
            rest[i, j] = rest[j, i] = values[name]
        rest *= np.outer(varying, varying)
        for i in range(self.rank):
            if rest[i, i] > _ROUNDING:
                root[i:, i] = rest[i:, i] / np.sqrt(rest[i, i])
                rest -= np.outer(root[:, i], root[:, i])
        return root


def loadings_of(components: Sequence[Component]) -> tuple[tuple[int, ...], tuple[Loading, ...]]:
    """The level of each dimension, and what multiplies it."""
    levels, loadings = list[int](), list[Loading]()
    for component in sorted(components, key=lambda component: component.level):
        for (i, j), name in component.entries.items():
            loadings.append(Loading(name, component.effects[i].index, component.effects[i].design, len(levels) + j))
        levels += [component.level] * component.rank
    return tuple(levels), tuple(loadings)


def index_covariances(components: Sequence[Component], index: Index) -> dict[Pair, Jet]:
    """The covariances that the effects give the indices in each row, of which `index` may have only some.

    An effect's own index is its standard deviation times its column.
    """
    total: dict[Pair, Jet] = {}
    for component in components:
        present = [(i, e) for i, e in enumerate(component.effects) if e.name in index and e.index in index]
        for (i, one), (j, other) in itertools.combinations_with_replacement(present, 2):
            term, key = index[one.name] * index[other.name], pair(one.index, other.index)
            if i != j:
                term = term * (1.0 if component.shared else index[component.correlations[j, i]])
                term = term * 2.0 if one.index == other.index else term
            total[key] = total[key] + term if key in total else term
    return total


class Coordinates:
    """Those of the search. With `data`, correlated effects are on columns that are orthogonal there, so that neither
    the origin of a slope's variable nor its units can trouble the search."""

    def __init__(self, components: Sequence[Component], layout: Layout, data: Dataset | None = None) -> None:
        self.components, self.reported = components, layout
        own = [name for component in components for name in component.entries.values()]
        self.layout = Layout(scalar(group.name) if group.name in own else group for group in layout)
        self.places = [layout[name].start for name in own]
        # The data's columns are these matrices times the search's.
        self.mixing = [np.eye(len(c.effects)) if data is None else _mixing(c, data) for c in components]

    def whitened(self, block: Block) -> Block:
        for component, mixing in zip(self.components, self.mixing, strict=True):
            if np.tril(mixing, -1).any():
                roles = [str(effect.design) for effect in component.effects]
                columns = np.linalg.inv(mixing) @ np.vstack([block.designs[role] for role in roles])
                block = block.with_designs(**{role: columns[i, None] for i, role in enumerate(roles)})
        return block

    def _roots(self, theta: Array) -> Iterator[tuple[Component, Array, Array, dict[tuple[int, int], int]]]:
        for component, mixing in zip(self.components, self.mixing, strict=True):
            places = {entry: self.layout[name].start for entry, name in component.entries.items()}
            root = np.zeros((len(component.effects), component.rank))
            for entry, place in places.items():
                root[entry] = theta[place]
            yield component, mixing, root, places

    def searched(self, reported: Array) -> Array:
        theta = reported.copy()
        for component, mixing, _, places in self._roots(reported):
            root = component.root({name: reported[places[entry]] for entry, name in component.entries.items()})
            if np.tril(mixing, -1).any():
                root = np.transpose(np.linalg.qr(root.T @ mixing, mode="r"))
            for entry, place in places.items():
                theta[place] = root[entry]
        return theta

    def spreads(self, theta: Array) -> Array:
        """The effects' standard deviations, and the inverses of the rows' own scales."""
        scales = [self.layout[group.name].start for group in self.layout if group.link == "log"]
        return np.concatenate(
            [*(np.linalg.norm(root, axis=1) for _, _, root, _ in self._roots(theta)), np.exp(-theta[scales])]
        )

    def at_edges(self, theta: Array, errors: Array) -> Array:
        """With 0 for the parts of each factor that only the search's tolerance keeps from it."""
        theta = theta.copy()
        for component, _, _, places in self._roots(theta):
            for j in range(component.rank):
                column = [place for entry, place in places.items() if entry[1] == j]
                theta[column] *= np.any(np.abs(theta[column]) > 1e-3 * errors[column])
        return theta

    def natural(self, theta: Array) -> tuple[Array, Array]:
        """The reported parameters, and their derivatives by `theta`."""
        values, jacobian = theta.copy(), np.eye(len(theta))
        for component, mixing, searched, places in self._roots(theta):
            own = list(places.values())
            if component.rank == 1:
                jacobian[own, own] = sign = np.copysign(1.0, searched[0, 0])
                values[own] *= sign
                continue
            back = linalg.solve_triangular(mixing, np.eye(component.rank), lower=True).T
            root = back @ searched
            moves = np.array([np.outer(back[:, i], np.eye(component.rank)[j]) for i, j in places])
            spreads = np.linalg.norm(root, axis=1)
            units = np.where(spreads[:, None] > 0, root / spreads[:, None], np.eye(component.rank))
            stretches = np.einsum("pij,ij->ip", moves, units)
            turns = (moves - stretches.T[:, :, None] * units) / spreads[:, None]
            for (i, j), place in places.items():
                if i == j:
                    values[place], jacobian[place, own] = spreads[i], stretches[i]
                    continue
                correlation = units[i] @ units[j] * bool(spreads[i] * spreads[j])
                inside = bool(spreads[i] * spreads[j]) and abs(correlation) < 1 - _ROUNDING
                values[place] = correlation if inside else np.round(correlation)
                jacobian[place, own] = turns[:, i] @ units[j] + turns[:, j] @ units[i] if inside else 0.0
        return values, jacobian

    def by_reported(self, theta: Array, gradients: Array) -> Array:
        """From (functions × parameters) by `theta`. A correlation that is held at ±1 or 0 gets none."""
        jacobian, gradients = self.natural(theta)[1], gradients.copy()
        for _, _, root, places in self._roots(theta):
            own, spreads = list(places.values()), np.linalg.norm(root, axis=1)
            units = np.array([spreads[i] or 1.0 for i, _ in places])  # so that a slope's units cannot decide the rank
            rows = np.where([i == j or root.shape[1] == 1 for i, j in places], units, 1.0)
            gradients[:, own] = (
                (gradients[:, own] * units) @ np.linalg.pinv(jacobian[np.ix_(own, own)] * units / rows[:, None]) / rows
            )
        return gradients


def _mixing(component: Component, data: Dataset) -> Array:
    """Lower triangular with a unit diagonal, and within each index."""
    effects = component.effects
    if component.rank == 1:
        return np.eye(len(effects))
    same = np.array([[one.index == other.index for one in effects] for other in effects])
    gram = data.sum(lambda block: blocks.gram([block.designs[str(effect.design)] for effect in effects])) * same
    if scaling.spectrum(gram)[0][0] < 1e-13:
        raise CornerfitError(
            f"The effects {listing(effect.label for effect in effects)} of {component.factor} are on collinear "
            "columns, so their variances cannot be told apart. Leave one out."
        )
    root = np.linalg.cholesky(gram)
    return root / root.diagonal()
