"""What `small_sample=True` does to the bread of a censored quantile: it takes out the bias of the kernel.

A kernel flattens a peak, which makes the errors too large, and fills in a flank, which makes them too small. If the
log density is locally quadratic, the two are separate factors (Hjort and Jones 1996).
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.families.quantile.models.plane import Plane
from cornerfit.numerics import Array

_STEEPEST = 0.8  # of the tilt, which is ±1 if one side of the fit has no row nearby


def tilt(data: Dataset, plane: Plane, bandwidth: float) -> float:
    """(f₊ − f₋)/(f₊ + f₋), for the kernel's densities on the two sides of the fit."""

    def sides(block: Block) -> Array:
        placed = plane.place(block)
        weight = block.weighted(np.ones(block.size))[placed.inside]
        residual, above, below = (x[placed.inside] / bandwidth for x in (placed.residual, placed.above, placed.below))
        kernel = weight * np.exp(-0.5 * residual**2) * (block.kind == INSIDE)
        masses = [np.dot(weight, special.ndtr(room) - 0.5) for room in (above, below)]
        return np.array([[np.dot(kernel, residual > 0), np.dot(kernel, residual < 0)], masses])

    heights, masses = data.sum(sides)
    upper, lower = heights / masses
    return float(np.clip((upper - lower) / (upper + lower), -_STEEPEST, _STEEPEST))


def unsmoothed(bread: Array, gram: Array, blur: float, tilt: float) -> Array:
    """The bread without the bias of a kernel whose standard deviation is `blur` times that of the errors.

    The peak is taken to be a normal law's, since few rows cannot show its shape. The kernel adds the same variance to
    every row, so directions that rest on rows with wide errors lose less. On a flank, the sparsity 1/f is the mean of
    those on the two sides.
    """
    root = np.linalg.cholesky(gram)
    sparsities, axes = np.linalg.eigh(root.T @ bread @ root)
    sparsities /= np.hypot(1.0, blur / (sparsities * np.mean(1 / sparsities))) * (1 - tilt**2)
    axes = linalg.solve_triangular(root.T, axes)
    return np.asarray((axes * sparsities) @ axes.T)
