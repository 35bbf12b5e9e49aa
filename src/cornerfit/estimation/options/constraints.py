"""From the user's `constraints=` to equations among the reported parameters, and on to a map for the search."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from cornerfit.data.sample.recipe import Recipe
from cornerfit.engine.basis import Basis
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.layout import Layout
from cornerfit.engine.parameter_map import Equations, ParameterMap
from cornerfit.errors import CornerfitError, InapplicableError, listing
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.models.parameters import Parameters, held
from cornerfit.estimation.options.specification import Specification
from cornerfit.inference.restrictions import Reader
from cornerfit.numerics import Mask


@runtime_checkable
class Constrainable(Protocol):
    """A model whose `fit` keeps to its dataset's `constraints`."""

    def constrainable(self, data: Dataset) -> Layout:
        """The parameters that constraints may name."""


@dataclass(frozen=True)
class Constraints:
    """Each constraint in words, and all of them as equations among the listed parameters, on their natural scales."""

    labels: list[str]
    equations: Equations


def given(specification: Specification) -> bool:
    return bool(specification.options.get("constraints"))


def stated(specification: Specification, names: list[str]) -> Constraints:
    """The constraints of a call on the parameters of these names. There may be none."""
    if not given(specification):
        return Constraints([], Equations.reduced(np.empty((0, len(names)))))
    labels, rows, targets = Reader(names, np.zeros(len(names))).linear(specification.options["constraints"])
    equations = Equations.reduced(rows, targets)
    if not equations.consistent:
        last = next(i for i in range(len(rows)) if not Equations.reduced(rows[: i + 1], targets[: i + 1]).consistent)
        raise CornerfitError(f"The constraint {labels[last]!r} contradicts those before it. Leave one of them out.")
    return Constraints(list(dict.fromkeys(labels)), equations)


def fixed(specification: Specification, names: list[str]) -> dict[str, float]:
    """The parameters that the call's constraints fix, with their values."""
    return {names[at]: value for at, value in stated(specification, names).equations.fixed.items()}


def notes(specification: Specification, names: list[str]) -> list[str]:
    return [f"Constraints: {', '.join(stated(specification, names).labels)}."] if given(specification) else []


def untested(specification: Specification, table: pd.DataFrame) -> pd.DataFrame:
    """A table of inference without a test of whatever the constraints fix."""
    if given(specification):
        table.loc[table["se"].to_numpy() == 0, ["z", "pvalue"]] = np.nan
    return table


def refuse(specification: Specification, what: str) -> None:
    """For what is worked out only for a model whose parameters are all free."""
    if given(specification):
        raise InapplicableError(
            f"{what} is not offered with constraints=. Use a fit without them, or one with the constraints written "
            "into its formula."
        )


def require_support(specification: Specification, model: Model) -> None:
    if not given(specification):
        return
    if not isinstance(model, Constrainable):
        raise CornerfitError(
            f"constraints= is for least squares and for fits that maximise one likelihood, which {model.title} does "
            "not. Write the constraints into the formula, as I(a + b) does for a = b."
        )
    if specification.options.get("absorb"):
        raise CornerfitError("constraints= is not offered with absorb=. Put that column in the formula, within C().")


