"""The calibrated method: estimates and likely ranges from each person's own posterior."""

from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.bootstrap import Expansion, bootstrap, expand
from pipeline.ancestry.posterior import Posterior, posterior
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates, Shares, by_continent
from pipeline.ancestry.solver import solve
from pipeline.arrays import Calls, Flags, Floats, Integers

# A prior that favours absence errs on the low side for the regions that a person does have, so a
# range leaves about 4.5% of the posterior below and 0.5% above. Each end is a mean of many draws,
# which is steadier than one quantile.
_LOW_LEVELS, _HIGH_TAIL = np.linspace(0.01, 0.09, 100), 0.01
# That prior would also hide small shares that the likelihood shows at three standard errors, so
# only this much of a continent's chance of being absent counts towards its lower end.
_ABSENCE_COUNTED = 0.25
# Real people vary within a region, which the model leaves out, so upper ends reach this much
# further from the estimate.
_UPPER_ALLOWANCE = 1.15
# A median jumps when a region is as likely absent as present; a mean of 40 percentiles does not.
_SMOOTHING = 40
# The prior may move a continent's total this far from the likelihood's, so that it erases no real
# minority. The limit fades for continents too close to tell apart with this standard error.
_LARGEST_PULL, _DISTINCT = 0.005, 0.04


@dataclass(frozen=True)
class CalibratedFit:
    """`regions` and `continents` are the estimate, low and high, each (samples, groups)."""

    regions: Floats
    continents: Floats
    expansion: Expansion
    region_continent: Integers
    converged: Flags

    def resample(self, resamples: int, seed: int) -> Estimates:
        """Add replicates of the maximum-likelihood fit. Estimates and ranges do not use them."""
        replicates = bootstrap(self.expansion, resamples, seed)
        totals = by_continent(replicates, self.region_continent)
        return Estimates(
            Shares(self.regions[0], self.regions[1], self.regions[2], replicates),
            Shares(self.continents[0], self.continents[1], self.continents[2], totals),
            self.converged,
        )


def fit_calibrated(calls: Calls, reference: Reference, haploid: Flags) -> CalibratedFit:
    """Fit each person on their own."""
    likelihood = reference.likelihood(calls)
    solution = solve(likelihood)
    expansion = expand(likelihood, solution.proportions, reference.block)
    continent = reference.region_continent
    regions = np.empty((3, len(haploid), len(continent)))
    continents = np.empty((3, len(haploid), continent.max() + 1))
    for person, optimum in enumerate(solution.proportions):
        belief = posterior(
            optimum,
            expansion.gradients[person],
            expansion.information[person],
            haploid[person],
            reference.alleles,
        )
        regions[:, person], continents[:, person] = _summarise(belief, continent)
    return CalibratedFit(regions, continents, expansion, continent, solution.converged)


def _summarise(belief: Posterior, continent: Integers) -> tuple[Floats, Floats]:
    """The estimate, low and high of regions, and of continents.

    Among estimates with a given total, the expected absolute error is least when every share sits
    at the same percentile of its own posterior. That rule divides the whole among the continents,
    and then each continent among its regions.
    """
    regions = np.sort(belief.draws)
    continents = np.sort(np.ascontiguousarray(by_continent(belief.draws.T, continent).T))

    likeliest = by_continent(belief.optimum, continent)
    pull = _largest_pull(belief.precision, continent)
    near = np.clip(_rising(continents, likeliest), likeliest - pull, likeliest + pull)
    totals = _with_total(near, 1.0)
    rising = _rising(regions, belief.optimum)
    estimate = np.zeros(len(continent))
    for number, total in enumerate(totals):
        estimate[continent == number] = _with_total(rising[:, continent == number], total)
    whole_continent = np.bincount(continent)[continent, None] == 1
    return (
        _ranged(estimate, regions, np.where(whole_continent, _ABSENCE_COUNTED, 1)),
        _ranged(by_continent(estimate, continent), continents, _ABSENCE_COUNTED),
    )


def _largest_pull(precision: Floats, continent: Integers) -> Floats:
    to_others = np.where(continent[:, None] != continent, precision, np.inf).min(axis=1)
    nearest = np.full(continent.max() + 1, np.inf)
    np.minimum.at(nearest, continent, to_others)
    pull: Floats = _LARGEST_PULL * (1 + (nearest * _DISTINCT**2) ** -3.0)
    return pull


def _rising(ordered: Floats, likeliest: Floats) -> Floats:
    """Smoothed percentiles (levels, groups) of sorted draws (groups, draws).

    A row is added at each end, so that the rows span any total that may be asked for.
    """
    percentiles = ordered.reshape(len(ordered), 100, -1).mean(axis=2, dtype=np.float64).T
    first, last = percentiles[:1], percentiles[-1:]
    padded = np.concatenate([first.repeat(_SMOOTHING, 0), percentiles, last.repeat(_SMOOTHING, 0)])
    sums = padded.cumsum(axis=0)
    means = (sums[_SMOOTHING:] - sums[:-_SMOOTHING]) / _SMOOTHING
    return np.concatenate([np.zeros_like(first), means, last + likeliest])


def _with_total(rising: Floats, total: float) -> Floats:
    """Interpolate between the rows of `rising` to find the one that sums to `total`."""
    sums = rising.sum(axis=1)
    above = min(max(int(np.searchsorted(sums, total)), 1), len(sums) - 1)
    part = (total - sums[above - 1]) / max(sums[above] - sums[above - 1], 1e-12)
    row: Floats = rising[above - 1] + min(max(part, 0), 1) * (rising[above] - rising[above - 1])
    return np.clip(row, 0, 1)


def _ranged(estimate: Floats, ordered: Floats, absence_counted: Floats | float) -> Floats:
    draws = ordered.shape[1]
    skipped = (1 - absence_counted) * (ordered == 0).sum(axis=1, keepdims=True)
    ranks = (skipped + (draws - skipped) * _LOW_LEVELS).astype(np.intp)
    low = np.take_along_axis(ordered, ranks, axis=1).mean(axis=1)
    high = ordered[:, -round(_HIGH_TAIL * draws) :].mean(axis=1, dtype=np.float64)
    high = estimate + _UPPER_ALLOWANCE * (high - estimate)
    return np.stack([estimate, np.minimum(low, estimate), np.clip(high, estimate, 1)])
