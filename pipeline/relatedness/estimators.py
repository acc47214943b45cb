"""Kinship and IBD sharing from a pair's counts and residuals.

A person with proportions q has the allele frequency m = P q at each SNP, and so the expected call
2m and the expected heterozygosity 2m(1 - m). Relatives depart from their expected calls together.

Two estimators fail in different places, so each keeps the other in check:

- KING-robust needs no frequencies. It is too high for people who are more heterozygous than their
  ancestry predicts (parents from two continents, contamination), and too low across ancestries.
- The correlation of residuals, the idea of REAP and PC-Relate, has neither fault and less noise.
  It is too high within a population that the panel lacks, and too low for a reference whom their
  region's frequencies fit badly (a wrong label) or too well (a region of a few people).

The kinship is half that correlation, held between a ceiling and a floor in KING's manner. Both
start from the distance between two people's calls g, with expectations 2m:

    E sum (g1 - g2)^2 = V1 + V2 + 4 sum (m1 - m2)^2 - 4 kinship sqrt(V1 V2)

where V is the summed variance of a person's calls. KING takes V to be the heterozygous count.
Undefined values are NaN, which passes no threshold.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Bits, Calls, Floats, Integers
from pipeline.compiled import kernel
from pipeline.genotypes.packed import WORD, unpack
from pipeline.relatedness.sharing import Sharing

_BLOCK_WORDS = 32
_TILE_PEOPLE = 16
# Keeps an expected heterozygosity above zero, which marks a SNP with no call.
_LEAST_HETEROZYGOSITY = 1e-6
# The floor is as noisy as KING, so it is lowered until it seldom binds by chance.
_FLOOR_ERRORS = 2.0
_NOTABLE_SURPLUS = 0.05
# Above what unrelated half-and-half mixtures reach, and below nearly all first-degree pairs.
BEYOND_DOUBT = 0.2

# The least kinship of each degree: midway, on a log scale, between its expectation and the next.
DUPLICATE, FIRST_DEGREE, SECOND_DEGREE, THIRD_DEGREE = (2 ** -(n + 1.5) for n in range(4))

MIN_SNPS = 200
LEAST_ERRORS = 4.5
"""Standard errors by which a kinship must exceed zero. It binds below some 10,000 common SNPs."""
# The share of a person's heterozygous calls at which a stranger is heterozygous too, on arrays.
_BOTH_HETEROZYGOUS = 0.38


@dataclass(frozen=True)
class Residuals:
    """A value per pair, over the SNPs called in both people.

    Attributes:
        correlation: Of their residual calls: twice their kinship, if the frequencies are right.
            It is 0 where either has no residual.
        first_expected: How many heterozygous calls the first person's ancestry predicts.
        second_expected: The same for the second.
        both_expected: At how many SNPs both would be heterozygous, if unrelated.
    """

    correlation: Floats
    first_expected: Floats
    second_expected: Floats
    both_expected: Floats


def compare_residuals(
    bits: Bits, proportions: Floats, frequencies: Floats, first: Integers, second: Integers
) -> Residuals:
    """Compare the people in rows `first[n]` and `second[n]` of `bits` and `proportions`.

    `frequencies` is shaped (variants, regions).
    """
    proportions = proportions.astype(np.float32)
    # Taken in this order, a few of the first stay in cache while the second stream past.
    order = np.lexsort((second, first // _TILE_PEOPLE))
    pairs = np.column_stack([first, second]).astype(np.int64)[order]
    sums = np.zeros((len(pairs), 6))
    for start in range(0, bits.shape[2], _BLOCK_WORDS):
        block = frequencies[start * WORD : (start + _BLOCK_WORDS) * WORD].astype(np.float32)
        calls = unpack(bits[:, :, start : start + _BLOCK_WORDS], len(block))
        _add_block(calls.T, proportions @ block.T, pairs, sums)
    product, first_squares, second_squares, *expected = sums[np.argsort(order)].T
    scale = np.sqrt(first_squares * second_squares)
    return Residuals(product / np.where(scale > 0, scale, np.inf), *expected)


@kernel
def _add_block(calls: Calls, frequencies: Floats, pairs: Integers, sums: Floats) -> None:
    """Add a block of SNPs to each pair's sums. The inputs are (people, SNPs)."""
    zero, one = np.float32(0), np.float32(1)
    least = np.float32(_LEAST_HETEROZYGOSITY)
    residuals, expected = np.empty_like(frequencies), np.empty_like(frequencies)
    people, variants = calls.shape
    for i in range(people):
        # Contamination pulls every call towards heterozygous, so two mixtures would have residuals
        # in common. Fitting the slope of calls on their expectations takes that pull out.
        product = squares = zero
        for v in range(variants):
            centred = frequencies[i, v] + frequencies[i, v] - one if calls[i, v] >= 0 else zero
            product += centred * (np.float32(calls[i, v]) - one)
            squares += centred * centred
        slope = product / (squares + least)
        for v in range(variants):
            frequency = frequencies[i, v]
            residual = np.float32(calls[i, v]) - one - slope * (frequency + frequency - one)
            heterozygosity = (frequency + frequency) * (one - frequency) + least
            residuals[i, v] = residual if calls[i, v] >= 0 else zero
            expected[i, v] = heterozygosity if calls[i, v] >= 0 else zero
    for pair in range(len(pairs)):
        residuals_i, expected_i = residuals[pairs[pair, 0]], expected[pairs[pair, 0]]
        residuals_j, expected_j = residuals[pairs[pair, 1]], expected[pairs[pair, 1]]
        product = squares_i = squares_j = total_i = total_j = both = zero
        for v in range(variants):
            x, y, g, h = residuals_i[v], residuals_j[v], expected_i[v], expected_j[v]
            called = one if g * h > zero else zero
            product += x * y
            squares_i += x * x * called
            squares_j += y * y * called
            total_i += g * called
            total_j += h * called
            both += g * h
        sums[pair, 0] += product
        sums[pair, 1] += squares_i
        sums[pair, 2] += squares_j
        sums[pair, 3] += total_i
        sums[pair, 4] += total_j
        sums[pair, 5] += both


