"""Cutting lines into cells by a compiled pass, for files whose rows need not be alike.

Arrow's CSV parser serves tidy tables. A VCF is too wide for it, and a download has odd rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from pipeline.arrays import Integers
from pipeline.compiled import kernel
from pipeline.genotypes.formats.text import NOT_TEXT, PADDING, Block
from pipeline.genotypes.strings import string_bytes

TAB, NEWLINE, RETURN, SPACE = b"\t\n\r "
_IS_PADDING = np.isin(np.arange(256), list(PADDING))


@dataclass(frozen=True)
class Cells:
    """The first few cells of some rows of a block.

    Attributes:
        data: The block's bytes, which end with a line end.
        rows: Each row's number in the block.
        bounds: Where each cell starts and stops, (rows, cells, 2). One that a row lacks is empty.
        widths: How many of those cells each row has.
        ends: Where each row stops.
    """

    block: Block
    data: Integers
    rows: Integers
    bounds: Integers
    widths: Integers
    ends: Integers

    @classmethod
    def of(cls, block: Block, separator: str, count: int) -> Self:
        """Find up to `count` cells in each row. A space as `separator` is any run of blanks."""
        text = block.data if block.data.endswith(b"\n") else block.data + b"\n"
        data = np.frombuffer(text, np.uint8)
        found = _find_cells(data, np.flatnonzero(data == NEWLINE), ord(separator), count)
        return cls(block, data, np.arange(len(found[0])), *found)

    def __getitem__(self, chosen: Integers | slice) -> Self:
        parts = {name: getattr(self, name)[chosen] for name in ("rows", "bounds", "widths", "ends")}
        return replace(self, **parts)

    def raw(self, number: int) -> pa.Array:
        """One cell of each row, as bytes."""
        content, offsets = _gather(self.data, self.bounds, number)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.rows), buffers)

    def text(self, number: int) -> pa.Array:
        """The same as text, which must be UTF-8."""
        cells = self.raw(number)
        if string_bytes(cells)[0].max(initial=0) < 0x80:
            return pa.Array.from_buffers(pa.large_string(), len(cells), cells.buffers())
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowInvalid:
            for row, cell in zip(self.rows, cells.to_pylist(), strict=True):
                self.block.decode(row, cell)
            self.block.fail(0, NOT_TEXT)

    def whole_numbers(self, number: int) -> Integers:
        """The same as numbers, or -1 where a cell is anything but up to 18 digits."""
        return _whole_numbers(self.data, self.bounds, number)


@kernel
def _find_cells(
    data: Integers, line_ends: Integers, separator: int, count: int
) -> tuple[Integers, Integers, Integers]:
    bounds = np.empty((len(line_ends), count, 2), np.uint32)
    widths, ends = np.empty(len(line_ends), np.int32), np.empty(len(line_ends), np.uint32)
    other = TAB if separator == SPACE else separator
    row, start = 0, 0
    for line_end in line_ends:
        at, stop, start = start, line_end, line_end + 1
        first = at
        while first < stop and _IS_PADDING[data[first]]:
            first += 1
        if first == stop:
            continue
        while data[stop - 1] == RETURN:
            stop -= 1
        width = 0
        for cell in range(count):
            while separator == SPACE and at < stop and (data[at] == SPACE or data[at] == TAB):
                at += 1
            width += at < stop or (at == stop and separator != SPACE)
            bounds[row, cell, 0] = min(at, stop)
            while at < stop and data[np.uint64(at)] != separator and data[np.uint64(at)] != other:
                at += 1
            bounds[row, cell, 1] = min(at, stop)
            at += 1
        widths[row], ends[row] = width, stop
        row += 1
    return bounds[:row], widths[:row], ends[:row]


@kernel
def _gather(data: Integers, bounds: Integers, cell: int) -> tuple[Integers, Integers]:
    offsets = np.zeros(len(bounds) + 1, np.int64)
    for row in range(len(bounds)):
        offsets[row + 1] = offsets[row] + bounds[row, cell, 1] - bounds[row, cell, 0]
    content = np.empty(offsets[-1], np.uint8)
    for row in range(len(bounds)):
        shift = offsets[row] - bounds[row, cell, 0]
        for at in range(bounds[row, cell, 0], bounds[row, cell, 1]):
            content[np.uint64(at + shift)] = data[np.uint64(at)]
    return content, offsets


@kernel
def _whole_numbers(data: Integers, bounds: Integers, cell: int) -> Integers:
    numbers = np.empty(len(bounds), np.int64)
    for row in range(len(bounds)):
        start, stop = np.int64(bounds[row, cell, 0]), np.int64(bounds[row, cell, 1])
        value, valid = np.int64(0), 0 < stop - start <= 18
        for at in range(start, stop):
            digit = np.int64(data[np.uint64(at)]) - 48
            value, valid = 10 * value + digit, valid & (0 <= digit <= 9)
        numbers[row] = value if valid else -1
    return numbers
