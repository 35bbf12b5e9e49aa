"""Which columns are independent, and coordinates in which they are well conditioned."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from cornerfit.engine import blocks
from cornerfit.engine.basis import NOISE, Basis, Relations
from cornerfit.engine.dataset import Dataset, stacked
from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Integers

_WELL_CONDITIONED = 1e-6  # a squared pivot beside its diagonal entry; below this one Gram matrix is too coarse
_ZERO_PIVOT = 2e-13  # a pivot beside the terms that cancelled to give it
_TRACE = 1e-12  # what a column alone adds to a relation, beside all its terms


@dataclass(frozen=True)
class Factor:
    """A triangular factor of the independent columns. Of a dependent set, the later column is the one left out."""

    width: int
    kept: Integers
    triangle: Array
    null: Array  # a row for each dependent column: the combination of columns that is zero in every row
    delicate: bool  # whether the columns must be whitened before they are used

    @property
    def full(self) -> bool:
        return len(self.kept) == self.width

    def basis(self, with_outcome: bool = False) -> Basis:
        """Coordinates for the design. If the last column is an outcome, its least-squares fit becomes their origin."""
        width = self.width - with_outcome
        kept = self.kept[self.kept < width]
        size = len(kept)
        zero = self.relations()[: width - size, :width]
        relations = Relations(zero, zero[:0]) if size < width else None
        if not self.delicate:
            return Basis(width, kept, relations=relations)
        inverse = linalg.solve_triangular(self.triangle[:size, :size], np.eye(size))
        origin = inverse @ self.triangle[:size, size] if size < len(self.kept) else None
        return Basis(width, kept, inverse, origin, relations=relations)

    def relations(self) -> Array:
        """`null`, with exact zeros for the columns that take no part. Rounding leaves traces of those."""
        if not len(self.null) or not len(self.kept):
            return self.null
        norms = np.linalg.norm(self.triangle, axis=0)
        scaled = self.triangle / norms
        apart = 1 / np.linalg.norm(linalg.solve_triangular(scaled, np.eye(len(norms))), axis=1)  # from all the others
        relations = self.null.copy()
        for relation in relations:
            sizes = relation[self.kept] * norms
            used = np.abs(sizes) * apart > _TRACE * np.abs(sizes).sum()
            if used.any() and np.abs(sizes[~used]).sum() > NOISE * np.abs(sizes).sum():
                sizes[used] = np.linalg.lstsq(scaled[:, used], scaled @ sizes)[0]
            relation[self.kept] = sizes * used / norms if used.any() else relation[self.kept]
        return relations


def factor(
    data: Dataset,
    equation: str,
    kinds: Collection[int] | None = None,
    outcome: str | None = None,
    gram: Array | None = None,
) -> Factor:
    """Factor a design over some kinds of row. Ill-conditioned columns cost a second pass, on whitened rows.

    `gram` spares the first, where the caller has it from its parts.
    """
    gram = data.gram(equation, kinds, outcome) if gram is None else gram
    width, diagonal = len(gram), np.diag(gram)
    if not np.isfinite(gram).all():
        raise CornerfitError("A column holds values so large that their squares overflow. Rescale it.")
    triangle = _cholesky(gram)
    if triangle is not None and _steady(triangle, diagonal):
        return Factor(width, np.arange(width), triangle, np.empty((0, width)), delicate=False)
    ridge = np.where(diagonal > 0, 1e-13 * diagonal, 1.0)
    while (rough := _cholesky(gram + np.diag(ridge))) is None:
        ridge *= 10
    whiten = linalg.solve_triangular(rough, np.eye(width)).T
    second = data.sum(
        lambda block: blocks.gram([whiten @ np.vstack(stacked(block, equation, outcome))], block.weight), kinds
    )
    values, vectors = np.linalg.eigh(np.zeros_like(gram) if second is None else second)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T @ rough
    return _in_order(root * (diagonal > 0), np.sqrt(diagonal))


def _cholesky(matrix: Array) -> Array | None:
    try:
        return np.linalg.cholesky(matrix).T.astype(float)
    except np.linalg.LinAlgError:
        return None


def _steady(triangle: Array, squared_norms: Array) -> bool:
    return bool(np.all(np.diag(triangle) ** 2 > _WELL_CONDITIONED * squared_norms))


def _in_order(root: Array, norms: Array) -> Factor:
    """Gram–Schmidt over the columns of a square root of the Gram matrix, passing over those that add nothing."""
    width = len(root)
    axes, triangle = np.zeros((width, width)), np.zeros((width, width))
    kept: list[int] = []
    null = []
    for column in range(width):
        rank = len(kept)
        rest, loadings = root[:, column], np.zeros(rank)
        for _ in range(2):  # once more removes what rounding left
            more = axes[:rank] @ rest
            rest, loadings = rest - more @ axes[:rank], loadings + more
        pivot = np.linalg.norm(rest)
        combination = linalg.solve_triangular(triangle[:rank, :rank], loadings, check_finite=False)
        sizes = np.abs(combination) * norms[kept]
        if pivot > _ZERO_PIVOT * (norms[column] + sizes.sum()):
            axes[rank], triangle[:rank, rank], triangle[rank, rank] = rest / pivot, loadings, pivot
            kept.append(column)
        else:
            direction = np.zeros(width)
            direction[kept], direction[column] = np.where(sizes > 1e-11 * norms[column], -combination, 0.0), 1.0
            null.append(direction)
    triangle = triangle[: len(kept), : len(kept)]
    delicate = not _steady(triangle, norms[kept] ** 2)
    return Factor(width, np.array(kept, dtype=np.intp), triangle, np.reshape(null, (len(null), width)), delicate)
