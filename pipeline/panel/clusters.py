"""Clusters within a region that become sources of their own, in place of being removed.

A region may hold several peoples, such as a few Finns among Tuscans. To a PCA the minority looks
like outliers, and so do wrong labels and admixed people. What tells them apart is that the minority
has allele frequencies of its own, which no mixture of the panel's other groups can imitate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from pipeline.arrays import Flags, Floats, Integers
from pipeline.panel.advice import SPLIT_SEPARATION, hudson_fst, two_clusters
from pipeline.panel.bits import BitFiles
from pipeline.panel.pca import INDEPENDENT_SHARE, MIN_FREQUENCY, principal_components
from pipeline.panel.refinement import Refinement, count_groups

MIN_SOURCE = 3
"""The fewest people in a cluster. Two may be no more than distant relatives."""

# The components of a region that are searched for a gap.
_COMPONENTS = 4
# A cluster must differ from every mixture of other groups by this Fst, by this many standard
# errors, and by this share of its Fst from the rest of its region. Finns among Tuscans keep about
# half of that against other Europeans; wrong labels and admixed people keep none.
_LEAST_FST, _LEAST_ERRORS, _LEAST_OWN_SHARE = 0.002, 3.0, 0.2
# Beyond this Fst, which is over that of any two populations of one continent in 1000 Genomes but
# the Americas, a cluster may be from a continent that the panel lacks. It must then be nearer to
# its own region than to any other, by this ratio.
_FAR_FST, _NEARER = 0.04, 0.85


def find_sources(state: Refinement) -> None:
    """Give the candidates a `cluster`: 1, 2... by size in a region of several sources, else 0."""
    candidates = state.candidates
    regions = candidates.groups("region")
    populations = candidates.samples["population"].factorize()[0]
    jobs = [(candidates.bits.select(rows), populations[rows]) for rows in regions]
    found = state.stages.map("find-clusters", _cluster_region, jobs)
    groups = [rows[own] for rows, parts in zip(regions, found, strict=True) for own in parts]
    cluster = np.zeros(len(populations), np.int64)
    if len(groups) > len(regions):
        group = np.empty_like(cluster)
        for number, rows in enumerate(groups):
            group[rows] = number
        fst = hudson_fst(count_groups(state.stages, candidates.bits, group))
        region = candidates.sample_region[[rows[0] for rows in groups]]
        distinct = distinct_groups(fst, region, np.bincount(group), candidates.bits.snps)
        for number in np.unique(region):
            if len(own := np.flatnonzero(distinct & (region == number))) > 1:
                cluster[candidates.sample_region == number] = 1
                for rank, source in enumerate(own, start=1):
                    cluster[groups[source]] = rank
    state.candidates = replace(candidates, samples=candidates.samples.assign(cluster=cluster))


def merge_small_sources(state: Refinement) -> None:
    """Join any source that removals have left too small to the largest of its region."""
    samples = state.candidates.samples
    sizes = samples.groupby(["region", "cluster"])["cluster"].transform("size")
    largest = samples["cluster"][sizes.groupby(samples["region"]).transform("idxmax")].to_numpy()
    cluster = samples["cluster"].where(sizes >= MIN_SOURCE, largest)
    several = cluster.groupby(samples["region"]).transform("nunique") > 1
    state.candidates = replace(state.candidates, samples=samples.assign(cluster=cluster * several))


def distinct_groups(fst: Floats, region: Integers, sizes: Integers, snps: int) -> Flags:
    """Flag the groups that are sources: each region's first, and those with drift of their own.

    Args:
        fst: Between all pairs of groups.
        region, sizes: Of each group. Those of a region are in descending order of size.
        snps: How many the Fst is from.
    """
    distinct = np.zeros(len(region), np.bool_)
    distinct[np.unique(region, return_index=True)[1]] = True
    # Minorities of two regions that are most like each other were genotyped alike, or are one
    # people under two labels. Either way they are no source of their regions.
    nearest = np.where(np.eye(len(region)), np.inf, fst).argmin(axis=1)
    mutual = nearest[nearest] == np.arange(len(region))
    shared = mutual & ~distinct[nearest] & (region[nearest] != region)
    for group in sorted(np.flatnonzero(~distinct & ~shared).tolist(), key=lambda n: -sizes[n]):
        own = region == region[group]
        from_own = fst[group, distinct & own].min()
        from_others = fst[group, distinct & ~own].min(initial=np.inf)
        error = np.sqrt(2 / (INDEPENDENT_SHARE * snps)) / (4 * sizes[group])
        least = max(_LEAST_FST, _LEAST_ERRORS * error, _LEAST_OWN_SHARE * from_own)
        belongs = from_own <= max(_FAR_FST, _NEARER * from_others)
        distinct[group] = belongs and _fst_from_mixture(fst, group, distinct) >= least
    return distinct


def _fst_from_mixture(fst: Floats, group: int, others: Flags) -> float:
    """The Fst from `group` to the nearest mixture of `others`, taking it as a squared distance."""
    towards, among = 100 * fst[group, others], 100 * fst[np.ix_(others, others)]
    best = minimize(
        lambda shares: (shares @ (towards - among @ shares / 2), towards - among @ shares),
        np.eye(len(towards))[towards.argmin()],
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(towards),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    return float(best.fun) / 100


def _cluster_region(job: tuple[BitFiles, Integers]) -> list[Integers]:
    """The rows of each cluster of a region, largest first. Named populations start apart."""
    bits, population = job
    sizes = np.bincount(population)
    population = np.where(sizes[population] >= MIN_SOURCE, population, sizes.argmax())
    named = (np.flatnonzero(population == number) for number in np.unique(population))
    return sorted((part for rows in named for part in _split(bits, rows)), key=len, reverse=True)


def _split(bits: BitFiles, rows: Integers) -> Iterator[Integers]:
    """Cut these people at the widest gap on a principal component, again and again."""
    cuts = []
    if len(rows) >= 2 * MIN_SOURCE:
        components = principal_components(bits.select(rows), _COMPONENTS, MIN_FREQUENCY)
        scores = components.scores[:, : components.informative]
        cuts = [two_clusters(column, MIN_SOURCE) for column in scores.T]
    upper, gap = max(cuts, key=lambda cut: cut[1], default=(np.zeros(0, np.bool_), 0))
    if gap < SPLIT_SEPARATION or min(upper.sum(), (~upper).sum()) < MIN_SOURCE:
        yield rows
    else:
        yield from _split(bits, rows[upper])
        yield from _split(bits, rows[~upper])
