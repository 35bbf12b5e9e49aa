"""The outcome that several fits share, though each may take it on a scale of its own.

A density of g(y) becomes one of y when it is multiplied by the Jacobian |g′(y)|. A probability, as of a censored row,
needs no such factor.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cornerfit.answers.fingerprints import column_hashes, fingerprints
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import logged
from cornerfit.data.outcome.censoring import recorded
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.blocks import INSIDE
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.models.capabilities import Integrating
from cornerfit.numerics import Array, Integers
from cornerfit.numerics.jet import Jet
from cornerfit.results.fit import Fit
from cornerfit.results.nesting import require_same_rows

INDICATOR = "selected"  # the response that says in which rows y is seen


class Seen(NamedTuple):
    """How one fit sees some rows. `log_jacobian` is 0 in those whose likelihood is a probability."""

    kinds: Integers
    log_jacobian: Array


@dataclass(frozen=True)
class SharedOutcome:
    """`sample` has the rows of all the fits, and its table has the columns `names` of all of them."""

    sample: Sample
    names: list[str]
    y: Expression | None  # None for an interval's bounds, or for several outcomes

    @staticmethod
    def of(fits: Mapping[str, Fit], caller: str, y: Expression | None = None) -> SharedOutcome:
        """Refuses fits of different outcomes, weights or rows. Without `y`, their formulas say what it is."""
        y = y or _common_scale(list(fits.values()), caller)
        (first, reference), *others = fits.items()
        for name, fit in others:
            if (weights := _weights(fit)) != _weights(reference):
                raise CornerfitError(
                    f"{caller} needs the same weights in its fits, but {first} has {_weights(reference)} and {name} "
                    f"has {weights}. Refit one of them."
                )
            require_same_rows(reference, fit, caller, f"{first} and {name}")
        return SharedOutcome(*_one_table(list(fits.values()), caller), y)

    @property
    def text(self) -> str:
        return _typed(self.sample.recipe.responses) if self.y is None else self.y.text

    def is_transformed_in(self, fit: Fit) -> bool:
        return self.y is not None and fit.recipe.responses["y"].text != self.y.text

    def weights(self, frame: Frame) -> Array:
        """As the log-likelihoods have them: sampling weights have mean 1."""
        request = self.sample.request
        if not request.weights:
            return np.ones(frame.size)
        return frame.numbers(request.weights) * (1.0 if request.frequency else self.sample.rows / self.sample.weight)

    def recorded(self, frame: Frame) -> Array:
        assert self.y is not None
        return recorded(self.y, frame).y

    def seen(self, fit: Fit, frame: Frame) -> Seen:
        model = fit.model.given_effects() if isinstance(fit.model, Integrating) else fit.model
        kinds, builder = np.empty(frame.size, int), fit.rows_needed().sample.builder(model.classify_rows)
        for rows, block in replace(builder, kinds=()).placed(frame):
            kinds[rows] = block.kind
        if not self.is_transformed_in(fit):
            return Seen(kinds, np.zeros(frame.size))
        slopes = self._slopes(fit.recipe.responses["y"], frame, kinds)
        return Seen(-kinds if np.any(slopes < 0) else kinds, np.log(np.abs(slopes)))

    def _slopes(self, response: Expression, frame: Frame, kinds: Integers) -> Array:
        """Those of a fit's outcome by y; 1 in the censored rows."""
        assert self.y is not None and self.y.bare is not None
        y, name = self.recorded(frame), self.y.bare
        values = response.number(frame.assign({name: Jet.variable(name, y, 1)}))
        slopes = np.broadcast_to(values.first.get(name, 0.0), frame.size)
        exact = slopes[kinds == INSIDE]
        if not np.any(values.first.get(name, 0.0)) or not (np.all(exact > 0) or np.all(exact < 0)):
            raise CornerfitError(
                f"{response.text} does not rise or fall with {name} throughout, so their models are not of the same "
                "outcome. Write the outcome in the same way in every formula."
            )
        return np.where(kinds == INSIDE, slopes, 1.0)

    def values(self, fit: Fit, frame: Frame) -> Array:
        """y as a fit explains it: moved to the limits, and NaN where it is not seen. A zero stays 0 if the fit has no
        other way to hold it than as unselected, or as censored in logs."""
        y, columns = self.recorded(frame), fit.recipe.observed(frame)
        values = np.clip(columns["y"], columns.get("left", -np.inf), columns.get("right", np.inf))
        if self.is_transformed_in(fit):
            log = logged(fit.recipe.responses["y"])
            values = y if log is None else np.where(y == 0, 0.0, log.undone(values))
        return np.where(columns.get(INDICATOR, 1.0) > 0, values, np.where(y == 0, 0.0, np.nan))


def explained_besides(fit: Fit) -> list[str]:
    """The endogenous regressors, whose density is part of the fit's likelihood."""
    design = fit.recipe.designs.get("endogenous")
    return [] if design is None else sorted(design.names)


def _typed(responses: Mapping[str, Expression]) -> str:
    return " + ".join(response.text for role, response in responses.items() if role != INDICATOR)


def _common_scale(fits: list[Fit], caller: str) -> Expression | None:
    """The outcome as all the formulas have it, or else the one column of which they have different functions."""
    responses = [fit.recipe.responses for fit in fits]
    typed = list(dict.fromkeys(map(_typed, responses)))
    single = all(own.keys() - {INDICATOR} == {"y"} for own in responses)
    if len(typed) == 1:
        return responses[0]["y"] if single else None
    columns = {name for own in responses for name in own["y"].variables} if single else set()
    if len(columns) != 1:
        raise CornerfitError(
            f"{caller} needs fits of the same outcome, not {listing(typed)}. The outcomes may be functions of one "
            "column, such as y and log(y)."
        )
    return Expression.column(columns.pop())


def _weights(fit: Fit) -> str:
    options = fit.specification.options
    return next((f"{name}={options[name]!r}" for name in ("weights", "freq_weights") if name in options), "none")


def _one_table(fits: list[Fit], caller: str) -> tuple[Sample, list[str]]:
    samples = [fit.rows_needed().sample for fit in fits]
    # Folds depend on the order of the columns, which must therefore not be that of the fits.
    names = list(dict.fromkeys(name for own in sorted(s.request.variables() for s in samples) for name in own))

    def holds(sample: Sample, fit: Fit) -> bool:
        own = fit.remembered("fingerprints", fingerprints)
        return sample is fit.rows_needed().sample or column_hashes(sample, list(own)) == own

    for sample in samples:
        if all(map(sample.source.has, names)) and all(holds(sample, fit) for fit in fits):
            return sample, names
    raise not_one_table(caller)


def not_one_table(caller: str) -> CornerfitError:
    return CornerfitError(f"{caller} pairs the rows of its fits, so fit them to one table with all of their columns.")
