"""Beam search for one person's phase along one chromosome.

Each of the two haplotypes is a mosaic of reference haplotypes (Li and Stephens 2003). A hypothesis
is a phase for the heterozygotes so far, with a forward vector for each haplotype. Every
heterozygote doubles the hypotheses; those with the same recent phase are merged and unlikely ones
dropped, as in Eagle2 (Loh et al. 2016). The merges form a lattice, from which comes the
probability of a switch at each heterozygote.

Forward vectors are fixed-point integers and a mismatch is a right shift. Their sums therefore
vectorise, and yet are the same on every processor.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from pipeline.arrays import Floats, Integers
from pipeline.compiled import exact_kernel, popcount
from pipeline.genotypes.packed import WORD
from pipeline.painting.haplotypes import Haplotypes

# These were chosen by switch errors on references held out of HapMap 3 and 1000 Genomes.
# An allele differs from its copy once in 2**9, by mutation or array error. From 2**7 to 2**15 the
# switch errors move by under 2%. Further mismatches in a step would only lose precision.
MISMATCH_BITS = 9
MOST_PENALTY_BITS = 2 * MISMATCH_BITS
# The longest step. Shorter ones cost time and gain under 2%.
_STEP_CM = 0.05
# Hypotheses merge when they agree on this many switches. 6 was 5% worse, and 24 no better.
_HISTORY = 12
# A candidate this much less likely than the best is dropped, even if there is room for it.
_LEAST_WEIGHT = 1e-3
# A forward vector sums to between 2**27 and 2**28, so that it can gain this many times its own
# mass from jumps and still fit 32 bits.
_SCALE_BITS = 28
MOST_JUMP_ODDS = 7.0

NOT_GIVEN = -1


class Steps(NamedTuple):
    """Runs of called SNPs within one word, each with at most one heterozygote.

    A haplotype may jump to another reference only between steps.

    Attributes:
        word: The word that a step is in.
        called: Its SNPs, as bits.
        alt: Those that are homozygous for the alternate allele.
        heterozygote: The one that is heterozygous, or 0.
        cm: The genetic position of its middle.
    """

    word: Integers
    called: Integers
    alt: Integers
    heterozygote: Integers
    cm: Floats


class Lattice(NamedTuple):
    """What became of each hypothesis at each heterozygote.

    Candidate `2 * h + s` extends hypothesis `h`. With `s` = 0 the alternate allele is on the same
    haplotype as at the heterozygote before, and with 1 it has switched.

    Attributes:
        merged_into: Shaped (heterozygotes, candidates): the next hypothesis, or -1 if dropped.
        share: The same shape: how much of that hypothesis' weight the candidate gave.
        weights: Of the hypotheses at the chromosome's end.
    """

    merged_into: Integers
    share: Floats
    weights: Floats


@exact_kernel
def plan_steps(has_alt: Integers, has_ref: Integers, cm: Floats) -> Steps:
    """Cut a person's packed calls into steps. `cm` has an entry for each bit."""
    words, middles = np.empty(len(cm), np.int64), np.empty(len(cm))
    called = np.empty(len(cm), np.uint64)
    count, one = 0, np.uint64(1)
    for word in range(len(has_alt)):
        left, heterozygous = has_alt[word] | has_ref[word], has_alt[word] & has_ref[word]
        while left:
            start = cm[word * WORD + np.int64(trailing_zeros(left))]
            step, end = np.uint64(0), start
            # Two heterozygotes are parted where a crossover between them is likeliest.
            before_gap, gap_start, widest = step, start, -1.0
            while step != left:
                bit = np.int64(trailing_zeros(left ^ step))
                here = cm[word * WORD + bit]
                if step & heterozygous:
                    if here - end > widest:
                        before_gap, gap_start, widest = step, end, here - end
                    if (one << np.uint64(bit)) & heterozygous:
                        step, end = before_gap, gap_start
                        break
                if here - start > _STEP_CM:
                    break
                step, end = step | (one << np.uint64(bit)), here
            words[count], called[count], middles[count] = word, step, (start + end) / 2
            count += 1
            left &= ~step
    words, called = words[:count], called[:count]
    alt, ref = has_alt[words] & called, has_ref[words] & called
    return Steps(words, called, alt & ~ref, alt & ref, middles[:count])


