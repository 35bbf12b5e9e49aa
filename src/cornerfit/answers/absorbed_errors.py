"""Standard errors of answers that depend on absorbed levels, and the degrees of freedom that those leave."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cornerfit.engine import indices
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.errors import CornerfitError, warn
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.inference import level_errors
from cornerfit.inference.covariance import MODEL_BASED, NEGATIVE_VARIANCE, CovarianceOptions
from cornerfit.inference.level_errors import FewUnits
from cornerfit.numerics import Array, Value
from cornerfit.numerics.sparsity import product

RowErrors = Callable[[Block, Mapping[str, Value]], tuple[Array, Value]]
_MOST_DENSE = 1_500  # levels whose whole covariance may be formed


def _rows(fit: FittedState) -> tuple[CovarianceOptions, Dataset, Estimate]:
    if fit.estimation is None and fit.robust_by_default:
        raise CornerfitError(
            "The robust errors of absorbed levels need the fit's rows, which a loaded fit does not hold. Attach them "
            "with fit.with_data(data)."
        )
    estimation = fit.rows_needed()
    return fit.errors, estimation.dataset(fit.model), estimation.estimate


def _few_units(fit: FittedState, rows: tuple[CovarianceOptions, Dataset, Estimate]) -> FewUnits | None:
    return level_errors.few_units(*rows).beyond(fit.covariance.df) if fit.specification.small_sample else None


def _covariance_of(fit: FittedState, gradients: Array) -> tuple[Array, FewUnits | None]:
    if fit.errors.kind in MODEL_BASED:
        return level_errors.model_based(fit.covariance, gradients), None
    rows, resampled = _rows(fit), fit.covariance.levels is None
    seen = fit.covariance.matrix(gradients) if resampled else level_errors.sandwich(fit.covariance, gradients, *rows)
    few = _few_units(fit, rows)
    return seen if few is None else seen + (gradients * few.unseen) @ gradients.T, few


def _depend_on_levels(fit: FittedState, gradients: Array) -> bool:
    # A resample of clusters holds the levels that lie within them as they are.
    unseen = fit.specification.small_sample and bool(fit.errors.cluster)
    by_level = gradients[:, levels.dense_part(fit.parameters.layout).size :]
    return bool(by_level.any()) and (fit.covariance.levels is not None or unseen)


def errors(fit: FittedState, gradients: Array) -> tuple[Array, Value]:
    """The standard errors of functions of all the parameters, and the levels' noise in them, for `lessened`."""
    if not _depend_on_levels(fit, gradients):
        return fit.covariance.errors(gradients), 0.0
    matrix, few = _covariance_of(fit, gradients)
    dense = np.abs(np.diag(fit.covariance.matrix(gradients)))
    noise = 0.0 if few is None else few.added_noise(gradients**2, np.arange(gradients.shape[1]), dense)
    return np.sqrt(np.diag(matrix)), noise


def of_levels(fit: FittedState, gradients: Array) -> tuple[Array | None, float]:
    """What the levels' own errors add to the covariance of such functions, if anything, and their noise in a test."""
    if not _depend_on_levels(fit, gradients):
        return None, 0.0
    (matrix, few), dense = _covariance_of(fit, gradients), fit.covariance.matrix(gradients)
    return matrix - dense, 0.0 if few is None else few.joint_noise(gradients, dense)


def row_errors(fit: FittedState) -> RowErrors:
    """A function that gives each row's `errors` from a target's derivatives by index.

    The levels' own errors are looked up in their covariance, so a row's work does not grow with their number.
    """
    layout, covariance = fit.parameters.layout, fit.covariance
    dense, system = levels.dense_part(layout), covariance.levels
    count, independent = layout.size - dense.size, not fit.errors.keys and fit.errors.survey is None
    own, with_dense, between, few = np.zeros(layout.size), None, None, None
    if system is not None and len(fit.record.absorbed) == 1 and fit.errors.kind in MODEL_BASED:
        own[covariance.level_positions] = 1 / system.diagonal
    elif system is not None and len(system.sizes) == 1 and independent:
        rows = _rows(fit)
        (own, with_dense), few = level_errors.of_independent_rows(covariance, *rows[1:]), _few_units(fit, rows)
        own = own if few is None else own + few.unseen
    elif system is not None and count:
        if count > _MOST_DENSE:
            raise CornerfitError(
                f"Intervals for single rows need the covariance of all {count:,} absorbed levels, and above "
                f"{_MOST_DENSE:,} that is offered only for one factor and independent rows. Use means(data=rows), with "
                "by= for several."
            )
        whole, few = _covariance_of(fit, np.eye(layout.size))
        between = whole - covariance.matrix(np.eye(layout.size))
        with_dense = between[:, : dense.size]

    def of_rows(block: Block, first: Mapping[str, Value]) -> tuple[Array, Value]:
        gradients = indices.row_gradients(dense, block, first).T
        moved, designs = product(covariance.root[: dense.size].T, gradients.T).T, dict[str, Any](block.designs)
        if not count:
            return covariance.norms(moved), 0.0
        coded = [
            (layout[group.name].start + designs[group.name].codes, np.broadcast_to(first[group.index], block.size))
            for group in layout
            if group.absorbed and group.index in first
        ]
        more = np.zeros(block.size)
        for positions, slope in coded:
            moved += slope[:, None] * covariance.root[positions]
            more += slope**2 * own[positions]
            if with_dense is not None:
                more += 2 * slope * np.einsum("ij,ij->i", gradients, with_dense[positions])
            if between is not None:
                more += slope * sum(other * between[positions, theirs] for theirs, other in coded)
        errors = covariance.norms(moved)
        if np.any(negative := errors**2 + more < 0):
            warn(NEGATIVE_VARIANCE)
        se = np.where(more > 0, np.hypot(errors, np.sqrt(more)), np.sqrt(errors**2 + more * ~negative))
        if few is None or not coded:
            return se, 0.0
        places, slopes = (np.column_stack(part) for part in zip(*coded, strict=True))
        return se, few.added_noise(slopes**2, places, errors**2)

    return of_rows
