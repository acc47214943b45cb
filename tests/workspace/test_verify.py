import shutil
from pathlib import Path

import pytest
import xarray as xr

from pipeline import api
from pipeline.batch.submit import check_batch
from pipeline.errors import StorageError, UsageError
from pipeline.genotypes.store import open_store
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger
from tests.genotypes.writers import downloads
from tests.lab import column, with_wrong_sex
from tests.workspace.traces import PERSON, damage_calls, flip_a_bit, mentions, plate_folder

pytestmark = pytest.mark.slow


def test_damage_is_found_and_the_remedies_work(used):
    before = api.batch_results(used.workspace, "monday")
    next(plate_folder(used, "monday").glob("genotypes.zarr/call_genotype/0*")).unlink()
    (used.workspace / "batches/monday/samples.tsv").write_text("sample_id\n")

    plate_fault, result_fault = api.verify_workspace(used.workspace).faults
    assert "is missing; submit plate P1 again" in plate_fault
    assert "samples.tsv is damaged; `pipeline resume monday`" in result_fault
    with pytest.raises(StorageError, match=r"samples\.tsv is damaged"):
        api.batch_results(used.workspace, "monday")
    xr.testing.assert_identical(api.resume(used.workspace, "monday").ancestry, before.ancestry)
    assert api.verify_workspace(used.workspace).faults == []


@pytest.mark.parametrize("ledger", ["old", "empty", "missing"])
def test_strays_are_reported_spared_and_taken_back_in(used, two_nights, command, ledger):
    api.decide(used.workspace, "recollect", "swapped", sample="E")
    before = api.resume(used.workspace, "tuesday")
    api.forget(used.workspace, PERSON)
    path = used.workspace / "ledger.sqlite"
    path.write_bytes((two_nights.home / "monday.sqlite").read_bytes() if ledger == "old" else b"")
    if ledger == "missing":
        path.unlink()
        (used.workspace / "decisions-backup.jsonl").unlink()
        assert "verify --repair" in command("verify").err
    else:
        found = command("verify")
        assert found.status == 1
        assert "batches/tuesday is not in the ledger" in found.out
        assert command("forget", "C").status == 0
        assert "C" not in set(api.read_results(used.workspace / "batches/monday").samples.sample_id)
    with pytest.raises(UsageError, match="verify --repair"):
        used.submit("wednesday", {"name": "P1"})

    repaired = command("verify", "--repair")
    assert (repaired.status, "Took in batch tuesday" in repaired.out) == (0, True)
    assert mentions(used.workspace) == []
    assert api.sample_result(used.workspace, "D").batch == "tuesday"
    (used.workspace / "batches/tuesday/report.html").unlink()
    again = api.resume(used.workspace, "tuesday")
    assert column(again, "status") == {"D": "estimated", "E": "recollect"}
    xr.testing.assert_identical(again.ancestry, before.ancestry)
    twin = used.submit("wednesday", used.plate("P3", used.people([3, 1], ["twin", PERSON])))
    assert column(twin, "reasons") == {"twin": "duplicate"}


def test_a_stray_plate_without_results_can_be_estimated(used, two_nights):
    digest = plate_folder(used, "tuesday").name
    shutil.rmtree(used.workspace / "batches/tuesday")
    shutil.copy(two_nights.home / "monday.sqlite", used.workspace / "ledger.sqlite")
    assert digest in api.verify_workspace(used.workspace).faults[0]
    assert f"recovered-{digest[:8]}" in api.repair_workspace(used.workspace)[0]
    results = used.submit("again", {"name": f"recovered-{digest[:8]}"})
    assert column(results, "status") == {"D": "estimated", "E": "estimated"}


def test_a_plate_restored_from_before_a_forget_is_erased_again(used, two_nights):
    api.forget(used.workspace, PERSON)
    shutil.rmtree(folder := plate_folder(used, "monday"))
    shutil.copytree(plate_folder(two_nights, "monday"), folder)
    assert "forgotten people are back" in api.verify_workspace(used.workspace).faults[0]
    assert list(column(used.submit("again", {"name": "P1"}), "status")) == ["A", "C"]
    assert mentions(used.workspace) == []


@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink])
def test_damage_in_arrays_is_found_and_mended(used, command, harm):
    lists = sorted(used.workspace.glob("arrays/*"))
    assert lists
    for path in lists:
        harm(path)
        found = command("verify")
        assert (found.status, "arrays" in found.out) == (1, True)
        assert command("verify", "--repair").status == 0
        assert path.exists()


