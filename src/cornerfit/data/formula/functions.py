"""The functions that a formula may call. Each works row by row and knows its derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cornerfit.numerics import Value, jet
from cornerfit.numerics.jet import Jet


def _smooth(function: Callable[[Value], Value], slope: Callable[[Value], Value]) -> Callable[[Jet], Jet]:
    def apply(x: Jet) -> Jet:
        value = function(x.value)
        return x.first_order().chain(value, slope(x.value), None) if x.first else Jet.of(value)

    return apply


def _step(function: Callable[[Value], Value]) -> Callable[[Jet], Jet]:
    return lambda x: Jet.of(function(x.value))


def undefined_where(undefined: Any, values: Any) -> Any:
    """A test of NaN is false in NumPy, which would turn the log of a negative number into a valid 0."""
    return np.where(undefined, np.nan, values) if np.any(undefined) else np.asarray(values, float)


def _logical(decisive: bool) -> Callable[[Jet, Jet], Jet]:
    """As in R, "true or undefined" is true, and "false and undefined" is false."""

    def apply(a: Jet, b: Jet) -> Jet:
        first, second = (np.abs(x.value) > 0 if decisive else np.equal(x.value, 0) for x in (a, b))
        decided = first | second
        return Jet.of(undefined_where(~decided & (np.isnan(a.value) | np.isnan(b.value)), decided == decisive))

    return apply


def _where(condition: Jet, a: Jet, b: Jet) -> Jet:
    chosen = jet.where(condition.value != 0, a, b)
    return Jet(undefined_where(np.isnan(condition.value), chosen.value), chosen.first, chosen.second)


def _mod(x: Jet, modulus: Jet) -> Jet:
    slopes = (x - modulus * np.floor_divide(x.value, modulus.value)).first if modulus.first else x.first
    return Jet(np.mod(x.value, modulus.value), slopes, None)


def _extreme(pick: Callable[[Value, Value], Value]) -> Callable[[Jet, Jet], Jet]:
    def apply(a: Jet, b: Jet) -> Jet:
        value = pick(a.value, b.value)
        # On the kink itself the slope is the mean of its two sides, which favours neither argument.
        share = np.where(a.value == b.value, 0.5, a.value == value)
        return Jet(value, (a * share + b * (1 - share)).first, None) if a.first or b.first else Jet.of(value)

    return apply


maximum, minimum = _extreme(np.maximum), _extreme(np.minimum)


def clip(x: Jet, lower: Jet | None = None, upper: Jet | None = None, **aliases: Jet | None) -> Jet:
    lower = aliases.pop("a_min", aliases.pop("min", lower))
    upper = aliases.pop("a_max", aliases.pop("max", upper))
    if aliases:
        raise TypeError(f"unexpected argument {next(iter(aliases))!r}")
    x = x if lower is None else maximum(x, lower)
    return x if upper is None else minimum(x, upper)


def _round(x: Jet, decimals: Jet | None = None) -> Jet:
    return Jet.of(np.round(x.value, 0 if decimals is None else int(decimals.value)))


STEPS: dict[str, Callable[..., Jet]] = {
    "floor": _step(np.floor),
    "ceil": _step(np.ceil),
    "trunc": _step(np.trunc),
    "sign": _step(np.sign),
    "round": _round,
    "digitize": lambda x, bins: Jet.of(
        undefined_where(np.isnan(x.value), np.digitize(x.value, np.asarray(bins.value)))
    ),
    "logical_and": _logical(False),
    "logical_or": _logical(True),
    "logical_not": _step(lambda x: undefined_where(np.isnan(x), np.equal(x, 0))),
    "floor_divide": lambda x, divisor: Jet.of(np.floor_divide(x.value, divisor.value)),
}

FUNCTIONS: dict[str, Callable[..., Any]] = STEPS | {
    "log": jet.log,
    "ln": jet.log,
    "log2": _smooth(np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": _smooth(np.log10, lambda x: 1 / (x * np.log(10))),
    "log1p": _smooth(np.log1p, lambda x: 1 / (1 + x)),
    "exp": jet.exp,
    "expm1": _smooth(np.expm1, np.exp),
    "exp2": lambda x: Jet.of(2.0) ** x,
    "exp10": lambda x: Jet.of(10.0) ** x,
    "sqrt": jet.sqrt,
    "cbrt": _smooth(np.cbrt, lambda x: np.cbrt(x) ** -2 / 3),
    "square": lambda x: x * x,
    "power": lambda x, p: x**p,
    "reciprocal": lambda x: 1.0 / x,
    "abs": _smooth(np.abs, np.sign),
    "absolute": _smooth(np.abs, np.sign),
    "sin": _smooth(np.sin, np.cos),
    "cos": _smooth(np.cos, lambda x: -np.sin(x)),
    "tan": _smooth(np.tan, lambda x: np.cos(x) ** -2),
    "arctan": _smooth(np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": jet.sinh,
    "cosh": jet.cosh,
    "tanh": jet.tanh,
    "arcsinh": jet.arcsinh,
    "asinh": jet.arcsinh,
    "maximum": maximum,
    "minimum": minimum,
    "clip": clip,
    "where": _where,
    "mod": _mod,
}
