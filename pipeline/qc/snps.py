"""Checks on single SNPs, from their genotype counts.

Genotype counts are shaped (..., variants, 3): the people with 0, 1 and 2 copies of `alt`.
"""

import numpy as np

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel

# So many missing calls never fail a SNP. In a source of 10 people, one is already a tenth.
_FORGIVEN_CALLS = 2
# Probabilities that are equal in exact arithmetic must count as equal.
_TIE = 1 + 1e-9


def count_genotypes(calls: Calls) -> Integers:
    """The genotype counts of each variant.

    >>> count_genotypes(np.array([[0, 1, 1, -1]], np.int8)).tolist()
    [[1, 2, 0]]
    """
    return np.stack([(calls == copies).sum(axis=1, dtype=np.int32) for copies in range(3)], axis=1)


def poorly_called(called: Integers, people: int, call_rate: float) -> Flags:
    """The SNPs whose numbers of calls are under `call_rate` of so many people."""
    return np.asarray((called / max(people, 1) < call_rate) & (people - called > _FORGIVEN_CALLS))


def minor_allele_frequency(counts: Integers) -> Floats:
    """The rarer allele's share of the called alleles; 0 where nobody is called."""
    minor = counts[..., 1] + 2 * np.minimum(counts[..., 0], counts[..., 2])
    return np.asarray(minor / np.maximum(2 * counts.sum(axis=-1), 1))


def hardy_weinberg_p(counts: Integers) -> Floats:
    """The two-sided exact test of Wigginton, Cutler and Abecasis (2005), for counts (variants, 3).

    It is the chance, given the allele counts, of a heterozygote count no likelier than the one
    seen. A SNP with one allele, or no calls, has 1.

    >>> hardy_weinberg_p(np.array([[1, 0, 1], [5, 0, 0]])).round(4).tolist()
    [0.3333, 1.0]
    """
    p_values = np.empty(len(counts))
    chances = np.empty(int(counts.sum(axis=1).max(initial=0)) + 1)
    _exact_test(np.array(counts, np.int64, order="C"), chances, p_values)
    return p_values


@kernel
def _exact_test(counts: Integers, chances: Floats, p_values: Floats) -> None:
    """`chances` is room for each heterozygote count's probability, relative to the likeliest."""
    for snp in range(len(counts)):
        seen = counts[snp, 1]
        minor = seen + 2 * min(counts[snp, 0], counts[snp, 2])
        major = seen + 2 * max(counts[snp, 0], counts[snp, 2])
        # Starting at the mode, every other term is smaller, so none overflows.
        mode = minor * major // max(minor + major, 1)
        mode += (minor - mode) % 2
        chances[mode] = 1.0
        for count in range(mode, minor - 1, 2):
            ratio = (minor - count) * (major - count) / ((count + 2) * (count + 1))
            chances[count + 2] = chances[count] * ratio
        for count in range(mode, 1, -2):
            ratio = count * (count - 1) / ((minor - count + 2) * (major - count + 2))
            chances[count - 2] = chances[count] * ratio
        total = tail = 0.0
        for count in range(minor % 2, minor + 1, 2):
            total += chances[count]
            if chances[count] <= chances[seen] * _TIE:
                tail += chances[count]
        p_values[snp] = tail / total
