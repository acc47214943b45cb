"""Runs, shared segments and the relationships that follow from them."""

import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import HAS_ALT, pack
from pipeline.genotypes.read import read_genotypes
from pipeline.relatedness import segments
from pipeline.relatedness.gaps import _sum_paths
from pipeline.relatedness.ibd import screen, shared_segments
from pipeline.relatedness.relationships import alternatives
from pipeline.relatedness.relatives import ESTIMATES, PAIR, Relatives, compare, describe
from pipeline.relatedness.segments import Genome, RunModel, find_runs, lengths, runs_of_homozygosity
from tests.panels import thousand_genomes
from tests.qc.outsiders import gametes
from tests.reference.relatedness import summed_over_paths, viterbi_runs
from tests.relatedness.pedigrees import assayed, breed, even_genome, gamete, unlinked_haplotypes

pytestmark = pytest.mark.filterwarnings("error")


def family_on(genome, seed=0):
    rng = np.random.default_rng(seed)
    return breed(unlinked_haplotypes(rng.uniform(0.1, 0.9, len(genome.cm)), 20, rng), genome, rng)


def relatives_among(bits, genome):
    wanted = np.triu(np.ones((len(bits), len(bits)), bool), 1)
    found = describe(compare(bits, bits, genome, wanted))
    return found.pairs.set_index(["first", "second"]), found.segments


@pytest.fixture(scope="module")
def family():
    return family_on(even_genome(200_000))


@pytest.mark.parametrize("seed", range(5))
def test_the_scan_finds_viterbis_runs(seed, monkeypatch):
    monkeypatch.setattr(segments, "_OVERSHOOT", 0)
    rng = np.random.default_rng(seed)
    inside = np.arange(12_000) // 1100 % 2 == 1
    conflict = rng.random(12_000) < np.where(inside, 0.0007, 0.07)
    support = ~conflict & (rng.random(12_000) < 0.14)
    model = RunModel(1 / 3, 0.005, min_evidence=10)
    gain, loss = model.weights(1 / 3)
    sites = pack(np.int8([support, conflict]).T)[:, HAS_ALT]
    runs = find_runs(*sites, Genome(np.ones(12_000, int), np.arange(12_000.0)), model)
    expected = viterbi_runs(gain * support - loss * conflict, opening=10)
    assert len(runs) == len(expected) >= 5
    # The scan does not stop between two conflicts of one word.
    np.testing.assert_allclose(runs[["start_cm", "end_cm"]].tolist(), expected, atol=64)
    assert np.median(np.subtract(runs[["start_cm", "end_cm"]].tolist(), expected)) == 0


def test_a_family_out_to_third_cousins(family):
    pairs, found = relatives_among(family.bits, family.genome)
    for pair in family.pairs():
        true = family.true_segments(*pair)
        total = np.diff(true[:, 1:]).sum()
        if total >= 40:
            assert pairs.loc[pair, "shared_cm"] == pytest.approx(total, rel=0.05, abs=25)
        elif total == 0:
            assert pair not in pairs.index
    named = pairs["relationship"]
    assert [named[pair] for pair in [(0, 2), (2, 3), (0, 4), (4, 5)]] == [
        *("parent_child", "full_siblings", "second_degree", "third_degree")
    ]
    assert "second cousins;" in pairs.loc[(6, 7), "alternatives"]
    assert pairs.loc[(0, 2), ["shared_cm", "segments"]].tolist() == pytest.approx([3500, 22], 0.05)
    twice = (family.sources[2] == family.sources[3]).all(axis=0).mean()
    assert pairs.loc[(2, 3), "ibd2"] == pytest.approx(twice, abs=0.02)
    sums = found.groupby(["first", "second"])["cm"].sum()
    np.testing.assert_allclose(sums[pairs.index], pairs["shared_cm"])


@pytest.mark.parametrize("snps", [60_000, 600_000])
def test_the_screen_passes_relatives_and_few_strangers(snps):
    genome = even_genome(snps)
    bits = np.tile(family_on(genome).bits, (4, 1, 1))
    passed = screen(bits, bits[:10], genome)
    np.testing.assert_equal(passed[30:], passed[:10])
    for i, j in zip(*np.triu_indices(10, 1), strict=True):
        shared = lengths(shared_segments(bits[i], bits[j], genome).ibd1).sum()
        assert passed[i, j] or shared < 60
    assert not passed[0, 1]


@pytest.mark.parametrize("snps", [15_000, 100_000])
def test_children_of_two_continents_are_not_relatives(snps):
    rng, genome = np.random.default_rng(0), even_genome(snps)
    ancestral = rng.uniform(0.1, 0.9, snps)
    continents = (rng.beta(5 * ancestral, 5 * (1 - ancestral)) for _ in range(2))
    calls = sum(unlinked_haplotypes(frequencies, 24, rng) for frequencies in continents)
    bits = pack(assayed(calls, rng).T)
    assert screen(bits, bits, genome).all()
    assert relatives_among(bits, genome)[0].empty


