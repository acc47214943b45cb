"""Cutting lines into cells by a compiled pass, for files whose rows need not be alike.

Arrow's CSV parser serves tidy tables. A VCF is too wide for it, and a download has odd rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from pipeline.arrays import Integers
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.formats.text import NOT_TEXT, PADDING, Block
from pipeline.genotypes.strings import string_bytes

TAB, NEWLINE, RETURN, SPACE = b"\t\n\r "
_IS_PADDING = np.isin(np.arange(256), list(PADDING))
_IS_BLANK = np.isin(np.arange(256), (TAB, SPACE))


@dataclass(frozen=True)
class Cells:
    """The first few cells of some rows of a block.

    Attributes:
        data: The block's bytes, which end with a line end.
        rows: Each row's number in the block.
        columns: Those cells, as bytes. One that a row lacks is empty.
        widths: How many of them each row has.
        rests: Where in `data` the rest of each row starts and stops, (rows, 2).
    """

    block: Block
    data: Integers
    rows: Integers
    columns: list[pa.Array]
    widths: Integers
    rests: Integers

    @classmethod
    def of(cls, block: Block, separator: str, count: int) -> Self:
        """Find up to `count` cells in each row. A space as `separator` is any run of blanks."""
        text = block.data if block.data.endswith(b"\n") else block.data + b"\n"
        data = np.frombuffer(text, np.uint8)
        line_ends = np.flatnonzero(data == NEWLINE)
        contents, offsets, widths, rests = _split(data, line_ends, ord(separator), count)
        columns = []
        for content, bounds in zip(contents, offsets, strict=True):
            own = bounds[: len(widths) + 1].tobytes(), content[: bounds[len(widths)]].tobytes()
            buffers = [None, *map(pa.py_buffer, own)]
            columns.append(pa.Array.from_buffers(pa.large_binary(), len(widths), buffers))
        return cls(block, data, np.arange(len(widths)), columns, widths, rests)

    def __getitem__(self, chosen: Integers) -> Self:
        parts = {name: getattr(self, name)[chosen] for name in ("rows", "widths", "rests")}
        return replace(self, columns=[column.take(chosen) for column in self.columns], **parts)

    def lengths(self, number: int) -> Integers:
        """The length of one cell of each row."""
        return np.diff(string_bytes(self.columns[number])[1])

    def text(self, number: int) -> pa.Array:
        """That cell as text, which must be UTF-8."""
        cells = self.columns[number]
        if string_bytes(cells)[0].max(initial=0) < 0x80:
            return cells.view(pa.large_string())
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowInvalid:
            for row, cell in zip(self.rows, cells.to_pylist(), strict=True):
                self.block.decode(row, cell)
            self.block.fail(0, NOT_TEXT)

    def whole_numbers(self, number: int) -> Integers:
        """That cell as a number, or -1 where it is anything but up to 18 digits."""
        return _whole_numbers(*map(read_only, string_bytes(self.columns[number])))


def letters_after(text: bytes, starts: pa.Array, between: str) -> Integers | None:
    """The two letters that end each line, (2, lines), if the lines begin with `starts` in turn.

    None unless every line is empty or is just so. With nothing `between` the letters, there may be
    only one, which stands for both.
    """
    data, (content, offsets) = np.frombuffer(text, np.uint8), map(read_only, string_bytes(starts))
    letters, whole = _letters_after(data, content, offsets, ord(between or "\0"))
    return letters if whole and text.endswith(b"\n") else None


@kernel
def _letters_after(
    data: Integers, starts: Integers, offsets: Integers, between: int
) -> tuple[Integers, bool]:
    letters, row, at = np.empty((2, len(offsets)), np.uint8), 0, 0
    while at < len(data):
        end = at + (data[np.uint64(at)] == RETURN and at + 1 < len(data))
        if data[np.uint64(end)] == NEWLINE:
            at = end + 1
            continue
        if row + 1 == len(offsets):
            break
        shift, call = offsets[row] - at, at + offsets[row + 1] - offsets[row]
        if call + (3 if between else 1) >= len(data):
            break
        differs = 0
        for place in range(at, call):
            differs |= data[np.uint64(place)] ^ starts[np.uint64(place + shift)]
        last = call + (2 if between else data[np.uint64(call + 1)] > SPACE)
        if differs or (between and data[call + 1] != between) or last + 1 == len(data):
            break
        end = last + 1 + (data[last + 1] == RETURN and last + 2 < len(data))
        if data[end] != NEWLINE:
            break
        letters[0, row], letters[1, row] = data[call], data[last]
        row, at = row + 1, end + 1
    return letters[:, :row], at == len(data)


@kernel
def _split(
    data: Integers, line_ends: Integers, separator: int, count: int
) -> tuple[Integers, Integers, Integers, Integers]:
    """Each column's bytes and their offsets, as Arrow has them; then `widths` and `rests`."""
    contents = np.empty((count, len(data)), np.uint8)
    offsets = np.empty((count, len(line_ends) + 1), np.int64)
    offsets[:, 0] = 0
    widths, rests = np.empty(len(line_ends), np.int32), np.empty((len(line_ends), 2), np.int32)
    other = TAB if separator == SPACE else separator
    row, start = 0, 0
    for line_end in line_ends:
        at, stop, start = start, line_end, line_end + 1
        first = at
        while first < stop and _IS_PADDING[data[np.uint64(first)]]:
            first += 1
        if first == stop:
            continue
        while data[np.uint64(stop - 1)] == RETURN:
            stop -= 1
        width = 0
        for cell in range(count):
            while separator == SPACE and at < stop and _IS_BLANK[data[np.uint64(at)]]:
                at += 1
            width += at < stop or (at == stop and separator != SPACE)
            shift = offsets[cell, row] - at
            while at < stop and data[np.uint64(at)] != separator and data[np.uint64(at)] != other:
                contents[cell, np.uint64(at + shift)] = data[np.uint64(at)]
                at += 1
            offsets[cell, row + 1] = at + shift
            at += 1
        widths[row], rests[row, 0], rests[row, 1] = width, at, stop
        row += 1
    return contents, offsets, widths[:row], rests[:row]


@kernel
def _whole_numbers(data: Integers, offsets: Integers) -> Integers:
    numbers = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(numbers)):
        start, stop = offsets[row], offsets[row + 1]
        value, valid = np.int64(0), 0 < stop - start <= 18
        for at in range(start, stop):
            digit = np.int64(data[np.uint64(at)]) - 48
            value, valid = 10 * value + digit, valid & (0 <= digit <= 9)
        numbers[row] = value if valid else -1
    return numbers
