import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.bootstrap import (
    block_length,
    bootstrap,
    expand,
    piece_length,
    piece_weights,
)
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.solver import solve
from pipeline.genotypes.read import read_genotypes
from tests.ancestry.known_people import Labelled
from tests.reference import ancestry as naive


def replicates_of(likelihood, block, resamples, seed=0):
    return bootstrap(expand(likelihood, solve(likelihood).proportions, block), resamples, seed)


def quick_and_full(reference, sets):
    """Some people's replicates, by the short cut and by fitting each resampled genome."""
    calls = np.column_stack([sets[name][0][:, :48:12] for name in sets])
    quick = replicates_of(reference.likelihood(calls), reference.block, 40)
    piece = np.arange(len(calls)) // piece_length(reference.block)
    full = np.empty_like(quick)
    for resample, weights in enumerate(piece_weights(piece[-1] + 1, 40, 0)):
        rows = np.repeat(np.arange(len(calls)), weights[piece].astype(int))
        drawn = Likelihood.of(calls[rows], reference.frequencies[rows])
        full[:, resample] = solve(drawn).proportions
    by_naive = naive.best_proportions(calls[:, 0], reference.frequencies, weights[piece])
    np.testing.assert_allclose(full[0, -1], by_naive, atol=1e-3)

    return quick, full


def test_short_cut_is_close_to_full_refits_on_an_array(data):
    samples = pd.read_csv(data / "builds/hapmap3_ncbi36_samples.tsv", sep="\t")
    labelled = Labelled(data / "builds/hapmap3_ncbi36.bed", samples)
    reference, sets = labelled.split(np.random.default_rng(0))
    quick, full = quick_and_full(reference, sets)
    assert np.quantile(np.abs(quick - full).max(axis=2), 0.95) < 0.01
    assert np.abs(quick.mean(axis=1) - full.mean(axis=1)).max() < 0.005
    assert np.abs(quick.std(axis=1) - full.std(axis=1)).max() < 0.005


def test_short_cut_keeps_the_mean_and_spread_with_rare_variants(real_split):
    quick, full = quick_and_full(*real_split)
    assert np.abs(quick.mean(axis=1) - full.mean(axis=1)).max() < 0.01
    assert np.abs(quick.std(axis=1) - full.std(axis=1)).max() < 0.01


def test_standard_errors_agree_with_admixture(data):
    folder = data / "admixture"
    genotypes = read_genotypes(folder / "admixed.bed").load()
    likelihood = Likelihood.of(genotypes.calls, 1 - np.loadtxt(folder / "admixed.5.P.in"))
    ours = replicates_of(likelihood, block_length(genotypes.variants), 200).std(axis=1)
    theirs = np.loadtxt(folder / "expected/admixed.5.Q_se")
    varied = theirs > 0.001
    assert np.median(ours[varied] / theirs[varied]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("pieces", [1, 2, 7, 50])
def test_every_resample_is_as_long_as_the_genome_and_no_piece_is_favoured(pieces):
    weights = piece_weights(pieces, 4000, seed=1)
    assert (weights.sum(axis=1) == pieces).all()
    np.testing.assert_allclose(weights.mean(axis=0), 1, atol=0.06)


def test_adjacent_pieces_are_drawn_together():
    correlation = np.corrcoef(piece_weights(200, 2000, seed=1).T)
    assert correlation.diagonal(1).mean() == pytest.approx(0.5, abs=0.03)
    assert correlation.diagonal(5).mean() == pytest.approx(0, abs=0.03)


def test_a_block_is_ten_megabases():
    positions = np.tile(np.arange(1, 2001) * 100_000, 3)
    variants = pd.DataFrame({"contig": np.repeat(["1", "2", "3"], 2000), "position": positions})
    assert block_length(variants) == 100


@pytest.mark.parametrize(
    "positions",
    [0, 1, np.arange(6000), np.arange(6000) * 2000, np.arange(6000) * 10**9, np.r_[[0] * 5999, 7]],
)
def test_absurd_positions_still_give_a_spread(small_panel, positions):
    _, calls, _, reference = small_panel
    block = block_length(pd.DataFrame({"contig": ["1"] * 6000, "position": positions}))
    assert 10 <= block <= 300
    mixed = np.where(np.arange(6000) % 2, calls[:, 0], calls[:, -1])[:, None]
    assert replicates_of(reference.likelihood(mixed), block, 40).std(axis=1).max() > 0.01
