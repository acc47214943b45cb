from dataclasses import replace

import numpy as np
import pytest

from pipeline.ancestry.assays import BOTH_ALLELES, DROPOUT, RATES, Assays, transitions
from pipeline.ancestry.error_rates import fit_error_rates, rate_metrics
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.shares import by_continent
from pipeline.genotypes.align import usable_variants
from pipeline.genotypes.read import read_genotypes
from tests.ancestry.degraded import estimated, miscalled, one_read, sequenced
from tests.ancestry.known_people import misassigned
from tests.reference.ancestry import genotype_likelihoods, inexact_log_likelihoods


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def real(data, real_split):
    """16 held-out people's calls, the panel's SNPs and reference, and their clean estimates."""
    reference, sets = real_split
    variants = read_genotypes(data / "1kg/1kg.bed").variants
    calls = sets["single"][0][:, ::6]
    clean = resample(fit(calls, reference), 0).continents.estimate
    return calls, variants.iloc[usable_variants(variants)], reference, clean


@pytest.mark.parametrize("with_likelihoods", [False, True])
def test_derivatives_and_likelihoods_agree_with_the_definition(rng, with_likelihoods):
    snps, regions = 700, 3
    calls = rng.integers(-1, 3, (snps, 1), np.int8)
    frequencies, shares = rng.uniform(0.05, 0.95, (snps, regions)), np.array([0.2, 0.5, 0.3])
    phred = rng.integers(0, 30, (3, snps), np.uint8) if with_likelihoods else None
    changes, rates = rng.integers(-1, 2, snps, np.int8), np.array([0.02, 0.01, 0.05, 0.3])
    assays = Assays(np.zeros(1, bool), rates[None], (phred,), changes)
    seen = np.flatnonzero(calls[:, 0] >= 0)
    stated = 10 ** (phred.T[seen] / -10) if with_likelihoods else np.eye(3)[calls[seen, 0]]
    np.testing.assert_allclose(
        assays.genotype_likelihoods(0, calls[:, 0], seen),
        genotype_likelihoods(stated, changes[seen], rates),
        atol=1e-6,
    )

    def terms(step):
        moved = shares + step[:regions] - shares * step[:regions].sum()
        own = genotype_likelihoods(stated, changes[seen], rates + step[regions:])
        return inexact_log_likelihoods(own, frequencies[seen] @ moved)

    steps = 1e-6 * np.eye(regions + len(RATES))
    scores = np.array([(terms(step) - terms(-step)) / 2e-6 for step in steps])
    likelihood = Likelihood.of(calls, frequencies, assays=assays)
    gradients, information = likelihood.inexact_derivatives(
        np.arange(1), shares[None], np.ones((1, len(steps)), bool), likelihood.tiles()
    )
    np.testing.assert_allclose(gradients[0].sum(axis=0), scores.sum(axis=1), rtol=1e-3, atol=0.01)
    np.testing.assert_allclose(information[0], scores @ scores.T, rtol=1e-3, atol=0.01)


def test_clean_people_are_taken_as_they_are(real):
    calls, variants, reference, clean = real
    assays, estimates = estimated(calls, variants, reference)
    assert assays.is_exact.mean() >= 0.9
    assert misassigned(estimates.continents.estimate, clean) < 0.001


@pytest.mark.parametrize(("kind", "rate"), [("any", 0.01), ("one", 0.02), ("opposite", 0.01)])
def test_wrong_calls_do_not_become_ancestry(real, rng, kind, rate):
    calls, variants, reference, clean = real
    wrong = miscalled(calls, rate, rng, kind)
    assays, estimates = estimated(wrong, variants, reference)
    assert misassigned(resample(fit(wrong, reference), 0).continents.estimate, clean) > 0.04
    assert misassigned(estimates.continents.estimate, clean) < 0.015
    assert assays.error_rate.mean() == pytest.approx(rate, abs=0.005)
    assert assays.damage.mean() < 0.002


@pytest.mark.parametrize(("missing", "damage"), [(0.5, 0), (0.5, 0.1), (0.95, 0), (0.95, 0.1)])
def test_ranges_hold_the_continent_of_sparse_damaged_samples(
    real, real_split, rng, missing, damage
):
    calls, variants, reference, _ = real
    truth = by_continent(real_split[1]["single"][1][::6], reference.region_continent)
    assays, estimates = estimated(
        one_read(calls, variants, rng, missing, damage), variants, reference
    )
    assert (estimates.continents.high[truth > 0] > 0.99).mean() >= 0.9
    assert misassigned(estimates.continents.estimate, truth) < 0.04
    assert assays.damage.mean() == pytest.approx(damage, abs=0.01)


