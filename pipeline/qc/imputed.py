"""Imputed genotypes: taking the prior back out of probabilities and dosages.

GP and DS are posteriors. Where the data say little they repeat the allele frequency that the
imputation assumed, and taken as evidence, that would make everyone look like the least diverse
region. So would keeping only the sure calls, which are mostly the common homozygote. Dividing by
the prior leaves a likelihood. The file does not give its prior, so the panel's mean stands in.
"""

import numpy as np

from pipeline.ancestry.assays import UNPHRED, PhredLikelihoods
from pipeline.arrays import Floats, Integers
from pipeline.genotypes.dataset import HIGHEST_PL

# Values hold a prior if they doubt the common homozygote this many times more at the third of SNPs
# that vary most than at the third that vary least. At depths of 0.5 to 6, on the SNPs of 1000
# Genomes and on the common ones alone, likelihoods gave under 1.3 and posteriors over 2.3.
_DOUBT_RATIO = 1.7
_SAMPLED_SNPS = 50_000

FEW_IN_DOUBT = 0.005
"""Up to this share of imputed genotypes can be dropped as doubtful without biasing the rest."""
LEAST_R2 = 0.5
"""Below this `imputation_r2`, a person's dosages owe more to the prior than to their DNA."""
HETEROZYGOSITY_R2 = 0.75
"""Below this, heterozygosity cannot be measured: at 0.6, clean dosages seemed 20% too high."""
SOUND_R2 = 0.95
"""Below this, their likeliest genotypes lean to the common homozygote, as filled calls do."""


def holds_prior(phred: PhredLikelihoods, frequencies: Floats) -> bool:
    """Whether one person's values, (3, SNPs), follow the alternate allele's mean `frequencies`.

    The name of the field does not tell, since some programs write GP under a flat prior.
    """
    some = _some_stated(phred)
    chances, common = _chances(phred[:, some]), np.where(frequencies[some] < 0.5, 0, 2)
    plain = chances.argmax(axis=0) == common
    variation = np.minimum(frequencies[some], 1 - frequencies[some])[plain]
    thirds = np.array_split(chances[1, plain][np.argsort(variation, kind="stable")], 3)
    return bool(thirds[2].sum() > _DOUBT_RATIO * thirds[0].sum() + 1)


def imputation_r2(phred: PhredLikelihoods, frequencies: Floats) -> float:
    """The share of the variance of one person's genotypes that their posteriors explain.

    It is the lesser of two estimates. The variance of the dosages is too high for someone far from
    the prior. What the posteriors leave in doubt is too low if they were made from dosages.
    """
    some = _some_stated(phred)
    prior, chances = frequencies[some], _chances(phred[:, some])
    dosages, total = np.arange(3) @ chances, 2 * prior @ (1 - prior)
    doubt = (np.arange(3) ** 2 @ chances - dosages**2).sum()
    return float(min(np.square(dosages - 2 * prior).sum(), total - doubt) / total)


def without_prior(phred: PhredLikelihoods, frequencies: Floats) -> PhredLikelihoods:
    """Divide posteriors by the genotypes' Hardy-Weinberg proportions at these `frequencies`."""
    other = 1 - frequencies
    prior = -10 * np.log10([other * other, 2 * frequencies * other, frequencies * frequencies])
    values = phred - prior
    values = np.rint(values - values.min(axis=0)).clip(max=HIGHEST_PL) * phred.any(axis=0)
    return np.asarray(values, np.uint8)


def _some_stated(phred: PhredLikelihoods) -> Integers:
    stated = np.flatnonzero(phred.any(axis=0))
    return stated[:: len(stated) // _SAMPLED_SNPS + 1]


def _chances(phred: PhredLikelihoods) -> Floats:
    values = UNPHRED[phred]
    return np.asarray(values / values.sum(axis=0))
