"""Maximum-likelihood proportions for fixed frequencies, by Newton steps on the simplex."""

from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.simplex import best_proportions
from pipeline.arrays import Flags, Floats

MAX_SWEEPS = 100
_TOLERANCE = 1e-6  # Of log-likelihood still to gain: a thousandth of a standard error away.
_WARM_UP_TILES = 16


@dataclass(frozen=True)
class Solution:
    """Proportions (samples, regions), and whether each person's passed the optimality check."""

    proportions: Floats
    converged: Flags


def solve(likelihood: Likelihood, start: Floats | None = None) -> Solution:
    """Maximise each person's likelihood, from `start` (samples, regions) if one is known.

    The problem is concave, so a point is the optimum if no unused region has a positive slope and
    a Newton step among the others gains nothing. Someone with no calls gets equal shares and
    counts as not converged.
    """
    tiles = likelihood.tiles()
    proportions = _warm_up(likelihood) if start is None else np.array(start, np.float64)
    called = likelihood.informed
    proportions[~called] = 1 / proportions.shape[1]
    converged = np.zeros(len(proportions), np.bool_)
    working = proportions > 0
    step = np.zeros_like(proportions)
    promised = np.zeros(len(proportions))

    for _ in range(MAX_SWEEPS):
        people = np.flatnonzero(called & ~converged)
        if not len(people):
            break
        here, allowed = proportions[people], working[people]
        gradients, information = likelihood.derivatives(people, here, allowed, tiles)
        gradient = gradients.sum(axis=1, dtype=np.float64)
        target = best_proportions(here, gradient[:, None], information, allowed)[:, 0]
        gain = (gradient * (target - here)).sum(axis=1)

        # Where the slope along the last step has turned steeply down, take half of that step back.
        # Slopes come free with the sweep, whereas the likelihood would need a logarithm per call.
        overshot = (gradient * step[people]).sum(axis=1) < -promised[people] / 2 - _TOLERANCE
        back, on = people[overshot], people[~overshot]
        step[back] /= 2
        promised[back] /= 2
        proportions[back] -= step[back]
        step[on] = (target - here)[~overshot]
        promised[on] = gain[~overshot]
        proportions[on] = target[~overshot]

        rising = gradient > _TOLERANCE
        working[people] = (proportions[people] > 0) | rising
        converged[people] = ~overshot & (gain < _TOLERANCE) & ~(rising & ~allowed).any(axis=1)
    return Solution(proportions, converged)


def _warm_up(likelihood: Likelihood) -> Floats:
    """Two cheap Newton steps from equal shares, on a sample of the genome."""
    samples, regions = len(likelihood.calls), len(likelihood.frequencies)
    tiles = likelihood.tiles()
    tiles = tiles[:: max(1, len(tiles) // _WARM_UP_TILES)]
    proportions: Floats = np.full((samples, regions), 1 / regions)
    everything = np.ones((samples, regions), np.bool_)
    for _ in range(2):
        gradients, information = likelihood.derivatives(
            np.arange(samples), proportions, everything, tiles
        )
        gradient = gradients.sum(axis=1, dtype=np.float64, keepdims=True)
        proportions = best_proportions(proportions, gradient, information)[:, 0]
    return proportions
