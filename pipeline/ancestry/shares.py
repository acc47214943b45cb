"""The results of a fit, by region and by continent."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Flags, Floats, Integers

TAIL = 0.025
"""The chance that a likely range aims to leave on each side."""

# The posterior median jumps when a region is as likely absent as present; the mean of this many
# percentiles around it does not.
_SMOOTHING = 40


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

    def ranged(estimate: Floats, replicates: Floats) -> Floats:
        if replicates.shape[1]:
            low, high = np.quantile(replicates, [TAIL, 1 - TAIL], axis=1)
        else:
            low = high = np.full(estimate.shape, np.nan)
        return np.stack([estimate, np.minimum(low, estimate), np.maximum(high, estimate)])

    totals = by_continent(replicates, region_continent)
    regions = ranged(estimate, replicates)
    continents = ranged(by_continent(estimate, region_continent), totals)
    for person in range(len(estimate)):
        own = regions[:, person], continents[:, person]
        regions[:, person], continents[:, person] = reconciled(*own, region_continent)
    return Estimates(
        Shares(regions[0], regions[1], regions[2], replicates),
        Shares(continents[0], continents[1], continents[2], totals),
        converged,
    )


def widened(low: Floats, high: Floats, foreign: Floats, absent: Floats) -> tuple[Floats, Floats]:
    """Ranges (samples, groups) that allow for what the fit could not know.

    Ranges that agreed with each other still do.

    Args:
        low, high: Their ends.
        foreign: The most of each sample's fitted ancestry that may not be their own, under 1.
        absent: The most of their own that may belong to none of the groups.

    >>> low, high = np.array([[0.7, 0.1]]), np.array([[0.9, 0.3]])
    >>> np.round(widened(low, high, np.array([0.25]), np.array([0.1])), 2).tolist()
    [[[0.5, 0.0]], [[1.0, 0.4]]]
    """
    own = (1 - foreign[:, None]).astype(low.dtype)
    low = ((low - (1 - own)) / own - absent[:, None].astype(low.dtype)).clip(0, low)
    return low, (high / own).clip(max=1)


def smoothed_quantiles(ordered: Floats, maximum: Floats) -> Floats:
    """Smoothed percentiles (levels, groups) of sorted draws (groups, a multiple of 100).

    A row of zeros comes first, and the top percentile plus `maximum` last, so that the rows span
    any total that may be asked for.
    """
    percentiles = ordered.reshape(len(ordered), 100, -1).mean(axis=2, dtype=np.float64).T
    first, last = percentiles[:1], percentiles[-1:]
    padded = np.concatenate([first.repeat(_SMOOTHING, 0), percentiles, last.repeat(_SMOOTHING, 0)])
    sums = padded.cumsum(axis=0)
    means = (sums[_SMOOTHING:] - sums[:-_SMOOTHING]) / _SMOOTHING
    return np.concatenate([np.zeros_like(first), means, last + maximum])


def central_shares(regions: Floats, continents: Floats, region_continent: Integers) -> Floats:
    """One person's estimate by region, from `smoothed_quantiles` of regions and of continents.

    Among estimates with a given total, the expected absolute error is least when every share sits
    at the same percentile of its own posterior. That rule divides the whole among the continents,
    and then each continent among its regions.
    """
    estimate = np.zeros(len(region_continent))
    for continent, total in enumerate(_quantile_with_total(continents, 1.0)):
        inside = region_continent == continent
        estimate[inside] = _quantile_with_total(regions[:, inside], total)
    return estimate


def _quantile_with_total(quantiles: Floats, total: float) -> Floats:
    """Interpolate between the rows of `quantiles` to find the one that sums to `total`."""
    sums = quantiles.sum(axis=1)
    above = min(max(int(np.searchsorted(sums, total)), 1), len(sums) - 1)
    part = (total - sums[above - 1]) / max(sums[above] - sums[above - 1], 1e-12)
    below = quantiles[above - 1]
    row: Floats = below + min(max(part, 0), 1) * (quantiles[above] - below)
    return np.clip(row, 0, 1)


def reconciled(
    regions: Floats, continents: Floats, region_continent: Integers
) -> tuple[Floats, Floats]:
    """Narrow one person's ranges until no upper end exceeds what the other lower ends leave.

    Args:
        regions, continents: The estimate, low and high, each (3, groups).
        region_continent: Each region's continent, numbered from 0.
    """
    regions, continents = regions.copy(), continents.copy()
    lows_inside = by_continent(regions[1], region_continent)
    continents[1] = np.maximum(continents[1], lows_inside)
    continents[2] = np.minimum(continents[2], 1 - continents[1].sum() + continents[1])
    room = (continents[2] - lows_inside)[region_continent]
    regions[2] = np.minimum(regions[2], regions[1] + room)
    for estimate, low, high in (regions, continents):  # Against rounding.
        low[:], high[:] = np.minimum(low, estimate), np.maximum(high, estimate)
    return regions, continents
