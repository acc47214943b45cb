"""Packed calls that may be too many to hold in memory."""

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
    """Packed calls, shaped (samples, 2, words), read a block at a time. `Bits` is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, samples_planes_and_words: BitKey, /) -> Bits: ...


@dataclass(frozen=True)
class BitFiles:
    """Some people's packed calls, in `.npy` files that each hold several whole people.

    Attributes:
        paths: The files.
        snps: How many SNPs each of them holds.
        file, row: Where each person is.
    """

    paths: tuple[Path, ...]
    snps: int
    file: Integers
    row: Integers

    @classmethod
    def of(cls, paths: Sequence[Path], sizes: Sequence[int], snps: int) -> Self:
        """Everyone in files of `sizes` people, in order."""
        file = np.repeat(np.arange(len(paths)), sizes)
        return cls(tuple(paths), snps, file, np.concatenate([np.arange(size) for size in sizes]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.file), 2, -(-self.snps // WORD)

    def select(self, people: slice | Integers) -> Self:
        """These people alone, in the order given. Nothing is read."""
        return replace(self, file=self.file[people], row=self.row[people])

    def load(self) -> Bits:
        return self[:, :, :]

    def calls(self) -> Calls:
        return unpack(self.load(), self.snps)

    def __getitem__(self, key: BitKey, /) -> Bits:
        people, planes, words = key
        file, row = self.file[people], self.row[people]
        shape = len(file), len(range(2)[planes]), len(range(self.shape[2])[words])
        bits = np.empty(shape, np.uint64)
        # One file is mapped at a time, so that the pages it touches do not pile up.
        for number in np.unique(file):
            stored = np.load(self.paths[number], mmap_mode="r")
            bits[file == number] = stored[row[file == number], planes, words]
        return bits


def by_people(source: BitSource, people: int) -> Iterator[tuple[slice, Bits]]:
    """All the calls of so many `people` at a time, with the rows that they are in."""
    for rows in spans(source.shape[0], people):
        yield rows, source[rows, :, :]


def save_bits(bits: Bits, path: Path) -> None:
    """Write one of the files of `BitFiles`. A task that runs twice never spoils a reader's copy."""
    with atomic(path) as draft, draft.open("wb") as file:
        np.save(file, bits)
