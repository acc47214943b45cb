import numpy as np
import pytest

from pipeline.ancestry.posterior import dispersion, draw_proportions
from pipeline.ancestry.solver import best_proportions
from tests.reference import ancestry as naive


@pytest.mark.parametrize("seed", range(4))
def test_draws_agree_with_integration_over_every_face(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(4, 8)) * rng.uniform(1, 5)
    information, odds = root @ root.T, rng.uniform(0.3, 5, 4)
    centre = rng.dirichlet(np.full(4, 0.4))
    slope = rng.normal(size=4) * 3
    start = best_proportions(centre[None], slope[None, None], information[None])[0, 0]
    gradient = slope - information @ (start - centre)

    draws = draw_proportions(start, gradient, information, odds, 20_000).T
    points, weights = naive.sparse_posterior(start, gradient, information, odds, rng, 30_000)
    np.testing.assert_allclose(draws.sum(axis=1), 1, atol=1e-6)
    for level in (0, 0.1, 0.3, 0.6, 0.9):
        expected = weights @ (points > level)
        np.testing.assert_allclose((draws > level).mean(axis=0), expected, atol=0.025)


@pytest.mark.parametrize("copies", [1, 3])
def test_dispersion_counts_repeated_evidence_and_ignores_long_segments(copies):
    rng = np.random.default_rng(0)
    root, pieces = rng.normal(size=(10, 40)), 2000
    gradients = copies * rng.normal(size=(pieces, 40)) @ root.T
    gradients += np.where(np.arange(pieces) < pieces // 2, 20, -20)[:, None] * rng.normal(size=10)
    information = copies * pieces * root @ root.T
    assert dispersion(gradients, information) == pytest.approx(copies, rel=0.07)
