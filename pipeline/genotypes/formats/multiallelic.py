"""Sites with any number of alleles, as biallelic rows: one for each alternate allele."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.genotypes.dataset import ABSENT, MISSING, UNPHASED, LazyArray, block_height
from pipeline.genotypes.formats.spool import spool
from pipeline.genotypes.masking import HAPLOID, R2_KEYS, Evidence, filter_verdict, mask_calls
from pipeline.genotypes.normalise import allele_name
from pipeline.genotypes.strings import Text, as_text, info_numbers, map_text

NO_SECOND_ALLELE = -2
"""In a haploid call, as VCF Zarr has it. Any other negative number is no call."""


@dataclass(frozen=True)
class Split:
    """For each biallelic row: the number of its site, that of its `alt` there (from 1), and how
    many alternate alleles the site lists."""

    sites: Integers
    alleles: Integers
    listed: Integers

    @classmethod
    def of(cls, alts: Text) -> tuple[pa.Array, Self]:
        """Split sites whose `alts` are listed between commas. Also returns each row's `alt`."""
        lists = pc.split_pattern(as_text(alts), ",")
        numbers, offsets = np.asarray(pc.list_parent_indices(lists)), np.asarray(lists.offsets)
        alleles = np.arange(len(numbers)) - offsets[numbers] + 1
        names = map_text(lists.flatten(), allele_name, pa.large_string())
        kept = (alleles == 1) | np.asarray(pc.not_equal(names, ""))
        return names.filter(kept), cls(
            numbers[kept], alleles[kept], np.diff(offsets)[numbers[kept]]
        )


def split_variants(sites: pd.DataFrame) -> tuple[pd.DataFrame, Split]:
    """The biallelic rows of a variants table whose `alt` lists alleles between commas."""
    alts, split = Split.of(sites["alt"])
    return sites.iloc[split.sites].reset_index(drop=True).assign(alt=alts.to_pandas()), split


def site_evidence(filters: Text, info: Text) -> tuple[Integers, Floats | None]:
    """`Evidence.verdicts` and `.r2`, from the FILTER and INFO columns of a VCF or a .pvar."""
    verdicts = np.asarray(map_text(filters, filter_verdict, pa.int8()))
    if np.isnan(r2 := info_numbers(info := as_text(info), R2_KEYS)).all():
        return verdicts, None
    # Minimac gives an R2 to the array's own SNPs too, whose calls do not rest on it.
    typed = np.asarray(pc.match_substring_regex(info, r"(^|;)TYPED(_ONLY)?(;|$)"))
    return verdicts, np.where(typed, np.nan, r2)


def count_allele(genotypes: Integers, alleles: Integers) -> Calls:
    """Copies of each row's allele, from allele numbers shaped (rows, samples, ploidy).

    A half call, or one of more than two alleles, is `MISSING`. Someone who carries another
    alternate allele is `ABSENT`: the probe worked, but this row cannot say what it found.
    """
    first = genotypes[..., 0]
    second = genotypes[..., min(1, genotypes.shape[2] - 1)]
    second = np.where(second == NO_SECOND_ALLELE, first, second)
    calls: Calls = np.add(first == alleles[:, None], second == alleles[:, None], dtype=np.int8)
    calls[np.add(first > 0, second > 0, dtype=np.int8) != calls] = ABSENT
    polyploid = (genotypes[..., 2:] != NO_SECOND_ALLELE).any(axis=2)
    calls[(first < 0) | (second < 0) | polyploid] = MISSING
    return calls


type AlleleReader = Callable[[slice, slice], Integers]
"""Gives the allele numbers, shaped (sites, samples, ploidy), of slices of sites and samples."""

type PhaseReader = Callable[[slice, slice], Flags]
"""Gives, for the same slices, which calls are phased."""


def split_fields(
    path: Path,
    split: Split,
    samples: int,
    alleles: AlleleReader,
    phased: PhaseReader | None,
    evidence: Callable[[slice], Evidence] | None = None,
) -> dict[str, Any]:
    """The per-call fields of the biallelic rows of the file at `path`.

    They are lazy, unless the file has `evidence` for slices of rows, which is weighed now and once.
    """
    shape, everyone = (len(split.sites), samples), slice(0, samples)
    read = partial(_read_split, split, alleles)
    if evidence:

        def block(rows: slice) -> dict[str, NDArray[Any]]:
            return mask_calls(*read(phased, rows, everyone), evidence(rows))

        return spool(path, samples, map(block, spans(shape[0], block_height(4 * samples))))
    fields = {"calls": LazyArray(lambda *key: read(None, *key)[0], shape)}
    if phased:
        fields["phase"] = LazyArray(lambda *key: read(phased, *key)[1].clip(UNPHASED), shape)
    return fields


def _read_split(
    split: Split, read: AlleleReader, phased: PhaseReader | None, rows: slice, columns: slice
) -> tuple[Calls, Calls]:
    """The calls, and their phase as `mask_calls` takes it."""
    sites, alleles = split.sites[rows], split.alleles[rows]
    calls, phase = np.full((2, len(sites), columns.stop - columns.start), UNPHASED, np.int8)
    for part in spans(len(sites), block_height(calls.shape[1])):
        covered = slice(int(sites[part][0]), int(sites[part][-1]) + 1)
        genotypes = read(covered, columns)[sites[part] - covered.start]
        calls[part] = count_allele(genotypes, alleles[part])
        if phased:
            known = phased(covered, columns)[sites[part] - covered.start] & (calls[part] >= 0)
            phase[part] = np.where(known, genotypes[..., 0] > 0, UNPHASED)
        phase[part][(genotypes[..., 1:2] == NO_SECOND_ALLELE).all(axis=2)] = HAPLOID
    return calls, phase
