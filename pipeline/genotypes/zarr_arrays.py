"""The Zarr arrays that plates and panels are stored in.

They are in Zarr format 2, the only one that sgkit reads. Every chunk is written and carries a
checksum, because Zarr would otherwise read a lost chunk as zeros, which are valid genotypes.

Text chunks go straight from and to Arrow: under the vlen-utf8 codec a chunk is a count of strings,
then each one's length and bytes. Through Zarr, which converts every string twice, the names and
alleles of 700,000 SNPs take 0.62 CPU seconds to write and 0.56 at every opening. Here they take
0.17 and 0.10, and almost nothing once a process has seen the array.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr
from numcodecs import CRC32, Blosc, VLenUTF8
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore, WrapperStore

from pipeline.errors import StorageError
from pipeline.genotypes.strings import Text, as_text, string_bytes

if TYPE_CHECKING:
    import xarray as xr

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


CHUNK_SAMPLES = 96
CHUNK_VARIANTS = 40_000
_CHUNKS = {"variants": CHUNK_VARIANTS, "samples": CHUNK_SAMPLES, "haplotypes": 2 * CHUNK_SAMPLES}
_NUMBER_CODEC = Blosc("lz4", 5, Blosc.BITSHUFFLE, blocksize=2**18)


def create_array(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    dimensions: tuple[str, ...],
) -> zarr.Array[Any]:
    """An empty array, chunked along `variants` and `samples`, whose chunks carry checksums."""
    text = dtype.kind == "O"
    return group.create_array(
        name,
        shape=shape,
        dtype=str if text else dtype,
        chunks=tuple(
            max(1, min(size, _CHUNKS.get(axis, size)))
            for axis, size in zip(dimensions, shape, strict=True)
        ),
        # The checksum comes last, so that it covers few bytes and damage never reaches Blosc.
        filters=TEXT_FILTERS if text else [_NUMBER_CODEC],
        compressors=CRC32(),
        fill_value=None,
        attributes={"_ARRAY_DIMENSIONS": list(dimensions)},
        config={"write_empty_chunks": True},
    )


def open_dataset(path: Path) -> "xr.Dataset":
    """Any of our Zarr stores, lazily. Use it, and read from it, within `reading_store`."""
    import xarray as xr  # Writing a store is spared its 0.2 s.

    store = _CompleteStore(LocalStore(path, read_only=True))
    return xr.open_zarr(store, chunks=None, zarr_format=2, consolidated=True, decode_cf=False)


@contextmanager
def reading_store(path: Path) -> Iterator[None]:
    """Report whatever Zarr and its codecs raise at damage as StorageError."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise StorageError(
            f"{path}: the store is damaged ({cause}); restore it from a backup or make it again"
        ) from error


class _CompleteStore(WrapperStore[LocalStore]):
    """A store in which every chunk must exist.

    Zarr's `read_missing_chunks` does the same, but xarray can set it only for the whole process.
    """

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        if found is None and key[-1].isdigit():
            raise FileNotFoundError(f"chunk {key} is missing")
        return found


def put_numbers(group: zarr.Group, name: str, values: NDArray[Any], *dimensions: str) -> None:
    create_array(group, name, values.shape, values.dtype, dimensions)[...] = values
