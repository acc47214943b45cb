"""The calibrated method against known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.genotypes.read import read_genotypes
from tests.ancestry.known_people import (
    Labelled,
    measure,
    random_shares,
    simulated_panel,
    simulated_people,
    simulation,
)

ADMIXED = ["ACB", "ASW", "CLM", "MEX", "MXL", "PUR"]


@pytest.fixture(scope="module")
def simulated():
    """A hard panel, of 26 regions with about 20 references each, and people of known ancestry."""
    rng = np.random.default_rng(0)
    world, _, _, reference = simulated_panel(12_000, 26, 520, rng)
    origins = {"single": np.ones(32, int), "mixed": rng.integers(2, 5, 32)}
    return reference, {
        name: simulated_people(world, random_shares(counts, 26, rng), rng)
        for name, counts in origins.items()
    }


@pytest.mark.parametrize(("people", "most_error"), [("single", 0.17), ("mixed", 0.34)])
def test_error_and_coverage_on_simulated_people(simulated, people, most_error):
    """Without shrinkage or the prior the error passes 0.5; a short allowance loses coverage."""
    reference, sets = simulated
    measures = measure(*sets[people], reference)
    assert measures["calibrated"] < min(most_error, measures["maximum likelihood"] - 0.02)
    assert measures["zero coverage"] > 0.99
    assert measures["interval coverage"] > 0.93
    assert measures["width"] < 0.45


def test_snps_in_perfect_linkage_do_not_narrow_the_ranges(simulated):
    reference, sets = simulated
    calls, truth = (sets["mixed"][0][:, :8], sets["mixed"][1][:8])
    copies = np.arange(len(calls)).repeat(4)
    linked = replace(
        reference, frequencies=reference.frequencies[copies], block=4 * reference.block
    )
    widths = (
        measure(calls[copies], truth, linked)["width"],
        measure(calls, truth, reference)["width"],
    )
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_the_same_frequencies_from_fewer_references_give_wider_ranges(simulated):
    reference, sets = simulated
    calls, truth = (sets["mixed"][0][:, :8], sets["mixed"][1][:8])
    few = replace(reference, alleles=np.full_like(reference.alleles, 6))
    assert measure(calls, truth, few)["width"] > 1.08 * measure(calls, truth, reference)["width"]


def test_held_out_people_of_1000_genomes(real_split):
    reference, sets = real_split
    some = sets | {"mixed": (sets["mixed"][0][:, ::2], sets["mixed"][1][::2])}
    measures = {name: measure(*people, reference) for name, people in some.items()}
    assert measures["single"]["calibrated"] < 0.12
    assert measures["mixed"]["calibrated"] < 0.35
    assert measures["single"]["continents"] < 0.02
    for each in measures.values():
        assert each["zero coverage"] > 0.95
        assert each["interval coverage"] > 0.85
        assert each["width"] < 0.35


def test_the_prior_keeps_the_minorities_of_real_admixed_people(data):
    folder = data / "admixture"
    genotypes = read_genotypes(folder / "joint.bed").load()
    labels = np.loadtxt(folder / "joint.pop", dtype=str)
    known = labels != "-"
    counts = count_alleles(genotypes.calls[:, known], pd.factorize(labels[known])[0], 5)
    reference = prepare_reference(counts, genotypes.variants, np.arange(5))
    ours = resample(fit(genotypes.calls[:, ~known], reference), 0).continents.estimate
    theirs = np.loadtxt(folder / "expected/joint.5.Q")[~known]
    assert (np.abs(ours - theirs).max(axis=1) < 0.02).mean() >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("genotypes", "samples"),
    [
        ("1kg/1kg.bed", "1kg/samples.tsv"),
        ("builds/hapmap3_ncbi36.bed", "builds/hapmap3_ncbi36_samples.tsv"),
        ("builds/1kg_phase1_grch37.bed", "builds/1kg_phase1_grch37_samples.tsv"),
    ],
)
def test_other_splits_arrays_and_panel_sizes(data, genotypes, samples):
    table = pd.read_csv(data / samples, sep="\t")
    labelled = Labelled(data / genotypes, table[~table["region"].isin(ADMIXED)])
    rng = np.random.default_rng(7)
    for sizes in [(), (10, 25), (3, 10)]:
        reference, sets = labelled.split(rng, *sizes)
        single, mixed = (measure(*people, reference) for people in sets.values())
        assert single["calibrated"] < single["maximum likelihood"]
        assert mixed["calibrated"] < mixed["maximum likelihood"] + 0.02
        assert max(single["continents"], mixed["continents"]) < 0.05
        assert min(single["zero coverage"], mixed["zero coverage"]) > 0.95
        assert (single["interval coverage"] + mixed["interval coverage"]) / 2 > 0.8


@pytest.mark.slow
def test_simulation_at_the_white_papers_size():
    measures, found = simulation(np.random.default_rng(7))
    assert found["distinct continents"] >= 0.95
    for each in measures.values():
        assert each["calibrated"] < each["maximum likelihood"]
        assert each["zero coverage"] > 0.95
        assert each["interval coverage"] > 0.9
        assert each["width"] < 0.15
