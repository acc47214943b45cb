"""Fitting each person's rates of error and damage together with their ancestry.

Both bring alleles that the person's own regions seldom have, and so does ancestry from far away.
But ancestry brings those that are common there, errors bring any, and damage only T and A at
transitions. The rates are found by Newton steps on the likelihood, maximised over ancestry at each.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from pipeline.ancestry.assays import (
    BOTH_ALLELES,
    DAMAGE,
    DROPOUT,
    MOST_RATES,
    ONE_ALLELE,
    RATES,
    Assays,
)
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.reference import Reference
from pipeline.ancestry.solver import solve
from pipeline.arrays import Calls, Flags, Floats, Integers

# Diploid calls are taken as exact unless errors and damage promise this gain in log-likelihood
# (a score test), or the first step puts dropout this high. That step falls short: it is reached
# when 10% to 20% of heterozygotes are lost.
_LEAST_GAIN, _NOTABLE_DROPOUT = 3.0, 0.09
# The rates have exponential priors with means of 2% for errors and 10% for damage, whose logarithms
# fall this steeply. They matter only where a few common SNPs say little about the rates.
_PRIOR_SLOPES = np.array([50, 50, 10, 0])
# A region's frequencies from n alleles are off in a way that looks like errors of one allele. In
# simulated people without errors, that rate stayed under three times this over n.
_PANEL_NOISE = 0.7
# The search starts here. At a rate of zero one error has a vast score, which hides all the others.
_TRIAL_RATES = np.array([0.001, 0.0005, 0.001, 0])
# The rates have settled when a step would gain less than this: a third of a standard error.
_TOLERANCE, _MOST_STEPS = 0.05, 12
# A step takes a rate down to no less than this share of itself, unless the rate is negligible.
_LEAST_KEPT, _NEGLIGIBLE = 0.25, 2e-4


def fit_error_rates(calls: Calls, reference: Reference, assays: Assays) -> tuple[Assays, Floats]:
    """Find each person's likeliest rates, independently of the others.

    Args:
        calls: Aligned to the reference, (variants, samples).
        reference: The panel.
        assays: As `Assays.exact` gives them.

    Returns:
        The assays with their rates, and the proportions (samples, regions) that go with those.
    """
    rates = assays.rates.copy()
    likelihood = reference.likelihood(calls, replace(assays, rates=rates))
    free = _free_rates(assays)
    fitted = assays.haploid & likelihood.informed
    rates += fitted[:, None] * free * _TRIAL_RATES
    proportions = solve(likelihood).proportions

    people = np.flatnonzero(~assays.haploid & likelihood.informed)
    trial = replace(likelihood, assays=replace(assays, rates=_TRIAL_RATES * free))
    for person, *expansion in zip(people, *_profile(trial, people, proportions), strict=True):
        start = trial.assays.rates[person]
        best, gain = _newton_step(start, free[person], *expansion)
        if gain - _gain(best * np.equal(RATES, DROPOUT) - start, *expansion) >= _LEAST_GAIN or (
            best[DROPOUT] >= _NOTABLE_DROPOUT
        ):
            fitted[person], rates[person] = True, np.maximum(best, start)

    people = np.flatnonzero(fitted)
    for step in range(_MOST_STEPS):
        if not len(people):
            break
        some = replace(likelihood, calls=likelihood.calls[people], assays=likelihood.assays[people])
        proportions[people] = solve(some, proportions[people]).proportions
        moving = []
        for person, *expansion in zip(
            people, *_profile(likelihood, people, proportions), strict=True
        ):
            best, gain = _newton_step(rates[person], free[person], *expansion)
            if gain < _TOLERANCE:
                rates[person] = best
            elif step < _MOST_STEPS - 1:
                least = np.where(rates[person] > _NEGLIGIBLE, _LEAST_KEPT * rates[person], 0)
                rates[person] = np.maximum(best, least)
                moving.append(person)
        people = np.array(moving, np.intp)
    return likelihood.assays, proportions


def rate_metrics(
    calls: Calls, reference: Reference, assays: Assays, proportions: Floats
) -> pd.DataFrame:
    """What to report of the results of `fit_error_rates`: a row per sample.

    Columns:
        error_rate, damage: See `Assays`. NaN for someone with no call that could show it.
        opposite_rate: The part of the first that turns a homozygote into the other one.
        error_rate_se, damage_se: Their standard errors. The first includes what the panel's own
            sampling could explain. NaN for someone whose calls are taken as exact.
    """
    errors = np.full((len(assays), 2), np.nan)
    if len(people := np.flatnonzero(~assays.is_exact)):
        likelihood = reference.likelihood(calls[:, people], assays[people])
        _, information = _profile(likelihood, np.arange(len(people)), proportions[people])
        free = _free_rates(likelihood.assays)
        information *= free[:, :, None] & free[:, None, :]
        covariance = np.linalg.inv(information + np.eye(len(RATES)))
        sums = np.array([np.isin(RATES, [ONE_ALLELE, BOTH_ALLELES]), np.equal(RATES, DAMAGE)])
        weights = sums * free[:, None].astype(float)
        errors[people] = np.sqrt(((weights @ covariance) * weights).sum(axis=2).clip(0))
        noise = proportions[people] @ (_PANEL_NOISE / np.maximum(reference.alleles, 2))
        noise = np.minimum(noise, assays.rates[people, ONE_ALLELE])
        errors[people, 0] = np.hypot(errors[people, 0], noise)
    called = calls.max(axis=0, initial=-1) >= 0
    exposed = np.zeros(len(assays), np.bool_)
    if assays.transitions is not None:
        exposed = calls[assays.transitions != 0].max(axis=0, initial=-1) >= 0
    return pd.DataFrame(
        {
            "error_rate": np.where(called, assays.error_rate, np.nan),
            "error_rate_se": np.where(called, errors[:, 0], np.nan),
            "opposite_rate": assays.rates[:, BOTH_ALLELES],
            "damage": np.where(exposed, assays.damage, np.nan),
            "damage_se": np.where(exposed, errors[:, 1], np.nan),
        }
    )


def _free_rates(assays: Assays) -> Flags:
    """Which of each person's rates are to be fitted."""
    free = np.ones(assays.rates.shape, np.bool_)
    changes = np.zeros(1) if assays.transitions is None else assays.transitions
    # If all SNPs have the same two letters, they are placeholders, and any lean of the panel to one
    # allele would pass for damage. Then only the samples that are likely to be old get the term.
    free[:, DAMAGE] = changes.any() & (assays.haploid | (changes != changes[0]).any())
    # Where one allele is read, there is one way to misread it.
    free[assays.haploid & assays.calls_alone] &= ~np.isin(RATES, [ONE_ALLELE, DROPOUT])
    return free


