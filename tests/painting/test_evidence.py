import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.genotypes.packed import pack
from pipeline.painting.frequency import MOST_SNPS, frequency_evidence, thin
from pipeline.painting.haplotypes import pack_haplotypes
from pipeline.painting.linkage import linkage_evidence
from pipeline.painting.model import prepare_model
from pipeline.painting.regression import best_regression, cut_stretches
from pipeline.painting.weights import Blend, Weights, learn_weights
from pipeline.painting.windows import cut_windows
from tests.painting.known_tracts import SNPS, World, make_panel, shared_world
from tests.reference import painting as slow


@pytest.fixture(scope="module")
def model():
    return prepare_model(shared_world()[3])


@pytest.fixture(params=[0.02, 0.7])
def calls(request):
    calls = shared_world()[0].people([([0, 1], [2])])[0][:, 0]
    return np.where(np.random.default_rng(0).random(SNPS) < request.param, -1, calls).astype("i1")


@given(st.lists(st.tuples(st.integers(1, 3), st.floats(0, 50) | st.just(np.nan)), min_size=1))
def test_windows_hold_every_snp_once_and_stay_within_chromosomes(snps):
    chromosomes, centimorgans = map(np.array, zip(*sorted(snps, key=lambda s: s[0]), strict=True))
    windows = cut_windows(chromosomes, centimorgans)
    assert (windows.bounds[0], windows.bounds[-1]) == (0, len(snps))
    assert (np.diff(windows.bounds) >= 0).all()
    numbers = np.cumsum(windows.opens_chromosome)[windows.holding(np.arange(len(snps)))]
    np.testing.assert_equal(numbers - 1, np.unique(chromosomes, return_inverse=True)[1])


def test_thinning_keeps_all_of_a_sparse_window_and_spreads_over_a_dense_one():
    windows = cut_windows(np.zeros(2000), np.linspace(0, 2, 2000))
    called = np.r_[0:1000:50, 1000:2000]
    chosen = thin(called, windows)
    np.testing.assert_equal(chosen[:20], called[:20])
    assert len(chosen) == 20 + MOST_SNPS
    assert np.ptp(np.diff(chosen[20:])) == 1


def test_frequency_evidence_is_a_sum_over_snps_and_genotypes(model):
    rng = np.random.default_rng(0)
    snps = np.sort(rng.choice(SNPS, 500, replace=False))
    arguments = model.frequencies, model.windows, snps, rng.random((500, 3))
    np.testing.assert_allclose(frequency_evidence(*arguments), slow.frequency_evidence(*arguments))


def test_linkage_evidence_is_the_gaussian_likelihood_of_the_called_snps(model, calls):
    groups = np.random.default_rng(0).dirichlet(np.ones(model.groups.max() + 1), len(model.windows))
    dosages = np.where(calls < 0, np.nan, calls / 2).astype(np.float32)
    fast = linkage_evidence(model.linkage, model.frequencies, dosages, groups, 0.01)
    expected = slow.linkage_evidence(model, shared_world()[1], calls, groups, 0.01)
    np.testing.assert_allclose(fast, expected, rtol=2e-3, atol=1e-3)


def test_copying_is_the_forward_algorithm(model, calls):
    panel = shared_world()[1], model.members, model.windows
    bits, called = pack(calls[:, None]), calls >= 0
    sides = np.column_stack([calls > 0, calls > 1]).view(np.int8)
    expected = [slow.copied(*panel, side, called) for side in sides.T]
    np.testing.assert_allclose(model.copied(bits, pack_haplotypes(sides))[0], expected, atol=1e-9)


def test_diplotype_evidence_sums_over_every_pair_of_haplotypes(model, calls):
    fast = model.diplotype_evidence(pack(calls[:, None]))[0]
    np.testing.assert_equal(fast, fast.mT)
    expected = slow.diplotype_evidence(model, shared_world()[1], calls)
    fast, expected = (each - each.mean(axis=(1, 2), keepdims=True) for each in (fast, expected))
    assert np.std(fast - expected) < 0.2 * np.std(expected)  # Unlikely pairs are passed over.


def test_haplotypes_get_weight_only_where_they_are_shared():
    assert shared_world()[4].blend_at(1).diplotypes > 0.05
    assert shared_world()[4].blend_at(1, phased=True).copying > 0.1
    unlinked = learn_weights(*make_panel(*World.simulate(stay=1).references(20)))
    assert not unlinked.uses_phase
    assert unlinked.blend_at(1).diplotypes == 0
    assert unlinked.blend_at(1).frequency + unlinked.blend_at(1).linkage > 0.6


@pytest.mark.parametrize("bias", [0, 0.05])
def test_the_regression_finds_the_weight_and_any_bias_and_drops_noise(bias):
    rng = np.random.default_rng(0)
    source = rng.choice(3, 60, p=[0.6, 0.2, 0.2])
    scores = rng.normal(0, 0.2, (60, 2, 1000, 3))
    scores[:, 0] += 0.04 * np.eye(3)[source, None] + [bias, -bias, 0]
    stretches = cut_stretches(2 * scores, source, np.ones(1000), np.zeros(3, int))
    best = best_regression(stretches, np.zeros(2))
    assert best.weights == pytest.approx([0.5, 0], abs=0.04)
    assert best.offsets == pytest.approx([-bias, bias, 0], abs=0.008 if bias else 0)


def test_weights_suit_the_snps_that_a_person_has():
    weights = shared_world()[4]
    dense, sparse = (weights.frequency_alone_at(coverage, False) for coverage in (1, 0.1))
    assert dense < sparse
    assert dense < weights.frequency_alone_at(1, True)
    assert weights.blend_at(0) == Blend(1, 0, 0, 0)
    assert weights.blend_at(0.3).copying == 0


def test_panels_without_haplotypes_or_people_weigh_frequencies_alone():
    panel, calls = make_panel(*shared_world()[1:3])
    old = replace(panel, haplotypes=None)
    counts = replace(old, sample_source=np.zeros(0, int))
    for weights in (learn_weights(old, calls), learn_weights(counts, calls[:0])):
        frequency, *others = weights.blend_at(1)
        assert 0.1 < frequency < 0.8
        assert not any(others)


def test_weights_survive_json():
    weights = shared_world()[4]
    again = Weights.from_dict(json.loads(json.dumps(weights.to_dict())))
    np.testing.assert_equal(vars(again), vars(weights))
