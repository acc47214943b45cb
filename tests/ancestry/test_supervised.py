import pickle

import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.joint import Profile, Stop, solve_jointly
from pipeline.ancestry.reference import prepare_reference
from tests.ancestry.known_people import (
    full_refits,
    measure_supervised,
    misassigned,
    random_shares,
    simulated_people,
)
from tests.reference import joint as twin

REGION = np.repeat(np.arange(3), [4, 8, 12])


def reference_of(members, region, regions):
    variants = pd.DataFrame({"contig": "1", "position": np.zeros(len(members), int)})
    return prepare_reference(count_alleles(members, region, regions), variants, np.arange(regions))


def tiny_run(seed, customers, snps=600):
    """References' and customers' calls, with many rare alleles and some missing calls."""
    rng = np.random.default_rng(seed)
    shares = np.vstack([np.eye(3)[REGION], rng.dirichlet([0.7] * 3, customers)])
    calls = rng.binomial(2, rng.beta(0.5, 0.5, (snps, 3)) @ shares.T).astype(np.int8)
    calls[rng.random(calls.shape) < 0.02] = -1
    return calls, reference_of(calls[:, : len(REGION)], REGION, 3)


def point(calls, reference, haploid=None):
    assays = None if haploid is None else Assays.exact(haploid)
    estimates = resample(fit(calls, reference, "supervised", assays), 0)
    assert estimates.converged.all()
    return estimates.regions.estimate


@pytest.fixture(scope="module")
def run(small_panel):
    world, _, _, reference = small_panel
    rng = np.random.default_rng(1)
    return *simulated_people(world, random_shares(rng.integers(1, 4, 24), 8, rng), rng), reference


@pytest.mark.parametrize(("customers", "haploids"), [(1, 0), (1, 1), (6, 0), (6, 3), (40, 0)])
def test_the_fit_from_counts_is_that_of_everyones_genotypes(customers, haploids):
    calls, reference = tiny_run(customers, customers)
    haploid = np.arange(customers) < haploids
    weights = np.r_[np.ones(len(REGION)), np.where(haploid, 0.5, 1)]
    start = np.vstack([np.eye(3)[REGION], np.full((customers, 3), 1 / 3)])
    slow = twin.expectation_maximisation(start, np.full((600, 3), 0.5), calls, weights, 2000)

    profile = Profile(calls[:, len(REGION) :], reference, haploid)
    solution = solve_jointly(profile, Stop())
    assert solution.converged.all()
    np.testing.assert_allclose(solution.proportions, slow[0][len(REGION) :], atol=1e-3)
    ours = np.vstack([np.eye(3)[REGION], solution.proportions]), profile.likelihood.frequencies.T
    heights = [twin.log_likelihood(*both, calls, weights) for both in (ours, slow)]
    assert heights[0] > heights[1] - 0.005


@pytest.mark.parametrize("weight", [1, 0.5])
def test_one_persons_information_is_the_curvature_with_frequencies_refitted(weight):
    calls, reference = tiny_run(0, 1)
    shares, move = np.array([0.2, 0.3, 0.5]), np.array([1, -3, 2]) * 1e-3

    def height(own):
        everyone, weights = np.vstack([np.eye(3)[REGION], own]), np.r_[np.ones(24), weight]
        best = twin.expectation_maximisation(
            everyone, np.full((600, 3), 0.5), calls, weights, 1000, hold=True
        )
        return twin.log_likelihood(*best, calls, weights)

    profile = Profile(calls[:, -1:], reference, np.array([weight < 1]))
    assert profile.update_frequencies(shares[None]) == 0
    information = profile.information(shares[None], np.ones((1, 3), bool))[0]
    below, here, above = (height(shares + sign * move) for sign in (-1, 0, 1))
    slope = profile.gradients(shares[None]).sum(axis=1)[0] @ move
    assert slope == pytest.approx((above - below) / 2, rel=0.01)
    assert move @ information @ move == pytest.approx(2 * here - above - below, rel=0.01)


def test_a_fit_that_is_cut_short_fails_the_optimality_check(run):
    calls, _, reference = run
    profile = Profile(calls, reference, np.zeros(24, bool))
    assert not solve_jointly(profile, Stop(rounds=1)).converged.any()


