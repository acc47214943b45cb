from dataclasses import astuple

import numpy as np
import pytest

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.shares import by_continent
from pipeline.evaluation.measures import misassigned
from pipeline.genotypes.packed import pack, unpack
from pipeline.painting import sampler
from pipeline.painting.haplotypes import unpack_haplotypes
from pipeline.painting.model import prepare_model
from pipeline.painting.painting import _coverage, painted_estimates, phase_for_painting
from pipeline.painting.phasing import GivenPhase
from pipeline.painting.weights import learn_weights
from pipeline.painting.windows import Windows
from tests.painting.known_tracts import (
    CHROMOSOME,
    CONTINENT,
    SNPS,
    along,
    make_panel,
    painted,
    right,
    shared_world,
)
from tests.reference.painting import posterior_pairs

UNMIXED = [([k], [k]) for k in range(4)]
CROSSED = [([0], [2]), ([1], [3]), ([0, 1], [2, 3]), ([1], [0, 3])]
ALIKE = [([0, 2], [0, 2]), ([1, 3], [1, 3]), ([0, 1, 2], [0, 1, 2]), ([2, 3], [2, 3])]


@pytest.fixture(scope="module")
def people():
    return shared_world()[0].people(UNMIXED + CROSSED + ALIKE)


@pytest.fixture(scope="module")
def paintings(people):
    return painted(people[0], *shared_world()[3:])


def true_shares(truth):
    return np.eye(4)[truth].mean(axis=-2)


@pytest.mark.parametrize("phased", [False, True])
def test_the_sampler_draws_from_the_posterior(monkeypatch, phased):
    monkeypatch.setattr(sampler, "DRAWS", 40_000)
    rng = np.random.default_rng(0)
    windows = Windows(np.arange(11), np.arange(10) % 5 == 0, 8)
    evidence = rng.normal(0, 1.1 if phased else 0.35, (len(windows), 3, 3))
    evidence += 0 if phased else evidence.mT
    popularity = np.array([1, 0.8, 0.2])
    distances = np.array([[0, 1, 9], [1, 0, 5], [9, 5, 0.0]])
    paths = sampler.draw_paintings(
        evidence, windows, distances, np.zeros(3, int), popularity, phased
    )
    drawn = np.eye(9)[3 * paths[:, 0] + paths[:, 1]].mean(axis=0).reshape(evidence.shape)
    exact = posterior_pairs(evidence, windows, rng, 20_000, popularity, phased)
    assert np.abs(drawn + drawn.mT - exact - exact.mT).max() < 0.04
    assert exact.max() < 0.8  # So the evidence has left the prior something to decide.


def test_a_sound_phase_in_the_file_is_followed_and_a_random_one_is_not():
    world, _, _, panel, weights = shared_world()
    rng, first = np.random.default_rng(0), world.phased_people(ALIKE)[0][:, 0].T
    calls = world.people(ALIKE)[0]
    given = np.where(rng.random(calls.shape) < [0, 0.03, 0.5, 0], -1, first)
    given[:, 3] = np.where(calls[:, 3] == 1, rng.integers(2, size=SNPS), given[:, 3])
    people = pack(calls), Assays.exact(np.zeros(4, bool)), prepare_model(panel), weights
    phased = phase_for_painting(*people, np.zeros(0, int), GivenPhase.from_alleles(given))
    assert [each.from_file for each in phased] == [True, True, False, False]
    whole, gappy = (unpack_haplotypes(each.haplotypes, SNPS)[:, 0] for each in phased[:2])
    np.testing.assert_equal(whole, first[:, 0])
    assert np.mean(gappy != first[:, 1]) < 0.003


