"""One answer from each imputation's: tables of estimates, predictions for rows, and their notes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers import estimable, predictions
from cornerfit.answers.answer import Answer, ErrorsNote, Origin, Reference
from cornerfit.answers.estimates import Chosen, Joint
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.estimation.models.model import Target
from cornerfit.inference.hypotheses import TestResult
from cornerfit.inference.imputation import centred, pooled_test, total_covariance
from cornerfit.numerics import Array, Integers, Value
from cornerfit.results.fit import Fit
from cornerfit.results.pooling.table import pooled_table


def rules_note(imputations: int) -> str:
    return (
        f"Pooled over {imputations} imputations by Rubin's rules, with degrees of freedom (df) for small samples. "
        "fmi is the fraction of missing information."
    )


def merged_notes(notes: Mapping[Any, Iterable[str]]) -> list[str]:
    """Each note once. Of those that differ only in their figures, the first stands for the rest."""
    each = {key: list(own) for key, own in notes.items()}
    merged: dict[str, str] = {}
    for key, own in each.items():
        for note in own:
            shared = all(note in other for other in each.values())
            pattern = note if shared else re.sub(r"(?<!\w)([=<] )?-?\d[\d.,]*(e[+-]\d+)?", "#", note)
            merged.setdefault(pattern, note if shared else type(note)(f"In imputation {key}: {note}"))
    return list(merged.values())


def pooled_answer(answers: Mapping[Any, Answer], origin: Origin | None = None) -> Answer:
    """Rubin's rules for any answer that has a `reference`, on the scale on which it is reported."""
    (key, first), *others = answers.items()
    references = [answer.reference for answer in answers.values() if answer.reference is not None]
    if len(references) < len(answers):
        raise InapplicableError(f"{first.title} cannot be pooled. Ask each imputation's fit, in .fits.")
    for other_key, other in others:
        if not other.index.equals(first.index):
            odd = [*first.index.symmetric_difference(other.index, sort=False), "order"][0]
            raise CornerfitError(
                f"Imputations {key} and {other_key} give different rows for this answer ({odd!r}), so it cannot be "
                "pooled. Merge the groups that some imputations lack, or ask about the others with subset=."
            )
    table = pooled_table(list(answers.values()), references)
    notes = [
        *merged_notes({key: answer.notes for key, answer in answers.items()}),
        ErrorsNote(rules_note(len(answers))),
    ]
    joint = _PooledJoint(answers, origin) if all(answer.lineage for answer in answers.values()) else None
    return Answer.of(table, first.title, notes, references[0]._replace(df=table["df"].to_numpy()), origin, joint)


@dataclass(frozen=True, eq=False)
class _PooledJoint:
    """A function or a test of pooled rows is taken in each imputation, and then pooled."""

    answers: Mapping[Any, Answer]
    origin: Origin | None

    @property
    def _joints(self) -> dict[Any, Joint]:
        return {key: answer.lineage.joint for key, answer in self.answers.items() if answer.lineage}

    def covariance(self, rows: Integers) -> Array:
        estimates = np.array([answer["estimate"].to_numpy()[rows] for answer in self.answers.values()])
        return total_covariance(estimates, np.array([joint.covariance(rows) for joint in self._joints.values()]))

    def test(self, chosen: Chosen, restrictions: Sequence[str]) -> TestResult:
        return pooled_test([joint.test(chosen, restrictions) for joint in self._joints.values()])

    def combine(self, chosen: Chosen, expressions: Sequence[str], alpha: float | None) -> Answer:
        each = {key: joint.combine(chosen, expressions, alpha) for key, joint in self._joints.items()}
        return pooled_answer(each, self.origin)


def _on_same_rows(values: Mapping[Any, Any]) -> list[Any]:
    (key, first), *others = values.items()
    aligned = [first]
    for other_key, other in others:
        same = other.index.equals(first.index)
        if not (same or (other.index.is_unique and first.index.is_unique and set(other.index) == set(first.index))):
            raise CornerfitError(
                f"The rows of imputations {key} and {other_key} have different indexes, so their predictions cannot be "
                "matched. Index every imputation by the rows' id, or pass the rows to predict as data=."
            )
        aligned.append(other if same else other.reindex(first.index))
    known = np.array([pd.DataFrame(one).iloc[:, 0].notna() for one in aligned])
    if known.any() and not known.all(axis=0).any():
        raise CornerfitError("The imputations' fits have no row in common. Pass the rows to predict as data=.")
    return aligned


def mean_prediction(values: Mapping[Any, pd.Series]) -> pd.Series:
    columns = _on_same_rows(values)
    return pd.Series(centred(np.array(columns, float))[0], columns[0].index, name=columns[0].name)


def range_by_row(fit: Fit, data: Any, target: Target) -> pd.DataFrame:
    """The `low` and `high` between which each row's target lies."""
    predictor = estimable.predictor(fit, target)

    def bounds(frame: Any) -> list[Value]:
        return predictions.bounds_of(predictor, predictor.recipe.columns(frame))

    return predictions.aligned(*predictions.by_row(fit, data, predictor.variables, bounds, 2), ["low", "high"])


def pooled_predictions(values: Mapping[Any, pd.DataFrame], references: Sequence[Reference]) -> pd.DataFrame:
    """Each table has a fit's predictions with their intervals, and the `low` and `high` of their range."""
    tables = _on_same_rows(values)
    bounds = np.min([table["low"] for table in tables], axis=0), np.max([table["high"] for table in tables], axis=0)
    found = pooled_table(tables, [reference._replace(bounds=bounds) for reference in references])
    return found[["estimate", "se", "lower", "upper"]]
