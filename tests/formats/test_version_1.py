"""A workspace and a panel of format version 1 still open whole, away from where they were made."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from pipeline import api
from pipeline.errors import StorageError, UsageError
from pipeline.files import seal
from tests.formats.stored import printed, published, unpacked
from tests.lab import column

NEWER = 1_000


@pytest.fixture
def old(tmp_path):
    return unpacked("v1", tmp_path)


def test_status_and_verify(old):
    status = printed("status", "simulated", "--workspace", old.workspace)
    assert status["state"] == "done"
    assert status["samples"] == {
        "estimated": 16,
        "review": 8,
        "held": 9,
        "recollect": 2,
        "blank": 5,
    }
    assert status["results"] == str(old.workspace / "batches/simulated")
    found = printed("verify", "--workspace", old.workspace)
    assert found == {"plates": 3, "batches": 1, "faults": []}


def test_show(old):
    shown = printed("show", "C00004", "--workspace", old.workspace)
    shares = {row["region"]: row["estimate"] for row in shown["regions"]}
    assert shares == pytest.approx(published(old).loc["P001", "C00004"].to_dict(), abs=1e-6)
    assert "C00004" in Path(shown["page"]).read_text()


def test_the_review_queue_and_its_history(old):
    queue = printed("review", "list", "--workspace", old.workspace)
    waiting = {row["sample_id"] or row["plate"]: row["status"] for row in queue}
    assert (waiting["P002"], waiting["C00014"]) == ("held", "review")
    assert "C00010" not in waiting
    (decision,) = printed("review", "history", "--workspace", old.workspace)
    wanted = {"user": "operator", "action": "clear", "sample_id": "C00010"}
    assert wanted.items() <= decision.items()


def test_exports_give_what_went_in_and_came_out(old):
    exported, *_ = api.export_plate(
        old.workspace, "P001", old.home / "out.bed", include_failed=True
    )
    assert exported.read_bytes() == (old.folder / "plates/P001.bed").read_bytes()
    people = api.current_results(old.workspace, since="2000-01-01").people
    assert (
        (people["status"] == "estimated").sum() == people.filter(like="_estimate").count().max() > 0
    )
    shares, *_ = api.export_ancestry(old.workspace, "simulated", old.home / "out.Q")
    np.testing.assert_allclose(np.loadtxt(shares), published(old), atol=2e-6)


def test_the_panel_keeps_its_record(old):
    panel = printed("panel", "show", old.panel)
    assert (panel["references"], panel["regions"], panel["snps"]) == (60, 3, 2_628)
    recovery = api.evaluate_leave_one_out(old.panel).summary
    assert recovery["people"].iloc[-1] == panel["references"]


def test_a_stored_plate_is_estimated_again_on_the_stored_panel(old):
    results = old.submit("again", {"name": "P001"})
    again = api.shares_table(results.ancestry).pivot_table("estimate", "sample_id", "region")
    before = published(old).loc["P001"]
    assert "C00010" in again.index  # The clearance still stands.
    # Room for a better method, but not for calls or counts that are misread.
    pd.testing.assert_frame_equal(again, before, check_like=True, atol=0.15)


def test_a_new_plate_meets_the_stored_fingerprints_and_tombstones(old):
    people = old.people(slice(2, 4), ["NEW", "C00030"])
    results = old.submit("new", old.plate("P9", people))
    assert column(results, "reasons") == {"NEW": "duplicate"}
    earlier = results.relatives.query("other_source == 'earlier'")
    # The stored plate gains its index for shared segments, which finds the person's children.
    assert dict(zip(earlier["other_id"], earlier["relationship"], strict=True)) == {
        "C00003": "duplicate",
        "C00004": "parent_child",
        "C00005": "parent_child",
    }
    assert not api.verify_workspace(old.workspace).faults


@pytest.mark.slow
def test_a_batch_resumes_though_its_lab_has_moved(old):
    api.decide(old.workspace, "recollect", "swapped", sample="C00004")
    status = printed("resume", "simulated", "--workspace", old.workspace)
    assert status["state"] == "done"
    assert api.sample_result(old.workspace, "C00004").sample["status"] == "recollect"
    assert api.verify_workspace(old.workspace).faults == []


def test_a_lost_ledger_is_rebuilt_from_the_results(old):
    queue, history = api.review_queue(old.workspace), api.review_history(old.workspace)
    (old.workspace / "ledger.sqlite").unlink()
    assert printed("verify", "--repair", "--workspace", old.workspace)["faults"] == []
    pd.testing.assert_frame_equal(api.review_queue(old.workspace), queue)
    pd.testing.assert_frame_equal(api.review_history(old.workspace), history)
    with pytest.raises(UsageError, match="has been forgotten already"):
        api.forget(old.workspace, "C00030")


def test_a_read_only_copy_opens_unchanged(old, monkeypatch):
    before = (old.workspace / "ledger.sqlite").read_bytes()
    monkeypatch.setattr("os.access", lambda *_, **__: False)  # File modes do not bind root.
    assert api.batch_status(old.workspace, "simulated").state == "done"
    with pytest.raises(StorageError, match="readonly"):
        api.decide(old.workspace, "recollect", "swapped", sample="C00004")
    assert (old.workspace / "ledger.sqlite").read_bytes() == before


def test_a_person_can_be_forgotten(old):
    api.forget(old.workspace, "C00004")
    assert "C00004" not in set(api.stored_plate(old.workspace, "P001").samples["sample_id"])
    assert "C00004" not in published(old).loc["P001"].index
    assert api.verify_workspace(old.workspace).faults == []


def test_a_newer_ledger_is_refused(old):
    with closing(sqlite3.connect(old.workspace / "ledger.sqlite")) as ledger:
        ledger.execute(f"PRAGMA user_version = {NEWER}")
    with pytest.raises(StorageError, match=r"ledger\.sqlite: .*upgrade pipeline"):
        api.list_batches(old.workspace)


def test_a_newer_plate_is_refused(old):
    for store in old.workspace.glob("plates/*/genotypes.zarr"):
        zarr.open_group(store, use_consolidated=False).attrs["format_version"] = NEWER
        zarr.consolidate_metadata(store)
        seal(store.parent)
    with pytest.raises(StorageError, match=r"genotypes\.zarr: .*upgrade pipeline"):
        api.stored_plate(old.workspace, "P001")


def test_newer_results_and_panels_are_refused(old):
    for file in old.workspace / "batches/simulated/provenance.json", old.panel / "panel.json":
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": NEWER}))
        seal(file.parent)
    with pytest.raises(StorageError, match=r"simulated: .*upgrade pipeline"):
        api.batch_results(old.workspace, "simulated")
    with pytest.raises(StorageError, match=r"world: .*upgrade pipeline"):
        old.submit("again", {"name": "P001"})


def test_forgetting_someone_on_a_turned_plate_erases_the_opposite_well(old):
    api.forget(old.workspace, "C00018")
    plate = api.stored_plate(old.workspace, "P002").load()
    assert plate.samples["sample_id"][(plate.calls < 0).all(axis=0)].tolist() == ["C00029"]
