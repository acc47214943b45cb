"""Choosing the reference haplotypes that one person is phased against, word by word.

A haplotype that a person shares cannot differ from them where they are homozygous. Counting those
differences needs no phase, and is quick enough to do for every reference.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pipeline.arrays import Flags, Integers
from pipeline.compiled import exact_kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.painting.haplotypes import Haplotypes

_EXCLUDED = np.uint16(2**16 - 1)


def choose_haplotypes(planes: Integers, panel: Haplotypes, allowed: Flags, states: int) -> Integers:
    """The `allowed` haplotypes that best match a person's homozygotes around each word.

    Args:
        planes: The person's packed calls, shaped (2, words).
        panel: The reference haplotypes, at the same words.
        allowed: Which of them may be chosen.
        states: How many to choose, if there are so many.

    Returns:
        Columns of `panel`, shaped (words, states). A haplotype keeps its place while it is chosen.
    """
    if allowed.sum() <= states:
        return np.tile(np.flatnonzero(allowed).astype(np.int32), (len(panel), 1))
    excluded = np.where(allowed, 0, _EXCLUDED).astype(np.uint16)
    scores = mismatch_scores(read_only(planes[HAS_ALT]), read_only(planes[HAS_REF]), panel)
    return _best_places(np.bitwise_or(scores, excluded, out=scores), states)


@exact_kernel
def mismatch_scores(has_alt: Integers, has_ref: Integers, panel: Haplotypes) -> Integers:
    """How badly each haplotype matches around each word, shaped as `panel`.

    A word costs about the square root of its mismatches, and counts for 3/4 as much with each word
    of distance. Both were chosen on held-out references, where they beat plain counts.
    """
    words, haplotypes = panel.shape
    scores = np.empty((words, haplotypes), np.uint16)
    costs = np.empty((words, haplotypes), np.uint8)
    carried = np.zeros(haplotypes, np.uint16)
    for word in range(words):
        alt, homozygous = has_alt[word], has_alt[word] ^ has_ref[word]
        for column in range(haplotypes):
            mismatches = popcount((panel[word, column] ^ alt) & homozygous)
            costs[word, column] = min(4 * mismatches, mismatches + 4)
        for column in range(haplotypes):
            scores[word, column] = carried[column]
            carried[column] = _fade(np.uint16(carried[column] + 16 * costs[word, column]))
    carried[:] = 0
    for word in range(words - 1, -1, -1):
        for column in range(haplotypes):
            onwards = np.uint16(carried[column] + 16 * costs[word, column])
            scores[word, column] += onwards
            carried[column] = _fade(onwards)
    return scores


@exact_kernel
def fill_missing(
    pair: Haplotypes, called: Integers, wanted: Integers, panel: Haplotypes, chosen: Integers
) -> None:
    """Copy the `wanted` alleles that are not `called` from each haplotype's nearest reference.

    Nearest is by mismatches in the word, and then in the words on either side.
    """
    words = len(pair)
    for word in range(words):
        missing = wanted[word] & ~called[word]
        for side in range(2 if missing else 0):
            nearest, least = 0, 1 << 30
            for column in chosen[word]:
                cost = 0
                for near in range(max(word - 1, 0), min(word + 2, words)):
                    mismatches = popcount((panel[near, column] ^ pair[near, side]) & called[near])
                    cost += 4 * mismatches if near == word else mismatches
                if cost < least:
                    nearest, least = column, cost
            pair[word, side] |= panel[word, nearest] & missing


@exact_kernel
def _fade(cost: np.uint16) -> np.uint16:
    return np.uint16(cost - (cost >> 2))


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
    # A score is under 2**14: seven times the 16 * 68 of a word that mismatches throughout.
    for bit in range(13, -1, -1):
        trial, count = np.uint16(limit | (1 << bit)), np.int32(0)
        for column in range(len(row)):
            count = np.int32(count + (row[column] < trial))
        if count < states:
            limit, below = trial, count
    return limit, below
