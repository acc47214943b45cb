import pickle
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import fit, point_fit, resample
from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.ancestry.shares import by_continent
from tests.ancestry.known_people import assert_ranges_agree, simulated_panel

pytestmark = pytest.mark.filterwarnings("error")


def assert_coherent(estimates, continent):
    for shares in (estimates.regions, estimates.continents):
        np.testing.assert_allclose(shares.estimate.sum(axis=1), 1, atol=1e-6)
        np.testing.assert_allclose(shares.replicates.sum(axis=2), 1, atol=1e-6)
        assert (np.diff([shares.low, shares.estimate, shares.high], axis=0) >= 0).all()
        assert (shares.low >= 0).all()
        assert (shares.high <= 1).all()
    totals = by_continent(estimates.regions.estimate, continent)
    np.testing.assert_allclose(estimates.continents.estimate, totals)
    assert_ranges_agree(estimates.regions, estimates.continents, continent)


def test_a_person_gets_the_same_result_alone_and_in_any_position(real_split):
    reference, sets = real_split
    calls = sets["mixed"][0][:, :11]
    plate = resample(fit(calls, reference), seed=5)
    assert_coherent(plate, reference.region_continent)
    order = np.random.default_rng(0).permutation(11)
    shuffled = resample(fit(np.asfortranarray(calls[:, order]), reference), seed=5)
    for position, person in enumerate(order):
        alone = resample(fit(calls[:, [person]], reference), seed=5)
        for level in ("regions", "continents"):
            results = (vars(getattr(run, level)).values() for run in (plate, shuffled, alone))
            for usual, moved, single in zip(*results, strict=True):
                np.testing.assert_allclose(moved[position], usual[person], atol=1e-9)
                np.testing.assert_allclose(single[0], usual[person], atol=1e-9)


def test_the_number_of_blas_threads_changes_nothing(real_split):
    reference, sets = real_split
    calls = sets["mixed"][0][:, :4]
    variants = pd.DataFrame({"contig": ["1"] * len(calls), "position": 0})
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            again = prepare_reference(reference.counts, variants, reference.region_continent)
            results.append(astuple(resample(fit(calls, again)).regions))
    np.testing.assert_equal(*results)


def test_rounding_noise_barely_moves_an_estimate_or_a_range(real_split):
    reference, sets = real_split
    calls = sets["mixed"][0][:, [8, 27, 34, 45, 75, 82]]  # Those whom it moves most.
    noise = np.random.default_rng(0).normal(1, 6e-8, reference.frequencies.shape)
    nudged = replace(reference, frequencies=reference.frequencies * noise)
    first, second = (resample(fit(calls, each), 0).regions for each in (reference, nudged))
    assert np.abs(np.subtract(astuple(first)[:3], astuple(second)[:3])).max() < 0.01


def test_the_order_of_regions_changes_nothing(real_split):
    reference, sets = real_split
    calls, order = sets["mixed"][0][:, :8], np.random.default_rng(0).permutation(21)
    counts = AlleleCounts(reference.counts.alternate[:, order], reference.counts.called[:, order])
    variants = pd.DataFrame({"contig": ["1"] * len(calls), "position": 0})
    renamed = prepare_reference(counts, variants, 4 - reference.region_continent[order])
    renamed = replace(renamed, block=reference.block)
    ours, theirs = (resample(fit(calls, each), 5).regions for each in (reference, renamed))
    for before, after in zip(astuple(ours), astuple(theirs), strict=True):
        np.testing.assert_allclose(after, before[..., order], atol=1e-5)


def test_the_supervised_method_has_ranges_that_agree(real_split):
    reference, sets = real_split
    estimates = resample(fit(sets["single"][0][:, ::8], reference, "supervised"))
    assert_ranges_agree(estimates.regions, estimates.continents, reference.region_continent)


def test_the_seed_changes_only_the_replicates_and_a_fit_survives_pickling(small_panel):
    _, calls, _, reference = small_panel
    fitted = fit(np.where(np.arange(6000)[:, None] % 2, calls[:, :3], calls[:, -3:]), reference)
    first, other = resample(fitted, 10, seed=1).regions, resample(fitted, 10, seed=2).regions
    again = resample(pickle.loads(pickle.dumps(fitted)), 10, seed=1).regions
    np.testing.assert_equal(astuple(first), astuple(again))
    np.testing.assert_equal(astuple(first)[:3], astuple(other)[:3])
    assert np.abs(first.replicates - other.replicates).max() > 0.01
    assert resample(fitted, 0).continents.replicates.shape == (3, 0, 4)


@pytest.mark.parametrize(("snps", "regions"), [(3000, 1), (3000, 2), (3000, 100), (60, 5)])
def test_any_number_of_regions_of_two_people(snps, regions):
    _, calls, region, reference = simulated_panel(
        snps, regions, 2 * regions, np.random.default_rng(1)
    )
    estimates = resample(fit(calls[:, :1], reference.without(calls[:, :1], region[:1])))
    assert estimates.converged.all()
    assert_coherent(estimates, reference.region_continent)


def test_identical_regions_get_ranges_that_say_so(small_panel):
    world, calls, region, _ = small_panel
    halved = np.where((region == 0) & (np.arange(240) % 2 == 1), 8, region)
    counts = count_alleles(calls[:, 1:], halved[1:], 9)
    reference = prepare_reference(counts, world.variants, np.array([0, 1, 2, 0, 2, 3, 0, 1, 0]))
    estimates = resample(fit(calls[:, :1], reference))
    assert estimates.converged.all()
    assert not estimates.regions.low[0, [0, 8]].any()
    assert estimates.regions.high[0, [0, 8]].min() > 0.7
    assert estimates.continents.low[0, 0] > 0.85


def test_people_without_calls_and_plates_without_people(small_panel):
    _, calls, _, reference = small_panel
    calls = np.column_stack([np.full(6000, -1, np.int8), calls[:, 0]])
    estimates = resample(fit(calls, reference))
    assert estimates.converged.tolist() == [False, True]
    assert_coherent(estimates, reference.region_continent)
    assert point_fit(calls[:, :0], reference).shape == (0, 8)
    assert resample(fit(calls[:, :0], reference)).regions.replicates.shape == (0, 40, 8)


def test_pseudo_haploid_calls_give_wider_ranges_that_still_hold(real_split):
    reference, sets = real_split
    calls, truth = (sets["mixed"][0][:, :16], sets["mixed"][1][:16])
    one_allele = 2 * np.random.default_rng(0).integers(2, size=calls.shape, dtype=np.int8)
    haploid = np.where(calls == 1, one_allele, calls)
    full = resample(fit(calls, reference), 0)
    half = resample(fit(haploid, reference, assays=Assays.exact(np.ones(16, bool))), 0)
    present = by_continent(truth, reference.region_continent) > 0.1
    widths = [(each.continents.high - each.continents.low)[present].mean() for each in (full, half)]
    # Half the information gives the root of 2, less what the other continents' ranges rule out.
    assert 1.2 < widths[1] / widths[0] < 1.55
    assert ((half.regions.low <= truth) & (truth <= half.regions.high))[truth > 0].mean() > 0.85
