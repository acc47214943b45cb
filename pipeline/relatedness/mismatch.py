"""Kinship between pseudo-haploid libraries, from how much less they differ than strangers would.

Two libraries of people with kinship k differ at 1 - k times as many SNPs as strangers do: half as
many if they are one person, three quarters for the first degree, seven eighths for the second.
What strangers would show comes from each library's own fitted ancestry, errors and damage.

A population that has drifted from the panel also lowers the rate, among all its members. Two signs
tell that from kinship. Drift is even along the genome, whereas all relatives but a parent and child
share in patches. And it joins every pair of a group.

A file that lists only the sites that vary among its people gives each of them too many rare
alleles, which the fit takes for errors. Allowing for those would make a family seem one person. So
a high error rate is not believed, and such a library is compared mostly at common SNPs, which
neither errors nor a filter change much. No filter has to be recognised for that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import by_continent
from pipeline.arrays import Flags, Floats, Integers, spans
from pipeline.genotypes.packed import WORD, unpack
from pipeline.qc.misfit import FOREIGN_ERRORS, is_narrow
from pipeline.relatedness.estimators import (
    DUPLICATE,
    FIRST_DEGREE,
    LEAST_ERRORS,
    SECOND_DEGREE,
    THIRD_DEGREE,
)
from pipeline.relatedness.kinship import Cohort
from pipeline.relatedness.relationships import Relationship, alternatives_within

# The constants were chosen on families bred from 1000 Genomes, on panels with and without their
# continents. docs/ancient-dna.md has figures from other people.
#
# A SNP's weight is one over its variance plus this. With less, single rare alleles make relatives.
_VARIANCE_OFFSET = 0.1
# An error rate is believed up to the first. With the second beyond it, rare alleles have no weight.
_BELIEVED_ERRORS, _MOST_DOUBTED_ERRORS = 0.005, 0.04
# The standard error of kinship grows by this share of the error rate that is not believed.
_FILTER_SPREAD = 0.15
# The covariance of local kinship between adjacent 10 Mb windows, for the second degree and for full
# siblings. It is its variance (1/64 and 1/32), less what recombination takes away.
_SECOND_DEGREE_PATCHINESS, _SIBLING_PATCHINESS = 0.011, 0.02
# Standard errors: that leave a rival relationship open, and that show patches to be real.
_DOUBT, _PATCHY_ERRORS = 2.5, 3.0
# A pair may be in a drifted group if so many others are close to both; or likely is, with so many.
_LEAST_COMPANY, _LARGE_COMPANY = 3, 8
# How much the pairs of a drifted group differ in kinship, relative to their median.
_DRIFT_SPREAD = 0.15
# The first degree stays under the first kinship in a population that has drifted by a quarter, and
# under the second in any.
_DRIFTED_FIRST_DEGREE, _MOST_FIRST_DEGREE = 0.45, 0.62
# Libraries that differ by no more than this share of ancestry, by continent, stand for each other.
_SAME_ANCESTRY = 0.2


@dataclass(frozen=True)
class Libraries:
    """Pseudo-haploid samples, with what was fitted to each.

    Attributes:
        may_be_foreign: That column of `misfit_metrics`.
    """

    cohort: Cohort
    assays: Assays
    may_be_foreign: Flags

    @classmethod
    def of(cls, cohort: Cohort, assays: Assays, may_be_foreign: ArrayLike) -> Self:
        """Without the likelihoods, which are large and not compared."""
        foreign = np.asarray(may_be_foreign, np.bool_)
        return cls(cohort, replace(assays, likelihoods=(None,) * len(assays)), foreign)

    @classmethod
    def together(cls, groups: Sequence[Self]) -> Self:
        return cls(
            Cohort.together([group.cohort for group in groups]),
            Assays.together([group.assays for group in groups]),
            np.concatenate([group.may_be_foreign for group in groups]),
        )

    def __len__(self) -> int:
        return len(self.cohort)

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.cohort[rows], self.assays[rows], self.may_be_foreign[rows])


@dataclass(frozen=True)
class Mismatch:
    """Arrays shaped (first, second). All are NaN for a pair with no SNP in common.

    Attributes:
        kinship: One less the ratio of their mismatches to strangers'. Copies of the same calls
            reach 1.
        error: Its standard error, were SNPs independent, with what a filter could add.
        patchiness: The covariance of their local kinship in adjacent windows.
        patchiness_error: Its standard error, likewise.
        dispersion: How many times more the windows vary than independent SNPs would make them.
    """

    kinship: Floats
    error: Floats
    patchiness: Floats
    patchiness_error: Floats
    dispersion: Floats

    @property
    def checked(self) -> Flags:
        """The pairs with enough SNPs in common for one person to be told from strangers."""
        return np.asarray(LEAST_ERRORS * self.error < 0.5)

    @property
    def close(self) -> Flags:
        """The pairs that differ less than strangers from the panel's populations would."""
        return np.asarray(self.kinship >= np.maximum(THIRD_DEGREE, 2 * self.error))


