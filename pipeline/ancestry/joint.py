"""The maximum of the white paper's equation 6, over proportions and frequencies together.

A reference's proportions are fixed, so the references enter only through their allele counts. The
frequencies are profiled out. The profile likelihood has the same gradient as `Likelihood` but less
curvature, because a person who takes more of a region pulls its frequencies towards their calls.

Each round updates the frequencies, then takes a Newton step on the profile likelihood, with
Anderson acceleration. The problem is not concave, so the result is the local maximum that is
reached from the fixed-frequency fit.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from pipeline.ancestry.joint_kernels import BOUND, add_profile_information, step_frequencies
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.products import SPARE_ROWS, TILE, aligned_rows
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.solver import Solution, best_proportions, solve
from pipeline.arrays import Calls, Flags, Floats

_PINNED = 1e9  # A pseudo-count so large that no run can move the frequency.
_MAX_PASSES = 30
_SETTLED = 1e-6  # A SNP's frequencies have converged when a pass gains less log-likelihood.
# The floor on the curvature, as a fraction of `Profile.stiffness`, starts at 1 and decays by the
# second value each round to the first. So early steps are short and do not leap past a maximum.
_MIN_DAMPING, _DAMPING_DECAY = 0.02, 0.7
_ANDERSON_HISTORY = 6


class Profile:
    """The profile likelihood of one run. `update_frequencies` changes it in place.

    Attributes:
        likelihood: The customers' likelihood at the current frequencies.
        weights: 1 for each person, or 1/2 where a call shows one allele and not two.
        stiffness: (people, regions); the usual loss of information from freeing the frequencies.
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

    def update_frequencies(self, proportions: Floats) -> float:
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
        """Return the gradient of each stretch of `piece` SNPs, (people, pieces, regions)."""
        tiles, flat = self.likelihood.tiles(piece), np.zeros(proportions.shape, np.bool_)

        def differentiate(rows: slice) -> Floats:
            people = np.arange(rows.start, rows.stop)
            return self.likelihood.derivatives(people, proportions[rows], flat[rows], tiles)[0]

        gradients = np.concatenate(self._map_threads(differentiate, len(proportions)))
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

        return np.concatenate(self._map_threads(differentiate, len(proportions)))

    def _step(
        self,
        calls: Calls,
        shares: Floats,
        alternate: Floats,
        other: Floats,
        frequencies: Floats,
        variances: Floats,
    ) -> Floats:
        tiles = replace(self.likelihood, calls=calls).tiles()
        gains = np.zeros(calls.shape[1], np.float32)

        def step(some: slice) -> None:
            given = calls, self.weights, shares, alternate, other, tiles[some]
            scratch = aligned_rows(len(calls) + 4, TILE)
            step_frequencies(*given, scratch, frequencies, variances, gains)

        self._map_threads(step, len(tiles))
        return gains

    def _map_threads[T](self, work: Callable[[slice], T], items: int) -> list[T]:
        """Divide consecutive items among the threads. No result depends on how many there are."""
        threads = min(self._threads, items)
        if threads <= 1:
            return [work(slice(0, items))]
        parts = (slice(items * n // threads, items * (n + 1) // threads) for n in range(threads))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, parts))


@dataclass(frozen=True)
class Stop:
    """Stop once a round promises less log-likelihood than `tolerance`, or after `rounds`."""

    tolerance: float = 1e-5
    rounds: int = 1000


def solve_jointly(profile: Profile, stop: Stop, start: Floats | None = None) -> Solution:
    """Maximise from `start` (people, regions), leaving the best frequencies in `profile`.

    A person has converged if the frequencies are optimal and no step, into used or unused
    regions, promises them `stop.tolerance`. Someone with no calls never has.
    """
    likelihood = profile.likelihood
    proportions = solve(likelihood).proportions if start is None else start
    called = likelihood.informed
    gains = np.full(len(proportions), np.inf)
    history = deque[tuple[Floats, Floats]](maxlen=_ANDERSON_HISTORY)
    step, predicted, floor = np.zeros_like(proportions), 0.0, 1.0

    unsettled = profile.update_frequencies(proportions)
    for _ in range(stop.rounds):
        gradient = profile.gradients(proportions).sum(axis=1, dtype=np.float64) * called[:, None]
        if np.vdot(gradient, step) < -0.9 * predicted - stop.tolerance:
            # The slope is as steeply down as it was up, so the last step may have gained nothing.
            step, predicted, floor = step / 2, predicted / 2, min(4 * floor, 1)
            proportions = proportions - step
            history.clear()
        else:
            allowed = (proportions > 0) | (gradient > 0)
            information = profile.information(proportions, allowed)
            curvature = damp_information(information, profile.stiffness, floor, allowed)
            target = best_proportions(proportions, gradient[:, None], curvature, allowed)[:, 0]
            gains = (gradient * (target - proportions)).sum(axis=1)
            if gains.sum() + unsettled < stop.tolerance:
                break
            history.append((target, target - proportions))
            ahead = _anderson_step(history, curvature)
            if np.vdot(gradient, ahead - proportions) < gains.sum() / 2:
                ahead, history = target, deque([history[-1]], _ANDERSON_HISTORY)
            step, proportions = ahead - proportions, ahead
            predicted, floor = (
                float(np.vdot(gradient, step)),
                max(floor * _DAMPING_DECAY, _MIN_DAMPING),
            )
        unsettled = profile.update_frequencies(proportions)
    return Solution(proportions, called & (gains + unsettled < stop.tolerance))


def damp_information(
    information: Floats, stiffness: Floats, floor: float, allowed: Flags
) -> Floats:
    """Raise each person's information to at least `floor * stiffness`, in every direction.

    Only moves among their `allowed` regions that sum to zero count as directions.
    """
    root = np.sqrt(stiffness)
    scale = allowed / root
    normal = scale / np.linalg.norm(scale, axis=1, keepdims=True)
    onto = allowed[:, :, None] * np.eye(allowed.shape[1]) - normal[:, :, None] * normal[:, None]
    scaled = information * scale[:, :, None] * scale[:, None]
    values, vectors = np.linalg.eigh(onto @ scaled @ onto)
    vectors *= root[:, :, None]
    raised: Floats = (vectors * np.maximum(values, floor)[:, None]) @ vectors.mT
    return raised


def _anderson_step(history: Sequence[tuple[Floats, Floats]], curvature: Floats) -> Floats:
    """Anderson's mixture of recent (target, step) pairs: the one whose steps most nearly cancel.

    A person's step ignores how the others move the frequencies. That slows a run that has many
    customers for few references, and this makes up for it.
    """
    targets, steps = (np.array(values) for values in zip(*history, strict=True))
    changes = steps[:-1] - steps[-1]
    weighted = np.einsum("pkl,hpl->hpk", curvature, changes)
    products = np.einsum("hpk,gpk->hg", weighted, changes)
    mixture = np.linalg.lstsq(products, -np.tensordot(weighted, steps[-1]), rcond=1e-8)[0]
    ahead = targets[-1] + np.tensordot(mixture, targets[:-1] - targets[-1], 1)
    # Shares that the last target gave up stay at zero. A trace of it keeps the total above zero.
    ahead = np.maximum(ahead, 0) * (targets[-1] > 0) + 1e-12 * targets[-1]
    proportions: Floats = ahead / ahead.sum(axis=1, keepdims=True)
    return proportions
