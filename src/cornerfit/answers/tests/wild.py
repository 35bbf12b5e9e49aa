"""A Wald test's p-value from the wild score bootstrap."""

from __future__ import annotations

from dataclasses import replace

from cornerfit.errors import InapplicableError, count
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.inference.covariance import Covariance
from cornerfit.inference.hypotheses import TestResult, wald
from cornerfit.inference.leverage.sandwich import sandwiches
from cornerfit.inference.wild import wild_pvalue
from cornerfit.numerics import Array


def _units(fit: FittedState) -> tuple[tuple[str, ...], str]:
    """The roles of the keys that group the rows, and the units in words. Of two ways, that with fewer clusters."""
    errors, request = fit.errors, fit.rows_needed().sample.request
    if errors.survey is not None and errors.survey.replicates:
        raise InapplicableError("reps= needs the sampling units, which replicate weights do not show. Leave it out.")
    if "robust" not in fit.model.covariances:
        raise InapplicableError(f"reps= needs the scores of independent units, which {fit.title} does not have.")
    if len(errors.cluster) == 2 and fit.covariance.clusters[1] < fit.covariance.clusters[0]:
        return ("cluster2",), f"the clusters of {errors.cluster[1]}"
    if errors.cluster:
        return ("cluster",) if errors.strata is None else ("stratum", "cluster"), f"the clusters of {errors.cluster[0]}"
    if "entity" not in request.keys:
        return (), "the rows"
    if request.frequency:
        raise InapplicableError(
            "reps= cannot tell apart the copies of an entity that freq_weights= counts. Leave it out."
        )
    return ("entity",), f"the entities of {request.keys['entity']}"


def bootstrapped(
    fit: FittedState, test: TestResult, values: Array, gradients: Array, reps: int, seed: int
) -> TestResult:
    (roles, words), estimation = _units(fit), fit.rows_needed()
    (sandwich,) = sandwiches(estimation.dataset(fit.model), estimation.estimate, fit.model.kinds_in, [roles])
    own = Covariance.through(sandwich.lift, sandwich.inner, (sandwich.count,) if roles else ())
    checked, mixes = replace(own, leverage=(sandwich.leverage,)), fit.covariance.testable(gradients)
    values, gradients = mixes @ values, mixes @ gradients
    if checked.test(test.name, test.null, values, gradients).df < len(values):  # or it says why there is no test
        raise InapplicableError(
            f"reps= reweights {words}, and a single one of them identifies part of this hypothesis. Use a fit with "
            "robust or clustered errors, whose test leaves that part out."
        )
    # The draws know one way of clustering. Whatever else the fit's test allows for scales the sample's statistic.
    wider = len(fit.errors.cluster) == 2 or fit.errors.strata is not None or fit.errors.survey is not None
    plain = own if wider else fit.covariance
    assert test.tested is not None
    factor = wald("", "", *test.tested[:3]).statistic / (
        wald("", "", values, gradients @ plain.root * plain.widening, plain.signs).statistic or 1.0
    )
    note = f"The p-value is from a wild score bootstrap of {words}, with {count(reps, 'draw')} under the null."
    pvalue = wild_pvalue(sandwich, values, gradients, reps, seed, factor)
    return replace(test, pvalue=pvalue, note=f"{test.note} {note}".strip())
