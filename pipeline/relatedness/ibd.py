"""Segments identical by descent (IBD) between people, from unphased genotypes and with no panel.

Two people who share a haplotype are never opposite homozygotes along it. Elsewhere they are so at
one in three of the sites where they are either that or both heterozygous, whatever the allele
frequencies (the fact behind KING, Manichaikul et al. 2010). Those are a pair's informative sites,
and their density decides what the segments can say: see `Resolution`.

Every pair is screened a word of 64 SNPs at a time, and the few that pass are searched exactly.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Bits, Flags, Integers, spans
from pipeline.compiled import aligned_zeros, kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.relatedness.gaps import CONCLUSIVE, MOST_ERRORS, fit_stretches, gap_evidence
from pipeline.relatedness.relationships import LEAST_SIBLING_IBD2
from pipeline.relatedness.segments import (
    RUN,
    Genome,
    RunModel,
    Sites,
    count_sites,
    find_runs,
    lengths,
    runs_of_homozygosity,
)

# The constants here and in `segments` were chosen on families bred from HapMap 3 haplotypes with
# 0.2% errors, for the least error in total length. docs/relatives.md has figures from other data.
_IBD1 = RunModel(conflict_rate=1 / 3, error_rate=0.005, min_evidence=11)
_IBD2 = RunModel(conflict_rate=0.6, error_rate=0.015, min_evidence=20)

MIN_SHARED_CM = 20
"""Strangers from one population often share a segment of 10 cM, and seldom twice that."""

# A pair's evidence is what its segments have beyond their minimum. Pairs with under 2.5 informative
# sites a centimorgan lose too many short segments to be measured. With under 1,000 sites in all,
# third-degree relatives often show none.
_MIN_EVIDENCE = 30.0
_SITES_PER_CM_TO_MEASURE, _SITES_TO_CONFIRM = 2.5, 1000
# Pairs up to the second degree conflict at under this share of their sites, even with wrong calls.
# Their own error rates are fitted, given so many sites.
_CLOSE_RATE, _SITES_OF_PARENTS = 0.27, 400
# With 0.2% wrong calls, these shares of sites conflict with one haplotype in common, and two.
_SOUND_ERRORS = 0.012, 0.02
# Wrong calls that QC has measured may explain conflicts at up to this share of sites. No
# run is sought with more errors than the second share.
_MOST_KNOWN, _MOST_IN_RUNS = 0.3, 0.2
# Siblings with parents of two continents may have too few conflicts to show where they share none.
_MOST_OF_SIBLINGS = 0.88
_PARENT_AND_CHILD = 1.0, 0.0
# Between distant relatives, most segments that are only just detectable are chance.
_DISTANT_CM, _DISTANT_EVIDENCE = 60, 20
# Tumours, aged blood and cell lines can lose a haplotype along a chromosome arm, which may be the
# one that a parent passed on. That is looked for in pairs who share between these parts of the
# genome, as only a parent and child do, in runs of homozygosity that outbred people seldom have.
_NEARLY_ALL, _ALL, _LOST_CM = 0.9, 0.995, 15

# The screen counts in whole numbers: an eighth of a supporting site is 1.
_SUPPORT, _CONFLICT = 8, 80
_PER_NAT = _SUPPORT / _IBD1.weights(_IBD1.conflict_rate)[0]
_SCREEN_SHARE = 0.6  # Of the evidence needed. On real people it missed only pairs under 35 cM.
_SCREEN_WORDS_PER_CM = 0.7  # Denser arrays are screened on fewer of their SNPs.
_TILE_WORDS, _LANES = 64, 32


class Resolution(Enum):
    """What a pair's SNPs are dense enough for."""

    NONE = auto()
    CONFIRM = auto()
    """Close relatives show their longest segments."""
    MEASURE = auto()
    """Nearly all shared centimorgans are found."""


@dataclass(frozen=True)
class SharedSegments:
    """What two people share.

    Attributes:
        related: Whether the segments are more than chance gives.
        ibd1: Where they share at least one haplotype, as `RUN` records.
        ibd2: Where they share both. These lie within the others.
        covered_cm: The length of the chromosomes on which both have calls.
        gaps: Their `gap_evidence`, where the segments cannot be measured.
        shares: Of the genome with at least one haplotype in common and with two, if
            `fit_stretches` shows them to be close relatives.
    """

    resolution: Resolution
    related: bool
    ibd1: NDArray[np.void]
    ibd2: NDArray[np.void]
    covered_cm: float
    gaps: float = 0.0
    shares: tuple[float, float] | None = None


