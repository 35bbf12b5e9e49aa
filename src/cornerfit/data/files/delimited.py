"""CSV, TSV and their kin."""

from __future__ import annotations

import bz2
import contextlib
import csv
import gzip
import itertools
import lzma
import mmap
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cornerfit.data.files import cells, headers
from cornerfit.data.files.cells import Notation, Use
from cornerfit.data.files.sheet import Sheet, Wanted, is_prose
from cornerfit.errors import CornerfitError, listing
from cornerfit.machine import memory_bytes
from cornerfit.numerics import Mask

_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path),
}
_HEAD_BYTES = 1 << 18
_ENCODINGS = ["utf_16", "utf_32", "cp1252", "latin_1"]
_SEPARATORS = "\t;|, "  # by preference, since a column's name is likelier to contain the later ones
# One line, which goes on through line breaks in a quoted cell. A quote opens a cell at the start of a line, after any
# separator, or after a byte-order mark (whose last byte is BF).
_LINE = re.compile(rb'(?:(?<![^\t;|, \r\n\xbf])(?:"[^"]{0,9999}")+(?![^\t;|, \r\n])|[^\r\n"]+|")*(?:\r\n?|\n|\Z)')


def _opened(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return _OPENERS.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path)
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise CornerfitError(f"{path.name} holds {listing(members) or 'nothing'}. Unpack it and pass the one file.")
    return archive.open(members[0])


def _is_utf8(raw: Any) -> bool:
    ends = pa.array([0, len(raw)], pa.int64()).buffers()[1]
    with contextlib.suppress(pa.ArrowInvalid):
        pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(raw)]).validate(full=True)
        return True
    return False


def _bytes(path: Path) -> Any:
    """A plain file is mapped, not read."""
    most = memory_bytes() // 4
    with _opened(path) as stream:
        plain = path.suffix.lower() not in (*_OPENERS, ".zip") and path.stat().st_size > 0
        raw = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if plain else stream.read(most + 1)
    if len(raw) > most:
        raise CornerfitError(
            f"{path.name} is over {most / 2**30:.1f} GB of text, a quarter of the memory. Convert it to Parquet, "
            "which is streamed."
        )
    return raw


def _utf8(raw: Any, path: Path) -> Any:
    if not _is_utf8(raw):
        import charset_normalizer

        text = charset_normalizer.from_bytes(raw[:], cp_isolation=_ENCODINGS, threshold=1.0).best()
        raw = None if text is None else str(text).encode()
    if raw is None or b"\0" in raw[:4096]:
        raise CornerfitError(
            f"{path.name} is not text in a known encoding. Save it as UTF-8 CSV, or give it its format's extension."
        )
    return raw


def _arrow_buffer(text: bytes) -> Any:
    """The bytes in a buffer that Arrow owns."""
    stream = pa.BufferOutputStream()
    stream.write(text)
    return stream.getvalue()


def _separator(line: str, below: Sequence[str]) -> str:
    """The separator of a line, among those that the lines below it have too."""
    filled = [other for other in below if other.strip()]
    shared = [mark for mark in _SEPARATORS if mark in line and 2 * sum(mark in row for row in filled) >= len(filled)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line[:4000], "".join(shared).strip(" ") or " " if shared else ",").delimiter
    except csv.Error:  # a single column
        return ","


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])


def _squeezed(text: bytes) -> bytes:
    """Columns that are aligned with spaces, with one space between them."""
    return re.sub(rb'(?m)("[^"\n]*")|^ +| +(?=\r?$)|( ) +', rb"\1\2", text)


