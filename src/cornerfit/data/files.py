"""Data files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from cornerfit.data.table import Table, from_arrow_table
from cornerfit.errors import CornerfitError


def open_file(location: str | os.PathLike[str], expected: Sequence[str] = ()) -> Table:
    from pyarrow import csv, parquet

    path = Path(location).expanduser()
    try:
        return from_arrow_table(parquet.read_table(path) if path.suffix == ".parquet" else csv.read_csv(path))
    except (OSError, ValueError) as error:
        raise CornerfitError(f"Cannot read {path}: {error}") from error
