import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.estimate import fit, leave_one_out, point_fit, resample
from pipeline.ancestry.frequencies import FREQUENCY_FLOOR, AlleleCounts, count_alleles
from pipeline.ancestry.reference import prepare_reference
from tests.reference import ancestry as naive

SNPS = 20_000


def drifted(rng, regions=6, snps=SNPS, drift=0.01):
    """Frequencies in two continents, whose regions alternate."""
    continents = rng.uniform(0.3, 0.7, (snps, 1)) + 0.08 * rng.normal(size=(snps, 2))
    own = np.sqrt(drift / 4) * rng.normal(size=(snps, regions))
    return (continents[:, np.arange(regions) % 2] + own).clip(0.01, 0.99)


def reference_of(truth, called, rng):
    called = np.broadcast_to(called, truth.shape).astype(np.int32)
    counts = AlleleCounts(rng.binomial(called, truth).astype(np.int32), called)
    variants = pd.DataFrame({"contig": ["1"] * len(truth), "position": 0})
    return prepare_reference(counts, variants, np.arange(truth.shape[1]) % 2)


def rebuilt_without(panel, gone):
    world, calls, region, reference = panel
    counts = count_alleles(np.delete(calls, gone, axis=1), np.delete(region, gone), 8)
    return prepare_reference(counts, world.variants, reference.region_continent)


def test_counts_skip_missing_calls():
    calls = np.array([[0, 2, 1], [-1, 1, -2]], np.int8)
    counts = count_alleles(calls, np.array([2, 0, 2]), 3)
    assert counts.alternate.tolist() == [[2, 0, 1], [1, 0, 0]]
    assert counts.called.tolist() == [[2, 0, 4], [2, 0, 0]]


def test_agrees_with_a_solution_for_each_snp():
    rng = np.random.default_rng(0)
    truth = drifted(rng, snps=4000, drift=0.03)
    # Whole regions are thinned or absent, several at a time.
    called = [8, 16, 24, 40, 80, 200] * rng.choice([1, 0.5, 0], truth.shape, p=[0.9, 0.03, 0.07])
    reference = reference_of(truth, called, rng)
    expected = naive.expected_frequencies(reference.counts.alternate, reference.counts.called)
    expected = expected.clip(FREQUENCY_FLOOR, 1 - FREQUENCY_FLOOR)
    np.testing.assert_allclose(reference.frequencies, expected, atol=0.003)


def test_small_regions_are_not_drained_by_large_ones():
    rng = np.random.default_rng(1)
    truth = drifted(rng)
    reference = reference_of(truth, [4, 10, 50, 50, 400, 400], rng)
    raw = reference.counts.alternate / reference.counts.called
    assert np.square(reference.frequencies - truth).mean() < np.square(raw - truth).mean() / 3
    origin = np.arange(60) % 6
    proportions = point_fit(rng.binomial(2, truth[:, origin]).astype(np.int8), reference)
    assert proportions[np.arange(60), origin].reshape(10, 6).mean(axis=0).min() > 0.65


def test_a_region_without_calls_at_many_snps_drags_nobody():
    rng = np.random.default_rng(2)
    truth = drifted(rng)
    called = np.full(truth.shape, 100)
    called[: SNPS // 2, 0] = called[SNPS // 2 :, 1] = called[::100] = 0
    reference = reference_of(truth, called, rng)
    # Half from each continent is just what a region filled in with pooled frequencies would be.
    shares = np.array([[1, 0, 0, 0, 0, 0], [0, 0, 0.5, 0.5, 0, 0]])
    calls = rng.binomial(2, truth @ shares.repeat(20, axis=0).T).astype(np.int8)
    means = point_fit(calls, reference).reshape(2, 20, 6).mean(axis=1)
    np.testing.assert_allclose(means, shares, atol=0.1)


def test_without_equals_a_rebuild_and_changes_nothing(small_panel):
    _, calls, region, reference = small_panel
    before, gone = reference.counts.called.copy(), [3, 4, 100, 239]
    smaller = reference.without(calls[:, gone], region[gone])
    rebuilt = rebuilt_without(small_panel, gone)
    np.testing.assert_array_equal(smaller.frequencies, rebuilt.frequencies)
    np.testing.assert_array_equal(reference.counts.called, before)
    assert reference.without(calls[:, :0], region[:0]) is reference


def test_leave_one_out_equals_rebuilding_for_each_person(small_panel):
    _, calls, region, reference = small_panel
    people = [0, 1, 50, 120, 239]
    quick = leave_one_out(calls[:, people], region[people], reference)
    for person, estimate in zip(people, quick, strict=True):
        slow = resample(fit(calls[:, [person]], rebuilt_without(small_panel, person)))
        np.testing.assert_allclose(estimate, slow.regions.estimate[0], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_many_small_regions_are_updated_as_a_rebuild_would_have_them():
    rng, sizes = np.random.default_rng(3), [1, 2, *[5] * 46]
    region, truth = np.repeat(np.arange(48), sizes), drifted(rng, 48, 6000, drift=0.02)
    calls = rng.binomial(2, truth[:, region]).astype(np.int8)
    calls[rng.random(calls.shape) < 0.02] = -1
    variants = pd.DataFrame({"contig": ["1"] * len(truth), "position": 0})
    reference = prepare_reference(count_alleles(calls, region, 48), variants, np.arange(48) % 2)
    people = [0, 1, *range(3, len(region), 30)]
    quick = leave_one_out(calls[:, people], region[people], reference)
    updates = reference.without_each(calls[:, people], region[people])
    for person, estimate, updated in zip(people, quick, updates, strict=True):
        rebuilt = reference.without(calls[:, [person]], region[[person]])
        error, change = (one.frequencies - rebuilt.frequencies for one in (updated, reference))
        assert error.std() < 0.25 * change.std()
        np.testing.assert_array_equal(updated.alleles, rebuilt.alleles)
        slow = resample(fit(calls[:, [person]], rebuilt), 0).regions.estimate[0]
        np.testing.assert_allclose(estimate, slow, atol=0.06)


@pytest.mark.filterwarnings("error")
def test_a_region_that_loses_every_member_gets_no_share(small_panel):
    _, calls, region, reference = small_panel
    gone = region == 4
    smaller = reference.without(calls[:, gone], region[gone])
    estimates = resample(fit(calls[:, gone], smaller))
    assert estimates.converged.all()
    assert not estimates.regions.high[:, 4].any()
    assert not estimates.regions.replicates[:, :, 4].any()
    np.testing.assert_allclose(estimates.regions.estimate.sum(axis=1), 1)
    assert not resample(fit(calls[:, :2], reference.without(calls, region))).converged.any()