def test_ranges_hold_the_continents_of_mixed_people_with_few_snps(real, real_split, rng):
    _, variants, reference, _ = real
    calls, truth = real_split[1]["mixed"]
    truth = by_continent(truth[::3], reference.region_continent)
    found = estimated(one_read(calls[:, ::3], variants, rng, 0.95), variants, reference)[
        1
    ].continents
    assert ((found.low <= truth + 1e-4) & (truth - 1e-4 <= found.high))[truth > 0].mean() >= 0.87


def test_exchanged_alleles_too_few_to_be_refused_move_no_continent(real, rng):
    calls, variants, reference, clean = real
    exchanged = np.where((rng.random((len(calls), 1)) < 0.03) & (calls >= 0), 2 - calls, calls)
    found = estimated(exchanged, variants, reference)[1].continents
    assert np.abs(found.estimate - clean).max() < 0.03


def test_damage_has_a_true_standard_error(real, rng):
    calls, variants, reference, _ = real
    reads = one_read(np.tile(calls, 3), variants, rng, 0.8, 0.05)
    exact = Assays.exact(np.ones(48, bool), transitions=transitions(variants))
    found = rate_metrics(reads, reference, *fit_error_rates(reads, reference, exact))
    assert 0.7 < ((found["damage"] - 0.05) / found["damage_se"]).std() < 1.4


@pytest.mark.parametrize(("depth", "damage"), [(0.5, 0), (3, 0.05)])
def test_likelihoods_give_what_the_true_genotypes_do(real, rng, depth, damage):
    calls, variants, reference, clean = real
    phred = sequenced(calls, variants, rng, depth, damage)
    assays, estimates = estimated(None, variants, reference, phred)
    assert misassigned(estimates.continents.estimate, clean) < 0.025
    assert (assays.damage.mean() > 0.03) == (damage > 0)


def test_lost_heterozygotes_are_not_taken_for_errors(real, rng):
    calls, variants, reference, clean = real
    shallow = np.where(
        rng.random(calls.shape) < 0.6, one_read(calls, variants, rng, error=0), calls
    )
    assays, estimates = estimated(shallow, variants, reference)
    assert assays.rates[:, DROPOUT].mean() == pytest.approx(0.6, abs=0.03)
    assert assays.rates[:, BOTH_ALLELES].mean() < 0.001
    assert not assays.sound_diploid.any()
    assert misassigned(estimates.continents.estimate, clean) < 0.02


def test_rates_do_not_depend_on_the_company(real, rng):
    calls, variants, reference, _ = real
    kinds = [calls[:, :1], miscalled(calls[:, 1:2], 0.02, rng), np.full_like(calls[:, :1], -1)]
    plate = np.hstack([*kinds, one_read(calls[:, 2:4], variants, rng, 0.5, 0.05)])
    exact = Assays.exact(np.arange(5) >= 3, transitions=transitions(variants))
    together, _ = fit_error_rates(plate, reference, exact)
    for person in range(5):
        alone, _ = fit_error_rates(plate[:, [person]], reference, exact[person : person + 1])
        assert (alone.rates[0] == together.rates[person]).all()
    assert together.is_exact.tolist() == [True, False, True, False, False]


def test_without_transitions_no_damage_is_reported(real, rng):
    calls, variants, reference, _ = real
    reads = one_read(calls[:, :2], variants, rng)
    exact = Assays.exact(np.ones(2, bool), transitions=np.zeros(len(calls), np.int8))
    found = rate_metrics(reads, reference, *fit_error_rates(reads, reference, exact))
    assert found["damage"].isna().all()
    assert (found["error_rate"] < 0.005).all()


def test_the_supervised_method_drops_a_damaged_samples_transitions(real, rng):
    calls, variants, reference, clean = real
    reads = one_read(calls[:, :6], variants, rng, 0, 0.05)
    assays, _ = estimated(reads, variants, reference)
    errors = [
        misassigned(
            resample(fit(reads, reference, "supervised", a), 0).continents.estimate, clean[:6]
        )
        for a in (assays, replace(assays, transitions=None))
    ]
    assert errors[0] < 0.05 < errors[1]