def _is_aligned(names: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether runs of spaces align the columns. If they marked empty cells, rows would be as wide as the header."""
    return "" in names[1:-1] or any("" in row[:-1] and len(row) - len(names) not in (0, 1) for row in body)


def _has_row_names(names: Sequence[str], body: Sequence[Sequence[str]], first_line: str) -> bool:
    """R's write.table gives its row names no heading, and puts the rows' numbers in quotes.

    Without those quotes, a first heading such as id does belong to the first column, and it is another that is missing.
    """
    firsts = [row[0] for row in body]
    wider = sum(len(row) == len(names) + 1 for row in body) > 0.9 * len(body)
    named = len(set(firsts)) == len(firsts) and not any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in firsts)
    lost = re.fullmatch(r"(?i)(.*[\W_])?(id|no|nr|obs|row|index|name)", names[0])
    return wider and named and bool(not lost or re.match(r'"\d+"', first_line))


class Delimited(Sheet):
    def __init__(self, path: Path, wanted: Wanted, notation: Notation) -> None:
        self.path, self._has_quotes = path, False
        self._open()
        found = itertools.islice(_LINE.finditer(self._text[:_HEAD_BYTES]), 5 * headers.SEARCHED_ROWS)
        raw_lines = [line[0] for line in found if line[0] and (line.end() < _HEAD_BYTES or not line.start())]
        lines = [" ".join(re.split("[\r\n]+", line.decode("utf-8", "replace").rstrip("\r\n"))) for line in raw_lines]
        lines = [line.removeprefix("\ufeff") for line in lines]
        separators = [_separator(line, lines[i + 1 : i + 12]) for i, line in enumerate(lines[: headers.SEARCHED_ROWS])]
        rows = [_split(line, separator) for line, separator in zip(lines, separators, strict=False)]
        at = headers.header_row(
            rows, wanted.names, lambda i: [_split(line, separators[i]) for line in lines[i + 1 : i + 12]]
        )
        if at is None:
            raise CornerfitError(f"{path.name} is empty.")
        self.separator, self._start = separators[at], sum(map(len, raw_lines[: at + 1]))
        self.note_rows_above([_split(line, self.separator) for line in lines[:at]], rows[at])
        names, *body = [row for line in lines[at:] if any(row := _split(line, self.separator))]
        self._aligned = self.separator == " " and _is_aligned(names, body)
        if self._aligned:
            names, *body = [list(filter(None, row)) for row in (names, *body)]
        self.names = [headers.tidy(name) for name in names]
        # A separator may close every row but the header, or the header alone.
        while body and len(self.names) > len(body[0]) and not self.names[-1]:
            self.names.pop()
        self._beyond_header = range(0)
        if body and not any(cell.strip() for row in body for cell in row[len(self.names) :]):
            self._beyond_header = range(len(self.names), len(body[0]))
            self.names += [""] * len(self._beyond_header)
        elif body and not self._aligned and _has_row_names(self.names, body, lines[at + 1]):
            self.names.insert(0, "")
        self._head = [set(column) for column in zip(*(row for row in body if len(row) == len(self.names)), strict=True)]
        # With no proof either way, 1.234 is in doubt only beside semicolons, which come with decimal commas.
        used = headers.positions(self.names, wanted.measured)
        self.notation = cells.with_decimal_mark(notation, self._head, used, point=self.separator != ";")

    def _open(self) -> None:
        """A head in ASCII reads the same in every encoding, so that can wait until a cell is not a number."""
        self._text: Any = _bytes(self.path)
        self._decoded, head = False, self._text[:_HEAD_BYTES]
        if b"\0" in head or not head.isascii():
            self._decode()

    def _decode(self) -> None:
        if not self._decoded:
            self._text, self._decoded = _utf8(self._text, self.path), True

    def _type(self, position: int, use: Use) -> Any:
        """The type that a column's first cells promise. Text is taken apart later, at more cost."""
        head = (self._head[position] if self._head else set()).difference(cells.MISSING)
        mark = self.notation.decimal or ("." if self.notation.point else None)
        measured = use is Use.MEASURE or (
            use is Use.UNKNOWN and any(re.search(cells.NEVER_A_CODE, cell) for cell in head)
        )
        if not (measured and mark and head):
            return pa.string()
        if all(re.fullmatch(r"-?\d{1,18}", cell) for cell in head):
            return pa.int64()
        number = re.compile(rf"-?(\d+({re.escape(mark)}\d+)?([eE][-+]?\d+)?|inf)")
        return pa.float64() if all(map(number.fullmatch, head)) else pa.string()

    def _body(self) -> Any:
        if self._aligned:
            return _arrow_buffer(_squeezed(self._text[self._start :]))
        # Arrow's threads must hold nothing of Python's: freeing it while Python exits would abort the process.
        mapped = isinstance(self._text, mmap.mmap)
        return (pa.memory_map(str(self.path)).read_buffer() if mapped else _arrow_buffer(self._text))[self._start :]

    def release(self) -> None:
        self._text = None  # a fit should not hold on to the file's bytes

    def cells(self, uses: Mapping[int, Use]) -> dict[int, Any]:
        if self._text is None:
            self._open()
        if not self._text[self._start : self._start + _HEAD_BYTES].strip():
            return {position: pa.chunked_array([], pa.float64()) for position in uses}
        types = {position: self._type(position, use) for position, use in uses.items()}
        if all_numbers := len(uses) == len(self.names) and pa.string() not in types.values():
            with contextlib.suppress(pa.ArrowInvalid):  # then the parser's is the only pass over the text
                return dict(zip(uses, self._parse(self._body(), types, types).columns, strict=True))
        self._decode()
        body, self._has_quotes = self._body(), self._text.find(b'"', self._start) >= 0
        table = self._parsed(body, types, hopeless=all_numbers and not self._has_quotes)
        columns = dict(zip(uses, table.columns, strict=True))
        if len(uses) == len(self.names):
            if self._has_quotes and np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n")) > table.num_rows:
                self._refuse_swallowed_rows(table)
            if any(cells.as_mask(pc.match_substring_regex(columns[at], r"\S")).any() for at in self._beyond_header):
                raise CornerfitError(f"Rows of {self.path.name} have more cells than the header. Name every column.")
        return columns

    def quoted(self, position: int) -> Mask | None:
        """Arrow tells quoted from bare cells only among missing codes. So the words are declared to be missing codes,
        and those that survive were quoted."""
        if not self._has_quotes:
            return None
        body, text = self._body(), {position: pa.string()}
        some = [cell for cell in self._parsed(body, text).column(0).unique()[:1000].to_pylist() if cell.isalnum()]
        options: dict[str, Any] = {
            "null_values": ["NA", *some],
            "strings_can_be_null": True,
            "quoted_strings_can_be_null": False,
        }
        column = self._parsed(body, text, **options).column(0)
        return cells.as_mask(pc.is_in(column, pa.array(["NA", *some])))

    def _parse(
        self, body: Any, wanted: Iterable[int], types: Mapping[int, Any], handler: Any = None, **options: Any
    ) -> Any:
        keys = [str(position) for position in range(len(self.names))]
        return arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(
                column_names=keys, block_size=max(1 << 20, 4096 * len(keys)), use_threads=not handler
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=bool(self._has_quotes), invalid_row_handler=handler
            ),
            arrow_csv.ConvertOptions(
                column_types={keys[position]: kind for position, kind in types.items()},
                include_columns=[keys[position] for position in wanted],
                decimal_point=self.notation.decimal or ".",
                check_utf8=False,
                **{"null_values": list(cells.MISSING), **options},
            ),
        )

    def _parsed(self, body: Any, types: Mapping[int, Any], hopeless: bool = False, **options: Any) -> Any:
        """`hopeless` says that some cell is known not to be of its type."""
        uneven = []

        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        if not hopeless:  # told its types, the parser can drop each piece of text as it goes, which halves its time
            with contextlib.suppress(pa.ArrowInvalid):
                return self._parse(body, types, types, **options)
        if self._text[self._start - 1 : self._start] == b"\n":  # then a lone carriage return ends no line
            body = _arrow_buffer(re.sub(rb"\r(?!\n)", b" ", body))
        texts = {position: kind for position, kind in types.items() if kind == pa.string()}
        table = self._parse(body, types, texts, set_aside, **options)
        notes = self._count_notes(uneven, table.num_rows + len(uneven))
        if self.keep is None:
            self.left_out["notes"] = notes
        return table

    def _count_notes(self, uneven: Sequence[Any], rows: int) -> int:
        """A row with too few or too many cells must be a comment, or a note below the table.

        Nothing shows which cell a short row lacks, so to fill it up could shift its values.
        """
        notes = 0
        for place, row in enumerate(uneven):
            filled = [cell for cell in _split(row.text, self.separator) if cell.strip(" \t\x1a")]
            below = rows - row.number == len(uneven) - 1 - place
            worded = bool(filled) and (is_prose(filled[0]) or (len(filled) == 1 and not re.search(r"\d", filled[0])))
            if filled and not (row.text.startswith("#") or (below and worded)):
                raise CornerfitError(
                    f"A row of {self.path.name} has {row.actual_columns} cells where the header has "
                    f"{row.expected_columns}: {row.text[:120]!r}. Give every row a cell for each column, empty if need "
                    f"be, and put quotes round a cell that holds {self.separator!r}."
                )
            notes += bool(filled)
        return notes

    def _refuse_swallowed_rows(self, table: Any) -> None:
        """A stray quote makes one cell of all the lines up to the next, and that cell has a row's separators."""
        last, mark = len(self.names) - 1, self.separator
        for position, column in enumerate(table.columns):
            for cell in column.filter(pc.match_substring(column, "\n")).to_pylist() if cells.is_text(column) else ():
                first, *rows, end = [line.count(mark) for line in re.split(r"[\r\n]+", cell)]
                if first == last - position and set(rows) <= {last} and (end == position or rows) and last:
                    raise CornerfitError(
                        f"In column {self.names[position]!r} of {self.path.name}, the cell {cell[:60]!r}… holds whole "
                        "rows. Remove its stray quote."
                    )
