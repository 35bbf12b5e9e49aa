"""Where the command writes, checked before any work so that no output lands on an input or on another output."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from cornerfit.errors import CornerfitError
from cornerfit.writing.output import Location, writable


def require_apart(outputs: Mapping[str, Location | None], inputs: Sequence[Location]) -> None:
    """`outputs` are by flag. An input may be a folder, all of whose files are data."""
    sources = [Path(os.path.realpath(os.path.expanduser(source))) for source in inputs if _exists(source)]
    read, taken = set(map(_identity, sources)), _standard_output()
    for flag, location in outputs.items():
        if location is None:
            continue
        path = Path(os.path.realpath(writable(location)))
        if path.exists() and not path.is_file():  # a device, such as /dev/null, takes any number of outputs
            continue
        identity = _identity(path)
        if identity in read or (path.exists() and any(path.is_relative_to(source) for source in sources)):
            raise CornerfitError(f"{location} is an input, and would be overwritten by {flag}. Name another file.")
        if identity in taken:
            raise CornerfitError(f"{taken[identity]} and {flag} both write to {location}. Give each its own file.")
        taken[identity] = flag


def _exists(location: Location) -> bool:
    return "\0" not in str(location) and os.path.exists(os.path.expanduser(location))


def _identity(path: Path) -> Hashable:
    """Equal for two names of one file. A new file goes by its name, in any case: many file systems ignore it."""
    if path.exists() and (found := path.stat()).st_ino:
        return found.st_dev, found.st_ino
    return str(path).casefold()


def _standard_output() -> dict[Hashable, str]:
    try:
        found = os.fstat(sys.stdout.fileno())
    except OSError:  # a stream in memory
        return {}
    return {(found.st_dev, found.st_ino): "Standard output"} if stat.S_ISREG(found.st_mode) else {}
