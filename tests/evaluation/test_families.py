"""Who is related, and how their estimates agree."""

from dataclasses import replace

import pandas as pd
import pytest

from pipeline.errors import UsageError
from pipeline.evaluation.relatives import (
    PAIR,
    from_kinship,
    from_parents,
    measure_relatives,
    read_parents,
)
from pipeline.relatedness.relationships import Relationship

# The grandparents, g and h, have no rows.
TABLE = """\
sample_id,father,mother
dad,g,h
aunt,g,h
ann,dad,mum
bob,dad,mum
half,dad,other
cousin,0,aunt
"""


def parents(tmp_path, text, name="families.csv"):
    (tmp_path / name).write_text(text)
    return read_parents(tmp_path / name)


def kinds(families):
    return {frozenset((one, other)): kind for one, other, kind in families.pairs.to_numpy()}


def test_relationships_follow_from_parents(tmp_path):
    families = from_parents(parents(tmp_path, TABLE)).among(["ann", "bob", "half", "cousin", "dad"])
    expected = {
        "parent_child": ["dad ann", "dad bob", "dad half"],
        "full_siblings": ["ann bob"],
        "half_siblings": ["ann half", "bob half"],
        "first_cousins": ["ann cousin", "bob cousin", "half cousin"],
    }
    assert kinds(families) == {frozenset(p.split()): k for k, ps in expected.items() for p in ps}
    assert families.trios.empty


def test_ids_that_several_families_use_are_different_people(tmp_path):
    fam = "F 3 1 2 1 -9\nG 3 1 2 1 -9\nG x 1 2 2 -9\nG y 1 0 2 -9\n"
    families = from_parents(parents(tmp_path, fam, "set.fam")).among(["F_3", "G_3", "x", "y"])
    assert kinds(families) == {
        frozenset(("G_3", "x")): "full_siblings",
        frozenset(("G_3", "y")): "full_or_half_siblings",
        frozenset(("x", "y")): "full_or_half_siblings",
    }


@pytest.mark.parametrize(
    ("rows", "message"), [("a,a,b", "one person twice"), ("a,b,c\na,b,d", "different parents")]
)
def test_impossible_families_are_refused(tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        parents(tmp_path, f"sample_id,father,mother\n{rows}\n")


def test_a_real_fam_and_its_table_agree(data):
    fam, table = (data / f"families/hapmap2_trios{end}" for end in (".fam", "_samples.tsv"))
    assert read_parents(fam) == read_parents(table)
    genotyped = list(read_parents(table))
    assert len(from_parents(read_parents(fam)).among(genotyped).trios) == 59


def test_kinship_alone_tells_who_the_child_is():
    direct = ["gran dad", "dad ann", "dad bob", "ann mum", "bob mum"]
    pairs = [(*pair.split(), "parent_child") for pair in direct]
    pairs += [("ann", "bob", "full_siblings")]
    pairs += [("gran", child, "second_degree") for child in ("ann", "bob")]
    trios = from_kinship(pd.DataFrame(pairs, columns=PAIR)).trios
    assert trios.to_numpy().tolist() == [["ann", "dad", "mum"], ["bob", "dad", "mum"]]


def test_overlap_and_new_regions(tmp_path):
    continent = pd.Series({"A": "X", "B": "X", "C": "Y"})
    people = {"dad": [1, 0, 0], "mum": [0, 0, 1], "ann": [0.5, 0, 0.5], "bob": [0.3, 0.2, 0.5]}
    shares = pd.DataFrame(people.values(), list(people), continent.index)
    families = from_parents(parents(tmp_path, TABLE)).among(people)
    result = measure_relatives(shares, continent, families)
    summary = result.summary.set_index("relationship")
    assert summary.loc["full_siblings"].tolist() == pytest.approx([1, 0.8, 1, 2 / 3])
    assert summary.loc["other_pairs"].tolist() == [1, 0, 0, 0]
    assert result.trios["new_regions"].tolist() == ["", "B"]
    assert result.inheritance["new_per_child"].tolist() == [0.5, 0]
    assert result.inheritance["from_parents_mean"].tolist() == pytest.approx([0.1, 0])
    assert not measure_relatives(shares, continent, families, least=0.25).trios["new"].any()


def test_every_relationship_has_its_row_in_the_summary():
    shares = pd.DataFrame({"A": 1.0}, ["a", "b"])
    pairs = pd.DataFrame([("a", "b", kind.value) for kind in Relationship], columns=PAIR)
    families = replace(from_kinship(pairs), pairs=pairs)
    summary = measure_relatives(shares, pd.Series({"A": "X"}), families).summary
    assert list(summary["relationship"]) == list(Relationship)
