import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.dataset import ABSENT, MISSING, Genotypes
from pipeline.qc.probes import mark_unassayed

SNPS = 20_000


def call_rates(missing, absent=False, ids="rs1"):
    """Each person's call rate, and who is alone on an array, given their no-calls."""
    calls = np.where(absent, ABSENT, np.where(missing, MISSING, 1)).astype(np.int8)
    variants = pd.DataFrame({"id": ids, "contig": ["1"] * SNPS})
    samples = pd.DataFrame({"sample_id": range(calls.shape[1])})
    marked, alone = mark_unassayed(Genotypes(variants, samples, calls, merged=np.any(absent)))
    return (marked.calls >= 0).sum(axis=0) / (marked.calls != ABSENT).sum(axis=0).clip(1), alone


def no_calls(*rates):
    return np.random.default_rng(0).random((SNPS, len(rates))) < rates


def probes(start, stop):
    return ((np.arange(SNPS) % 100 >= start) & (np.arange(SNPS) % 100 < stop))[:, None]


@pytest.mark.parametrize(
    "rates", [(0.004,) * 2, (0.04,) * 8, (0.004, 0.004, 0.1, 0.6, 1), (0.08,) * 96], ids=str
)
@pytest.mark.parametrize("dead", [6, 30])
def test_dead_probes_count_for_nobody(rates, dead):
    measured, alone = call_rates(no_calls(*rates) | probes(0, dead))
    np.testing.assert_allclose(measured, 1 - np.array(rates), atol=0.015)
    assert not alone.any()


@pytest.mark.parametrize(
    "rates", [(0.1,), (0.07, 0.07), (0.85,) * 8, (0.98, 0.98, 0), (1, 1), (0, 0.5)], ids=str
)
def test_no_calls_that_coincide_by_chance_still_count(rates):
    missing = no_calls(*rates)
    np.testing.assert_array_equal(call_rates(missing)[0], (~missing).mean(axis=0))


def test_a_lone_sample_is_spared_intensity_only_probes():
    ids = np.where(probes(0, 6)[:, 0], "cnvi01", "rs1")
    assert call_rates(probes(0, 6), ids=ids)[0] == 1


@pytest.mark.parametrize(
    ("first", "second", "on_second"),
    [((0, 10), (10, 20), 2), ((0, 0), (0, 40), 3), ((0, 50), (50, 95), 4)],
    ids=["overlapping", "one within the other", "nearly apart"],
)
def test_each_person_is_measured_on_their_own_array(first, second, on_second):
    rates = (0.1, *[0.004] * 8, 0.1)
    array = np.arange(10) >= 9 - on_second
    measured, alone = call_rates(
        no_calls(*rates) | np.where(array, probes(*second), probes(*first))
    )
    np.testing.assert_allclose(measured, 1 - np.array(rates), atol=0.01)
    assert not alone.any()


def test_two_samples_that_fail_alike_are_not_an_array():
    measured, _ = call_rates(no_calls(*[0.002] * 8) | (probes(0, 10) & (np.arange(8) < 2)))
    assert measured[:2].max() < 0.91


def test_the_only_sample_from_an_array_is_pointed_out():
    missing = no_calls(*[0.002] * 8) | np.where(np.arange(8) == 3, probes(0, 10), probes(10, 20))
    measured, alone = call_rates(missing)
    assert measured.min() > 0.99
    assert np.flatnonzero(alone).tolist() == [3]


def test_a_bad_download_is_not_excused_by_files_that_lack_its_probes():
    absent = probes(0, 50) & (np.arange(6) > 0)
    measured, _ = call_rates(probes(0, 10) & (np.arange(6) == 0), absent)
    assert measured.tolist() == [0.9] + [1] * 5
