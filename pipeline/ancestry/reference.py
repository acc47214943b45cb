"""A panel made ready for fitting."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.ancestry.bootstrap import block_length
from pipeline.ancestry.counts import AlleleCounts, count_alleles
from pipeline.ancestry.shrinkage import corrected_frequencies
from pipeline.arrays import Calls, Floats, Integers


@dataclass(frozen=True)
class Reference:
    """What the fit needs of a panel. It never changes, so threads may share it.

    Attributes:
        counts: The references' alleles.
        frequencies: Of the alternate allele, corrected for sampling noise; (variants, regions).
        region_continent: Each region's continent, numbered from 0.
        block: SNPs per bootstrap block.
    """

    counts: AlleleCounts
    frequencies: Floats
    region_continent: Integers
    block: int

    @cached_property
    def alleles(self) -> Floats:
        """Each region's mean number of called alleles."""
        total: Floats = self.counts.called.sum(axis=0) / len(self.frequencies)
        return total

    def without(self, calls: Calls, sample_region: Integers) -> "Reference":
        """The reference as if built without some of its members, given their calls and regions."""
        if not len(sample_region):
            return self
        gone = count_alleles(calls, sample_region, len(self.region_continent))
        counts = AlleleCounts(
            self.counts.alternate - gone.alternate, self.counts.called - gone.called
        )
        return replace(self, counts=counts, frequencies=_frequencies(counts))


def prepare_reference(
    counts: AlleleCounts, variants: pd.DataFrame, region_continent: Integers
) -> Reference:
    """Prepare a panel whose `variants` (with `contig` and `position`) are in genome order."""
    return Reference(
        counts, _frequencies(counts), np.asarray(region_continent), block_length(variants)
    )


def _frequencies(counts: AlleleCounts) -> Floats:
    return corrected_frequencies(
        np.ascontiguousarray(counts.alternate.T, np.float32),
        np.ascontiguousarray(counts.called.T, np.float32),
    ).T
