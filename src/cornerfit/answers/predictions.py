"""Answers with one value for each row: predictions, residuals and simulated outcomes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cornerfit.answers import absorbed_errors, estimable
from cornerfit.answers.intervals import within
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows
from cornerfit.data.files.sources import open_table
from cornerfit.data.sample import screening
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table
from cornerfit.data.variables.catalogue import numbers
from cornerfit.engine import indices
from cornerfit.engine.absorb import levels
from cornerfit.engine.blocks import Block, Columns, rows_by_kind, take_columns
from cornerfit.errors import CornerfitError, InapplicableError, choose, warn
from cornerfit.estimation.fitted import targets
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.models.capabilities import distributed, with_latent_error
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options.standard_errors import whole_number
from cornerfit.inference.covariance import lessened
from cornerfit.inference.hypotheses import critical
from cornerfit.inference.leverage.degrees import Leverage
from cornerfit.numerics import Array, Value
from cornerfit.numerics.jet import Jet

_EXACT_ROWS = 20_000  # after a longer fit, predictions take a bound on their degrees of freedom, which is far cheaper
Compute = Callable[[Frame], Sequence[Value]]
Construct = Callable[[Table], Table]


def rows_asked(
    fit: FittedState, data: Any, variables: Sequence[str], construct: Construct | None = None
) -> tuple[Table, screening.Screen | None]:
    """The table of `data`; or else the fit's own, with the screen that picked its rows."""
    if data is None:
        sample = fit.rows_needed("data=").sample
        screen, table = sample.screen, sample.source
    else:
        screen, table = None, (construct or fit.with_constructed)(open_table(data, variables, fit.recipe.labels))
    table.require(variables, ", which the model needs")
    return table, screen


def by_row(
    fit: FittedState,
    data: Any,
    variables: Sequence[str],
    compute: Compute,
    width: int,
    optional: Sequence[str] = (),
    construct: Construct | None = None,
) -> tuple[Table, Iterator[Array]]:
    """`compute` on the complete rows of each frame, as (rows × width) with NaN elsewhere.

    Without `data` these are the rows of the fit's own table, and those that it left out are NaN.
    """
    table, screen = rows_asked(fit, data, variables, construct)
    finite = set(variables) - fit.recipe.limit_variables

    def of_frame(frame: Frame) -> Array:
        both = (frame.complete(variables), screen.look(frame).keep if screen else None)
        masks = [mask for mask in both if mask is not None]
        keep = np.logical_and.reduce(masks) if masks else None
        if screen is None:
            screening.refuse_infinities(screening.count_infinities(frame, filter(frame.unusual, finite), keep))
        values, usable = np.full((width, frame.size), np.nan), frame.where(keep)
        for out, column in zip(values, compute(usable) if usable.size else (), strict=False):
            out[slice(None) if keep is None else keep] = column
        return values.T

    names = list(dict.fromkeys([*variables, *optional, *(screen.reads if screen else ())]))
    return table, table.frames(names, fit.recipe.frame_rows).stream(of_frame)


def aligned(table: Table, pieces: Iterator[Array], columns: Sequence[str]) -> pd.DataFrame:
    values = np.concatenate([np.empty((0, len(columns))), *pieces])
    return table.align(pd.DataFrame(values, columns=list(columns), copy=False))


def bounds_of(predictor: Predictor, columns: Columns) -> list[Value]:
    target = predictor.target
    bounds = predictor.model.bounds(target, columns)
    if target.levels is None or target.name in ("probability", "left", "right"):
        return list(bounds)
    return [target.levels.undone(bound) for bound in bounds]


def _identified(rows: Rows, columns: Sequence[Value]) -> list[Value]:
    """NaN in the rows for which the fit has no estimate, such as those of an empty cell."""
    unknown = rows.status.unknown
    if not np.any(unknown):
        return list(columns)
    if not np.any(rows.without_amount):
        warn(
            "Some rows are NaN, since the fit had no row like them (as in an empty cell) and left out a coefficient "
            "that they need. Its summary names the columns."
        )
    return [np.where(unknown, np.nan, column) for column in columns]