def test_half_siblings_with_parents_of_two_continents_are_found_on_sparse_snps():
    rng, genome = np.random.default_rng(0), even_genome(15_000)
    ancestral = rng.uniform(0.1, 0.9, 15_000)
    here, there = (rng.beta(5 * ancestral, 5 * (1 - ancestral)) for _ in range(2))
    fathers = unlinked_haplotypes(here, 24, rng).reshape(12, 2, -1).repeat(2, axis=0)
    calls = [gamete(father, genome, rng) for father in fathers] + unlinked_haplotypes(
        there, 24, rng
    )
    pairs, _ = relatives_among(pack(assayed(calls, rng).T), genome)
    assert pairs.index.tolist() == [(n, n + 1) for n in range(0, 24, 2)]
    assert set(pairs["relationship"]) == {"second_degree"}
    assert pairs["kinship"].mean() == pytest.approx(0.125, abs=0.015)


def test_a_family_that_marries_into_another_continent_keeps_its_degrees_on_sparse_snps():
    rng, genome = np.random.default_rng(0), even_genome(24_000)
    ancestral = rng.uniform(0.1, 0.9, 24_000)
    here, there = (rng.beta(4 * ancestral, 4 * (1 - ancestral)) for _ in range(2))
    founders = np.vstack([unlinked_haplotypes(here, 2, rng), unlinked_haplotypes(there, 18, rng)])
    pairs, _ = relatives_among(breed(founders, genome, rng).bits, genome)
    assert pairs.loc[[(0, 2), (2, 3), (0, 4), (3, 4)], "relationship"].tolist() == [
        *("parent_child", "full_siblings", "second_degree", "second_degree")
    ]


def test_a_parent_is_found_though_king_is_lowered_by_the_childs_other_continent():
    rng, genome = np.random.default_rng(0), even_genome(15_000)
    ancestral = rng.uniform(0.1, 0.9, 15_000)
    here, there = (rng.beta(2 * ancestral, 2 * (1 - ancestral)) for _ in range(2))
    father = unlinked_haplotypes(here, 2, rng)
    child = gamete(father, genome, rng) + unlinked_haplotypes(there, 1, rng)[0]
    pairs, _ = relatives_among(pack(assayed(np.stack([father.sum(axis=0), child]), rng).T), genome)
    assert pairs.index.tolist() == [(0, 1)]
    assert pairs["relationship"].tolist() == ["parent_child"]


@pytest.mark.parametrize("error", [0.005, 0.01, 0.02])
@pytest.mark.parametrize("snps", [30_000, 150_000])
def test_wrong_calls_leave_close_relatives_their_degrees(snps, error):
    rng, genome = np.random.default_rng(0), even_genome(snps)
    founders = unlinked_haplotypes(rng.beta(0.8, 0.8, snps), 20, rng)
    pairs, _ = relatives_among(breed(founders, genome, rng, error).bits[:5], genome)
    assert (0, 1) not in pairs.index
    assert pairs.loc[[(0, 2), (1, 3), (2, 3), (3, 4)], "relationship"].tolist() == [
        *("parent_child", "parent_child", "full_siblings", "second_degree")
    ]


@pytest.mark.slow
def test_strangers_with_parents_of_two_continents_are_not_taken_for_noisy_relatives(data):
    genotypes = read_genotypes(data / "painting/hapmap3/phased.bcf").load()
    people = pd.read_csv(data / "painting/hapmap3/everyone.tsv", sep="\t", index_col="sample_id")
    region = people["region"][genotypes.samples["sample_id"]].to_numpy()
    first = np.where(genotypes.calls == 1, genotypes.phase, genotypes.calls // 2)[::4]
    calls = first[:, region == "YRI"][:, :24] + first[:, region == "CHB"][:, :24]
    genome = Genome.of(genotypes.variants[::4])
    assert relatives_among(pack(assayed(calls, np.random.default_rng(0))), genome)[0].empty


@pytest.mark.slow
def test_children_of_the_two_furthest_continents_are_not_parent_and_child(data):
    genotypes, labels = thousand_genomes(data)
    alleles = gametes(genotypes.calls[::2], np.random.default_rng(0))
    calls = sum(alleles[:, labels["region"] == region][:, :70] for region in ("YRI", "PEL"))
    assert relatives_among(pack(calls), Genome.of(genotypes.variants[::2]))[0].empty


def test_a_batchs_own_pairs_do_not_depend_on_the_few_snps_that_its_panel_has():
    family = family_on(even_genome(15_000))
    siblings_as_parent_and_child = pd.DataFrame([(2, 3, 0.25, 0.8, 0.2)], columns=PAIR + ESTIMATES)
    wanted = np.triu(np.ones((5, 5), bool), 1)
    found = compare(*[family.bits[:5]] * 2, family.genome, wanted, siblings_as_parent_and_child)
    across_batches, _ = relatives_among(family.bits[:5], family.genome)
    pd.testing.assert_frame_equal(describe(found).pairs.set_index(PAIR), across_batches)
    assert across_batches["relationship"][2, 3] == "full_siblings"


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.7, 0.02)])
def test_a_first_degree_pair_whose_shares_conflict_is_not_named_more_closely(shares):
    bits, unmapped = family_on(even_genome(2000)).bits, Genome(np.zeros(2000, int), np.zeros(2000))
    proposed = pd.DataFrame([(0, 0, 0.24, *shares)], columns=PAIR + ESTIMATES)
    found = describe(compare(bits[2:3], bits[3:4], unmapped, np.ones((1, 1), bool), proposed))
    assert found.pairs["relationship"].tolist() == ["first_degree"]


