"""From aligned calls to ancestry estimates with likely ranges: fit, resample, leave one out."""

from collections.abc import Iterable
from typing import Literal, Protocol

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.calibrated import fit_calibrated
from pipeline.ancestry.posterior import DRAWS
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates
from pipeline.ancestry.solver import solve
from pipeline.ancestry.supervised import fit_supervised
from pipeline.arrays import Calls, Floats, Integers, spans

type Method = Literal["calibrated", "supervised"]

# Correcting the frequencies and drawing from the posterior both cost the square of the regions.
# Past this many, leave-one-out updates the first, and draws only enough for a point estimate.
_MOST_EXACT_REGIONS, _FEWER_DRAWS = 40, 400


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

    Each is the estimate that the person would get from a panel built without them: exactly with up
    to `_MOST_EXACT_REGIONS` regions, and as a rule to within 0.01 with more.
    """
    calls, regions = np.asfortranarray(calls), len(reference.region_continent)
    people = list(spans(len(sample_region), 1))
    if regions <= _MOST_EXACT_REGIONS:
        others: Iterable[Reference] = (
            reference.without(calls[:, p], sample_region[p]) for p in people
        )
        draws = DRAWS
    else:
        others, draws = reference.without_each(calls, sample_region), _FEWER_DRAWS
    estimates = np.empty((len(people), regions))
    for person, rest in zip(people, others, strict=True):
        estimates[person] = fit_calibrated(calls[:, person], rest, draws=draws).regions[0]
    return estimates
