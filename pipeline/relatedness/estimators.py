"""Kinship and IBD sharing from a pair's counts and residuals.

Two estimators fail in different places, so each keeps the other in check:

- KING-robust needs no frequencies. It is too high for people who are more heterozygous than their
  ancestry predicts (parents from two continents, contamination), and too low across ancestries.
- The correlation of residuals, the idea of REAP and PC-Relate, has neither fault and less noise.
  It is too high within a population that the panel lacks, and too low for a reference whom their
  region's frequencies fit badly (a wrong label) or too well (a region of a few people).

The kinship is half that correlation, held between a ceiling and a floor in KING's manner. Both
start from the distance between two people's calls g, with expectations 2m:

    E sum (g1 - g2)^2 = V1 + V2 + 4 sum (m1 - m2)^2 - 4 kinship sqrt(V1 V2)

where V is the summed variance of a person's calls. KING takes V to be the heterozygous count.
Undefined values are NaN, which passes no threshold.
"""

import numpy as np

from pipeline.arrays import Floats
from pipeline.relatedness.residuals import Residuals
from pipeline.relatedness.sharing import Sharing

# The floor is as noisy as KING, so it is lowered until it seldom binds by chance.
_FLOOR_ERRORS = 2.0
_NOTABLE_SURPLUS = 0.05
# Above what unrelated half-and-half mixtures reach, and below nearly all first-degree pairs.
_BEYOND_DOUBT = 0.2

# The least kinship of each degree: midway, on a log scale, between its expectation and the next.
DUPLICATE, FIRST_DEGREE, SECOND_DEGREE, THIRD_DEGREE = (2 ** -(n + 1.5) for n in range(4))


def ceiling(sharing: Sharing, divergence: Floats | float) -> Floats:
    """KING's estimate, raised by what differing ancestry adds to the distance.

    `divergence` is the mean of (m1 - m2)^2 over SNPs.
    """
    excess = sharing.both_heterozygous - 2 * sharing.ibs0 + 2 * divergence * sharing.called
    return excess / (2 * _heterozygous(sharing))


def standard_error(sharing: Sharing) -> Floats:
    """The standard error of `ceiling` for unrelated people, were the SNPs independent."""
    return np.sqrt(sharing.both_heterozygous + 4.0 * sharing.ibs0) / (2 * _heterozygous(sharing))


def adjusted_kinship(sharing: Sharing, residuals: Residuals, divergence: Floats) -> Floats:
    """The kinship of two diploid people, at most 1/2; NaN if neither estimator can be trusted."""
    first_surplus = sharing.first_heterozygous - residuals.first_expected
    second_surplus = sharing.second_heterozygous - residuals.second_expected
    # A call's variance and its chance of being heterozygous add up to 4m(1 - m). So a surplus of
    # heterozygous calls is variance that KING adds where it should subtract.
    inflation = (first_surplus.clip(0) + second_surplus.clip(0)) / (2 * _heterozygous(sharing))
    highest = ceiling(sharing, divergence)
    floor = ceiling(sharing, 0.0) - inflation - _FLOOR_ERRORS * standard_error(sharing)
    kinship = np.minimum(np.maximum(residuals.correlation / 2, floor), highest).clip(max=0.5)

    # Two mixtures, or two children of populations that the panel lacks, mislead both estimators
    # at once. Their surplus then explains all of KING's estimate.
    unexplained = (
        (first_surplus > _NOTABLE_SURPLUS * residuals.first_expected)
        & (second_surplus > _NOTABLE_SURPLUS * residuals.second_expected)
        & (highest < inflation)
    )
    return np.where(unexplained & (kinship < _BEYOND_DOUBT), np.nan, kinship)


def ibd_shares(sharing: Sharing, residuals: Residuals, kinship: Floats) -> tuple[Floats, Floats]:
    """The shares of the genome with one and with two alleles identical by descent.

    Opposite homozygotes arise only where none is, and kinship = ibd1 / 4 + ibd2 / 2. Beyond
    the first degree ibd2 is taken as 0: its error, above all across ancestries, would be larger
    than any likely value.
    """
    both_heterozygous = (
        residuals.both_expected
        * (sharing.first_heterozygous / residuals.first_expected)
        * (sharing.second_heterozygous / residuals.second_expected)
    )
    # Strangers from one population are opposite homozygotes half as often as both heterozygous.
    # Whatever has biased KING for this pair has moved that count by a known amount.
    bias = ceiling(sharing, 0.0) - kinship
    if_unrelated = np.maximum(both_heterozygous / 2 - bias * _heterozygous(sharing), 1)
    ibd0 = np.minimum(sharing.ibs0 / if_unrelated, 1 - 2 * kinship)
    ibd2 = np.where(kinship < FIRST_DEGREE, 0, np.maximum(4 * kinship - 1 + ibd0, 0))
    return np.where(kinship < FIRST_DEGREE, 4 * kinship, 1 - ibd0 - ibd2), ibd2


def haploid_kinship(sharing: Sharing) -> Floats:
    """Kinship between a pseudo-haploid person and a diploid one, with no frequencies.

    A stranger's one allele contradicts a homozygote at half as many SNPs as the diploid person is
    heterozygous at. The person's own allele never does.
    """
    heterozygous = np.maximum(sharing.first_heterozygous, sharing.second_heterozygous)
    return 0.5 - sharing.ibs0 / np.where(heterozygous > 0, heterozygous, np.nan)


def _heterozygous(sharing: Sharing) -> Floats:
    """The geometric mean of the two heterozygous counts."""
    product = sharing.first_heterozygous.astype(np.float64) * sharing.second_heterozygous
    return np.sqrt(np.where(product > 0, product, np.nan))
