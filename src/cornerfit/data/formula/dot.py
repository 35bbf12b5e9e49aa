"""The columns that a dot in a formula stands for."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.parsing import Formula, parse_formula
from cornerfit.data.formula.terms import Columns
from cornerfit.data.tables.table import Table
from cornerfit.errors import CornerfitError

_ROW_LABELS = re.compile(r"Unnamed: 0(\.\d+)*|rownames")  # what pandas and R call an index that was written to a file


def parse_with_dot(text: str, table: Table, taken: Sequence[str]) -> Formula:
    """`taken` are the columns and expressions that the call's options use. Their columns are no regressors."""
    used = {table.own(name) for option in taken for name in _columns_of(option, table)}
    free = [name for name in table.columns if name not in used and not _ROW_LABELS.fullmatch(name)]
    return parse_formula(text, Columns(free, table.own))


def _columns_of(option: str, table: Table) -> Sequence[str]:
    if table.own(option) is None:
        with contextlib.suppress(CornerfitError):  # the option itself will say what is wrong with it
            return Expression.parse(option).sources
    return [option]
