"""One panel's allele counts at another's SNPs, even if the letters of one are placeholders."""

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.arrays import Flags, Floats, Integers
from pipeline.genotypes.matching import NOWHERE, Fit, Letters, compare, find_candidates

# A frequency this far from a half shows which allele is which in any human panel. One as far as the
# second value does so once the panel's own frequency has been predicted.
_PLAIN, _CLEAR = 0.3, 0.1
# Letters are real if they agree with this share of the plain frequencies.
_AGREEMENT = 0.95
# In two panels of one species, the minor alleles' frequencies correlate by more than this.
_LEAST_CORRELATION = 0.5
_FEWEST_PLAIN = 50


def shared_alleles(
    variants: pd.DataFrame, counts: AlleleCounts, others: pd.DataFrame, other_counts: AlleleCounts
) -> tuple[Integers, AlleleCounts]:
    """The rows of `variants` that are among the `others`, and their counts of our alternate allele.

    A/T and C/G SNPs are left out if the letters are real. If they are not, frequencies tell the
    alleles apart, and SNPs near a half are left out.
    """
    letters, other_letters = Letters.of(variants), Letters.of(others)
    candidates, contigs = find_candidates(variants, letters, others, other_letters)
    places = candidates.resolve(len(variants), len(others), contigs)
    rows, places = candidates.rows[places != NOWHERE], places[places != NOWHERE]
    alternate, called = other_counts.alternate[places], other_counts.called[places]
    ours, theirs = counts.pooled[rows] - 0.5, (alternate + 0.5) / (called + 1) - 0.5

    fit, swapped = compare(letters[rows], other_letters[places])
    usable, typical = fit <= Fit.OTHER_STRAND, theirs.mean(axis=1)
    plain = usable & (np.abs(typical) >= _PLAIN)
    agreeing = np.count_nonzero(plain & (swapped == (ours * typical < 0)))
    if agreeing < max(_FEWEST_PLAIN, _AGREEMENT * np.count_nonzero(plain)):
        usable, swapped = _by_frequency(ours, theirs)
    alternate = np.where(swapped[:, None], called - alternate, alternate)
    return rows[usable], AlleleCounts(alternate[usable], called[usable])


def _by_frequency(ours: Floats, theirs: Floats) -> tuple[Flags, Flags]:
    """At which SNPs the alleles can be told, and where they are swapped.

    Args:
        ours, theirs: Our frequency, and those of their populations, each less a half.
    """
    expected = theirs.mean(axis=1)
    plain = np.abs(expected) >= _PLAIN
    if np.count_nonzero(plain) < _FEWEST_PLAIN:
        return np.zeros_like(plain), plain
    weights = np.linalg.lstsq(theirs[plain], np.copysign(ours, expected)[plain])[0]
    alike = np.corrcoef(np.abs(ours), np.abs(expected))[0, 1] > _LEAST_CORRELATION
    expected = theirs @ weights
    return alike & (np.abs(expected) >= _CLEAR), ours * expected < 0