def test_switch_errors_in_a_file_are_not_painted_as_tracts():
    world, _, _, panel, weights = shared_world()
    (sides,), _ = world.phased_people([([0], [2])])
    first = np.where(np.arange(SNPS) // 400 % 2, *sides)
    calls = sides.sum(axis=0, dtype=np.int8)
    (painting,) = painted(calls[:, None], panel, weights, first_alleles=first[:, None])
    assert (np.ptp(along(painting, "region") // 2, axis=1) == 0).all()


def test_shares_and_segments_are_near_the_truth(people, paintings):
    truth = true_shares(people[1]).mean(axis=1)
    estimate, low, high = np.stack([each.regions for each in paintings], axis=1)
    assert misassigned(estimate, truth)[:4].max() < 0.02
    assert misassigned(estimate, truth).mean() < 0.06
    assert ((low <= truth + 1e-9) & (truth <= high + 1e-9))[truth > 0].mean() > 0.85
    correct = np.array(
        [right(along(p, "region"), t) for p, t in zip(paintings, people[1], strict=True)]
    )
    stated = np.array([along(each, "probability") for each in paintings])
    assert correct.mean() > 0.88
    assert stated.mean() == pytest.approx(correct.mean(), abs=0.04)


def test_the_sides_are_sure_only_where_the_parents_differ(people, paintings):
    for painting, truth in zip(paintings[4:8], true_shares(people[1])[4:8], strict=True):
        assert min(misassigned(painting.parents, way).mean() for way in (truth, truth[::-1])) < 0.2
    certainty = np.array([each.side_certainty for each in paintings])
    assert np.isnan(certainty[:4]).all()
    assert certainty[4:7].min() > 0.95
    assert certainty[8:11].mean() < certainty[4:7].min() - 0.05


def test_every_figure_agrees_with_the_others(paintings):
    for painting in paintings:
        (estimate, low, high), continents = painting.regions, painting.continents
        assert (low <= estimate).all()
        assert (estimate <= high).all()
        assert (high <= continents[2][CONTINENT] + 1e-9).all()
        assert (high <= 1 - (low.sum() - low) + 1e-9).all()
        np.testing.assert_allclose(by_continent(estimate, CONTINENT), continents[0])
        np.testing.assert_allclose(painting.parents.sum(axis=1), 1, atol=1e-6)
        np.testing.assert_allclose(painting.parents.mean(axis=0), estimate, atol=1e-6)
        segments = painting.segments
        np.testing.assert_equal(segments.start[1:], segments.stop[:-1] % SNPS)
        np.testing.assert_equal(CHROMOSOME[segments.start], CHROMOSOME[segments.stop - 1])
        assert (segments.probability <= segments.continent_probability).all()


def test_a_result_depends_on_nobody_else(people, paintings):
    alone = painted(people[0][:, [10]], *shared_world()[3:])[0]
    np.testing.assert_equal(astuple(alone), astuple(paintings[10]))


def test_a_result_does_not_depend_on_the_order_of_regions(people, paintings):
    _, alleles, regions, _, _ = shared_world()
    number = np.array([2, 0, 3, 1])
    panel, calls = make_panel(alleles, number[regions], continent=np.array([1, 0, 1, 0]))
    renamed = painted(people[0][:, 6:], panel, learn_weights(panel, calls))
    for ours, theirs in zip(paintings[6:], renamed, strict=True):
        np.testing.assert_allclose(theirs.regions[:, number], ours.regions, atol=1e-9)
        np.testing.assert_equal(theirs.segments.region, number[ours.segments.region])


def test_references_left_out_are_as_if_never_there():
    _, alleles, regions, panel, weights = shared_world()
    calls = unpack(make_panel(alleles, regions)[1][[0, 31]], SNPS)
    without = painted(calls, panel.without(np.array([0, 31]), calls), weights, without=[0, 31])
    kept = np.delete(np.arange(len(regions)), [0, 31])
    smaller, _ = make_panel(alleles.reshape(SNPS, -1, 2)[:, kept].reshape(SNPS, -1), regions[kept])
    np.testing.assert_equal(
        *([astuple(p) for p in each] for each in (without, painted(calls, smaller, weights)))
    )


def test_sources_are_summed_into_their_region(people, paintings):
    _, alleles, regions, _, weights = shared_world()
    panel, _ = make_panel(alleles, regions, [0, 0, 1, 2], np.array([0, 1, 1]))
    for merged, apart in zip(
        painted(people[0][:, 6:8], panel, weights), paintings[6:], strict=False
    ):
        first, second, *rest = apart.regions[0]
        np.testing.assert_allclose(merged.regions[0], [first + second, *rest], atol=0.01)


def test_a_region_with_no_references_left_gets_no_share(people):
    _, alleles, regions, panel, weights = shared_world()
    gone = np.flatnonzero(regions == 1)
    calls = unpack(make_panel(alleles, regions)[1][gone], SNPS)
    (painting,) = painted(people[0][:, [1]], panel.without(gone, calls), weights, without=gone)
    assert painting.regions[0, 1] == 0
    assert painting.regions[0, 0] > 0.9


@pytest.mark.parametrize(("kept", "widest", "narrowest"), [(0.5, 0.25, 0), (0.01, 1, 0.3)])
def test_pseudo_haploid_calls_give_ranges_as_wide_as_they_must_be(people, kept, widest, narrowest):
    rng = np.random.default_rng(0)
    calls = np.tile(people[0], 3)
    calls = (2 * (rng.random(calls.shape) < calls / 2)).astype(np.int8)
    calls[rng.random(calls.shape) > kept] = -1
    _, low, high = np.stack([p.continents for p in painted(calls, *shared_world()[3:], True)], 1)
    truth = np.tile(by_continent(true_shares(people[1]).mean(axis=1), CONTINENT), (3, 1))
    assert ((low <= truth + 1e-9) & (truth <= high + 1e-9)).mean() > 0.9
    assert narrowest < (high - low).mean() < widest


def test_a_panel_of_one_region_paints_everything_with_it(people):
    _, alleles, regions, _, _ = shared_world()
    panel, calls = make_panel(alleles, 0 * regions, [0], np.array([0]))
    (painting,) = painted(people[0][:, :1], panel, learn_weights(panel, calls))
    np.testing.assert_allclose(painting.regions, 1, atol=0.01)
    assert len(painting.segments.region) == 2 * len(set(CHROMOSOME))


def test_the_bootstrap_varies_about_the_estimate(paintings):
    model = prepare_model(shared_world()[3])
    regions = painted_estimates(paintings, model, 100, seed=0).regions
    np.testing.assert_allclose(regions.replicates.sum(axis=2), 1)
    assert np.abs(regions.replicates.mean(axis=1) - regions.estimate).max() < 0.06
    assert regions.replicates[8].std(axis=0).max() > 0.02
    assert painted_estimates(paintings, model, 0, seed=0).regions.replicates.shape == (12, 0, 4)


def test_a_file_of_common_snps_is_weighted_by_its_variation_and_not_its_number(people):
    model = prepare_model(shared_world()[3])
    common = model.variation >= np.median(model.variation)
    by_chance = np.random.default_rng(0).random(SNPS) < common.mean()
    calls = np.where(np.column_stack([common, by_chance, common | True]), people[0][:, :1], -1)
    shares = [_coverage(own, model) for own in pack(calls.astype(np.int8))]
    heterozygosity = (model.frequencies * (1 - model.frequencies)).sum(axis=0)
    expected = heterozygosity[common].sum() / heterozygosity.sum()
    assert expected > common.mean() + 0.05
    assert shares == pytest.approx([expected, common.mean(), 1], abs=0.02)
