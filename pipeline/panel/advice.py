"""Fst between regions, and advice on which regions to merge, split or enlarge."""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum, auto
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.arrays import Flags, Floats, Integers
from pipeline.panel.record import SMALL_REGION

# Two regions are indistinct if one's members, left out, get this mean share of the other, or if
# their Fst is under this. Advice removes nobody, so these limits affect no estimate.
_CONFUSED_SHARE = 0.15
_INDISTINCT_FST = 0.001
# The gap between two clusters, in within-cluster standard deviations, from which a split is
# advised. It lies above the gaps from cutting one normal distribution (2.7) or a cline (3.5).
SPLIT_SEPARATION = 4.5
# Each cluster needs this many members and this share of its region, so outliers do not count.
_MIN_CLUSTER = 5
_MIN_CLUSTER_SHARE = 0.1


class AdviceKind(StrEnum):
    INDISTINCT = auto()
    SPLITS = auto()
    SMALL = auto()


class Advice(NamedTuple):
    """A row of advice.tsv. `value` is the share, the gap or the size behind the advice."""

    kind: AdviceKind
    region: str
    other_region: str
    value: float
    advice: str
    clusters: tuple[int, ...] = ()  # For a split: each member's cluster, 1 or 2.


def hudson_fst(counts: AlleleCounts) -> Floats:
    """Return Hudson's Fst between all pairs of regions, as a ratio of sums (Bhatia et al. 2013).

    Each pair uses the SNPs called in both. It can be slightly negative, and is 0 with no such SNP.
    """
    called = (counts.called > 0).astype(float)
    frequency = counts.alternate / np.maximum(counts.called, 1)
    diversity = frequency * (1 - frequency) * counts.called / np.maximum(counts.called - 1, 1)
    one_way = frequency.T @ (called - frequency)
    within = diversity.T @ called
    between = one_way + one_way.T
    fst = np.divide(between - within - within.T, between, where=between > 0, out=0 * between)
    np.fill_diagonal(fst, 0)
    return np.asarray(fst)


def fst_table(fst: Floats, regions: Sequence[str]) -> pd.DataFrame:
    """Return the matrix `fst` as a row per pair: `region`, `other_region` and `fst`."""
    pairs = [(regions[a], regions[b], fst[a, b]) for a, b in combinations(range(len(regions)), 2)]
    return pd.DataFrame(pairs, columns=["region", "other_region", "fst"])


def indistinct_regions(
    shares: Floats,
    sample_region: Integers,
    fst: Floats,
    regions: Sequence[str],
    to_split: Collection[str] = (),
) -> Iterator[Advice]:
    """Advise merging regions with a low Fst, or that leave-one-out `shares` confuse.

    A region that is advised `to_split` is not also advised to merge: perhaps only one of its
    clusters resembles the other region.
    """
    means = pd.DataFrame(shares).groupby(sample_region).mean().to_numpy()
    for pair in combinations(range(len(regions)), 2):
        loser, gainer = max(pair, pair[::-1], key=lambda cell: means[cell])
        if (share := means[loser, gainer]) >= _CONFUSED_SHARE or fst[pair] < _INDISTINCT_FST:
            first, second = regions[loser], regions[gainer]
            remedy = "Consider merging them."
            if clustered := [name for name in (first, second) if name in to_split]:
                remedy = f"Split {' and '.join(clustered)} first, then compare them again."
            text = (
                f"{first} and {second} are hard to tell apart (Fst {fst[pair]:.4f}): members of "
                f"{first} get {share:.0%} {second} on average. {remedy}"
            )
            yield Advice(AdviceKind.INDISTINCT, first, second, share, text)


def split_region(region: str, scores: Floats, populations: pd.Series) -> Iterator[Advice]:
    """Advise splitting a region whose members form two clusters on a column of PCA `scores`."""
    least = max(_MIN_CLUSTER, int(np.ceil(_MIN_CLUSTER_SHARE * len(scores))))
    for number, column in enumerate(scores.T if len(scores) >= 2 * least else (), start=1):
        upper, separation = two_clusters(column, least)
        if separation >= SPLIT_SEPARATION:
            sides = [_describe(populations, side) for side in (upper, ~upper)]
            text = (
                f"{region} falls into clusters of {sides[0]} and {sides[1]} on its component "
                f"{number}, {separation:.1f} standard deviations apart. Consider splitting it."
            )
            yield Advice(
                AdviceKind.SPLITS, region, "", separation, text, tuple((2 - upper).tolist())
            )
            return


def small_regions(sample_region: Integers, regions: Sequence[str]) -> Iterator[Advice]:
    """Advise enlarging each region of under `SMALL_REGION` references."""
    for region, size in zip(regions, np.bincount(sample_region).tolist(), strict=True):
        if size < SMALL_REGION:
            text = (
                f"{region} has only {size} references. Add some, or merge it with a neighbour; "
                "keep its name as their population, or they may be taken for outliers."
            )
            yield Advice(AdviceKind.SMALL, region, "", size, text)


def two_clusters(values: Floats, least: int) -> tuple[Flags, float]:
    """Split `values` by exact two-means. Return the upper cluster, and the standardised gap."""
    ordered = np.sort(values - values.mean())
    below = np.arange(least, len(values) - least + 1)
    above = len(values) - below
    gaps = -ordered.cumsum()[below - 1] * (1 / below + 1 / above)
    explained = gaps**2 * below * above / len(values)
    best = explained.argmax()
    within = max(ordered @ ordered - explained[best], 1e-12) / (len(values) - 2)
    return values - values.mean() >= ordered[below[best]], float(gaps[best] / np.sqrt(within))


def _describe(populations: pd.Series, side: Flags) -> str:
    usual = f" (mostly {populations[side].mode()[0]})" if populations.nunique() > 1 else ""
    return f"{side.sum()} people{usual}"
