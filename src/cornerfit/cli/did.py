"""Effects of a staggered rollout on the treated, and its event study.

cornerfit did firms.csv "hours ~ 1" --entity firm --time year --cohort first --event-study --plot event.pdf
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from cornerfit import estimators
from cornerfit.cli import figures, formats, layout, options
from cornerfit.cli.destinations import require_apart
from cornerfit.cli.parser import Parser
from cornerfit.errors import Attempts, CornerfitError
from cornerfit.estimation.options.shared import Options
from cornerfit.results.rollout.did import did
from cornerfit.results.tables import table
from cornerfit.writing.formats import table_suffix

_MODEL = inspect.signature(did).parameters["model"].default


def _parser(arguments: Sequence[str]) -> tuple[Parser, list[str]]:
    """The flags of the estimator that --model names are flags here too."""
    first = Parser(prog="cornerfit did", add_help=False)
    first.add_argument(
        "--model", default=_MODEL, choices=estimators.NAMES, metavar="NAME", help=f"the estimator ({_MODEL})"
    )
    model = estimators.estimator(first.parse_known_args(arguments)[0].model)
    parser = Parser.about("did", "FILE FORMULA", __doc__, parents=[first])
    options.add_file(parser)
    options.add_cell_options(parser)
    parser.add_argument("formula", metavar="FORMULA", help='the outcome and any covariates, such as "y ~ 1"')
    names = options.add_function_options(parser, did, "the rollout")
    if set(names).isdisjoint(inspect.signature(model).parameters):  # did refuses any other by its name
        names += options.add_function_options(parser, model, "the model")
    shared = {key: kind for key, kind in Options.__annotations__.items() if key not in names}
    options.add_options(parser.add_argument_group("all models"), shared, options.described(Options), set())
    group = parser.add_argument_group("output")
    group.add_argument("--event-study", action="store_true", help="effects by event time, with a test of pre-trends")
    group.add_argument("--by", metavar="COLUMN", help="effects by event, cohort, time or a column")
    group.add_argument(
        "--kind", choices=["level", "relative"], default="level", help="relative gives shares of the base"
    )
    group.add_argument("--format", choices=list(formats.TABLES), default="text", help="of standard output (text)")
    group.add_argument("--table", metavar="OUT", help="write the table as .txt, .md, .tex, .html, .csv, .xlsx or .docx")
    layout.add_layout(parser)
    figures.add_plot(parser, of_fit=False)
    return parser, [*names, *shared]


def run(arguments: Sequence[str]) -> None:
    parser, names = _parser(arguments)
    parsed = vars(parser.parse_args(arguments))
    require_apart({"--table": parsed["table"], "--plot": parsed["plot"]}, [parsed["file"]])
    figures.require_figure(parsed)
    if parsed["table"]:
        table_suffix(parsed["table"])
    if "coefficients" in (parsed["targets"] or ()):
        raise CornerfitError("A rollout is told by its effects, so --targets takes names such as mean,probability.")
    source = options.source(parsed["file"], parsed)
    study = did(parsed["formula"], source, parsed["model"], **{key: parsed[key] for key in names if key in parsed})
    asked: dict[str, Any] = {"by": parsed["by"], "kind": parsed["kind"], "alpha": parsed["table_alpha"] or 0.05}
    ask, targets = study.event_study if parsed["event_study"] else study.effects, parsed["targets"] or [None]
    answers, laid_out = [ask(target, **asked) for target in targets], layout.layout(parsed)
    if parsed["event_study"]:
        attempts = Attempts()
        test = attempts.make("The test of pre-trends", lambda: study.pretrend_test(targets[0]))
        which = f" ({targets[0]})" if len(targets) > 1 else ""
        found = [f"{test.name}{which}: {test.brief}."] if test else attempts.notes
        laid_out["notes"] = [*laid_out.get("notes", ()), *found]
    made = table(answers, **laid_out)
    if parsed["plot"]:
        figures.plot(study.fit, answers, parsed)
    if parsed["table"]:
        made.save(parsed["table"])
    print(formats.TABLES[parsed["format"]](made).rstrip("\n"))
