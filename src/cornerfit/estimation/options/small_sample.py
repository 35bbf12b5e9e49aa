"""What `small_sample=True` adds to any covariance: the degrees of freedom, and the bias of a likelihood's scale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cornerfit.engine.absorb.levels import dense_part
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import listing
from cornerfit.estimation.models.model import Model
from cornerfit.inference.covariance import MODEL_BASED, Covariance, CovarianceOptions
from cornerfit.inference.leverage.degrees import Leverage
from cornerfit.numerics import Array

_CENSORED = ("left", "right")
_KURTOSIS = 3.0  # of a normal regressor


def _coefficients(model: Model, estimate: Estimate) -> int:
    """The free ones in the widest equation, or in all if they share the rows at the limit."""
    layout = dense_part(estimate.layout)
    free = np.arange(layout.size) if estimate.constraints is None else estimate.constraints.free
    indices = [group.index if group.design else None for group in layout for _ in range(group.size)]
    widths = Counter(indices[at] for at in free if indices[at]).values()
    return sum(widths) if model.ambiguous_limit else max(widths, default=0)


def _effective_rows(model: Model, data: Dataset, estimate: Estimate) -> int:
    """n·(1 − c²) for an equation's n rows, of which the share c is censored.

    Censored rows count for more the nearer they lie to the others. By simulation, this matches the bias of a Tobit's σ.
    """
    if "uncensored" in estimate.statistics:  # a system's, whose other rows may not have been seen at all
        return int(estimate.statistics["uncensored"])
    kinds = model.kinds_in(MAIN.location) or data.tally
    censored = data.count([kind for kind in kinds if model.kind_names.get(kind) in _CENSORED])
    if counts := estimate.statistics.get("censoring"):  # a panel's blocks mix the kinds
        censored = sum(int(counts.get(side, 0)) for side in _CENSORED)
    rows = data.count(kinds)
    if model.ambiguous_limit:  # such rows say little of σ
        return rows - censored
    return round(rows - censored**2 / max(rows, 1))


def with_degrees(
    found: Covariance, errors: CovarianceOptions, model: Model, data: Dataset, estimate: Estimate
) -> Covariance:
    """Without `small_sample`, only least squares takes t."""
    residual = estimate.statistics.get("df_resid")
    design = min(found.clusters) - max(found.strata, 1) if found.clusters else None
    if not errors.small_sample:
        return found if residual is None else replace(found, df=float(residual if design is None else design))
    dense, rows = _coefficients(model, estimate), _effective_rows(model, data, estimate)
    fitted = dense + (0 if estimate.levels is None else estimate.levels.system.rank)
    rows = rows if rows > fitted else data.count()
    if residual is None:
        residual = (rows if errors.kind in MODEL_BASED else data.count()) - fitted - max(found.strata - 1, 0)
        biased = any(group.power_of_scale for group in estimate.layout)
        if biased and rows > dense and "correction" not in estimate.statistics:  # that of many levels mends σ itself
            found = replace(found, shortfall=float(np.sqrt(rows / (rows - dense))))
    df = float(max(residual if design is None else design, 1)) if found.df is None else found.df
    even = () if errors.kind in MODEL_BASED else (Leverage.even(df),)
    leverage = found.leverage or even
    if errors.kind == "robust" and "df_bread" in estimate.statistics:  # a noisy bread bounds those of every answer
        leverage += (Leverage.even(estimate.statistics["df_bread"]),)
    return replace(found, df=df, leverage=leverage)


def allows_for_leverage(errors: CovarianceOptions) -> bool:
    """Whether the variance is corrected. That of a survey's rows or replicates may not be."""
    surveyed = errors.strata is not None or errors.survey is not None
    return errors.small_sample and errors.kind == "robust" and (bool(errors.cluster) or not surveyed)


def of_scale(df: Array, errors: CovarianceOptions, found: Covariance, rows: int) -> Array:
    """The degrees of freedom of a scale's interval, from those that a coefficient would have.

    Its scores are squares, so their sandwich is noisier: seven times for normal rows, and by simulation about twice for
    clusters, in which part of the error is shared.
    """
    if not allows_for_leverage(errors):
        return df
    return np.maximum(df / max(7 * min(found.clusters, default=rows) / rows, 2.0), 1.0)


def of_probabilities(found: Covariance, errors: CovarianceOptions) -> Covariance:
    """The covariance for differences and slopes of a binary outcome's probability.

    Their model-based variance rests on the fitted p(1 − p). Like σ², that is too small by the coefficients' share of
    the rows. It also falls as the effect itself grows, at a rate of the regressor's kurtosis, which divides the degrees
    of freedom just as it does those of a sandwich.
    """
    if not errors.small_sample or found.leverage or found.df is None:
        return found
    shortfall = max(float(np.sqrt(1 + len(found.signs) / found.df)), found.shortfall)
    return replace(found, shortfall=shortfall, df=max(found.df / _KURTOSIS, 1.0))


def describe(errors: CovarianceOptions, found: Covariance) -> str:
    """The inference that goes with the errors, as the end of a sentence about them."""
    if allows_for_leverage(errors):
        name = "CR2" if errors.cluster else "HC2"
        return f", corrected for leverage ({name}); t and F with Bell-McCaffrey degrees of freedom"
    bound = "at most " if any(leverage.varies for leverage in found.leverage) else ""
    law = "normal critical values" if found.df is None else f"t with {bound}{found.df:,.0f} degrees of freedom"
    if not errors.small_sample:
        return f"; the usual formulas and {law}"
    return f"; {law}, widened by {found.widening - 1:.1%}" if found.widening > 1.0005 else f"; {law}"


def without_errors(errors: CovarianceOptions, names: Sequence[str]) -> str:
    """Why some answers have no standard error."""
    unit = f"cluster of {listing(errors.cluster, last='or')}" if errors.cluster else "row"
    unit = "sampling unit" if errors.survey is not None and errors.survey.replicates else unit
    return (
        f"No standard error or interval is given for {listing(names, 4)}: a single {unit} identifies "
        f"{'each' if len(names) > 1 else 'it'}, and a variance cannot be estimated from one."
    )
