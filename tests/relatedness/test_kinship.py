import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import pack
from pipeline.relatedness import kinship
from pipeline.relatedness.estimators import FIRST_DEGREE
from pipeline.relatedness.kinship import Cohort, find_relatives
from tests.relatedness.cohorts import (
    People,
    by_pair,
    children,
    contaminated,
    pseudo_haploid,
    strangers,
    thinned,
)


@pytest.fixture(scope="module")
def europe(people):
    return people.panel(people.rows("GBR", "TSI"))


def diagonal(count, relationship):
    return {(person, person): relationship for person in range(count)}


def one_population(calls):
    return Cohort(pack(calls), np.ones((calls.shape[1], 1)), np.zeros(calls.shape[1], bool))


@pytest.mark.parametrize(("name", "at_least"), [("hapmap2_trios", 128), ("admixed_families", 68)])
def test_real_parents_and_duplicates_are_found(data, name, at_least):
    family = People.read(data / f"families/{name}.bed", data / f"families/{name}_samples.tsv")
    table, ids = family.table, pd.Index(family.table["sample_id"])
    links = {"father": "parent_child", "mother": "parent_child", "duplicate_of": "duplicate"}
    expected = {
        (min(person, other), max(person, other)): relationship
        for column, relationship in links.items()
        for person, other in enumerate(ids.get_indexer(table.get(column, [])))
        if other >= 0
    }
    founders = np.flatnonzero(table["father"].eq("0") & table["mother"].eq("0"))
    found = by_pair(family.panel(founders).relatives(family.calls))
    assert len(expected) >= at_least
    assert {pair: found.get(pair) for pair in expected} == expected
    assert len(found) < 2.5 * len(expected)


def test_children_of_two_continents_are_unrelated(people, world, rng):
    calls = children(people.of("YRI", 0, 40), people.of("CHB", 0, 40), rng)
    bits = pack(calls)
    assert np.median(kinship.count_sharing(bits, bits).king) > 0.08
    assert world.relatives(calls).empty


def test_their_siblings_and_cousins_are_found(people, world, rng):
    def child(mothers, start):
        return children(mothers, people.of("CHB", start, start + 10), rng)

    mothers, aunts = (
        children(people.of("YRI", 0, 10), people.of("YRI", 10, 20), rng) for _ in range(2)
    )
    others = world.fitted(child(mothers, 0))
    assert by_pair(world.relatives(child(mothers, 0), others)) == diagonal(10, "full_siblings")
    assert by_pair(world.relatives(child(aunts, 10), others)) == diagonal(10, "third_degree")


def test_descendants_of_another_ancestry_are_found(people, world, rng):
    calls = people.of("YRI", 0, 20)
    ancestors = world.fitted(calls)
    for degree, relationship in enumerate(["parent_child", "second_degree", "third_degree"]):
        calls = children(calls, people.of("CHB", 20 * degree, 20 * degree + 20), rng)
        found = world.relatives(calls, ancestors)
        assert by_pair(found).items() <= diagonal(20, relationship).items()
        assert len(found) >= (20, 20, 18)[degree]
        assert found["kinship"].mean() == pytest.approx(0.25 / 2**degree, abs=0.007)
        assert found["ibd1"].mean() == pytest.approx(1 / 2**degree, abs=0.03)
    plain = kinship.count_sharing(pack(calls), ancestors.bits).king.diagonal()
    assert plain.max() < kinship.THIRD_DEGREE


