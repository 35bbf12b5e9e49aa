"""The subcommand of an estimator, and of `compare`."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from cornerfit.answers.answer import Answer
from cornerfit.cli import figures, formats, imputations, layout, options, spelling
from cornerfit.cli.destinations import require_apart
from cornerfit.cli.parser import Parser
from cornerfit.display.report import Report, Spelling
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.options.shared import Options
from cornerfit.results.fit import Fit
from cornerfit.results.load import load
from cornerfit.results.tables import Table, table
from cornerfit.writing.formats import SUFFIXES, table_suffix

_FILES = ("report", "table", "plot", "save")


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    layout.add_effects(parser)
    layout.add_layout(parser)
    figures.add_plot(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--diagnose", action="store_true", help="test the model's assumptions and say what to try next")
    group.add_argument(
        "--report", metavar="OUT.html", help="write a page with the findings, plots, estimates and tests"
    )
    group.add_argument("--save", metavar="FIT.json", help="save the fit, for `cornerfit predict` and `cornerfit table`")


def _prints_table(parsed: Mapping[str, Any]) -> bool:
    """Whether the flags lay out a table that has no file to go to."""
    laid_out = layout.layout(parsed).keys() - {"stars", *figures.taken(parsed)}
    return bool(laid_out or parsed.get("targets")) and not parsed["table"]


def _shown(result: Any, parsed: Mapping[str, Any], spelt: Spelling) -> tuple[formats.Shown, Table | Answer | None]:
    """What is printed, and the table for --table. Without that flag, a table that is laid out is what is printed."""
    asked, laid_out = layout.effect_options(parsed), layout.layout(parsed)
    effects = None if asked is None or parsed["targets"] else result.effects(**asked)
    printed = _prints_table(parsed)
    made: Any = None
    if parsed.get("targets"):
        made = table(result, layout.column_effects(parsed), **laid_out)
    elif printed or parsed["table"]:
        made = result if isinstance(result, Answer) else table(result if effects is None else effects, **laid_out)
    try:
        diagnosis = result.diagnose() if parsed.get("diagnose") else None
    except InapplicableError as error:
        raise InapplicableError(spelt.prose(str(error))) from None
    return formats.Shown(
        result, effects, diagnosis, laid_out.get("stars", False), spelt, made if printed else None
    ), made


def _require_outputs(parsed: Mapping[str, Any]) -> None:
    """Before the fit, which may take long."""
    saved = map(Path, [parsed["formula"], *parsed["fits"]] if parsed.get("fits") else [])
    require_apart({f"--{key}": parsed.get(key) for key in _FILES}, [parsed["file"], *saved])
    figures.require_figure(parsed)
    if parsed["table"]:
        table_suffix(parsed["table"])
    elif parsed["format"] == "json" and _prints_table(parsed):
        raise CornerfitError("JSON has no table to lay out. Add --table FILE, or choose another --format.")
    if Path(parsed.get("save") or "").suffix.lower() in set(SUFFIXES) - {".txt"}:
        raise CornerfitError("--save writes the fit as JSON. For a table in that format, use --table.")


def _formula_or_fits(parsed: Mapping[str, Any]) -> str | dict[str, Any]:
    """Saved fits are named after their files."""
    if not parsed.get("fits"):
        return str(parsed["formula"])
    paths = [parsed["formula"], *parsed["fits"]]
    if "~" in paths[0] and not Path(paths[0]).expanduser().exists():
        raise CornerfitError("Give one formula, in quotes, or else two or more saved fits.")
    stems = [Path(path).stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(stems) else paths, map(load, paths), strict=True))


@public
def _report(fit: Fit, parsed: Any, shown: Any) -> None:
    """With the diagnosis that was printed, if there was one."""
    Report(cast("Fit", fit.about()), shown.spelling, shown.diagnosis, **figures.wording(parsed)).write(parsed["report"])


def run(name: str, function: Callable[..., Any], arguments: Sequence[str]) -> None:
    parser = Parser.about(name, "FILE FORMULA", inspect.getdoc(inspect.getmodule(function)))
    options.add_file(parser)
    options.add_cell_options(parser)
    parser.add_argument("formula", metavar="FORMULA", help='in quotes, such as "y ~ x + I(x**2) + C(group)"')
    if name == "compare":
        parser.add_argument("fits", nargs="*", metavar="FIT.json", help="saved fits to FILE, in place of the formula")
    parser.add_argument("--format", choices=list(formats.FORMATS), default="text", help="of the output (text)")
    names = options.add_function_options(parser, function, "the model")
    shared = {key: kind for key, kind in Options.__annotations__.items() if key not in names}
    options.add_options(parser.add_argument_group("all models"), shared, options.described(Options), set())
    if name != "compare":
        imputations.add_option(parser)
        _add_outputs(parser)
    parser.add_argument(
        "--table", metavar="OUT", help="write the table as .txt, .md, .tex, .html, .csv, .xlsx or .docx"
    )
    parsed = vars(parser.parse_args(arguments))
    _require_outputs(parsed)
    source = options.source(parsed["file"], parsed)
    column = parsed.get("imputation")
    if column is not None and (parsed["diagnose"] or parsed["report"]):
        raise CornerfitError("--diagnose and --report need a single fit. Run them on a file that holds one imputation.")
    call = partial(
        function, _formula_or_fits(parsed), **{key: parsed[key] for key in (*names, *shared) if key in parsed}
    )
    result: Any = call(source) if column is None else imputations.pooled(call, source, column)
    if not isinstance(result, Fit) and any(parsed.get(key) for key in ("diagnose", "report")):
        raise CornerfitError("--diagnose and --report need a single fit. Pass one quantile.")
    spelt = Spelling(
        partial(spelling.command, parsed), partial(spelling.prose, {*names, *shared, *spelling.OF_REMEDIES})
    )
    shown, made = _shown(result, parsed, spelt)
    text = formats.FORMATS[parsed["format"]](shown)
    if parsed.get("plot"):
        figures.plot(result, shown.effects, parsed)
    if made is not None and parsed["table"]:
        made.save(parsed["table"])
    if parsed.get("report"):
        _report(result, parsed, shown)
    if parsed.get("save"):
        result.save(parsed["save"])
    print(text.rstrip("\n"))
