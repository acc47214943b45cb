"""The conditional logit that weighs kinds of evidence, on stretches of genome of known source."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from pipeline.arrays import Floats, Integers

# Stretches have this many centimorgans, about those of a tract. They are halved while frequencies
# alone get more than this share of them right, since certainties say nothing about the weights.
_STRETCH, _EASY = 25.0, 0.9
# This share of stretches may be of another source than their label, as in admixed references.
_STRAY = 0.01
# Weights are drawn towards zero as by a standard normal prior, and have this limit.
_LARGEST_WEIGHT = 1.5
# The prior's standard deviation for an offset, in log-likelihood a centimorgan. Those that were
# learnt on 1000 Genomes' chromosome 22 are of this size.
_OFFSET_SCALE = 0.04
# A term must lower the log-loss by this much for each of its parameters, or it may be noise.
_LEAST_GAIN_OF_KIND, _LEAST_GAIN_OF_OFFSET = 4.0, 1.5


@dataclass(frozen=True)
class Stretches:
    """What is regressed on.

    Attributes:
        evidence: Relative to the true source's, (kinds, stretches, sources).
        source: The true one.
        lengths: In centimorgans of average SNP density.
        groups: Each source's group of close sources, numbered from 0.
    """

    evidence: Floats
    source: Integers
    lengths: Floats
    groups: Integers

    def of_kinds(self, kinds: list[int]) -> "Stretches":
        return replace(self, evidence=self.evidence[kinds])


@dataclass(frozen=True)
class Regression:
    """A weight for each kind, an offset a centimorgan for each source, and the log-loss."""

    weights: Floats
    offsets: Floats
    loss: float


def cut_stretches(
    scores: Floats, source: Integers, window_lengths: Floats, groups: Integers
) -> Stretches:
    """Sum `scores`, (people, kinds, windows, sources), over stretches. `source` is a person's."""
    span = max(1, round(_STRETCH / window_lengths.mean()))
    while True:
        starts = np.arange(0, len(window_lengths), span)
        sums = np.moveaxis(np.add.reduceat(scores, starts, axis=2, dtype=np.float64), 1, 0)
        evidence, truth = sums.reshape(len(sums), -1, sums.shape[3]), source.repeat(len(starts))
        if span == 1 or np.mean(evidence[0].argmax(axis=1) == truth) <= _EASY:
            break
        span //= 2
    lengths = np.tile(np.add.reduceat(window_lengths, starts), len(source))
    return Stretches(
        evidence - evidence[:, np.arange(len(truth)), truth, None], truth, lengths, groups
    )


def best_regression(stretches: Stretches, least_gains: Floats) -> Regression:
    """Regress on every kind, and drop those that add too little, last first; then the offsets.

    Args:
        stretches: A kind whose evidence is all zero is not tried.
        least_gains: The share by which each kind must lower the log-loss. The first is always kept.
    """
    kept = [kind for kind, evidence in enumerate(stretches.evidence) if not kind or evidence.any()]
    best = regress(stretches.of_kinds(kept), with_offsets=True)
    for kind in kept[:0:-1]:
        fewer = [other for other in kept if other != kind]
        simpler = regress(stretches.of_kinds(fewer), with_offsets=True)
        if simpler.loss - best.loss < max(least_gains[kind] * best.loss, _LEAST_GAIN_OF_KIND):
            kept, best = fewer, simpler
    simpler = regress(stretches.of_kinds(kept), with_offsets=False)
    if simpler.loss - best.loss < _LEAST_GAIN_OF_OFFSET * len(best.offsets):
        best = simpler
    weights = np.zeros(len(least_gains))
    weights[kept] = best.weights
    return replace(best, weights=weights)


def regress(stretches: Stretches, with_offsets: bool) -> Regression:
    """Fit the weights, allowing for how many stretches each source has."""
    evidence, truth = stretches.evidence, stretches.source
    kinds, count, sources = evidence.shape
    rows, frequency = np.arange(count), np.bincount(truth, minlength=sources) / count
    # Offsets are in units of their prior. Scaled so, they are about as sensitive as the weights.
    exposure = stretches.lengths * _OFFSET_SCALE * with_offsets
    # They sum to zero in each group, since too few stretches are in doubt between groups.
    together = stretches.groups[:, None] == stretches.groups
    centring = np.eye(sources) - together / together.sum(axis=0)
    stray = _STRAY * frequency[truth]

    def loss(values: Floats) -> tuple[float, Floats]:
        odds = np.tensordot(values[:kinds], evidence, 1) + np.outer(
            exposure, centring @ values[kinds:]
        )
        odds = np.exp(odds - odds.max(axis=1, keepdims=True)) * (frequency + 1e-12)
        errors = odds / odds.sum(axis=1, keepdims=True)
        right = errors[rows, truth]
        errors[rows, truth] -= 1
        errors *= (right / (right + stray))[:, None]
        slope = np.append(np.tensordot(evidence, errors, 2), exposure @ errors @ centring)
        return float(
            values @ values / 2 - np.log((right + stray) / (1 + stray)).sum()
        ), slope + values

    start = np.append(np.full(kinds, 0.1), np.zeros(sources))
    limits = [(0, _LARGEST_WEIGHT)] * kinds + [(None, None)] * sources
    best = minimize(loss, start, jac=True, bounds=limits, method="L-BFGS-B", tol=1e-7)
    return Regression(best.x[:kinds], best.x[kinds:] * _OFFSET_SCALE, float(best.fun))
