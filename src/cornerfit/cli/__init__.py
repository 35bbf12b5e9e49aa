"""The `cornerfit` command. Nothing heavy is imported until a subcommand has been chosen."""

from __future__ import annotations

import argparse
import ast
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import cornerfit
from cornerfit import api
from cornerfit.errors import CornerfitError, suggestion

_EXAMPLE = """example:
  cornerfit tobit mroz "hours ~ educ + exper + I(exper**2) + age + kidslt6" --effects

Run `cornerfit COMMAND --help` for a command's options."""
_BAD_INPUT, _INTERRUPTED = 2, 130


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise CornerfitError(f"{message}. See `{self.prog} --help`.")


def _commands() -> dict[str, str]:
    """Each command with the first line of its module, which is read without importing it."""
    folder = Path(api.__file__).parent
    files = {name: folder / f"{name}.py" for name in api.estimator_names()}
    files |= {"compare": folder / "_compare.py", "predict": Path(__file__).with_name("predict.py")}
    return {
        name: (ast.get_docstring(ast.parse(file.read_text("utf-8"))) or "").partition("\n")[0]
        for name, file in files.items()
    }


def _dispatch(arguments: Sequence[str]) -> None:
    name = arguments[0].replace("-", "_") if arguments else ""
    if name == "predict":
        from cornerfit.cli import predict

        return predict.run(arguments[1:])
    if name in (*api.estimator_names(), "compare"):
        from cornerfit.cli import estimate

        return estimate.run(name, getattr(cornerfit, name), arguments[1:])
    commands = _commands()
    if arguments and not arguments[0].startswith("-"):
        raise CornerfitError(f"There is no command {arguments[0]!r}. {suggestion(name, commands)}")
    listed = "\n".join(f"  {command:<15}{text}" for command, text in commands.items())
    parser = Parser(
        prog="cornerfit",
        usage="cornerfit COMMAND FILE FORMULA [options]",
        description=f"Models for outcomes that pile up at a limit.\n\ncommands:\n{listed}",
        epilog=_EXAMPLE,
    )
    parser.add_argument("--version", action="version", version=f"cornerfit {cornerfit.__version__}")
    parser.parse_args(arguments)
    return parser.print_help()


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", cornerfit.CornerfitWarning)
            _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except CornerfitError as error:
        print(f"cornerfit: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as head, has had enough; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"cornerfit: warning: {message}", file=sys.stderr)
    return 0
