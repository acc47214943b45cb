import pandas as pd
import pytest

from pipeline.errors import InputError, UsageError
from pipeline.evaluation.truth import pedigree_truth
from pipeline.panel.labels import PLACE, describe_regions, read_labels, read_regions
from pipeline.panel.pedigrees import assign_regions, pedigree_conflicts, read_pedigrees


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines))
        return tmp_path / "table.csv"

    return write


def test_only_a_yes_is_consent_and_unlabelled_rows_are_no_candidates(table):
    labels = read_labels(
        table("sample_id,region,consent", "1,NA,Yes", "01,NA,", "2,,y", "3,B,no"), {}
    )
    assert labels[["sample_id", "population", "consent"]].to_numpy().tolist() == [
        ["1", "NA", True],
        ["01", "NA", False],
        ["3", "B", False],
    ]


def test_a_column_mapping_overrules_our_own_names(table):
    path = table("sample,pop,region,super_pop,,", "HG1,GBR,north,EUR")
    columns = {
        "sample_id": "sample",
        "region": "pop",
        "population": "pop",
        "continent": "super_pop",
    }
    assert read_labels(path, columns).iloc[0, :4].tolist() == ["HG1", "GBR", "GBR", "EUR"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["sample_id,region", "1,A", "1,B"], "line 3: sample_id is '1'"),
        (["sample_id,region", "1,Mali", "2,mali"], "line 3: .* has 'Mali'"),
        (["sample_id,region", "1,Sri Lanka", "2,Sri\N{NO-BREAK SPACE}Lanka"], "line 3: .* alike"),
        (["sample_id,region,population", "1,A,Kent", "2,B,kent", "3,A,KENT"], "line 4: population"),
        (["sample_id,region", "1,"], "no sample has a region"),
        (["sample_id,region,research consent", "1,A,no"], "looks like consent"),
        (["sample_id,region,consent", "1,A,maybe"], "line 2: consent is 'maybe'"),
        (["sample_id,region,lat,lon", "1,A,120,30"], "line 2: latitude is '120'"),
        (["sample_id,region,lat,lon", "1,A,20,"], "line 2: longitude is empty"),
    ],
)
def test_a_doubtful_table_is_refused_by_line(table, lines, message):
    with pytest.raises(UsageError, match=message):
        read_labels(table(*lines), {})


def test_members_supply_what_the_regions_table_does_not(table):
    rows = "1,Fiji,Oceania,-17,179", "2,Fiji,oceania,-17,-179", "3,Mali,West,0,0", "4,Sami,,,"
    labels = read_labels(table("sample_id,region,continent,latitude,longitude", *rows), {})
    given = read_regions(table("region,continent,latitude,longitude", "MALI,Africa,17,356"))
    regions = describe_regions(labels, given)
    assert regions["continent"].tolist() == ["Africa", "Oceania", "Sami"]
    assert regions[PLACE].abs().round().fillna(-1).to_numpy().tolist() == [
        [17, 4],
        [17, 180],
        [-1, -1],
    ]


def test_a_region_torn_between_continents_is_refused(table):
    labels = read_labels(table("sample_id,region,continent", "1,A,Asia", "2,A,Europe"), {})
    with pytest.raises(InputError, match="several continents"):
        describe_regions(labels, None)


def test_lineages_are_followed_to_the_deepest_complete_generation(table):
    trees = {
        "emigrants": {1: ["US", "US"], 2: ["A", "A", "A", "a"]},
        "one side deeper": {1: ["A", "A"], 2: ["A", "A"]},
        "mixed": {2: ["A", "A", "A", "B"]},
        "mixed further back": {2: ["A"] * 4, 3: ["B"]},
        "mislabelled": {2: ["B"] * 4},
        "gap": {2: ["A", "A", "A", ""]},
        "by place": {1: [",1,179", ",-1,-179"]},
        "far away": {1: ["A", ",50,100"]},
    }
    rows = [
        f"{name},{number},{generation},{place}"
        for name, tree in trees.items()
        for generation, places in tree.items()
        for number, place in enumerate(places)
    ]
    ancestors = read_pedigrees(table("sample,ancestor,generation,region,latitude,longitude", *rows))
    centres = pd.DataFrame({"region": ["A", "B"], "latitude": [0, 0], "longitude": [180, 170]})
    faults = pedigree_conflicts(
        assign_regions(ancestors, centres, 1000), pd.Series("A", list(trees))
    )
    assert set(trees) - set(faults) == {"emigrants", "one side deeper", "by place"}
    assert faults["mixed"] == "Labelled A, but the lineages lead to A and B."


def test_pedigrees_without_any_birthplace_admit_nobody(table):
    ancestors = read_pedigrees(table("sample_id,ancestor,generation,region", "x,mother,1,"))
    assert "no ancestor with a known" in pedigree_conflicts(ancestors, pd.Series({"x": "A"}))["x"]
    assert list(pedigree_truth(ancestors, ["A"]).unknown.index) == ["x"]


def test_three_parents_are_refused(table):
    with pytest.raises(UsageError, match="line 4: generation is '1'"):
        read_pedigrees(
            table("sample_id,ancestor,generation,region", *[f"x,{n},1,A" for n in "abc"])
        )
