"""Choosing the reference haplotypes that one person is phased against, word by word.

A haplotype that a person shares cannot differ from them where they are homozygous. Counting those
differences needs no phase, and is quick enough to do for every reference. But the many matches of
one side can then crowd out the few of the other, as in anyone with parents from two continents.
So once there is a rough phase, each side gets half of the places.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pipeline.arrays import Flags, Integers
from pipeline.compiled import exact_kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.painting.haplotypes import Haplotypes

# A score is at most seven times the 16 * 68 of a word that mismatches throughout.
_SCORE_BITS = 13
_EXCLUDED = np.uint16(2**_SCORE_BITS)
# About this many haplotypes are enough to estimate the score that a side's places reach.
_SAMPLED = 512
# The middle 8, 16, 32 and 64 bits of a word.
_RINGS = tuple(np.uint64((2**width - 1) << (WORD - width) // 2) for width in (8, 16, 32, 64))


def choose_haplotypes(
    planes: Integers, panel: Haplotypes, allowed: Flags, states: int, pair: Haplotypes | None = None
) -> Integers:
    """The `allowed` haplotypes that best match a person around each word.

    Args:
        planes: The person's packed calls, shaped (2, words).
        panel: The reference haplotypes, at the same words.
        allowed: Which of them may be chosen.
        states: How many to choose, if there are so many.
        pair: A rough phase of the person. Without one, only their homozygotes are matched.

    Returns:
        Columns of `panel`, shaped (words, states). A haplotype keeps its place while it is chosen.
    """
    if (count := int(allowed.sum())) <= states:
        return np.tile(np.flatnonzero(allowed).astype(np.int32), (len(panel), 1))
    alt, ref = planes[HAS_ALT], planes[HAS_REF]
    if pair is None:
        scores = mismatch_scores(read_only(alt), read_only(alt ^ ref), panel, False)
    else:
        scores, other = (
            mismatch_scores(read_only(side), read_only(alt | ref), panel, True) for side in pair.T
        )
        sample = np.flatnonzero(allowed)[:: max(1, count // _SAMPLED)]
        _merge_sides(scores, other, sample, 1 + states * len(sample) // (2 * count))
    scores[:, ~allowed] = _EXCLUDED
    return _best_places(scores, states)


@exact_kernel
def mismatch_scores(
    alleles: Integers, compared: Integers, panel: Haplotypes, phased: bool
) -> Integers:
    """How badly each haplotype matches `alleles` at the `compared` SNPs, shaped as `panel`.

    A word costs about the square root of its mismatches, which chose better than their number. It
    counts for 3/4 as much with each word of distance, or 1/4 if the alleles are `phased`. Both were
    chosen on held-out references: homozygotes say little, and a rough phase holds only nearby.
    """
    words, haplotypes = panel.shape
    costs = np.empty((words, haplotypes), np.uint8)
    for word in range(words):
        own, mask = alleles[word], compared[word]
        for column in range(haplotypes):
            mismatches = popcount((panel[word, column] ^ own) & mask)
            costs[word, column] = min(4 * mismatches, mismatches + 4)
    # Shifts and a mask stay in 16-bit lanes, which is three times as fast as multiplying.
    half = np.uint16(0 if phased else 0xFFFF)
    scores, carried = np.empty((words, haplotypes), np.uint16), np.zeros(haplotypes, np.uint16)
    for word in range(words):
        for column in range(haplotypes):
            scores[word, column] = carried[column]
            onwards = np.uint16(carried[column] + (np.uint16(costs[word, column]) << 4))
            carried[column] = (onwards >> 2) + ((onwards >> 1) & half)
    carried[:] = 0
    for word in range(words - 1, -1, -1):
        for column in range(haplotypes):
            onwards = np.uint16(carried[column] + (np.uint16(costs[word, column]) << 4))
            scores[word, column] += onwards
            carried[column] = (onwards >> 2) + ((onwards >> 1) & half)
    return scores


@exact_kernel
def fill_missing(
    pair: Haplotypes, called: Integers, wanted: Integers, panel: Haplotypes, chosen: Integers
) -> None:
    """Copy the `wanted` alleles that are not `called` from each haplotype's nearest reference.

    Nearest is by mismatches among the 64 SNPs around, of which the closer count for more.
    """
    for word in range(len(pair)):
        missing = wanted[word] & ~called[word]
        while missing:
            bit = int(np.int64(trailing_zeros(missing)))
            missing &= missing - np.uint64(1)
            # The 64 SNPs around it start in word `low`, at bit `start`.
            low, start = divmod(word * WORD + bit - WORD // 2, WORD)
            before, after = max(low, 0), min(low + 1, len(pair) - 1)
            seen_before = called[before] if before == low else np.uint64(0)
            seen_after = called[after] if after == low + 1 else np.uint64(0)
            for side in range(2):
                nearest, least = 0, 1 << 30
                for column in chosen[word]:
                    lower = (panel[before, column] ^ pair[before, side]) & seen_before
                    upper = (panel[after, column] ^ pair[after, side]) & seen_after
                    around = lower >> np.uint64(start) | upper << np.uint64(
                        63 - start
                    ) << np.uint64(1)
                    cost = 0
                    for ring in _RINGS:
                        cost = 2 * cost + popcount(around & ring)
                    if cost < least:
                        nearest, least = column, cost
                pair[word, side] |= panel[word, nearest] & (np.uint64(1) << np.uint64(bit))


@exact_kernel
def _merge_sides(scores: Integers, other: Integers, sample: Integers, places: int) -> None:
    """Put in `scores` the better of two sides', once level at the last of their `places`."""
    sampled = np.empty((2, len(sample)), np.uint16)
    for word in range(len(scores)):
        for place, column in enumerate(sample):
            sampled[0, place], sampled[1, place] = scores[word, column], other[word, column]
        first, second = _least_limit(sampled[0], places)[0], _least_limit(sampled[1], places)[0]
        raised, other_raised = max(first, second) - first, max(first, second) - second
        for column in range(scores.shape[1]):
            scores[word, column] = min(
                np.uint16(scores[word, column] + raised),
                np.uint16(other[word, column] + other_raised),
            )


