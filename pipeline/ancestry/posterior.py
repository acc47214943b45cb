"""The posterior of one person's proportions under a spike-and-slab prior, by Gibbs sampling.

The target is a Gaussian approximation to the likelihood, tempered for overdispersion, times the
prior odds of each region that is present. Each step redraws how two regions divide their joint
share: all to one, all to the other, or a split. It inverts the distribution function at a uniform
number fixed in advance, so the draws are a continuous function of the inputs. Many short chains are
run and not one long one, so that rounding noise has no time to grow.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.compiled import kernel

DRAWS = 1500
"""Enough for an estimate, and for the ends of narrow ranges."""
# Rounding sends about 1 chain in 300 elsewhere, which can move the end of a wide range by 20 over
# the number of draws. That was seen where a person's regions have, on average, this many rivals
# with a contrast of this standard error or more. Such a person gets this many draws.
_MANY_RIVALS, _RIVAL_ERROR, _MORE_DRAWS = 2.0, 0.06, 4500

# The shrinkage of frequencies is itself estimated. To first order that adds 2 / n to 4 / n to the
# relative variance of an estimate, for regions with n called alleles.
_SMALL_PANEL = 3.0
# Two regions are neighbours if the standard error of their contrast is above this. It and the
# floor on a neighbourhood's share were chosen with the constants of `calibrated`.
_NEIGHBOUR_ERROR, _TRACE = 0.04, 0.01

# Chains of 12 draws were as accurate, but rounding then moved estimates twice as far.
_BURN_IN, _CHAIN = 4, 4
_PERIOD, _STRIDE = 65_521, 331  # Both prime, so every sweep reads its own window of the numbers.
_ROOT_HALF, _ROOT_TWO_PI = math.sqrt(0.5), math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Posterior:
    """One person's posterior.

    Attributes:
        optimum: The maximum-likelihood proportions, (regions,).
        precision: The precision of the contrast between each two regions, (regions, regions).
        draws: (regions, draws).
    """

    optimum: Floats
    precision: Floats
    draws: Floats


def posterior(
    optimum: Floats, gradients: Floats, information: Floats, alleles: Floats, draws: int | None
) -> Posterior:
    """Sample one person's posterior.

    Args:
        optimum, gradients, information: That person's rows of an `Expansion`.
        alleles: Each region's mean number of called alleles at a SNP.
        draws: How many to make; None for as many as ranges need. The first do not depend on it.
    """
    inflation = max(dispersion(gradients, information), 1.0)
    inflation *= 1 + _SMALL_PANEL * float((optimum / np.maximum(alleles, 2)).sum())
    gradient = gradients.sum(axis=0, dtype=np.float64) / inflation
    information = information / inflation
    precision = pair_precision(information)
    odds = _prior_odds(optimum, precision)
    if draws is None:
        rivals = optimum @ ((precision < _RIVAL_ERROR**-2).sum(axis=1) - 1)
        draws = _MORE_DRAWS if rivals >= _MANY_RIVALS else DRAWS
    drawn = draw_proportions(optimum, gradient, information, odds, draws)
    return Posterior(optimum, precision, drawn)


def dispersion(gradients: Floats, information: Floats) -> float:
    """The overdispersion: the variance among the genome's pieces over the model's variance.

    Linkage makes it more than 1. It is taken from differences between adjacent pieces, because
    long segments of different ancestry make pieces differ without adding any error to the total.
    """
    regions = len(information)
    contrasts = np.eye(regions) - 1 / regions
    curvature = contrasts @ information @ contrasts
    # The ridge leaves out directions that the data say nothing about, as between twin regions.
    inverse = contrasts @ np.linalg.inv(curvature + np.eye(regions))
    shown = np.square(np.diff(gradients, axis=0) @ inverse).sum() / 2
    expected = np.trace(inverse @ curvature @ inverse)
    return float(shown / max(expected, 1e-12))


def _prior_odds(optimum: Floats, precision: Floats) -> Floats:
    """Each region's prior odds of being present, per unit of share.

    People descend from few regions, so the odds are 1 in the number of regions. But a small share
    is as likely to be there, and to be divided among neighbours, as a large one: so that density is
    spread over only as much share as the person has in the region's neighbourhood.
    """
    neighbourhood = ((1 + precision * _NEIGHBOUR_ERROR**2) ** -2.0 * optimum).sum(axis=1)
    odds: Floats = 1 / (len(optimum) * (neighbourhood + _TRACE))
    return odds


def draw_proportions(
    start: Floats, gradient: Floats, information: Floats, odds: Floats, draws: int
) -> Floats:
    """Draws (regions, draws) for one person. Successive draws are nearly independent.

    The log-likelihood of proportions `start + d` is `gradient @ d - d @ information @ d / 2`, and
    the prior density on each face of the simplex is the product of its regions' `odds`.
    """
    regions = len(start)
    chains = -(-draws // _CHAIN)
    visited = np.empty((regions, chains, _BURN_IN + _CHAIN), np.float32)
    _gibbs(
        np.tile(start.astype(np.float64), (chains, 1)),
        np.tile(gradient.astype(np.float64), (chains, 1)),
        np.array(information, np.float64, order="C"),
        pair_precision(information) ** -0.5,
        np.array(odds, np.float64),
        _uniforms(regions),
        visited,
    )
    return visited[:, :, _BURN_IN:].reshape(regions, -1)[:, :draws]


def pair_precision(information: Floats) -> Floats:
    """The precision of the contrast between each two regions, kept above zero."""
    own = information.diagonal()
    precision: Floats = np.maximum(own + own[:, None] - 2 * information, 1e-6)
    return precision


@cache
def _uniforms(regions: int) -> Floats:
    return np.random.default_rng(0).random(_PERIOD + regions * regions)


@kernel
def _find_present(shares: Floats, next_present: Integers) -> None:
    """From each region on, the first that has a share; or else the number of regions."""
    found = next_present[-1] = len(shares)
    for k in range(len(shares) - 1, -1, -1):
        found = next_present[k] = k if shares[k] > 0 else found


@kernel
def _gibbs(
    states: Floats,
    slopes: Floats,
    information: Floats,
    deviation: Floats,
    odds: Floats,
    uniforms: Floats,
    visited: Floats,
) -> None:
    regions, chains, length = visited.shape
    next_present = np.empty(regions + 1, np.int64)
    for sweep in range(chains * length):
        chain = sweep // length
        x, slope = states[chain], slopes[chain]
        window = uniforms[sweep * _STRIDE % _PERIOD :]
        _find_present(x, next_present)
        for a in range(regions):
            b = -1
            while True:
                # Two regions with no share have nothing to divide, and most pairs are such.
                b = b + 1 if x[a] > 0 else next_present[b + 1]
                if b >= a:
                    break
                total = x[a] + x[b]
                # Work from the likelier end, where tail areas are accurate: `minor` has the share
                # that the likelihood would make the smaller, from `low` to `high` deviations out.
                sd, u = deviation[a, b], window[a * regions + b]
                minor, major, centre = a, b, x[a] + (slope[a] - slope[b]) * sd * sd
                if centre > total / 2:
                    minor, major, centre, u = b, a, total - centre, 1 - u
                low, high = -centre / sd, (total - centre) / sd

                # Most pairs are far apart, and a bound on the tail settles those without functions.
                far = high * high - low * low > 50
                if low > 30 or (far and u * (low + odds[minor] * sd) < low):
                    share = 0.0
                else:
                    scale = odds[minor] * sd * _ROOT_TWO_PI
                    tail = math.erfc(low * _ROOT_HALF) / 2
                    none, split, whole = math.exp(-low * low / 2), scale * tail, 0.0
                    if not far:
                        split -= scale * math.erfc(high * _ROOT_HALF) / 2
                        whole = math.exp(-high * high / 2) * odds[minor] / odds[major]
                    past = u * (none + split + whole) - none
                    if past <= 0:
                        share = 0.0
                    elif past >= split:
                        share = total
                    else:
                        # The normal quantile to 0.0005: Abramowitz and Stegun, 26.2.23.
                        p = tail - past / scale
                        t = math.sqrt(-2 * math.log(max(min(p, 1 - p), 1e-300)))
                        z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
                            1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
                        )
                        share = min(max(centre + sd * (z if p < 0.5 else -z), 0.0), total)

                moved = share - x[minor]
                if moved != 0:
                    both = x[a] > 0 and x[b] > 0
                    x[minor], x[major] = share, total - share
                    if not (both and 0 < share < total):
                        _find_present(x, next_present)
                    for k in range(regions):
                        slope[k] -= moved * (information[minor, k] - information[major, k])
        for k in range(regions):
            visited[k, chain, sweep % length] = x[k]
