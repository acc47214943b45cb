"""Slow, obvious twins of the routines that refine a panel."""

from fractions import Fraction
from itertools import combinations
from math import factorial

import numpy as np


def hardy_weinberg_p(first, heterozygous, second):
    people, minor = first + heterozygous + second, heterozygous + 2 * min(first, second)

    def ways(count):
        rare = (minor - count) // 2
        return Fraction(
            2**count, factorial(count) * factorial(rare) * factorial(people - count - rare)
        )

    everything = [ways(count) for count in range(minor % 2, minor + 1, 2)]
    return float(sum(way for way in everything if way <= ways(heterozygous)) / sum(everything))


def centred(calls):
    return np.ma.masked_less(calls, 0).astype(float).anom(axis=1).filled(0)


def within_r_squared(populations):
    values = np.hstack([centred(calls) for calls in populations])
    products = values @ values.T
    return products**2 / np.outer(products.diagonal(), products.diagonal()).clip(1e-12)


def relationship_matrix(calls, min_frequency=0):
    frequency = np.ma.masked_less(calls, 0).mean(axis=1).filled(0) / 2
    used = np.minimum(frequency, 1 - frequency) > min_frequency
    values = centred(calls[used]) / np.sqrt(2 * frequency * (1 - frequency))[used, None]
    return values.T @ values / used.sum()


def hudson_fst(first_alternate, first_called, second_alternate, second_called):
    numerator = denominator = 0
    for x, n, y, m in zip(
        first_alternate, first_called, second_alternate, second_called, strict=True
    ):
        if n and m:
            p, q = x / n, y / m
            numerator += (p - q) ** 2 - p * (1 - p) / (n - 1) - q * (1 - q) / (m - 1)
            denominator += p * (1 - q) + q * (1 - p)
    return numerator / denominator


def fewest_removals(pairs, people):
    for size in range(people + 1):
        for removed in combinations(range(people), size):
            if all(first in removed or second in removed for first, second in pairs):
                return size
    raise AssertionError("removing everyone breaks every pair")
