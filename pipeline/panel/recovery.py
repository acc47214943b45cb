"""References whose own region is poorly recovered when they are left out."""

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.panel.spread import usual_spread
from pipeline.panel.thresholds import PanelThresholds


def displacement(shares: Floats, sample_region: Integers, fst: Floats) -> Floats:
    """How far each estimate lies from the labelled region, as the root of an Fst.

    All of another region is the root of the Fst between the two, and half of it half as far.
    """
    moved = shares - np.eye(len(fst))[sample_region]
    return np.sqrt((-((moved @ fst) * moved).sum(axis=1) / 2).clip(0))


def poorly_recovered(
    shares: Floats, sample_region: Integers, fst: Floats, thresholds: PanelThresholds
) -> Flags:
    own = shares[np.arange(len(shares)), sample_region]
    distance = displacement(shares, sample_region, fst)
    failed = np.zeros(len(shares), np.bool_)
    for region in np.unique(sample_region):
        members = sample_region == region
        usual = np.median(distance[members])
        limit = usual + thresholds.share_deviations * max(
            usual_spread(distance[members] - usual), 0.01
        )
        failed[members] = (own[members] < thresholds.own_share * np.median(own[members])) & (
            distance[members] > limit
        )
    return failed