def measure_mismatch(first: Libraries, second: Libraries, reference: Reference) -> Mismatch:
    """Compare every library of `first` with every one of `second`."""
    # Over windows: the sums of residual products, of what a kinship of 1 would make those, and of
    # their variances; then the sums that take one of these from a window and one from the last.
    sums, lagged = np.zeros((3, len(first), len(second))), np.zeros((4, len(first), len(second)))
    last, squares = np.zeros_like(sums), np.zeros_like(sums)
    for words in spans(first.cohort.bits.shape[2], max(1, round(reference.block / WORD))):
        ours = _terms(first, words, reference)
        theirs = ours if second is first else _terms(second, words, reference)
        product, unit, variance = window = ours @ theirs.mT
        sums += window
        squares += [product * product, product * unit, unit * unit]
        lagged[0] += product * last[0]
        lagged[1] += product * last[1] + unit * last[0]
        lagged[2] += unit * last[1]
        lagged[3] += variance * last[2]
        last = window
    units, paired = (np.where(total > 0, total, np.nan) for total in (sums[1], lagged[2]))
    kinship = sums[0] / units
    patchiness = (lagged[0] - kinship * lagged[1]) / paired + kinship**2
    shown = squares[0] - 2 * kinship * squares[1] + kinship**2 * squares[2]
    doubted = np.add.outer(_doubted_errors(first), _doubted_errors(second)) / 2
    error = np.hypot(np.sqrt(sums[2]) / units, _FILTER_SPREAD * doubted)
    dispersion = shown / sums[2].clip(min=1e-9)
    return Mismatch(kinship, error, patchiness, np.sqrt(lagged[3]) / paired, dispersion)


def _doubted_errors(libraries: Libraries) -> Floats:
    """The part of each fitted error rate that could be a filter's doing."""
    return (libraries.assays.allele_error - _BELIEVED_ERRORS).clip(min=0).astype(np.float32)


def _terms(libraries: Libraries, words: slice, reference: Reference) -> Floats:
    """Each call's weighted residual, response to its allele, and variance: (3, people, SNPs)."""
    snps = slice(words.start * WORD, words.stop * WORD)
    true = libraries.cohort.proportions.astype(np.float32) @ reference.frequencies[snps].T
    calls = unpack(libraries.cohort.bits[:, :, words], true.shape[1]).T
    doubted = _doubted_errors(libraries)[:, None]
    up, down = (rate - doubted for rate in libraries.assays.misreading(snps))
    expected = up + (1 - up - down) * true
    variance = expected * (1 - expected)
    common = 1 - (doubted / _MOST_DOUBTED_ERRORS).clip(max=1) * (1 - 2 * true) ** 2
    weight = (calls >= 0) * common / np.sqrt(variance + _VARIANCE_OFFSET)
    response = (1 - up - down) * np.sqrt(true * (1 - true))
    terms = [weight * (calls / np.float32(2) - expected), weight * response, weight**2 * variance]
    return np.array(terms, np.float32)


