"""How far a person is from the panel, and whether their calls were filled in.

The fit explains anyone as a mixture of the panel's regions. Two signs show when that is false.

- Scattered homozygosity. If a person's population has the frequency p' where the fit has p, their
  two alleles agree more often than p predicts, by (p' - p)^2 at each SNP. Children of relatives
  have too many homozygotes as well, but in runs, which are left out.
- Mixture without tracts. The regions of a real mixture differ by some variance in frequency. Part
  of it lies between the two parents, and shows as too few homozygotes. The rest lies along the
  chromosomes, and makes nearby windows lean towards the same region.

Both are variances over p(1 - p), so their sum is one distance from the panel. It is about 0 for any
real mixture of the panel's regions, and twice F_ST or more for a population that the panel lacks.
It takes only the panel's frequencies, and is the same under every method.
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.ancestry.assays import BOTH_ALLELES, Assays
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Bits, Calls, Flags, Floats, Integers
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.packed import pack
from pipeline.qc.low_coverage import inbreeding_slopes
from pipeline.qc.misfit import misfit_metrics
from pipeline.qc.tracts import Windows
from pipeline.relatedness.segments import Genome, lengths, runs_of_homozygosity

# The constants were chosen on the even-numbered people of 1000 Genomes, and
# benchmarks/outside_panel.py reports on the others.
#
# Doubtful runs are left out too, which narrows the spread among people of endogamous populations.
# The least length keeps what is left out about the same on sparse and on dense arrays.
_RUN_EVIDENCE, _RUN_CM = 3.0, 2.0
# Runs too short to show, and the ends of the others, add this much to the share that is found.
# Wrong calls hide this many times the rate of opposite homozygotes, which distance does not raise.
# Both are from real people given runs and errors.
_UNSEEN_RUNS, _HIDDEN_BY_ERRORS = 0.18, 1.5
# A region of n alleles has frequencies that are off by a variance of this over n. It would be 1
# with no shrinkage, and was 0.3 in regions of 12 people with close neighbours.
_SMALL_REGIONS = 0.5
# Without a genetic map no run is found, and those of ordinary people add about this much error.
_UNMAPPED_RUNS = 0.01
# Standard errors come from blocks of this many windows. With b blocks they are raised by this over
# b, which is what Student's t adds at a chance of 1 in 1,000.
_BLOCK, _FEW_BLOCKS = 5, 3
# Short runs stay in what likelihoods show, and add this much in ordinary people.
_SHORT_RUNS = 0.013
# A third of another person's reads gives more than this excess of heterozygotes.
_TWO_PEOPLE = 0.35
# Filling shows at the SNPs whose reference allele is rarer than this, if there are this many.
_RARE, _FEWEST_RARE_SNPS = 0.25, 100
# Less filling than this share of the calls is not reported, nor any that chance could explain.
_LEAST_FILL, _STANDARD_ERRORS = 0.02, 4.0
# Real people, however far from the panel, lack less than this share of the alternate alleles that
# their fit predicts, or of the minor ones.
_MOST_LOST = 0.1

_SUMS = (
    *("called", "homozygosity", "variance", "contrast", "copies", "expected_copies"),
    *("minor_copies", "expected_minor_copies"),
    *("rare_reference", "rare_homozygosity", "rare_variance", "rare_room"),
)


def distance_metrics(
    calls: Calls,
    reference: Reference,
    genome: Genome,
    proportions: Floats,
    assays: Assays,
) -> pd.DataFrame:
    """A row per sample. Pseudo-haploid calls have no distance, unless they have likelihoods.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        reference, genome: The panel, and where its SNPs lie.
        proportions, assays: Each person's fitted ancestry and error rates.

    Columns:
        scattered_homozygosity: The share of the expected heterozygotes that is lacking outside
            runs, beyond what wrong calls and the small size of the panel's regions explain.
        untracted_mixture: The variance among the fitted regions that tracts do not show.
        panel_distance, panel_distance_error: The sum of those two, and its standard error.
        reference_fill: The share of calls that seem to have been set to homozygous reference, or
            to the commoner allele. It is 0 unless that is beyond chance.
        And those of `misfit_metrics`.
    """
    likelihood, windows = reference.likelihood(calls, assays), Windows.of(genome)
    scores, information = likelihood.derivatives(
        np.arange(len(assays)), proportions, proportions > 0, windows.bounds
    )
    bits, figures = pack(calls), np.full((len(assays), 4), np.nan)
    for person, shares in enumerate(proportions):
        own, present = likelihood.calls[person], np.flatnonzero(shares)
        expected = shares[present].astype(np.float32) @ likelihood.frequencies[present]
        table = np.empty((len(windows.bounds), len(_SUMS)))
        _sum_windows(read_only(own), expected, windows.bounds, table)
        called, variance = (table[:, _SUMS.index(name)] for name in ("called", "variance"))
        kept = called > 0
        if not assays.haploid[person]:
            kept &= ~_in_runs(bits[person], genome, windows.bounds)
        if np.count_nonzero(kept) < 2 * _BLOCK:
            continue
        sums = dict(zip(_SUMS, table[kept].T, strict=True))
        if assays.haploid[person]:
            figures[person, -1] = _lost(sums, "copies", _MOST_LOST)
            if assays.calls_alone[person]:
                continue
            excess, error = _from_likelihoods(own, expected, assays[person : person + 1], windows)
        else:
            excess, error = _ratio(sums["homozygosity"], sums["variance"])
            opposite = sums["contrast"].sum() / sums["variance"].sum() + _HIDDEN_BY_ERRORS
            excess -= opposite * assays.rates[person, BOTH_ALLELES]
            excess -= _UNSEEN_RUNS * (1 - called[kept].sum() / called.sum())
        # The allowance for small regions is about as uncertain as it is large.
        sampling = _SMALL_REGIONS * shares @ (1 / np.maximum(reference.alleles, 2))
        excess -= sampling
        error = math.hypot(error, sampling, 0 if windows.mapped else _UNMAPPED_RUNS)
        in_tracts, tract_error = windows.share_in_tracts(
            scores[person][:, present],
            information[person][np.ix_(present, present)],
            shares[present],
            called,
        )
        untracted = 0.0
        if np.isfinite(tract_error):
            gaps = (likelihood.frequencies[present] - expected) * (own >= 0)
            mixture = shares[present] @ np.vecdot(gaps, gaps) / variance.sum()
            untracted = mixture * (1 - np.clip(in_tracts, 0, 2))
            error = math.hypot(error, mixture * min(tract_error, 1))
        # Tracts that both sides have in the same places show twice as much, and add homozygotes.
        excess, untracted = excess + min(untracted, 0), max(untracted, 0)
        figures[person, :-1] = excess, untracted, error
        if not assays.haploid[person]:
            figures[person, -1] = _reference_fill(sums, excess)
    columns = "scattered_homozygosity", "untracted_mixture", "panel_distance_error"
    table = pd.DataFrame(figures, columns=[*columns, "reference_fill"])
    alone = 2 * figures[:, 2] - figures[:, 0] < _TWO_PEOPLE
    misfit = misfit_metrics(calls, reference, windows, proportions, assays, alone)
    return table.assign(panel_distance=figures[:, 0] + figures[:, 1]).join(misfit)


def _from_likelihoods(
    calls: Calls, expected: Floats, assay: Assays, windows: Windows
) -> tuple[float, float]:
    """One person's scattered homozygosity, and its standard error, from SNPs with several reads.

    Runs cannot be found one by one, so their share is taken from how much nearby windows agree.
    """
    slopes = inbreeding_slopes(calls, expected, assay)
    scores, information = windows.sums(slopes), float(slopes @ slopes)
    if information < 1:
        return np.nan, np.nan
    excess, weights = scores.sum() / information, windows.sums(slopes != 0)
    weights *= information / weights.sum()
    runs, error = windows.variance_in_tracts((scores - excess * weights)[:, None], weights)
    error = math.hypot(information**-0.5, error if windows.mapped else 0)
    return float(excess - runs - _SHORT_RUNS), error


def _in_runs(calls: Bits, genome: Genome, windows: Integers) -> Flags:
    """The windows whose middle SNP may be in one of a person's runs of homozygosity."""
    runs = runs_of_homozygosity(calls, genome, _RUN_EVIDENCE)
    runs = runs[lengths(runs) >= _RUN_CM]
    middles = windows.sum(axis=1) // 2
    first = genome.snps_at(runs["chromosome"], runs["start_cm"], "left")
    last = genome.snps_at(runs["chromosome"], runs["end_cm"], "right")
    return np.searchsorted(first, middles, "right") > np.searchsorted(last, middles, "left")


