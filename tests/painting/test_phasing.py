from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pysam import VariantFile

from pipeline.compiled import read_only
from pipeline.genotypes.genetic_map import shipped_map
from pipeline.genotypes.packed import pack
from pipeline.painting import phase_search
from pipeline.painting.conditioning import choose_haplotypes, mismatch_scores
from pipeline.painting.haplotypes import pack_haplotypes, unpack_haplotypes
from pipeline.painting.phasing import GivenPhase, phase, phase_references, split_chromosomes
from tests.reference import phasing as slow


@dataclass
class People:
    alleles: np.ndarray
    references: np.ndarray
    cm: np.ndarray

    @property
    def calls(self):
        return self.alleles[:, ::2] + self.alleles[:, 1::2]

    def phase(self, calls=None, chromosomes=None, **options):
        calls = self.calls if calls is None else calls
        chromosomes = np.zeros(len(calls), int) if chromosomes is None else chromosomes
        panel = pack_haplotypes(self.references)
        phased = phase(pack(calls), panel, chromosomes, self.cm, **options)
        return unpack_haplotypes(phased, len(calls))


@pytest.fixture(scope="module")
def people(data):
    """Ten people of HapMap 3 and 300 others, at 3,000 SNPs of chromosome 13."""
    records = zip(range(3000), VariantFile(data / "painting/hapmap3/phased.bcf"), strict=False)
    rows = [(r.pos, np.int8([call["GT"] for call in r.samples.values()])) for _, r in records]
    positions, alleles = map(np.array, zip(*rows, strict=True))
    alleles = alleles[:, np.random.default_rng(0).permutation(alleles.shape[1])].reshape(3000, -1)
    return People(alleles[:, :20], alleles[:, 20:620], shipped_map("GRCh37").at("13", positions))


def switch_errors(truth, phased):
    wrong = []
    for column in range(0, truth.shape[1], 2):
        true, ours = truth[:, column : column + 2], phased[:, column : column + 2]
        both = (true.sum(axis=1) == 1) & (ours.sum(axis=1) == 1)
        wrong.extend(np.diff(true[both, 0] ^ ours[both, 0]) != 0)
    return np.mean(wrong)


@given(st.integers(0, 999))
def test_a_wide_beam_sums_over_every_phase(seed):
    rng = np.random.default_rng(seed)
    references = (rng.random((100, 12)) < rng.random((100, 1))).astype(np.int8)
    calls = 2 * references[:, 0]
    calls[rng.choice(100, 6, replace=False)] = 1
    calls[rng.choice(np.flatnonzero(calls != 1), 9)] = -1
    steps = phase_search.plan_steps(
        *read_only(pack(calls[:, None])[0]), rng.random(128).cumsum() / 50
    )
    snps = [
        [64 * word + bit for bit in range(64) if int(called) >> bit & 1]
        for word, called in zip(steps.word, steps.called, strict=True)
    ]
    assert np.array_equal(np.concatenate(snps), np.flatnonzero(calls >= 0))
    assert max((calls[step] == 1).sum() for step in snps) == 1

    odds = np.append(np.inf, rng.random(len(snps) - 1))
    chosen = np.tile(np.arange(12, dtype=np.int32), (2, 1))
    panel = read_only(pack_haplotypes(references))
    free = np.full(6, phase_search.NOT_GIVEN, np.int8)
    lattice = phase_search.search(steps, odds, panel, chosen, 12, 64, free, 1.0)
    expected = slow.switch_probabilities(calls, references, snps, odds)
    assert phase_search.switch_probabilities(lattice)[1:] == pytest.approx(expected, abs=0.02)


@given(st.integers(0, 999), st.integers(1, 30))
def test_the_best_allowed_haplotypes_are_chosen_and_keep_their_places(seed, states):
    rng = np.random.default_rng(seed)
    references = (rng.random((400, 61)) < rng.choice([0.005, 0.3])).astype(np.int8)
    calls = rng.choice([-1, 0, 1, 2], 400, p=[0.1, 0.7, 0.19, 0.01]).astype(np.int8)
    planes, panel = read_only(pack(calls[:, None])[0]), read_only(pack_haplotypes(references))
    allowed = rng.permutation(61) > 9

    scores = mismatch_scores(planes[0], read_only(planes[0] ^ planes[1]), panel, False)
    assert scores == pytest.approx(slow.mismatch_scores(calls, references), abs=10)
    chosen = choose_haplotypes(planes, panel, allowed, states)
    for row, columns in zip(scores, chosen, strict=True):
        assert len(set(columns)) == states
        assert allowed[columns].all()
        assert np.array_equal(np.sort(row[columns]), np.sort(row[allowed])[:states])
    for before, after in pairwise(chosen):
        assert np.array_equal(np.isin(before, after), before == after)