def ceiling(sharing: Sharing, divergence: Floats | float) -> Floats:
    """KING's estimate, raised by what differing ancestry adds to the distance.

    `divergence` is the mean of (m1 - m2)^2 over SNPs.
    """
    excess = sharing.both_heterozygous - 2 * sharing.ibs0 + 2 * divergence * sharing.called
    return excess / (2 * _heterozygous(sharing))


def standard_error(sharing: Sharing) -> Floats:
    """The standard error of `ceiling` for unrelated people, were the SNPs independent."""
    return np.sqrt(sharing.both_heterozygous + 4.0 * sharing.ibs0) / (2 * _heterozygous(sharing))


def min_kinship(sharing: Sharing) -> Floats:
    """The least kinship that counts as related: the third degree's, or more if SNPs are few."""
    least = (LEAST_ERRORS * standard_error(sharing)).clip(THIRD_DEGREE)
    return np.where(sharing.called >= MIN_SNPS, least, np.inf)


def king_estimates(sharing: Sharing) -> Floats:
    """Kinship, IBD1 and IBD2 by KING alone, (pairs, 3); NaN below `min_kinship`."""
    kinship = np.where(sharing.king >= min_kinship(sharing), sharing.king, np.nan)
    ibd = ibd_shares(sharing, _BOTH_HETEROZYGOUS * _heterozygous(sharing), kinship)
    return np.column_stack([kinship, *ibd])


