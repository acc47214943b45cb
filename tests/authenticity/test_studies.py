from pathlib import Path

import pandas as pd
import pytest

from pipeline.authenticity.analysis import COUNTS, analyse
from pipeline.authenticity.studies import count_reactions, read_studies
from pipeline.errors import UsageError

CONF = Path(__file__).parents[2] / "conf"
TOTALS = ",".join(["study", *COUNTS]) + "\nfine,5,5,5,0,5,0\n"
REACTIONS = "study,role,positive\nfine,sample,yes\n"


def tally(*reactions):
    columns = ["study", "role", "positive", "extraction_id"]
    return count_reactions(pd.DataFrame(list(reactions), columns=columns))


@pytest.fixture
def read(tmp_path):
    def saved(text):
        (tmp_path / "studies.csv").write_text(text)
        return read_studies(tmp_path / "studies.csv").to_numpy().tolist()

    return saved


def test_the_example_of_a_row_per_study():
    studies = read_studies(CONF / "studies.csv")
    assert list(studies) == ["study", *COUNTS]
    assert studies.iloc[0].tolist() == ["parchment-main", 59, 15, 62, 6, 52, 0]
    assert (studies.dtypes[1:] == "int64").all()


def test_the_example_of_a_row_per_reaction():
    studies = read_studies(CONF / "reactions.csv").to_numpy().tolist()
    assert studies == [["cave", 5, 4, 5, 0, 2, 0], ["tooth", 1, 1, 3, 0, 0, 0]]


@pytest.mark.parametrize(
    ("role", "results", "counts"),
    [
        ("ancient", [True, True, False], [1, 1, 0, 0, 0, 0]),
        ("ancient", [True, False], [1, 0, 0, 0, 0, 0]),
        ("extraction_blank", [False, False, True], [0, 0, 1, 1, 0, 0]),
        ("extraction_blank", [False, False], [0, 0, 1, 0, 0, 0]),
        ("pcr_blank", [False, False, True], [0, 0, 0, 0, 3, 1]),
    ],
)
def test_repeat_amplifications_in_any_order(role, results, counts):
    for ordered in (results, results[::-1]):
        found = tally(*(("s", role, positive, "E1") for positive in ordered))
        assert found.loc[0, list(COUNTS)].tolist() == counts


def test_an_extraction_id_joins_reactions_of_one_study_and_role_only():
    found = tally(
        ("z", "ancient", True, "E1"),
        ("z", "sample", True, "E1"),
        ("z", "ancient", True, ""),
        ("z", "ancient", False, ""),
        ("z", "extraction_blank", False, "E1"),
        ("a", "ancient", True, "E1"),
    )
    assert found.to_numpy().tolist() == [["z", 3, 2, 1, 0, 0, 0], ["a", 1, 1, 0, 0, 0, 0]]


def test_wells_that_make_no_study_yet_are_counted_and_analysed():
    counts = tally(("blanks", "extraction_blank", False, ""), ("samples", "ancient", True, ""))
    assert set(analyse(counts)["verdict"]) == {"cannot be estimated yet"}
    assert analyse(tally()).empty


def test_an_unknown_role_is_not_dropped():
    with pytest.raises(UsageError, match="'customer'"):
        tally(("s", "customer", True, ""))


def test_tables_as_people_save_them(read):
    totals = "Study;Cave\n\nStudy;Samples;Sample positives;Extraction blanks;"
    assert read(f"{totals}Extraction blank positives\n010;5,0;4;5;0\n") == [
        ["010", 5, 4, 5, 0, 0, 0]
    ]
    reactions = "Sample\tStudy\tRole\tPositive\nb1\tNA\tSample\t+\nb2\tNA\tExtraction blank\t-\n"
    assert read(reactions) == [["NA", 1, 1, 1, 0, 0, 0]]
    assert read(TOTALS + "none,5,5,5,0,,\n")[1] == ["none", 5, 5, 5, 0, 0, 0]
    accents = "study,role,positive\nP\xe9,sample,1\nPe\u0301,sample,0\n"
    assert read(accents) == [["P\xe9", 2, 1, 0, 0, 0, 0]]


def test_a_row_of_totals_is_not_a_study(read):
    assert len(read(TOTALS + "other,2,1,2,1,,\nTotal,7,6,7,1,5,0\n")) == 2
    assert len(read(TOTALS + "Total,7,6,7,1,5,0\n")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOTALS + "x,5,-1,5,0,0,0", "line 3: sample_positives is '-1'"),
        (TOTALS + "x,5.5,1,5,0,0,0", "line 3: samples is '5.5'"),
        (TOTALS + "x,5,6,5,0,0,0", "line 3 .study 'x'.: sample_positives is 6; it cannot exceed"),
        (TOTALS + "x,5,5,5,0,0,1", "line 3 .*pcr_blank_positives is 1"),
        (TOTALS + "x,5,5,5,0,5,", "line 3 .*pcr_blank_positives is empty"),
        (TOTALS + "x,5,5,5,,0,0", "line 3 .*extraction_blank_positives is empty"),
        (TOTALS + "x,0,0,5,0,0,0", "line 3 .*at least one sample"),
        (TOTALS + f"x,{10**40},0,5,0,0,0", "line 3 .*at most 10,000,000"),
        (TOTALS + "fine,5,5,5,0,0,0", "line 3: study is 'fine'; an earlier row"),
        (TOTALS + "x,5,5,5,0,0,0,9", "line 3: more cells"),
        (REACTIONS + "x,pcr_blank,no", "line 3 .study 'x'.*at least one sample"),
        (REACTIONS + "x,sample,", "line 3: positive is empty"),
        (REACTIONS + "x,sample,faint", "line 3: positive is 'faint'"),
        (REACTIONS + "x,blank,no", "line 3: role is 'blank'"),
        (REACTIONS + "x,,no", "line 3: role is empty"),
        (REACTIONS + ",sample,no", "line 3: study is empty"),
        ("study,role,positive,extration_id\nx,sample,yes,1", "did you mean extraction_id"),
        (REACTIONS + "Fine,sample,no", "line 3: study is 'Fine'; an earlier row has 'fine'"),
        ("study,role,positive,extract\nx,sample,1,E1\nx,sample,1,e1", "line 3: extraction_id"),
        ("study,role,positive\n", "no studies"),
        ("study,role\nx,sample", "for a row per reaction, no column named positive"),
    ],
    ids=lambda text: text[-30:],
)
def test_faults_are_wrong_usage_and_name_their_place(read, text, message):
    with pytest.raises(UsageError, match=f"studies.csv.*{message}"):
        read(text)


def test_a_path_may_be_text(tmp_path):
    (tmp_path / "s.csv").write_text("study,role,positive\ncave,sample,yes\n")
    assert read_studies(str(tmp_path / "s.csv"))["sample_positives"].tolist() == [1]
