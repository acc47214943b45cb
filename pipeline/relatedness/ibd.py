"""Shares of the genome identical by descent within one population, as PLINK estimates them.

This is the method of moments of Purcell et al. (2007). It assumes that both people come from the
population whose allele counts it is given.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.relatedness.sharing import Sharing


@dataclass(frozen=True)
class ChanceSharing:
    """The chance that a SNP has so many alleles alike (IBS), given so many by descent (IBD)."""

    ibs0_given_ibd0: float
    ibs1_given_ibd0: float
    ibs1_given_ibd1: float

    @classmethod
    def of(cls, alternate: Integers, called: Integers) -> Self:
        """From a population's allele counts at each SNP, drawing alleles without replacement.

        As in PLINK, SNPs that do not vary are passed over here, though pairs are compared at them.
        They add a background to everyone's P(IBD2).
        """
        usable = (called >= 4) & (alternate > 0) & (alternate < called)
        total, x = called[usable].astype(float), alternate[usable].astype(float)
        y = total - x
        two_draws = total * (total - 1)
        four_draws = two_draws * (total - 2) * (total - 3)
        chances = (
            2 * x * (x - 1) * y * (y - 1) / four_draws,
            4 * x * y * ((x - 1) * (x - 2) + (y - 1) * (y - 2)) / four_draws,
            2 * x * y / two_draws,
        )
        return cls(*(chance.sum() / max(len(chance), 1) for chance in chances))


def plink_ibd(sharing: Sharing, chance: ChanceSharing) -> tuple[Floats, Floats]:
    """P(IBD1) and P(IBD2) of each pair, held within 0 to 1; NaN if nothing can be said."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ibd0 = sharing.ibs0 / sharing.called / chance.ibs0_given_ibd0
        ibs1_left = sharing.ibs1 / sharing.called - ibd0 * chance.ibs1_given_ibd0
        ibd1 = ibs1_left / chance.ibs1_given_ibd1
        shares = np.stack([ibd0, ibd1, 1 - ibd0 - ibd1])
        # A share above 1 takes all. Otherwise negative ones go, and the rest are scaled.
        above = shares > 1
        shares = np.where(above.any(axis=0), above & (above.cumsum(axis=0) == 1), shares.clip(0))
        shares /= shares.sum(axis=0)
    return shares[1], shares[2]
