"""Gradient and Hessian of the admixture log-likelihood, with the frequencies held fixed.

A person with proportions q (the papers' Q) draws each allele at frequency p = sum_k q_k f_k, so
with g copies of the alternate allele the log-likelihood is sum g log p + (2 - g) log(1 - p).

Derivatives are taken towards each region, along f_k - p. Float32 then keeps the small differences
between neighbouring regions, and the log-likelihood at proportions x is, to second order,
`gradient @ x - x @ information @ x / 2` above its value at q.

Calls with errors or damage, pseudo-haploid calls and reads give each SNP the likelihoods l0, l1 and
l2 of the three genotypes (see `assays`), and its term is log(l0 (1-p)^2 + 2 l1 p(1-p) + l2 p^2).

Each person goes through the same instructions whoever else is swept with them, so their results
are identical to the last bit on any plate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ancestry.assays import UNPHRED, Assays, misread
from pipeline.ancestry.products import SPARE_ROWS, TILE, add_products, aligned_rows, combine_rows
from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel, read_only

_BARRIER = -1e9  # A slope that no data outweigh.
_LEAST_LIKELIHOOD = 1e-12  # Of a SNP, so that a call which fits no genotype counts for nothing.
_NO_LIKELIHOODS = np.zeros((3, 0), np.uint8)


@dataclass(frozen=True)
class Likelihood:
    """Some people's calls and the regions' frequencies, both with SNPs along the rows.

    `barred` marks regions, such as those with no references left, whose share is fixed at 0.
    """

    calls: NDArray[np.int8]
    frequencies: NDArray[np.float32]
    barred: Flags
    assays: Assays

    @classmethod
    def of(
        cls,
        calls: Calls,
        frequencies: Floats,
        barred: Flags | None = None,
        assays: Assays | None = None,
    ) -> "Likelihood":
        """Take calls (variants, samples) and frequencies (variants, regions) inside (0, 1)."""
        if len(calls) != len(frequencies):
            raise ValueError(f"{len(calls)} SNPs have calls but {len(frequencies)} frequencies")
        return cls(
            np.require(calls.T, np.int8, ["C", "W"]),
            np.require(frequencies.T, np.float32, ["C", "W"]),
            np.zeros(frequencies.shape[1], np.bool_) if barred is None else barred,
            Assays.exact(np.zeros(calls.shape[1], np.bool_)) if assays is None else assays,
        )

    @property
    def informed(self) -> Flags:
        """Which samples have at least one call, and a region that is not barred."""
        return np.asarray((self.calls.max(axis=1, initial=-1) >= 0) & ~self.barred.all())

    def tiles(self, size: int = TILE) -> Integers:
        """The (start, stop) of consecutive stretches of `size` SNPs."""
        variants = self.calls.shape[1]
        starts = np.arange(0, variants, size)
        return np.column_stack([starts, np.minimum(starts + size, variants)])

    def derivatives(
        self, people: Integers, proportions: Floats, curved: Flags, tiles: Integers
    ) -> tuple[Floats, Floats]:
        """Differentiate at `proportions` (people, regions), over the SNPs of `tiles`.

        Returns each tile's gradient (people, tiles, regions) and the observed information
        (people, regions, regions). That is the costly part, so it is found only among the regions
        that `curved` (people, regions) marks, and is zero elsewhere.
        """
        exact, regions = self.assays.is_exact[people], len(self.frequencies)
        if exact.all():
            return self._exact_derivatives(people, proportions, curved, tiles)
        gradients = np.empty((len(people), len(tiles), regions), np.float32)
        information = np.empty((len(people), regions, regions))
        gradients[exact], information[exact] = self._exact_derivatives(
            people[exact], proportions[exact], curved[exact], tiles
        )
        gradients[~exact], information[~exact] = self.inexact_derivatives(
            people[~exact], proportions[~exact], curved[~exact], tiles
        )
        return gradients, information

    def inexact_derivatives(
        self, people: Integers, proportions: Floats, curved: Flags, tiles: Integers
    ) -> tuple[Floats, Floats]:
        """`derivatives` by way of genotype likelihoods, which serves anyone but takes longer.

        If `curved` has a further column for each of the assays' `RATES`, so have the results.
        """
        parameters, variants = curved.shape[1], self.calls.shape[1]
        gradients = np.empty((len(people), len(tiles), parameters), np.float32)
        information = np.zeros((len(people), parameters, parameters))
        transitions = self.assays.transitions
        shared: tuple[Any, ...] = (
            read_only(np.zeros(variants, np.int8) if transitions is None else transitions),
            self.frequencies,
            np.ascontiguousarray(tiles, np.int64),
            aligned_rows(parameters + SPARE_ROWS + 11, int(np.diff(tiles).max(initial=0))),
            np.empty(parameters, np.int64),
        )
        rest: tuple[Any, ...] = (
            np.ascontiguousarray(people, np.int64),
            np.ascontiguousarray(proportions, np.float32),
            np.ascontiguousarray(self.assays.rates[people], np.float32),
            np.ascontiguousarray(curved),
            gradients,
            information,
        )
        # Those with calls alone are swept together, and each with likelihoods on their own.
        phred = [self.assays.likelihoods[person] for person in people]
        groups = [([row], own) for row, own in enumerate(phred) if own is not None]
        groups.append(([row for row, own in enumerate(phred) if own is None], _NO_LIKELIHOODS))
        for rows, own in groups:
            _sweep_inexact(np.array(rows, np.int64), self.calls, read_only(own), *shared, *rest)
        gradients[:, :, np.flatnonzero(self.barred)] = _BARRIER
        return gradients, information

    def _exact_derivatives(
        self, people: Integers, proportions: Floats, curved: Flags, tiles: Integers
    ) -> tuple[Floats, Floats]:
        regions = len(self.frequencies)
        gradients = np.empty((len(people), len(tiles), regions), np.float32)
        information = np.zeros((len(people), regions, regions))
        _sweep(
            self.calls,
            self.frequencies,
            np.ascontiguousarray(people, np.int64),
            np.ascontiguousarray(proportions, np.float32),
            np.ascontiguousarray(curved),
            np.ascontiguousarray(tiles, np.int64),
            aligned_rows(regions + SPARE_ROWS + 3, int(np.diff(tiles).max(initial=0))),
            np.empty(regions, np.int64),
            gradients,
            information,
        )
        gradients[:, :, self.barred] = _BARRIER
        return gradients, information


@kernel
def _sweep(
    calls: NDArray[np.int8],
    frequencies: Floats,
    people: Integers,
    proportions: Floats,
    curved: Flags,
    tiles: Integers,
    scratch: Floats,
    chosen: Integers,
    gradients: Floats,
    information: Floats,
) -> None:
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    expected, slope, root = scratch[-1], scratch[-2], scratch[-3]
    # A tile's frequencies stay in cache while every person reads them.
    for tile in range(len(tiles)):
        start, stop = tiles[tile, 0], tiles[tile, 1]
        size = stop - start
        for row in range(len(people)):
            combine_rows(proportions[row], frequencies, start, size, expected)
            copies = calls[people[row], start:stop]
            for j in range(size):
                p, g = expected[j], np.float32(copies[j])
                scale = (one if g >= 0 else zero) / (p * (one - p))
                slope[j] = (g - two * p) * scale
                root[j] = np.sqrt(abs(g * (one - p) * (one - p) + (two - g) * p * p)) * scale

            count = _towards_regions(
                frequencies, start, size, curved[row], scratch, chosen, gradients[row, tile]
            )
            add_products(scratch, chosen[:count], size, information[row])


@kernel
def _towards_regions(
    frequencies: Floats,
    start: int,
    size: int,
    curved: Flags,
    scratch: Floats,
    chosen: Integers,
    gradient: Floats,
) -> int:
    """Find a tile's gradient, and the rows whose products are its information.

    The last three rows of `scratch` hold the root of each SNP's curvature, its slope, and p. Its
    first rows, and `chosen`, get an entry for each `curved` region. Returns how many those are.
    """
    expected, slope, root = scratch[-1], scratch[-2], scratch[-3]
    count = 0
    for k in range(len(frequencies)):
        frequency, total = frequencies[k, start:], np.float32(0)
        for j in range(size):
            total += slope[j] * (frequency[j] - expected[j])
        gradient[k] = total
        if curved[k]:
            for j in range(size):
                scratch[count, j] = root[j] * (frequency[j] - expected[j])
            chosen[count] = k
            count += 1
    return count


@kernel
def _sweep_inexact(
    rows: Integers,
    calls: NDArray[np.int8],
    phred: NDArray[np.uint8],
    transitions: NDArray[np.int8],
    frequencies: Floats,
    tiles: Integers,
    scratch: Floats,
    chosen: Integers,
    people: Integers,
    proportions: Floats,
    rates: Floats,
    curved: Flags,
    gradients: Floats,
    information: Floats,
) -> None:
    """The information is the sum of the SNPs' squared scores, since a term may not be concave."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    regions = len(frequencies)
    expected, slope, root, inverse = scratch[-1], scratch[-2], scratch[-3], scratch[-4]
    stated, scores = scratch[-7:-4], scratch[-11:-7]
    for tile in range(len(tiles)):
        start, stop = tiles[tile, 0], tiles[tile, 1]
        size, changes = stop - start, transitions[start:stop]
        for row in rows:
            combine_rows(proportions[row], frequencies, start, size, expected)
            copies = calls[people[row], start:stop]
            for g in range(3):
                if phred.shape[1]:
                    for j in range(size):
                        stated[g, j] = UNPHRED[phred[g, start + j]] if copies[j] >= 0 else zero
                else:
                    for j in range(size):
                        stated[g, j] = one if copies[j] == g else zero
            single, double, damage, dropout = rates[row]
            for j in range(size):
                l0, l2 = stated[0, j], stated[2, j]
                l1 = stated[1, j] + dropout * (half * (l0 + l2) - stated[1, j])
                up, down = damage if changes[j] > 0 else zero, damage if changes[j] < 0 else zero
                m0, m1, m2 = misread(l0, l1, l2, single, double, up, down)
                p, q = expected[j], one - expected[j]
                left, right = q * m0 + p * m1, q * m1 + p * m2
                scale = one / (q * left + p * right + np.float32(_LEAST_LIKELIHOOD))
                inverse[j] = scale
                slope[j] = root[j] = (right - left) * (scale + scale)

            count = _towards_regions(
                frequencies, start, size, curved[row], scratch, chosen, gradients[row, tile]
            )
            if curved.shape[1] > regions:
                _rate_scores(stated, changes, expected, inverse, rates[row], scores)
                for rate in range(len(scores)):
                    total = zero
                    for j in range(size):
                        scratch[count, j] = scores[rate, j]
                        total += scores[rate, j]
                    gradients[row, tile, regions + rate] = total
                    chosen[count] = regions + rate
                    count += curved[row, regions + rate]
            add_products(scratch, chosen[:count], size, information[row])


