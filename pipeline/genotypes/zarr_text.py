"""The chunks of a store's text arrays, straight from and to Arrow.

Zarr converts every string twice on the way, which takes longer than all of a plate's calls.
Under its vlen-utf8 codec a chunk is a count of strings, then each one's length and bytes.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from numcodecs import CRC32, Blosc, VLenUTF8

from pipeline.genotypes.strings import Text, as_text, string_bytes

_PACKING = Blosc("lz4", 5, Blosc.NOSHUFFLE)
TEXT_FILTERS = (VLenUTF8(), _PACKING)
# Plates of one array have the same names and alleles. This is room for two million SNPs of them.
_CHUNKS_REMEMBERED = 128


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
    paths = (_chunk_path(folder, number, chunks) for number in range(-(-rows // chunks[0])))
    decoded = [_decode(path.read_bytes(), chunks[0]) for path in paths]
    columns = ([parts[n] for parts in decoded] for n in range(math.prod(chunks[1:])))
    return [as_text(pa.chunked_array(parts, pa.large_string()))[:rows] for parts in columns]


@lru_cache(_CHUNKS_REMEMBERED)
def _decode(chunk: bytes, height: int) -> tuple[pa.Array, ...]:
    cells = VLenUTF8().decode(_PACKING.decode(CRC32().decode(chunk))).reshape(height, -1)
    return tuple(pa.array(column, pa.large_string()) for column in cells.T)


def _chunk_path(folder: Path, number: int, chunks: tuple[int, ...]) -> Path:
    return folder / f"{number}{'.0' * (len(chunks) - 1)}"
