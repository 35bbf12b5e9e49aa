"""What the tests and the diagnosis of a panel read of its fit."""

from __future__ import annotations

from cornerfit.data.sample import unit_means
from cornerfit.data.sample.unit_means import MEAN, Panel
from cornerfit.data.tables.entities import grouped
from cornerfit.data.tables.table import Table
from cornerfit.display.tables.facts import Facts
from cornerfit.estimation.options import constraints
from cornerfit.families.panel import constructed
from cornerfit.families.panel.constructed import Lagged
from cornerfit.families.panel.initial import with_first_values
from cornerfit.families.panel.models.first_period import FIRST
from cornerfit.families.panel.periods import Calendar
from cornerfit.results.fit import Fit


class PanelState(Fit):
    @property
    def variant(self) -> str:
        return str(self.specification.options.get("model", "random"))

    @property
    def joint(self) -> bool:
        """Whether the first period has an equation of its own."""
        return FIRST in self.recipe.designs

    @property
    def entity(self) -> str:
        return str(self.specification.options["entity"])

    @property
    def on_boundary(self) -> bool:
        """Whether the entity effects were estimated to have no variance."""
        return bool(self.params.get("sigma_u") == 0)

    @property
    def effect_is_fixed(self) -> bool:
        """Whether constraints fix sigma_u."""
        return "sigma_u" in constraints.fixed(self.specification, self.parameters.names)

    @property
    def unit_means(self) -> list[str]:
        """The unit means that have a coefficient."""
        names = (MEAN + name for name in self.record.statistics["panel"]["means"])
        return [name for name in names if name in self.parameters.names]

    @property
    def lagged_outcomes(self) -> list[str]:
        """The formula's lags of the outcome."""
        return constructed.lags_of(self.recipe.responses["y"], self.recipe.designs["location"].variables)

    def with_constructed(self, table: Table, groups: bool = False) -> Table:
        """Data without the entity's column may give the constructed columns themselves."""
        facts, design = self.record.statistics["panel"], self.recipe.designs["location"]
        supplied = not table.has(self.entity) and all(map(table.has, self.recipe.variables(["location"])))
        if supplied or not (facts["calendar"] or facts["means"]):
            return table
        table.require([self.entity], ", which lags and unit means need")
        table = table.by_entity(self.entity, grouped)
        if facts["calendar"]:
            calendar = Calendar(*facts["calendar"])
            table.require([calendar.time], ", which lags need")
            table = Lagged(table, self.entity, calendar.time, calendar)
        table.require(facts["regressors"], ", which the model needs")
        entering = constructed.DYNAMIC_ROWS if self.variant == "dynamic" else None
        rows = Panel.recalled(self.entity, facts, self.recipe, entering).for_new(table)
        if self.variant == "dynamic":
            table = constructed.with_history(table, rows, calendar, self.recipe)
        counts = rows.weights if "freq_weights" in self.specification.options else None
        table = unit_means.with_means(table, rows, design, facts["means"], counts) if facts["means"] else table
        return with_first_values(table, self.recipe.designs[FIRST], facts["first"]) if self.joint else table

    def table_facts(self) -> Facts:
        entities = {self.entity: self.record.statistics["panel"]["entities"]}
        facts = super().table_facts().with_statistics(groups=lambda: entities)
        return facts.with_statistics(absorbed=lambda: {self.entity: True}) if self.variant == "fixed" else facts

    def refit_table(self) -> Table:
        """Rows that did not enter may still supply lags."""
        return constructed.plain_table(self.rows_needed().sample.source)
