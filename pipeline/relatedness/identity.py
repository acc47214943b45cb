"""Whether two fingerprints are of one genome, of two, or say too little.

Plain concordance cannot tell: on an array of rare SNPs strangers agree at 97% of them. So diploid
people are compared where either is heterozygous. There they disagree at

| Pair                              | Share of those SNPs |
|-----------------------------------|---------------------|
| One genome, with errors           | under 0.2           |
| Full siblings                     | about 0.55          |
| Parent and child                  | 2/3                 |
| Strangers                         | 3/4 and more        |

whatever the allele frequencies. A pseudo-haploid call is tested against the other's homozygous
calls: a stranger contradicts them at half as many SNPs as the other is heterozygous at, a
first-degree relative at a quarter as many, and the person themselves never.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Bits, Flags, Integers
from pipeline.compiled import kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.relatedness.fingerprints import Fingerprints
from pipeline.relatedness.sharing import Sharing

MIN_SNPS = 200

APART, UNCHECKED, CLOSE = range(3)
"""What `sift` makes of a pair. Only the close ones need `judge`."""

_HEAD_WORDS = 8
_MIN_HETEROZYGOUS = 25
_MIN_HETEROZYGOUS_FOR_HAPLOID = 64


@dataclass(frozen=True)
class Verdicts:
    """Flags per pair. A pair may be checked and yet be neither the same nor different.

    Attributes:
        checked: There were enough SNPs to have recognised one genome.
        same: They are one genome.
        different: They are two. Poor calls or contamination cannot explain it.
    """

    checked: Flags
    same: Flags
    different: Flags


def judge(sharing: Sharing, haploids: Integers, sound: Flags) -> Verdicts:
    """Judge pairs, given how many of each are pseudo-haploid and whether both are sound.

    Each rule asks for a rate, and for a margin of some standard errors from the nearest other
    explanation, so that few SNPs give no verdict and not a wrong one.
    """
    either = sharing.ibs1 + sharing.both_heterozygous
    root = np.sqrt(either)
    ibs0, ibs1, called = sharing.ibs0, sharing.ibs1, sharing.called

    checked = (called >= MIN_SNPS) & np.choose(
        haploids,
        [
            either >= _MIN_HETEROZYGOUS,
            either >= _MIN_HETEROZYGOUS_FOR_HAPLOID,
            # Two draws from one genome differ half as often as strangers do, which proves nothing
            # without frequencies. Only the very same calls are recognised.
            (called >= 1000) & (ibs0 <= 0.002 * called),
        ],
    )
    same = checked & np.choose(
        haploids,
        [
            ibs1 <= np.minimum(0.25 * either, 0.5 * either - 2.5 * root),
            # The nearest here is an even mixture, at 0.1 or more: it has few homozygous calls.
            ibs0 <= 0.08 * (either - np.sqrt(_MIN_HETEROZYGOUS_FOR_HAPLOID) * root),
            True,
        ],
    )

    # Contamination adds heterozygous calls and takes none away, so each must have their own.
    fewer = np.minimum(sharing.first_heterozygous, sharing.second_heterozygous)
    own = fewer - sharing.both_heterozygous
    different = np.choose(
        haploids,
        [
            own >= np.maximum(0.28 * fewer, 0.15 * fewer + 1.5 * np.sqrt(fewer) + 1),
            ibs0 >= np.maximum(0.18 * either, 0.12 * either + root),
            False,
        ],
    )
    # No two people are opposite homozygotes this often, but the noise from an empty well is.
    human = ibs0 <= np.where(haploids, 0.9 * either, 0.3 * (either + sharing.both_heterozygous))
    return Verdicts(checked, same, checked & ~same & different & human & sound)


def sift(first: Fingerprints, second: Fingerprints) -> Integers:
    """`APART`, `UNCHECKED` or `CLOSE` for each pair, shaped (first, second).

    Both must have the same list of SNPs. Nearly all pairs are apart on the first few hundred.
    """
    states = np.empty((len(first.bits), len(second.bits)), dtype=np.int8)
    _sift(
        read_only(first.bits),
        read_only(first.haploid),
        read_only(second.bits),
        read_only(second.haploid),
        states,
    )
    return states


@kernel
def _sift(
    first: Bits, first_haploid: Flags, second: Bits, second_haploid: Flags, states: Integers
) -> None:
    # The first words settle nearly every pair, so they are laid out to vectorise across people.
    people = len(second)
    heads = np.empty((_HEAD_WORDS, 2, people), np.uint64)
    for j in range(people):
        for word in range(_HEAD_WORDS):
            heads[word, HAS_ALT, j] = second[j, HAS_ALT, word]
            heads[word, HAS_REF, j] = second[j, HAS_REF, word]
    tallies = np.empty(people, np.int64)
    for i in range(len(first)):
        alt, ref, haploid = first[i, HAS_ALT], first[i, HAS_REF], first_haploid[i]
        for j in range(people):
            tally = 0
            for word in range(_HEAD_WORDS):
                b, s = heads[word, HAS_ALT, j], heads[word, HAS_REF, j]
                tally += _tally(alt[word], ref[word], b, s, haploid | second_haploid[j])
            tallies[j] = tally
        for j in range(people):
            tally, word, by_allele = tallies[j], _HEAD_WORDS, haploid | second_haploid[j]
            while not _apart(tally, by_allele) and word < len(alt):
                b, s = second[j, HAS_ALT, word], second[j, HAS_REF, word]
                tally += _tally(alt[word], ref[word], b, s, by_allele)
                word += 1
            if _apart(tally, by_allele):
                states[i, j] = UNCHECKED if haploid & second_haploid[j] else APART
            else:
                states[i, j] = UNCHECKED if tally & 0xFFFF < MIN_SNPS else CLOSE


@kernel
def _tally(a: np.uint64, r: np.uint64, b: np.uint64, s: np.uint64, by_allele: bool) -> int:
    """Three 16-bit counts for one word: SNPs called in both, heterozygous in either, and unlike."""
    both = (a | r) & (b | s)
    either = both & (a & r | b & s)
    unlike = both & ((a ^ b) & (r ^ s) if by_allele else (a & r) ^ (b & s))
    tally: int = popcount(both) + (popcount(either) << 16) + (popcount(unlike) << 32)
    return tally


@kernel
def _apart(tally: int, by_allele: bool) -> bool:
    """Whether a pair is seven standard errors or more from anything that `judge` calls the same."""
    called, either, unlike = tally & 0xFFFF, tally >> 16 & 0xFFFF, tally >> 32
    return (called >= MIN_SNPS) & (unlike >= (0.24 if by_allele else 0.42) * either + 15)
