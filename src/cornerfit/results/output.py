"""Writing files so that a failure leaves nothing half written."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cornerfit.errors import CornerfitError

Location = str | os.PathLike[str]


def writable(location: Location) -> Path:
    path = Path(location).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else f"the folder {path.parent} does not exist"
        raise CornerfitError(f"Cannot write {path}: {cause}.")
    return path


@contextmanager
def atomically(location: Location) -> Iterator[Path]:
    """A temporary path beside the real one, which it replaces once the block has succeeded."""
    path = writable(location).resolve()
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    except OSError as error:
        raise CornerfitError(f"Cannot write {location}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(location: Location, text: str) -> None:
    with atomically(location) as draft:
        draft.write_text(text, "utf-8", newline="")


def as_text_cell(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