def test_with_a_rough_phase_neither_side_crowds_out_the_other():
    rng = np.random.default_rng(0)
    pair = rng.integers(2, size=(200, 2), dtype=np.int8)
    near, far = (pair[:, [n]] ^ (rng.random((200, 50)) < p) for n, p in enumerate([0.01, 0.2]))
    planes = pack(pair.sum(axis=1, keepdims=True, dtype=np.int8))[0]
    given = planes, read_only(pack_haplotypes(np.hstack([near, far]))), np.ones(100, bool), 20
    assert (choose_haplotypes(*given) >= 50).mean() < 0.1
    assert 0.4 < (choose_haplotypes(*given, pack_haplotypes(pair)) >= 50).mean() < 0.6


def test_real_people_are_phased_well_despite_errors_and_gaps(people):
    rng = np.random.default_rng(0)
    calls = np.where(rng.random(people.calls.shape) < 0.002, 1, people.calls).astype(np.int8)
    calls[rng.random(calls.shape) < 0.03] = -1
    phased = people.phase(calls)
    assert np.array_equal(phased[:, ::2] + phased[:, 1::2], calls.clip(0))
    assert switch_errors(people.alleles, phased) < 0.055


def test_a_phase_depends_on_no_other_person_or_chromosome(people):
    chromosomes = (np.arange(3000) >= 1000).astype(int)
    together = people.phase(chromosomes=chromosomes)
    calls = people.calls[:, 3:4].copy()
    calls[:1000] = -1
    assert np.array_equal(people.phase(calls, chromosomes)[1000:], together[1000:, 6:8])


def test_references_that_are_left_out_have_no_say(people):
    joined = People(people.alleles, np.hstack([people.alleles, people.references]), people.cm)
    assert switch_errors(people.alleles, joined.phase()) < 0.001
    without = joined.phase(left_out=[np.arange(10)] * 10)
    assert switch_errors(people.phase(), without) < 0.01


@pytest.mark.parametrize(("input_errors", "most"), [(0, 0.002), (0.05, 0.025), (0.5, 0.055)])
def test_an_inputs_phase_is_used_as_far_as_it_is_good(people, input_errors, most):
    rng = np.random.default_rng(0)
    switches = (people.calls == 1) & (rng.random(people.calls.shape) < input_errors)
    first = np.where(switches.cumsum(axis=0) % 2, people.alleles[:, 1::2], people.alleles[:, ::2])
    first[rng.random(first.shape) < 0.01] = -1
    phased = people.phase(given=GivenPhase.from_alleles(first))
    assert switch_errors(people.alleles, phased) < most


def test_references_phase_one_another_and_phased_ones_keep_their_phase(people):
    truth, cm = people.references[:1000, :300], people.cm[:1000]
    calls = truth[:, ::2] + truth[:, 1::2]
    missing = np.random.default_rng(0).random(calls.shape) < 0.01
    first = np.where(missing, -1, truth[:, ::2])
    first[:, 20:] = -1
    first[:, 20] = calls[:, 20] // 2  # Every heterozygote is 0|1, which is no phase.
    [chromosome] = split_chromosomes(np.zeros(1000, int), cm)
    bits = pack(np.where(missing, -1, calls).astype(np.int8))
    phased = phase_references(bits, chromosome, GivenPhase.from_alleles(first))
    phased = unpack_haplotypes(phased, 1000)

    same = phased[:, ::2] + phased[:, 1::2] == calls
    assert same[~missing].all()
    assert same[missing].mean() > 0.88
    assert (phased[:, :40:2] == truth[:, :40:2])[~missing[:, :20]].all()
    assert switch_errors(truth[:, 40:42], phased[:, 40:42]) < 0.15
    assert switch_errors(truth[:, 42:], phased[:, 42:]) < 0.1


@pytest.mark.parametrize("call", [-1, 0, 1])
def test_a_person_with_nothing_to_phase_by_keeps_their_calls(people, call):
    calls = np.full((3000, 1), call, np.int8)
    phased = people.phase(calls, left_out=[np.arange(300)])
    assert (phased.sum(axis=1) == max(call, 0)).all()
