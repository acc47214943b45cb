"""From aligned calls to ancestry estimates with likely ranges: fit, resample, leave one out."""

from typing import Literal, Protocol

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.calibrated import fit_calibrated
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates
from pipeline.ancestry.solver import solve
from pipeline.ancestry.supervised import fit_supervised
from pipeline.arrays import Calls, Floats, Integers

type Method = Literal["calibrated", "supervised"]


class Fit(Protocol):
    """What a method keeps between its two steps. It travels between tasks, so it is small."""

    def resample(self, resamples: int, seed: int) -> Estimates: ...


def point_fit(calls: Calls, reference: Reference) -> Floats:
    """Maximum-likelihood proportions (samples, regions); equal shares for someone with no calls."""
    return solve(reference.likelihood(calls)).proportions


def fit(
    calls: Calls, reference: Reference, method: Method = "calibrated", assays: Assays | None = None
) -> Fit:
    """Fit ancestry proportions. `resample` turns the result into estimates.

    Args:
        calls: Genotypes aligned to the reference, (variants, samples).
        reference: The panel.
        method: `calibrated` fits each sample alone; `supervised` fits all jointly.
        assays: How the calls came about; by default they are exact and diploid.
    """
    if assays is None:
        assays = Assays.exact(np.zeros(calls.shape[1], np.bool_))
    if method == "calibrated":
        return fit_calibrated(calls, reference, assays)
    if method == "supervised":
        return fit_supervised(calls, reference, assays)
    raise ValueError(f"unknown method {method!r}")


def resample(fit: Fit, resamples: int = 40, seed: int = 0) -> Estimates:
    """Finish a fit with `resamples` bootstrap resamples, which may be none."""
    return fit.resample(resamples, seed)


def leave_one_out(calls: Calls, sample_region: Integers, reference: Reference) -> Floats:
    """Calibrated estimates (samples, regions) for members of `reference`, each left out in turn.

    Each is the estimate that the person would get from a panel built without them.
    """
    calls = np.asfortranarray(calls)
    estimates = np.empty((len(sample_region), len(reference.region_continent)))
    for person, others in enumerate(reference.without_each(calls, sample_region)):
        alone = fit_calibrated(calls[:, person : person + 1], others)
        estimates[person] = alone.regions[0, 0]
    return estimates
