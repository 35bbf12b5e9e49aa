"""Whether files have changed, from what the file system records of them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = frozenset[tuple[str, int, int, int]]


def stamp_of(files: Iterable[Path]) -> Stamp:
    """A copy can keep a file's size and time of modification, but not the time of its last change of status."""
    found = set()
    for file in files:
        with suppress(OSError):
            about = file.stat()
            found.add((str(file), about.st_size, about.st_mtime_ns, about.st_ctime_ns))
    return frozenset(found)
