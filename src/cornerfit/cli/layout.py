"""The flags that lay out a table, which the estimators' subcommands and `cornerfit table` share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Mapping
from typing import Any

from cornerfit.cli import options
from cornerfit.errors import CornerfitError
from cornerfit.results.tables import table

_LISTS = ("below", "keep", "drop", "order", "statistics", "titles", "groups", "across")
_PLAIN: dict[str, type] = {"alpha": float, "digits": int, "decimals": int, "caption": str, "label": str}
_EFFECT_OPTIONS = ("at", "by", "kind", "levels")


def items(text: str) -> list[str]:
    """A comma between brackets, as in poly(x, 2), separates nothing."""
    return [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),(?![^(\[]*[)\]])", text)]


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (name.strip() and sign):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value")
    return name.strip(), value.strip()


def _value_label(text: str) -> tuple[str, str, str]:
    name, label = _pair(text)
    variable, colon, value = name.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form variable:value=label")
    return variable, value, label


def _levels(text: str) -> list[float]:
    try:
        return list(map(float, items(text)))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0.05,0.01") from None


def _at(text: str) -> Any:
    return text if text in ("average", "mean") else options.assignments(text)


def add_effects(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("effects")
    group.add_argument("--effects", action="store_true", help="give the average partial effects")
    group.add_argument("--at", type=_at, help="effects at the `mean`, or at values such as educ=12,kidslt6=0:1")
    group.add_argument("--by", metavar="COLUMN", help="effects for each group")
    group.add_argument(
        "--kind", choices=["slope", "elasticity", "semielasticity", "relative"], help="the kind of effects"
    )
    group.add_argument("--levels", action="store_true", default=None, help="effects on y when the outcome is log(y)")
    group.add_argument(
        "--given-groups",
        action="store_true",
        help="after random effects, effects for the fit's own groups, given their rows",
    )


def effect_options(parsed: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if no effects are asked for."""
    asked = {key: parsed[key] for key in _EFFECT_OPTIONS if parsed.get(key) is not None}
    asked |= {"groups": True} if parsed.get("given_groups") else {}
    if not (asked or parsed.get("effects")):
        return None
    return asked if parsed["table_alpha"] is None else asked | {"alpha": parsed["table_alpha"]}


def add_layout(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the table", "Lists are separated by commas; write \\, for one inside an item.")
    described = {name: text.replace("%", "%%") for name, text in options.described(table).items()}
    group.add_argument(
        "--targets", type=items, help="effects on each, such as probability,conditional,mean; or coefficients"
    )
    group.add_argument("--stars", action="store_true", help="mark p < 0.1, 0.05 and 0.01")
    group.add_argument("--star-levels", type=_levels, metavar="LEVELS", help="other levels, such as 0.05,0.01,0.001")
    for name, kind in (dict.fromkeys(_LISTS, items) | _PLAIN).items():
        group.add_argument(f"--{name}", dest=f"table_{name}", type=kind, metavar=name.upper(), help=described[name])
    group.add_argument("--labels", action="store_true", help="use the labels of a Stata, SPSS or SAS file")
    for flag, convert, form, words in (
        ("--rename", _pair, "NAME=LABEL", "a label for a variable, with its levels, terms and effects"),
        ("--value-label", _value_label, "NAME:VALUE=LABEL", "a label for a level, such as region:1=North"),
        ("--row", _pair, "LABEL=VALUES", "a row to add, such as Controls=No,Yes"),
        ("--indicate", _pair, "LABEL=ROWS", "rows to replace by one of Yes and No, such as Controls=age,kids*"),
        ("--note", str, "TEXT", "a sentence to add below the table"),
    ):
        group.add_argument(flag, action="append", type=convert, metavar=form, help=f"{words}; may be repeated")
    group.add_argument("--no-default-notes", action="store_true", help="leave out the table's own notes")


def layout(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `cf.table` that the flags ask for."""
    found = {name: value for name in (*_LISTS, *_PLAIN) if (value := parsed.get(f"table_{name}")) is not None}
    for name in ("below", "statistics", "across"):
        if [item.lower() for item in found.get(name, ())] in ([""], ["none"]):
            found[name] = []
    value_labels: dict[str, dict[str, str]] = {}
    for variable, value, label in parsed.get("value_label") or ():
        value_labels.setdefault(variable, {})[value] = label
    rows = {label: items(values) for label, values in parsed.get("row") or ()}
    others = {
        "stars": parsed.get("star_levels") or parsed.get("stars"),
        "labels": dict(parsed.get("rename") or ()) or parsed.get("labels"),
        "value_labels": value_labels,
        "rows": {label: values if len(values) > 1 else values[0] for label, values in rows.items()},
        "indicate": {label: items(names) for label, names in parsed.get("indicate") or ()},
        "notes": parsed.get("note"),
    }
    found |= {name: value for name, value in others.items() if value}
    return found | ({"default_notes": False} if parsed.get("no_default_notes") else {})


def column_effects(parsed: Mapping[str, Any]) -> list[Any]:
    """What `cf.table` takes as `effects`, for each column that one fit gives."""
    asked = effect_options(parsed)
    if (targets := parsed.get("targets")) is None:
        return [False if asked is None else asked]
    if "" in targets:
        raise CornerfitError("--targets takes names such as probability,conditional,mean, or coefficients.")
    return [False if target == "coefficients" else {"target": target, **(asked or {})} for target in targets]
