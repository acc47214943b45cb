"""Gradient and Hessian of the admixture log-likelihood, with the frequencies held fixed.

A person with proportions q (the papers' Q) draws each allele at frequency p = sum_k q_k f_k, so
with g copies of the alternate allele the log-likelihood is sum g log p + (2 - g) log(1 - p).

Derivatives are taken towards each region, along f_k - p. Float32 then keeps the small differences
between neighbouring regions, and the log-likelihood at proportions x is, to second order,
`gradient @ x - x @ information @ x / 2` above its value at q.

Each person goes through the same instructions whoever else is swept with them, so their results
are identical to the last bit on any plate.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.ancestry.products import SPARE_ROWS, TILE, add_products, aligned_rows, combine_rows
from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel

_BARRIER = -1e9  # A slope that no data outweigh.


@dataclass(frozen=True)
class Likelihood:
    """Some people's calls and the regions' frequencies, both with SNPs along the rows.

    `barred` marks regions, such as those with no references left, whose share is fixed at 0.
    """

    calls: NDArray[np.int8]
    frequencies: NDArray[np.float32]
    barred: Flags

    @classmethod
    def of(cls, calls: Calls, frequencies: Floats, barred: Flags | None = None) -> "Likelihood":
        """Take calls (variants, samples) and frequencies (variants, regions) inside (0, 1)."""
        if len(calls) != len(frequencies):
            raise ValueError(f"{len(calls)} SNPs have calls but {len(frequencies)} frequencies")
        return cls(
            np.require(calls.T, np.int8, ["C", "W"]),
            np.require(frequencies.T, np.float32, ["C", "W"]),
            np.zeros(frequencies.shape[1], np.bool_) if barred is None else barred,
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
    regions = len(frequencies)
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

            count = 0
            for k in range(regions):
                frequency, total = frequencies[k, start:stop], zero
                for j in range(size):
                    total += slope[j] * (frequency[j] - expected[j])
                gradients[row, tile, k] = total
                if curved[row, k]:
                    for j in range(size):
                        scratch[count, j] = root[j] * (frequency[j] - expected[j])
                    chosen[count] = k
                    count += 1
            add_products(scratch, chosen[:count], size, information[row])
