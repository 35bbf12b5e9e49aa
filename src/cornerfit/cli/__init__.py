"""The `cornerfit` command. Nothing heavy is imported until a subcommand has been chosen."""

from __future__ import annotations

import ast
import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TextIO

import cornerfit
from cornerfit import estimators
from cornerfit.cli.parser import FLAGS, Parser
from cornerfit.errors import CornerfitError, suggestion

_EXAMPLE = """example:
  cornerfit tobit mroz "hours ~ educ + exper + I(exper**2) + age + kidslt6" --effects

Run `cornerfit COMMAND --help` for a command's options."""
_OTHERS = {"did": "cli.did", "predict": "cli.predict", "table": "cli.table", "coefplot": "cli.figures"}
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def _commands() -> dict[str, str]:
    """Each command with the first line of its module, which is read without importing it."""
    modules = {name: estimators.MODULES[name] for name in estimators.NAMES}
    modules |= {"compare": "families.two_part.compare", **_OTHERS}
    files = {name: Path(__file__).parents[1] / f"{module.replace('.', '/')}.py" for name, module in modules.items()}
    return {
        name: (ast.get_docstring(ast.parse(file.read_text("utf-8"))) or "").partition("\n")[0]
        for name, file in files.items()
    }


def _dispatch(arguments: Sequence[str]) -> None:
    name = arguments[0].replace("-", "_") if arguments else ""
    if name in _OTHERS:
        importlib.import_module(f"cornerfit.{_OTHERS[name]}").run(arguments[1:])
        return None
    if name in (*estimators.NAMES, "compare"):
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


def _say(message: str) -> None:
    if sys.stderr is not None:
        try:
            print(f"cornerfit: {message}", file=sys.stderr, flush=True)
        except OSError:
            _abandon(sys.stderr)


def _with_flags(message: str) -> str:
    if not FLAGS.get():
        return message
    from cornerfit.cli.spelling import prose

    return prose(FLAGS.get(), message)


def _abandon(stream: TextIO) -> None:
    """Python would try the stream again on exit, and complain."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _run(arguments: Sequence[str]) -> int:
    FLAGS.set(frozenset())
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", cornerfit.CornerfitWarning)
            try:
                _dispatch(arguments)
            finally:  # also after --help, which exits
                sys.stdout.flush()
    except CornerfitError as error:
        _say(_with_flags(str(error)))
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as head, has had enough
        _abandon(sys.stdout)
    except OSError as error:  # files are read and written under their own errors, so this is the system's
        _say(f"Cannot {f'use {error.filename}' if error.filename else 'write the output'}: {error.strerror or error}.")
        try:
            sys.stdout.flush()
        except OSError:
            _abandon(sys.stdout)
        return _FAILED
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _say(f"warning: {_with_flags(message)}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours, and nearly all its objects are modules that last as long as it does
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    # The command owns its streams. What it sends to a file or a pipe is UTF-8, whatever the code page.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(sys.stdout or nowhere):
        return _run(sys.argv[1:] if arguments is None else arguments)
