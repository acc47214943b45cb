"""The posterior of one person's proportions: how far to trust the likelihood, and the prior."""

from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.sampler import draw_proportions, pair_precision
from pipeline.arrays import Floats

DRAWS = 1500

# The correction of frequencies is itself estimated. To first order that adds 2 / n to 4 / n to the
# relative variance of an estimate, for regions with n called alleles.
_SMALL_PANEL = 3.0
# Two regions whose shares can be traded with a standard error above this are neighbours.
_NEIGHBOURLY = 0.04
_TRACE = 0.01


@dataclass(frozen=True)
class Posterior:
    """One person's posterior.

    Attributes:
        optimum: The maximum-likelihood proportions, (regions,).
        precision: About a move of share between each two regions, (regions, regions).
        draws: (regions, DRAWS).
    """

    optimum: Floats
    precision: Floats
    draws: Floats


def posterior(
    optimum: Floats, gradients: Floats, information: Floats, haploid: bool, alleles: Floats
) -> Posterior:
    """From one person's `Expansion`, and each region's usual number of called `alleles`."""
    # A pseudo-haploid call shows one allele twice, so it holds half the information at best.
    inflation = max(dispersion(gradients, information), 2.0 if haploid else 1.0)
    inflation *= 1 + _SMALL_PANEL * float((optimum / np.maximum(alleles, 2)).sum())
    gradient = gradients.sum(axis=0, dtype=np.float64) / inflation
    information = information / inflation
    precision = pair_precision(information)
    odds = _prior_odds(optimum, precision)
    draws = draw_proportions(optimum, gradient, information, odds, DRAWS)
    return Posterior(optimum, precision, draws)


def dispersion(gradients: Floats, information: Floats) -> float:
    """The variance of the proportions that the genome's pieces show, over what the model expects.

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
    neighbourhood = ((1 + precision * _NEIGHBOURLY**2) ** -2.0 * optimum).sum(axis=1)
    odds: Floats = 1 / (len(optimum) * (neighbourhood + _TRACE))
    return odds
