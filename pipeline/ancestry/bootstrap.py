"""The moving-block bootstrap, as a one-step estimator that never reads the genotypes again.

A resample only changes how often each piece of the genome counts. So each piece's score (gradient)
at the optimum is kept, and a resample is their weighted sum followed by one Newton step.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import MOST_RATES, RATES
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.solver import best_proportions
from pipeline.arrays import Floats

BLOCK_BASES = 10_000_000
PIECES_PER_BLOCK = 2
"""Blocks start at any piece, so they overlap."""

# A human genome holds about 280 blocks. Positions that imply far more or fewer are not believed.
_USUAL_BLOCKS, _FEWEST_BLOCKS, _MOST_BLOCKS = 280, 20, 500


def block_length(variants: pd.DataFrame) -> int:
    """SNPs per block: as in ADMIXTURE, 10 Mb over the mean gap between neighbours.

    Where positions are missing or absurd, the SNPs are taken to be spread over a whole genome.
    """
    placed = variants[variants["position"] > 0].groupby("contig", observed=True)["position"]
    blocks = float((placed.max() - placed.min()).sum()) / BLOCK_BASES
    if not 1 <= blocks <= _MOST_BLOCKS:
        blocks = _USUAL_BLOCKS
    return max(1, round(len(variants) / max(blocks, _FEWEST_BLOCKS)))


@dataclass(frozen=True)
class Expansion:
    """The second-order Taylor expansion of each person's log-likelihood about its maximum.

    Attributes:
        proportions: The optimum, (samples, regions).
        gradients: The score of each piece of the genome in order, (samples, pieces, regions).
        information: The observed information of the whole genome, (samples, regions, regions).
    """

    proportions: Floats
    gradients: Floats
    information: Floats


def piece_length(block: int) -> int:
    """SNPs per piece, for blocks of `block` SNPs."""
    return -(-block // PIECES_PER_BLOCK)


def expand(likelihood: Likelihood, proportions: Floats, block: int) -> Expansion:
    """Expand the log-likelihood about `proportions`, for blocks of `block` SNPs.

    Where a person's rates of error or damage were fitted, it is the profile likelihood: what those
    rates could explain as well as ancestry does is no information about ancestry.
    """
    tiles, pieces = likelihood.tiles(), likelihood.tiles(piece_length(block))
    samples, regions = proportions.shape
    gradients = np.empty((samples, len(pieces), regions), np.float32)
    information = np.empty((samples, regions, regions))

    people = np.flatnonzero(likelihood.assays.is_exact)
    own, every = proportions[people], np.ones((len(people), regions), np.bool_)
    information[people] = likelihood.derivatives(people, own, every, tiles)[1]
    gradients[people] = likelihood.derivatives(people, own, ~every, pieces)[0]

    if len(people := np.flatnonzero(~likelihood.assays.is_exact)):
        rates, own = likelihood.assays.rates[people], proportions[people]
        free = np.hstack([np.ones(own.shape, np.bool_), (rates > 0) & (rates < MOST_RATES)])
        joint = likelihood.inexact_derivatives(people, own, free, tiles)[1]
        scores = likelihood.inexact_derivatives(people, own, np.zeros_like(free), pieces)[0]
        cross = joint[:, regions:, :regions]
        absorbed = np.linalg.solve(joint[:, regions:, regions:] + np.eye(len(RATES)), cross)
        information[people] = joint[:, :regions, :regions] - cross.mT @ absorbed
        gradients[people] = scores[..., :regions] - scores[..., regions:] @ absorbed
    return Expansion(proportions, gradients, information)


def piece_weights(pieces: int, resamples: int, seed: int) -> Floats:
    """How often each piece is drawn, (resamples, pieces). The same for every person.

    Blocks wrap round the end of the genome, so that every piece is equally likely.
    """
    blocks = -(-pieces // PIECES_PER_BLOCK)
    starts = np.random.default_rng(seed).integers(pieces, size=(resamples, blocks, 1))
    drawn = (starts + np.arange(PIECES_PER_BLOCK)).reshape(resamples, blocks * PIECES_PER_BLOCK)
    weights = np.zeros((resamples, pieces))
    np.add.at(weights, (np.arange(resamples)[:, None], drawn[:, :pieces] % pieces), 1)
    return weights


def resampled_gradients(expansion: Expansion, resamples: int, seed: int) -> Floats:
    """The whole genome's gradient in each resample, (samples, resamples, regions)."""
    weights = piece_weights(expansion.gradients.shape[1], resamples, seed)
    return weights @ expansion.gradients


def bootstrap(expansion: Expansion, resamples: int, seed: int) -> Floats:
    """Maximum-likelihood proportions in each resample, (samples, resamples, regions)."""
    gradients = resampled_gradients(expansion, resamples, seed)
    return best_proportions(expansion.proportions, gradients, expansion.information)
