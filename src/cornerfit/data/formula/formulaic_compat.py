"""All that touches formulaic: its contrasts and splines, imported when first needed, and its rule for full rank."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cornerfit.errors import CornerfitError, listing
from cornerfit.numerics import Array

Scoped = tuple[tuple[int, bool], ...]  # each factor's position, and whether it loses its base level
_MOST_CATEGORIES = 11  # in one term: with two levels each, twelve would pass the limit on columns


@functools.lru_cache(maxsize=512)
def scoped_terms(terms: tuple[tuple[int, ...], ...], categorical: tuple[bool, ...]) -> list[Scoped]:
    """Which categories keep all their levels in which products, so that the design has full rank.

    The columns are formulaic's. A category with all its levels spans the constant and its contrasts, so a term spans
    one piece for each subset of its categories. It brings the pieces that no earlier term has brought.
    """
    spanned: set[frozenset[int]] = set()
    scoped: list[Scoped] = []
    for term in terms:
        if (categories := sum(categorical[i] for i in term)) > _MOST_CATEGORIES:
            raise CornerfitError(
                f"A term multiplies {categories} categories, which gives at least {2**categories:,} columns and is "
                "past the limit. Use fewer in one product, or make one column of their combinations for absorb=."
            )
        choices = itertools.product(*([(i,), ()] if categorical[i] else [(i,)] for i in term))
        pieces = [piece for choice in choices if (piece := frozenset(itertools.chain(*choice))) not in spanned]
        spanned.update(pieces)
        for reduced in map(dict, _merged([frozenset((i, categorical[i]) for i in piece) for piece in pieces])):
            scoped.append(tuple((i, reduced[i]) for i in term if i in reduced))
    return scoped


def _merged(pieces: list[frozenset[tuple[int, bool]]]) -> list[frozenset[tuple[int, bool]]]:
    """A piece, and the same times a category's contrasts, are together that piece times all the category's levels."""
    kept: dict[frozenset[tuple[int, bool]], int] = {}
    for piece in sorted(pieces, key=len):
        partners = [(kept[rest], i) for i, reduced in piece if reduced and (rest := piece - {(i, True)}) in kept]
        if not partners:
            kept[piece] = len(kept)
            continue
        category = min(partners)[1]
        rest = piece - {(category, True)}
        others = [other for other in kept if other != rest]
        kept = {other: place for place, other in enumerate(_merged([*others, rest | {(category, False)}]))}
    return list(kept)


def coding(name: str, contrasts: Any, levels: Sequence[Any], reduced: bool) -> tuple[list[str], Array]:
    """The column names of a category, and the (columns × levels) values that they take."""
    from formulaic.transforms import ContrastsRegistry

    if reduced and len(levels) < 2:
        return [], np.empty((0, len(levels)))
    kind, arguments, keywords = contrasts or ("treatment", (), ())
    try:
        scheme = vars(ContrastsRegistry)[kind](*arguments, **dict(keywords))
        matrix = scheme.get_coding_matrix(list(levels), reduced_rank=reduced)
    except (TypeError, ValueError) as error:
        raise CornerfitError(f"Cannot code {name}, whose levels are {listing(map(repr, levels))}: {error}") from None
    pattern = scheme.get_factor_format(list(levels), reduced_rank=reduced)
    return [pattern.format(name=name, field=field) for field in matrix.columns], matrix.to_numpy(float).T.copy()


def transform(name: str, values: Array, arguments: list[Any], keywords: dict[str, Any], state: Any) -> dict[str, Array]:
    """A stateful transform's columns by field, or {"": column}. An empty `state` is filled in."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.cast import as_columns

    function: Any = TRANSFORMS[name]
    result = as_columns(function(values, *arguments, _state=state, **keywords))
    if not isinstance(result, dict):
        return {"": np.asarray(result, float)}
    return {str(field): np.asarray(column, float) for field, column in result.items()}


class _KnotsKnown(BaseException):
    pass


class _Learning(dict[str, Any]):
    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "knots":
            raise _KnotsKnown


@contextlib.contextmanager
def until_knots(state: dict[str, Any]) -> Iterator[None]:
    """Stop a spline once it has stored its knots, the last of its state: the basis of all rows may be huge."""
    state["learnt"] = _Learning()
    with contextlib.suppress(_KnotsKnown):
        yield
    state["learnt"] = dict(state["learnt"])
