"""The files that make up a Delta table now, from its log. The folder also holds those of earlier versions."""

from __future__ import annotations

import json
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow import parquet

from cornerfit.errors import CornerfitError

LOG = "_delta_log"
_ACTIONS = ("protocol", "metaData", "remove", "add")
# Features that change nothing for a reader, or whose use is looked for below.
_KNOWN_FEATURES = {
    "timestampNtz",
    "typeWidening",
    "vacuumProtocolCheck",
    "variantType",
    "deletionVectors",
    "columnMapping",
}


class Snapshot(NamedTuple):
    files: dict[Path, dict[str, str | None]]  # with the values of the partition columns
    types: dict[str, str]  # by column


def _unreadable(root: Path, cause: str) -> CornerfitError:
    return CornerfitError(
        f"The Delta table {root} {cause}, which cornerfit cannot read. Pass polars.scan_delta(path) as the data, or "
        "export the table as plain Parquet."
    )


def _checkpoint(log: Path) -> tuple[int, list[Path]]:
    """The last checkpoint that has all its parts, and its version."""
    found: dict[tuple[int, int], list[Path]] = {}
    for file in log.iterdir():
        if name := re.fullmatch(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet", file.name):
            found.setdefault((int(name[1]), int(name[2] or 1)), []).append(file)
    return max(((version, files) for (version, parts), files in found.items() if len(files) == parts), default=(-1, []))


def _commits(root: Path) -> Iterator[list[dict[str, Any]]]:
    start, parts = _checkpoint(root / LOG)
    for part in parts:
        with parquet.ParquetFile(part) as opened:
            # A checkpoint's removals only record which files may be deleted.
            yield opened.read([kind for kind in _ACTIONS if kind != "remove"]).to_pylist()
    versions = [int(file.stem) for file in (root / LOG).iterdir() if re.fullmatch(r"\d{20}\.json", file.name)]
    for version in range(start + 1, max(versions, default=start) + 1):
        if not (file := root / LOG / f"{version:020}.json").exists():
            raise _unreadable(root, f"has a log without version {version} or a classic checkpoint after it")
        yield [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]


def snapshot(root: Path) -> Snapshot:
    live: dict[str, Any] = {}
    latest: dict[str, Any] = {}
    for commit in _commits(root):
        for kind in _ACTIONS:  # a commit may remove a file and add it again
            for action in filter(None, (line.get(kind) for line in commit)):
                if kind == "remove":
                    live.pop(urllib.parse.unquote(action["path"]), None)
                elif kind == "add":
                    live[urllib.parse.unquote(action["path"])] = action
                else:
                    latest[kind] = action
    if len(latest) < 2:
        raise _unreadable(root, "has a log that does not describe it")
    protocol, about = latest["protocol"], latest["metaData"]
    if protocol["minReaderVersion"] > 3:
        raise _unreadable(root, f"has version {protocol['minReaderVersion']} of the protocol")
    if unknown := sorted({*(protocol.get("readerFeatures") or ())} - _KNOWN_FEATURES):
        raise _unreadable(root, f"uses the feature {unknown[0]}")
    if dict(about.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        raise _unreadable(root, "uses column mapping")
    if any((action.get("deletionVector") or {}).get("storageType") for action in live.values()):
        raise _unreadable(root, "marks deleted rows with deletion vectors")
    if elsewhere := [name for name in live if re.match(r"\w+:/", name)]:
        raise _unreadable(root, f"keeps rows elsewhere, in {elsewhere[0]}")
    files = {
        root / name: {column: value or None for column, value in dict(action["partitionValues"] or {}).items()}
        for name, action in live.items()
    }
    return Snapshot(files, {field["name"]: str(field["type"]) for field in json.loads(about["schemaString"])["fields"]})
