"""A fitted state: what answers, display and storage read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from cornerfit.data.tables.table import Table
from cornerfit.data.variables.catalogue import Catalogue, catalogue
from cornerfit.engine.layout import Layout
from cornerfit.errors import CornerfitError, quietly
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.numbers import FittedNumbers
from cornerfit.estimation.fitted.record import RowsOfFit
from cornerfit.estimation.models.model import Model, Target
from cornerfit.estimation.options import constraints, means
from cornerfit.numerics import Array

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedState(FittedNumbers):
    """The estimates, the way back to their rows, and what has been worked out from those."""

    estimation: RowsOfFit | None  # None once it has been saved and loaded
    memory: dict[Hashable, Any] = field(default_factory=dict)

    def rows_needed(self, option: str | None = None) -> RowsOfFit:
        if self.estimation is None:
            remedy = f"Pass {option}, or attach" if option else "Attach"
            raise CornerfitError(f"A loaded fit holds no rows of data. {remedy} its own rows with fit.with_data(data).")
        self.estimation.sample.source.origin.require_unchanged()
        return self.estimation

    def remembered(self, name: Hashable, compute: Callable[[FittedState], T]) -> T:
        """Something that depends on the rows, computed once. It is saved if `storage.tags` lists it as a finding.

        Fits that differ only in their standard errors share one memory, so what depends on those has them in its name.
        """
        if name not in self.memory:
            with self._working():  # a table asks for its statistics outside any method of the fit
                self.memory[name] = compute(self)
        value: T = self.memory[name]
        return value

    @property
    def catalogue(self) -> Catalogue:
        return self.remembered(
            "catalogue",
            lambda fit: catalogue(fit.rows_needed().sample, list(fit.recipe.designs), fit.record.constructed),
        )

    @cached_property
    def left_out_columns(self) -> dict[str, set[int]]:
        """By design, the columns that have no coefficient."""
        layout, listed = self.parameters.layout, set(self.parameters.listed.tolist())
        lost = {
            group.design: {i for i in range(group.size) if layout[group.name].start + i not in listed}
            for group in layout
            if group.design is not None and not group.hidden
        }
        return {design: columns for design, columns in lost.items() if columns}

    @property
    def default_target(self) -> Target:
        own = targets.own(self.model, self.recipe, self.specification.options)
        return self.resolve(own) if own else self.model.default_target()

    def resolve(self, name: str | None, quantile: float | None = None, levels: bool = False) -> Target:
        """The target that a user's words stand for in this fit."""
        own = targets.own(self.model, self.recipe, self.specification.options)
        if name is None and (quantile is None or own == "latent"):
            name = own
        if name not in targets.TARGETS and name in self.recipe.variables():
            raise CornerfitError(f"The first argument is the target. For that variable, write variables=[{name!r}].")
        return targets.resolve(self.model, self.recipe, name, quantile, levels)

    def refit(
        self,
        estimator: str | None = None,
        formula: str | None = None,
        without: Iterable[str] = (),
        rows: Any = None,
        **options: Any,
    ) -> FittedState:
        """Another fit to the same rows, or to some of them, without its warnings. The options in `without` go back to
        their defaults."""
        if estimator or formula:  # the same names would then stand for other parameters
            constraints.refuse(self.specification, "What needs a fit of another model")
        settled = self.recipe.limits_as_options(self.record.limit_options)
        without = tuple(without)
        if "vcov" in without and self.errors.survey and self.errors.survey.replicates:
            options = {"vcov": "robust"} | options  # a fit that only serves a comparison needs no refits of its own
        with quietly():
            specification = self.specification.changed(estimator, formula, ("start", *without), **settled | options)
            other: FittedState = specification.fit(rows or self.refit_table())
        return other

    # A model family may override the rest.

    def model_beside(self, other: FittedState) -> Model:
        """The model, with the names that a fit on the same rows has for the same parameters."""
        return self.model

    def about(self, outcome: str | None = None) -> FittedState:
        """The state that answers about one of the outcomes."""
        if outcome is not None:
            raise CornerfitError(f"{self.title} has one outcome, so it takes no outcome=. Leave that out.")
        return self

    def coefficients_for(self, target: Target) -> tuple[Layout, Array]:
        """The parameters from which the indices of a target are computed."""
        return self.parameters.layout, self.parameters.values

    def with_constructed(self, table: Table, groups: bool = False) -> Table:
        """New data with whatever columns the estimator constructs. With `groups`, the caller restores the fit's own."""
        return means.for_new_data(table, self.specification.options, self.record.statistics, self.recipe, groups)

    def with_intervals(self, ask: Callable[[FittedState], T], alpha: float) -> T:
        """The table of inference that `ask` makes from this state, with any intervals of the family's own."""
        return ask(self)

    def summary_notes(self) -> list[str]:
        """Sentences for the summary that depend on the covariance."""
        return []

    def refit_table(self) -> Table:
        return self.rows_needed().sample.table
