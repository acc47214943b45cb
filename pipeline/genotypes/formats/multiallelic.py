"""Sites with any number of alleles, as biallelic rows: one for each alternate allele."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Calls, Flags, Integers, spans
from pipeline.genotypes.dataset import ABSENT, MISSING, UNPHASED, LazyArray, block_height
from pipeline.genotypes.normalise import allele_name
from pipeline.genotypes.strings import as_text, map_text

NO_SECOND_ALLELE = -2
"""In a haploid call, as VCF Zarr has it. Any other negative number is no call."""


@dataclass(frozen=True)
class Split:
    """For each biallelic row, the number of its site and that of its `alt` there (from 1)."""

    sites: Integers
    alleles: Integers

    @classmethod
    def of(cls, sites: pd.DataFrame) -> tuple[pd.DataFrame, Self]:
        """Split a variants table whose `alt` lists alleles between commas."""
        lists = pc.split_pattern(as_text(sites["alt"]), ",")
        numbers = np.asarray(pc.list_parent_indices(lists))
        alleles = np.arange(len(numbers)) - np.asarray(lists.offsets)[numbers] + 1
        names = map_text(lists.flatten(), allele_name, pa.large_string())
        kept = (alleles == 1) | np.asarray(pc.not_equal(names, ""))
        variants = sites.iloc[numbers[kept]].reset_index(drop=True)
        variants["alt"] = names.filter(kept).to_pandas()
        return variants, cls(numbers[kept], alleles[kept])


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
    split: Split, samples: int, alleles: AlleleReader, phased: PhaseReader | None
) -> dict[str, Any]:
    """The lazy `calls` of the biallelic rows, and their `phase` if the file has any."""
    shape = len(split.sites), samples
    fields = {"calls": LazyArray(partial(_read_split, split, alleles, None), shape)}
    if phased:
        fields["phase"] = LazyArray(partial(_read_split, split, alleles, phased), shape)
    return fields


def _read_split(
    split: Split, read: AlleleReader, phased: PhaseReader | None, rows: slice, columns: slice
) -> Calls:
    """The calls or, given `phased`, their phase."""
    sites, alleles = split.sites[rows], split.alleles[rows]
    values = np.empty((len(sites), columns.stop - columns.start), np.int8)
    for part in spans(len(sites), block_height(values.shape[1])):
        covered = slice(int(sites[part][0]), int(sites[part][-1]) + 1)
        genotypes = read(covered, columns)[sites[part] - covered.start]
        values[part] = count_allele(genotypes, alleles[part])
        if phased:
            known = phased(covered, columns)[sites[part] - covered.start] & (values[part] >= 0)
            values[part] = np.where(known, genotypes[..., 0] > 0, UNPHASED)
    return values
