import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, MISSING, Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.qc.metrics import array_metrics
from pipeline.qc.thresholds import Thresholds
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import unmixed
from pipeline.simulation.world import simulate_world
from tests.reference.qc import rates


def metrics_of(calls, contigs, positions=5_000_000):
    variants = pd.DataFrame({"contig": pd.Series(contigs, dtype=str), "position": positions})
    samples = pd.DataFrame({"sample_id": range(calls.shape[1])})
    return array_metrics(Genotypes(variants, samples, calls), Thresholds())


def person(x, y=None, *, autosomal=0.3, call_rate=1.0, x_snps=1000):
    """The metrics of someone with this X heterozygosity and this Y call rate."""
    on_autosomes = np.r_[np.arange(int(5000 * call_rate)) < 5000 * call_rate * autosomal]
    parts = {
        "1": np.r_[on_autosomes, [MISSING] * (5000 - len(on_autosomes))],
        "X": np.arange(x_snps) < x_snps * x,
        "Y": [] if y is None else np.where(np.arange(100) < 100 * y, 0, MISSING),
    }
    calls = np.concatenate(list(parts.values())).astype(np.int8)[:, None]
    return metrics_of(calls, np.repeat(list(parts), list(map(len, parts.values())))).iloc[0]


@given(st.integers(0, 2**32), st.integers(1, 20_000), st.sampled_from("CF"), st.booleans())
def test_rates_match_their_definitions(seed, snps, order, sorted_contigs):
    rng = np.random.default_rng(seed)
    contigs = rng.choice(["1", "22", "X", "Y", "XY", "MT", "0"], snps, p=rng.dirichlet([0.5] * 7))
    contigs[0] = "1"
    contigs = np.sort(contigs) if sorted_contigs else contigs
    calls = np.array(rng.integers(ABSENT, 3, (snps, 4)), np.int8, order=order)
    calls[:, 0], calls[:, 1] = 1, MISSING
    for column, row in metrics_of(calls, contigs).iterrows():
        own = calls[:, column]
        expected = (
            *rates(own[np.isin(contigs, AUTOSOMES)]),
            rates(own[contigs == "X"])[1],
            rates(own[contigs == "Y"])[0],
        )
        measured = row[["call_rate", "heterozygosity", "x_heterozygosity", "y_call_rate"]]
        np.testing.assert_allclose(measured.astype(float), expected)


def test_unplaced_snps_stand_in_where_a_file_places_none():
    calls = np.array([[0], [1], [MISSING], [2]], np.int8)
    assert metrics_of(calls, ["0"] * 4)["call_rate"][0] == 0.75


@pytest.mark.parametrize(
    ("sample", "sex"),
    [
        ({"x": 0.0}, "male"),
        ({"x": 0.25}, "female"),
        ({"x": 0.005, "y": 0.98}, "male"),
        ({"x": 0.0, "y": 0.4}, "male"),
        ({"x": 0.25, "y": 0.4}, "female"),
        ({"x": 0.09, "y": 0.0}, "female"),
        ({"x": 0.09}, "undetermined"),
        ({"x": 0.25, "y": 0.98}, "undetermined"),
        ({"x": 0.0, "y": 0.0}, "undetermined"),
        ({"x": 0.25, "call_rate": 0.4}, "undetermined"),
        ({"x": 0.0, "x_snps": 0}, "not checked"),
        ({"x": 0.0, "x_snps": 30}, "not checked"),
        ({"x": 0.0, "autosomal": 0.0}, "not checked"),
        ({"x": 0.0, "autosomal": 0.0, "call_rate": 0.4, "y": 0.2}, "male"),
        ({"x": 0.0, "autosomal": 0.0, "call_rate": 0.4, "y": 0.0}, "female"),
    ],
    ids=str,
)
def test_sex(sample, sex):
    assert person(**sample)["inferred_sex"] == sex


def test_pseudoautosomal_calls_listed_as_x_do_not_make_a_man_female():
    calls = np.r_[np.arange(3000) % 3, np.ones(200), np.zeros(300)].astype(np.int8)[:, None]
    contigs = ["1"] * 3000 + ["X"] * 500
    positions = np.r_[np.arange(3200), np.arange(300) + 10**7]
    assert metrics_of(calls, contigs, positions)["inferred_sex"][0] == "male"
    assert metrics_of(calls, contigs, 0)["x_heterozygosity"][0] == 0.4


def test_sex_and_ploidy_on_every_simulated_continent():
    world = simulate_world(20_000)
    people = unmixed(np.arange(260) % 26, np.random.default_rng(0))
    haploid = np.arange(260) >= 208
    read = genotype(
        world, people, missing=0.01 + 0.5 * haploid, error=0.001, pseudo_haploid=haploid
    )
    metrics = array_metrics(read, Thresholds())
    assert list(metrics["inferred_sex"]) == list(people.sex)
    assert list(metrics["pseudo_haploid"]) == list(haploid)
    alone = array_metrics(read.select(slice(7, 8)), Thresholds())
    pd.testing.assert_series_equal(alone.iloc[0], metrics.iloc[7], check_names=False)


@pytest.mark.parametrize(
    "source",
    [
        ("--bfile", "families/hapmap2_trios"),
        ("--file", "formats/illumina_final_report_hapmap/illumina_subj"),
    ],
    ids=["X only", "X and Y"],
)
def test_agrees_with_plink_on_real_people(source, data, program, tmp_path):
    def plink(*words):
        command = [program("plink1.9"), "--memory", "256", "--threads", "1", "--out", "out", *words]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    def output(ending):
        return pd.read_csv(tmp_path / f"out.{ending}", sep=r"\s+")

    plink(source[0], data / source[1], "--make-bed")
    plink("--bfile", "out", "--autosome", "--missing")
    plink("--bfile", "out", "--autosome", "--recode", "A")
    plink("--bfile", "out", "--check-sex")
    genotypes = read_genotypes(tmp_path / "out.bed")
    metrics = array_metrics(genotypes, Thresholds())

    missing, copies = output("imiss"), output("raw").iloc[:, 6:]
    np.testing.assert_allclose(metrics["call_rate"], 1 - missing["N_MISS"] / missing["N_GENO"])
    heterozygosity = (copies == 1).sum(axis=1) / copies.count(axis=1)
    np.testing.assert_allclose(metrics["heterozygosity"], heterozygosity)
    # PLINK leaves many women undecided when continents are mixed.
    decided = output("sexcheck")["SNPSEX"].map({1: "male", 2: "female"}).dropna()
    assert len(decided) > len(metrics) / 2
    assert list(metrics["inferred_sex"][decided.index]) == list(decided)
    assert list(metrics["inferred_sex"]) == list(genotypes.samples["sex"])
