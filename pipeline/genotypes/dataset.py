"""The one dataset that every reader yields: calls, and named optional fields beside them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers, spans

MISSING = -1
"""The probe was assayed and gave no call."""

ABSENT = -2
"""The person's file has no usable call here, through no fault of their DNA: it lacks the probe,
or doubts its own call. This does not count against their call rate."""

UNPHASED = -1
NO_QUALITY = -1
HIGHEST_QUALITY = 99
HIGHEST_PL = 255

AUTOSOMES = tuple(str(number) for number in range(1, 23))
CONTIGS = (*AUTOSOMES, "X", "Y", "XY", "MT", "0")
PARENTS = ("father", "mother")

# Calls in memory at once while streaming: 8 MB, which with its temporaries stays in the cache.
_BLOCK_CALLS = 2**23


class Masked(IntEnum):
    """What a file said against one of its own calls, which was therefore not used."""

    NO = 0
    SITE_FILTER = 1
    SAMPLE_FILTER = 2
    DEPTH = 3
    QUALITY = 4
    IMPUTATION = 5


@dataclass(frozen=True)
class Field:
    """An array with a value per call: its type, its value where nothing is known, and any axes
    after (variants, samples)."""

    dtype: type[np.integer[Any]]
    fill: int
    axes: tuple[int, ...] = ()

    def filled(self, variants: int, samples: int) -> NDArray[Any]:
        """An array of this field in which nothing is known."""
        return np.full((variants, samples, *self.axes), self.fill, self.dtype)


FIELDS = {
    "calls": Field(np.int8, ABSENT),
    "phase": Field(np.int8, UNPHASED),
    "likelihoods": Field(np.uint8, 0, (3,)),
    "quality": Field(np.int8, NO_QUALITY),
    "masked": Field(np.int8, Masked.NO),
}
"""The per-call attributes of `Genotypes`. All but `calls` are optional."""


@dataclass(frozen=True)
class LazyArray:
    """A per-call field that stays on disk, and is sliced like an array: `lazy[rows, columns]`.

    Attributes:
        read: Returns the values for a slice of variants and a slice of samples. It is only given
            slices that are not empty, and have a start, a stop and no step.
        chunk_height: How many variants must be decompressed together, if that matters.
    """

    read: Callable[[slice, slice], NDArray[Any]]
    shape: tuple[int, ...]
    dtype: type[np.integer[Any]] = np.int8
    chunk_height: int | None = None

    def __getitem__(self, key: tuple[slice, slice], /) -> NDArray[Any]:
        rows, columns = range(self.shape[0])[key[0]], range(self.shape[1])[key[1]]
        if not rows or not columns:
            return np.empty((len(rows), len(columns), *self.shape[2:]), self.dtype)
        covered = (slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in (rows, columns))
        return self.read(*covered)[:: rows.step, :: columns.step]


type CallArray = NDArray[Any] | LazyArray


@dataclass(frozen=True)
class Genotypes:
    """Some people's calls at some biallelic SNPs.

    The per-call fields are shaped (variants, samples), and each is an array or a `LazyArray`.
    An optional one is None if the source does not have it.

    Attributes:
        variants: A row per SNP. `id` is empty if it has none. `contig` is one of `AUTOSOMES`, `X`,
            `Y`, `XY` or `MT`, or `0` if unplaced. `position` is 0 if unknown. `ref` and `alt` are
            letters, or empty if never observed; in a .bim they are columns 6 and 5. An optional
            `end` is the last position of a row that is a gVCF's reference block, and else 0.
        samples: A row per person: `sample_id`, and `sex` as `male`, `female` or empty.
            An optional `from_vcf` marks those for whom `ref` is the genome's reference allele.
            Optional `father` and `mother` are the sample IDs that the file declares, or empty.
        calls: Copies of `alt`, or `MISSING` or `ABSENT`. A haploid call counts as a homozygote.
        merged: The people come from separate files, so each has their own probes, strand and
            build, and one SNP may take several rows.
        from_downloads: Those files are per-person downloads, which never shared a physical plate.
        phase: The allele on the first haplotype (0 for `ref`, 1 for `alt`), or `UNPHASED`. The
            second haplotype has `calls - phase`.
        likelihoods: With a last axis for 0, 1 and 2 copies, as VCF's PL: -10 log10 of each
            genotype's likelihood over the best one's, up to `HIGHEST_PL`. Three zeros say nothing.
            They are kept where the call is masked for its quality.
        quality: As VCF's GQ, up to `HIGHEST_QUALITY`, or `NO_QUALITY`.
        masked: Why the file's call was not used, as a `Masked`.
        skipped: How many things of each kind the reader left out, such as odd rows, for the
            operator to know. It is stored with the plate, so it never holds a name.

    >>> variants = pd.DataFrame([dict(id="rs1", contig="1", position=5, ref="A", alt="G")])
    >>> samples = pd.DataFrame({"sample_id": ["Ann", "Bob"], "sex": ""})
    >>> plate = Genotypes(variants, samples, np.int8([[1, 2]]), phase=np.int8([[0, 1]]))
    >>> plate.named(["Bob"]).phase.tolist()
    [[1]]
    """

    variants: pd.DataFrame
    samples: pd.DataFrame
    calls: CallArray
    merged: bool = False
    from_downloads: bool = False
    phase: CallArray | None = None
    likelihoods: CallArray | None = None
    quality: CallArray | None = None
    masked: CallArray | None = None
    skipped: Mapping[str, int] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, CallArray]:
        """The per-call fields that are present, by name."""
        return {name: array for name in FIELDS if (array := getattr(self, name)) is not None}

    @cached_property
    def build(self) -> str | None:
        """`GRCh37`, `GRCh38` or None, judged from the positions, since headers can be wrong."""
        from pipeline.genotypes.genetic_map import detect_build  # which imports this module

        return detect_build(self.variants)

    @cached_property
    def centimorgans(self) -> Floats | None:
        """Each variant's genetic position on that build, or None if the positions are made up."""
        from pipeline.genotypes.genetic_map import centimorgans

        return centimorgans(self.variants)

    def with_fields(self, change: Callable[[CallArray], CallArray], **tables: Any) -> Self:
        """The dataset with `change` applied to each per-call field, and with new `tables`."""
        tables |= {name: change(array) for name, array in self.fields.items()}
        return replace(self, **tables)

    def select(self, samples: slice | Integers) -> Self:
        """These people alone, in the order given. Nothing is read until it is asked for."""
        columns = np.arange(len(self.samples))[samples]

        def selected(array: CallArray) -> CallArray:
            if isinstance(array, np.ndarray):
                return array[:, samples]
            shape = (array.shape[0], len(columns), *array.shape[2:])
            return replace(array, read=partial(_read_columns, array, columns), shape=shape)

        return self.with_fields(selected, samples=self.samples.iloc[columns].reset_index(drop=True))

    def named(self, sample_ids: Iterable[str]) -> Self:
        """`select`, by ID. Everyone must be there."""
        ids = pd.Series(range(len(self.samples)), self.samples["sample_id"])
        return self.select(ids[list(sample_ids)].to_numpy())

    def at(self, rows: Integers) -> Self:
        """These variants alone, in the order given, with every field in memory."""
        variants = self.variants.iloc[rows].reset_index(drop=True)
        return self.with_fields(partial(rows_of, rows=rows), variants=variants)

    def where(self, kept: Flags) -> Self:
        """The variants that are `kept`. Nothing is read until it is asked for."""
        rows = np.flatnonzero(kept)

        def chosen(array: CallArray) -> CallArray:
            if isinstance(array, np.ndarray):
                return array[rows]
            shape = (len(rows), *array.shape[1:])
            return replace(array, read=partial(_read_rows, array, rows), shape=shape)

        return self.with_fields(chosen, variants=self.variants[kept].reset_index(drop=True))

    def blanked(self, cells: Any) -> Self:
        """A copy in memory, with nothing known of the calls at this index."""
        copy = self.load().with_fields(np.array)
        for name, values in copy.fields.items():
            np.asarray(values)[cells] = FIELDS[name].fill
        return copy

    def calls_at(self, rows: Integers) -> Calls:
        """Everyone's calls at these variants, in the order given."""
        return rows_of(self.calls, rows)

    def load(self) -> Self:
        """The same dataset with every field in memory."""
        return self.with_fields(_loaded)

    def blocks(self) -> Iterator[tuple[slice, Calls]]:
        """Everyone's calls, for some consecutive variants at a time, with the rows they are in."""
        return blocks_of(self.calls)


