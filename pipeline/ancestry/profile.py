"""Equation 6 as a function of the customers' proportions alone, with the frequencies at their best.

A reference's proportions are fixed, so the references enter only through their allele counts. At
the best frequencies the slope in the proportions is that of `Likelihood`. The curvature is less,
because a person who takes more of a region also draws its frequencies towards their own calls.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.ancestry.joint_kernels import BOUND, add_profile_information, step_frequencies
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.products import SPARE_ROWS, TILE, aligned_rows
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Calls, Flags, Floats

_PINNED = 1e9  # Alleles enough that no run can move a frequency.
_MAX_PASSES = 30
_SETTLED = 1e-6  # Of a SNP's log-likelihood gained in one pass.


class Profile:
    """One run's calls, and frequencies that `follow` changes in place.

    Attributes:
        likelihood: Of the customers, at the current frequencies.
        weights: 1 for each person, or 1/2 where a call shows one allele and not two.
        stiffness: (people, regions); the usual amount by which following lowers the information.
    """

    def __init__(self, calls: Calls, reference: Reference, haploid: Flags, threads: int = 1):
        alternate, called = (
            np.array(values.T, np.float32, order="C")
            for values in (reference.counts.alternate, reference.counts.called)
        )
        # Where a region has no calls, a free frequency would copy the customers and so attract
        # them all. It is held at the value that the other regions predict.
        unseen = called == 0
        called[unseen], alternate[unseen] = _PINNED, _PINNED * reference.frequencies.T[unseen]
        self._alternate, self._other = alternate, called - alternate
        self._variances = np.zeros_like(alternate)
        self._threads = threads
        frequencies = np.clip(alternate / called, BOUND, 1 - BOUND)
        self.likelihood = Likelihood.of(calls, frequencies.T, reference.alleles == 0)
        self.weights = np.where(haploid, 0.5, 1).astype(np.float32)
        snps = np.count_nonzero(self.likelihood.calls >= 0, axis=1)
        self.stiffness = 2 * (self.weights * (snps + 1))[:, None] / (reference.alleles + 2)

    def follow(self, proportions: Floats) -> float:
        """Maximise over the frequencies. Returns the last gain of any SNPs still unsettled."""
        shares = proportions.astype(np.float32)
        whole = [self._alternate, self._other, self.likelihood.frequencies, self._variances]
        snps = np.arange(self.likelihood.calls.shape[1])
        calls, part = self.likelihood.calls, whole
        for _ in range(_MAX_PASSES):
            gains = self._step(calls, shares, *part)
            if part is not whole:
                whole[2][:, snps], whole[3][:, snps] = part[2:]
            moving = np.flatnonzero(gains > _SETTLED)
            if not len(moving):
                break
            # Most SNPs settle at once. Gathering the rest pays only when they are few.
            if len(moving) < len(snps) // 4:
                snps, calls = snps[moving], calls.take(moving, axis=1)
                part = [values.take(moving, axis=1) for values in part]
        return float(gains[moving].sum())

    def gradients(self, proportions: Floats, piece: int = TILE) -> Floats:
        """Of each stretch of `piece` SNPs, (people, pieces, regions)."""
        tiles, flat = self.likelihood.tiles(piece), np.zeros(proportions.shape, np.bool_)

        def differentiate(rows: slice) -> Floats:
            people = np.arange(rows.start, rows.stop)
            return self.likelihood.derivatives(people, proportions[rows], flat[rows], tiles)[0]

        gradients = np.concatenate(self._shared(differentiate, len(proportions)))
        return gradients * self.weights[:, None, None]

    def information(self, proportions: Floats, curved: Flags) -> Floats:
        """Minus each person's own Hessian among their `curved` regions; it may be indefinite."""
        regions = proportions.shape[1]

        def differentiate(rows: slice) -> Floats:
            information = np.zeros((rows.stop - rows.start, regions, regions))
            add_profile_information(
                self.likelihood.calls[rows],
                self.weights[rows],
                proportions[rows].astype(np.float32),
                self.likelihood.frequencies,
                self._variances,
                curved[rows],
                self.likelihood.tiles(),
                aligned_rows(regions + SPARE_ROWS + 4, TILE),
                np.empty(regions, np.int64),
                information,
            )
            return information

        return np.concatenate(self._shared(differentiate, len(proportions)))

    def _step(
        self,
        calls: Calls,
        shares: Floats,
        alternate: Floats,
        other: Floats,
        frequencies: Floats,
        variances: Floats,
    ) -> Floats:
        tiles = Likelihood(calls, frequencies, self.likelihood.barred).tiles()
        gains = np.zeros(calls.shape[1], np.float32)

        def step(some: slice) -> None:
            given = calls, self.weights, shares, alternate, other, tiles[some]
            scratch = aligned_rows(len(calls) + 4, TILE)
            step_frequencies(*given, scratch, frequencies, variances, gains)

        self._shared(step, len(tiles))
        return gains

    def _shared[T](self, work: Callable[[slice], T], items: int) -> list[T]:
        """Divide consecutive items among the threads. No result depends on how many there are."""
        threads = min(self._threads, items)
        if threads <= 1:
            return [work(slice(0, items))]
        parts = (slice(items * n // threads, items * (n + 1) // threads) for n in range(threads))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, parts))
