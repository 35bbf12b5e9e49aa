"""One draw of all a system's outcomes at once, each in its turn after those that it depends on."""

from __future__ import annotations

import graphlib
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers import estimable, predictions
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.formula.conditions import truth
from cornerfit.data.sample import screening
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import InapplicableError
from cornerfit.estimation.fitted import targets
from cornerfit.families.system import views
from cornerfit.families.system.models.correlated import correlation_matrix
from cornerfit.families.system.models.outcome import OneOutcome
from cornerfit.families.system.models.system import Part, System
from cornerfit.numerics import Array, Mask
from cornerfit.numerics.codes import rows_by_code
from cornerfit.results.fit import Fit


def _fed_columns(fit: Fit, system: System) -> dict[str, str]:
    """For each outcome that others depend on, the column through which they do."""
    columns = {}
    for part in system.equations:
        if any(part.name in other.linked for other in system.equations):
            response = fit.recipe.responses.get(part.outcome.role("y"))
            if response is None or not response.bare:
                raise InapplicableError(
                    f"Other equations depend on {part.name}, which is no plain column, so a draw of it cannot be "
                    "passed on. Store it as one and use that in every equation, or draw one outcome with outcome=."
                )
            columns[part.name] = response.bare
    return columns


class _Draws:
    def __init__(self, fit: Fit, system: System) -> None:
        self.system, self.catalogue, self.fed, self.predictors = system, fit.catalogue, _fed_columns(fit, system), {}
        order = graphlib.TopologicalSorter({part.name: part.linked for part in system.equations}).static_order()
        self.order = [system.names.index(name) for name in order]
        for part in system.equations:
            view = views.viewed(fit, OneOutcome(system, part))
            targets.require_limits(view.recipe, "A simulated outcome")
            self.predictors[part.name] = estimable.predictor(view, view.model.law_target())
        theta, layout = fit.parameters.values, fit.parameters.layout
        angles = {pair: theta[layout[system.rho(*pair)].start] for pair in system.pairs}
        self.correlations = correlation_matrix(len(self.order), angles)

    @property
    def variables(self) -> list[str]:
        names = [name for predictor in self.predictors.values() for name in predictor.variables]
        names += [name for part in self.system.equations if part.when for name in part.when.variables]
        return [name for name in dict.fromkeys(names) if name not in self.fed.values()]

    def of(self, frame: Frame, noise: Array) -> Array:
        """The outcomes (rows × equations), from independent standard normals of that shape."""
        errors, drawn = np.full((2, *noise.shape), np.nan)
        frame = frame.assign({column: np.full(frame.size, np.nan) for column in self.fed.values()})
        for j in self.order:
            part = self.system.equations[j]
            if not (seen := self._seen(part, frame)).any():
                continue
            errors[seen, j] = self._given(j, errors[seen], noise[seen, j])
            drawn[seen, j] = self._outcome(part, frame.where(seen), errors[seen, j])
            if column := self.fed.get(part.name):
                moved = self.catalogue.among(frame.columns).follow(
                    frame, {column: np.where(seen, drawn[:, j], frame.numbers(column))}
                )
                frame = frame.assign({name: Frame(frame.size, moved).numbers(name) for name in moved})
        return drawn

    def _seen(self, part: Part, frame: Frame) -> Mask:
        seen: Mask = truth(part.when, frame, "when") == 1 if part.when else np.ones(frame.size, bool)
        complete = frame.complete(self.predictors[part.name].variables)
        return seen if complete is None else seen & complete

    def _given(self, j: int, earlier: Array, noise: Array) -> Array:
        """An error given those that its row has so far. So outcomes that are never seen together need no rho."""
        known, errors = ~np.isnan(earlier), np.empty(len(noise))
        for _, rows in rows_by_code(known @ 2 ** np.arange(known.shape[1])):
            some = np.flatnonzero(known[rows[0]])
            slopes = np.linalg.solve(self.correlations[np.ix_(some, some)], self.correlations[some, j])
            spread = np.sqrt(1 - slopes @ self.correlations[some, j])
            errors[rows] = earlier[np.ix_(rows, some)] @ slopes + spread * noise[rows]
        return errors

    def _outcome(self, part: Part, frame: Frame, errors: Array) -> Array:
        rows = Rows(self.predictors[part.name], frame)
        index, limits = rows.indices(0), rows.block.columns
        location, log_scale = index[part.outcome.location].value, part.log_scale(index)
        if log_scale is None:
            drawn = (location + errors > 0) * 1.0
        else:
            latent = location + np.exp(log_scale.value) * errors
            drawn = np.clip(latent, limits.get("left", -np.inf), limits.get("right", np.inf))
        return np.where(rows.status.unknown, np.nan, drawn)


def jointly(fit: Fit, system: System, seed: int | None = None, data: Any = None) -> pd.DataFrame:
    draws, rng, size = _Draws(fit, system), predictions.generator(seed), len(system.equations)
    table, screen = predictions.rows_asked(fit, data, draws.variables)
    names = list(dict.fromkeys([*draws.variables, *(screen.reads if screen else ())]))
    finite = set(names) - fit.recipe.limit_variables

    def of_frame(frame: Frame) -> Array:
        keep = screen.look(frame).keep if screen else None
        if screen is None:
            screening.refuse_infinities(screening.count_infinities(frame, filter(frame.unusual, finite), None))
        rows, drawn = slice(None) if keep is None else keep, np.full((frame.size, size), np.nan)
        drawn[rows] = draws.of(frame.where(keep), rng.standard_normal((frame.size, size))[rows])
        return drawn

    # One generator runs through the rows in order, so the draws do not depend on blocks or threads.
    frames = table.frames(names, fit.recipe.frame_rows).stream(lambda frame: frame)
    return predictions.aligned(table, map(of_frame, frames), system.names)
