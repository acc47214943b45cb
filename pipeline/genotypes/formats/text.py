"""Making out the first lines of a text file, whoever saved it."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.arrays import Floats, Integers
from pipeline.errors import InputError
from pipeline.genotypes import limits
from pipeline.genotypes.formats.compression import HEAD_BYTES, head, open_bytes
from pipeline.genotypes.strings import string_bytes

BLOCK_BYTES = 2**22
WHITESPACE = " "
"""As a separator: any run of spaces and tabs."""

# One byte in this many is looked at, to notice a block that is all but blank.
_SAMPLING = 1009
PADDING = b' \t\r\n,;"'
NOT_TEXT = "this is not UTF-8 text; copy the file again, or save it as UTF-8"


@dataclass(frozen=True)
class Layout:
    """How lines divide into cells."""

    separator: str
    width: int


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, `offset` decompressed bytes in. Its *rows* are those not blank."""

    path: Path
    offset: int
    data: bytes

    def edited(self, data: bytes) -> Self:
        """The same lines, cleaned. Their number must not grow."""
        return replace(self, data=data)

    def rows(self) -> list[bytes]:
        return [line.rstrip(b"\r") for line in self.data.split(b"\n") if line.strip(PADDING)]

    def fail(self, row: int, problem: str) -> NoReturn:
        """Refuse the file. Lines are counted only now, since that would slow every reading."""
        filled = [n for n, line in enumerate(self.data.split(b"\n")) if line.strip(PADDING)]
        line = 1 + (filled[row] if filled else 0)
        with _open_lines(self.path) as stream:
            for start in range(0, self.offset, BLOCK_BYTES):
                line += stream.read(min(BLOCK_BYTES, self.offset - start)).count(b"\n")
        raise InputError(f"{self.path}, line {line}: {problem}")

    def decode(self, row: int, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError:
            self.fail(row, NOT_TEXT)

    def columns(self, layout: Layout, wanted: Sequence[int]) -> list[pa.Array]:
        """The `wanted` cells of each row, as text. Every row must be as wide as the layout."""
        if layout.separator != WHITESPACE:
            columns = _parse(self.data, layout, wanted)
            never_empty = columns[:1]
        else:
            never_empty = columns = _parse(self.data.replace(b"\t", b" "), layout, wanted)
        if not columns or any(map(_has_empty_cell, never_empty)):
            return self._untidy_columns(layout, wanted)
        return columns

    def _untidy_columns(self, layout: Layout, wanted: Sequence[int]) -> list[pa.Array]:
        """The same for runs of spaces and rows of padding."""
        rows, spaced = self.rows(), layout.separator == WHITESPACE
        if not rows:
            return [pa.array([], pa.string()) for _ in wanted]
        tidy = [b" ".join(row.split()) for row in rows] if spaced else rows
        return _parse(b"\n".join([*tidy, b""]), layout, wanted) or self._explain(rows, layout)

    def _explain(self, rows: list[bytes], layout: Layout) -> NoReturn:
        for number, row in enumerate(rows):
            if (width := len(cells(row, layout.separator))) != layout.width:
                self.fail(
                    number,
                    f"has {width} columns where {layout.width} are expected; "
                    "the file is truncated or damaged, so copy or export it again",
                )
            self.decode(number, row)
        self.fail(0, "the lines from here on cannot be split into columns; export the file again")

    def numbers(self, column: pa.Array) -> Floats:
        """Decimal numbers, with a point or a comma; NaN where a cell holds anything else."""
        try:
            return np.asarray(column.cast(pa.float64()))
        except pa.ArrowInvalid:
            column = pc.replace_substring(pc.utf8_trim_whitespace(column), ",", ".")
            valid = pc.match_substring_regex(column, r"^-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$")
            return np.asarray(pc.if_else(valid, column, "nan").cast(pa.float64()))

    def positions(self, column: pa.Array) -> Integers:
        """Whole numbers, also as R writes them (1e+05); 0 if unstated, and -1 if negative."""
        if pc.all(pc.ascii_is_decimal(column)).as_py() is not True:
            column = pc.utf8_trim_whitespace(column)
            column = pc.if_else(
                pc.is_in(column, pa.array(["", "NA", ".", "--", "---"])), "0", column
            )
            valid = pc.match_substring_regex(column, r"^-?[0-9]+(\.0*|(\.[0-9]+)?[eE]\+?[0-9]+)?$")
            if (row := pc.index(valid, False).as_py()) >= 0:
                self.fail(
                    row, f"the position {shown(column[row].as_py())} is not a number; correct it"
                )
        return np.asarray(column.cast(pa.float64())).clip(-1, 2**53).astype(np.int64)


def line_blocks(path: Path, skip: int = 0, scale: int = 1) -> Generator[Block]:
    """The file after `skip` lines, in blocks of about `scale` times `BLOCK_BYTES`.

    The first block is small, for those who want only a header.
    """
    with _open_lines(path) as stream:
        offset, size, blank = 0, HEAD_BYTES, 0
        while data := stream.read(size):
            data += (rest := stream.readline(limits.MAX_LINE_BYTES))
            block = Block(path, offset, data if offset else data.removeprefix(BOM_UTF8))
            if len(rest) == limits.MAX_LINE_BYTES:
                block.fail(
                    -1, f"is longer than {len(rest):,} bytes; check that this is the right file"
                )
            if (zero := block.data.find(b"\0")) >= 0:
                block.edited(block.data[: zero + 1]).fail(-1, NOT_TEXT)
            offset, size = offset + len(data), scale * BLOCK_BYTES
            if not data[::_SAMPLING].strip(PADDING) and not skip:
                blank += len(data) * (len(data) > HEAD_BYTES)
                if blank > limits.MAX_BLANK_BYTES:
                    raise InputError(
                        f"{path}: has over {limits.MAX_BLANK_BYTES:,} bytes of blank lines; "
                        "check that this is the right file"
                    )
                if not data.translate(None, PADDING):
                    continue
            if skip:
                *skipped, kept = block.data.split(b"\n", skip)
                skip -= len(skipped)
                block = Block(path, offset - len(kept), b"" if skip else kept)
            if block.data:
                yield block


def ends_lines_with_cr(start: bytes) -> bool:
    """Whether a file that starts so was saved as on a classic Mac, which Excel still offers."""
    return b"\n" not in start and b"\r" in start[:-1]


@contextmanager
def _open_lines(path: Path) -> Iterator[IO[bytes]]:
    """The content with LF or CRLF line ends. Translating every file would slow the large ones."""
    with open_bytes(path) as stream:
        yield io.BufferedReader(_CrAsLf(stream)) if ends_lines_with_cr(head(path)) else stream


class _CrAsLf(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data.replace(b"\r", b"\n")
        return len(data)


def cells(line: bytes, separator: str) -> list[str]:
    """One line's cells. Bytes that are not UTF-8 become U+FFFD."""
    if separator != WHITESPACE:
        try:
            return next(csv.reader([line.decode(errors="replace")], delimiter=separator), [])
        except csv.Error:
            return []
    return [cell.decode(errors="replace") for cell in line.split()]


def shown(value: str) -> str:
    """A cell, quoted and short enough for a message."""
    return repr(value if len(value) <= 40 else f"{value[:40]}...")


def _has_empty_cell(column: pa.Array) -> bool:
    _, bounds = string_bytes(column)
    return bool((bounds[1:] == bounds[:-1]).any())


def _parse(data: bytes, layout: Layout, wanted: Sequence[int]) -> list[pa.Array]:
    """The columns, or none if Arrow refuses the lines."""
    quote = layout.separator != WHITESPACE and '"'
    names = [str(column) for column in range(layout.width)]
    included = [names[column] for column in wanted]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=quote),
            pyarrow.csv.ConvertOptions(
                include_columns=included, column_types=dict.fromkeys(included, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return []
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


HEADER_LINES = 500
_TITLE_LINES = 10
_HEADER_START = 1_000
_NO_CONTENT = re.compile(rb'"?#|("?sep=.)?[ \t\r,;"]*$')


def first_lines(path: Path) -> Iterator[bytes]:
    """As many lines as a header may have, blank ones included, without their line ends."""
    lines = (
        line for block in line_blocks(path) for line in block.data.removesuffix(b"\n").split(b"\n")
    )
    return (line.rstrip(b"\r") for line in islice(lines, HEADER_LINES))


def content_rows(lines: Iterable[bytes], header: re.Pattern[bytes]) -> Iterator[tuple[int, bytes]]:
    """The numbered lines, less blank ones, comments, `sep=` and any title above the `header`."""
    numbered = list(enumerate(lines))
    top = next((n for n, line in numbered[:_TITLE_LINES] if header.search(line[:_HEADER_START])), 0)
    return ((n, line) for n, line in numbered[top:] if not _NO_CONTENT.match(line))


def separator_of(line: bytes) -> str:
    """The commonest of tab, comma and semicolon in a line, or else `WHITESPACE`."""
    commonest = max("\t,;", key=lambda separator: line.count(separator.encode()))
    return commonest if commonest.encode() in line else WHITESPACE
