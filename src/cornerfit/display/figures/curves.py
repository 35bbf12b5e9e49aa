"""Average predictions along one variable, for all rows or for each group, over the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.answers.effects.quantities import require_variable
from cornerfit.data.tables.frame import Frame
from cornerfit.display.figures import marks
from cornerfit.display.figures.canvas import COLOURS, GREY, Canvas, name_axes, number_axis, view
from cornerfit.display.figures.marks import Series
from cornerfit.display.figures.panels import panels_of
from cornerfit.display.figures.sample import has_two_sides, observed, thinned
from cornerfit.display.reportable import Reportable
from cornerfit.display.tables.columns import Column, columns_of
from cornerfit.display.tables.labels import Labels
from cornerfit.engine.passes.groups import joint_key
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.models.model import PROBABILITIES, Target
from cornerfit.estimation.options.standard_errors import column_names

Wording = Callable[[Sequence[Column]], Labels]
ROWS, _GRID = 3_000, 25


def strongest_variable(fit: Reportable) -> str:
    """The numeric variable whose effect is surest."""
    numeric = [name for name, found in fit.catalogue.variables.items() if found.kind == "number"]
    z = fit.effects()["z"].abs().fillna(0.0) if numeric else pd.Series()
    if not z.index.isin(numeric).any():
        raise InapplicableError("The model has no numeric variable to draw a curve along. Use plot('effects').")
    return str(z[z.index.isin(numeric)].idxmax())


def _require_curve(fit: Reportable, variable: str, held: Any, by: Sequence[str], options: Mapping[str, Any]) -> None:
    require_variable(variable, fit.catalogue, "variable")
    if fit.catalogue.variables[variable].kind == "category":
        raise CornerfitError(
            f"{variable} is a category, so there is no curve along it. Use means(at={{{variable!r}: [...]}}).plot()."
        )
    if not isinstance(held, Mapping) or variable in (*held, *by) or "contrast" in options:
        raise CornerfitError(
            f"A curve along {variable} takes by= and a dict in at= for other variables. For anything else, use means()."
        )
    fit.rows_needed().sample.source.require(by, " to group by")


def _groups(fit: Reportable, by: Sequence[str]) -> int:
    def distinct(frame: Frame) -> dict[int, int]:
        return dict.fromkeys(pd.unique(reduce(joint_key, map(frame.keys, by)))[: len(COLOURS) + 1].tolist(), 1)

    return len(fit.rows_needed().sample.frames(by).sum(distinct))


def _grid(x: pd.Series) -> list[float]:
    """All values if they are few, and else even steps. Neither goes out to a stray value."""
    low, high = np.quantile(x, [0.005, 0.995])
    near = view(np.quantile(x, [0.05, 0.95]), x, 3.0)
    distinct = np.unique(x[x.between(*near)])
    return list(
        distinct if len(distinct) <= _GRID else np.linspace(max(low, distinct[0]), min(high, distinct[-1]), _GRID)
    )


def _data_beneath(fit: Reportable, seen: pd.DataFrame, target: Target, options: Mapping[str, Any]) -> pd.Series | None:
    """What each row shows of the target, unless the curve is in other units or is about other rows."""
    censors_index = fit.recipe.limits and "conditional" in fit.model.targets and "select" not in fit.recipe.designs
    if any(options.get(name) is not None for name in ("subset", "data")) or (target.about_latent and not censors_index):
        return None
    if target.name in PROBABILITIES:
        events = {"probability": seen["inside"], "left": seen["y"] <= seen["left"], "right": seen["y"] >= seen["right"]}
        return events[target.name].astype(float)
    y = seen["y"] if target.levels is None else target.levels.undone(seen["y"])
    return y if np.isfinite(y).any() else None


def _scatter(canvas: Canvas, ax: Any, seen: pd.DataFrame, y: pd.Series, latent: bool) -> None:
    """Beside a latent curve, a censored row points to where its value lies, or the curve would seem to miss it."""
    look = {"color": GREY, "alpha": 0.35, "linewidths": 0, "zorder": 0, "rasterized": True}
    bounds = {("v", "below"): seen["y"] <= seen["left"], ("^", "above"): seen["y"] >= seen["right"]} if latent else {}
    exact = pd.Series(True, y.index)
    for (marker, side), censored in bounds.items():
        if censored.any():
            ax.scatter(seen["x"][censored], y[censored], s=18, marker=marker, **look)
            canvas.key(f"rows {side} this limit", marker=marker, color=GREY)
            exact &= ~censored
    ax.scatter(seen["x"][exact], y[exact], s=8, **look)


def curve(
    fit: Reportable,
    canvas: Canvas,
    wording: Wording,
    variable: str | None,
    target: str | None,
    /,
    at: Any = None,
    by: Any = None,
    **options: Any,
) -> None:
    first = fit.resolve(target, options.get("quantile"), options.get("levels", False))
    small, by, held = thinned(fit, ROWS), column_names("by", by, 5), {} if at is None else at
    variable = variable or strongest_variable(small)
    _require_curve(fit, variable, held, by, options)
    seen = observed(small, variable).dropna(subset="x")
    grid = _grid(seen["x"])
    # A thinned sample could miss a small group, or the rows of a subset.
    averaged = fit if by or "subset" in options else small
    if by and (options.get("data") is not None or _groups(fit, by) > len(COLOURS)):  # a subset may have fewer
        marks.require_few(len(fit.means(target, by=by, **options)))
    asked = [target]
    alone = not by and all(np.ndim(value) == 0 for value in held.values())
    if alone and target is None and first.name == "mean" and "conditional" in fit.model.targets and has_two_sides(fit):
        asked.append("conditional")
    answers = [averaged.means(name, at={**held, variable: grid}, by=by or None, **options) for name in asked]
    columns = columns_of(answers, False, 0.05, [])
    labels, drawn = wording(columns), dict[str, Series]()
    for column in columns:
        (panel,) = panels_of([column], list(column.entries), labels, "none", variable)
        subject = labels.outcome_in(column.subject, column.facts.outcome)
        drawn |= {name or subject: Series.of(entries) for name, entries in panel.series.items()}
    marks.require_few(len(drawn))
    (ax,), ends = canvas.axes(), marks.value_view(drawn.values())
    if (y := _data_beneath(fit, seen, first, options)) is not None:
        bulk = [0.0, 1.0] if first.name in PROBABILITIES else np.nanquantile(y[np.isfinite(y)], [0.1, 0.9])
        estimates = np.concatenate([bulk, *(series.estimate for series in drawn.values())])
        rows = view(estimates, y, 1.0)
        ends = min(rows[0], ends[0]), max(rows[1], ends[1])
    for look, (name, series) in enumerate(drawn.items()):
        line = marks.band(canvas, ax, series, look, ends)
        line.set_label(name)
        if len(drawn) > 1:
            canvas.keys[name] = line
    ax.set(ylim=ends, xlim=view(grid, seen["x"], 0.1))
    if y is not None:
        _scatter(canvas, ax, seen, y, first.about_latent)
        hidden = (~(seen["x"].between(*ax.get_xlim()) & y.between(*ends)))[y.notna()].mean()
        canvas.key(f"rows ({hidden:.1%} lie outside)" if hidden >= 0.0005 else "rows", marker=".", color=GREY)
    number_axis(ax.xaxis, whole=all(point % 1 == 0 for point in grid))
    number_axis(ax.yaxis)
    outcome = first.levels.variable if first.levels else targets.outcome_name(fit.recipe)
    what, level = labels.term(outcome) if len(columns) > 1 else subject, f"{100 * (1 - options.get('alpha', 0.05)):g}%"
    title = f"{'Probability' if first.name in PROBABILITIES else 'Prediction'}, averaged over the other variables"
    name_axes(ax, title, labels.variable(variable), f"{what}, with {level} intervals")
