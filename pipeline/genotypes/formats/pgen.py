"""PLINK 2 sets: .pgen, .pvar and .psam. Hard calls are read, and dosages are not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pgenlib import PgenReader

from pipeline.arrays import Flags, Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import open_calls
from pipeline.genotypes.formats.multiallelic import Split, split_fields
from pipeline.genotypes.formats.sets import BIM, FAM, read_samples, read_variants


def read_pgen(pgen: Path, pvar: Path, psam: Path) -> Genotypes:
    """Open a PLINK 2 set."""
    sites, samples = read_variants(pvar, BIM), read_samples(psam, FAM)
    variants, split = Split.of(sites)
    alleles = sites["alt"].str.count(",").to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def open_plain(plain: Path) -> Genotypes:
        file = _PgenFile(pgen, plain, len(samples), offsets)
        # Records vary in length, so only reading the last one shows that the file is whole.
        file.alleles(slice(len(sites) - 1, len(sites)), slice(0, len(samples)))
        with file.open(slice(0, 1)) as reader:
            phased = file.phased if reader.hardcall_phase_present() else None
        return Genotypes(
            variants, samples, **split_fields(split, len(samples), file.alleles, phased)
        )

    return open_calls(pgen, open_plain)


@dataclass(frozen=True)
class _PgenFile:
    path: Path
    plain: Path
    samples: int
    allele_offsets: Integers

    def alleles(self, sites: slice, samples: slice) -> Integers:
        alleles = np.empty((sites.stop - sites.start, 2 * (samples.stop - samples.start)), np.int32)
        with self.open(samples) as reader:
            reader.read_alleles_range(sites.start, sites.stop, alleles)
        return alleles.astype(np.int16).reshape(len(alleles), -1, 2)

    def phased(self, sites: slice, samples: slice) -> Flags:
        phased = np.empty((sites.stop - sites.start, samples.stop - samples.start), np.uint8)
        alleles = np.empty((len(phased), 2 * phased.shape[1]), np.int32)
        with self.open(samples) as reader:
            reader.read_alleles_and_phasepresent_range(sites.start, sites.stop, alleles, phased)
        return phased != 0

    @contextmanager
    def open(self, samples: slice) -> Iterator[PgenReader]:
        try:
            with PgenReader(
                bytes(self.plain),
                raw_sample_ct=self.samples,
                variant_ct=len(self.allele_offsets) - 1,
                sample_subset=np.arange(samples.start, samples.stop, dtype=np.uint32),
                allele_idx_offsets=self.allele_offsets,
            ) as reader:
                yield reader
        except RuntimeError as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"{self.path}: is truncated, damaged or from another set ({cause}); "
                "copy the set again"
            ) from error
