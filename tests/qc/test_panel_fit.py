import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.genotypes.read import read_genotypes
from pipeline.qc.panel_fit import fit_metrics, parental_gaps
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed, children, unmixed
from pipeline.simulation.world import simulate_world
from tests.qc.known_faults import error_counts
from tests.reference.qc import fit_measures, widest_gap

WORLD = simulate_world(12_000, 6, sex_chromosomes=False)
NIGERIA, EAST_ASIA = 1, 2
MEASURES = ["heterozygosity_excess", "panel_agreement", "misaligned_share"]
ADMIXED = ["ASW", "ACB", "MXL", "MEX", "PUR", "CLM"]


def measure(calls, shares, frequencies=WORLD.frequencies):
    return fit_metrics(calls, frequencies, shares, np.zeros(len(shares), bool))


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from("CF"))
def test_measures_match_their_definitions(seed, order):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([0.3] * 6, 3)
    calls = rng.binomial(2, WORLD.frequencies @ shares.T * 0.999).astype(np.int8, order=order)
    spoilt = rng.random(calls.shape) < [0, 0.1, 0.5]
    calls[spoilt] = rng.integers(-2, 3, spoilt.sum())
    measured, gaps = measure(calls, shares), parental_gaps(WORLD.frequencies.T, shares)
    for person, row in measured.iterrows():
        expected = fit_measures(calls[:, person], WORLD.frequencies, shares[person], gaps[person])
        np.testing.assert_allclose(row[MEASURES], expected, atol=1e-3)
        assert row["snps_used"] == (calls[:, person] >= 0).sum()


@given(st.integers(0, 2**32))
def test_the_parents_are_possible_and_nearly_the_furthest_apart(seed):
    shares = np.random.default_rng(seed).dirichlet([0.4] * 6)
    frequencies = WORLD.frequencies[:2000].astype(float)
    (gap,) = parental_gaps(frequencies.T, shares[None])
    assert abs(gap.sum()) < 1e-9
    assert (abs(gap) <= shares + 1e-9).all()
    shortfall = widest_gap(frequencies, shares) - np.sum((frequencies @ gap) ** 2)
    p = frequencies @ shares
    assert -1e-9 < shortfall / np.sum(p * (1 - p)) < 0.015


def test_a_child_of_two_continents_has_no_excess_and_a_mixture_has():
    rng = np.random.default_rng(0)
    mothers, fathers = unmixed([NIGERIA] * 20, rng, False), unmixed([EAST_ASIA] * 20, rng, True)
    child = children(mothers, fathers, rng)
    excess = measure(genotype(WORLD, child).calls[:, :], child.shares(6))["heterozygosity_excess"]
    assert abs(excess.mean()) < 0.01
    mixed = genotype(WORLD, fathers, contaminants=fathers[::-1], contamination=0.3)
    assert measure(mixed.calls[:, :], fathers.shares(6))["heterozygosity_excess"].min() > 0.15


def test_neither_plate_mates_nor_allele_order_matter():
    rng = np.random.default_rng(1)
    shares = rng.dirichlet([0.3] * 6, 9)
    calls = genotype(WORLD, admixed(shares, rng), error=0.1).calls[:, :]
    together = measure(calls, shares)
    np.testing.assert_allclose(measure(calls[:, 4:5], shares[4:5]), together[4:5], atol=1e-5)
    swap = rng.random((len(calls), 1)) < 0.5
    frequencies = np.where(swap, 1 - WORLD.frequencies, WORLD.frequencies)
    swapped = measure(np.where(swap, 2 - calls, calls), shares, frequencies)
    np.testing.assert_allclose(swapped, together, atol=1e-3)


def test_nothing_is_measured_without_calls():
    measured = measure(np.full((12_000, 1), -1, np.int8), np.full((1, 6), 1 / 6))
    assert measured["snps_used"][0] == 0
    assert measured[MEASURES].isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("genotypes", "samples", "label", "per_region"),
    [
        ("1kg/1kg", "1kg/samples", "region", None),
        ("1kg/1kg", "1kg/samples", "region", 5),
        ("builds/1kg_phase1_grch37", "builds/1kg_phase1_grch37_samples", "continent", None),
        ("builds/hapmap3_ncbi36", "builds/hapmap3_ncbi36_samples", "region", None),
        ("families/hapmap2_trios", "families/hapmap2_trios_samples", "region", None),
    ],
)
def test_error_rates_on_real_people(data, genotypes, samples, label, per_region):
    people = read_genotypes(data / f"{genotypes}.bed").load()
    table = pd.read_csv(data / f"{samples}.tsv", sep="\t", index_col="sample_id")
    labels = table[label].mask(table["region"].isin(ADMIXED))[people.samples["sample_id"]]
    counts = error_counts(people, labels, per_region)
    rates = counts["errors"] / counts["people"]
    assert rates[["Clean", "Child of two of them", "Pseudo-haploid"]].max() <= 0.001
    assert rates.max() <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("continent", ["AFR", "EAS", "EUR"])
def test_people_from_continents_that_the_panel_lacks_pass(data, continent):
    people = read_genotypes(data / "builds/hapmap3_ncbi36.bed").load()
    table = pd.read_csv(data / "builds/hapmap3_ncbi36_samples.tsv", sep="\t", index_col="sample_id")
    labels = table["region"].where(table["continent"] == continent)[people.samples["sample_id"]]
    errors = error_counts(people, labels)["errors"]
    assert errors[["Clean", "Pseudo-haploid", "SNPs out of order"]].sum() == 0
