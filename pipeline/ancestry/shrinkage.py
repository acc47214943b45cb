"""Frequencies corrected for the panel's sampling noise.

A region's observed frequency is off by more than neighbouring regions truly differ, and fitting to
such noisy predictors leaks ancestry to the neighbours. So each SNP's frequencies are replaced by
their expectation given the counts, under the covariance of drift that all the SNPs show together.

Arrays here are shaped (regions, variants).
"""

import numpy as np

from pipeline.arrays import Floats

FREQUENCY_FLOOR = 0.003
_LEAST_SIGNAL = 0.02  # Of any contrast between regions, so that none vanishes from the fit.
_THIN = 0.9  # A region with under this share of its usual calls at a SNP counts for less there.


def corrected_frequencies(alternate: Floats, called: Floats) -> Floats:
    """Expected frequencies given float32 counts of alternate and of called alleles."""
    pooled = (alternate.sum(axis=0) + 0.5) / (called.sum(axis=0) + 1)
    seen = called > 0
    observed = np.where(seen, alternate / np.maximum(called, 1), pooled)
    weight = 1 / (pooled * (1 - pooled))
    variance = observed * (1 - observed) * weight * seen / np.maximum(called - 1, 1)
    scaled = (observed - pooled) * np.sqrt(weight)
    mask = seen.astype(np.float32)
    squares = (scaled * scaled - variance) @ mask.T
    distances = (squares + squares.T - 2 * (scaled @ scaled.T)) / np.maximum(mask @ mask.T, 1)
    np.fill_diagonal(distances, 0)

    usual = called.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    noise = (variance * called).sum(axis=1) / np.maximum(called.sum(axis=1), 1)
    smoother = _smoother(distances.astype(np.float64), np.maximum(noise, 1e-6).astype(np.float64))
    frequencies: Floats = smoother.astype(np.float32) @ observed
    _discount_thin(frequencies, observed, called / np.maximum(usual, 1)[:, None], smoother)
    return np.clip(frequencies, FREQUENCY_FLOOR, 1 - FREQUENCY_FLOOR, out=frequencies)


def _smoother(distances: Floats, noise: Floats) -> Floats:
    """The matrix that takes observed frequencies to expected ones; its rows sum to 1.

    `distances` are mean squared differences between regions' true frequencies, and `noise` each
    region's sampling variance. In units of the noise, a contrast with drift variance v keeps
    v / (v + 1) of its size, and the precision-weighted mean is kept whole.
    """
    root = 1 / np.sqrt(noise)
    mean = np.outer(root, root) / (root @ root)
    contrasts = np.eye(len(noise)) - mean
    drift, axes = np.linalg.eigh(contrasts @ (-distances / 2 * np.outer(root, root)) @ contrasts)
    signal = np.maximum(1 - 1 / (1 + np.maximum(drift, 0)), _LEAST_SIGNAL)
    kept: Floats = mean + contrasts @ (axes * signal) @ axes.T @ contrasts
    return kept * root / root[:, None]


def _discount_thin(frequencies: Floats, observed: Floats, share: Floats, smoother: Floats) -> None:
    """Correct `frequencies` in place where a region has only `share` of its usual calls.

    The expectation is what the smoother would give if the lacking calls had come out at that very
    expectation: a small linear system per SNP, among its thin regions.
    """
    thin = share < _THIN
    sizes = thin.sum(axis=0)
    for size in np.unique(sizes[sizes > 0]):
        every = np.flatnonzero(sizes == size)
        for snps in np.array_split(every, 1 + len(every) * size**2 // 2**22):
            cells = np.nonzero(thin[:, snps].T)[1].reshape(-1, size), snps[:, None]
            lacking = 1 - np.maximum(share[cells], 1e-4)
            among = smoother[cells[0][:, :, None], cells[0][:, None, :]]
            pull = lacking * (frequencies[cells] - observed[cells])
            shifts = np.zeros((len(snps), len(smoother)))
            solved = np.linalg.solve(np.eye(size) - lacking[:, :, None] * among, pull[:, :, None])
            np.put_along_axis(shifts, cells[0], solved[:, :, 0], axis=1)
            frequencies[:, snps] += smoother @ shifts.T
