"""PLINK 2 sets: .pgen, .pvar and .psam. Hard calls are read, and dosages are not."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pgenlib import PgenReader

from pipeline.arrays import Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.multiallelic import Split, SplitCalls
from pipeline.genotypes.formats.on_disk import open_calls
from pipeline.genotypes.formats.set_tables import BIM, FAM, read_samples, read_variants


def read_pgen(pgen: Path, pvar: Path, psam: Path) -> Genotypes:
    """Open a PLINK 2 set."""
    sites, samples = read_variants(pvar, BIM), read_samples(psam, FAM)
    variants, split = Split.of(sites)
    alleles = sites["alt"].str.count(",").to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def open_plain(plain: Path) -> Genotypes:
        read = _Reader(pgen, plain, len(samples), offsets)
        # Records vary in length, so only reading the last one shows that the file is whole.
        read(slice(len(sites) - 1, len(sites)), slice(None))
        return Genotypes(variants, samples, SplitCalls(read, split, len(samples)))

    return open_calls(pgen, open_plain)


@dataclass(frozen=True)
class _Reader:
    path: Path
    plain: Path
    samples: int
    allele_offsets: Integers

    def __call__(self, sites: slice, samples: slice) -> Integers:
        people, order = np.unique(
            np.arange(self.samples, dtype=np.uint32)[samples], return_inverse=True
        )
        alleles = np.empty((sites.stop - sites.start, 2 * len(people)), np.int32)
        try:
            with PgenReader(
                bytes(self.plain),
                raw_sample_ct=self.samples,
                variant_ct=len(self.allele_offsets) - 1,
                sample_subset=people,
                allele_idx_offsets=self.allele_offsets,
            ) as reader:
                reader.read_alleles_range(sites.start, sites.stop, alleles)
        except RuntimeError as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"{self.path}: is truncated, damaged or from another set ({cause}); "
                "copy the set again"
            ) from error
        return alleles.astype(np.int16).reshape(len(alleles), -1, 2).take(order, axis=1)
