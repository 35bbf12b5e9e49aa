"""Standard errors of answers that depend on absorbed levels, and the degrees of freedom that those leave."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cornerfit.engine import indices
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block
from cornerfit.errors import CornerfitError, warn
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.inference import level_errors
from cornerfit.inference.covariance import MODEL_BASED, NEGATIVE_VARIANCE
from cornerfit.inference.level_errors import FewUnits
from cornerfit.numerics import Array, Value

RowErrors = Callable[[Block, Mapping[str, Value]], tuple[Array, Value]]
_MOST_DENSE = 1_500  # levels whose whole covariance may be formed


def _classical(fit: FittedState, too_many: bool = False) -> bool:
    """Whether the levels' own errors are model-based. Those robust only by default are, if they are too many."""
    return fit.errors.kind in MODEL_BASED or (fit.robust_by_default and too_many)


def _covariance_of(fit: FittedState, gradients: Array) -> tuple[Array, FewUnits | None]:
    if _classical(fit):
        return level_errors.model_based(fit.covariance, gradients), None
    if fit.estimation is None and fit.robust_by_default:
        raise CornerfitError(
            "The robust errors of absorbed levels need the fit's rows, which a loaded fit does not hold. Attach them "
            "with fit.with_data(data)."
        )
    estimation = fit.rows_needed()
    rows = (fit.errors, estimation.dataset(fit.model), estimation.estimate)
    resampled = fit.covariance.levels is None
    seen = fit.covariance.matrix(gradients) if resampled else level_errors.sandwich(fit.covariance, gradients, *rows)
    if not fit.specification.small_sample:
        return seen, None
    few = level_errors.few_units(*rows).beyond(fit.covariance.df)
    return seen + (gradients * few.unseen) @ gradients.T, few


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
    own, count, beyond, few = np.zeros(layout.size - dense.size), layout.size - dense.size, None, None
    if system is not None and len(fit.record.absorbed) == 1 and _classical(fit, count > _MOST_DENSE):
        own[np.asarray(covariance.level_positions) - dense.size] = 1 / system.diagonal
    elif system is not None:
        if count > _MOST_DENSE:
            raise CornerfitError(
                f"Intervals for single rows need the covariance of all {count:,} absorbed levels, and above "
                f"{_MOST_DENSE:,} "
                "that is offered only for one factor with vcov='oim'. Use means(data=rows), with by= for several."
            )
        if count:
            whole, few = _covariance_of(fit, np.eye(layout.size))
            beyond = whole - covariance.matrix(np.eye(layout.size))

    def of_rows(block: Block, first: Mapping[str, Value]) -> tuple[Array, Value]:
        gradients = indices.row_gradients(dense, block, first).T
        moved, designs = gradients @ covariance.root[: dense.size], dict[str, Any](block.designs)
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
            more += slope**2 * own[positions - dense.size]
            if beyond is not None:
                more += 2 * slope * np.einsum("ij,ij->i", gradients, beyond[positions, : dense.size])
                more += slope * sum(other * beyond[positions, theirs] for theirs, other in coded)
        errors = covariance.norms(moved)
        if np.any(negative := errors**2 + more < 0):
            warn(NEGATIVE_VARIANCE)
        se = np.where(more > 0, np.hypot(errors, np.sqrt(more)), np.sqrt(errors**2 + more * ~negative))
        if few is None or not coded:
            return se, 0.0
        places, slopes = (np.column_stack(part) for part in zip(*coded, strict=True))
        return se, few.added_noise(slopes**2, places, errors**2)

    return of_rows
