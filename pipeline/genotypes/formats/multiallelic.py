"""Sites with any number of alleles, as biallelic rows: one for each alternate allele."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Calls, Integers, spans
from pipeline.genotypes.dataset import ABSENT, MISSING, block_height
from pipeline.genotypes.normalise import allele_name
from pipeline.genotypes.strings import as_text, map_text

NO_SECOND_ALLELE = -2
"""In a haploid call, as VCF Zarr and cyvcf2 have it. Any other negative number is no call."""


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


@dataclass(frozen=True)
class SplitCalls:
    """Lazy calls, over a function that reads allele numbers for slices of sites and samples."""

    read: Callable[[slice, slice], Integers]
    split: Split
    samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.split.sites), self.samples

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        sites, alleles = self.split.sites[key[0]], self.split.alleles[key[0]]
        calls = np.empty((len(sites), len(range(self.samples)[key[1]])), np.int8)
        for part in spans(len(sites), block_height(calls.shape[1])) if calls.size else ():
            first, last = int(sites[part].min()), int(sites[part].max())
            genotypes = self.read(slice(first, last + 1), key[1])
            calls[part] = count_allele(genotypes[sites[part] - first], alleles[part])
        return calls
