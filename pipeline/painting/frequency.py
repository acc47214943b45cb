"""Evidence from allele frequencies, SNP by SNP. It needs no phase, and counts alone of the panel.

If one side of a window comes from a source with frequency a and the other from one with b, then a
SNP whose data have likelihoods l0, l1 and l2 under the three genotypes has the likelihood

    l0 + (l1 - l0) (a + b) + (l0 - 2 l1 + l2) a b.

So hard calls, calls with errors, pseudo-haploid calls and reads all enter in one way.
"""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.compiled import kernel, read_only
from pipeline.painting.windows import Windows

MOST_SNPS = 96
"""In a window. More add little, being in linkage with these, and their product could underflow."""


def thin(called: Integers, windows: Windows) -> Integers:
    """Choose evenly among a person's `called` SNPs, so that no window has over `MOST_SNPS`."""
    bounds = np.searchsorted(called, windows.bounds)
    have = np.diff(bounds)
    keep = np.minimum(have, MOST_SNPS)
    window = np.repeat(np.arange(len(keep)), keep)
    rank = np.arange(len(window)) - (np.cumsum(keep) - keep)[window]
    chosen: Integers = called[bounds[window] + rank * have[window] // keep[window]]
    return chosen


def frequency_evidence(
    frequencies: Floats, windows: Windows, snps: Integers, likelihoods: Floats
) -> Floats:
    """The log-likelihood of each window under each pair of sources, as if SNPs were independent.

    Args:
        frequencies: Of the alternate allele, (sources, panel's SNPs).
        windows: The panel's.
        snps: Those to use, from `thin`.
        likelihoods: Of the person's data at each under the three genotypes, the largest about 1.

    Returns:
        An array (windows, sources, sources), symmetric in the sources.
    """
    products = np.empty((len(windows), len(frequencies), len(frequencies)))
    none, one, two = likelihoods.T
    terms = np.stack([none, one - none, none - 2 * one + two])
    bounds = np.searchsorted(snps, windows.bounds)
    _multiply(read_only(frequencies), snps.astype(np.int64), terms, bounds, products)
    return np.log(np.maximum(products, np.finfo(float).tiny, out=products), out=products)


@kernel
def _multiply(
    frequencies: Floats, snps: Integers, terms: Floats, bounds: Integers, products: Floats
) -> None:
    sources = len(frequencies)
    here = np.zeros((sources + 3, MOST_SNPS))
    intercept, slope = np.empty(MOST_SNPS), np.empty(MOST_SNPS)
    for window in range(len(products)):
        start, size = bounds[window], bounds[window + 1] - bounds[window]
        for a in range(sources):
            for j in range(size):
                here[a, j] = frequencies[a, snps[start + j]]
        for a in range(sources):
            for j in range(size):
                intercept[j] = terms[0, start + j] + terms[1, start + j] * here[a, j]
                slope[j] = terms[1, start + j] + terms[2, start + j] * here[a, j]
            # Four partners share each load. Those past `a` are not stored.
            for b in range(0, a + 1, 4):
                p0 = p1 = p2 = p3 = 1.0
                for j in range(size):
                    p0 *= intercept[j] + slope[j] * here[b, j]
                    p1 *= intercept[j] + slope[j] * here[b + 1, j]
                    p2 *= intercept[j] + slope[j] * here[b + 2, j]
                    p3 *= intercept[j] + slope[j] * here[b + 3, j]
                four = (p0, p1, p2, p3)
                for i in range(min(4, a + 1 - b)):
                    products[window, a, b + i] = products[window, b + i, a] = four[i]
