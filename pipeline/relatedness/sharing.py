"""Alleles shared by state, counted on bit planes; KING-robust kinship; PLINK's IBD estimates.

The last are the method of moments of Purcell et al. (2007), which assumes that both people come
from the population whose allele counts it is given.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.compiled import kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF

# One person's share of a tile stays in the first-level cache, the others' in the second.
_TILE_WORDS = 1024
_TILE_PEOPLE = 16


@dataclass(frozen=True)
class Sharing:
    """Counts over the SNPs at which both people of a pair are called. All have the same shape.

    Attributes:
        called: SNPs called in both.
        first_heterozygous: Those at which the first is heterozygous, whatever the second is.
        second_heterozygous: The same for the second.
        both_heterozygous: Those at which both are.
        ibs0: Those at which they are opposite homozygotes.
    """

    called: Integers
    first_heterozygous: Integers
    second_heterozygous: Integers
    both_heterozygous: Integers
    ibs0: Integers

    def __getitem__(self, pairs: Any) -> Self:
        """The counts of some pairs, chosen by any numpy index."""
        return type(self)(*(counts[pairs] for counts in vars(self).values()))

    @property
    def ibs1(self) -> Integers:
        """SNPs at which the calls differ by one allele."""
        return self.first_heterozygous + self.second_heterozygous - 2 * self.both_heterozygous

    @property
    def ibs2(self) -> Integers:
        """SNPs at which the calls are the same."""
        return self.called - self.ibs0 - self.ibs1

    @property
    def distance(self) -> Integers:
        """The summed squared difference between the calls."""
        return self.ibs1 + 4 * self.ibs0

    @property
    def king(self) -> Floats:
        """KING-robust kinship in its between-family form, as `plink2 --make-king-table` gives it.

        It is 1/2 - distance / (4 x the smaller heterozygous count), and NaN where that count is 0.
        """
        fewer = np.minimum(self.first_heterozygous, self.second_heterozygous)
        return 0.5 - self.distance / np.where(fewer > 0, 4.0 * fewer, np.nan)


def count_sharing(first: Bits, second: Bits, wanted: Flags | None = None) -> Sharing:
    """Compare everyone in `first` with everyone in `second`; counts are int32 (first, second).

    Pairs that `wanted` leaves out cost nothing and count zero. The result takes 20 bytes a pair,
    so compare large sets a slice at a time.

    >>> from pipeline.genotypes.packed import pack
    >>> bits = pack(np.array([[0, 2], [1, 1], [1, 2], [-1, 0]], dtype=np.int8))
    >>> pair = count_sharing(bits, bits)[0, 1]
    >>> int(pair.ibs0), int(pair.ibs1), int(pair.ibs2)
    (1, 1, 1)
    """
    shape = len(first), len(second)
    if wanted is None:
        wanted = np.ones(shape, dtype=np.bool_)
    if first.shape[1:] != second.shape[1:] or wanted.shape != shape:
        raise ValueError(f"shapes do not agree: {first.shape}, {second.shape}, {wanted.shape}")
    counts = np.zeros((5, *shape), dtype=np.int32)
    _count(read_only(first), read_only(second), read_only(wanted), counts)
    return Sharing(*counts)


@kernel
def _count(first: Bits, second: Bits, wanted: Flags, counts: Integers) -> None:
    for tile in range(0, len(second), _TILE_PEOPLE):
        for start in range(0, first.shape[2], _TILE_WORDS):
            stop = start + _TILE_WORDS
            for i in range(len(first)):
                alt_i, ref_i = first[i, HAS_ALT, start:stop], first[i, HAS_REF, start:stop]
                for j in range(tile, min(tile + _TILE_PEOPLE, len(second))):
                    if not wanted[i, j]:
                        continue
                    alt_j, ref_j = second[j, HAS_ALT, start:stop], second[j, HAS_REF, start:stop]
                    called = heterozygous_i = heterozygous_j = both = alike = 0
                    for word in range(len(alt_i)):
                        a, r, b, s = alt_i[word], ref_i[word], alt_j[word], ref_j[word]
                        called += popcount((a | r) & (b | s))
                        heterozygous_i += popcount(a & r & (b | s))
                        heterozygous_j += popcount(b & s & (a | r))
                        both += popcount(a & r & b & s)
                        alike += popcount((a & b) | (r & s))
                    counts[0, i, j] += called
                    counts[1, i, j] += heterozygous_i
                    counts[2, i, j] += heterozygous_j
                    counts[3, i, j] += both
                    counts[4, i, j] += called - alike


@dataclass(frozen=True)
class ChanceSharing:
    """The chance that a SNP has so many alleles alike (IBS), given so many by descent (IBD)."""

    ibs0_given_ibd0: float
    ibs1_given_ibd0: float
    ibs1_given_ibd1: float

    @classmethod
    def of(cls, alternate: Integers, called: Integers) -> Self:
        """From a population's allele counts at each SNP, drawing alleles without replacement.

        As in PLINK, SNPs that do not vary are passed over here, though pairs are compared at them.
        They add a background to everyone's P(IBD2).
        """
        usable = (called >= 4) & (alternate > 0) & (alternate < called)
        total, x = called[usable].astype(float), alternate[usable].astype(float)
        y = total - x
        two_draws = total * (total - 1)
        four_draws = two_draws * (total - 2) * (total - 3)
        chances = (
            2 * x * (x - 1) * y * (y - 1) / four_draws,
            4 * x * y * ((x - 1) * (x - 2) + (y - 1) * (y - 2)) / four_draws,
            2 * x * y / two_draws,
        )
        return cls(*(chance.sum() / max(len(chance), 1) for chance in chances))


def plink_ibd(sharing: Sharing, chance: ChanceSharing) -> tuple[Floats, Floats]:
    """P(IBD1) and P(IBD2) of each pair, held within 0 to 1; NaN if nothing can be said."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ibd0 = sharing.ibs0 / sharing.called / chance.ibs0_given_ibd0
        ibs1_left = sharing.ibs1 / sharing.called - ibd0 * chance.ibs1_given_ibd0
        ibd1 = ibs1_left / chance.ibs1_given_ibd1
        shares = np.stack([ibd0, ibd1, 1 - ibd0 - ibd1])
        # A share above 1 takes all. Otherwise negative ones go, and the rest are scaled.
        above = shares > 1
        shares = np.where(above.any(axis=0), above & (above.cumsum(axis=0) == 1), shares.clip(0))
        shares /= shares.sum(axis=0)
    return shares[1], shares[2]
