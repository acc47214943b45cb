import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.ancestry.groups import label, sure_groups
from pipeline.ancestry.shares import from_replicates

CONTINENT = np.array([0, 0, 0, 0, 1])


def test_a_group_leaves_out_a_region_that_is_sure_alone():
    regions = np.array([[0.5, 0.5, 0, 0, 0], [0.45, 0, 0, 0, 0], [0.55, 0.55, 0.5, 0.02, 0.01]])
    (group,) = sure_groups(regions, np.array([[1, 0], [0.99, 0], [1, 0.01]]), CONTINENT)
    assert (group.regions, group.estimate, group.low, group.high) == ((1, 2), 0.5, 0.42, 0.55)
    assert group.name(list("ACBDE"), ["West", "East"]) == "B or C"


def test_the_continent_is_the_group_if_no_fewer_regions_are_sure():
    regions = np.array([[1, 0, 0, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 0]], float)
    (group,) = sure_groups(regions, np.array([[1.0, 0]] * 3), CONTINENT)
    assert group.name(list("ABCDE"), ["West", "East"]) == "West"


def test_without_ranges_there_is_no_group_and_no_label():
    regions, continents = np.full((3, 5), np.nan), np.full((3, 2), np.nan)
    regions[0], continents[0] = [1, 0, 0, 0, 0], [1, 0]
    assert sure_groups(regions, continents, CONTINENT) == []
    assert label([("A", np.nan)], continents[2]) == ""


def test_a_wide_range_is_not_called_mixed():
    lows = [("West", 0.44), ("East", 0.0)]
    assert label(lows, np.array([1, 0.56])) == ""
    assert label(lows, np.array([0.8, 0.56])) == "mixed"


@given(st.integers(0, 1000))
def test_a_group_s_range_holds_nearly_all_of_the_draws(seed):
    rng = np.random.default_rng(seed)
    draws = rng.dirichlet([*rng.permutation([0.3, 0.3, 0.01, 0.01]), 0.001], (1, 400))
    found = from_replicates(draws.mean(axis=1), draws, CONTINENT, np.ones(1, bool))
    ranged = (
        np.concatenate([s.estimate, s.low, s.high]) for s in (found.regions, found.continents)
    )
    (group,) = sure_groups(*ranged, CONTINENT)
    totals = draws[0][:, group.regions].sum(axis=1)
    assert np.mean((group.low - 1e-5 <= totals) & (totals <= group.high + 1e-5)) > 0.9
