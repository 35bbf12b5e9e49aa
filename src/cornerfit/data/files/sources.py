"""Whatever the user passed as `data`, as a table."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cornerfit.data.files.opening import FileOptions, LabelColumns, open_file
from cornerfit.data.tables import large
from cornerfit.data.tables import table as tables
from cornerfit.data.tables.table import Table
from cornerfit.errors import CornerfitError


def open_table(data: Any, expected: Sequence[str] = (), labels: LabelColumns = ()) -> Table:
    """`expected` are columns that the model needs; in a file, they mark the header.

    `labels` are those of them that only name groups or levels, and so must stay as they were written.
    """
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return tables.from_pandas(data)
    if isinstance(data, Mapping):
        return tables.from_mapping(data)
    if isinstance(data, str | os.PathLike | FileOptions):
        return open_file(data if isinstance(data, FileOptions) else FileOptions(data), expected, labels)
    if library == "polars" and hasattr(data, "height"):
        return tables.from_polars(data)
    if library == "polars" and hasattr(data, "collect_batches"):
        return large.from_lazy(data, expected)
    if library.startswith("dask") and hasattr(data, "columns"):
        return large.DaskTable(data)
    if library == "pyarrow" and hasattr(data, "schema") and hasattr(data, "num_rows"):
        return tables.from_arrow_table(data)
    raise CornerfitError(
        "data= must be a pandas, Polars, PyArrow or Dask table, a dict of columns or a file's path, not "
        f"{type(data).__name__}."
    )
