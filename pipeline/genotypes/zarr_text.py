"""The chunks of a store's text arrays, straight from and to Arrow.

Zarr converts every string twice on the way, which takes longer than all of a plate's calls.
Under its vlen-utf8 codec a chunk is a count of strings, then each one's length and bytes.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numcodecs import CRC32, Blosc, VLenUTF8

from pipeline.genotypes.strings import Text, as_text, string_bytes

_PACKING = Blosc("lz4", 5, Blosc.NOSHUFFLE)
TEXT_FILTERS = (VLenUTF8(), _PACKING)


def write_text(folder: Path, columns: Sequence[Text], chunks: tuple[int, ...]) -> None:
    """Fill the array in `folder`, whose chunks span all its columns."""
    height, binary = chunks[0], pa.large_binary()
    padding = as_text([""] * (-len(columns[0]) % height))
    pieces = []
    for column in columns:
        cells = pa.concat_arrays([as_text(column), padding]).cast(binary)
        lengths = pc.binary_length(cells).cast(pa.uint32()).view(pa.binary(4))
        pieces += [lengths.cast(binary), cells]
    data, bounds = string_bytes(pc.binary_join_element_wise(*pieces, pa.scalar(b"", binary)))
    count = (height * len(columns)).to_bytes(4, "little")
    for number, (start, stop) in enumerate(pairwise(bounds[::height])):
        chunk = CRC32().encode(_PACKING.encode(count + data[start:stop].tobytes()))
        _chunk_path(folder, number, chunks).write_bytes(chunk)


def read_text(folder: Path, rows: int, chunks: tuple[int, ...]) -> list[pa.Array]:
    """The columns of an array that `write_text` filled."""
    columns: list[list[pa.Array]] = [[] for _ in range(int(np.prod(chunks[1:])))]
    for number in range(-(-rows // chunks[0])):
        packed = CRC32().decode(_chunk_path(folder, number, chunks).read_bytes())
        cells = VLenUTF8().decode(_PACKING.decode(packed)).reshape(chunks[0], -1)
        for parts, column in zip(columns, cells.T, strict=True):
            parts.append(pa.array(column, pa.large_string()))
    return [as_text(pa.chunked_array(parts, pa.large_string()))[:rows] for parts in columns]


def _chunk_path(folder: Path, number: int, chunks: tuple[int, ...]) -> Path:
    return folder / f"{number}{'.0' * (len(chunks) - 1)}"