def from_vcf(samples: pd.DataFrame) -> Flags:
    """That column of `Genotypes.samples`, which is false for everyone if it is not there."""
    return np.asarray(samples.get("from_vcf", [False] * len(samples)), np.bool_)


def block_height(samples: int) -> int:
    """How many variants of this many people to hold in memory at once."""
    return max(1, _BLOCK_CALLS // max(1, samples))


def blocks_of(array: CallArray) -> Iterator[tuple[slice, NDArray[Any]]]:
    """A per-call field, for some consecutive variants at a time, with the rows they are in."""
    height = block_height(array.shape[1])
    for rows in spans(array.shape[0], getattr(array, "chunk_height", None) or height):
        values = array[rows, :]
        for part in spans(len(values), height):
            yield slice(rows.start + part.start, rows.start + part.stop), values[part]


def rows_of(array: CallArray, rows: Integers) -> NDArray[Any]:
    """A copy of a per-call field at these variants, in the order given."""
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array[rows])
    order = np.argsort(rows, kind="stable")
    ascending = rows[order]
    values = np.empty((len(rows), *array.shape[1:]), array.dtype)
    for span, block in blocks_of(array):
        within = slice(*np.searchsorted(ascending, (span.start, span.stop)))
        values[order[within]] = block[ascending[within] - span.start]
    return values


