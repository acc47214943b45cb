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
from pipeline.compiled import kernel
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.relatedness.fingerprints import Fingerprints
from pipeline.relatedness.sharing import Sharing, popcount, read_only

MIN_SNPS = 200

APART, UNCHECKED, CLOSE = range(3)
"""What `sift` makes of a pair. Only the close ones need `judge`."""

_STEP_WORDS = 8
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
            # The last bound is for mixtures, which have few homozygous calls left to contradict.
            ibs0
            <= np.minimum(0.12 * either, 0.25 * either - 2 * root).clip(
                max=0.04 * (called - either)
            ),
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
    for i in range(len(first)):
        for j in range(len(second)):
            haploid = first_haploid[i] or second_haploid[j]
            called = either = unlike = 0
            apart = False
            for step in range(first.shape[2] // _STEP_WORDS):
                # Three counts share one integer, so that a step needs one sum across the vector.
                counts = 0
                for offset in range(_STEP_WORDS):
                    word = np.uint64(step * _STEP_WORDS + offset)
                    a, r = first[i, HAS_ALT, word], first[i, HAS_REF, word]
                    b, s = second[j, HAS_ALT, word], second[j, HAS_REF, word]
                    both = (a | r) & (b | s)
                    differ = (a ^ b) & (r ^ s) if haploid else (a & r) ^ (b & s)
                    counts += (
                        popcount(both)
                        + (popcount(both & (a & r | b & s)) << 16)
                        + (popcount(both & differ) << 32)
                    )
                called += counts & 0xFFFF
                either += counts >> 16 & 0xFFFF
                unlike += counts >> 32
                # Seven standard errors or more above the most that `judge` calls the same.
                apart = called >= MIN_SNPS and unlike >= (0.24 if haploid else 0.42) * either + 15
                if apart:
                    break
            if called < MIN_SNPS or (apart and first_haploid[i] and second_haploid[j]):
                states[i, j] = UNCHECKED
            else:
                states[i, j] = APART if apart else CLOSE
