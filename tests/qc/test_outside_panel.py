"""People whom the panel lacks, filled calls and runs of homozygosity, in real people."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import pack
from pipeline.qc.homozygosity import run_metrics
from tests.ancestry.degraded import one_read, sequenced
from tests.panels import real_calls, thousand_genomes
from tests.qc.outsiders import (
    ADMIXED,
    CONTINENTS,
    contaminated,
    filled,
    gametes,
    inbred,
    judge,
    mosaic,
    panel_of,
    strangers,
    with_errors,
)


@pytest.fixture
def variants(data):
    return thousand_genomes(data)[0].variants


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("continent", CONTINENTS)
def test_a_continent_that_is_left_out_is_flagged(data, variants, continent):
    others = panel_of(data, *(each for each in CONTINENTS if each != continent))
    found = judge(strangers(data, (continent,), 10), others, variants)
    assert found["outside_panel"].mean() >= (0.8 if continent == "AMR" else 0.95)
    assert not found["filled_calls"].any()


@pytest.mark.parametrize(("panel", "home"), [("SAS", "EUR"), ("EAS", "AFR"), ("AFR", "EAS")])
def test_it_is_flagged_on_a_panel_of_one_continent(data, variants, panel, home):
    found = judge(strangers(data, (home,), 6), panel_of(data, panel), variants)
    assert found["outside_panel"].mean() >= 0.95


def test_real_mixtures_related_parents_and_errors_raise_no_alarm(data, variants, rng):
    calls = strangers(data, people=12)
    first_half = np.arange(len(variants))[:, None] // 300 % 2 == 0
    cases = {
        "held out": calls,
        "admixed": real_calls(data, *ADMIXED)[:, 1::30],
        "parents from two places": gametes(calls, rng) + gametes(calls[:, ::-1], rng),
        "both sides from one person at a time": np.where(first_half, calls, calls[:, ::-1]),
        "first cousins": inbred(calls, variants, 6, rng)[0],
        "siblings": inbred(calls[:, :6], variants, 4, rng)[0],
        "errors": with_errors(calls[:, :6], 0.01, rng),
        "a third of the SNPs": filled(calls, 0.67, rng, -1),
    }
    for name, own in cases.items():
        found = judge(own, panel_of(data, *CONTINENTS), variants)
        assert not found["outside_panel"].any(), name
        assert (found["panel_fit"] == "inside").mean() > 0.8, name


def test_the_same_shares_without_tracts_are_outside(data, variants, rng):
    african, european = (strangers(data, (each,), 10) for each in ("AFR", "EUR"))
    alleles = [
        gametes(np.where(rng.random(african.shape) < 0.5, african, european), rng) for _ in "ab"
    ]
    found = judge(sum(alleles), panel_of(data, *CONTINENTS), variants)
    assert (found["untracted_mixture"] > 0.02).all()


def test_too_few_snps_are_not_passed_as_checked(data, variants, rng):
    panel = panel_of(data, "AFR", "EAS", "EUR")
    calls = np.hstack([strangers(data, (each,), 4) for each in ("SAS", "AFR")])
    few = judge(filled(calls, 0.98, rng, -1), panel, variants)
    haploid = judge(one_read(calls, variants, rng, 0.9), panel, variants, haploid=True)
    assert set(few["panel_fit"]) == set(haploid["panel_fit"]) == {"not checked"}
    assert list(few["unsure"]) == list(haploid["unsure"]) == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("continent", "least_flagged"), [("AFR", 0.8), ("EAS", 0.8), ("EUR", 0.8), ("SAS", 0.1)]
)
def test_one_allele_shows_a_continent_that_is_left_out(
    data, variants, rng, continent, least_flagged
):
    others = panel_of(data, *(each for each in CONTINENTS if each != continent))
    reads = one_read(strangers(data, (continent,), 6), variants, rng, damage=0.03)
    found = judge(reads, others, variants, haploid=True)
    assert found["outside_panel"].mean() >= least_flagged
    assert found["unsure"].all()


def test_one_allele_passes_the_panels_own_people_and_real_mixtures(data, variants, rng):
    calls = strangers(data, people=8)
    children = gametes(calls, rng) + gametes(calls[:, ::-1], rng)
    calls = np.hstack([calls, real_calls(data, *ADMIXED)[:, 1::50], children])
    found = judge(one_read(calls, variants, rng), panel_of(data, *CONTINENTS), variants, True)
    assert not found["outside_panel"].any()
    assert (found["panel_fit"] == "inside").mean() > 0.7


def test_another_persons_reads_are_no_sure_minority(data, variants, rng):
    own, other = (strangers(data, (each,), 6) for each in ("EUR", "AFR"))
    reads = one_read(np.where(rng.random(own.shape) < 0.25, other, own), variants, rng)
    found = judge(reads, panel_of(data, *CONTINENTS), variants, True)
    assert found["unsure"].mean() > 0.8


def test_a_sparse_ancient_mixture_is_sure_only_if_likelier_real(data, variants, rng):
    own, other = (strangers(data, (each,), 8) for each in ("AFR", "EUR"))
    dirty = contaminated(own, other, 0.3, rng)
    children = gametes(own, rng) + gametes(other, rng)  # They read as two people would.
    admixed = mosaic(own, other, variants, 0.4, 6, rng)[0]
    reads = one_read(np.hstack([dirty, children, admixed, own]), variants, rng, 0.6, 0.05)
    found = judge(reads, panel_of(data, *CONTINENTS), variants, True)
    doubted = found["unsure_if_ancient"].to_numpy().reshape(4, -1).sum(axis=1)
    assert doubted[:2].min() >= 6
    assert doubted[2:].sum() <= 2


def test_only_several_reads_can_check_anyone_on_a_panel_of_one_continent(data, variants, rng):
    panel, calls = panel_of(data, "EUR"), [strangers(data, (c,), 3) for c in ("EAS", "EUR")]
    calls = np.hstack([*calls, inbred(calls[1], variants, 6, rng)[0]])
    assert judge(one_read(calls[:, 2:4], variants, rng), panel, variants, True)["unsure"].all()
    found = judge(calls, panel, variants, likelihoods=sequenced(calls, variants, rng, 5))
    assert list(found["outside_panel"]) == [True] * 3 + [False] * 6
    assert not found["unsure"][3:6].any()


@pytest.mark.parametrize("share", [0.06, 0.2, 0.5])
def test_calls_filled_with_the_reference_are_found_and_measured(data, variants, rng, share):
    calls = inbred(strangers(data, people=10), variants, 6, rng)[0]
    found = judge(filled(calls, share, rng), panel_of(data, *CONTINENTS), variants)
    assert found["filled_calls"].all()
    assert not found["outside_panel"].any()
    assert found["reference_fill"].mean() == pytest.approx(share, rel=0.2)


def test_so_is_filling_with_the_commoner_allele_or_of_pseudo_haploid_calls(data, variants, rng):
    calls, panel = strangers(data, people=10), panel_of(data, *CONTINENTS)
    commoner = 2 * (panel.counts.pooled[:, None] > 0.5)
    assert judge(filled(calls, 0.2, rng, commoner), panel, variants)["filled_calls"].all()
    haploid = filled(2 * gametes(calls, rng), 0.2, rng)
    assert judge(haploid, panel, variants, haploid=True)["filled_calls"].all()


def test_runs_are_measured_on_the_file_and_else_on_the_panel(data, variants, rng):
    genotypes = thousand_genomes(data)[0].select(slice(12))
    calls, truth = inbred(genotypes.calls[:, :], variants, 4, rng)
    calls[:, -1] = filled(genotypes.calls[:, :], 0.25, rng)[:, -1]
    people, diploid = replace(genotypes, calls=calls), np.zeros(12, bool)
    found = run_metrics(people, pack(calls[:100]), variants[:100], diploid)
    # So few SNPs show only the longer runs.
    assert (found["roh_share"][:-1] / truth[:-1]).between(0.55, 1.05).all()
    assert found["roh_share"].iloc[-1] < 0.01
    unplaced = replace(people, variants=variants.assign(contig="0", position=0))
    pd.testing.assert_frame_equal(run_metrics(unplaced, pack(calls), variants, diploid), found)
    assert run_metrics(people, pack(calls), variants, ~diploid).isna().all(axis=None)
