"""How far a group's members usually lie from its middle, whatever a few outliers do."""

from statistics import NormalDist

import numpy as np

from pipeline.arrays import Floats

INDEPENDENT_SHARE = 0.5
"""Thinning leaves some linkage, so noise acts as if there were only this share of the SNPs."""

# A subgroup larger than the remainder widens the spread, and so is never called outlying.
_USUAL = 0.85
_IN_STANDARD_DEVIATIONS = NormalDist().inv_cdf((1 + _USUAL) / 2)


def usual_spread(deviations: Floats) -> Floats:
    """A robust standard deviation of each column, given deviations from its middle."""
    reach = np.quantile(np.abs(deviations), _USUAL, axis=0, method="lower")
    return np.asarray(reach / _IN_STANDARD_DEVIATIONS)
