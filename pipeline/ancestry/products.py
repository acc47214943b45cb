"""The linear algebra that the other kernels are made of, on a few rows of a few hundred SNPs.

BLAS rounds differently with the shape of a batch and with its number of threads. These do not, and
on rows that stay in cache they are no slower.
"""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.compiled import CACHE_LINE, aligned_zeros, kernel

TILE = 512
"""SNPs per tile: a tile of every region's frequencies stays in the processor's cache."""

SPARE_ROWS = 3
"""How far `add_products` reads past its last row."""


def aligned_rows(rows: int, length: int, dtype: type[np.generic] = np.float32) -> Floats:
    """Zeros whose rows each begin a cache line."""
    line = CACHE_LINE // np.dtype(dtype).itemsize
    zeros: Floats = aligned_zeros((rows, (length // line + 1) * line), dtype)
    return zeros


@kernel
def combine_rows(weights: Floats, rows: Floats, start: int, size: int, out: Floats) -> None:
    """`out[:size] = weights @ rows[:, start : start + size]`."""
    for j in range(size):
        out[j] = 0
    # Four rows go into each store. Past the last row, it stands in with no weight.
    last, zero = len(weights) - 1, np.float32(0)
    for k in range(0, len(weights), 4):
        w0, r0 = weights[k], rows[k, start:]
        w1, r1 = weights[k + 1] if k + 1 <= last else zero, rows[min(k + 1, last), start:]
        w2, r2 = weights[k + 2] if k + 2 <= last else zero, rows[min(k + 2, last), start:]
        w3, r3 = weights[k + 3] if k + 3 <= last else zero, rows[min(k + 3, last), start:]
        for j in range(size):
            out[j] += w0 * r0[j] + w1 * r1[j] + w2 * r2[j] + w3 * r3[j]


@kernel
def add_products(rows: Floats, places: Integers, size: int, totals: Floats) -> None:
    """Add `rows[a, :size] @ rows[b, :size]` to `totals[places[a], places[b]]`, for every a, b."""
    # Loads are what limits this loop, so it finds eight products from every six.
    for a in range(0, len(places), 2):
        for b in range(0, a + 1, 4):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
            for j in range(size):
                upper, lower = rows[a, j], rows[a + 1, j]
                s0, s4 = s0 + upper * rows[b, j], s4 + lower * rows[b, j]
                s1, s5 = s1 + upper * rows[b + 1, j], s5 + lower * rows[b + 1, j]
                s2, s6 = s2 + upper * rows[b + 2, j], s6 + lower * rows[b + 2, j]
                s3, s7 = s3 + upper * rows[b + 3, j], s7 + lower * rows[b + 3, j]
            sums = (s0, s1, s2, s3, s4, s5, s6, s7)
            for index in range(8):
                first, second = a + index // 4, b + index % 4
                if second <= first < len(places):
                    total = totals[places[first], places[second]] + sums[index]
                    totals[places[first], places[second]] = total
                    totals[places[second], places[first]] = total


@kernel
def eliminate(system: Floats, size: int) -> None:
    """Gaussian elimination: solve `system[:size, :size] @ x = system[:size, size]`.

    x is left in that last column. There is no pivoting, so the matrix must be positive definite,
    or be so once it is scaled.
    """
    for a in range(size):
        for b in range(a + 1, size):
            factor = system[b, a] / system[a, a]
            for c in range(a + 1, size + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            system[a, size] -= system[a, b] * system[b, size]
        system[a, size] /= system[a, a]