@pytest.mark.parametrize("calls_too", [False, True])
def test_an_old_plates_damaged_fingerprints_neither_fail_nor_pass_a_new_batch(used, calls_too):
    flip_a_bit((folder := plate_folder(used, "monday")) / "fingerprints.bin")
    if calls_too:
        damage_calls(folder)
    results = used.submit("new", used.plate("P3", used.people([0, 5], ["twin", "new"])))
    if calls_too:
        assert set(results.samples["duplicate_check"]) == {"incomplete"}
        assert set(results.samples["status"]) == {"held"}
        api.repair_workspace(used.workspace)
        results = used.submit("again", {"name": "P3"})
    assert column(results, "reasons") == {"twin": "duplicate", "new": ""}
    assert api.verify_workspace(used.workspace).faults == []


def test_a_plate_restored_to_the_wrong_place_erases_nobody(used, command):
    shutil.rmtree(folder := plate_folder(used, "monday"))
    shutil.copytree(plate_folder(used, "tuesday"), folder)
    found = command("verify", "--repair")
    assert (found.status, "is another plate than the ledger's" in found.out) == (1, True)
    assert api.sample_result(used.workspace, "A").page.exists()


def test_the_copy_that_a_kill_displaced_in_format_1_is_put_back(used):
    plate_folder(used, "monday").rename(used.workspace / f"work/.{'a' * 32}.displaced")
    (used.workspace / "batches/tuesday").rename(used.workspace / f"work/.{'b' * 32}.displaced")
    api.forget(used.workspace, PERSON)
    assert api.stored_plate(used.workspace, "P1").samples["sample_id"].tolist() == ["A", "C"]
    assert api.verify_workspace(used.workspace).faults == []


def test_a_rebuilt_ledger_has_every_decision_tombstone_and_parent(used):
    def kept():
        with open_ledger(Workspace.open(used.workspace)) as ledger:
            parents = ledger.relatives.parentages([], ["Papa"])
            return ledger.review.history(), ledger.outcomes.erasures(), parents

    held = with_wrong_sex(used.people(range(5, 9), list("FGHI")), [0, 1, 2])
    used.submit("wednesday", used.plate("P3", held, father=["Papa", "", "", ""]))
    api.forget(used.workspace, "D")
    api.decide(used.workspace, "clear", "the sheet was mistyped", plate="P3")
    api.decide(used.workspace, "clear", "confirmed by phone", sample="F")
    api.resume(used.workspace, "wednesday")
    api.decide(used.workspace, "recollect", "she has called again", sample="F")
    before = kept()
    assert all(before)

    (used.workspace / "ledger.sqlite").unlink()
    api.repair_workspace(used.workspace)
    assert kept() == before
    assert api.sample_result(used.workspace, "F").pending["reason"] == "she has called again"
    assert api.sample_result(used.workspace, "I").pending is None
    flip_a_bit(used.workspace / "decisions-backup.jsonl")
    (fault,) = api.verify_workspace(used.workspace).faults
    assert "decisions-backup.jsonl is damaged" in fault
    api.repair_workspace(used.workspace)
    assert api.verify_workspace(used.workspace).faults == []


def test_an_old_ledger_does_not_undo_a_decision(used):
    old = (ledger := used.workspace / "ledger.sqlite").read_bytes()
    api.decide(used.workspace, "recollect", "swapped", sample="C")
    ledger.write_bytes(old)
    assert api.sample_result(used.workspace, "C").page is None


def test_a_growing_folders_plates_are_rebuilt_from_their_own_kits(lab):
    plate = {"name": "kits", "genotypes": lab.home / "kits", "only_new": True}
    for batch, rows, ids in ("monday", [0, 1], ["A", PERSON]), ("tuesday", [2], ["C"]):
        downloads(lab.people(rows, ids), plate["genotypes"])
        lab.submit(batch, plate)
    downloads(lab.people([3], ["D"]), plate["genotypes"])
    api.forget(lab.workspace, PERSON)
    folders = [plate_folder(lab, batch) for batch in ("monday", "tuesday")]
    for folder in folders:
        damage_calls(folder)
    api.repair_workspace(lab.workspace)
    stored = (open_store(folder / "genotypes.zarr").load() for folder in folders)
    assert [plate.samples["sample_id"].tolist() for plate in stored] == [["A"], ["C"]]

    (lab.workspace / "ledger.sqlite").unlink()
    api.repair_workspace(lab.workspace)
    assert api.verify_workspace(lab.workspace).faults == []
    (planned,) = check_batch(lab.settings("wednesday", plate)).plates
    assert [file.path.stem for file in planned.files] == ["D"]
