"""The Type II Tobit in two steps: a probit, then least squares with the inverse Mills ratio on the selected rows.

The steps are stacked as moment conditions, so that every covariance allows for the first. The last of them gives σ,
and ρ is the coefficient of the Mills ratio over σ.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from cornerfit.engine import blocks, newton
from cornerfit.engine import layout as groups
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate, Scores
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError
from cornerfit.estimation.models.location_scale import least_squares
from cornerfit.estimation.models.model import Index, Start
from cornerfit.families.two_part.models.participation import CORNER_TARGETS, fit_participation, side
from cornerfit.families.two_part.models.selection import Selection, mills_ratio, with_mills
from cornerfit.numerics import Array, normal
from cornerfit.numerics.jet import Jet
from cornerfit.numerics.scaling import invert

_COLLINEAR = 1e-9  # the share of λ's sum of squares that the regressors leave unexplained
_LAST_RHO = 0.99999


class CollinearMillsError(CornerfitError):
    """The second step cannot tell selection from the regressors."""


@dataclass(frozen=True)
class _Steps:
    """Both steps' coefficients. `second` ends with that of λ."""

    outcome: str
    select: Array
    second: Array

    def _selected(self, block: Block) -> tuple[Array, Array, Array]:
        """The second step's regressors and residuals, and δ."""
        mills, shrinkage = mills_ratio(self.select, block)
        design = np.vstack([block.designs["location"], mills])
        return design, block.net(self.outcome) - self.second @ design, shrinkage

    def sums(self, block: Block) -> tuple[Array, ...]:
        """Over selected rows: W'ΔW, W'ΔZ, and the sum of û² + μ²δ with its derivatives by the coefficients."""
        design, residual, shrinkage = self._selected(block)
        loading, mills, weighted = self.second[-1], design[-1], block.weighted(shrinkage)
        by_index = loading**2 * block.weighted(mills * (1 - shrinkage) - shrinkage**2 / np.maximum(mills, 1e-300))
        return (
            blocks.gram([design], weighted),
            blocks.cross(design, block.designs["select"], weighted),
            np.array([block.total(residual**2 + loading**2 * shrinkage), 2 * loading * weighted.sum()]),
            np.dot(block.designs["select"], by_index),
        )

    def scores(self, block: Block, variance: float) -> Array:
        index = self.select @ block.designs["select"] + block.columns.get("select.offset", 0.0)
        probit = block.designs["select"] * (side(block) * normal.lower_tail(side(block) * index)[1])
        if block.kind != INSIDE:
            return np.vstack([np.zeros((len(self.second), block.size)), probit, np.zeros(block.size)])
        design, residual, shrinkage = self._selected(block)
        return np.vstack([design * residual, probit, residual**2 + self.second[-1] ** 2 * shrinkage - variance])


