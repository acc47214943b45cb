"""Evaluating panels, and comparing them."""

import shutil

import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.panel import validation
from pipeline.panel.record import read_record
from tests.panels import build, source

pytestmark = pytest.mark.slow

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def panels(simulated_lab, tmp_path_factory):
    """Small panels. `new` is refined, renames a region, and has a family and pedigrees."""
    folder, lab = tmp_path_factory.mktemp("panels"), simulated_lab
    labels = pd.read_csv(lab.folder / "references/samples.tsv", sep="\t")
    labels = labels[["sample_id", "region", "continent"]].groupby("region").head(14)
    references = lab.people(slice(None), source="references/references.bed").select(labels.index)
    variants, calls, renamed = references.variants, references.calls, labels["region"].iloc[0]
    build(folder / "old", source(folder, "old", variants, calls, labels), refine=False)

    labels = labels.replace({renamed: HOSTILE})
    ids = labels["sample_id"].to_numpy()
    calls = calls.copy()
    calls[:, 1] = calls[:, 0]
    trees = [(name, parent, 1, HOSTILE) for name in ids[2:5] for parent in ("father", "mother")]
    columns = ["sample_id", "ancestor", "generation", "region"]
    pd.DataFrame(trees, columns=columns).to_csv(folder / "trees.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "_RUN_SIZE", 6)
        patch.setattr(validation, "_MIN_REFERENCES", 20)
        new = source(folder, "new", variants, calls, labels)
        build(folder / "new", new, pedigrees=folder / "trees.csv")
    return folder, renamed


def test_leave_one_out_is_the_record_or_else_is_computed(panels, tmp_path):
    folder, _ = panels
    recorded = api.evaluate_leave_one_out(folder / "new", tmp_path)
    rows = read_record(folder / "new").leave_one_out.query("region == estimated_region")
    own = rows.groupby("stage")["share"].mean()
    assert recorded.summary["own_share"].tolist() == pytest.approx([own["before"], own["after"]])
    assert HOSTILE not in (tmp_path / "report.html").read_text()

    computed = api.evaluate_leave_one_out(folder / "old")
    assert computed.summary["people"].tolist() == [56, 56]
    assert set(computed.summary["method"]) == {"calibrated"}
    assert computed.regions["own_share"].min() > 0.6


def test_painting_is_measured_with_each_reference_left_out(panels, tmp_path):
    folder, _ = panels
    result = api.evaluate_leave_one_out(folder / "old", tmp_path, painted=True)
    assert set(result.summary["method"]) == {"painted"}
    assert "under the painted method" in (tmp_path / "report.html").read_text()
    assert result.regions["own_share"].min() > 0.6
    # Under labels that mean nothing, only a reference who stayed in the panel could be recovered.
    labels = pd.read_csv(folder / "old.csv").assign(region=["A", "B"] * 28, continent="X")
    labels.to_csv(tmp_path / "random.csv", index=False)
    random = {"genotypes": folder / "old.bed", "samples": tmp_path / "random.csv"}
    build(tmp_path / "random", random, refine=False)
    summary = api.evaluate_leave_one_out(tmp_path / "random", painted=True).summary
    assert summary["own_share"].max() < 0.7


def test_the_panels_report_has_what_its_candidates_show(panels):
    page = (panels[0] / "new/report.html").read_text()
    assert "The estimates of 3 people agree with their pedigrees" in page
    assert "In 1 pair of relatives, the estimates overlap by 100.0%" in page
    assert "and 0.0% under the calibrated one" in page


def test_shared_references_tell_of_a_renamed_region(panels, tmp_path):
    folder, renamed = panels
    result = api.compare_panels(folder / "old", folder / "new", output=tmp_path / "out")
    assert [renamed, HOSTILE] in result.mapping[["region", "compared_as"]].to_numpy().tolist()
    assert result.summary.loc[0, ["moved", "old_misassigned", "new_misassigned"]].max() < 0.2
    assert HOSTILE not in (tmp_path / "out/report.html").read_text()

    (tmp_path / "map.csv").write_text(f"old,new\n{renamed},{HOSTILE}\n")
    mapped = api.compare_panels(folder / "old", folder / "new", mapping=tmp_path / "map.csv")
    pd.testing.assert_frame_equal(mapped.people, result.people)
    with pytest.raises(UsageError, match=r"line 2: old is .* no such region"):
        api.compare_panels(folder / "new", folder / "old", mapping=tmp_path / "map.csv")


def test_one_id_on_two_genomes_is_not_one_person(panels, tmp_path):
    folder, _ = panels
    for ending in ("bed", "bim"):
        shutil.copy(folder / f"old.{ending}", tmp_path)
    lines = (folder / "old.fam").read_text().splitlines(keepends=True)
    (tmp_path / "old.fam").write_text("".join(lines[1:] + lines[:1]))
    shifted = {"genotypes": tmp_path / "old.bed", "samples": folder / "old.csv"}
    build(tmp_path / "shifted", shifted, refine=False)
    with pytest.raises(UsageError, match="share no references"):
        api.compare_panels(folder / "old", tmp_path / "shifted")


def test_comparing_on_ones_own_people_equals_a_batch(night, panels, tmp_path):
    truth = night.folder / "truth.tsv"
    result = api.compare_panels(
        panels[0] / "old",
        night.panel,
        genotypes=night.home / "P1.bed",
        truth=truth,
        output=tmp_path,
    )
    known = api.evaluate_known(night.workspace, "night", truth)
    assert result.people["new_misassigned"].tolist() == pytest.approx(
        known.people["misassigned"].tolist()
    )
    assert result.summary["moved"][0] > 0
