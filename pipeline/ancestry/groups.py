"""What is sure where regions cannot be told apart: the smallest group that holds the share.

A group's range follows from the published ranges alone. It has at least what its continent's lower
end leaves once every other region there has taken its upper end. So it is the same under every
method, agrees with every other range, and is if anything too wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.arrays import Floats, Integers

LEAST_MAIN = 0.05
"""Under this a share is a trace, and stays out of headlines."""

MIXED = "mixed"
"""The label of someone who is surely of several continents, and not surely mostly of one."""

# Regions join a group until it keeps this much of the lower end that all of them together have.
_KEPT = 0.8


@dataclass(frozen=True)
class Group:
    """Regions of one continent whose joint share is sure for a person, though none's own is.

    Attributes:
        regions: Their numbers, the likeliest first.
        continent: Its number.
        is_continent: Whether they are all of its regions.
        estimate, low, high: Their joint share, and its likely range.
    """

    regions: tuple[int, ...]
    continent: int
    is_continent: bool
    estimate: float
    low: float
    high: float

    def name(self, regions: Sequence[str], continents: Sequence[str]) -> str:
        """Its continent's name, or its regions' in alphabetical order."""
        if self.is_continent:
            return continents[self.continent]
        return " or ".join(sorted(regions[region] for region in self.regions))


def is_sure(estimate: Any, low: Any) -> Any:
    """Whether a share, or each of an array, is more than a trace and its range keeps half of it."""
    return (estimate >= LEAST_MAIN) & (low >= estimate / 2)


def sure_groups(regions: Floats, continents: Floats, region_continent: Integers) -> list[Group]:
    """One person's groups, largest first. A continent has one at most.

    Args:
        regions, continents: The estimate, low and high, each (3, groups).
        region_continent: Each region's continent, numbered from 0.

    >>> regions = np.array([[0.9, 0.1, 0], [0, 0, 0], [1, 1, 0.01]])
    >>> (group,) = sure_groups(regions, np.array([[1], [0.99], [1]]), np.zeros(3, int))
    >>> group.name(["GBR", "CEU", "FIN"], ["EUR"]), group.low
    ('CEU or GBR', 0.98)
    """
    estimate, low, high = regions
    unsure = ~is_sure(estimate, low)
    groups = []
    for continent in np.unique(region_continent[unsure & (estimate >= LEAST_MAIN)]):
        inside = region_continent == continent
        members = np.flatnonzero(inside & unsure)
        members = members[np.lexsort((-high[members], -(estimate + high)[members]))]
        estimates, lows, highs = regions[:, members].cumsum(axis=1)
        _, least, most = continents[:, continent]
        lows = np.maximum(lows, least - (high[inside].sum() - highs))
        highs = np.minimum(highs, most - (low[inside].sum() - low[members].cumsum()))
        last = max(1, int(np.argmax(lows >= _KEPT * lows[-1])))
        if last < len(members) and is_sure(estimates[last], lows[last]):
            share = min(estimates[last], 1)
            figures = share, min(lows[last], share), np.clip(highs[last], share, 1)
            chosen = tuple(members[: last + 1].tolist())
            whole = len(chosen) == np.count_nonzero(inside)
            groups.append(Group(chosen, int(continent), whole, *np.round(figures, 6).tolist()))
    return sorted(groups, key=lambda group: -group.estimate)


def label(lows: Sequence[tuple[str, float]], continent_high: Floats) -> str:
    """The first name whose share is surely over a half; else `MIXED` if that is sure; else empty.

    Args:
        lows: Names and the lower ends of their ranges: regions, then groups, then continents.
        continent_high: The upper ends of the continents' ranges.

    >>> label([("GBR", 0.0), ("CEU or GBR", 0.98), ("EUR", 0.99)], np.array([1.0]))
    'CEU or GBR'
    >>> label([("EUR", 0.4)], np.array([0.6, 0.6])), label([("EUR", 0.4)], np.array([1.0, 0.6]))
    ('mixed', '')
    """
    mixed = continent_high.max() <= 1 - LEAST_MAIN
    return next((name for name, low in lows if low > 0.5), MIXED if mixed else "")