def adjusted_kinship(sharing: Sharing, residuals: Residuals, divergence: Floats) -> Floats:
    """The kinship of two diploid people, at most 1/2; NaN if neither estimator can be trusted."""
    first_surplus = sharing.first_heterozygous - residuals.first_expected
    second_surplus = sharing.second_heterozygous - residuals.second_expected
    # A call's variance and its chance of being heterozygous add up to 4m(1 - m). So a surplus of
    # heterozygous calls is variance that KING adds where it should subtract.
    inflation = (first_surplus.clip(0) + second_surplus.clip(0)) / (2 * _heterozygous(sharing))
    highest = ceiling(sharing, divergence)
    floor = ceiling(sharing, 0.0) - inflation - _FLOOR_ERRORS * standard_error(sharing)
    kinship = np.minimum(np.maximum(residuals.correlation / 2, floor), highest).clip(max=0.5)

    # Two mixtures, or two children of populations that the panel lacks, mislead both estimators
    # at once. Their surplus then explains all of KING's estimate.
    unexplained = (
        (first_surplus > _NOTABLE_SURPLUS * residuals.first_expected)
        & (second_surplus > _NOTABLE_SURPLUS * residuals.second_expected)
        & (highest < inflation)
    )
    return np.where(unexplained & (kinship < BEYOND_DOUBT), np.nan, kinship)


def both_heterozygous_if_unrelated(sharing: Sharing, residuals: Residuals) -> Floats:
    """At how many SNPs both would be heterozygous, by their ancestries and heterozygosities."""
    return (
        residuals.both_expected
        * (sharing.first_heterozygous / residuals.first_expected)
        * (sharing.second_heterozygous / residuals.second_expected)
    )


def ibd_shares(
    sharing: Sharing, both_heterozygous: Floats, kinship: Floats
) -> tuple[Floats, Floats]:
    """The shares of the genome with one and with two alleles identical by descent.

    Opposite homozygotes arise only where none is, and kinship = ibd1 / 4 + ibd2 / 2. Beyond
    the first degree ibd2 is taken as 0: its error, above all across ancestries, would be larger
    than any likely value. `both_heterozygous` is the count expected if the pair were unrelated.
    """
    # Strangers from one population are opposite homozygotes half as often as both heterozygous.
    # Whatever has biased KING for this pair has moved that count by a known amount.
    bias = ceiling(sharing, 0.0) - kinship
    if_unrelated = np.maximum(both_heterozygous / 2 - bias * _heterozygous(sharing), 1)
    ibd0 = np.minimum(sharing.ibs0 / if_unrelated, 1 - 2 * kinship)
    ibd2 = np.where(kinship < FIRST_DEGREE, 0, np.maximum(4 * kinship - 1 + ibd0, 0))
    return np.where(kinship < FIRST_DEGREE, 4 * kinship, 1 - ibd0 - ibd2), ibd2


def haploid_kinship(sharing: Sharing, misread: Floats) -> tuple[Floats, Floats]:
    """Kinship between a pseudo-haploid person and a diploid one, with no frequencies.

    A stranger's one allele contradicts a homozygote at half as many SNPs as the diploid person is
    heterozygous at. The person's own allele does only where it is `misread`.

    Returns:
        The kinship, and the least that counts as related: the second degree's, or more if SNPs
        are few.
    """
    counted = np.maximum(sharing.first_heterozygous, sharing.second_heterozygous)
    heterozygous = np.where(counted > 0, counted, np.nan)
    by_error = misread * (sharing.called - heterozygous)
    kinship = 0.5 - (sharing.ibs0 - by_error) / (heterozygous * (1 - 2 * misread))
    error = np.sqrt(0.75 * heterozygous + by_error) / heterozygous
    return kinship.clip(max=0.5), (LEAST_ERRORS * error).clip(SECOND_DEGREE)


def haploid_correlation_kinship(sharing: Sharing, residuals: Residuals, misread: Floats) -> Floats:
    """The same kinship from the correlation of residuals, which `misread` alleles dilute."""
    # In units of a true allele's variance, what misreading adds to that of a call.
    noise = (
        2 * misread * sharing.called / np.sqrt(residuals.first_expected * residuals.second_expected)
    )
    return np.asarray(residuals.correlation * np.sqrt((1 + noise) / 2))


def _heterozygous(sharing: Sharing) -> Floats:
    """The geometric mean of the two heterozygous counts."""
    product = sharing.first_heterozygous.astype(np.float64) * sharing.second_heterozygous
    return np.sqrt(np.where(product > 0, product, np.nan))
