"""An equation's columns: products of factors, settled once and then computed for any rows."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cornerfit.data.formula import formulaic_compat
from cornerfit.data.formula.expression import Expression
from cornerfit.data.tables.frame import Frame, Text
from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.jet import Jet

MAX_COLUMNS = 2_500
_ONE = Jet.of(1.0)
_NUMERAL = re.compile(r"-?\d{1,15}(\.\d+)?")


def _by_number(levels: Sequence[Any]) -> dict[float, int]:
    """The levels that are written as numbers, by value; −1 where two have one value, as 1.1 and 1.10 do."""
    found: dict[float, int] = {}
    for position, level in enumerate(levels):
        if isinstance(level, str) and _NUMERAL.fullmatch(level):
            found[float(level)] = -1 if float(level) in found else position
    return found


def level_positions(text: Text, levels: Sequence[Any], name: str) -> Integers:
    """Each row's position in `levels`, refusing a value that is not among them.

    A reader may have made the number 1 of the level "01", so a number and a text match if only one pair of them can.
    """
    known = {level: i for i, level in enumerate(levels)}
    spelt, numerals = {str(level): i for i, level in enumerate(levels)}, _by_number(levels)

    def position(label: Any) -> int:
        if label in known:
            return known[label]
        if not isinstance(label, str):
            return numerals.get(label, spelt.get(str(label), -1))
        return spelt.get(label, known.get(float(label), -1) if _NUMERAL.fullmatch(label) else -1)

    positions = np.array([*map(position, text.labels.values), -1])[text.codes]
    if positions.min(initial=0) < 0:
        unseen = text[positions < 0].present()
        raise CornerfitError(
            f"{name} has {listing(map(repr, unseen), most=4)}, which the model does not know. Its levels are "
            f"{listing(map(repr, levels))}. Spell each as one of those, or refit with these rows."
        )
    return positions


@dataclass(frozen=True, eq=False)
class Factor:
    """A number, a spline's columns, or a category with its `levels`."""

    expression: Expression
    levels: tuple[Any, ...] | None = None

    @cached_property
    def _codings(self) -> dict[bool, tuple[list[str], Array]]:
        return {}

    def coding(self, reduced: bool) -> tuple[list[str], Array]:
        if reduced not in self._codings:
            text, contrasts = self.expression.text, self.expression.setting("contrasts")
            self._codings[reduced] = formulaic_compat.coding(text, contrasts, self.levels or (), reduced)
        return self._codings[reduced]

    def width(self, reduced: bool) -> int:
        return len(self.expression.fields) if self.levels is None else len(self.levels) - reduced

    def names(self, reduced: bool) -> list[str]:
        text = self.expression.text
        if self.levels is None:
            return [f"{text}[{field}]" if field else text for field in self.expression.fields]
        return self.coding(reduced)[0]

    @property
    def base(self) -> Any:
        """The level from which changes are measured."""
        assert self.levels is not None
        coded = self.coding(True)[1].any(axis=0)
        return self.levels[int(np.argmin(coded))]

    def positions(self, frame: Frame) -> Integers:
        assert self.levels is not None
        value = self.expression.evaluate(frame)
        text = Text.of(value.value if isinstance(value, Jet) else value)
        return level_positions(text, self.levels, self.expression.bare or self.expression.text)

    def columns(self, frame: Frame, reduced: bool) -> list[Jet]:
        held = frame.averaged.get(self.expression.text)
        if self.levels is not None:
            coding = self.coding(reduced)[1]
            return [
                Jet.of(row) for row in (coding.take(self.positions(frame), axis=1) if held is None else coding @ held)
            ]
        if held is not None:
            return [Jet.of(value) for value in held]
        value = self.expression.evaluate(frame) if self.expression.fields != [""] else self.expression.number(frame)
        columns = list(value.values()) if isinstance(value, dict) else [Jet.of(value)]
        for column in columns:
            self.expression.require_finite(column.value, frame)
        return columns


class Part(NamedTuple):
    factor: int
    reduced: bool
    column: int


@dataclass(frozen=True, eq=False)
class Design:
    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]  # positions in `factors`
    intercept: bool = True  # False leaves its column out, with the categories coded as if it were there

    @cached_property
    def _scoped(self) -> list[formulaic_compat.Scoped]:
        terms = self.terms if self.intercept or () in self.terms else ((), *self.terms)
        scoped = formulaic_compat.scoped_terms(terms, tuple(factor.levels is not None for factor in self.factors))
        return [term for term in scoped if term or self.intercept]

    @cached_property
    def width(self) -> int:
        return sum(math.prod(self.factors[i].width(reduced) for i, reduced in scoped) for scoped in self._scoped)

    @property
    def dense_width(self) -> int:
        """The columns that take memory."""
        return self.width

    @cached_property
    def products(self) -> list[tuple[Part, ...]]:
        """For each column, what is multiplied. The first factor varies fastest, as in formulaic."""
        products: list[tuple[Part, ...]] = []
        for scoped in self._scoped:
            choices = [[Part(i, cut, j) for j in range(self.factors[i].width(cut))] for i, cut in reversed(scoped)]
            products.extend(product[::-1] for product in itertools.product(*choices))
        return products

    @cached_property
    def names(self) -> list[str]:
        return [
            ":".join(self.factors[i].names(reduced)[j] for i, reduced, j in product) or "Intercept"
            for product in self.products
        ]

    @property
    def typed_terms(self) -> list[str]:
        """The terms as a formula spells them, without the intercept."""
        return [":".join(self.factors[i].expression.typed for i in term) for term in self.terms if term]

    @property
    def text(self) -> str:
        return " + ".join(self.typed_terms) or "1"

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.expression.variables))

    @cached_property
    def _touching(self) -> dict[str, list[int]]:
        touching: dict[str, list[int]] = {}
        for position, product in enumerate(self.products):
            for name in {name for part in product for name in self.factors[part.factor].expression.variables}:
                touching.setdefault(name, []).append(position)
        return touching

    def touched(self, variables: Iterable[str]) -> list[int]:
        """The columns that depend on any of these variables."""
        return sorted({position for name in variables for position in self._touching.get(name, ())})

    def columns(self, frame: Frame, positions: Iterable[int] | None = None) -> list[Jet]:
        """Some or all of the columns. A plain variable is not copied, and a constant stays one number."""
        known: dict[tuple[int, bool], list[Jet]] = {}

        def value(part: Part) -> Jet:
            if part[:2] not in known:
                known[part.factor, part.reduced] = self.factors[part.factor].columns(frame, part.reduced)
            return known[part.factor, part.reduced][part.column]

        products = self.products if positions is None else [self.products[position] for position in positions]
        return [functools.reduce(operator.mul, map(value, product)) if product else _ONE for product in products]

    def matrix(self, frame: Frame) -> Array:
        """(columns × rows)."""
        matrix = np.empty((self.width, frame.size))
        for out, column in zip(matrix, self.columns(frame), strict=True):
            out[:] = column.value
        return matrix


@dataclass(frozen=True, eq=False)
class SomeColumns(Design):
    """Only the columns of a design whose positions are `kept`."""

    kept: tuple[int, ...] = ()

    @cached_property
    def width(self) -> int:
        return len(self.kept)

    @cached_property
    def products(self) -> list[tuple[Part, ...]]:
        every = Design(self.factors, self.terms, self.intercept).products
        return [every[position] for position in self.kept]