def imposed(specification: Specification, model: Model, recipe: Recipe, data: Dataset) -> Dataset:
    """`data` with the call's constraints, in its own coordinates."""
    if not given(specification):
        return data
    assert isinstance(model, Constrainable)
    layout = model.constrainable(data)
    full = layout.as_typed(data.bases)
    _refuse_unidentified(specification, Parameters.named(full, np.zeros(full.size), recipe.designs, {}), data)
    parameters = Parameters.named(full, np.zeros(full.size), recipe.designs, data.bases)
    equations = _on_link_scales(stated(specification, parameters.names).equations, parameters)
    if len(equations.rows) == layout.size:
        raise CornerfitError("constraints= fixes every parameter, so nothing is left to estimate. Leave one free.")
    rows, targets = np.zeros((len(equations.rows), full.size)), equations.targets.copy()
    rows[:, parameters.listed] = equations.rows
    parts, units = [], np.ones(layout.size)
    for group in layout:
        part = rows[:, full[group.name]]
        if (basis := data.bases.get(group.design or "")) is not None:
            targets -= part @ basis.coefficients(np.zeros(basis.size))
            part = part @ basis.jacobian()
        if group.design is not None and part.any():
            units[layout[group.name]] = np.sqrt(data.gram(group.design).diagonal())
        parts.append(part)
    solved = Equations.reduced(np.hstack(parts), targets, units)
    if len(solved.rows) < len(rows):
        raise CornerfitError("The constraints are on columns too nearly collinear to tell apart. Centre the columns.")
    exact = {int(parameters.listed[at]): value for at, value in equations.fixed.items()}
    return data.constrained(ParameterMap.solving(solved, exact))


def require_held(estimate: Estimate, data: Dataset, model: Model) -> None:
    """No model's own way of fitting may pass over the constraints."""
    wanted = data.constraints
    if wanted is not None and not (estimate.constraints is wanted and wanted.holds(estimate.params)):
        raise CornerfitError(f"{model.title} could not keep to constraints=. Write them into the formula.")


def _on_link_scales(equations: Equations, parameters: Parameters) -> Equations:
    """A scale or a correlation is searched for on another scale, where only a fixed value or an equality of two
    alike is still linear."""
    targets, values = equations.targets.copy(), equations.fixed
    for at in np.flatnonzero(equations.rows.any(axis=0)).tolist():
        name, link = parameters.names[at], parameters.groups[at].link
        if link == "identity":
            continue
        if at not in values:
            if all(_equates(equations, int(i), link, parameters) for i in np.flatnonzero(equations.rows[:, at])):
                continue
            raise CornerfitError(
                f"constraints= can fix {name} at a value, as in '{name} = 0.5', or equate it to another of its kind, "
                "but cannot tie it to other parameters. To test such a restriction, use wald_test."
            )
        targets[equations.pivots == at] = value = held(link, values[at])
        if not np.isfinite(value):
            raise CornerfitError(f"constraints= gives {name} the value {values[at]:g}, which it cannot take.")
    return equations._replace(targets=targets)


def _equates(equations: Equations, row: int, link: str, parameters: Parameters) -> bool:
    """Whether an equation says that two scales are equal, or that two correlations are equal or opposite."""
    used = np.flatnonzero(equations.rows[row])
    if len(used) != 2 or equations.targets[row] or any(parameters.groups[at].link != link for at in used):
        return False
    one, other = equations.rows[row, used]
    return bool((link == "log" and one == -other) or (link == "atanh" and abs(one) == abs(other)))


def _refuse_unidentified(specification: Specification, every: Parameters, data: Dataset) -> None:
    """Columns are left out before the constraints are known, which is right only if those do not bear on them."""
    named = np.count_nonzero(stated(specification, every.names).equations.rows, axis=0) > 0
    for group in every.layout:
        if (basis := data.bases.get(group.design or "")) is None or len(basis.kept) == basis.width:
            continue
        own = np.flatnonzero([other == group for other in every.groups])
        names = np.array(every.names)[own]
        if len(clashing := names[named[own] & _unidentified(basis)]):
            raise CornerfitError(
                f"constraints= names {listing(clashing.tolist())}, which these rows do not identify: "
                f"{listing(np.delete(names, basis.kept).tolist())} had to be left out, as collinear or as predicting "
                "the outcome perfectly. Write the constraint into the formula, or take out the term that is left out."
            )


def _unidentified(basis: Basis) -> Mask:
    """Whether each column was left out, or takes part in a relation with one that was."""
    lost = np.delete(np.eye(basis.width), basis.kept, axis=0)
    separating = [basis.separation.directions] if basis.separation else []
    return np.count_nonzero(np.vstack([lost, *(basis.relations or ()), *separating]), axis=0) > 0
