"""Bit-packed genotypes in scratch files, so that a build need not hold them all in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from pipeline.arrays import Bits, Calls, Integers, spans
from pipeline.files import atomic
from pipeline.genotypes.packed import WORD, unpack

type BitKey = tuple[slice, slice, slice]


class BitSource(Protocol):
    """Packed calls, shaped (samples, 2, words), read by slicing: `Bits` or `BitFiles`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, samples_planes_and_words: BitKey, /) -> Bits: ...


@dataclass(frozen=True)
class BitFiles:
    """A lazy selection of samples from `.npy` files of packed calls. It is cheap to send to tasks.

    Attributes:
        paths: The files. Each holds every SNP of its samples.
        snps: The number of SNPs.
        file: Each sample's index into `paths`.
        row: Each sample's row in its file.
    """

    paths: tuple[Path, ...]
    snps: int
    file: Integers
    row: Integers

    @classmethod
    def of(cls, paths: Sequence[Path], sizes: Sequence[int], snps: int) -> Self:
        """Select every sample of the files `paths`, which hold `sizes` samples each."""
        file = np.repeat(np.arange(len(paths)), sizes)
        return cls(tuple(paths), snps, file, np.concatenate([np.arange(size) for size in sizes]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.file), 2, -(-self.snps // WORD)

    def select(self, samples: slice | Integers) -> Self:
        """Return a view of these samples, in the order given, without reading anything."""
        return replace(self, file=self.file[samples], row=self.row[samples])

    def load(self) -> Bits:
        """Read the packed calls."""
        return self[:, :, :]

    def calls(self) -> Calls:
        """Read and unpack the calls, shaped (variants, samples)."""
        return unpack(self.load(), self.snps)

    def __getitem__(self, key: BitKey, /) -> Bits:
        samples, planes, words = key
        file, row = self.file[samples], self.row[samples]
        shape = len(file), len(range(2)[planes]), len(range(self.shape[2])[words])
        bits = np.empty(shape, np.uint64)
        # One file is mapped at a time, to bound resident memory.
        for number in np.unique(file):
            stored = np.load(self.paths[number], mmap_mode="r")
            bits[file == number] = stored[row[file == number], planes, words]
        return bits


def sample_blocks(source: BitSource, samples: int) -> Iterator[tuple[slice, Bits]]:
    """Yield the rows and the packed calls of `samples` samples at a time."""
    for rows in spans(source.shape[0], samples):
        yield rows, source[rows, :, :]


def save_bits(bits: Bits, path: Path) -> None:
    """Write one file of a `BitFiles`, atomically, because Dask may run a task twice."""
    with atomic(path) as draft, draft.open("wb") as file:
        np.save(file, bits)
