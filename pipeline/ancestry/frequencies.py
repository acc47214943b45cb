"""Allele counts per region, and frequencies corrected for their sampling noise by shrinkage.

A region's observed frequency is off by more than neighbouring regions truly differ, and fitting to
such noisy predictors leaks ancestry to the neighbours. So each SNP's frequencies are replaced by
their expectation given the counts, under the covariance of drift that all the SNPs show together.

Arrays here are shaped (regions, variants). The arithmetic is in float64, so that the float32
results are the same on every processor.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.ancestry.products import (
    SPARE_ROWS,
    TILE,
    add_products,
    aligned_rows,
    combine_rows,
    eliminate,
)
from pipeline.arrays import Calls, Floats, Integers
from pipeline.compiled import kernel

FREQUENCY_FLOOR = 0.003
"""Frequencies stay this far from 0 and 1, so that one unexpected allele rules no region out."""

_MIN_SIGNAL = 0.02  # The least that shrinkage keeps of a contrast, so that none vanishes.
_LOW_CALL_RATE = 0.9  # Below this share of its usual calls, a region is down-weighted at a SNP.
_MIN_OVERLAP = 0.02  # The share of SNPs that two regions must both have for a direct distance.
# The rank to which a leave-one-out changes the shrinkage matrix. With 100 simulated regions, 8 gave
# the estimates that 100 did, and 4 did not.
_UPDATE_RANK = 8


@dataclass(frozen=True)
class AlleleCounts:
    """Alternate alleles and called alleles (two per call), both shaped (variants, regions)."""

    alternate: NDArray[np.int32]
    called: NDArray[np.int32]

    @property
    def pooled(self) -> Floats:
        """Each SNP's frequency in all the regions together; 1/2 if it has no call."""
        return np.asarray((self.alternate.sum(axis=1) + 0.5) / (self.called.sum(axis=1) + 1))

    @cached_property
    def order(self) -> Integers:
        """The regions in an order that their counts decide, and so their names do not."""
        halves = [part.sum(axis=0, dtype=np.int64) for part in np.array_split(self.alternate, 2)]
        return np.lexsort((*halves, self.called.sum(axis=0, dtype=np.int64)))


def count_alleles(calls: Calls, sample_region: Integers, regions: int) -> AlleleCounts:
    """Count the alleles of each region's members. A region without members counts zero."""
    alternate = np.zeros((regions, len(calls)), np.int32)
    called = np.zeros_like(alternate)
    for region in np.unique(sample_region):
        members = calls[:, sample_region == region]
        alternate[region] = np.maximum(members, 0).sum(axis=1, dtype=np.int32)
        called[region] = 2 * (members >= 0).sum(axis=1, dtype=np.int32)
    return AlleleCounts(alternate.T, called.T)


def corrected_frequencies(alternate: Integers, called: Integers) -> tuple[Floats, Floats]:
    """Shrink allele frequencies towards those of related regions (empirical Bayes).

    Args:
        alternate, called: C-contiguous int32 counts of alternate and of called alleles.

    Returns:
        The posterior mean frequencies, and each region's mean number of called alleles at a SNP.
    """
    frequencies = np.empty(called.shape, np.float32)
    distances, noise, alleles = _drift_distances(alternate, called, frequencies)
    scratch = aligned_rows(len(called), TILE, np.float64)
    _shrink(_shrinkage(distances, noise, alleles), called, alleles, frequencies, scratch)
    return frequencies, alleles


def corrected_without_each(
    alternate: NDArray[np.int32], called: NDArray[np.int32], calls: Calls, sample_region: Integers
) -> Iterator[tuple[Floats, Floats]]:
    """`corrected_frequencies` less each of these references in turn. Each holds until the next.

    A person changes one region's counts, so one row of the distances, and the shrinkage matrix by
    little more than rank three. That costs regions x SNPs, where starting afresh costs regions
    times as much. Only the SNPs' weights stay as they were. To keep the distances too would raise
    a person's share of their own region by 0.2, where regions have five members.
    """
    regions, variants = called.shape
    observed, frequencies = np.empty((2, regions, variants), np.float32)
    whole = _drift_distances(alternate, called, observed)
    shrinkage = _shrinkage(*whole)
    shrunk, called = (shrinkage @ observed).astype(np.float32), called.copy()
    pooled = AlleleCounts(alternate.T, called.T).pooled
    weights = 1 / (pooled * (1 - pooled))
    probes = np.random.default_rng(0).normal(size=(regions, _UPDATE_RANK))
    scratch = aligned_rows(regions, TILE, np.float64)

    for own, region in zip(calls.T, sample_region, strict=True):
        distances, noise, alleles = (values.copy() for values in whole)
        old, before = observed[region].astype(np.float64), called[region].copy()
        left = before - 2 * (own >= 0)
        new = np.where(left > 0, (alternate[region] - own.clip(0)) / np.maximum(left, 1), old)
        was, variance = (
            weights * p * (1 - p) * (n > 0) / np.maximum(n - 1, 1)
            for p, n in ((old, before), (new, np.where(left > 0, left, before)))
        )
        change = weights @ (new**2 - old**2) - (variance - was).sum()
        change -= 2 * (observed @ (weights * (new - old)).astype(np.float32))
        change[region] = 0
        distances[region] = distances[:, region] = distances[region] + change / variants
        seen = np.count_nonzero(left)
        alleles[region] = left.sum() / max(seen, 1)
        noise[region] = (left @ variance or seen) / max(left.sum(), 1)

        updated = _shrinkage(distances, noise, alleles)
        basis = np.linalg.qr((updated - shrinkage) @ probes).Q
        observed[region], called[region] = new, left
        along = (basis.T @ (updated - shrinkage)).astype(np.float32) @ observed
        mixtures = np.column_stack([shrinkage[:, region], basis]).astype(np.float32)
        np.matmul(mixtures, np.vstack([new - old, along], dtype=np.float32), out=frequencies)
        _add_and_settle(shrunk, updated, called, alleles, observed, frequencies, scratch)
        yield frequencies, alleles
        observed[region], called[region] = old, before