def _degrees(fit: FittedState, block: Block, first: Mapping[str, Value]) -> Value:
    """Those of each row's t, from the derivatives of its prediction by index."""
    layout = fit.parameters.layout
    dense = levels.dense_part(layout)

    def of_rows(leverage: Leverage) -> Array:
        gradients, designs = indices.row_gradients(dense, block, first).T, dict[str, Any](block.designs)
        moved = gradients @ leverage.root[: dense.size]
        outside = np.square(gradients) @ np.square(leverage.spread[: dense.size])
        for group in layout:
            if group.absorbed and group.index in first:
                slope = np.broadcast_to(first[group.index], block.size)
                positions = layout[group.name].start + designs[group.name].codes
                moved += slope[:, None] * leverage.root[positions]
                outside += np.square(slope * leverage.spread[positions])
        return leverage.degrees(moved, np.sqrt(outside), exact=fit.nobs <= _EXACT_ROWS)

    return fit.covariance.degrees(of_rows)


def require_level(interval: float | None) -> None:
    if interval is not None and not (isinstance(interval, float) and 0 < interval < 1):
        raise CornerfitError(f"interval={interval!r} must be a level between 0 and 1, as in interval=0.95.")


def predictions(
    fit: FittedState, data: Any, target: Target, interval: float | None, held_out: bool = False
) -> tuple[Table, Iterator[Array], list[str]]:
    """Rows that were `held_out` of the fit's own table have no stale columns, which spares the search for links."""
    require_level(interval)
    predictor, row_errors = (
        estimable.predictor(fit, target),
        None if interval is None else absorbed_errors.row_errors(fit),
    )

    def errors(rows: Rows, value: Jet) -> tuple[Array, Value]:
        assert row_errors is not None
        return row_errors(rows.block, value.first)

    links = {} if data is None or held_out else fit.catalogue.among(predictor.variables).links
    links = {name: link for name, link in links.items() if not fit.catalogue.cell(name)}  # those are set on purpose
    level_dummies = fit.catalogue.level_dummies if links else {}

    def compute(frame: Frame) -> list[Value]:
        for name, link in links.items():
            if not link.holds(frame.numbers(name), partial(numbers, frame, level_dummies)):
                warn(
                    f"{name} was {link} in the fit's rows, but is not in these. It is used as given; recompute it if "
                    "it is stale."
                )
        rows = Rows(predictor, frame)
        return _identified(rows, of_rows(rows))

    def of_rows(rows: Rows) -> list[Value]:
        value = rows.target(target, order=0 if interval is None else 1)
        estimate = value.value
        if np.any(rows.infinite):
            estimate = np.where(rows.infinite == 0, estimate, rows.infinite * np.inf)
        if interval is None:
            return [estimate]
        (se, noise), (low, high) = errors(rows, value), bounds_of(predictor, rows.block.columns)
        free = predictor.model.unclipped(target, rows.indices(1), rows.block.columns)
        df = lessened(_degrees(fit, rows.block, (value if free is None else free).first), noise)
        if np.any(lone := np.isnan(df)):
            warn(*fit.error_notes(["some rows' prediction"], np.array([np.nan])))
        width = critical(1 - interval, df) * fit.covariance.widening
        stuck = estimable.stuck(fit, rows.status.certain, se == 0)
        se = np.where((rows.infinite == 0) & ~lone & ~stuck, se, np.nan)
        if free is None or target.levels is not None or np.any(rows.infinite):
            ends = within(estimate, width * se, low, high)
        else:
            half = width * errors(rows, free)[0]
            ends = np.clip(free.value - half, low, high), np.clip(free.value + half, low, high)
        return [estimate, se, *(np.where(np.isnan(se), np.nan, end) for end in ends)]

    names = [targets.short(target)] if interval is None else ["estimate", "se", "lower", "upper"]
    return *by_row(fit, data, predictor.variables, compute, len(names)), names


def prediction_range(
    fit: FittedState, predict: Callable[[Target], pd.Series], target: Target, level: float
) -> pd.DataFrame:
    """The prediction, and the two quantiles of the fitted law between which the outcome lies with this probability."""
    if not 0 < level < 1:
        raise CornerfitError(f"prediction_interval={level!r} must be a level between 0 and 1, such as 0.9.")
    if target.name not in ("mean", "quantile", "latent"):
        raise CornerfitError(
            "prediction_interval= is the range of the outcome itself, so it has no meaning for "
            f"target={target.name!r}. Use interval= for the uncertainty of that target."
        )
    shares = (1 - level) / 2, (1 + level) / 2
    ends = [replace(target, name="quantile", quantile=share, latent=target.about_latent) for share in shares]
    if any(map(fit.model.refusal, ends)):
        raise InapplicableError(
            f"{fit.title} does not give the outcome's quantiles, so it has no prediction interval. Use interval= for "
            "the uncertainty of the prediction, or a model of the whole law, such as cf.tobit or cf.hurdle."
        )
    return pd.concat([predict(one) for one in (target, *ends)], axis=1).set_axis(["estimate", "lower", "upper"], axis=1)


