"""Phasing people against a panel's haplotypes, and references against one another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.compiled import read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.painting.conditioning import choose_haplotypes, fill_missing
from pipeline.painting.haplotypes import Haplotypes, are_linked, haplotype_columns, pack_haplotypes
from pipeline.painting.phase_search import (
    NOT_GIVEN,
    plan_steps,
    search,
    switch_probabilities,
)


@dataclass(frozen=True)
class Effort:
    """How hard one search tries. Its time is about proportional to both.

    Attributes:
        states: The reference haplotypes that it copies from at any place.
        width: The hypotheses that it keeps.
    """

    states: int
    width: int


# The constants were chosen on references held out of HapMap 3 and 1000 Genomes, and of 3,000 people
# simulated by the coalescent. It is what a plate's time allows: copying from every haplotype
# removes up to a tenth of the real sets' switch errors, and a third of the simulated set's.
THOROUGH = Effort(288, 10)
# Enough for a first phase.
ROUGH = Effort(128, 6)
# The searches that each unphased reference gets. Twice as many remove under 5% of the errors.
_ROUNDS = (ROUGH,) * 3 + (THOROUGH,)
# The first of them choose haplotypes by homozygotes alone, as nobody's phase is known yet.
_UNPHASED_ROUNDS = 2
# With fewer SNPs a centimorgan than this, or no linkage, only near neighbours can be phased.
_SPARSE = 25
_SPARSE_ROUNDS = (Effort(64, 2),) * 2
# The odds that a haplotype changes reference between steps. From 3 to 8 a cM all do as well.
_JUMPS_PER_CM = 6.0
_LEAST_JUMP_ODDS = 0.01

# The rates of switch errors that an input may be judged to have.
_INPUT_ERRORS = np.array([1, 3, 10, 30, 100, 200, 300, 400, 500]) / 1000
# The panel is surer of a phase than it should be. So in judging an input it is believed no
# further than this, and the odds in the input's favour are squared. A true phase then keeps 98%
# to 100% of its switches, and a random one does no harm.
_MOST_CONFIDENCE = 0.97
_INPUT_WEIGHT = 2
# Some programs mark every heterozygote `0|1`. A real phase has this share of them each way round.
_LEAST_MINOR_SIDE = 0.02
# A file's phase is followed whole if it is given, and is borne out, at this share of heterozygotes.
# A true phase reaches 0.97, and a random one 0.5.
_LEAST_BORNE_OUT = 0.9


@dataclass(frozen=True)
class GivenPhase:
    """The phase that an input file gives, as bits shaped (people, words).

    Attributes:
        phased: The calls that have a phase.
        first: Those of them with the alternate allele on the first haplotype.
    """

    phased: Integers
    first: Integers

    @classmethod
    def from_alleles(cls, first_allele: Integers) -> Self:
        """From the first haplotype's alleles, shaped (SNPs, people), negative where unphased."""
        return cls(pack_haplotypes(first_allele + 1).T, pack_haplotypes(first_allele).T)


@dataclass(frozen=True)
class Chromosome:
    """Where one chromosome's SNPs lie among packed words. It may share its end words with others.

    Attributes:
        words: The words that hold them.
        mask: Its own SNPs in each of those words.
        cm: A genetic position for each bit of those words.
    """

    words: slice
    mask: Integers
    cm: Floats