def shared_segments(
    first: Bits, second: Bits, genome: Genome, errors: float = 0.0
) -> SharedSegments:
    """Compare two people's packed calls, each shaped (2, words).

    `errors` is the sum of their chances that a homozygote is read as the opposite one, if known.
    """
    (a, r), (b, s) = first, second
    support, conflict = a & r & b & s, (a ^ r) & (b ^ s) & (a ^ b)
    called = (a | r) & (b | s)
    different = called & (a ^ b | r ^ s)
    sites, covered = count_sites(support | conflict), genome.covered(called)
    if not covered:
        return SharedSegments(Resolution.NONE, False, np.empty(0, RUN), np.empty(0, RUN), 0)
    measured = sites >= _SITES_PER_CM_TO_MEASURE * covered
    known = min(errors * count_sites((a ^ r) & (b ^ s)) / max(sites, 1), _MOST_KNOWN)
    gaps = 0.0 if measured else gap_evidence(support, conflict, genome, _IBD1.error_rate + known)

    rate = (count_sites(conflict) / max(sites, 1) - known) / (1 - known)
    shares, one, two = None, _IBD1, _IBD2
    close = sites >= _SITES_OF_PARENTS and rate < (_CLOSE_RATE if measured else MOST_ERRORS)
    if close or gaps >= CONCLUSIVE:
        once = fit_stretches(support, conflict, genome, _SOUND_ERRORS[0], known)
        twice = fit_stretches(support, different, genome, _SOUND_ERRORS[1], known)
        shares = _close_shares(once.share, twice.share, gaps)
        if shares == _PARENT_AND_CHILD and once.share == 1:
            conflict = np.zeros_like(conflict)
        if once.error_rate > _SOUND_ERRORS[0]:
            one = replace(one, error_rate=min(once.error_rate, _MOST_IN_RUNS))
        if twice.error_rate > _SOUND_ERRORS[1]:
            two = replace(two, error_rate=min(twice.error_rate, _MOST_IN_RUNS))

    ibd1 = find_runs(support, conflict, genome, one)
    if measured:
        evidence = (ibd1["evidence"] - one.min_evidence).sum()
        strong = ibd1[ibd1["evidence"] >= _DISTANT_EVIDENCE]
        if lengths(strong).sum() < _DISTANT_CM and lengths(ibd1).sum() < 1.5 * _DISTANT_CM:
            ibd1 = strong
        if _NEARLY_ALL * covered < lengths(ibd1).sum() < _ALL * covered:
            lost = _lost_heterozygosity(first, genome) | _lost_heterozygosity(second, genome)
            ibd1 = find_runs(support | (called & lost), conflict & ~lost, genome, one)
        resolution = Resolution.MEASURE
        related = evidence >= _MIN_EVIDENCE and lengths(ibd1).sum() >= MIN_SHARED_CM
    else:
        resolution = Resolution.CONFIRM if sites >= _SITES_TO_CONFIRM else Resolution.NONE
        related = shares is not None
    ibd2 = _within(find_runs(support, different, genome, two), ibd1) if related else ibd1[:0]
    return SharedSegments(resolution, bool(related), ibd1, ibd2, covered, gaps, shares)


def _close_shares(once: float, twice: float, gaps: float) -> tuple[float, float] | None:
    """`SharedSegments.shares`, from the fitted shares with at least one haplotype, and two."""
    if once > _NEARLY_ALL and twice < LEAST_SIBLING_IBD2:
        return _PARENT_AND_CHILD
    if gaps >= CONCLUSIVE or twice >= LEAST_SIBLING_IBD2:
        return min(once, _MOST_OF_SIBLINGS), min(once, twice)
    return None


def _lost_heterozygosity(person: Bits, genome: Genome) -> Sites:
    """The SNPs in a person's long runs of homozygosity, where calls may show one haplotype only."""
    runs = runs_of_homozygosity(person, genome)
    runs = runs[lengths(runs) >= _LOST_CM]
    starts = genome.snps_at(runs["chromosome"], runs["start_cm"], "left")
    ends = genome.snps_at(runs["chromosome"], runs["end_cm"], "right")
    inside = np.zeros(person.shape[1] * WORD, np.bool_)
    for start, end in zip(starts, ends, strict=True):
        inside[start : end + 1] = True
    return np.packbits(inside, bitorder="little").view(np.uint64)


