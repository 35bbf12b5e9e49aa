"""Text cells as numbers: missing codes, decimal commas and thousands separators."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cornerfit.errors import CornerfitError

MISSING = [
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    ".",
    "..",
    ":",
    "#NV",
    *(f".{c}" for c in string.ascii_lowercase),
]
_SPACERS = " '’\u00a0\u202f\u2009"


def _pattern(decimal: str) -> str:
    """A number with this decimal mark, whose thousands may be set off by the other mark, a space or an apostrophe."""
    mark, other = re.escape(decimal), ",."[decimal == ","]
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)"
    return rf"^[-+]?(({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"


def _valid(cells: Any) -> dict[str, Any]:
    return {mark: pc.match_substring_regex(cells, _pattern(mark)) for mark in ".,"}


def _proof(valid: dict[str, Any]) -> dict[str, int]:
    """For each decimal mark, the number of cells that are numbers with it alone."""
    return {mark: pc.sum(pc.and_not(valid[mark], valid[other])).as_py() or 0 for mark, other in (".,", ",.")}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that some cells prove, if they prove one only."""
    proved = [
        mark for mark, found in _proof(_valid(pa.array([cell.strip() for cell in cells], pa.string()))).items() if found
    ]
    return proved[0] if len(proved) == 1 else None


def cleaned(column: Any, name: str, decimal: str | None, forced: bool = False) -> Any:
    """A text column as numbers or booleans if it is that. `decimal` is the file's mark, for a column that proves none.

    If a stray word keeps the column text, its numbers are still rewritten, so that a later error quotes the word.
    """
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    encoded = column.combine_chunks().dictionary_encode()
    cells = pc.utf8_trim_whitespace(encoded.dictionary)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], cells.type)
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), None, cells)
    lower = pc.utf8_lower(cells)
    if pc.all(pc.is_in(lower.drop_null(), pa.array(["true", "false"], cells.type))).as_py():
        return pc.equal(lower, "true").take(encoded.indices)
    signed = pc.replace_substring(cells, "−", "-")
    valid = _valid(signed)
    either = pc.or_(*valid.values())
    if pc.mean(either.cast(pa.int8()).take(encoded.indices)).as_py() in (None, 0):
        return cells.take(encoded.indices)
    all_numbers, proof = pc.all(either).as_py(), _proof(valid)
    mark = decimal if forced or not any(proof.values()) else max(proof, key=proof.__getitem__)
    if all_numbers and not forced and all(proof.values()):
        both = [signed.filter(pc.and_not(valid[a], valid[b]))[0].as_py() for a, b in (".,", ",.")]
        raise CornerfitError(
            f"Column {name!r} mixes decimal marks, as in {both[0]!r} and {both[1]!r}. Make them alike in the file."
        )
    doubtful = signed.filter(pc.match_substring_regex(signed, "[.,]"))
    if all_numbers and mark is None and len(doubtful):
        raise CornerfitError(
            f"In column {name!r}, {doubtful[0].as_py()!r} could have a decimal mark or a thousands separator. Say "
            "which is the "
            "decimal mark: cf.read(path, decimal=',') or decimal='.', or --decimal on the command line."
        )
    mark = mark or "."
    bare = pc.replace_substring(
        pc.replace_substring_regex(signed, f"^\\+|[{',.'[mark == ',']}{_SPACERS}]", ""), mark, "."
    )
    if not pc.all(valid[mark]).as_py():
        mostly = pc.mean(valid[mark].cast(pa.int8()).take(encoded.indices)).as_py() > 0.5
        return (pc.if_else(valid[mark], bare, cells) if mostly else cells).take(encoded.indices)
    whole = pc.all(pc.match_substring_regex(bare, r"^-?\d{1,18}$")).as_py()
    return bare.cast(pa.int64() if whole else pa.float64()).take(encoded.indices)