@dataclass(frozen=True)
class HeckmanTwoStep(Selection):
    implied: bool = True  # whether σ and ρ are listed

    model_based: ClassVar[str] = "Heckman's, corrected for the first step"

    targets: ClassVar[tuple[str, ...]] = CORNER_TARGETS[:-1]

    @property
    def title(self) -> str:
        return f"{self.family} in two steps"

    def loading(self, index: Index) -> Jet:
        return index["mills"]

    def angle(self, index: Index) -> Jet:
        """An implied ρ outside its range is taken to the edge."""
        rho = index["mills"].value * np.exp(-index["scale"].value)
        return Jet.of(np.arctanh(np.clip(rho, -_LAST_RHO, _LAST_RHO)))

    def fit(self, data: Dataset, start: Start | None = None) -> Estimate:
        probit, rows = fit_participation(data), data.weight([INSIDE])
        gram = with_mills(data, probit.theta).gram("location", outcome=self.outcome)
        cross = gram[:-1, :-1]
        if not least_squares(cross)[1] > _COLLINEAR * cross[-1, -1]:
            raise CollinearMillsError(
                "The inverse Mills ratio is collinear with the outcome's regressors, so selection cannot be told from "
                "them. Add to select= a variable that the formula lacks."
            )
        steps = _Steps(self.outcome, probit.theta, least_squares(gram)[0])
        shrunk, with_select, (squares, by_loading), by_select = data.sum(steps.sums, [INSIDE])
        loading, variance = steps.second[-1], squares / rows
        layout = Layout(
            [
                groups.equation("location", data.widths["location"]),
                groups.scalar("mills"),
                groups.equation("select", data.widths["select"]),
                groups.scalar("scale", "sigma", "log", hidden=not self.implied),
            ]
        )
        second, first = slice(len(cross)), layout["select"]
        bread = linalg.block_diag(invert(cross), invert(probit.information), 0.5 / squares)
        bread[second, first] = bread[second, second] @ (loading * with_select) @ bread[first, first]
        bread[-1] += 0.5 / squares * (by_loading * bread[len(cross) - 1] + by_select @ bread[first])

        def scores(block: Block) -> Scores:
            return Scores(steps.scores(block, variance))

        filling = variance * cross - loading**2 * shrunk
        if not newton.ascent(filling, np.ones(len(cross)))[1]:  # only if |ρ| > 1, which is then taken as 1
            filling = loading**2 * (cross - shrunk)
        outer = data.sum(lambda block: blocks.gram([scores(block).matrix], block.weight), [INSIDE])
        meat = _bordered(filling, probit.information, outer)
        rho = float(loading / np.sqrt(variance))
        found = Estimate(
            layout,
            np.concatenate([steps.second, probit.theta, [0.5 * np.log(variance)]]),
            bread,
            scores,
            covariance=bread @ meat @ bread.T,
            statistics={"sigma": float(np.sqrt(variance)), "rho": rho},
            warnings=self._warnings(rho),
        )
        return _with_rho(found) if self.implied else found

    def _warnings(self, rho: float) -> tuple[str, ...]:
        if abs(rho) <= 1 or (self.corner and not self.log and rho > 0):  # in a Type I Tobit, ρ is 1
            return ()
        return (
            f"The implied rho is {rho:.3g}, outside [-1, 1]: the selection is weakly identified or the errors are not "
            "normal. Add to select= a variable that the formula lacks.",
        )

    def facts(self, statistics: Mapping[str, Any]) -> dict[str, str]:
        return {} if self.implied else {"Implied sigma / rho": f"{statistics['sigma']:.5g} / {statistics['rho']:.3f}"}

    def notes(self, statistics: Mapping[str, Any]) -> list[str]:
        return ["Errors allow for the estimated probit. mills estimates rho × sigma; its z tests for selection bias."]


def _with_rho(found: Estimate) -> Estimate:
    """ρ is held as it is and not as its arctanh, since nothing keeps it between −1 and 1."""
    sigma, rho = found.statistics["sigma"], found.statistics["rho"]
    gradient = found.layout.pack({"mills": 1 / sigma, "scale": -rho})
    return replace(
        found,
        layout=Layout([*found.layout, groups.scalar("rho", link="implied")]),
        params=np.append(found.params, rho),
        jacobian=np.vstack([np.eye(len(gradient)), gradient]),
        statistics=found.statistics | {"unlisted_parameters": -1},
    )


def _bordered(second: Array, first: Array, outer: Array) -> Array:
    """The scores' variance: Heckman's for the two steps, and the sample's own for σ's score, which he does not give.

    That score is its regression on the second step's scores plus an independent rest, so the whole stays definite.
    """
    size = len(second)
    slopes, rest = least_squares(outer[np.ix_(*[[*range(size), -1]] * 2)])
    meat: Array = linalg.block_diag(second, first, slopes @ second @ slopes + rest)
    meat[-1, :size] = meat[:size, -1] = second @ slopes
    return meat
