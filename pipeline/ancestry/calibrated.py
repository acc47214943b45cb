"""The calibrated method: estimates and likely ranges from each person's own posterior."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.bootstrap import Expansion, bootstrap, expand
from pipeline.ancestry.posterior import DRAWS, Posterior, posterior
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import (
    Estimates,
    Shares,
    by_continent,
    central_shares,
    reconciled,
    smoothed_quantiles,
)
from pipeline.ancestry.solver import solve
from pipeline.arrays import Calls, Flags, Floats, Integers

# These constants were chosen for error and interval coverage on splits of 1000 Genomes and HapMap 3
# and on simulations (docs/ancestry.md). tests/ancestry/test_accuracy.py guards them.
#
# The sparsity prior biases non-zero shares downwards, so the interval is asymmetric: it leaves
# about 4.5% of the posterior below and 0.5% above. Each end averages many quantiles for stability.
_LOW_LEVELS, _HIGH_TAIL = np.linspace(0.01, 0.09, 100), 0.01
# The prior would also hide small shares that the likelihood shows at three standard errors, so
# only this fraction of a continent's posterior mass at zero counts towards its lower limit.
_ZERO_MASS_COUNTED = 0.25
# The model ignores variation within a region, so upper limits are this much further from the
# estimate than the posterior says.
_UPPER_ALLOWANCE = 1.15
# The prior drops minorities and so swells the large shares. A continent's lower limit is up to this
# much further from the estimate, the more so the surer the share. It was chosen on people mixed by
# exchanging segments, with 0% to 95% of their calls missing.
_LOWER_ALLOWANCE = 0.5
# The prior may move a continent's total this far from its maximum-likelihood estimate, so that no
# real minority is erased. The cap fades for continents whose contrast has a larger standard error
# than the second value.
_MAX_PRIOR_SHIFT, _DISTINCT_ERROR = 0.005, 0.04


@dataclass(frozen=True)
class CalibratedFit:
    """`regions` and `continents` are the estimate, low and high, each (samples, groups).

    The `expansion` has the regions in `order`.
    """

    regions: Floats
    continents: Floats
    expansion: Expansion
    order: Integers
    region_continent: Integers
    converged: Flags

    def resample(self, resamples: int, seed: int) -> Estimates:
        """Add replicates of the maximum-likelihood fit. Estimates and ranges do not use them."""
        replicates = bootstrap(self.expansion, resamples, seed)[:, :, np.argsort(self.order)]
        totals = by_continent(replicates, self.region_continent)
        return Estimates(
            Shares(self.regions[0], self.regions[1], self.regions[2], replicates),
            Shares(self.continents[0], self.continents[1], self.continents[2], totals),
            self.converged,
        )


def fit_calibrated(
    calls: Calls, reference: Reference, assays: Assays | None = None, draws: int | None = None
) -> CalibratedFit:
    """Estimate each person's ancestry and credible intervals, independently of the others.

    Args:
        calls: Genotypes aligned to the reference, (variants, samples).
        reference: The panel.
        assays: How the calls came about; by default they are exact and diploid.
        draws: From each posterior. By default there are enough for the ranges.
    """
    # In this order, each region meets the same random numbers and rounding under any name.
    order, given = reference.counts.order, reference.likelihood(calls, assays)
    likelihood = replace(given, frequencies=given.frequencies[order], barred=given.barred[order])
    solution = solve(likelihood)
    expansion = expand(likelihood, solution.proportions, reference.block)
    continent, alleles = reference.region_continent, reference.alleles[order]
    regions = np.empty((3, calls.shape[1], len(continent)))
    continents = np.empty((3, calls.shape[1], continent.max() + 1))
    for person, optimum in enumerate(solution.proportions):
        sampled = posterior(
            optimum, expansion.gradients[person], expansion.information[person], alleles, draws
        )
        regions[:, person, order], continents[:, person] = _summarise(sampled, continent[order])
    return CalibratedFit(regions, continents, expansion, order, continent, solution.converged)


def _summarise(sampled: Posterior, continent: Integers) -> tuple[Floats, Floats]:
    """The estimate, low and high of regions, and of continents."""
    totals = np.ascontiguousarray(by_continent(sampled.draws.T, continent).T)
    regions, continents = np.sort(sampled.draws[:, :DRAWS]), np.sort(totals[:, :DRAWS])

    maximum = by_continent(sampled.optimum, continent)
    shift = _max_prior_shift(sampled.precision, continent)
    near = np.clip(smoothed_quantiles(continents, maximum), maximum - shift, maximum + shift)
    estimate = central_shares(smoothed_quantiles(regions, sampled.optimum), near, continent)
    if totals.shape[1] > DRAWS:
        regions, continents = np.sort(sampled.draws), np.sort(totals)
    alone = np.bincount(continent)[continent] == 1
    return reconciled(
        _with_interval(estimate, regions, alone),
        _with_interval(by_continent(estimate, continent), continents, np.ones(len(totals), bool)),
        continent,
    )


def _max_prior_shift(precision: Floats, continent: Integers) -> Floats:
    """How far the prior may move each continent's total from its maximum-likelihood estimate."""
    to_others = np.where(continent[:, None] != continent, precision, np.inf).min(axis=1)
    nearest = np.full(continent.max() + 1, np.inf)
    np.minimum.at(nearest, continent, to_others)
    shift: Floats = _MAX_PRIOR_SHIFT * (1 + (nearest * _DISTINCT_ERROR**2) ** -3.0)
    return shift


def _with_interval(estimate: Floats, ordered: Floats, is_continent: Flags) -> Floats:
    """Stack the estimate with its lower and upper limits, from sorted draws (groups, draws)."""
    draws = ordered.shape[1]
    skipped = ((1 - _ZERO_MASS_COUNTED) * is_continent * (ordered == 0).sum(axis=1))[:, None]
    ranks = (skipped + (draws - skipped) * _LOW_LEVELS).astype(np.intp)
    low = np.minimum(np.take_along_axis(ordered, ranks, axis=1).mean(axis=1), estimate)
    low *= 1 - _LOWER_ALLOWANCE * is_continent * (1 - low / np.maximum(estimate, 1e-12))
    high = ordered[:, -round(_HIGH_TAIL * draws) :].mean(axis=1, dtype=np.float64)
    high = estimate + _UPPER_ALLOWANCE * (high - estimate)
    return np.stack([estimate, low, np.clip(high, estimate, 1)])
