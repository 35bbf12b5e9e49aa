"""CSV, TSV and their kin."""

from __future__ import annotations

import bz2
import codecs
import contextlib
import csv
import gzip
import lzma
import mmap
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cornerfit.data.files import cells, headers
from cornerfit.data.files.sheet import Sheet
from cornerfit.errors import CornerfitError, listing
from cornerfit.machine import memory_bytes

_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path),
}
_HEAD_BYTES = 1 << 18
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def _opened(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return _OPENERS.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path)
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise CornerfitError(f"{path.name} holds {listing(members) or 'nothing'}. Unpack it and pass the one file.")
    return archive.open(members[0])


def _encoding(sample: bytes, path: Path) -> str:
    readings = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0)
    # The library ranks readings by how much they resemble prose, which says nothing about a table of numbers.
    found = min(
        (name for reading in readings for name in reading.could_be_from_charset), key=_ENCODINGS.index, default=None
    )
    if found is None or (b"\0\0" in sample[:4096] and found not in ("utf_16", "utf_32")):
        raise CornerfitError(
            f"{path.name} is not text in a known encoding. Save it as UTF-8 CSV, or give it its format's extension."
        )
    return found


def _utf8(path: Path) -> Any:
    """The file as UTF-8 bytes, judged by its head. A plain file is mapped, not read."""
    most = memory_bytes() // 4
    with _opened(path) as stream:
        plain = path.suffix.lower() not in (*_OPENERS, ".zip") and path.stat().st_size > 0
        raw = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if plain else stream.read(most + 1)
    if len(raw) > most:
        raise CornerfitError(
            f"{path.name} is over {most / 2**30:.0f} GB of text, a quarter of the memory. Convert it to Parquet, "
            "which is streamed."
        )
    head = raw[:_HEAD_BYTES]
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = _encoding(head if wide or len(raw) <= _HEAD_BYTES else head[: head.rfind(b"\n") + 1], path)
    return raw if encoding in ("ascii", "utf_8") else codecs.decode(raw[:], encoding, "replace").encode()


def _decoded(column: Any, path: Path) -> Any:
    """A column whose first accent came after the head."""
    if not pa.types.is_binary(column.type):
        return column
    encoded = column.combine_chunks().dictionary_encode()
    labels = encoded.dictionary.to_pylist()
    encoding = _encoding(b"\n".join(labels), path)
    return pa.chunked_array([pa.array([label.decode(encoding) for label in labels]).take(encoded.indices)])


def _copied(text: bytes) -> Any:
    stream = pa.BufferOutputStream()
    stream.write(text)
    return stream.getvalue()


def _separator(line: str) -> str:
    try:
        return csv.Sniffer().sniff(line, ",;\t| ").delimiter
    except csv.Error:  # a single column
        return ","


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])