def _drift_distances(
    alternate: Integers, called: Integers, observed: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fill in the `observed` frequencies; return the distances, noise and usual called alleles.

    Variances are in units of f(1 - f), for the SNP's pooled frequency f. Two regions' distance is
    taken over the SNPs at which both have calls, and is NaN if those are too few.
    """
    regions, variants = called.shape
    products, squares, shared = np.zeros((3, regions, regions))
    sums = np.zeros((4, regions))
    scaled, excess = (aligned_rows(regions + SPARE_ROWS, TILE, np.float64) for _ in range(2))
    everyone = np.arange(regions)
    for start in range(0, variants, TILE):
        size = min(TILE, variants - start)
        gaps = _standardise(alternate, called, start, size, observed, scaled, excess, sums)
        add_products(scaled, everyone, size, products)
        if gaps:
            unseen = (called[:, start : start + size] == 0).astype(np.float64)
            squares -= excess[:regions, :size] @ unseen.T
            shared += unseen @ unseen.T
    total_excess, total_noise, total_called, seen = sums
    squares += total_excess[:, None]
    shared += seen + seen[:, None] - variants
    distances = (squares + squares.T - 2 * products) / np.maximum(shared, 1)
    distances[shared < _MIN_OVERLAP * variants] = np.nan
    np.fill_diagonal(distances, 0)
    alleles = total_called / np.maximum(seen, 1)
    # A region without any variation shows nothing of its noise, so it gets the binomial's.
    noise = np.where(total_noise > 0, total_noise, seen) / np.maximum(total_called, 1)
    return distances, noise, alleles


@kernel
def _standardise(
    alternate: Integers,
    called: Integers,
    start: int,
    size: int,
    observed: Floats,
    scaled: Floats,
    excess: Floats,
    sums: Floats,
) -> bool:
    """One tile's deviations from the pooled frequency, and their squares less sampling variance.

    Both are zero where a region has no calls. Returns whether that happened.
    """
    regions = len(called)
    centre, scale = excess[-1], excess[-2]
    for j in range(size):
        centre[j], scale[j] = 0.5, 1.0
    for k in range(regions):
        copies, alleles = alternate[k, start:], called[k, start:]
        for j in range(size):
            centre[j] += copies[j]
            scale[j] += alleles[j]
    for j in range(size):
        centre[j] /= scale[j]
        scale[j] = 1 / np.sqrt(centre[j] * (1 - centre[j]))

    gaps = False
    for k in range(regions):
        copies, alleles, frequency = alternate[k, start:], called[k, start:], observed[k, start:]
        for j in range(size):
            p = copies[j] / alleles[j]
            frequency[j] = p if alleles[j] > 0 else centre[j]
        total_excess = total_noise = total_called = seen = 0.0
        for j in range(size):
            p, n = np.float64(frequency[j]), np.float64(alleles[j])
            present = 1.0 if n > 0 else 0.0
            variance = present * p * (1 - p) * scale[j] * scale[j] / (n - 1)
            deviation = (p - centre[j]) * scale[j]
            scaled[k, j], excess[k, j] = deviation, deviation * deviation - variance
            total_excess += deviation * deviation - variance
            total_noise += n * variance
            total_called += n
            seen += present
        sums[0, k] += total_excess
        sums[1, k] += total_noise
        sums[2, k] += total_called
        sums[3, k] += seen
        if seen < size:
            gaps = True
    return gaps


@kernel
def _shrink(
    shrinkage: Floats, called: Integers, alleles: Floats, frequencies: Floats, shrunk: Floats
) -> None:
    """Replace the observed `frequencies` by their expectations. `shrunk` is scratch space."""
    for start in range(0, frequencies.shape[1], TILE):
        size = min(TILE, frequencies.shape[1] - start)
        for k in range(len(frequencies)):
            combine_rows(shrinkage[k], frequencies, start, size, shrunk[k])
        _settle(shrinkage, called, alleles, frequencies, start, size, shrunk, frequencies)


@kernel
def _add_and_settle(
    before: Floats,
    shrinkage: Floats,
    called: Integers,
    alleles: Floats,
    observed: Floats,
    changes: Floats,
    shrunk: Floats,
) -> None:
    """Replace `changes` in the shrunken frequencies by the results. `shrunk` is scratch space."""
    for start in range(0, changes.shape[1], TILE):
        size = min(TILE, changes.shape[1] - start)
        for k in range(len(changes)):
            old, change = before[k, start:], changes[k, start:]
            for j in range(size):
                shrunk[k, j] = old[j] + change[j]
        _settle(shrinkage, called, alleles, observed, start, size, shrunk, changes)


@kernel
def _settle(
    shrinkage: Floats,
    called: Integers,
    alleles: Floats,
    observed: Floats,
    start: int,
    size: int,
    shrunk: Floats,
    frequencies: Floats,
) -> None:
    """Correct a tile of `shrunk` frequencies for missing calls, and store it within the floor."""
    regions = len(frequencies)
    enough, uneven = np.empty(regions, np.int32), np.zeros(size, np.bool_)
    thin, system = np.empty(regions, np.int64), np.empty((regions, regions + 1))
    for k in range(regions):
        least = enough[k] = math.ceil(_LOW_CALL_RATE * alleles[k])
        alleles_here = called[k, start:]
        for j in range(size):
            uneven[j] |= alleles_here[j] < least
    for j in range(size):
        if uneven[j]:
            count = 0
            for k in range(regions):
                thin[count] = k
                count += called[k, start + j] < enough[k]
            here, seen = called[:, start + j], observed[:, start + j]
            _correct_for_missing(shrinkage, here, alleles, seen, thin[:count], system, shrunk[:, j])
    for k in range(regions):
        frequency = frequencies[k, start:]
        for j in range(size):
            frequency[j] = min(max(shrunk[k, j], FREQUENCY_FLOOR), 1 - FREQUENCY_FLOOR)


@kernel
def _correct_for_missing(
    shrinkage: Floats,
    called: Integers,
    alleles: Floats,
    observed: Floats,
    thin: Integers,
    system: Floats,
    shrunk: Floats,
) -> None:
    """Correct one SNP's `shrunk` frequencies for missing calls in the `thin` regions.

    The right expectation is what shrinkage gives if the missing calls had come out at that very
    expectation: a small linear system among the thin regions, solved in `system`.
    """
    count = len(thin)
    for a in range(count):
        k = thin[a]
        # The floor keeps a SNP that nobody has a call at from making the system singular.
        lacking = 1 - max(called[k] / alleles[k], 1e-4)
        for b in range(count):
            system[a, b] = (a == b) - lacking * shrinkage[k, thin[b]]
        system[a, count] = lacking * (shrunk[k] - observed[k])
    eliminate(system, count)
    for a in range(count):
        for k in range(len(shrunk)):
            shrunk[k] += shrinkage[k, thin[a]] * system[a, count]


def _shrinkage(distances: Floats, noise: Floats, alleles: Floats) -> Floats:
    """`_shrinkage_matrix`. A region without references takes the mean of the others."""
    known = np.ix_(alleles > 0, alleles > 0)
    shrinkage = np.tile((alleles > 0) / max(int((alleles > 0).sum()), 1), (len(alleles), 1))
    shrinkage[known] = _shrinkage_matrix(_impute_distances(distances[known]), noise[alleles > 0])
    return shrinkage


def _impute_distances(distances: Floats) -> Floats:
    """Fill in unknown distances from the known ones, by the four-point condition of a tree."""
    completed = distances.copy()
    for a, b in np.argwhere(np.isnan(distances)):
        through = distances[a][:, None] + distances[b]
        bounds = np.maximum(through, through.T) - distances
        completed[a, b] = np.nanmin(bounds, initial=np.nanmax(distances))
    return completed


def _shrinkage_matrix(distances: Floats, noise: Floats) -> Floats:
    """The shrinkage matrix, from observed frequencies to expected ones. Its rows sum to 1.

    `distances` are mean squared differences between regions' true frequencies, and `noise` each
    region's sampling variance. In units of the noise, a contrast with drift variance v keeps
    v / (v + 1) of its size, and the precision-weighted mean is kept whole.
    """
    root = 1 / np.sqrt(noise)
    mean = np.outer(root, root) / (root @ root)
    contrasts = np.eye(len(noise)) - mean
    drift, axes = np.linalg.eigh(contrasts @ (-distances / 2 * np.outer(root, root)) @ contrasts)
    signal = np.maximum(1 - 1 / (1 + np.maximum(drift, 0)), _MIN_SIGNAL)
    kept: Floats = mean + contrasts @ (axes * signal) @ axes.T @ contrasts
    return kept * root / root[:, None]
