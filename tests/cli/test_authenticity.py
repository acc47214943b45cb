import json
from pathlib import Path

import pandas as pd
import pytest

from tests.command import command, modules_loaded, refusal

ROOT = Path(__file__).parents[2]
STUDIES = ROOT / "conf" / "studies.csv"
TYPED = ["--samples", 5, "--sample-positives", 5, "--extraction-blanks", 5]
CLEAN = [*TYPED, "--extraction-blank-positives", 0]


def run(*words):
    return command("authenticity", *words).stdout


def test_the_readable_table():
    text = run("analyse", STUDIES)
    assert "0.686 (0.158-0.895)  0.619 (0.133-0.856)" in text
    assert "parchment-second: contamination not ruled out" in text
    assert "carrier effects" in text


def test_json_keeps_tiny_p_values_and_has_null_for_no_estimate():
    counts = ["--samples", 25, "--sample-positives", 25, "--extraction-blanks", 25]
    found = json.loads(run("analyse", *counts, "--extraction-blank-positives", 0, "--json"))
    assert found["studies"][0]["exact_p_value"] == pytest.approx(1 / 126410606437752, abs=1e-22)
    dirty = [*TYPED, "--extraction-blank-positives", 5]
    assert json.loads(run("analyse", *dirty, "--json"))["studies"][0]["gamma"] is None
    assert "not estimable" in run("analyse", *dirty)


def test_the_output_is_safe_in_a_spreadsheet_and_reads_back(tmp_path):
    output = tmp_path / "out.tsv"
    first = run("analyse", *CLEAN, "--study", "=1+1", "--level", 0.9, "--output", output, "--json")
    row = pd.read_csv(output, sep="\t").iloc[0]
    assert (row.study, row.level, row.verdict) == ("'=1+1", 0.9, "authentic")
    assert run("analyse", output, "--level", 0.9, "--json") == first
    assert "would replace the" in refusal("authenticity", "analyse", output, "--output", output)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either a table"),
        ([STUDIES, *CLEAN], "either a table"),
        (TYPED, "add --extraction-blank-positives"),
        ([*CLEAN, "--pcr-blanks", 3], "add --pcr-blank-positives"),
        ([*TYPED, "--extraction-blank-positives", -1], "extraction_blank_positives is -1"),
        ([*TYPED, "--extraction-blank-positives", 0.5], "extraction_blank_positives is 0.5"),
        ([*CLEAN, "--level", 95], "the level is 95"),
        ([*CLEAN, "--output", "out.xlsx"], "tab-separated"),
    ],
)
def test_wrong_usage(words, message):
    assert message in refusal("authenticity", "analyse", *words)


def test_bad_counts_exit_with_status_2_and_nothing_heavy_is_loaded(tmp_path):
    table = tmp_path / "bad.csv"
    table.write_text(STUDIES.read_text().replace("25,6,", "25,26,"))
    assert "line 5 (study 'parchment-second')" in refusal("authenticity", "analyse", table)
    heavy = {"dask", "distributed", "matplotlib", "numba", "pandas", "scipy.stats", "xarray"}
    assert modules_loaded("authenticity", "analyse", STUDIES) & heavy == {"pandas"}
    assert not modules_loaded("authenticity", "analyse", *CLEAN) & heavy


def test_a_plan_and_its_figures(tmp_path):
    words = ["plan", "--lower-limit", 0.85, "--success", 0.9, "--contamination", 0.2]
    assert "gamma2 itself is only" in run(*words)
    found = json.loads(run(*words, "--figures", tmp_path, "--figure-format", "svg", "--json"))
    assert [row["samples"] is None for row in found["plan"]] == [False, False, False, True]
    assert sorted(found["figures"]) == sorted(map(str, tmp_path.iterdir()))
    assert ["<svg" in Path(path).read_text() for path in found["figures"]] == [True] * 4
