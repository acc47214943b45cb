import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.genotypes.packed import pack
from pipeline.panel.thinning import Thinning
from pipeline.qc.snps import Covariation
from tests.reference import panel as twin


def thin(linked, priority):
    return np.isin(np.arange(len(linked)), Thinning.of(linked, priority).usual)


def linked_calls(rng, snps, people):
    calls = rng.binomial(2, 0.4, (snps, people)).astype(np.int8)
    for snp in range(1, snps):
        copied = rng.random(people) < rng.random()
        calls[snp, copied] = calls[snp - 1, copied]
    calls[rng.random(calls.shape) < 0.03] = -1
    return calls


@given(st.integers(0, 99), st.integers(1, 150), st.integers(2, 70))
def test_linked_pairs_are_those_of_the_whole_correlation_matrix(seed, snps, window):
    rng = np.random.default_rng(seed)
    populations = [linked_calls(rng, snps, people) for people in (70, 40, 1)]
    linked = Covariation.within(populations, window).linked(0.2)
    expected = np.pad(twin.within_r_squared(populations), ((0, 0), (0, window)))
    band = np.array([expected[snp, snp + 1 : snp + window] for snp in range(snps)])
    assert (linked == (band > 0.2))[abs(band - 0.2) > 1e-4].all()


@given(st.integers(0, 99), st.integers(1, 60), st.integers(1, 9))
def test_thinning_leaves_no_linked_pair_and_removes_nothing_needlessly(seed, snps, reach):
    rng = np.random.default_rng(seed)
    linked, priority = rng.random((snps, reach)) < 0.3, rng.random(snps)
    kept = thin(linked, priority)
    pairs = [(i, i + k + 1) for i, k in np.argwhere(linked) if i + k + 1 < snps]
    pairs += [(second, first) for first, second in pairs]
    outranked = {
        loser for winner, loser in pairs if kept[winner] and priority[winner] > priority[loser]
    }
    assert not any(kept[first] and kept[second] for first, second in pairs)
    assert outranked == set(np.flatnonzero(~kept))


def test_unlinked_snps_survive_many_small_or_very_different_populations():
    rng = np.random.default_rng(0)
    for populations, people in ((2, 5), (26, 5), (100, 3), (2, 200)):
        frequencies = rng.beta(0.5, 0.5, (populations, 2000, 1))
        calls = rng.binomial(2, frequencies, (populations, 2000, people)).astype(np.int8)
        assert thin(Covariation.within(calls, 50).linked(0.2), np.zeros(2000)).mean() > 0.97


def test_people_are_thinned_among_their_own_snps():
    linked = np.ones((200, 1), bool) & (np.arange(200) % 2 == 0)[:, None]
    thinning = Thinning.of(linked, -np.arange(200.0))
    calls = np.zeros((200, 3), np.int8)
    calls[:10, 1] = calls[:100:2, 2] = -1
    subsets = {tuple(people): list(snps) for people, snps in thinning.subsets(pack(calls))}
    assert subsets == {(0, 1): [*range(0, 200, 2)], (2,): [*range(1, 100, 2), *range(100, 200, 2)]}
