"""Least squares, the linear baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine import newton, rank
from cornerfit.engine.blocks import Block, Columns
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError, count
from cornerfit.models.base import Index, Model, Start, Target
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.normal import LOG_ROOT_2PI


@dataclass(frozen=True)
class LeastSquares(Model):
    targets: ClassVar[tuple[str, ...]] = ("mean", "latent")

    @property
    def title(self) -> str:
        return "OLS"

    def condition(self, data: Dataset) -> Dataset:
        factor = rank.factor(data, "location", outcome="y")
        if factor.width - 1 not in factor.kept:
            raise CornerfitError(
                f"The regressors fit all {count(data.count(), 'row')} exactly, so there is no error to estimate. "
                "Use fewer regressors, and none computed from the outcome."
            )
        return data.rebased("location", factor.basis(with_outcome=True))

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        gram, width = data.gram("location", outcome="y"), data.widths["location"]
        coefficients, definite = newton.ascent(gram[:-1, :-1], gram[:-1, -1])
        if not definite:
            raise CornerfitError("The regressors are collinear in these rows.")
        bread, squares = newton.invert(gram[:-1, :-1]), gram[-1, -1] - coefficients @ gram[:-1, -1]
        rows, free = data.weight(), data.count() - width

        def scores(block: Block) -> Scores:
            design = block.designs["location"]
            return Scores(design * (block.net() - coefficients @ design))

        llf = -rows * (LOG_ROOT_2PI + 0.5 + 0.5 * np.log(squares / rows))
        statistics = {"df_resid": free, "rmse": float(np.sqrt(squares / free)), "unlisted_parameters": 1}
        layout = Layout([groups.equation("location", width)])
        return Estimate(layout, coefficients, bread, scores, llf, bread * squares / free, statistics=statistics)

    def target(self, target: Target, index: Index, columns: Columns) -> Jet:
        return index["location"]

    def linear_in(self, target: Target) -> bool:
        return True

    def generalized_residual(self, block: Block, index: Index) -> Array:
        residual: Array = block.columns["y"] - index["location"].value
        return residual

    def facts(self, statistics: Value) -> dict[str, str]:
        return {"Root MSE": f"{statistics['rmse']:.6g}"}
