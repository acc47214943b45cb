"""The Zarr arrays that plates and panels are stored in.

They are in Zarr format 2, the only one that sgkit reads. Every chunk is written and carries a
checksum, because Zarr would otherwise read a lost chunk as zeros, which are valid genotypes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numcodecs import CRC32, Blosc
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore

from pipeline.errors import StorageError
from pipeline.genotypes.zarr_text import TEXT_FILTERS

CHUNK_SAMPLES = 96
CHUNK_VARIANTS = 40_000
_CHUNKS = {"variants": CHUNK_VARIANTS, "samples": CHUNK_SAMPLES}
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


def open_dataset(path: Path) -> xr.Dataset:
    """Any of our Zarr stores, lazily. Use it, and read from it, within `reading_store`."""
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
