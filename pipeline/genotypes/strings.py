"""Columns of millions of strings, kept in Arrow so that Python never sees them one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Integers

type Text = pa.Array | pa.ChunkedArray | pd.Series | NDArray[Any] | Sequence[str]


def as_text(values: Text) -> pa.Array:
    """Any column of strings as one Arrow array."""
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    array = array.cast(pa.large_string())
    array = array.fill_null("") if array.null_count else array
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def map_text(values: Text, function: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """Apply `function` once per distinct value: there are few, in a column of millions."""
    text = as_text(values)
    distinct, places = distinct_cells(text)
    cells = [cell.decode() for cell in distinct]
    if (mapped := [function(cell) for cell in cells]) == cells and kind == text.type:
        return text
    return pa.array(mapped, kind).take(places)


def distinct_cells(column: pa.Array) -> tuple[list[bytes], Integers]:
    """A column's distinct values, and each cell's place among them."""
    data, bounds = string_bytes(column)
    content = data[bounds[0] : bounds[-1]]
    # Alleles and calls are as a rule one or two letters each, which need no hashing.
    if len(content) in (len(column), 2 * len(column)) and len(content):
        width = len(content) // len(column)
        if (np.diff(bounds) == width).all():
            keys = content.view(f"<u{width}")
            seen = np.zeros(256**width, bool)
            seen[keys] = True
            cells = [int(key).to_bytes(width, "little") for key in np.flatnonzero(seen)]
            return cells, (np.cumsum(seen, dtype=np.int32) - 1).take(keys)
    coded = column.dictionary_encode()
    return coded.dictionary.cast(pa.large_binary()).to_pylist(), np.asarray(coded.indices)


def joined(columns: Sequence[Text], separator: str) -> pa.Array:
    """Each row's cells as one string."""
    between = pa.scalar(separator, pa.large_string())
    return pc.binary_join_element_wise(*map(as_text, columns), between)


def words(values: Text, blank: str) -> pa.Array:
    """Cells fit for a format that splits at white space: `blank` if empty, and `_` for a space."""
    return pc.replace_substring(swapped_text(values, "", blank), " ", "_")


class Numbering:
    """Numbers strings in the order in which they first turn up."""

    def __init__(self) -> None:
        self.known = pa.array([], pa.large_string())

    def __call__(self, values: Text) -> tuple[Integers, Integers]:
        """Each value's number, and the row at which each new one first occurs."""
        coded = as_text(values).dictionary_encode()
        # Hashing the few and scanning the many is far quicker than the reverse.
        places = np.asarray(pc.index_in(self.known, coded.dictionary).fill_null(-1))
        numbers = np.full(len(coded.dictionary), -1)
        numbers[places[places >= 0]] = np.flatnonzero(places >= 0)
        new = np.flatnonzero(numbers < 0)
        numbers[new] = len(self.known) + np.arange(len(new))
        self.known = pa.concat_arrays([self.known, coded.dictionary.take(new)])
        codes = np.asarray(coded.indices)
        return numbers[codes], np.searchsorted(np.maximum.accumulate(codes), new)


def swapped_text(values: Text, old: str, new: str) -> pa.Array:
    """With `new` in each cell that is `old`."""
    text = as_text(values)
    found = pc.equal(text, old)
    return pc.if_else(found, new, text) if found.true_count else text


def string_bytes(column: pa.Array) -> tuple[Integers, Integers]:
    """A string array's bytes, and the offsets in them of each cell and of the end."""
    _, offsets, data = column.buffers()
    kind: type[np.signedinteger] = np.int32 if column.type == pa.string() else np.int64
    bounds = np.frombuffer(offsets, kind)[column.offset : column.offset + len(column) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds


def info_numbers(info: pa.Array, keys: Sequence[str]) -> NDArray[np.float64]:
    """The first number under any of these keys in each cell of a VCF's INFO column, or NaN."""
    content = string_bytes(info)[0].tobytes()
    if not (present := [key for key in keys if f"{key}=".encode() in content]):
        return np.full(len(info), np.nan)
    pattern = rf"(?:^|;)(?:{'|'.join(present)})=(?P<value>-?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)"
    values = pc.struct_field(pc.extract_regex(info, pattern), "value").cast(pa.float64())
    return np.asarray(values.fill_null(np.nan))
