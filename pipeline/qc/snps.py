"""SNP quality control: checks on genotype counts, and thinning by linkage disequilibrium.

Genotype counts are shaped (..., variants, 3): the people with 0, 1 and 2 copies of `alt`.

Thinning each population by itself, and keeping the SNPs that all of them keep, strips a panel:
r-squared is about 1/n by chance alone, and each population keeps another SNP of a linked pair.
Instead, calls are centred on their own population's mean and then pooled, so that differences
between populations are not taken for linkage, and each pair of SNPs is settled once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel

# This many missing calls never fail a SNP: among 10 samples, one is already a call rate of 0.9.
_FORGIVEN_CALLS = 2
# Probabilities that are equal in exact arithmetic must count as equal.
_TIE = 1 + 1e-9


def count_genotypes(calls: Calls) -> Integers:
    """The genotype counts of each variant.

    >>> count_genotypes(np.array([[0, 1, 1, -1]], np.int8)).tolist()
    [[1, 2, 0]]
    """
    return np.stack([(calls == copies).sum(axis=1, dtype=np.int32) for copies in range(3)], axis=1)


def poorly_called(called: Integers, people: int, call_rate: float) -> Flags:
    """Flag the SNPs that are `called` in under `call_rate` of so many `people`."""
    return np.asarray((called / max(people, 1) < call_rate) & (people - called > _FORGIVEN_CALLS))


def minor_allele_frequency(counts: Integers) -> Floats:
    """Return the minor allele frequency from genotype counts; 0 where nobody is called."""
    minor = counts[..., 1] + 2 * np.minimum(counts[..., 0], counts[..., 2])
    return np.asarray(minor / np.maximum(2 * counts.sum(axis=-1), 1))


def hardy_weinberg_p(counts: Integers) -> Floats:
    """Return the two-sided exact p of Wigginton, Cutler and Abecasis (2005) for each variant.

    It is the probability, given the allele counts, of a heterozygote count no likelier than the
    one observed. A SNP with one allele, or no calls, has 1. `counts` is shaped (variants, 3).

    >>> hardy_weinberg_p(np.array([[1, 0, 1], [5, 0, 0]])).round(4).tolist()
    [0.3333, 1.0]
    """
    p_values = np.empty(len(counts))
    probabilities = np.empty(int(counts.sum(axis=1).max(initial=0)) + 1)
    _exact_test(np.array(counts, np.int64, order="C"), probabilities, p_values)
    return p_values


@kernel
def _exact_test(counts: Integers, probabilities: Floats, p_values: Floats) -> None:
    """Fill `p_values`. `probabilities` is scratch space, indexed by heterozygote count."""
    for snp in range(len(counts)):
        observed = counts[snp, 1]
        minor = observed + 2 * min(counts[snp, 0], counts[snp, 2])
        major = observed + 2 * max(counts[snp, 0], counts[snp, 2])
        # Starting at the mode, every other term is smaller, so none overflows.
        mode = minor * major // max(minor + major, 1)
        mode += (minor - mode) % 2
        probabilities[mode] = 1.0
        for count in range(mode, minor - 1, 2):
            ratio = (minor - count) * (major - count) / ((count + 2) * (count + 1))
            probabilities[count + 2] = probabilities[count] * ratio
        for count in range(mode, 1, -2):
            ratio = count * (count - 1) / ((minor - count + 2) * (major - count + 2))
            probabilities[count - 2] = probabilities[count] * ratio
        total = tail = 0.0
        for count in range(minor % 2, minor + 1, 2):
            total += probabilities[count]
            if probabilities[count] <= probabilities[observed] * _TIE:
                tail += probabilities[count]
        p_values[snp] = tail / total


_TILE = 64  # SNPs per matrix product.
# LD must be this many standard errors from zero, as about one unlinked pair in 16,000 is.
_MIN_Z = 4
# SNPs with a smaller sum of squares (about the minor allele count) correlate by chance alone.
_MIN_SQUARES = 3


@dataclass(frozen=True)
class Covariation:
    """How neighbouring SNPs vary together within populations.

    Attributes:
        products: `[i, k]` sums the centred calls at SNP i times those at SNP i + k, over people.
            A missing call counts as its population's mean.
        degrees_of_freedom: The samples, less one for each population.
    """

    products: Floats
    degrees_of_freedom: int

    @classmethod
    def within(cls, populations: Iterable[Calls], window: int) -> Self:
        """Sum the populations' cross-products, of each SNP with the next `window - 1`."""
        return cls.pooled(
            cls(_band_products(_centred(calls), window), calls.shape[1] - 1)
            for calls in populations
        )

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        """Add up the cross-products of several sets of samples."""
        return reduce(
            lambda a, b: cls(a.products + b.products, a.degrees_of_freedom + b.degrees_of_freedom),
            parts,
        )

    def linked(self, limit: float) -> Flags:
        """Flag significant r-squared above `limit`. `[i, k]` is SNPs i and i + k + 1."""
        reach = self.products.shape[1] - 1
        squares = np.where(self.products[:, 0] >= _MIN_SQUARES, self.products[:, 0], np.inf)
        later = sliding_window_view(np.pad(squares[1:], (0, reach), constant_values=np.inf), reach)
        r_squared = self.products[:, 1:] ** 2 / (squares[:, None] * later)
        return np.asarray(r_squared > max(limit, _MIN_Z**2 / max(self.degrees_of_freedom, 1)))


def _centred(calls: Calls) -> Floats:
    called = calls >= 0
    values = np.maximum(calls, 0).astype(np.float32)
    values -= (values.sum(axis=1) / np.maximum(called.sum(axis=1, dtype=np.int32), 1))[:, None]
    values *= called
    return values


def _band_products(values: Floats, window: int) -> Floats:
    """`[i, k]` is the dot product of rows i and i + k, and 0 past the last row."""
    tiles = -(-len(values) // _TILE)
    width = _TILE + window - 1
    # Rows are one longer than they are filled, so that reading them so shifts each to its diagonal.
    sheared = np.zeros((tiles, _TILE * (width + 1)), np.float32)
    for tile, start in enumerate(range(0, len(values), _TILE)):
        block = values[start : start + _TILE] @ values[start : start + width].T
        sheared[tile, : _TILE * width].reshape(_TILE, width)[: len(block), : block.shape[1]] = block
    return sheared.reshape(tiles * _TILE, width + 1)[: len(values), :window]