def test_members_of_two_person_regions_and_their_children_are_found(people, rng):
    rows = np.concatenate([people.rows(region)[:2] for region in ("YRI", "CHB", "GBR", "PEL")])
    panel, calls = people.panel(rows), people.calls[:, rows]
    assert by_pair(panel.relatives(calls, panel.members)) == diagonal(8, "duplicate")
    found = panel.relatives(children(calls[:, ::2], calls[:, 1::2], rng), panel.members)
    assert by_pair(found) == {(parent // 2, parent): "parent_child" for parent in range(8)}


def test_a_mislabelled_reference_is_found(people, world):
    calls = people.of("YRI", 0, 1)
    as_european = Cohort(pack(calls), world.members.proportions[:1], np.zeros(1, bool))
    assert by_pair(world.relatives(calls, as_european), "kinship") == {
        (0, 0): pytest.approx(0.5, abs=0.03)
    }


def test_populations_that_the_panel_lacks_show_only_true_relatives(people, europe, rng):
    calls = np.hstack([people.of(region, 0, 30) for region in ("YRI", "JPT", "PEL")])
    child = children(calls[:, :1], calls[:, 1:2], rng)
    found = by_pair(europe.relatives(np.hstack([calls, child])))
    assert found == {(0, 90): "parent_child", (1, 90): "parent_child"}


@pytest.mark.parametrize("share", [0.3, 0.6, 1])
def test_contaminated_samples_are_not_related_to_everyone(people, world, rng, share):
    mixed = contaminated(people.of("CEU", 0, 20), people.of("CEU", 20, 40), share, rng)
    noise = np.hstack([np.ones_like(mixed[:, :2]), rng.integers(0, 3, (len(mixed), 2), np.int8)])
    calls = np.hstack([mixed, noise, people.of("IBS", 0, 20)])
    assert world.relatives(calls).empty
    assert world.relatives(calls, world.members).empty


@pytest.mark.parametrize("call_rate", [0, 0.02, 0.1, 0.3])
def test_few_shared_snps_make_no_relatives(people, world, rng, call_rate):
    calls = np.hstack([people.of(region, 0, 90) for region in ("CHB", "JPT")])
    assert world.relatives(thinned(calls, call_rate, rng)).empty


def test_a_pseudo_haploid_copy_and_child_are_found_and_nobody_else(people, world, rng):
    references = people.of("GBR", 0, 5)
    others = [children(references, people.of("CEU", 0, 5), rng), people.of("PEL", 0, 20)]
    calls = thinned(pseudo_haploid(np.hstack([references, *others]), rng), 0.3, rng)
    found = world.relatives(calls, world.members)
    parents = {(5 + person, person): "first_degree" for person in range(5)}
    assert by_pair(found) == diagonal(5, "duplicate") | parents
    assert found["kinship"][:5].between(0.47, 0.5).all()
    assert found[["ibd1", "ibd2"]].isna().all(axis=None)

    batch = np.hstack([calls, references[:, 2:3]])
    assert by_pair(world.relatives(batch)) == {(2, 30): "duplicate", (7, 30): "first_degree"}


@pytest.fixture(scope="module")
def dense():
    """Five generations on a dense array. One person has no calls where the first pass looks."""
    rng = np.random.default_rng(2)
    frequencies = rng.uniform(0.05, 0.5, 70_000)
    generations = [strangers(frequencies, 8, rng)]
    for _ in range(4):
        generations.append(children(generations[-1], strangers(frequencies, 8, rng), rng))
    calls = np.hstack(generations)
    calls[np.arange(len(calls)) // 64 % 4 == 0, 0] = -1
    return one_population(calls), frequencies[:, None]


def test_the_first_pass_loses_nobody(dense, monkeypatch):
    cohort, frequencies = dense
    found = find_relatives(cohort, None, frequencies)
    assert found["relationship"].value_counts().to_dict() == {
        "parent_child": 32,
        "second_degree": 24,
        "third_degree": 16,
    }
    monkeypatch.setattr(kinship, "_PRESCREEN_MIN_WORDS", 10**9)
    pd.testing.assert_frame_equal(find_relatives(cohort, None, frequencies), found)


def test_a_verdict_does_not_depend_on_the_company(dense, monkeypatch):
    cohort, frequencies = dense
    found = find_relatives(cohort, None, frequencies)
    for first, second, *values, relationship in found[::7].itertuples(index=False):
        alone = find_relatives(cohort[[second]], cohort[[first]], frequencies).iloc[0]
        assert alone[["kinship", "ibd1", "ibd2"]].tolist() == pytest.approx(values, abs=1e-5)
        assert alone["relationship"] == relationship
    monkeypatch.setattr(kinship, "_TILE", 13)
    pd.testing.assert_frame_equal(find_relatives(cohort, None, frequencies), found, atol=1e-5)


def test_empty_cohorts_give_an_empty_table(dense):
    cohort, frequencies = dense
    for first, second in (cohort[:0], None), (cohort[:0], cohort), (cohort, cohort[:0]):
        found = find_relatives(first, second, frequencies)
        assert found.empty
        assert list(found) == ["first", "second", "kinship", "ibd1", "ibd2", "relationship"]


@pytest.mark.slow
def test_1000_genomes_has_its_few_close_pairs_and_no_more(people):
    panel = people.panel(np.arange(0, len(people.table), 2))
    found = panel.relatives(people.calls)
    regions = people.table["region"].to_numpy()
    ids = people.table["sample_id"].to_numpy()
    close = found[found["kinship"] > FIRST_DEGREE]
    assert ("NA20882", "NA20900") in zip(ids[close["first"]], ids[close["second"]], strict=True)
    assert len(close) == 12
    assert len(found) < 60
    assert (regions[found["first"]] == regions[found["second"]]).mean() > 0.9
