"""Rows grouped by a small whole number, or put in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cornerfit.numerics import Array, Integers, Mask

_FEW_CODES = 12  # with more, one sort is faster than a search for each


def rows_by_code(codes: Integers) -> Iterator[tuple[int, Integers]]:
    """Each code that occurs, rising, with its rows in their order."""
    possible = range(int(codes.min()), int(codes.max()) + 1) if len(codes) else range(0)
    if len(possible) <= _FEW_CODES:
        yield from ((code, rows) for code in possible if len(rows := np.flatnonzero(codes == code)))
    else:
        order = np.argsort((codes - possible[0]).astype(np.min_scalar_type(len(possible))), kind="stable")
        yield from ((int(codes[rows[0]]), rows) for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1))


def positions_in(known: Integers, keys: Integers) -> Integers:
    """Where each key stands among sorted ones that include it. Close keys are looked up, which is faster."""
    low = int(known[0])
    if (span := int(known[-1]) - low) >= 2 * len(keys):
        return np.asarray(np.searchsorted(known, keys))
    positions = np.empty(span + 1, np.intp)
    positions[known - low] = np.arange(len(known))
    return positions.take(keys - low)


def rows_by_piece(sizes: Sequence[int], rows: Integers) -> list[Integers]:
    """Rising rows, counted through pieces of these sizes, as each piece's own."""
    starts = np.cumsum([0, *sizes])
    return [
        own - start for own, start in zip(np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
    ]


def lexical_order(lines: Iterable[Array], size: int) -> tuple[Integers, Mask]:
    """The rows' order by the first line, then the second, and so on; and which sorted rows differ from the last.

    A line is read only while some rows are tied. None may hold NaN.
    """
    order, differs = np.arange(size), np.arange(size) == 0
    for line in lines:
        if not differs[1:].any():
            if (line != line[0]).any():
                order = line.argsort()
                values = line[order]
                differs[1:] = values[1:] != values[:-1]
        else:
            tied = np.flatnonzero(~(differs & np.append(differs[1:], True)))
            values = line[order[tied]]
            if (values != values[0]).any():
                within = np.lexsort((values, differs.cumsum()[tied]))
                order[tied], values = order[tied][within], values[within]
                differs[tied[1:]] |= values[1:] != values[:-1]
        if differs.all():
            break
    return order, differs