@exact_kernel
def _best_places(scores: Integers, states: int) -> Integers:
    """The columns with the least scores in each row. Among equals, those chosen already stay."""
    words, haplotypes = scores.shape
    chosen = np.empty((words, states), np.int32)
    current = np.arange(states).astype(np.int32)
    taken = np.zeros(haplotypes, np.uint8)
    taken[:states] = 1
    entering = np.empty(states, np.int32)
    octets = np.zeros(-(-haplotypes // 8), np.uint64)
    wanted = octets.view(np.uint8)
    for word in range(words):
        row = scores[word]
        limit, below = _least_limit(row, states)
        for column in range(haplotypes):
            wanted[column] = (row[column] < limit) & (taken[column] == 0)
        count = 0
        for octet in range(len(octets)):  # Few enter, so eight flags are tested at once.
            flags = octets[octet]
            while flags:
                entering[count] = 8 * octet + np.int64(trailing_zeros(flags)) // 8
                flags &= flags - np.uint64(1)
                count += 1
        ties, tie = states - below, 0
        for state in range(states):
            score = row[current[state]]
            if score == limit and ties:
                ties -= 1
            elif score >= limit:
                taken[current[state]], current[state] = 0, -1
        for state in range(states):
            if current[state] < 0:
                if count:
                    count -= 1
                    current[state] = entering[count]
                else:
                    while (row[tie] != limit) | (taken[tie] == 1):
                        tie += 1
                    current[state] = tie
                taken[current[state]] = 1
        chosen[word] = current
    return chosen


@exact_kernel
def _least_limit(row: Integers, states: int) -> tuple[np.uint16, np.int32]:
    """The score of the last of the best `states`, by bisection, and how many are below it."""
    limit, below = np.uint16(0), np.int32(0)
    for bit in range(_SCORE_BITS - 1, -1, -1):
        trial, count = np.uint16(limit | (1 << bit)), np.int32(0)
        for column in range(len(row)):
            count = np.int32(count + (row[column] < trial))
        if count < states:
            limit, below = trial, count
    return limit, below
