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

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.ancestry.assays import BOTH_ALLELES, Assays
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Bits, Calls, Flags, Floats, Integers
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.packed import pack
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
# Tracts are sought between windows of 1 cM that are this far apart: beyond linkage disequilibrium,
# and within most tracts. At that distance, tracts 10 generations old keep this share of their sign.
_LAGS, _KEPT_AT_LAGS = range(2, 7), 0.65
# Standard errors come from blocks of this many windows. Without a genetic map there are this many
# windows, of equal numbers of SNPs.
_BLOCK, _UNMAPPED_WINDOWS = 5, 1000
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
    """A row per sample. The pseudo-haploid have no distance: one allele shows neither sign.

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
    """
    likelihood, (places, windows) = reference.likelihood(calls, assays), _windows(genome)
    people = np.arange(len(assays))
    scores, information = likelihood.derivatives(people, proportions, proportions > 0, windows)
    bits, figures = pack(calls), np.full((len(assays), 4), np.nan)
    for person, shares in enumerate(proportions):
        table, present = np.empty((len(windows), len(_SUMS))), np.flatnonzero(shares)
        expected = shares[present].astype(np.float32) @ likelihood.frequencies[present]
        _sum_windows(read_only(likelihood.calls[person]), expected, windows, table)
        called = table[:, _SUMS.index("called")]
        kept = called > 0
        if not assays.haploid[person]:
            kept &= ~_in_runs(bits[person], genome, windows)
        if np.count_nonzero(kept) < 2 * _BLOCK:
            continue
        sums = dict(zip(_SUMS, table[kept].T, strict=True))
        if assays.haploid[person]:
            figures[person, -1] = _lost(sums, "copies", _MOST_LOST)
            continue
        excess, error = _ratio(sums["homozygosity"], sums["variance"])
        opposite = sums["contrast"].sum() / sums["variance"].sum() + _HIDDEN_BY_ERRORS
        excess -= opposite * assays.rates[person, BOTH_ALLELES]
        excess -= _SMALL_REGIONS * shares @ (1 / np.maximum(reference.alleles, 2))
        excess -= _UNSEEN_RUNS * (1 - called[kept].sum() / called.sum())
        untracted = 0.0
        if genome.length and len(present) > 1:
            gaps = (likelihood.frequencies[present] - expected) * (likelihood.calls[person] >= 0)
            mixture = (
                shares[present] @ np.vecdot(gaps, gaps) / table[:, _SUMS.index("variance")].sum()
            )
            in_tracts = _in_tracts(scores[person], information[person], shares, called, places)
            untracted = mixture * (1 - in_tracts)
        # Tracts that both sides have in the same places show twice as much, and add homozygotes.
        excess, untracted = excess + min(untracted, 0), max(untracted, 0)
        figures[person] = excess, untracted, error, _reference_fill(sums, excess)
    columns = "scattered_homozygosity", "untracted_mixture", "panel_distance_error"
    table = pd.DataFrame(figures, columns=[*columns, "reference_fill"])
    return table.assign(panel_distance=figures[:, 0] + figures[:, 1])


def _windows(genome: Genome) -> tuple[Integers, Integers]:
    """Each window's place in centimorgans, with chromosomes far apart; and its start and stop."""
    snps = len(genome.cm)
    if genome.length:
        whole = genome.chromosome * (int(genome.cm.max()) + _LAGS.stop) + genome.cm.astype(np.intp)
    else:
        whole = np.arange(snps) * _UNMAPPED_WINDOWS // snps
    places, starts = np.unique(np.maximum.accumulate(whole), return_index=True)
    return places, np.column_stack([starts, np.append(starts[1:], snps)])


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
    return float(ratio), float(np.linalg.norm(residuals) / below.sum())


def _in_tracts(
    scores: Floats, information: Floats, shares: Floats, called: Floats, places: Integers
) -> float:
    """How far nearby windows lean the same way, as a multiple of what a real mixture gives.

    Args:
        scores: The log-likelihood's slope towards each region, (windows, regions).
        information: Its curvature over the whole genome, (regions, regions).
        shares: The fitted proportions.
        called, places: Each window's number of calls, and its place.
    """
    present = np.flatnonzero(shares)
    shares, per_allele = shares[present], information[np.ix_(present, present)] / (2 * called.sum())
    leaning, weight = np.zeros((places[-1] + 1, len(present))), np.zeros(places[-1] + 1)
    leaning[places], weight[places] = scores[:, present] * np.sqrt(shares), called
    shown = sum(np.vdot(leaning[lag:], leaning[:-lag]) for lag in _LAGS)
    pairs = sum(weight[lag:] @ weight[:-lag] for lag in _LAGS)
    expected = 2 * pairs * _KEPT_AT_LAGS * (shares @ per_allele**2 @ shares)
    return float(np.clip(shown / expected, 0, 2)) if expected > 0 else 1.0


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
