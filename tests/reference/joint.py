"""A slow, obvious twin of the joint fit: equation 6 in float64, on everyone's genotypes."""

import numpy as np


def log_likelihood(proportions, frequencies, calls, weights):
    p = frequencies @ proportions.T
    return np.sum(weights * (calls >= 0) * (calls * np.log(p) + (2 - calls) * np.log1p(-p)))


def expectation_maximisation(proportions, frequencies, calls, weights, sweeps, hold=False):
    """Returns the proportions and frequencies. With `hold`, only the frequencies move.

    References are rows of `proportions` with a single 1, which these updates never change.
    """
    alternate, other = (weights * (calls >= 0) * copies for copies in (calls, 2 - calls))
    for _ in range(sweeps):
        p = frequencies @ proportions.T
        up, down = alternate / p, other / (1 - p)
        ones, zeros = frequencies * (up @ proportions), (1 - frequencies) * (down @ proportions)
        if not hold:
            drawn = proportions * (up.T @ frequencies + down.T @ (1 - frequencies))
            proportions = drawn / drawn.sum(axis=1, keepdims=True)
        frequencies = np.clip(ones / (ones + zeros), 1e-5, 1 - 1e-5)
    return proportions, frequencies
