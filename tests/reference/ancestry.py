"""Slow, obvious twins of the routines in pipeline.ancestry. All arithmetic is float64."""

import numpy as np
from scipy.optimize import minimize


def log_likelihood(proportions, calls, frequencies, weights=1.0):
    """Of one person, with each SNP counted `weights` times."""
    p = (frequencies @ proportions).clip(1e-12, 1 - 1e-12)  # The optimiser strays off the simplex.
    return np.sum(weights * (calls >= 0) * (calls * np.log(p) + (2 - calls) * np.log1p(-p)))


def best_proportions(calls, frequencies, weights=1.0):
    """One person's maximum-likelihood proportions, by a general-purpose optimiser."""
    frequencies = frequencies.astype(float)
    regions = frequencies.shape[1]
    scale = len(calls) / 100

    def slope(proportions):
        p = frequencies @ proportions
        per_snp = weights * (calls >= 0) * (calls / p - (2 - calls) / (1 - p))
        return -per_snp @ frequencies / scale

    return minimize(
        lambda proportions: -log_likelihood(proportions, calls, frequencies, weights) / scale,
        np.full(regions, 1 / regions),
        jac=slope,
        method="SLSQP",
        bounds=[(0, 1)] * regions,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-14, "maxiter": 1000},
    ).x


def expected_frequencies(alternate, called):
    """Each SNP's posterior mean under Gaussian drift, from counts shaped (variants, regions)."""
    regions = called.shape[1]
    seen = called > 0
    pooled = (alternate.sum(axis=1) + 0.5) / (called.sum(axis=1) + 1)
    unit = (pooled * (1 - pooled))[:, None]
    observed = alternate / np.maximum(called, 1)
    sampling = observed * (1 - observed) / np.maximum(called - 1, 1)
    distances = np.zeros((regions, regions))
    for a, b in np.argwhere(~np.eye(regions, dtype=bool)):
        square = (observed[:, a] - observed[:, b]) ** 2 - sampling[:, a] - sampling[:, b]
        distances[a, b] = (square / unit[:, 0])[seen[:, a] & seen[:, b]].mean()
    contrasts = np.eye(regions) - 1 / regions
    prior_precision = np.linalg.pinv(-contrasts @ distances @ contrasts / 2, rcond=1e-10)
    diversity = (sampling * called / unit).sum(axis=0) / seen.sum(axis=0)
    return np.array(
        [
            np.linalg.solve(np.diag(precision) + prior_precision, precision * frequency)
            for precision, frequency in zip(called / diversity, observed, strict=True)
        ]
    )


def sparse_posterior(start, gradient, information, odds, rng, points=200_000):
    """Proportions and their posterior weights, by sampling every face of the simplex evenly."""
    regions = len(start)
    proportions, weights = [], []
    for face in range(1, 2**regions):
        present = [k for k in range(regions) if face >> k & 1]
        x = np.zeros((points, regions))
        x[:, present] = rng.dirichlet(np.ones(len(present)), points)
        move = x - start
        height = np.exp(move @ gradient - ((move @ information) * move).sum(axis=1) / 2)
        volume = 1 / np.prod(np.arange(1, len(present)))
        proportions.append(x)
        weights.append(height * volume * odds[present].prod())
    weights = np.concatenate(weights)
    return np.concatenate(proportions), weights / weights.sum()


def genotype_likelihoods(stated, transitions, rates):
    """Of the true genotypes, (SNPs, 3), by way of the matrices of misreading and of dropout."""
    single, double, damage, dropout = rates
    lost = np.array([[1, 0, 0], [dropout / 2, 1 - dropout, dropout / 2], [0, 0, 1]])
    likelihoods = []
    for own, change in zip(stated, transitions, strict=True):
        up, down = single / 2 + damage * (change > 0), single / 2 + damage * (change < 0)
        wrong = np.array([[0, 2 * up, double], [down, 0, up], [double, 2 * down, 0]])
        likelihoods.append((wrong + np.diag(1 - wrong.sum(axis=1))) @ lost @ own)
    return np.array(likelihoods)


def inexact_log_likelihoods(likelihoods, p):
    """Each SNP's term, for a person whose alleles are drawn at the frequencies `p`."""
    return np.log((likelihoods.T * [(1 - p) ** 2, 2 * p * (1 - p), p**2]).sum(axis=0))