def test_the_forward_backward_algorithm_sums_over_every_placing_of_the_gaps():
    agree, clash = np.random.default_rng(0).uniform(0, 4, (2, 9))
    model = agree, clash, np.arange(9) % 5 == 0, 0.05, 0.3, 0.25, 4.0
    for found, expected in zip(_sum_paths(*model), summed_over_paths(*model), strict=True):
        assert found == pytest.approx(expected)


def test_sparse_snps_confirm_close_relatives_and_made_up_positions_leave_the_closest():
    family = family_on(even_genome(15_000))
    pairs, _ = relatives_among(family.bits, family.genome)
    assert not pairs["measured"].any()
    assert pairs.loc[[(0, 2), (2, 3), (4, 5)], "relationship"].tolist() == [
        *("parent_child", "full_siblings", "third_degree")
    ]
    assert pairs.loc[(0, 2), "shared_cm"] == pytest.approx(3500, rel=0.02)
    pairs, found = relatives_among(family.bits, Genome(np.zeros(15_000, int), np.zeros(15_000)))
    assert set(pairs["relationship"]) == {"parent_child", "full_siblings"}
    assert found.empty
    assert pairs["shared_cm"].isna().all()


def test_a_stretch_with_no_calls_is_no_segment(family):
    bits = family.bits[:2].copy()
    bits[0, :, 200:260] = 0
    assert lengths(shared_segments(*bits, family.genome).ibd1).sum() < 15


def test_a_parent_who_has_lost_a_haplotype_still_shares_the_whole_map(family):
    def shared(first, second):
        return lengths(shared_segments(first, second, family.genome).ibd1).sum()

    parent, spouse, child = family.bits[:3].copy()
    arm = slice(20, 140)
    parent[:, arm] = family_on(family.genome, seed=1).bits[0, :, arm]
    assert shared(parent, child) < 0.98 * family.genome.length
    parent[1, arm] = ~parent[0, arm]
    assert shared(parent, child) == pytest.approx(family.genome.length, rel=0.005)
    assert shared(parent, spouse) < 15


def test_a_stretch_that_matches_in_too_many_pairs_is_discounted():
    pairs = [(n, 100, *[np.nan] * 3, 3500, True) for n in range(80)]
    piled = [(n, 100, 6, 1, 0, 45, 70) for n in range(40)]
    spread = [(n, 100, n % 20 + 1, 1, 0, n * 2, n * 2 + 25) for n in range(40, 80)]
    kept = describe(Relatives.of(pairs, piled + spread)).pairs
    assert kept["first"].tolist() == list(range(40, 80))


def test_one_chromosome_allows_more_relationships_than_the_genome():
    pairs = pd.DataFrame(
        {"relationship": "third_degree", "kinship": 0.06, "covered_cm": [3540, 70]}
    )
    whole, one = alternatives(pairs)
    assert whole.startswith("first cousins; ")
    assert ("second cousins" in whole, "second cousins" in one) == (False, True)


def test_runs_of_homozygosity():
    rng, genome = np.random.default_rng(0), even_genome(100_000)
    first, second = unlinked_haplotypes(rng.uniform(0.05, 0.95, 100_000), 2, rng)
    autozygous = (genome.chromosome % 7 == 0) & (genome.cm > 40) & (genome.cm < 60)
    calls = assayed(np.stack([first + second, first + np.where(autozygous, first, second)]), rng)
    outbred, inbred = (runs_of_homozygosity(person, genome) for person in pack(calls.T))
    assert len(outbred) == 0
    assert inbred["chromosome"].tolist() == [7, 14, 21]
    np.testing.assert_allclose(lengths(inbred), 20, atol=1)
