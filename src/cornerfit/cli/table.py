"""Make one table from several saved fits.

cornerfit table ols.json tobit.json --stars --row "Controls=No,Yes" --output table.tex
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from cornerfit.cli import formats, layout, options
from cornerfit.cli.destinations import require_apart
from cornerfit.cli.parser import Parser
from cornerfit.data.files.opening import FileOptions
from cornerfit.errors import CornerfitError
from cornerfit.results.collection import FitCollection
from cornerfit.results.fit import Fit
from cornerfit.results.load import load
from cornerfit.results.tables import table
from cornerfit.writing.formats import table_suffix


def _with_rows(fit: Fit | FitCollection[Any], name: str, source: FileOptions) -> Fit | FitCollection[Any]:
    """Effects are averaged over the fit's own rows, which need not be all of the file's."""
    try:
        return fit.with_data(source)
    except CornerfitError as error:
        raise CornerfitError(f"{name} cannot be given its rows from --data. {error}") from None


def parser_of_saved_fits(command: str, about: str | None) -> Parser:
    parser = Parser.about(command, "FIT.json [FIT.json ...]", about)
    parser.add_argument("fits", nargs="+", metavar="FIT.json", help="written by --save or by fit.save()")
    options.add_file(parser, "--data")
    options.add_cell_options(parser)
    layout.add_effects(parser)
    layout.add_layout(parser)
    return parser


def inputs(parsed: Mapping[str, Any]) -> list[Any]:
    return [*parsed["fits"], *filter(None, [parsed["data"]])]


def sources(parsed: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The fit of each column, and what is asked of it."""
    names, data = parsed["fits"], parsed["data"]
    fits, effects = list(map(load, names)), layout.column_effects(parsed)
    if any(asked is not False for asked in effects):
        if data is None:
            raise CornerfitError("Effects are averaged over rows, and a saved fit holds none. Add --data FILE.")
        source = options.source(data, parsed)
        fits = [_with_rows(fit, name, source) for fit, name in zip(fits, names, strict=True)]
    return [fit for fit in fits for _ in effects], effects * len(fits)


def run(arguments: Sequence[str]) -> None:
    parser = parser_of_saved_fits("table", __doc__)
    parser.add_argument("--format", choices=list(formats.TABLES), default="text", help="of standard output (text)")
    parser.add_argument(
        "--output", "--table", metavar="OUT", help="write it as .txt, .md, .tex, .html, .csv, .xlsx or .docx instead"
    )
    parsed = vars(parser.parse_intermixed_args(arguments))
    require_apart({"--output": (output := parsed["output"])}, inputs(parsed))
    if output:
        table_suffix(output)
    made = table(*sources(parsed), **layout.layout(parsed))
    if output:
        made.save(output)
    else:
        print(formats.TABLES[parsed["format"]](made).rstrip("\n"))