def split_chromosomes(chromosomes: Integers, centimorgans: Floats) -> Iterator[Chromosome]:
    """Each run of SNPs with one value of `chromosomes`. Within it, they must be in map order."""
    starts = np.flatnonzero(np.diff(chromosomes, prepend=chromosomes[:1] - 1))
    for start, stop in zip(starts, [*starts[1:], len(chromosomes)], strict=False):
        cm = np.asarray(centimorgans[start:stop], float)
        if not np.isfinite(cm).all() or (np.diff(cm) < 0).any():
            raise ValueError("phasing needs each chromosome's SNPs in the order of a genetic map")
        padding = int(start % WORD), int(-stop % WORD)
        mask = pack_haplotypes(np.pad(np.ones(len(cm), np.int8), padding)[:, None])[:, 0]
        yield Chromosome(slice(start // WORD, -(-stop // WORD)), mask, np.pad(cm, padding))


def phase(
    calls: Bits,
    panel: Haplotypes,
    chromosomes: Integers,
    centimorgans: Floats,
    left_out: Sequence[Integers] | None = None,
    given: GivenPhase | None = None,
    effort: Effort = THOROUGH,
) -> Haplotypes:
    """Phase each person against the panel alone. The result is the same on every processor.

    Args:
        calls: Packed calls at all of the panel's SNPs, with no call where a person lacks one.
        panel: The reference haplotypes.
        chromosomes, centimorgans: Of each SNP, in genome order.
        left_out: For each person, the reference people whose haplotypes must not be used.
        given: The input's own phase. It is trusted as far as the panel bears it out, which is
            judged for each person and chromosome.
        effort: Less is quicker.

    Returns:
        Two haplotypes a person, which agree with every call and are 0 where there is none. Which
        comes first is arbitrary on each chromosome.
    """
    phased = np.zeros((len(panel), 2 * len(calls)), np.uint64)
    for chromosome in split_chromosomes(chromosomes, centimorgans):
        references = read_only(panel[chromosome.words])
        for person, planes in enumerate(calls[:, :, chromosome.words] & chromosome.mask):
            allowed = _allowed(panel, left_out[person] if left_out is not None else [])
            sides = _given_sides(planes, given, person, chromosome.words)
            rough = None
            if effort == ROUGH:
                states = effort.states
            elif allowed.sum() <= 2 * effort.states:  # All of them cost no more than two searches.
                states = 2 * effort.states
            else:
                chosen = choose_haplotypes(planes, references, allowed, ROUGH.states)
                free, states = np.full_like(sides, NOT_GIVEN), effort.states
                rough = _phase_one(planes, chromosome.cm, free, references, chosen, allowed, ROUGH)
            chosen = choose_haplotypes(planes, references, allowed, states, rough)
            phased[chromosome.words, 2 * person : 2 * person + 2] |= _phase_one(
                planes, chromosome.cm, sides, references, chosen, allowed, effort
            )
    return phased


def follow_given(haplotypes: Haplotypes, given: GivenPhase) -> tuple[Haplotypes, Flags]:
    """Go back to the file's own phase, for the people in whom `phase` has kept nearly all of it.

    The few places where the panel overruled it are more likely the panel's errors, and each would
    turn the rest of a chromosome round.

    Returns:
        The haplotypes, and whose phase is now the file's.
    """
    haplotypes, followed = haplotypes.copy(), np.zeros(len(given.phased), np.bool_)
    for person, (phased, first) in enumerate(zip(given.phased, given.first, strict=True)):
        pair = haplotypes[:, 2 * person : 2 * person + 2]
        sites = np.flatnonzero(_bits(pair[:, 0] ^ pair[:, 1]))
        known = _bits(phased)[sites]
        turned = _bits(first ^ pair[:, 0])[sites[known]]
        if np.count_nonzero(turned[1:] == turned[:-1]) > _LEAST_BORNE_OUT * len(sites):
            flips = np.zeros(len(pair) * WORD, np.bool_)
            flips[sites] = turned[np.maximum(np.cumsum(known) - 1, 0)]
            pair ^= np.packbits(flips, bitorder="little").view(np.uint64)[:, None]
            followed[person] = True
    return haplotypes, followed


def phase_references(
    calls: Bits, chromosome: Chromosome, given: GivenPhase | None = None
) -> Haplotypes:
    """Phase one chromosome of the references against one another, and fill in missing calls.

    From a random start, each round phases every person again, given everyone else's haplotypes so
    far. A person whose every heterozygote has a `given` phase keeps it.

    Args:
        calls: Packed calls at the chromosome's words alone, of two people or more.
        given: The input's own phase, at the same words.

    Returns:
        The haplotypes at those words, with 0 at the SNPs of other chromosomes.
    """
    calls = np.ascontiguousarray(calls & chromosome.mask)
    alt, ref = calls[:, HAS_ALT], calls[:, HAS_REF]
    first: Integers = np.random.default_rng(0).integers(2**64, size=alt.shape, dtype=np.uint64)
    settled = np.zeros(len(calls), bool)
    if given is not None:
        first = (first & ~given.phased) | given.first
        on_first, on_either = (np.bitwise_count(alt & ref & w).sum(axis=1) for w in (first, alt))
        both_ways = np.minimum(on_first, on_either - on_first) >= _LEAST_MINOR_SIDE * on_either
        settled = both_ways & ~(alt & ref & ~given.phased).any(axis=1)
    haplotypes = np.empty((alt.shape[1], 2 * len(calls)), np.uint64)
    haplotypes[:, 0::2] = (alt & (~ref | first)).T
    haplotypes[:, 1::2] = (alt & ~(ref & first)).T
    panel = read_only(haplotypes)  # A view, which follows every change.
    incomplete = ((alt | ref) != chromosome.mask).any(axis=1)
    cm = chromosome.cm[_bits(chromosome.mask)]
    rounds = _ROUNDS if len(cm) >= _SPARSE * np.ptp(cm) and are_linked(calls) else _SPARSE_ROUNDS
    for number, effort in enumerate(rounds, start=1):
        for person in np.flatnonzero(~settled | (incomplete & (number == len(rounds)))).tolist():
            planes, columns = calls[person], slice(2 * person, 2 * person + 2)
            allowed = _allowed(panel, [person])
            pair = haplotypes[:, columns].copy()
            rough = pair if number > _UNPHASED_ROUNDS or settled[person] else None
            chosen = choose_haplotypes(planes, panel, allowed, effort.states, rough)
            if not settled[person]:
                sides = _given_sides(planes, given, person, slice(None))
                pair = _phase_one(planes, chromosome.cm, sides, panel, chosen, allowed, effort)
            fill_missing(pair, planes[HAS_ALT] | planes[HAS_REF], chromosome.mask, panel, chosen)
            haplotypes[:, columns] = pair
    return haplotypes


def _phase_one(
    planes: Integers,
    cm: Floats,
    sides: Integers,
    panel: Haplotypes,
    chosen: Integers,
    allowed: Flags,
    effort: Effort,
) -> Haplotypes:
    """One person's pair of haplotypes on one chromosome. `sides` is from `_given_sides`."""
    alt, ref = read_only(planes[HAS_ALT]), read_only(planes[HAS_REF])
    steps = plan_steps(alt, ref, cm)
    jump_odds = _JUMPS_PER_CM * np.diff(steps.cm, prepend=-np.inf) + _LEAST_JUMP_ODDS
    references = max(int(allowed.sum()), 1)
    run = partial(search, steps, jump_odds, panel, chosen, references, effort.width)
    given = np.full(len(sides), NOT_GIVEN, np.int8)
    switched = switch_probabilities(run(given, 1.0))
    if len(phased := np.flatnonzero(sides != NOT_GIVEN)) > 1:
        given[phased] = np.diff(sides[phased], prepend=0) != 0
        neighbours = phased[1:][np.diff(phased) == 1]
        errors = _input_error_rate(given[neighbours], switched[neighbours])
        switched = switch_probabilities(run(given, (errors / (1 - errors)) ** _INPUT_WEIGHT))
    second = np.zeros(len(cm), bool)
    second[_bits(alt & ref)] = np.cumsum(switched > 0.5) % 2
    on_second = np.packbits(second, bitorder="little").view(np.uint64)
    return np.stack([alt & ~on_second, (alt & ~ref) | on_second], axis=1)


def _input_error_rate(given: Integers, switched: Floats) -> float:
    """The likeliest rate of errors among an input's switches, by their probabilities without it."""
    right = np.where(given, switched, 1 - switched)
    right = np.clip(right, 1 - _MOST_CONFIDENCE, _MOST_CONFIDENCE)[:, None]
    fit = np.log(right * (1 - _INPUT_ERRORS) + (1 - right) * _INPUT_ERRORS).sum(axis=0)
    return float(_INPUT_ERRORS[fit.argmax()])


def _given_sides(planes: Integers, given: GivenPhase | None, person: int, words: slice) -> Integers:
    """The side of each heterozygote's alternate allele in the input, or `NOT_GIVEN`."""
    heterozygous = _bits(planes[HAS_ALT] & planes[HAS_REF])
    if given is None:
        return np.full(heterozygous.sum(), NOT_GIVEN)
    phased, first = (_bits(w[person, words])[heterozygous] for w in (given.phased, given.first))
    return np.where(phased, ~first, NOT_GIVEN)


def _allowed(panel: Haplotypes, left_out: Integers | list[int]) -> Flags:
    allowed = np.ones(panel.shape[1], bool)
    allowed[haplotype_columns(np.asarray(left_out))] = False
    return allowed


def _bits(words: Integers) -> Flags:
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), bitorder="little").view(bool)