def _ratio(above: Floats, below: Floats) -> tuple[float, float]:
    """The ratio of two sums over windows, and its standard error."""
    ratio = above.sum() / below.sum()
    residuals = np.add.reduceat(above - ratio * below, np.arange(0, len(above), _BLOCK))
    error = np.linalg.norm(residuals) / below.sum() * (1 + _FEW_BLOCKS / len(residuals))
    return float(ratio), float(error)


def _reference_fill(sums: dict[str, Floats], excess: float) -> float:
    """The share of filled calls, from a person's `_SUMS` by window and `excess` homozygosity.

    Filling takes the same share of the alternate alleles everywhere, and leaves as many homozygotes
    of a rare reference allele. Distance from the panel does a little of both, but then it makes far
    more homozygotes at the other SNPs.
    """
    lost = _lost(sums, "copies", _LEAST_FILL / 2, standard_errors=0)
    if sums["rare_reference"].sum() >= _FEWEST_RARE_SNPS and lost > excess / 3:
        others = [
            (sums[name] - sums[f"rare_{name}"]).sum() for name in ("homozygosity", "variance")
        ]
        beyond = sums["rare_homozygosity"] - sums["rare_variance"] * others[0] / others[1]
        filled, error = _ratio(beyond, sums["rare_room"])
        if filled > max(_LEAST_FILL, _STANDARD_ERRORS * error, excess / 3):
            return max(filled, lost)
    # The allele that was filled in may not be the one that the panel calls the reference.
    return max(_lost(sums, alleles, _MOST_LOST) for alleles in ("copies", "minor_copies"))


