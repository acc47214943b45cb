from pathlib import Path

import pandas as pd
import pytest

from pipeline.errors import InputError
from pipeline.workspace.sample_sheet import describe_samples


def describe(sheet, *ids):
    return describe_samples(pd.DataFrame({"sample_id": ids, "sex": "male"}), sheet)


def written(tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text)
    return tmp_path / "sheet.csv"


def test_the_example_is_read_in_the_genotype_files_order():
    rows = describe(Path(__file__).parents[2] / "conf/plate.csv", "EB-1", "unlisted", "C0001")
    assert rows["role"].tolist() == ["extraction_blank", "customer", "customer"]
    assert rows["reported_sex"].tolist() == ["male", "male", "female"]
    assert rows["positive"].tolist() == [False, pd.NA, pd.NA]


def test_an_illumina_sample_sheet_is_a_sample_table(data):
    sheet = data / "formats/illumina_sheet_manifest/example_sample_sheet.csv"
    lines = sheet.read_text().splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("[Data]")) + 1
    expected = pd.read_csv(sheet, skiprows=start, dtype=str).dropna(subset="Sample_ID")
    rows = describe(sheet, *expected["Sample_ID"])
    assert rows["well"].tolist() == expected["Sample_Well"].tolist()
    assert rows["sheet_plate"].tolist() == expected["Sample_Plate"].tolist()


def test_one_sheet_serves_plates_that_share_a_control(tmp_path):
    text = "Sample_ID,Sample_Plate,Sample_Well\nA,1,A1\nCTRL,1,A2\nB,2,A1\nCTRL,2,H12\n"
    assert describe(written(tmp_path, text), "B", "CTRL")["well"].tolist() == ["A1", "H12"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample_id\nA\nA\n", "line 3: sample_id is 'A'"),
        ("sample_id,role\nA,patient\n", "line 2: role is 'patient'; write one of customer"),
        ("sample_id\nZ\n", "none of the plate's sample IDs"),
    ],
)
def test_a_wrong_sheet_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        describe(written(tmp_path, text), "A")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,role\nA,\n7,pcr_blank\n", "line 3: sample_id is '7'; the genotypes spell"),
        ("id,role\na,\n007,\n", "line 2: sample_id is 'a'; the genotypes spell"),
        ("id,study\nA,cave\n007,Cave\n", "line 3: study is 'Cave'; an earlier row has 'cave'"),
        ("id,plate\nA,P1\n007,p1\n", "line 3: sample_plate is 'p1'"),
    ],
)
def test_a_near_miss_that_would_change_the_result_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        describe(written(tmp_path, text), "A", "007")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"id,{heading}\nA,F\nB,M\n"
            for heading in ("Sex (M/F)", "Biological sex", "Sexe", "Patient_Gender", "M/F", "S")
        ),
        "id,is_male\nA,FALSE\nB,TRUE\n",
        "id,Female\nA,1\nB,0\n",
        "id,PEDSEX\nA,2\nB,1\n",
        "id,Geschlecht\nA,weiblich\nB,männlich\n",
        "id,Gender,Sex at birth\nA,,F\nB,,M\n",
        "id,Gender identity,Sex at birth\nA,M,F\nB,M,M\n",
        "id,Inferred sex,Self-reported sex\nA,M,F\nB,F,M\n",
        "id,Gender Est,Gender\nA,M,F\nB,F,M\n",
        "id,Sex check,Sex (M/F)\nA,OK,F\nB,OK,M\n",
    ],
)
def test_sex_is_read_under_any_plausible_heading(tmp_path, text):
    assert describe(written(tmp_path, text), "A", "B")["reported_sex"].tolist() == [
        "female",
        "male",
    ]


def test_a_column_of_rows_is_not_taken_for_sexes(tmp_path):
    rows = describe(written(tmp_path, "id,Row\nA,F\nB,F\n"), "A", "B")
    assert rows["reported_sex"].tolist() == ["male", "male"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,Sex 1,Sex 2\nA,F,M\nB,M,M\n", "line 2: Sex 2 is 'M'; column 'Sex 1' differs"),
        ("id,Biological sex\nA,♀\nB,♂\n", "write one of male, female"),
        ("id\nA\nB\n2.04123E+11\n", "a spreadsheet has changed it"),
        ("id\nA\nB\n1-Mar\n", "a spreadsheet has changed it"),
        ("id,sex\nA,F\n", "no row for 2 of the plate's 3 samples"),
    ],
)
def test_a_sheet_that_would_switch_off_the_sex_check_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        describe(written(tmp_path, text), "A", "B", "204123450001")


def test_a_sheet_may_list_only_controls_and_blanks(tmp_path):
    rows = describe(written(tmp_path, "id,role\nC,control\n"), "A", "B", "C")
    assert rows["role"].tolist() == ["customer", "customer", "control"]


def test_blanks_are_read_from_a_column_like_role(tmp_path):
    text = "id,Sample Type,Surname\nA,Control,Blank\nB,NTC,\nC,Extraction blank,\n"
    rows = describe(written(tmp_path, text), "A", "B", "C")
    assert rows["role"].tolist() == ["customer", "pcr_blank", "extraction_blank"]


def test_decomposed_accents_are_the_same_id(tmp_path):
    rows = describe(written(tmp_path, "id,sex\nZoe\N{COMBINING DIAERESIS},F\n"), "Zoë")
    assert rows[["sample_id", "reported_sex"]].to_numpy().tolist() == [["Zoë", "female"]]
