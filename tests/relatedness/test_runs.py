import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.relatedness.runs import separate_runs

NOBODY = frozenset()


@st.composite
def batches(draw):
    keys = draw(st.lists(st.text(max_size=3), min_size=1, max_size=30, unique=True))
    sample = st.integers(0, len(keys) - 1)
    related = [(a, b) for a, b in draw(st.lists(st.tuples(sample, sample))) if a != b]
    excluded = [draw(st.frozensets(st.integers(0, 1))) for _ in keys]
    return keys, related, excluded, draw(st.integers(1, 8))


@given(batches())
def test_runs_are_small_unrelated_and_leave_out_the_same_references(batch):
    _, related, excluded, run_size = batch
    runs = separate_runs(*batch)
    sizes = np.bincount(runs)
    assert 1 <= sizes.min() <= sizes.max() <= run_size
    assert all(runs[a] != runs[b] for a, b in related)
    assert len(set(zip(runs, excluded, strict=True))) == len(sizes)


@given(batches(), st.randoms())
def test_the_order_of_the_input_does_not_matter(batch, random):
    keys, related, excluded, run_size = batch
    order = random.sample(range(len(keys)), len(keys))
    shuffled = separate_runs(
        [keys[old] for old in order],
        [(order.index(b), order.index(a)) for a, b in reversed(related)],
        [excluded[old] for old in order],
        run_size,
    )
    np.testing.assert_array_equal(shuffled, separate_runs(*batch)[order])


def test_a_large_batch_of_families_fills_runs_from_neighbouring_plates():
    samples = np.arange(9600)
    keys = [f"P{sample // 96:03}/{sample:04}" for sample in samples]
    couples = [(sample, sample + 1) for sample in samples[::10]]
    runs = separate_runs(keys, couples, [NOBODY] * len(keys), 96)
    assert runs.max() <= 100
    assert max(np.ptp(samples[runs == run] // 96) for run in range(runs.max() + 1)) <= 2


def test_nobody():
    assert separate_runs([], [], [], 96).shape == (0,)
