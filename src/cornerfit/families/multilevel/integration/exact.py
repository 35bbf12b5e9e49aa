"""Uncensored normal rows need no nodes: together they are a quadratic in their group's v."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from cornerfit.families.multilevel.integration.integrand import Part, Piece
from cornerfit.numerics import Array, Value
from cornerfit.numerics.normal import LOG_ROOT_2PI

Key = tuple[tuple[str, ...], tuple[int, ...]]  # a derivative by some indices, times some dimensions of v


class ExactRows:
    """With δ = v − `centre`, a group's rows have the log-likelihood value + gradient·δ − δ'·curvature·δ/2.

    `residuals` are at the centre. They and the `slopes` by v are in units of each row's σ.
    """

    def __init__(self, part: Part, piece: Piece) -> None:
        self.part, self.piece = part, piece
        self.inverse = np.exp(-piece.fixed["scale"])
        self.slopes = piece.loads["location"] * self.inverse
        self.curvature = self._sum(self.slopes[:, None] * self.slopes)
        self.residuals = (part.block.columns["y"] - piece.fixed["location"]) * self.inverse
        self.centre = np.zeros((len(self.slopes), len(part.sizes)))
        self.gradient = self._sum(self.slopes * self.residuals)

    def _sum(self, values: Array) -> Array:
        return self.part.totals(self.piece.weighted(values))

    def move_to(self, centre: Array) -> None:
        """Far from the mode, the quadratic's terms would cancel each other's digits."""
        self.residuals = self.residuals - (self.slopes * self.part.spread(centre - self.centre)).sum(axis=0)
        self.centre, self.gradient = centre, self._sum(self.slopes * self.residuals)
        self.value = self._sum(-0.5 * self.residuals**2 - (self.piece.fixed["scale"] + LOG_ROOT_2PI))

    def score_terms(self) -> Iterator[tuple[str, tuple[int, ...], Value]]:
        """Each row's score by an index is a polynomial in δ. These are its terms, but for the scale's constant."""
        yield "location", (), self.piece.weighted(self.residuals * self.inverse)
        for d, slope in enumerate(self.slopes):
            yield "location", (d,), self.piece.weighted(-slope * self.inverse)
            yield "scale", (d,), self.piece.weighted(-2 * slope * self.residuals)
        for d, e in itertools.combinations_with_replacement(range(len(self.slopes)), 2):
            yield "scale", (d, e), self.piece.weighted((1 + (d != e)) * self.slopes[d] * self.slopes[e])

    def moments(self, keys: list[Key], mean: Array, covariance: Array) -> Iterator[Value]:
        """Each row's posterior mean for each key, given its group's mean and covariance of v."""
        error = self.residuals - (self.slopes * self.part.spread(mean - self.centre)).sum(axis=0)
        mean, covariance = self.part.spread(mean), self.part.spread(covariance)
        shared = (covariance * self.slopes).sum(axis=1)
        square, tilted = error**2 + (shared * self.slopes).sum(axis=0), error * mean - shared
        for indices, dimensions in keys:
            match indices, dimensions:
                case ("scale",), _:
                    yield square - 1
                case ("scale", "scale"), _:
                    yield -2 * square
                case ("location",) | ("location", "scale"), _:
                    factor = self.inverse if len(indices) == 1 else -2 * self.inverse
                    yield (tilted[dimensions] if dimensions else error) * factor
                case ("location", "location"), (d, e):
                    yield (covariance[d, e] + mean[d] * mean[e]) * -(self.inverse**2)
                case ("location", "location"), _:
                    yield (mean[dimensions] if dimensions else 1.0) * -(self.inverse**2)
                case _:
                    yield 0.0
