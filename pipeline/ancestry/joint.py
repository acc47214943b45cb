"""The maximum of the white paper's equation 6, over proportions and frequencies together.

Each round moves the frequencies to their best, then takes a Newton step in everyone's proportions
that allows for the frequencies following. The problem is not concave, so the optimum is a local
one: that uphill from the fit to the references' own frequencies.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.profile import Profile
from pipeline.ancestry.simplex import best_proportions
from pipeline.ancestry.solver import Solution, solve
from pipeline.arrays import Flags, Floats

# The least curvature assumed, as a part of `Profile.stiffness`, starts at 1 and fades to this. So
# early steps are short, and a person does not leap past the nearest optimum.
_FLATTEST, _FADE = 0.02, 0.7
_MEMORY = 6


@dataclass(frozen=True)
class Stop:
    """Stop once a round promises less log-likelihood than `tolerance`, or after `rounds`."""

    tolerance: float = 1e-5
    rounds: int = 1000


def solve_jointly(profile: Profile, stop: Stop, start: Floats | None = None) -> Solution:
    """Maximise from `start` (people, regions), leaving the best frequencies in `profile`.

    A person has converged if the frequencies are optimal and no step, into used or unused
    regions, promises them `stop.tolerance`. Someone with no calls never has.
    """
    likelihood = profile.likelihood
    proportions = solve(likelihood).proportions if start is None else start
    called = likelihood.informed
    gains = np.full(len(proportions), np.inf)
    history = deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    step, promised, floor = np.zeros_like(proportions), 0.0, 1.0

    unsettled = profile.follow(proportions)
    for _ in range(stop.rounds):
        gradient = profile.gradients(proportions).sum(axis=1, dtype=np.float64) * called[:, None]
        if np.vdot(gradient, step) < -0.9 * promised - stop.tolerance:
            # The slope is as steeply down as it was up, so the last step may have gained nothing.
            step, promised, floor = step / 2, promised / 2, min(4 * floor, 1)
            proportions = proportions - step
            history.clear()
        else:
            allowed = (proportions > 0) | (gradient > 0)
            information = profile.information(proportions, allowed)
            curvature = floored(information, profile.stiffness, floor, allowed)
            target = best_proportions(proportions, gradient[:, None], curvature, allowed)[:, 0]
            gains = (gradient * (target - proportions)).sum(axis=1)
            if gains.sum() + unsettled < stop.tolerance:
                break
            history.append((target, target - proportions))
            ahead = _extrapolate(history, curvature)
            if np.vdot(gradient, ahead - proportions) < gains.sum() / 2:
                ahead, history = target, deque([history[-1]], _MEMORY)
            step, proportions = ahead - proportions, ahead
            promised, floor = float(np.vdot(gradient, step)), max(floor * _FADE, _FLATTEST)
        unsettled = profile.follow(proportions)
    return Solution(proportions, called & (gains + unsettled < stop.tolerance))


def floored(information: Floats, stiffness: Floats, floor: float, allowed: Flags) -> Floats:
    """Raise each person's information to at least `floor * stiffness`, in every direction.

    Only moves among their `allowed` regions that sum to zero count as directions.
    """
    root = np.sqrt(stiffness)
    scale = allowed / root
    normal = scale / np.linalg.norm(scale, axis=1, keepdims=True)
    onto = allowed[:, :, None] * np.eye(allowed.shape[1]) - normal[:, :, None] * normal[:, None]
    scaled = information * scale[:, :, None] * scale[:, None]
    values, vectors = np.linalg.eigh(onto @ scaled @ onto)
    vectors *= root[:, :, None]
    raised: Floats = (vectors * np.maximum(values, floor)[:, None]) @ vectors.mT
    return raised


def _extrapolate(history: Sequence[tuple[Floats, Floats]], curvature: Floats) -> Floats:
    """Anderson's mixture of recent (target, step) pairs: the one whose steps most nearly cancel.

    A person's step ignores how the others move the frequencies. That slows a run that has many
    customers for few references, and this makes up for it.
    """
    targets, steps = (np.array(values) for values in zip(*history, strict=True))
    changes = steps[:-1] - steps[-1]
    weighted = np.einsum("pkl,hpl->hpk", curvature, changes)
    products = np.einsum("hpk,gpk->hg", weighted, changes)
    mixture = np.linalg.lstsq(products, -np.tensordot(weighted, steps[-1]), rcond=1e-8)[0]
    ahead = targets[-1] + np.tensordot(mixture, targets[:-1] - targets[-1], 1)
    # Shares that the last target gave up stay at zero. A trace of it keeps the total above zero.
    ahead = np.maximum(ahead, 0) * (targets[-1] > 0) + 1e-12 * targets[-1]
    proportions: Floats = ahead / ahead.sum(axis=1, keepdims=True)
    return proportions
