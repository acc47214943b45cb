"""Evaluating a batch's results."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.panel.panel import open_panel
from tests.reference import segments as twin

pytestmark = pytest.mark.slow


def published(night):
    rows = pd.read_csv(night.workspace / "batches/night/ancestry.tsv", sep="\t")
    return rows.set_index(["sample_id", "region"])


def test_known_agrees_with_the_published_table(night, tmp_path):
    result = api.evaluate_known(night.workspace, "night", night.folder / "truth.tsv", tmp_path)
    truth = pd.read_csv(night.folder / "truth.tsv", sep="\t", index_col=0).stack()
    rows = published(night).assign(true=lambda rows: truth.reindex(rows.index).to_numpy())
    present = rows[rows["true"] > 0]
    overall = result.summary.iloc[0]
    assert overall["people"] == 30
    error = (rows["estimate"] - rows["true"]).abs().sum() / 2 / 30
    assert overall["misassigned"] == pytest.approx(error, abs=1e-5)
    assert overall["mean_width"] == pytest.approx((present.high - present.low).mean(), abs=1e-5)
    assert overall["shares_covered"] == present["true"].between(present.low, present.high).mean()
    assert len(pd.read_csv(tmp_path / "people.tsv", sep="\t")) == 30
    assert f"{error:.1%}" in (tmp_path / "report.html").read_text()
    frame = pd.read_table(night.folder / "truth.tsv", index_col="sample_id")
    assert api.evaluate_known(night.workspace, "night", frame).summary.equals(result.summary)


def test_known_scores_the_segments_beside_the_truth(night, tmp_path):
    truth, segments = night.folder / "truth.tsv", night.folder / "truth_segments.tsv"
    result = api.evaluate_known(night.workspace, ["night", "night"], truth, tmp_path / "out")
    person = result.people.query("origin == ''").iloc[0]
    tables = (
        pd.read_csv(path, sep="\t", dtype={"chromosome": str})
        for path in (night.workspace / "batches/night/segments.tsv", segments)
    )
    own = (table[table["sample_id"] == person["sample_id"]] for table in tables)
    expected, _ = twin.wrongly_painted(*own, open_panel(night.panel).variants)
    assert person["wrongly_painted"] == pytest.approx(expected)
    by_region, by_continent = result.segments["wrongly_painted"]
    assert result.segments["people"].tolist() == [30, 30]
    assert 0 < by_continent < min(by_region, 0.1)
    assert f"{by_region:.1%} of alleles" in (tmp_path / "out/report.html").read_text()

    (tmp_path / "others.tsv").write_text(segments.read_text().replace("C00", "X00"))
    with pytest.raises(UsageError, match="no painted person"):
        api.evaluate_known(night.workspace, "night", truth, segments=tmp_path / "others.tsv")


def test_a_folder_is_a_batch_and_a_person_counts_once(night):
    twice = [night.workspace / "batches/night", api.batch_results(night.workspace, "night")]
    result = api.evaluate_known("nowhere", twice, night.folder / "truth.tsv")
    assert result.summary["people"][0] == 30
    with pytest.raises(UsageError, match="not a folder of results"):
        api.evaluate_known("nowhere", night.panel, night.folder / "truth.tsv")


def test_output_is_private_and_replaces_nothing(night, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UsageError, match="already exists"):
        api.evaluate_relatives(night.workspace, "night", output=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    api.evaluate_relatives(night.workspace, "night", output=tmp_path / "new")
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "new").iterdir()} == {0}


def test_tables_of_other_people_are_refused(night, tmp_path):
    region = published(night).index[0][1]
    table = f"sample_id,region,father,mother,ancestor,generation\nx,{region},y,z,y,1\n"
    (tmp_path / "t.csv").write_text(table)
    for evaluate in (api.evaluate_known, api.evaluate_pedigrees, api.evaluate_relatives):
        with pytest.raises(UsageError, match=r"t\.csv: .*check its IDs"):
            evaluate(night.workspace, "night", tmp_path / "t.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_pedigrees_by_region_and_by_place(night, tmp_path):
    shares = published(night)["estimate"].unstack()
    ids = night.people(slice(0, 6)).samples["sample_id"]
    father, mother, daughter, son = ids[1:5]
    places = pd.read_csv(night.panel / "regions.tsv", sep="\t", index_col=0)
    home, abroad = shares.loc[father].idxmax(), shares.loc[mother].idxmax()
    rows = [
        (daughter, "father", 1, home, None, None),
        (daughter, "mother", 1, "", *places.loc[abroad, ["latitude", "longitude"]]),
        *((mother, parent, 1, home, None, None) for parent in ("father", "mother")),
        (son, "father", 1, home, None, None),
    ]
    columns = ["sample_id", "ancestor", "generation", "region", "latitude", "longitude"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "trees.csv", index=False)
    result = api.evaluate_pedigrees(night.workspace, "night", tmp_path / "trees.csv", tmp_path)
    errors = result.people.set_index("sample_id")["misassigned"]
    assert errors[daughter] < 0.1
    assert errors[mother] > 0.9
    assert "no generation" in dict(result.skipped.to_numpy())[son]


def test_relatives_from_kinship_and_from_a_table(night, tmp_path):
    father, mother, daughter, son = night.people(slice(1, 5)).samples["sample_id"]
    table = f"sample_id,father,mother\n{daughter},{father},{mother}\n{son},{father},{mother}\n"
    (tmp_path / "families.csv").write_text(table)
    found = api.evaluate_relatives(night.workspace, "night")
    told = api.evaluate_relatives(night.workspace, "night", tmp_path / "families.csv")
    assert told.trios["child"].tolist() == [daughter, son]
    assert found.trios.to_numpy().tolist() == told.trios.to_numpy().tolist()
    shared = published(night)["estimate"].unstack().loc[[daughter, son]].min().sum()
    for result in (found, told):
        overlap = result.summary.set_index("relationship")["overlap"]
        assert overlap["full_siblings"] == pytest.approx(shared, abs=1e-5)
        assert overlap["full_siblings"] > overlap["other_pairs"]


def test_only_supervised_has_a_batch_effect(night, tmp_path):
    result = api.evaluate_batch_effect(
        night.workspace, "night", people=3, run_sizes=[4, 500], output=tmp_path
    )
    largest = result.people.groupby("method")["shift"].max()
    assert largest["calibrated"] < 1e-5
    assert largest["painted"] == 0
    assert largest["supervised"] > 0.001
    assert result.people["sample_id"].nunique() == 3
    # The batch has 30 people, but relatives never share a run.
    assert 22 <= result.summary["run_size"].max() <= 26


def test_the_command_prints_tables_or_json(night):
    def run(*words):
        command = [sys.executable, "-m", "cli", "evaluate", *words, "--workspace", night.workspace]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    tables = json.loads(run("known", "night", "--truth", night.folder / "truth.tsv", "--json"))
    assert list(tables) == [
        "summary",
        "regions",
        "continents",
        "people",
        "skipped",
        "segments",
        "calibration",
    ]
    assert len(tables["people"]) == 30
    assert "full_siblings" in run("relatives", "night")
