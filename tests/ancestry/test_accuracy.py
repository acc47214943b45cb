"""The calibrated method against known truth."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import Labelled, measure, simulation
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.ancestry.shares import by_continent
from pipeline.genotypes.read import read_genotypes

ADMIXED = ["ACB", "ASW", "CLM", "MEX", "MXL", "PUR"]


def test_held_out_people_of_1000_genomes(real_split):
    reference, sets = real_split
    measures = {name: measure(*people, reference) for name, people in sets.items()}
    assert measures["single"]["calibrated"] < 0.12
    assert measures["mixed"]["calibrated"] < 0.35
    for each in measures.values():
        assert each["zeros held"] > 0.95
        assert each["shares held"] > 0.85
        assert each["width"] < 0.35


def test_everyone_is_mostly_on_the_right_continent(real_split):
    reference, sets = real_split
    calls, truth = sets["single"]
    estimates = resample(fit(calls, reference), 0)
    assert estimates.converged.all()
    right = by_continent(truth, reference.region_continent) == 1
    assert estimates.continents.estimate[right].min() > 0.5


def test_sharpening_keeps_the_minorities_of_real_admixed_people(data):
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
        assert single["calibrated"] < single["unsharpened"]
        assert mixed["calibrated"] < mixed["unsharpened"] + 0.02
        assert max(single["continents"], mixed["continents"]) < 0.05
        assert min(single["zeros held"], mixed["zeros held"]) > 0.95
        assert (single["shares held"] + mixed["shares held"]) / 2 > 0.8


@pytest.mark.slow
def test_simulation_at_the_white_papers_size():
    measures, found = simulation(np.random.default_rng(7))
    assert found["distinct continents"] >= 0.95
    for each in measures.values():
        assert each["calibrated"] < each["unsharpened"]
        assert each["zeros held"] > 0.95
        assert each["shares held"] > 0.9
        assert each["width"] < 0.15