class Delimited(Sheet):
    def __init__(self, path: Path, expected: Sequence[str], decimal: str | None) -> None:
        super().__init__(path, decimal)
        self._text: Any = _utf8(path)
        raw_lines = self._text[:_HEAD_BYTES].splitlines(keepends=True)[: 5 * headers.SEARCHED_ROWS]
        lines = [line.decode("utf-8", "replace").rstrip("\r\n").removeprefix("\ufeff") for line in raw_lines]
        separators = [_separator(line[:4000]) for line in lines[: headers.SEARCHED_ROWS]]
        rows = [_split(line, separator) for line, separator in zip(lines, separators, strict=False)]
        at = headers.header_row(
            rows, expected, lambda i: [_split(line, separators[i]) for line in lines[i + 1 : i + 12]]
        )
        if at is None:
            raise CornerfitError(f"{path.name} is empty.")
        self.separator, self._start = separators[at], sum(map(len, raw_lines[: at + 1]))
        body = [row for line in lines[at + 1 :] if any(row := _split(line, self.separator))]
        self.names = [headers.tidy(name) for name in rows[at]]
        # A separator may close every row but the header, or the header alone.
        while body and len(self.names) > len(body[0]) and not self.names[-1]:
            self.names.pop()
        if body and not any(body[0][len(self.names) :]):
            self.names += [""] * (len(body[0]) - len(self.names))
        self.decimal = decimal or cells.decimal_mark(cell for row in body for cell in row[:200])
        # With no proof either way, 1.234 is in doubt only beside semicolons, which come with decimal commas.
        self._parsed_mark = self.decimal or ("," if self.separator == ";" else ".")
        fraction = re.compile(rf"-?\d+{re.escape(self._parsed_mark)}\d+([eE][-+]?\d+)?")
        self._fractions = {
            position for position, cell in enumerate(body[0] if body else ()) if fraction.fullmatch(cell)
        }

    def cells(self, positions: Sequence[int]) -> list[Any]:
        text, self._text = self._text or _utf8(self.path), None  # a fit should not hold on to the file's bytes
        if not text[self._start : self._start + _HEAD_BYTES].strip():
            return [pa.chunked_array([], pa.float64()) for _ in positions]
        # Arrow's threads must hold nothing of Python's: freeing it while Python exits would abort the process.
        body = (pa.memory_map(str(self.path)).read_buffer() if isinstance(text, mmap.mmap) else _copied(text))[
            self._start :
        ]
        quoted = text.find(b'"', self._start) >= 0
        table = self._parsed(body, positions, quoted)
        if quoted and np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n")) > table.num_rows:
            self._refuse_swallowed_rows(self._parsed(body, range(len(self.names)), quoted))
        return [_decoded(column, self.path) for column in table.columns]

    def _parsed(self, body: Any, positions: Sequence[int], quoted: bool) -> Any:
        keys, ragged = [str(position) for position in range(len(self.names))], []
        unproved = dict.fromkeys(keys, pa.string()) if self.decimal is None and self.separator == ";" else {}

        def parse(types: dict[str, Any], handler: Any) -> Any:
            return arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(
                    column_names=keys, block_size=max(1 << 20, 4096 * len(keys)), use_threads=not handler
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=quoted, invalid_row_handler=handler
                ),
                arrow_csv.ConvertOptions(
                    column_types=types | unproved,
                    include_columns=[keys[position] for position in positions],
                    null_values=cells.MISSING,
                    true_values=["true", "True", "TRUE"],
                    false_values=["false", "False", "FALSE"],
                    decimal_point=self._parsed_mark,
                ),
            )

        def uneven(row: Any) -> str:
            filled = [cell.strip() for cell in _split(row.text, self.separator) if cell.strip(" \t\x1a")]
            worded = bool(filled) and re.search(r"[^\W\d]{2}", filled[0]) and len(filled) < len(keys) / 2 + 1
            if filled and (not worded or any(re.fullmatch(r"[-+\d.,]+", cell) for cell in filled[1:-1])):
                ragged.append(row)  # not a note
            return "skip"

        # Told its types, the parser can drop each piece of text as it goes, which halves its time.
        with contextlib.suppress(pa.ArrowInvalid):
            return parse({keys[position]: pa.float64() for position in self._fractions}, None)
        table = parse({}, uneven)
        if ragged:
            raise CornerfitError(
                f"A row of {self.path.name} has {ragged[0].actual_columns} cells where the header has {len(keys)}: "
                f"{ragged[0].text[:120]!r}. Mend it, or put quotes round a cell that holds {self.separator!r}."
            )
        return table

    def _refuse_swallowed_rows(self, table: Any) -> None:
        """A stray quote makes one cell of all the lines up to the next."""
        row = rf"\n([^\n]*[{self.separator}]){{{min(len(self.names) - 1, 200)}}}"
        for name, column in zip(self.names, table.columns, strict=True):
            if pa.types.is_string(column.type) and len(found := column.filter(pc.match_substring_regex(column, row))):
                raise CornerfitError(
                    f"In column {name!r} of {self.path.name}, the cell {found[0].as_py()[:60]!r}… holds whole rows. "
                    "Remove its stray quote."
                )
