"""Samples sequenced too thinly for genotypes to be called, and how few SNPs are enough.

Their few confident calls are mostly heterozygous, and say little. Ancestry is fitted to their
likelihoods. Every check takes pseudo-haploid calls made from those, as it would for ancient DNA.
Genotypes that were called from such reads all the same show by the heterozygotes that they lack.
"""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from pipeline.ancestry.assays import DROPOUT, NOTABLE_DAMAGE, RATES, Assays
from pipeline.arrays import Calls, Flags, Floats
from pipeline.genotypes.dataset import MISSING, Genotypes, Masked

# Coverage is low if under this share of the SNPs with likelihoods have a call, which is a mean
# depth under about 9.
_LEAST_CALLED = 0.8
_SAMPLED_SNPS = 20_000
# Genotypes called from a mean depth under about 3 lack this share of their heterozygotes. People
# whose continent the panel lacks seem to lack less.
_MOST_DROPOUT = 0.4
# Likelihoods show homozygosity at the SNPs whose minor allele is at least this common. At the
# others, one wrong read outweighs it.
_COMMON = 0.05
# An estimate needs the SNPs that would give a mixture of two distant regions this standard error,
# with one allele read at each. Distant means further apart than this share of the panel's pairs.
_LARGEST_ERROR, _DISTANT = 0.15, 0.75
# It also needs enough to tell DNA from noise, and pseudo-haploid calls from diploid ones.
_FEWEST_SNPS = 300


def is_low_coverage(genotypes: Genotypes) -> Flags:
    """Who has likelihoods at many SNPs without a call. The dataset must be in memory."""
    if genotypes.likelihoods is None:
        return np.zeros(len(genotypes.samples), np.bool_)
    some = slice(None, None, len(genotypes.variants) // _SAMPLED_SNPS + 1), slice(None)
    called, stated = genotypes.calls[some] >= 0, genotypes.likelihoods[some].any(axis=2)
    return np.asarray(called.sum(axis=0) < _LEAST_CALLED * (called | stated).sum(axis=0))


def called_from_few_reads(assays: Assays) -> Flags:
    """Whose diploid calls, by their fitted rates, are so often one read that they mislead."""
    return np.asarray(
        assays.calls_alone & ~assays.haploid & (assays.rates[:, DROPOUT] > _MOST_DROPOUT)
    )


def inbreeding_slopes(calls: Calls, expected: Floats, assay: Assays) -> Floats:
    """Each SNP's slope of one person's log-likelihood in the inbreeding coefficient, at zero.

    Their sum over the sum of their squares estimates the share of heterozygotes that is lacking.
    SNPs with one read, or that damage may have changed, have none.

    Args:
        calls, assay: The person's, who has likelihoods.
        expected: The frequencies that their fitted ancestry gives.
    """
    telling = (calls >= 0) & (np.minimum(expected, 1 - expected) >= _COMMON)
    if assay.damage[0] >= NOTABLE_DAMAGE:
        telling &= assay.transitions == 0
    snps = np.flatnonzero(telling)
    outbred = replace(assay, rates=assay.rates * np.not_equal(RATES, DROPOUT))
    none, one, two = outbred.genotype_likelihoods(0, calls, snps).T
    p, q, slopes = expected[snps], 1 - expected[snps], np.zeros(len(calls))
    slopes[snps] = (none - 2 * one + two) * p * q / (q * q * none + 2 * p * q * one + p * p * two)
    return slopes


def one_allele(calls: Calls, sample_id: str) -> Calls:
    """One person's calls, with either homozygote for each heterozygote, at random by their ID."""
    either = np.random.default_rng(zlib.crc32(sample_id.encode())).integers(2, size=len(calls))
    return np.where(calls == 1, 2 * either, calls).astype(np.int8)


def pseudo_haploid_calls(
    calls: Calls, likelihoods: NDArray[np.uint8], sample_ids: Iterable[str]
) -> Calls:
    """One allele, written twice, wherever there is a call or there are likelihoods.

    It is the allele of the likeliest genotype, and a random one if that is heterozygous.

    Args:
        calls, likelihoods: As in `Genotypes`.
        sample_ids: One for each column.
    """
    drawn = np.empty(calls.shape, np.int8, "F")
    for person, name in enumerate(sample_ids):
        none, one, two = np.ascontiguousarray(likelihoods[:, person].T)
        likeliest = np.where(one < np.minimum(none, two), 1, 1 + (none > two) - (none < two))
        own = np.where((none | one | two) > 0, likeliest, calls[:, person])
        drawn[:, person] = one_allele(own, name)
    return drawn


def as_pseudo_haploid(genotypes: Genotypes, people: Flags) -> Genotypes:
    """Give `people` their `pseudo_haploid_calls`. A site with no reads is then a missing call."""
    if not people.any():
        return genotypes
    own, calls = genotypes.select(np.flatnonzero(people)), np.array(genotypes.calls)
    if own.masked is not None:
        own = replace(own, calls=np.where(own.masked[:, :] == Masked.NO, own.calls[:, :], MISSING))
    sample_ids = own.samples["sample_id"]
    calls[:, people] = pseudo_haploid_calls(
        own.calls[:, :], np.asarray(own.likelihoods), sample_ids
    )
    return replace(genotypes, calls=calls)


def snps_needed(frequencies: Floats) -> float:
    """The fewest SNPs that say anything of ancestry, given a panel's frequencies (SNPs, regions).

    The closer the regions, the more it takes. It is infinite if they are all alike.
    """
    some = frequencies[:: len(frequencies) // _SAMPLED_SNPS + 1].astype(np.float64)
    pooled = some.mean(axis=1)
    information = pdist(some.T / np.sqrt(pooled * (1 - pooled)), "sqeuclidean") / len(some)
    if not information.any():
        return np.inf
    distant = np.quantile(information[information > 0], _DISTANT)
    return max(_FEWEST_SNPS, float(np.ceil(1 / (_LARGEST_ERROR**2 * distant))))
