"""What some models can do beyond parameters and targets. A model has a capability by having its methods."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.stacked import Loglik
from cornerfit.errors import InapplicableError
from cornerfit.estimation.models.model import Index, Model
from cornerfit.numerics import Array, Value


@runtime_checkable
class Absorbing(Protocol):
    """A model that takes `absorb=`. Its rows must push their index up, down or both ways, as their kinds say."""

    def drop_and_whiten_within(self, data: Dataset) -> Dataset:
        """As `Model.drop_and_whiten`, when the data have absorbed levels."""


@runtime_checkable
class Stackable(Protocol):
    """A model whose estimate is the plain maximum of its rows' log-likelihoods, so that refits can share arrays."""

    def stacked_loglik(self) -> Loglik | None:
        """Its formula, if that takes indices of (fits × rows). A subclass that fits in another way gives None."""


@runtime_checkable
class UnevenlyKnown(Protocol):
    """A lone index with the typical error `index_se`, which a few rows can exceed without bound. For the errors of
    effects, its targets get each row's own as the column `index_se`."""

    @property
    def index_se(self) -> float: ...


@runtime_checkable
class Distributed(Protocol):
    """A model that states the outcome's whole distribution."""

    def simulate(self, index: Index, columns: Columns, rng: np.random.Generator, size: int) -> Array:
        """A draw of y for each row."""

    def distribution(self, y: Value, index: Index, columns: Columns) -> tuple[Value, Value]:
        """P(Y < y | x) and P(Y ≤ y | x), for quantile residuals and plots."""


@runtime_checkable
class LatentError(Protocol):
    """A model whose rows say something of an error that is not seen."""

    def generalized_residual(self, block: Block, index: Index) -> Array:
        """E[error | what was seen], from indices of order 1."""


@runtime_checkable
class AdditiveErrors(Protocol):
    """A model in which an error is added to an index. Random effects use that for closed forms."""

    def error_laws(self) -> Mapping[str, str]:
        """By index, "normal", "logistic" or "t". That of the location has the log scale `scale`, if there is one."""


@runtime_checkable
class Integrating(Protocol):
    """A model whose rows share random effects, and so have no likelihoods of their own."""

    def given_effects(self) -> Model:
        """The model of the rows."""


def error_laws(model: Model) -> Mapping[str, str]:
    return model.error_laws() if isinstance(model, AdditiveErrors) else {}


@runtime_checkable
class Selecting(Protocol):
    """A model whose outcome is seen in selected rows only."""

    def with_zeros(self, log: bool) -> Model:
        """The same model of an outcome that is 0 in the other rows, whose equation is for that or for its `log`."""


@runtime_checkable
class ChoosingLaw(Protocol):
    """A model whose estimator takes `dist=`, so that it can be fitted again with another law of the errors."""

    @property
    def dist(self) -> str: ...


def chosen_law(model: Model) -> str | None:
    return model.dist if isinstance(model, ChoosingLaw) else None


def distributed(model: Model, otherwise: str = "") -> Distributed:
    if not isinstance(model, Distributed):
        rest = f". {otherwise}" if otherwise else ", so there is none to draw from."
        raise InapplicableError(f"{model.title} leaves the outcome's distribution open{rest}")
    return model


def with_latent_error(model: Model) -> LatentError:
    if not isinstance(model, LatentError):
        raise InapplicableError(f"{model.title} has no generalized residual. Use residuals('response').")
    return model
