"""A reference panel as the fit uses it: allele counts and shrunken frequencies per region."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.bootstrap import block_length
from pipeline.ancestry.frequencies import (
    AlleleCounts,
    corrected_frequencies,
    corrected_without_each,
    count_alleles,
)
from pipeline.ancestry.likelihood import Likelihood
from pipeline.arrays import Calls, Floats, Integers


@dataclass(frozen=True)
class Reference:
    """What the fit needs of a panel. It never changes, so threads may share it.

    Attributes:
        counts: The references' alleles.
        frequencies: Shrunken alternate allele frequencies, (variants, regions).
        alleles: Each region's usual number of called alleles at a SNP.
        region_continent: Each region's continent, numbered from 0.
        block: SNPs per bootstrap block.
    """

    counts: AlleleCounts
    frequencies: Floats
    alleles: Floats
    region_continent: Integers
    block: int

    def likelihood(self, calls: Calls, assays: Assays | None = None) -> Likelihood:
        """Return the likelihood of genotypes aligned to the panel. Empty regions are barred."""
        return Likelihood.of(calls, self.frequencies, self.alleles == 0, assays)

    def without(self, calls: Calls, sample_region: Integers) -> "Reference":
        """The reference less some of its members, given their calls and regions.

        It is identical to one prepared without them.
        """
        if not len(sample_region):
            return self
        regions, renumbered = np.unique(sample_region, return_inverse=True)
        gone = count_alleles(calls, renumbered, len(regions))
        alternate, called = self.counts.alternate.copy("F"), self.counts.called.copy("F")
        alternate.T[regions] -= gone.alternate.T
        called.T[regions] -= gone.called.T
        return _prepare(AlleleCounts(alternate, called), self.region_continent, self.block)

    def without_each(self, calls: Calls, sample_region: Integers) -> Iterator["Reference"]:
        """Nearly `without` each of these members in turn, and far quicker if regions are many.

        Each holds only until the next, and its `counts` still include that member.
        """
        counts = self.counts.alternate.T, self.counts.called.T
        for frequencies, alleles in corrected_without_each(*counts, calls, sample_region):
            yield replace(self, frequencies=frequencies.T, alleles=alleles)


def prepare_reference(
    counts: AlleleCounts, variants: pd.DataFrame, region_continent: Integers
) -> Reference:
    """Correct a panel's frequencies and size its bootstrap blocks.

    Args:
        counts: The references' allele counts.
        variants: The SNPs in genome order, with `contig` and `position`.
        region_continent: Each region's continent, numbered from 0.
    """
    return _prepare(counts, np.asarray(region_continent), block_length(variants))


def _prepare(counts: AlleleCounts, region_continent: Integers, block: int) -> Reference:
    # The kernels run along each region's SNPs, so those are kept adjacent in memory.
    alternate, called = (
        np.require(values, np.int32, ["F", "W"]) for values in (counts.alternate, counts.called)
    )
    frequencies, alleles = corrected_frequencies(alternate.T, called.T)
    return Reference(
        AlleleCounts(alternate, called), frequencies.T, alleles, region_continent, block
    )
