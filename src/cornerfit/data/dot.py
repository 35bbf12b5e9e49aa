"""The columns that a dot in a formula stands for."""

from __future__ import annotations

from collections.abc import Sequence

from cornerfit.data.formula import Formula, parse_formula
from cornerfit.data.table import Table


def parse_with_dot(text: str, table: Table, taken: Sequence[str]) -> Formula:
    """`taken` are the columns that the call's options use, which are no regressors."""
    return parse_formula(text, [name for name in table.columns if name not in taken])
