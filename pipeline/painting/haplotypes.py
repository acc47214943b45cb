"""Haplotypes at one bit an allele, in the layout that the phaser and the copying model read.

`Haplotypes` is C-ordered uint64, shaped (words, haplotypes). SNP `s` is bit `s % 64` of word
`s // 64`, counting from the least significant bit, and a set bit is the alternate allele. Bits
past the last SNP are zero. Person `i` has columns `2 * i` and `2 * i + 1`.

One word of every haplotype lies side by side, so a loop over haplotypes compiles to vector
instructions. Words run on across the ends of chromosomes, exactly as those of packed calls do.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Bits, Integers, spans
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD, unpack

type Haplotypes = NDArray[np.uint64]

# Alleles packed at a time, so that the temporary arrays stay in cache.
_BLOCK_ALLELES = 1 << 20
# SNPs are linked if neighbours have this much more r squared than others. Chance gives 0.0002.
_LEAST_LINKAGE = 0.004
_SAMPLED = 128  # The people, and the words of SNPs, that it is measured on.


def pack_haplotypes(alleles: Integers) -> Haplotypes:
    """Pack alleles shaped (SNPs, haplotypes). Any positive value is the alternate allele.

    >>> pack_haplotypes(np.array([[0, 1], [1, 1], [0, 0]])).tolist()
    [[2, 3]]
    """
    snps, count = alleles.shape
    haplotypes = np.empty((-(-snps // WORD), count), np.uint64)
    for words in spans(len(haplotypes), max(1, _BLOCK_ALLELES // (WORD * max(count, 1)))):
        block = alleles[words.start * WORD : words.stop * WORD].T > 0
        octets = np.zeros((count, (words.stop - words.start) * 8), np.uint8)
        packed = np.packbits(block, axis=1, bitorder="little")
        octets[:, : packed.shape[1]] = packed
        haplotypes[words] = octets.view(np.uint64).T
    return haplotypes


def unpack_haplotypes(haplotypes: Haplotypes, snps: int) -> NDArray[np.int8]:
    """The alleles at the first `snps` SNPs, as 0 or 1, shaped (SNPs, haplotypes)."""
    octets = np.ascontiguousarray(haplotypes.T).view(np.uint8)
    return np.unpackbits(octets, axis=1, count=snps, bitorder="little").view(np.int8).T


def haplotype_columns(people: Integers) -> Integers:
    """The columns of these people's haplotypes.

    >>> haplotype_columns(np.array([3, 0])).tolist()
    [6, 7, 0, 1]
    """
    return (2 * np.asarray(people, np.int64)[:, None] + np.arange(2)).ravel()


def as_calls(haplotypes: Haplotypes, snps: int) -> Bits:
    """The packed genotypes that pairs of haplotypes make, with every one of `snps` called."""
    first, second = haplotypes[:, 0::2].T, haplotypes[:, 1::2].T
    calls = np.empty((len(first), 2, len(haplotypes)), np.uint64)
    calls[:, HAS_ALT] = first | second
    calls[:, HAS_REF] = ~(first & second) & pack_haplotypes(np.ones((snps, 1), np.int8)).T
    return calls


def are_linked(calls: Bits) -> bool:
    """Whether neighbouring SNPs are in linkage disequilibrium, by some people's packed calls.

    They are not if they are far apart, or simulated independently. Haplotypes then tell nothing.
    """
    people, words = (slice(None, None, -(-calls.shape[axis] // _SAMPLED)) for axis in (0, 2))
    some = np.ascontiguousarray(calls[people, :, words])
    genotypes = unpack(some, some.shape[2] * WORD)
    means = genotypes.clip(0).sum(1, keepdims=True) / (genotypes >= 0).sum(1, keepdims=True).clip(1)
    centred = np.where(genotypes >= 0, genotypes - means, 0)
    centred = centred[centred.any(axis=1)]
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    # Ancestry and chance correlate far SNPs as much as near ones.
    near, far = (
        np.square((centred * np.roll(centred, lag, axis=0)).sum(axis=1)).sum()
        for lag in (1, len(centred) // 2)
    )
    return bool(near - far > _LEAST_LINKAGE * len(centred))


def take_snps(haplotypes: Haplotypes, snps: Integers) -> Haplotypes:
    """The haplotypes at these SNPs alone, in the order given."""
    if len(snps) and not 0 <= snps.min() <= snps.max() < len(haplotypes) * WORD:
        raise IndexError("a SNP is outside the haplotypes")
    taken = np.zeros((-(-len(snps) // WORD), haplotypes.shape[1]), np.uint64)
    _gather_bits(read_only(haplotypes), read_only(snps.astype(np.int64)), taken)
    return taken


@kernel
def _gather_bits(haplotypes: Haplotypes, snps: Integers, taken: Haplotypes) -> None:
    for place, snp in enumerate(snps):
        source, target = haplotypes[snp // WORD], taken[place // WORD]
        down, up = np.uint64(snp % WORD), np.uint64(place % WORD)
        for column in range(len(source)):
            target[column] |= ((source[column] >> down) & np.uint64(1)) << up