def test_the_reported_value_is_the_mean_of_the_resamples(run):
    calls, truth, reference = run
    fitted = pickle.loads(pickle.dumps(fit(calls, reference, "supervised")))
    estimates = resample(fitted, 40, seed=1)
    for shares in (estimates.regions, estimates.continents):
        np.testing.assert_allclose(shares.estimate, shares.replicates.mean(axis=1), atol=1e-12)
        np.testing.assert_allclose(shares.replicates.sum(axis=2), 1)
        assert ((shares.low <= shares.estimate) & (shares.estimate <= shares.high)).all()
    assert (estimates.regions.low[truth == 0] == 0).mean() > 0.95
    assert (resample(fitted, 40, seed=1).regions.estimate == estimates.regions.estimate).all()
    assert (resample(fitted, 40, seed=2).regions.estimate != estimates.regions.estimate).any()
    assert np.isnan(resample(fitted, 0).regions.low).all()


@pytest.mark.parametrize("people", [1, 24])
def test_resamples_are_close_to_full_refits(run, people):
    calls, reference = run[0][:, :people], run[2]
    fitted = fit(calls, reference, "supervised")
    optimum = resample(fitted, 0).regions.estimate
    ours, refits = (
        resample(fitted, 20).regions.replicates,
        full_refits(calls, reference, optimum, 20),
    )
    moved = np.abs(refits - optimum[:, None]).sum()
    assert np.abs(ours - refits).sum() < moved / 3
    assert ours.std(axis=1).sum() == pytest.approx(refits.std(axis=1).sum(), rel=0.1)


def test_someone_without_calls_has_not_converged_and_moves_nobody(run):
    calls, _, reference = run
    blank = np.column_stack([calls, np.full(len(calls), -1, np.int8)])
    estimates = resample(fit(blank, reference, "supervised"), 0)
    assert estimates.converged.tolist() == [True] * 24 + [False]
    np.testing.assert_allclose(estimates.regions.estimate[:24], point(calls, reference), atol=1e-3)


def test_a_region_with_no_calls_at_some_snps_attracts_nobody(small_panel, run):
    _, members, region, _ = small_panel
    calls, truth, whole = run
    members = members.copy()
    members[::3, region == 2] = members[:20] = -1
    gappy = reference_of(members, region, 8)
    strangers = truth[:, 2] == 0
    before, after = point(calls, whole), point(calls, gappy)
    assert after[strangers, 2].mean() < before[strangers, 2].mean() + 0.02
    assert misassigned(after, truth) < misassigned(before, truth) + 0.03
    assert point(calls[:, strangers][:, :1], gappy)[0, 2] < 0.1


def test_a_region_with_no_references_left_gets_no_share(small_panel, run):
    _, members, region, reference = small_panel
    left = reference.without(members[:, region == 2], region[region == 2])
    estimates = resample(fit(run[0], left, "supervised"))
    assert estimates.converged.all()
    assert not estimates.regions.high[:, 2].any()


def test_the_reference_is_left_as_it_was(run):
    calls, _, reference = run
    before = pickle.dumps(reference)
    point(calls, reference)
    assert pickle.dumps(reference) == before


@pytest.mark.slow
def test_a_batch_runs_it_for_runs_of_many_and_of_one(lab):
    plate = lab.plate("plate", lab.people(range(4)))
    for size in (4, 1):
        settings = {"method": "supervised", "run_size": size}
        results = lab.submit(f"runs-of-{size}", plate, estimate=settings)
        assert results.samples["status"].tolist() == ["estimated"] * 4
        assert results.samples["run"].nunique() == 4 // size
        mean = results.ancestry["bootstrap"].mean("replicate")
        np.testing.assert_allclose(results.ancestry["estimate"], mean, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["single", "mixed"])
def test_real_people_get_admixtures_answers_and_ranges_like_those_of_refits(data, real_split, name):
    reference, (calls, truth) = real_split[0], real_split[1][name]
    people = pd.read_csv(data / f"accuracy/{name}.fam", sep=r"\s+", header=None)[1]
    theirs = pd.read_csv(data / "accuracy/admixture_supervised.tsv", sep="\t", index_col=0)
    theirs = theirs.loc[people].to_numpy()
    profile = Profile(calls, reference, np.zeros(96, bool))
    ours = solve_jointly(profile, Stop()).proportions
    # With 21 close regions there are several optima, and a person may be at another one.
    assert (np.abs(ours - theirs).max(axis=1) < 0.002).mean() > 0.85
    assert misassigned(ours, theirs) < 0.01
    nearest = solve_jointly(profile, Stop(), theirs / theirs.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(nearest.proportions, theirs, atol=0.002)

    measures = measure_supervised(calls, truth, reference)
    assert measures["zero coverage"] > 0.95
    assert measures["spread over that of refits"] == pytest.approx(1, abs=0.15)
    assert measures["distance between the means"] < 0.06
