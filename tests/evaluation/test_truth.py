"""Tables of true ancestry, as people write them."""

import pandas as pd
import pytest

from pipeline.errors import UsageError
from pipeline.evaluation.truth import pedigree_truth, read_truth

REGIONS = ["North", "South", "NA"]
SHARES = {"010": [0.25, 0.75, 0], "NA": [0, 0, 1]}


def read(tmp_path, text):
    (path := tmp_path / "truth.csv").write_text(text)
    return read_truth(path, REGIONS)


def rows(truth):
    return {name: row.tolist() for name, row in truth.shares.iterrows()}


@pytest.mark.parametrize(
    "text",
    [
        "sample_id,North,South,NA\n010,0.25,0.75,0\nNA,0,0,1\n",
        "IID;na;SOUTH;north\n010;;0,75;0,25\nNA;1;;\nuntold;;;\n",
        "sample_id,North,South,NA\n010,25,75,0\nNA,0,0,100\n",
        "sample_id,North,South,NA\n010,25%,75 %,0\nNA,0,0,1\n",
        "sample_id,age,note,North,South,NA,West\n010,31,a,.25,.75,0,0\nNA,1,b,0,0,1,0\n",
        "sample_id,North,South,NA\n010,0.25,0.75,0\nNA,0,0,1\nNA,0,0,1\n",
        "sample_id,region,share\n010,South,0.75\nNA,NA,1\n010,north\N{NO-BREAK SPACE}.,0.25\n",
        "sample_id,region,proportion\n010,South,75\nNA,NA,100\n010,North,25\n",
    ],
)
def test_every_layout_gives_the_same_shares(tmp_path, text):
    truth = read(tmp_path, text)
    assert rows(truth) == SHARES
    assert truth.unknown.empty


def test_rounded_shares_are_made_whole(tmp_path):
    truth = read(tmp_path, "sample_id,North,South,NA\na,0.33,0.33,0.33\n")
    assert rows(truth)["a"] == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    "text",
    [
        "sample_id,region\na,South\nb,West\nc,\n",
        "sample_id,South,West\na,1,0\nb,0.5,0.5\n",
        "sample_id,South,West\na,100,0\nb,0,100\n",
    ],
)
def test_ancestry_that_the_panel_lacks_is_not_scored(tmp_path, text):
    truth = read(tmp_path, text)
    assert rows(truth) == {"a": [0, 1, 0]}
    shares, skipped = truth.match(pd.Index(["b", "a", "z"]), pd.Series(dtype=str))
    assert list(shares.index) == ["a"]
    assert dict(skipped.to_numpy()) == {
        "b": "has ancestry from West, which is not a region of the panel",
        "z": "is not in the table",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample_id,North,South\na,1,0\nb,0.5,0.2\n", "line 3: the shares of b come to 0.7"),
        ("sample_id,North,South\na,50,50\nb,90,10\nc,.5,.5\n", "line 4: .* total 100"),
        ("sample_id,North,South\na,1.5,-0.5\n", "line 2: South .* negative"),
        ("sample_id,North,South\na,half,0.5\n", "line 2: North is 'half'"),
        ("sample_id,North,South\na,1,0\na,0,1\n", "line 3: sample_id is 'a'"),
        ("sample_id,North,Souths\na,0,1\n", "did you mean South"),
        ("sample_id,K1,K2\na,0,1\n", "no column is named after a region"),
        ("sample_id,region\na,North\na,South\n", "line 3: sample_id is 'a'"),
        ("sample_id,region,share\na,North,0.4\na,North,0.6\n", "line 3: region"),
        ("sample_id,region,share\nb,North,1\na,North,0.4\n", "line 3: the shares of a"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("header", ["North,South", "region", "region,share"])
def test_a_table_with_no_rows_tells_of_nobody(tmp_path, header):
    assert read(tmp_path, f"sample_id,{header}\n").shares.empty


def test_a_pedigree_counts_its_deepest_complete_generation():
    trees = {
        "deep": {1: ["NA", "NA"], 2: ["North", "South", "South", "South"], 3: ["North"]},
        "shallow": {1: ["North", "NA"], 2: ["South", "South", "South", ""]},
        "gaps": {1: ["North", ""]},
        "foreign": {1: ["North", "West"]},
    }
    ancestors = pd.DataFrame(
        [(name, g, r) for name, tree in trees.items() for g, some in tree.items() for r in some],
        columns=["sample_id", "generation", "region"],
    )
    truth = pedigree_truth(ancestors, REGIONS)
    assert rows(truth) == {"deep": [0.25, 0.75, 0], "shallow": [0.5, 0, 0.5]}
    assert "West" in truth.unknown["foreign"]
    assert "no generation" in truth.unknown["gaps"]
    assert pedigree_truth(ancestors[ancestors["sample_id"] == "gaps"], REGIONS).shares.empty
