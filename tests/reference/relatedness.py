"""Slow, obvious twins of the kernels in `pipeline.relatedness`."""

import itertools

import numpy as np


def sharing(first, second):
    """Counts for two people's calls."""
    pairs = [(a, b) for a, b in zip(first.tolist(), second.tolist(), strict=True) if min(a, b) >= 0]
    return {
        "called": len(pairs),
        "first_heterozygous": sum(a == 1 for a, _ in pairs),
        "second_heterozygous": sum(b == 1 for _, b in pairs),
        "both_heterozygous": pairs.count((1, 1)),
        "ibs0": sum(abs(a - b) == 2 for a, b in pairs),
        "ibs1": sum(abs(a - b) == 1 for a, b in pairs),
        "ibs2": sum(a == b for a, b in pairs),
        "distance": sum((a - b) ** 2 for a, b in pairs),
    }


def residuals(calls, frequencies, block):
    """`Residuals` for two people's calls and own frequencies, both shaped (variants, 2)."""
    left = np.full(calls.shape, np.nan)
    for person in range(2):
        for start in range(0, len(calls), block):
            rows = start + np.flatnonzero(calls[start : start + block, person] >= 0)
            x, y = 2 * frequencies[rows, person] - 1, calls[rows, person] - 1
            left[rows, person] = y - x * (x @ y) / (x @ x)
    both = (calls >= 0).all(axis=1)
    first, second = left[both].T
    expected = (2 * frequencies * (1 - frequencies))[both]
    return {
        "correlation": first @ second / np.sqrt((first @ first) * (second @ second)),
        "first_expected": expected[:, 0].sum(),
        "second_expected": expected[:, 1].sum(),
        "both_expected": expected.prod(axis=1).sum(),
    }


def viterbi_runs(scores, opening):
    """The first and last site of each run on the best path, where starting one costs `opening`."""
    outside, inside = (0, []), (-np.inf, [])
    for site, score in enumerate(scores):
        opened = outside[0] - opening, [*outside[1], (site, site)]
        total, runs = inside if inside[0] >= opened[0] else opened
        inside = total + score, [*runs[:-1], (runs[-1][0], site)]
        outside = inside if inside[0] >= outside[0] else outside
    return outside[1]


def summed_over_paths(agree, clash, opens, inside_rate, outside_rate, share, length):
    """The log-likelihood and each cell's chance of IBD, from a list of every path in and out."""
    rates = {True: inside_rate, False: outside_rate}
    change = {True: 1 / length, False: share / (1 - share) / length}
    paths, chances = list(itertools.product((False, True), repeat=len(opens))), []
    for path in paths:
        chance = 1.0
        for cell, inside in enumerate(path):
            if opens[cell]:
                chance *= share if inside else 1 - share
            else:
                before = path[cell - 1]
                chance *= 1 - change[before] if inside == before else change[before]
            chance *= rates[inside] ** clash[cell] * (1 - rates[inside]) ** agree[cell]
        chances.append(chance)
    return np.log(sum(chances)), np.average(paths, axis=0, weights=chances)
