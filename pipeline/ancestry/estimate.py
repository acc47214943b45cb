"""From aligned calls to ancestry estimates with likely ranges, in two steps: fit, resample."""

from typing import Literal, Protocol

import numpy as np

from pipeline.ancestry.calibrated import fit_calibrated
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates
from pipeline.ancestry.solver import solve
from pipeline.ancestry.supervised import fit_supervised
from pipeline.arrays import Calls, Flags, Floats

type Method = Literal["calibrated", "supervised"]


class Fit(Protocol):
    """What a method keeps between its two steps. It travels between tasks, so it is small."""

    def resample(self, resamples: int, seed: int) -> Estimates: ...


def point_fit(calls: Calls, reference: Reference) -> Floats:
    """Maximum-likelihood proportions (samples, regions); equal shares for someone with no calls."""
    return solve(reference.likelihood(calls)).proportions


def fit(
    calls: Calls, reference: Reference, method: Method = "calibrated", haploid: Flags | None = None
) -> Fit:
    """Fit people whose `calls` are aligned to the reference.

    `haploid` marks pseudo-haploid people, whose calls each show one allele and not two.
    """
    if haploid is None:
        haploid = np.zeros(calls.shape[1], np.bool_)
    if method == "calibrated":
        return fit_calibrated(calls, reference, haploid)
    if method == "supervised":
        return fit_supervised(calls, reference, haploid)
    raise ValueError(f"unknown method {method!r}")


def resample(fit: Fit, resamples: int = 40, seed: int = 0) -> Estimates:
    """Finish a fit with `resamples` bootstrap resamples, which may be none."""
    return fit.resample(resamples, seed)
