"""Advice as the command's user would type it."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cornerfit import datasets, estimators
from cornerfit.estimation.options.specification import Specification

OF_REMEDIES = ("scale", "dist", "amount")  # options of other estimators that a diagnosis names
_FILE_OPTIONS = ("sheet", "decimal", "totals")
# A call and quoted text are matched so that they are passed over: the first is Python, and the second the user's own.
_OPTION = re.compile(
    r"""[\w.]+\((?:[^()]|\([^()]*\))*\)|(?<!\w)(?:'[^']*'|"[^"]*")|(?<![\w-])(?P<name>[a-z_]+)="""
    r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<word>True|False|None)\b"""
    r"""|(?P<number>-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?!\w)|(?=[\s,.;:)]|$))"""
)
_READING = re.compile(r"cf\.read\(path, ((?:na|decimal|totals|sheet)=[^()]*?)(?:\.\.\.)?\)")
_RENAMED = {"labels": "rename", "value_labels": "value_label", "rows": "row", "notes": "note"}
_CALLS = {"effects()": "--effects", "Call diagnose()": "Use --diagnose", "diagnose()": "--diagnose"}


def _quoted(word: str) -> str:
    """In double quotes where every shell reads those alike, and else as this system's shell needs."""
    if re.fullmatch(r"[\w./:=+-]+", word, re.ASCII):
        return word
    if not re.search(r"""["$`\\!%\n]""", word):
        return f'"{word}"'
    return subprocess.list2cmdline([word]) if sys.platform == "win32" else shlex.quote(word)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_value, value))
    return "none" if value is None else str(value)


def flag(name: str, value: Any) -> str:
    name = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    typed = _value(value)
    # After a space, a value that starts with a minus would be taken for a flag.
    return f"--{name}{'=' if typed.startswith('-') else ' '}{_quoted(typed)}"


def _file(parsed: Mapping[str, Any]) -> Iterator[str]:
    path = parsed["file"]
    bundled = path.stem in datasets.NAMES and path == datasets.path(path.stem)
    yield path.stem if bundled else _quoted(f"./{path}" if str(path).startswith("-") else str(path))
    yield from (flag(name, parsed[name]) for name in _FILE_OPTIONS if parsed[name] is not None)
    yield from (flag("na", code) for code in parsed["na"] or ())


def command(parsed: Mapping[str, Any], call: Specification) -> str:
    """The command that makes `call` on the same file, read in the same way. It writes no file."""
    file, *reading = _file(parsed)
    options = [flag(name, value) for name, value in call.options.items()]
    effects = ["--effects"] if parsed.get("effects") else []
    return " ".join(["cornerfit", call.estimator, file, _quoted(call.formula), *options, *reading, *effects])


def prose(options: Collection[str], sentence: str) -> str:
    """A sentence of ours, with flags in place of the `options` and calls that it names."""

    def as_flag(found: re.Match[str]) -> str:
        name, word = _RENAMED.get(found["name"], found["name"]), found["word"]
        name = "given_groups" if found[0] == "groups=True" else name  # --groups has a table's headings
        if name not in options:
            return found[0]
        if word is not None:
            return flag(name, {"True": True, "False": False, "None": None}[word])
        text = next((found[kind] for kind in ("double", "single", "number") if found[kind] is not None), True)
        return flag(name, text)

    for call, typed in _CALLS.items():
        sentence = re.sub(rf"(?<![\w.]){re.escape(call)}", typed, sentence)
    sentence = re.sub(rf"\bcf\.({'|'.join((*estimators.NAMES, 'compare'))})\b(?!\()", r"`cornerfit \1`", sentence)
    return _OPTION.sub(as_flag, _READING.sub(r"\1", sentence))
