"""The last step of `clad` and `scls`."""

from __future__ import annotations

from typing import TypeVar

from cornerfit.data.sample.sample import Sample
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.steps import Call
from cornerfit.families.quantile.fit import PowellFit
from cornerfit.families.quantile.models.powell import Powell, UnidentifiedError

F = TypeVar("F", bound=PowellFit)


def fit_powell(call: Call, model: Powell, sample: Sample, result: type[F]) -> F:
    """Fit, keep what the model learnt from the data, and name any column that they leave open."""

    def finish(data: Dataset, estimate: Estimate) -> tuple[Powell, Estimate]:
        return type(model)(model.quantile, estimate.statistics["blur"]), estimate

    try:
        return call.fit(model, sample, result, finish=finish)
    except UnidentifiedError as error:
        names = listing(sample.recipe.designs["location"].names[column] for column in error.columns)
        raise CornerfitError(str(error).replace(error.PLACEHOLDER, names or error.PLACEHOLDER)) from None
