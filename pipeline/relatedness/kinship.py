"""Kinship to the third degree from allele frequencies: screen every pair, then confirm a few."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.genotypes.packed import WORD
from pipeline.relatedness import estimators
from pipeline.relatedness.estimators import (
    THIRD_DEGREE,
    compare_residuals,
)
from pipeline.relatedness.relationships import relationship
from pipeline.relatedness.sharing import Sharing, count_sharing

_TILE = 1024
_DIVERGENCE_SNPS = 8192

# A first pass on every fourth word dismisses pairs this many standard errors below the threshold.
_PRESCREEN_STEP = 4
_PRESCREEN_MIN_WORDS = 1024
_PRESCREEN_ERRORS = 5.0
_PRESCREEN_MARGIN = 0.025
"""The least allowance, because linkage makes the standard error too small on a dense array."""

type _Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Cohort:
    """People with their fitted ancestry.

    Attributes:
        bits: Their calls at the panel's SNPs.
        proportions: Shaped (samples, regions). A reference has 1 for their own region.
        haploid: Who is pseudo-haploid.
        misread: The share of each person's alleles that are misread; by default none.
    """

    bits: Bits
    proportions: Floats
    haploid: Flags
    misread: Floats = field(default_factory=lambda: np.zeros(1))

    def __post_init__(self) -> None:
        object.__setattr__(self, "misread", np.broadcast_to(self.misread, len(self.bits)))

    @classmethod
    def together(cls, cohorts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(c).values() for c in cohorts), strict=True)))

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: slice | Integers) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))


def find_relatives(first: Cohort, second: Cohort | None, frequencies: Floats) -> pd.DataFrame:
    """The related pairs between two cohorts, or within `first` if `second` is None.

    The verdict on a pair depends on those two people and `frequencies` (variants, regions) alone.
    A pseudo-haploid person's diploid relatives are found to the second degree, with NaN for the
    IBD shares. Two pseudo-haploid people are left to `mismatch`.

    Returns:
        A row per pair, in order of `first` and `second` (row numbers; within one cohort, `first`
        is the smaller), with `kinship`, `ibd1`, `ibd2` and `relationship`: `duplicate`,
        `parent_child`, `full_siblings`, `first_degree` (either of those), `second_degree` or
        `third_degree`.
    """
    others = first if second is None else second
    if first.bits.shape[2] != -(-len(frequencies) // WORD):
        raise ValueError("the calls and the frequencies are not of the same SNPs")
    spread = _region_spread(frequencies)
    tables = []
    # An empty cohort still makes one tile, so that the table has its columns.
    for top, left in product(*(range(0, len(cohort) or 1, _TILE) for cohort in (first, others))):
        rows, columns = first[top : top + _TILE], others[left : left + _TILE]
        wanted = np.ones((len(rows), len(columns)), dtype=np.bool_)
        if second is None:
            if left < top:
                continue
            wanted = np.triu(wanted, 1 + top - left)
        table = _search_tile(rows, columns, wanted, frequencies, spread)
        tables.append(table | {"first": table["first"] + top, "second": table["second"] + left})
    found = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    pairs = pd.DataFrame(
        found | {"relationship": relationship(found["kinship"], found["ibd1"], found["ibd2"])}
    )
    return pairs.sort_values(["first", "second"], ignore_index=True)


def _search_tile(
    first: Cohort, second: Cohort, wanted: Flags, frequencies: Floats, spread: Floats
) -> _Columns:
    divergence = _divergence(first.proportions, second.proportions, spread)
    haploids = first.haploid[:, None].astype(np.int8) + second.haploid
    wanted, misread = wanted & (haploids < 2), first.misread[:, None] + second.misread
    if first.bits.shape[2] >= _PRESCREEN_MIN_WORDS:
        wanted = wanted & ((haploids > 0) | ~_plainly_unrelated(first, second, wanted, divergence))
    sharing = count_sharing(first.bits, second.bits, wanted)
    pairs = rows, columns = np.nonzero(_screen(sharing, divergence, haploids, misread))
    sharing, divergence, haploids = sharing[pairs], divergence[pairs], haploids[pairs]

    (first_rows, i), (second_rows, j) = (np.unique(side, return_inverse=True) for side in pairs)
    residuals = compare_residuals(
        np.concatenate([first.bits[first_rows], second.bits[second_rows]]),
        np.concatenate([first.proportions[first_rows], second.proportions[second_rows]]),
        frequencies,
        i,
        j + len(first_rows),
    )
    by_allele, least = estimators.haploid_kinship(sharing, misread[pairs])
    kinship = np.where(
        haploids,
        np.minimum(
            by_allele, estimators.haploid_correlation_kinship(sharing, residuals, misread[pairs])
        ),
        estimators.adjusted_kinship(sharing, residuals, divergence),
    )
    expected = estimators.both_heterozygous_if_unrelated(sharing, residuals)
    ibd1, ibd2 = np.where(haploids, np.nan, estimators.ibd_shares(sharing, expected, kinship))
    related = kinship >= np.where(haploids, least, estimators.min_kinship(sharing))
    found = {"first": rows, "second": columns, "kinship": kinship, "ibd1": ibd1, "ibd2": ibd2}
    return {name: values[related] for name, values in found.items()}


def _plainly_unrelated(first: Cohort, second: Cohort, wanted: Flags, divergence: Floats) -> Flags:
    """Pairs that an even spread of the SNPs already puts far below the third degree."""
    sharing = count_sharing(
        first.bits[..., ::_PRESCREEN_STEP], second.bits[..., ::_PRESCREEN_STEP], wanted
    )
    allowance = (_PRESCREEN_ERRORS * estimators.standard_error(sharing)).clip(_PRESCREEN_MARGIN)
    return np.asarray(estimators.ceiling(sharing, divergence) + allowance < THIRD_DEGREE)


def _screen(sharing: Sharing, divergence: Floats, haploids: Integers, misread: Floats) -> Flags:
    """Pairs whose kinship may reach the threshold. It tests a ceiling, so it loses none."""
    passed = estimators.ceiling(sharing, divergence) >= estimators.min_kinship(sharing)
    pairs = np.nonzero(haploids)
    kinship, least = estimators.haploid_kinship(sharing[pairs], misread[pairs])
    passed[pairs] = kinship >= least
    return passed


def _region_spread(frequencies: Floats) -> Floats:
    """The matrix S for which d'Sd is the mean of (P d)^2 over SNPs, if d sums to zero."""
    sample = frequencies[:: max(1, len(frequencies) // _DIVERGENCE_SNPS)].astype(np.float64)
    return np.asarray(sample.T @ sample / len(sample))


def _divergence(first: Floats, second: Floats, spread: Floats) -> Floats:
    """The mean squared difference between two people's own allele frequencies, for every pair."""
    own_first, own_second = (((side @ spread) * side).sum(axis=1) for side in (first, second))
    return np.asarray(own_first[:, None] + own_second - 2 * first @ spread @ second.T)
