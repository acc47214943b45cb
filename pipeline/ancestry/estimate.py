"""From aligned calls to ancestry estimates with likely ranges, in two steps: fit, resample."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from pipeline.ancestry.bootstrap import Expansion, bootstrap, expand
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates, Shares, from_replicates
from pipeline.ancestry.solver import solve
from pipeline.arrays import Calls, Flags, Floats, Integers

__all__ = ["Estimates", "Fit", "Method", "Shares", "fit", "point_fit", "resample"]

type Method = Literal["calibrated", "supervised"]


class Fit(Protocol):
    """What a method keeps between its two steps. It travels between tasks, so it is small."""

    def resample(self, resamples: int, seed: int) -> Estimates: ...


@dataclass(frozen=True)
class _FixedFit:
    expansion: Expansion
    converged: Flags
    region_continent: Integers

    def resample(self, resamples: int, seed: int) -> Estimates:
        replicates = bootstrap(self.expansion, resamples, seed)
        return from_replicates(
            self.expansion.proportions, replicates, self.region_continent, self.converged
        )


def point_fit(calls: Calls, reference: Reference) -> Floats:
    """Maximum-likelihood proportions (samples, regions); equal shares for someone with no calls."""
    return solve(Likelihood.of(calls, reference.frequencies)).proportions


def fit(
    calls: Calls, reference: Reference, method: Method = "calibrated", haploid: Flags | None = None
) -> Fit:
    """Fit people whose `calls` are aligned to the reference.

    `haploid` marks pseudo-haploid people, whose calls each show one allele and not two.
    """
    if haploid is None:
        haploid = np.zeros(calls.shape[1], np.bool_)
    if method == "calibrated":
        likelihood = Likelihood.of(calls, reference.frequencies)
        solution = solve(likelihood)
        expansion = expand(likelihood, solution.proportions, reference.block)
        return _FixedFit(expansion, solution.converged, reference.region_continent)
    raise ValueError(f"unknown method {method!r}")


def resample(fit: Fit, resamples: int = 40, seed: int = 0) -> Estimates:
    """Finish a fit with `resamples` bootstrap resamples, which may be none."""
    return fit.resample(resamples, seed)
