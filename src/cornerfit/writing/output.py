"""Writing files so that a failure leaves nothing half written."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cornerfit.errors import CornerfitError

Location = str | os.PathLike[str]


def writable(location: Location) -> Path:
    """The path, if a file can be written there."""
    if not isinstance(location, str | os.PathLike):
        raise CornerfitError(f"Give the path of a file to write, not a {type(location).__name__}.")
    path = Path(os.path.expanduser(location))
    try:
        found = _status(path)
    except (OSError, ValueError) as error:  # a loop of links, a name too long, a null character
        raise _failure(repr(str(path)[:200]), error) from None
    folder = Path(os.path.realpath(path)).parent
    if found is None and not folder.is_dir():
        raise CornerfitError(f"Cannot write {path}: the folder {folder} does not exist.")
    if path.is_dir():
        raise CornerfitError(f"Cannot write {path}: it is a folder.")
    if found is not None and not os.access(path, os.W_OK):
        raise CornerfitError(f"Cannot write {path}: it is read-only.")
    if not _is_special(found) and not os.access(folder, os.W_OK):
        raise CornerfitError(f"Cannot write {path}: the folder {folder} is read-only.")
    return path


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _is_special(found: os.stat_result | None) -> bool:
    return found is not None and not stat.S_ISREG(found.st_mode)


def _failure(location: Location, error: Exception) -> CornerfitError:
    return CornerfitError(f"Cannot write {location}: {getattr(error, 'strerror', None) or error}.")


@contextmanager
def atomically(location: Location) -> Iterator[Path]:
    """A temporary path to write to. Its content reaches the real one only once the block has succeeded."""
    path = writable(location)
    try:
        found = _status(path)
        with _poured_into(path) if _is_special(found) else _replacing(path, found) as draft:
            yield draft
    except OSError as error:
        raise _failure(location, error) from error


@contextmanager
def _replacing(path: Path, old: os.stat_result | None) -> Iterator[Path]:
    real = Path(os.path.realpath(path))  # a link stays a link
    draft = real.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        # Permissions come before content, so that a private file is never open to others.
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
        if old is not None:
            _inherit(draft, real, old)
        yield draft
        os.replace(draft, real)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: Path, real: Path, old: os.stat_result) -> None:
    """The old file's group, owner, mode and access list, as far as the user and the file system allow."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):
        shutil.copystat(real, draft)


@contextmanager
def _poured_into(path: Path) -> Iterator[Path]:
    """A pipe or a device is written to. Replacing it would destroy it."""
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder, f"draft{path.suffix}"))
        with draft.open("rb") as source, path.open("wb") as sink:
            shutil.copyfileobj(source, sink)


def write_text(location: Location, text: str) -> None:
    with atomically(location) as draft:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")


def as_xml_text(text: str) -> str:
    """Text without the control characters that a workbook or a Word document cannot hold."""
    return re.sub(r"[\x00-\x08\x0b-\x1f]", " ", text)


def as_text_cell(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
