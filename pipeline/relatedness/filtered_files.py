"""Kinship between libraries whose file lists only the sites that vary among its people.

Relatives bring in sites for each other, and agree at them, so that a large family can seem to be
one person. But such a file still has their mismatches, whose rates keep their proportions. Against
the rates of strangers, they give the most kinship that a pair can have.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Floats, Integers
from pipeline.relatedness.estimators import FIRST_DEGREE
from pipeline.relatedness.mismatch import Mismatch
from pipeline.relatedness.sharing import count_sharing

# This quantile of a person's mismatch rates is with a stranger, even at a family's burial site.
_LEAST_ALIKE = 0.9
_FEWEST_SHARED = 30
# A baseline near 1 leaves nothing to measure by: the error is then too large for any finding.
_MOST_BASELINE = 0.99


@dataclass(frozen=True)
class File:
    """The libraries of one file.

    Attributes:
        rows: Their places along one side of a `Mismatch`.
        bits: Their single reads, with none of the file's sites left out.
        own_sites: Whether it lists only the sites that vary among them.
    """

    rows: Integers
    bits: Bits
    own_sites: bool


def allow_for_own_sites(
    mismatch: Mismatch, first: Sequence[File], second: Sequence[File]
) -> Mismatch:
    """Hold pairs to what their rates allow, and measure the distant ones from their median."""
    kinship, error = mismatch.kinship.copy(), mismatch.error.copy()
    for one, other in product(first, second):
        if one.own_sites or other.own_sites:
            block, most = np.ix_(one.rows, other.rows), _most_kinship(one.bits, other.bits)
            distant = (most < FIRST_DEGREE) & np.isfinite(kinship[block])
            baseline = np.median(kinship[block][distant]) if distant.any() else 0
            scale = 1 - distant * np.clip(baseline, 0, _MOST_BASELINE)
            measured = 1 - (1 - kinship[block]) / scale
            kinship[block] = np.where(measured > most, most, measured)
            error[block] /= scale
    return replace(mismatch, kinship=kinship, error=error)


def _most_kinship(first: Bits, second: Bits) -> Floats:
    """Kinship, were those who are least like a pair strangers from its own population."""
    sharing = count_sharing(first, second)
    rates = pd.DataFrame(sharing.ibs0 / sharing.called.clip(1))
    rates = rates.where((sharing.called >= _FEWEST_SHARED) & (sharing.ibs0 > 0))
    far = np.maximum.outer(*(each.quantile(_LEAST_ALIKE).to_numpy() for each in (rates.T, rates)))
    return np.asarray(1 - rates.to_numpy() / far)
