"""What Powell's estimators share: an index that is a quantile of the latent outcome, and no law for the errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cornerfit.engine.blocks import Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.rank import Factor
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.models.location_scale import CENSORED_KINDS, censor
from cornerfit.estimation.models.model import Index, Model, Target
from cornerfit.numerics import Array, Integers, jet
from cornerfit.numerics.clipped import clipped_quantile
from cornerfit.numerics.jet import Jet

_SMALL_SHARE, _AMPLE_ROWS_PER_COLUMN, _FEWEST_ROWS_PER_COLUMN = 0.1, 25, 2
_MOST_OVER_MEDIAN = 10  # of the index's variance along one direction


class UnidentifiedError(CornerfitError):
    """The rows fitted between the limits leave some columns open. Only the caller knows their names.

    The message is `before`, then the names if it is about `columns`, then `after`.
    """

    def __init__(self, before: str, columns: tuple[int, ...] | None = None, after: str = "") -> None:
        self.before, self.columns, self.after = before, columns, after
        super().__init__(self.naming([]))

    def naming(self, names: Sequence[str]) -> str:
        subject = "" if self.columns is None else f" {listing(names) or 'some regressor'}"
        return f"{self.before}{subject}{self.after}"


def open_columns(data: Dataset, factor: Factor) -> tuple[int, ...]:
    """The design's columns, as the user wrote it, that a factor of some of the rows found dependent."""
    columns = np.setdiff1d(np.arange(factor.width), factor.kept)
    return tuple((data.bases["location"].kept[columns] if "location" in data.bases else columns).tolist())


def too_few(inside: float, rows: float, width: int) -> bool:
    """Whether so few rows are fitted between the limits that chance could have put them there.

    Where the truth is censored everywhere, some steep plane still cuts off a corner in which most rows are not.
    """
    return inside <= _FEWEST_ROWS_PER_COLUMN * width or inside < min(
        _SMALL_SHARE * rows, _AMPLE_ROWS_PER_COLUMN * width
    )


def index_error(bread: Array, meat: Array, gram: Array, weight: float) -> float:
    """The root mean square of the index's standard error, over rows with the given Gram matrix and total weight.

    A direction that is all but open, such as a rare category's, is capped, since it says nothing of the other rows.
    """
    root = np.linalg.cholesky(gram)
    variances = np.linalg.eigvalsh(root.T @ bread @ meat @ bread @ root)
    return float(
        np.sqrt(np.minimum(variances, _MOST_OVER_MEDIAN * variances[(len(variances) - 1) // 2]).sum() / weight)
    )


@dataclass(frozen=True)
class Powell(Model):
    """`index_se` is the typical standard error of the index, which is learnt from the fit."""

    quantile: float = 0.5
    index_se: float = 0.0

    kind_names: ClassVar[Mapping[int, str]] = CENSORED_KINDS
    covariances: ClassVar[tuple[str, ...]] = ("robust", "bootstrap")
    answers_in_levels: ClassVar[bool] = True
    too_few = staticmethod(too_few)

    @property
    def quantile_in_words(self) -> str:
        return "median" if self.quantile == 0.5 else f"quantile {self.quantile:g}"

    def classify_rows(self, columns: Columns) -> Integers:
        return censor(columns)

    def observed_target(self) -> Target:
        return Target("quantile", self.quantile)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        value, own = index["location"], columns.get("index_se", 0.0)
        if target.name != "latent":
            value = clipped_quantile(value, columns.get("left"), columns.get("right"), self.index_se, own)
        return value if target.levels is None else jet.exp(value * target.levels.unit) - target.levels.shift

    def latent_in_words(self, outcome: str) -> str:
        return f"the {self.quantile_in_words} of {outcome}* given x, the latent outcome"

    def unclipped(self, target: Target, index: Index, columns: Columns) -> Jet | None:
        return index["location"] if target.name == "quantile" else None

    def refusal(self, target: Target) -> str | None:
        if target.name == "latent" or (target.name == "quantile" and abs(target.quantile - self.quantile) < 1e-12):
            return None
        own = "target='median'" if self.quantile == 0.5 else f"quantile={self.quantile:g}"
        if target.name == "quantile":
            return f"this fit estimates one quantile alone, {own}. Use cf.clad with quantile={target.quantile:g}."
        return (
            "it depends on the errors' whole law, which this estimator leaves open and so does not identify. Use "
            f"{own} or target='latent'; for the mean, cf.tobit or cf.exponential."
        )

    def facts(self, statistics: Mapping[str, Any]) -> dict[str, str]:
        return {"Fitted off the limits": f"{statistics['inside']:,}", "Objective": f"{statistics['objective']:.9g}"}
