"""Command-line flags made from a function's keywords and its docstring, so that the two cannot drift apart."""

from __future__ import annotations

import argparse
import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cornerfit import datasets
from cornerfit.data.files.opening import FileOptions

_ENTRY = re.compile(r"^(\w+(?:, \w+)*)\n((?:    .*\n?)+)", re.MULTILINE)


def described(owner: object) -> dict[str, str]:
    """Each parameter's description in a numpydoc docstring."""
    entries = _ENTRY.findall(inspect.getdoc(owner) or "")
    return {name: " ".join(text.split()) for names, text in entries for name in names.split(", ")}


def _converter(annotation: str) -> Callable[[str], Any]:
    def one(text: str) -> Any:
        if "None" in annotation and text.lower() == "none":
            return None
        for kind in (int, float):
            if re.search(rf"\b{kind.__name__}\b", annotation):
                try:
                    return kind(text)
                except ValueError:
                    continue
        if "str" not in annotation:
            raise argparse.ArgumentTypeError(f"{text!r} is not a {'' if 'float' in annotation else 'whole '}number")
        return text

    def convert(text: str) -> Any:
        if "Mapping" in annotation:
            return assignments(text)
        return (
            [one(item.strip()) for item in text.split(",")] if "Sequence" in annotation and "," in text else one(text)
        )

    return convert


def assignments(text: str) -> dict[str, Any]:
    """`educ=12,kidslt6=0:1:2` as a dict; colons make a list."""
    value = _converter("int | float | str")
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value,name=value")
    return {
        name.strip(): [value(v) for v in given.split(":")] if ":" in given else value(given.strip())
        for name, _, given in pairs
    }


def add_options(
    group: Any, annotations: Mapping[str, Any], descriptions: Mapping[str, str], required: set[str]
) -> None:
    for name, annotation in annotations.items():
        kind = str(getattr(annotation, "__forward_arg__", annotation))
        flags = list(dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]))
        text = descriptions.get(name, "").replace("%", "%%")
        settings: dict[str, Any] = {
            "dest": name,
            "default": argparse.SUPPRESS,
            "help": text,
            "required": name in required,
        }
        if kind.startswith("bool"):
            group.add_argument(*flags, action=argparse.BooleanOptionalAction, **settings)
        else:
            several = " Separate several with commas." if "Sequence" in kind else ""
            group.add_argument(
                *flags, type=_converter(kind), metavar=name.upper(), **settings | {"help": text + several}
            )


def add_function_options(parser: argparse.ArgumentParser, function: Callable[..., Any], title: str) -> list[str]:
    own = {n: p for n, p in inspect.signature(function).parameters.items() if p.kind is p.KEYWORD_ONLY}
    required = {name for name, parameter in own.items() if parameter.default is parameter.empty}
    add_options(
        parser.add_argument_group(title), {n: p.annotation for n, p in own.items()}, described(function), required
    )
    return list(own)


def add_file(parser: argparse.ArgumentParser, flag: str = "file") -> None:
    kinds = "CSV, Excel, Parquet (or a folder of it), Feather, Stata, SPSS or SAS; or a bundled data set, such as mroz"
    parser.add_argument(flag, type=_data_file, metavar="FILE", help=kinds)
    parser.add_argument("--sheet", help="a workbook's sheet (the first that has the columns)")
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the file leaves it in doubt"
    )


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--na", action="append", metavar="CELL", help="a missing code; repeat it, or give '' for none")
    parser.add_argument("--totals", choices=["auto", "keep"], help="keep: use rows that look like totals too")


def source(path: Path, parsed: Mapping[str, Any]) -> FileOptions:
    return FileOptions(path, parsed["sheet"], parsed["decimal"], parsed["na"], parsed["totals"])


def _data_file(text: str) -> Path:
    """A path, or the name of a bundled data set if no such file exists."""
    return datasets.path(text) if text in datasets.NAMES and not Path(text).exists() else Path(text)
