"""Column names as people type them, and which row of a sheet holds them."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

from cornerfit.errors import CornerfitError

SEARCHED_ROWS = 60


def tidy(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").split())


def _loosely(name: str) -> str:
    return re.sub("[ _]", " ", tidy(name).casefold())


def find(name: str, names: Sequence[str]) -> int | None:
    """The position of a column: by its exact name, or else whatever the case, the padding and `_` for a space."""
    if names.count(name) == 1:
        return names.index(name)
    for same in (lambda other: other == name, lambda other: _loosely(other) == _loosely(name)):
        found = [position for position, other in enumerate(names) if same(other)]
        if len(found) > 1:
            raise CornerfitError(
                f"The file has two columns named {names[found[0]]!r} and {names[found[1]]!r}. Rename or drop one."
            )
        if found:
            return found[0]
    return None


def matches(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(_loosely, row)) & set(map(_loosely, expected)))


def positions(names: Sequence[str], wanted: Sequence[str]) -> set[int]:
    folded = set(map(_loosely, wanted))
    return {position for position, name in enumerate(names) if _loosely(name) in folded}


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def rows_of_data(rows: Sequence[Sequence[str]], names: Sequence[str]) -> int:
    """How many of the rows above a header are too wide to be titles."""
    return sum(_filled(row) > max(2, _filled(names) / 2) or _filled(row) == _filled(names) for row in rows)


def header_row(
    rows: Sequence[Sequence[str]], expected: Sequence[str], below: Callable[[int], Sequence[Sequence[str]]]
) -> int | None:
    """The first row that holds most of the model's columns; failing any, the first row as wide as the table.

    `below(i)` gives the rows after row i, divided as that row is.
    """

    def is_as_wide_as_table(i: int) -> bool:
        widest = max(map(_filled, below(i)), default=0)
        unnamed = int(len(rows[i]) > 1 and not rows[i][0].strip() and bool(rows[i][1].strip()))  # a column of row names
        return any(len(row) > 1 and _filled(row) for row in below(i)) and _filled(rows[i]) + unnamed >= max(
            2, 0.8 * widest - 1
        )

    scores = [matches(row, expected) for row in rows]
    best = [i for i, score in enumerate(scores) if score and score == max(scores)]
    # A title may mention the same names, but it is not as wide as the table.
    order = itertools.chain(
        filter(is_as_wide_as_table, best),
        best,
        filter(is_as_wide_as_table, range(len(rows))),
        (i for i, row in enumerate(rows) if _filled(row)),
    )
    return next(order, None)
