"""What is left of two people's calls once their own ancestries are taken out.

A person with proportions q has the allele frequency m = P q at each SNP, and so the expected call
2m and the expected heterozygosity 2m(1 - m). Relatives depart from their expected calls together.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Bits, Calls, Floats, Integers
from pipeline.compiled import kernel
from pipeline.genotypes.packed import WORD, unpack

_BLOCK_WORDS = 32
_TILE_PEOPLE = 16
# Keeps an expected heterozygosity above zero, which marks a SNP with no call.
_LEAST_HETEROZYGOSITY = 1e-6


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
