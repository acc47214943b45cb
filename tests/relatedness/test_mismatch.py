from dataclasses import replace

import numpy as np
import pytest

from pipeline.relatedness.kinship import find_relatives
from pipeline.relatedness.mismatch import measure_mismatch, related_libraries
from tests.ancestry.degraded import one_read
from tests.relatedness.cohorts import by_pair
from tests.relatedness.libraries import FOUNDERS, TRUTH, family, fitted, linked

DEGREES = {"duplicate": 0, "second_degree": 2} | dict.fromkeys(
    ["parent_child", "full_siblings", "first_degree"], 1
)


@pytest.fixture(scope="module")
def reference(world):
    return replace(world.reference, region_continent=np.repeat(np.arange(3), 2))


def degrees(found):
    return {pair: DEGREES[name] for pair, name in found.items()}


def test_a_family_among_strangers(people, reference, rng):
    calls = np.hstack(
        [family(people.of("CEU", 0, 3), people.variants, rng), people.of("CEU", 3, 23)]
    )
    found = by_pair(
        linked(one_read(calls, people.variants, rng, 0, 0.03), people.variants, reference)
    )
    assert degrees(found) == degrees(TRUTH)
    assert all(name in (TRUTH[pair], "first_degree") for pair, name in found.items())
    assert found[2, 3] == "full_siblings"


def test_sparse_damaged_libraries_of_one_person_are_linked(people, reference, rng):
    calls = np.hstack([people.of(region, 0, 4) for region in ("CEU", "YRI", "CHB")])
    twice = [one_read(calls, people.variants, rng, 0.75, damage) for damage in (0, 0.1)]
    found = linked(np.hstack(twice), people.variants, reference)
    assert by_pair(found) == {(person, person + 12): "duplicate" for person in range(12)}
    assert found["alternatives"].str.startswith("the same person").all()


def test_a_population_that_the_panel_lacks_is_no_family(people, reference, rng):
    calls = [family(people.of("PEL", 0, FOUNDERS), people.variants, rng), people.of("PEL", 3, 23)]
    reads = one_read(np.hstack(calls), people.variants, rng, 0.3, 0.03)
    libraries = fitted(reads[:, 6:], people.variants, reference)
    assert np.median(measure_mismatch(libraries, libraries, reference).kinship) > 0.09
    found = degrees(by_pair(linked(reads, people.variants, reference)))
    assert found.keys() <= TRUTH.keys()
    assert {pair for pair, degree in degrees(TRUTH).items() if degree < 2} <= found.keys()


@pytest.mark.parametrize(
    ("panel", "home"), [(("GBR", "TSI", "CHS"), "YRI"), (("GBR", "FIN"), "CHB")]
)
def test_nor_is_a_lone_pair_of_its_people(people, rng, panel, home):
    reference = people.panel(people.rows(*panel)).reference
    calls = np.hstack([people.of("CEU", 0, 3), people.of(home, 0, 12)])
    libraries = fitted(one_read(calls, people.variants, rng, 0.3), people.variants, reference)
    for first in range(3, 15, 2):
        few = libraries[np.array([first, first + 1, 0, 1, 2])]
        mismatch = measure_mismatch(few, few, reference)
        assert mismatch.kinship[0, 1] > 0.12
        assert related_libraries(mismatch, few, reference).empty


def test_strangers_very_far_from_a_narrow_panel_are_not_one_person(people, rng):
    reference = people.panel(people.rows("CHS", "JPT")).reference
    reads = one_read(people.of("YRI", 0, 12), people.variants, rng, 0.1)
    assert linked(reads, people.variants, reference).empty


def test_drift_that_nobody_shows_does_not_make_a_parent_and_child_one_person(people, rng):
    reference = people.panel(people.rows("GBR", "TSI", "YRI")).reference
    reads = one_read(family(people.of("CHB", 0, 3), people.variants, rng), people.variants, rng)
    parent = linked(reads[:, [0, 2]], people.variants, reference)
    assert by_pair(parent) == {(0, 1): "first_degree"}
    assert "the same person" in parent["alternatives"].item()
    assert by_pair(linked(reads[:, [0, 5]], people.variants, reference)) == {(0, 1): "duplicate"}


def test_past_that_the_first_degree_stays_among_the_alternatives(people, rng):
    reference = people.panel(people.rows("GBR", "TSI", "CHS")).reference
    reads = one_read(family(people.of("YRI", 0, 3), people.variants, rng), people.variants, rng)
    [words] = linked(reads[:, [0, 2]], people.variants, reference)["alternatives"]
    assert "parent and child" in words


def test_on_a_narrow_panel_the_other_parent_shows_that_a_child_is_kin(people, rng):
    reference = people.panel(people.rows("GBR", "TSI")).reference
    reads = one_read(family(people.of("CEU", 0, 3), people.variants, rng), people.variants, rng)
    assert degrees(by_pair(linked(reads[:, :3], people.variants, reference))) == {
        (0, 2): 1,
        (1, 2): 1,
    }


def test_too_few_shared_snps_give_no_verdict(people, reference, rng):
    reads = one_read(people.of("CEU", 0, 1).repeat(6, axis=1), people.variants, rng, 0.96)
    libraries = fitted(reads, people.variants, reference)
    assert not np.triu(measure_mismatch(libraries, libraries, reference).checked, 1).any()
    assert linked(reads, people.variants, reference).empty


def test_a_damaged_library_is_matched_to_diploid_relatives(people, reference, rng):
    calls = np.hstack(
        [family(people.of("CHB", 0, 3), people.variants, rng), people.of("CHB", 3, 43)]
    )
    library = one_read(calls[:, :1], people.variants, rng, 0.3, 0.1)
    ours, theirs = (fitted(c, people.variants, reference).cohort for c in (library, calls[:, 1:]))
    found = degrees(by_pair(find_relatives(ours, theirs, reference.frequencies)))
    found.pop((0, 3), None)  # The grandchild, who is at the limit of what these SNPs show.
    assert found == {(0, 1): 1, (0, 2): 1, (0, 4): 0}