@kernel
def _rate_scores(
    stated: Floats,
    transitions: NDArray[np.int8],
    expected: Floats,
    inverse: Floats,
    rates: Floats,
    scores: Floats,
) -> None:
    """Each SNP's derivative by each of the `RATES`. `inverse` is one over its likelihood."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    single, damage, dropout = rates[0], rates[2], rates[3]
    # A loop for each keeps the arrays few enough for it to vectorise.
    for j in range(len(transitions)):
        l0, l2, p = stated[0, j], stated[2, j], expected[j]
        l1, q = stated[1, j] + dropout * (half * (l0 + l2) - stated[1, j]), one - p
        rise = q * (q * (l1 - l0) + p * (l2 - l1)) * inverse[j]
        fall = p * (p * (l1 - l2) + q * (l0 - l1)) * inverse[j]
        onward = rise if transitions[j] > 0 else fall if transitions[j] < 0 else zero
        scores[0, j], scores[2, j] = rise + fall, onward + onward
    for j in range(len(transitions)):
        l0, l2, p = stated[0, j], stated[2, j], expected[j]
        q = one - p
        up = damage if transitions[j] > 0 else zero
        down = damage if transitions[j] < 0 else zero
        m0, m1, m2 = misread(zero, half * (l0 + l2) - stated[1, j], zero, single, zero, up, down)
        scores[1, j] = (q - p) * (l2 - l0) * inverse[j]
        scores[3, j] = (q * q * m0 + (p + p) * q * m1 + p * p * m2) * inverse[j]
