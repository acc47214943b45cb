"""Allele counts per region: all that the fit needs to know of the references."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Calls, Integers


@dataclass(frozen=True)
class AlleleCounts:
    """Alternate alleles and called alleles (two per call), both shaped (variants, regions)."""

    alternate: NDArray[np.int32]
    called: NDArray[np.int32]


def count_alleles(calls: Calls, sample_region: Integers, regions: int) -> AlleleCounts:
    """Count the alleles of each region's members. A region without members counts zero."""
    alternate = np.zeros((regions, len(calls)), np.int32)
    called = np.zeros_like(alternate)
    for region in np.unique(sample_region):
        members = calls[:, sample_region == region]
        alternate[region] = np.maximum(members, 0).sum(axis=1, dtype=np.int32)
        called[region] = 2 * (members >= 0).sum(axis=1, dtype=np.int32)
    return AlleleCounts(alternate.T, called.T)