def _within(inner: NDArray[np.void], outer: NDArray[np.void]) -> NDArray[np.void]:
    """The parts of the runs `inner` that lie within the runs `outer`."""
    start = np.maximum(inner["start_cm"][:, None], outer["start_cm"])
    end = np.minimum(inner["end_cm"][:, None], outer["end_cm"])
    overlaps = (inner["chromosome"][:, None] == outer["chromosome"]) & (start < end)
    parts: NDArray[np.void] = inner[np.nonzero(overlaps)[0]]
    parts["start_cm"], parts["end_cm"] = start[overlaps], end[overlaps]
    return parts


def screen(first: Bits, second: Bits, genome: Genome) -> Flags:
    """The pairs (first, second) that may be related, by their segments or by KING's kinship."""
    words = count_sites(np.bitwise_or.reduce(first, axis=(0, 1))) / WORD
    step = max(1, round(words / genome.length / _SCREEN_WORDS_PER_CM)) if genome.length else 1
    first, second = _thinned(first, step), read_only(_thinned(second, step))
    thinned = Genome(genome.chromosome[::step], genome.cm[::step])
    limits = np.rint(thinned.evidence_limits * _PER_NAT).astype(np.int64)
    opening = round(_IBD1.min_evidence * _PER_NAT)
    tiles = []
    for rows in spans(len(first), _LANES):
        people = aligned_zeros((first.shape[2], 2, _LANES), np.uint64)
        people[:, :, : len(first[rows])] = first[rows].T
        states = aligned_zeros((len(second), 3 * _LANES), np.int64)
        _viterbi(people.reshape(-1, 2 * _LANES), second, limits, opening, states)
        tiles.append(states.T.reshape(3, _LANES, -1))
    outside, _, sites = np.concatenate(tiles, axis=1)[:, : len(first)]
    conflict, support = np.divmod(sites, 1 << 32)

    # On a dense array, `MIN_SHARED_CM` in two segments takes more than the least evidence.
    per_cm = np.minimum(_SUPPORT * support, limits.sum()) / max(genome.length, 1)
    needed = np.maximum(_MIN_EVIDENCE * _PER_NAT, MIN_SHARED_CM * per_cm - 2 * opening)
    # Third-degree relatives have a fifth more supporting sites than their conflicts explain.
    surplus = support - 2 * conflict - 3 * np.sqrt(support + 4.0 * conflict)
    return np.asarray((outside >= _SCREEN_SHARE * needed) | (surplus > 0.1 * support))


def _thinned(bits: Bits, step: int) -> Bits:
    """Every `step`th SNP, by folding so many words into one. Order within a word is lost."""
    thinned = np.zeros((len(bits), 2, -(-bits.shape[2] // step)), np.uint64)
    for offset in range(step):
        words = bits[..., offset::step]
        thinned[..., : words.shape[2]] |= words & np.uint64(
            sum(1 << n for n in range(offset, WORD, step))
        )
    return thinned


@kernel
def _viterbi(people: Bits, others: Bits, limits: Integers, opening: int, states: Integers) -> None:
    """Score every pair's best path in and out of IBD, and count their informative sites.

    Rows of `people` are words and rows of `states` are others. Both hold their fields `_LANES`
    apart, a lane to a person, since a fixed distance is what lets the innermost loop vectorise.
    """
    alt, ref = HAS_ALT * _LANES, HAS_REF * _LANES
    outside, inside, sites = 0, _LANES, 2 * _LANES
    for start in range(0, len(people), _TILE_WORDS):
        for other in range(len(others)):
            state = states[other]
            for word in range(start, min(start + _TILE_WORDS, len(people))):
                b, s = others[other, HAS_ALT, word], others[other, HAS_REF, word]
                calls, limit = people[word], limits[word]
                for lane in range(_LANES):
                    a, r = calls[alt + lane], calls[ref + lane]
                    agree, clash = popcount(a & r & (b & s)), popcount((a ^ r) & (b ^ s) & (a ^ b))
                    score = state[inside + lane] + min(_SUPPORT * agree, limit)
                    score -= min(_CONFLICT * clash, 2 * _CONFLICT + limit)
                    best = max(state[outside + lane], score - opening)
                    state[outside + lane], state[inside + lane] = best, max(score, best)
                    state[sites + lane] += agree + (clash << 32)
