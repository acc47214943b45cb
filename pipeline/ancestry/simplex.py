"""Small quadratic programmes over proportions: one is a Newton step, or a whole resample."""

import numpy as np

from pipeline.ancestry.products import eliminate
from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel

# Float32 sums leave the information this uncertain, relative to its diagonal. Adding as much keeps
# it positive definite when regions are identical, and moves no optimum since it damps steps only.
_RIDGE = 3e-7


def best_proportions(
    start: Floats, gradients: Floats, information: Floats, allowed: Flags | None = None
) -> Floats:
    """Maximise `g @ d - d @ information @ d / 2` over proportions `start + d`, for each g.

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
    """From the best corner, free the most promising region and re-solve, until none is left."""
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
