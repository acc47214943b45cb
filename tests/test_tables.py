import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.tables import read_table, write_table

IDS = ["001", "1", "NA", "null", "1E5", "Zoë", "a/b", "=1+1"]


def table_of(tmp_path, text, required=("sample_id",), **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(path, required, **options)


@pytest.mark.parametrize(
    "text",
    [
        "sample_id,sex\n001,F\nNA,M\n",
        "\ufeffSample ID;SEX\r\n001;F\r\n\r\n;\r\nNA;M\r\n",
        "Plate 7, March\n\nsample_id\tsex\t\n 001 \tF\t\nNA\tM\t\n",
        '"sample_id","sex"\n"001","F"\n"NA","M"',
        "[Header],,\nDate,1/2/2027,\n[Data],,\nSample_ID,Gender,\n001,F,\nNA,M,\n",
        "sample_id   sex\n001   F\nNA    M\n",
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, text):
    table = table_of(tmp_path, text, optional=["sex"], aliases={"gender": "sex"})
    assert table.rows.to_dict("list") == {"sample_id": ["001", "NA"], "sex": ["F", "M"]}


def test_spreadsheet_numbers_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["A title"], [], ["Sample_ID", "depth"], [12, 0.5], ["007", None]):
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx", ["sample_id"])
    assert table.text("sample_id").to_dict() == {4: "12", 5: "007"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,sex\nA,F\n", "no column named sample_id"),
        ("sample_id,sex\nA,F,extra\n", "line 2: more cells"),
        ('sample_id,sex\nA,"F\nB,M\n', "quotation marks"),
        ("sample_id,Sample ID\nA,B\n", "two columns mean sample_id"),
        ("sample_id,consnent\nA,no\n", "did you mean consent"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text, optional=["consent"])


def test_cells_are_checked_by_line(tmp_path):
    table = table_of(tmp_path, "sample_id;n;x;ok\nA;3;-1,5;Yes\nB;;2e1;-\nA;1,000;;\n")
    assert table.numbers("x").tolist()[:2] == [-1.5, 20]
    assert table.flags("ok").tolist() == [True, False, pd.NA]
    with pytest.raises(InputError, match="line 4: n is '1,000'"):
        table.numbers("n", whole=True)
    with pytest.raises(InputError, match="line 4: sample_id is 'A'"):
        table.unique("sample_id")


@given(st.lists(st.text("'=+-@a1\",;é\t", min_size=1).filter(lambda t: t == t.strip())))
def test_written_text_is_never_a_formula_and_reads_back_as_typed(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("table") / "out.tsv"
    write_table(pd.DataFrame({"sample_id": IDS + ids, "share": -0.5}), path)
    written = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    assert not written["sample_id"].str.startswith(("=", "+", "-", "@")).any()
    assert set(written["share"]) == {"-0.5"}
    assert read_table(path, ["sample_id"]).text("sample_id").tolist() == IDS + ids


@pytest.mark.parametrize("cell", ["-1", "yes?", "<1", "0.1"])
def test_a_sign_or_a_doubt_is_not_dropped_from_a_choice(tmp_path, cell):
    (path := tmp_path / "table.csv").write_text(f"id,positive\na,1.0\nb,{cell}\n")
    with pytest.raises(InputError, match="line 3: positive is"):
        read_table(path, ["id", "positive"]).flags("positive")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("prélèvement salivaire", "cp1252"),
        ("Côte d\N{RIGHT SINGLE QUOTATION MARK}Ivoire", "cp1252"),
        ("Łódź Kraków próbka śliny", "cp1250"),
        ("образец слюны", "cp1251"),
        ("唾液样本", "gbk"),
        ("Zoë", "utf-16"),
        ("Zoë", "utf-8"),
    ],
)
def test_excels_encodings_are_read(tmp_path, name, encoding):
    table = table_of(tmp_path, f"sample_id;note\r\nA;{name}\r\n".encode(encoding))
    assert table.text("note").tolist() == [name]


def test_counts_may_be_in_scientific_notation(tmp_path):
    table = table_of(tmp_path, "sample_id;n;part\nA;5.9E+01;1\nB;5,90E+01;5.9E+00\nC;7.0;1\n")
    assert table.numbers("n", whole=True).tolist() == [59, 59, 7]
    with pytest.raises(InputError, match="line 3: part"):
        table.numbers("part", whole=True)


def test_a_far_cell_is_refused_unless_it_is_empty(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    book.active["A1"], book.active["A2"] = "sample_id", "A"
    book.active["ZZ60000"].number_format = "0.00"
    book.save(path)
    assert read_table(path, ["sample_id"]).text("sample_id").tolist() == ["A"]
    book.active["ZZ60000"] = "x"
    book.save(path)
    with pytest.raises(InputError, match="60,000 rows and 702 columns"):
        read_table(path, ["sample_id"])


def test_a_name_is_the_same_with_decomposed_accents(tmp_path):
    table = table_of(tmp_path, "sample_id,study\nA,Zoe\N{COMBINING DIAERESIS}\nB,Zoë\n")
    assert table.names("study").tolist() == ["Zoë", "Zoë"]
