"""References whose own region is poorly recovered when they are left out.

A low share of the own region is not enough. Between neighbours as close as Britain and north-west
Europe, a third of sound references get the other region outright. What marks a wrong label is that
the share goes further away than it does for the region's other members, and than noise explains.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.panel.spread import INDEPENDENT_SHARE, usual_spread
from pipeline.panel.thresholds import PanelThresholds

# Standard errors between a region's typical member and the half-way point to another region.
_TELLS_APART = 2.5
_TIMES_USUAL = 1.5
# Wrong labels can drag a whole region's shares down, and must not hide behind that.
_LEAST_USUAL_SHARE = 0.2


@dataclass(frozen=True)
class Recovery:
    """A verdict on each reference.

    Attributes:
        distance: From the estimate to the labelled region, as the root of an Fst. All of another
            region is the root of the Fst between the two, and half of it is half as far.
        limit: The greatest sound `distance` in that person's region.
        low_share: Their own region's share is far below that of its median member.
    """

    distance: Floats
    limit: Floats
    low_share: Flags

    @classmethod
    def judge(
        cls,
        shares: Floats,
        sample_region: Integers,
        fst: Floats,
        snps: int,
        thresholds: PanelThresholds,
    ) -> Self:
        """Judge leave-one-out `shares`, shaped (samples, regions), from a panel of `snps`."""
        moved = shares - np.eye(len(fst))[sample_region]
        distance = np.sqrt((-((moved @ fst) * moved).sum(axis=1) / 2).clip(0))
        limit, low_share = np.empty(len(shares)), np.empty(len(shares), np.bool_)
        for region in np.unique(sample_region):
            members = sample_region == region
            own, usual = shares[members, region], np.median(distance[members])
            fence = usual + thresholds.share_deviations * usual_spread(distance[members] - usual)
            limit[members] = max(
                min(float(fence), thresholds.distinct_fst**0.5),
                _TIMES_USUAL * float(usual),
                resolvable_fst(len(own), snps) ** 0.5,
            )
            low_share[members] = own < thresholds.own_share * max(
                np.median(own), _LEAST_USUAL_SHARE
            )
        return cls(distance, limit, low_share)

    @property
    def failed(self) -> Flags:
        return self.low_share & (self.distance > self.limit)

    @property
    def doubtful(self) -> Flags:
        """Those whom a small change to the panel might fail."""
        return self.distance > self.limit / 2


def resolvable_fst(people: int, snps: int) -> float:
    """The least Fst at which two regions of so many people seldom take each other's members.

    Per standardised SNP, their frequencies differ by a mean square of D = 2 Fst, and by 1 / people
    more from sampling. Over M independent SNPs, a member is then sqrt(M D^2 / 2 / (D + 1 / people))
    standard errors from the half-way point. This solves that for D.
    """
    independent, squared = INDEPENDENT_SHARE * snps, _TELLS_APART**2
    root = (squared**2 + 2 * squared * independent / people) ** 0.5
    return float((squared + root) / independent / 2)
