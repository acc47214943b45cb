"""Evidence from the pairs of the panel's haplotypes that a person's genotypes could be made of.

In a short block each of a person's haplotypes is a copy of a reference's, but for a few mismatches.
Under sources a and b the genotypes then have the likelihood

    sum over haplotypes i and j of  f_a(i) f_b(j) e^m(i, j),

where m counts the alleles by which i and j together differ from the person, and f is a haplotype's
frequency in a source. That sums over every phase, so no switch error can cost anything.

A source's haplotypes are too few to give their own frequencies. So each source borrows from its
relatives, in the proportions by which allele frequencies are corrected.
"""

import math

import numpy as np

from pipeline.arrays import Bits, Floats, Integers
from pipeline.compiled import exact_kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.windows import Windows

# The constants were chosen for the separation of close populations in people bred from held-out
# references of HapMap 3 and 1000 Genomes, with 10 to 80 references a source.
#
# SNPs in a block, and from one block to the next. 16 and 64 were worse, and more overlap no better.
_BLOCK, _STRIDE = 32, 16
# Blocks are at least this many centimorgans apart, since closer ones repeat each other.
_LEAST_APART = 0.1
# Each mismatch multiplies the likelihood by this.
_MISMATCH = 0.08
# Haplotypes are tried if they have at most one more mismatch with the homozygotes than the best,
# or as many more as it takes to have this many.
_LEAST_TRIED = 12
# A haplotype is passed over if its best pair weighs this much less than the best of all.
_LEAST_WEIGHT = 0.005
# Besides its relatives, each source borrows this much from the whole panel.
_POOLED_SHARE = 0.04
# Without noise, a mixed pair would beat the mean of the two unmixed ones by a quarter of their
# difference, on average. That was this share of the gain seen between CHB and JPT in HapMap 3.
_MIXED_GAIN = 0.66

PEOPLE_AT_ONCE = 24
"""As many as `diplotype_evidence` should be given: each takes up to 4 MB at 26 sources."""

_BLOCKS_PER_LOGARITHM = 24  # The likelihood ratios of this many can be multiplied safely.
_FIT = _MISMATCH ** np.arange(_BLOCK + 1.0)
_MANTISSA_BITS, _FRACTION_BITS = 23, 4
_LOG_MISMATCH, _LOG_LEAST_WEIGHT = (
    np.int32(math.log2(each) * 2**_FRACTION_BITS) for each in (_MISMATCH, _LEAST_WEIGHT)
)
_MASK = np.uint64(2**_BLOCK - 1)