def _profile(
    likelihood: Likelihood, people: Integers, proportions: Floats
) -> tuple[Floats, Floats]:
    """The gradient and information of the rates, given that the regions present would adjust.

    Both are discounted for linkage, by how much more adjacent tiles differ than they should.
    """
    own, regions = proportions[people], proportions.shape[1]
    curved = np.hstack([own > 0, np.ones((len(people), len(RATES)), np.bool_)])
    gradients, joint = likelihood.inexact_derivatives(people, own, curved, likelihood.tiles())
    cross = joint[:, :regions, regions:]
    absorbed = np.linalg.solve(joint[:, :regions, :regions] + np.eye(regions), cross)
    information = joint[:, regions:, regions:] - cross.mT @ absorbed
    scores = gradients[..., regions:].astype(np.float64)
    shown = np.square(np.diff(scores[..., :DROPOUT], axis=1)).sum(axis=1) / 2
    expected = np.einsum("pkk->pk", joint)[:, regions:][:, :DROPOUT]
    inflation = np.maximum(np.median(shown / (expected + 1), axis=1), 1)[:, None]
    return scores.sum(axis=1) / inflation - _PRIOR_SLOPES, information / inflation[:, None]


def _newton_step(
    rates: Floats, free: Flags, gradient: Floats, information: Floats
) -> tuple[Floats, float]:
    """The best rates within their limits under a quadratic expansion, and what they gain."""
    # A rate that presses on its upper limit stays there.
    free = free & ~((rates >= MOST_RATES) & (gradient > 0))
    best = rates.copy()
    if free.any():
        curvature = information[np.ix_(free, free)]
        # The ridge covers float32's rounding, and rates that the data cannot tell apart.
        root = np.linalg.cholesky(curvature + np.diag(1 + 1e-4 * curvature.diagonal()))
        best[free], _ = nnls(root.T, root.T @ rates[free] + np.linalg.solve(root, gradient[free]))
    best = np.minimum(best, MOST_RATES)
    return best, _gain(best - rates, gradient, information)


def _gain(step: Floats, gradient: Floats, information: Floats) -> float:
    return float(gradient @ step - step @ information @ step / 2)
