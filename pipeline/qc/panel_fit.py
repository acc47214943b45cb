"""How a person's calls compare with what their own fitted ancestry predicts.

Each measure is built to stay quiet for someone from a population that the panel lacks. Drift away
from the panel makes a person look *less* heterozygous at the panel's common SNPs, and brings the
panel's rare alleles mostly as heterozygotes. Mixed DNA and exchanged alleles do the opposite.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.ancestry.assays import NOTABLE_DAMAGE, Assays
from pipeline.arrays import Calls, Flags, Floats, spans
from pipeline.compiled import kernel
from pipeline.genotypes.dataset import MISSING
from pipeline.qc.low_coverage import inbreeding_slopes

_TILE_SNPS = 2048  # A plate's tile stays in cache, and its float32 sums stay accurate.
_RARE = 0.1  # Under this frequency, fewer than 1% of people are homozygous for the allele.
_FEWEST_RARE_SNPS = 200  # The default limit of 2.5% is then five homozygotes.
_LEAST_SPREAD = 25  # Keeps the standard error of the slope to about 0.07.
# In real people, however far from the panel, rare homozygotes number about this many per rare
# heterozygote at most.
_HOMOZYGOTES_PER_HETEROZYGOTE = 0.3
_HETEROZYGOSITY = ["heterozygosity_excess", "heterozygosity_error"]
_SUMS = (
    "called",
    "frequency",
    "frequency_squared",
    "copies",
    "copies_by_frequency",
    "heterozygous",
    "allowed",
    "variance",
    "rare",
    "rare_heterozygous",
    "rare_homozygous",
)


def fit_metrics(
    calls: Calls, frequencies: Floats, proportions: Floats, haploid: Flags
) -> pd.DataFrame:
    """A row per sample. A measure with too few SNPs behind it is NaN.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        frequencies: The panel's, shaped (variants, regions).
        proportions: Each person's fitted ancestry, shaped (samples, regions).
        haploid: Who is pseudo-haploid, and so has no heterozygous calls to count.

    Columns:
        snps_used: Calls at the panel's SNPs.
        heterozygosity_excess: Heterozygosity over the most that any two parents with this ancestry
            between them would give, less 1. A SNP of frequency p has weight p(1 - p).
        heterozygosity_error: Its standard error, were SNPs independent.
        panel_agreement: The slope of the person's minor alleles on their predicted frequencies:
            near 1 for a real person, and lower if SNPs are out of order or alleles exchanged.
        misaligned_share: Among SNPs with a rare allele, the share at which the person has two
            copies of it, beyond what distance from the panel explains.
    """
    by_region = np.ascontiguousarray(frequencies.T, np.float32)
    shares = np.ascontiguousarray(proportions, np.float32)
    gaps = parental_gaps(by_region, proportions).astype(np.float32)
    totals = np.zeros((len(shares), len(_SUMS)))
    for snps in spans(len(calls), _TILE_SNPS):
        tile = by_region[:, snps]
        _add_sums(np.array(calls[snps].T, order="C"), shares @ tile, gaps @ tile, totals)

    sums = pd.DataFrame(totals, columns=_SUMS)
    mean_frequency = sums["frequency"] / sums["called"]
    covariance = sums["copies_by_frequency"] - sums["copies"] * mean_frequency
    spread = sums["frequency_squared"] - sums["frequency"] * mean_frequency
    explained = _HOMOZYGOTES_PER_HETEROZYGOTE * sums["rare_heterozygous"]
    misaligned = ((sums["rare_homozygous"] - explained) / sums["rare"]).clip(lower=0)
    allowed = sums["allowed"].where(~np.asarray(haploid))
    return pd.DataFrame(
        {
            "snps_used": sums["called"].astype(np.int64),
            "heterozygosity_excess": sums["heterozygous"] / allowed - 1,
            "heterozygosity_error": sums["variance"] ** 0.5 / allowed,
            "panel_agreement": covariance / (2 * spread.where(spread >= _LEAST_SPREAD)),
            "misaligned_share": misaligned.where(sums["rare"] >= _FEWEST_RARE_SNPS),
        }
    )


def undamaged_heterozygosity(
    calls: Calls, frequencies: Floats, proportions: Floats, assays: Assays
) -> pd.DataFrame:
    """The two heterozygosity columns of `fit_metrics` at transversions, for the damaged alone.

    Damage makes homozygous transitions heterozygous, as another person's DNA would.
    """
    people = np.flatnonzero(~assays.haploid & (assays.damage >= NOTABLE_DAMAGE))
    if assays.transitions is None or not len(people):
        return pd.DataFrame()
    intact = np.where(assays.transitions[:, None] == 0, calls[:, people], np.int8(MISSING))
    metrics = fit_metrics(intact, frequencies, proportions[people], assays.haploid[people])
    return metrics[_HETEROZYGOSITY].set_axis(people)


def low_coverage_heterozygosity(
    calls: Calls, frequencies: Floats, proportions: Floats, assays: Assays
) -> pd.DataFrame:
    """The two heterozygosity columns of `fit_metrics`, from likelihoods, for the low-coverage.

    Another person's reads make homozygotes look heterozygous wherever a SNP has several.
    """
    people, rows = np.flatnonzero(assays.haploid & ~assays.calls_alone), {}
    gaps = parental_gaps(frequencies.T, proportions[people]) if len(people) else ()
    for person, gap in zip(people, gaps, strict=True):
        expected = frequencies @ proportions[person].astype(np.float32)
        slopes = inbreeding_slopes(calls[:, person], expected, assays[person : person + 1])
        if (information := slopes @ slopes) >= 1:
            most = (frequencies @ gap.astype(np.float32)) ** 2 / (expected * (1 - expected))
            allowed = 1 + np.average(most, weights=slopes**2)
            heterozygous = 1 - slopes.sum() / information
            rows[person] = heterozygous / allowed - 1, information**-0.5 / allowed
    return pd.DataFrame.from_dict(rows, "index", float, _HETEROZYGOSITY)


def parental_gaps(by_region: Floats, proportions: Floats) -> Floats:
    """For ancestry q, the d that makes parents q + d and q - d differ most in their frequencies.

    Their child is the most heterozygous that q allows. `by_region` is frequencies shaped (regions,
    variants); `proportions` and the result are (samples, regions). The search starts from the most
    outlying ancestry, then repeatedly ranks regions along the line between the parents and gives
    each parent one half. Each round can only widen the gap.
    """
    centred = by_region - by_region.mean(axis=0)
    gram = (centred @ centred.T).astype(np.float64)
    along = proportions @ gram
    distances = np.diag(gram) - 2 * along + (along * proportions).sum(axis=1, keepdims=True)
    gaps: Floats = np.eye(len(gram))[(proportions * distances).argmax(axis=1)] - proportions
    for _ in range(4):
        order = np.argsort(-gaps @ gram, axis=1)
        ranked = np.take_along_axis(proportions, order, axis=1)
        first_half = np.clip(0.5 - (ranked.cumsum(axis=1) - ranked), 0, ranked)
        np.put_along_axis(gaps, order, 2 * first_half - ranked, axis=1)
    return gaps


@kernel
def _add_sums(
    calls: NDArray[np.int8], frequencies: Floats, gaps: Floats, totals: NDArray[np.float64]
) -> None:
    """Add one tile, shaped (samples, variants), to each person's `_SUMS`."""
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    for person in range(calls.shape[0]):
        called = frequency = squared = copies = product = zero
        heterozygous = allowed = variance = rare = rare_one = rare_two = zero
        for snp in range(calls.shape[1]):
            call, alternate = np.float32(calls[person, snp]), frequencies[person, snp]
            seen = one if call >= zero else zero
            # From here on the minor allele is counted, so the panel's allele order cannot matter.
            p = min(alternate, one - alternate)
            minor = seen * (call if p == alternate else two - call)
            one_copy = one if minor == one else zero
            called += seen
            frequency += seen * p
            squared += seen * p * p
            copies += minor
            product += minor * p

            weight = seen * p * (one - p)
            most = two * (p * (one - p) + gaps[person, snp] * gaps[person, snp])
            heterozygous += weight * one_copy
            allowed += weight * most
            variance += weight * weight * most * (one - most)

            is_rare = seen if p < np.float32(_RARE) else zero
            rare += is_rare
            rare_one += is_rare * one_copy
            rare_two += is_rare if minor == two else zero
        sums = (called, frequency, squared, copies, product, heterozygous, allowed, variance)
        for column, value in enumerate((*sums, rare, rare_one, rare_two)):
            totals[person, column] += value
