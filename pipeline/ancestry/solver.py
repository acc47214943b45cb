"""Maximum-likelihood proportions for fixed frequencies, by Newton steps on the simplex."""

from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.products import eliminate
from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel

# Float32 sums leave the information this uncertain, relative to its diagonal. Adding as much keeps
# it positive definite when regions are identical, and moves no optimum since it damps steps only.
_RIDGE = 3e-7
MAX_SWEEPS = 100
_TOLERANCE = 1e-6  # Log-likelihood still to gain at convergence: a thousandth of a standard error.
_WARM_UP_TILES = 16


def best_proportions(
    start: Floats, gradients: Floats, information: Floats, allowed: Flags | None = None
) -> Floats:
    """Solve quadratic programmes on the simplex.

    Maximises `g @ d - d @ information @ d / 2` over proportions `start + d`, for each gradient g.

    Args:
        start: Proportions, (people, regions).
        gradients: (people, problems, regions); the result has the same shape.
        information: Positive semi-definite, (people, regions, regions).
        allowed: The regions that may have a share, (people, regions); by default all.
    """
    regions = start.shape[1]
    diagonal = np.einsum("pkk->pk", information)
    curvature = information + (_RIDGE * diagonal + 1e-9)[:, :, None] * np.eye(regions)
    linear = gradients + (curvature * start[:, None, :]).sum(axis=2)[:, None, :]
    if allowed is not None:
        linear = np.where(allowed[:, None, :], linear, -np.inf)
    best = np.zeros(linear.shape)
    _active_set(
        np.ascontiguousarray(curvature, np.float64),
        np.ascontiguousarray(linear, np.float64),
        np.empty(regions, np.int64),
        np.empty((regions, regions + 1)),
        best,
    )
    return best


@kernel
def _active_set(
    curvatures: Floats, linears: Floats, free: Integers, system: Floats, best: Floats
) -> None:
    """The active-set method: from the best vertex, free the steepest region and solve again."""
    people, problems, regions = linears.shape
    for index in range(people * problems):
        person, problem = index // problems, index % problems
        curvature, linear, x = curvatures[person], linears[person, problem], best[person, problem]
        corner = 0
        for k in range(regions):
            if linear[k] - curvature[k, k] / 2 > linear[corner] - curvature[corner, corner] / 2:
                corner = k
        x[corner], free[0], count, blocked = 1.0, corner, 1, False

        for _ in range(10 * regions):
            if not blocked:
                level, steepest, entering = 0.0, -np.inf, -1
                for k in range(regions):
                    slope = linear[k]
                    for a in range(count):
                        slope -= curvature[k, free[a]] * x[free[a]]
                    if x[k] > 0:
                        level += x[k] * slope
                    elif slope > steepest:
                        steepest, entering = slope, k
                if not steepest > level + 1e-9:
                    break
                free[count] = entering
                count += 1

            # The last free region takes what the others leave; eliminate to find theirs.
            size, last = count - 1, free[count - 1]
            for a in range(size):
                shift = curvature[last, last] - curvature[free[a], last]
                for b in range(size):
                    system[a, b] = curvature[free[a], free[b]] - curvature[last, free[b]] + shift
                system[a, size] = linear[free[a]] - linear[last] + shift
            eliminate(system, size)
            system[size, size] = 1.0
            for a in range(size):
                system[size, size] -= system[a, size]

            # Walk towards that solution until a share reaches zero.
            step, leaving = 1.0, -1
            for a in range(count):
                share, target = x[free[a]], system[a, size]
                if target < 0 and share < step * (share - target):
                    step, leaving = share / (share - target), a
            for a in range(count):
                x[free[a]] += step * (system[a, size] - x[free[a]])
            blocked = leaving >= 0
            if blocked:
                x[free[leaving]] = 0.0
                count -= 1
                free[leaving] = free[count]
                if step == 0:
                    break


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
    predicted = np.zeros(len(proportions))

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
        overshot = (gradient * step[people]).sum(axis=1) < -predicted[people] / 2 - _TOLERANCE
        back, on = people[overshot], people[~overshot]
        step[back] /= 2
        predicted[back] /= 2
        proportions[back] -= step[back]
        step[on] = (target - here)[~overshot]
        predicted[on] = gain[~overshot]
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
