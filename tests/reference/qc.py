"""The QC measures, one person at a time and straight from their definitions."""

from itertools import product

import numpy as np


def rates(calls):
    """Call rate and heterozygosity of one person's calls."""
    probes, called = calls[calls != -2], calls[calls >= 0]
    return (
        len(called) / len(probes) if len(probes) else np.nan,
        np.mean(called == 1) if len(called) else np.nan,
    )


def fit_measures(calls, frequencies, proportions, gap):
    """Heterozygosity excess, agreement and misaligned share of one person."""
    frequencies, calls = frequencies[calls >= 0].astype(float), calls[calls >= 0]
    p = frequencies @ proportions
    mother, father = frequencies @ (proportions + gap), frequencies @ (proportions - gap)
    allowed, weights = mother * (1 - father) + father * (1 - mother), p * (1 - p)
    minor, copies = np.minimum(p, 1 - p), np.where(p <= 0.5, calls, 2 - calls)
    rare = copies[minor < 0.1]
    return (
        weights @ (calls == 1) / (weights @ allowed) - 1,
        np.polyfit(minor, copies / 2, 1)[0],
        max(0, np.mean(rare == 2) - 0.3 * np.mean(rare == 1)),
    )


def widest_gap(frequencies, proportions):
    """The greatest squared distance between parents, over every corner of the feasible set."""
    widest = 0
    for free in range(len(proportions)):
        for signs in product((-1, 1), repeat=len(proportions)):
            gap = signs * proportions
            gap[free] -= gap.sum()
            if abs(gap[free]) <= proportions[free] + 1e-12:
                widest = max(widest, np.sum((frequencies @ gap) ** 2))
    return widest
