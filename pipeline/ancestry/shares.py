"""The results of a fit, by region and by continent."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Flags, Floats, Integers

TAIL = 0.025
"""The chance that a likely range aims to leave on each side."""


@dataclass(frozen=True)
class Shares:
    """Shares of ancestry in some groups, which are regions or continents.

    Attributes:
        estimate: (samples, groups); each row sums to 1.
        low, high: The likely range, which holds the estimate. NaN if the method takes its ranges
            from resamples and there were none.
        replicates: The bootstrap replicates, (samples, resamples, groups).
    """

    estimate: Floats
    low: Floats
    high: Floats
    replicates: Floats


@dataclass(frozen=True)
class Estimates:
    """Some people's ancestry. That of a person who has not `converged` must not be published."""

    regions: Shares
    continents: Shares
    converged: Flags


def by_continent(shares: Floats, region_continent: Integers) -> Floats:
    """Sum the last axis, of regions, into continents."""
    membership = region_continent[:, None] == np.arange(region_continent.max() + 1)
    totals: Floats = np.minimum(shares @ membership, 1)
    return totals


def from_replicates(
    estimate: Floats, replicates: Floats, region_continent: Integers, converged: Flags
) -> Estimates:
    """Give `estimate` the percentile ranges of `replicates`, widened if need be to hold it."""

    def shares(estimate: Floats, replicates: Floats) -> Shares:
        if replicates.shape[1]:
            low, high = np.quantile(replicates, [TAIL, 1 - TAIL], axis=1)
        else:
            low = high = np.full(estimate.shape, np.nan)
        return Shares(estimate, np.minimum(low, estimate), np.maximum(high, estimate), replicates)

    continents = (by_continent(values, region_continent) for values in (estimate, replicates))
    return Estimates(shares(estimate, replicates), shares(*continents), converged)
