"""What `cf.did` returns: effects on the treated, an event study and a test of pre-trends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from cornerfit.answers.answer import Answer, NoErrorsNote
from cornerfit.answers.effects.effect_rows import NotIdentifiedError
from cornerfit.answers.estimates import row_names
from cornerfit.answers.functions import Functions
from cornerfit.arguments import checked
from cornerfit.display.tables.facts import Facts
from cornerfit.errors import Attempts, CornerfitError, InapplicableError, choose, listing, quietly
from cornerfit.estimation.options.standard_errors import column_names
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.fit import Fit
from cornerfit.results.rollout.timing import REFERENCE_PERIOD, Names, Timing
from cornerfit.writing.console import printable
from cornerfit.writing.notes import Note

By = str | Sequence[str] | None
_CONTROLS = {
    "not_yet": "The controls are the rows that are not yet treated, or never.",
    "never": "The controls are those who are never treated in these periods, and changes are from period -1.",
}
_NOT_IDENTIFIED = (
    "This effect on the treated is not identified. Some cohort has no rows in the periods that it is compared with, "
    "some period has no controls, or a covariate does not vary among them. by='cohort' shows which effects remain, and "
    "interact=False gives each covariate a single slope."
)


@dataclass(frozen=True, eq=False, repr=False)
class Rollout:
    """`fit` is the estimator's own fit, with a coefficient for each cohort in each treated period."""

    fit: Fit
    _timing: Timing
    _names: Names
    controls: str
    _fit_with: Callable[[bool], Fit] = field(repr=False)

    @cached_property
    def fit_with_leads(self) -> Fit:
        """The fit in which each cohort also has an effect in each period before the last untreated one."""
        if self.controls == "never" or not self._timing.has_leads:
            return self.fit
        with quietly():
            return self._fit_with(True)

    def _ask(self, call: str, by: By, options: dict[str, Any], leads: bool = False, when: str = ">= 0") -> Answer:
        names, fit = self._names, self.fit_with_leads if leads else self.fit
        if fixed := sorted(options.keys() & {"variables", "linked", "data"}):
            raise CornerfitError(f"Effects on the treated take no {fixed[0]}=. For other effects, ask .fit.effects().")
        own = {"event": names.event, "cohort": names.start, "time": self._timing.time}
        groups = column_names("by", by, 5)
        conditions = [f"{names.treatment} == 1"]
        if when and (leads or self.controls == "never"):
            conditions.append(f"{names.event} {when}")
        if (subset := options.pop("subset", None)) is not None:
            conditions.append(f"({subset})")
        grouping, rows = [own.get(name, name) for name in groups] or None, " and ".join(conditions)
        try:
            answer: Answer = getattr(fit, call)(
                variables=names.treatment, by=grouping, subset=rows, linked=False, **options
            )
        except NotIdentifiedError:
            raise NotIdentifiedError(_NOT_IDENTIFIED) from None
        asked: dict[Any, str] = {own.get(name, name): name for name in groups}
        index: Any = answer.index.set_names([asked.get(name, name) for name in answer.index.names])
        answer.index = index.droplevel("variable") if index.nlevels > 1 else pd.Index(["treatment"], name="variable")
        notes = [_CONTROLS["never" if leads else self.controls], *self._timing.notes, *self._notes(answer)]
        if subset is not None:
            notes.append(Note(lambda words: f"Over the rows where {words.expression(subset)}."))
        return Answer.of(answer, f"{answer.title}, among the treated", notes)

    def _notes(self, answer: Answer) -> list[str]:
        """The fit's notes, without those on the added columns, and with rows called as the user now sees them."""
        kept = [
            note
            for note in answer.notes
            if not isinstance(note, NoErrorsNote)
            and not (isinstance(note, Note) and self._names.treatment in note.about)
        ]
        assert answer.lineage is not None and isinstance(answer.lineage.joint, Functions)
        return [*answer.lineage.joint.lacking_notes(answer.index, answer["se"].to_numpy()), *kept]

    def table_facts(self) -> Facts:
        """In `cf.table`, a study stands for its `effects()`."""
        return self.fit.table_facts()

    @checked
    def effects(self, target: str | None = None, by: By = None, kind: str = "level", **options: Any) -> Answer:
        """The average effect on the treated, over all their treated rows or by group.

        Parameters
        ----------
        target
            As in `fit.predict`. "probability" is the extensive margin.
        by
            "event" (periods since the first treated one), "cohort", "time", a column of the data, or a list of these.
        kind
            "level", or "relative" for E[y(1)]/E[y(0)] − 1.
        options
            Those of `fit.effects`, such as `subset=`, `contrast=` and `alpha=`.
        """
        return self._ask("effects", by, {"target": target, "kind": _kind(kind), **options})

    @checked
    def decompose(self, by: By = None, **options: Any) -> Answer:
        """The effect on the treated, split into participation and amount."""
        return self._ask("decompose", by, options)

    @checked
    def event_study(self, target: str | None = None, kind: str = "level", by: By = None, **options: Any) -> Answer:
        """Effects by event time, before and after treatment, from `fit_with_leads`. All are changes from period −1.

        `by` gives one study for each group, such as each "cohort". The other arguments are those of `effects`.
        """
        groups = [*(name for name in column_names("by", by, 4) if name != "event"), "event"]
        answer = self._ask("effects", groups, {"target": target, "kind": _kind(kind), **options}, True, "")
        answer.title = f"Event study: {answer.title[0].lower()}{answer.title[1:]}"
        answer.attrs["reference_period"] = REFERENCE_PERIOD
        return answer

    @checked
    def pretrend_test(self, target: str | None = None, by: By = "event", **options: Any) -> TestResult:
        """The joint test that the event study is zero before treatment. `by=["cohort", "event"]` tests every cell."""
        if not self._timing.has_leads:
            raise InapplicableError(
                "Pre-trends need a treated cohort that is seen in two periods before its treatment, and there is none."
            )
        leads = self._ask("effects", by, {"target": target, **options}, True, "< 0")
        null = "before treatment, the treated and the controls have parallel trends"
        # The earliest periods often rest on one small cohort, which need not stop the test of the others.
        testable = leads["se"].notna().to_numpy()
        if testable.any() and not testable.all():
            null += f", leaving out {listing(row_names(leads.index[~testable]), 4)} for want of a standard error"
        tested: Any = leads[testable] if testable.any() else leads
        return replace(tested.wald_test(), name="Test of pre-trends", null=null, table=pd.DataFrame(leads))

    def __repr__(self) -> str:
        attempts = Attempts()
        effects = attempts.make("The effect on the treated", self.effects)
        lines = [f"Difference in differences: {self.fit.title}, {self.fit.nobs:,} observations", ""]
        return printable("\n".join([*lines, *([] if effects is None else [effects.to_text()]), *attempts.notes]))


def _kind(kind: str) -> str:
    return {"level": "slope", "relative": "relative"}[choose("kind", kind, ("level", "relative"))]
