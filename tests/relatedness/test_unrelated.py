from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from pipeline.relatedness.unrelated import people_to_remove
from tests.reference import panel as twin

PAIRS = st.lists(st.sampled_from(list(combinations(range(10), 2))), max_size=25)


@given(PAIRS, st.lists(st.floats(0, 1), min_size=10, max_size=10))
def test_as_few_people_go_as_an_exhaustive_search_finds(pairs, merit):
    removed = people_to_remove(pairs, merit)
    assert all(removed & set(pair) for pair in pairs)
    assert len(removed) == twin.fewest_removals(pairs, 10)


def test_protected_people_stay_and_their_relatives_go():
    assert people_to_remove([(0, 2), (1, 2), (3, 4)], [0] * 5, protected=[2, 3, 4]) == {0, 1}


def test_very_large_families_are_cut_down_too():
    assert len(people_to_remove([(n, n + 1) for n in range(300)], [0] * 301)) == 150
    assert people_to_remove(combinations(range(80), 2), range(80)) == set(range(79))
