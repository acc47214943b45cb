"""The supervised method: the white paper's joint fit, and the mean and range of its resamples."""

from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.bootstrap import Expansion, piece_length, resampled_gradients
from pipeline.ancestry.joint import Profile, Stop, damp_information, solve_jointly
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.shares import Estimates, from_replicates
from pipeline.ancestry.solver import best_proportions
from pipeline.arrays import Calls, Flags, Floats, Integers

# Between neighbouring regions the expansion can be flat or even convex, and then it does not hold
# as far as its own maximum. A few damped steps go about as far as full refits do.
_FLOOR, _STEPS = 0.2, 3
# Less damage than this moves under 0.03 between continents, which is what losing SNPs would cost.
_NOTABLE_DAMAGE = 0.005


@dataclass(frozen=True)
class JointExpansion:
    """An `Expansion` of the profile likelihood, and its `Profile.stiffness`."""

    expansion: Expansion
    stiffness: Floats

    @classmethod
    def of(cls, profile: Profile, proportions: Floats, block: int) -> "JointExpansion":
        """Expand about the joint maximum, for blocks of `block` SNPs."""
        gradients = profile.gradients(proportions, piece_length(block))
        information = profile.information(proportions, np.ones(proportions.shape, np.bool_))
        return cls(Expansion(proportions, gradients, information), profile.stiffness)

    def replicates(self, resamples: int, seed: int, people: slice = slice(None)) -> Floats:
        """The joint fit's proportions in each resample, (people, resamples, regions).

        A SNP's best frequencies do not depend on how often it is drawn. So, as with fixed
        frequencies, a resample only reweights the gradients of the pieces of the genome.
        """
        optimum = self.expansion.proportions[people]
        information = self.expansion.information[people]
        some = Expansion(optimum, self.expansion.gradients[people], information)
        gradients = resampled_gradients(some, resamples, seed)
        everything = np.ones(optimum.shape, np.bool_)
        damped = damp_information(information, self.stiffness[people], _FLOOR, everything)
        replicates: Floats = optimum[:, None]
        for _ in range(_STEPS):
            released = (replicates - optimum[:, None]) @ (damped - information)
            replicates = best_proportions(optimum, gradients + released, damped)
        return replicates


@dataclass(frozen=True)
class SupervisedFit:
    """One run, fitted together."""

    joint: JointExpansion
    region_continent: Integers
    converged: Flags

    def resample(self, resamples: int, seed: int) -> Estimates:
        """Report the mean and range of the resamples; with none, the point fit and no range."""
        replicates = self.joint.replicates(resamples, seed)
        estimate = replicates.mean(axis=1) if resamples else self.joint.expansion.proportions
        return from_replicates(estimate, replicates, self.region_continent, self.converged)


def fit_supervised(calls: Calls, reference: Reference, assays: Assays) -> SupervisedFit:
    """Fit a run's customers together with the frequencies, so each depends on the others.

    The white paper's model has no term for damage, so damaged samples lose their transitions.
    """
    damaged = assays.damage >= _NOTABLE_DAMAGE
    if damaged.any() and assays.transitions is not None and not assays.transitions.all():
        calls = np.where((assays.transitions != 0)[:, None] & damaged, np.int8(-1), calls)
    profile = Profile(calls, reference, assays.haploid)
    solution = solve_jointly(profile, Stop())
    joint = JointExpansion.of(profile, solution.proportions, reference.block)
    return SupervisedFit(joint, reference.region_continent, solution.converged)