def related_libraries(
    mismatch: Mismatch, libraries: Libraries, reference: Reference
) -> pd.DataFrame:
    """The pairs that are one person, or relatives of the first or second degree.

    A pair's kinship must be more than drift could explain. That is so if they share in patches, if
    other libraries show what strangers of their ancestry are like, if one has a close relative who
    is unrelated to the other, or if it is of the first degree and the panel surely has their like.

    Args:
        mismatch: Of the libraries with themselves.
        libraries: Those libraries.
        reference: The panel.

    Returns:
        A table like that of `find_relatives`, with NaN for `ibd1` and `ibd2`. A pair is
        `first_degree` if it has too few SNPs to tell a parent and child from siblings.
        `alternatives` names every degree that the kinship's standard error leaves open.
    """
    likely = mismatch.kinship >= np.maximum(SECOND_DEGREE, LEAST_ERRORS * mismatch.error)
    first, second = pairs = np.nonzero(np.triu(likely & mismatch.checked, 1))
    continents = by_continent(libraries.cohort.proportions, reference.region_continent)
    narrow = is_narrow(reference)
    hinted = np.logical_or.outer(libraries.may_be_foreign, libraries.may_be_foreign)
    errors = np.add.outer(libraries.assays.error_rate, libraries.assays.error_rate)
    far = (hinted | narrow) & (errors > 2 * FOREIGN_ERRORS)
    foreign, furthest = hinted[pairs] | narrow, far[pairs]
    closest = np.maximum(_least_for_duplicate(mismatch.error), far * _DRIFTED_FIRST_DEGREE)
    close = mismatch.close & (mismatch.kinship < closest)
    drift = np.array([_drift(mismatch, close, *p) for p in zip(*pairs, furthest, strict=True)])
    kinship = (mismatch.kinship[pairs] - drift) / (1 - drift)
    # Foreign people share alleles that the panel takes for rare, so their windows vary more.
    inflation = np.where(foreign, mismatch.dispersion[pairs].clip(min=1), 1)
    error = np.hypot(mismatch.error[pairs], _DRIFT_SPREAD * drift) / (1 - drift)
    patchiness, spread = mismatch.patchiness[pairs], mismatch.patchiness_error[pairs] * inflation

    # Where they are admixed too, their foreign tracts overlap in patches.
    least = _SECOND_DEGREE_PATCHINESS * np.where(foreign, 1, 0.5)
    patchy = patchiness >= np.maximum(_PATCHY_ERRORS * spread, least)
    patchy &= ~foreign | (patchiness < 2 * _SIBLING_PATCHINESS)  # More is no relative's.
    even = patchiness + _PATCHY_ERRORS * spread < _SECOND_DEGREE_PATCHINESS / 2
    unrelated = mismatch.kinship + mismatch.error < SECOND_DEGREE * 2 / 3
    strangers = unrelated & (cdist(continents, continents, "cityblock") / 2 <= _SAME_ANCESTRY)
    # On a narrow panel everyone seems to have the same ancestry.
    alike = (libraries.may_be_foreign | ~foreign[:, None]) & (not narrow)
    # Drift would make whoever is very close to one of a pair close to the other too.
    kin = mismatch.kinship - _DOUBT * mismatch.error >= FIRST_DEGREE
    one_sided = (kin[first] & unrelated[second]) | (kin[second] & unrelated[first])
    measured = (drift > 0) | (strangers[first] & strangers[second] & alike).any(axis=1)
    compared = measured | one_sided.any(axis=1)
    # Drift can pass for the first degree, and in the furthest people it comes close to a duplicate.
    one_person = np.where(furthest, DUPLICATE + _DOUBT * error, _least_for_duplicate(error))
    plain = np.where(foreign, one_person, FIRST_DEGREE + 2 * error)
    related = (kinship >= np.maximum(SECOND_DEGREE, LEAST_ERRORS * error)) & (
        patchy | (kinship >= plain) | (compared & (~even | (kinship >= FIRST_DEGREE)))
    )
    # Drift that could not be measured makes the first degree look nearly like one person.
    same = kinship >= _least_for_duplicate(error)
    short = kinship < np.minimum(_DRIFTED_FIRST_DEGREE, 0.5 - 2 * error)
    doubtful = same & (hinted[pairs] | furthest) & ~measured & (kinship < _MOST_FIRST_DEGREE)
    told = 2 * _DOUBT * spread <= _SIBLING_PATCHINESS
    rules = {
        Relationship.FIRST_DEGREE: doubtful & short,
        Relationship.DUPLICATE: same,
        Relationship.SECOND_DEGREE: kinship < FIRST_DEGREE,
        Relationship.FULL_SIBLINGS: told & (patchiness >= _SIBLING_PATCHINESS * 2 / 3),
        Relationship.PARENT_CHILD: told & (patchiness < _SIBLING_PATCHINESS / 4),
    }
    names = np.select(list(rules.values()), list(map(str, rules)), str(Relationship.FIRST_DEGREE))
    found = pd.DataFrame({"first": first, "second": second, "kinship": kinship.clip(max=0.5)})
    found = found.assign(ibd1=np.nan, ibd2=np.nan, relationship=pd.Series(names, dtype="str"))
    rival = np.where(short, 0.5, 0.25)
    margins = np.maximum(_DOUBT * error, doubtful * abs(found["kinship"].to_numpy() - rival))
    found["alternatives"] = pd.Series(alternatives_within(found, margins), dtype="str")
    return found[related].reset_index(drop=True)


def _least_for_duplicate(error: Floats) -> Floats:
    """The kinship from which a pair is one person, and not of the first degree."""
    return np.maximum(DUPLICATE, 0.25 + _DOUBT * error)


def _drift(mismatch: Mismatch, close: Flags, first: int, second: int, furthest: bool) -> float:
    """The kinship that a pair has by belonging to a drifted group; 0 if none shows.

    The group is the pair and the people who are `close` to both. A family is no such group: some
    of its pairs are unrelated, or they share in patches, or they are few and very close.
    """
    company = np.flatnonzero(close[first] & close[second])
    among = np.ix_(company, company)
    same = ~close[among] & (mismatch.kinship[among] >= DUPLICATE)
    company = company[~np.triu(same, 1).any(axis=0)]  # One library of each person.
    if len(company) < _LEAST_COMPANY:
        return 0.0
    # The members of an admixed group have drifted by different amounts.
    drift = float(np.median(mismatch.kinship[np.ix_([first, second], company)], axis=1).max())
    members = np.append(company, [first, second])
    pairs = tuple(members[side][:-1] for side in np.triu_indices(len(members), 1))
    weights = np.nan_to_num(mismatch.patchiness_error[pairs] ** -2)
    excess = np.nansum(weights * (mismatch.patchiness[pairs] - _SECOND_DEGREE_PATCHINESS / 2))
    patchy = excess > _DOUBT * np.sqrt(weights.sum())
    if len(company) >= _LARGE_COMPANY:
        return 0.0 if patchy else drift
    unrelated = mismatch.kinship[pairs] + _DOUBT * mismatch.error[pairs] < drift / 2
    family = patchy or unrelated.any() or drift >= (DUPLICATE if furthest else FIRST_DEGREE)
    return 0.0 if family else drift
