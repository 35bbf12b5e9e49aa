"""The part of a fit that answers about one target."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cornerfit.answers.rows import level_noise
from cornerfit.answers.rows.level_noise import LevelNoise
from cornerfit.answers.rows.row_space import RowSpace
from cornerfit.data.sample.recipe import Recipe
from cornerfit.engine.absorb.dummies import index_of
from cornerfit.engine.basis import Relations, Separation
from cornerfit.engine.layout import Layout
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.model import Model, Target
from cornerfit.numerics import Array


@dataclass(frozen=True)
class Predictor:
    """All that is needed to answer about one target, for any rows. It is small, and travels to where they are."""

    model: Model
    recipe: Recipe
    layout: Layout
    values: Array
    separations: Mapping[str, Separation]
    target: Target
    relations: Mapping[str, Relations] = field(default_factory=dict)
    redundant: Mapping[str, Collection[int]] = field(default_factory=dict)  # columns that follow the others
    noises: tuple[LevelNoise, ...] = ()  # of a corrected fit's levels
    averaged: bool = False  # whether the rows' values only go into averages
    index_root: Array | None = None  # of the covariance, if the rows are to have their indices' errors

    @staticmethod
    def of(fit: FittedState, target: Target) -> Predictor:
        recipe = fit.recipe.latent if target.about_latent else fit.recipe
        return Predictor(
            fit.model, recipe, *fit.coefficients_for(target), fit.separations, target, noises=level_noise.of_fit(fit)
        )

    @property
    def designs(self) -> Sequence[str]:
        needed = self.model.needs(self.target)
        return [role for role in self.recipe.designs if needed is None or index_of(role) in needed]

    @property
    def location(self) -> str:
        """The index and the design of the target's outcome."""
        return self.target.outcome.location

    @property
    def variables(self) -> list[str]:
        return self.recipe.variables(self.designs)

    @cached_property
    def spaces(self) -> dict[str, RowSpace]:
        """Those of the designs that lost a column."""
        designs = {role: self.recipe.designs[role] for role in self.designs}
        return {
            role: RowSpace(
                design.width, self.relations.get(role), self.separations.get(role), self.redundant.get(role, ())
            )
            for role, design in designs.items()
            if design.dense_width and (role in self.relations or role in self.separations)
        }

    def is_linear(self, target: Target) -> bool:
        """Whether a change in the target is the change in the index, wherever the index stands."""
        return self.model.linear_in(target) and not target.logged and target.levels is None
