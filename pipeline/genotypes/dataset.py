"""The one dataset that every reader yields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

from pipeline.arrays import Calls, Integers, spans

MISSING = -1
"""The probe was assayed and gave no call."""

ABSENT = -2
"""The probe is not in this person's file, so it does not count against their call rate."""

AUTOSOMES = tuple(str(number) for number in range(1, 23))
CONTIGS = (*AUTOSOMES, "X", "Y", "XY", "MT", "0")

_BLOCK_CALLS = 2**23


class CallSource(Protocol):
    """Calls that are read a block at a time. A numpy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, variants_and_samples: tuple[slice, slice], /) -> Calls: ...


@dataclass(frozen=True)
class Genotypes:
    """Some people's calls at some biallelic SNPs.

    Attributes:
        variants: A row per SNP. `id` is empty if it has none. `contig` is one of `AUTOSOMES`, `X`,
            `Y`, `XY` or `MT`, or `0` if unplaced. `position` is 0 if unknown. `ref` and `alt` are
            letters, or empty if never observed; in a .bim they are columns 6 and 5.
        samples: A row per person: `sample_id`, and `sex` as `male`, `female` or empty.
            An optional `from_vcf` marks those for whom `ref` is the genome's reference allele.
        calls: Copies of `alt`, shaped (variants, samples), or `MISSING` or `ABSENT`. A haploid
            call counts as a homozygote.
        merged: The people come from separate files, so each has their own probes, strand and
            build, and one SNP may take several rows.
        from_downloads: Those files are per-person downloads, which never shared a physical plate.
    """

    variants: pd.DataFrame
    samples: pd.DataFrame
    calls: CallSource
    merged: bool = False
    from_downloads: bool = False

    def select(self, samples: slice | Integers) -> Self:
        """These people alone, in the order given. Nothing is read until it is asked for."""
        columns = np.arange(len(self.samples))[samples]
        calls = (
            self.calls[:, samples]
            if isinstance(self.calls, np.ndarray)
            else _Columns(self.calls, columns)
        )
        return replace(self, samples=self.samples.iloc[columns].reset_index(drop=True), calls=calls)

    def named(self, sample_ids: Iterable[str]) -> Self:
        """`select`, by ID. Everyone must be there."""
        ids = pd.Series(range(len(self.samples)), self.samples["sample_id"])
        return self.select(ids[list(sample_ids)].to_numpy())

    def calls_at(self, rows: Integers) -> Calls:
        """Everyone's calls at these variants, in the order given."""
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        calls = np.empty((len(rows), len(self.samples)), np.int8)
        for span, block in self.blocks():
            within = slice(*np.searchsorted(ascending, (span.start, span.stop)))
            calls[order[within]] = block[ascending[within] - span.start]
        return calls

    def load(self) -> Self:
        """The same dataset with `calls` as one array in memory."""
        if isinstance(self.calls, np.ndarray):
            return self
        calls = np.empty(self.calls.shape, np.int8)
        for rows, block in self.blocks():
            calls[rows] = block
        return replace(self, calls=calls)

    def blocks(self) -> Iterator[tuple[slice, Calls]]:
        """Everyone's calls, for some consecutive variants at a time, with the rows they are in."""
        height = block_height(len(self.samples))
        for rows in spans(len(self.variants), _chunk_height(self.calls) or height):
            calls = self.calls[rows, :]
            for part in spans(len(calls), height):
                yield slice(rows.start + part.start, rows.start + part.stop), calls[part]


def _chunk_height(calls: CallSource) -> int | None:
    """How many variants a source must decompress together, if it says."""
    return getattr(calls, "chunk_height", None)


def block_height(samples: int) -> int:
    """How many variants of this many people to hold in memory at once."""
    return max(1, _BLOCK_CALLS // max(1, samples))


@dataclass(frozen=True)
class _Columns:
    """Some columns of calls that are still on disk."""

    source: CallSource
    columns: Integers

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], len(self.columns)

    @property
    def chunk_height(self) -> int | None:
        return _chunk_height(self.source)

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        rows, wanted = key[0], self.columns[key[1]]
        variants = range(self.shape[0])[rows]
        if not len(wanted):
            return np.empty((len(variants), 0), np.int8)
        covered = slice(int(wanted.min()), int(wanted.max()) + 1)
        if np.array_equal(wanted, np.arange(covered.start, covered.stop)):
            return self.source[rows, covered]
        # A few scattered people can span a whole file, which must not be in memory at once.
        calls = np.empty((len(variants), len(wanted)), np.int8)
        height = self.chunk_height or block_height(covered.stop - covered.start)
        for part in spans(len(variants), height):
            some = variants[part]
            block = self.source[some.start : some.stop : some.step, covered]
            calls[part] = block[:, wanted - covered.start]
        return calls
