"""People's true calls as a poor assay would give them, and what the fit makes of those."""

import numpy as np

from pipeline.ancestry.assays import Assays, transitions
from pipeline.ancestry.error_rates import fit_error_rates
from pipeline.ancestry.estimate import fit, resample
from pipeline.genotypes.dataset import MISSING

BASE_ERROR = 0.005


def miscalled(calls, rate, rng, kind="any"):
    """A share `rate` of calls are wrong: in `any` way, in `one` allele, or as the `opposite`."""
    coin = rng.integers(2, size=calls.shape, dtype=np.int8)
    wrong = {
        "any": (calls + 1 + coin) % 3,
        "one": np.where(calls == 1, 2 * coin, 1),
        "opposite": 2 - calls,
    }[kind]
    return np.where((rng.random(calls.shape) < rate) & (calls >= 0), wrong, calls).astype(np.int8)


def alternate_chance(calls, variants, damage, error):
    """The chance that a read shows the alternate allele."""
    change, share = transitions(variants)[:, None], np.maximum(calls, 0) / 2
    share = share + damage * ((change > 0) * (1 - share) - (change < 0) * share)
    return share + error * (1 - 2 * share)


def one_read(calls, variants, rng, missing=0.0, damage=0.0, error=0.001):
    """Pseudo-haploid calls."""
    alternate = rng.random(calls.shape) < alternate_chance(calls, variants, damage, error)
    seen = (calls >= 0) & (rng.random(calls.shape) >= missing)
    return np.where(seen, 2 * alternate, MISSING).astype(np.int8)


def sequenced(calls, variants, rng, depth, damage=0.0):
    """PL (variants, samples, 3) from a caller that knows of base errors, but not of damage."""
    reads = rng.poisson(depth, calls.shape) * (calls >= 0)
    alternate = rng.binomial(reads, alternate_chance(calls, variants, damage, BASE_ERROR))
    costs = -10 * np.log10([BASE_ERROR, 0.5, 1 - BASE_ERROR])
    phred = np.multiply.outer(alternate, costs) + np.multiply.outer(reads - alternate, costs[::-1])
    return np.rint(phred - phred.min(axis=2, keepdims=True)).clip(max=255).astype(np.uint8)


def estimated(calls, variants, reference, likelihoods=None):
    """The fitted assays and the calibrated estimates. With `likelihoods`, `calls` are ignored."""
    own = None
    if likelihoods is not None:
        calls = np.where(likelihoods.any(axis=2), 0, MISSING).astype(np.int8)
        own = list(np.ascontiguousarray(likelihoods.transpose(1, 2, 0)))
    exact = Assays.exact(~(calls == 1).any(axis=0), own, transitions(variants))
    assays, _ = fit_error_rates(calls, reference, exact)
    return assays, resample(fit(calls, reference, assays=assays), 0)
