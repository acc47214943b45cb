import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.ancestry import solver
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.solver import best_proportions, solve
from pipeline.genotypes.read import read_genotypes
from tests.reference import ancestry as naive


def problem(seed, regions, drift=0.1, missing=0.0, snps=1500, floor=0.003):
    rng = np.random.default_rng(seed)
    shared = rng.uniform(0.02, 0.98, (snps, 1))
    frequencies = shared + np.sqrt(drift * shared * (1 - shared)) * rng.normal(size=(snps, regions))
    frequencies = frequencies.clip(floor, 1 - floor).astype(np.float32)
    truth = np.vstack([np.eye(regions)[0], rng.dirichlet(np.full(regions, 0.3))])
    calls = rng.binomial(2, frequencies @ truth.T).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = rng.choice([-1, -2])
    return calls, frequencies


def assert_agrees_with_naive(calls, frequencies):
    solution = solve(Likelihood.of(calls, frequencies))
    assert solution.converged.all()
    assert solution.proportions.min() >= 0
    np.testing.assert_allclose(solution.proportions.sum(axis=1), 1)
    for own, proportions in zip(calls.T, solution.proportions, strict=True):
        np.testing.assert_allclose(proportions, naive.best_proportions(own, frequencies), atol=1e-3)


@given(
    seed=st.integers(0, 10**6),
    regions=st.integers(2, 30),
    drift=st.sampled_from([0.0005, 0.01, 0.2]),
    missing=st.sampled_from([0, 0.05, 0.7]),
    floor=st.sampled_from([1e-5, 0.003]),
)
def test_agrees_with_a_naive_optimiser(seed, regions, drift, missing, floor):
    assert_agrees_with_naive(*problem(seed, regions, drift, missing, floor=floor))


@pytest.mark.parametrize("drift", [0.001, pytest.param(0.1, marks=pytest.mark.slow)])
def test_a_hundred_regions(drift):
    assert_agrees_with_naive(*problem(0, 100, drift, missing=0.05))


@given(seed=st.integers(0, 10**6), difference=st.sampled_from([0, 1e-7, 1e-6, 1e-4]))
def test_twin_regions_share_what_one_would_get(seed, difference):
    calls, frequencies = problem(seed, 4)
    twin = frequencies[:, 0] + difference * np.random.default_rng(seed).uniform(-1, 1, len(calls))
    both = solve(Likelihood.of(calls, np.column_stack([frequencies, twin])))
    assert both.converged.all()
    merged = both.proportions @ np.eye(4)[[0, 1, 2, 3, 0]]
    one = solve(Likelihood.of(calls, frequencies)).proportions
    np.testing.assert_allclose(merged, one, atol=1e-3)


def test_agrees_with_admixture(data):
    folder = data / "admixture"
    calls = read_genotypes(folder / "admixed.bed").load().calls
    solution = solve(Likelihood.of(calls, 1 - np.loadtxt(folder / "admixed.5.P.in")))
    assert solution.converged.all()
    expected = np.loadtxt(folder / "expected/admixed.5.Q")
    np.testing.assert_allclose(solution.proportions, expected, atol=1e-3)


def test_reaches_the_optimum_from_the_worst_corner():
    likelihood = Likelihood.of(*problem(1, 6, drift=0.3, floor=1e-5))
    best = solve(likelihood).proportions
    again = solve(likelihood, start=np.eye(6)[best.argmin(axis=1)])
    assert again.converged.all()
    np.testing.assert_allclose(again.proportions, best, atol=1e-5)


def test_running_out_of_sweeps_is_reported(monkeypatch):
    monkeypatch.setattr(solver, "MAX_SWEEPS", 1)
    solution = solve(Likelihood.of(*problem(1, 6)), start=np.eye(6)[[5, 5]])
    assert not solution.converged.any()


def test_someone_without_calls_gets_equal_shares_and_is_flagged():
    calls, frequencies = problem(2, 4)
    calls[:, 0] = -1
    solution = solve(Likelihood.of(calls, frequencies))
    assert solution.converged.tolist() == [False, True]
    np.testing.assert_allclose(solution.proportions[0], 0.25)


def test_unaligned_calls_are_refused():
    calls, frequencies = problem(2, 4)
    with pytest.raises(ValueError, match="1499 SNPs"):
        Likelihood.of(calls[1:], frequencies)


@given(seed=st.integers(0, 10**6), regions=st.integers(1, 40))
def test_quadratic_programme_meets_the_optimality_conditions(seed, regions):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(regions, rng.integers(1, 2 * regions + 1)))
    information, start = root @ root.T, rng.dirichlet(np.ones(regions))
    gradients = rng.normal(size=(5, regions))
    best = best_proportions(start[None], gradients[None], information[None])[0]
    assert best.min() >= 0
    np.testing.assert_allclose(best.sum(axis=1), 1)
    slopes = gradients - (best - start) @ information
    np.testing.assert_allclose(slopes.max(axis=1), (slopes * best).sum(axis=1), atol=1e-4)
