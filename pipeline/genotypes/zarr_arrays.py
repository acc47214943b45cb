"""The Zarr arrays that plates and panels are stored in.

They are in Zarr format 2, the only one that sgkit reads. Every chunk is written and carries a
checksum, because Zarr would otherwise read a lost chunk as zeros, which are valid genotypes.

Text chunks go straight from and to Arrow: under the vlen-utf8 codec a chunk is a count of strings,
then each one's length and bytes. Through Zarr, which converts every string twice, the names and
alleles of 700,000 SNPs take 0.62 CPU seconds to write and 0.56 at every opening. Here they take
0.17 and 0.03.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr
from numcodecs import CRC32, Blosc, VLenUTF8
from numpy.typing import NDArray
from zarr.errors import ChunkNotFoundError

from pipeline.arrays import Integers
from pipeline.errors import StorageError
from pipeline.genotypes.strings import Text, as_text, string_bytes

CHUNK_SAMPLES = 96
CHUNK_VARIANTS = 40_000

_NUMBER_CODEC = Blosc("lz4", 5, Blosc.BITSHUFFLE, blocksize=2**18)
_TEXT_CODEC = Blosc("lz4", 5, Blosc.NOSHUFFLE)
_LENGTH_BYTES = 4


@dataclass(frozen=True)
class StoreWriter:
    """A new store, whose arrays have chunks of `height` variants and `CHUNK_SAMPLES` samples."""

    path: Path
    group: zarr.Group
    height: int

    @classmethod
    @contextmanager
    def of(
        cls, path: Path, attributes: dict[str, Any], height: int = CHUNK_VARIANTS
    ) -> Iterator[Self]:
        """Start a store in the folder `path`. It can be opened once the block has ended."""
        yield cls(path, zarr.create_group(path, zarr_format=2, attributes=attributes), height)
        zarr.consolidate_metadata(path, zarr_format=2)

    def create(
        self, name: str, shape: tuple[int, ...], dtype: Any, *dimensions: str
    ) -> zarr.Array[Any]:
        """An empty array of numbers, or of `str`."""
        most = {"variants": self.height, "samples": CHUNK_SAMPLES, "haplotypes": 2 * CHUNK_SAMPLES}
        sizes = zip(dimensions, shape, strict=True)
        return self.group.create_array(
            name,
            shape=shape,
            dtype=dtype,
            chunks=tuple(max(1, min(size, most.get(axis, size))) for axis, size in sizes),
            # The checksum comes last, so that it covers few bytes and damage never reaches Blosc.
            filters=[VLenUTF8(), _TEXT_CODEC] if dtype is str else [_NUMBER_CODEC],
            compressors=CRC32(),
            fill_value=None,
            attributes={"_ARRAY_DIMENSIONS": list(dimensions)},
            config={"write_empty_chunks": True},
        )

    def put_numbers(self, name: str, values: NDArray[Any], *dimensions: str) -> None:
        """Store an array of numbers or flags."""
        self.create(name, values.shape, values.dtype, *dimensions)[...] = values

    def put_text(self, name: str, columns: Sequence[Text], *dimensions: str) -> None:
        """Store one column of strings along one dimension, or several along two."""
        shape = (len(columns[0]), len(columns))[: len(dimensions)]
        array, binary = self.create(name, shape, str, *dimensions), pa.large_binary()
        height = array.chunks[0]
        padding, pieces = pa.repeat(pa.scalar(b"", binary), -shape[0] % height), []
        for column in columns:
            cells = pa.concat_arrays([as_text(column).cast(binary), padding])
            lengths = pc.binary_length(cells).cast(pa.uint32()).view(pa.binary(_LENGTH_BYTES))
            pieces += [lengths.cast(binary), cells]
        data, bounds = string_bytes(pc.binary_join_element_wise(*pieces, pa.scalar(b"", binary)))
        count = (height * len(columns)).to_bytes(_LENGTH_BYTES, "little")
        for number, (start, stop) in enumerate(pairwise(bounds[::height])):
            chunk = CRC32().encode(_TEXT_CODEC.encode(count + data[start:stop].data))
            _chunk_path(self.path, array, number).write_bytes(chunk)


@dataclass(frozen=True)
class StoreReader:
    """One of our stores. Open it, and read from it, within `reading_store`."""

    path: Path
    attributes: dict[str, Any]
    arrays: dict[str, zarr.Array[Any]]

    @classmethod
    def of(cls, path: Path) -> Self:
        """Read the metadata of the store in the folder `path`."""
        group = zarr.open_consolidated(path, mode="r", zarr_format=2)
        arrays = {
            n: array.with_config({"read_missing_chunks": False}) for n, array in group.arrays()
        }
        return cls(path, dict(group.attrs), arrays)

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def numbers(self, name: str, *parts: slice) -> NDArray[Any]:
        """An array of numbers, or these `parts` of its first axes."""
        return np.asarray(self.arrays[name][parts])

    def text(self, name: str) -> list[pa.Array]:
        """The columns that `put_text` stored."""
        array = self.arrays[name]
        rows, height, width = array.shape[0], array.chunks[0], math.prod(array.chunks[1:])
        paths = (_chunk_path(self.path, array, number) for number in range(-(-rows // height)))
        chunks = (_TEXT_CODEC.decode(CRC32().decode(path.read_bytes())) for path in paths)
        data = np.frombuffer(b"".join(memoryview(c)[_LENGTH_BYTES:] for c in chunks), np.uint8)
        contents, offsets = _compiled(_split_cells)(data, rows, width)
        columns = [
            pa.LargeStringArray.from_buffers(rows, *map(pa.py_buffer, (own, content[: own[-1]])))
            for content, own in zip(contents, offsets, strict=True)
        ]
        for column in columns:
            column.validate(full=True)
        return columns


@contextmanager
def reading_store(path: Path) -> Iterator[None]:
    """Report whatever Zarr and its codecs raise at damage as StorageError."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        cause = "a chunk is missing" if isinstance(error, ChunkNotFoundError) else cause
        raise StorageError(
            f"{path}: the store is damaged ({cause}); restore it from a backup or make it again"
        ) from error


def _chunk_path(store: Path, array: zarr.Array[Any], number: int) -> Path:
    return store / array.path / f"{number}{'.0' * (array.ndim - 1)}"


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from pipeline.compiled import kernel  # which loads numba, and writing a store does without

    return kernel(function)


def _split_cells(data: Integers, rows: int, width: int) -> tuple[Integers, Integers]:
    """Each column's bytes and their offsets, from cells that follow their lengths, row by row."""
    contents, offsets = (
        np.empty((width, len(data)), np.uint8),
        np.zeros((width, rows + 1), np.int64),
    )
    at = 0
    for row in range(rows):
        for column in range(width):
            start, length = at + _LENGTH_BYTES, 0
            for place in range(min(_LENGTH_BYTES, len(data) - at)):
                length |= data[np.uint64(at + place)] << 8 * place
            at, filled = start + length, offsets[column, row]
            if at > len(data):
                raise ValueError("a chunk of text is cut short")
            for place in range(length):
                contents[column, np.uint64(filled + place)] = data[np.uint64(start + place)]
            offsets[column, row + 1] = filled + length
    return contents, offsets
