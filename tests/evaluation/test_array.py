"""Call rate and concordance, SNP by SNP."""

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation import array
from pipeline.genotypes.dataset import ABSENT, Genotypes
from pipeline.genotypes.read import read_genotypes
from tests.panels import run_plink


def genotypes(alleles, calls, contigs="1", merged=False):
    variants = pd.DataFrame([letters.split("/") for letters in alleles], columns=["ref", "alt"])
    variants = variants.assign(id=[f"rs{n}" for n in variants.index], contig=contigs)
    variants["position"] = variants.index + 1
    calls = np.array(calls, np.int8)
    samples = pd.DataFrame({"sample_id": list("abc"[: calls.shape[1]]), "sex": ""})
    return Genotypes(variants, samples, calls, merged)


def test_call_rates_agree_with_plink(data, program, tmp_path):
    real = read_genotypes(data / "families/hapmap2_trios.bed").load()
    rows = np.flatnonzero(real.variants["contig"] == "1")
    run_plink(
        program("plink1.9"), tmp_path, real.variants.iloc[rows], real.calls[rows], "--missing"
    )
    missing = pd.read_csv(tmp_path / "out.lmiss", sep=r"\s+").sort_values("SNP")["N_MISS"]
    counts = array.count_calls(real, np.ones(len(real.samples), bool)).iloc[rows]
    assert missing.any()
    assert (counts["assays"] - counts["calls"]).tolist() == missing.tolist()


def test_absent_probes_and_females_on_y_are_not_failures():
    plate = genotypes(["A/G"] * 2, [[0, -1, ABSENT], [2, -1, -1]], ["1", "Y"])
    snps = array.snp_rates(array.count_calls(plate, np.array([True, False, False])))
    assert snps["call_rate"].tolist() == [0.5, 1]


@pytest.mark.parametrize("merged", [False, True])
def test_calls_are_compared_by_their_letters(merged):
    ours = genotypes(["A/G", "A/G", "A/G", "A/", "A/G"], [[0], [0], [0], [0], [-1]], merged=merged)
    # Swapped, on the other strand, discordant, discordant in a letter that we never saw, uncalled.
    theirs = genotypes(["G/A", "T/C", "G/A", "A/G", "A/G"], [[2], [0], [1], [1], [0]])
    for sides in ((ours, theirs), (theirs, ours)):
        both, differ = array.compare_calls(*sides)
        assert both[:, 0].tolist() == [True, True, True, True, False]
        assert differ[:, 0].tolist() == [False, False, True, True, False]


def test_counts_of_different_arrays_add_up():
    small, large = (
        array.count_calls(genotypes(["A/G"] * snps, [[0, -1]] * snps), np.ones(2, bool))
        for snps in (1, 2)
    )
    assert array.add_counts([small, large, large])["calls"].tolist() == [3, 2]
    assert array.add_counts([large, large])["assays"].tolist() == [4, 4]


def test_bad_luck_does_not_make_a_snp_poor():
    rng, snps = np.random.default_rng(0), 100_000
    counts = pd.DataFrame({"id": np.arange(snps).astype(str), "contig": "1", "position": 0}).assign(
        assays=96, calls=rng.binomial(96, 0.987, snps), pairs=20
    )
    counts["discordant"] = rng.binomial(20, 0.001, snps)
    counts.loc[[5, 7], "calls"], counts.loc[[6, 7], "discordant"] = 70, 6
    rates = array.snp_rates(counts)
    assert (rates["call_rate"] < 0.95).sum() > 500
    poor = array.poor_snps(rates, 0.95, 0.99)
    assert poor["reasons"].to_dict() == {
        5: "call_rate",
        6: "concordance",
        7: "call_rate;concordance",
    }
    assert array.poor_snps(rates, 0.5, 0.5).empty
