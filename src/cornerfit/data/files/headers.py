"""Column names as people type them, and which row of a sheet holds them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence

from cornerfit.errors import CornerfitError

SEARCHED_ROWS = 60
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


def tidy(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").split())


def _folded(name: str) -> str:
    return re.sub("[ _]", " ", tidy(name).casefold())


def find(name: str, names: Sequence[str]) -> int | None:
    """The position of a column: by its exact name, or else whatever the case, the padding and `_` for a space."""
    for same in (lambda other: other == name, lambda other: _folded(other) == _folded(name)):
        found = [position for position, other in enumerate(names) if same(other)]
        if len(found) > 1:
            raise CornerfitError(
                f"The file has two columns named {names[found[0]]!r} and {names[found[1]]!r}. Rename or drop one."
            )
        if found:
            return found[0]
    return None


def matches(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(_folded, row)) & set(map(_folded, expected)))


def header_row(
    rows: Sequence[Sequence[str]], expected: Sequence[str], below: Callable[[int], Sequence[Sequence[str]]]
) -> int | None:
    """The first row that holds most of the model's columns; failing any, the first row of words as wide as the table.

    `below(i)` gives the rows after row i, divided as that row is.
    """

    def filled(row: Sequence[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    def heads(i: int) -> bool:
        widest = max(map(filled, below(i)), default=0)
        words = sum(bool(cell.strip()) and not _NUMBER.fullmatch(cell.strip()) for cell in rows[i])
        return widest > 1 and filled(rows[i]) >= max(2, 0.8 * widest - 1) and words > 0

    scores = [matches(row, expected) for row in rows]
    best = [i for i, score in enumerate(scores) if score and score == max(scores)]
    # A title may mention the same names, but it is not as wide as the table.
    order = [
        *(i for i in best if heads(i)),
        *best,
        *filter(heads, range(len(rows))),
        *(i for i, row in enumerate(rows) if filled(row)),
    ]
    return next(iter(order), None)
