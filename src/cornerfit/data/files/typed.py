"""Formats whose columns have types: Parquet, Feather, Stata, SPSS and SAS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from cornerfit.data.files.reader import Reader
from cornerfit.data.table import declared_categories
from cornerfit.errors import extra


class Feather(Reader):
    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.ipc.open_file(path) as opened:
            self.names, self.declared = opened.schema.names, declared_categories(opened.schema)

    def read(self, positions: Sequence[int]) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=list(positions))
        with pa.ipc.open_file(self.path, options=options) as opened:
            return opened.read_all().select([self.names[position] for position in positions])


def _from_package(frame: pd.DataFrame) -> Any:
    """In these packages an empty string is the missing text."""
    blanked = {
        name: frame[name].str.strip().replace("", None) for name in frame if pd.api.types.is_string_dtype(frame[name])
    }
    return pa.Table.from_pandas(
        frame.assign(**{str(name): column for name, column in blanked.items()}), preserve_index=False
    )


class Stata(Reader):
    def __init__(self, path: Path) -> None:
        self.path = path
        with pd.read_stata(path, iterator=True) as opened:
            described, sets = opened.variable_labels(), opened.value_labels()
            attached = getattr(opened, "_lbllist", described)  # a set of value labels has a name of its own
        self.names, self.labels = list(described), described
        self.value_labels = {
            name: {int(code): text for code, text in sets[key].items()}
            for name, key in zip(self.names, attached, strict=True)
            if key in sets
        }

    def read(self, positions: Sequence[int]) -> Any:
        columns = [self.names[position] for position in positions]
        return _from_package(pd.read_stata(self.path, columns=columns, convert_categoricals=False))


class ReadStat(Reader):
    """SPSS and SAS. Missing values that the file declares become NaN."""

    def __init__(self, path: Path) -> None:
        kind = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix.lower(), path.suffix.lower()[1:])
        self.path = path
        self._read = getattr(extra("pyreadstat", "stats", "Reading SPSS and SAS files"), f"read_{kind}")
        about = self._read(str(path), metadataonly=True)[1]
        self.names, self.labels = list(about.column_names), about.column_names_to_labels
        self.value_labels = about.variable_value_labels

    def read(self, positions: Sequence[int]) -> Any:
        columns = [self.names[position] for position in positions]
        return _from_package(self._read(str(self.path), usecols=columns)[0][columns])


READERS: dict[str, Callable[[Path], Reader]] = {
    **dict.fromkeys((".feather", ".arrow", ".ipc"), Feather),
    ".dta": Stata,
    **dict.fromkeys((".sav", ".zsav", ".por", ".sas7bdat", ".xpt"), ReadStat),
}