def diplotype_evidence(
    calls: Bits,
    panel: Haplotypes,
    members: list[Integers],
    shrinkage: Floats,
    windows: Windows,
    centimorgans: Floats,
) -> Floats:
    """The log-likelihood of each window under each pair of sources, less a constant a window.

    Args:
        calls: People's packed calls. Each block's haplotypes are listed once for all of them.
        panel: The references' haplotypes.
        members: Each source's columns of `panel`.
        shrinkage: How much each source (row) takes from each source's observed frequencies.
        windows: The panel's.
        centimorgans: Of each SNP.

    Returns:
        An array (people, windows, sources, sources), symmetric in the sources.
    """
    sizes = np.array([len(columns) for columns in members])
    starts = block_starts(centimorgans)
    block_window = windows.holding(np.minimum(starts + _BLOCK // 2, len(centimorgans) - 1))
    evidence = np.zeros((len(calls), len(windows), len(sizes), len(sizes)), np.float32)
    columns, source = np.concatenate(members), np.arange(len(sizes)).repeat(sizes)
    alt, ref = (read_only(calls[:, plane].T) for plane in (HAS_ALT, HAS_REF))
    lent = np.ascontiguousarray(borrowing(shrinkage, sizes).T)
    _sum_pairs(alt, ref, read_only(panel), columns, source, lent, starts, block_window, evidence)
    return evidence


def discount_close_pairs(evidence: Floats, groups: Integers) -> None:
    """Take from `diplotype_evidence` what a pair of close sources gains by averaging their noise.

    It would otherwise make people of one source look mixed with its neighbour.
    """
    for a, b in np.argwhere(np.triu(groups[:, None] == groups, 1)):
        unmixed = (evidence[..., a, a] + evidence[..., b, b]) / 2
        discounted = unmixed + _MIXED_GAIN * (evidence[..., a, b] - unmixed)
        evidence[..., a, b] = evidence[..., b, a] = discounted


def block_starts(centimorgans: Floats) -> Integers:
    """The first SNP of each block."""
    starts = np.arange(0, len(centimorgans), _STRIDE)
    middles = centimorgans[np.minimum(starts + _BLOCK // 2, len(centimorgans) - 1)]
    return np.compress(np.diff(middles // _LEAST_APART, prepend=-np.inf) != 0, starts)


def borrowing(shrinkage: Floats, sizes: Integers) -> Floats:
    """What one haplotype of each source (column) adds to its frequency in each source (row)."""
    shares = np.maximum(shrinkage, 0) + _POOLED_SHARE * sizes / sizes.sum()
    return np.asarray(shares / shares.sum(axis=1, keepdims=True) / sizes)


@exact_kernel
def _sum_pairs(
    has_alt: Haplotypes,
    has_ref: Haplotypes,
    panel: Haplotypes,
    columns: Integers,
    source: Integers,
    lent: Floats,
    starts: Integers,
    block_window: Integers,
    evidence: Floats,
) -> None:
    people, sources, count = len(evidence), len(lent), len(columns)
    alt, ref = np.empty(people, np.uint32), np.empty(people, np.uint32)
    alleles, listed = np.empty(panel.shape[1], np.uint32), np.empty(count, np.uint32)
    slots = np.full(1 << (int(math.log2(count)) + 3), -1, np.int32)
    distinct, index = np.empty(count, np.uint32), np.empty((2, count), np.uint32)
    # Of each distinct haplotype: its copies in each source, and the sum of its frequencies.
    copies, totals = np.empty((count, sources), np.float32), np.empty(count)
    mismatches, tried = np.empty(count, np.uint8), np.empty(count, np.uint32)
    kinds, mass = np.empty(count, np.uint32), np.empty(count, np.float32)
    row, counted = np.empty(count, np.int32), np.empty((count, sources))
    products, pending = np.ones((people, sources * sources)), 0

    for block, start in enumerate(starts):
        _read_block(panel, start, alleles)
        _read_block(has_alt, start, alt)
        _read_block(has_ref, start, ref)
        for h in range(count):
            listed[h] = alleles[np.uint32(columns[h])]
        size = _number_distinct(listed, count, slots, distinct, index)
        copies[:size], totals[:size] = 0, 0
        for h in range(count):
            k = np.uint32(source[h])
            copies[index[0, h], k] += 1
            totals[index[0, h]] += lent[k, k]

        for person in range(people):
            heterozygous, homozygous = alt[person] & ref[person], alt[person] ^ ref[person]
            if not heterozygous | homozygous:
                continue
            found = _nearest(distinct, size, alt[person], homozygous, mismatches, tried)
            # Those that agree at the person's heterozygotes have the same partners: one kind.
            for t in range(found):
                listed[t], mass[t] = distinct[tried[t]] & heterozygous, 0.0
            number = _number_distinct(listed, found, slots, kinds, index)
            for t in range(found):
                mass[index[0, t]] += totals[tried[t]] * _FIT[mismatches[tried[t]]]
            paired = _keep_paired(kinds, mass, number, heterozygous, row)
            counted[:paired] = 0
            for t in range(found):
                if row[index[0, t]] >= 0:
                    kind, haplotype = np.uint32(row[index[0, t]]), tried[t]
                    fit = _FIT[mismatches[haplotype]]
                    for each in range(sources):
                        counted[kind, each] += fit * copies[haplotype, each]
            _multiply_by_pairs(kinds, heterozygous, counted[:paired] @ lent, products[person])

        pending += 1
        last = block + 1 == len(starts) or block_window[block + 1] != block_window[block]
        if last or pending == _BLOCKS_PER_LOGARITHM:
            _add_logarithms(products, block_window[block], evidence)
            pending = 0


@exact_kernel
def _keep_paired(
    kinds: Integers, mass: Floats, number: int, heterozygous: int, row: Integers
) -> int:
    """Move the kinds that are in some likely pair to the front, and say how many they are.

    `row` gets each kind's new place, or -1. The search vectorises because it adds integers: the
    bits of a float32 are roughly its logarithm.
    """
    logarithms = mass.view(np.int32)
    for i in range(number):
        logarithms[i] >>= _MANTISSA_BITS - _FRACTION_BITS
    best = np.int32(-(2**30))
    for i in range(number):
        partner, unlike = np.int32(-(2**30)), np.uint32(~kinds[i])
        for j in range(number):
            alike = np.int32(popcount(np.uint64(np.uint32((unlike ^ kinds[j]) & heterozygous))))
            partner = max(partner, np.int32(logarithms[j] + np.int32(alike * _LOG_MISMATCH)))
        row[i] = logarithms[i] + partner
        best = max(best, row[i])
    paired = 0
    for i in range(number):
        if row[i] >= best + _LOG_LEAST_WEIGHT:
            kinds[paired], row[i] = kinds[i], paired
            paired += 1
        else:
            row[i] = -1
    return paired


@exact_kernel
def _multiply_by_pairs(
    kinds: Integers, heterozygous: int, frequencies: Floats, products: Floats
) -> None:
    """Multiply flat `products` by the block's likelihoods, given `frequencies` (kinds, sources)."""
    fits = np.empty((len(frequencies), len(frequencies)))
    for i in range(len(fits)):
        for j in range(i + 1):
            # Two haplotypes mismatch at each of the person's heterozygotes where they are alike.
            alike = popcount(np.uint64(~(kinds[i] ^ kinds[j]) & heterozygous))
            fits[i, j] = fits[j, i] = _FIT[np.uint64(alike)]
    likelihoods = (frequencies.T @ (fits @ frequencies)).ravel()
    scale = 1 / likelihoods[0]
    for pair in range(len(products)):
        products[pair] *= likelihoods[pair] * scale


@exact_kernel
def _add_logarithms(products: Floats, window: int, evidence: Floats) -> None:
    """Move each person's flat `products` into their evidence."""
    sources = evidence.shape[2]
    for person in range(len(products)):
        for a in range(sources):
            for b in range(a + 1):
                total = evidence[person, window, a, b] + math.log(products[person, a * sources + b])
                evidence[person, window, a, b] = evidence[person, window, b, a] = total
    products[:] = 1


@exact_kernel
def _read_block(words: Haplotypes, start: int, block: Integers) -> None:
    """The bits of each column of `words` from SNP `start`. Those past the last word are zero."""
    word, shift = start // WORD, np.uint64(start % WORD)
    for column in range(len(block)):
        block[column] = (words[word, column] >> shift) & _MASK
    if shift > WORD - _BLOCK and word + 1 < len(words):
        for column in range(len(block)):
            block[column] |= np.uint32(words[word + 1, column] << (np.uint64(WORD) - shift))


@exact_kernel
def _number_distinct(
    values: Integers, count: int, slots: Integers, distinct: Integers, index: Integers
) -> int:
    """List the `distinct` ones of the first `count` values, and say how many they are.

    `index[0]` gets each value's place in the list. `slots` is a hash table, which is empty before
    and after, and `index[1]` is scratch space.
    """
    size, mask = 0, np.uint64(len(slots) - 1)
    for number in range(count):
        value = values[number]
        slot = (np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
        while slots[slot] >= 0 and distinct[np.uint32(slots[slot])] != value:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            slots[slot], index[1, size], distinct[size] = size, slot, value
            size += 1
        index[0, number] = slots[slot]
    for number in range(size):
        slots[index[1, number]] = -1
    return size


@exact_kernel
def _nearest(
    distinct: Integers, size: int, alt: int, homozygous: int, mismatches: Integers, tried: Integers
) -> int:
    """List the haplotypes to be `tried`, with `mismatches` beyond the best's; say how many."""
    fewest = np.uint8(_BLOCK)
    for h in range(size):
        mismatches[h] = popcount(np.uint64(np.uint32((distinct[h] ^ alt) & homozygous)))
    for h in range(size):
        fewest = min(fewest, mismatches[h])
    for h in range(size):
        mismatches[h] -= fewest
    most, found = np.uint8(0), np.int32(0)
    while not most or found < min(_LEAST_TRIED, size):
        most, found = np.uint8(most + 1), np.int32(0)
        for h in range(size):
            found = np.int32(found + (mismatches[h] <= most))
    count = np.uint64(0)
    for h in range(size):
        tried[count] = h
        count += np.uint64(mismatches[h] <= most)
    return int(found)