@exact_kernel
def search(
    steps: Steps,
    jump_odds: Floats,
    panel: Haplotypes,
    chosen: Integers,
    references: int,
    width: int,
    given: Integers,
    given_odds: float,
) -> Lattice:
    """Run the beam along a chromosome.

    Args:
        jump_odds: For each step, the odds that a haplotype has jumped since the step before.
        panel: The reference haplotypes.
        chosen: Shaped (words, states): the column of `panel` that each state copies.
        references: How many haplotypes a jump could land on, chosen or not.
        width: The most hypotheses to keep.
        given: For each heterozygote, whether the input has the alternate allele on the other
            haplotype than at the last heterozygote that it phases (1), on the same one (0), or
            says nothing (`NOT_GIVEN`).
        given_odds: The prior odds against the input at each of those.
    """
    states = chosen.shape[1]
    merged_into = np.full((len(given), 2 * width), -1, np.int8)
    share = np.zeros((len(given), 2 * width), np.float32)
    # Row 2h + a is the haplotype of hypothesis h that had allele a at the last heterozygote.
    forward = np.zeros((2 * width, states), np.uint32)
    following = np.zeros_like(forward)
    totals = np.full(2 * width, 1 << (_SCALE_BITS - 1), np.int64)
    jumps, sums = np.empty(2 * width, np.uint32), np.empty((2 * width, 2), np.int64)
    weights, candidates = np.ones(width), np.empty(2 * width)
    # Bit 0 says whether the alternate allele has changed sides since the input last gave a phase.
    # The bits above it are the latest switches.
    histories, keys = np.zeros(width, np.int64), np.empty(2 * width, np.int64)
    order, sources = np.empty(2 * width, np.int64), np.empty(width, np.int64)
    alleles, penalties = np.empty(states, np.uint64), np.empty((2, states), np.uint32)
    kept, word, site = 1, -1, 0

    for step in range(len(steps.word)):
        if steps.word[step] != word:
            _load_word(panel, chosen, word, steps.word[step], alleles, forward, 2 * kept)
            word = steps.word[step]
        _penalise(alleles, steps.called[step], steps.alt[step], steps.heterozygote[step], penalties)
        per_state = min(jump_odds[step], MOST_JUMP_ODDS) / references
        for row in range(2 * kept):
            jumps[row] = int(totals[row] * per_state) + 1
            sums[row, 0], sums[row, 1] = _emit(forward, row, jumps[row], penalties)
        for old in range(kept):
            scale = weights[old] / (totals[2 * old] * totals[2 * old + 1])
            candidates[2 * old] = scale * (sums[2 * old, 0] * sums[2 * old + 1, 1])
            candidates[2 * old + 1] = scale * (sums[2 * old, 1] * sums[2 * old + 1, 0])

        if steps.heterozygote[step]:
            for candidate in range(2 * kept):
                history, switch = histories[candidate // 2], candidate & 1
                moved = (history & 1) ^ switch
                if given[site] != NOT_GIVEN:
                    candidates[candidate] *= 1.0 if moved == given[site] else given_odds
                    moved = 0
                recent = ((history & ~1) | switch) & ((1 << _HISTORY) - 1)
                keys[candidate] = recent << 1 | moved
            kept = _prune(
                candidates, keys, 2 * kept, order, sources, weights, merged_into, share, site
            )
            for new in range(kept):
                histories[new] = keys[sources[new]]
            site += 1
        else:
            best = candidates[: 2 * kept].max()
            for old in range(kept):
                sources[old], weights[old] = 2 * old, candidates[2 * old] / best

        for row in range(2 * kept):
            allele = row & 1
            source = sources[row // 2] ^ allele
            spare = _SCALE_BITS - _bit_length(sums[source, allele])
            _advance(forward, source, jumps[source], penalties, spare, following, row)
            totals[row] = sums[source, allele] << max(spare, 0) >> max(-spare, 0)
        forward, following = following, forward
    return Lattice(merged_into, share, weights[:kept])


@exact_kernel
def switch_probabilities(lattice: Lattice) -> Floats:
    """For each heterozygote, the probability that its alternate allele has changed sides."""
    sites, candidates = lattice.share.shape
    switched = np.zeros(sites)
    after, before = np.zeros(candidates // 2), np.zeros(candidates // 2)
    after[: len(lattice.weights)] = lattice.weights / lattice.weights.sum()
    for site in range(sites - 1, -1, -1):
        before[:] = 0
        for candidate in range(candidates):
            new = lattice.merged_into[site, candidate]
            if new >= 0:
                probability = after[new] * lattice.share[site, candidate]
                before[candidate // 2] += probability
                switched[site] += probability * (candidate & 1)
        after, before = before, after
    return switched


@exact_kernel
def _load_word(
    panel: Haplotypes,
    chosen: Integers,
    last_word: int,
    word: int,
    alleles: Integers,
    forward: Integers,
    rows: int,
) -> None:
    """Fetch the states' alleles, and empty the states that now copy another haplotype."""
    for state in range(len(alleles)):
        alleles[state] = panel[word, chosen[word, state]]
    for row in range(rows):
        for state in range(len(alleles)):
            same = chosen[word, state] == chosen[max(last_word, 0), state]
            forward[row, state] = forward[row, state] if same else 0


@exact_kernel
def _penalise(
    alleles: Integers, called: int, alt: int, heterozygote: int, penalties: Integers
) -> None:
    """The shift of each state, for a haplotype with either allele at the heterozygote."""
    for allele in range(2):
        wanted = alt | heterozygote if allele else alt
        for state in range(len(alleles)):
            mismatches = np.int32(popcount((alleles[state] ^ wanted) & called))
            bits = np.int32(mismatches * MISMATCH_BITS)
            penalties[allele, state] = min(bits, np.int32(MOST_PENALTY_BITS))


@exact_kernel
def _emit(
    forward: Integers, row: int, jump: int, penalties: Integers
) -> tuple[np.uint32, np.uint32]:
    """What a forward vector would sum to after the step, with either allele. It is never 0."""
    with_ref = with_alt = np.uint32(1)
    for state in range(forward.shape[1]):
        value = np.uint32(forward[row, state] + jump)
        with_ref = np.uint32(with_ref + _shift_down(value, penalties[0, state]))
        with_alt = np.uint32(with_alt + _shift_down(value, penalties[1, state]))
    return with_ref, with_alt


@exact_kernel
def _advance(
    forward: Integers,
    source: int,
    jump: int,
    penalties: Integers,
    spare: int,
    following: Integers,
    row: int,
) -> None:
    """Take one forward vector through the step, and scale it by `2 ** spare`."""
    up, down = np.uint32(max(spare, 0)), np.uint32(max(-spare, 0))
    for state in range(forward.shape[1]):
        value = np.uint32(forward[source, state] + jump)
        value = _shift_down(value, np.uint32(penalties[row & 1, state] + down))
        following[row, state] = _shift_up(value, up)


@exact_kernel
def _prune(
    candidates: Floats,
    keys: Integers,
    count: int,
    order: Integers,
    sources: Integers,
    weights: Floats,
    merged_into: Integers,
    share: Floats,
    site: int,
) -> int:
    """Merge the first `count` candidates by key, keep the likeliest, and say how many those are.

    Each new hypothesis takes its forward vectors from its likeliest candidate, its `source`.
    """
    for candidate in range(count):
        rank, weight = 0, candidates[candidate]
        for other in range(count):
            tie_lost = (candidates[other] == weight) & (other < candidate)
            rank += (candidates[other] > weight) | tie_lost
        order[rank] = candidate
    best, kept = candidates[order[0]], 0
    for rank in range(count):
        candidate, new = order[rank], kept
        if candidates[candidate] < _LEAST_WEIGHT * best:
            break
        for other in range(kept):
            new = other if keys[sources[other]] == keys[candidate] else new
        if new == len(weights):
            continue
        if new == kept:
            sources[new], weights[new] = candidate, 0.0
            kept += 1
        merged_into[site, candidate] = new
        weights[new] += candidates[candidate] / best
    for candidate in range(count):
        if merged_into[site, candidate] >= 0:
            merged = weights[merged_into[site, candidate]]
            share[site, candidate] = candidates[candidate] / (best * merged)
    return kept


@exact_kernel
def _shift_down(value: np.uint32, bits: np.uint32) -> np.uint32:
    """Numba widens to 64 bits. The mask and the cast show LLVM that 32 will do."""
    return np.uint32(value >> (bits & np.uint32(31)))


@exact_kernel
def _shift_up(value: np.uint32, bits: np.uint32) -> np.uint32:
    return np.uint32(value << (bits & np.uint32(31)))


@exact_kernel
def _bit_length(value: int) -> int:
    return WORD - int(leading_zeros(value))
