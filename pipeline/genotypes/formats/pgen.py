"""PLINK 2 sets: .pgen, .pvar and .psam."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pgenlib import PgenReader

from pipeline.arrays import Flags, Floats, Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import open_calls
from pipeline.genotypes.formats.multiallelic import site_evidence, split_fields, split_variants
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.sets import (
    BIM,
    FAM,
    VARIANT_COLUMNS,
    read_columns,
    read_samples,
    variants_of,
)
from pipeline.genotypes.masking import Evidence

# pgenlib does not say whether a file has dosages. So many sites, spread over it, are tried.
_SITES_TRIED = 200


def read_pgen(piece: Piece, options: Options) -> Genotypes:
    """Open a PLINK 2 set, with its phase, dosages, filters and imputation quality."""
    pgen, pvar, psam = piece
    table = read_columns(pvar, BIM, (*VARIANT_COLUMNS, "FILTER", "INFO"))
    sites, samples = variants_of(table), read_samples(psam, FAM)
    variants, split = split_variants(sites)
    nothing = pa.repeat("", len(table))
    verdicts, r2 = site_evidence(
        *(table[name] if name in table.column_names else nothing for name in ("FILTER", "INFO"))
    )
    alleles = sites["alt"].str.count(",").to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def open_plain(plain: Path) -> Genotypes:
        file = _PgenFile(pgen, plain, len(samples), offsets)
        # Records vary in length, so only reading the last one shows that the file is whole.
        file.alleles(slice(len(sites) - 1, len(sites)), slice(0, len(samples)))
        with file.open(slice(0, 1)) as reader:
            phased = file.phased if reader.hardcall_phase_present() else None
        tried = file.dosages(np.unique(np.linspace(0, len(sites) - 1, _SITES_TRIED, dtype=int)))
        has_dosages = bool((tried % 1 > 0).any())

        def evidence(rows: slice) -> Evidence:
            at = split.sites[rows]
            numbers = {"DS": file.dosages(at)} if has_dosages else {}
            return Evidence(numbers.get, verdicts[at], None if r2 is None else r2[at])

        speaks = has_dosages or verdicts.any() or r2 is not None
        fields = split_fields(
            pgen, split, len(samples), file.alleles, phased, evidence if speaks else None
        )
        return Genotypes(variants, samples, **fields)

    return open_calls(pgen, open_plain)


PGEN = Format("PLINK", one_by_one(read_pgen), ending=".pgen")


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
        return phased.astype(bool)

    def dosages(self, sites: Integers) -> Floats:
        """Copies of the alternate allele. NaN where there is none, or the site has more alleles."""
        biallelic = self.allele_offsets[sites + 1] - self.allele_offsets[sites] == 2
        found = np.empty((np.count_nonzero(biallelic), self.samples), np.float32)
        if len(found):
            with self.open(slice(0, self.samples)) as reader:
                reader.read_dosages_list(sites[biallelic].astype(np.uint32), found)
        dosages = np.full((len(sites), self.samples), np.nan, np.float32)
        dosages[biallelic] = np.where(found < 0, np.nan, found)
        return dosages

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
