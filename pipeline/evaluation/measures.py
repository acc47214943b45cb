"""The error and coverage of ancestry proportions. Regions are on the last axis."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.arrays import Floats

# Shares are published to six decimals.
_ROUNDING = 1e-6


def misassigned(estimate: ArrayLike, truth: ArrayLike) -> Floats:
    """Return the total variation distance: the share that must move for the two to agree.

    >>> misassigned([[0.75, 0.25, 0], [0, 0, 1]], [[1, 0, 0], [1, 0, 0]]).tolist()
    [0.25, 1.0]
    """
    moved: Floats = np.abs(np.asarray(estimate, float) - np.asarray(truth, float)).sum(axis=-1) / 2
    return moved


def coverage(low: Floats, high: Floats, truth: Floats) -> dict[str, float]:
    """Return the intervals' coverage of true zeros and of other shares, and the latter's width.

    Intervals that are NaN do not count. A measure of no intervals is NaN.
    """
    known = ~np.isnan(low + high)
    covered = (low <= truth + _ROUNDING) & (truth - _ROUNDING <= high)
    return {
        "zeros_covered": mean(covered[known & (truth == 0)]),
        "shares_covered": mean(covered[known & (truth > 0)]),
        "mean_width": mean((high - low)[known & (truth > 0)]),
    }


def mean(values: ArrayLike) -> float:
    """Return the mean, or NaN without a warning if there are no values."""
    numbers = np.asarray(values, float)
    return float(numbers.mean()) if numbers.size else np.nan


def regrouped(shares: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Sum the columns of `shares` into the groups, such as continents, that `groups` gives them.

    Every group has a column, in order of first appearance.
    """
    sums = shares.T.groupby(groups[shares.columns].to_numpy()).sum().T
    return sums.reindex(columns=groups.unique(), fill_value=0.0)


def one_hot(labels: pd.Series) -> pd.DataFrame:
    """Return the shares of people who are wholly of the regions in `labels`."""
    return pd.get_dummies(labels, dtype=float)