def _lost(
    sums: dict[str, Floats], alleles: str, least: float, standard_errors: float = _STANDARD_ERRORS
) -> float:
    """The share of some expected `alleles` that is lacking, or 0 if small or within chance."""
    kept, error = _ratio(sums[alleles], sums[f"expected_{alleles}"])
    return 1 - kept if 1 - kept > max(least, standard_errors * error) else 0.0


@kernel
def _sum_windows(
    calls: NDArray[np.int8], expected: Floats, windows: Integers, sums: NDArray[np.float64]
) -> None:
    """Fill each window's `_SUMS`, for one person whose fitted frequencies are `expected`."""
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    for window in range(len(windows)):
        start, stop = windows[window, 0], windows[window, 1]
        own, frequencies = calls[start:stop], expected[start:stop]
        called = homozygosity = variance = contrast = copies = due = minor = minor_due = zero
        rare = rare_homozygosity = rare_variance = rare_room = zero
        for snp in range(len(own)):
            call, p = np.float32(own[snp]), frequencies[snp]
            seen = one if call >= zero else zero
            # The product of the two alleles' departures from p.
            product = seen * (call * (call - one) / two - p * call + p * p)
            spread = seen * p * (one - p)
            called += seen
            homozygosity += product
            variance += spread
            contrast += seen * (one - two * p) * (one - two * p)
            copies += seen * call
            due += seen * two * p
            minor += seen * (call if p < one - p else two - call)
            minor_due += seen * two * min(p, one - p)
            is_rare = seen if one - p < np.float32(_RARE) else zero
            rare += is_rare
            rare_homozygosity += is_rare * product
            rare_variance += is_rare * spread
            rare_room += is_rare * p * p
        totals = (called, homozygosity, variance, contrast, copies, due, minor, minor_due)
        for column, value in enumerate(
            (*totals, rare, rare_homozygosity, rare_variance, rare_room)
        ):
            sums[window, column] = value
