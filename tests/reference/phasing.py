"""Slow and obvious twins of the phaser, on plain arrays of alleles."""

from itertools import product

import numpy as np

from pipeline.painting.phase_search import MISMATCH_BITS, MOST_JUMP_ODDS, MOST_PENALTY_BITS


def copying_likelihood(haplotype, references, steps, jump_odds):
    """Li and Stephens' forward algorithm, with jumps only between `steps`, each a list of SNPs."""
    forward = np.zeros(references.shape[1])
    total = 1.0
    for snps, odds in zip(steps, jump_odds, strict=True):
        mismatches = (references[snps] != haplotype[snps, None]).sum(axis=0)
        emission = 0.5 ** np.minimum(MISMATCH_BITS * mismatches, MOST_PENALTY_BITS)
        forward = (forward + total * min(odds, MOST_JUMP_ODDS) / len(forward)) * emission
        total = forward.sum()
    return total


def switch_probabilities(calls, references, steps, jump_odds):
    """The probability of a switch at each heterozygote but the first, over every phase."""
    heterozygotes = np.flatnonzero(calls == 1)
    phases = np.array(list(product((0, 1), repeat=len(heterozygotes))))
    weights = np.ones(len(phases))
    for row, alleles in enumerate(phases):
        first = calls // 2
        first[heterozygotes] = alleles
        for haplotype in first, calls - first:
            weights[row] *= copying_likelihood(haplotype, references, steps, jump_odds)
    return weights @ (np.diff(phases, axis=1) != 0) / weights.sum()


def mismatch_scores(calls, references):
    """Every word's cost in homozygotes, faded by its distance from each word."""
    differs = np.isin(calls, (0, 2))[:, None] & (2 * references != calls[:, None])
    mismatches = np.add.reduceat(differs.astype(int), np.arange(0, len(calls), 64))
    words = np.arange(len(mismatches))
    fading = 0.75 ** np.abs(words[:, None] - words)
    return fading @ (16 * np.minimum(4 * mismatches, mismatches + 4))
