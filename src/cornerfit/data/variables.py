"""What each variable of the data is, as effects need to know: a number, a 0/1 or a category, free or linked."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from cornerfit.data import syntax
from cornerfit.data.frame import Column, Frame, Text
from cornerfit.data.levels import Seen
from cornerfit.data.sample import Sample
from cornerfit.engine.parts import Parts
from cornerfit.numerics import Array
from cornerfit.numerics.jet import Jet

_FLOAT32 = 5e-7  # the column and both of its factors may each have been rounded
_PROBE_ROWS = 24


@dataclass(frozen=True)
class Variable:
    """A "step" is a number that enters only through comparisons or rounding, and so has no slope."""

    kind: Literal["number", "binary", "category", "step"]
    levels: tuple[Any, ...] = ()  # the base comes first


class Link(NamedTuple):
    """A column that is multiple·a·b in every row."""

    multiple: float
    a: str
    b: str

    def __str__(self) -> str:
        product = f"{self.a}²" if self.a == self.b else f"{self.a}·{self.b}"
        if abs(self.multiple - 1) < 1e-6:
            return product
        return f"{product}/{1 / self.multiple:.6g}" if abs(self.multiple) < 1 else f"{self.multiple:.6g}·{product}"


@dataclass(frozen=True)
class Catalogue:
    variables: Mapping[str, Variable]
    links: Mapping[str, Link] = field(default_factory=dict)  # a link comes after those of its factors

    def follow(self, frame: Frame, changes: Mapping[str, Column]) -> dict[str, Column]:
        """`changes`, and the linked columns that move with them."""
        changed = dict(changes)

        def value(name: str) -> Jet:
            column = changed.get(name)
            return column if isinstance(column, Jet) else Jet.of(frame.assign(changed).numbers(name))

        for name, link in self.links.items():
            if name not in changes and name in frame.columns and (link.a in changed or link.b in changed):
                multiple, factors = self._expanded(name)
                changed[name] = functools.reduce(operator.mul, map(value, factors)) * multiple
        return changed

    def _expanded(self, name: str) -> tuple[float, list[str]]:
        """A column as a multiple of free ones. A 0/1 factor counts once, or its share would be squared at the mean."""
        if name not in self.links:
            return 1.0, [name]
        multiple, a, b = self.links[name]
        (first, left), (second, right) = self._expanded(a), self._expanded(b)
        binary = {factor for factor in left if factor in self.variables and self.variables[factor].kind == "binary"}
        return multiple * first * second, left + [factor for factor in right if factor not in binary]

    def moving_with(self, name: str) -> list[str]:
        moving = [name]
        for linked, link in self.links.items():
            moving += [linked] if link.a in moving or link.b in moving else []
        return moving


CATALOGUE_PARTS = (Catalogue, Variable, Link)  # saved with a fit


def catalogue(sample: Sample, designs: Sequence[str], fixed: Collection[str] = ()) -> Catalogue:
    """The variables of these designs, but for `fixed` ones, which are constructed and have no effect of their own."""
    factors = [factor for role in designs for factor in sample.recipe.designs[role].factors]
    names = [n for n in dict.fromkeys(n for factor in factors for n in factor.expression.variables) if n not in fixed]
    declared = {
        factor.expression.bare: factor for factor in reversed(factors) if factor.levels and factor.expression.bare
    }
    smooth = {name for f in factors if f.levels is None for name in syntax.smooth_variables(f.expression.tree)}
    worded = [name for name in names if name in sample.texts and name not in smooth and name not in declared]
    numeric = [name for name in names if name in smooth or name not in sample.texts]

    def look(frame: Frame) -> tuple[Any, ...]:
        dated = {name for name in numeric if getattr(frame.columns[name], "dtype", np.dtype(float)).kind == "M"}
        others = {name: name in dated or not _binary(frame.numbers(name)) for name in numeric}
        return others, {name: Seen.of(Text.of(frame.columns[name])) for name in worded}, dict.fromkeys(dated, 1)

    frames = sample.frames(names)
    if not names:
        return Catalogue({})
    not_binary, seen, dated = frames.sum(look)
    variables = {}
    for name in names:
        factor = declared.get(name)
        if factor is not None and factor.levels and (not_binary.get(name, True) or factor.base):
            variables[name] = Variable("category", (factor.base, *(x for x in factor.levels if x != factor.base)))
        elif name in seen:
            variables[name] = Variable("category", tuple(seen[name].levels))
        else:
            variables[name] = Variable("binary" if not not_binary[name] else "number" if name in smooth else "step")
    linkable = [name for name in numeric if name not in dated]
    return Catalogue(variables, _links(frames, linkable, [name for name in linkable if name in smooth]))


def _binary(values: Array) -> bool:
    return all(not np.any(np.abs(part * (part - 1)) > 0) for part in (values[:64], values))


def _links(frames: Parts[Frame], names: list[str], linkable: list[str]) -> dict[str, Link]:
    """Candidates come from a few rows in which each column is not zero; one pass then tries them on all rows."""
    if len(names) < 2:
        return {}

    def probe(frame: Frame) -> Array:
        columns = [frame.numbers(name) for name in names]
        rows = [np.linspace(0, frame.size - 1, _PROBE_ROWS).astype(int)]
        for column in columns:
            if np.count_nonzero(column[rows[0]]) < _PROBE_ROWS / 2:
                lit = np.flatnonzero(column)
                rows.append(lit[:: max(1, len(lit) // 6)])
        chosen = np.unique(np.concatenate(rows))
        return np.array([column[chosen] for column in columns])

    rows = np.concatenate(frames.gather(probe), axis=1)
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    candidates = [(name, link) for name in linkable for link in _candidates(rows, names, names.index(name))]

    def fails(frame: Frame) -> Array:
        values = frame.numbers
        return 1.0 - np.array([_holds(values(name), values(a), values(b), times) for name, (times, a, b) in candidates])

    failures = frames.sum(fails) if candidates else []
    links: dict[str, Link] = {}
    # Later columns first, so that of two that could each be made from the other, the later is the derived one.
    for (name, link), failed in sorted(zip(candidates, failures, strict=True), key=lambda c: -names.index(c[0][0])):
        if not failed and name not in links and name not in _sources(links, link):
            links[name] = link
    return dict(sorted(links.items(), key=lambda item: (len(_sources(links, item[1])), names.index(item[0]))))


def _sources(links: Mapping[str, Link], link: Link) -> set[str]:
    return {link.a, link.b}.union(*(_sources(links, links[name]) for name in link[1:] if name in links))


def _holds(column: Array, a: Array, b: Array | float, multiple: float) -> bool:
    return not np.any(np.abs(column - multiple * a * b) > _FLOAT32 * np.abs(column))


def _candidates(rows: Array, names: list[str], position: int) -> list[Link]:
    column = rows[position]
    lit = np.flatnonzero(column)
    # A column that hardly varies would pass for a multiple of any other such.
    if not len(lit) or np.ptp(column) < 1e-4 * np.abs(column).max():
        return []
    first = rows[:, lit[0]]
    possible = np.flatnonzero((rows[:, lit] != 0).all(axis=1))
    possible = np.array([i for i in possible if not _holds(column, rows[i], 1.0, column[lit[0]] / first[i])], int)
    a, b = (possible[side] for side in np.triu_indices(len(possible)))
    for row in lit[1:_PROBE_ROWS]:
        relative = rows[:, row] / first
        fits = np.abs(relative[a] * relative[b] / relative[position] - 1) < 2 * _FLOAT32
        a, b = a[fits], b[fits]
    links = []
    for i, j in zip(a, b, strict=True):
        multiple = float(np.median(column[lit] / (rows[i, lit] * rows[j, lit])))
        multiple = next((x for x in (float(f"{multiple:.4g}"),) if abs(x / multiple - 1) < _FLOAT32 / 2), multiple)
        if _holds(column, rows[i], rows[j], multiple):
            links.append(Link(multiple, names[i], names[j]))
    return links