def observed(predictor: Predictor, rows: Rows) -> tuple[Columns, Any]:
    """The rows' columns with the responses among them, as the model sees those, and each row's kind."""
    columns = rows.block.columns | predictor.recipe.observed(rows.frame)
    return columns, predictor.model.classify_rows(columns)


def residuals(fit: FittedState, kind: str, data: Any, seed: int | None) -> pd.Series:
    choose("kind", kind, ("response", "generalized", "quantile"))
    model, fitted = fit.model, fit.model.observed_target()
    if kind == "response" and fitted is None:
        raise InapplicableError(
            f"{model.title} has no single observed outcome to subtract from. Use residuals('generalized')."
        )
    if kind == "response":
        targets.require_limits(fit.recipe, "A response residual", "Or use residuals('generalized').")
    predictor = estimable.predictor(fit, fitted if fitted and kind == "response" else model.law_target())
    responses = fit.recipe.outcome_variables

    def compute(frame: Frame) -> list[Value]:
        rows = Rows(predictor, frame)
        return _identified(rows, of_rows(rows, frame))

    def of_rows(rows: Rows, frame: Frame) -> list[Value]:
        columns, kinds = observed(predictor, rows)
        if kind == "response":
            return [columns["y"] - rows.target(predictor.target, 0).value]
        if kind == "quantile":
            return list(
                distributed(model, "Use its response residuals.").distribution(
                    columns.get("y"), rows.indices(0), columns
                )
            )
        values = np.empty(frame.size)
        for row_kind, where in rows_by_kind(kinds, frame.size):
            block = rows.block._replace(
                size=len(where), kind=row_kind, designs={}, columns=take_columns(columns, where)
            )
            plain = take_columns({name: index.value for name, index in rows.indices(0).items()}, where)
            values[where] = with_latent_error(model).generalized_residual(
                block, {name: Jet.variable(name, v, 1) for name, v in plain.items()}
            )
        return [values]

    needed = [*predictor.variables, *responses]
    optional = responses if model.open_responses or any(limit.flag for limit in fit.recipe.limits.values()) else ()
    table, pieces = by_row(
        fit, data, [n for n in needed if n not in optional], compute, 1 + (kind == "quantile"), optional
    )
    values = aligned(table, pieces, ["low", "high"] if kind == "quantile" else [kind])
    if kind != "quantile":
        return values[kind]
    # A row at a limit is placed at random within the mass there (Dunn and Smyth 1996).
    share = generator(seed).random(len(values))
    probability = (values["low"] + share * (values["high"] - values["low"])).clip(1e-16, 1 - 1e-16)
    return pd.Series(special.ndtri(probability), values.index, name=kind)


def simulate(fit: FittedState, data: Any, seed: int | None) -> pd.Series:
    targets.require_limits(fit.recipe, "A simulated outcome")
    predictor = estimable.predictor(fit, fit.model.law_target())
    needed = {group.index for group in predictor.layout if group.design is None or group.design in predictor.designs}
    names, roles = sorted(needed), list(predictor.recipe.values)

    def compute(frame: Frame) -> list[Value]:
        rows = Rows(predictor, frame)
        index = rows.indices(0)
        return _identified(
            rows, [*(index[name].value for name in names), *(rows.block.columns[role] for role in roles)]
        )

    # One generator runs through the rows in order, so the draws do not depend on blocks or threads.
    values = aligned(*by_row(fit, data, predictor.variables, compute, len(names) + len(roles)), [*names, *roles])
    usable = values[names[0]].notna().to_numpy()
    scalars = {group.index for group in predictor.layout} - {g.index for g in predictor.layout if g.design is not None}
    column = {name: values[name].to_numpy()[usable] for name in values.columns}
    index = {name: Jet.of(column[name][0] if name in scalars else column[name]) for name in names if usable.any()}
    drawn = np.full(len(values), np.nan)
    if usable.any():
        rng = generator(seed)
        drawn[usable] = distributed(fit.model).simulate(
            index, {role: column[role] for role in roles}, rng, int(usable.sum())
        )
    return pd.Series(drawn, values.index, name=targets.outcome_name(fit.recipe))


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