def swap_alleles(name: str, values: NDArray[Any], swapped: Flags) -> NDArray[Any]:
    """A block of the field `name`, with `ref` and `alt` exchanged in the `swapped` rows."""
    if not swapped.any():
        return values
    if name == "likelihoods":
        return np.where(swapped[:, None, None], values[..., ::-1], values)
    if copies := {"calls": 2, "phase": 1}.get(name):
        return np.asarray(values + (copies - 2 * values) * (swapped[:, None] & (values >= 0)))
    return values


def _loaded(array: CallArray) -> NDArray[Any]:
    if isinstance(array, np.ndarray):
        return array
    values = np.empty(array.shape, array.dtype)
    for rows, block in blocks_of(array):
        values[rows] = block
    return values


def _read_rows(array: LazyArray, chosen: Integers, rows: slice, columns: slice) -> NDArray[Any]:
    wanted = chosen[rows]
    block = array.read(slice(int(wanted[0]), int(wanted[-1]) + 1), columns)
    return np.asarray(block[wanted - wanted[0]])


def _read_columns(array: LazyArray, chosen: Integers, rows: slice, columns: slice) -> NDArray[Any]:
    wanted = chosen[columns]
    covered = slice(int(wanted.min()), int(wanted.max()) + 1)
    if np.array_equal(wanted, np.arange(covered.start, covered.stop)):
        return array.read(rows, covered)
    # A few scattered people can span a whole file, which must not be in memory at once.
    values = np.empty((rows.stop - rows.start, len(wanted), *array.shape[2:]), array.dtype)
    for part in spans(len(values), array.chunk_height or block_height(covered.stop)):
        block = array.read(slice(rows.start + part.start, rows.start + part.stop), covered)
        values[part] = block[:, wanted - covered.start]
    return values
