"""Whether files have changed, from what the file system records of them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = frozenset[tuple[str, int, int, int]]


def files_under(path: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """The file itself, or a folder's files at any depth and through links, without a writer's own bookkeeping."""
    if not path.is_dir():
        yield path
    elif (real := os.path.realpath(path)) not in above:
        for entry in path.iterdir():
            if entry.name[0] not in "._" or "=" in entry.name:
                yield from files_under(entry, (*above, real))


def stamp_of(paths: Iterable[Path]) -> Stamp:
    """A copy can keep a file's size and time of modification, but not the time of its last change of status."""
    found = set()
    for path in paths:
        for file in files_under(path):
            with suppress(OSError):
                about = file.stat()
                found.add((str(file), about.st_size, about.st_mtime_ns, about.st_ctime_ns))
    return frozenset(found)
