"""A file that stacks several imputations, fitted one by one and pooled."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd

from cornerfit.data.files.headers import find
from cornerfit.data.files.opening import FileOptions, read
from cornerfit.errors import CornerfitError, count, suggestion, warn, within
from cornerfit.results.pooling.pool import PooledFit, pool


def add_option(parser: argparse.ArgumentParser) -> None:
    text = "the column that numbers the imputations in a file that stacks them; the fits are pooled by Rubin's rules"
    parser.add_argument("--imputation", metavar="COLUMN", help=text)


def _copies(source: FileOptions, column: str) -> dict[Any, pd.DataFrame]:
    data = read(source.path, sheet=source.sheet, decimal=source.decimal, na=source.na, totals=source.totals or "auto")
    if (position := find(column, list(data.columns))) is None:
        hint = suggestion(column, data.columns)
        raise CornerfitError(f"The data have no column {column!r}, which --imputation names. {hint}")
    labels = data.pop(data.columns[position])
    if lacking := int(labels.isna().sum()):
        raise CornerfitError(f"{column} is missing in {count(lacking, 'row')}. Give each row its imputation's number.")
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():  # as SPSS stores whole numbers
        labels = labels.astype(int)
    copies = dict(iter(data.groupby(labels, observed=True)))
    sizes = sorted({len(copy) for copy in copies.values()})
    if len(sizes) > 1:
        raise CornerfitError(
            f"The values of {column} have from {sizes[0]:,} to {sizes[-1]:,} rows, but each imputation must be a whole "
            "copy of the data. In Stata, write such a file after `mi convert flong`."
        )
    gaps = {key: int(copy.isna().sum().sum()) for key, copy in copies.items()}
    if 0 in gaps and len(gaps) > 1 and all(gaps[0] > cells for key, cells in gaps.items() if key != 0):
        warn(
            f"The rows with {column} = 0 have missing values that the others fill in, so they are left out as the "
            "original."
        )
        del copies[0]
    if len(copies) < 2:
        raise CornerfitError(f"{column} marks {count(len(copies), 'imputation')}, and pooling needs at least two.")
    return copies


def pooled(fit: Callable[[pd.DataFrame], Any], source: FileOptions, column: str) -> PooledFit:
    fits: dict[Any, Any] = {}
    for key, copy in _copies(source, column).items():
        with within(f"In imputation {key}"):
            fits[key] = fit(copy)
    return pool(fits)
